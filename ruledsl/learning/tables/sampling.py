"""Some of a table's rows, in memory: the same ones however the table is cut into parts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from attrs import evolve
from numpy.typing import NDArray

from ruledsl.data.partitions import Dataset
from ruledsl.data.table import Table

Codes = NDArray[np.signedinteger]


def sample(data: Dataset, target: int, size: int) -> Table:
    """About `size` of the rows in which the target column is known, or all if there are no more."""
    share = size / data.counts[target].sum()
    starts = np.cumsum([0, *data.sizes[:-1]]).tolist()
    pieces = data.parts.map(_draw, target, share, each=starts)
    return _with_codes(data.header, [np.concatenate(codes) for codes in zip(*pieces, strict=True)])


def take(table: Table, rows: NDArray[np.bool_]) -> Table:
    return _with_codes(table, [column.codes[rows] for column in table.columns])


def _with_codes(table: Table, codes: Sequence[Codes]) -> Table:
    pairs = zip(table.columns, codes, strict=True)
    return evolve(table, columns=tuple(evolve(column, codes=own) for column, own in pairs))


def _draw(part: Table, target: int, share: float, start: int) -> list[Codes]:
    # A row's lot is its own place in one random stream, which each part skips ahead in.
    lots = np.random.Generator(np.random.PCG64(0).advance(start)).random(len(part))
    rows = np.flatnonzero((lots < share) & (part.columns[target].codes >= 0))
    return [column.codes[rows] for column in part.columns]
