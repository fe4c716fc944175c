"""A columnar table in memory, with dictionary-encoded columns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from attrs import evolve, frozen

from ruledsl.syntax.constants import Constant

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

UNKNOWN = -1


@frozen(eq=False)
class Column:
    """Row `i` holds `values[codes[i]]`, or nothing known if its code is UNKNOWN."""

    name: str
    values: tuple[Constant, ...]
    codes: NDArray[np.signedinteger]

    def select(self, rows: NDArray[Any]) -> Column:
        """The rows that a mask or an array of indices picks."""
        return evolve(self, codes=self.codes[rows])


@frozen(eq=False)
class Table:
    columns: tuple[Column, ...]
    path: str = ""

    def __len__(self) -> int:
        return len(self.columns[0].codes) if self.columns else 0

    def select(self, rows: NDArray[Any]) -> Table:
        """The rows that a mask or an array of indices picks."""
        return self.with_codes(column.codes[rows] for column in self.columns)

    def with_codes(self, codes: Iterable[NDArray[np.signedinteger]]) -> Table:
        """The same columns and dictionaries, with other rows."""
        pairs = zip(self.columns, codes, strict=True)
        return evolve(self, columns=tuple(evolve(column, codes=new) for column, new in pairs))
