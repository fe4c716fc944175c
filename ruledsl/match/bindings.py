"""The bindings of logical variables, a row for each instance."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ruledsl.arrays.keys import Index
from ruledsl.arrays.types import Ids
from ruledsl.match.constants import Constants
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Term, Var

WORLD = "#world"
"""The column of worlds. No logical variable's name holds a `#`."""

Slot = str | int
"""A logical variable's name, or a constant's number."""


class Bindings:
    __slots__ = ("_indexes", "columns", "constants", "size")

    def __init__(self, columns: dict[str, Ids], size: int, constants: Constants) -> None:
        self.columns = columns
        self.size = size
        self.constants = constants
        self._indexes: dict[tuple[Slot, ...], Index] | None = None

    def __repr__(self) -> str:
        return f"<Bindings: {self.size} rows of {', '.join(self.columns)}>"

    @property
    def world(self) -> Ids:
        return self.columns[WORLD]

    def __getitem__(self, term: Term) -> Ids:
        return self.slot(term.name if isinstance(term, Var) else self.constants.id(term))

    def of(self, terms: Iterable[Term]) -> tuple[Ids, ...]:
        return tuple([self[term] for term in terms])

    def slot(self, slot: Slot) -> Ids:
        if isinstance(slot, str):
            return self.columns[slot]
        column = np.empty(self.size, np.int32)
        column.fill(slot)
        return column

    def index(self, slots: tuple[Slot, ...]) -> Index:
        """An index on these columns, made once."""
        self._indexes = self._indexes or {}
        if slots not in self._indexes:
            self._indexes[slots] = Index([self.slot(slot) for slot in slots])
        return self._indexes[slots]

    def take(self, rows: Ids) -> Bindings:
        """The rows with these numbers, or under this mask."""
        if rows.dtype == np.bool_:
            rows = rows.nonzero()[0]
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Bindings(columns, len(rows), self.constants)

    def substitution(self, row: int) -> dict[Var, Constant]:
        values = self.constants.values
        return {Var(n): values[ids[row]] for n, ids in self.columns.items() if "#" not in n}
