"""Table detection: the header below any title, blank rows, and a last row of totals."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from attrs import evolve

from ruledsl.arrays.types import Ids
from ruledsl.data.notations import parse_number
from ruledsl.diagnostics import RuleError
from ruledsl.files.opening import fault
from ruledsl.files.sheet import Sheet, SheetColumn
from ruledsl.syntax.constants import constant

Row = Sequence[str]

SAMPLE_ROWS = 200
"""How many of a file's first rows are read to detect its layout."""

_TOTAL = re.compile(
    r"(?i)(?:(?:grand |sub-?)?totals?|sum|summe|gesamt|totale|totaal)(?: \(.*\))?:?"
)


class Header(NamedTuple):
    """Column names, with an empty one for each column that has none."""

    names: tuple[str, ...]
    path: str
    line: int

    @classmethod
    def of(cls, cells: Row, path: str, line: int) -> "Header":
        names = tuple(unicodedata.normalize("NFC", cell.strip()) for cell in cells)
        place: dict[str, int] = {}
        for number, name in enumerate(names, 1):
            if name and place.setdefault(name, number) != number:
                message = f"duplicate header: columns {place[name]} and {number} are both {name}"
                hint = "the first row must name the columns, each differently"
                raise fault("duplicate-header", message, path, line, hint)
        return cls(names, path, line)

    def named(
        self, columns: Sequence[SheetColumn]
    ) -> tuple[tuple[str, ...], tuple[SheetColumn, ...]]:
        """The names and cells of the named columns, and of row labels as R and pandas write them.

        Any other column must be empty.
        """
        kept = []
        for number, (name, cells) in enumerate(zip(self.names, columns, strict=True), 1):
            if name or any(cells.stripped()):
                kept.append((name, cells))
                labels = not name and number == 1 and len(cells.texts) >= (~cells.blank()).sum()
                if not name and not labels:
                    message = f"missing header: column {number} has cells but no name"
                    raise fault(
                        "missing-header", message, self.path, self.line, "name it or remove it"
                    )
        return tuple(name for name, _ in kept), tuple(cells for _, cells in kept)


def no_rows(path: str, line: int = 1) -> RuleError:
    hint = "add rows under the header"
    return fault("no-rows", "the table has a header but no rows", path, line, hint)


def is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def header_index(rows: Sequence[Row]) -> int | None:
    """Which of a file's first rows is its header; None if all are blank."""
    filled = [index for index, row in enumerate(rows) if not is_blank(row)]
    if not filled:
        return None
    lengths = Counter(len(rows[index]) for index in filled)
    usual = max(lengths, key=lambda length: (lengths[length], length))
    width = max(_filled_cells(rows[index]) for index in filled if len(rows[index]) == usual)
    full = next(index for index in filled if _filled_cells(rows[index]) >= width)
    for index in filled:
        row = rows[index]
        prose = len(row) < width and any(" " in cell.strip() for cell in row)
        apart = (prose or 2 * _filled_cells(row) <= width) and any(map(is_blank, rows[index:full]))
        if index == full or not (apart or _is_title(row, width)):
            return index
    return full


def _filled_cells(row: Row) -> int:
    """The number of cells that are not blank."""
    return sum(1 for cell in row if cell.strip())


def _is_title(row: Row, width: int) -> bool:
    # In a table of two columns, `name,` is more likely a header that lacks a name.
    lone = _filled_cells(row) == 1 and (width > 2 or len(row) == 1 or " " in row[0].strip())
    return lone or 2 * len(row) < width or (row[0].startswith("# ") and len(row) != width)


