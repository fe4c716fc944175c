"""Reading CSV and TSV. Arrow parses the cells; `csv` sniffs the dialect and locates errors."""

from __future__ import annotations

import codecs
import csv
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from attrs import frozen

from ruledsl.arrays.keys import distinct, fingerprint
from ruledsl.data.column_types import LONG_FRACTION
from ruledsl.data.csv_cells import unescaped
from ruledsl.files.header import (
    SAMPLE_ROWS,
    Header,
    Row,
    check_no_second_header,
    checked_header,
    header_index,
    is_blank,
    no_rows,
    trimmed,
)
from ruledsl.files.opening import JSON_START, decoded, fault, is_text, opened, undecodable
from ruledsl.files.sheet import Sheet, SheetColumn, to_arrow, to_numpy

SEPARATORS = "\t;,|"
"""In order of preference, if several fit: the first is the least likely to be part of a cell."""
SAMPLE_BYTES = 1 << 16
BLOCK_BYTES = 1 << 22

_REPEAT_SAMPLE = 8192
_SEPARATOR_LINE = re.compile(rb'"?sep=([,;\t|])"?\s*')


class CsvRecord(NamedTuple):
    line: int
    cells: list[str]


@frozen
class Layout:
    """The dialect of a delimited file, and where its rows start."""

    header: Header
    separator: str
    spaced: bool
    """Whether spaces stand before opening quotes, which Arrow would take for text."""
    high_cardinality: frozenset[int]
    """The columns that have many distinct values in the sample."""
    measurements: frozenset[int]
    """Those of them that hold mostly fractions with many digits."""
    start: int
    """The offset of the first byte under the header."""
    line: int
    encoding: str


def read_delimited(
    path: str, encoding: str, has_header: Callable[[Row], bool] | None = None
) -> Sheet:
    """`has_header` judges the first row of a file that may lack a header."""
    layout = read_layout(path, encoding, has_header)
    with opened(path, encoding) as file:
        file.seek(layout.start)
        sheet = read_rows(file.read(), layout, layout.line)
    if not len(sheet):
        raise no_rows(path, layout.header.line)
    return sheet


def read_layout(
    path: str, encoding: str, has_header: Callable[[Row], bool] | None = None
) -> Layout:
    with opened(path, encoding) as file:
        sample = file.read(SAMPLE_BYTES) + b"".join(file.readline(1 << 26) for _ in range(8))
    lines = sample.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
    _check_text(sample, path, 1, encoding)
    if JSON_START.match(sample):
        hint = "a table is CSV, TSV, Parquet or xlsx; JSON Lines hold a trace, for action rules"
        raise fault("not-a-table", "this is JSON, not a table", path, hint=hint)
    stated = _SEPARATOR_LINE.fullmatch(lines[0]) if lines else None
    data = b"".join([b"\n", *lines[1:]] if stated else lines)
    separators = stated[1].decode() if stated else SEPARATORS
    fits = {separator: _fit(_sample(data, separator)) for separator in separators}
    separator = max(fits, key=fits.__getitem__) if stated or any(fits.values()) else ","
    records = _sample(data, separator)
    index = header_index([record.cells for record in records])
    if index is None:
        raise fault("no-rows", "the file is empty", path, hint="a table needs a header and rows")
    if has_header is None or has_header(records[index].cells):
        header = checked_header(
            [[*map(_original, r.cells)] for r in records[index:]], path, records[index].line
        )
    else:
        header = Header(tuple(str(n + 1) for n in range(len(records[index].cells))), path, 1)
        index = -1
    line = records[index + 1].line if index + 1 < len(records) else len(lines) + 1
    start = len(sample) - sum(map(len, lines[line - 1 :]))
    spaced = re.search(rb'(?m)(?:^|[\r%b]) +"' % separator.encode(), data) is not None
    columns = list(zip_longest(*(record.cells for record in records[index + 1 :]), fillvalue=""))
    distinct = frozenset(i for i, cells in enumerate(columns) if 2 * len({*cells}) > len(cells))
    measured = frozenset(
        i for i in distinct if 2 * sum(map(_is_long_fraction, columns[i])) > len(columns[i])
    )
    return Layout(header, separator, spaced, distinct, measured, start, line, encoding)


def _is_long_fraction(cell: str) -> bool:
    return re.fullmatch(LONG_FRACTION, cell) is not None


def _sample(data: bytes, separator: str) -> list[CsvRecord]:
    return list(islice(_records(decoded(data), separator, 1), SAMPLE_ROWS))


def _fit(records: Sequence[CsvRecord]) -> float:
    """How well a separator fits the sample: the share of rows as wide as the header."""
    rows = [record.cells for record in records]
    index = header_index(rows)
    if index is None:
        return 0
    width = len(rows[index])
    agreeing = sum(len(row) == width for row in rows[index:] if not is_blank(row))
    return agreeing / sum(not is_blank(row) for row in rows) if width > 1 else 0


def _reader(lines: Iterator[str], separator: str, strict: bool = False) -> Any:
    csv.field_size_limit(2**31 - 1)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _records(lines: Iterator[str], separator: str, first_line: int) -> Iterator[CsvRecord]:
    reader, line = _reader(lines, separator), first_line
    for cells in reader:
        yield CsvRecord(line, cells)
        line = first_line + reader.line_num


