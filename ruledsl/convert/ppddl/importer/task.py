"""A planning task: the operators, axioms, objects, first state and goal that PPDDL files give."""

from __future__ import annotations

from attrs import Factory, define, frozen

from ruledsl.convert.ppddl.effects import (
    AndEffect,
    Effect,
    changes,
)
from ruledsl.convert.ppddl.formulas import (
    ALWAYS,
    Formula,
)
from ruledsl.diagnostics import Diagnostic, Span
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import (
    Atom,
    Expression,
    Literal,
    Var,
)


@frozen
class Payment:
    """An operator's reward, for each binding of `variables` under which `condition` holds.

    One that is drawn at random has become its mean.
    """

    amount: Expression
    condition: Formula = ALWAYS
    variables: tuple[Var, ...] = ()


@frozen
class PddlOperator:
    name: str
    action: Atom
    """The operator's name and parameters, or the action predicate that PDDLGym gives it."""
    parameters: tuple[Var, ...]
    precondition: Formula
    effect: Effect
    names: frozenset[str]
    """The names in use, which a new logical variable must avoid."""
    span: Span
    payments: tuple[Payment, ...] = ()


@frozen
class Axiom:
    head: Atom
    body: Formula
    span: Span


@define
class PlanningTask:
    """A domain with its problem, if any. Types have become unary predicates."""

    domain: str = ""
    problem: str | None = None
    types: dict[str, tuple[str, ...]] = Factory(lambda: {"object": ()})
    """The predicates that hold of each type's objects: the type's, then its supertypes'."""
    objects: dict[Constant, tuple[str, ...]] = Factory(dict)
    """Each with the type predicates that hold of it."""
    predicates: dict[str, int] = Factory(dict)
    action_predicates: dict[str, int] = Factory(dict)
    axioms: list[Axiom] = Factory(list)
    operators: list[PddlOperator] = Factory(list)
    initial: list[Effect] = Factory(list)
    goal: Axiom | None = None
    warnings: list[Diagnostic] = Factory(list)
    goal_reward: Expression = 0
    function_values: list[Literal] = Factory(list)
    """What `:init` says of the numeric functions."""

    @property
    def type_predicates(self) -> dict[str, None]:
        return dict.fromkeys(names[0] for names in self.types.values() if names)

    @property
    def static_predicates(self) -> set[str]:
        """Those that no operator changes, and whose facts are certain."""
        uncertain = [part for part in self.initial if not isinstance(part, Literal)]
        varying = AndEffect((*uncertain, *(operator.effect for operator in self.operators)))
        names = self.predicates.keys() - {literal.atom.name for _, literal in changes(varying)}
        return names - {*self.action_predicates, *(axiom.head.name for axiom in self.axioms)}
