"""The search for every effect's rules: a quick pass, and a thorough one where that falls short."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from attrs import evolve, field, frozen

from ruledsl.arrays.keys import distinct
from ruledsl.data.trace import Trace
from ruledsl.learning.progress import Progress
from ruledsl.learning.traces.relational.candidates import ActionClause, Candidate
from ruledsl.learning.traces.relational.enumeration import MAX_VALUES
from ruledsl.learning.traces.relational.features import (
    AtomPattern,
    Feature,
    Free,
    Holds,
    Named,
    increment_of,
    replace_terms,
)
from ruledsl.learning.traces.relational.invariants import Position, position, whereabouts
from ruledsl.learning.traces.relational.log import Effect
from ruledsl.learning.traces.search.examples import EffectExamples
from ruledsl.learning.traces.search.greedy import best_of_restarts, hill_climb
from ruledsl.learning.traces.search.model import EffectModel
from ruledsl.learning.traces.search.plainer import plainest
from ruledsl.learning.traces.search.space import MAX_SUMS, HypothesisSpace, deictic_views
from ruledsl.learning.traces.search.trees import decision_tree

_MIN_CHANGES = 10  # for base rates alone to be worth writing
_MIN_LEAVES = 12  # a smaller tree is left to the hill climb
_MIN_REPEATS = 4  # changes to an outcome, for a tree over very many values to do more than memorise


@frozen(eq=False)
class Theory:
    """The rules found so far, each for a single effect."""

    space: HypothesisSpace
    models: tuple[EffectModel, ...]
    trees: Mapping[str, list[ActionClause]]
    """The leaves, for each predicate that has a decision tree in place of models."""
    unconditional: tuple[Candidate, ...] = ()
    """Certain rules with an action and no conditions. They prevent the opposite effect."""
    positions: Mapping[str, Position] = field(factory=dict)
    """The predicates that say where things are, unless their rules are certain."""
    groups: tuple[tuple[str, ...], ...] = ()
    """The mutex groups in which a certain rule for one predicate must deny the others."""

    def is_arrival(self, head: Holds) -> bool:
        """Whether the effect moves a thing, and no rule of its own says that the thing leaves."""
        name = head.pattern.name
        moves = name in self.positions and (self.positions[name].is_conserved or name in self.trees)
        return moves and head.sign

    def variable(self, head: Holds) -> AtomPattern:
        """The variable that an effect sets. The position of a thing that moves is one variable."""
        if self.is_arrival(head):
            return whereabouts(head.pattern, self.positions[head.pattern.name].places)
        return self.space.log.variable(head)

    def reads(self, names: Collection[str]) -> bool:
        """Whether a condition reads any of the predicates."""
        parts: list[EffectModel | ActionClause] = [*self.models, *chain(*self.trees.values())]
        return any(not rule.reads.isdisjoint(names) for part in parts for rule in part.rules)

    @property
    def trace(self) -> Trace:
        return self.space.log.trace

    @property
    def is_exact(self) -> bool:
        return all(map(_is_final, self.models))

    @property
    def is_unsupported(self) -> bool:
        """Whether no rule is significant, and there are too few changes even for base rates."""
        log = self.space.log
        changes = max(sum(len(effect.steps) for effect in log.effects), int(log.changing.sum()))
        return changes < _MIN_CHANGES and not any(model.learned for model in self.models)


def quick_search(space: HypothesisSpace, progress: Progress) -> Theory:
    """Rules about the objects that actions name or lead to. Enough for most planning domains."""
    log = space.log
    models: list[EffectModel] = []
    trees: dict[str, list[ActionClause]] = {}
    for done, effect in enumerate(log.effects):
        progress("Spawning rules", done, len(log.effects))
        if leaves := _first_tree(space, effect):
            trees[effect.name] = leaves
        else:
            models.append(hill_climb(EffectExamples(space, effect, False, _certain(models))))
    return Theory(space, tuple(models), trees)


def _first_tree(space: HypothesisSpace, effect: Effect) -> list[ActionClause]:
    """A tree for a variable with more cases or increments than the hill climb could find."""
    facts, quantity = space.log.facts[effect.name], space.log.quantities.get(effect.name)
    if quantity and len(quantity.increments) > MAX_SUMS:
        return _value_tree(space, effect)
    if not facts.valued or facts.arity or len(facts.seen[0]) <= 2:
        return []
    views = (v for a in space.actions for v in deictic_views(space, effect, a, thorough=False))
    if (
        sum(view.happened.sum() for view in views if _copies_value(view.head))
        > len(effect.steps) / 2
    ):
        return []
    leaves = _value_tree(space, effect)
    return leaves if len(leaves) >= _MIN_LEAVES else []


def _copies_value(head: Holds) -> bool:
    """Whether the new value is an argument of the action, a sum, or reached along a relation."""
    if increment_of(head.given[0]):
        return True
    if isinstance(head.given[0], Named):
        return False
    return not head.pattern.supports or any(support.given for support in head.pattern.supports)


def _value_tree(
    space: HypothesisSpace, effect: Effect, tests: Iterable[Feature] = ()
) -> list[ActionClause]:
    """A tree for a many-valued variable, unless it would memorise the log or list a measurement."""
    values = len(distinct(effect.columns[-1]))
    most = math.inf if values <= MAX_VALUES else len(effect.steps) / _MIN_REPEATS
    if values > most and effect.name not in space.log.quantities:
        return []
    leaves = decision_tree(space, effect.name, [len(effect.columns) - 1], tests)
    sizes = [len(leaf.outcomes) for leaf in leaves]
    return leaves if sum(sizes) <= most and max(sizes, default=0) <= MAX_VALUES else []


def with_trees(theory: Theory, names: Collection[str]) -> Theory:
    """The theory with trees for those of the predicates that are many-valued or are positions."""
    space, trees, positions = theory.space, dict(theory.trees), dict(theory.positions)
    for model in theory.models:
        effect = model.examples.effect
        if effect.name not in names or not effect.sign:
            continue
        leaves: list[ActionClause] = []
        if space.log.facts[effect.name].valued:
            leaves = _value_tree(space, effect, _tests_of(model, [len(effect.columns) - 1]))
        elif (where := position(space.log, effect.name)) and not theory.trace.unnamed:
            positions[effect.name] = where
            leaves = decision_tree(space, effect.name, where.places, _tests_of(model, where.places))
        if leaves:
            trees[effect.name] = leaves
    if len(trees) == len(theory.trees):
        return theory
    models = tuple(model for model in theory.models if model.examples.effect.name not in trees)
    return evolve(theory, models=models, trees=trees, positions=positions)


def _tests_of(model: EffectModel, places: Sequence[int]) -> Iterator[Feature]:
    """The rules' conditions. Those on a free value are given for each value by name."""
    free, codes = Free(places[0]), distinct(model.examples.effect.columns[places[0]]).tolist()
    for feature in dict.fromkeys(feature for rule in model.rules for feature in rule.body):
        if free not in feature.given:
            yield feature
        elif isinstance(feature, Holds) and len(codes) <= MAX_VALUES:
            yield from (f for code in codes for f in replace_terms([feature], {free: Named(code)}))


