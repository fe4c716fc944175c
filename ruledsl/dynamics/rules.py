"""Action rules as flat tables, so that one array operation instantiates any number of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import Index, expand_ranges
from ruledsl.arrays.sampling import CategoricalSampler
from ruledsl.arrays.types import EMPTY, Floats, Ids
from ruledsl.dynamics.symbols import AtomTrie, Symbols
from ruledsl.match.instances import Matches, TermTable
from ruledsl.match.overriding import OverrideJoin
from ruledsl.program.expressions import flattened_rule
from ruledsl.program.logic import logical_variables
from ruledsl.program.model import Program
from ruledsl.program.specificity import overrides
from ruledsl.syntax.tree import (
    TOLERANCE,
    ActionRule,
    Atom,
    Condition,
    Item,
    Literal,
    Var,
    reads,
    terms_of,
)

OPS = ("=", "!=", "<", "<=", ">", ">=")


class GroundLiterals(NamedTuple):
    """Ground literals, in the order of their instances. `row` is each one's template."""

    instance: Ids
    row: Ids
    atom: Ids
    value: Ids


class _OverAtoms:
    """A compiled table that interns atoms as it is used."""

    _atoms: AtomTrie

    def over(self, atoms: AtomTrie) -> Self:
        """A copy for another trie, whose names and constants have the same numbers."""
        other = copy(self)
        other._atoms = atoms
        return other


class Templates(_OverAtoms):
    """A list of literals for each rule, such as its effects, to instantiate by `bind`."""

    def __init__(
        self, rules: Iterable[tuple[Sequence[Literal], Sequence[Var]]], atoms: AtomTrie
    ) -> None:
        rules = list(rules)
        rows = [(literal, variables) for literals, variables in rules for literal in literals]
        self.counts = np.array([len(literals) for literals, _ in rules], np.intp)
        self.starts = self.counts.cumsum() - self.counts
        self.lags = np.array([literal.lag for literal, _ in rows], np.int32)
        self.ops = np.array([OPS.index(literal.op) for literal, _ in rows], np.int32)
        self._atoms = atoms
        self._kinds = np.array([atoms.kind(literal.atom.name) for literal, _ in rows], np.int32)
        terms = [((literal.value, *literal.atom.args), variables) for literal, variables in rows]
        self._terms = TermTable(terms, atoms.constants)

    def bind(self, matches: Matches) -> GroundLiterals:
        instance, row = expand_ranges(self.starts[matches.rule], self.counts[matches.rule])
        if not len(row):
            return GroundLiterals(EMPTY, EMPTY, EMPTY, EMPTY)
        value, *arguments = self._terms.bind(row, matches, instance)
        return GroundLiterals(instance, row, self._atoms.number(self._kinds[row], arguments), value)


class EffectOverriding(_OverAtoms):
    """Finds the effects on which one instance overrides another."""

    def __init__(self, variables: Sequence[Sequence[Var]], symbols: Symbols) -> None:
        program, self._atoms = symbols.program, symbols.atoms
        overriding = overrides(program.action_rules, program.signatures, program.limits)
        self._join = OverrideJoin(overriding, program.action_rules, variables, symbols.constants)
        self._limits = program.limits
        self._kinds = np.array([self._atoms.kind(one.atom.name) for one in overriding], np.int32)
        arguments = [(one.atom.args, variables[one.specific]) for one in overriding]
        self._arguments = TermTable(arguments, symbols.constants)

    def pairs(self, matches: Matches, instance: Ids, atom: Ids) -> tuple[Ids, Ids]:
        """Pairs of effects on one variable, where the first's instance overrides the second's."""
        override, specific, general = self._join.pairs(matches, self._limits)
        if not len(override):
            return EMPTY, EMPTY
        arguments = self._arguments.bind(override, matches, specific)
        disputed = self._atoms.number(self._kinds[override], arguments)
        effects = Index([instance, atom])
        pair, losers = effects.join([general, disputed])
        loser, winners = effects.join([specific[pair], disputed[pair]])
        return winners, losers[loser]


ANY_ACTION = -1