def checked_header(rows: Sequence[Row], path: str, line: int) -> Header:
    """The first row as a header. It is an error if that row looks like data."""
    first, *body = ([cell.strip() for cell in row] for row in rows)
    values = [constant(cell) for cell in first if cell]
    numbers = [value for value in values if not isinstance(value, str)]
    rows_under = (row for row in body if len(row) == len(first))
    columns = list(map(set, zip(*rows_under, strict=True)))
    columns_holding = Counter(cell for cells in columns for cell in cells)
    pairs = zip(first, columns, strict=False)
    recurring = sum(name in cells and columns_holding[name] == 1 for name, cells in pairs if name)
    is_numbering = numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))
    numeric = len(numbers) == len(values) and not (is_numbering and len(numbers) > 2)
    fractions = sum(isinstance(number, float) for number in numbers)
    if numeric or (recurring and 2 * fractions >= len(values)) or 4 <= recurring > len(values) / 2:
        message = "missing header: the first row looks like the rows under it"
        hint = "the first row must name the columns, and must not come again further down"
        raise fault("missing-header", message, path, line, hint)
    return Header.of(first, path, line)


def trimmed(sheet: Sheet, keep_blank: bool, last: bool = True) -> Sheet:
    """A file's rows without the blank ones. With `keep_blank`, only those at its end are dropped.

    `last` says that the file ends with this sheet. A row of totals there is an error.
    """
    ordered = sorted(sheet.cells, key=lambda cells: len(cells.texts))
    blank = np.flatnonzero(ordered[0].blank())
    for cells in ordered[1:]:
        blank = blank[cells.blank(blank)] if len(blank) else blank
    at_end = (blank == np.arange(len(sheet) - len(blank), len(sheet))) & last
    if last and (final := len(sheet) - 1 - int(at_end.sum())) > 0:
        check_total(sheet, final)
    dropped, kept = (blank[at_end], blank[~at_end]) if keep_blank else (blank, blank[:0])
    sheet = evolve(sheet, blank=kept.tolist())
    if not len(dropped):
        return sheet
    rows = np.delete(np.arange(len(sheet)), dropped)
    columns = (column.select(rows) for column in sheet.cells)
    assert sheet.lines
    return evolve(sheet, cells=tuple(columns), lines=partial(_without, sheet.lines, dropped))


def check_no_second_header(sheet: Sheet) -> None:
    """Refuses a row that repeats the header, as in two files that were joined."""
    pairs = list(zip(sheet.names, sheet.cells, strict=True))
    if len(pairs) > 1 and all(cells.contains(name) for name, cells in pairs):
        same, similar = np.ones(len(sheet), bool), np.zeros(len(sheet), bool)
        numbers = {name: number for number, name in enumerate(sheet.names) if name}
        for name, cells in pairs:
            headings = [numbers.get(text.lstrip("\ufeff"), -1) for text in cells.stripped()]
            heading = np.array(headings, int)[cells.codes]
            same &= heading == numbers.get(name, -1)
            similar |= heading >= 0
        if same.any() and (same == similar).all():  # in other rows, the names would be values
            line, hint = sheet.locate(int(same.argmax())).line, "delete it"
            raise fault("duplicate-header", "this row repeats the header", sheet.path, line, hint)


def _without(lines: Callable[[], Sequence[int]], rows: Ids) -> list[int]:
    return list(np.delete(lines(), rows).tolist())


def check_total(sheet: Sheet, row: int, index_label: object = None) -> None:
    """Refuses a row that has a label such as `Total`, as no other row has, and only numbers.

    `index_label` is the row's label in a pandas index, which is no column.
    """
    filled = [(cells, text) for cells in sheet.cells if (text := cells.cell(row))]
    labels = [(cells, text) for cells, text in filled if text.strip("-") and not parse_number(text)]
    is_total = isinstance(index_label, str) and bool(_TOTAL.fullmatch(index_label))
    if len(labels) == 1 and len(sheet.cells) > 1:
        [(cells, text)] = labels
        is_total |= bool(_TOTAL.fullmatch(text) and (cells.codes == cells.codes[row]).sum() == 1)
    if is_total:
        message = "the last row holds totals, which would be read as data"
        hint = "delete it; if it is data, move it up"
        raise fault("total-row", message, sheet.path, sheet.locate(row).line, hint)
