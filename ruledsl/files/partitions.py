"""Tables larger than memory: a folder, a glob or one large file, read part by part."""

from __future__ import annotations

import os
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

from ruledsl.data.coding import shared
from ruledsl.data.partitions import Dataset, Each, InMemory, OnDemand, Partitions, Workers, own
from ruledsl.data.table import Table
from ruledsl.files.frames import FRAME
from ruledsl.files.header import no_rows
from ruledsl.files.opening import fault
from ruledsl.files.pieces import is_partitioned, pieces
from ruledsl.files.sheet import KeepUnknown, Sheet
from ruledsl.files.tables import Source, read_sheet, read_table

T = TypeVar("T")
R = TypeVar("R")


def open_sheets(source: Source, workers: Workers | None = None) -> Partitions[Sheet]:
    """The table's parts, each with its own coding. The workers must see the same files."""
    if not isinstance(source, str | os.PathLike):
        return (workers or InMemory)([read_sheet(source)])
    path = os.path.abspath(source) if workers else os.fspath(source)
    rest = pieces(path)
    ahead = list(islice(rest, 2))
    if len(ahead) == 1 and not is_partitioned(path) and not workers:
        sheet = ahead[0]()
        if not len(sheet):
            raise no_rows(path)
        return InMemory([sheet])
    return OnDemand((workers or OnDisk)(chain(ahead, rest)))


def read_dataset(
    source: Source, workers: Workers | None = None, keep_unknown: KeepUnknown = False
) -> Dataset:
    """The table's parts, with one coding."""
    if isinstance(source, Table) and not workers:
        return Dataset.of(read_table(source, keep_unknown=keep_unknown))
    tables = open_sheets(source, workers).keep(Sheet.table, keep_unknown)
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else FRAME
    dataset = Dataset.of(tables.parts[0]) if isinstance(tables, InMemory) else shared(tables, path)
    if not dataset.rows:
        raise no_rows(path)
    return dataset


class OnDisk(Partitions[T]):
    """Parts in a nameless temporary file, of which one at a time is in memory."""

    def __init__(self, parts: Iterable[T]) -> None:
        self._starts: list[int] = []
        try:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            for part in parts:
                self._starts.append(self._file.tell())
                pickle.dump(part, self._file, pickle.HIGHEST_PROTOCOL)
                del part
            self._file.flush()
        except OSError as error:
            message = f"cannot keep the table's parts in the temporary folder: {error.strerror}"
            raise fault("no-room", message, "", hint="set TMPDIR to a folder with room") from None

    def __len__(self) -> int:
        return len(self._starts)

    def map(self, function: Callable[..., R], *args: Any, each: Each = None) -> Iterator[R]:
        for index, start in enumerate(self._starts):
            self._file.seek(start)
            yield function(pickle.load(self._file), *args, *own(each, index))

    def keep(self, function: Callable[..., R], *args: Any, each: Each = None) -> Partitions[R]:
        return OnDisk(self.map(function, *args, each=each))
