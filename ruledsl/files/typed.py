"""Reading tables whose cells have types: data frames and Parquet files."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from attrs import evolve

from ruledsl.data.column_types import ColumnType
from ruledsl.data.table import Table
from ruledsl.files.header import Header, check_total, no_rows
from ruledsl.files.opening import fault
from ruledsl.files.sheet import Sheet, SheetColumn, float_texts, text_array, to_arrow, to_numpy
from ruledsl.syntax.constants import FALSE, TRUE, spell

FRAME = "<frame>"
"""The path of a table that no file holds."""

_FLOAT_SAMPLE = 40_000  # if most of this many floats differ, a dictionary saves nothing


def read_frame(frame: Any) -> Sheet:
    """A pandas, Polars or Arrow frame, a `Table`, a dict of columns, or a list of dicts."""
    if isinstance(frame, Table):
        cells = (
            SheetColumn.used(text_array(["", *map(spell, c.values)]), c.codes.astype(np.int32) + 1)
            for c in frame.columns
        )
        names, types = tuple(c.name for c in frame.columns), (ColumnType(),) * len(frame.columns)
        return Sheet(names, tuple(cells), frame.path, types=types, warnings=frame.warnings)
    sheet = _frame_sheet(frame)
    if len(sheet) > 1:
        check_total(sheet, len(sheet) - 1, frame.index[-1] if hasattr(frame, "iloc") else None)
    return sheet


def _frame_sheet(frame: Any) -> Sheet:
    if isinstance(frame, Mapping) or (hasattr(frame, "iloc") and hasattr(frame, "columns")):
        return _sheet(list(frame.items()), FRAME)
    if hasattr(frame, "get_columns"):
        return _sheet(
            [(series.name, _from_polars(series)) for series in frame.get_columns()], FRAME
        )
    if hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "dtype"):  # as a series has
        return _arrow_sheet(pa.RecordBatchReader.from_stream(frame).read_all(), FRAME)
    if isinstance(frame, Sequence) and all(isinstance(row, Mapping) for row in frame):
        keys = dict.fromkeys(key for row in frame for key in row)
        return _sheet([(key, [row.get(key) for row in frame]) for key in keys], FRAME)
    hint = "give a path, a pandas, Polars or Arrow frame, or a dict of columns"
    raise fault("not-a-table", f"a {type(frame).__name__} is not a table", FRAME, hint=hint)


def _from_polars(series: Any) -> Any:
    """Polars' Arrow stream has string views and 128-bit integers, which pyarrow may not read."""
    kind = str(series.dtype)
    return series.to_list() if "Int128" in kind or kind == "Object" else series.to_arrow()


@contextmanager
def parquet_file(path: str) -> Iterator[Any]:
    import pyarrow.parquet

    try:
        with pa.OSFile(path) as file:
            metadata = pyarrow.parquet.read_metadata(file)
            texts = {c.path for c in metadata.schema if c.physical_type == "BYTE_ARRAY"}
            for group in map(metadata.row_group, range(metadata.num_row_groups)):
                for chunk in map(group.column, range(group.num_columns)):
                    # Arrow cannot read delta-encoded text into a dictionary.
                    if any(encoding.startswith("DELTA") for encoding in chunk.encodings):
                        texts.discard(chunk.path_in_schema)
            yield pyarrow.parquet.ParquetFile(
                file, metadata=metadata, read_dictionary=sorted(texts), pre_buffer=False
            )
    except (pa.ArrowException, OSError, UnicodeDecodeError):
        hint = "copy or write it again"
        raise fault("unreadable", "the Parquet file is damaged", path, hint=hint) from None


def read_parquet(path: str) -> Sheet:
    with parquet_file(path) as file:
        sheet = parquet_rows(file.read(), path, 0, file.metadata.num_rows)
    if not len(sheet):
        raise no_rows(path)
    return sheet


def parquet_rows(table: pa.Table, path: str, before: int, total: int) -> Sheet:
    """Some of a file's `total` rows, which come after `before` others."""
    index = [name for name in table.column_names if name.startswith("__index_level_")]
    kept = [i for i, name in enumerate(table.column_names) if name not in index]
    end = before + len(table)
    lines = partial(range, before + 1, end + 1)
    sheet = evolve(_arrow_sheet(table.select(kept), path), lines=lines)
    if len(sheet) and end == total > 1:
        check_total(sheet, len(sheet) - 1, table[index[0]][-1].as_py() if index else None)
    return sheet


