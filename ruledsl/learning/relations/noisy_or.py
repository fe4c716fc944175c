"""Noisy-OR in rates, and its smoothed estimate by expectation-maximisation (EM).

The rule search refits after every rule, with a prior, for a fixed few steps from the last fit.
`regression` has the plain maximum for given rules, but it loads SciPy, which `learn` does without.
"""

from __future__ import annotations

import numpy as np

from ruledsl.arrays.types import Floats

_PRIOR = 0.5  # successes that every cause starts with, so that none dies out
_TINY = 1e-12


def rate(probabilities: Floats) -> Floats:
    """The rates of independent causes add up."""
    return -np.log1p(-np.minimum(probabilities, 1 - _TINY))


def chance(rates: Floats) -> Floats:
    return -np.expm1(-rates)


def log_chance(rates: Floats) -> Floats:
    logs: Floats = np.log(chance(rates) + _TINY)
    return logs


def fitted(counts: Floats, misses: Floats, start: Floats, rounds: int) -> Floats:
    """Each cause's probability.

    `counts` has the instances of each cause for each true atom, and `misses` those for all the
    false atoms together: as each of these failed, their number is all that matters.
    """
    trials, probabilities = counts.sum(axis=0) + misses, start
    for _ in range(rounds):
        explained = chance(counts @ rate(probabilities)) + _TINY
        probabilities = (probabilities * (1 / explained @ counts) + _PRIOR) / (trials + _PRIOR)
    return probabilities
