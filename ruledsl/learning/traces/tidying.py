"""Last touches to whole rules, which keep what each one means beside the others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

from attrs import evolve

from ruledsl.learning.traces.findings import Clause, frees_of
from ruledsl.learning.traces.log import Log
from ruledsl.learning.traces.terms import Feature, Holds, Term, closed, implies, renamed


def tidied(log: Log, clauses: list[Clause]) -> list[Clause]:
    clauses = _with_twins_joined([_without_implied(clause) for clause in clauses])
    for place in sorted(range(len(clauses)), key=lambda place: len(clauses[place].body)):
        clauses[place] = _restated(log, clauses[place], clauses)
    return [_untyped(log, _pointed(clause, clauses), clauses) for clause in clauses]


def _without_implied(clause: Clause) -> Clause:
    body = clause.body
    kept = (f for f in body if not any(other != f and implies(other, f) for other in body))
    return evolve(clause, body=tuple(kept))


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
    if not clause.acts or (clause.certain and _has_contrary(clause, clauses)):
        return clause
    for general in clauses:
        own = {log.variable(head) for head in clause.heads}
        if lost := list(_lost(log, clause, general, own)):
            idle = 1 - sum(chance for chance, _ in clause.outcomes)
            spared = 1 - sum(chance for chance, _ in lost)
            outcomes: dict[tuple[Holds, ...], float] = {}
            for (p, ours), (q, theirs) in product(
                [*clause.outcomes, (idle, ())], [*lost, (spared, ())]
            ):
                if heads := (*ours, *theirs):
                    outcomes[heads] = outcomes.get(heads, 0) + max(0.999 * p * q, 1e-6)
            clause = evolve(clause, outcomes=tuple((p, heads) for heads, p in outcomes.items()))
    return clause


def _lost(
    log: Log, clause: Clause, general: Clause, own: set[object]
) -> Iterator[tuple[float, tuple[Holds, ...]]]:
    """The general rule's outcomes on the variables that the overriding rule leaves out."""
    pairs = product(clause.rules, general.rules if len(general.heads) > 1 else ())
    for rule, other in pairs:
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


def _pointed(clause: Clause, clauses: Sequence[Clause]) -> Clause:
    """Beside a wider rule for the opposite effect, a rule says that its own effect is unmet."""

    def is_plain(other: Clause) -> bool:
        return len(other.heads) == 1 and not other.certain

    if not (is_plain(clause) and _has_contrary(clause, clauses)):
        return clause
    if not all(is_plain(other) for other in clauses if other.overrides(clause)):
        return clause
    return evolve(clause, body=closed((*clause.body, clause.rules[0].unmet)))


def _untyped(log: Log, clause: Clause, clauses: Sequence[Clause]) -> Clause:
    """Without the types that other conditions imply, unless it needs them to override a rule."""
    if not clause.certain and any(map(clause.overrides, clauses)):
        return clause

    def is_idle(feature: Feature) -> bool:
        if not isinstance(feature, Holds) or not log.is_type(feature):
            return False
        return log.implies_type(clause.body, feature.given[0], feature.pattern.name)

    return evolve(clause, body=tuple(feature for feature in clause.body if not is_idle(feature)))
