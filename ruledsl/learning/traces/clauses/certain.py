"""Certain effects that come together become one rule."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ruledsl.learning.traces.bits import Words, pack
from ruledsl.learning.traces.candidates.log import Log
from ruledsl.learning.traces.candidates.rows import Rows
from ruledsl.learning.traces.candidates.scopes import surcharge
from ruledsl.learning.traces.candidates.terms import Body, Free, Rule, closed, needs
from ruledsl.learning.traces.clauses.findings import Clause, Findings, Sites, frees_of, useful


def certain_clauses(sites: Sites, findings: Findings) -> tuple[list[Clause], Findings]:
    """The clauses of the certain rules that have no exceptions, and the rules that are left."""
    undoing = _Undoing(sites.log)
    findings = _guarded(undoing, {r: _doubted(sites.log, r, findings) for r in findings})
    places: dict[tuple[str | None, tuple[Free, ...]], list[Rule]] = {}
    for rule, probability in findings.items():
        if probability == 1 and not _has_exception(rule, findings):
            places.setdefault((rule.action, frees_of(rule.head)), []).append(rule)
    anytime = {(r.head.pattern.name, r.head.sign) for r in findings if r.action is None}
    holding = [r for r in sites.shop.holding if (r.head.pattern.name, not r.head.sign) in anytime]
    clauses = []
    for (action, _), rules in places.items():
        rows = sites.rows(action, [rule.head for rule in rules])
        clauses += _Merger(rows, rules, undoing, holding).clauses()
    merged = {rule for rules in places.values() for rule in rules}
    left = {rule: p for rule, p in findings.items() if rule not in merged}
    sure = [rule for clause in clauses for rule in clause.rules]
    return clauses, useful({r: p for r, p in left.items() if p or _is_needed(sites, r, sure, left)})


def _has_exception(rule: Rule, findings: Findings) -> bool:
    return any(
        p < 1 and o.head.sign == rule.head.sign and o.overrides(rule) for o, p in findings.items()
    )


def _is_needed(sites: Sites, zero: Rule, sure: Sequence[Rule], left: Findings) -> bool:
    """Whether a rule of probability 0 stops anything that a certain rule does not."""
    if any(p == 1 and zero.overrides(rule) for rule, p in left.items()):
        return True
    rows = sites.rows(zero.action, [zero.head])
    stopped = rows.where([*zero.body, zero.unmet])
    return bool((stopped & ~sites.claimed(sure, zero.action, zero.head, rows)).any())


class _Undoing:
    """A certain rule also keeps its effect from being undone, which the log may contradict."""

    def __init__(self, log: Log) -> None:
        self._changes: dict[tuple[str, bool], Rows] = {}
        for effect in log.effects:
            facts = log.facts[effect.name]
            roots = {Free(place): effect.columns[place] for place in range(facts.arity)}
            undone = effect.name, facts.valued or not effect.sign
            self._changes[undone] = Rows(log, effect.steps, dict(roots.items()))

    def contradicts(self, rule: Rule) -> bool:
        rows = self._changes.get((rule.head.pattern.name, rule.head.sign))
        if rows is None:
            return False
        if any(free not in rows.roots for free in frees_of(rule.head)):
            return rule.unmet not in rule.conditions
        return bool(rows.instances(rule.plus([rule.head])).any())


def _doubted(log: Log, rule: Rule, findings: Findings) -> float:
    """The rule's probability. A base rate is not certain if chance would as well never fail it."""
    if findings[rule] < 1 or rule.action is not None or not all(map(log.is_type, rule.body)):
        return findings[rule]
    contrary = (p for r, p in findings.items() if r.head == rule.unmet and r.action is None)
    own = (e for e in log.effects if (e.name, e.sign) == (rule.head.pattern.name, rule.head.sign))
    return 0.999 if 0 < min(contrary, default=0) * len(next(own).steps) < 7 else 1


def _guarded(undoing: _Undoing, findings: Findings) -> Findings:
    """Such a rule, and so each of its exceptions, is limited to where its effect is unmet."""
    wrong = [rule for rule, p in findings.items() if p == 1 and undoing.contradicts(rule)]
    return {
        rule.plus([rule.unmet])
        if any(rule.head.sign == other.head.sign and rule.covers(other) for other in wrong)
        else rule: p
        for rule, p in findings.items()
    }


class _Merger:
    def __init__(
        self, rows: Rows, rules: list[Rule], undoing: _Undoing, holding: list[Rule]
    ) -> None:
        self.rows, self.rules, self.undoing = rows, rules, undoing
        self._could = {rule: pack(rows.outcomes(rule.head)[0]) for rule in rules}
        self._could |= dict.fromkeys(holding, rows.everything)  # met or not, they matter
        self._fired = {rule: self._firing(rule, rule.body) for rule in rules}

    def _firing(self, rule: Rule, body: Body) -> Words:
        return self.rows.all(body) & self._could[rule]

    def clauses(self) -> list[Clause]:
        groups: list[list[Rule]] = []
        for rule in sorted(
            self.rules, key=lambda rule: -int(np.bitwise_count(self._fired[rule]).sum())
        ):
            group = next((g for g in groups if self._shared([*g, rule]) is not None), None)
            if group is None:
                groups.append([rule])
            else:
                group.append(rule)
        return [self._clause(group) for group in groups]

    def _shared(self, group: list[Rule]) -> Body | None:
        """The most that holds wherever any of the rules fires, if under it each fires as before."""
        fired = np.bitwise_or.reduce([self._fired[rule] for rule in group])
        offered = [*(f for rule in group for f in rule.body), *(rule.unmet for rule in group)]
        common = (f for f in dict.fromkeys(offered) if not (fired & ~self.rows.words(f)).any())
        body = closed((*(f for rule in group for f in rule.head.pattern.supports), *common))
        alike = all((self._firing(rule, body) == self._fired[rule]).all() for rule in group)
        return body if alike and self._is_safe(group, body) else None

    def _is_safe(self, group: list[Rule], body: Body) -> bool:
        return not any(self.undoing.contradicts(Rule(r.action, body, r.head)) for r in group)

    def _clause(self, group: list[Rule]) -> Clause:
        heads = tuple(dict.fromkeys(rule.head for rule in group))
        body = self._shared(group) or group[0].body
        learned = {feature for rule in group for feature in rule.body}
        log = self.rows.log
        order = sorted(body, key=lambda f: (-surcharge(log, f), f in learned))
        # The rows hold only objects of the right types, so they cannot show that one is needed.
        for feature in [*order, *reversed(body)]:
            shorter = tuple(f for f in body if f != feature)
            needed = needs((*shorter, *heads))
            if feature in body and feature not in needed and not log.is_type(feature):
                alike = ((self._firing(r, shorter) == self._fired[r]).all() for r in group)
                if all(alike) and self._is_safe(group, shorter):
                    body = shorter
        ordered = tuple(sorted(heads, key=lambda head: not head.sign))
        return Clause(group[0].action, body, ((1.0, ordered),))
