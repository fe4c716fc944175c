"""The atoms that one effect could have changed, and how well a set of rules explains them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from attrs import frozen

from ruledsl.arrays.types import Ids
from ruledsl.learning.traces.bits import Floats, from_integer, to_integer
from ruledsl.learning.traces.candidates.log import Effect
from ruledsl.learning.traces.candidates.population import Population
from ruledsl.learning.traces.candidates.scopes import Scope, support_price, surcharge
from ruledsl.learning.traces.candidates.terms import (
    Body,
    Feature,
    Free,
    Holds,
    Named,
    Pattern,
    Rule,
    counted,
)
from ruledsl.learning.traces.candidates.views import View, Workshop, aimed_views
from ruledsl.learning.traces.statistics import fit_chances
from ruledsl.match.relation import Relation, concatenate

_GROUND = 16
_INHERITED = 0.1  # the price of a condition that another rule has paid for
_BLOCKING = 3.0  # a rule of probability 0 reads worse than the opposite condition
_BASE_RATE = 2.0  # the price of a background that does anything
_PARAMETER = 1.0  # the price of a probability other than 1


@frozen(eq=False)
class Model:
    """Rules for one effect. The first is the background."""

    examples: Examples
    rules: tuple[Rule, ...]
    active: tuple[int, ...]
    """For each rule, the examples in which it applies and is not overridden."""
    probabilities: Floats
    likelihood: float
    cost: float

    @property
    def score(self) -> float:
        return self.likelihood - self.cost

    @property
    def exact(self) -> bool:
        return self.likelihood > -1e-3

    def chances(self, rule: int) -> Ids:
        """How many chances the rule has in each example."""
        size, active = self.examples.size, self.active[rule]
        levels = self.examples.cover(self.rules[rule])[1]
        return sum((n * from_integer(bits & active, size) for n, bits in levels), np.zeros(size))

    @cached_property
    def predicted(self) -> Floats:
        unchanged = np.ones(self.examples.size)
        for rule, probability in enumerate(self.probabilities.tolist()):
            if probability:
                unchanged *= (1 - probability) ** self.chances(rule)
        return 1 - unchanged


class Examples:
    """A quick set has only the atoms that actions name, and merely counts the rest."""

    def __init__(self, shop: Workshop, effect: Effect, thorough: bool) -> None:
        self.shop, self.effect, self.thorough = shop, effect, thorough
        self.population = population = Population(shop.log, effect)
        self.background = population.background
        actions = list(shop.actions)
        if len(actions) > 1 and (thorough or not population.facts.arity):
            actions.insert(0, None)
        self.views = [v for action in actions for v in aimed_views(shop, effect, action, thorough)]
        """Those that are searched."""
        named = [_atoms(view).take(view.could) for view in self.views]
        listed = thorough and not population.countless
        others = population.columns() if listed else [np.empty(0, np.int32)] * len(_columns(effect))
        self.favoured: list[Rule] = []
        """Rules that the timing of other effects speaks for."""
        self._held = False
        self.atoms = self._unheld(concatenate([Relation(tuple(others)), *named]).distinct())
        self.size = self.atoms.size
        self.rows = population.rows(self.atoms.columns)
        self.did = self.rows.outcomes(population.head)[1]
        self.happened = to_integer(self.did)
        self._rest = (0.0, 0.0) if listed else self._count_rest()
        if listed:
            self.views += self._free_views(actions)
        self._views = {(view.action, view.head): view for view in self.views}
        self._places: dict[View, Ids] = {}
        self._covers: dict[Rule, tuple[int, list[tuple[int, int]]]] = {}
        self._relations: dict[tuple[Rule, Rule], frozenset[Feature] | None] = {}
        self._models: dict[frozenset[Rule], Model] = {}
        self._entry = shop.evidence + math.log(len(shop.log.effects) * max(len(self.views), 1))

    def _unheld(self, atoms: Relation) -> Relation:
        """Less those that a certain rule for the opposite effect keeps as they are."""
        for rule in self.shop.holding:
            if (rule.head.pattern.name, not rule.head.sign) == (self.effect.name, self.effect.sign):
                rows = self.population.rows(atoms.columns)
                held = rows.instances(rule) > 0
                if not rows.outcomes(self.population.head)[1][held].any():
                    atoms, self._held = atoms.take(~held), True
        return atoms

    @cached_property
    def sole_action(self) -> str | None:
        """The one action that can have the effect, if every other prevents it."""
        takes = self.shop.log.takes
        actions = [action for action in self.shop.actions if takes(action, self.rows.steps).any()]
        return actions[0] if self._held and len(actions) == 1 else None

    def _count_rest(self) -> tuple[float, float]:
        changes = len(self.effect.steps) - self.happened.bit_count()
        inside = np.count_nonzero(self.rows.where(self.background.body))
        return changes, max(self.population.sizes().sum() - inside, changes)

    def _free_views(self, actions: list[str | None]) -> list[View]:
        """Views of all the examples. With no arguments, they fill the gaps that others leave."""
        facts, head = self.population.facts, self.population.head
        if facts.width == 1 and facts.valued and not self._values_are_objects():
            return []
        taken = {(view.action, view.head) for view in self.views}
        views = []
        for action in actions:
            if (action, head) in taken:
                continue
            if facts.width:
                mask = self.shop.log.takes(action, self.rows.steps)
                scope = Scope(self.rows.take(np.flatnonzero(mask)), action, self.did[mask])
            else:
                scope = self.shop.scope(action)
            views.append(View(self.shop, scope, head, True))
        return [view for view in views if view.could.any()]

    def _values_are_objects(self) -> bool:
        return bool(np.isin(self.population.values, self.shop.log.objects.columns[1]).any())

    def ground_views(self) -> list[View]:
        """A view for each action and atom, where a few particular atoms are all that change."""
        log, effect = self.shop.log, self.effect
        atoms = Relation(effect.columns, len(effect.steps)).distinct().rows()
        arity = self.population.facts.arity
        if not arity or len(atoms) > _GROUND or not log.lasting[np.array(atoms)[:, :arity]].all():
            return []
        heads = [
            Holds(Pattern(effect.name, tuple(map(Named, atom))), effect.sign) for atom in atoms
        ]
        actions = dict.fromkeys(view.action for view in self.views)
        views = [View(self.shop, self.shop.scope(a), h, True) for a in actions for h in heads]
        self._views.update({(view.action, view.head): view for view in views})
        return views

    def view(self, rule: Rule) -> View | None:
        return self._views.get((rule.action, rule.head))

    def places(self, view: View) -> Ids:
        """The example in each of the view's rows, or -1."""
        if view not in self._places:
            self._places[view] = np.where(view.could, self.atoms.find(_atoms(view).columns), -1)
        return self._places[view]

    def cover(self, rule: Rule) -> tuple[int, list[tuple[int, int]]]:
        """The examples in which the rule applies, and the same by its number of chances."""
        if rule not in self._covers:
            view = self.view(rule)
            if view is None:
                chances = self.rows.instances(rule)
            else:
                chances = np.zeros(self.size + 1, np.int32)
                chances[self.places(view)] = view.scope.rows.chances(rule.body)
                chances = chances[:-1]
            counts = np.flatnonzero(np.bincount(chances)).tolist()
            levels = [(count, to_integer(chances == count)) for count in counts if count]
            self._covers[rule] = sum(bits for _, bits in levels), levels
        return self._covers[rule]

    def inherited(self, rule: Rule, general: Rule) -> frozenset[Feature] | None:
        """If the rule overrides the general one, the conditions that it has from it."""
        if (rule, general) not in self._relations:
            overrides = rule.action == general.action or general.action is None
            overrides = overrides and rule.overrides(general)
            body = general.aimed(rule.action, rule.head) if overrides else None
            self._relations[rule, general] = None if body is None else frozenset(body)
        return self._relations[rule, general]

    def assess(self, rules: Iterable[Rule]) -> Model:
        """The rules and the background, with their likeliest probabilities."""
        rules = tuple(dict.fromkeys((self.background, *rules)))
        key = frozenset(rules)
        if key not in self._models:
            active = [self.cover(rule)[0] for rule in rules]
            paid: list[list[frozenset[Feature]]] = [[] for _ in rules]
            for own, rule in enumerate(rules):
                for other, general in enumerate(rules):
                    if own != other and (body := self.inherited(rule, general)) is not None:
                        active[other] &= ~self.cover(rule)[0]
                        paid[own].append(body)
            probabilities, likelihood = fit_chances(*self._cells(rules, active))
            used: set[object] = set()
            cost = sum(
                self._cost(rule, own, used) for rule, own in zip(rules[1:], paid[1:], strict=True)
            )
            cost += _BASE_RATE * (probabilities[0] > 0)
            cost += self._entry * (probabilities[0] == 1)  # that is no mere base rate
            blocking = (rule for rule, p in zip(rules[1:], probabilities[1:], strict=True) if not p)
            cost += sum(_BLOCKING * (4 if rule.is_repeated else 1) for rule in blocking)
            cost += _PARAMETER * np.count_nonzero(probabilities[1:] < 1)
            self._models[key] = Model(self, rules, tuple(active), probabilities, likelihood, cost)
        return self._models[key]

    def forget(self) -> None:
        self._models.clear()

    def _cells(self, rules: tuple[Rule, ...], active: list[int]) -> tuple[Floats, Floats, Floats]:
        """Groups the examples by the chances that they have."""
        cells: list[tuple[int, tuple[tuple[int, int], ...]]] = [((1 << self.size) - 1, ())]
        for number, rule in enumerate(rules):
            for chances, bits in self.cover(rule)[1]:
                bits &= active[number]
                for place in range(len(cells)):
                    cell, entries = cells[place]
                    if inside := cell & bits:
                        cells[place] = inside, (*entries, (number, chances))
                        if inside != cell:
                            cells.append((cell ^ inside, entries))
        instances = np.zeros((len(cells) + 1, len(rules)))
        instances[-1, 0] = 1
        for place, (_, entries) in enumerate(cells):
            for number, chances in entries:
                instances[place, number] = chances
        counts = [((cell & self.happened).bit_count(), cell.bit_count()) for cell, _ in cells]
        hits, rows = np.array([*counts, self._rest], np.float64).T
        return instances, hits, rows

    def _cost(self, rule: Rule, inherited: list[frozenset[Feature]], used: set[object]) -> float:
        """The gain that makes the rule significant, given how many could be written."""
        view = self.view(rule)
        if view is None or rule in self.favoured:
            return -self._entry * (rule in self.favoured)
        paid = max((*inherited, *self._borrowed(view, rule)), key=len, default=frozenset())
        cost, tests, fresh = 0.0, 0, False
        for feature in rule.body:
            if feature in paid:
                cost += _INHERITED * (1 + surcharge(self.shop.log, feature) / 10)
            elif feature in rule.needed:
                cost += support_price(self.shop.log, feature)
            else:
                subject = counted(feature) or (view, feature)
                cost += view.recount if subject in used else view.price_of(feature)
                tests, fresh = tests + 1, fresh or subject not in used
                used.add(subject)
        if rule.action is not None and len(self.shop.actions) > 1:
            return cost + self._entry
        if tests and not fresh and inherited:
            return cost
        return cost + self._entry - self.shop.evidence * bool(tests)

    def _borrowed(self, view: View, rule: Rule) -> list[frozenset[Feature]]:
        favoured = (other.body for other in self.favoured if self.view(other) is view)
        bodies = (frozenset(body) for body in (*self.familiar(view), *favoured))
        return [body for body in bodies if body <= rule.conditions]

    def familiar(self, view: View) -> list[Body]:
        """The conditions of other effects' rules that the view can say too."""
        return self._familiar.get(view, [])

    @cached_property
    def _familiar(self) -> dict[View, list[Body]]:
        name = self.effect.name
        bodies: dict[tuple[str | None, int], dict[Body, None]] = {}
        for rule in self.shop.known:
            if (rule.head.pattern.name, rule.head.sign) != (name, self.effect.sign):
                for body in (rule.body, rule.plus([rule.unmet]).body):
                    if all(self.shop.is_near(name, feature) for feature in body):
                        bodies.setdefault((rule.action, _frees(rule.head.given)), {})[body] = None
        return {
            view: [
                b for n in {0, _frees(view.head.given)} for b in bodies.get((view.action, n), ())
            ]
            for view in self.views
        }


def _frees(terms: Iterable[object]) -> int:
    return sum(isinstance(term, Free) for term in terms)


def _columns(effect: Effect) -> tuple[Ids, ...]:
    return effect.steps, *effect.columns


def _atoms(view: View) -> Relation:
    rows = view.scope.rows
    return Relation((rows.steps, *map(rows.value, view.head.pattern.given)))
