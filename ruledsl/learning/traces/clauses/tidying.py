"""Last touches to whole rules, which keep what each one means beside the others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

from attrs import evolve

from ruledsl.learning.traces.candidates.log import Log
from ruledsl.learning.traces.candidates.terms import (
    Feature,
    Holds,
    Named,
    Pattern,
    Rule,
    Term,
    closed,
    implies,
    renamed,
)
from ruledsl.learning.traces.clauses.findings import Clause, Outcome, frees_of


def tidied(log: Log, clauses: list[Clause]) -> list[Clause]:
    clauses = _with_twins_joined(clauses)
    for place in sorted(range(len(clauses)), key=lambda place: len(clauses[place].body)):
        clauses[place] = _restated(log, clauses[place], clauses)
    clauses = _pointed(clauses)
    clauses = [_untyped(log, clause, clauses) for clause in clauses]
    return [_without_implied(log, clause) for clause in clauses]


def _without_implied(log: Log, clause: Clause) -> Clause:
    """`N >= 3` says `N >= 2`, and `Color = red` says `Color != blue`."""
    holding = [feature for feature in clause.body if isinstance(feature, Holds)]
    spelt = [f for f in holding if log.facts[f.pattern.name].valued and _ends_named(f)]
    known = {(log.variable(f), f.pattern.lag) for f in spelt if f.sign}
    idle = {f for f in spelt if not f.sign and (log.variable(f), f.pattern.lag) in known}
    body = [feature for feature in clause.body if feature not in idle]
    kept = (f for f in body if not any(other != f and implies(other, f) for other in body))
    return evolve(clause, body=tuple(kept))


def _ends_named(holds: Holds) -> bool:
    return isinstance(holds.pattern.terms[-1], Named)


def _with_twins_joined(clauses: list[Clause]) -> list[Clause]:
    """Joins rules of probability 0 or 1 that have the same conditions and the same exceptions."""
    twins: dict[object, Clause] = {}
    for clause in clauses:
        (probability, heads), *others = clause.outcomes
        key: object = clause
        if probability in (0, 1) and not others:
            exceptions = frozenset(other.trigger for other in clauses if other.overrides(clause))
            key = clause.trigger, probability, exceptions, frees_of(heads[0])
        if key in twins:
            heads = tuple(dict.fromkeys((*twins[key].heads, *heads)))
            clause = evolve(clause, outcomes=((probability, heads),))
        twins[key] = clause
    return list(twins.values())


def _restated(log: Log, clause: Clause, clauses: Sequence[Clause]) -> Clause:
    """An overridden rule is set aside whole, so its other effects become outcomes of this one."""
    for general in clauses if clause.acts else ():
        if len(general.heads) > 1 and clause.overrides(general):
            siblings = (c for c in clauses if c.trigger == clause.trigger and c.overrides(general))
            own = {log.variable(head) for c in (clause, *siblings) for head in c.heads}
            if lost := list(_lost(log, clause, general, own)):
                outcomes = _crossed(clause.outcomes, lost)
                if clause.certain and _has_contrary(clause, clauses):
                    outcomes += ((0.0, tuple(rule.unmet for rule in clause.rules)),)
                clause = evolve(clause, outcomes=outcomes)
    return clause


def _crossed(ours: Sequence[Outcome], theirs: Sequence[Outcome]) -> tuple[Outcome, ...]:
    """The outcomes of two independent rules as those of one, which is never certain."""
    sides = ([*side, (max(1 - sum(p for p, _ in side), 0), ())] for side in (ours, theirs))
    outcomes: dict[tuple[Holds, ...], float] = {}
    for (p, first), (q, second) in product(*sides):
        if heads := (*first, *second):
            outcomes[heads] = outcomes.get(heads, 0) + 0.999 * p * q
    return tuple((chance, heads) for heads, chance in outcomes.items())


def _lost(log: Log, clause: Clause, general: Clause, own: set[Pattern]) -> Iterator[Outcome]:
    """The general rule's outcomes on the variables that the overriding rule leaves out."""
    for rule, other in product(clause.rules, general.rules):
        if rule.head.sign == other.head.sign and rule.overrides(other):
            renaming: dict[Term, Term] = dict(zip(other.head.given, rule.head.given, strict=True))
            for chance, heads in general.outcomes:
                effects = (head for head in renamed(heads, renaming) if isinstance(head, Holds))
                lost = tuple(head for head in effects if log.variable(head) not in own)
                if chance and lost:
                    yield chance, lost
            return


def _has_contrary(clause: Clause, clauses: Sequence[Clause]) -> bool:
    """Whether it is more specific than a rule for the opposite effect."""
    pairs = ((rule, other) for c in clauses for rule, other in product(clause.rules, c.rules))
    return any(rule.head.sign != other.head.sign and rule.overrides(other) for rule, other in pairs)


def _pointed(clauses: list[Clause]) -> list[Clause]:
    """A likely effect that seems to contradict a wider rule's says that it is only the way back.

    Its exceptions must say so too. One with other effects is also kept as it was.
    """
    for clause in list(clauses):
        (chance, heads), *others = clause.outcomes
        likely = not others and 0.45 < chance < 1 and len(heads) == 1
        if likely and clause in clauses and _has_contrary(clause, clauses):
            rule = clause.rules[0]
            family = [c for c in clauses if c == clause or (c.overrides(clause) and not c.certain)]
            clauses = [c for c in clauses if c not in family or len(c.heads) > 1]
            clauses += [evolve(c, body=closed((*c.body, *_unmet(c, rule)))) for c in family]
    return list(dict.fromkeys(clauses))


def _unmet(clause: Clause, general: Rule) -> list[Holds]:
    return [
        rule.unmet
        for rule in clause.rules
        if rule.head.sign == general.head.sign and rule.covers(general)
    ]


def _untyped(log: Log, clause: Clause, clauses: Sequence[Clause]) -> Clause:
    """Without the types that other conditions imply, unless it needs them to override a rule."""
    if not clause.certain and any(map(clause.overrides, clauses)):
        return clause

    def is_idle(feature: Feature) -> bool:
        if not isinstance(feature, Holds) or not log.is_type(feature):
            return False
        return log.implies_type(clause.body, feature.given[0], feature.pattern.name)

    return evolve(clause, body=tuple(feature for feature in clause.body if not is_idle(feature)))
