"""Desugars expressions and `_`: name resolution, generated definitions, and flattening.

`Desugarer` gives the form that a `Program` holds. `flattened` goes on to conditions that each read
one variable or none, as the matcher and the step need them.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import count
from typing import Any, TypeVar

from attrs import evolve

from ruledsl.diagnostics import Diagnostic, Span
from ruledsl.program.logic import is_denial, logical_variables, mirrored
from ruledsl.program.model import Signature
from ruledsl.syntax import printer, tree
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import (
    BLANK,
    Abbreviation,
    ActionRule,
    Arithmetic,
    Atom,
    BeliefChoice,
    BeliefRule,
    Calculation,
    Clamp,
    Comparison,
    Condition,
    Definition,
    Expression,
    Item,
    Literal,
    Node,
    Operand,
    Reading,
    Reward,
    Term,
    Var,
    generated,
)

Body = BeliefRule | BeliefChoice | ActionRule | Definition | Item | Reward
B = TypeVar("B", BeliefRule, BeliefChoice, ActionRule, Definition, Item, Reward)

_SPACED_DASH = re.compile(r"\s+(-)\s")
MINUS_HINT = "to subtract, write A > (B - 1) -> C; an arrow has no spaces: A > B -0.9-> C"


def names_variable(literal: Literal, variables: Container[Term]) -> bool:
    """Whether the value is a variable's name, and was written without quotes."""
    value = literal.value
    return (
        value in variables
        and value not in (TRUE, FALSE)
        and literal.span.text[-1:] not in ("", '"')
    )


def resolved(condition: Condition, variables: Container[Term]) -> Condition:
    """`Billing != Shipping` as a Comparison of two variables, and `38 < T` as a Literal."""
    if isinstance(condition, Literal):
        if not names_variable(condition, variables):
            return condition
        left = Reading(condition.atom, condition.lag, span=condition.atom.span)
        return Comparison(left, condition.op, _named(condition), span=condition.span)
    if isinstance(condition.right, Reading) and not isinstance(condition.left, Node):
        right, op = condition.right, mirrored(condition).op
        return Literal(right.atom, op, condition.left, right.lag, span=condition.span)
    return condition


def _named(literal: Literal) -> Reading:
    """The variable that a literal's value names."""
    name = str(literal.value)
    span = literal.span._replace(start=literal.span.end - len(name))
    return Reading(Atom(name, span=span), span=span)


def fresh_variables(taken: Container[Term]) -> Iterator[Var]:
    """Logical variables to stand for `_`."""
    return (v for v in (Var(f"_{n}", listed=False) for n in count(1)) if v not in taken)


def without_blanks(literal: Literal, fresh: Iterator[Var]) -> Literal:
    *args, value = (next(fresh) if term == BLANK else term for term in literal.terms)
    return evolve(literal, atom=evolve(literal.atom, args=tuple(args)), value=value)


class Desugarer:
    """Rewrites statements one by one. `variables` are the names that the files use as variables.

    A condition with `_` becomes an Abbreviation for a generated definition. So does a rule's
    expression that has no logical variable or lag, which can then be derived as a table's column.
    """

    def __init__(self, variables: Container[Term], faults: list[Diagnostic]) -> None:
        self._variables, self._faults = variables, faults
        self.definitions: dict[str, Definition] = {}

    def statement(self, body: B) -> B:
        conditions = [resolved(one, self._variables) for one in body.conditions]
        changes: dict[str, Any] = {}
        if conditions and not isinstance(body, Definition | Reward):
            self._check_arrow(conditions[-1])
        if isinstance(body, Definition) and body.kind != "the":
            fresh = fresh_variables(tree.terms_of(body))
            conditions = [
                without_blanks(c, fresh) if isinstance(c, Literal) and not is_denial(c) else c
                for c in conditions
            ]
            used: tuple[Var, ...] = logical_variables(
                term for one in conditions for term in one.terms
            )
            changes["variables"] = (*body.variables, *(v for v in used if not v.listed))
        changes["conditions"] = tuple(self._condition(one, body) for one in conditions)
        if isinstance(body, ActionRule):
            changes["outcomes"] = tuple(
                evolve(outcome, effects=tuple(map(self._effect, outcome.effects)))
                for outcome in body.outcomes
            )
        rewritten = evolve(body, **changes)
        return body if rewritten == body else rewritten

    def _effect(self, effect: Literal) -> Literal:
        if names_variable(effect, self._variables):
            return Calculation.of(effect.atom, _named(effect), effect.span)
        return effect

    def _condition(self, condition: Condition, body: Body) -> Condition:
        if isinstance(condition, Literal):
            return self.projection(condition) if condition.has_blank else condition
        read = tree.reads([condition])
        ground = condition.is_calculated and not logical_variables(condition.terms)
        if not ground or isinstance(body, Definition) or any(one.lag for one in read):
            return condition
        head = self._define(condition, (), (condition,), ())
        return Abbreviation(head, written=condition, span=condition.span)

    def projection(self, literal: Literal) -> Literal:
        denial, some = is_denial(literal), evolve(literal, lag=0)
        if denial:
            some = evolve(some, op="=", value=BLANK if literal.value == BLANK else TRUE)
        listed = tuple(v for v in logical_variables(literal.terms) if v != BLANK)
        body = without_blanks(some, fresh_variables(listed))
        hidden = tuple(v for v in logical_variables(body.terms) if v not in listed)
        head = self._define(some, listed, (body,), hidden)
        value = FALSE if denial else TRUE
        return Abbreviation(head, "=", value, literal.lag, written=literal, span=literal.span)

    def _define(
        self,
        condition: Condition,
        args: tuple[Var, ...],
        body: tuple[Condition, ...],
        variables: tuple[Var, ...],
    ) -> Atom:
        """The head of a definition whose name is the condition's text."""
        name = str(condition.bind({v: Var(f"#{place}") for place, v in enumerate(args, 1)}))
        head = Atom(name, args, span=condition.span)
        self.definitions.setdefault(name, Definition(head, body, variables, span=condition.span))
        return head

    def _check_arrow(self, last: Condition) -> None:
        """In `A > B - 1 -> C`, the minus has been read as the start of the arrow."""
        if isinstance(last, Comparison) and (dash := spaced_dash(last)):
            *_, operand = tree.operands(last.right)
            if isinstance(operand, Reading) and operand.span.end == last.span.end:
                message = "this could be a subtraction, or the start of the arrow"
                self._faults.append(Diagnostic("minus-or-arrow", message, dash, MINUS_HINT))


