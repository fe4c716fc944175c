"""The objective of a rule ensemble: its log-loss, a ridge penalty and a description length."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.bitsets import Bits, popcount
from ruledsl.arrays.types import Floats
from ruledsl.learning.tables.conditions import Body
from ruledsl.learning.tables.scorecards import logistic
from ruledsl.learning.tables.scorecards.ensemble import Ensemble
from ruledsl.learning.tables.scorecards.logistic import Matrix
from ruledsl.learning.tables.training import TrainingSet

NEGLIGIBLE = 0.05
"""In nats."""
_LEAST_PRICE = 2
"""In nats. A weight fitted to noise saves that much about one time in twenty."""
_MAJORITY_PRICE = 0.3
"""Of a condition and its negation, the rarer is written, so that the base rate is a usual row's."""


class FittedEnsemble(NamedTuple):
    ensemble: Ensemble
    weights: Floats
    cost: float


class PenalisedLoss:
    """A rule's price is a share of its description length: one for main effects, and one else.

    Even a main effect pays the full share for the thresholds and values that its column offered.
    """

    def __init__(self, training: TrainingSet, main_effect_share: float, share: float) -> None:
        self.training, self._shares = training, (main_effect_share, share)
        self.observed = training.indicators(training.classes)
        self._prices: dict[Body, float] = {}
        self._covered: dict[Body, Bits] = {}

    def price(self, body: Body) -> float:
        """The nats that a rule must save."""
        if body not in self._prices:
            share = self._shares[len(body) > 1 or any(item.members for item in body)]
            bits = self.training.model_cost(body)
            choice = self._shares[1] * (bits - self.training.column_cost(len(body)))
            nats = max(max(share * bits, choice) * math.log(2), _LEAST_PRICE * bool(body))
            majority = bool(body) and 2 * popcount(self.covered(body)) > self.training.size
            self._prices[body] = self.training.cost_scale * nats + _MAJORITY_PRICE * bool(majority)
        return self._prices[body]

    def covered(self, body: Body) -> Bits:
        if body not in self._covered:
            self._covered[body] = self.training.covered(body)
        return self._covered[body]

    def design(self, ensemble: Ensemble) -> Bits:
        return ensemble.active(np.array([self.covered(body) for body, _ in ensemble.clues]))

    def model_cost(self, ensemble: Ensemble) -> float:
        return sum(self.price(body) for body, _ in ensemble.clues)

    def refit(self, ensemble: Ensemble, start: Floats) -> FittedEnsemble:
        features = self.training.indicators(self.design(ensemble))
        evaluate = partial(logistic.derivatives, features, ensemble.labels, self.observed)
        weights, loss = logistic.newton(evaluate, ensemble.precision, start, NEGLIGIBLE)
        return FittedEnsemble(ensemble, weights, loss + self.model_cost(ensemble))

    def log_probabilities(self, ensemble: Ensemble, design: Bits, weights: Floats) -> Matrix:
        features = self.training.indicators(design)
        return logistic.log_probabilities(features, ensemble.labels, weights, len(self.observed))
