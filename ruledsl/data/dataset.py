"""A partitioned table, and the dictionary unification that gives its parts the same codes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from decimal import ROUND_FLOOR, Context, Decimal
from itertools import pairwise

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from ruledsl.arrays.types import Floats, Ids
from ruledsl.data.cells import in_order, recode, renumbered
from ruledsl.data.numbers import NumberArray
from ruledsl.data.partitions import InMemory, Partitions
from ruledsl.data.table import UNKNOWN, Column, Table
from ruledsl.diagnostics import Diagnostic, Span
from ruledsl.syntax.constants import Constant, constant

MOST_VALUES = 3_000_000
"""The most distinct values, over all columns, that shared dictionaries hold exactly."""
GRID = 20_000
"""Past that limit, a column with more values than this is quantised to this many."""

_HUGE = 1e299

Values = Sequence[Constant]


@frozen(eq=False)
class Dataset:
    """A table in parts that share one dictionary for each column."""

    header: Table
    """The columns and their values, with no rows."""
    counts: tuple[NDArray[np.int64], ...]
    """For each column, how many rows have each of its values."""
    sizes: tuple[int, ...]
    """The number of rows in each part."""
    parts: Partitions[Table]
    warnings: tuple[Diagnostic, ...] = ()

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


def value_counts(column: Column) -> NDArray[np.int64]:
    return np.bincount(column.codes.astype(np.intp) + 1, minlength=len(column.values) + 1)[1:]


def unify_dictionaries(tables: Partitions[Table], path: str) -> Dataset:
    """Recodes tables that have the same columns, in the same order, to shared dictionaries."""
    values, quantised, notes = _unified_dictionaries(tables)
    header = Table(tuple(renumbered(n, v, [], np.zeros(0, int)) for n, v in values.items()), path)
    parts = tables.keep(_recoded, header, quantised)
    sizes, counts = [], [np.zeros(len(column.values), np.int64) for column in header.columns]
    for length, more in parts.map(_counts):
        sizes.append(length)
        counts = [total + part for total, part in zip(counts, more, strict=True)]
    warnings = notes + tuple(
        _warning(column, path) for column in header.columns if column.name in quantised
    )
    return Dataset(header, tuple(counts), tuple(sizes), parts, warnings)


def _unified_dictionaries(
    tables: Partitions[Table],
) -> tuple[dict[str, list[Constant]], frozenset[str], tuple[Diagnostic, ...]]:
    """Each column's dictionary, the columns that had too many values, and the parts' warnings."""
    seen: dict[str, set[Constant]] = {}
    grids: dict[str, Floats] = {}
    notes: dict[str, Diagnostic] = {}
    for part, warnings in tables.map(_values):
        notes = {warning.message: warning for warning in warnings} | notes
        for name, values in part.items():
            if name in grids:
                grids[name] = _grid(np.append(grids[name], _floats(values)))
                continue
            seen.setdefault(name, set()).update(values)
            if grids or sum(map(len, seen.values())) > MOST_VALUES:
                for crowded in [other for other in seen if len(seen[other]) > GRID]:
                    grids[crowded], seen[crowded] = _grid(_floats(seen[crowded])), set()
    seen |= {name: _shortened(grid) for name, grid in grids.items()}
    dictionaries = {name: in_order(values) for name, values in seen.items()}
    return dictionaries, frozenset(grids), tuple(notes.values())


def _floats(values: Iterable[Constant]) -> Floats:
    """The values as floats, with NaN for a text or a huge number."""
    if isinstance(values, NumberArray):
        return values.array
    return np.array([np.nan if isinstance(v, str) or abs(v) >= _HUGE else v for v in values], float)


def _grid(floats: Floats) -> Floats:
    """The least number and a bottom-k hash sample of the rest, the same for any partitioning."""
    numbers = np.unique(floats[~np.isnan(floats)] + 0.0)  # adding 0 turns -0.0 into 0.0
    bits = numbers[1:].view(np.uint64)
    scrambled = (bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return np.append(numbers[:1], numbers[1:][np.argsort(scrambled)[: GRID - 1]])


def _shortened(grid: Floats) -> set[Constant]:
    """Each number rounded down to the fewest digits that keep it above its predecessor."""
    short: set[Constant] = set()
    roundings = [Context(digits, ROUND_FLOOR) for digits in range(1, 18)]
    for below, number in pairwise([-math.inf, *np.sort(grid).tolist()]):
        exact = Decimal(repr(number))
        floors = (rounding.plus(exact) for rounding in roundings)
        short.add(constant(str(next(floor for floor in floors if float(floor) > below))))
    return short


def _values(table: Table) -> tuple[dict[str, Values], tuple[Diagnostic, ...]]:
    return {column.name: column.values for column in table.columns}, table.warnings


def _recoded(table: Table, header: Table, quantised: frozenset[str]) -> Table:
    columns = (
        (_quantised if column.name in quantised else recode)(column, shared_column.values)
        for column, shared_column in zip(table.columns, header.columns, strict=True)
    )
    return Table(tuple(columns), table.path)


def _quantised(column: Column, values: Sequence[Constant]) -> Column:
    """The column's numbers rounded down to `values`. Its texts become unknown."""
    numbers = _floats(column.values)
    places = np.searchsorted(np.array(values, float), numbers, side="right") - 1
    return renumbered(
        column.name, values, np.where(np.isnan(numbers), UNKNOWN, places), column.codes
    )


def _counts(table: Table) -> tuple[int, list[np.ndarray]]:
    return len(table), list(map(value_counts, table.columns))


def _warning(column: Column, path: str) -> Diagnostic:
    fate = f"its numbers are rounded down to {len(column.values):,} of them"
    message = f"column {column.name} has too many values to hold: "
    message += fate if column.values else "it is read as unknown"
    return Diagnostic("many-values", message, Span.at(path), severity="warning")
