"""Log-likelihood ratios of counts (G-tests), and the maximum-likelihood noisy-OR. All in nats."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ruledsl.arrays.types import Floats, Ids, Mask

_TINY = 1e-12  # keeps logarithms and quotients finite
_LEAK = 1e-9  # the probability of a change that no rule makes
_CERTAIN_HAZARD = 30.0  # stands for infinity
_EM_STEPS = 6
_NEWTON_STEPS = 40
_BACKTRACKS = 30  # each divides a failed Newton step by 3
_CONVERGED = 1e-3  # the gain that a Newton step must promise
_RIDGE = 1e-6  # keeps the Hessian invertible where two rules always apply together


def log_likelihood_ratio(sums: NDArray[Any]) -> Floats:
    """The gain from fitting the rate of some rows, given (changes, rows, changes expected)."""
    hits, rows, expected = sums
    misses = np.maximum(rows - hits, 0)
    gain: Floats = hits * np.log((hits + _TINY) / (np.maximum(expected, 0) + _TINY))
    gain += misses * np.log((misses + _TINY) / (np.maximum(rows - expected, 0) + _TINY))
    return gain


def split_gain(part: NDArray[Any], whole: NDArray[Any]) -> Floats:
    """The gain from fitting separate rates to a part of the rows and to the rest."""
    rest = np.maximum(whole - part, 0)
    return log_likelihood_ratio(part) + log_likelihood_ratio(rest) - log_likelihood_ratio(whole)


def bernoulli_log_likelihood(probabilities: Floats, happened: Mask) -> float:
    return float(np.log(np.where(happened, probabilities, 1 - probabilities) + _LEAK).sum())


def dependent_states(first: Ids, second: Ids, needed: float) -> list[list[int]]:
    """The pairs of states in which two effects fail a Bonferroni-corrected G-test of independence.

    A row's code is twice its state, plus 1 if the effect happened; or -1 if it could not.
    """
    both = (first >= 0) & (second >= 0)
    m, n = (int(codes.max(initial=0)) // 2 + 1 for codes in (first, second))
    table = np.bincount((first * 2 * n + second)[both], minlength=4 * m * n)
    table = table.reshape(m, 2, n, 2).swapaxes(1, 2)
    hits, size = table[..., 1].sum(axis=2), table.sum(axis=(2, 3))
    within = table[:, :, 1].sum(axis=2)
    part = np.array([table[:, :, 1, 1], within, within * hits / np.maximum(size, 1)])
    gains = split_gain(part, np.array([hits, size, hits], np.float64))
    return list(np.argwhere(gains > needed + np.log(np.count_nonzero(size) or 1)).tolist())


def fit_noisy_or(instances: Floats, hits: Floats, rows: Floats) -> tuple[Floats, float]:
    """The maximum-likelihood probabilities of independent rules, and their log-likelihood.

    In cell `c`, `hits[c]` of `rows[c]` changed, and rule `r` had `instances[c, r]` instances a row.
    The log-likelihood is concave in the hazards -log(1 - p), so Newton's method finds its maximum.
    """
    failures, successes = (rows - hits) @ instances, hits @ instances
    hazards = -np.log1p(-successes / (successes + failures + _TINY) * (1 - _TINY))
    certain = (failures == 0) & (successes > 0)
    hazards[certain] = _CERTAIN_HAZARD
    open_cells = (hits > 0) & (instances @ certain == 0)
    instances, hits = instances[open_cells], hits[open_cells]
    hazards[~certain & ~instances.any(axis=0)] = 0

    def log_likelihood(hazards: Floats) -> float:
        return float(hits @ np.log(-np.expm1(-instances @ hazards) + _LEAK) - failures @ hazards)

    # Where rules overlap, each one's own rate is too high. Steps of EM share the changes out.
    for _ in range(_EM_STEPS if len(hits) else 0):
        draws = hits / (-np.expm1(-instances @ hazards) + _LEAK) @ instances
        shares = draws / (successes + failures + _TINY) * -np.expm1(-hazards)
        hazards = np.where(certain, hazards, -np.log1p(-np.minimum(shares, 1 - _TINY)))
    best = log_likelihood(hazards)
    for _ in range(_NEWTON_STEPS if len(hits) else 0):
        odds = 1 / (np.expm1(np.minimum(instances @ hazards, _CERTAIN_HAZARD)) + _LEAK)
        gradient = (hits * odds) @ instances - failures
        moving = ~certain & ((hazards > 0) | (gradient > 0))
        hessian = (instances.T * (hits * odds * (1 + odds))) @ instances
        hessian = hessian[moving][:, moving]
        hessian += np.diag(_RIDGE * hessian.diagonal() + _LEAK)
        step = np.zeros(len(hazards))
        step[moving] = np.linalg.solve(hessian, gradient[moving])
        if gradient @ step < _CONVERGED:
            break
        for _ in range(_BACKTRACKS):
            tried = np.maximum(hazards + step, 0)
            if (reached := log_likelihood(tried)) > best:
                break
            step /= 3
        else:
            break
        hazards, best = tried, reached
    return np.where(certain, 1.0, -np.expm1(-hazards)), best
