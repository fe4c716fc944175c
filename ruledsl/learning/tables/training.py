"""The rows that a predictive rule set is chosen on, as bitsets."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ruledsl.data.table import Table
from ruledsl.learning.tables.bitsets import Bits, Ints, Question, count, pack, tally, unpack
from ruledsl.learning.tables.columns import FEW_NUMBERS, Feature, Item, item_bits, most_values
from ruledsl.learning.tables.conditions import spread_cuts

DISCOUNT = 0.65
"""Many bodies cover much the same rows, so a rule pays only this share of its bits."""
_FEW_ROWS = 100  # a table with fewer could pay for no rule at all, so its prices are lower
_CUTS = 24  # thresholds of a column to search with; the chosen ones are then placed exactly
_MOST_CUTS = 128  # with many classes
_MOST_NEGATED = 64  # of a column's values
_COARSE_VALUES = 6

Body = tuple[Item, ...]
"""Conditions, sorted."""


class Menu(NamedTuple):
    """Items to search with, by their bitsets' indices. Those of one slot are neighbours."""

    items: Ints
    slots: Ints
    """Of the thresholds in one direction on one column, a search follows only the best."""
    keys: Ints
    """A search follows only the best of the bodies whose items have the same keys."""


class Examples:
    """Rows whose class is known. The first two bitsets are the two sides of the last question."""

    def __init__(self, table: Table, inputs: Sequence[Feature], target: Feature) -> None:
        self.table, self.size = table, len(table)
        self.leniency = min(1, self.size / _FEW_ROWS) ** 0.5
        self.features = {feature.column: feature for feature in inputs}
        self.classes = item_bits(table, [target.equals(code) for code in range(len(target.values))])
        self.class_sizes = count(self.classes)
        self.default = target.commonest
        self.everything = pack(np.ones(self.size, np.bool_))

        offered = {feature.column: self._offer(feature) for feature in inputs}
        self.items = [target.known()] * 2 + [item for own in offered.values() for item in own]
        self.bits = item_bits(table, self.items)
        self._bits = dict(zip(self.items[2:], self.bits[2:], strict=True))
        self._places = {item: place for place, item in enumerate(self.items)}
        self._prices = {c: math.log2(max(2, len(own))) for c, own in offered.items()}
        self.prices = np.array([0, 0, *map(self._price, self.items[2:])])
        self.menu = self._menu(self.items[2:], by_column=False)
        # A few items for each column, to try every combination of columns with.
        self.coarse = {column: _coarse(own) for column, own in offered.items()}
        self.coarse_menu = self._menu(list(chain(*self.coarse.values())), by_column=True)

    def _offer(self, feature: Feature) -> list[Item]:
        codes = self.table.columns[feature.column].codes
        counts = np.bincount(codes[codes >= 0], minlength=len(feature.values))
        most = min(max(_CUTS, 2 * len(self.classes)), _MOST_CUTS)
        cuts = [feature.around(cut) for cut in spread_cuts(counts[: feature.numbers], most)]
        # A few numbers may be codes. Thresholds already single out the least and the greatest.
        inner = range(1, feature.numbers - 1) if feature.numbers <= FEW_NUMBERS else ()
        named = [
            code for code in (*inner, *feature.categories(most_values(self.size))) if counts[code]
        ]
        common = sorted(named, key=lambda code: -counts[code])[:_MOST_NEGATED]
        negated = sorted(common) if len(feature.values) > 2 else []
        return [
            *(under for under, _ in cuts),
            *(over for _, over in cuts),
            *(feature.equals(code) for code in named),
            *(feature.equals(code, negated=True) for code in negated),
        ]

    def _menu(self, items: Sequence[Item], by_column: bool) -> Menu:
        kinds = [(item.column, item.low > 0) if item.threshold else item for item in items]
        numbers: dict[object, int] = {}
        slots = np.array([numbers.setdefault(kind, len(numbers)) for kind in kinds], np.int64)
        labels = np.array([item.column for item in items], np.int64) if by_column else slots
        keys = np.random.default_rng(0).integers(1 << 56, size=labels.max(initial=0) + 1)
        return Menu(np.array([self._places[item] for item in items], np.int64), slots, keys[labels])

    def price(self, body: Body) -> float:
        """The bits that it takes to name these conditions' columns, and an item of each."""
        return self.naming(len(body)) + sum(map(self._price, body))

    def _price(self, item: Item) -> float:
        # A `!=` drops few rows, so a chain of them can pick out rows by chance.
        return self._prices[item.column] + item.negated

    def naming(self, columns: int) -> float:
        """The bits that it takes to name this many columns."""
        return math.log2(math.comb(max(len(self.features), columns), columns))

    def passing(self, body: Iterable[Item]) -> Bits:
        rows = self.everything
        for item in body:
            if item not in self._bits:
                self._bits[item] = item_bits(self.table, [item])[0]
            rows = rows & self._bits[item]
        return rows

    def extensions(self, stems: Ints, extras: Ints, wanted: Bits, unwanted: Bits) -> Ints:
        """Of each stem with each extra: the wanted rows that it covers, and the unwanted."""
        self.bits[0], self.bits[1] = wanted, unwanted
        sides, sizes = np.tile([0, 1], (len(stems), 1)), np.full(len(stems), len(extras))
        counts = tally(self.bits, Question(stems, sides, sizes, np.tile(extras, len(stems))))
        return counts.reshape(2, len(stems), len(extras))

    def histogram(self, column: int, rows: Bits) -> NDArray[np.intp]:
        """How many of these rows have each of the column's numbers."""
        codes = self.table.columns[column].codes[unpack(rows, self.size)]
        numbers = self.features[column].numbers
        return np.bincount(codes[codes >= 0], minlength=numbers)[:numbers]


def _coarse(items: list[Item]) -> list[Item]:
    """Of one column's items: its values if they are few, or else its median."""
    if thresholds := [item for item in items if item.threshold]:
        cuts = len(thresholds) // 2
        if cuts > 2:
            return [thresholds[cuts // 2], thresholds[cuts + cuts // 2]]
        return [
            thresholds[0],
            thresholds[-1],
            *(i for i in items if not (i.threshold or i.negated)),
        ]
    values = [item for item in items if not item.negated]
    return values if len(values) <= _COARSE_VALUES else []
