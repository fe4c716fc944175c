"""The predictive learners' training set: sampled rows, and candidate conditions with costs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ruledsl.arrays.bitsets import Bits, pack, popcount, unpack
from ruledsl.arrays.keys import fingerprint
from ruledsl.arrays.types import Floats, Ids
from ruledsl.data.dataset import Dataset
from ruledsl.data.partitions import InMemory
from ruledsl.data.table import Table
from ruledsl.learning.tables.columns import FEW_NUMBERS, ColumnProfile, TableProfile, most_values
from ruledsl.learning.tables.conditions import Body, ColumnCondition, condition_bits, quantile_cuts
from ruledsl.learning.tables.counting import Conjunctions, SupportCounter
from ruledsl.learning.tables.value_sets import value_sets
from ruledsl.learning.tables.weights import repeated

_RARE_CLASS_ROWS = 500  # a sample grows to hold this many of each class,
_LARGEST_SAMPLE = 10  # up to this many times its size
_SAMPLE_CELLS = 50_000_000
_FEW_ROWS = 100
_CUTS = 24  # candidate thresholds for a column; those of a chosen rule are then refined
_MOST_CUTS = 128  # many classes get more thresholds, up to this number
_MOST_NEGATED = 64  # only a column's commonest values get a `!=` condition
_ROWS_PER_NUMBER = 1000  # with this many rows for each, numbers are tested singly too
_COARSE_VALUES = 6  # a categorical column with more values has no coarse items


def training_rows(data: Dataset, profile: TableProfile, size: int, balanced: bool = False) -> Table:
    """About `size` rows whose class is known, or all of them, each repeated by its weight.

    If `balanced`, it is a case-control sample, which thins only the common classes. Otherwise it
    grows if a class is rare.
    """
    target, weights = profile.target, profile.weights
    assert target is not None
    most = min(_LARGEST_SAMPLE * size, _SAMPLE_CELLS // len(data.header.columns))
    if not balanced:
        rarest = target.counts[target.counts > 0].min() / target.counts.sum()
        size = min(max(size, int(_RARE_CLASS_ROWS / rarest)), most)
    sample = data.sample(target.column, most if balanced or weights else size)
    if not (balanced or weights):
        return sample
    classes, times = profile.outcomes(sample)
    times = times * (weights.efficiency if weights else 1)
    sizes = np.maximum(np.bincount(classes, times), 1e-300)
    if not balanced:
        return repeated(sample, times * min(1, size / sizes.sum()))
    # The cap on a class's rows at which all the classes sum to `size`.
    ascending = np.sort(sizes)
    cap = ((size - ascending.cumsum() + ascending) / np.arange(len(sizes), 0, -1)).max()
    return repeated(sample, times * np.minimum(1, cap / sizes)[classes])


class Refinements(NamedTuple):
    """The items that a beam search may add to a rule, as indices of bitsets, grouped by slot."""

    items: Ids
    slots: Ids
    """A column's thresholds in one direction share a slot, and only the best enters the beam."""
    keys: Ids
    """Fingerprints. Of the bodies whose keys have the same sum, only the best enters the beam."""


