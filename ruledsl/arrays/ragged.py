"""Ragged arrays in compressed sparse row (CSR) form, and segmented reductions over them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from ruledsl.arrays.keys import expand_ranges, is_sorted, label_runs, run_starts, select, sort_order
from ruledsl.arrays.types import EMPTY, Floats, Ids, Mask

_WIDE = 200  # from this many columns on, a call for each item beats one scattered call for all


def _index_type(size: int) -> type[np.signedinteger]:
    return np.int32 if size < 2**31 else np.int64


class Ragged:
    """Many lists in two arrays: list `key` is `items[starts[key] : starts[key + 1]]`."""

    def __init__(self, starts: Ids, items: Ids) -> None:
        self.starts, self.items = starts, items

    @classmethod
    def sized(cls, sizes: Ids, items: Ids) -> Ragged:
        """The items, cut into lists of these sizes."""
        starts = np.zeros(len(sizes) + 1, _index_type(len(items)))
        starts[1:] = sizes
        starts.cumsum(dtype=starts.dtype, out=starts)
        return cls(starts, items)

    @classmethod
    def of(cls, keys: Ids, count: int, items: Ids | None = None) -> Ragged:
        """The items grouped by their keys, which are under `count`. By default, the positions."""
        if not len(keys):
            return cls(np.zeros(count + 1, np.int32), EMPTY)
        if items is None:
            items = sort_order(keys, count).astype(_index_type(len(keys)))
        elif not is_sorted(keys):
            items = items[sort_order(keys, count)]
        return cls.sized(tally(keys, count), items)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, key: int) -> Ids:
        return self.items[self.starts[key] : self.starts[key + 1]]

    @cached_property
    def sizes(self) -> Ids:
        return self.starts[1:] - self.starts[:-1]

    @cached_property
    def owners(self) -> Ids:
        """Each item's key."""
        return label_runs(self.starts[1:], np.int32) if len(self.items) else EMPTY

    def gather(self, keys: Ids, most: int | None = None) -> tuple[Ids, Ids]:
        """These lists end to end: the position in `keys` that each item came from, and the items.

        `most` takes only the first items of each list.
        """
        if len(keys) == 1:  # a deep chain of rules asks this at every link
            key = keys.item()
            items = self.items[self.starts.item(key) : self.starts.item(key + 1)][:most]
            return np.zeros(len(items), np.intp), items
        starts = self.starts.take(keys)
        sizes = self.starts[1:].take(keys) - starts
        owners, places = expand_ranges(starts, sizes if most is None else sizes.clip(max=most))
        return owners, self.items.take(places)

    def filtered(self, wanted: Mask) -> Ragged:
        """The lists with only the items that this mask marks."""
        if wanted.all():
            return self
        before = np.zeros(len(wanted) + 1, self.starts.dtype)
        wanted.cumsum(dtype=before.dtype, out=before[1:])
        return Ragged(before.take(self.starts), select(self.items, wanted))

    def tiled(self, copies: int, stride: int = 0) -> Ragged:
        """The lists repeated, with `stride` added to the items of each further copy."""
        return Ragged.sized(np.tile(self.sizes, copies), tiled(self.items, copies, stride))


class Grouping:
    """A group-by: a ragged array without its empty lists (DCSR), as `ufunc.reduceat` needs it.

    Label `filled[k]`, out of `count`, has the `members` from `starts[k]` on. By default, the
    members are the labels' positions.
    """

    __slots__ = ("count", "filled", "members", "starts")

    def __init__(self, labels: Ids, count: int, members: Ids | None = None) -> None:
        order = labels.argsort(kind="stable")
        self.count = count
        self.members = order if members is None else members[order]
        self.starts = run_starts(labels[order]).nonzero()[0]
        self.filled = labels[order[self.starts]]

    @property
    def sizes(self) -> Ids:
        return np.concatenate((self.starts[1:], (len(self.members),))) - self.starts

    def __iter__(self) -> Iterator[tuple[int, Ids]]:
        bounds = pairwise([*self.starts.tolist(), len(self.members)])
        for label, (start, end) in zip(self.filled.tolist(), bounds, strict=True):
            yield label, self.members[start:end]


def tiled(items: Ids, copies: int, stride: int) -> Ids:
    """The items repeated, with `stride` added to each further copy."""
    return (items + stride * np.arange(copies)[:, None]).ravel()


def slices(start: int, stop: int, size: int) -> Iterator[slice]:
    """The range in pieces of at most this size, for work whose arrays should stay small."""
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


def joined(parts: Iterable[Ids]) -> Ids:
    """The concatenation of any number of arrays. A single one is returned as it is, not copied."""
    parts = list(parts)
    return parts[0] if len(parts) == 1 else np.concatenate([EMPTY, *parts])


def tally(labels: Ids, count: int) -> Ids:
    """How often each of `count` labels occurs. It takes a quarter of `np.bincount`'s memory."""
    counts = np.zeros(count, _index_type(len(labels)))
    np.add.at(counts, labels, counts.dtype.type(1))
    return counts


def sums(labels: Ids, weights: Floats, count: int = 0) -> Floats:
    """The total weight of each label."""
    return np.bincount(labels, weights, count).astype(np.float64, copy=False)


def fold(operation: np.ufunc, owners: Ids, values: Floats, count: int, start: float = 0) -> Floats:
    """Reduces the rows of `values` that have the same owner, for each of `count` owners."""
    width = values.shape[1]
    if count == len(owners) and (count < 2 or (owners[1:] > owners[:-1]).all()):
        each: Floats = operation(values, start)
        return each
    if count == 1:
        total: Floats = operation.reduce(values, keepdims=True, initial=start)
        return total
    totals = np.empty((count, width))
    totals.fill(start)
    if len(owners) < 2 or (width > 1 and np.bincount(owners).max() == 1):
        totals[owners] = operation(values, start)
    elif width >= _WIDE:
        for owner, value in zip(owners.tolist(), values, strict=True):
            operation(totals[owner], value, out=totals[owner])
    else:
        places = (
            owners if width == 1 else (owners[:, None] * np.intp(width) + np.arange(width)).ravel()
        )
        operation.at(totals.ravel(), places, values.ravel())
    return totals
