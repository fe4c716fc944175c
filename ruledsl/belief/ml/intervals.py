"""From the support of instances to the intervals of their variables.

Everything here works on a batch of variables at once, and on arrays [item, row].
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruledsl.arrays.keys import expand_ranges
from ruledsl.arrays.ragged import fold
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ml.wiring import NOISE, Wiring
from ruledsl.syntax.tree import TOLERANCE

_SURE = 1 - TOLERANCE


def support(owners: Ids, lowers: Floats, count: int, independent: bool) -> Floats:
    """L for each of `count` instances, from the lower ends of their conditions."""
    if independent:
        total = fold(np.multiply, owners, lowers, count, 1)
    else:
        total = fold(np.add, owners, lowers - 1, count, 1)
    total[total <= NOISE] = 0
    return total


class Span(NamedTuple):
    """By cell, the greatest terms for `V = v` and for `V != v`."""

    t: Floats
    f: Floats

    @property
    def crossed(self) -> Mask:
        return self.t + self.f > 1 + TOLERANCE

    def ends(self) -> tuple[Floats, Floats]:
        most = 1 - self.f
        return np.minimum(self.t, most), np.maximum(self.t, most)


class Others(NamedTuple):
    """Terms for `V != w`, where w is not the instance's own value."""

    instances: Ids
    cells: Ids
    chances: Floats
    terms: Floats


class Batch:
    """Variables that are settled together, with their instances and cells numbered from 0.

    Where none overrides another, `wanted` may pick some of the instances.
    """

    def __init__(self, wiring: Wiring, variables: Ids, wanted: Mask | None = None) -> None:
        self.wiring, self.variables = wiring, variables
        self.owners, self.instances = wiring.concluding.gather(variables)
        if wanted is not None:
            self.owners, self.instances = self.owners[wanted], self.instances[wanted]
        self.count = len(variables)
        if wiring.narrow:
            self.cells, self.cell = wiring.first[variables], self.owners
        else:
            widths = wiring.width[variables]
            self.holders, self.cells = expand_ranges(wiring.first[variables], widths)
            self.bases = (widths.cumsum() - widths)[self.owners]
            self.cell = self.bases + wiring.place[self.instances]

    def across(self, operation: np.ufunc, by_cell: Floats) -> Floats:
        """For each cell, or once for all, the combination of all the cells of its variable."""
        totals = fold(operation, self.holders, by_cell, self.count)
        return totals if self.count == 1 else totals[self.holders]