class TrainingSet:
    """Rows whose class is known. Bitsets 0 and 1 are scratch space for `count_refinements`."""

    def __init__(
        self,
        table: Table,
        inputs: Sequence[ColumnProfile],
        target: ColumnProfile,
        counter: SupportCounter,
        balanced: bool = False,
    ) -> None:
        """If `balanced`, thresholds are quantiles in which every class weighs the same."""
        self.table, self.size = table, len(table)
        self.counter = counter
        self.cost_scale = min(1, self.size / _FEW_ROWS) ** 0.5
        """Scales model costs down for a tiny table, which could otherwise afford no rule."""
        self.features = {feature.column: feature for feature in inputs}
        self.classes = condition_bits(
            table, [target.equals(code) for code in range(len(target.values))]
        )
        self.class_sizes = popcount(self.classes)
        self.default = target.commonest
        self.all_rows = pack(np.ones(self.size, np.bool_))

        classes = table.columns[target.column].codes
        weights = (self.size / np.maximum(self.class_sizes, 1))[classes] if balanced else None
        candidates = {f.column: self._candidate_items(f, weights) for f in inputs}
        self._item_costs = {c: math.log2(max(2, len(items))) for c, items in candidates.items()}
        # A few items for each column, so that all combinations of columns can be tried.
        self.coarse = {column: _coarse(items) for column, items in candidates.items()}
        self._set_costs: dict[ColumnCondition, float] = {}
        for feature in inputs:
            sets = value_sets(feature, table.columns[feature.column].codes, classes)
            candidates[feature.column] += sets
            self._set_costs |= sets
        self.items = [target.known()] * 2 + [
            item for items in candidates.values() for item in items
        ]
        self.bits = condition_bits(table, self.items)
        self._bits = dict(zip(self.items[2:], self.bits[2:], strict=True))
        self._indices = {item: index for index, item in enumerate(self.items)}
        self.item_costs = np.array([0, 0, *map(self._item_cost, self.items[2:])])
        self.refinements = self._refinements(self.items[2:], by_column=False)
        self.coarse_refinements = self._refinements(
            list(chain(*self.coarse.values())), by_column=True
        )

    def _candidate_items(
        self, feature: ColumnProfile, weights: Floats | None
    ) -> list[ColumnCondition]:
        codes = self.table.columns[feature.column].codes.astype(np.intp) + 1
        counts = np.bincount(codes, weights, len(feature.values) + 1)
        blanks, counts = counts[0], counts[1:]
        most = min(max(_CUTS, 2 * len(self.classes)), _MOST_CUTS)
        cuts = [feature.around(cut) for cut in quantile_cuts(counts[: feature.numbers], most)]
        # A few numbers may be category codes, so they get `=` too. Thresholds cover the two ends.
        few = max(FEW_NUMBERS, min(_MOST_NEGATED, self.size // _ROWS_PER_NUMBER))
        inner = range(1, feature.numbers - 1) if feature.numbers <= few else ()
        named = [
            code for code in (*inner, *feature.categories(most_values(self.size))) if counts[code]
        ]
        common = sorted(named, key=lambda code: -counts[code])[:_MOST_NEGATED]
        # `!=` passes a blank only where a `var` line lists it, and numbers get no such line.
        negatable = len(feature.values) > 2 and feature.numbers <= FEW_NUMBERS * (
            not feature.has_blanks
        )
        negatable &= feature.declarable or not feature.has_blanks
        negated = sorted(common) if negatable else []
        return [
            *(under for under, _ in cuts),
            *(over for _, over in cuts),
            *(feature.equals(code) for code in named),
            *([feature.blank()] if blanks else []),
            *(feature.equals(code, negated=True) for code in negated),
        ]

    def _refinements(self, items: Sequence[ColumnCondition], by_column: bool) -> Refinements:
        kinds = [(item.column, item.low > 0) if item.threshold else item for item in items]
        numbers: dict[object, int] = {}
        slots = np.array([numbers.setdefault(kind, len(numbers)) for kind in kinds], np.int64)
        labels = np.array([item.column for item in items], np.int64) if by_column else slots
        return Refinements(
            np.array([self._indices[item] for item in items], np.int64), slots, fingerprint(labels)
        )

    def model_cost(self, body: Body) -> float:
        """The bits needed to encode a body: which columns it reads, and one item of each."""
        return self.column_cost(len(body)) + sum(map(self._item_cost, body))

    def _item_cost(self, item: ColumnCondition) -> float:
        if item.members:
            return self._set_costs[item]
        # A `!=` costs one more bit: it drops few rows, so a chain of them overfits easily.
        return self._item_costs[item.column] + item.negated

    def column_cost(self, columns: int) -> float:
        """The bits needed to encode a subset of this many columns."""
        return math.log2(math.comb(max(len(self.features), columns), columns))

    def covered(self, body: Iterable[ColumnCondition]) -> Bits:
        """The rows in which all the conditions hold."""
        rows = self.all_rows
        for item in body:
            if item not in self._bits:
                self._bits[item] = condition_bits(self.table, [item])[0]
            rows = rows & self._bits[item]
        return rows

    def indicators(self, sets: Bits) -> NDArray[np.float32]:
        """Sets of rows as 0s and 1s."""
        return unpack(sets, self.size).astype(np.float32)

    def count_refinements(
        self, prefixes: Ids, extensions: Ids, positives: Bits, negatives: Bits
    ) -> Ids:
        """For each prefix with each extension, the positives and the negatives that it covers."""
        self.bits[0], self.bits[1] = positives, negatives
        masks, sizes = np.tile([0, 1], (len(prefixes), 1)), np.full(len(prefixes), len(extensions))
        conjunctions = Conjunctions(prefixes, masks, sizes, np.tile(extensions, len(prefixes)))
        counts = self.counter.count(InMemory([self.bits]), self.size, conjunctions)
        return counts.reshape(2, len(prefixes), len(extensions))

    def histogram(self, column: int, rows: Bits) -> NDArray[np.intp]:
        """How many of these rows have each of the column's numbers."""
        codes = self.table.columns[column].codes[unpack(rows, self.size)]
        numbers = self.features[column].numbers
        return np.bincount(codes[codes >= 0], minlength=numbers)[:numbers]


def _coarse(items: list[ColumnCondition]) -> list[ColumnCondition]:
    """A few of one column's items: its values if they are few, or else the split at its median."""
    if thresholds := [item for item in items if item.threshold]:
        cuts = len(thresholds) // 2
        if cuts > 2:
            return [thresholds[cuts // 2], thresholds[cuts + cuts // 2]]
        return [
            thresholds[0],
            thresholds[-1],
            *(i for i in items if not (i.threshold or i.negated or i.blank)),
        ]
    values = [item for item in items if not (item.negated or item.blank)]
    return values if len(values) <= _COARSE_VALUES else []
