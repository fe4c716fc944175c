"""Beam search for conjunctions that explain a model's residuals (subgroup discovery)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.bitsets import Bits, pack, popcount, unpack
from ruledsl.arrays.types import Floats, Mask
from ruledsl.learning.traces.relational.candidates import Candidate
from ruledsl.learning.traces.relational.enumeration import threshold_between
from ruledsl.learning.traces.relational.features import (
    Body,
    Feature,
    NumericTest,
    count_in,
    is_positive,
    with_opposite,
)
from ruledsl.learning.traces.relational.rows import subsample
from ruledsl.learning.traces.search.space import HeadView
from ruledsl.learning.traces.settings import MAX_CONDITIONS
from ruledsl.learning.traces.statistics import log_likelihood_ratio, split_gain

_BEAM_WIDTH = 2
_RATE_BINS = 5  # expected rates are binned, so that sums need only popcounts
_MIN_RATE = 1e-7  # keeps log-odds finite
# The search for pairs multiplies a matrix of rows and features by itself.
_PAIR_ROWS = 8000
_PAIR_FEATURES = 512
_PAIR_CELLS = 4_000_000


@frozen(eq=False)
class _BeamEntry:
    features: tuple[int, ...]
    """Places in the pool."""
    words: Bits
    gain: float
    """In log-likelihood, less the cost."""
    cost: float


class ConditionSearch:
    """Searches the rows `among` of a view's sample, given the rate that `rules` expect in each."""

    def __init__(
        self, view: HeadView, among: Mask, expected: Floats, rules: Sequence[Candidate]
    ) -> None:
        self.view, self._among, self._rules = view, among, rules
        self._happened = view.happened[view.scope.sampled]
        self._expected = expected.clip(_MIN_RATE, 1 - _MIN_RATE)
        self._strata = list(self._stratify())
        self._totals = [unit * popcount(words) for _, words, unit in self._strata]
        self._whole = np.sum(self._totals, axis=0)

    @cached_property
    def gain(self) -> float:
        """From fitting one rate to all the rows."""
        return float(log_likelihood_ratio(self._whole)[0])

    @cached_property
    def upper_bound(self) -> float:
        """The gain from predicting every row exactly."""
        return sum(float(log_likelihood_ratio(total)[0]) for total in self._totals)

    def conjunctions(self) -> list[Body]:
        """The best ones for a higher rate and, in a thorough view, for a lower one."""
        features = self.view.pool.features
        if not features:
            return []
        root = _BeamEntry((), self.view.scope.sample.everything, 0, 0)
        beam = [(root, self._sums(root))]
        signs = (1, -1) if self.view.thorough else (1,)
        entries = [entry for sign in signs for entry in self._beam_search(beam, sign)]
        return [self._with_best_thresholds([features[f] for f in e.features]) for e in entries]

    def pairs(self) -> list[Body]:
        """The four sign combinations of the two features that interact most, as in an XOR."""
        pool, size = self.view.pool, len(self._among)
        rows = subsample(np.flatnonzero(self._among), _PAIR_ROWS)
        positive = [f for f, feature in enumerate(pool.features) if is_positive(feature)]
        positive = positive[: min(_PAIR_FEATURES, _PAIR_CELLS // size)]
        among = pack(self._among)
        splits = {(pool.words[f] & among).tobytes(): f for f in reversed(positive)}
        constant = among.tobytes(), bytes(among.nbytes)
        positive = sorted(f for split, f in splits.items() if split not in constant)
        if len(positive) < 2:
            return []
        table = unpack(pool.words[positive], size)[:, rows].astype(np.float32)
        table -= table.mean(axis=1, keepdims=True)
        residuals = (self._happened[rows] - self._expected[rows]).astype(np.float32)
        residuals -= residuals.mean()
        squares = table * table
        variances = (squares @ squares.T) * residuals.var() + 1
        # The score test of each product: half its chi-square approximates the gain.
        gains = np.triu(((table * residuals) @ table.T) ** 2 / variances, 1) / 2
        pair = np.unravel_index(np.argmax(gains), gains.shape)
        if gains[pair] < self.view.prices.plain:
            return []
        return list(product(*(with_opposite(pool.features[positive[place]]) for place in pair)))

    def _stratify(self) -> Iterator[tuple[slice, Bits, Floats]]:
        """The sets of rows alike in outcome, weight and binned rate, each with one row's sums."""
        scope, among = self.view.scope, self._among
        rates = self._expected[among]
        odds = np.log(rates / (1 - rates))
        top = _RATE_BINS - 0.01  # the highest rate stays inside the last bin
        bins = ((odds - odds.min()) * top / max(np.ptp(odds), 1)).astype(np.int32)
        means = np.bincount(bins, rates) / np.maximum(np.bincount(bins), 1)
        keys = np.full(len(among), -1)
        keys[among] = bins << 2 | self._happened[among] << 1
        if scope.weights[0] != scope.weights[1]:
            keys[scope.changes :] |= 1
        for key in np.flatnonzero(np.bincount(keys[among])).tolist():
            words = pack(keys == key)
            used = np.flatnonzero(words)
            span = slice(used[0], used[-1] + 1)
            unit = scope.weights[key & 1] * np.array([[key >> 1 & 1], [1], [means[key >> 2]]])
            yield span, words[span], unit

    def _sums(self, entry: _BeamEntry) -> Floats:
        """For each feature added to the entry: the changes, rows and changes expected."""
        pool = self.view.pool
        sums = np.zeros((3, len(pool.features)))
        for span, words, unit in self._strata:
            sums += unit * popcount(pool.words[:, span] & (words & entry.words[span]))
        return sums

    @cached_property
    def _costs(self) -> Floats:
        pool, prices = self.view.pool, self.view.prices
        costs = prices.plain + pool.complexities
        used = {count_in(feature) for rule in self._rules for feature in rule.body}
        for place, counted in pool.counts:
            new = self.view.count_price + pool.complexities[place]
            costs[place] = prices.reused_count if counted in used else new
        return costs

    def _beam_search(self, beam: list[tuple[_BeamEntry, Floats]], sign: int) -> list[_BeamEntry]:
        """Adds conditions while they pay. The first may fall short, to pay with a second."""
        all_hits, all_rows, all_expected = self._whole
        among = pack(self._among)
        visited: list[_BeamEntry] = []
        for _ in range(MAX_CONDITIONS):
            children: dict[bytes, _BeamEntry] = {}
            for entry, sums in beam:
                hits, rows, expected = sums
                excess = (hits - expected) * all_rows - rows * (all_hits - all_expected)
                gains = split_gain(sums, self._whole) - entry.cost - self._costs
                gains[sign * excess <= 0] = -np.inf
                least = entry.gain if entry.features else -self.view.prices.plain / 2
                for f in np.argsort(-gains, kind="stable")[:_BEAM_WIDTH].tolist():
                    if gains[f] > least:
                        words = entry.words & self.view.pool.words[f]
                        cost = entry.cost + self._costs[f]
                        child = _BeamEntry((*entry.features, f), words, gains[f], cost)
                        children.setdefault((words & among).tobytes(), child)
            best = sorted(children.values(), key=lambda entry: -entry.gain)[:_BEAM_WIDTH]
            if not best:
                break
            visited += best
            beam = [(entry, self._sums(entry)) for entry in best]
        ranked = sorted(visited, key=lambda entry: -entry.gain)
        return list(dict.fromkeys(ranked[:_BEAM_WIDTH] + visited[:1]))  # and the best single one

    def _with_best_thresholds(self, features: list[Feature]) -> Body:
        """Moves each threshold from its quantile to the best cut, given the other conditions."""
        sample = self.view.scope.sample
        for place, test in enumerate(features):
            if isinstance(test, NumericTest) and test.op in (">=", "<") and not count_in(test):
                rows = self._among & sample.where(features[:place] + features[place + 1 :])
                amounts = sample.amount(test.quantity)[rows]
                cut = _best_cut(amounts, self._happened[rows], self._expected[rows])
                features[place] = test if cut is None else evolve(test, number=cut)
        return tuple(features)


def _best_cut(amounts: Floats, happened: Mask, expected: Floats) -> int | float | None:
    order = np.argsort(amounts)[: np.count_nonzero(~np.isnan(amounts))]
    amounts = amounts[order]
    places = np.flatnonzero(np.diff(amounts))
    if not len(places):
        return None
    sums = np.cumsum([happened[order], np.ones(len(order)), expected[order]], axis=1)
    best = places[np.argmax(split_gain(sums[:, places], sums[:, -1:]))]
    return threshold_between(*amounts[best : best + 2].tolist())
