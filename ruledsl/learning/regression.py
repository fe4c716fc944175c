"""Noisy-OR and softmax regression by L-BFGS: maximum likelihood for rules that add up.

The designs are sparse, so a step takes time in proportion to the instances. This loads SciPy.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.sparse import csr_array

from ruledsl.arrays.types import Floats, Ids, Mask

_EDGE = 1e-6  # the least distance of a fitted probability from 0 and 1
_START_EDGE = 1e-3
_TINY = 1e-12


class NoisyOr:
    """Instance `i` is one of `rules[i]` in `cases[i]`, and counts `amounts[i]` times.

    A case `happened` if a cause succeeded in it, and no rule that `inhibits` did.
    """

    def __init__(
        self, cases: Ids, rules: Ids, amounts: Floats, inhibits: Mask, happened: Mask
    ) -> None:
        self._happened, size = happened, len(happened)
        places = cases + size * inhibits[rules], rules
        self._design = csr_array((amounts, places), (2 * size, len(inhibits)))
        """A row for the causes of each case, and then one for its inhibitors."""

    def likelihoods(self, strengths: Floats) -> Floats:
        return self._outcome(-np.log(np.maximum(1 - strengths, _TINY**2)))[0]

    def _outcome(self, hazards: Floats) -> tuple[Floats, Floats, Floats]:
        """Each case's likelihood, and the chances that no cause and that no inhibitor succeeds."""
        causing, inhibiting = (self._design @ hazards).reshape(2, -1)
        free = np.exp(-inhibiting)
        uncaused = np.exp(-causing)
        true, false = -np.expm1(-causing) * free, uncaused * free - np.expm1(-inhibiting)
        return np.where(self._happened, true, false), uncaused, free

    def fit(self, start: Floats, weights: Floats, certain: Mask | bool = False) -> Floats:
        """Each rule's strength. Without inhibitors, the loss is convex in the hazards."""
        shares, transposed = weights / max(weights.sum(), _TINY), self._design.T
        signed = np.where(self._happened, shares, -shares)

        def loss(hazards: Floats) -> tuple[float, Floats]:
            likelihoods, uncaused, free = self._outcome(hazards)
            likelihoods = np.maximum(likelihoods, 1e-300)
            slopes = signed * free / likelihoods
            gradient = transposed @ np.append(-slopes * uncaused, slopes * (1 - uncaused))
            return -float(shares @ np.log(likelihoods)), gradient

        most = -np.log(_EDGE)
        hazards = -np.log1p(-start.clip(_START_EDGE, 1 - _START_EDGE))
        coverage = transposed @ np.tile(shares, 2)
        best = _minimised(loss, hazards, coverage, np.where(certain, most, _EDGE), most)
        return np.where(certain, 1, -np.expm1(-best))


class SoftmaxRegression:
    """Entry `i` adds `amounts[i]` times the weight of `rules[i]` to one value's logit in one case.

    `observed[value, case]` marks the outcomes.
    """

    def __init__(
        self, values: Ids, cases: Ids, rules: Ids, amounts: Floats, count: int, observed: Mask
    ) -> None:
        self._observed = observed
        places = values * observed.shape[1] + cases, rules
        self._design = csr_array((amounts, places), (observed.size, count))

    def log_probabilities(self, terms: Floats) -> Floats:
        logits: Floats = (self._design @ terms).reshape(self._observed.shape)
        logits -= logits.max(axis=0)
        logits -= np.log(np.exp(logits).sum(axis=0))
        return logits

    def fit(self, start: Floats, weights: Floats, ridge: float = 0) -> Floats:
        """Each rule's weight, under a Gaussian prior with the precision `ridge`."""
        counts, transposed = self._observed * weights, self._design.T
        total = max(counts.sum(), _TINY)
        counts, ridge = counts / total, ridge / total
        sizes = counts.sum(axis=0)

        def loss(terms: Floats) -> tuple[float, Floats]:
            logs = self.log_probabilities(terms)
            gradient = transposed @ (np.exp(logs) * sizes - counts).ravel() + ridge * terms
            return float(ridge * terms @ terms / 2 - np.vdot(counts, logs)), gradient

        coverage = transposed @ np.tile(sizes, len(counts))
        return _minimised(loss, start, coverage, np.log(_EDGE), -np.log(_EDGE))


def _minimised(
    loss: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    coverage: Floats,
    low: Floats | float,
    high: float,
) -> Floats:
    """Each parameter is scaled by its coverage, so that rare rules converge with the others."""
    scale = np.sqrt(np.maximum(coverage, _EDGE))

    def scaled(point: Floats) -> tuple[float, Floats]:
        value, gradient = loss(point / scale)
        return value, gradient / scale

    bounds = Bounds(low * scale, high * scale)
    options = {"ftol": 1e-13, "gtol": 1e-7, "maxiter": 2000}
    best: Floats = minimize(scaled, start * scale, jac=True, bounds=bounds, options=options).x
    return best / scale
