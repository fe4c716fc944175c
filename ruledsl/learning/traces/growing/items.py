"""Synthetic items: the hidden condition in which an unreliable rule succeeds.

Between two trials of the rule, the item is a two-state chain that actions may switch on or off.
A trial then succeeds with one probability if it is on and another if not, and shows its new value.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import group
from ruledsl.arrays.types import Ids, Mask
from ruledsl.data.trace import Trace
from ruledsl.learning.traces.bits import Floats
from ruledsl.learning.traces.candidates.rows import Rows
from ruledsl.learning.traces.candidates.terms import (
    Argument,
    Body,
    Holds,
    Named,
    Pattern,
    Rule,
    Same,
    Term,
    closed,
    counted,
    patterns_in,
)
from ruledsl.learning.traces.candidates.views import Workshop
from ruledsl.learning.traces.clauses.findings import Clause, frees_of
from ruledsl.learning.traces.frames.restating import members_of, restated
from ruledsl.learning.traces.growing.examples import Model
from ruledsl.syntax.tree import Atom, Literal

_MEMORY = 60  # steps before a trial that are taken to matter
_MOST_TRIALS = 3000
_CONDITIONS = 40
_COARSE = np.array([0.02, 0.1, 0.3, 0.7, 1.0])
_SHIFTS = np.array([0, -0.3, -0.1, -0.03, -0.01, -0.003, 0.003, 0.01, 0.03, 0.1, 0.3])


@frozen(eq=False)
class Switch:
    """A rule that turns the item on or off, and the steps in which it applies."""

    action: str | None
    body: Body
    sign: bool
    steps: Mask


@frozen(eq=False)
class Item:
    trial: Rule
    prior: float
    """The probability that it holds when an episode starts."""
    switches: tuple[tuple[Switch, float], ...]
    likely: Mask
    """Whether it probably holds before each step."""

    def clauses(self, name: str) -> list[Clause]:
        heads = {sign: Holds(Pattern(name, ()), sign) for sign in (True, False)}
        return [Clause(s.action, s.body, ((p, (heads[s.sign],)),)) for s, p in self.switches]


def find_items(shop: Workshop, models: Sequence[Model]) -> list[Item]:
    trials = [(model, rule) for model in models for rule in _unreliable(model)]
    items = []
    for model, rule in trials:
        chain = _Chain(shop, rule)
        ground = _grounded(rule, chain.rows)
        if ground is not None and len(chain.steps) >= 20:
            atoms = [chain.rows.steps, *map(chain.rows.value, rule.head.given)]
            places = model.examples.atoms.find(atoms)[:_MOST_TRIALS]
            known = _likelihood(model.predicted[places, None], chain.did[:_MOST_TRIALS])[0]
            # An item has two more parameters than a plain rate.
            if item := chain.item(ground, known + shop.evidence + math.log(len(trials)) + 3):
                items.append(item)
    return items


def _unreliable(model: Model) -> Iterator[Rule]:
    """For each action and effect that may fail, what all the rules for them ask."""
    shop = model.examples.shop
    families: dict[tuple[str, Holds], list[tuple[Rule, float]]] = {}
    for rule, chance in zip(model.rules, model.probabilities.tolist(), strict=True):
        action = rule.action or (shop.actions[0] if len(shop.actions) == 1 else None)
        if action is not None and chance and not frees_of(rule.head):
            families.setdefault((action, rule.head), []).append((rule, chance))
    for (action, head), family in families.items():
        if len(family) > 1 or family[0][1] < 1:
            common = (f for f in family[0][0].body if all(f in r.conditions for r, _ in family))
            yield Rule.of(action, common, head)


def _grounded(rule: Rule, trials: Rows) -> Rule | None:
    """The rule about the very objects of its trials, if those never vary. An item has no others."""
    if any(counted(f) or any(p.lag for p in patterns_in(f)) for f in rule.body):
        return None
    arguments = [Argument(place) for place in range(trials.log.arities[rule.action or ""])]
    blanks = (b for f in rule.body if isinstance(f, Holds) and f.sign for b in f.pattern.blanks)
    facts = trials.log.facts
    objects = [b for b in blanks if b.place < facts[b.pattern.name].arity]
    terms: list[Term] = [*arguments, *objects]
    values = [np.unique(trials.value(term)) for term in terms]
    spelt = all(isinstance(term, Named) or term in terms for term in rule.head.given)
    if (
        not spelt
        or any(len(codes) != 1 for codes in values)
        or (terms and trials.log.trace.unnamed)
    ):
        return None
    names = (Same(term, Named(int(codes[0]))) for term, codes in zip(terms, values, strict=True))
    return Rule(rule.action, (*names, *rule.body), rule.head)


class _Chain:
    """Parameters, in order: the prior, success with the item on, with it off, then the switches."""

    def __init__(self, shop: Workshop, rule: Rule) -> None:
        self.shop, log = shop, shop.log
        rows = shop.scope(rule.action).rows
        could, did = rows.outcomes(rule.head)
        tried = np.flatnonzero(could & rows.where(rule.body))
        self.rows, self.did = rows.take(tried), did[tried]
        self.steps = self.rows.steps
        steps, results = self.steps[:_MOST_TRIALS], self.did[:_MOST_TRIALS]
        opening, previous = (
            np.searchsorted(log.episodes, log.episodes[steps]),
            np.append(-1, steps[:-1]),
        )
        self._last = np.where(previous >= opening, np.append(0, results[:-1]), -1)
        """The last trial's result, or -1 if the episode has had none."""
        lengths = np.minimum(steps - np.maximum(opening, previous + 1), _MEMORY)
        self._between: list[tuple[Ids, Ids]] = []
        """Oldest first: the trials that have a step so far before them, and that step."""
        for back in range(int(lengths.max(initial=0)), 0, -1):
            own = np.flatnonzero(lengths >= back)
            self._between.append((own, steps[own] - back))

    def likelihoods(self, switches: Sequence[Switch], values: Floats) -> Floats:
        """For each column of values."""
        kinds, rates = _rates(switches, values[3:], self.shop.log.size)
        held = np.where(self._last[:, None] < 0, values[0], self._last[:, None])
        for trials, steps in self._between:
            off, on = rates[:, kinds[steps]]
            held[trials] = held[trials] * (1 - off - on) + on
        return _likelihood(held * values[1] + (1 - held) * values[2], self.did[:_MOST_TRIALS])

    def fit(self, switches: Sequence[Switch], values: Floats) -> tuple[float, Floats]:
        """Moves one parameter at a time, or all at once, while that helps."""
        moves = np.hstack([np.outer(unit, _SHIFTS) for unit in np.eye(len(values))])
        best = -math.inf
        for _ in range(60):
            tried = (values[:, None] + moves).clip(0, 1)
            scores = self.likelihoods(switches, tried)
            own = scores.reshape(len(values), -1).argmax(axis=1)
            together = (values[:, None] + np.outer(_SHIFTS[own], [0.5, 1])).clip(0, 1)
            tried = np.hstack([tried, together])
            scores = np.append(scores, self.likelihoods(switches, together))
            if scores.max() < best + 0.02:
                break
            best, values = float(scores.max()), tried[:, scores.argmax()]
        return best, values

    def item(self, trial: Rule, needed: float) -> Item | None:
        switches: list[Switch] = []
        best, values = self.fit(switches, np.array([0.5, 0.8, 0.2]))
        if best < needed or values[1] <= values[2]:
            return None
        while better := self._extended(switches, values, best):
            switches, best, values = better
        for switch in list(switches):
            place = switches.index(switch)
            others = [s for s in switches if s is not switch]
            score, fitted = self.fit(others, np.delete(values, 3 + place))
            if score > best - self.shop.evidence:
                switches, best, values = others, score, fitted
        prior = round(float(values[0].clip(0.05, 0.95)), 2)
        chances = tuple(zip(switches, values[3:].clip(0.001, 0.999).tolist(), strict=True))
        return Item(trial, prior, chances, self._track(switches, values) > 0.5)

    def _extended(
        self, switches: list[Switch], values: Floats, best: float
    ) -> tuple[list[Switch], float, Floats] | None:
        """With one more switch, or one more condition on a switch, if that is significant."""
        options = []
        for place, switch in self._offers(switches):
            own = [*switches[:place], switch, *switches[place + 1 :]]
            tried = np.repeat(np.append(values, 0)[: 3 + len(own), None], len(_COARSE), axis=1)
            tried[3 + place] = _COARSE
            scores = self.likelihoods(own, tried)
            options.append((float(scores.max()), own, tried[:, scores.argmax()]))
        options.sort(key=lambda option: -option[0])
        fitted = [(own, *self.fit(own, start)) for _, own, start in options[:4]]
        chosen = max(fitted, key=lambda option: option[1], default=None)
        needed = best + self.shop.evidence + math.log(max(len(options), 1))
        return chosen if chosen and chosen[1] > needed else None

    def _offers(self, switches: list[Switch]) -> Iterator[tuple[int, Switch]]:
        shop, everything = self.shop, np.arange(self.shop.log.size)
        present = {(s.action, s.sign) for s in switches if not s.body}
        for action in [*shop.actions, *[None] * (len(shop.actions) > 1)]:
            for sign in (True, False):
                if (action, sign) not in present:
                    yield (
                        len(switches),
                        Switch(action, (), sign, shop.log.takes(action, everything)),
                    )
        for place, switch in enumerate(switches):
            scope = shop.scope(switch.action)
            for feature in shop.menu(scope, False).features[:_CONDITIONS]:
                body, steps = closed((*switch.body, feature)), np.zeros_like(switch.steps)
                steps[scope.rows.steps] = scope.rows.where(body)
                yield place, evolve(switch, body=body, steps=steps)

    def _track(self, switches: list[Switch], values: Floats) -> Floats:
        """The probability that the item holds before each step."""
        log = self.shop.log
        kinds, rates = _rates(switches, values[3:, None], log.size)
        results = dict(zip(self.steps.tolist(), self.did.tolist(), strict=True))
        opens = np.append(True, np.diff(log.episodes) != 0).tolist()
        chances, held = [], 0.0
        for step, (off, on) in enumerate(rates[:, kinds, 0].T.tolist()):
            chances.append(held := float(values[0]) if opens[step] else held)
            held = results.get(step, held * (1 - off - on) + on)
        return np.array(chances)


def _rates(switches: Sequence[Switch], chances: Floats, size: int) -> tuple[Ids, Floats]:
    """Each step's kind, and by kind the chances of switching off and on."""
    first, kinds = group([np.zeros(size, np.int8), *(s.steps.view(np.int8) for s in switches)])
    spared = np.ones((2, len(first), chances.shape[1]))
    for switch, chance in zip(switches, chances, strict=True):
        spared[int(switch.sign), switch.steps[first]] *= 1 - chance
    return kinds, 1 - spared


def _likelihood(chances: Floats, did: Mask) -> Floats:
    return np.asarray(np.log(np.where(did[:, None], chances, 1 - chances) + 1e-9).sum(axis=0))


def with_items(trace: Trace, items: Mapping[str, Item]) -> Trace:
    """The trace with each item's likelier value in its states, so that rules can read it."""
    likely = np.array([item.likely for item in items.values()]).T
    numbers = len(trace.literals) + np.arange(len(items))
    steps = (
        (np.append(members_of(trace, before), own), np.append(members_of(trace, after), own))
        for before, after, own in zip(
            trace.before, trace.after, (numbers[row] for row in likely), strict=True
        )
    )
    return restated(trace, steps, (*trace.literals, *(Literal(Atom(name)) for name in items)))
