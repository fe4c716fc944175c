"""Rules with exceptions: rewrites joined clauses so that overriding keeps each effect's meaning."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

from attrs import evolve

from ruledsl.learning.traces.clauses.clause import ALMOST_CERTAIN
from ruledsl.learning.traces.relational.candidates import ActionClause, Candidate, Specificity
from ruledsl.learning.traces.relational.features import (
    AtomPattern,
    Holds,
    replace_terms,
    with_supports,
)
from ruledsl.learning.traces.relational.translation import Effects, WeightedEffects
from ruledsl.learning.traces.search.space import HypothesisSpace

_LIKELY = 0.45  # a little under the half at which lint reports a contradiction


def reconcile_exceptions(space: HypothesisSpace, clauses: list[ActionClause]) -> list[ActionClause]:
    clauses = _merge_equal_triggers(space.specificity, clauses)
    for place in sorted(range(len(clauses)), key=lambda place: len(clauses[place].body)):
        clauses[place], *siblings = _inherit_outcomes(space, clauses[place], clauses)
        clauses += siblings
    clauses = _guard_reversals(space.specificity, clauses)
    return [_drop_implied_types(space, clause, clauses) for clause in clauses]


def _merge_equal_triggers(
    specificity: Specificity, clauses: list[ActionClause]
) -> list[ActionClause]:
    """Joins rules of probability 0 or 1 that have the same conditions and the same exceptions."""
    merged: dict[object, ActionClause] = {}
    for clause in clauses:
        (probability, heads), *others = clause.outcomes
        key: object = clause
        if probability in (0, 1) and not others:
            exceptions = frozenset(c.trigger for c in clauses if c.overrides(clause, specificity))
            key = clause.trigger, probability, exceptions, heads[0].frees
        if key in merged:
            heads = tuple(dict.fromkeys((*merged[key].heads, *heads)))
            clause = evolve(clause, outcomes=((probability, heads),))
        merged[key] = clause
    return list(merged.values())


def _inherit_outcomes(
    space: HypothesisSpace, clause: ActionClause, clauses: Sequence[ActionClause]
) -> list[ActionClause]:
    """An overridden rule is set aside whole, so the exception takes over its other effects.

    A certain exception must stay certain, so for it they go to a rule with the same conditions.
    """
    specificity, added = space.specificity, list[ActionClause]()
    for general in () if clause.is_zero else clauses:
        if len(general.heads) > 1 and _contest(specificity, clause, general):
            siblings = (c for c in (*clauses, *added) if c.trigger == clause.trigger)
            overriding = [clause, *(c for c in siblings if _contest(specificity, c, general))]
            decided = {space.log.variable(head) for c in overriding for head in c.heads}
            lost = list(_lost_outcomes(space, clause, general, decided))
            if lost and clause.is_certain:
                added.append(evolve(clause, outcomes=_product((), lost)))
            elif lost:
                clause = evolve(clause, outcomes=_product(clause.outcomes, lost))
    return [clause, *added]


def _contest(
    specificity: Specificity, clause: ActionClause, general: ActionClause
) -> tuple[Candidate, ...]:
    """Two effects by which the clause overrides the general one, or none.

    A certain clause claims a variable even where its effect holds, so it meets either sign.
    """
    wins = specificity.is_more_specific if clause.is_certain else specificity.overrides
    return next((pair for pair in product(clause.rules, general.rules) if wins(*pair)), ())


def _lost_outcomes(
    space: HypothesisSpace, clause: ActionClause, general: ActionClause, decided: set[AtomPattern]
) -> Iterator[WeightedEffects]:
    """The general rule's outcomes, in the exception's terms, on the variables not `decided`."""
    rule, other = _contest(space.specificity, clause, general)
    bindings = dict(zip(other.head.given, rule.head.given, strict=True))
    for probability, heads in general.outcomes:
        effects = (head for head in replace_terms(heads, bindings) if isinstance(head, Holds))
        lost = tuple(head for head in effects if space.log.variable(head) not in decided)
        if probability and lost:
            yield probability, lost


def _product(
    first: Sequence[WeightedEffects], second: Sequence[WeightedEffects]
) -> tuple[WeightedEffects, ...]:
    """The outcomes of two independent rules as those of one."""
    sides = ([*side, (max(1 - sum(p for p, _ in side), 0), ())] for side in (first, second))
    outcomes: dict[Effects, float] = defaultdict(float)
    for (p, ours), (q, theirs) in product(*sides):
        if effects := (*ours, *theirs):
            outcomes[effects] += ALMOST_CERTAIN * p * q
    return tuple((probability, effects) for effects, probability in outcomes.items())


def _reverses_a_rule(
    specificity: Specificity, clause: ActionClause, clauses: Sequence[ActionClause]
) -> bool:
    """Whether it is more specific than a rule for the opposite effect."""
    pairs = (pair for other in clauses for pair in product(clause.rules, other.rules))
    return any(a.head.sign != b.head.sign and specificity.is_more_specific(a, b) for a, b in pairs)


def _guard_reversals(specificity: Specificity, clauses: list[ActionClause]) -> list[ActionClause]:
    """If a likely rule reverses a more general one, adds that its effect does not hold yet.

    The two then no longer seem to contradict each other. Its exceptions get the condition too, to
    stay more specific; one that has other effects is also kept as it was.
    """

    def guarded(clause: ActionClause, general: Candidate) -> ActionClause:
        alike = (rule for rule in clause.rules if rule.head.sign == general.head.sign)
        guards = (rule.unmet for rule in alike if specificity.covers(rule, general))
        return evolve(clause, body=with_supports((*clause.body, *guards)))

    for clause in list(clauses):
        (probability, heads), *others = clause.outcomes
        likely = not others and _LIKELY < probability < 1 and len(heads) == 1
        if likely and clause in clauses and _reverses_a_rule(specificity, clause, clauses):
            family = [
                c
                for c in clauses
                if c == clause or (not c.is_certain and c.overrides(clause, specificity))
            ]
            clauses = [c for c in clauses if c not in family or len(c.heads) > 1]
            clauses += [guarded(c, clause.rules[0]) for c in family]
    return list(dict.fromkeys(clauses))


def _drop_implied_types(
    space: HypothesisSpace, clause: ActionClause, clauses: Sequence[ActionClause]
) -> ActionClause:
    """Drops type guards that other conditions imply, unless it needs them to override a rule."""
    implied = [
        feature
        for feature in clause.body
        if isinstance(feature, Holds) and space.log.is_type(feature)
        if space.log.implies_type(clause.body, feature.given[0], feature.pattern.name)
    ]
    if not clause.is_certain and any(clause.overrides(c, space.specificity) for c in clauses):
        implied = [feature for feature in implied if space.log.is_guard(feature, clause.heads)]
    return evolve(clause, body=tuple(feature for feature in clause.body if feature not in implied))
