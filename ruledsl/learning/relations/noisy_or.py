"""Maximum likelihood for noisy-OR, by expectation maximisation (EM), and a new cause's gain."""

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
