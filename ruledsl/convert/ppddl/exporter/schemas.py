"""Action rules as PPDDL action schemas, with overriding compiled into explicit conditions.

- A rule applies only where no more specific one overrides it.
- An uncertain effect yields to a certain rule on the same variable.
- In rules, adding what is already true does nothing, so it does not beat another rule's deletion.

PPDDL cannot say that one of several drawn values wins. If no variable has arguments, such an action
is tabulated state by state instead.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import combinations, product
from typing import TYPE_CHECKING, NamedTuple

from attrs import evolve

from ruledsl.convert.ppddl import formulas
from ruledsl.convert.ppddl.effects import (
    AndEffect,
    Effect,
    ForallEffect,
    ProbabilisticEffect,
    WhenEffect,
    changes,
)
from ruledsl.convert.ppddl.exporter.encoding import (
    BooleanEncoding,
    DerivedPredicates,
    instantiate,
    parameters_for,
    unsupported,
)
from ruledsl.convert.ppddl.formulas import (
    ALWAYS,
    NEVER,
    Formula,
    all_equal,
    all_of,
    any_of,
    conjuncts,
    equal,
    exists,
    negate,
)
from ruledsl.diagnostics import RuleError
from ruledsl.program.logic import follows, is_ground, opposite
from ruledsl.program.specificity import Override, overrides
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.tree import ActionRule, Atom, Literal, Outcome, Term, Var, guards_of, substitute

if TYPE_CHECKING:
    from ruledsl.convert.dbn import CorrelatedGroup, TwoSliceModel

_COMPARISON = 200
"""The cost of comparing two rules in full, where comparing their constants costs 1."""


class ActionSchema(NamedTuple):
    action: Atom
    precondition: Formula
    effect: Effect


class _LiftedRule(NamedTuple):
    """A rule in terms of the action's parameters. Its other variables are `hidden`."""

    number: int
    renamed: dict[Var, Term]
    hidden: tuple[Var, ...]
    applies: Formula
    rule: ActionRule


class _TieError(RuleError):
    """Two values may be drawn for one variable."""


def schemas(derived: DerivedPredicates) -> Iterator[ActionSchema]:
    program = derived.encoding.program
    by_action: dict[str | None, list[ActionRule]] = defaultdict(list)
    for rule in program.action_rules:
        by_action[rule.action.name if rule.action else None].append(rule)
    for name, arity in program.actions.items():
        try:
            yield _SchemaBuilder(derived, name, arity, by_action[name] + by_action[None]).schema()
        except _TieError as tie:
            if not _can_tabulate(derived.encoding, name):
                raise RuleError(*tie.diagnostics) from None
            yield ActionSchema(Atom(name), ALWAYS, _tabulated(derived.encoding, name))


