"""What each column of a table is good for, and the conditions that it offers.

Cells that mean something other than a plain category: spelt in several ways, or with a unit.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen

from ruledsl.data.cells import UNKNOWN_VALUE, renumbered, truth
from ruledsl.data.dataset import Dataset
from ruledsl.data.table import Column, Table
from ruledsl.learning.tables.bitsets import Bits, Ints, pack, words_for
from ruledsl.learning.tables.settings import TableSettings
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.diagnostics import Diagnostic, RuleError, Span, did_you_mean

MOST_NUMERIC_CLASSES = 30
"""A target with more distinct numbers than this is a measurement."""
FEW_NUMBERS = 10
"""Up to this many distinct numbers may just as well be codes for categories."""
_ROWS_TO_JUDGE = 20  # in fewer rows, values may all differ by chance
_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|key|index|idx|no|nr|number|row|serial)\W*$|^unnamed|^#$)|[a-z]I[dD]$"
)
_COLUMN_BITS = 1 << 28  # of bitsets for one column's values
_FEWEST_VALUES = 64  # that are searched, however many bits they take
_CELLS = 1 << 22  # compared at a time


class Item(NamedTuple):
    """A condition: the column's code is in `range(low, high)` or, if negated, known and not."""

    column: int
    low: int
    high: int
    negated: bool = False
    threshold: bool = False

    def implies(self, other: Item) -> bool:
        if self.column != other.column or self.negated:
            return self == other
        if other.negated:
            return self.high <= other.low or other.high <= self.low
        return other.low <= self.low and self.high <= other.high

    def excludes(self, other: Item) -> bool:
        return self.implies(other._replace(negated=not other.negated))


@frozen(eq=False)
class Feature:
    """A column that rules may use. Its first `numbers` values are compared by thresholds."""

    column: int
    name: str
    values: tuple[Constant, ...]
    counts: Ints
    numbers: int = 0

    @property
    def commonest(self) -> int:
        return int(self.counts.argmax())

    def equals(self, code: int, negated: bool = False) -> Item:
        return Item(self.column, code, code + 1, negated)

    def known(self) -> Item:
        return Item(self.column, 0, len(self.values))

    def around(self, cut: int) -> tuple[Item, Item]:
        """`<` and `>=` the value at `cut`."""
        return Item(self.column, 0, cut, False, True), Item(
            self.column, cut, self.numbers, False, True
        )

    def categories(self, most: int) -> list[int]:
        """The codes, in order, of the commonest values that thresholds do not cover."""
        codes = self.counts[self.numbers :].nonzero()[0] + self.numbers
        if self.numbers and UNKNOWN_VALUE in self.values[self.numbers :]:
            # Only a `var` line makes it a value, and that would shut out numbers not yet seen.
            codes = codes[codes != self.values.index(UNKNOWN_VALUE)]
        if len(codes) > most:
            codes = np.sort(codes[np.argsort(-self.counts[codes], kind="stable")[:most]])
        return list(codes.tolist())


@frozen
class Survey:
    inputs: tuple[Feature, ...]
    """The columns that conditions may read."""
    target: Feature | None
    notes: tuple[Diagnostic, ...]

    def recounted(self, data: Dataset) -> Survey:
        """The same columns, in some of the rows."""

        def recount(feature: Feature) -> Feature:
            return evolve(feature, counts=data.counts[feature.column])

        target = self.target and recount(self.target)
        return Survey(tuple(map(recount, self.inputs)), target, self.notes)