def spaced_dash(last: Condition) -> Span | None:
    """The arrow's dash after a rule's last condition, if it has a space on each side."""
    match = _SPACED_DASH.match(last.span.block.text, last.span.end)
    return match and Span(last.span.block, *match.span(1))


def clamped(
    rule: ActionRule,
    signatures: Mapping[str, Signature],
    defined: Mapping[str, str],
    faults: list[Diagnostic],
) -> ActionRule:
    """The rule with each calculated effect kept within its variable's range."""
    unbounded = {name for name, kind in defined.items() if kind in ("value", "sum", "mean")}
    literals = (c for c in rule.conditions if isinstance(c, Literal) and c.op == "=")
    calculated = {
        c.value for c in literals if c.atom.name in unbounded and isinstance(c.value, Var)
    }

    def effect(one: Literal) -> Literal:
        if not isinstance(one, Calculation) and one.value not in calculated:
            return one
        expression = one.expression if isinstance(one, Calculation) else one.value
        if ends := signatures[one.atom.name].ends:
            return Calculation.of(one.atom, Clamp(expression, *ends), one.span)
        if not isinstance(expression, Reading) or expression.atom.name in unbounded:
            line = tree.VarDeclaration(one.atom, range(21))
            message = f"{printer.name(one.atom.name)} is calculated here, so it needs a range"
            faults.append(Diagnostic("no-range", message, one.span, f"add a line such as: {line}"))
        return one

    outcomes = tuple(evolve(o, effects=tuple(map(effect, o.effects))) for o in rule.outcomes)
    return rule if outcomes == rule.outcomes else evolve(rule, outcomes=outcomes)


def flattened(conditions: Iterable[Condition]) -> tuple[Condition, ...]:
    """The conditions, with each variable in an expression read into a logical variable first."""
    flat: list[Condition] = []
    read: set[Var] = set()

    def value(operand: Operand) -> Term:
        if not isinstance(operand, Reading):
            return operand
        if (variable := generated(str(operand))) not in read:
            read.add(variable)
            flat.append(Literal(operand.atom, "=", variable, operand.lag, span=operand.span))
        return variable

    for one in conditions:
        if isinstance(one, Comparison) and one.is_calculated:
            left, right = (tree.with_operands(side, value) for side in (one.left, one.right))
            one = evolve(one, left=left, right=right)
        flat.append(one)
    return tuple(flat)


def generated_variables(conditions: Iterable[Condition]) -> tuple[Var, ...]:
    return logical_variables(t for one in conditions for t in one.terms if tree.is_generated(t))


def _bound(variable: Term, expression: Expression) -> Comparison:
    return Comparison(variable, "=", expression)


def flattened_rule(rule: ActionRule) -> ActionRule:
    """The rule with its guards and its calculations among its flattened conditions."""
    calculations = [effect for effect in rule.effects if isinstance(effect, Calculation)]
    if not (
        calculations or rule.types or rule.distinct or Comparison in map(type, rule.conditions)
    ):
        return rule
    results = (_bound(one.value, one.expression) for one in calculations)
    conditions = flattened((*tree.guards_of(rule), *rule.conditions, *results))
    if conditions == rule.conditions:
        return rule
    outcomes = tuple(
        evolve(o, effects=tuple(Literal(e.atom, e.op, e.value, span=e.span) for e in o.effects))
        for o in rule.outcomes
    )
    variables = rule.variables + generated_variables(conditions)
    return ActionRule(conditions, rule.action, outcomes, variables, span=rule.span)


def flattened_reward(reward: Reward) -> Reward:
    """The reward with flattened conditions, an amount that is a term, and no `_` in its action."""
    amount, action, conditions = reward.amount, reward.action, reward.conditions
    if isinstance(amount, Node):
        amount = generated("reward")
        conditions += (_bound(amount, Arithmetic(reward.amount, "*", 1)),)  # a number, or nothing
    conditions = flattened((*tree.guards_of(reward), *conditions))
    variables = reward.variables + generated_variables(conditions)
    if action:
        action = without_blanks(Literal(action), fresh_variables(variables)).atom
        variables = logical_variables((*variables, *action.args))
    return Reward(amount, action, conditions, variables, span=reward.span)


def flattened_body(line: Definition) -> tuple[tuple[Condition, ...], Expression | None]:
    """A definition's flattened conditions, and its expression over their logical variables."""
    if line.expression is None:
        return flattened(line.conditions), None
    *conditions, result = flattened((*line.conditions, _bound(BLANK, line.expression)))
    assert isinstance(result, Comparison)
    return tuple(conditions), result.right
