"""Scoring action rules on a trace: log-likelihood, calibration and the worst-predicted steps."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from attrs import asdict, frozen

from ruledsl.data.trace import Trace
from ruledsl.diagnostics import Diagnostic, RuleError, Span
from ruledsl.display.parts import Chance, Grid, Part, Styled, number
from ruledsl.display.result import Result
from ruledsl.dynamics.likelihood.replay import Replay, StepForecast
from ruledsl.learning.traces.fitting import as_modelled
from ruledsl.program.model import Program
from ruledsl.syntax.tree import TOLERANCE

if TYPE_CHECKING:
    import pandas as pd

_BANDS = 10  # of the calibration table
_WORST = 5  # steps are listed
_SURPRISES = 3  # are listed for each, if they are at least half as wrong as the worst


@frozen
class Band:
    """The changes that were given a probability in one range."""

    lower: float
    upper: float
    count: int
    predicted: float
    observed: float


@frozen
class Surprise:
    """A change that the rules predicted badly."""

    proposition: str
    probability: float
    happened: bool

    def __str__(self) -> str:
        verdict = "happened" if self.happened else "did not happen"
        return f"{self.proposition} {verdict} (p={number(self.probability)})"


@frozen
class Miss:
    """A badly predicted step. Its log-likelihood is None if it was impossible."""

    line: int
    action: str
    log_likelihood: float | None
    surprises: tuple[Surprise, ...]


@frozen
class TraceScore(Result):
    steps: int
    impossible: int
    log_likelihood: float | None
    """The mean over the possible steps, in nats."""
    calibration: tuple[Band, ...]
    worst: tuple[Miss, ...]
    warnings: tuple[Diagnostic, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "impossible": self.impossible,
            "log_likelihood": self.log_likelihood,
            "calibration": [asdict(band) for band in self.calibration],
            "worst": [
                {**asdict(miss), "surprises": [asdict(surprise) for surprise in miss.surprises]}
                for miss in self.worst
            ],
        }

    def to_frame(self) -> pd.DataFrame:
        """The figures, as one row."""
        from ruledsl.display.frames import frame

        mean = math.nan if self.log_likelihood is None else self.log_likelihood
        header = "steps", "impossible", "log_likelihood"
        return frame([Grid(header, [[self.steps, self.impossible, mean]])])

    def parts(self) -> Iterator[Part]:
        mean = "none" if self.log_likelihood is None else f"{number(self.log_likelihood)} nats"
        impossible = Styled(f"{self.impossible:,}", "error" if self.impossible else "plain")
        figures = [("steps", f"{self.steps:,}"), ("log-likelihood per possible step", mean)]
        yield Grid(("measure", "value"), [*figures, ("impossible steps", impossible)], False)
        if self.calibration:
            yield from ("", Styled("Calibration", "title"))
            rows = [
                (f"{b.lower:g} to {b.upper:g}", b.count, Chance(b.predicted), Chance(b.observed))
                for b in self.calibration
            ]
            yield Grid(("probability", "changes", "predicted", "observed"), rows)
        if self.worst:
            yield from ("", Styled("Worst-predicted steps", "title"))
            misses = [
                (
                    miss.line,
                    miss.action,
                    "impossible" if miss.log_likelihood is None else number(miss.log_likelihood),
                    "; ".join(map(str, miss.surprises)),
                )
                for miss in self.worst
            ]
            yield Grid(("line", "action", "log-likelihood", "surprises"), misses)


def score(program: Program, trace: Trace) -> TraceScore:
    trace = as_modelled(program, trace)
    if not len(trace):
        message, hint = "the log has no steps to score", "give it at least one step"
        raise RuleError(Diagnostic("trace", message, Span.at(trace.path), hint))
    replay = Replay(program, trace)
    logs, forecast = replay.log_likelihood(), replay.forecast()
    forecast = StepForecast._make(column[~forecast.hidden] for column in forecast)
    possible = np.isfinite(logs)
    worst = [
        Miss(
            int(trace.lines[step]),
            str(trace.actions[trace.taken[step]]),
            float(logs[step]) if possible[step] else None,
            _surprises(replay, forecast, step),
        )
        for step in np.argsort(logs, kind="stable")[:_WORST].tolist()
        if logs[step] < -TOLERANCE
    ]
    mean = float(logs[possible].mean()) + 0.0 if possible.any() else None
    bands = tuple(_calibration(forecast))
    return TraceScore(len(trace), int((~possible).sum()), mean, bands, tuple(worst), trace.warnings)


def _calibration(forecast: StepForecast) -> Iterator[Band]:
    bands = np.minimum((forecast.probability * _BANDS + TOLERANCE).astype(np.int32), _BANDS - 1)
    bands[forecast.probability == 0] = -1  # those are listed only where they happened
    for band in np.unique(bands[bands >= 0]).tolist():
        inside = bands == band
        means = float(forecast.probability[inside].mean()), float(forecast.happened[inside].mean())
        yield Band(band / _BANDS, (band + 1) / _BANDS, int(inside.sum()), *means)


def _surprises(replay: Replay, forecast: StepForecast, step: int) -> tuple[Surprise, ...]:
    rows = np.arange(*np.searchsorted(forecast.step, [step, step + 1]))
    errors = np.abs(forecast.happened[rows] - forecast.probability[rows])
    order = np.argsort(-errors, kind="stable")[:_SURPRISES]
    return tuple(
        Surprise(
            replay.symbols.text(int(forecast.atom[row]), int(forecast.value[row])),
            float(forecast.probability[row]),
            bool(forecast.happened[row]),
        )
        for row in rows[order[errors[order] > max(errors.max(initial=0) / 2, TOLERANCE)]].tolist()
    )
