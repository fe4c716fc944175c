"""Maximum likelihood for noisy-OR, by expectation maximisation (EM), and a new cause's gain."""

from __future__ import annotations

import numpy as np

from ruledsl.arrays.ragged import sums
from ruledsl.arrays.types import Floats, Ids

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


def expected_successes(
    probabilities: Floats,
    inhibits: Ids,
    instances: tuple[Ids, Ids, Floats],
    outcomes: Ids,
) -> Floats:
    """The expected successes of each rule, where some rules conclude the negation.

    `instances` has (atom, rule, count) rows, and `outcomes` says which atoms are true.
    """
    atoms, rules, counts = instances
    rates, against = counts * rate(probabilities)[rules], inhibits[rules]
    caused = chance(sums(atoms, rates * ~against, len(outcomes)))
    prevented = chance(sums(atoms, rates * against, len(outcomes)))
    true = caused * (1 - prevented)
    cause = np.where(outcomes, 1 / (caused + _TINY), prevented / (1 - true + _TINY))
    inhibitor = np.where(outcomes, 0, 1 / (1 - true + _TINY))
    shares = np.where(against, inhibitor[atoms], cause[atoms])
    return probabilities * sums(rules, counts * shares, len(probabilities))
