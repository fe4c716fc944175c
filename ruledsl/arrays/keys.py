"""Rows as integer keys: indexes for equi-joins, group-by, distinct rows and fingerprints.

A row is one entry from each of several columns of integers from 0 up.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ruledsl.arrays.types import Floats, Ids, Mask

KEY_SPACE = 2**62
_FEW = 512  # below this many rows, the fewest calls win
_MANY = 4096  # from this many on, the fewest passes over memory win
_BINS = 1 << 16


def run_labels(counts: Ids, dtype: DTypeLike = np.intp) -> Ids:
    """Each position in `counts`, repeated that many times."""
    if len(counts) < _MANY:
        return np.arange(len(counts), dtype=dtype).repeat(counts)
    if (counts == 1).all():
        return np.arange(len(counts), dtype=dtype)
    return label_runs(counts.cumsum(dtype=dtype), dtype)


def label_runs(ends: Ids, dtype: DTypeLike) -> Ids:
    """`run_labels`, from where each run ends. On short runs, a prefix sum beats `repeat`."""
    labels = np.zeros(ends[-1] + 1, dtype)
    np.add.at(labels, ends, labels.dtype.type(1))
    return labels[:-1].cumsum(dtype=dtype, out=labels[:-1])


def select(items: Ids, wanted: Mask) -> Ids:
    """`items[wanted]`, which is slow where the mask has no long runs. It may return `items`."""
    left_out = len(wanted) - np.count_nonzero(wanted)
    if not left_out:
        return items
    return items[wanted] if 16 * left_out < len(wanted) else items.compress(wanted)


def expand_ranges(starts: Ids, counts: Ids) -> tuple[Ids, Ids]:
    """The ranges `start .. start + count` end to end: each entry's range, and the entry."""
    if len(counts) == 1:  # as in every round of a deep chain
        start, count = starts.item(), counts.item()
        return np.zeros(count, np.intp), np.arange(start, start + count)
    if len(counts) >= _FEW and (counts == 1).all():
        return np.arange(len(counts)), starts.astype(np.intp)
    owners = run_labels(counts)
    entries = (starts - counts.cumsum() + counts).take(owners)
    entries += np.arange(len(owners))
    return owners, entries


def is_sorted(keys: Ids) -> bool:
    return all((part[1:] >= part[:-1]).all() for part in (keys[:_FEW], keys))


def pack_keys(columns: Sequence[Ids], radices: Sequence[int], dtype: DTypeLike = np.intp) -> Ids:
    """Each row as one mixed-radix number. Column `i` must be under `radices[i]`."""
    if len(columns) == 1:
        return columns[0]
    if len(columns[0]) < _MANY:
        return np.ravel_multi_index(tuple(columns), radices)
    keys = columns[0].astype(dtype)
    for column, radix in zip(columns[1:], radices[1:], strict=True):  # faster on long columns
        keys *= radix
        keys += column
    return keys


def sort_order(keys: Ids, space: int) -> Ids:
    """A stable argsort of keys under `space`. Sorting values is many times faster than argsort."""
    bits = len(keys).bit_length()
    if len(keys) < _FEW or space << bits > KEY_SPACE:
        return keys.argsort(kind="stable")
    if is_sorted(keys):
        return np.arange(len(keys))
    tagged = keys.astype(np.int64)
    tagged <<= bits
    tagged |= np.arange(len(keys), dtype=np.min_scalar_type(-len(keys)))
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


def distinct(values: Ids) -> Ids:
    """The values, sorted and without repeats. It is quicker than `np.unique`."""
    if len(values) < 2:
        return values
    values = np.sort(values)
    return values.compress(run_starts(values))


def union(first: Ids, second: Ids) -> Ids:
    """The sorted values of either. `np.union1d` is slower, and imports masked arrays."""
    return distinct(np.concatenate((first, second)))


def difference(values: Ids, others: Ids) -> Ids:
    """The sorted, distinct values that are not among the others."""
    values = distinct(values)
    return values[Index([others]).find([values]) < 0]


def marked(places: Ids, count: int) -> Mask:
    """A mask of `count` flags, of which these are set."""
    mask = np.zeros(count, np.bool_)
    mask[places] = True
    return mask


def present(keys: Ids) -> Ids:
    """`distinct`, without sorting, for keys from 0 up that are not sparse."""
    return marked(keys, int(keys.max(initial=0)) + 1).nonzero()[0]


def distinct_rows(matrix: Ids) -> tuple[Ids, Ids]:
    """`group` for the rows of a wide matrix, which may be negative. The groups are in no order."""
    if not matrix.size:
        return np.arange(min(len(matrix), 1)), np.zeros(len(matrix), np.intp)
    whole = np.dtype((np.void, matrix.shape[1] * matrix.itemsize))
    rows = np.ascontiguousarray(matrix).view(whole).ravel()
    _, first, labels = np.unique(rows, return_index=True, return_inverse=True)
    return first, labels


