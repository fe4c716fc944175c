"""Prediction over a sequence of actions and observations."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from attrs import evolve

from ruledsl.api.usage import at_least
from ruledsl.program.model import Program

if TYPE_CHECKING:
    from ruledsl.dynamics.prediction import Event, Prediction


class See(str):
    """An observation among the actions: `do=["listen", See("Heard = left"), "listen"]`."""

    __slots__ = ()


def as_events(texts: Iterable[str]) -> list[Event]:
    return [("see" if isinstance(text, See) else "do", str(text)) for text in texts]


def predict(
    program: Program,
    events: Sequence[Event],
    queries: tuple[str, ...],
    states: bool,
    samples: int | None,
    seed: int,
) -> Prediction:
    """Exact filtering or, with `samples`, a Monte Carlo estimate."""
    if samples is not None:
        from ruledsl.dynamics.sample.rejection import estimate

        at_least(1, samples=samples)
        at_least(0, seed=seed)
        return estimate(program, events, queries, states, samples, seed)
    from ruledsl.dynamics.distribution import Distribution

    current, notes = Distribution.first(program), {}
    for event in events:
        current = current.then(event)
        notes.update(dict.fromkeys(current.notes))
    prediction = current.prediction(queries, states)
    return evolve(prediction, notes=tuple(notes | dict.fromkeys(prediction.notes)))
