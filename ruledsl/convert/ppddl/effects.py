"""PPDDL's effects, and the outcomes that they have."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

from attrs import evolve, frozen

from ruledsl.convert.ppddl.formulas import ALWAYS, NEVER, Formula, all_of, bind, conjuncts, negate
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.diagnostics import NOWHERE, Span
from ruledsl.syntax.tree import Literal, Substitution, Var


@frozen
class Together:
    parts: tuple[Effect, ...]


@frozen
class When:
    condition: Formula
    effect: Effect


@frozen
class ForEach:
    """`effect` is a `When` that tests the variables' types."""

    variables: tuple[Var, ...]
    effect: Effect
    span: Span = NOWHERE


@frozen
class Chance:
    branches: tuple[tuple[Fraction, Effect], ...]


Effect = Literal | Together | When | ForEach | Chance
NOTHING = Together(())


def inside(effect: Effect, change: Callable[[Effect], Effect]) -> Effect:
    """The effect with each of its direct parts changed."""
    match effect:
        case Together(parts):
            return Together(tuple(map(change, parts)))
        case When() | ForEach():
            return evolve(effect, effect=change(effect.effect))
        case Chance(branches):
            return Chance(tuple((p, change(branch)) for p, branch in branches))
    return effect


def bound(effect: Effect, substitution: Substitution) -> Effect:
    if isinstance(effect, Literal):
        return effect.bind(substitution)
    if isinstance(effect, When):
        effect = When(bind(effect.condition, substitution), effect.effect)
    return inside(effect, lambda part: bound(part, substitution))


def changes(effect: Effect, condition: Formula = ALWAYS) -> Iterator[tuple[Formula, Literal]]:
    """Each literal, with the conditions on the way to it."""
    match effect:
        case Literal():
            yield condition, effect
        case When():
            yield from changes(effect.effect, all_of([condition, effect.condition]))
        case ForEach():
            yield from changes(effect.effect, condition)
        case Together(parts):
            for part in parts:
                yield from changes(part, condition)
        case Chance(branches):
            for _, branch in branches:
                yield from changes(branch, condition)


def trimmed(effect: Effect, precondition: Formula) -> Effect:
    """Without the literals that are known to hold already, unless one may undo a deletion."""
    deleted = {literal.atom.name for _, literal in changes(effect) if literal.value != TRUE}

    def trim(part: Effect, known: frozenset[Formula]) -> Effect:
        if isinstance(part, When):
            known = known.union(conjuncts(part.condition))
        elif isinstance(part, Literal) and part in known:
            return part if part.value == TRUE and part.atom.name in deleted else NOTHING
        return inside(part, lambda inner: trim(inner, known))

    return trim(effect, frozenset(conjuncts(precondition)))


Outcomes = dict[frozenset[Literal], Fraction]
_NO_CHANGE: Outcomes = {frozenset(): Fraction(1)}


class Case(NamedTuple):
    condition: Formula
    outcomes: Outcomes


Budget = Callable[[int], None]
"""Told how many cases or outcomes there are to be, it refuses if those are too many."""


def cases(effect: Effect, budget: Budget) -> list[Case]:
    """Conditions of which exactly one holds, each with the effect's outcomes there."""
    match effect:
        case Literal():
            return [Case(ALWAYS, {frozenset([effect]): Fraction(1)})]
        case When(condition, inner):
            met = _crossed([Case(condition, _NO_CHANGE)], cases(inner, budget), _both, budget)
            return met if condition == ALWAYS else [*met, Case(negate(condition), _NO_CHANGE)]
        case Together(parts):
            found = [Case(ALWAYS, _NO_CHANGE)]
            for part in parts:
                found = _crossed(found, cases(part, budget), _both, budget)
            return found
        case Chance(branches):
            found = [Case(ALWAYS, {})]
            for chance, branch in (*branches, (1 - sum(p for p, _ in branches), NOTHING)):
                if chance > 0:
                    weight: Outcomes = {frozenset(): Fraction(chance)}
                    scaled = _crossed([Case(ALWAYS, weight)], cases(branch, budget), _both, budget)
                    found = _crossed(found, scaled, _either, budget)
            return found
    raise AssertionError("`forall` is expanded before it is split into cases")


def _crossed(
    left: list[Case],
    right: list[Case],
    combine: Callable[[Outcomes, Outcomes, Budget], Outcomes],
    budget: Budget,
) -> list[Case]:
    found, size = [], 0
    for one in left:
        for other in right:
            if (condition := all_of([one.condition, other.condition])) != NEVER:
                found.append(Case(condition, combine(one.outcomes, other.outcomes, budget)))
                size += len(found[-1].outcomes)
                budget(size)
    return found


def _both(left: Outcomes, right: Outcomes, budget: Budget) -> Outcomes:
    budget(len(left) * len(right))
    return _summed((_net(a | b), p * q) for a, p in left.items() for b, q in right.items())


def _either(left: Outcomes, right: Outcomes, budget: Budget) -> Outcomes:
    return _summed([*left.items(), *right.items()])


def _net(outcome: frozenset[Literal]) -> frozenset[Literal]:
    """Adding comes after deleting."""
    added = {literal.atom for literal in outcome if literal.value == TRUE}
    return frozenset(e for e in outcome if e.value == TRUE or e.atom not in added)


def _summed(outcomes: Iterable[tuple[frozenset[Literal], Fraction]]) -> Outcomes:
    total: Outcomes = defaultdict(Fraction)
    for outcome, chance in outcomes:
        total[outcome] += chance
    return total
