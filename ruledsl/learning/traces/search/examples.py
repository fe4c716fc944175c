"""The training examples of one effect: each atom that it could have changed, in each step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from attrs import evolve, field, frozen

from ruledsl.arrays.bitsets import to_integer
from ruledsl.arrays.keys import distinct
from ruledsl.arrays.types import Floats, Ids
from ruledsl.learning.traces.relational.candidates import Candidate
from ruledsl.learning.traces.relational.enumeration import MAX_VALUES
from ruledsl.learning.traces.relational.features import (
    NEXT,
    AtomPattern,
    Body,
    Count,
    Feature,
    Free,
    Holds,
    Named,
)
from ruledsl.learning.traces.relational.log import Effect, Log
from ruledsl.learning.traces.relational.rows import StepRows, subsample
from ruledsl.learning.traces.search.scopes import Scope
from ruledsl.learning.traces.search.space import MAX_SUMS, HeadView, HypothesisSpace, deictic_views
from ruledsl.match.relation import Relation, concatenate

_MAX_EXAMPLES = 200_000  # beyond this, the steps are sampled
_MAX_STEP_EXAMPLES = 10 * _MAX_EXAMPLES  # a step with more is left out
_MAJOR_SHARE = 0.25  # a reference that names fewer of the changes leaves them to a free variable
_MAX_GROUND_ATOMS = 16  # an effect on so few atoms is also searched atom by atom


class Population:
    """Every atom that an effect could change, whether or not an action names it."""

    def __init__(self, log: Log, effect: Effect) -> None:
        self._log, self._effect = log, effect
        self.facts = facts = log.facts[effect.name]
        self._frees = tuple(map(Free, range(facts.width)))
        self.head = Holds(AtomPattern(effect.name, self._frees), effect.sign)
        self._types = [log.type_of(facts.name, k) for k in range(facts.arity) if effect.sign]
        typed = zip(self._types, self._frees, strict=False)
        guards = [Holds(AtomPattern(name, (free,))) for name, free in typed if name is not None]
        self.default = Candidate.of(None, guards, self.head)
        """The default rule, for the base rate: any action, and no conditions but types."""
        self.values = np.unique(effect.columns[-1]) if facts.valued else np.empty(0, np.int32)
        self.has_too_many_values = len(self.values) > MAX_VALUES

    def sizes(self) -> Floats:
        """About how many atoms could change in each step."""
        log, facts = self._log, self.facts
        rows, columns = StepRows(log, np.arange(log.size)), facts.rows.columns
        # A value that is never taken, only left, is no atom that the effect could change.
        wanted = np.isin(columns[-1], self.values) if facts.valued else np.ones(facts.rows.size)
        by_version = np.bincount(columns[0], wanted, facts.versions.max() + 1)
        present = by_version[facts.versions[log.frames[0]]].astype(np.float64)
        if not self._effect.sign:
            return present
        sizes = np.full(log.size, float(max(len(self.values), 1)))
        for name in self._types:
            if name is None:
                sizes *= log.objects.index((0,)).ranges([log.episodes])[1]
            else:
                sizes *= rows.count(Count(AtomPattern(name, (None,))))
        return np.asarray(np.maximum(sizes - present, 0))

    def atoms(self) -> Relation:
        """The step and arguments of each such atom, in as many steps as there is room for."""
        log, sizes = self._log, self.sizes()
        steps = np.flatnonzero(sizes <= _MAX_STEP_EXAMPLES)
        steps = subsample(steps, max(1, int(_MAX_EXAMPLES / max(sizes.mean(), 1))))
        if not self._effect.sign:
            places, present = self.facts.at(log.frames[0][steps])
            return Relation((steps[places], *present))
        columns = [steps]
        for name in self._types:
            if name is None:
                places, matches = log.objects.index((0,)).join([log.episodes[columns[0]]])
                objects = log.objects.columns[1][matches]
            else:
                places, (objects,) = log.facts[name].at(log.frames[0][columns[0]])
            columns = [*(column[places] for column in columns), objects]
        if self.facts.valued:
            values = np.tile(self.values, len(columns[0]))
            columns = [*(column.repeat(len(self.values)) for column in columns), values]
        atoms = Relation(tuple(columns))
        return atoms.take(self.rows(atoms).outcomes(self.head)[0])

    def rows(self, atoms: Relation) -> StepRows:
        steps, *arguments = atoms.columns
        return StepRows(self._log, steps, dict(zip(self._frees, arguments, strict=True)))


@frozen(eq=False)
class ExampleCover:
    """The examples in which a rule applies, as integer bitsets."""

    rule: Candidate
    bits: int
    by_instances: list[tuple[int, int]]
    """Each number of instances that occurs, with the examples that have it."""
    has_change: bool
    """Whether the effect happened in any of them."""
    compared: set[ExampleCover] = field(factory=set)
    overridden: dict[ExampleCover, frozenset[Feature]] = field(factory=dict)
    """Those of the compared rules that it overrides, with the conditions that it has from each."""


class EffectExamples:
    """The atoms that deictic heads name; in a `thorough` set, all atoms if those miss a change."""

    def __init__(
        self,
        space: HypothesisSpace,
        effect: Effect,
        thorough: bool,
        known: Iterable[Candidate],
        unconditional: Iterable[Candidate] = (),
    ) -> None:
        """`known` rules lend their conditions. `unconditional` ones are certain under an action."""
        self.space, self.effect, self.thorough = space, effect, thorough
        self.population = population = Population(space.log, effect)
        self.default = population.default
        causes = [action for action in space.actions if space.log.takes(action, effect.steps).any()]
        actions = list(space.actions)
        if len(actions) > 1 and (not population.facts.arity or (thorough and len(causes) > 1)):
            actions.insert(0, None)
        self.views = [v for a in actions for v in deictic_views(space, effect, a, thorough)]
        reached = bool(population.facts.arity) and self._name_every_change(self.views)
        if population.facts.arity and not reached:
            self.views = [view for view in self.views if view.is_direct or self._is_major(view)]
        elif reached and (len(distinct(effect.steps)) < len(effect.steps) or self._name_most()):
            # A reference reaches one atom, so several changes in a step may need a free variable.
            # And in a world so small that references reach most atoms, they tell nothing.
            reached = self._name_every_change(view for view in self.views if view.is_direct)
        unbound = thorough and not reached
        listed = unbound and not population.has_too_many_values
        atoms = population.atoms() if listed else self._no_atoms
        if unbound and population.facts.arity and effect.name in space.log.quantities:
            self.views += self._increment_views(actions, atoms if listed else None)
        if thorough and not unbound:  # an action that never has the effect may be an exception
            heads = [view.head for view in self.views if view.action is None]
            others = [space.scope(action) for action in space.actions if action not in causes]
            self.views += [HeadView(space, s, head, thorough) for s in others for head in heads]
        named = [_atoms(view).take(view.possible) for view in self.views]
        atoms = concatenate([atoms, *named]).distinct()
        self.atoms, self._prevented = self._without_prevented(atoms, unconditional)
        self.size = self.atoms.size
        self.rows = population.rows(self.atoms)
        self.happened = self.rows.outcomes(population.head)[1]
        self.happened_bits = to_integer(self.happened)
        self.unlisted = (0.0, 0.0) if listed else self._count_unlisted()
        """How many changes, and how many examples, are counted but not listed."""
        if listed:
            self.views += self._free_views(actions)
        self.borrowable = self._borrowable(known)
        """For each view, the bodies of other effects' rules that it can state too."""
        self._views = {(view.action, view.head): view for view in self.views}
        for view in self.views if thorough else ():
            general = self._views.get((None, view.head), view)
            if listed and not (view.head.frees or view.is_direct):
                view.counting = None  # a free variable reaches the same atoms
            elif not space.log.arities.get(view.action or "") or not view.exceeds(general):
                view.counting = general
        self._places: dict[HeadView, Ids] = {}
        self._covers: dict[Candidate, ExampleCover] = {}

    @property
    def _no_atoms(self) -> Relation:
        return Relation((np.empty(0, np.int32),) * (1 + len(self.effect.columns)))

    def _name_every_change(self, views: Iterable[HeadView]) -> bool:
        changes = concatenate([self._no_atoms, *(_atoms(v).take(v.happened) for v in views)])
        return changes.distinct().size == len(self.effect.steps)

    def _name_most(self) -> bool:
        named = concatenate([_atoms(view).take(view.possible) for view in self.views])
        return bool(named.distinct().size > self.population.sizes().sum() / 2)

    def _is_major(self, view: HeadView) -> bool:
        changes = self.space.log.takes(view.action, self.effect.steps).sum()
        return bool(view.happened.sum() >= _MAJOR_SHARE * changes)

    def _without_prevented(
        self, atoms: Relation, unconditional: Iterable[Candidate]
    ) -> tuple[Relation, bool]:
        """Drops the atoms that a certain rule for the opposite effect keeps as they are."""
        prevented = False
        for rule in unconditional:
            if (rule.head.pattern.name, not rule.head.sign) == (self.effect.name, self.effect.sign):
                rows = self.population.rows(atoms)
                protected = rows.instances_of(rule) > 0
                if not rows.outcomes(self.population.head)[1][protected].any():
                    atoms, prevented = atoms.take(~protected), True
        return atoms, prevented

    @cached_property
    def sole_action(self) -> str | None:
        """The one action that can have the effect, if every other prevents it."""
        takes = self.space.log.takes
        actions = [action for action in self.space.actions if takes(action, self.rows.steps).any()]
        return actions[0] if self._prevented and len(actions) == 1 else None

    def _count_unlisted(self) -> tuple[float, float]:
        changes = len(self.effect.steps) - self.happened_bits.bit_count()
        listed = np.count_nonzero(self.rows.where(self.default.body))
        return changes, max(self.population.sizes().sum() - listed, changes)

    def _free_views(self, actions: list[str | None]) -> list[HeadView]:
        """For each action that lacks one, a view whose head has only free variables."""
        log, facts, head = self.space.log, self.population.facts, self.population.head
        lone_value = facts.width == 1 and facts.valued
        if lone_value and not np.isin(self.population.values, log.objects.columns[1]).any():
            return []  # no condition could bind a value that is not an object
        taken = {(view.action, view.head) for view in self.views}
        views = []
        for action in actions:
            if (action, head) in taken:
                continue
            if facts.width:
                mask = log.takes(action, self.rows.steps)
                scope = Scope(self.rows.take(np.flatnonzero(mask)), action, self.happened[mask])
            else:
                scope = self.space.scope(action)
            views.append(HeadView(self.space, scope, head, thorough=True))
        return [view for view in views if view.possible.any()]

    def _increment_views(self, actions: list[str | None], atoms: Relation | None) -> list[HeadView]:
        """The views that increment the quantity of any object, in the steps of `atoms`."""
        log, facts = self.space.log, self.population.facts
        steps = np.arange(log.size) if atoms is None else np.unique(atoms.columns[0])
        places, columns = facts.at(log.frames[0][steps])
        frees = self.population.head.frees[:-1]
        rows = StepRows(log, steps[places], dict(zip(frees, columns, strict=False)))
        (value,) = AtomPattern(facts.name, (*frees, None)).blanks
        changed = ~rows.where([Holds(AtomPattern(facts.name, (*frees, value), NEXT))])
        increments = log.quantities[facts.name].increments[:MAX_SUMS]
        values = (evolve(value, increment=increment) for increment in increments)
        heads = [Holds(AtomPattern(facts.name, (*frees, new))) for new in values]
        views = []
        for action in actions:
            mask = log.takes(action, rows.steps)
            scope = Scope(rows.take(np.flatnonzero(mask)), action, changed[mask])
            views += [HeadView(self.space, scope, head, thorough=True) for head in heads]
        return [view for view in views if view.happened.any()]

    def _borrowable(self, known: Iterable[Candidate]) -> dict[HeadView, list[Body]]:
        """The effects of one action are likely to share their conditions."""
        name = self.effect.name
        bodies: dict[tuple[str | None, int], dict[Body, None]] = defaultdict(dict)
        for rule in known:
            if (rule.head.pattern.name, rule.head.sign) != (name, self.effect.sign):
                for body in (rule.body, rule.plus([rule.unmet]).body):
                    if self.space.allows(name, *body):
                        bodies[rule.action, len(rule.head.frees)][body] = None
        return {
            view: [body for n in {0, len(view.head.frees)} for body in bodies[view.action, n]]
            for view in self.views
        }

    def ground_views(self) -> list[HeadView]:
        """A view for each action and atom, if only a few atoms change. `view` then knows them."""
        space, effect, arity = self.space, self.effect, self.population.facts.arity
        atoms = Relation(effect.columns, len(effect.steps)).distinct().rows()
        if not arity or len(atoms) > _MAX_GROUND_ATOMS:
            return []
        if not space.log.nameable[np.array(atoms)[:, :arity]].all():
            return []
        heads = [Holds(AtomPattern(effect.name, tuple(map(Named, a))), effect.sign) for a in atoms]
        actions = dict.fromkeys(view.action for view in self.views)
        views = [HeadView(space, space.scope(a), h, thorough=True) for a in actions for h in heads]
        self._views.update({(view.action, view.head): view for view in views})
        return views

    def type_guards(self, head: Holds) -> Body:
        return self.default.body if head == self.default.head else ()

    def view(self, rule: Candidate) -> HeadView | None:
        return self._views.get((rule.action, rule.head))

    def places(self, view: HeadView) -> Ids:
        """The example in each of the view's rows, or -1."""
        if view not in self._places:
            self._places[view] = np.where(view.possible, self.atoms.find(_atoms(view).columns), -1)
        return self._places[view]

    def cover(self, rule: Candidate) -> ExampleCover:
        if rule not in self._covers:
            view = self.view(rule)
            if view is None:
                instances = self.rows.instances_of(rule)
            else:
                instances = np.zeros(self.size + 1, np.int32)
                instances[self.places(view)] = view.scope.rows.instances(rule.body)
                instances = instances[:-1]
            numbers = distinct(instances[instances > 0]).tolist()
            levels = [(number, to_integer(instances == number)) for number in numbers]
            bits = sum(bits for _, bits in levels)
            self._covers[rule] = ExampleCover(rule, bits, levels, bool(bits & self.happened_bits))
        return self._covers[rule]

    def is_veto(self, cover: ExampleCover) -> bool:
        """Whether the rule names an action under which a yes/no atom always stays as it is.

        Written as a certain rule that keeps the atom so, it silences every rule for any action.
        """
        named = self.thorough and cover.rule.action is not None
        return named and not self.population.facts.valued and not cover.has_change

    def overridden(self, specific: ExampleCover, covers: set[ExampleCover]) -> list[ExampleCover]:
        """Those of the rules that the first one overrides."""
        rule, bits = specific.rule, specific.bits
        for general in covers - specific.compared - {specific}:
            # An exception applies only where the general rule does, which is quicker to test.
            if bits & general.bits == bits and self.space.specificity.overrides(rule, general.rule):
                body = general.rule.body_for(rule.action, rule.head)
                specific.overridden[general] = frozenset(body or ())
        specific.compared.update(covers)
        return [general for general in specific.overridden if general in covers]


def _atoms(view: HeadView) -> Relation:
    rows = view.scope.rows
    return Relation((rows.steps, *map(rows.value, view.head.given)))
