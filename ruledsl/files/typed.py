"""Reading tables whose cells have types: data frames, Parquet files and workbooks."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ruledsl.data.table import Table
from ruledsl.files.header import (
    SAMPLE_ROWS,
    Header,
    checked_header,
    header_index,
    is_blank,
    no_rows,
)
from ruledsl.files.opening import fault
from ruledsl.files.sheet import Sheet, SheetColumn, text_array, to_numpy
from ruledsl.syntax.constants import FALSE, TRUE, spell

FRAME = "<frame>"
"""The path of a table that no file holds."""


def read_frame(frame: Any) -> Sheet:
    """A pandas, Polars or Arrow frame, a `Table`, a dict of columns, or a list of dicts."""
    if isinstance(frame, Table):
        cells = (
            SheetColumn.used(text_array(["", *map(spell, c.values)]), c.codes.astype(np.int32) + 1)
            for c in frame.columns
        )
        return Sheet(tuple(c.name for c in frame.columns), tuple(cells), frame.path)
    if isinstance(frame, Mapping) or (hasattr(frame, "iloc") and hasattr(frame, "columns")):
        return _sheet(list(frame.items()), FRAME)
    if hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "dtype"):  # as a series has
        table = pa.RecordBatchReader.from_stream(frame).read_all()
        return _sheet(list(zip(table.column_names, table.columns, strict=True)), FRAME)
    if isinstance(frame, Sequence) and all(isinstance(row, Mapping) for row in frame):
        names = dict.fromkeys(name for row in frame for name in row)
        return _sheet([(name, [row.get(name) for row in frame]) for name in names], FRAME)
    hint = "give a path, a pandas, Polars or Arrow frame, or a dict of columns"
    raise fault("not-a-table", f"a {type(frame).__name__} is not a table", FRAME, hint=hint)


@contextmanager
def parquet_file(path: str) -> Iterator[Any]:
    import pyarrow.parquet

    try:
        with pa.OSFile(path) as file:
            metadata = pyarrow.parquet.read_metadata(file)
            texts = [
                column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"
            ]
            yield pyarrow.parquet.ParquetFile(file, metadata=metadata, read_dictionary=texts)
    except (pa.ArrowException, OSError, UnicodeDecodeError):
        hint = "copy or write it again"
        raise fault("unreadable", "the Parquet file is damaged", path, hint=hint) from None


def read_parquet(path: str) -> Sheet:
    with parquet_file(path) as file:
        sheet = parquet_rows(file.read(), path)
    if not len(sheet):
        raise no_rows(path)
    return sheet


def parquet_rows(table: pa.Table, path: str) -> Sheet:
    columns = zip(table.column_names, table.columns, strict=True)
    return _sheet([(n, c) for n, c in columns if not n.startswith("__index_level_")], path)


def read_workbook(path: str) -> Sheet:
    """The first visible sheet that holds anything."""
    import python_calamine as calamine

    try:
        with open(path, "rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        visible = calamine.SheetVisibleEnum.Visible
        sheets = (
            book.get_sheet_by_name(s.name, load_merged_cells=False)
            for s in book.sheets_metadata
            if s.visible == visible
        )
        grid = next((s.to_python(skip_empty_area=False) for s in sheets if s.height), [])
    except calamine.CalamineError:
        hint = "save it again as xlsx or CSV, with no password"
        raise fault("unreadable", "this is not a readable workbook", path, hint=hint) from None
    rows = [list(map(_text, row)) for row in grid]
    index = header_index(rows[:SAMPLE_ROWS])
    if index is None:
        raise fault(
            "no-rows", "the workbook is empty", path, hint="a table needs a header and rows"
        )
    header = checked_header(rows[index : index + SAMPLE_ROWS], path, index + 1)
    body = {n: row for n, row in enumerate(rows[index + 1 :], index + 2) if not is_blank(row)}
    if not body:
        raise no_rows(path, header.line)
    columns = [SheetColumn.of(cells) for cells in zip(*body.values(), strict=True)]
    return Sheet(*header.named(columns), path, partial(list, list(body)))


def _sheet(columns: Sequence[tuple[Any, Any]], path: str) -> Sheet:
    header = Header.of([str(name) for name, _ in columns], path, 1)
    if not any(header.names):
        raise fault("no-rows", "the table has no named columns", path)
    for name, column in columns:
        if isinstance(column, str | bytes | Mapping) or not isinstance(column, Iterable):
            hint = "give each column a list of cells, or each row a dict in a list: [{...}]"
            raise fault("not-a-table", f"column {name} is not a list of cells", path, hint=hint)
    cells = [_cells(column) for _, column in columns]
    if len({len(column.codes) for column in cells}) > 1:
        hint = "give every column one cell a row, with None where it is unknown"
        raise fault("ragged-row", "the columns differ in length", path, hint=hint)
    return Sheet(*header.named(cells), path)


def _cells(column: Any) -> SheetColumn:
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        try:
            array = pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # mixed types, or very long integers
            return SheetColumn.of(map(_text, column))
        if isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
            return SheetColumn.of(
                map(_text, column)
            )  # intervals and periods, as pandas prints them
        column = array
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        return SheetColumn.of(map(_text, column.to_pylist()))
    if pa.types.is_float16(column.type):
        column = column.cast(pa.float32())
    coded = column.dictionary_encode()
    if not coded.null_count:
        return SheetColumn.used(_texts(coded.dictionary), to_numpy(coded.indices).astype(np.int32))
    codes = np.zeros(len(coded), np.int32)
    known = to_numpy(coded.indices.is_valid().cast(pa.uint8())).astype(bool)
    codes[known] = to_numpy(coded.indices.drop_null())
    codes[~known] = len(coded.dictionary)
    return SheetColumn.used(pa.concat_arrays([_texts(coded.dictionary), text_array([""])]), codes)


def _texts(values: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    kind, empty = values.type, text_array([""])[0]
    if pa.types.is_floating(kind):
        return pc.if_else(pc.is_null(values, nan_is_null=True), empty, values.cast(empty.type))
    if pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string(), pa.string_view()):
        return pc.coalesce(values.cast(empty.type), empty)
    return text_array(list(map(_text, values.to_pylist())))


def _text(value: object) -> str:
    """A typed cell as a CSV file would spell it."""
    match value:
        case str():
            return value
        case bool() | np.bool_():
            return TRUE if value else FALSE
        case _ if value is None or str(value) in ("nan", "NaN", "NaT", "<NA>"):
            return ""
        case float() if value.is_integer() and abs(value) < 1e16:
            return str(int(value))
        case datetime.datetime():
            return str(value).removesuffix(" 00:00:00")
        case bytes():
            return value.decode(errors="backslashreplace")
    return str(value)
