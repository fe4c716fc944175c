"""A table's cells as its file spells them, before they are read as constants."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from attrs import frozen

from ruledsl.data.cells import read_column
from ruledsl.data.table import Column, Table
from ruledsl.files.arrays import text_array, text_bytes, to_arrow
from ruledsl.files.notation import AmbiguousNumberError, has_decimal_comma, plain_numbers
from ruledsl.syntax.constants import spell
from ruledsl.syntax.diagnostics import Diagnostic, RuleError, Span

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ruledsl.data.cells import Codes

KeepUnknown = bool | Collection[str]
"""Whether `?` and empty cells are a value: in every column, in none, or in those named."""

_NEEDS_QUOTES = re.compile(r'[",\r\n]')
_ROWS_AT_ONCE = 1 << 16


@frozen(eq=False)
class Cells:
    """Row `i` is spelt `texts[codes[i]]`, and every text is in some row."""

    texts: pa.Array
    codes: Codes

    @classmethod
    def of(cls, cells: Iterable[str]) -> Cells:
        place: dict[str, int] = {}
        codes = np.array([place.setdefault(cell, len(place)) for cell in cells], np.int32)
        return cls(text_array(list(place)), codes)

    @classmethod
    def used(cls, texts: pa.Array, codes: Codes) -> Cells:
        """The cells, without the texts that no row has."""
        used = np.zeros(len(texts), bool)
        used[codes] = True
        if used.all():
            return cls(texts, codes)
        places = np.cumsum(used, dtype=np.int32) - 1
        return cls(texts.take(to_arrow(np.flatnonzero(used))), places[codes])

    def stripped(self) -> list[str]:
        return list(map(str.strip, self.texts.to_pylist()))

    def has(self, marks: bytes) -> bool:
        """Whether some cell holds one of these characters."""
        data = self.texts.buffers()[2]
        return data is not None and any(map(data.to_pybytes().__contains__, marks))

    def blank(self, rows: Codes | slice = slice(None)) -> NDArray[np.bool_]:
        return np.array([not text for text in self.stripped()], bool)[self.codes[rows]]


@frozen(eq=False)
class Sheet:
    names: tuple[str, ...]
    cells: tuple[Cells, ...]
    path: str
    lines: Callable[[], Sequence[int]] | None = None
    """Works out the line of each row. Without it, rows count from 1."""
    separator: str = ""
    """Empty unless the cells come from delimited text."""
    first: bool = True
    """False for the later parts of a partitioned table."""

    def __len__(self) -> int:
        return len(self.cells[0].codes)

    def locate(self, row: int) -> Span:
        return Span.at(self.path, self.lines()[row] if self.lines else row + 1)

    def table(
        self, keep_unknown: KeepUnknown = False, columns: Collection[str] | None = None
    ) -> Table:
        """The cells as constants: those of `columns`, or all."""
        if isinstance(keep_unknown, bool):
            keep_unknown = set(self.names if keep_unknown else ())
        commas = self.separator not in ("", ",") and any(
            has_decimal_comma(cells.stripped()) for cells in self.cells if cells.has(b",")
        )
        read = (
            read_column(
                name, self._spellings(name, cells, commas), cells.codes, name in keep_unknown
            )
            for name, cells in zip(self.names, self.cells, strict=True)
            if columns is None or name in columns
        )
        return Table(tuple(read), self.path)

    def _spellings(self, name: str, cells: Cells, commas: bool) -> list[str]:
        texts = cells.stripped()
        try:
            return plain_numbers(texts, self.separator, commas) if self.separator else texts
        except AmbiguousNumberError as error:
            message = f"in column {name}, a mark may be decimal or may group thousands"
            span = self.locate(int(np.argmax(cells.codes == error.index)))
            hint = "save the numbers with a decimal point and no thousands marks, or as xlsx"
            raise RuleError(Diagnostic("ambiguous-number", message, span, hint)) from None

    def to_csv(self, extra: Sequence[Column] = (), header: bool = True) -> bytes:
        """The cells unchanged, then the extra columns."""
        import pyarrow.compute as pc

        columns = [(_quoted(cells), cells.codes) for cells in self.cells]
        for column in extra:
            texts = text_array([*(_quote(spell(value)) for value in column.values), ""])
            columns.append((texts, np.where(column.codes < 0, len(column.values), column.codes)))
        names = [*self.names, *(column.name for column in extra)]
        pieces = [",".join(map(_quote, names)).encode() + b"\n"] if header else []
        comma, newline, nothing = text_array([",", "\n", ""])
        last, codes = columns.pop()
        columns.append(
            (pc.binary_join_element_wise(last.cast(comma.type), newline, nothing), codes)
        )
        columns = [(texts.cast(comma.type), codes) for texts, codes in columns]
        for start in range(0, len(self), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            fields = [texts.take(to_arrow(codes[rows])) for texts, codes in columns]
            pieces.append(text_bytes(pc.binary_join_element_wise(*fields, comma)))
        return b"".join(pieces)


def joined(sheets: Sequence[Sheet], path: str) -> Sheet:
    """One sheet with the rows of several that have the same columns."""
    columns = []
    for parts in zip(*(sheet.cells for sheet in sheets), strict=True):
        firsts = np.cumsum([0, *(len(part.texts) for part in parts[:-1])], dtype=np.int32)
        texts = pa.concat_arrays([part.texts.cast(pa.large_string()) for part in parts])
        codes = [part.codes + first for part, first in zip(parts, firsts, strict=True)]
        columns.append(Cells(texts, np.concatenate(codes)))
    return Sheet(sheets[0].names, tuple(columns), path, separator=sheets[0].separator)


def _quote(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _quoted(cells: Cells) -> pa.Array:
    if not cells.has(b'",\r\n'):
        return cells.texts
    return text_array([_quote(text) for text in cells.texts.to_pylist()])
