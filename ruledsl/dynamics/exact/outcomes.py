"""Rival changes of one variable, of which each that is drawn is equally likely to stand.

The draws of one step as new choices, and the next state as diagrams over them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from math import prod

import numpy as np

from ruledsl.arrays.graphs import connected_components
from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import Grouping
from ruledsl.arrays.types import Ids
from ruledsl.dynamics.circuit import StepCircuit
from ruledsl.dynamics.draws import Draws
from ruledsl.dynamics.exact.logic import DiagramLogic, otherwise
from ruledsl.dynamics.exact.mdd import SPACING, Diagrams
from ruledsl.dynamics.model import ActionModel
from ruledsl.dynamics.step import GroundEffects, Resolution
from ruledsl.dynamics.symbols import NO_VALUE
from ruledsl.match.constants import FALSE_ID
from ruledsl.syntax.diagnostics import Span

MAX_EXPANDED = 8
"""Up to this many changes, a race is cheap to spell out in full."""

_SETTINGS = 32  # of the choices that a crowded race must stay tied to


class Race:
    """A change is a diagram of a value or none. While they are counted, leaves number tallies."""

    def __init__(self, diagrams: Diagrams, origin: Span) -> None:
        self._diagrams, self._origin = diagrams, origin
        self._tallies: list[Counter[int]] = [Counter()]
        self._numbers: dict[frozenset[tuple[int, int]], int] = {frozenset(): 0}

    def winner(self, changes: Sequence[int]) -> int:
        """The change that stands, as a function of all the choices behind the changes."""
        diagrams, tallies = self._diagrams, self._tally(changes)
        depth = diagrams.depth(tallies) if tallies < 0 else len(diagrams.shares) << SPACING
        return diagrams.relabel(tallies, lambda tally: self._pick(self._tallies[tally], depth))

    def summary(self, changes: Sequence[int], kept: Callable[[int], bool]) -> int:
        """The same, but with one new choice in place of those that are not `kept` or widely shared.

        Given the others, the changes fall into small independent bundles: no joint tally is needed.
        """
        diagrams = self._diagrams
        supports = [diagrams.support([change]) for change in changes]
        uses = Counter(choice for support in supports for choice in support)
        ties = [choice for choice, count in uses.items() if count > MAX_EXPANDED or kept(choice)]
        if prod(len(diagrams.shares[choice]) for choice in ties) > _SETTINGS:
            return self.winner(changes)
        count = len(changes)
        links = [(k, count + c) for k, own in enumerate(supports) for c in own.difference(ties)]
        labels = connected_components(
            count + len(diagrams.shares), *np.array(links, np.intp).reshape(-1, 2).T
        )
        bundles = Grouping(labels[:count], 0, np.array(changes))
        tallies = [self._tally(own.tolist()) for _, own in bundles]
        ties.sort(key=diagrams.levels.__getitem__)
        depth = diagrams.levels[ties[-1]] if ties else len(diagrams.shares) << SPACING

        def given(fixed: dict[int, int]) -> int:
            if len(fixed) == len(ties):
                return self._pick(self._odds(tallies, fixed), depth)
            choice, masks = ties[len(fixed)], Counter[int]()
            for place in range(len(diagrams.shares[choice])):
                masks[given(fixed | {choice: place})] += 1 << place
            return diagrams.node(choice, masks)

        return given({})

    def _odds(self, tallies: Sequence[int], fixed: Mapping[int, int]) -> dict[int, float]:
        """Each bundle is like an instance that draws one of its tallies."""
        known, shares = self._diagrams.chances(tallies, fixed), list[float]()
        rows: list[tuple[int, int, int]] = []
        for bundle, root in enumerate(tallies):
            for tally, share in known[root].items() if root < 0 else [(root, 1.0)]:
                rows += ((bundle, len(shares), v) for v in self._tallies[tally].elements())
                shares.append(share)
        bundles, slots, values = np.array(rows, np.intp).reshape(-1, 3).T
        _, values, odds = Draws.on_one_variable(bundles, slots, values).chances(np.array(shares))
        return {value: p for value, p in zip(values.tolist(), odds.tolist(), strict=True) if p > 0}

    def _tally(self, changes: Sequence[int]) -> int:
        ones = [self._diagrams.relabel(change, self._one) for change in changes]
        return self._diagrams.fold(self._add, ones)

    def _number(self, tally: Counter[int]) -> int:
        number = self._numbers.setdefault(frozenset(tally.items()), len(self._tallies))
        if number == len(self._tallies):
            self._tallies.append(tally)
        return number

    def _one(self, value: int) -> int:
        return 0 if value == NO_VALUE else self._number(Counter([value]))

    def _add(self, a: int, b: int) -> int | None:
        if a == 0 or b == 0:
            return a or b
        return self._number(self._tallies[a] + self._tallies[b]) if min(a, b) > 0 else None

    def _pick(self, odds: Mapping[int, float], depth: int) -> int:
        if len(odds) < 2:
            return next(iter(odds), NO_VALUE)
        total = sum(odds.values())
        choice = self._diagrams.choice([odd / total for odd in odds.values()], self._origin, depth)
        return self._diagrams.node(choice, {value: 1 << k for k, value in enumerate(odds)})


def next_state(
    logic: DiagramLogic,
    model: ActionModel,
    net: StepCircuit,
    verdict: Resolution,
    state: Ids,
    joint: bool = True,
) -> Ids:
    """Unless `joint`, a variable with many rival changes may be right only taken alone."""
    rules, instances, diagrams = model.rules, net.instances, logic.diagrams
    rows = ((verdict.live != FALSE_ID) & (rules.probabilities[instances.slot] > 0)).nonzero()[0]
    earlier = len(diagrams.shares)
    drawn = _drawn(diagrams, model, instances, verdict, rows)
    changes, targets = logic.when(verdict.live[rows], drawn), instances.target[rows]
    yes_no = model.symbols.blanks[instances.atom] == FALSE_ID

    drawers = instances.instance[rows]
    spans = np.bincount(drawers[group([drawers, targets])[0]])[drawers] > 1

    def race(target: int, own: Ids) -> int:
        rivals = Race(diagrams, rules.all[instances.matches.rule[drawers[own[0]]]].span)
        if len(own) <= MAX_EXPANDED:
            return rivals.winner(changes[own].tolist())
        # The summary stays tied to the present value, and if `joint`, to all that others share.
        tied, shared = [int(state[instances.atom[target]])], 0
        if joint or verdict.held[target] != FALSE_ID:
            tied, shared = [*tied, *drawn[own[spans[own]]].tolist()], earlier
        kept = diagrams.support(tied)
        return rivals.summary(changes[own].tolist(), lambda one: one in kept or one < shared)

    def winners(own: Ids) -> Ids:
        """The change that each target gets from these effects, if any."""
        target, value = targets[own], instances.value[rows[own]]
        options = np.bincount(target[group([target, value])[0]], minlength=len(yes_no))
        rival = ((options > 1) & ~yes_no)[target]  # a yes/no variable can only change one way
        peaceful = Grouping(target[~rival], len(yes_no), own[~rival])
        won = logic.merge(otherwise, changes, peaceful, NO_VALUE)
        for label, effects in Grouping(target[rival], 0, own[rival]):
            won[label] = race(label, effects)
        return won

    yielding = ~instances.certain[rows] & (verdict.held[targets] != FALSE_ID)
    unheld = logic.when(logic.negate(verdict.held), winners(yielding.nonzero()[0]))
    won = logic.otherwise(winners((~yielding).nonzero()[0]), unheld)
    after = state.copy()
    after[instances.atom] = logic.otherwise(won, state[instances.atom])
    net.settle_items(logic, verdict.applies, state, after)
    return after


def _drawn(
    diagrams: Diagrams, model: ActionModel, instances: GroundEffects, verdict: Resolution, rows: Ids
) -> Ids:
    """Each of these effects' values, where its outcome is the one drawn."""
    rules, values = model.rules, instances.value[rows]
    (open_,) = (rules.probabilities[instances.slot[rows]] < 1).nonzero()
    rows = rows[open_]
    first, owner = group([instances.instance[rows]])
    depths = np.full(len(first), -1)
    np.maximum.at(depths, owner, list(map(diagrams.depth, verdict.live[rows].tolist())))
    depths[depths < 0] = len(diagrams.shares) << SPACING

    # Draws on one object go together, which keeps questions about each object small.
    atoms, rule = instances.atom[instances.target[rows[first]]], instances.matches.rule
    rule, choices = rule[instances.instance[rows[first]]], np.empty(len(first), np.intp)
    order = np.lexsort((atoms, model.atoms.firsts[atoms]))
    shares = {k: rules.shares(k) for k in np.unique(rule).tolist()}
    choices[order] = [
        diagrams.choice(shares[number], rules.all[number].span, depth)
        for number, depth in zip(rule[order].tolist(), depths[order].tolist(), strict=True)
    ]

    rank = np.append(0, (rules.probabilities > 0).cumsum())  # only these slots are alternatives
    places = rank[instances.slot[rows]] - rank[rules.starts[rule[owner]]]
    values[open_] = [
        diagrams.node(choice, {value: 1 << place, NO_VALUE: _others(diagrams, choice, place)})
        for choice, place, value in zip(
            choices[owner].tolist(), places.tolist(), values[open_].tolist(), strict=True
        )
    ]
    return values


def _others(diagrams: Diagrams, choice: int, place: int) -> int:
    return (1 << len(diagrams.shares[choice])) - 1 - (1 << place)
