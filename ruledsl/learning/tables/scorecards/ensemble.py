"""A logistic rule ensemble, with the meaning that `combine ...: evidence` gives its rules.

A rule adds its weight to the logit of its class wherever it applies and is not overridden. The
rules without conditions are the intercepts, which nothing overrides.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.bitsets import Bits
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.learning.tables.conditions import Body, not_overridden, overrides

RIDGE = 4.0
"""The precision of the Gaussian prior on a rule's log-odds."""
_SELECTION_BIAS = 2  # by how much choosing the best rules inflates their squared weights
_LEAST_RIDGE = 0.1
_INTERCEPT_RIDGE = 0.02


class Clue(NamedTuple):
    """A rule of the ensemble, without its weight."""

    body: Body
    label: int


@frozen(eq=False)
class Ensemble:
    clues: tuple[Clue, ...]
    overriding: Mask
    """[specific, general]"""
    ridge: float = RIDGE

    @classmethod
    def of_intercepts(cls, labels: Iterable[int]) -> Ensemble:
        clues = tuple(Clue((), label) for label in labels)
        return cls(clues, np.zeros((len(clues), len(clues)), np.bool_))

    def with_clue(self, new: Clue) -> Ensemble:
        overriding = np.zeros((len(self.clues) + 1,) * 2, np.bool_)
        overriding[:-1, :-1] = self.overriding
        for place, (body, _) in enumerate(self.clues):
            if body:
                overriding[-1, place] = overrides(new.body, body)
                overriding[place, -1] = overrides(body, new.body)
        return Ensemble((*self.clues, new), overriding, self.ridge)

    def without(self, place: int) -> Ensemble:
        others = np.arange(len(self.clues)) != place
        clues = self.clues[:place] + self.clues[place + 1 :]
        return Ensemble(clues, self.overriding[others][:, others], self.ridge)

    @property
    def size(self) -> int:
        """The number of rules with conditions."""
        return sum(1 for clue in self.clues if clue.body)

    @cached_property
    def labels(self) -> Ids:
        return np.array([clue.label for clue in self.clues])

    def active(self, covered: Bits) -> Bits:
        """The rows in which each rule counts, given those that each covers."""
        return not_overridden(covered, zip(*self.overriding.nonzero(), strict=True))

    @cached_property
    def increments(self) -> Floats:
        """The matrix that turns weights into what each adds to those of the rules it overrides."""
        inherited = self.overriding & (self.labels[:, None] == self.labels)
        return np.linalg.inv(np.eye(len(self.clues)) + inherited).astype(float)

    def with_ridge_for(self, weights: Floats) -> Ensemble:
        """Empirical Bayes: where the rules are strong, as in a clean concept, they shrink less."""
        increments = (self.increments @ weights)[[bool(clue.body) for clue in self.clues]]
        ridge = _SELECTION_BIAS * self.size / max(float(increments @ increments), 1e-9)
        return evolve(self, ridge=min(RIDGE, max(ridge, _LEAST_RIDGE)))

    @cached_property
    def precision(self) -> Floats:
        """The prior's, on the increments: an exception shrinks towards its general rule."""
        ridge = [self.ridge if clue.body else _INTERCEPT_RIDGE for clue in self.clues]
        return self.increments.T * ridge @ self.increments
