"""Reading a table of any format: CSV and TSV (plain or gzip), Parquet, xlsx and data frames.

`read_table` reads it into memory. `read_dataset` reads it in parts, so it may be larger than that.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from operator import attrgetter
from typing import Any, cast

from attrs import evolve, field, frozen

from ruledsl.data.cleaning import clean_table
from ruledsl.data.column_types import CellCensus, ColumnType, infer_types
from ruledsl.data.dataset import Dataset
from ruledsl.data.options import DEFAULT_READING, ReadOptions
from ruledsl.data.partitions import InMemory, OnDemand, Partitions, Workers
from ruledsl.data.table import Table
from ruledsl.diagnostics import Diagnostic, RuleError, Span
from ruledsl.files.config import configured
from ruledsl.files.delimited import read_delimited
from ruledsl.files.dictionaries import unify_dictionaries
from ruledsl.files.header import SAMPLE_ROWS, no_rows
from ruledsl.files.opening import fault, kind_of
from ruledsl.files.pieces import Piece, is_partitioned, pieces
from ruledsl.files.sheet import KeepUnknown, Sheet, SheetColumn, joined
from ruledsl.files.spill import OnDisk
from ruledsl.files.typed import FRAME, read_frame, read_parquet
from ruledsl.files.workbook import read_workbook
from ruledsl.syntax.constants import constant

TableSource = Any
"""A path, a pandas, Polars or Arrow frame, a dict of columns, a list of dicts, or a `Table`."""
Types = Mapping[str, ColumnType]

_RELATION_HEADINGS = ("predicate", "relation", "relationship", "property", "rel", "p", "r")


def read_table(
    source: TableSource,
    options: ReadOptions = DEFAULT_READING,
    *,
    keep_unknown: KeepUnknown = False,
) -> Table:
    if isinstance(source, Table) and not keep_unknown:
        return source
    return clean_table(read_sheet(source, options).table(keep_unknown))


def read_sheet(
    source: TableSource,
    options: ReadOptions = DEFAULT_READING,
    has_header: Callable[[Sequence[str]], bool] | None = None,
) -> Sheet:
    """`has_header` judges the first row of a delimited file that may lack a header."""
    options = configured(options, source)
    if not isinstance(source, str | os.PathLike):
        sheet = source if isinstance(source, Sheet) else read_frame(source)
    elif is_partitioned(path := os.fspath(source)):
        parts = [piece() for piece in pieces(path, options)]
        types = _whole_types(map(Sheet.census, parts), options)
        sheet = joined([_typed(part, types) for part in parts], path)
    elif (kind := kind_of(path)) == "workbook":
        sheet = read_workbook(path, options.sheet)
    elif kind == "parquet":
        sheet = read_parquet(path)
    else:
        sheet = read_delimited(path, options.codec, has_header)
    return evolve(sheet, options=options)


def read_facts(
    source: TableSource, options: ReadOptions, key: str | None = None, listed: Sequence[str] = ()
) -> Table:
    """The table of a `load` line. Its texts name objects, so they keep their spelling.

    With a `key`, each row is an object. If the header has all the `listed` columns, only those and
    the key are read.
    """
    sheet = _only_sheet(read_sheet(source, options))
    wanted = {key, *listed} if key and listed else set()
    names = [n for n in sheet.names if n in wanted or not wanted or wanted - {*sheet.names}]
    for number, (name, cells) in enumerate(zip(sheet.names, sheet.cells, strict=True), 1):
        if not name and name in names and not all(map(str.isdigit, cells.stripped())):
            message = f"missing header: column {number} has cells but no name"
            raise fault("missing-header", message, sheet.path, hint="name it or remove it")
    pairs = zip(sheet.names, sheet.cells, strict=True)
    open_types = [n for n, cells in pairs if n in names and not (n == key and _are_names(cells))]
    types = dict.fromkeys(sheet.names, ColumnType()) | sheet.column_types(open_types)
    for name, cells in zip(sheet.names, sheet.cells, strict=True):
        if key is None and name.casefold() == "probability" and cells.has(b"%"):
            types[name] = ColumnType()  # 0.5% must not pass for 0.5
    table = _typed(sheet, types).table(columns=names)
    if key is not None or sheet.path == FRAME:  # either shows that it has a header
        return table
    headings = {constant(name) for name in sheet.names}
    for column in table.columns:
        if repeated := headings.intersection(column.values):
            row = min(int((column.codes == column.values.index(v)).argmax()) for v in repeated)
            message = "missing header: a cell of the first row is also a value in this row"
            hint = "add a first row that names the columns, with names that no cell has"
            raise RuleError(Diagnostic("missing-header", message, sheet.locate(row), hint))
    return table


def _are_names(ids: SheetColumn) -> bool:
    """Whether a long column of ids starts with so many names that it can only be text."""
    first = ids.texts[:SAMPLE_ROWS].to_pylist()
    return len(first) == SAMPLE_ROWS and all(map(str.isidentifier, first))


def read_triples(source: TableSource, options: ReadOptions) -> Table:
    """Subjects, relations and objects, as they are spelt. Delimited text needs no header."""

    def is_header(row: Sequence[str]) -> bool:
        return len(row) == 3 and row[1].strip().casefold() in _RELATION_HEADINGS

    sheet = _only_sheet(read_sheet(source, options, is_header))
    for cells in sheet.cells:
        if (blank := cells.blank()).any():
            span, hint = sheet.locate(int(blank.argmax())), "a fact needs all its cells"
            raise RuleError(Diagnostic("load", "this row has an empty cell", span, hint))
    return _typed(sheet, dict.fromkeys(sheet.names, ColumnType())).table(keep_unknown=True)


def _only_sheet(sheet: Sheet) -> Sheet:
    """A `load` line gives no warnings, so it refuses a workbook that has several tables."""
    if sheet.warnings:
        raise RuleError(evolve(sheet.warnings[0], severity="error"))
    return sheet


def locate(table: Table, row: int, options: ReadOptions = DEFAULT_READING) -> Span:
    """The place of a row, counted from 0. This reads the table's file again."""
    if table.path in ("", FRAME):
        return Span.at(FRAME, row + 1)
    return read_sheet(table.path, options).locate(row)


