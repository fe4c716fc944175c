"""A policy's figures beside the bounds on the best possible, and when a search should stop."""

from __future__ import annotations

from math import inf, isclose, isfinite
from time import monotonic
from typing import NamedTuple

from ruledsl.arrays.types import Floats, Ids
from ruledsl.diagnostics import Diagnostic, LimitError
from ruledsl.plan.mdp import Figures, Objective

MEET = 1e-9
"""The share by which a figure may differ from its bound, and still meet it."""

_PATIENCE = 0.2  # the share of the time for which a search goes on, whatever its progress


class Worth(NamedTuple):
    """The figures of a distribution over states."""

    probability: float
    steps: float
    reward: float

    @staticmethod
    def of(figures: Figures, nodes: Ids, weights: Floats) -> Worth:
        return Worth(*(float(column[nodes] @ weights) for column in figures))

    def value(self, objective: Objective) -> float:
        return self.reward if objective.rewarded else self.probability


UNBOUNDED = Worth(1, 0, inf)


class Verdict(NamedTuple):
    objective: Objective
    achieved: Worth
    bound: Worth

    @property
    def value_met(self) -> bool:
        low, high = self.achieved.value(self.objective), self.bound.value(self.objective)
        return isclose(low, high, rel_tol=MEET, abs_tol=MEET * self.objective.rewarded)

    @property
    def optimal(self) -> bool:
        quickest = self.achieved.steps <= self.bound.steps * (1 + MEET)
        return self.value_met and (self.objective.rewarded or quickest)

    @property
    def gap(self) -> float:
        """What is left to prove: of the probability or the reward, and then of the steps."""
        if self.value_met and not self.objective.rewarded:
            return self.achieved.steps - self.bound.steps
        return self.bound.value(self.objective) - self.achieved.value(self.objective)


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds, self._start = seconds, monotonic()
        self._marks: list[tuple[float, float]] = []

    @property
    def spent(self) -> float:
        return monotonic() - self._start

    @property
    def left(self) -> float:
        return self.seconds - self.spent

    def refusal(self, what: str) -> LimitError:
        message = f"{what}; the {self.seconds:g} seconds are up"
        return LimitError(Diagnostic("limit", message, hint="allow more with --seconds"))

    @property
    def patient(self) -> bool:
        """Whether it is too early to give up."""
        return self.spent < _PATIENCE * self.seconds

    def out_of_reach(self, gap: float, progress: float) -> bool:
        """Whether the gap would outlast the time, if `progress` rose as in the latest half."""
        now = self.spent
        earlier = [(then, was) for then, was in self._marks if then <= now / 2] or self._marks[:1]
        self._marks.append((now, progress))
        if not earlier or self.patient or not isfinite(gap):
            return False
        then, was = earlier[-1]
        return (progress - was) * self.left < gap * (now - then)
