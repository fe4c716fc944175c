"""Finding rows by the values of some columns, which are integers from 0 up."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[Any]
Mask = NDArray[np.bool_]

KEY_SPACE = 2**62
_FEW = 512  # below this many rows, the fewest calls win


def spread(starts: Ids, counts: Ids) -> tuple[Ids, Ids]:
    """The ranges `start .. start + count` end to end: each entry's range, and the entry."""
    if len(counts) == 1:  # as in every round of a deep chain
        start, count = starts.item(), counts.item()
        return np.zeros(count, np.intp), np.arange(start, start + count)
    owners = np.arange(len(counts)).repeat(counts)
    entries = (starts - counts.cumsum() + counts)[owners]
    entries += np.arange(len(owners))
    return owners, entries


def sort_order(keys: Ids, space: int) -> Ids:
    """A stable argsort of keys under `space`. Sorting values is many times faster than argsort."""
    bits = len(keys).bit_length()
    if len(keys) < _FEW or space << bits > KEY_SPACE:
        return keys.argsort(kind="stable")
    tagged = keys.astype(np.int64)
    tagged <<= bits
    tagged |= np.arange(len(keys))
    tagged.sort()
    tagged &= (1 << bits) - 1
    return tagged


def run_starts(keys: Ids) -> Mask:
    """Which of the sorted keys differ from the one before."""
    fresh = np.empty(len(keys), np.bool_)
    fresh[:1] = True
    np.not_equal(keys[1:], keys[:-1], out=fresh[1:])
    return fresh


def group(columns: Sequence[Ids]) -> tuple[Ids, Ids]:
    """The first row of each distinct tuple, in the tuples' order, and each row's group."""
    return Index(columns).groups()


class Index:
    """Packs each row into one key. Keys address a table if they are dense, and are searched if not.

    Each radix has a spare digit that no row uses, onto which larger probe values are clipped.
    """

    __slots__ = ("_head", "_order", "_radices", "_sorted", "_table", "dense", "keys", "space")

    def __init__(self, columns: Sequence[Ids]) -> None:
        size = len(columns[0])
        radices = [int(column[column.argmax()]) + 2 if size else 2 for column in columns]
        self._head: tuple[Index, Ids] | None = None
        if prod(radices) > KEY_SPACE:  # too wide for one key: number the leading columns first
            cut = len(columns) - 1
            while (size + 2) * prod(radices[cut - 1 :]) <= KEY_SPACE:
                cut -= 1
            head = Index(columns[:cut])
            labels = head.groups()[1]
            self._head = head, np.append(labels, size)
            columns, radices = (labels, *columns[cut:]), [size + 2, *radices[cut:]]
        self._radices = radices
        self.keys: Ids = (
            np.ravel_multi_index(tuple(columns), radices) if len(radices) > 1 else columns[0]
        )
        self.space = prod(radices)
        self.dense = self.space <= min(64 * size + 2048, 4 * size + 2**20)
        self._order: Ids | None = None
        self._table: Ids | None = None
        self._sorted: Ids | None = None

    @property
    def order(self) -> Ids:
        """The rows, sorted by their tuples."""
        if self._order is None:
            self._order = sort_order(self.keys, self.space)
        return self._order

    def groups(self) -> tuple[Ids, Ids]:
        order = self.order
        fresh = run_starts(self.keys[order])
        labels = np.empty(len(order), np.int32)
        labels[order] = fresh.cumsum() - 1
        return order[fresh], labels

    def find(self, probe: Sequence[Ids]) -> Ids:
        """For each row of the probe, a row that equals it, or -1."""
        if not len(self.keys):
            return np.full(len(probe[0]), -1)
        keys = self._pack(probe)
        if not self.dense:
            places = self._search(keys, "left")
            found = self._boundaries()[places] == keys
            return np.where(found, self.order.take(places, mode="clip"), -1)
        if self._table is None:
            self._table = np.empty(self.space, np.int32)
            self._table.fill(-1)
            self._table[self.keys] = np.arange(len(self.keys))
        return self._table.take(keys, mode="clip")

    def ranges(self, probe: Sequence[Ids]) -> tuple[Ids, Ids]:
        """For each row of the probe, where its equals start in `order`, and how many there are."""
        keys = self._pack(probe)
        if self.dense:
            ends = self._boundaries()
            starts = ends.take(keys, mode="clip")
            return starts, ends[1:].take(keys, mode="clip") - starts
        starts = self._search(keys, "left")
        return starts, self._search(keys, "right") - starts

    def join(self, probe: Sequence[Ids]) -> tuple[Ids, Ids]:
        """Every pair of equal rows: the probe's, in order, and the index's own."""
        rows, places = spread(*self.ranges(probe))
        return rows, self.order[places]

    def _pack(self, probe: Sequence[Ids]) -> Ids:
        if self._head is not None:
            head, labels = self._head
            cut = len(probe) + 1 - len(self._radices)
            probe = labels[head.find(probe[:cut])], *probe[cut:]
        if len(probe) == 1:
            return probe[0]
        return np.ravel_multi_index(tuple(probe), self._radices, mode="clip")

    def _boundaries(self) -> Ids:
        """If dense, the rows before each key; if not, the sorted keys and one that none equals."""
        if self._sorted is None:
            if self.dense:
                self._sorted = np.zeros(self.space + 1, np.intp)
                np.bincount(self.keys, minlength=self.space).cumsum(out=self._sorted[1:])
            else:
                self._sorted = np.concatenate((self.keys[self.order], (KEY_SPACE + 1,)))
        return self._sorted

    def _search(self, keys: Ids, side: Any) -> Ids:
        known = self._boundaries()
        if min(len(keys), len(known)) < 16 * _FEW:
            return known.searchsorted(keys, side)
        order = sort_order(keys, int(keys.max()) + 1)  # searching in order stays in the cache
        places = np.empty(len(keys), np.intp)
        places[order] = known.searchsorted(keys[order], side)
        return places
