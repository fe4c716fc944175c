"""The one reader of tables: CSV and TSV (plain or gzip), Parquet, xlsx and data frames."""

import os
from typing import Any

from ruledsl.data.table import Table
from ruledsl.files.delimited import read_delimited
from ruledsl.files.frames import FRAME, read_frame, read_parquet, read_workbook
from ruledsl.files.opening import kind_of
from ruledsl.files.pieces import is_partitioned, pieces
from ruledsl.files.sheet import KeepUnknown, Sheet, joined
from ruledsl.syntax.diagnostics import Span

Source = Any
"""A path, a pandas, Polars or Arrow frame, a dict of columns, a list of dicts, or a `Table`."""

_READERS = {"parquet": read_parquet, "workbook": read_workbook}


def read_table(source: Source, *, keep_unknown: KeepUnknown = False) -> Table:
    if isinstance(source, Table) and not keep_unknown:
        return source
    return read_sheet(source).table(keep_unknown)


def read_sheet(source: Source) -> Sheet:
    if not isinstance(source, str | os.PathLike):
        return read_frame(source)
    path = os.fspath(source)
    if is_partitioned(path):
        return joined([piece() for piece in pieces(path)], path)
    return _READERS.get(kind_of(path), read_delimited)(path)


def locate(table: Table, row: int) -> Span:
    """The place of a row, counted from 0. This reads the table's file again."""
    if table.path in ("", FRAME):
        return Span.at(FRAME, row + 1)
    return read_sheet(table.path).locate(row)
