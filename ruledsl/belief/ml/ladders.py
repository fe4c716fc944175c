"""The errors that the rules of a threshold chain reveal in each other, with no list of pairs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruledsl.arrays.types import Floats, Ids

_PAIRS_AT_ONCE = 1 << 18
_ROUNDING = 1e-14


class Ladder(NamedTuple):
    """A chain's instances in the order of their rungs. Support never grows up the ladder."""

    instances: Ids
    rungs: Ids


class Doubts(NamedTuple):
    """Terms on one ladder: their instances' `rungs` and supports, their propositions, and q."""

    rungs: Ids
    own: Floats
    propositions: Ids
    chances: Floats

    def errors(self, offers: Floats, support: Floats, greatest: Floats, total: Floats) -> Floats:
        """What the terms lose, given the `greatest` d and the `total` of their other overriders.

        `offers[rung, proposition]` is a rung's greatest q, and `support[rung, row]` its L.
        """
        top = int(np.flatnonzero(support.any(axis=1)).max(initial=self.rungs.max())) + 1
        offers, support = offers[:top], support[:top]
        counts = support > 0
        least = np.ones((len(offers) + 1, offers.shape[1], support.shape[1]))
        np.copyto(least[:-1], offers[:, :, None], where=counts[:, None])
        np.minimum.accumulate(least[::-1], out=least[::-1])
        above = np.maximum(self.chances[:, None] - least[self.rungs + 1, self.propositions], 0)
        lost: Floats = self.own * np.maximum(greatest, above)
        # Where the tested variable is certain, the greatest d alone makes the sum large enough.
        enough = total + above * support.min(axis=0, where=counts, initial=1) + _ROUNDING
        if len(rows := (lost > enough).any(axis=0).nonzero()[0]):
            sums = total[:, rows] + self._sums(offers, support[:, rows])
            lost[:, rows] = np.minimum(lost[:, rows], sums)
        return lost

    def _sums(self, offers: Floats, support: Floats) -> Floats:
        """For each term, the sum of d * L over the rungs above it."""
        sums = np.empty((len(self.rungs), support.shape[1]))
        by_proposition, step = offers.T.copy(), _PAIRS_AT_ONCE // len(offers) + 1
        for start in range(0, len(sums), step):
            terms = slice(start, start + step)
            foot = int(self.rungs[terms].min())
            sizes = self.chances[terms, None] - by_proposition[self.propositions[terms], foot:]
            sizes *= (sizes > 0) & (np.arange(foot, len(offers)) > self.rungs[terms, None])
            sums[terms] = sizes @ support[foot:]
        return sums