def survey(data: Dataset, settings: TableSettings) -> Survey:
    """Sorts the columns into categories, numbers, and those of no use."""
    where = Span.at(data.header.path)
    for name in (settings.target, *settings.ignore, *settings.keep):
        if name is not None:
            find_column(data.header, name)
    inputs, target = [], None
    for place, (column, counts) in enumerate(zip(data.header.columns, data.counts, strict=True)):
        if column.name == settings.target:
            target = Feature(place, column.name, column.values, counts)
            _check_target(target, settings, where)
        elif column.name not in settings.ignore:
            numbers = 0 if settings.categorical else _numbers(column.values)
            inputs.append(Feature(place, column.name, column.values, counts, numbers))
    doubted = [feature for feature in inputs if feature.name not in settings.keep]
    # With redundant rules kept, so is a condition that holds of every row.
    constant = [f for f in doubted if _is_constant(f, data.rows, settings.keep_redundant)]
    identifiers = [f for f in doubted if _is_identifier(f, alone=len(inputs) == 1)]
    notes = [
        Diagnostic(code, f"left out {listed(f.name for f in found)}: {why}", where, hint, "warning")
        for found, code, why, hint in (
            (constant, "constant-column", "no row differs from the others", ""),
            (
                identifiers,
                "identifier-column",
                "the values look like identifiers",
                "to use such a column, name it with --keep",
            ),
        )
        if found
    ]
    left_out = {*constant, *identifiers}
    return Survey(tuple(f for f in inputs if f not in left_out), target, tuple(notes))


def find_column(table: Table, name: str) -> int:
    names = [column.name for column in table.columns]
    if name in names:
        return names.index(name)
    hint = did_you_mean(name, names, f"its columns are {listed(names, 30)}")
    message = f"the table has no column {printer.name(name)}"
    raise RuleError(Diagnostic("missing-column", message, Span.at(table.path), hint))


def most_values(rows: int) -> int:
    """How many of one column's values a search may try, the commonest first."""
    return max(_FEWEST_VALUES, _COLUMN_BITS // max(1, rows))


def listed(names: Iterable[str], most: int = 8) -> str:
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(printer.name, names[:most])) + more


def _count_numbers(values: Sequence[Constant]) -> int:
    return bisect_left(values, True, key=lambda value: isinstance(value, str))


def _numbers(values: Sequence[Constant]) -> int:
    """How many values thresholds cover. A few texts such as `n/a` may stand among many numbers."""
    numbers = _count_numbers(values)
    texts = len(values) - numbers
    return numbers if numbers > (max(FEW_NUMBERS, texts) if texts else 2) else 0


def _is_constant(feature: Feature, rows: int, only_empty: bool) -> bool:
    if len(feature.values) == 1:
        return not only_empty and feature.counts[0] == rows
    return not feature.values


def _is_identifier(feature: Feature, alone: bool) -> bool:
    values, known = feature.values, int(feature.counts.sum())
    if known < _ROWS_TO_JUDGE or len(values) < 0.9 * known:
        return False
    if not feature.numbers:
        return True
    if not all(isinstance(value, int) for value in values):
        return False
    numbering = len(values) == known == int(values[-1]) - int(values[0]) + 1
    return bool(_IDENTIFIER.search(feature.name)) or (numbering and not alone)


def _check_target(target: Feature, settings: TableSettings, where: Span) -> None:
    name, size, known = printer.name(target.name), len(target.values), int(target.counts.sum())
    numbers = _count_numbers(target.values)
    scattered = known >= _ROWS_TO_JUDGE and size > known / 2
    fractions = any(isinstance(value, float) for value in target.values[:numbers])
    measured = numbers > (FEW_NUMBERS if fractions or scattered else MOST_NUMERIC_CLASSES)
    if size < 2:
        found = f"is {printer.term(target.values[0])} wherever it is known" if size else "is empty"
        message = f"{name} {found}, so there is nothing to predict"
        hint = "name another --target; if an empty cell is itself a class, add --keep-unknown"
    elif settings.categorical or settings.any_classes:
        return
    elif measured:
        middle = target.values[
            min(numbers - 1, int(target.counts.cumsum().searchsorted(known / 2)))
        ]
        message = f"{name} holds {numbers:,} different numbers, and rules predict classes"
        hint = (
            f"add a column that bins it, such as low below {printer.term(middle)} and high from"
            " there, and make that the --target; or add --categorical if each number is a class"
        )
    elif scattered:
        message = f"{name} has {size:,} different values in {known:,} rows, like an identifier"
        hint = "name a --target whose values repeat, or add --categorical to learn it anyway"
    else:
        return
    raise RuleError(Diagnostic("unfit-target", message, where, hint))


