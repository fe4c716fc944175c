"""Column profiling: which columns are numeric, categorical, constant or identifiers."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.bitsets import Bits, unpack
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.data.cells import UNKNOWN_VALUE, first_text, is_truth_word, renumbered, truth
from ruledsl.data.dataset import Dataset
from ruledsl.data.table import UNKNOWN, Column, Table
from ruledsl.diagnostics import Diagnostic, RuleError, Span, did_you_mean
from ruledsl.learning.rounding import short_date, short_number
from ruledsl.learning.tables.conditions import ColumnCondition
from ruledsl.learning.tables.settings import TableSettings
from ruledsl.learning.tables.weights import RowWeights
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE, Constant

MOST_NUMERIC_CLASSES = 30
"""A target with more distinct numbers than this is a measurement."""
FEW_NUMBERS = 10
"""Up to this many distinct numbers may just as well be codes for categories."""
_MOST_DECLARED = 20_000
_MIN_ROWS = 20  # in fewer rows, values may all differ by chance
_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|key|index|idx|no|nr|number|row|serial)\W*$|^unnamed|^#$)|[a-z]I[dD]$"
)
_COLUMN_BITS = 1 << 28  # the memory for the bitsets of one column's values
_FEWEST_VALUES = 64  # values of a column that are searched whatever their memory


@frozen(eq=False)
class ColumnProfile:
    """A column's values and their counts. The first `numbers` values, or dates, get thresholds."""

    column: int
    name: str
    values: Sequence[Constant]
    counts: Ids
    numbers: int = 0
    has_blanks: bool = False
    item: bool = False
    """Whether it is an item of a basket, which no rule may ask to be absent."""

    @property
    def may_be_categories(self) -> bool:
        """Whole numbers may be codes, such as postcodes."""
        return all(isinstance(value, int) for value in self.values[: self.numbers])

    @property
    def declarable(self) -> bool:
        """Whether its values are few enough for a `var` line."""
        return len(self.values) <= _MOST_DECLARED

    @property
    def commonest(self) -> int:
        return int(self.counts.argmax())

    def equals(self, code: int, negated: bool = False) -> ColumnCondition:
        return ColumnCondition(self.column, code, code + 1, negated)

    def blank(self) -> ColumnCondition:
        return self.equals(UNKNOWN)

    def known(self) -> ColumnCondition:
        return ColumnCondition(self.column, 0, len(self.values))

    def around(self, cut: int) -> tuple[ColumnCondition, ColumnCondition]:
        """The conditions `<` and `>=` the value at `cut`."""
        return ColumnCondition(self.column, 0, cut, False, True), ColumnCondition(
            self.column, cut, self.numbers, False, True
        )

    def bound(self, below: int, above: int) -> Constant:
        """The simplest threshold that parts the values with these codes."""
        low, high = self.values[below], self.values[above]
        return short_date(low, str(high)) if isinstance(low, str) else short_number(low, high)

    def cut_between(self, below: int, above: int) -> int:
        """The cut at that threshold."""
        return bisect_left(self.values, self.bound(below, above), hi=self.numbers)

    def categories(self, most: int) -> list[int]:
        """The codes, in order, of the commonest values that thresholds do not cover."""
        codes = self.counts[self.numbers :].nonzero()[0] + self.numbers
        if self.item:
            codes = codes[codes == self.values.index(TRUE)]
        if len(codes) > most:
            codes = np.sort(codes[np.argsort(-self.counts[codes], kind="stable")[:most]])
        return list(codes.tolist())


@frozen
class TableProfile:
    inputs: tuple[ColumnProfile, ...]
    """The columns that conditions may read."""
    target: ColumnProfile | None
    notes: tuple[Diagnostic, ...]
    """Warnings about the columns that were left out."""
    spellings: tuple[Diagnostic, ...]
    """Warnings about cells of the columns that were kept."""
    weights: RowWeights | None = None
    """If there are any, the target's counts are sums of them."""

    @property
    def by_column(self) -> dict[int, ColumnProfile]:
        return {feature.column: feature for feature in (*self.inputs, self.target) if feature}

    @property
    def for_parts(self) -> TableProfile:
        """What `outcomes` and `class_counts` need. The inputs' values may be too many to send."""
        return evolve(self, inputs=())

    def recounted(self, data: Dataset) -> TableProfile:
        """The same profile, with the counts of a subset of the table's rows."""

        def recount(feature: ColumnProfile) -> ColumnProfile:
            return evolve(feature, counts=data.counts[feature.column])

        target = self.target and recount(self.target)
        return evolve(self, inputs=tuple(map(recount, self.inputs)), target=target).weighed(data)

    def weighed(self, data: Dataset) -> TableProfile:
        if not (self.weights and self.target):
            return self
        counts = reduce(np.add, data.parts.map(self.for_parts.class_counts))[0]
        return evolve(self, target=evolve(self.target, counts=counts))

    def outcomes(self, table: Table) -> tuple[Ids, Floats]:
        """Each row's class, and its weight."""
        assert self.target is not None
        classes = table.columns[self.target.column].codes
        return classes, self.weights.of(table) if self.weights else np.ones(len(table))

    def class_counts(self, table: Table, sets: Bits | None = None) -> Floats:
        """The weight of each class [set, class] in each set of rows, or else in all the rows."""
        assert self.target is not None
        (classes, weights), size = self.outcomes(table), len(self.target.values) + 1
        chosen = (
            [np.arange(len(table))]
            if sets is None
            else (unpack(s, len(table)).nonzero()[0] for s in sets)
        )
        return np.array(
            [np.bincount(classes[r].astype(int) + 1, weights[r], size)[1:] for r in chosen], float
        )


