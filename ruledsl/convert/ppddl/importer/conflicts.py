"""Add/delete conflict resolution: splits an operator's effect into independent parts.

In PDDL an atom that is both added and deleted ends up true. Rules agree with that within one
outcome, and where a certain rule adds what an uncertain one deletes. Other conflicts are removed:

- A deletion that conflicts with a certain addition gets the condition that nothing adds the atom.
- A deletion that conflicts with an uncertain addition is merged with it into one rule. Under a
  `forall`, only the conflicting binding is merged.
- Failing that, the `forall` is grounded on the problem's objects.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import product

from attrs import define

from ruledsl.convert.errors import fault
from ruledsl.convert.ppddl import formulas
from ruledsl.convert.ppddl.effects import (
    AndEffect,
    Effect,
    EffectCase,
    ForallEffect,
    ProbabilisticEffect,
    WhenEffect,
    bind_effect,
    cases,
    changes,
    map_parts,
    trimmed,
)
from ruledsl.convert.ppddl.formulas import ALWAYS, NEVER, Formula, all_equal, all_of, negate
from ruledsl.convert.ppddl.importer.task import PddlOperator, PlanningTask
from ruledsl.diagnostics import NOWHERE, Span
from ruledsl.limits import Limits
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import TOLERANCE, Literal, Term, Var

_ConditionalLiteral = tuple[Formula, Literal]

CHECKS_PER_CASE = 5
"""Pairs of literals that may be compared, for each case that the limit allows."""


@define(eq=False, slots=False)
class _EffectPart:
    """An effect without `forall`, drawn once for each binding of `variables`."""

    variables: tuple[Var, ...]
    effect: Effect
    random: bool
    span: Span = NOWHERE

    @cached_property
    def changes(self) -> dict[tuple[str, Term], list[_ConditionalLiteral]]:
        """By predicate and value."""
        by_key = defaultdict(list)
        for condition, literal in changes(self.effect):
            by_key[literal.atom.name, literal.value].append((condition, literal))
        return dict(by_key)


class EffectSplitter:
    """Splits one operator. `grounded` says afterwards whether a `forall` had to be grounded."""

    def __init__(self, task: PlanningTask, operator: PddlOperator, limits: Limits) -> None:
        self.task, self.operator, self.limits = task, operator, limits
        self.types = task.type_predicates
        self.kinds = {*map(frozenset, [*task.types.values(), *task.objects.values()])}
        self.names = set(operator.names)
        self.renamed: dict[Var, Var] = {}
        self.checks = 0.0
        self.grounded = False

    def split(self) -> Iterator[tuple[tuple[Var, ...], EffectCase]]:
        """One case for each rule to write, with the `forall` variables that it ranges over."""
        effect = trimmed(self.operator.effect, self.operator.precondition)
        parts = self._merged(self._parts([_EffectPart((), effect, False)]))
        certain = [part for part in parts if not part.random]
        guarded = [self._guarded(part, certain) for part in parts]
        count = 0
        for part in [
            *self._parts([part for part in guarded if not part.random]),
            *(part for part in guarded if part.random),
        ]:
            for case in cases(part.effect, self.budget):
                condition = all_of([self.operator.precondition, case.condition])
                if any(case.outcomes) and self._possible(condition):
                    self.budget(count := count + 1)
                    yield (
                        part.variables,
                        EffectCase(formulas.propagate_units(condition), case.outcomes),
                    )

    def budget(self, size: float) -> None:
        if size > self.limits.cases:
            what = f"`{self.operator.name}` splits into too many cases and outcomes"
            advice = "use fewer `when`s inside `probabilistic`, and fewer effects that may clash"
            raise self.limits.refusal("cases", what, self.operator.span, advice)

    def _parts(self, unsplit: Iterable[_EffectPart]) -> list[_EffectPart]:
        """A part for each `probabilistic`, and one for the plain literals under each condition."""
        certain: dict[tuple[tuple[Var, ...], Formula], _EffectPart] = {}
        listed: dict[_EffectPart, list[Effect]] = defaultdict(list)
        random = []

        def visit(effect: Effect, variables: tuple[Var, ...], guard: Formula, span: Span) -> None:
            match effect:
                case AndEffect(parts):
                    for part in parts:
                        visit(part, variables, guard, span)
                case WhenEffect(condition, inner):
                    visit(inner, variables, all_of([guard, condition]), span)
                case ForallEffect():
                    visit(effect.effect, variables + effect.variables, guard, effect.span)
                case ProbabilisticEffect():
                    random.append(
                        _EffectPart(variables, WhenEffect(guard, self._flat(effect)), True, span)
                    )
                case Literal():
                    new = _EffectPart(variables, effect, False, span)
                    listed[certain.setdefault((variables, guard), new)].append(effect)

        for one in unsplit:
            visit(one.effect, one.variables, ALWAYS, one.span)
        for (_, guard), part in certain.items():
            part.effect = WhenEffect(guard, AndEffect(tuple(listed[part])))
        return [*certain.values(), *random]

    def _flat(self, effect: Effect) -> Effect:
        """The effect with every `forall` grounded."""
        if isinstance(effect, ForallEffect):
            reason = "inside `probabilistic`, one draw would decide for every object"
            effect = AndEffect(self._grounded(effect, reason))
        return map_parts(effect, self._flat)

    def _grounded(self, each: ForallEffect, reason: str) -> tuple[Effect, ...]:
        if self.task.problem is None:
            hint = "give a problem file too, and it is written out for that problem's objects"
            raise fault("unsupported", f"`forall` cannot be imported: {reason}", each.span, hint)
        self.grounded = True
        guard = each.effect.condition if isinstance(each.effect, WhenEffect) else ALWAYS
        ranges, size = [], 1
        for variable in each.variables:
            needed = self._types_in(guard)[variable]
            ranges.append([name for name, types in self.task.objects.items() if needed <= {*types}])
            size *= len(ranges[-1])
        self._spend(size * CHECKS_PER_CASE)
        bindings = (dict(zip(each.variables, names, strict=True)) for names in product(*ranges))
        return tuple(self._typed(bind_effect(each.effect, binding)) for binding in bindings)

    def _typed(self, effect: Effect) -> Effect:
        """The effect with the type tests of named objects evaluated."""
        if isinstance(effect, WhenEffect):
            known = {
                test if (test.value == TRUE) == (test.atom.name in types) else test.negated()
                for test in formulas.literals(effect.condition)
                if test.atom.name in self.types and not isinstance(test.atom.args[0], Var)
                for types in [self.task.objects[test.atom.args[0]]]
            }
            effect = WhenEffect(formulas.assuming(effect.condition, known), effect.effect)
        return map_parts(effect, self._typed)

    def _merged(self, parts: list[_EffectPart]) -> list[_EffectPart]:
        """Merges parts until none may delete what another adds by chance."""
        pending, done = parts[::-1], list[_EffectPart]()
        while pending:
            part = pending.pop()
            for other in [part, *done]:
                if conflict := self._conflict(other, part) or self._conflict(part, other):
                    done = [one for one in done if one is not other]
                    pending += self._merge(*conflict)
                    break
            else:
                done.append(part)
        return done

    def _conflict(
        self, adder: _EffectPart, deleter: _EffectPart
    ) -> tuple[_EffectPart, Literal, _EffectPart, Literal] | None:
        """An uncertain addition and a deletion that may be of one atom, each with its part."""
        if adder.random:
            for name, _ in adder.changes:
                for deletion in deleter.changes.get((name, FALSE), ()):
                    for addition, _ in self._additions(adder, deleter, deletion):
                        return adder, addition, deleter, deletion[1]
        return None

    def _merge(
        self, one: _EffectPart, literal: Literal, other: _EffectPart, other_literal: Literal
    ) -> list[_EffectPart]:
        """Makes one part of the bindings that conflict, or else grounds a `forall`."""
        if len(one.variables) > len(other.variables):
            one, literal, other, other_literal = other, other_literal, one, literal
        places = dict(zip(other_literal.atom.args, literal.atom.args, strict=True))
        match = {variable: places[variable] for variable in other.variables if variable in places}
        one_to_one = {*match.values()} == {*one.variables} and len(match) == len(one.variables)
        if one is other or len(match) < len(other.variables) or (one.variables and not one_to_one):
            reason = f"it may both add and delete {literal.atom.name}, by separate chances"
            each = ForallEffect(other.variables, other.effect, other.span)
            copies = [_EffectPart((), e, other.random) for e in self._grounded(each, reason)]
            return copies if one is other else [one, *copies]
        both = AndEffect((one.effect, self._typed(bind_effect(other.effect, match))))
        merged = _EffectPart(one.variables, WhenEffect(ALWAYS, both), True, one.span)
        if one_to_one:
            return [merged]
        others = WhenEffect(negate(all_equal(match.keys(), match.values())), other.effect)
        return [merged, _EffectPart(other.variables, others, other.random, other.span)]

    def _guarded(self, part: _EffectPart, certain: list[_EffectPart]) -> _EffectPart:
        """The part, with each deletion conditional on no certain part adding the same atom."""
        if part.random and not any(map(_has_certain_change, cases(part.effect, self.budget))):
            return part

        def guard(effect: Effect, condition: Formula) -> Effect:
            if isinstance(effect, WhenEffect):
                condition = all_of([condition, effect.condition])
            if not isinstance(effect, Literal) or effect.value == TRUE:
                return map_parts(effect, lambda inner: guard(inner, condition))
            deletion = condition, effect
            if not any(any(self._additions(adder, part, deletion)) for adder in certain):
                return effect
            # The guard moves the deletion to a separate rule, so its part's additions count too.
            added = (f for adder in certain for _, f in self._additions(adder, None, deletion))
            return WhenEffect(all_of(map(negate, added)), effect)

        return _EffectPart(part.variables, guard(part.effect, ALWAYS), part.random, part.span)

    def _additions(
        self, adder: _EffectPart, deleter: _EffectPart | None, deletion: _ConditionalLiteral
    ) -> Iterator[tuple[Literal, Formula]]:
        """The additions of the deleted atom in another draw, each with its condition."""
        if adder is deleter and not adder.variables:
            return
        renamed = {variable: self._renamed_apart(variable) for variable in adder.variables}
        apart = negate(all_equal(renamed.keys(), renamed.values())) if adder is deleter else ALWAYS
        for condition, addition in adder.changes.get((deletion[1].atom.name, TRUE), ()):
            same = all_equal(addition.bind(renamed).atom.args, deletion[1].atom.args)
            self._spend(0.1 if same == NEVER else 1)
            adds = all_of([formulas.bind(condition, renamed), same])
            if self._possible(all_of([self.operator.precondition, deletion[0], adds, apart])):
                yield addition, formulas.exists(renamed.values(), adds)

    def _renamed_apart(self, variable: Var) -> Var:
        """A renamed copy of a variable, to compare two bindings of one `forall`."""
        if variable not in self.renamed:
            self.renamed[variable] = Var(formulas.fresh(variable.name, self.names))
        return self.renamed[variable]

    def _spend(self, checks: float) -> None:
        self.checks += checks
        self.budget(self.checks / CHECKS_PER_CASE)

    def _possible(self, condition: Formula) -> bool:
        """An incomplete satisfiability test: False only if the condition cannot hold."""
        _, solved = formulas.solve(formulas.free(condition), condition)
        return formulas.propagate_units(solved) != NEVER and all(
            any(types <= kind for kind in self.kinds)
            if isinstance(term, Var)
            else types <= {*self.task.objects[term]}
            for term, types in self._types_in(solved).items()
        )

    def _types_in(self, condition: Formula) -> dict[Term, set[str]]:
        types = defaultdict(set)
        for part in formulas.conjuncts(condition):
            if isinstance(part, Literal) and part.value == TRUE and part.atom.name in self.types:
                types[part.atom.args[0]].add(part.atom.name)
        return types


def _has_certain_change(case: EffectCase) -> bool:
    return any(outcome and p >= 1 - 2 * TOLERANCE for outcome, p in case.outcomes.items())