class ActionRules:
    """The action rules and then the items, which count as rules without effects.

    A rule's outcomes are numbered as *slots*, end to end over all rules. Each rule has a last slot
    for drawing none of its outcomes.
    """

    def __init__(self, symbols: Symbols) -> None:
        self._symbols, program, atoms = symbols, symbols.program, symbols.atoms
        self.all = list(map(flattened_rule, (*program.action_rules, *map(_as_rule, program.items))))
        self.variables = [
            logical_variables([*rule.variables, *terms_of(rule)]) for rule in self.all
        ]
        self.certain = np.array([rule.certain for rule in self.all], np.bool_)
        self.for_any = np.array([rule.action is None for rule in self.all], np.bool_)
        probabilities = [_slot_probabilities(rule) for rule in self.all]
        self.sampler = CategoricalSampler(probabilities)
        self.starts = self.sampler.starts
        self.probabilities: Floats = np.array(
            [p for probability in probabilities for p in probability]
        )

        self.effects = Templates(
            zip((r.effects for r in self.all), self.variables, strict=True), atoms
        )
        self.slots = np.array(
            [
                start + place
                for start, rule in zip(self.starts[:-1].tolist(), self.all, strict=True)
                for place, outcome in enumerate(rule.outcomes)
                for _ in outcome.effects
            ],
            np.int32,
        )
        """The slot of each of `effects`."""

        trials = [(item.effect, _item_literal(item)) for item in program.items]
        padding = [()] * len(program.action_rules)
        self.trials = Templates(zip([*padding, *trials], self.variables, strict=True), atoms)
        """Two literals for each item: its effect, and then the item itself."""

        named = ((Literal(rule.action),) if rule.action else () for rule in self.all)
        self._actions = Templates(zip(named, self.variables, strict=True), symbols.actions)
        self.overriding = EffectOverriding(self.variables, symbols)

        literals = [c for rule in self.all for c in rule.conditions if isinstance(c, Literal)]
        rewarded = reads(c for reward in program.rewards for c in reward.conditions)
        self.lags = sorted({0, *(one.lag for one in (*literals, *rewarded))})
        """The lags in use. From here on, a lag is given by its place in this list."""
        self.conditions = [tuple(map(self.ranked, rule.conditions)) for rule in self.all]
        self.reads: list[set[str]] = [set() for _ in self.lags]
        """The names that conditions read at each lag."""
        for literal in literals:
            self.reads[self.lags.index(literal.lag)].add(literal.atom.name)

        plain = [
            not variables
            and all(isinstance(c, Literal) and c.atom.name not in program.defined for c in body)
            for variables, body in zip(self.variables, self.conditions, strict=True)
        ]
        self.plain = np.flatnonzero(plain)
        """The rules that need no matching: they have no logical variable or defined name."""
        self.lifted = [number for number, is_plain in enumerate(plain) if not is_plain]
        """The other rules."""

    def fits(self, program: Program) -> bool:
        """Whether the program would compile to the same."""
        compiled = self._symbols.program
        return (
            program.action_rules is compiled.action_rules
            and program.items is compiled.items
            and program.rewards is compiled.rewards
            and (program.limits, program.defined) == (compiled.limits, compiled.defined)
        )

    def over(self, symbols: Symbols) -> ActionRules:
        """The same as compiling the rules again with this empty symbol table."""
        symbols.take_names(self._symbols)
        other, atoms = copy(self), symbols.atoms
        other._symbols, other._actions = symbols, self._actions.over(symbols.actions)
        other.effects, other.trials = self.effects.over(atoms), self.trials.over(atoms)
        other.overriding = self.overriding.over(atoms)
        return other

    def drawable(self, number: int) -> list[float]:
        """The probabilities of a rule's slots, leaving out those that are 0."""
        slots = self.probabilities[self.starts[number] : self.starts[number + 1]]
        return [probability for probability in slots.tolist() if probability > 0]

    def ranked(self, condition: Condition) -> Condition:
        """The condition, with its lag replaced by that lag's place in `lags`."""
        if isinstance(condition, Literal) and condition.lag:
            return evolve(condition, lag=self.lags.index(condition.lag))
        return condition

    def plain_matches(self) -> Matches:
        """The one instance of each rule that needs no matching."""
        return Matches.of([], self.plain, np.zeros_like(self.plain))

    def actions(self, matches: Matches) -> Ids:
        """Each instance's ground action."""
        named = self._actions.bind(matches)
        actions = np.full(len(matches), ANY_ACTION)
        actions[named.instance] = named.atom
        return actions


def _as_rule(item: Item) -> ActionRule:
    variables = logical_variables(terms_of(item))
    return ActionRule(item.conditions, item.action, (), variables, span=item.span)


def _item_literal(item: Item) -> Literal:
    return Literal(Atom(item.name))


def _slot_probabilities(rule: ActionRule) -> list[float]:
    return completed([outcome.probability for outcome in rule.outcomes])


def completed(probabilities: Sequence[float]) -> list[float]:
    """The probabilities and then their remainder, which is 0 if it is within the tolerance."""
    total = sum(probabilities)
    if total >= 1 - TOLERANCE:
        return [*(probability / total for probability in probabilities), 0.0]
    return [*probabilities, 1 - total]
