"""A domain and its problem, once read."""

from __future__ import annotations

from attrs import Factory, define, frozen

from ruledsl.convert.ppddl.effects import Effect
from ruledsl.convert.ppddl.formulas import Formula
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.diagnostics import Diagnostic, Span
from ruledsl.syntax.tree import Atom, Var


@frozen
class Operator:
    name: str
    action: Atom
    """The operator itself with its parameters, or the predicate that PDDLGym makes its action."""
    parameters: tuple[Var, ...]
    precondition: Formula
    effect: Effect
    names: frozenset[str]
    """What a new logical variable may not be called."""
    span: Span


@frozen
class Axiom:
    head: Atom
    body: Formula
    span: Span


@define
class Task:
    """Types have become predicates of one argument."""

    domain: str = ""
    problem: str | None = None
    types: dict[str, tuple[str, ...]] = Factory(lambda: {"object": ()})
    """The predicates that hold of each type's objects: its own, and then its supertypes'."""
    objects: dict[Constant, tuple[str, ...]] = Factory(dict)
    """Each with the type predicates that hold of it."""
    predicates: dict[str, int] = Factory(dict)
    action_predicates: dict[str, int] = Factory(dict)
    axioms: list[Axiom] = Factory(list)
    operators: list[Operator] = Factory(list)
    start: list[Effect] = Factory(list)
    goal: Axiom | None = None
    warnings: list[Diagnostic] = Factory(list)

    @property
    def type_predicates(self) -> dict[str, None]:
        return dict.fromkeys(names[0] for names in self.types.values() if names)
