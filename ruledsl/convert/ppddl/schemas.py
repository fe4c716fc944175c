"""Action rules as PPDDL actions, with what the rules leave implicit written out as conditions.

- A rule applies only where no more specific one overrides it.
- An uncertain effect yields to a certain rule on the same variable.
- In rules, adding what is already true does nothing, so it does not beat another rule's deletion.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

from attrs import evolve

from ruledsl.convert.ppddl import formulas
from ruledsl.convert.ppddl.derived import Derived
from ruledsl.convert.ppddl.effects import Chance, Effect, ForEach, Together, When, changes
from ruledsl.convert.ppddl.encoding import instantiate, parameters_for, unsupported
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
from ruledsl.convert.ppddl.overlap import exclusive, possible, variable_of
from ruledsl.program.specificity import Override, overrides
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.diagnostics import RuleError
from ruledsl.syntax.tree import ActionRule, Atom, Literal, Outcome, Term, Var, substitute

_COMPARISON = 200
"""The work of comparing two rules in full, where a glance at their constants is 1."""


class Schema(NamedTuple):
    action: Atom
    precondition: Formula
    effect: Effect


class _Instance(NamedTuple):
    """A rule, in terms of the action's parameters and of `hidden` variables of its own."""

    number: int
    renamed: dict[Var, Term]
    hidden: tuple[Var, ...]
    applies: Formula
    rule: ActionRule


class _Tie(RuleError):
    """Two values may be drawn for one variable."""


def schemas(derived: Derived) -> Iterator[Schema]:
    program = derived.encoding.program
    by_action: dict[str | None, list[ActionRule]] = defaultdict(list)
    for rule in program.action_rules:
        by_action[rule.action.name if rule.action else None].append(rule)
    for name, arity in program.actions.items():
        try:
            yield _Action(derived, name, arity, by_action[name] + by_action[None]).schema()
        except _Tie as tie:
            from ruledsl.convert.ppddl.tabulated import can_tabulate, tabulated

            if not can_tabulate(derived.encoding, name):
                raise RuleError(*tie.diagnostics) from None
            yield Schema(Atom(name), ALWAYS, tabulated(derived.encoding, name))


