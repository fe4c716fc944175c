"""Conjunctions that part the rows where a model expects too little from those where too much."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product

import numpy as np
from attrs import frozen

from ruledsl.arrays.types import Mask
from ruledsl.learning.traces.bits import Floats, Words, pack, some, unpack
from ruledsl.learning.traces.candidates.terms import (
    Body,
    Bound,
    Count,
    Feature,
    Rule,
    both_ways,
    counted,
)
from ruledsl.learning.traces.candidates.thresholds import is_cut, sharpened
from ruledsl.learning.traces.candidates.views import Menu, View
from ruledsl.learning.traces.statistics import contrast, surprise

_BEAM = 2
_DEPTH = 6
_LEVELS = 5  # expected rates that are told apart
_PAIRED_CELLS = 4_000_000


@frozen(eq=False)
class _Node:
    features: tuple[int, ...]
    words: Words
    worth: float
    cost: float


class Search:
    """Over the rows `among` of a view's sample, with a model's `expected` rate for each."""

    def __init__(self, view: View, among: Mask, expected: Floats, rules: Sequence[Rule]) -> None:
        self.view, self.among, self.rules = view, among, rules
        self.did = view.did[view.scope.chosen]
        self.expected = expected.clip(1e-7, 1 - 1e-7)
        self._strata = list(self._stratify())
        self._whole = np.sum(
            [size * np.bitwise_count(w).sum() for _, w, size in self._strata], axis=0
        )

    @property
    def menu(self) -> Menu:
        return self.view.menu

    @cached_property
    def _prices(self) -> Floats:
        prices = self.view.price + self.menu.extras
        used = {counted(feature) for rule in self.rules for feature in rule.body}
        for place, feature in enumerate(self.menu.features if self.view.counts else ()):
            if count := counted(feature):
                fresh = prices[place] - self.view.price + self.view.count_price
                prices[place] = self.view.recount if count in used else fresh
        return prices

    def _stratify(self) -> Iterator[tuple[slice, Words, Floats]]:
        """Sets of rows alike in outcome, weight and expected rate, with one row's sums."""
        scope, rates = self.view.scope, self.expected[self.among]
        odds = np.log(rates / (1 - rates))
        levels = ((odds - odds.min()) * (_LEVELS - 0.01) / max(np.ptp(odds), 1)).astype(np.int32)
        means = np.bincount(levels, rates) / np.maximum(np.bincount(levels), 1)
        keys = np.full(len(self.among), -1)
        keys[self.among] = 4 * levels + 2 * self.did[self.among]
        if scope.weights[0] != scope.weights[1]:
            keys[scope.focused :] |= 1
        for key in np.flatnonzero(np.bincount(keys[self.among])).tolist():
            words = pack(keys == key)
            used = np.flatnonzero(words)
            span = slice(used[0], used[-1] + 1)
            sums = scope.weights[key & 1] * np.array([[key >> 1 & 1], [1], [means[key >> 2]]])
            yield span, words[span], sums

    def conjunctions(self) -> list[Body]:
        """The best found for a higher rate and, in a thorough view, for a lower one."""
        if not self.menu.features:
            return []
        root = _Node((), self.view.scope.sample.everything, 0, 0)
        sums = self._sums(root)
        signs = (1, -1) if self.view.thorough else (1,)
        nodes = [node for sign in signs for node in self._climb([(root, sums)], sign)]
        return [self._sharpen([self.menu.features[f] for f in node.features]) for node in nodes]

    def _sums(self, node: _Node) -> Floats:
        """For each feature: the changes, rows and changes expected that it would leave."""
        sums = np.zeros((3, len(self.menu.features)))
        for span, words, size in self._strata:
            common = self.menu.words[:, span] & (words & node.words[span])
            sums += size * np.bitwise_count(common).sum(axis=1, dtype=np.uint32)
        return sums

    def _climb(self, beam: list[tuple[_Node, Floats]], sign: int) -> list[_Node]:
        """Adds conditions while they pay. The first need only come near to paying."""
        found: list[_Node] = []
        for _ in range(_DEPTH):
            children: dict[bytes, _Node] = {}
            for node, sums in beam:
                hits, rows, expected = sums
                excess = (hits - expected) * self._whole[1] - rows * (
                    self._whole[0] - self._whole[2]
                )
                worths = contrast(sums, self._whole) - node.cost - self._prices
                worths[sign * excess <= 0] = -np.inf
                least = node.worth if node.features else -self.view.price / 2
                for f in np.argsort(-worths, kind="stable")[: 2 * _BEAM].tolist():
                    if worths[f] > least:
                        words = node.words & self.menu.words[f]
                        cost = node.cost + self._prices[f]
                        child = _Node((*node.features, f), words, worths[f], cost)
                        children.setdefault((words & pack(self.among)).tobytes(), child)
            best = sorted(children.values(), key=lambda node: -node.worth)[:_BEAM]
            if not best:
                break
            found += best
            beam = [(node, self._sums(node)) for node in best]
        ranked = sorted(found, key=lambda node: -node.worth)
        return [node for node in dict.fromkeys(ranked[:2] + found[:1]) if node.worth > -2]

    def pairs(self) -> list[Body]:
        """Pairs of conditions that matter only together, as in an exclusive or."""
        rows = some(np.flatnonzero(self.among), 8000)
        plain = [f for f, feature in enumerate(self.menu.features) if _is_positive(feature)]
        plain = plain[: min(512, _PAIRED_CELLS // len(self.among))]
        if len(plain) < 2:
            return []
        table = unpack(self.menu.words[plain], len(self.among))[:, rows].astype(np.float32)
        table -= table.mean(axis=1, keepdims=True)
        errors = (self.did[rows] - self.expected[rows]).astype(np.float32)
        errors -= errors.mean()
        squares = table * table
        spread = (squares @ squares.T) * errors.var() + 1
        strengths = np.triu(((table * errors) @ table.T) ** 2 / spread, 1)
        pair = np.unravel_index(np.argmax(strengths), strengths.shape)
        if strengths[pair] / 2 < self.view.price:
            return []
        sides = (both_ways(self.menu.features[plain[place]]) for place in pair)
        return [tuple(cell) for cell in product(*sides)]

    def _sharpen(self, features: list[Feature]) -> Body:
        sample = self.view.scope.sample
        for place, feature in enumerate(features):
            if has_cut(feature):
                assert isinstance(feature, Bound)
                rows = self.among & sample.where(features[:place] + features[place + 1 :])
                amounts = sample.amount(feature.quantity)[rows]
                features[place] = sharpened(feature, amounts, self.did[rows], self.expected[rows])
        return tuple(features)

    @cached_property
    def ceiling(self) -> float:
        """The gain from predicting all the rows without fail."""
        return sum(
            float(surprise(size * np.bitwise_count(w).sum())[0]) for _, w, size in self._strata
        )

    def gain(self) -> float:
        """From giving all the rows a rate of their own."""
        return float(surprise(self._whole)[0])


def has_cut(feature: Feature) -> bool:
    return (
        isinstance(feature, Bound) and is_cut(feature) and not isinstance(feature.quantity, Count)
    )


def _is_positive(feature: Feature) -> bool:
    return (
        feature.op in (">=", "=") if isinstance(feature, Bound) else getattr(feature, "sign", False)
    )