class Weighing:
    """The steps of ML updating for one batch. The results are `lower`, `upper` and `conflict`."""

    def __init__(self, batch: Batch, support: Floats) -> None:
        self.batch, self.support = batch, support
        wiring = batch.wiring
        self.chance = wiring.chance[batch.instances, None]
        self.equal = self.broad = self.chance * support
        self.unequal = support - self.equal
        self.others: Others | None = None
        if wiring.corrections:
            self._correct()

        self.kept: Mask | None = None
        self.all = self.final = self._span()
        self.conflict = crossed = self.all.crossed
        if np.count_nonzero(crossed):
            if not wiring.narrow:
                crossed = crossed | (batch.across(np.maximum, crossed.astype(float)) > 0)
            self.kept = self._speakers() | ~crossed[batch.cell]
            self.final = self._span(self.kept)
            self.conflict = self.final.crossed
        self.lower, self.upper = self.final.ends()

        self.certain: Span | None = None
        """The span of the certain terms, if there are certain rules."""
        most: Floats | float = 1.0
        if not wiring.uncertain and self.kept is None:
            self.certain, most = self.all, self.upper
        elif wiring.certain:
            self.certain = self._span(certain=True)
            least, most = self.certain.ends()
            self.lower = np.minimum(np.maximum(self.lower, least), most)
            self.upper = np.minimum(np.maximum(self.upper, least), most)
        if not wiring.narrow and (closed := self._closed()).any():
            shortfall = (1 - batch.across(np.add, self.upper)) * closed
            self.upper = np.minimum(self.upper + shortfall * (shortfall > TOLERANCE), most)

    def _closed(self) -> Mask:
        return self.batch.wiring.closed[self.batch.variables][self.batch.holders][:, None]

    def _correct(self) -> None:
        """Takes off the errors that overriders reveal."""
        batch, corrections = self.batch, self.batch.wiring.corrections
        assert corrections
        owners, terms = corrections.terms.gather(batch.instances)
        if self.support.shape[1] > 1:  # neighbouring rows tend to leave the same instances idle
            active = np.einsum("ir->i", self.support)[owners] > 0
            owners, terms = owners[active], terms[active]
        if not len(terms):
            return
        chances = corrections.chance[terms][:, None]
        values = chances * self.support[owners] - corrections.errors_of(terms, owners, self.support)
        propositions = corrections.proposition[terms]
        own = propositions >> 1 == batch.wiring.place[batch.instances[owners]]
        if not batch.wiring.narrow:
            self.broad = self.equal * ~corrections.spelt_out[batch.instances][:, None]
            cells = batch.bases[owners[~own]] + (propositions[~own] >> 1)
            self.others = Others(owners[~own], cells, chances[~own], values[~own])
        for unequal, target in enumerate((self.equal, self.unequal)):
            chosen = own & (propositions & 1 == unequal)
            target[owners[chosen]] = values[chosen]

    def _span(self, kept: Mask | None = None, certain: bool = False) -> Span:
        """The span of all the terms, of those of the kept instances, or of the certain ones."""
        batch = self.batch

        pro, contra = (self.chance >= _SURE, self.chance <= TOLERANCE) if certain else (kept, kept)
        t, f = self._greatest(self.equal, pro), self._greatest(self.unequal, contra)
        if batch.wiring.narrow:
            return Span(t, f)
        closed = self._closed()
        if self.broad is not self.equal:
            f = np.maximum(f, self._greatest_elsewhere(self._greatest(self.broad, pro)))
        elif closed.any():  # otherwise the sum of the other values' t, below, includes this
            f = np.maximum(f, self._greatest_elsewhere(t))
        if others := self.others:
            wanted = others.chances >= _SURE if certain else kept is None or kept[others.instances]
            f = np.maximum(f, fold(np.maximum, others.cells, others.terms * wanted, len(f)))
        if closed.any():
            most = 1 - f
            t = np.maximum(t, (most + (1 - batch.across(np.add, most))) * closed)
        return Span(t, np.maximum(f, np.minimum(1, batch.across(np.add, t) - t)))

    def _greatest(self, terms: Floats, wanted: Mask | None) -> Floats:
        terms = terms if wanted is None else terms * wanted
        return fold(np.maximum, self.batch.cell, terms, len(self.batch.cells))

    def _greatest_elsewhere(self, by_cell: Floats) -> Floats:
        """For each cell, the greatest value among the other cells of its variable."""
        across = self.batch.across
        best = across(np.maximum, by_cell)
        top = by_cell == best
        alone = top & (across(np.add, top.astype(float)) == 1)
        return np.where(alone, across(np.maximum, by_cell * ~top), best)

    def _speakers(self) -> Mask:
        """For each value the likeliest instance for it and against it, and the neutral ones."""
        batch = self.batch
        side = batch.wiring.side[batch.instances]
        camps, count = 3 * batch.cell + 1 + side, 3 * len(batch.cells)
        favours = (side > 0)[:, None]
        own = np.where(favours, self.equal, self.unequal)
        tied = own >= fold(np.maximum, camps, own, count)[camps] - TOLERANCE
        other = (self.equal + self.unequal - own) * tied
        tied &= other >= fold(np.maximum, camps, other, count)[camps] - TOLERANCE
        kept: Mask = tied | (side == 0)[:, None]
        return kept
