"""Merges deterministic effects that fire together into STRIPS-like operators.

A certain rule does more than make its effect: while it applies, nothing can undo that effect. So
each step here checks that the log shows no such undoing.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np
from attrs import evolve

from ruledsl.arrays.bitsets import pack, popcount
from ruledsl.arrays.types import Ids
from ruledsl.learning.traces import objective
from ruledsl.learning.traces.clauses.clause import (
    ALMOST_CERTAIN,
    RuleProbabilities,
    shared_rows,
    without_idle_zeros,
)
from ruledsl.learning.traces.relational.candidates import ActionClause, Candidate, Specificity
from ruledsl.learning.traces.relational.features import Body, Free, Term, supports_of, with_supports
from ruledsl.learning.traces.relational.log import Log
from ruledsl.learning.traces.relational.rows import StepRows
from ruledsl.learning.traces.search.theory import Theory

_MIN_PREVENTED = 7  # opposite changes that a certain base rate must be expected to have prevented


def merge_certain(
    theory: Theory, rules: RuleProbabilities
) -> tuple[list[ActionClause], RuleProbabilities]:
    """The clauses of the certain rules that have no exceptions, and the rules that are left."""
    log, specificity = theory.space.log, theory.space.specificity
    reversals = _Reversals(log)
    rules = {rule: _tempered(log, rule, rules) for rule in rules}
    rules = _guarded(rules, reversals, specificity)
    uncertain = [rule for rule, probability in rules.items() if probability < 1]
    groups: dict[tuple[str | None, tuple[Free, ...]], list[Candidate]] = defaultdict(list)
    for rule, probability in rules.items():
        if probability == 1 and not any(specificity.overrides(other, rule) for other in uncertain):
            groups[rule.action, rule.head.frees].append(rule)
    spontaneous = {(r.head.pattern.name, r.head.sign) for r in rules if r.action is None}
    preventing = [
        r for r in theory.unconditional if (r.head.pattern.name, not r.head.sign) in spontaneous
    ]
    clauses = []
    for (action, _), members in groups.items():
        rows = shared_rows(theory, action, [rule.head for rule in members])
        clauses += _OperatorMerger(rows, members, reversals, preventing).clauses()
    merged = {rule for members in groups.values() for rule in members}
    left = {rule: p for rule, p in rules.items() if rule not in merged}
    return clauses, without_idle_zeros(left, specificity)


class _Reversals:
    """The logged changes, under the effect that each one undoes."""

    def __init__(self, log: Log) -> None:
        self._changes: dict[tuple[str, bool], StepRows] = {}
        for effect in log.effects:
            facts = log.facts[effect.name]
            roots: dict[Term, Ids] = {Free(k): effect.columns[k] for k in range(facts.arity)}
            undone = effect.name, facts.valued or not effect.sign
            self._changes[undone] = StepRows(log, effect.steps, roots)

    def contradict(self, rule: Candidate) -> bool:
        """Whether the rule's effect was undone in a step where the rule applied."""
        rows = self._changes.get((rule.head.pattern.name, rule.head.sign))
        if rows is None:
            return False
        if any(free not in rows.roots for free in rule.head.frees):
            return rule.unmet not in rule.features
        return bool(rows.instances_of(rule.plus([rule.head])).any())


def _tempered(log: Log, rule: Candidate, rules: RuleProbabilities) -> float:
    """The rule's probability, kept below 1 for a base rate whose certainty the log cannot show."""
    if rules[rule] < 1 or rule.action is not None or not all(map(log.is_type, rule.body)):
        return rules[rule]
    contrary = (p for r, p in rules.items() if r.head == rule.unmet and r.action is None)
    key = rule.head.pattern.name, rule.head.sign
    changes = next(len(e.steps) for e in log.effects if (e.name, e.sign) == key)
    return ALMOST_CERTAIN if 0 < min(contrary, default=0) * changes < _MIN_PREVENTED else 1


def _guarded(
    rules: RuleProbabilities, reversals: _Reversals, specificity: Specificity
) -> RuleProbabilities:
    """Adds "the effect does not hold yet" to contradicted certain rules and to their exceptions."""
    contradicted = [rule for rule, p in rules.items() if p == 1 and reversals.contradict(rule)]

    def needs_guard(rule: Candidate) -> bool:
        alike = (other for other in contradicted if other.head.sign == rule.head.sign)
        return any(rule == other or specificity.covers(rule, other) for other in alike)

    return {r.plus([r.unmet]) if needs_guard(r) else r: p for r, p in rules.items()}


class _OperatorMerger:
    """Greedily groups rules under a shared body, in which each fires in the same rows as before."""

    def __init__(
        self,
        rows: StepRows,
        rules: list[Candidate],
        reversals: _Reversals,
        preventing: list[Candidate],
    ) -> None:
        """The `preventing` rules must keep applying even where their effect already holds."""
        self._rows, self._rules, self._reversals = rows, rules, reversals
        self._relevant = {rule: pack(rows.outcomes(rule.head)[0]) for rule in rules}
        self._relevant |= dict.fromkeys(preventing, rows.everything)
        self._fired = {rule: rows.all(rule.body) & self._relevant[rule] for rule in rules}

    def clauses(self) -> list[ActionClause]:
        groups: list[list[Candidate]] = []
        for rule in sorted(self._rules, key=lambda rule: -int(popcount(self._fired[rule]))):
            fitting = next((g for g in groups if self._shared_body([*g, rule]) is not None), None)
            if fitting is None:
                groups.append([rule])
            else:
                fitting.append(rule)
        return [self._clause(rules) for rules in groups]

    def _shared_body(self, rules: list[Candidate]) -> Body | None:
        """The conditions that hold wherever any of the rules fires, if they serve for all."""
        fired = np.bitwise_or.reduce([self._fired[rule] for rule in rules])
        offered = [*(f for rule in rules for f in rule.body), *(rule.unmet for rule in rules)]
        common = (f for f in dict.fromkeys(offered) if not (fired & ~self._rows.words(f)).any())
        body = with_supports((*(f for rule in rules for f in rule.head.pattern.supports), *common))
        return body if self._serves(body, rules) else None

    def _serves(self, body: Body, rules: list[Candidate]) -> bool:
        """Whether with this body each rule fires as before, and the log contradicts none."""
        holds = self._rows.all(body)
        same = all(((holds & self._relevant[rule]) == self._fired[rule]).all() for rule in rules)
        return same and not any(self._reversals.contradict(evolve(r, body=body)) for r in rules)

    def _clause(self, rules: list[Candidate]) -> ActionClause:
        """Drops the needless conditions: the most complex first, then the supports left over."""
        log, heads = self._rows.log, tuple(dict.fromkeys(rule.head for rule in rules))
        body = self._shared_body(rules) or rules[0].body
        learned = {feature for rule in rules for feature in rule.body}
        order = sorted(body, key=lambda f: (-objective.complexity(log, f), f in learned))
        for feature in [*order, *reversed(body)]:
            shorter = tuple(f for f in body if f != feature)
            # The rows hold only objects of the right types, so they cannot show that one is needed.
            needed = log.is_type(feature) or feature in supports_of((*shorter, *heads))
            if feature in body and not needed and self._serves(shorter, rules):
                body = shorter
        effects = tuple(sorted(heads, key=lambda head: not head.sign))
        return ActionClause(rules[0].action, body, ((1.0, effects),))
