"""Inverse transform sampling from many categorical distributions at once."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from ruledsl.arrays.types import Ids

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
