"""A columnar table in memory, with dictionary-encoded columns."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from attrs import evolve, frozen

from ruledsl.diagnostics import Diagnostic
from ruledsl.syntax.constants import Constant

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

UNKNOWN = -1

Values = Sequence[Constant]
"""A column's dictionary: a tuple, or if it is long, a `NumberArray` or pages on disk."""

_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?: [0-9:.]+)?")


@frozen(eq=False, repr=False)
class Column:
    """Row `i` holds `values[codes[i]]`, or nothing known if its code is UNKNOWN."""

    name: str
    values: Values
    codes: NDArray[np.signedinteger]

    @property
    def dates(self) -> bool:
        """Whether its values, but for a last `?`, are ISO dates. They then sort in time order."""
        values = self.values[:-1] if "?" in self.values[-1:] else self.values
        return bool(values) and all(isinstance(v, str) and _ISO_DATE.fullmatch(v) for v in values)

    def select(self, rows: NDArray[Any]) -> Column:
        """The rows that a mask or an array of indices picks."""
        return evolve(self, codes=self.codes[rows])


@frozen(eq=False, repr=False)
class Table:
    columns: tuple[Column, ...]
    path: str = ""
    warnings: tuple[Diagnostic, ...] = ()
    """The reader's notes."""

    def __len__(self) -> int:
        return len(self.columns[0].codes) if self.columns else 0

    def select(self, rows: NDArray[Any]) -> Table:
        """The rows that a mask or an array of indices picks."""
        return self.with_codes(column.codes[rows] for column in self.columns)

    def with_codes(self, codes: Iterable[NDArray[np.signedinteger]]) -> Table:
        """The same columns and dictionaries, with other rows."""
        pairs = zip(self.columns, codes, strict=True)
        return evolve(self, columns=tuple(evolve(column, codes=new) for column, new in pairs))
