"""Interning: constants as small integers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import compress, count, repeat

import numpy as np

from ruledsl.arrays.keys import marked
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.data.numbers import NumberArray
from ruledsl.syntax.constants import FALSE, TRUE, WHOLE_FLOATS, Constant, instant
from ruledsl.syntax.tree import ORDERINGS

TRUE_ID = 0
FALSE_ID = 1

_FEW = 4096


class Constants:
    """Numbers each constant when it is first met. `values[id]` gives it back."""

    def __init__(self) -> None:
        self.values: list[Constant] = [TRUE, FALSE]
        self._ids: dict[Constant, int] = {TRUE: TRUE_ID, FALSE: FALSE_ID}
        self._encoded: list[tuple[Sequence[Constant], Ids]] = []
        self._unhashed: list[tuple[Sequence[Constant], Ids]] = []
        self._sizes: Floats = np.empty(0)
        self._dated: Mask = np.empty(0, np.bool_)
        self._pending: Mask = np.empty(0, np.bool_)
        self._long = self._dates = self._partly = False
        self._ranks: Floats = np.empty(0)
        self._first_date = 0

    def __len__(self) -> int:
        return len(self.values)

    def __contains__(self, value: Constant) -> bool:
        return value in self._ids or bool(self._find([value])[0] >= 0)

    def id(self, value: Constant) -> int:
        if (number := self._ids.get(value)) is None:
            number = int(self._find([value])[0]) if self._unhashed else -1
            if number < 0:
                number = len(self.values)
                self.values.append(value)
            self._ids[value] = number
        return number

    def ids(self, values: Iterable[Constant]) -> Ids:
        values = values if isinstance(values, NumberArray) else list(values)
        ids = self._find(values)
        if len(rows := (ids < 0).nonzero()[0]):
            fresh = list(compress(values, (ids < 0).tolist()))
            numbers = dict(zip(dict.fromkeys(fresh), count(len(self.values)), strict=False))
            self.values += numbers
            self._ids |= numbers
            ids[rows] = np.fromiter(map(numbers.__getitem__, fresh), np.int32, len(rows))
        return ids

    def encoded(self, dictionary: Sequence[Constant], key: bool) -> Ids:
        """`ids` of a column's sorted dictionary. Many numbers or `key` texts are not hashed."""
        from ruledsl.data.cells import is_searchable, search  # only tables need it

        for known, ids in self._encoded:
            if known is dictionary:  # the columns of one table share that of their key
                return ids
        start, searched = len(self.values), key and is_searchable(dictionary)
        if searched and start < len(dictionary):
            ids, places = np.full(len(dictionary), -1, np.int32), search(dictionary, self.values)
            ids[places[places >= 0]] = (places >= 0).nonzero()[0]
        else:
            ids = self._find(dictionary)
        fresh = ids < 0
        ids[fresh] = start + np.arange(fresh.sum())
        self.values += dictionary if fresh.all() else compress(dictionary, fresh.tolist())
        if searched or isinstance(dictionary, NumberArray):
            self._unhashed.append((dictionary, ids))
        else:
            self._ids.update(zip(self.values[start:], count(start), strict=False))
        if key and len(dictionary) > _FEW:
            self._encoded.append((dictionary, ids))
        if isinstance(dictionary, NumberArray):
            self._extend_measures()
            self._record(ids, dictionary.array, np.False_)
        return ids

    def _find(self, values: Sequence[Constant]) -> Ids:
        """Each value's number, or -1."""
        ids = np.fromiter(map(self._ids.get, values, repeat(-1)), np.int32, len(values))
        for dictionary, numbers in self._unhashed:
            from ruledsl.data.cells import search

            if not (missing := ids < 0).any():
                break
            if isinstance(values, NumberArray):
                places = search(dictionary, NumberArray(values.array[missing]))
            else:
                places = search(dictionary, list(compress(values, missing.tolist())))
            ids[missing] = np.where(places < 0, -1, numbers[places])
        return ids

    def test(self, left: Ids, op: str, right: Ids) -> Mask:
        """Where `left op right` holds. Orderings hold of two numbers or two dates only."""
        if op in ORDERINGS:
            sizes = self.order(left, right)
            mask: Mask = ORDERINGS[op](sizes[left], sizes[right])
            if self._dates:
                mask[self._dated[left] != self._dated[right]] = False
        else:
            mask = left == right if op == "=" else left != right
        return mask

    def measures(self, wanted: Ids, *more: Ids) -> tuple[Floats, Mask]:
        """Each constant as a float, and whether it is a date. A date is days, and text is NaN.

        Only the constants that are passed are sure to be filled in.
        """
        self._extend_measures()
        for ids in (wanted, *more) if self._partly else ():
            if (pending := self._pending[ids]).any():
                self._measure(marked(ids[pending], len(self)).nonzero()[0])
        return self._sizes, self._dated

    def _extend_measures(self) -> None:
        """Makes room for the new constants, and measures them if they are few."""
        if (new := len(self.values) - len(self._sizes)) > 0:
            self._sizes = np.append(self._sizes, np.zeros(new))
            self._dated = np.append(self._dated, np.zeros(new, np.bool_))
            self._pending = np.append(self._pending, np.ones(new, np.bool_))
            self._partly |= new > _FEW
            if new <= _FEW:
                self._measure(np.arange(len(self.values) - new, len(self.values)))

    def _measure(self, ids: Ids) -> None:
        self._record(ids, *_measured(list(map(self.values.__getitem__, ids.tolist()))))

    def _record(self, ids: Ids, sizes: Floats, dated: Mask | np.bool_) -> None:
        self._sizes[ids], self._dated[ids], self._pending[ids] = sizes, dated, False
        self._long |= bool((abs(sizes) >= WHOLE_FLOATS).any())
        self._dates |= bool(dated.any())

    def order(self, wanted: Ids, *more: Ids) -> Floats:
        """Floats that order these numbers among themselves, and these dates. Text has NaN."""
        sizes, _ = self.measures(wanted, *more)
        return self.ranks() if self._long else sizes

    def ranks(self) -> Floats:
        """The rank of each number and then each date, and NaN for text.

        Unlike floats, ranks keep long integers apart.
        """
        if len(self._ranks) != len(self.values):
            sizes, dated = self.measures(np.arange(len(self.values)))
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
    boxed = np.array(values, object)
    texts = np.fromiter(map(isinstance, values, repeat(str)), np.bool_, len(values))
    sizes = np.full(len(values), np.nan)
    try:
        sizes[~texts] = boxed[~texts]
    except OverflowError:
        sizes[~texts] = boxed[~texts].clip(-1e308, 1e308)
    dashed = [row for row, text in enumerate(boxed[texts].tolist()) if text[4:5] == "-"]
    rows = texts.nonzero()[0][dashed]
    sizes[rows] = np.array(list(map(instant, boxed[rows])), float)
    return sizes, texts & ~np.isnan(sizes)