def open_sheets(
    source: TableSource,
    workers: Workers | None = None,
    options: ReadOptions = DEFAULT_READING,
    keep_blank: bool = False,
) -> Partitions[Sheet]:
    """The table's parts, with separate dictionaries. Workers must see the same files.

    If there are several, a first pass over them settles the columns' types.
    """
    options = configured(options, source)
    sheets = _untyped_sheets(source, workers, options, keep_blank)
    if not isinstance(sheets, OnDemand):
        return sheets
    return _with_types(sheets, _whole_types(sheets.map(Sheet.census), options))


def read_dataset(
    source: TableSource,
    workers: Workers | None = None,
    keep_unknown: KeepUnknown = False,
    options: ReadOptions = DEFAULT_READING,
    ignored: Collection[str] = (),
) -> Dataset:
    """The table's parts, with shared dictionaries. `ignored` is as for `Sheet.table`."""
    if isinstance(source, Table) and not workers:
        return Dataset.of(read_table(source, keep_unknown=keep_unknown))
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else FRAME
    options = configured(options, source)
    sheets = _untyped_sheets(source, workers, options)
    encode = partial(Sheet.table, keep_unknown=keep_unknown, ignored=ignored)
    if isinstance(sheets, OnDemand):
        tables = _encoded_alike(sheets, encode, options)
    else:
        tables = sheets.keep(encode)
    if isinstance(tables, InMemory):
        dataset = Dataset.of(clean_table(tables.parts[0], ignored))
    else:
        dataset = unify_dictionaries(tables, path, ignored)
    if not dataset.rows:
        raise no_rows(path)
    return dataset


def _untyped_sheets(
    source: TableSource, workers: Workers | None, options: ReadOptions, keep_blank: bool = False
) -> Partitions[Sheet]:
    if not isinstance(source, str | os.PathLike):
        return (workers or InMemory)([read_sheet(source, options)])
    path = os.path.abspath(source) if workers else os.fspath(source)
    rest = pieces(path, options, keep_blank)
    ahead = list(islice(rest, 2))
    if len(ahead) == 1 and not is_partitioned(path) and not workers:
        sheet = evolve(ahead[0](), options=options)
        if not len(sheet):
            raise no_rows(path)
        return InMemory([sheet])
    return OnDemand((workers or OnDisk)(chain(ahead, rest)))


def _whole_types(parts: Iterable[Mapping[str, CellCensus]], options: ReadOptions) -> Types:
    whole: dict[str, CellCensus] = {}
    for part in parts:
        whole = {name: whole.get(name, CellCensus()) + census for name, census in part.items()}
    return infer_types(whole, options)


def _typed(sheet: Sheet, types: Types) -> Sheet:
    return evolve(sheet, types=tuple(types[name] for name in sheet.names))


def _with_types(sheets: OnDemand[Sheet], types: Types) -> OnDemand[Sheet]:
    return OnDemand(sheets.loaders.keep(_typed_piece, types))


def _typed_piece(piece: Piece, types: Types) -> Piece:
    return partial(_read_typed, piece, types)


def _read_typed(piece: Piece, types: Types) -> Sheet:
    return _typed(piece(), types)


@frozen(eq=False)
class _ProvisionalTable(Table):
    """A part that is encoded by the types that its own cells show."""

    census: Mapping[str, CellCensus] = field(kw_only=True)


def _encoded_alike(
    sheets: OnDemand[Sheet], encode: Callable[[Sheet], Table], options: ReadOptions
) -> Partitions[Table]:
    """Encodes each part by its own types, and again if those of the whole table differ."""
    tables = sheets.keep(_provisional, encode, options)
    censuses = list(tables.map(attrgetter("census")))
    types = _whole_types(censuses, options)
    settled = not any(kind.fault for kind in types.values())
    if settled and all(infer_types(census, options) == types for census in censuses):
        return cast(Partitions[Table], tables)
    return _with_types(sheets, types).keep(encode)


def _provisional(
    sheet: Sheet, encode: Callable[[Sheet], Table], options: ReadOptions
) -> _ProvisionalTable:
    census = sheet.census()
    types = {name: evolve(kind, fault=None) for name, kind in infer_types(census, options).items()}
    table = encode(_typed(sheet, types))
    return _ProvisionalTable(table.columns, table.path, table.warnings, census=census)
