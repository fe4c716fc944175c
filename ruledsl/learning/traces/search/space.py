"""The hypothesis space: the heads that a rule may have, and the conditions on offer for each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np
from attrs import evolve

from ruledsl.arrays.bitsets import pack, popcount
from ruledsl.arrays.keys import group
from ruledsl.arrays.types import Ids, Mask
from ruledsl.data.trace import Trace
from ruledsl.learning.traces import objective
from ruledsl.learning.traces.objective import Prices
from ruledsl.learning.traces.relational.candidates import Specificity
from ruledsl.learning.traces.relational.enumeration import (
    PatternFinder,
    label_comparisons,
    numeric_tests,
)
from ruledsl.learning.traces.relational.features import (
    Argument,
    AtomPattern,
    Count,
    Equal,
    Feature,
    Free,
    Holds,
    Named,
    Reference,
    Term,
    increment_of,
    patterns_in,
    with_opposite,
)
from ruledsl.learning.traces.relational.log import Effect, Log
from ruledsl.learning.traces.relational.rows import StepRows, subsample
from ruledsl.learning.traces.search.scopes import FeaturePool, Scope
from ruledsl.learning.traces.settings import TraceSettings
from ruledsl.learning.traces.statistics import log_likelihood_ratio

_HEAD_ROWS = 2000  # changes from which heads are read
_HEAD_OPTIONS = 500  # of the commonest patterns are compared
MAX_SUMS = 8  # incremented values among the terms of a head
_MAX_DEICTIC_HEADS = 6  # with references, for one effect and action
_MIN_CHANGES = 20  # for a feature that held at every change to be taken as necessary


class HypothesisSpace:
    """A log and the settings, with memoised values that the searches of all effects share."""

    def __init__(self, log: Log, settings: TraceSettings) -> None:
        self.log, self.settings = log, settings
        self.critical = objective.critical_value(settings.significance)
        self.actions: tuple[str | None, ...] = tuple(log.arities)
        self.specificity = Specificity(log)
        self._scopes: dict[str | None, Scope] = {}

    def of_trace(self, trace: Trace) -> HypothesisSpace:
        """The space of an amended trace, whose constants keep their codes."""
        settings = self.settings
        log = Log(trace, settings.history, self.log.constants[1:], settings.categorical)
        return HypothesisSpace(log, settings)

    def scope(self, action: str | None) -> Scope:
        """The scope with a row for each step that takes the action."""
        if action not in self._scopes:
            steps = self.log.steps_of(action)
            rows = StepRows(self.log, steps)
            self._scopes[action] = Scope(rows, action, self.log.changing[steps])
        return self._scopes[action]

    def allows(self, name: str, *features: Feature) -> bool:
        """Whether `--near` lets the rules for a variable read the features."""
        near = (self.settings.near or {}).get(name)
        patterns = (pattern for feature in features for pattern in patterns_in(feature))
        return near is None or all(pattern.name in (name, *near) for pattern in patterns)


class HeadView:
    """The rows of a scope as examples for one head, which names the changed atom in each.

    A `thorough` view also offers counts, and conditions that name particular objects.
    """

    def __init__(self, space: HypothesisSpace, scope: Scope, head: Holds, thorough: bool) -> None:
        self.space, self.scope, self.head, self.thorough = space, scope, head, thorough
        self.action = scope.action
        self.possible, self.happened = scope.rows.outcomes(head)
        self.counting: HeadView | None = self if thorough else None
        """The view whose counts it offers: itself, or that of the same head under any action."""

    def exceeds(self, general: HeadView) -> bool:
        """Whether the effect is significantly likelier here than in the general view."""
        hits, rows = self.happened.sum(), self.possible.sum()
        expected = rows * general.happened.sum() / max(general.possible.sum(), 1)
        gain = log_likelihood_ratio(np.array([hits, rows, expected]))
        return bool(hits > expected and gain > self.space.critical)

    @property
    def is_direct(self) -> bool:
        """Whether the head has only arguments or, with no action to pick, free variables."""
        terms = self.space.log.variable(self.head).given
        kind = Free if self.action is None or len(self.space.actions) == 1 else Argument
        return all(isinstance(term, kind | Argument) for term in terms)

    @cached_property
    def pool(self) -> FeaturePool:
        sample = self.scope.sample
        tests = [test for counted in self.counts for test in numeric_tests(sample, counted)]
        return self._plain_pool + FeaturePool.of(sample, tests) if tests else self._plain_pool

    @cached_property
    def _plain_pool(self) -> FeaturePool:
        """The features other than counts."""
        scope, name = self.scope, self.head.pattern.name
        pool = scope.full_pool if self.thorough else scope.lifted_pool
        if self.space.log.facts[name].valued and isinstance(value := self.head.given[-1], Free):
            codes = np.unique(scope.sample.value(value)).tolist()
            pool += FeaturePool.of(scope.sample, (Equal(value, Named(code)) for code in codes))
        if compared := list(self._telling_comparisons()):
            pool += FeaturePool.of(scope.sample, compared)
        if self.space.settings.near:
            pool = pool.only([self.space.allows(name, feature) for feature in pool.features])
        return pool

    def _telling_comparisons(self) -> Iterator[Feature]:
        """Comparisons with a label that tell most of what the two values tell about the effect.

        The label is then a number after all, like the floor to which a lift is called.
        """
        sample, possible = self.scope.sample, self.possible[self.scope.sampled]
        happened = self.happened[self.scope.sampled][possible]

        def information(*columns: Ids) -> float:
            """The gain from a rate for each cell of the columns, less what chance would give."""
            cells = group([column[possible] for column in columns])[1]
            hits, rows = np.bincount(cells, happened), np.bincount(cells)
            gains = log_likelihood_ratio(np.array([hits, rows, rows * happened.mean()]))
            return max(float(gains.sum() - len(rows) / 2), 0)

        for test in label_comparisons(self.space.log, self.scope.terms) if happened.any() else ():
            told = information(sample.where([test]).astype(np.int32))
            if told > self.space.critical + information(*map(sample.value, test.given)) / 2:
                yield from with_opposite(test)

    @cached_property
    def prices(self) -> Prices:
        return Prices.of(self.space.critical, self._plain_pool.complexities)

    @cached_property
    def count_price(self) -> float:
        counts, tried = self._counts
        return objective.choice_cost(self.prices.plain, tried if counts else 0)

    @property
    def counts(self) -> list[Count]:
        return self._counts[0]

    @cached_property
    def _counts(self) -> tuple[list[Count], int]:
        """The counts on offer, and how many were tried to find them."""
        if self.counting is not self:
            return self.counting._counts if self.counting else ([], 0)
        pool, changes = self.scope.lifted_pool, pack(self.happened[self.scope.sampled])
        always = pool.only(pool.complexities < objective.SUPPORT).holding_in(changes)
        necessary = always.features if popcount(changes) >= _MIN_CHANGES else []
        search, name = self.scope.count_search(), self.head.pattern.name
        counts = search.best(self.head, necessary)
        return [
            c for c in counts if self.space.allows(name, Holds(c.link), *c.filters)
        ], search.tried


def deictic_views(
    space: HypothesisSpace, effect: Effect, action: str | None, thorough: bool
) -> list[HeadView]:
    """The views whose heads are made of the action's arguments and of references from them."""
    log = space.log
    changes = subsample(np.flatnonzero(log.takes(action, effect.steps)), _HEAD_ROWS)
    if not len(changes):
        return []
    scope = space.scope(action)
    rows, columns = StepRows(log, effect.steps[changes]), [c[changes] for c in effect.columns]
    terms = scope.terms if columns else []
    finder = PatternFinder(rows, [*terms, *_incremented(log, effect.name, terms)])
    named: dict[AtomPattern, Mask] = {}
    for pattern in finder.heads(log.facts[effect.name], columns)[:_HEAD_OPTIONS]:
        if space.allows(effect.name, *pattern.supports) and is_well_typed(log, pattern):
            pairs = zip(map(rows.value, pattern.given), columns, strict=True)
            named[pattern] = np.all([np.ones(rows.size), *(a == b for a, b in pairs)], axis=0)
    return [HeadView(space, scope, Holds(p, effect.sign), thorough) for p in _set_cover(named)]


