"""Market baskets: a sparse table with a yes/no column for each item."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from ruledsl.arrays.ragged import Ragged
from ruledsl.data.dataset import Dataset
from ruledsl.data.partitions import InMemory
from ruledsl.data.table import Column, Table
from ruledsl.diagnostics import Diagnostic, LimitError, Span
from ruledsl.syntax.constants import FALSE, TRUE

_MOST_CELLS = 400_000_000  # of a dense table, at a byte each


@frozen(eq=False)
class Baskets:
    header: Table
    """The items' columns, with no rows."""
    items: Ragged
    """The columns that are true in each basket."""

    @classmethod
    def of(cls, names: list[str], items: Ragged, path: str, notes: list[Diagnostic]) -> Baskets:
        columns = (Column(name, (FALSE, TRUE), np.zeros(0, np.int8)) for name in names)
        return cls(Table(tuple(columns), path, tuple(notes)), items)

    @property
    def cells(self) -> int:
        return len(self.items) * len(self.header.columns)

    @property
    def fits_table(self) -> bool:
        return self.cells <= _MOST_CELLS

    def sparse(self) -> Dataset:
        rows, bought = len(self.items), np.bincount(self.items.items)
        counts = tuple(np.column_stack((rows - bought, bought)))
        return Dataset(self.header, counts, (rows,), InMemory([]), self.header.warnings, self.items)

    def dense(self) -> Table:
        rows, columns = len(self.items), len(self.header.columns)
        if not self.fits_table:
            message = (
                f"{rows:,} baskets of {columns:,} different items make {self.cells:,} cells;"
                f" the limit for predicting a --target is {_MOST_CELLS:,}"
            )
            hint = "list the best rules with --top and no --cv, or learn from fewer baskets"
            raise LimitError(Diagnostic("limit", message, Span.at(self.header.path), hint))
        bought = np.zeros((columns, rows), np.int8)
        bought[self.items.items, self.items.owners] = 1
        return self.header.with_codes(bought)
