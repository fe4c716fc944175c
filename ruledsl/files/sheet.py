"""A sheet: a table's cells as the file spells them, in dictionary-encoded Arrow strings."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from math import isnan
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from attrs import evolve, frozen
from numpy.typing import NDArray

from ruledsl.arrays.lines import LinePiece, lines
from ruledsl.data.cells import number_column, read_column
from ruledsl.data.column_types import (
    LONG_FRACTION,
    NOT_VALUES,
    CellCensus,
    ColumnType,
    Place,
    infer_types,
    take_census,
)
from ruledsl.data.csv_cells import FORMULA_MARKS, csv_cell
from ruledsl.data.options import DEFAULT_READING, ReadOptions
from ruledsl.data.table import Column, Table
from ruledsl.diagnostics import Diagnostic, RuleError, Span
from ruledsl.syntax.constants import Constant, spell

if TYPE_CHECKING:
    from ruledsl.data.cells import Codes

KeepUnknown = bool | Collection[str]
"""Whether `?` and empty cells are a value: in every column, in none, or in those named."""

_MANY_NUMBERS = 20_000  # fewer do not repay the import of Arrow's kernels
_WITHOUT_EXPONENT = (0.001, 1e9)  # Arrow spells the floats between these in plain digits
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))


def text_array(texts: Sequence[str]) -> pa.Array:
    """An Arrow array of strings, built from buffers: pyarrow's conversions import pandas."""
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


def to_arrow(numbers: NDArray[Any]) -> pa.Array:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def to_numpy(numbers: pa.Array) -> NDArray[Any]:
    """A view of an array of numbers without nulls."""
    return np.from_dlpack(numbers) if len(numbers) else np.zeros(0, np.int32)


def float_texts(floats: pa.Array) -> pa.Array:
    """Each float in its shortest spelling. A null or NaN is empty."""
    import pyarrow.compute as pc

    empty = text_array([""])[0]
    return pc.if_else(pc.is_null(floats, nan_is_null=True), empty, floats.cast(empty.type))


