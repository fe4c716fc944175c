"""Hash consing of rows, by open addressing with linear probing, a batch at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ruledsl.arrays.keys import fingerprint
from ruledsl.arrays.types import Ids


class DynamicArray:
    """An array that grows at its end, in amortised constant time a row."""

    def __init__(self, dtype: DTypeLike, *shape: int) -> None:
        self._buffer: NDArray[Any] = np.empty((16, *shape), dtype)
        self.array = self._buffer[:0]
        """The rows so far. It is a view, which the next `extend` may leave behind."""

    def __len__(self) -> int:
        return len(self.array)

    def extend(self, rows: Any) -> None:
        start, end = len(self.array), len(self.array) + len(rows)
        if end > len(self._buffer):
            self._buffer = np.empty((2 * end, *self._buffer.shape[1:]), self._buffer.dtype)
            self._buffer[:start] = self.array
        self._buffer[start:end] = rows
        self.array = self._buffer[:end]


class HashTable:
    """Numbers distinct rows of 64-bit integers, from 0 up, as they are first met."""

    def __init__(self, width: int) -> None:
        self._rows = DynamicArray(np.int64, width)
        self._slots = np.full(64, -1, np.int32)
        self._factors = fingerprint(np.arange(width)) | np.uint64(1)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def rows(self) -> Ids:
        return self._rows.array

    def find(self, rows: Ids) -> Ids:
        """Each row's number, or -1."""
        return self._probe(rows, self._homes(rows))

    def add(self, rows: Ids) -> tuple[Ids, Ids]:
        """Each row's number; and for each new number in turn, a row that has it."""
        if 2 * (len(self) + len(rows)) > len(self._slots):
            self._resize(len(self) + len(rows))
        places, fresh = self._homes(rows), []
        numbers = self._probe(rows, places)
        waiting = (numbers < 0).nonzero()[0]
        while len(waiting):
            # Of the rows that reached one empty slot, the first takes it and the rest probe again.
            at = places[waiting]
            self._slots[at[::-1]] = waiting[::-1]
            fresh.append(waiting[self._slots[at] == waiting])
            self._slots[places[fresh[-1]]] = len(self) + np.arange(len(fresh[-1]))
            self._rows.extend(rows[fresh[-1]])
            numbers[waiting] = self._probe(rows[waiting], at)
            places[waiting] = at
            waiting = waiting[numbers[waiting] < 0]
        return numbers, np.concatenate([waiting, *fresh])

    def _homes(self, rows: Ids) -> Ids:
        words = rows.view(np.uint64)
        mixed = fingerprint((words ^ (words >> np.uint64(31))) @ self._factors)
        homes: Ids = mixed.view(np.int64) & (len(self._slots) - 1)
        return homes

    def _probe(self, rows: Ids, places: Ids) -> Ids:
        """Moves each place on to its row's slot or an empty one, and gives what is there."""
        numbers = self._slots.take(places)
        open_ = (numbers >= 0).nonzero()[0]
        while len(open_):
            stored = self.rows.take(numbers[open_], axis=0)
            open_ = open_[(stored != rows.take(open_, axis=0)).any(axis=1)]
            places[open_] = at = (places[open_] + 1) & (len(self._slots) - 1)
            numbers[open_] = occupants = self._slots.take(at)
            open_ = open_[occupants >= 0]
        return numbers

    def _resize(self, count: int) -> None:
        self._slots = np.full(4 << count.bit_length(), -1, np.int32)
        waiting, places = np.arange(len(self), dtype=np.int32), self._homes(self.rows)
        while len(waiting):
            empty = self._slots.take(places) < 0
            self._slots[places[empty]] = waiting[empty]
            lost = self._slots.take(places) != waiting
            waiting, places = waiting[lost], (places[lost] + 1) & (len(self._slots) - 1)
