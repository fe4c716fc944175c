"""The lost-update check: two action rules add to one number in a step, and only one counts."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from attrs import evolve

from ruledsl.lint.context import LintContext, grouped
from ruledsl.lint.findings import Finding
from ruledsl.lint.pairs import MAX_PAIRWISE, intersection, is_subsumed, overriding
from ruledsl.syntax.tree import (
    TOLERANCE,
    ActionRule,
    Arithmetic,
    Calculation,
    Clamp,
    Expression,
    Outcome,
    Reading,
)

Addend = tuple[str, Expression]
"""A term of a sum, with its sign."""


class Increment(NamedTuple):
    """A rule whose effects, such as `Stock = Stock - 1`, add to a variable's own value."""

    rule: ActionRule
    effect: Calculation
    """The first such effect."""
    signs: frozenset[str]


def lost_update(context: LintContext) -> Iterator[Finding]:
    for name, rules in context.changing.items():
        if len(rules) < 2 or context.signatures[name].yes_no:
            continue
        increments = filter(None, (_increment(rule, name) for rule in rules))
        by_action = grouped(increments, lambda one: one.rule.action and one.rule.action.name)
        for action, group in by_action.items():
            rivals = (group + by_action.get(None, []) if action else group)[:MAX_PAIRWISE]
            pairs = (pair for pair in combinations(rivals, 2) if pair[0] in group)
            findings = (_lost(*pair, [one.rule for one in rivals], context) for pair in pairs)
            if finding := next(filter(None, findings), None):
                yield finding


def _increment(rule: ActionRule, name: str) -> Increment | None:
    effects = [e for e in rule.effects if isinstance(e, Calculation) and e.atom.name == name]
    signs = frozenset(sign for effect in effects for sign, _ in _change(effect))
    return Increment(rule, effects[0], signs) if signs else None


def _change(effect: Calculation) -> list[Addend]:
    """What the effect adds to its variable, or nothing if it does not start from the old value."""
    addends, old = list(_addends(effect.expression, "+")), ("+", Reading(effect.atom))
    return [one for one in addends if one != old] if old in addends else []


def _addends(expression: Expression, sign: str) -> Iterator[Addend]:
    if isinstance(expression, Clamp):
        yield from _addends(expression.expression, sign)
    elif isinstance(expression, Arithmetic) and expression.op in "+-":
        yield from _addends(expression.left, sign)
        yield from _addends(expression.right, "+" if expression.op == sign else "-")
    else:
        yield sign, expression


def _lost(
    one: Increment, other: Increment, rules: Sequence[ActionRule], context: LintContext
) -> Finding | None:
    program, first, second = context.program, one.rule, other.rule
    if first.action and not second.action:
        if one.signs & other.signs:
            return None  # a faster or slower rate for one action is a plain exception
    elif first.action and _change(one.effect) == _change(other.effect):
        return None  # two cases in which an action has its one effect
    elif overriding(first, second, program) or overriding(second, first, program):
        return None
    both = intersection(first, one.effect.atom, second, other.effect.atom, program)
    if both is None or any(
        is_subsumed(both, rule, program) and overriding(rule, second, program)
        for rule in rules
        if rule is not first and rule is not second
    ):
        return None
    hint = "write one rule for the steps in which both apply, with the sum of the changes"
    if summed := _summed(both, one, other):
        place = "in this rule's place" if is_subsumed(first, second, program) else "as well"
        hint = f"to add the changes up, write {place}:\n  {program.show(summed)}"
    return Finding(
        f"where this rule and another both change {one.effect.atom}, only one change happens",
        one.effect.span,
        hint,
        ((other.effect.span, "the other change"),),
    )


def _summed(both: ActionRule, one: Increment, other: Increment) -> ActionRule | None:
    """The rule for both changes, if each rule has no other effect and they name one variable."""
    atom = one.effect.atom
    single = len(one.rule.effects) == len(other.rule.effects) == 1
    if not single or other.effect.atom != atom or len(both.variables) != len(one.rule.variables):
        return None
    (p, ours), (q, theirs) = (
        (side.rule.outcomes[0].probability, _change(side.effect)) for side in (one, other)
    )
    outcomes = []
    for chance, addends in (p * q, ours + theirs), (p * (1 - q), ours), ((1 - p) * q, theirs):
        total: Expression = Reading(atom)
        for sign, addend in addends:
            total = Arithmetic(total, sign, addend)
        if chance > TOLERANCE:
            outcomes.append(Outcome(float(f"{chance:.12g}"), (Calculation.of(atom, total),)))
    return evolve(both, outcomes=tuple(outcomes)) if outcomes else None