@frozen(eq=False)
class SheetColumn:
    """Row `i` is spelt `texts[codes[i]]`, and every text is in some row."""

    stored: pa.Array
    """The texts, or 64-bit floats with NaN for unknown, which are spelt only on demand."""
    codes: Codes
    typed: bool = False
    """Whether its numbers were stored as numbers, so that their point is decimal."""

    @classmethod
    def of(cls, cells: Iterable[str]) -> SheetColumn:
        place: dict[str, int] = {}
        codes = np.array([place.setdefault(cell, len(place)) for cell in cells], np.int32)
        return cls(text_array(list(place)), codes)

    @classmethod
    def used(cls, texts: pa.Array, codes: Codes) -> SheetColumn:
        """The cells, with the texts that no row has removed from the dictionary."""
        used = np.zeros(len(texts), bool)
        used[codes] = True
        if used.all():
            return cls(texts, codes)
        places = np.cumsum(used, dtype=np.int32) - 1
        return cls(texts.take(to_arrow(np.flatnonzero(used))), places[codes])

    @cached_property
    def texts(self) -> pa.Array:
        return float_texts(self.stored) if self._holds_floats else self.stored

    @property
    def _holds_floats(self) -> bool:
        return bool(pa.types.is_float64(self.stored.type))

    def select(self, rows: Codes) -> SheetColumn:
        return evolve(self.used(self.stored, self.codes[rows]), typed=self.typed)

    def cell(self, row: int) -> str:
        """One row's text, without spelling the others'."""
        stored = self.stored[self.codes[row]].as_py()
        return stored.strip() if isinstance(stored, str) else "" if isnan(stored) else str(stored)

    def stripped(self) -> list[str]:
        return list(map(str.strip, self.texts.to_pylist()))

    def rewritten(self, change: Callable[[str], str]) -> SheetColumn:
        return evolve(self, stored=text_array(list(map(change, self.texts.to_pylist()))))

    def floats(self) -> NDArray[np.float64]:
        """Each text as a number, or NaN if it is unknown. The others must be plain numbers."""
        import pyarrow.compute as pc

        if self._holds_floats:
            return to_numpy(self.stored)
        with suppress(pa.ArrowInvalid):  # most columns have no gaps and no spaces
            return to_numpy(self.stored.cast(pa.float64()))
        texts = pc.utf8_trim(self.texts.cast(pa.large_string()), _SPACES)
        unknown = pc.is_in(texts, text_array(sorted(NOT_VALUES)))
        return to_numpy(pc.if_else(unknown, text_array(["nan"])[0], texts).cast(pa.float64()))

    def condensed(self) -> SheetColumn:
        """The column for a census: its first `LONG_FRACTION` stands in for all the others."""
        if len(self.stored) <= _MANY_NUMBERS or not (alike := self._long_fractions()).any():
            return self
        first, kept = alike.argmax(), ~alike
        kept[first] = True
        places = np.cumsum(kept, dtype=np.int32) - 1
        places[alike] = places[first]
        stored = self.stored.take(to_arrow(np.flatnonzero(kept)))
        return evolve(self, stored=stored, codes=places[self.codes])

    def _long_fractions(self) -> NDArray[np.bool_]:
        if self._holds_floats:
            sizes = np.abs(self.floats()).clip(*_WITHOUT_EXPONENT)
            return np.asarray((sizes.round(3) != sizes) & ~np.isnan(sizes))
        if not self.has(b"."):
            return np.zeros(len(self.stored), bool)
        import pyarrow.compute as pc

        found = pc.match_substring_regex(self.stored, f"^{LONG_FRACTION}$")
        return to_numpy(found.cast(pa.uint8())).astype(bool)

    def quoted(self) -> list[str]:
        texts: list[str] = self.texts.to_pylist()
        return list(map(csv_cell, texts)) if self.has(f'",\r\n{FORMULA_MARKS}'.encode()) else texts

    def has(self, marks: bytes) -> bool:
        """Whether some cell holds one of these characters."""
        return any(map(self._bytes().__contains__, marks))

    def contains(self, text: str) -> bool:
        """False if no cell holds the text. It may also find it across two cells."""
        return text.encode(errors="replace") in self._bytes()

    def _bytes(self) -> bytes:
        data = self.texts.buffers()[2]
        return b"" if data is None else bytes(data.to_pybytes())

    def blank(self, rows: Codes | slice = slice(None)) -> NDArray[np.bool_]:
        return np.array([not text for text in self.stripped()], bool)[self.codes[rows]]


