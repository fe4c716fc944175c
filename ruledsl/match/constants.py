"""Interning: constants as small integers."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count, filterfalse, repeat

import numpy as np

from ruledsl.arrays.types import EMPTY, Floats, Ids, Mask
from ruledsl.syntax.constants import FALSE, TRUE, WHOLE_FLOATS, Constant, instant
from ruledsl.syntax.tree import ORDERINGS

TRUE_ID = 0
FALSE_ID = 1


class Constants:
    """Numbers each constant when it is first met. `values[id]` gives it back."""

    def __init__(self) -> None:
        self.values: list[Constant] = [TRUE, FALSE]
        self._ids: dict[Constant, int] = {TRUE: TRUE_ID, FALSE: FALSE_ID}
        self._dictionary: tuple[tuple[Constant, ...], Ids] = (), EMPTY
        self._sizes: Floats = np.empty(0)
        self._dated: Mask = np.empty(0, np.bool_)
        self._long = self._dates = False
        self._ranks: Floats = np.empty(0)
        self._first_date = 0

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

    def encoded(self, dictionary: tuple[Constant, ...]) -> Ids:
        """`ids` of a column's dictionary. The columns of one table share that of their key."""
        if dictionary is not self._dictionary[0]:
            self._dictionary = dictionary, self.ids(dictionary)
        return self._dictionary[1]

    def test(self, left: Ids, op: str, right: Ids) -> Mask:
        """Where `left op right` holds. Orderings hold of two numbers or two dates only."""
        if op in ORDERINGS:
            sizes = self.order()
            mask: Mask = ORDERINGS[op](sizes[left], sizes[right])
            if self._dates:
                mask[self._dated[left] != self._dated[right]] = False
        else:
            mask = left == right if op == "=" else left != right
        return mask

    def measures(self) -> tuple[Floats, Mask]:
        """Each constant as a float, and whether it is a date. A date is days, and text is NaN."""
        if fresh := self.values[len(self._sizes) :]:
            sizes, dated = _measured(fresh)
            self._sizes, self._dated = np.append(self._sizes, sizes), np.append(self._dated, dated)
            self._long |= bool((abs(sizes) >= WHOLE_FLOATS).any())
            self._dates |= bool(dated.any())
        return self._sizes, self._dated

    def order(self) -> Floats:
        """Floats that order the numbers among themselves, and the dates. Text has NaN."""
        sizes, _ = self.measures()
        return self.ranks() if self._long else sizes

    def ranks(self) -> Floats:
        """The rank of each number and then each date, and NaN for text.

        Unlike floats, ranks keep long integers apart.
        """
        if len(self._ranks) != len(self.values):
            sizes, dated = self.measures()
            numbers = (~np.isnan(sizes) & ~dated).nonzero()[0]
            order = (
                sorted(numbers.tolist(), key=self.values.__getitem__)
                if self._long
                else numbers[sizes[numbers].argsort()]
            )
            self._ranks = np.full(len(sizes), np.nan)
            self._ranks[order] = np.arange(len(numbers))
            self._ranks[dated] = len(numbers) + np.unique(sizes[dated], return_inverse=True)[1]
            self._first_date = len(numbers)
        return self._ranks

    def comparable(self, ids: Ids) -> tuple[Floats, Floats]:
        """The least and greatest rank of what can be ordered against each constant."""
        dated = self.ranks()[ids] >= self._first_date
        return (
            np.where(dated, self._first_date, -np.inf),
            np.where(dated, np.inf, self._first_date - 0.5),
        )


def _measured(values: list[Constant]) -> tuple[Floats, Mask]:
    held = np.array(values, object)
    texts = np.fromiter(map(isinstance, values, repeat(str)), np.bool_, len(values))
    sizes = np.full(len(values), np.nan)
    try:
        sizes[~texts] = held[~texts]
    except OverflowError:
        sizes[~texts] = held[~texts].clip(-1e308, 1e308)
    dashed = [row for row, text in enumerate(held[texts].tolist()) if text[4:5] == "-"]
    rows = texts.nonzero()[0][dashed]
    sizes[rows] = np.array(list(map(instant, held[rows])), float)
    return sizes, texts & ~np.isnan(sizes)
