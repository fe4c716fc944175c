"""The optimality gap: a policy's expected figures, beside the bound on any policy's."""

from __future__ import annotations

from math import inf, isclose
from typing import NamedTuple

from ruledsl.arrays.types import Floats, Ids
from ruledsl.plan.mdp import Figures, Objective

MEET = 1e-9
"""The share by which a figure may differ from its bound, and still meet it."""


class Worth(NamedTuple):
    """The expected figures, over a distribution of first states."""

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
    """A lower bound, which a policy has `achieved`, and an upper `bound`."""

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
