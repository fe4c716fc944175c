"""Conditions on one column as ranges of its codes, and their bitsets.

As in itemset mining, a condition that has a bitset is also called an item.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.bitsets import Bits, pack, words_for
from ruledsl.arrays.types import Ids
from ruledsl.data.table import UNKNOWN, Table

_CELLS_AT_ONCE = 1 << 22


class ColumnCondition(NamedTuple):
    """The column's code is in `range(low, high)`; if negated, it is outside it or blank."""

    column: int
    low: int
    high: int
    negated: bool = False
    threshold: bool = False
    members: bytes = b""
    """For a set of values, in place of the range: a mask over the codes."""

    @property
    def cut(self) -> int:
        """Of a threshold, the first code above it."""
        return self.low or self.high

    @property
    def blank(self) -> bool:
        return self.low == UNKNOWN

    def implies(self, other: ColumnCondition) -> bool:
        """As the interpreter sees it, to which a set is a name with no relation to its values."""
        if self.column != other.column or self.negated or self.members or other.members:
            return self == other
        if other.negated:
            return self.high <= other.low or other.high <= self.low
        return other.low <= self.low and self.high <= other.high

    def excludes(self, other: ColumnCondition) -> bool:
        return not other.members and self.implies(other._replace(negated=not other.negated))


Body = tuple[ColumnCondition, ...]
"""The conditions of a rule."""


def simplified(conditions: Iterable[ColumnCondition]) -> Body:
    """The conditions in order, without those that another implies."""
    items = set(conditions)
    return tuple(sorted(i for i in items if not any(o.implies(i) for o in items if o != i)))


def generalisations(body: Body) -> Iterator[Body]:
    """The non-empty bodies with one condition fewer."""
    return (body[:place] + body[place + 1 :] for place in range(len(body) if len(body) > 1 else 0))


def overrides(specific: Body, general: Body) -> bool:
    return _covers(specific, general) and not _covers(general, specific)


def _covers(specific: Body, general: Body) -> bool:
    for item in general:  # plain loops, as the searches spend much of their time here
        for mine in specific:
            if mine.column == item.column and mine.implies(item):
                break
        else:
            return False
    return True


def not_overridden(covered: Bits, pairs: Iterable[tuple[int, int]]) -> Bits:
    """Each rule's rows, less those of its overriders. A pair is (specific, general)."""
    rows = covered.copy()
    for specific, general in pairs:
        rows[general] &= ~covered[specific]
    return rows


def body_bits(table: Table, bodies: Sequence[Body]) -> Bits:
    """For each body, the rows in which all its conditions hold."""
    all_rows = pack(np.ones(len(table), np.bool_))
    return np.array([all_rows & np.bitwise_and.reduce(condition_bits(table, b)) for b in bodies])


def condition_bits(table: Table, items: Sequence[ColumnCondition]) -> Bits:
    """For each condition, the rows in which it holds."""
    bits = np.empty((len(items), words_for(len(table))), np.uint64)
    bounds = np.array([(item.low, item.high - 1) for item in items], np.int64).reshape(-1, 2)
    step = max(1, _CELLS_AT_ONCE // max(1, len(table)))
    start = 0
    for (column, negated), run in groupby(items, lambda item: (item.column, item.negated)):
        codes, stop = table.columns[column].codes, start + len(list(run))
        for first in range(start, stop, step):
            chunk = slice(first, min(first + step, stop))
            low, last = bounds[chunk].T[:, :, None].astype(codes.dtype)
            passing = codes == low if (low == last).all() else (codes >= low) & (codes <= last)
            bits[chunk] = pack(passing)
        if negated:
            bits[start:stop] ^= pack(np.ones(len(table), np.bool_))
        start = stop
    for place, item in enumerate(items):
        if item.members:
            members = np.frombuffer(item.members + b"\0", np.bool_)  # a blank is in no set
            bits[place] = pack(members[table.columns[item.column].codes])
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
