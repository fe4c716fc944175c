"""A table in memory: every column is dictionary-coded."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import frozen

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


@frozen(eq=False)
class Table:
    columns: tuple[Column, ...]
    path: str = ""

    def __len__(self) -> int:
        return len(self.columns[0].codes) if self.columns else 0