def _arrow_sheet(table: pa.Table, path: str) -> Sheet:
    for column in table.schema:
        stored = (column.metadata or {}).get(b"ARROW:extension:name", b"").decode()
        if getattr(column.type, "extension_name", stored) == "pandas.period":
            message = f"column {column.name} holds pandas periods, which are stored as bare counts"
            hint = "convert it first, with .dt.to_timestamp() or .astype(str)"
            raise fault("unreadable", message, path, hint=hint)
    return _sheet(list(zip(table.column_names, table.columns, strict=True)), path)


def _sheet(columns: Sequence[tuple[Any, Any]], path: str) -> Sheet:
    header = Header.of([str(name) for name, _ in columns], path, 1)
    if not any(header.names):
        raise fault("no-rows", "the table has no named columns", path)
    for name, column in columns:
        if isinstance(column, str | bytes | Mapping) or not isinstance(column, Iterable):
            hint = "give each column a list of cells, or each row a dict in a list: [{...}]"
            raise fault("not-a-table", f"column {name} is not a list of cells", path, hint=hint)
    cells = []
    for name, column in columns:
        try:
            cells.append(_cells(column))
        except (OverflowError, ValueError, pa.ArrowException) as error:
            message = f"column {name} has a value that cannot be read: {error}"
            hint = "a date must lie in the years 1 to 9999; convert the column to text"
            raise fault("unreadable", message, path, hint=hint) from None
    if len({len(column.codes) for column in cells}) > 1:
        hint = "give every column one cell a row, with None where it is unknown"
        raise fault("ragged-row", "the columns differ in length", path, hint=hint)
    return Sheet(*header.named(cells), path)


def python_cells(values: Iterable[object]) -> SheetColumn:
    """The slow path, for a column of Python values."""
    values = list(values)
    typed = any(isinstance(v, float | Decimal) and "." in cell_text(v) for v in values)
    return evolve(SheetColumn.of(map(cell_text, values)), typed=typed)


def _cells(column: Any) -> SheetColumn:
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        try:
            array = pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # mixed types, or very long integers
            return python_cells(column)
        if isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
            return python_cells(column)  # intervals and periods, as pandas prints them
        column = array
    # Combining no chunks would import pandas.
    if isinstance(column.type, pa.BaseExtensionType) or not len(column):
        return python_cells(column.to_pylist())
    if pa.types.is_float16(column.type):
        column = column.cast(pa.float32())
    if (
        pa.types.is_float64(column.type)
        and 2 * len(column[:_FLOAT_SAMPLE].unique()) > _FLOAT_SAMPLE
    ):
        return _float_cells(column)
    try:
        coded = column.dictionary_encode()
        coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
        texts = _texts(coded.dictionary)
    except pa.ArrowNotImplementedError:  # nested and rare types
        return python_cells(column.to_pylist())
    if coded.null_count:
        codes = np.full(len(coded), len(texts), np.int32)
        known = to_numpy(coded.indices.is_valid().cast(pa.uint8())).astype(bool)
        codes[known] = to_numpy(coded.indices.drop_null())
        texts = pa.concat_arrays([texts, text_array([""])])
    else:
        codes = to_numpy(coded.indices).astype(np.int32)
    typed = pa.types.is_floating(coded.dictionary.type) or pa.types.is_decimal(
        coded.dictionary.type
    )
    return evolve(SheetColumn.used(texts, codes), typed=typed)


def _float_cells(column: pa.Array | pa.ChunkedArray) -> SheetColumn:
    """A column that keeps its floats as they are, one for each row."""
    floats = column.fill_null(to_arrow(np.array([np.nan]))[0]) if column.null_count else column
    if isinstance(floats, pa.ChunkedArray):
        floats = floats.chunk(0) if floats.num_chunks == 1 else floats.combine_chunks()
    return SheetColumn(floats, np.arange(len(floats), dtype=np.int32), typed=True)


def _texts(values: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    kind, empty = values.type, text_array([""])[0]
    if pa.types.is_floating(kind):
        return float_texts(values)
    if pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string(), pa.string_view()):
        return pc.coalesce(values.cast(empty.type), empty)
    return text_array(list(map(cell_text, values.to_pylist())))


def cell_text(value: object) -> str:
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
