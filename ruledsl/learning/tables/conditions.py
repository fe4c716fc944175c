"""Conditions on one column as ranges of its codes, and their bitsets.

As in itemset mining, a condition that has a bitset is also called an item.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.bitsets import Bits, pack, words_for
from ruledsl.arrays.types import Ids
from ruledsl.data.table import Table

_CELLS_AT_ONCE = 1 << 22


class ColumnCondition(NamedTuple):
    """The column's code is in `range(low, high)`; if negated, it is known and outside it."""

    column: int
    low: int
    high: int
    negated: bool = False
    threshold: bool = False

    def implies(self, other: ColumnCondition) -> bool:
        if self.column != other.column or self.negated:
            return self == other
        if other.negated:
            return self.high <= other.low or other.high <= self.low
        return other.low <= self.low and self.high <= other.high

    def excludes(self, other: ColumnCondition) -> bool:
        return self.implies(other._replace(negated=not other.negated))


Body = tuple[ColumnCondition, ...]
"""The conditions of a rule."""


def condition_bits(table: Table, items: Sequence[ColumnCondition]) -> Bits:
    """For each condition, the rows in which it holds."""
    bits = np.empty((len(items), words_for(len(table))), np.uint64)
    bounds = np.array(items, np.int64).reshape(-1, len(ColumnCondition._fields))
    step = max(1, _CELLS_AT_ONCE // max(1, len(table)))
    start = 0
    for (column, negated), run in groupby(items, lambda item: (item.column, item.negated)):
        codes, stop = table.columns[column].codes, start + len(list(run))
        for first in range(start, stop, step):
            chunk = slice(first, min(first + step, stop))
            low, last = (bounds[chunk, 1:3] - (0, 1)).T[:, :, None].astype(codes.dtype)
            passing = codes == low if (low == last).all() else (codes >= low) & (codes <= last)
            bits[chunk] = pack(passing)
        if negated:
            bits[start:stop] ^= pack(codes >= 0)
        start = stop
    return bits


def quantile_cuts(counts: Ids, most: int) -> list[int]:
    """Equal-frequency discretisation: at most `most` cut points, as indices of the sorted values.

    If the values that occur are few enough, there is a cut between every two of them.
    """
    present = np.flatnonzero(counts)
    if len(present) > most + 1:
        # One common value, such as 0, must not use up the cuts.
        below = np.cumsum(np.minimum(counts[present], max(1, counts.sum() // most)))
        shares = np.arange(1, most + 1) * below[-1] / (most + 1)
        places = np.minimum(np.searchsorted(below, shares) + 1, len(present) - 1)
        return sorted(set(present[places].tolist()))
    return list(present[1:].tolist())
