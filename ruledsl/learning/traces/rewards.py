"""Rewards, by forward stepwise regression on conjunctions, or by covering each amount in turn."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.bitsets import pack, unpack
from ruledsl.arrays.keys import group
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.learning.traces import objective
from ruledsl.learning.traces.objective import Prices
from ruledsl.learning.traces.relational.enumeration import numeric_tests
from ruledsl.learning.traces.relational.features import (
    Argument,
    Body,
    Count,
    EachMatch,
    Feature,
    Holds,
    NumericTest,
    Term,
    opposite,
    supports,
    supports_of,
    with_supports,
)
from ruledsl.learning.traces.relational.log import Log
from ruledsl.learning.traces.relational.rows import StepRows, subsample
from ruledsl.learning.traces.search.counts import CountSearch
from ruledsl.learning.traces.search.covering import pure_conjunction
from ruledsl.learning.traces.search.scopes import FeaturePool, Scope
from ruledsl.learning.traces.search.space import HypothesisSpace
from ruledsl.learning.traces.settings import MAX_CONDITIONS, MAX_RULES

_MAX_ROWS = 6000  # distinct steps that the regression looks at
_MAX_LEVELS = 20  # up to so many rewards, each gets an equal share of those rows
_MAX_FEATURES = 3000  # the simplest of an action's
_MAX_ROUNDS = 20  # of the stepwise regression
_PROPORTIONAL = 6  # terms in proportion to something that are tried for an action in one round
_PRECISION = 1e-6  # of the rewards' spread; a smaller error is none
_DIGITS = 4  # of an amount that is only a mean


@frozen(cache_hash=True)
class RewardTerm:
    """Pays for each instance of its body."""

    action: str | None = None
    body: Body = ()
    factors: tuple[Term, ...] = ()
    """The number by which the amount is multiplied, or two numbers whose difference it is."""

    @property
    def tests(self) -> list[Feature]:
        needed = {*supports_of(self.body), *supports(self.factors), self.summed}
        return [feature for feature in self.body if feature not in needed]

    def with_tests(self, tests: Sequence[Feature]) -> RewardTerm:
        each = [self.summed] if self.summed else []
        path = () if each else supports(self.factors)
        return evolve(self, body=with_supports((*path, *each, *tests)))

    @property
    def summed(self) -> EachMatch | None:
        """The matches over which its factor is summed, as in `forall x. reward Level(x)`."""
        each = (f for f in self.body if isinstance(f, EachMatch))
        return next((f for f in each if any(map(f.count.binds, self.factors))), None)


class Rewards(NamedTuple):
    amounts: dict[RewardTerm, float]
    is_exact: bool
    """Whether the amounts add up to each logged reward, and not only to their mean."""


def find_rewards(space: HypothesisSpace) -> Rewards:
    if not np.nan_to_num(space.log.trace.rewards).any():
        return Rewards({}, True)
    return _Regression(space.log.from_next_state(history=1), space.critical).run()


class _Regression:
    """Weighted least squares on the log's distinct steps. The first term pays in every step."""

    def __init__(self, log: Log, critical: float) -> None:
        self._log, self._critical = log, critical
        self._steps, self._weights = _weighted_sample(log)
        self._rewards, self._size = log.trace.rewards[self._steps], self._weights.sum()
        self._floor = (_PRECISION * (np.ptp(self._rewards) or 1)) ** 2
        actions = [None, *log.arities] if len(log.arities) > 1 or log.arguments else [None]
        self._taking = {a: np.flatnonzero(log.takes(a, self._steps)) for a in actions}
        self._scopes = {a: self._scope(a, rows) for a, rows in self._taking.items() if len(rows)}
        self._pools = {action: _usable(scope) for action, scope in self._scopes.items()}
        self._prices = {a: Prices.of(critical, p.complexities) for a, p in self._pools.items()}
        self._proportional = {a: list(_proportional_terms(s)) for a, s in self._scopes.items()}
        self._costs: dict[RewardTerm, float] = {}
        self._columns: dict[RewardTerm, Floats] = {}

    def _scope(self, action: str | None, rows: Ids) -> Scope:
        rewards = self._rewards[rows]
        return Scope(StepRows(self._log, self._steps[rows]), action, rewards != np.median(rewards))

    def run(self) -> Rewards:
        amounts, levels = np.unique(self._rewards, return_inverse=True)
        usual = {amounts[np.bincount(levels, self._weights).argmax()], *amounts[amounts == 0]}
        coverings = (self._by_amount(base) for base in usual if len(amounts) <= _MAX_LEVELS)
        # Tests can mimic a proportion step by step, so the proportions get a start of their own.
        linear = self._stepwise([RewardTerm()], conditions=False)
        fits = [self._stepwise([RewardTerm()])]
        if _has_proportion(linear) and _has_proportion(completed := self._stepwise(linear)):
            fits.append(completed)
        terms = min([*fits, *map(self._pruned, coverings)], key=self._description_length)
        amounts, residuals = self._fit(terms)
        is_exact = self._variance(residuals) <= self._floor
        digits = 10 if is_exact else _DIGITS
        paid = zip(terms, amounts.tolist(), strict=True)
        rounded = {term: float(f"{a:.{digits}g}") for term, a in paid if a * a > self._floor}
        return Rewards(rounded, is_exact)

    def _stepwise(self, terms: list[RewardTerm], conditions: bool = True) -> list[RewardTerm]:
        for _ in range(_MAX_ROUNDS):
            residuals = self._fit(terms)[1]
            if self._variance(residuals) <= self._floor:
                break
            offered = list(dict.fromkeys(self._proposals(terms, residuals, conditions)))
            gains = dict(zip(offered, self._gains(offered, terms, residuals), strict=True))
            best = max(gains, key=gains.__getitem__)
            if gains[best] <= 0:
                break
            terms = self._pruned([*terms, best])
        return terms

    def _by_amount(self, base: float) -> list[RewardTerm]:
        """Disjoint terms for each reward other than `base`, if the log shows such terms."""
        terms, left = [RewardTerm()], self._rewards != base
        while left.any() and len(terms) < MAX_RULES:
            wanted = left & (self._rewards == self._rewards[left.argmax()])
            best = min(
                self._pure_terms(wanted),
                key=lambda term: (-self._weights @ (self._column(term) > 0), self._cost(term)),
                default=None,
            )
            if best is None or not self._is_significant(best):
                break
            terms.append(best)
            left &= self._column(best) == 0
        return terms[:1] if left.any() else terms

    def _is_significant(self, term: RewardTerm) -> bool:
        return self._coincidence(term) > self._cost(term)

    def _coincidence(self, term: RewardTerm) -> float:
        """Rewards are seldom Gaussian, so a few steps count for no more than this."""
        steps = round(self._weights @ (self._column(term) != 0))
        return (
            objective.coincidence(steps, round(self._size), steps)
            if steps < self._size / 2
            else math.inf
        )

    def _pure_terms(self, wanted: Mask) -> Iterator[RewardTerm]:
        """For each action, a term that pays in many of the wanted steps and in no other."""
        for action, scope in self._scopes.items():
            inside = wanted[self._taking[action][scope.sampled]]
            if inside.any():
                tests = pure_conjunction(self._pools[action], pack(inside), pack(~inside))
                if tests is not None:
                    yield RewardTerm(action).with_tests(tests)

    def _description_length(self, terms: list[RewardTerm]) -> float:
        amounts, residuals = self._fit(terms)
        base = objective.BASE_REWARD * (amounts[0] ** 2 > self._floor)
        return float(self._data_cost(residuals) + base + sum(map(self._cost, terms[1:])))

    def _column(self, term: RewardTerm) -> Floats:
        if term not in self._columns:
            rows, column = self._scopes[term.action].rows, np.zeros(len(self._steps))
            column[self._taking[term.action]] = _paid(rows, term)
            self._columns[term] = column
        return self._columns[term]

    def _fit(self, terms: Sequence[RewardTerm]) -> tuple[Floats, Floats]:
        """The amounts and the residuals."""
        columns = np.array([self._column(term) for term in terms])
        weighted = columns * self._weights
        amounts = np.linalg.lstsq(weighted @ columns.T, weighted @ self._rewards, rcond=None)[0]
        return amounts, self._rewards - amounts @ columns

    def _variance(self, residuals: Floats) -> float:
        return max(float(self._weights @ residuals**2 / self._size), self._floor)

    def _data_cost(self, residuals: Floats) -> float:
        return float(self._size * np.log(self._variance(residuals)) / 2)

    def _cost(self, term: RewardTerm) -> float:
        if term in self._costs:
            return self._costs[term]
        tests = [*term.tests, *(NumericTest(factor, "!=", 0) for factor in term.factors[:1])]
        choice = objective.choice_cost(self._critical, len(self._scopes) if term.action else 1)
        # On a tie the rarer term wins, so that the first term pays the usual reward.
        share = float(self._weights @ (self._column(term) != 0) / self._size)
        cost = choice + objective.tests_cost(self._log, self._prices[term.action], tests) + share
        return self._costs.setdefault(term, cost)

    def _gains(
        self, offered: list[RewardTerm], terms: list[RewardTerm], residuals: Floats
    ) -> Iterator[float]:
        """What each offered term would save, once the part that the others span is taken out."""
        roots = np.sqrt(self._weights)
        old, new = (np.array([*map(self._column, some)]) * roots for some in (terms, offered))
        novel = new - new @ np.linalg.pinv(old) @ old
        before = self._data_cost(residuals)
        for term, whole, column in zip(offered, new, novel, strict=True):
            gain = 0.0
            if (length := column @ column) > _PRECISION**2 * (whole @ whole):
                explained = column * (column @ (residuals * roots) / length) / roots
                gain = before - self._data_cost(residuals - explained)
            yield min(gain, self._coincidence(term)) - self._cost(term)

    def _pruned(self, terms: list[RewardTerm]) -> list[RewardTerm]:
        """Drops terms and actions, and drops or negates conditions, while that helps."""
        simpler = (
            [*terms[:place], *replacement, *terms[place + 1 :]]
            for place in range(1, len(terms))
            for replacement in _simplifications(terms[place])
        )
        best = min([terms, *simpler], key=self._description_length)
        return terms if best is terms else self._pruned(best)

    def _proposals(
        self, terms: list[RewardTerm], residuals: Floats, conditions: bool
    ) -> Iterator[RewardTerm]:
        for action in self._scopes:
            seeds = (evolve(t, action=action) for t in terms if t.action in (None, action))
            for seed in dict.fromkeys(seeds):
                yield seed
                yield from self._specialisations(seed, residuals) if conditions else ()
            yield from self._best_proportional(action, residuals)

    def _specialisations(self, term: RewardTerm, residuals: Floats) -> Iterator[RewardTerm]:
        """Adds conditions greedily, toward the steps that pay too much and those too little."""
        scope, pool = self._scopes[term.action], self._pools[term.action]
        rows = self._taking[term.action][scope.sampled]
        table = unpack(pool.words[:_MAX_FEATURES], len(rows))
        sums = np.array([residuals * self._weights, self._weights])[:, rows]
        for sign in (1, -1) if len(table) else ():
            inside, tests, reached = scope.sample.where(term.body), term.tests, 0.0
            for _ in range(MAX_CONDITIONS):
                excess, weight = sums[:, inside] @ table[:, inside].T
                spread = np.maximum(weight * (1 - weight / self._size), 1 / 2)
                scores = np.maximum(sign * excess, 0) / np.sqrt(spread)
                best = int(np.argmax(scores >= scores.max() * (1 - _PRECISION)))
                if scores[best] <= reached * (1 + _PRECISION):
                    break
                inside, reached = inside & table[best], scores[best]
                tests = [*tests, pool.features[best]]
                yield term.with_tests(tests)

    def _best_proportional(self, action: str | None, residuals: Floats) -> list[RewardTerm]:
        """The proportional terms that correlate most with the residuals in the action's steps."""
        taking, terms = self._taking[action], self._proportional[action]
        if not terms:
            return []
        weights = self._weights[taking]
        columns = np.array([self._column(term)[taking] for term in terms])
        columns -= (columns @ weights / weights.sum())[:, None]
        spread = np.maximum(columns**2 @ weights, _PRECISION)
        scores = (columns @ (weights * residuals[taking])) ** 2 / spread
        return [terms[k] for k in np.argsort(-scores, kind="stable")[:_PROPORTIONAL].tolist()]


