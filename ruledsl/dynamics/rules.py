"""Action rules as flat tables, so that one array operation instantiates any number of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import Index, expand_ranges
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.sampling import CategoricalSampler
from ruledsl.arrays.types import EMPTY, Floats, Ids
from ruledsl.dynamics.symbols import AtomTrie, Symbols
from ruledsl.match.constants import Constants
from ruledsl.match.query import Bindings
from ruledsl.program.logic import logical_variables
from ruledsl.program.specificity import Override, overrides
from ruledsl.syntax.tree import (
    TOLERANCE,
    ActionRule,
    Atom,
    Condition,
    Item,
    Literal,
    Term,
    Var,
    terms_of,
)

OPS = ("=", "!=", "<", "<=", ">", ">=")


@frozen(eq=False)
class Matches:
    """Rule instances. Each has a rule, a world, and constants for the rule's logical variables."""

    rule: Ids
    world: Ids
    bindings: Ids

    def __len__(self) -> int:
        return len(self.rule)

    @staticmethod
    def of(
        found: Sequence[tuple[int, Sequence[Var], Bindings]],
        plain_rule: Ids = EMPTY,
        plain_world: Ids = EMPTY,
    ) -> Matches:
        """The instances of the rules without logical variables, then those of the other rules."""
        rule = joined([plain_rule, *(np.full(b.size, number) for number, _, b in found)])
        width = max((len(variables) for _, variables, _ in found), default=0)
        bindings = np.zeros((len(rule), max(width, 1)), np.int32)
        start = len(plain_rule)
        for _, variables, part in found:
            for place, column in enumerate(part.of(variables)):
                bindings[start : start + part.size, place] = column
            start += part.size
        return Matches(rule, joined([plain_world, *(b.world for _, _, b in found)]), bindings)


class TermTable:
    """Rows of terms. A cell is a constant's number, -1 for padding, or -2 - k for variable k."""

    def __init__(
        self, rows: Sequence[tuple[Sequence[Term], Sequence[Var]]], constants: Constants
    ) -> None:
        width = max((len(terms) for terms, _ in rows), default=0)
        cells = [
            [-2 - variables.index(t) if isinstance(t, Var) else constants.id(t) for t in terms]
            + [-1] * (width - len(terms))
            for terms, variables in rows
        ]
        self._columns = np.array(cells, np.int32).reshape(len(rows), width).T.copy()

    def bind(self, rows: Ids, matches: Matches, instances: Ids) -> list[Ids]:
        """The columns of these rows, with one instance's bindings substituted in each row."""
        columns = [column[rows] for column in self._columns]
        for column in columns:
            free = (column < -1).nonzero()[0]
            column[free] = matches.bindings[instances[free], -2 - column[free]]
        return columns


class GroundLiterals(NamedTuple):
    """Ground literals, in the order of their instances. `row` is each one's template."""

    instance: Ids
    row: Ids
    atom: Ids
    value: Ids


class Templates:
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


class Overriding:
    """Every override of a program, joined to the instances in one pass."""

    def __init__(
        self, found: Sequence[Override], variables: Sequence[Sequence[Var]], symbols: Symbols
    ) -> None:
        constants = symbols.constants
        found = sorted(found, key=lambda override: override.specific)
        disputed: list[list[Literal]] = [[] for _ in variables]
        for override in found:
            disputed[override.specific].append(Literal(override.atom))
        self._atoms = Templates(zip(disputed, variables, strict=True), symbols.atoms)

        # A general rule with many exceptions is indexed once for each set of replaced variables.
        keys = [(o.general, tuple(o.substitution)) for o in found]
        views = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        self._views = np.array([views[key] for key in keys], np.int32)
        self._general = Index([np.array([rule for rule, _ in views], np.int32)])
        self._replaced = TermTable(
            [(replaced, variables[rule]) for rule, replaced in views], constants
        )
        images = [(tuple(o.substitution.values()), variables[o.specific]) for o in found]
        self._images = TermTable(images, constants)

        backs = [(k, o, back) for k, o in enumerate(found) for back in o.unless]
        self._backs = Index([np.array([k for k, _, _ in backs], np.int32)])
        lefts = [([left for left, _ in back], variables[o.specific]) for _, o, back in backs]
        rights = [([right for _, right in back], variables[o.general]) for _, o, back in backs]
        self._back_terms, self._back_images = (
            TermTable(lefts, constants),
            TermTable(rights, constants),
        )

    def pairs(self, matches: Matches, instance: Ids, atom: Ids) -> tuple[Ids, Ids]:
        """Pairs of effects on one variable, where the first's instance overrides the second's."""
        disputed = self._atoms.bind(matches)
        if not len(disputed.row):
            return EMPTY, EMPTY
        effect, view = self._general.join([matches.rule[instance]])
        world, terms = (
            matches.world[instance[effect]],
            self._replaced.bind(view, matches, instance[effect]),
        )
        index = Index([world, view, atom[effect], *(column + 1 for column in terms)])
        images = self._images.bind(disputed.row, matches, disputed.instance)
        probe = matches.world[disputed.instance], self._views[disputed.row], disputed.atom
        winners, losers = index.join([*probe, *(column + 1 for column in images)])
        general = effect[losers]
        strict = ~self._mutual(matches, disputed, winners, instance[general])
        winners, general = winners[strict], general[strict]
        pair, specific = Index([instance, atom]).join([disputed.instance[winners], atom[general]])
        return specific, general[pair]

    def _mutual(self, matches: Matches, disputed: GroundLiterals, winners: Ids, losers: Ids) -> Ids:
        """Where the general instance covers the specific one too."""
        pair, back = self._backs.join([disputed.row[winners]])
        terms = self._back_terms.bind(back, matches, disputed.instance[winners[pair]])
        agree = np.ones(len(pair), np.bool_)
        for left, right in zip(
            terms, self._back_images.bind(back, matches, losers[pair]), strict=True
        ):
            agree &= left == right
        return np.bincount(pair[agree], minlength=len(winners)) > 0


ANY_ACTION = -1


class ActionRules:
    """The action rules and then the items, which count as rules without effects.

    A rule's outcomes are numbered as *slots*, end to end over all rules. Each rule has a last slot
    for drawing none of its outcomes.
    """

    def __init__(self, symbols: Symbols) -> None:
        program, atoms = symbols.program, symbols.atoms
        self.all = [*program.action_rules, *map(_as_rule, program.items)]
        self.variables = [
            logical_variables([*rule.variables, *terms_of(rule)]) for rule in self.all
        ]
        self.certain = np.array([rule.certain for rule in self.all], np.bool_)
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
        self.overriding = Overriding(
            overrides(program.action_rules, program.signatures, program.limits),
            self.variables,
            symbols,
        )

        literals = [c for rule in self.all for c in rule.conditions if isinstance(c, Literal)]
        self.lags = sorted({0, *(literal.lag for literal in literals)})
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