class _SchemaBuilder:
    """Builds one action's schema. The conditions that all its rules share are the precondition."""

    def __init__(
        self, derived: DerivedPredicates, name: str, arity: int, rules: list[ActionRule]
    ) -> None:
        self.derived, self.encoding, self.rules = derived, derived.encoding, rules
        self.limits = self.encoding.program.limits
        self.names: set[str] = set()
        patterns = [rule.action.args for rule in rules if rule.action]
        self.action = Atom(name, parameters_for(patterns, arity, self.names))
        self.parameter_names = frozenset(self.names)
        self.overriders: dict[int, list[Override]] = defaultdict(list)
        for override in overrides(rules, self.encoding.program.signatures, self.limits):
            self.overriders[override.general].append(override)
        self.writers: dict[str, dict[Atom | None, set[int]]] = defaultdict(lambda: defaultdict(set))
        """The rules that set each name, by the atom if it is ground."""
        for index, rule in enumerate(rules):
            for effect in rule.effects:
                self.writers[effect.atom.name][_if_ground(effect)].add(index)
        self.work = 0

    def schema(self) -> ActionSchema:
        live = []
        for index, rule in enumerate(self.rules):
            self.names = set(self.parameter_names)
            instance = self.instance(index)
            condition = formulas.propagate_units(self.in_force(instance))
            if condition != NEVER and any(outcome.probability for outcome in rule.outcomes):
                live.append((instance, conjuncts(condition), self.names))
        if not live:
            return ActionSchema(self.action, ALWAYS, AndEffect(()))
        shared = [
            part
            for part in live[0][1]
            if set(formulas.free(part)) <= set(self.action.args)
            and all(part in parts for _, parts, _ in live)
        ]
        effects = [self.effect(*one, shared, guarded=False) for one in live]
        conditional = [[test != ALWAYS for test, _ in changes(effect)] for effect in effects]
        varies = any(map(any, conditional)) or any(instance.hidden for instance, *_ in live)
        if varies and not all(instance.rule.certain for instance, *_ in live):
            # plado loses plain effects that stand beside both `when` and `probabilistic`.
            effects = [
                effect if all(flags) else self.effect(*one, shared, guarded=True)
                for one, effect, flags in zip(live, effects, conditional, strict=True)
            ]
        precondition = formulas.propagate_units(self.derived.inline(all_of(shared), live[0][2]))
        return ActionSchema(self.action, precondition, AndEffect(tuple(effects)))

    def effect(
        self,
        instance: _LiftedRule,
        conditions: tuple[Formula, ...],
        names: set[str],
        shared: list[Formula],
        guarded: bool,
    ) -> Effect:
        """One rule's effect. `guarded` makes each literal conditional on changing something."""
        self.names = set(names)
        branches = [
            (Fraction(repr(o.probability)), self.outcome(instance, conditions, o, guarded))
            for o in instance.rule.outcomes
            if o.probability
        ]
        drawn = branches[0][1] if instance.rule.certain else ProbabilisticEffect(tuple(branches))
        condition = self.derived.inline(
            all_of(p for p in conditions if p not in shared), self.names
        )
        condition = formulas.propagate_units(formulas.assuming(condition, shared))
        return ForallEffect(
            instance.hidden, WhenEffect(condition, self.derived.inline_in_effect(drawn, self.names))
        )

    def instance(self, index: int) -> _LiftedRule:
        rule = self.rules[index]
        pattern = rule.action.args if rule.action else ()
        renamed, hidden, fits = instantiate(rule.variables, pattern, self.action.args, self.names)
        conditions = tuple(
            condition.bind(renamed) for condition in guards_of(rule) + rule.conditions
        )
        outcomes = tuple(
            evolve(outcome, effects=tuple(effect.bind(renamed) for effect in outcome.effects))
            for outcome in rule.outcomes
        )
        applies = all_of([fits, self.encoding.conjunction(conditions, hidden, self.names)])
        bound = evolve(rule, conditions=conditions, outcomes=outcomes)
        return _LiftedRule(index, renamed, hidden, applies, bound)

    def spend(self, work: int, rule: ActionRule) -> None:
        self.work += work
        if self.work > self.limits.entries:
            what = f"too many rules of {self.action.name} compete for one variable"
            raise self.limits.refusal("entries", what, rule.span)

    def in_force(self, general: _LiftedRule) -> Formula:
        """The condition that the instance applies and is not overridden."""
        parts = []
        for override in self.overriders[general.number]:
            self.spend(_COMPARISON, general.rule)
            specific = self.instance(override.specific)
            outer, inner = general.renamed, specific.renamed
            agree = (
                equal(outer[x], substitute(t, inner)) for x, t in override.substitution.items()
            )
            tied = (
                all_of(equal(substitute(s, inner), substitute(g, outer)) for s, g in pairs)
                for pairs in override.unless
            )
            atom = override.atom.bind(inner)
            claimed = [
                self.competes_for(specific.rule, atom),
                self.competes_for(general.rule, atom),
            ]
            beaten = all_of([*agree, specific.applies, negate(any_of(tied)), *claimed])
            parts.append(negate(exists(specific.hidden, beaten)))
        rule, unopposed = general.rule, all_of(parts)
        if not rule.certain and len(rule.effects) == 1:
            # Overriding is irrelevant where the one effect would change nothing.
            changing = self.changes(rule.effects[0], rule.outcomes[0])
            unopposed = formulas.assuming(unopposed, conjuncts(changing))
        return all_of([general.applies, unopposed])

    def competes_for(self, rule: ActionRule, atom: Atom) -> Formula:
        """The condition that a rule competes for an atom."""
        return any_of(
            all_of(
                [
                    all_equal(effect.atom.args, atom.args),
                    ALWAYS if rule.certain else self.changes(evolve(effect, atom=atom), outcome),
                ]
            )
            for outcome in rule.outcomes
            for effect in outcome.effects
            if effect.atom.name == atom.name
        )

    def changes(self, effect: Literal, outcome: Outcome) -> Formula:
        """The condition that an effect would change the state."""
        return all_of([self.encoding.encode(effect).negated(), self.not_undone(effect, outcome)])

    def not_undone(self, effect: Literal, outcome: Outcome) -> Formula:
        """The condition that an effect is not a deletion that the same outcome adds back."""
        if effect.value != FALSE or self.encoding.is_multivalued(effect.atom.name):
            return ALWAYS
        return all_of(
            negate(all_equal(other.atom.args, effect.atom.args))
            for other in outcome.effects
            if other.atom.name == effect.atom.name and other.value == TRUE
        )

    def outcome(
        self, instance: _LiftedRule, known: tuple[Formula, ...], outcome: Outcome, guarded: bool
    ) -> Effect:
        condition = all_of(known)
        guards: dict[Literal, list[Formula]] = {effect: [] for effect in outcome.effects}
        for effect in guards:
            valued = self.encoding.is_multivalued(effect.atom.name)
            changing = self.changes(effect, outcome)
            guards[effect] += [changing] if valued or guarded else []
            for rival, other, clash in self.rivals(instance, effect, outcome):
                if not _possible(all_of([condition, clash]), self.encoding):
                    continue
                if rival.rule.priority > instance.rule.priority:
                    guards[effect].append(negate(exists(rival.hidden, clash)))
                elif valued:
                    other_changes = self.encoding.encode(other).negated()
                    if _possible(
                        all_of([condition, clash, changing, other_changes]), self.encoding
                    ):
                        raise _tie(effect, other)
                elif effect.value == TRUE:
                    guards[effect].append(changing)
                    for sibling in (
                        sibling for sibling in guards if sibling.atom.name == effect.atom.name
                    ):
                        guards[sibling].append(self.not_undone(sibling, outcome))
        effects = (
            WhenEffect(
                formulas.assuming(all_of(guard), () if guarded else known),
                self.assignment(effect, known),
            )
            for effect, guard in guards.items()
        )
        return AndEffect(tuple(effects))

    def rivals(
        self, instance: _LiftedRule, effect: Literal, outcome: Outcome
    ) -> Iterator[tuple[_LiftedRule, Literal, Formula]]:
        """The effects that may give the variable another value, each with its condition.

        An uncertain effect is no rival of a certain one.
        """
        valued = self.encoding.is_multivalued(effect.atom.name)

        def clashing(other: Literal) -> Formula:
            if other.atom.name != effect.atom.name or other.value == effect.value:
                return NEVER
            differ = negate(equal(other.value, effect.value))
            return all_of([all_equal(other.atom.args, effect.atom.args), differ])

        for other in outcome.effects if valued else ():
            if clashing(other) != NEVER:
                yield instance, other, clashing(other)
        writers, ground = self.writers[effect.atom.name], _if_ground(effect)
        candidates = (writers[ground], writers[None]) if ground else writers.values()
        for index in sorted(set().union(*candidates)):
            rule = self.rules[index]
            self.spend(1, rule)
            same = index == instance.number
            if (
                (same and not instance.hidden)
                or instance.rule.priority > rule.priority
                or _exclusive(instance.rule, rule)
            ):
                continue
            self.spend(_COMPARISON, rule)
            rival = self.instance(index)
            apart = negate(all_equal(rival.hidden, instance.hidden)) if same else ALWAYS
            drawn = (e for o in rival.rule.outcomes if o.probability for e in o.effects)
            for other in dict.fromkeys(drawn):
                if (clashes := clashing(other)) != NEVER:
                    yield rival, other, all_of([clashes, apart, self.in_force(rival)])

    def assignment(self, effect: Literal, known: Iterable[Formula]) -> Effect:
        """The effect, with the deletion of a multi-valued variable's old value."""
        new = self.encoding.encode(effect)
        if not self.encoding.is_multivalued(effect.atom.name):
            return new
        for old in known:
            if isinstance(old, Literal) and old.value == TRUE and _variable_of(old) == effect.atom:
                return AndEffect((old.negated(), new))
        value = Var(formulas.fresh("old", self.names))
        old = self.encoding.encode(evolve(effect, value=value))
        return AndEffect((ForallEffect((value,), WhenEffect(old, old.negated())), new))