def profile_table(data: Dataset, settings: TableSettings) -> TableProfile:
    """Types each column, checks the target, and leaves out constants and identifiers."""
    where = Span.at(data.header.path)
    for name in (settings.target, settings.weight, *settings.ignore, *settings.keep):
        if name is not None:
            find_column(data.header, name)
    inputs, target = [], None
    for place, (column, counts) in enumerate(zip(data.header.columns, data.counts, strict=True)):
        if column.name == settings.target:
            target = ColumnProfile(place, column.name, column.values, counts, item=settings.baskets)
            _check_target(target, settings, where)
        elif column.name not in (*settings.ignore, settings.weight):
            numbers = 0 if settings.categorical else _thresholded(column)
            blanks = bool(counts.sum() < data.rows)
            inputs.append(
                ColumnProfile(
                    place, column.name, column.values, counts, numbers, blanks, settings.baskets
                )
            )
    removable = [feature for feature in inputs if feature.name not in settings.keep]
    # A condition that holds in every row is redundant, so `keep_redundant` keeps its column.
    constant = [f for f in removable if _is_constant(f, data.rows, settings.keep_redundant)]
    identifiers = [f for f in removable if _is_identifier(f, alone=len(inputs) == 1)]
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
    kept = tuple(feature for feature in inputs if feature not in left_out)
    spellings = (note for f in (*kept, target) if f for note in _spelling_warnings(f, where))
    weights = None
    if settings.weight is not None and target:
        place, columns = find_column(data.header, settings.weight), [f.column for f in kept]
        weights = RowWeights.inferred(data, place, columns, target.column)
    return TableProfile(kept, target, tuple(notes), tuple(spellings), weights).weighed(data)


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
    """The first few names, for a message."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(printer.name, names[:most])) + more


def _thresholded(column: Column) -> int:
    """How many values get thresholds. A numeric column may hold a few texts, such as `n/a`."""
    values = column.values
    if len(values) > 2 and column.dates:
        return len(values) - (values[-1] == UNKNOWN_VALUE)
    numbers = first_text(values)
    texts = len(values) - numbers
    return numbers if numbers > (max(FEW_NUMBERS, texts) if texts else 2) else 0


def _is_constant(feature: ColumnProfile, rows: int, only_empty: bool) -> bool:
    if len(feature.values) == 1:
        return not only_empty and feature.counts[0] == rows
    return not feature.values


def _is_identifier(feature: ColumnProfile, alone: bool) -> bool:
    values, known = feature.values, int(feature.counts.sum())
    if known < _MIN_ROWS or len(values) < 0.9 * known:
        return False
    if not feature.numbers:
        return True
    if not all(isinstance(value, int) for value in values):
        return False
    numbering = len(values) == known == int(values[-1]) - int(values[0]) + 1
    return bool(_IDENTIFIER.search(feature.name)) or (numbering and not alone)


def _check_target(target: ColumnProfile, settings: TableSettings, where: Span) -> None:
    """Refuses a target that is constant, a measurement or an identifier."""
    name, size, known = printer.name(target.name), len(target.values), int(target.counts.sum())
    numbers = first_text(target.values)
    scattered = known >= _MIN_ROWS and size > known / 2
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


def with_truths_merged(data: Dataset) -> Dataset:
    """Turns each column of mixed spellings, such as `Yes`, `yes` and `No`, into yes/no."""
    places = [place for place, column in enumerate(data.header.columns) if _is_mixed_truth(column)]
    if not places:
        return data
    counts, notes, merges = list(data.counts), [], {}
    for place in places:
        column = data.header.columns[place]
        merges[place] = trues = np.array([truth(value) == TRUE for value in column.values])
        counts[place] = np.array([counts[place][~trues].sum(), counts[place][trues].sum()])
        spellings = listed(map(str, column.values))
        message = f"{printer.name(column.name)} is read as yes/no, from the cells {spellings}"
        notes.append(Diagnostic("spellings", message, Span.at(data.header.path), "", "warning"))
    return evolve(
        data,
        header=_merged(data.header, merges),
        counts=tuple(counts),
        parts=data.parts.keep(_merged, merges),
        warnings=(*data.warnings, *notes),
    )


def _is_mixed_truth(column: Column) -> bool:
    values = column.values
    return (
        len(values) > 2
        and all(map(is_truth_word, values))
        and len({str(v).lower() for v in values}) == 2
    )


def _merged(table: Table, merges: Mapping[int, Mask]) -> Table:
    columns = list(table.columns)
    for place, trues in merges.items():
        column = columns[place]
        columns[place] = renumbered(column.name, (FALSE, TRUE), trues, column.codes)
    return evolve(table, columns=tuple(columns))


def _spelling_warnings(feature: ColumnProfile, where: Span) -> Iterator[Diagnostic]:
    """Warnings about texts that are learned as categories but may not be meant as such."""
    name = printer.name(feature.name)
    others = feature.values[feature.numbers :] if feature.numbers else ()
    if texts := [value for value in others if isinstance(value, str) and value != UNKNOWN_VALUE]:
        message = f"{name} holds numbers, but also {listed(texts)}"
        hint = "such text is a value of its own; a cell that is unknown is empty or ?"
        yield Diagnostic("mixed-column", message, where, hint, "warning")
