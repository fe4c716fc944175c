"""Many short lists in two arrays, and reductions over them."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ruledsl.arrays.keys import Ids, run_starts, sort_order, spread

Floats = NDArray[np.float64]

_WIDE = 200  # from this many rows on, a call for each item beats one scattered call for all
_BINS = 1 << 16


def _counter(most: int) -> type[np.signedinteger]:
    return np.int32 if most < 2**31 else np.int64


class Lists:
    """List `key` is `items[starts[key] : starts[key + 1]]`."""

    def __init__(self, starts: Ids, items: Ids) -> None:
        self.starts, self.items = starts, items

    @classmethod
    def sized(cls, sizes: Ids, items: Ids) -> Lists:
        starts = np.zeros(len(sizes) + 1, _counter(len(items)))
        starts[1:] = sizes
        starts.cumsum(dtype=starts.dtype, out=starts)
        return cls(starts, items)

    @classmethod
    def of(cls, keys: Ids, count: int, items: Ids | None = None) -> Lists:
        """The items under their keys, in their order. With no items, the keys' positions."""
        if not len(keys):
            return cls(np.zeros(count + 1, np.int32), np.empty(0, np.int32))
        order = sort_order(keys, count).astype(_counter(len(keys)))
        return cls.sized(
            np.bincount(keys, minlength=count), order if items is None else items[order]
        )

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
        return np.arange(len(self), dtype=np.int32).repeat(self.sizes)

    def gather(self, keys: Ids, most: int | None = None) -> tuple[Ids, Ids]:
        """These lists end to end: the place of each item's key among `keys`, and the items."""
        if len(keys) == 1:  # a deep chain asks this at every link
            key = keys.item()
            items = self.items[self.starts.item(key) : self.starts.item(key + 1)][:most]
            return np.zeros(len(items), np.intp), items
        sizes = self.sizes.take(keys)
        owners, places = spread(
            self.starts.take(keys), sizes if most is None else sizes.clip(max=most)
        )
        return owners, self.items.take(places)

    def tiled(self, copies: int, stride: int = 0) -> Lists:
        """The lists again and again, with `stride` added to the items of each further copy."""
        return Lists.sized(np.tile(self.sizes, copies), tiled(self.items, copies, stride))


def tiled(items: Ids, copies: int, stride: int) -> Ids:
    return (items + stride * np.arange(copies)[:, None]).ravel()


def fold(operation: np.ufunc, owners: Ids, values: Floats, count: int, start: float = 0) -> Floats:
    """Combines `values[item, row]` for each of `count` owners."""
    rows = values.shape[1]
    apart = len(owners) < 2 or (rows > 1 and np.bincount(owners).max() == 1)
    if apart and count == len(owners) and (count < 2 or (owners[1:] > owners[:-1]).all()):
        each: Floats = operation(values, start)
        return each
    if count == 1:
        lone: Floats = operation.reduce(values, keepdims=True, initial=start)
        return lone
    totals = np.empty((count, rows))
    totals.fill(start)
    if apart:
        totals[owners] = operation(values, start)
    elif rows >= _WIDE:
        for owner, value in zip(owners.tolist(), values, strict=True):
            operation(totals[owner], value, out=totals[owner])
    else:
        places = (
            owners if rows == 1 else (owners[:, None] * np.intp(rows) + np.arange(rows)).ravel()
        )
        operation.at(totals.ravel(), places, values.ravel())
    return totals


def distinct(numbers: Ids) -> Ids:
    if len(numbers) < 2:
        return numbers
    numbers = np.sort(numbers)
    return numbers[run_starts(numbers)]


def numbered(figures: Floats) -> tuple[Floats, Ids]:
    """The distinct figures, which lie from -1 to 1, and each one's place among them."""
    values = distinct(figures)
    if len(figures) < _BINS // 8:
        return values, values.searchsorted(figures).astype(np.int32)
    # Most figures are the least of their bin, which spares them a search.
    firsts = np.zeros(2 * _BINS + 1, np.int32)
    firsts[((values + 1) * _BINS).astype(np.intp)[::-1]] = np.arange(len(values))[::-1]
    places = firsts.take(((figures + 1) * _BINS).astype(np.intp))
    others = (values.take(places) != figures).nonzero()[0]
    places[others] = values.searchsorted(figures[others])
    return values, places


def joined(parts: list[Ids]) -> Ids:
    """The arrays end to end, of which there may be none."""
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.int32), *parts])