class _Action:
    def __init__(self, derived: Derived, name: str, arity: int, rules: list[ActionRule]) -> None:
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

    def schema(self) -> Schema:
        live = []
        for index, rule in enumerate(self.rules):
            self.names = set(self.parameter_names)
            instance = self.instance(index)
            condition = formulas.tidy(self.remains(instance))
            if condition != NEVER and any(outcome.probability for outcome in rule.outcomes):
                live.append((instance, conjuncts(condition), self.names))
        if not live:
            return Schema(self.action, ALWAYS, Together(()))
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
        precondition = formulas.tidy(self.derived.written_out(all_of(shared), live[0][2]))
        return Schema(self.action, precondition, Together(tuple(effects)))

    def effect(
        self,
        instance: _Instance,
        conditions: tuple[Formula, ...],
        names: set[str],
        shared: list[Formula],
        guarded: bool,
    ) -> Effect:
        """`guarded` gives each effect the condition that it would change something."""
        self.names = set(names)
        branches = [
            (Fraction(repr(o.probability)), self.outcome(instance, conditions, o, guarded))
            for o in instance.rule.outcomes
            if o.probability
        ]
        drawn = branches[0][1] if instance.rule.certain else Chance(tuple(branches))
        own = self.derived.written_out(all_of(p for p in conditions if p not in shared), self.names)
        own = formulas.tidy(formulas.assuming(own, shared))
        return ForEach(instance.hidden, When(own, self.derived.written_out_in(drawn, self.names)))

    def instance(self, index: int) -> _Instance:
        rule = self.rules[index]
        pattern = rule.action.args if rule.action else ()
        renamed, hidden, fits = instantiate(rule.variables, pattern, self.action.args, self.names)
        conditions = tuple(condition.bind(renamed) for condition in rule.conditions)
        outcomes = tuple(
            evolve(outcome, effects=tuple(effect.bind(renamed) for effect in outcome.effects))
            for outcome in rule.outcomes
        )
        applies = all_of([fits, self.encoding.conjunction(conditions, hidden, self.names)])
        own = evolve(rule, conditions=conditions, outcomes=outcomes)
        return _Instance(index, renamed, hidden, applies, own)

    def spend(self, work: int, rule: ActionRule) -> None:
        self.work += work
        if self.work > self.limits.entries:
            what = f"too many rules of {self.action.name} compete for one variable"
            raise self.limits.refusal("entries", what, rule.span)

    def remains(self, general: _Instance) -> Formula:
        """The instance applies, and none overrides it."""
        parts = []
        for override in self.overriders[general.number]:
            self.spend(_COMPARISON, general.rule)
            specific = self.instance(override.specific)
            own, theirs = general.renamed, specific.renamed
            agree = (equal(own[x], substitute(t, theirs)) for x, t in override.substitution.items())
            tied = (
                all_of(equal(substitute(s, theirs), substitute(g, own)) for s, g in pairs)
                for pairs in override.unless
            )
            atom = override.atom.bind(theirs)
            claimed = [self.claims(specific.rule, atom), self.claims(general.rule, atom)]
            beaten = all_of([*agree, specific.applies, negate(any_of(tied)), *claimed])
            parts.append(negate(exists(specific.hidden, beaten)))
        rule, free_to_act = general.rule, all_of(parts)
        if not rule.certain and len(rule.effects) == 1:
            # Where its one effect would change nothing, it is all the same whether it remains.
            changing = self.changes(rule.effects[0], rule.outcomes[0])
            free_to_act = formulas.assuming(free_to_act, conjuncts(changing))
        return all_of([general.applies, free_to_act])

    def claims(self, rule: ActionRule, atom: Atom) -> Formula:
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
        return all_of([self.encoding.stated(effect).negated(), self.stands(effect, outcome)])

    def stands(self, effect: Literal, outcome: Outcome) -> Formula:
        """The effect is not a deletion that its own outcome adds back."""
        if effect.value != FALSE or self.encoding.valued(effect.atom.name):
            return ALWAYS
        return all_of(
            negate(all_equal(other.atom.args, effect.atom.args))
            for other in outcome.effects
            if other.atom.name == effect.atom.name and other.value == TRUE
        )

    def outcome(
        self, instance: _Instance, known: tuple[Formula, ...], outcome: Outcome, guarded: bool
    ) -> Effect:
        condition = all_of(known)
        guards: dict[Literal, list[Formula]] = {effect: [] for effect in outcome.effects}
        for effect in guards:
            valued = self.encoding.valued(effect.atom.name)
            changing = self.changes(effect, outcome)
            guards[effect] += [changing] if valued or guarded else []
            for rival, other, clash in self.rivals(instance, effect, outcome):
                if not possible(all_of([condition, clash]), self.encoding):
                    continue
                if rival.rule.certain and not instance.rule.certain:
                    guards[effect].append(negate(exists(rival.hidden, clash)))
                elif valued:
                    theirs = self.encoding.stated(other).negated()
                    if possible(all_of([condition, clash, changing, theirs]), self.encoding):
                        raise _tie(effect, other)
                elif effect.value == TRUE:
                    guards[effect].append(changing)
                    for own in (own for own in guards if own.atom.name == effect.atom.name):
                        guards[own].append(self.stands(own, outcome))
        effects = (
            When(
                formulas.assuming(all_of(guard), () if guarded else known),
                self.setting(effect, known),
            )
            for effect, guard in guards.items()
        )
        return Together(tuple(effects))

    def rivals(
        self, instance: _Instance, effect: Literal, outcome: Outcome
    ) -> Iterator[tuple[_Instance, Literal, Formula]]:
        """The effects that may give the variable another value, each with the condition that
        it is drawn for that variable. Uncertain ones are no rivals of a certain one."""
        valued = self.encoding.valued(effect.atom.name)

        def meeting(other: Literal) -> Formula:
            if other.atom.name != effect.atom.name or other.value == effect.value:
                return NEVER
            differ = negate(equal(other.value, effect.value))
            return all_of([all_equal(other.atom.args, effect.atom.args), differ])

        for other in outcome.effects if valued else ():
            if meeting(other) != NEVER:
                yield instance, other, meeting(other)
        writers, ground = self.writers[effect.atom.name], _if_ground(effect)
        candidates = (writers[ground], writers[None]) if ground else writers.values()
        for index in sorted(set().union(*candidates)):
            rule = self.rules[index]
            self.spend(1, rule)
            same = index == instance.number
            if (
                (same and not instance.hidden)
                or (instance.rule.certain and not rule.certain)
                or exclusive(instance.rule, rule)
            ):
                continue
            self.spend(_COMPARISON, rule)
            rival = self.instance(index)
            apart = negate(all_equal(rival.hidden, instance.hidden)) if same else ALWAYS
            drawn = (e for o in rival.rule.outcomes if o.probability for e in o.effects)
            for other in dict.fromkeys(drawn):
                if (meets := meeting(other)) != NEVER:
                    yield rival, other, all_of([meets, apart, self.remains(rival)])

    def setting(self, effect: Literal, known: Iterable[Formula]) -> Effect:
        new = self.encoding.stated(effect)
        if not self.encoding.valued(effect.atom.name):
            return new
        for old in known:
            if isinstance(old, Literal) and old.value == TRUE and variable_of(old) == effect.atom:
                return Together((old.negated(), new))
        value = Var(formulas.fresh("old", self.names))
        old = self.encoding.stated(evolve(effect, value=value))
        return Together((ForEach((value,), When(old, old.negated())), new))


def _if_ground(effect: Literal) -> Atom | None:
    return None if any(isinstance(term, Var) for term in effect.atom.args) else effect.atom


def _tie(effect: Literal, other: Literal) -> _Tie:
    what = f"a tie between two values of {effect.atom.name}"
    hint = "make the rules' conditions exclude each other, or make them outcomes of one rule"
    (diagnostic,) = unsupported(what, effect.span, hint).diagnostics
    return _Tie(evolve(diagnostic, related=((other.span, "the other value"),)))
