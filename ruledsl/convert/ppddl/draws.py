"""One operator's effect, cut into parts that rules may draw independently.

In PDDL an atom that is both added and deleted ends up true. Rules agree within one outcome, and
where a certain rule adds what an uncertain one deletes. Every other clash is removed here:

- A deletion that clashes with a certain addition gets the condition that nothing adds the atom.
- A deletion that clashes with an uncertain addition joins it in one draw. If it is under a
  `forall`, only the binding that clashes joins.
- Failing that, the `forall` is written out for the problem's objects.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import product

from attrs import define

from ruledsl.convert.ppddl import formulas
from ruledsl.convert.ppddl.effects import (
    Case,
    Chance,
    Effect,
    ForEach,
    Together,
    When,
    bound,
    cases,
    changes,
    inside,
    trimmed,
)
from ruledsl.convert.ppddl.formulas import ALWAYS, NEVER, Formula, all_equal, all_of, negate
from ruledsl.convert.ppddl.task import Operator, Task
from ruledsl.convert.source import fault
from ruledsl.limits import Limits
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.diagnostics import NOWHERE, Span
from ruledsl.syntax.tree import TOLERANCE, Literal, Term, Var

Change = tuple[Formula, Literal]

CHECKS_PER_CASE = 5
"""Pairs of literals that may be compared, for each case that the limit allows."""


@define(eq=False, slots=False)
class Part:
    """An effect without `forall`, drawn once for each binding of `variables`."""

    variables: tuple[Var, ...]
    effect: Effect
    random: bool
    span: Span = NOWHERE

    @cached_property
    def changes(self) -> dict[tuple[str, Term], list[Change]]:
        """By predicate and value."""
        found = defaultdict(list)
        for condition, literal in changes(self.effect):
            found[literal.atom.name, literal.value].append((condition, literal))
        return dict(found)


class Splitter:
    def __init__(self, task: Task, operator: Operator, limits: Limits) -> None:
        self.task, self.operator, self.limits = task, operator, limits
        self.types = task.type_predicates
        self.kinds = {*map(frozenset, [*task.types.values(), *task.objects.values()])}
        self.names = set(operator.names)
        self.twins: dict[Var, Var] = {}
        self.checks = 0.0
        self.written_out = False

    def draws(self) -> Iterator[tuple[tuple[Var, ...], Case]]:
        effect = trimmed(self.operator.effect, self.operator.precondition)
        parts = self._joined(self._parts([Part((), effect, False)]))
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
                    yield part.variables, Case(formulas.tidy(condition), case.outcomes)

    def budget(self, size: float) -> None:
        if size > self.limits.cases:
            what = f"`{self.operator.name}` splits into too many cases and outcomes"
            advice = "use fewer `when`s inside `probabilistic`, and fewer effects that may clash"
            raise self.limits.refusal("cases", what, self.operator.span, advice)

    def _parts(self, wholes: Iterable[Part]) -> list[Part]:
        """Each `probabilistic` apart, and the other literals by their conditions."""
        certain: dict[tuple[tuple[Var, ...], Formula], Part] = {}
        listed: dict[Part, list[Effect]] = defaultdict(list)
        random = []

        def visit(effect: Effect, variables: tuple[Var, ...], guard: Formula, span: Span) -> None:
            match effect:
                case Together(parts):
                    for part in parts:
                        visit(part, variables, guard, span)
                case When(condition, inner):
                    visit(inner, variables, all_of([guard, condition]), span)
                case ForEach():
                    visit(effect.effect, variables + effect.variables, guard, effect.span)
                case Chance():
                    random.append(Part(variables, When(guard, self._flat(effect)), True, span))
                case Literal():
                    new = Part(variables, effect, False, span)
                    listed[certain.setdefault((variables, guard), new)].append(effect)

        for whole in wholes:
            visit(whole.effect, whole.variables, ALWAYS, whole.span)
        for (_, guard), part in certain.items():
            part.effect = When(guard, Together(tuple(listed[part])))
        return [*certain.values(), *random]

    def _flat(self, effect: Effect) -> Effect:
        if isinstance(effect, ForEach):
            reason = "inside `probabilistic`, one draw would decide for every object"
            effect = Together(self._written_out(effect, reason))
        return inside(effect, self._flat)

    def _written_out(self, each: ForEach, reason: str) -> tuple[Effect, ...]:
        if self.task.problem is None:
            hint = "give a problem file too, and it is written out for that problem's objects"
            raise fault("unsupported", f"`forall` cannot be imported: {reason}", each.span, hint)
        self.written_out = True
        guard = each.effect.condition if isinstance(each.effect, When) else ALWAYS
        ranges, size = [], 1
        for variable in each.variables:
            needed = self._types_in(guard)[variable]
            ranges.append([name for name, types in self.task.objects.items() if needed <= {*types}])
            size *= len(ranges[-1])
        self._spend(size * CHECKS_PER_CASE)
        bindings = (dict(zip(each.variables, names, strict=True)) for names in product(*ranges))
        return tuple(self._typed(bound(each.effect, binding)) for binding in bindings)

    def _typed(self, effect: Effect) -> Effect:
        """The effect with its tests of named objects' types decided."""
        if isinstance(effect, When):
            known = {
                test if (test.value == TRUE) == (test.atom.name in types) else test.negated()
                for test in formulas.literals(effect.condition)
                if test.atom.name in self.types and not isinstance(test.atom.args[0], Var)
                for types in [self.task.objects[test.atom.args[0]]]
            }
            effect = When(formulas.assuming(effect.condition, known), effect.effect)
        return inside(effect, self._typed)

    def _joined(self, parts: list[Part]) -> list[Part]:
        """Parts of which none may delete what another adds by chance."""
        pending, settled = parts[::-1], list[Part]()
        while pending:
            part = pending.pop()
            for other in [part, *settled]:
                if clash := self._chance_clash(other, part) or self._chance_clash(part, other):
                    settled = [kept for kept in settled if kept is not other]
                    pending += self._join(*clash)
                    break
            else:
                settled.append(part)
        return settled

    def _chance_clash(
        self, adder: Part, deleter: Part
    ) -> tuple[Part, Literal, Part, Literal] | None:
        if adder.random:
            for name, _ in adder.changes:
                for deletion in deleter.changes.get((name, FALSE), ()):
                    for addition, _ in self._additions(adder, deleter, deletion):
                        return adder, addition, deleter, deletion[1]
        return None

    def _join(self, one: Part, its: Literal, other: Part, theirs: Literal) -> list[Part]:
        if len(one.variables) > len(other.variables):
            one, its, other, theirs = other, theirs, one, its
        places = dict(zip(theirs.atom.args, its.atom.args, strict=True))
        match = {variable: places[variable] for variable in other.variables if variable in places}
        one_to_one = {*match.values()} == {*one.variables} and len(match) == len(one.variables)
        if one is other or len(match) < len(other.variables) or (one.variables and not one_to_one):
            reason = f"it may both add and delete {its.atom.name}, by separate chances"
            each = ForEach(other.variables, other.effect, other.span)
            copies = [Part((), e, other.random) for e in self._written_out(each, reason)]
            return copies if one is other else [one, *copies]
        both = Together((one.effect, self._typed(bound(other.effect, match))))
        joined = Part(one.variables, When(ALWAYS, both), True, one.span)
        if one_to_one:
            return [joined]
        others = When(negate(all_equal(match.keys(), match.values())), other.effect)
        return [joined, Part(other.variables, others, other.random, other.span)]

    def _guarded(self, part: Part, certain: list[Part]) -> Part:
        """The part, deleting nothing that another's certain effect adds."""
        if part.random and not any(map(_has_certain_change, cases(part.effect, self.budget))):
            return part

        def guard(effect: Effect, condition: Formula) -> Effect:
            if isinstance(effect, When):
                condition = all_of([condition, effect.condition])
            if not isinstance(effect, Literal) or effect.value == TRUE:
                return inside(effect, lambda inner: guard(inner, condition))
            deletion = condition, effect
            if not any(any(self._additions(adder, part, deletion)) for adder in certain):
                return effect
            # On its own, the deletion no longer loses to the additions beside it.
            added = (f for adder in certain for _, f in self._additions(adder, None, deletion))
            return When(all_of(map(negate, added)), effect)

        return Part(part.variables, guard(part.effect, ALWAYS), part.random, part.span)

    def _additions(
        self, adder: Part, deleter: Part | None, deletion: Change
    ) -> Iterator[tuple[Literal, Formula]]:
        """What may add the deleted atom in another draw, each with the condition that it does."""
        if adder is deleter and not adder.variables:
            return
        twins = {variable: self._twin(variable) for variable in adder.variables}
        apart = negate(all_equal(twins.keys(), twins.values())) if adder is deleter else ALWAYS
        for condition, addition in adder.changes.get((deletion[1].atom.name, TRUE), ()):
            same = all_equal(addition.bind(twins).atom.args, deletion[1].atom.args)
            self._spend(0.1 if same == NEVER else 1)
            adds = all_of([formulas.bind(condition, twins), same])
            if self._possible(all_of([self.operator.precondition, deletion[0], adds, apart])):
                yield addition, formulas.exists(twins.values(), adds)

    def _twin(self, variable: Var) -> Var:
        if variable not in self.twins:
            self.twins[variable] = Var(formulas.fresh(variable.name, self.names))
        return self.twins[variable]

    def _spend(self, checks: float) -> None:
        self.checks += checks
        self.budget(self.checks / CHECKS_PER_CASE)

    def _possible(self, condition: Formula) -> bool:
        """False only where the condition plainly cannot hold."""
        _, solved = formulas.solve(formulas.free(condition), condition)
        return formulas.tidy(solved) != NEVER and all(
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


def _has_certain_change(case: Case) -> bool:
    return any(outcome and p >= 1 - 2 * TOLERANCE for outcome, p in case.outcomes.items())