def item_bits(table: Table, items: Sequence[Item]) -> Bits:
    """For each item, the rows that pass it."""
    bits = np.empty((len(items), words_for(len(table))), np.uint64)
    bounds = np.array(items, np.int64).reshape(-1, len(Item._fields))
    step = max(1, _CELLS // max(1, len(table)))
    start = 0
    for (column, negated), run in groupby(items, lambda item: (item.column, item.negated)):
        codes, stop = table.columns[column].codes, start + len(list(run))
        for first in range(start, stop, step):
            chunk = slice(first, min(first + step, stop))
            low, last = (bounds[chunk, 1:3] - (0, 1)).T[:, :, None].astype(codes.dtype)
            passing = codes == low if (low == last).all() else (codes >= low) & (codes <= last)
            bits[chunk] = pack(passing)
        if negated:
            bits[start:stop] ^= pack(codes >= 0)
        start = stop
    return bits


_AMOUNT = re.compile(r"-?[$€£¥] ?-?[0-9][0-9.,]*|-?[0-9][0-9.,]* ?[%$€£¥]")


def with_truths_merged(data: Dataset) -> Dataset:
    """Columns such as `Yes`, `yes`, `No` become yes/no variables, which read any spelling."""
    places = [place for place, column in enumerate(data.header.columns) if _is_mixed_truth(column)]
    if not places:
        return data
    counts, notes = list(data.counts), []
    for place in places:
        column = data.header.columns[place]
        trues = np.array([truth(value) == TRUE for value in column.values])
        counts[place] = np.array([counts[place][~trues].sum(), counts[place][trues].sum()])
        spelt = listed(map(str, column.values))
        message = f"{printer.name(column.name)} is read as yes/no, from the cells {spelt}"
        notes.append(Diagnostic("spellings", message, Span.at(data.header.path), "", "warning"))
    return evolve(
        data,
        header=_merged(data.header, places),
        counts=tuple(counts),
        parts=data.parts.keep(_merged, places),
        warnings=(*data.warnings, *notes),
    )


def _is_mixed_truth(column: Column) -> bool:
    values = column.values
    return (
        len(values) > 2 and all(map(truth, values)) and len({str(v).lower() for v in values}) == 2
    )


def _merged(table: Table, places: Sequence[int]) -> Table:
    columns = list(table.columns)
    for place in places:
        column = columns[place]
        trues = [truth(value) == TRUE for value in column.values]
        columns[place] = renumbered(column.name, (FALSE, TRUE), trues, column.codes)
    return evolve(table, columns=tuple(columns))


def doubts(feature: Feature, where: Span) -> Iterator[Diagnostic]:
    """Notes on texts that are learned as categories, and may not be meant so."""
    name = printer.name(feature.name)
    texts = [
        v for v in feature.values[feature.numbers :] if isinstance(v, str) and v != UNKNOWN_VALUE
    ]
    if feature.numbers and texts:
        message = f"{name} holds numbers, but also {listed(texts)}"
        hint = "such text is a value of its own; a cell that is unknown is empty or ?"
        yield Diagnostic("mixed-column", message, where, hint, "warning")
    elif len(texts) > FEW_NUMBERS and all(map(_AMOUNT.fullmatch, texts)):
        message = f"{name} holds amounts such as {listed(texts[:1])}, which are text"
        hint = "to get thresholds, save them as plain numbers and put the unit in the header"
        yield Diagnostic("mixed-column", message, where, hint, "warning")
    first: dict[str, str] = {}
    for text in texts:
        if (other := first.setdefault(text.casefold(), text)) != text:
            message = f"in {name}, {listed([other])} and {listed([text])} are different values"
            hint = "letter case matters; spell them alike if they are one"
            yield Diagnostic("spellings", message, where, hint, "warning")
            return
