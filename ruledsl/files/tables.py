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
from ruledsl.diagnostics import Span
from ruledsl.files.config import configured
from ruledsl.files.delimited import read_delimited
from ruledsl.files.dictionaries import unify_dictionaries
from ruledsl.files.header import no_rows
from ruledsl.files.opening import kind_of
from ruledsl.files.pieces import Piece, is_partitioned, pieces
from ruledsl.files.sheet import KeepUnknown, Sheet, joined
from ruledsl.files.spill import OnDisk
from ruledsl.files.typed import FRAME, read_frame, read_parquet
from ruledsl.files.workbook import read_workbook

TableSource = Any
"""A path, a pandas, Polars or Arrow frame, a dict of columns, a list of dicts, or a `Table`."""
Types = Mapping[str, ColumnType]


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
        sheet = joined([part.with_types(types) for part in parts], path)
    elif (kind := kind_of(path)) == "workbook":
        sheet = read_workbook(path, options.sheet)
    elif kind == "parquet":
        sheet = read_parquet(path)
    else:
        sheet = read_delimited(path, options.codec, has_header)
    return evolve(sheet, options=options)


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
    source: TableSource | Dataset,
    workers: Workers | None = None,
    keep_unknown: KeepUnknown = False,
    options: ReadOptions = DEFAULT_READING,
    ignored: Collection[str] = (),
) -> Dataset:
    """The table's parts, with shared dictionaries. `ignored` is as for `Sheet.table`."""
    if isinstance(source, Dataset):
        return source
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


def _with_types(sheets: OnDemand[Sheet], types: Types) -> OnDemand[Sheet]:
    return OnDemand(sheets.loaders.keep(_typed_piece, types))


def _typed_piece(piece: Piece, types: Types) -> Piece:
    return partial(_read_typed, piece, types)


def _read_typed(piece: Piece, types: Types) -> Sheet:
    return piece().with_types(types)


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
    table = encode(sheet.with_types(types))
    return _ProvisionalTable(table.columns, table.path, table.warnings, census=census)