def _if_ground(effect: Literal) -> Atom | None:
    return effect.atom if is_ground(effect.atom) else None


def _tie(effect: Literal, other: Literal) -> _TieError:
    what = f"a tie between two values of {effect.atom.name}"
    hint = "make the rules' conditions exclude each other, or make them outcomes of one rule"
    (diagnostic,) = unsupported(what, effect.span, hint).diagnostics
    return _TieError(evolve(diagnostic, related=((other.span, "the other value"),)))


def _exclusive(rule: ActionRule, other: ActionRule) -> bool:
    """Whether constants alone show that the two never apply together."""
    return any(
        follows(opposite(test), rule.conditions)
        for test in other.conditions
        if isinstance(test, Literal) and not formulas.free(test)
    )


def _possible(condition: Formula, encoding: BooleanEncoding) -> bool:
    """An incomplete satisfiability test that knows that a variable has one value at a time."""
    while True:
        _, condition = formulas.solve(formulas.free(condition), condition)
        condition = formulas.propagate_units(condition)
        values = [
            part
            for part in conjuncts(condition)
            if isinstance(part, Literal)
            and part.value == TRUE
            and part.atom.name in encoding.program.signatures
            and encoding.is_multivalued(part.atom.name)
        ]
        same = all_of(
            equal(one.atom.args[-1], other.atom.args[-1])
            for one, other in combinations(values, 2)
            if _variable_of(one) == _variable_of(other)
        )
        if same == ALWAYS:
            return condition != NEVER
        condition = all_of([condition, same])


