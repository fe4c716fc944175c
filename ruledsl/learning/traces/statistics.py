"""Likelihoods of counts, in nats."""

from __future__ import annotations

from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ruledsl.arrays.types import Ids
from ruledsl.learning.traces.bits import Floats

_TINY = 1e-12
_UNEXPLAINED = 1e-9  # the chance of a change that no rule makes
_SURE = 30.0  # the hazard of a certain rule


def evidence_needed(significance: float) -> float:
    """The gain from one more parameter that chance alone passes this often."""
    return NormalDist().inv_cdf(max(significance, 1e-300) / 2) ** 2 / 2


def surprise(sums: NDArray[Any]) -> Floats:
    """The gain from giving rows a rate of their own, from (changes, rows, changes expected)."""
    hits, rows, expected = sums
    misses = np.maximum(rows - hits, 0)
    gain: Floats = hits * np.log((hits + _TINY) / (np.maximum(expected, 0) + _TINY))
    gain += misses * np.log((misses + _TINY) / (np.maximum(rows - expected, 0) + _TINY))
    return gain


def contrast(part: NDArray[Any], whole: NDArray[Any]) -> Floats:
    """The gain from giving a part of the rows a rate apart from the rest's."""
    return surprise(part) + surprise(np.maximum(whole - part, 0)) - surprise(whole)


def dependent_states(ours: Ids, theirs: Ids, needed: float) -> list[list[int]]:
    """The pairs of states in which two effects fail a G-test of independence.

    A row's code is twice its state, plus 1 if the effect happened; or -1 if it could not.
    """
    both = (ours >= 0) & (theirs >= 0)
    m, n = (int(codes.max(initial=0)) // 2 + 1 for codes in (ours, theirs))
    table = np.bincount((ours * 2 * n + theirs)[both], minlength=4 * m * n)
    table = table.reshape(m, 2, n, 2).swapaxes(1, 2)
    hits, size = table[..., 1].sum(axis=2), table.sum(axis=(2, 3))
    within = table[:, :, 1].sum(axis=2)
    part = np.array([table[:, :, 1, 1], within, within * hits / np.maximum(size, 1)])
    gains = contrast(part, np.array([hits, size, hits], np.float64))
    return list(np.argwhere(gains > needed + np.log(np.count_nonzero(size) or 1)).tolist())


def fit_chances(instances: Floats, hits: Floats, rows: Floats) -> tuple[Floats, float]:
    """The likeliest probabilities of rules that are independent chances, and that likelihood.

    In cell `c`, `hits[c]` of `rows[c]` changed, and rule `r` had `instances[c, r]` chances in each.
    The likelihood is concave in the hazards -log(1 - p), so Newton's method finds its top.
    """
    costs, successes = (rows - hits) @ instances, hits @ instances
    hazards = -np.log1p(-successes / (successes + costs + _TINY) * (1 - _TINY))
    sure = (costs == 0) & (successes > 0)
    hazards[sure] = _SURE
    open_cells = (hits > 0) & (instances @ sure == 0)
    instances, hits = instances[open_cells], hits[open_cells]
    hazards[~sure & ~instances.any(axis=0)] = 0

    def likelihood(hazards: Floats) -> float:
        return float(
            hits @ np.log(-np.expm1(-instances @ hazards) + _UNEXPLAINED) - costs @ hazards
        )

    best = likelihood(hazards)
    for _ in range(40 if len(hits) else 0):
        odds = 1 / (np.expm1(np.minimum(instances @ hazards, _SURE)) + _UNEXPLAINED)
        slope = (hits * odds) @ instances - costs
        moving = ~sure & ((hazards > 0) | (slope > 0))
        curve = (instances.T * (hits * odds * (1 + odds))) @ instances
        curve = curve[moving][:, moving]
        step = np.zeros(len(hazards))
        step[moving] = np.linalg.solve(
            curve + np.diag(1e-6 * curve.diagonal() + 1e-9), slope[moving]
        )
        if slope @ step < 1e-3:
            break
        for _ in range(30):
            tried = np.maximum(hazards + step, 0)
            if (reached := likelihood(tried)) > best:
                break
            step /= 3
        else:
            break
        hazards, best = tried, reached
    return np.where(sure, 1.0, -np.expm1(-hazards)), best
