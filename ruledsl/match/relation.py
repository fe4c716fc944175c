"""A relation: rows of integers, held as columns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ruledsl.arrays.keys import Index, run_starts
from ruledsl.arrays.types import Ids


class Relation:
    """Never changed, so it keeps its indexes. Without columns it has one row or none."""

    __slots__ = ("_indexes", "columns", "size")

    def __init__(self, columns: tuple[Ids, ...], size: int | None = None) -> None:
        self.columns = columns
        self.size = len(columns[0]) if size is None else size
        self._indexes: dict[tuple[int, ...], Index] = {}

    @staticmethod
    def of(rows: Sequence[Sequence[int]], width: int) -> Relation:
        cells = np.array(rows, np.int32).reshape(len(rows), width)
        return Relation(tuple(cells.T.copy()), len(rows))

    def __repr__(self) -> str:
        return f"<Relation: {self.size} rows of {len(self.columns)}>"

    def rows(self) -> list[tuple[int, ...]]:
        columns = [column.tolist() for column in self.columns]
        return list(zip(*columns, strict=True)) if columns else [()] * self.size

    def index(self, positions: tuple[int, ...]) -> Index:
        index = self._indexes.get(positions)
        if index is None:
            index = self._indexes[positions] = Index([self.columns[p] for p in positions])
        return index

    def find(self, probe: Sequence[Ids]) -> Ids:
        """For each row of the probe, a row that starts with it, or -1."""
        return self.index(tuple(range(len(probe)))).find(probe)

    def take(self, rows: Ids) -> Relation:
        """The rows with these numbers, or under this mask."""
        if rows.dtype == np.bool_:
            rows = rows.nonzero()[0]
        return Relation(tuple([column[rows] for column in self.columns]), len(rows))

    def distinct(self) -> Relation:
        if self.size < 2 or not self.columns:
            return self if self.size < 2 else Relation((), 1)
        index = Index(self.columns)
        return self.take(index.order[run_starts(index.keys[index.order])])


def concatenate(relations: Sequence[Relation]) -> Relation:
    """The rows of one or more relations of one width, repeats and all."""
    if len(relations) == 1:
        return relations[0]
    parts = zip(*(relation.columns for relation in relations), strict=True)
    return Relation(tuple(map(np.concatenate, parts)), sum(r.size for r in relations))
