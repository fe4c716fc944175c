"""Interning: constants as small integers."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count, filterfalse

import numpy as np
from numpy.typing import NDArray

from ruledsl.arrays.types import Ids, Mask
from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.tree import ORDERINGS

TRUE_ID = 0
FALSE_ID = 1


class Constants:
    """Numbers each constant when it is first met. `values[id]` gives it back."""

    def __init__(self) -> None:
        self.values: list[Constant] = [TRUE, FALSE]
        self._ids: dict[Constant, int] = {TRUE: TRUE_ID, FALSE: FALSE_ID}
        self._ranks: NDArray[np.float64] = np.empty(0)

    def __len__(self) -> int:
        return len(self.values)

    def __contains__(self, value: Constant) -> bool:
        return value in self._ids

    def id(self, value: Constant) -> int:
        number = self._ids.setdefault(value, len(self.values))
        if number == len(self.values):
            self.values.append(value)
        return number

    def ids(self, values: Iterable[Constant]) -> Ids:
        values, known = list(values), self._ids
        try:
            return np.fromiter(map(known.__getitem__, values), np.int32, len(values))
        except KeyError:
            fresh = list(filterfalse(known.__contains__, dict.fromkeys(values)))
            known.update(zip(fresh, count(len(known)), strict=False))
            self.values += fresh
            return self.ids(values)

    def test(self, left: Ids, op: str, right: Ids) -> Mask:
        """Where `left op right` holds. Orderings hold of numbers only."""
        if op in ORDERINGS:
            ranks = self.ranks()
            left, right = ranks[left], ranks[right]
        mask: Mask = ORDERINGS.get(op, np.equal if op == "=" else np.not_equal)(left, right)
        return mask

    def ranks(self) -> NDArray[np.float64]:
        """Each number's rank, and NaN for text. Unlike floats, ranks keep long integers apart."""
        if len(self._ranks) != len(self.values):
            numbers = [i for i, value in enumerate(self.values) if not isinstance(value, str)]
            numbers.sort(key=self.values.__getitem__)
            self._ranks = np.full(len(self.values), np.nan)
            self._ranks[numbers] = np.arange(len(numbers))
        return self._ranks
