"""Reading market baskets, one a line or as pairs of order and item."""

from __future__ import annotations

import csv
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np

from ruledsl.arrays.keys import distinct, present
from ruledsl.arrays.ragged import Ragged
from ruledsl.arrays.types import Ids
from ruledsl.data.baskets import Baskets
from ruledsl.data.cleaning import clean_table
from ruledsl.data.options import ReadOptions
from ruledsl.diagnostics import Diagnostic, Span, did_you_mean
from ruledsl.files.config import configured
from ruledsl.files.delimited import SEPARATORS
from ruledsl.files.opening import decoded, fault, is_text, opened, undecodable
from ruledsl.files.tables import read_sheet
from ruledsl.files.typed import FRAME, cell_text
from ruledsl.syntax.constants import spell


def read_baskets(source: Any, options: ReadOptions) -> Baskets:
    """A text file with no header and one basket a line, or a list or a Series of lists."""
    if getattr(source, "ndim", None) == 1:
        source = source.tolist()
    is_file = isinstance(source, str | os.PathLike)
    path = os.fspath(source) if is_file else FRAME
    if not is_file and not (isinstance(source, Sequence) and all(map(_is_basket, source))):
        hint = "for a table with one item a row, name its columns with --order and --item"
        hint += "\nfor one with a yes/no column for each item, leave out --baskets"
        raise fault("not-baskets", "baskets are a text file or a list of lists", path, hint=hint)
    rows = _lines(path, configured(options, path).codec) if is_file else map(_texts, source)
    codes, cells, ends = defaultdict[str, int](count().__next__), list[int](), [0]
    for row in rows:
        cells += map(codes.__getitem__, row)
        ends.append(len(cells))
    names = {"": -1}
    items = np.array([names.setdefault(c.strip(), len(names) - 1) for c in codes], np.int64)[cells]
    baskets = Ragged(np.array(ends), items).filtered(items >= 0)
    sizes = baskets.sizes[baskets.sizes > 0]
    notes = []
    if len(sizes) and (sizes == 2).all():
        hint = "if a line is an order and an item, name their columns with --order and --item"
        notes.append(
            Diagnostic("pairs", "every basket has two items", Span.at(path), hint, "warning")
        )
    return _incidence(
        np.repeat(np.arange(len(sizes)), sizes), baskets.items, list(names)[1:], path, notes
    )


def read_pairs(source: Any, order: str, item: str, options: ReadOptions) -> Baskets:
    """A table with a row for each item of each order."""
    sheet = read_sheet(source, options)
    for name in (order, item):
        if name not in sheet.names:
            hint = did_you_mean(name, sheet.names, f"its columns are {', '.join(sheet.names)}")
            raise fault("missing-column", f"the table has no column {name}", sheet.path, hint=hint)
    table = clean_table(sheet.table(columns=[order, item]), ignored=[order])
    orders, items = ({column.name: column for column in table.columns}[n] for n in (order, item))
    known = (orders.codes >= 0) & (items.codes >= 0)
    baskets = np.unique(orders.codes[known], return_inverse=True)[1]
    names = list(map(spell, items.values))
    return _incidence(baskets, items.codes[known], names, table.path, list(table.warnings))


def _is_basket(row: object) -> bool:
    return isinstance(row, list | tuple | set | frozenset) or getattr(row, "ndim", None) == 1


def _texts(row: Iterable[object]) -> Iterable[str]:
    return map(cell_text, row)


def _lines(path: str, encoding: str) -> Iterator[Iterable[str]]:
    """Items are parted by the file's commonest separator, or by spaces if it has none."""
    with opened(path, encoding) as file:
        lines = list(decoded(file, "utf-8-sig"))
    if not is_text(text := "".join(lines)):
        raise undecodable(path, list(map(is_text, lines)).index(False) + 1, encoding)
    separator = max(SEPARATORS, key=text.count)
    reader = csv.reader(
        lines, delimiter=separator if separator in text else " ", skipinitialspace=True, strict=True
    )
    try:
        yield from reader
    except csv.Error as error:
        raise fault(
            "not-baskets", f"this line cannot be read: {error}", path, reader.line_num
        ) from None


def _incidence(
    baskets: Ids, items: Ids, names: list[str], path: str, notes: list[Diagnostic]
) -> Baskets:
    if not len(items):
        raise fault("no-rows", "there are no baskets", path)
    by_name = sorted(present(items).tolist(), key=names.__getitem__)
    columns = np.zeros(len(names), np.int64)
    columns[by_name] = np.arange(len(by_name))
    rows, bought = np.divmod(distinct(baskets * len(names) + columns[items]), len(names))
    contents = Ragged.sized(np.bincount(rows), bought.astype(np.int32))
    return Baskets.of([names[code] for code in by_name], contents, path, notes)
