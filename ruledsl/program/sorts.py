"""Sort checking: arithmetic and orderings take numbers and dates, and do not mix them up.

A variable's sorts are those of the values that facts and tables give it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Protocol

from ruledsl.diagnostics import Diagnostic, RuleError, Span
from ruledsl.syntax import tree
from ruledsl.syntax.constants import Constant, instant
from ruledsl.syntax.tree import (
    BLANK,
    ORDERINGS,
    Arithmetic,
    Clamp,
    Comparison,
    Condition,
    Definition,
    Expression,
    Fact,
    Literal,
    Reading,
    Statement,
    Var,
)

NUMBER, DATE, TEXT = "a number", "a date", "text"

Sorts = Mapping[str, Callable[[], Span] | None]
"""Each sort that something may have, with a way to find a fact or a row that gives it."""

_RESULTS = {
    **{(NUMBER, op, NUMBER): NUMBER for op in "+-*/"},
    **dict.fromkeys([(DATE, "+", NUMBER), (NUMBER, "+", DATE), (DATE, "-", NUMBER)], DATE),
    (DATE, "-", DATE): NUMBER,
}


class LoadedColumn(Protocol):
    @property
    def name(self) -> str: ...

    def sorts(self) -> Sorts: ...


def sort_of(value: Constant) -> str:
    return NUMBER if not isinstance(value, str) else TEXT if instant(value) is None else DATE


def calculates(statement: Statement) -> bool:
    """Whether it has an expression, or compares with a date."""
    for one in tree.conditions_of(statement):
        if isinstance(one, Comparison):
            if one.is_calculated:
                return True
        elif one.op in ORDERINGS and isinstance(one.value, str):
            return True
    return not isinstance(statement, tree.BeliefStatement) and bool(tree.expressions_of(statement))


def implied_tests(statement: Statement) -> list[Literal]:
    """For the symbol table, a test on each variable in an expression: `> _` if it is a quantity."""
    conditions, expressions = tree.conditions_of(statement), tree.expressions_of(statement)
    compared = [c for c in conditions if isinstance(c, Comparison) and c.is_calculated]
    if not compared and not expressions:
        return []
    sides = [(side, _is_quantitative(c)) for c in compared for side in (c.left, c.right)]
    quantity = isinstance(statement, tree.Reward) or getattr(statement, "kind", "value") != "value"
    sides += ((side, quantity) for side in expressions)
    return [
        Literal(
            one.atom, ">" if ordered or isinstance(side, Arithmetic) else "=", BLANK, span=one.span
        )
        for side, ordered in sides
        for one in tree.readings_in(side)
    ]


def lone_bounds(statement: Statement) -> list[Reading]:
    """The bare names after an ordering, as in `Paid > Due`."""
    return [
        one.right
        for one in tree.conditions_of(statement)
        if type(one) is Comparison and one.op in ORDERINGS and isinstance(one.right, Reading)
        if not one.right.atom.args
    ]


def text_as_bound(bound: Reading) -> Diagnostic:
    message = f"only numbers and dates are ordered, and {bound} is text elsewhere"
    return Diagnostic("not-a-number", message, bound.span, "test its values with = and !=")


def _is_quantitative(comparison: Comparison) -> bool:
    sides = comparison.left, comparison.right
    return comparison.op in ORDERINGS or any(isinstance(side, Arithmetic) for side in sides)


def faults(
    bodies: Sequence[Statement], facts: Iterable[Fact], columns: Iterable[LoadedColumn] = ()
) -> Iterator[Diagnostic]:
    checker = _SortChecker(bodies, facts, columns)
    for body in bodies:
        try:
            checker.statement(body)
        except RuleError as error:
            yield from error.diagnostics


class _SortChecker:
    def __init__(
        self, bodies: Sequence[Statement], facts: Iterable[Fact], columns: Iterable[LoadedColumn]
    ) -> None:
        self._lines = {body.head.name: body for body in bodies if isinstance(body, Definition)}
        self._stated: dict[str, list[Literal]] = defaultdict(list)
        for literal in (one for fact in facts for one in fact.literals if one.op == "="):
            self._stated[literal.atom.name].append(literal)
        self._columns: dict[str, list[LoadedColumn]] = defaultdict(list)
        for column in columns:
            self._columns[column.name].append(column)
        self._known: dict[str, Sorts] = {}

    def statement(self, body: Statement) -> None:
        for condition in tree.conditions_of(body):
            self._condition(condition)
        kind = getattr(body, "kind", "sum" if isinstance(body, tree.Reward) else "value")
        for expression in tree.expressions_of(body):
            sorts = (
                self._sorts(expression)
                if kind == "value"
                else self._quantity(expression, body.span)
            )
            if DATE in sorts and kind in ("sum", "mean"):
                raise _fault(
                    f"{expression} is a date, and dates cannot be added up", body.span, sorts[DATE]
                )

    def _condition(self, one: Condition) -> None:
        sides: tuple[Expression, Expression]
        if isinstance(one, Comparison):
            if not one.is_calculated or not _is_quantitative(one):
                return
            sides = one.left, one.right
        elif one.op in ORDERINGS and (isinstance(one.value, str) or self._is_calculated(one)):
            sides = Reading(one.atom, span=one.atom.span), one.value
        else:
            return  # a plain threshold on text is no error: it does not hold
        left, right = (self._quantity(side, one.span) for side in sides)
        for first, second in product(left, right):
            if first != second:
                message = f"this compares {first} with {second}"
                raise _fault(message, one.span, left[first] or right[second])

    def _is_calculated(self, literal: Literal) -> bool:
        line = self._lines.get(literal.atom.name)
        return literal.atom.name in self._columns or bool(line and line.expression is not None)

    def _quantity(self, expression: Expression, within: Span) -> Sorts:
        sorts = self._sorts(expression)
        if TEXT in sorts:
            span = expression.span if isinstance(expression, Reading) else within
            message = f"{expression} is given text, but a number or a date is needed here"
            hint = "correct the value; if it is not known, leave it out, or its cell empty"
            raise _fault(message, span, sorts[TEXT], hint)
        return sorts

    def _sorts(self, expression: Expression) -> Sorts:
        if isinstance(expression, Reading):
            return self._variable(expression.atom.name)
        if isinstance(expression, Var | Clamp):
            return {}
        if not isinstance(expression, Arithmetic):
            return {sort_of(expression): None}
        left, right = (
            self._quantity(e, expression.span) for e in (expression.left, expression.right)
        )
        sorts = {}
        for first, second in product(left, right):
            if (result := _RESULTS.get((first, expression.op, second))) is None:
                message = f"this is {first} {expression.op} {second}, which has no value"
                raise _fault(message, expression.span, left[first] or right[second])
            sorts[result] = left[first] or right[second]
        return sorts

    def _variable(self, name: str) -> Sorts:
        if name not in self._known:
            self._known[name] = {}  # in case it depends on itself
            self._known[name] = self._find(name)
        return self._known[name]

    def _find(self, name: str) -> Sorts:
        if line := self._lines.get(name):
            try:
                return {} if line.expression is None else self._sorts(line.expression)
            except RuleError:
                return {}  # the line itself is reported
        sorts: dict[str, Callable[[], Span] | None] = {
            sort_of(one.value): partial(getattr, one, "span")
            for one in self._stated[name]
            if not isinstance(one.value, Var)
        }
        for column in self._columns.get(name, ()):
            sorts |= column.sorts()
        return sorts


def _fault(
    message: str,
    span: Span,
    origin: Callable[[], Span] | None,
    hint: str = "a date is written 2025-06-01; a date less a date is a number of days",
) -> RuleError:
    place = origin() if origin else None
    related = ((place, "the value is given here"),) if place and place.path else ()
    return RuleError(Diagnostic("not-a-number", message, span, hint, related=related))
