"""A partitioned table whose parts have the same codes."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from ruledsl.arrays.ragged import Ragged
from ruledsl.arrays.types import Ids
from ruledsl.data.cells import MOST_BOXED
from ruledsl.data.partitions import InMemory, Partitions
from ruledsl.data.table import Column, Table
from ruledsl.diagnostics import Diagnostic

_FEW_VALUES = 12  # so many vectorised comparisons are quicker than one histogram


@frozen(eq=False)
class Dataset:
    """A table in parts that share one dictionary for each column."""

    header: Table
    """The columns and their values, with no rows."""
    counts: tuple[Ids, ...]
    """For each column, how many rows have each of its values."""
    sizes: tuple[int, ...]
    """The number of rows in each part."""
    parts: Partitions[Table]
    """Their codes are indices in the header's values. They may lack values of their own."""
    warnings: tuple[Diagnostic, ...] = ()
    baskets: Ragged | None = None
    """In place of the parts of a sparse yes/no table, the columns that are true in each row."""

    @property
    def rows(self) -> int:
        return sum(self.sizes)

    @classmethod
    def of(cls, table: Table) -> Dataset:
        counts = tuple(map(value_counts, table.columns))
        header = table.with_codes(column.codes[:0].copy() for column in table.columns)
        return cls(header, counts, (len(table),), InMemory([table]), table.warnings)

    def sample(self, column: int, size: int) -> Table:
        """A Bernoulli sample of about `size` of the rows in which a column is known, in memory.

        It is the same however the table is partitioned.
        """
        share = size / self.counts[column].sum()
        starts = np.cumsum([0, *self.sizes[:-1]]).tolist()
        samples = self.parts.map(_sample_part, column, share, each=starts)
        return self.header.with_codes(map(np.concatenate, zip(*samples, strict=True)))


def _sample_part(part: Table, column: int, share: float, start: int) -> list[Ids]:
    # All parts share one random stream, in which each skips ahead to its first row.
    draws = np.random.Generator(np.random.PCG64(0).advance(start)).random(len(part))
    rows = np.flatnonzero((draws < share) & (part.columns[column].codes >= 0))
    return [each.codes[rows] for each in part.columns]


def value_counts(column: Column) -> Ids:
    """How many rows have each of the column's values."""
    if len(column.values) <= _FEW_VALUES:
        return np.array(
            [np.count_nonzero(column.codes == v) for v in range(len(column.values))], int
        )
    codes = column.codes.astype(np.intp) + 1
    return compact_counts(np.bincount(codes, minlength=len(column.values) + 1)[1:])


def compact_counts(counts: Ids) -> Ids:
    """The counts of a long dictionary, which are mostly 1, in the smallest signed integers."""
    if len(counts) <= MOST_BOXED:
        return counts
    return counts.astype(np.min_scalar_type(-int(counts.max()) - 1))
