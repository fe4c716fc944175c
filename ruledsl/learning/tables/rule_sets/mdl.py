"""Minimum description length (MDL) of a rule set: model cost plus data cost, in bits.

In a training set every cell is certain or unknown, and every rule raises its class. The interpreter
then acts as a decision list: the most probable rule that applies and is not overridden decides, and
the base rates decide if there is none. So a rule set is scored by a few operations on bitsets,
with each rule's probability estimated on the rows that it decides.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from attrs import frozen

from ruledsl.arrays.bitsets import Bits, made_disjoint, popcount
from ruledsl.arrays.types import Floats, Ids
from ruledsl.data.j_measure import j_measure
from ruledsl.learning.tables.conditions import (
    Body,
    ColumnCondition,
    not_overridden,
    overrides,
    simplified,
)
from ruledsl.learning.tables.training import TrainingSet

REDUNDANCY = 0.65
"""The share of its bits that a body is charged, since many bodies cover much the same rows."""
_PRIOR_ROWS = 4  # the largest m of the m-estimate
_TRUSTED_ROWS = 3000  # a rate on this many decided rows weighs as much as that on all covered
_RULE_BITS = 2  # the cost of a rule, apart from its conditions
_LEAST_BITS = 4  # the least information of a rule; a weaker one may not hold in new rows
_LOG_LOSS_WEIGHT = 0.3  # the weight of the log-loss in the data cost; errors have the rest
_SIZE_PENALTY = 0.0005  # the share of the data cost that a condition must save; a rule, twice it
_WELL_EXPLAINED = 0.4  # where rules save a smaller share than this, the size penalty shrinks too


def prior_rows(rows: float) -> float:
    """The m of the m-estimate, for a table of this size."""
    return min(_PRIOR_ROWS, 1 + rows / 100)


@frozen(eq=False)
class ScoredRule:
    """A rule for the class `label`, with the rows that it covers and its cost."""

    body: Body
    label: int
    rows: Bits
    probability: float
    """Among all the rows that it covers. This gives its place in the list."""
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
        return not other.columns & ~self.columns and overrides(self.body, other.body)


def scored_rule(
    training: TrainingSet, conditions: Iterable[ColumnCondition], label: int
) -> ScoredRule | None:
    """The rule without its implied conditions, or None if it is too weak to favour its class."""
    body = simplified(conditions)
    rows = training.covered(body)
    hits, covered = int(popcount(rows & training.classes[label])), int(popcount(rows))
    counts = hits, covered, int(training.class_sizes[label]), training.size
    prior, information = prior_rows(training.size), training.size * float(j_measure(*counts))
    probability = (hits + prior * counts[2] / training.size) / (covered + prior)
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
    model_cost += (label == training.default) * training.cost_scale  # the default is for that class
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
        empty: RuleSet | None = None,
    ) -> None:
        self.training, self.rules, self.overrides = training, rules, overrides
        self.empty = empty or self

    def with_rule(self, new: ScoredRule) -> RuleSet:
        related = [
            old for old in self.rules if old.columns | new.columns in (old.columns, new.columns)
        ]
        pairs = [(new, old) for old in related if new.overrides(old)]
        pairs += [(old, new) for old in related if old.overrides(new)]
        rules = sorted([*self.rules, new], key=lambda rule: -rule.probability)
        return RuleSet(self.training, rules, [*self.overrides, *pairs], self.empty)

    def without(self, old: ScoredRule) -> RuleSet:
        rules = [rule for rule in self.rules if rule is not old]
        return RuleSet(
            self.training, rules, [pair for pair in self.overrides if old not in pair], self.empty
        )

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

    def reordered(self) -> RuleSet:
        """The list in which each next rule is the most probable on the rows that are left."""
        training, applying = self.training, self._applying[:-1].copy()
        members = training.classes[[rule.label for rule in self.rules]]
        prior, order = prior_rows(training.size), list[int]()
        for _ in self.rules:
            hits = popcount(applying & members) + prior * popcount(members) / training.size
            rates = hits / (popcount(applying) + prior)
            rates[order] = -1
            order.append(int(rates.argmax()))
            applying &= ~applying[order[-1]]
        return RuleSet(training, [self.rules[place] for place in order], self.overrides, self.empty)

    @property
    def override_places(self) -> list[tuple[int, int]]:
        return [(self.rules.index(s), self.rules.index(g)) for s, g in self.overrides]

    @cached_property
    def _applying(self) -> Bits:
        covered = np.array([*(rule.rows for rule in self.rules), self.training.all_rows])
        return not_overridden(covered, self.override_places)

    @cached_property
    def decided_by(self) -> Bits:
        """For each rule, and last for the base rates, the rows that it decides."""
        return made_disjoint(self._applying)

    @cached_property
    def _counts(self) -> tuple[Ids, Ids, Ids]:
        """Each rule's hits and misses among the rows it decides, and the other rows by class."""
        decided, classes = self.decided_by, self.training.classes
        hits = popcount(decided[:-1] & classes[[rule.label for rule in self.rules]])
        return hits, popcount(decided[:-1]) - hits, popcount(decided[-1] & classes)

    @cached_property
    def _rates(self) -> tuple[Floats, Floats]:
        """The rules' probabilities and the base rates, as the search judges them.

        Each leans on the wider rate, as a search would exploit the noise in a small remainder.
        """
        (hits, misses, uncovered), training = self._counts, self.training
        covering = np.array([rule.probability for rule in self.rules])
        shares = np.maximum(training.class_sizes, 0.5) / (training.size + 0.5)
        return (
            (hits + _TRUSTED_ROWS * covering) / (hits + misses + _TRUSTED_ROWS),
            (uncovered + _TRUSTED_ROWS * shares) / (uncovered.sum() + _TRUSTED_ROWS),
        )

    @cached_property
    def decisions(self) -> list[int]:
        """For each rule, and last for the base rates, the class that it decides."""
        rates, base_rates = self._rates
        labels = np.array([rule.label for rule in self.rules], int)
        if len(base_rates) == 2:
            labels = np.where(rates > 0.5, labels, 1 - labels)
        return [*labels.tolist(), int(base_rates.argmax())]

    @cached_property
    def correct(self) -> Bits:
        """The rows that are classified correctly."""
        rows: Bits = np.bitwise_or.reduce(self.decided_by & self.training.classes[self.decisions])
        return rows

    @cached_property
    def errors(self) -> int:
        return self.training.size - int(popcount(self.correct))

    def _log_loss(self) -> float:
        """In bits. Where rules for two classes apply, the interpreter splits the difference."""
        (hits, misses, uncovered), (rates, base_rates) = self._counts, self._rates
        classes, decided = self.training.classes, self.decided_by[:-1]
        labels = np.array([rule.label for rule in self.rules], int)

        def bits(hits: Ids, misses: Ids, rates: Floats, others: int = len(classes) - 1) -> float:
            return -float(hits @ np.log2(rates) + misses @ np.log2((1 - rates) / others))

        loss = -float(uncovered @ np.log2(base_rates))
        outvoted = self._applying[:-1].copy()
        for label in set(labels.tolist()):
            outvoted[labels == label] &= ~np.bitwise_or.reduce(decided[labels == label])
        if not (rivalry := popcount(outvoted)).any():
            return loss + bits(hits, misses, rates)
        disputed = decided & np.bitwise_or.reduce(outvoted)
        sizes, won = popcount(disputed), popcount(disputed & classes[labels])
        rates = np.where(sizes + rivalry, np.maximum(rates, base_rates[labels]), rates)
        rival = rivalry @ rates / rivalry.sum()  # one mean rival stands in for them all
        loss += bits(won, sizes - won, np.minimum(rates, (rates + 1 - rival) / 2), 1)
        return loss + bits(hits - won, misses - (sizes - won), rates)

    @cached_property
    def data_cost(self) -> float:
        """A weighted mean of two code lengths: that of listing the errors, and the log-loss."""
        training, others = self.training, len(self.training.classes) - 1
        wrong = self.errors
        exceptions = wrong * math.log2(math.e * others * training.size / wrong) if wrong else 0
        return float((1 - _LOG_LOSS_WEIGHT) * exceptions + _LOG_LOSS_WEIGHT * self._log_loss())

    @cached_property
    def model_cost(self) -> float:
        column_costs = {rule.columns: rule.column_cost for rule in self.rules}
        unshared = sum(rule.model_cost - rule.column_cost for rule in self.rules)
        return unshared + sum(column_costs.values())

    @cached_property
    def cost(self) -> float:
        """The objective. Its size penalty keeps a large table from getting very many rules."""
        decisions = dict(zip(self.rules, self.decisions, strict=False))
        if any(s.label != decisions[s] == g.label for s, g in self.overrides):
            return math.inf  # the interpreter would not let so weak an exception decide
        explained = max(0, 1 - self.data_cost / self.empty.data_cost)
        penalty = (
            _SIZE_PENALTY * min(explained / _WELL_EXPLAINED, 1) / (len(self.training.classes) - 1)
        )
        size = sum(2 + len(rule.body) for rule in self.rules)
        return self.data_cost * (1 + penalty) ** size + self.model_cost
