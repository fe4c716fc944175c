"""Minimum description length (MDL) of a rule set: model cost plus data cost, in bits.

In a training set every cell is certain or unknown, and every rule raises its class. The interpreter
then acts as a decision list: the most probable rule that applies and is not overridden decides, and
the base rates decide if there is none. So a rule set is scored by a few operations on bitsets.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from attrs import frozen

from ruledsl.arrays.bitsets import Bits, popcount
from ruledsl.data.j_measure import j_measure
from ruledsl.learning.tables.conditions import Body, ColumnCondition
from ruledsl.learning.tables.training import TrainingSet

REDUNDANCY = 0.65
"""The share of its bits that a body is charged, since many bodies cover much the same rows."""
_PRIOR_ROWS = 4  # the largest m of the m-estimate
_RULE_BITS = 2  # the cost of a rule, apart from its conditions
_LEAST_BITS = 4  # the least information of a rule; a weaker one may not hold in new rows
_LOG_LOSS_WEIGHT = 0.3  # the weight of the log-loss in the data cost; errors have the rest
_SIZE_PENALTY = 0.0005  # the share of the data cost that a condition must save; a rule, twice it


def m_estimate(hits: int, covered: int, class_rows: int, rows: int) -> float:
    """A rule's probability: its frequency, smoothed by m pseudo-rows at the base rate."""
    prior = min(_PRIOR_ROWS, 1 + rows / 100)
    return float((hits + prior * class_rows / rows) / (covered + prior))


@frozen(eq=False)
class ScoredRule:
    """A rule for the class `label`, with the rows that it covers and its cost."""

    body: Body
    label: int
    rows: Bits
    probability: float
    decision: int
    """The class that it decides: its label, unless the other of two stays more probable."""
    information: float
    """Its information content: the number of training rows times its J-measure."""
    model_cost: float
    columns: int
    """A bit mask of the columns that it reads."""
    column_cost: float
    """The part of its model cost that rules on the same columns share."""

    def overrides(self, other: ScoredRule) -> bool:
        return self._covers(other) and not other._covers(self)

    def _covers(self, other: ScoredRule) -> bool:
        return not other.columns & ~self.columns and all(
            any(mine.implies(item) for mine in self.body) for item in other.body
        )


def scored_rule(
    training: TrainingSet, conditions: Iterable[ColumnCondition], label: int
) -> ScoredRule | None:
    """The rule without its implied conditions, or None if it is too weak to favour its class."""
    items = set(conditions)
    body = tuple(sorted(i for i in items if not any(o.implies(i) for o in items if o != i)))
    rows = training.covered(body)
    hits, covered = int(popcount(rows & training.classes[label])), int(popcount(rows))
    counts = hits, covered, int(training.class_sizes[label]), training.size
    probability, information = m_estimate(*counts), training.size * float(j_measure(*counts))
    classes = len(training.classes)
    indecisive = probability == 0.5 if classes == 2 else probability <= 1 / classes + 1e-3
    if indecisive or information < _LEAST_BITS * training.cost_scale**2:
        return None
    decision = label if classes > 2 or probability > 0.5 else 1 - label
    columns = {item.column for item in body}
    model_cost, column_cost = (
        training.cost_scale * (REDUNDANCY * size + _RULE_BITS)
        for size in (training.model_cost(body), training.column_cost(len(columns)))
    )
    mask = sum(1 << column for column in columns)
    return ScoredRule(
        body, label, rows, probability, decision, information, model_cost, mask, column_cost
    )


class RuleSet:
    """`rules` are sorted most probable first. `overrides` holds (specific, general) pairs."""

    def __init__(
        self,
        training: TrainingSet,
        rules: Sequence[ScoredRule] = (),
        overrides: Sequence[tuple[ScoredRule, ScoredRule]] = (),
    ) -> None:
        self.training, self.rules, self.overrides = training, rules, overrides

    def with_rule(self, new: ScoredRule) -> RuleSet:
        related = [
            old for old in self.rules if old.columns | new.columns in (old.columns, new.columns)
        ]
        pairs = [(new, old) for old in related if new.overrides(old)]
        pairs += [(old, new) for old in related if old.overrides(new)]
        rules = sorted([*self.rules, new], key=lambda rule: -rule.probability)
        return RuleSet(self.training, rules, [*self.overrides, *pairs])

    def without(self, old: ScoredRule) -> RuleSet:
        rules = [rule for rule in self.rules if rule is not old]
        return RuleSet(self.training, rules, [pair for pair in self.overrides if old not in pair])

    def net_corrections(self, new: ScoredRule) -> int:
        """A quick estimate, ignoring overrides, of how many errors a new rule would remove."""
        place = bisect_right(self.rules, -new.probability, key=lambda rule: -rule.probability)
        rows = new.rows & self._undecided_before[place]
        return int(
            popcount(rows & self.training.classes[new.decision]) - popcount(rows & self.correct)
        )

    @cached_property
    def _undecided_before(self) -> Bits:
        """For each position, the rows that no earlier rule decides."""
        return np.bitwise_or.accumulate(self.decided_by[::-1])[::-1]

    @cached_property
    def decided_by(self) -> Bits:
        """For each rule, and last for the base rates, the rows that it decides."""
        applying = np.array([*(rule.rows for rule in self.rules), self.training.all_rows])
        for specific, general in self.overrides:
            applying[self.rules.index(general)] &= ~specific.rows
        applying[1:] &= ~np.bitwise_or.accumulate(applying[:-1])
        return applying

    @cached_property
    def decisions(self) -> list[int]:
        """For each rule, and last for the base rates, the class that it decides."""
        return [*(rule.decision for rule in self.rules), self.training.default]

    @cached_property
    def correct(self) -> Bits:
        """The rows that are classified correctly."""
        rows: Bits = np.bitwise_or.reduce(self.decided_by & self.training.classes[self.decisions])
        return rows

    @cached_property
    def errors(self) -> int:
        return self.training.size - int(popcount(self.correct))

    @cached_property
    def data_cost(self) -> float:
        """A weighted mean of two code lengths: that of listing the errors, and the log-loss."""
        training, decided = self.training, self.decided_by
        others = len(training.classes) - 1
        probabilities = np.array([rule.probability for rule in self.rules])
        hits = popcount(decided[:-1] & training.classes[[rule.label for rule in self.rules]])
        misses = popcount(decided[:-1]) - hits
        base_rates = np.maximum(training.class_sizes, 1) / training.size
        log_likelihood = hits @ np.log2(probabilities)
        log_likelihood += misses @ np.log2((1 - probabilities) / others)
        log_likelihood += popcount(decided[-1] & training.classes) @ np.log2(base_rates)
        wrong = self.errors
        exceptions = wrong * math.log2(math.e * others * training.size / wrong) if wrong else 0
        return float((1 - _LOG_LOSS_WEIGHT) * exceptions - _LOG_LOSS_WEIGHT * log_likelihood)

    @cached_property
    def model_cost(self) -> float:
        column_costs = {rule.columns: rule.column_cost for rule in self.rules}
        unshared = sum(rule.model_cost - rule.column_cost for rule in self.rules)
        return unshared + sum(column_costs.values())

    @cached_property
    def cost(self) -> float:
        """The objective. Its size penalty keeps a large table from getting very many rules."""
        if any(s.label != s.decision == g.label for s, g in self.overrides):
            return math.inf  # the interpreter would not let so weak an exception decide
        penalty = _SIZE_PENALTY / (len(self.training.classes) - 1)
        size = sum(2 + len(rule.body) for rule in self.rules)
        return self.data_cost * (1 + penalty) ** size + self.model_cost
