"""Row weights: frequency weights, which count rows, or relative ones, as in a survey."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import distinct_rows
from ruledsl.arrays.types import Floats
from ruledsl.data.dataset import Dataset
from ruledsl.data.table import Column, Table
from ruledsl.diagnostics import Diagnostic, RuleError, Span
from ruledsl.syntax import printer

_INSPECTED_ROWS = 100_000
_HEAVIEST = 1e100


@frozen(eq=False)
class RowWeights:
    column: int
    name: str
    by_code: Floats
    frequencies: bool = True
    """Whether a row stands for that many rows. Relative weights are scaled to a mean of 1."""
    efficiency: float = 1
    """Kish's effective sample size, as a share of the total weight."""

    @classmethod
    def as_given(cls, table: Table, place: int) -> RowWeights:
        column = table.columns[place]
        for value in column.values:
            if isinstance(value, str) or not 0 <= value < _HEAVIEST:
                raise _unfit(column, table, f"holds {printer.term(value)}")
        if (column.codes < 0).any():
            raise _unfit(column, table, "has empty cells")
        return cls(place, column.name, np.array(column.values, float))

    @classmethod
    def inferred(cls, data: Dataset, place: int, inputs: Sequence[int], target: int) -> RowWeights:
        """Whole numbers are frequencies if one is 1, or if the rows are a contingency table's."""
        given, counts = cls.as_given(data.header, place), data.counts[place]
        values, column = given.by_code, data.header.columns[place]
        if counts.sum() < data.rows:
            raise _unfit(column, data.header, "has empty cells")
        if not (total := counts @ values):
            raise _unfit(column, data.header, "is 0 in every row")
        if not (values % 1).any() and (1 in values or _is_contingency_table(data, inputs, target)):
            return given
        rows = counts[values > 0].sum()
        scaled = values * rows / total
        return evolve(
            given, by_code=scaled, frequencies=False, efficiency=rows / (counts @ scaled**2)
        )

    def of(self, table: Table) -> Floats:
        weights: Floats = self.by_code[table.columns[self.column].codes]
        return weights

    @property
    def remark(self) -> str:
        name = printer.name(self.name)
        if self.frequencies:
            return f"Each row stands for as many as its {name} says."
        return f"Rows are weighted in proportion to {name}, with a mean weight of 1."


def _is_contingency_table(data: Dataset, inputs: Sequence[int], target: int) -> bool:
    """Whether no row repeats, while most cases come once for each of several classes."""
    columns = data.sample(target, _INSPECTED_ROWS).columns
    cells = np.column_stack([columns[place].codes for place in (target, *inputs)]).astype(np.int64)
    rows, cases = (len(distinct_rows(part)[0]) for part in (cells, cells[:, 1:]))
    return rows == len(cells) and 3 * cases <= 2 * rows


def _unfit(column: Column, table: Table, fault: str) -> RuleError:
    message = f"the weight column {printer.name(column.name)} {fault}"
    hint = "every row needs a number from 0 up; 0 leaves the row out"
    return RuleError(Diagnostic("unfit-weight", message, Span.at(table.path), hint))


def repeated(table: Table, times: Floats) -> Table:
    """Each row that many times, by seeded stochastic rounding."""
    whole = np.floor(times + np.random.default_rng(0).random(len(times))).astype(np.int64)
    return table.select(np.repeat(np.arange(len(times)), whole))
