"""PPDDL effects, and their normal form: exclusive conditions, each with its random outcomes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

from attrs import evolve, frozen

from ruledsl.convert.ppddl.formulas import ALWAYS, NEVER, Formula, all_of, bind, conjuncts, negate
from ruledsl.diagnostics import NOWHERE, Span
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import Literal, Substitution, Var


@frozen
class AndEffect:
    parts: tuple[Effect, ...]


@frozen
class WhenEffect:
    condition: Formula
    effect: Effect


@frozen
class ForallEffect:
    """`effect` is a `When` that tests the variables' types."""

    variables: tuple[Var, ...]
    effect: Effect
    span: Span = NOWHERE


@frozen
class ProbabilisticEffect:
    branches: tuple[tuple[Fraction, Effect], ...]


Effect = Literal | AndEffect | WhenEffect | ForallEffect | ProbabilisticEffect
NOTHING = AndEffect(())


def map_parts(effect: Effect, change: Callable[[Effect], Effect]) -> Effect:
    """The effect with `change` applied to each of its direct parts."""
    match effect:
        case AndEffect(parts):
            return AndEffect(tuple(map(change, parts)))
        case WhenEffect() | ForallEffect():
            return evolve(effect, effect=change(effect.effect))
        case ProbabilisticEffect(branches):
            return ProbabilisticEffect(tuple((p, change(branch)) for p, branch in branches))
    return effect


def bind_effect(effect: Effect, substitution: Substitution) -> Effect:
    if isinstance(effect, Literal):
        return effect.bind(substitution)
    if isinstance(effect, WhenEffect):
        effect = WhenEffect(bind(effect.condition, substitution), effect.effect)
    return map_parts(effect, lambda part: bind_effect(part, substitution))


def changes(effect: Effect, condition: Formula = ALWAYS) -> Iterator[tuple[Formula, Literal]]:
    """Each literal of the effect, with the conjunction of the `when` conditions around it."""
    match effect:
        case Literal():
            yield condition, effect
        case WhenEffect():
            yield from changes(effect.effect, all_of([condition, effect.condition]))
        case ForallEffect():
            yield from changes(effect.effect, condition)
        case AndEffect(parts):
            for part in parts:
                yield from changes(part, condition)
        case ProbabilisticEffect(branches):
            for _, branch in branches:
                yield from changes(branch, condition)


def trimmed(effect: Effect, precondition: Formula) -> Effect:
    """The effect without literals that already hold, except additions that may undo a deletion."""
    deleted = {literal.atom.name for _, literal in changes(effect) if literal.value != TRUE}

    def trim(part: Effect, known: frozenset[Formula]) -> Effect:
        if isinstance(part, WhenEffect):
            known = known.union(conjuncts(part.condition))
        elif isinstance(part, Literal) and part in known:
            return part if part.value == TRUE and part.atom.name in deleted else NOTHING
        return map_parts(part, lambda inner: trim(inner, known))

    return trim(effect, frozenset(conjuncts(precondition)))


Outcomes = dict[frozenset[Literal], Fraction]
_NO_CHANGE: Outcomes = {frozenset(): Fraction(1)}


class EffectCase(NamedTuple):
    condition: Formula
    outcomes: Outcomes


Budget = Callable[[int], None]
"""Takes a number of cases or outcomes, and raises if it is past the limit."""


def cases(effect: Effect, budget: Budget) -> list[EffectCase]:
    """The normal form: exclusive and exhaustive conditions, each with its outcomes."""
    match effect:
        case Literal():
            return [EffectCase(ALWAYS, {frozenset([effect]): Fraction(1)})]
        case WhenEffect(condition, inner):
            met = _product(
                [EffectCase(condition, _NO_CHANGE)], cases(inner, budget), _independent, budget
            )
            return met if condition == ALWAYS else [*met, EffectCase(negate(condition), _NO_CHANGE)]
        case AndEffect(parts):
            product = [EffectCase(ALWAYS, _NO_CHANGE)]
            for part in parts:
                product = _product(product, cases(part, budget), _independent, budget)
            return product
        case ProbabilisticEffect(branches):
            product = [EffectCase(ALWAYS, {})]
            for chance, branch in (*branches, (1 - sum(p for p, _ in branches), NOTHING)):
                if chance > 0:
                    weight: Outcomes = {frozenset(): Fraction(chance)}
                    scaled = _product(
                        [EffectCase(ALWAYS, weight)], cases(branch, budget), _independent, budget
                    )
                    product = _product(product, scaled, _mixture, budget)
            return product
    raise AssertionError("`forall` is expanded before it is split into cases")


def _product(
    left: list[EffectCase],
    right: list[EffectCase],
    combine: Callable[[Outcomes, Outcomes, Budget], Outcomes],
    budget: Budget,
) -> list[EffectCase]:
    product, size = [], 0
    for one in left:
        for other in right:
            if (condition := all_of([one.condition, other.condition])) != NEVER:
                product.append(EffectCase(condition, combine(one.outcomes, other.outcomes, budget)))
                size += len(product[-1].outcomes)
                budget(size)
    return product


def _independent(left: Outcomes, right: Outcomes, budget: Budget) -> Outcomes:
    budget(len(left) * len(right))
    return _summed((_adds_win(a | b), p * q) for a, p in left.items() for b, q in right.items())


def _mixture(left: Outcomes, right: Outcomes, budget: Budget) -> Outcomes:
    return _summed([*left.items(), *right.items()])


def _adds_win(outcome: frozenset[Literal]) -> frozenset[Literal]:
    """Drops the deletions of added atoms, since PDDL deletes first and adds afterwards."""
    added = {literal.atom for literal in outcome if literal.value == TRUE}
    return frozenset(e for e in outcome if e.value == TRUE or e.atom not in added)


def _summed(outcomes: Iterable[tuple[frozenset[Literal], Fraction]]) -> Outcomes:
    total: Outcomes = defaultdict(Fraction)
    for outcome, chance in outcomes:
        total[outcome] += chance
    return total