def _has_proportion(terms: list[RewardTerm]) -> bool:
    return any(t.factors or any(isinstance(f, EachMatch) for f in t.body) for t in terms)


def _usable(scope: Scope) -> FeaturePool:
    """The features that a `reward` line can state so that it pays once."""
    log, pool = scope.rows.log, scope.full_pool

    def pays_once(feature: Feature) -> bool:
        past = [feature] if isinstance(feature, Holds) and feature.pattern.lag else []
        patterns = (part.pattern for part in (*supports(feature.given), *past))
        return not any(pattern.blanks and log.has_many(pattern) for pattern in patterns)

    return pool.only([*map(pays_once, pool.features)])


def _proportional_terms(scope: Scope) -> Iterator[RewardTerm]:
    """Terms that pay in proportion to a number or to its change, or for each object of a kind."""
    log, action = scope.rows.log, scope.action
    related = (p for p in scope.patterns if p.blanks and not (p.lag or log.has_blank_value(p)))
    links = [link for link in related if log.has_many(link) and not link.supports]
    counts: list[Count] = []
    for root in scope.roots:
        if not np.isnan(scope.sample.amount(root)).any():
            yield RewardTerm(action, (), (root,))
    for pattern in (pattern for pattern in scope.patterns if pattern.blanks):
        body: Body = ()
        if log.reads_value(pattern):
            value = pattern.blanks[0]
        elif log.has_blank_value(pattern):
            value = evolve(
                pattern, terms=(*pattern.filled(pattern.blanks).terms[:-1], None)
            ).blanks[0]
            body = (EachMatch(Count(pattern)),)
            tests = numeric_tests(scope.sample.expand(pattern)[1], value)
            counts += (Count(pattern, (test,)) for test in tests)
        else:
            counts += [Count(pattern)] if log.has_many(pattern) else []
            continue
        if log.numeric_variable(value):
            yield RewardTerm(action, body, (value,)).with_tests([])
            if not pattern.lag and pattern.name in log.fluents:
                before = evolve(value, pattern=evolve(value.pattern, lag=1))
                yield RewardTerm(action, body, (value, before)).with_tests([])
    counts += CountSearch(scope.sample, [], [], links).simple if action is None else []
    for count in sorted(dict.fromkeys(counts), key=lambda count: count.size):
        yield RewardTerm(action).with_tests([EachMatch(count)])