def thorough_search(theory: Theory, progress: Progress) -> Theory:
    """Also rules about any object, counts and named objects, for the effects that need them."""
    inexact = dict.fromkeys(m.examples.effect.name for m in theory.models if not _is_final(m))
    positions = {name: where for name in inexact if (where := position(theory.space.log, name))}
    conserved = {name for name, where in positions.items() if where.is_conserved}
    models = [
        m
        for m in theory.models
        if m.examples.effect.sign or m.examples.effect.name not in conserved
    ]
    known = _certain(filter(_is_final, models))
    unconditional = tuple(r for r in _certain(models) if r.action and not r.body)
    for done, quick in enumerate(models):
        progress("Strengthening rules", done, len(models))
        if not _is_final(quick):
            effect = quick.examples.effect
            examples = EffectExamples(theory.space, effect, True, known, unconditional)
            models[done] = plainest(best_of_restarts(examples, quick))
            known += models[done].rules[1:]
    return evolve(theory, models=tuple(models), unconditional=unconditional, positions=positions)


def _certain(models: Iterable[EffectModel]) -> list[Candidate]:
    return [rule for model in models for rule, probability in model.learned if probability == 1]


def _is_final(model: EffectModel) -> bool:
    """Whether the rules explain every change, and none repeats another under a second action."""
    rules = model.rules[1:]
    shared = [(rule.features, rule.head) for rule in rules if not rule.reads_arguments]
    explained = model.is_exact and not model.probabilities[0]
    return explained and len(set(shared)) == len(shared)
