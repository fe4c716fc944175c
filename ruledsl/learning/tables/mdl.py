"""What a set of rules costs in bits: to write down, and to correct where it predicts badly.

Here every cell is certain or unknown, and every rule raises its class. ML updating then comes to
this: of the rules that apply and are not overridden, the most probable speaks, and if none
applies the base rates do. That lets a whole set be judged in a few operations on bitsets.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from attrs import frozen

from ruledsl.data.j_measure import j_measure
from ruledsl.learning.tables.bitsets import Bits, count
from ruledsl.learning.tables.columns import Item
from ruledsl.learning.tables.training import DISCOUNT, Body, Examples

_PRIOR_ROWS = 4
_RULE_BITS = 2  # beside those of its conditions
_LEAST_BITS = 4  # that a rule must tell, or it may not even raise its class in other rows
_CODING = 0.3  # the weight of the probabilities in the misfit; the decisions have the rest
_TOLL = 0.0005  # the share of the misfit that a condition must save, and a rule twice


def estimate(hits: int, covered: int, class_rows: int, rows: int) -> float:
    """A rule's probability: its frequency, with a few more rows at its class's base rate."""
    prior = min(_PRIOR_ROWS, 1 + rows / 100)
    return float((hits + prior * class_rows / rows) / (covered + prior))


@frozen(eq=False)
class Rule:
    body: Body
    label: int
    rows: Bits
    probability: float
    decision: int
    """Its label, unless the other of two classes stays the more probable."""
    bits: float
    """What it alone tells of the rows: their number times its J."""
    price: float
    columns: int
    """A bit for each column that it reads."""
    naming: float
    """The part of its price that rules on the same columns pay once among them."""

    def overrides(self, other: Rule) -> bool:
        return self._covers(other) and not other._covers(self)

    def _covers(self, other: Rule) -> bool:
        return not other.columns & ~self.columns and all(
            any(own.implies(item) for own in self.body) for item in other.body
        )


def make_rule(examples: Examples, conditions: Iterable[Item], label: int) -> Rule | None:
    """None if it would not speak for its class."""
    items = set(conditions)
    body = tuple(sorted(i for i in items if not any(o.implies(i) for o in items if o != i)))
    rows = examples.passing(body)
    hits, covered = int(count(rows & examples.classes[label])), int(count(rows))
    counts = hits, covered, int(examples.class_sizes[label]), examples.size
    probability, bits = estimate(*counts), examples.size * float(j_measure(*counts))
    classes = len(examples.classes)
    indecisive = probability == 0.5 if classes == 2 else probability <= 1 / classes + 1e-3
    if indecisive or bits < _LEAST_BITS * examples.leniency**2:
        return None
    decision = label if classes > 2 or probability > 0.5 else 1 - label
    columns = {item.column for item in body}
    price, naming = (
        examples.leniency * (DISCOUNT * size + _RULE_BITS)
        for size in (examples.price(body), examples.naming(len(columns)))
    )
    mask = sum(1 << column for column in columns)
    return Rule(body, label, rows, probability, decision, bits, price, mask, naming)


class RuleSet:
    """`rules` stand most probable first. `overrides` pairs a specific rule with a general one."""

    def __init__(
        self,
        examples: Examples,
        rules: Sequence[Rule] = (),
        overrides: Sequence[tuple[Rule, Rule]] = (),
    ) -> None:
        self.examples, self.rules, self.overrides = examples, rules, overrides

    def with_rule(self, new: Rule) -> RuleSet:
        kin = [old for old in self.rules if old.columns | new.columns in (old.columns, new.columns)]
        pairs = [(new, old) for old in kin if new.overrides(old)]
        pairs += [(old, new) for old in kin if old.overrides(new)]
        rules = sorted([*self.rules, new], key=lambda rule: -rule.probability)
        return RuleSet(self.examples, rules, [*self.overrides, *pairs])

    def without(self, old: Rule) -> RuleSet:
        rules = [rule for rule in self.rules if rule is not old]
        return RuleSet(self.examples, rules, [pair for pair in self.overrides if old not in pair])

    def mended_by(self, new: Rule) -> int:
        """How many more rows a new rule would get right, overriding aside. This is quick."""
        place = bisect_right(self.rules, -new.probability, key=lambda rule: -rule.probability)
        rows = new.rows & self._left_from[place]
        return int(count(rows & self.examples.classes[new.decision]) - count(rows & self.right))

    @cached_property
    def _left_from(self) -> Bits:
        """For each place, the rows that no earlier rule speaks for."""
        return np.bitwise_or.accumulate(self.spoken_for[::-1])[::-1]

    @cached_property
    def spoken_for(self) -> Bits:
        """For each rule, and last for the base rates, the rows where it speaks."""
        applying = np.array([*(rule.rows for rule in self.rules), self.examples.everything])
        for specific, general in self.overrides:
            applying[self.rules.index(general)] &= ~specific.rows
        applying[1:] &= ~np.bitwise_or.accumulate(applying[:-1])
        return applying

    @cached_property
    def decisions(self) -> list[int]:
        """For each rule, and last for the base rates."""
        return [*(rule.decision for rule in self.rules), self.examples.default]

    @cached_property
    def right(self) -> Bits:
        """The rows that are decided rightly."""
        rows: Bits = np.bitwise_or.reduce(self.spoken_for & self.examples.classes[self.decisions])
        return rows

    @cached_property
    def errors(self) -> int:
        return self.examples.size - int(count(self.right))

    @cached_property
    def misfit(self) -> float:
        """A blend of the bits to correct the decisions and those to code the classes."""
        examples, spoken = self.examples, self.spoken_for
        others = len(examples.classes) - 1
        chances = np.array([rule.probability for rule in self.rules])
        hits = count(spoken[:-1] & examples.classes[[rule.label for rule in self.rules]])
        misses = count(spoken[:-1]) - hits
        base_rates = np.maximum(examples.class_sizes, 1) / examples.size
        coding = hits @ np.log2(chances) + misses @ np.log2((1 - chances) / others)
        coding += count(spoken[-1] & examples.classes) @ np.log2(base_rates)
        wrong = self.errors
        correcting = wrong * math.log2(math.e * others * examples.size / wrong) if wrong else 0
        return float((1 - _CODING) * correcting - _CODING * coding)

    @cached_property
    def price(self) -> float:
        namings = {rule.columns: rule.naming for rule in self.rules}
        return sum(rule.price - rule.naming for rule in self.rules) + sum(namings.values())

    @cached_property
    def cost(self) -> float:
        """The misfit and the prices. The toll keeps a large table from getting very many rules."""
        if any(s.label != s.decision == g.label for s, g in self.overrides):
            return math.inf  # so weak an exception would not silence the rule that it overrides
        toll = _TOLL / (len(self.examples.classes) - 1)
        size = sum(2 + len(rule.body) for rule in self.rules)
        return self.misfit * (1 + toll) ** size + self.price