def _paid(rows: StepRows, term: RewardTerm) -> Floats:
    """How many times the term pays its amount in each row."""
    parents, matches = np.arange(rows.size), rows
    if term.summed:
        parents, matches = rows.expand(term.summed.count.link)
    first, *second = [matches.amount(factor) for factor in term.factors] or [np.ones(rows.size)]
    totals = np.bincount(parents, np.nan_to_num(first - sum(second)), rows.size)
    return np.asarray(totals * rows.instances(f for f in term.body if f != term.summed))


def _simplifications(term: RewardTerm) -> Iterator[list[RewardTerm]]:
    yield []
    terms = (*term.factors, *(given for feature in term.body for given in feature.given))
    if term.action is not None and not any(isinstance(given, Argument) for given in terms):
        yield [evolve(term, action=None)]
    for dropped in term.tests:
        yield [term.with_tests([test for test in term.tests if test != dropped])]
        if len(term.tests) == 1 and (other := _complement(dropped)):
            yield [term.with_tests([other])]


def _complement(test: Feature) -> Feature | None:
    """The opposite test, or one instance for each object that the test does not count."""
    if not isinstance(test, EachMatch):
        return opposite(test)
    link, filters = test.count.link, test.count.filters
    other = opposite(filters[0]) if len(filters) == 1 else None
    return other and EachMatch(Count(link, (other,)))


def _weighted_sample(log: Log) -> tuple[Ids, Floats]:
    """Distinct steps that have a reward, and how many of the log's steps each stands for."""
    trace, logged = log.trace, np.flatnonzero(~np.isnan(log.trace.rewards))
    amounts, levels = np.unique(trace.rewards[logged], return_inverse=True)
    first, labels = group([trace.before[logged], trace.taken[logged], trace.after[logged], levels])
    counts, strata = np.bincount(labels), levels[first] * (len(amounts) <= _MAX_LEVELS)
    samples, weights = [], []
    for stratum in np.unique(strata).tolist():
        members = np.flatnonzero(strata == stratum)
        drawn = subsample(members, _MAX_ROWS // (int(strata.max()) + 1))
        samples.append(drawn)
        weights.append(counts[drawn] * counts[members].sum() / counts[drawn].sum())
    return logged[first[np.concatenate(samples)]], np.concatenate(weights)