def _variable_of(literal: Literal) -> Atom:
    """The variable to which an encoded literal gives a value."""
    return Atom(literal.atom.name, literal.atom.args[:-1])


def _can_tabulate(encoding: BooleanEncoding, action: str) -> bool:
    program = encoding.program
    variables = (s for s in program.signatures.values() if s.name not in program.defined)
    return not program.actions[action] and not any(signature.arity for signature in variables)


def _tabulated(encoding: BooleanEncoding, action: str) -> Effect:
    """The action as a `when` for each state, computed by running the interpreter's step."""
    from ruledsl.convert.dbn import TwoSliceModel  # late: only a tie needs the step engine

    model = TwoSliceModel(encoding.program, printer.name(action))
    return AndEffect(tuple(row for group in model.groups for row in _rows(encoding, model, group)))


def _rows(
    encoding: BooleanEncoding, model: TwoSliceModel, group: CorrelatedGroup
) -> Iterator[Effect]:
    atoms = [timed.atom for timed in group.read]
    lacking = {atom: (None,) * encoding.is_multivalued(atom.name) for atom in atoms}
    before = {atom: tuple(dict.fromkeys([*model.values(atom), *lacking[atom]])) for atom in atoms}
    limits = encoding.program.limits
    if model.rows(group) > limits.cases:
        what = f"rules tie on {group.written[0]}, and it depends on too many states to list"
        raise limits.refusal("cases", what, group.span, "make their conditions exclude each other")

    def has(atom: Atom, value: Constant) -> Literal:
        return encoding.encode(Literal(atom, "=", value))

    def test(atom: Atom, value: Constant | None) -> Formula:
        if value is not None:
            return has(atom, value)
        return all_of(has(atom, other).negated() for other in before[atom] if other is not None)

    def change(atom: Atom, old: Constant | None, new: Constant | None) -> Iterator[Literal]:
        if new is not None and new != old:
            if old is not None and encoding.is_multivalued(atom.name):
                yield has(atom, old).negated()
            yield has(atom, new)

    (joints,) = model.outcomes([group], {timed: before[timed.atom] for timed in group.read})
    for row, outcomes in zip(product(*before.values()), joints, strict=True):
        state = dict(zip(atoms, row, strict=True))
        branches = []
        for values, chance in outcomes.items():
            pairs = zip(group.written, values, strict=True)
            effects = tuple(e for atom, new in pairs for e in change(atom, state[atom], new))
            branches.append((Fraction(chance), AndEffect(effects)))
        yield WhenEffect(all_of(map(test, atoms, row)), ProbabilisticEffect(tuple(branches)))