def _incremented(log: Log, name: str, terms: Sequence[Term]) -> list[Term]:
    """The quantity's present values among the terms, each with each of its increments."""
    if name not in log.quantities:
        return []
    values = (t for t in terms if isinstance(t, Reference) and log.numeric_variable(t) == name)
    present = (value for value in values if not value.pattern.lag)
    sums = (evolve(v, increment=n) for v in present for n in log.quantities[name].increments)
    return list(islice(sums, MAX_SUMS))


def is_well_typed(log: Log, head: AtomPattern) -> bool:
    """Whether only its value is calculated, and that from a number of the same kind."""
    if not log.facts[head.name].valued:
        return True
    *arguments, value = head.terms
    comparable = log.are_comparable(head.name, log.numeric_variable(value))
    return comparable and not any(map(increment_of, arguments))


def _set_cover(named: dict[AtomPattern, Mask]) -> list[AtomPattern]:
    """A greedy set cover of the changes, and then the patterns that no chosen one dominates."""
    left = sorted(named, key=lambda pattern: len(pattern.supports))
    chosen: list[AtomPattern] = []
    covered: Mask = np.zeros(1, np.bool_)

    def coverage(pattern: AtomPattern) -> tuple[int, int]:
        return int((named[pattern] & ~covered).sum()), int(named[pattern].sum())

    while left:
        best = max(left, key=coverage)
        chosen.append(best)
        covered = covered | named[best]
        full = sum(bool(pattern.supports) for pattern in chosen) >= _MAX_DEICTIC_HEADS
        left = [p for p in left if (named[p] & ~named[best]).any() and not (full and p.supports)]
    return chosen
