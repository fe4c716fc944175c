"""Relations as columns of integers: fixed ones with indexes, and growing ones as hash sets."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any

import numpy as np

from ruledsl.arrays.keys import KEY_SPACE, Index, is_sorted, pack_keys, run_starts
from ruledsl.arrays.ragged import slices
from ruledsl.arrays.types import Ids


class Relation:
    """An immutable table that caches its indexes. Without columns it has one row or none."""

    __slots__ = ("_indexes", "columns", "size")

    def __init__(self, columns: tuple[Ids, ...], size: int | None = None) -> None:
        self.columns = columns
        self.size = len(columns[0]) if size is None else size
        self._indexes: dict[tuple[int, ...], Index] = {}

    @staticmethod
    def of(rows: Sequence[Sequence[int]], width: int) -> Relation:
        cells = np.array(rows, np.int32).reshape(len(rows), width)
        return Relation(tuple(cells.T.copy()), len(rows))

    def __repr__(self) -> str:
        return f"<Relation: {self.size} rows of {len(self.columns)}>"

    def rows(self) -> list[tuple[int, ...]]:
        columns = [column.tolist() for column in self.columns]
        return list(zip(*columns, strict=True)) if columns else [()] * self.size

    def index(self, positions: tuple[int, ...]) -> Index:
        index = self._indexes.get(positions)
        if index is None:
            index = self._indexes[positions] = Index([self.columns[p] for p in positions])
        return index

    def find(self, probe: Sequence[Ids]) -> Ids:
        """For each row of the probe, a row that starts with it, or -1."""
        return self.index(tuple(range(len(probe)))).find(probe)

    def take(self, rows: Ids) -> Relation:
        """The rows with these numbers, or under this mask."""
        if rows.dtype == np.bool_:
            if rows.all():
                return self
            rows = rows.nonzero()[0]
        return Relation(tuple([column[rows] for column in self.columns]), len(rows))

    def distinct(self) -> Relation:
        if self.size < 2 or not self.columns:
            return self if self.size < 2 else Relation((), 1)
        index = Index(self.columns)
        if is_sorted(index.keys) and run_starts(index.keys).all():
            return self
        return self.take(index.order.compress(run_starts(index.keys[index.order])))


class DeferredRelation(Relation):
    """A relation of one column, which is computed when it is first read."""

    __slots__ = ("_compute",)

    def __init__(self, compute: Callable[[], Ids]) -> None:
        self._compute = compute

    def __getattr__(self, name: str) -> Any:
        if name not in Relation.__slots__:
            raise AttributeError(name)
        super().__init__((self._compute(),))
        return getattr(self, name)


def concatenate(relations: Sequence[Relation]) -> Relation:
    """The rows of one or more relations of one width, repeats and all."""
    relations = [relation for relation in relations if relation.size] or relations[:1]
    if len(relations) == 1:
        return relations[0]
    parts = zip(*(relation.columns for relation in relations), strict=True)
    return Relation(tuple(map(np.concatenate, parts)), sum(r.size for r in relations))


_AT_ONCE = 1 << 16  # rows; working in pieces keeps the scratch arrays small
_GOLDEN = np.int64(-0x61C8864680B583EB)


def _pieces(columns: Sequence[Ids], size: int) -> Iterator[list[Ids]]:
    return ([column[rows] for column in columns] for rows in slices(0, size, _AT_ONCE))


class GrowingRelation:
    """An open-addressing hash set of rows, which are numbered in order of insertion.

    Column `i` holds numbers under `radices[i]`. So a row packs into one key, which often addresses
    its slot directly. `arrays.hash_table` is for rows with no such bounds.
    """

    def __init__(self, radices: Sequence[int]) -> None:
        self.size = 0
        self._bounds = self._radices = tuple(radices)
        self._cells = np.empty((len(radices), 16), np.int32)
        self._head: GrowingRelation | None = None
        if prod(radices) > KEY_SPACE:  # too wide for one key: number the leading columns first
            self._cut = len(radices) - 1
            while 2**31 * prod(radices[self._cut - 1 :]) <= KEY_SPACE:
                self._cut -= 1
            self._head = GrowingRelation(radices[: self._cut])
            self._radices = (2**31, *radices[self._cut :])
        # A slot holds a row's number plus one and its key plus one, so that 0 means empty.
        self._slots = np.zeros(0, np.int32)
        self._keys = np.zeros(0, np.int64)
        self._direct = False
        self._rehash(16)

    def rows(self, start: int = 0, end: int | None = None) -> Relation:
        end = self.size if end is None else end
        columns = tuple(self._cells[:, start:end])
        return Relation(columns, end - start) if start else _Prefix(columns, end, self)

    def find(self, columns: Sequence[Ids]) -> Ids:
        """Each row's number, or -1."""
        pairs = list(zip(columns, self._bounds, strict=True))
        if any(len(column) and column[column.argmax()] >= bound for column, bound in pairs):
            inside = np.logical_and.reduce([column < bound for column, bound in pairs])
            return np.where(inside, self.find([column * inside for column in columns]), -1)
        if pairs and (size := len(columns[0])) > _AT_ONCE:
            return np.concatenate([self.find(piece) for piece in _pieces(columns, size)])
        if self._head is None:
            return self._slots[self._places(pack_keys(columns, self._radices), claim=False)] - 1
        heads = self._head.find(columns[: self._cut])
        keys = pack_keys((heads.clip(0), *columns[self._cut :]), self._radices)
        places = self._places(keys, claim=False)
        return np.where(heads < 0, -1, self._slots[places] - 1)

    def add(self, columns: Sequence[Ids], size: int) -> Ids:
        """Each row's number; new rows get the next ones."""
        if not self._direct and 2 * (self.size + size) > len(self._slots):
            self._rehash(self.size + size)
        if self.size + size > self._cells.shape[1]:
            cells, room = self._cells[:, : self.size], 2 * self.size + size
            self._cells = np.empty((len(columns), room), np.int32)
            self._cells[:, : self.size] = cells
        if size > _AT_ONCE and columns:
            return np.concatenate([self.add(p, len(p[0])) for p in _pieces(columns, size)])
        parts = columns
        if self._head is not None:
            parts = (self._head.add(columns[: self._cut], size), *columns[self._cut :])
        keys = pack_keys(parts, self._radices) if parts else np.zeros(size, np.intp)
        places = self._places(keys, claim=True)
        new = np.logical_not(self._slots.take(places)).nonzero()[0]
        if len(new):
            empty = places[new]
            if len(new) > 1:  # of equal rows, the one whose number is left in the slot goes in
                self._slots[empty] = new
                new = new.compress(self._slots.take(empty) == new)
                empty = places[new]
            start, self.size = self.size, self.size + len(new)
            self._slots[empty] = np.arange(start + 1, self.size + 1)
            for position, column in enumerate(columns):
                self._cells[position, start : self.size] = column[new]
        return self._slots.take(places) - 1

    def _places(self, keys: Ids, claim: bool) -> Ids:
        """Each key's slot by linear probing, or an empty one, which `claim` takes for the key."""
        if self._direct:
            return keys
        keys = keys + np.int64(1)
        mask = len(self._slots) - 1
        places = keys * _GOLDEN >> 64 - mask.bit_length() & mask
        pending, tried = np.arange(len(keys)), places
        while True:
            occupants = self._keys[tried]
            empty = occupants == 0
            if claim:
                self._keys[tried[empty]] = keys[empty]
                taken = (self._keys[tried] != keys).nonzero()[0]
            else:
                taken = ((occupants != keys) & ~empty).nonzero()[0]
            if not len(taken):
                return places
            pending, keys = pending[taken], keys[taken]
            places[pending] = tried = tried[taken] + 1 & mask

    def _rehash(self, rows: int) -> None:
        """Makes room: a slot for every possible key if they are few enough, or else hashing."""
        used = self._slots.nonzero()[0]
        keys, numbers = self._keys[used] - 1, self._slots[used]
        space = prod(self._radices)
        self._direct = space <= min(1024 * rows, 16 * rows + 2**22)
        self._slots = np.zeros(space if self._direct else 2 << rows.bit_length(), np.int32)
        self._keys = np.zeros(0 if self._direct else len(self._slots), np.int64)
        self._slots[self._places(keys, claim=True)] = numbers


class _Prefix(Relation):
    """The first rows of a growing relation. It uses that hash table instead of a new index."""

    __slots__ = ("_whole",)

    def __init__(self, columns: tuple[Ids, ...], size: int, whole: GrowingRelation) -> None:
        super().__init__(columns, size)
        self._whole = whole

    def find(self, probe: Sequence[Ids]) -> Ids:
        if len(probe) < len(self.columns):
            return super().find(probe)
        rows = self._whole.find(probe)
        return rows if self.size == self._whole.size else np.where(rows < self.size, rows, -1)
