"""Splitting a file, a folder or a glob into pieces that each fit in memory."""

from __future__ import annotations

import glob
import os
import pickle
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import BinaryIO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from attrs import evolve

from ruledsl.data.options import ReadOptions
from ruledsl.files.delimited import Layout, read_layout, read_rows
from ruledsl.files.opening import TABLE_NAME, fault, kind_of, opened
from ruledsl.files.sheet import Sheet, SheetColumn, text_array
from ruledsl.files.typed import parquet_file, parquet_rows
from ruledsl.files.workbook import read_workbook

Piece = Callable[[], Sheet]

WHOLE_BYTES = 128 << 20
"""Text up to this size is one piece."""
PIECE_BYTES = 24 << 20
PIECE_CELLS = 16 << 20

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def is_partitioned(path: str) -> bool:
    return os.path.isdir(path) or (glob.escape(path) != path and not os.path.exists(path))


def pieces(path: str, options: ReadOptions, keep_blank: bool = False) -> Iterator[Piece]:
    """Functions that each read one piece. All give the same columns, in the same order."""
    if not is_partitioned(path):
        for index, piece in enumerate(_file_pieces(path, options, keep_blank)[1]):
            yield partial(_read_aligned, piece, {}, None, index == 0)
        return
    columns: tuple[str, ...] = ()
    files, first = table_files(path), True
    root = path if os.path.isdir(path) else os.path.dirname(re.split(r"[*?[]", path)[0])
    for file in files:
        names, parts = _file_pieces(file, options, keep_blank)
        keys = {k: v for k, v in _folder_keys(file, root).items() if k not in names}
        columns = columns or (*names, *keys)
        if odd := sorted({*names, *keys} ^ {*columns}):
            message = f"its columns differ from those of {files[0]}, in {', '.join(odd)}"
            raise fault("mixed-columns", message, file, hint="every part needs the same columns")
        for piece in parts:
            yield partial(_read_aligned, piece, keys, columns, first)
            first = False


def table_files(path: str) -> list[str]:
    """The tables in a folder or glob, in numeric order, without markers like _SUCCESS."""
    found = [path] if os.path.isdir(path) else glob.glob(path, recursive=True)
    files = {name for name in found if not os.path.isdir(name) and _is_part(name)}
    for folder in filter(os.path.isdir, found):
        below = glob.glob("**", root_dir=folder, recursive=True)
        inside = (name for name in below if TABLE_NAME.search(name) and "/_" not in f"/{name}")
        files |= {os.path.join(folder, name) for name in inside}
    filled = [file for file in files if os.path.isfile(file) and os.path.getsize(file)]
    if not filled:
        hint = "the parts are files that end in .csv, .tsv, .gz, .parquet or .xlsx"
        raise fault("unreadable", "there are no tables here", path, hint=hint)
    return sorted(
        filled, key=lambda file: (re.sub(r"[0-9]+", lambda m: m[0].zfill(20), file), file)
    )


def _is_part(file: str) -> bool:
    return not os.path.basename(file).startswith("_")


