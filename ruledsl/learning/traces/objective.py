"""Minimum description length (MDL), the objective of every pass of the trace learner.

    description length = cost of the rules - log-likelihood of the log under them

Both are in nats, and every cost is set here. Picking one of n options costs log n plus the critical
value of `--significance`. So a change that shortens the description also passes a likelihood-ratio
test with a Bonferroni correction, and a log of pure noise seldom gives a rule.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from statistics import NormalDist
from typing import NamedTuple, Protocol

import numpy as np
from attrs import frozen

from ruledsl.arrays.types import Floats
from ruledsl.learning.traces.relational.candidates import Candidate
from ruledsl.learning.traces.relational.features import (
    Count,
    EachMatch,
    Equal,
    Feature,
    Holds,
    Named,
    NumericComparison,
    NumericTest,
    Reference,
    Term,
    count_in,
    supports,
    with_supports,
)
from ruledsl.learning.traces.relational.log import Log

# The complexity of a feature. Of features that fit equally well, the simplest is chosen.
SUPPORT = 2.0  # a condition that only binds a reference
_ONLY_ONE_OF_TYPE = 1.0  # more if it relies on a type having one object, as in a small world
_NAMED_OBJECT = 3.0  # a rule about a particular object does not carry to other worlds
_LAG = 0.5  # reading the past
_NEGATION = 0.2
_EXISTENTIAL = 0.6  # doubled if negated, which needs a definition
_COUNT = 0.5  # it needs a definition
_FILTER = 2.0  # each condition of a count after the first
_COMPARISON = 1.0  # of two numbers, where one against a constant may do
_LABEL_THRESHOLD = 1.0  # the order of labels may mean nothing
_TIE_BREAK = 0.1  # a longer lag, or a count's upper bound

# The choice of a feature.
_REUSED_COUNT = 1.0  # picking another threshold on a count that a rule already uses
_INHERITED = 0.1  # a condition that another rule has paid for; the simpler one wins a tie

# Probabilities and amounts.
_PROBABILITY = 1.0  # one other than 1 is a free parameter, priced as in AIC
_BASE_RATE = 2.0  # a default rule with a probability above 0
_ZERO_RULE = 3.0  # a rule of probability 0 reads worse than the opposite condition
_REPEATED_ZERO_RULE = 12.0  # and one with an instance for each neighbour reads worse still
BASE_REWARD = 1.0  # a reward that every step pays

# Decision trees, outcomes and synthetic items.
LEAF = 1.0  # each branch of a split
OUTCOME = 2.0  # one more outcome of a joint rule
_CASE_OUTCOME = 1.5  # an outcome of a joint rule that is split by which effects already hold
_CASE_SPLIT = 8.0  # such a split
_DEPENDENCE = 1.0  # the extra probability that two dependent effects need
_ITEM = 3.0  # an item has two more parameters than a plain rate


def critical_value(significance: float) -> float:
    """The gain from one more parameter that chance alone exceeds with this probability."""
    return NormalDist().inv_cdf(max(significance / 2, sys.float_info.min)) ** 2 / 2


def choice_cost(critical: float, options: float) -> float:
    """The cost of picking one of so many options."""
    return critical + math.log(max(options, 1))


def support_cost(log: Log, support: Feature) -> float:
    if isinstance(support, Holds) and any(map(log.numeric_variable, support.pattern.blanks)):
        return _lag_cost(support.pattern.lag)  # a number is tested in place, with no condition
    static = isinstance(support, Holds) and support.pattern.name not in log.fluents
    return SUPPORT + _ONLY_ONE_OF_TYPE * (static and not support.given)


def complexity(log: Log, feature: Feature) -> float:
    """What a feature costs beyond the price that all features share."""
    match feature:
        case Holds(pattern, sign):
            objects = pattern.given[:-1] if log.facts[pattern.name].valued else pattern.given
            existential = (
                _EXISTENTIAL * (len(pattern.given) < len(pattern.terms)) * (1 if sign else 2)
            )
            return (
                _naming_cost(objects)
                + _lag_cost(pattern.lag)
                + _NEGATION * (not sign)
                + existential
            )
        case Equal(_, _, sign):
            return _naming_cost(feature.given) + _NEGATION * (not sign)
        case NumericTest(Count(_, filters), op):
            return _COUNT + _FILTER * len(with_supports(filters)[1:]) + _TIE_BREAK * (op != ">=")
        case NumericTest(Reference(pattern), ">=" | "<") if pattern.name in log.labels:
            return _LABEL_THRESHOLD
        case NumericTest(_, op):
            return _NEGATION * (op == "!=")
        case NumericComparison(_, op):
            return _COMPARISON + _TIE_BREAK * (op != "=")
        case EachMatch(counted):
            return complexity(log, NumericTest(counted, ">=", 1))


def _lag_cost(lag: int) -> float:
    return _LAG + _TIE_BREAK * lag if lag else 0


def _naming_cost(terms: Iterable[Term]) -> float:
    return _NAMED_OBJECT * sum(isinstance(term, Named) for term in terms)


def complexities_with_supports(log: Log, features: Iterable[Feature]) -> dict[Feature, float]:
    """Each feature's complexity, plus the cost of the conditions that bind its references."""

    @cache
    def binding_cost(*references: Reference) -> float:
        return sum(support_cost(log, support) for support in supports(references))

    return {
        f: complexity(log, f) + binding_cost(*(t for t in f.given if isinstance(t, Reference)))
        for f in features
    }


