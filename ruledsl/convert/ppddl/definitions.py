"""Formulas as conjunctions: each disjunction or quantifier gets a `define` of its own.

A condition then has one instance however many ways it holds, and its size never multiplies.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from ruledsl.convert.ppddl.formulas import (
    ALWAYS,
    NEVER,
    And,
    Exists,
    Formula,
    Or,
    all_of,
    conjuncts,
    free,
    fresh,
    literals,
    negate,
)
from ruledsl.convert.ppddl.task import Task
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.diagnostics import Span
from ruledsl.syntax.lexer import is_name
from ruledsl.syntax.tree import Atom, Comparison, Condition, Definition, Literal, Term, Var

Types = tuple[Literal, ...]
"""The types that the variables are known to have where a formula is used."""


class Definitions:
    def __init__(self, task: Task) -> None:
        self.types = task.type_predicates
        self.taken = {*task.predicates, *self.types}
        self.named: dict[Hashable, str] = {}
        self.unwritten: list[Definition] = []

    def take(self) -> list[Definition]:
        """The definitions made since the last call."""
        made, self.unwritten = self.unwritten, []
        return made

    def conjunction(self, formula: Formula, span: Span, types: Types = ()) -> list[Condition]:
        parts = conjuncts(formula)
        types += tuple(
            part
            for part in parts
            if isinstance(part, Literal) and part.value == TRUE and part.atom.name in self.types
        )
        return list(dict.fromkeys(self._condition(part, span, types) for part in parts))

    def _condition(self, formula: Formula, span: Span, types: Types) -> Condition:
        if isinstance(formula, Condition):
            return formula
        if isinstance(formula, Exists) and formula.negated:
            return self._named(negate(formula), span, types).negated()
        return self._named(formula, span, types)

    def _named(self, formula: Formula, span: Span, types: Types) -> Literal:
        variables = free(formula)
        types = tuple(dict.fromkeys(test for test in types if test.atom.args[0] in variables))
        bodies = self._bodies(formula, variables, span, types)
        shape = len(variables), *(_shape((*variables, *own), body) for own, body in bodies)
        if shape not in self.named:
            head = self.head(_describe(formula, self.types), variables)
            self.unwritten += [Definition(head, body, own, span=span) for own, body in bodies]
            self.named[shape] = head.name
        return Literal(Atom(self.named[shape], variables), span=span)

    def head(self, name: str, variables: tuple[Var, ...]) -> Atom:
        return Atom(fresh(name if is_name(name) else "holds", self.taken), variables)

    def define(self, head: Atom, formula: Formula, span: Span) -> None:
        bodies = self._bodies(formula, head.args, span, ())
        self.unwritten += [Definition(head, body, own, span=span) for own, body in bodies]

    def _bodies(
        self, formula: Formula, arguments: tuple[Term, ...], span: Span, types: Types
    ) -> list[tuple[tuple[Var, ...], tuple[Condition, ...]]]:
        lines = list(_lines(formula))
        if not lines or ((), ALWAYS) in lines:
            lines = [_constant(holds=bool(lines), arguments=arguments)]
        bodies = []
        for variables, line in lines:
            conditions = self.conjunction(line, span, types)
            matched = {
                term
                for condition in conditions
                if isinstance(condition, Literal) and condition.value == TRUE
                for term in condition.terms
            }
            # An argument that nothing matches would range over every object.
            conditions[:0] = [test for test in types if test.atom.args[0] not in matched]
            conditions += idle(variables, free(And(tuple(conditions))))
            bodies.append((variables, tuple(conditions)))
        return bodies


def _shape(variables: tuple[Var, ...], body: tuple[Condition, ...]) -> tuple[Condition, ...]:
    """The body, whatever its variables are called."""
    numbered = {variable: Var(str(place)) for place, variable in enumerate(variables)}
    return tuple(condition.bind(numbered) for condition in body)


def _constant(holds: bool, arguments: tuple[Term, ...]) -> tuple[tuple[Var, ...], Formula]:
    """A line that always or never holds, since a definition must have a body."""
    anything = Var(fresh("x", {term.name for term in arguments if isinstance(term, Var)}))
    never = Exists((anything,), Comparison(anything, "!=", anything))
    return ((), negate(never)) if holds else (never.variables, never.body)


def idle(variables: tuple[Var, ...], used: tuple[Var, ...]) -> list[Comparison]:
    """`x = x` for each variable that nothing else mentions: it ranges over the objects."""
    return [Comparison(x, "=", x) for x in variables if x not in used]


def _lines(formula: Formula) -> Iterator[tuple[tuple[Var, ...], Formula]]:
    """The formula as alternatives, each with its `exists` variables. At most one `or` of a
    conjunction is spread out, and only beside plain conditions."""
    if isinstance(formula, Or):
        for part in formula.parts:
            yield from _lines(part)
        return
    parts = conjuncts(formula)
    plain = [part for part in parts if isinstance(part, Condition)]
    match [part for part in parts if not isinstance(part, Condition)]:
        case [Or() as choice]:
            lines = list(_lines(choice))
        case [Exists(variables, body, negated=False)]:
            lines = [((*variables, *more), line) for more, line in _lines(body)]
        case _:
            lines, plain = [((), formula)], []
    for variables, line in lines:
        if (whole := all_of([*plain, line])) != NEVER:
            yield variables, whole


def _describe(formula: Formula, types: dict[str, None]) -> str:
    """A name such as `clear-or-table` or `some-on`, from the first predicates in the formula."""
    mentioned = list(literals(formula))
    telling = [literal for literal in mentioned if literal.atom.name not in types] or mentioned
    words = dict.fromkeys(("not-" if e.value == FALSE else "") + e.atom.name for e in telling)
    first = list(words)[:3]
    if isinstance(formula, Exists):
        return "-".join(["some", *(first or ["object"])])
    return "-or-".join(first) if len(first) > 1 else "-".join(["either", *first])