def _folder_keys(file: str, root: str) -> dict[str, str]:
    """The columns that Hive's folder names stand for: `year=2020/`."""
    folders = os.path.relpath(file, root or ".").split(os.sep)[:-1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {unquote(key): "" if value == _HIVE_NULL else unquote(value) for key, value in pairs}


def _read_aligned(
    piece: Piece, keys: dict[str, str], names: Sequence[str] | None, first: bool
) -> Sheet:
    """Reads a piece, adds the columns of its Hive folders, and puts its columns in order."""
    sheet = piece()
    cells = dict(zip(sheet.names, sheet.cells, strict=True))
    for key, value in keys.items():
        cells[key] = SheetColumn.used(text_array([value]), np.zeros(len(sheet), np.int8))
    names = tuple(names or cells)
    return evolve(sheet, names=names, cells=tuple(cells[name] for name in names), first=first)


def _file_pieces(
    path: str, options: ReadOptions, keep_blank: bool
) -> tuple[tuple[str, ...], Iterator[Piece]]:
    """A file's column names, and at least one piece."""
    kind = kind_of(path)
    if kind == "workbook":
        sheet = read_workbook(path, options.sheet, keep_blank)
        return sheet.names, iter([_compressed(sheet)])
    if kind == "parquet":
        return _read_groups(path, []).names, _parquet_pieces(path)
    layout = read_layout(path, options.codec)
    parts = _text_pieces(path, layout, kind == "gzip", keep_blank)
    return tuple(filter(None, layout.header.names)), parts


def _text_pieces(path: str, layout: Layout, zipped: bool, keep_blank: bool) -> Iterator[Piece]:
    start, line = layout.start, layout.line
    # Assume that gzip shrinks text by a factor of 20 at most.
    if os.path.getsize(path) * (20 if zipped else 1) <= WHOLE_BYTES:
        yield partial(_read_chunk, layout, start, -1, line, keep_blank, True)
        return
    with opened(path, layout.encoding) as file:
        file.seek(start)
        for data, last in _chunks(file, layout.separator):
            if zipped or layout.encoding != "utf-8":  # neither can be read from an offset
                yield _compressed(read_rows(data, layout, line, keep_blank, last))
            else:
                yield partial(_read_chunk, layout, start, len(data), line, keep_blank, last)
            start, line = start + len(data), line + (data.count(b"\n") or data.count(b"\r"))


def _chunks(file: BinaryIO, separator: str) -> Iterator[tuple[bytes, bool]]:
    """Chunks of whole rows, none ending inside a quoted cell, and whether each is the last."""
    ordinary = f'[^{separator}\r\n "]'
    closing = re.compile(f'(?<={ordinary})"'.encode())
    cell_text = f'[^"\n]++|(?<={ordinary})"++|"[^"]*+(?:""[^"]*+)*+"'
    rows = re.compile(f"(?:(?:{cell_text})*+\n)*+".encode())
    rest = b""
    while len(data := rest + file.read(PIECE_BYTES)) == len(rest) + PIECE_BYTES:
        end = data.rfind(b"\n") + 1
        quote = data.rfind(b'"', 0, end)
        # If the last quote cannot open a cell, the rows need not be scanned from the start.
        if quote >= 0 and not closing.match(data, quote) and (whole := rows.match(data)):
            end = whole.end() or end
        if end:
            yield data[:end], False
        rest = data[end:]
    yield data, True


def _read_chunk(
    layout: Layout, start: int, size: int, line: int, keep_blank: bool, last: bool
) -> Sheet:
    with opened(layout.header.path, layout.encoding) as file:
        file.seek(start)
        return read_rows(file.read(size), layout, line, keep_blank, last)


def _parquet_pieces(path: str) -> Iterator[Piece]:
    with parquet_file(path) as file:
        most = max(1, PIECE_CELLS // max(1, file.metadata.num_columns))
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        if max(sizes, default=0) > 2 * most:  # a row group cannot be read from an offset
            for index, batch in enumerate(file.iter_batches(most)):
                yield _compressed(parquet_rows(batch, path, index * most, sum(sizes)))
            return
    first = 0
    for end in range(len(sizes) + 1):
        if end == len(sizes) or (sum(sizes[first : end + 1]) > most and end > first):
            yield partial(_read_groups, path, range(first, end), sum(sizes[:first]))
            first = end


def _read_groups(path: str, groups: Sequence[int], before: int = 0) -> Sheet:
    with parquet_file(path) as file:
        empty = pa.Table.from_batches([], file.schema_arrow)  # pyarrow 18 cannot read no groups
        table = file.read_row_groups(list(groups)) if groups else empty
        return parquet_rows(table, path, before, file.metadata.num_rows)


def _compressed(sheet: Sheet) -> Piece:
    """A piece that holds its cells, compressed, for a source that cannot be read at an offset."""
    data = pickle.dumps(sheet, pickle.HIGHEST_PROTOCOL)
    return partial(_decompressed, pa.compress(data, "zstd", asbytes=True), len(data))


def _decompressed(data: bytes, size: int) -> Sheet:
    sheet: Sheet = pickle.loads(pa.decompress(data, size, "zstd"))
    return sheet
