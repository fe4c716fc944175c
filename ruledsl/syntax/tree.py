"""The syntax tree. Nodes are frozen, and equal when they say the same, wherever they stand."""

from __future__ import annotations

import operator
import typing
from collections.abc import Callable, Mapping
from typing import Any

from attrs import evolve, field, frozen

from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.diagnostics import NOWHERE, Span

TOLERANCE = 1e-9
"""Sums and ties of probabilities are judged within this."""

ORDERINGS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def passes(value: Constant, op: str, bound: Constant) -> bool:
    """Whether `value op bound` holds. Orderings hold of numbers only."""
    if op in ORDERINGS:
        numbers = not isinstance(value, str) and not isinstance(bound, str)
        return numbers and bool(ORDERINGS[op](value, bound))
    return (value == bound) == (op == "=")


@frozen
class Var:
    """A logical variable."""

    name: str


BLANK = Var("_")
"""An argument's place in a `var` or `action` line, and any argument in a pattern."""

Term = Var | Constant
Substitution = Mapping[Var, Term]


def substitute(term: Term, substitution: Substitution) -> Term:
    return substitution.get(term, term) if isinstance(term, Var) else term


@frozen
class Node:
    span: Span = field(default=NOWHERE, eq=False, repr=False, kw_only=True)

    def __str__(self) -> str:
        from ruledsl.syntax.printer import show

        return show(self)


@frozen
class Atom(Node):
    name: str
    args: tuple[Term, ...] = ()

    def bind(self, substitution: Substitution) -> Atom:
        args = tuple(substitute(term, substitution) for term in self.args)
        return Atom(self.name, args, span=self.span)


@frozen
class Literal(Node):
    """`atom op value`. `A` is `A = true`, and `~A` is `A = false`."""

    atom: Atom
    op: str = "="
    value: Term = TRUE
    lag: int = 0

    @property
    def terms(self) -> tuple[Term, ...]:
        return (*self.atom.args, self.value)

    def bind(self, substitution: Substitution) -> Literal:
        value = substitute(self.value, substitution)
        return evolve(self, atom=self.atom.bind(substitution), value=value)

    def negated(self) -> Literal:
        """The opposite of an `=` or `!=` literal; `true` and `false` are taken as yes/no."""
        if self.op == "=" and self.value in (TRUE, FALSE):
            return evolve(self, value=FALSE if self.value == TRUE else TRUE)
        return evolve(self, op={"=": "!=", "!=": "="}[self.op])


@frozen
class Comparison(Node):
    """A test between terms. As written, `left` is a logical variable."""

    left: Term
    op: str
    right: Term

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.left, self.right

    def bind(self, substitution: Substitution) -> Comparison:
        left, right = (substitute(term, substitution) for term in self.terms)
        return evolve(self, left=left, right=right)


Condition = Literal | Comparison


@frozen
class Outcome(Node):
    probability: float
    effects: tuple[Literal, ...]


@frozen
class Percept(Node):
    """One alternative of a fact. `variables` are its unnamed objects."""

    probability: float
    literals: tuple[Literal, ...]
    variables: tuple[Var, ...] = ()


@frozen
class Query(Node):
    """`[exists x y.] conjunction`, as asked of a state or observed in it."""

    conditions: tuple[Condition, ...]
    variables: tuple[Var, ...] = ()


@frozen
class Statement(Node):
    comment: str = field(default="", eq=False, repr=False, kw_only=True)
    """Printed after the statement. The parser leaves comments in the text, not here."""


@frozen
class BeliefRule(Statement):
    conditions: tuple[Condition, ...]
    probability: float
    conclusion: Literal
    variables: tuple[Var, ...] = ()


@frozen
class ActionRule(Statement):
    """`action` is None for `*`. `-a,0.7-> Q` has one outcome."""

    conditions: tuple[Condition, ...]
    action: Atom | None
    outcomes: tuple[Outcome, ...]
    variables: tuple[Var, ...] = ()

    @property
    def certain(self) -> bool:
        return len(self.outcomes) == 1 and self.outcomes[0].probability >= 1 - TOLERANCE

    @property
    def effects(self) -> tuple[Literal, ...]:
        if len(self.outcomes) == 1:
            return self.outcomes[0].effects
        return tuple(effect for outcome in self.outcomes for effect in outcome.effects)


@frozen
class Fact(Statement):
    alternatives: tuple[Percept, ...]

    @property
    def literals(self) -> tuple[Literal, ...]:
        return tuple(literal for percept in self.alternatives for literal in percept.literals)


@frozen
class VarDeclaration(Statement):
    atom: Atom
    values: tuple[Constant, ...]


@frozen
class ObjectDeclaration(Statement):
    objects: tuple[Constant, ...]


@frozen
class ActionDeclaration(Statement):
    actions: tuple[Atom, ...]


@frozen
class Definition(Statement):
    """`variables` follow the keyword `kind`; the head's own are in `head.args`."""

    head: Atom
    conditions: tuple[Condition, ...]
    variables: tuple[Var, ...] = ()
    kind: typing.Literal["exists", "count", "the"] = "exists"


@frozen
class Item(Statement):
    name: str
    conditions: tuple[Condition, ...]
    action: Atom
    effect: Literal


@frozen
class Include(Statement):
    path: str


@frozen
class Load(Statement):
    name: str
    path: str


Rule = BeliefRule | ActionRule


def conditions_of(statement: Statement) -> tuple[Condition, ...]:
    return getattr(statement, "conditions", ())


def stated_by(statement: Statement) -> tuple[Literal, ...]:
    """The literals that a statement concludes, gives or brings about."""
    match statement:
        case BeliefRule():
            return (statement.conclusion,)
        case ActionRule():
            return statement.effects
        case Fact():
            return statement.literals
        case Item():
            return (statement.effect,)
    return ()


def terms_of(statement: Statement) -> list[Term]:
    """Every term of a rule, fact, definition or item, with repeats."""
    terms = [t for part in (*conditions_of(statement), *stated_by(statement)) for t in part.terms]
    if isinstance(statement, ActionRule | Item) and statement.action:
        terms += statement.action.args
    elif isinstance(statement, Definition):
        terms += statement.head.args
    return terms