@frozen(eq=False)
class Sheet:
    names: tuple[str, ...]
    cells: tuple[SheetColumn, ...]
    path: str
    lines: Callable[[], Sequence[int]] | None = None
    """Computes the line number of each row. Without it, rows count from 1."""
    separator: str = ""
    """Empty unless the cells come from delimited text."""
    first: bool = True
    """False for the later parts of a partitioned table."""
    options: ReadOptions = DEFAULT_READING
    types: tuple[ColumnType, ...] | None = None
    """The columns' types, if they are settled already, as for one part of a table."""
    blank: Sequence[int] = ()
    """The rows that are empty in the file, and are kept only to hold their places."""
    warnings: tuple[Diagnostic, ...] = ()

    def __len__(self) -> int:
        return len(self.cells[0].codes)

    def locate(self, row: int) -> Span:
        return _span(self.path, self.lines, row)

    def census(self, names: Collection[str] | None = None) -> dict[str, CellCensus]:
        """What the cells of these columns, or of all, show of their types."""
        return {
            name: self._census(cells.condensed())
            for name, cells in zip(self.names, self.cells, strict=True)
            if names is None or name in names
        }

    def _census(self, cells: SheetColumn) -> CellCensus:
        def place(text: int) -> Place:
            return partial(_span, self.path, self.lines, int(np.argmax(cells.codes == text)))

        texts = cells.stripped()
        rows = np.bincount(cells.codes, minlength=len(texts)).tolist()
        census = take_census(texts, rows, place, points=self.separator in ("", ","))
        if cells.typed and "point!" in census.traits:
            return evolve(census, traits={"point": census.traits["point!"], **census.traits})
        return census

    def select(self, rows: Codes) -> Sheet:
        """These rows, whose columns keep the types that all the rows give them."""
        cells = tuple(column.select(rows) for column in self.cells)
        typed = self.with_types(self.column_types(self.names))
        return evolve(typed, cells=cells, lines=None, blank=())

    def with_types(self, types: Mapping[str, ColumnType]) -> Sheet:
        return evolve(self, types=tuple(types[name] for name in self.names))

    def column_types(self, names: Collection[str]) -> dict[str, ColumnType]:
        """The types of at least these columns."""
        if self.types is not None:
            return dict(zip(self.names, self.types, strict=True))
        censuses = self.census(names)
        if any(census.in_doubt for census in censuses.values()):  # other columns may settle it
            censuses |= self.census({*self.names} - {*names})
        return infer_types(censuses, self.options)

    def table(
        self,
        keep_unknown: KeepUnknown = False,
        columns: Collection[str] | None = None,
        *,
        ignored: Collection[str] = (),
        named: Mapping[str, Collection[Constant]] | None = None,
    ) -> Table:
        """The cells as constants: those of `columns`, or all that have a name.

        An `ignored` column is text if it has two readings. `named` has the values that rules name
        in each column, which keep their spelling.
        """
        if isinstance(keep_unknown, bool):
            keep_unknown = set(self.names if keep_unknown else ())
        wanted = [name for name in self.names if name and (columns is None or name in columns)]
        types, cells = self.column_types(wanted), dict(zip(self.names, self.cells, strict=True))
        read = []
        for name in wanted:
            kind, values = types[name], (named or {}).get(name, ())
            if kind.fault and name not in ignored:
                raise RuleError(kind.fault())
            read.append(_encoded(name, cells[name], kind, values, name in keep_unknown))
        return Table(tuple(read), self.path, self.warnings)

    def to_csv(self, extra: Sequence[Column] = (), header: bool = True) -> bytes:
        """The cells unchanged, then the extra columns."""
        fields = [(cells.quoted(), cells.codes) for cells in self.cells]
        for column in extra:
            texts = [csv_cell(spell(value)) for value in column.values]
            fields.append((["", *texts], column.codes.astype(np.int32) + 1))
        ends = [","] * (len(fields) - 1) + ["\n"]
        pieces = [
            LinePiece(np.array(texts, object) + end, codes)
            for (texts, codes), end in zip(fields, ends, strict=True)
        ]
        names = [*self.names, *(column.name for column in extra)]
        first = [",".join(map(csv_cell, names)) + "\n"] if header else []
        return b"".join(text.encode(errors="replace") for text in chain(first, lines(pieces)))


def _encoded(
    name: str, cells: SheetColumn, kind: ColumnType, named: Collection[Constant], keep_unknown: bool
) -> Column:
    gaps_unknown = not keep_unknown and NOT_VALUES.isdisjoint(named)
    if kind.plain and gaps_unknown and len(cells.stored) > _MANY_NUMBERS:
        return number_column(name, cells.floats(), cells.codes)
    return read_column(name, kind.respelt(cells.stripped(), named), cells.codes, keep_unknown)


def _span(path: str, lines: Callable[[], Sequence[int]] | None, row: int) -> Span:
    return Span.at(path, lines()[row] if lines else row + 1)


def joined(sheets: Sequence[Sheet], path: str) -> Sheet:
    """One sheet with the rows of several that have the same columns and types."""
    columns = []
    for parts in zip(*(sheet.cells for sheet in sheets), strict=True):
        firsts = np.cumsum([0, *(len(part.texts) for part in parts[:-1])], dtype=np.int32)
        texts = pa.concat_arrays([part.texts.cast(pa.large_string()) for part in parts])
        codes = [part.codes + first for part, first in zip(parts, firsts, strict=True)]
        columns.append(SheetColumn(texts, np.concatenate(codes)))
    warnings = tuple(warning for sheet in sheets for warning in sheet.warnings)
    return evolve(sheets[0], cells=tuple(columns), path=path, lines=None, warnings=warnings)