def read_rows(
    data: bytes, layout: Layout, line: int, keep_blank: bool = False, last: bool = True
) -> Sheet:
    """The whole rows in `data`, which starts at `line` of its file and, if `last`, ends it."""
    columns = None if layout.spaced else _read_with_arrow(data, layout)
    if columns is None or any(cells.has(b"\r\n") for cells in columns):
        _check_quotes(data, layout, line)
    if columns is None:
        columns = _read_with_csv(data, layout, line)
    columns = [c.rewritten(_original) if c.has(b"\r'") else c for c in columns]
    names, cells = layout.header.named(columns)
    lines = partial(_lines, layout, line, len(cells[0].codes))
    sheet = Sheet(names, cells, layout.header.path, lines, layout.separator)
    check_no_second_header(sheet)
    return trimmed(sheet, keep_blank, last)


def _original(cell: str) -> str:
    """A cell with plain line breaks, and without the escape that guards a formula."""
    return unescaped(cell.replace("\r\n", "\n").replace("\r", "\n"))


def _is_row(cells: Row, layout: Layout) -> bool:
    """Whether a record is a row, if only a blank one. An empty line is a row of one cell."""
    return max(1, len(cells)) == len(layout.header.names) or not is_blank(cells)


def _read_with_arrow(data: bytes, layout: Layout) -> list[SheetColumn] | None:
    """The fast reader. It returns None on bad data, since Arrow cannot name the line."""
    names = list(map(str, range(len(layout.header.names))))
    # Dictionary-encoding each block takes least memory, but merging long dictionaries is slow.
    coded, large = pa.dictionary(pa.int32(), pa.string()), len(data) > BLOCK_BYTES // 4
    types = {
        n: pa.string() if large and int(n) in layout.high_cardinality else coded for n in names
    }
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(_arrow_copy(memoryview(data)[: _end_of_rows(data)])),
            pyarrow.csv.ReadOptions(column_names=names, block_size=BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=b'"' in data,
                ignore_empty_lines=len(names) > 1,
            ),
            pyarrow.csv.ConvertOptions(column_types=types),
        )
    except pa.ArrowInvalid:
        return None
    return [
        _sheet_column(column, bool(layout.header.names[n]), n in layout.measurements)
        for n, column in enumerate(table.columns)
    ]


def _sheet_column(column: pa.ChunkedArray, named: bool, measurements: bool) -> SheetColumn:
    if not pa.types.is_dictionary(column.type):
        # Hashing ids, or measurements that hardly repeat, saves nothing: they are sorted later.
        if named and len(column):  # without a name, it holds row labels only if none repeats
            rows = distinct(fingerprint(np.arange(_REPEAT_SAMPLE)) % len(column))
            share = len(column.take(to_arrow(rows)).unique()) / len(rows)
            if share >= (0.99 if measurements else 1):
                return SheetColumn(column.combine_chunks(), np.arange(len(column), dtype=np.int32))
        column = column.dictionary_encode()
    array = column.combine_chunks()
    return SheetColumn(array.dictionary, to_numpy(array.indices))


def _arrow_copy(data: memoryview) -> pa.Buffer:
    """The bytes in memory that Arrow owns.

    Arrow's threads may release their input after `read_csv` has returned. Releasing Python's memory
    takes the interpreter's lock, and a thread that asks for it during shutdown aborts the process.
    """
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    return buffer


def _end_of_rows(data: bytes) -> int:
    """The offset at which trailing blank lines begin."""
    tail = data[-SAMPLE_BYTES:]
    end = tail.find(b"\n", len(tail.rstrip()))
    return len(data) if end < 0 else len(data) - len(tail) + end + 1


def _read_with_csv(data: bytes, layout: Layout, line: int) -> list[SheetColumn]:
    """The slow reader, for data that Arrow refuses or would misread. It locates errors."""
    path, width = layout.header.path, len(layout.header.names)
    _check_text(data, path, line, layout.encoding)
    rows = []
    for record in _records(decoded(data), layout.separator, line):
        if not _is_row(record.cells, layout):
            continue
        if 0 < len(record.cells) < width - _unnamed_at_end(layout) or not is_blank(
            record.cells[width:]
        ):
            message = (
                f"ragged row: the header has {width} cells, and this row has {len(record.cells)}"
            )
            hint = f"give every row {width} cells; quote a cell that holds {layout.separator!r}"
            raise fault("ragged-row", message, path, record.line, hint)
        rows.append(record.cells)
    return [SheetColumn.of(row[i] if i < len(row) else "" for row in rows) for i in range(width)]


def _unnamed_at_end(layout: Layout) -> int:
    return next(index for index, name in enumerate(reversed(layout.header.names)) if name)


def _check_text(data: bytes, path: str, first_line: int, encoding: str) -> None:
    for number, line in enumerate(decoded(data), first_line):
        if not is_text(line):
            raise undecodable(path, number, encoding)


def _check_quotes(data: bytes, layout: Layout, first_line: int) -> None:
    """Refuses a quote left open, which would swallow the rows after it."""
    reader = _reader(decoded(data), layout.separator, strict=True)
    while b'"' in data:
        before = reader.line_num
        try:
            for _ in reader:
                before = reader.line_num
            return
        except csv.Error as error:
            if reader.line_num > before + 1 or "end of data" in str(error):
                message, hint = (
                    "a quote opens here and is not closed",
                    'write a quote in a cell as ""',
                )
                path = layout.header.path
                raise fault("open-quote", message, path, first_line + before, hint) from None


def _lines(layout: Layout, first_line: int, count: int) -> list[int]:
    """The line number of each of `count` rows. This reads the file again."""
    with opened(layout.header.path, layout.encoding) as file:
        lines = islice(decoded(file), first_line - 1, None)
        records = _records(lines, layout.separator, first_line)
        return list(islice((r.line for r in records if _is_row(r.cells, layout)), count))