def factorise(figures: Floats) -> tuple[Floats, Ids]:
    """The distinct figures, which must lie from -1 to 1, and each one's place among them."""
    values = distinct(figures)
    if len(figures) < _BINS // 8:
        return values, values.searchsorted(figures).astype(np.int32)
    # Most figures are the least of their bin, which spares them a binary search.
    firsts = np.zeros(2 * _BINS + 1, np.int32)
    firsts[((values + 1) * _BINS).astype(np.intp)[::-1]] = np.arange(len(values))[::-1]
    places = firsts.take(((figures + 1) * _BINS).astype(np.intp))
    others = (values.take(places) != figures).nonzero()[0]
    places[others] = values.searchsorted(figures[others])
    return values, places


def fingerprint(*columns: Ids) -> Ids:
    """A 64-bit hash of each row, by SplitMix64. The columns may hold any integers."""
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        mixed += column.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            mixed ^= mixed >> np.uint64(shift)
            mixed *= np.uint64(factor)
        mixed ^= mixed >> np.uint64(31)
    return mixed


def set_fingerprints(owners: Ids, members: Ids, count: int) -> Ids:
    """A hash for each of `count` multisets, from its members' fingerprints in any order."""
    totals = np.zeros(count, np.uint64)
    np.add.at(totals, owners, members)
    return totals


def _clipped(column: Ids, radix: int) -> Ids:
    inside = column.min() >= 0 and column.max() < radix
    return column if inside else column.clip(0, radix - 1, dtype=np.intp)


class Index:
    """Packs each row into one mixed-radix key. Dense keys address a table; others are searched.

    Each radix has a spare digit that no row uses, onto which larger probe values are clipped.
    """

    def __init__(self, columns: Sequence[Ids], radices: Sequence[int] = ()) -> None:
        size = len(columns[0])
        radices = radices or [int(c[c.argmax()]) + 2 if size else 2 for c in columns]
        self._head: tuple[Index, Ids] | None = None
        if prod(radices[:64]) > KEY_SPACE:  # too wide for one key: number the leading columns first
            cut = len(columns) - 1
            while (size + 2) * prod(radices[cut - 1 :]) <= KEY_SPACE:
                cut -= 1
            head = Index(columns[:cut], radices[:cut])
            labels = head.groups()[1]
            self._head = head, np.append(labels, size)
            columns, radices = (labels, *columns[cut:]), [size + 2, *radices[cut:]]
        self._radices = radices
        self.keys: Ids = pack_keys(columns, radices)
        self.space = prod(radices)
        self.dense = self.space <= min(64 * size + 2048, 4 * size + 2**20)
        self._order: Ids | None = None
        self._table: Ids | None = None
        self._is_key: bool | None = None
        self._sorted: Ids | None = None

    @property
    def order(self) -> Ids:
        """The rows, sorted by their tuples."""
        if self._order is None:
            self._order = sort_order(self.keys, self.space)
        return self._order

    def groups(self) -> tuple[Ids, Ids]:
        if len(self.keys) >= max(_MANY, self.space):  # a table of the keys spares the sort
            first = np.full(self.space, len(self.keys))
            np.minimum.at(first, self.keys, np.arange(len(self.keys)))
            used = first < len(self.keys)
            return first[used], (used.cumsum(dtype=np.int32) - 1).take(self.keys)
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
            hits = self._boundaries()[places] == keys
            return np.where(hits, self.order.take(places, mode="clip"), -1)
        return self._rows().take(keys, mode="clip")

    @property
    def is_key(self) -> bool:
        """Whether the rows are many and all differ, so that `find` is the quickest join."""
        if self._is_key is None:
            size = len(self.keys)
            possible = self.dense and _MANY <= size <= self.space
            self._is_key = possible and bool(np.count_nonzero(self._rows() >= 0) == size)
        return self._is_key

    def _rows(self) -> Ids:
        """For each dense key, a row that has it, or -1."""
        if self._table is None:
            self._table = np.empty(self.space, np.int32)
            self._table.fill(-1)
            self._table[self.keys] = np.arange(len(self.keys), dtype=np.int32)
        return self._table

    def ranges(self, probe: Sequence[Ids]) -> tuple[Ids, Ids]:
        """For each row of the probe, where its equals start in `order`, and how many there are."""
        keys = self._pack(probe)
        if self.dense:
            ends = self._boundaries()
            starts = ends.take(keys, mode="clip")
            return starts, ends[1:].take(keys, mode="clip") - starts
        starts = self._search(keys, "left")
        if len(keys) < _FEW:
            return starts, self._search(keys, "right") - starts
        hits = np.flatnonzero(self._boundaries()[starts] == keys)
        counts = np.zeros(len(keys), np.intp)
        counts[hits] = self._search(keys[hits], "right") - starts[hits]
        return starts, counts

    def join(self, probe: Sequence[Ids]) -> tuple[Ids, Ids]:
        """Every pair of equal rows: the probe's, in order, and the index's."""
        rows, places = expand_ranges(*self.ranges(probe))
        return rows, self.order[places]

    def _pack(self, probe: Sequence[Ids]) -> Ids:
        if self._head is not None:
            head, labels = self._head
            cut = len(probe) + 1 - len(self._radices)
            probe = labels[head.find(probe[:cut])], *probe[cut:]
        if len(probe) == 1:
            return probe[0]
        if len(probe[0]) < _MANY:
            return np.ravel_multi_index(tuple(probe), self._radices, mode="clip")
        pairs = zip(probe, self._radices, strict=True)
        return pack_keys([_clipped(column, radix) for column, radix in pairs], self._radices)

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
