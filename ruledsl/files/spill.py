"""Spilling to a temporary file: a table's parts, and dictionaries too long for memory."""

from __future__ import annotations

import os
import pickle
import tempfile
import weakref
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, TypeVar, overload

from attrs import evolve, frozen

from ruledsl.data.partitions import Each, Partitions, part_arguments
from ruledsl.data.table import Values
from ruledsl.files.opening import fault
from ruledsl.syntax.constants import Constant

T = TypeVar("T")
R = TypeVar("R")

PAGE_VALUES = 8192


class OnDisk(Partitions[T]):
    """Parts in a nameless temporary file. One at a time is in memory."""

    def __init__(self, parts: Iterable[T] = ()) -> None:
        self._starts: list[int] = []
        with _writing():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for part in parts:
            self.add(part)
            del part

    def add(self, part: T) -> int:
        """Appends a part, and returns its index."""
        with _writing():
            self._starts.append(self._file.seek(0, os.SEEK_END))
            pickle.dump(part, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        return len(self) - 1

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: int) -> T:
        self._file.seek(self._starts[index])
        part: T = pickle.load(self._file)
        return part

    def map(self, function: Callable[..., R], *args: Any, each: Each = None) -> Iterator[R]:
        return (function(self[i], *args, *part_arguments(each, i)) for i in range(len(self)))

    def keep(self, function: Callable[..., R], *args: Any, each: Each = None) -> Partitions[R]:
        return OnDisk(self.map(function, *args, each=each))


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"cannot keep the table's parts in the temporary folder: {error.strerror}"
        raise fault("no-room", message, "", hint="set TMPDIR to a folder with room") from None


@frozen(eq=False)
class PagedValues(Sequence[Constant]):
    """A sequence that is read from disk a page at a time. A slice of it is a view."""

    _store: OnDisk[Any]
    _first_page: int
    _starts: Sequence[int]
    """The index of each page's first value."""
    _view: range

    @classmethod
    def written(cls, blocks: Iterable[Values], store: OnDisk[Any]) -> PagedValues:
        """The blocks' values in a row. Nothing else may be added to the store meanwhile."""
        first_page, starts, size = len(store), [], 0
        for block in blocks:
            for start in range(0, len(block), PAGE_VALUES):
                store.add(block[start : start + PAGE_VALUES])
                starts.append(size + start)
            size += len(block)
        return cls(store, first_page, starts, range(size))

    def pages(self) -> Iterator[Values]:
        index, stop = self._view.start, self._view.stop
        while index < stop:
            page, offset = self._page_of(index)
            yield (values := page[offset : offset + stop - index])
            index += len(values)

    def _page_of(self, index: int) -> tuple[Values, int]:
        number = bisect_right(self._starts, index) - 1
        return self._store[self._first_page + number], index - self._starts[number]

    def __len__(self) -> int:
        return len(self._view)

    @overload
    def __getitem__(self, index: int) -> Constant: ...
    @overload
    def __getitem__(self, index: slice) -> PagedValues: ...
    def __getitem__(self, index: int | slice) -> Constant | PagedValues:
        if isinstance(index, slice):
            return evolve(self, view=self._view[index])
        page, offset = self._page_of(self._view[index])
        return page[offset]

    def __iter__(self) -> Iterator[Constant]:
        if self._view.step != 1:
            return map(self.__getitem__, range(len(self)))
        return chain.from_iterable(self.pages())

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (list(self),)  # another process cannot read the file
