"""Partial evaluation of an operator on the problem's static facts, which no operator changes."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence

from attrs import evolve

from ruledsl.convert.ppddl.effects import (
    NOTHING,
    AndEffect,
    Effect,
    ForallEffect,
    WhenEffect,
    bind_effect,
    changes,
    map_parts,
)
from ruledsl.convert.ppddl.formulas import (
    ALWAYS,
    NEVER,
    Formula,
    all_of,
    assuming,
    bind,
    free,
    literals,
)
from ruledsl.convert.ppddl.importer.task import PddlOperator, PlanningTask
from ruledsl.limits import Limits
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import Atom, Literal, Term, Var

BINDINGS_PER_CASE = 50
"""Bindings that may be tried, for each case that the limit allows."""


class StaticEvaluator:
    """Specialises one operator. `used` names afterwards the predicates whose facts it built in."""

    def __init__(self, task: PlanningTask, operator: PddlOperator, limits: Limits) -> None:
        self.task, self.operator, self.limits = task, operator, limits
        self.types = task.type_predicates
        self.static = task.static_predicates | self.types.keys()
        self.facts = {e.atom for e in task.initial if isinstance(e, Literal) and e.value == TRUE}
        self.facts |= {Atom(kind, (one,)) for one, kinds in task.objects.items() for kind in kinds}
        self.tests = [
            test
            for condition, _ in changes(operator.effect)
            for test in literals(condition)
            if test.atom.name in task.static_predicates
        ]
        self.used = sorted({test.atom.name for test in self.tests})
        self.tried = 0

    def operators(self) -> Iterator[PddlOperator]:
        """A copy without `forall` for each binding of the parameters that static tests read."""
        operator = self.operator
        read = {variable for test in self.tests for variable in free(test)}
        fixed = [variable for variable in operator.parameters if variable in read]
        for binding in self._bindings(fixed, operator.precondition):
            yield evolve(
                operator,
                action=Literal(operator.action).bind(binding).atom,
                parameters=tuple(x for x in operator.parameters if x not in read),
                precondition=self._evaluated(bind(operator.precondition, binding), self.types),
                effect=self._effect(bind_effect(operator.effect, binding)),
            )

    def _effect(self, effect: Effect) -> Effect:
        if isinstance(effect, ForallEffect):
            bindings = self._bindings(effect.variables, _guard(effect.effect))
            effect = AndEffect(tuple(bind_effect(effect.effect, one) for one in bindings))
        elif isinstance(effect, WhenEffect):
            if (condition := self._evaluated(effect.condition, self.static)) == NEVER:
                return NOTHING
            effect = WhenEffect(condition, effect.effect)
        return map_parts(effect, self._effect)

    def _bindings(self, variables: Sequence[Var], guard: Formula) -> Iterator[dict[Var, Term]]:
        """Backtracking search for the bindings under which the guard may hold."""
        if not variables:
            yield {}
            return
        self.tried += len(self.task.objects)
        if self.tried > BINDINGS_PER_CASE * self.limits.cases:
            what = f"`{self.operator.name}` splits into too many cases and outcomes"
            raise self.limits.refusal("cases", what, self.operator.span)
        for name in self.task.objects:
            if (left := self._evaluated(bind(guard, {variables[0]: name}), self.static)) != NEVER:
                for rest in self._bindings(variables[1:], left):
                    yield {variables[0]: name, **rest}

    def _evaluated(self, formula: Formula, predicates: Container[str]) -> Formula:
        """The formula with its ground tests of these predicates settled."""
        known = {
            test if (test.value == TRUE) == (test.atom in self.facts) else test.negated()
            for test in literals(formula)
            if test.atom.name in predicates and not free(test)
        }
        return assuming(formula, known)


def _guard(effect: Effect) -> Formula:
    """The conjunction of the `when` conditions around the whole effect."""
    if isinstance(effect, WhenEffect):
        return all_of([effect.condition, _guard(effect.effect)])
    return ALWAYS
