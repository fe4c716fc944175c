"""Many random draws at once: inverse transform sampling, and Bernoulli trials as bits."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from ruledsl.arrays.bitsets import Bits
from ruledsl.arrays.types import Floats, Ids

_ROUNDING = 1e-9


class CategoricalSampler:
    """The outcomes of all the distributions are numbered end to end, from `starts`."""

    def __init__(self, distributions: Sequence[Sequence[float]]) -> None:
        self.starts = np.cumsum([0, *map(len, distributions)])
        # Distribution k's cumulative sums are shifted by 2k, so that one search serves them all.
        # A sum that rounds to 1 is raised above every draw.
        self._bounds = np.array(
            [
                2 * number + (total if total < 1 - _ROUNDING else 1.5)
                for number, probabilities in enumerate(distributions)
                for total in accumulate(probabilities)
            ]
        )

    def draw(self, distributions: Ids, rng: np.random.Generator) -> Ids:
        """One outcome from each of these distributions."""
        places = 2 * distributions + rng.random(len(distributions))
        drawn: Ids = self._bounds.searchsorted(places, "right")
        return drawn


_WORDS_AT_ONCE = 1 << 15
_EVERY_WORD = 9  # after this many digits, most words have no trial left to decide


def bernoulli_bits(chances: Floats, words: int, rng: np.random.Generator) -> Bits:
    """[chance, word], with each bit set by that chance.

    A uniform number is compared with the chance a binary digit at a time, 64 trials to a word.
    """
    bits = np.zeros((len(chances), words), np.uint64)
    bits[chances >= 1] = ~np.uint64(0)
    uncertain, step = (chances < 1).nonzero()[0], max(_WORDS_AT_ONCE // words, 1)
    for start in range(0, len(uncertain), step):
        rows = uncertain[start : start + step]
        digits = (chances[rows, None] * 2.0**64).astype(np.uint64).view(np.int64)
        successes = np.zeros((len(rows), words), np.uint64)
        undecided, places = ~successes, np.arange(successes.size)
        for digit in range(64):
            if digit >= _EVERY_WORD and digit % 3 == 0:
                if not len(left := np.flatnonzero(undecided)):
                    break
                digits = digits.ravel()[left // words if digit == _EVERY_WORD else left]
                places, undecided = places[left], undecided.ravel()[left]
            differing = rng.bit_generator.random_raw(undecided.shape)
            differing &= undecided
            undecided ^= differing
            differing &= ((digits << digit) >> 63).view(np.uint64)
            if digit < _EVERY_WORD:
                successes |= differing
            else:
                successes.ravel()[places] |= differing
        bits[rows] = successes
    return bits
