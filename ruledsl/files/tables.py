"""Reading a table of any format: CSV and TSV (plain or gzip), Parquet, xlsx and data frames.

`read_table` reads it into memory. `read_dataset` reads it in parts, so it may be larger than that.
"""

from __future__ import annotations

import os
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeVar

from ruledsl.data.dataset import Dataset, unify_dictionaries
from ruledsl.data.partitions import Each, InMemory, OnDemand, Partitions, Workers, part_arguments
from ruledsl.data.table import Table
from ruledsl.diagnostics import Diagnostic, RuleError, Span
from ruledsl.files.delimited import read_delimited
from ruledsl.files.header import no_rows
from ruledsl.files.opening import fault, kind_of
from ruledsl.files.pieces import is_partitioned, pieces
from ruledsl.files.sheet import KeepUnknown, Sheet, joined
from ruledsl.files.typed import FRAME, read_frame, read_parquet, read_workbook

T = TypeVar("T")
R = TypeVar("R")

TableSource = Any
"""A path, a pandas, Polars or Arrow frame, a dict of columns, a list of dicts, or a `Table`."""

_READERS = {"parquet": read_parquet, "workbook": read_workbook}
_RELATION_HEADINGS = ("predicate", "relation", "relationship", "property", "rel", "p", "r")


def read_table(source: TableSource, *, keep_unknown: KeepUnknown = False) -> Table:
    if isinstance(source, Table) and not keep_unknown:
        return source
    return read_sheet(source).table(keep_unknown)


def read_sheet(source: TableSource) -> Sheet:
    if not isinstance(source, str | os.PathLike):
        return read_frame(source)
    path = os.fspath(source)
    if is_partitioned(path):
        return joined([piece() for piece in pieces(path)], path)
    return _READERS.get(kind_of(path), read_delimited)(path)


def read_triples(path: str) -> Table:
    """Subjects, relations and objects. Delimited text needs no header."""

    def is_header(row: Sequence[str]) -> bool:
        return len(row) == 3 and row[1].strip().casefold() in _RELATION_HEADINGS

    delimited = not is_partitioned(path) and kind_of(path) not in _READERS
    sheet = read_delimited(path, is_header) if delimited else read_sheet(path)
    for cells in sheet.cells:
        if (blank := cells.blank()).any():
            span, hint = sheet.locate(int(blank.argmax())), "a fact needs all its cells"
            raise RuleError(Diagnostic("load", "this row has an empty cell", span, hint))
    return sheet.table(keep_unknown=True)


def locate(table: Table, row: int) -> Span:
    """The place of a row, counted from 0. This reads the table's file again."""
    if table.path in ("", FRAME):
        return Span.at(FRAME, row + 1)
    return read_sheet(table.path).locate(row)


def open_sheets(source: TableSource, workers: Workers | None = None) -> Partitions[Sheet]:
    """The table's parts, with separate dictionaries. Workers must see the same files."""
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
    source: TableSource, workers: Workers | None = None, keep_unknown: KeepUnknown = False
) -> Dataset:
    """The table's parts, with shared dictionaries."""
    if isinstance(source, Table) and not workers:
        return Dataset.of(read_table(source, keep_unknown=keep_unknown))
    tables = open_sheets(source, workers).keep(Sheet.table, keep_unknown)
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else FRAME
    dataset = (
        Dataset.of(tables.parts[0])
        if isinstance(tables, InMemory)
        else unify_dictionaries(tables, path)
    )
    if not dataset.rows:
        raise no_rows(path)
    return dataset


class OnDisk(Partitions[T]):
    """Parts spilled to a nameless temporary file. One at a time is in memory."""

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
            yield function(pickle.load(self._file), *args, *part_arguments(each, index))

    def keep(self, function: Callable[..., R], *args: Any, each: Each = None) -> Partitions[R]:
        return OnDisk(self.map(function, *args, each=each))