@frozen
class Prices:
    """The cost of picking a condition from a pool of features, before its complexity."""

    plain: float
    reused_count: float

    @staticmethod
    def of(critical: float, complexities: Floats) -> Prices:
        """A weighted Bonferroni correction. A feature and its opposite count as one option."""
        options = np.exp(-complexities).sum() / 2
        return Prices(choice_cost(critical, options), critical + _REUSED_COUNT)


class Priced(Protocol):
    """A pool of features. Its prices are asked for only if needed, since that builds the pool."""

    @property
    def prices(self) -> Prices: ...

    @property
    def count_price(self) -> float:
        """The cost of picking a count that no rule uses yet."""


class RuleOrigin(NamedTuple):
    """A rule, and where its conditions come from."""

    rule: Candidate
    pool: Priced | None
    """None if the rule was given to the search, not found by it."""
    inherited: Sequence[frozenset[Feature]]
    """The bodies of the rules that it overrides."""
    borrowed: Sequence[frozenset[Feature]]
    """The bodies of other effects' rules that it contains."""


def rule_set_cost(
    log: Log,
    critical: float,
    heads: int,
    origins: Sequence[RuleOrigin],
    probabilities: Floats,
    as_whole: bool,
) -> float:
    """The cost of one effect's rules, which were picked from `heads` ways to name the atom.

    `probabilities` starts with the default rule's, which has no entry in `origins`. Rules that are
    tested `as_whole` are one hypothesis, so they pay the critical value only once.
    """
    once = critical * (as_whole and bool(origins))
    head_cost = choice_cost(critical - once, len(log.effects) * heads)
    base_rate, *others = probabilities.tolist()
    # "Always, under any action" is no mere base rate, and must be as significant as a rule.
    cost = once + _BASE_RATE * (base_rate > 0) + head_cost * (base_rate == 1)
    stated: set[object] = set()
    for origin, probability in zip(origins, others, strict=True):
        if origin.pool is not None:
            cost += _rule_cost(log, critical, once, head_cost, origin, origin.pool, stated)
        if probability < 1:
            cost += _PROBABILITY
        if probability == 0:
            cost += _REPEATED_ZERO_RULE if origin.rule.is_repeated else _ZERO_RULE
    return float(cost)


def _rule_cost(
    log: Log,
    critical: float,
    paid_once: float,
    head_cost: float,
    origin: RuleOrigin,
    pool: Priced,
    stated: set[object],
) -> float:
    """Adds the rule's tests to `stated`, so that later rules pay less for them."""
    rule = origin.rule
    paid = max((*origin.inherited, *origin.borrowed), key=len, default=frozenset())
    cost, tests, has_new_test = 0.0, 0, False
    for feature in rule.body:
        if feature in paid:
            cost += _INHERITED * (1 + _TIE_BREAK * complexity(log, feature))
        elif feature in rule.supports:
            cost += support_cost(log, feature)
        else:
            counted, prices = count_in(feature), pool.prices
            subject = counted or (pool, feature)
            if subject in stated:
                cost += prices.reused_count
            else:
                cost += (pool.count_price if counted else prices.plain) + complexity(log, feature)
                has_new_test = True
            cost -= paid_once
            tests += 1
            stated.add(subject)
    if rule.action is not None and len(log.arities) > 1:
        return cost + head_cost
    # With no action to pick, the rule's first test has already paid the critical value.
    if tests and origin.inherited and not has_new_test:
        return cost
    return cost + head_cost - (critical - paid_once) * bool(tests)


def tests_cost(log: Log, prices: Prices, tests: Sequence[Feature]) -> float:
    """The cost of the conditions of a reward or an ending."""
    complexities = complexities_with_supports(log, tests)
    return sum(prices.plain + complexities[test] for test in tests)


def coincidence(chosen: int, steps: int, marked: int) -> float:
    """The surprisal of so many chosen steps all being among the marked ones (Fisher's test)."""
    drawn = np.arange(chosen)
    return float(np.log((steps - drawn) / (marked - drawn)).sum())


def outcomes_cost(outcomes: int, options: int) -> float:
    """The cost of so many outcomes of a decision tree's leaf, each picked from the `options`."""
    return (_PROBABILITY + math.log(options + 1)) * outcomes


def dependence_cost(critical: float, pairs: int) -> float:
    """The cost of stating that one of so many pairs of effects is dependent."""
    return choice_cost(critical, pairs) + _DEPENDENCE


def case_split_cost(outcomes: int) -> float:
    """The cost of splitting a joint rule into cases that have so many outcomes in all."""
    return _CASE_SPLIT + _CASE_OUTCOME * outcomes


def item_cost(critical: float, trials: int) -> float:
    """The cost of a synthetic item for one of so many unreliable rules."""
    return choice_cost(critical, trials) + _ITEM
