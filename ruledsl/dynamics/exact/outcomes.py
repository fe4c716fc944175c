"""A step's random draws as new MDD choices, and the next state as diagrams over them.

If conflicting changes to one variable are drawn, each is equally likely to win.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from math import prod

import numpy as np

from ruledsl.arrays.graphs import connected_components
from ruledsl.arrays.keys import distinct, group
from ruledsl.arrays.ragged import Grouping
from ruledsl.arrays.types import Ids
from ruledsl.diagnostics import Span
from ruledsl.dynamics.circuit import StepCircuit
from ruledsl.dynamics.draws import Draws
from ruledsl.dynamics.exact.logic import DiagramLogic, otherwise
from ruledsl.dynamics.exact.mdd import SPACING, Diagrams
from ruledsl.dynamics.model import ActionModel
from ruledsl.dynamics.step import Resolution, StepInstances
from ruledsl.dynamics.symbols import NO_VALUE
from ruledsl.match.constants import FALSE_ID

MAX_EXPANDED = 8
"""A conflict among up to this many changes is cheap to expand in full."""

_MAX_CASES = 32  # joint values of the choices that a summary conditions on


class Conflict:
    """Resolves changes to one variable. A change is a diagram whose leaves are a value or none.

    The changes are summed into a diagram of tallies: each leaf numbers a multiset of values drawn.
    """

    def __init__(self, diagrams: Diagrams, origin: Span) -> None:
        self._diagrams, self._origin = diagrams, origin
        self._tallies: list[Counter[int]] = [Counter()]
        self._numbers: dict[frozenset[tuple[int, int]], int] = {frozenset(): 0}

    def winner(self, changes: Sequence[int]) -> int:
        """The change that wins, as a function of all the choices behind the changes."""
        diagrams, tallies = self._diagrams, self._tally(changes)
        depth = diagrams.depth(tallies) if tallies < 0 else len(diagrams.probabilities) << SPACING
        return diagrams.relabel(tallies, lambda tally: self._pick(self._tallies[tally], depth))

    def summary(self, changes: Sequence[int], retained: Callable[[int], bool]) -> int:
        """Like `winner`, but sums out the choices that are neither `retained` nor widely shared.

        This is cutset conditioning: given the other choices, the changes fall into small
        independent bundles, and no joint tally is needed.
        """
        diagrams = self._diagrams
        supports = [diagrams.support([change]) for change in changes]
        uses = Counter(choice for support in supports for choice in support)
        cutset = [
            choice for choice, count in uses.items() if count > MAX_EXPANDED or retained(choice)
        ]
        if prod(len(diagrams.probabilities[choice]) for choice in cutset) > _MAX_CASES:
            return self.winner(changes)
        count = len(changes)
        links = [
            (k, count + c) for k, support in enumerate(supports) for c in support.difference(cutset)
        ]
        labels = connected_components(
            count + len(diagrams.probabilities), *np.array(links, np.intp).reshape(-1, 2).T
        )
        bundles = Grouping(labels[:count], 0, np.array(changes))
        tallies = [self._tally(bundle.tolist()) for _, bundle in bundles]
        cutset.sort(key=diagrams.levels.__getitem__)
        depth = diagrams.levels[cutset[-1]] if cutset else len(diagrams.probabilities) << SPACING

        def given(fixed: dict[int, int]) -> int:
            if len(fixed) == len(cutset):
                return self._pick(self._odds(tallies, fixed), depth)
            choice, masks = cutset[len(fixed)], Counter[int]()
            for place in range(len(diagrams.probabilities[choice])):
                masks[given(fixed | {choice: place})] += 1 << place
            return diagrams.node(choice, masks)

        return given({})

    def _odds(self, tallies: Sequence[int], fixed: Mapping[int, int]) -> dict[int, float]:
        """Each value's probability of winning. A bundle draws a tally as if it were a slot."""
        known, probabilities = self._diagrams.leaf_probabilities(tallies, fixed), list[float]()
        rows: list[tuple[int, int, int]] = []
        for bundle, root in enumerate(tallies):
            for tally, probability in known[root].items() if root < 0 else [(root, 1.0)]:
                rows += ((bundle, len(probabilities), v) for v in self._tallies[tally].elements())
                probabilities.append(probability)
        bundles, slots, values = np.array(rows, np.intp).reshape(-1, 3).T
        _, values, odds = Draws.on_one_variable(bundles, slots, values).marginals(
            np.array(probabilities)
        )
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
        """A new choice among the values, in proportion to their odds."""
        if len(odds) < 2:
            return next(iter(odds), NO_VALUE)
        total = sum(odds.values())
        choice = self._diagrams.choice([odd / total for odd in odds.values()], self._origin, depth)
        return self._diagrams.node(choice, {value: 1 << k for k, value in enumerate(odds)})


def next_state(
    logic: DiagramLogic,
    model: ActionModel,
    circuit: StepCircuit,
    resolution: Resolution,
    state: Ids,
    joint: bool = True,
) -> Ids:
    """Each atom's next value, as a diagram.

    Unless `joint`, a variable with many conflicting changes may keep only its marginal right.
    """
    rules, instances, diagrams = model.rules, circuit.instances, logic.diagrams
    rows = ((resolution.live != FALSE_ID) & (rules.probabilities[instances.slot] > 0)).nonzero()[0]
    earlier = len(diagrams.probabilities)
    drawn = _drawn(diagrams, model, instances, resolution, rows)
    changes, targets = logic.when(resolution.live[rows], drawn), instances.target[rows]
    yes_no = model.symbols.defaults[instances.atom] == FALSE_ID

    drawers = instances.instance[rows]
    spans = np.bincount(drawers[group([drawers, targets])[0]])[drawers] > 1

    def resolve(target: int, effects: Ids) -> int:
        conflict = Conflict(diagrams, rules.all[instances.matches.rule[drawers[effects[0]]]].span)
        if len(effects) <= MAX_EXPANDED:
            return conflict.winner(changes[effects].tolist())
        # Keep the correlation with the present value, and if `joint`, with other variables.
        tied, shared = [int(state[instances.atom[target]])], 0
        if joint or resolution.reserved[target] != FALSE_ID:
            tied, shared = [*tied, *drawn[effects[spans[effects]]].tolist()], earlier
        retained = diagrams.support(tied)
        return conflict.summary(
            changes[effects].tolist(), lambda one: one in retained or one < shared
        )

    def winners(effects: Ids) -> Ids:
        """The change that each target gets from these effects, if any."""
        target, value = targets[effects], instances.value[rows[effects]]
        options = np.bincount(target[group([target, value])[0]], minlength=len(yes_no))
        conflicting = ((options > 1) & ~yes_no)[target]  # a yes/no variable can only change one way
        agreeing = Grouping(target[~conflicting], len(yes_no), effects[~conflicting])
        won = logic.merge(otherwise, changes, agreeing, NO_VALUE)
        for label, members in Grouping(target[conflicting], 0, effects[conflicting]):
            won[label] = resolve(label, members)
        return won

    yielding = ~instances.certain[rows] & (resolution.reserved[targets] != FALSE_ID)
    unreserved = logic.when(logic.negate(resolution.reserved), winners(yielding.nonzero()[0]))
    won = logic.otherwise(winners((~yielding).nonzero()[0]), unreserved)
    after = state.copy()
    after[instances.atom] = logic.otherwise(won, state[instances.atom])
    circuit.settle_items(logic, resolution.applies, state, after)
    return after


def _drawn(
    diagrams: Diagrams,
    model: ActionModel,
    instances: StepInstances,
    resolution: Resolution,
    rows: Ids,
) -> Ids:
    """A diagram for each of these effects: its value if its outcome is drawn, or else none."""
    rules, values = model.rules, instances.value[rows]
    (uncertain,) = (rules.probabilities[instances.slot[rows]] < 1).nonzero()
    rows = rows[uncertain]
    first, owner = group([instances.instance[rows]])
    depths = np.full(len(first), -1)
    np.maximum.at(depths, owner, list(map(diagrams.depth, resolution.live[rows].tolist())))
    depths[depths < 0] = len(diagrams.probabilities) << SPACING

    # Draws about one object are adjacent in the order, which keeps its diagrams small.
    atoms, rule = instances.atom[instances.target[rows[first]]], instances.matches.rule
    rule, choices = rule[instances.instance[rows[first]]], np.empty(len(first), np.intp)
    order = np.lexsort((atoms, model.atoms.firsts[atoms]))
    probabilities = {k: rules.drawable(k) for k in distinct(rule).tolist()}
    choices[order] = [
        diagrams.choice(probabilities[number], rules.all[number].span, depth)
        for number, depth in zip(rule[order].tolist(), depths[order].tolist(), strict=True)
    ]

    rank = np.append(0, (rules.probabilities > 0).cumsum())  # only these slots are alternatives
    places = rank[instances.slot[rows]] - rank[rules.starts[rule[owner]]]
    values[uncertain] = [
        diagrams.node(choice, {value: 1 << place, NO_VALUE: _others(diagrams, choice, place)})
        for choice, place, value in zip(
            choices[owner].tolist(), places.tolist(), values[uncertain].tolist(), strict=True
        )
    ]
    return values


def _others(diagrams: Diagrams, choice: int, place: int) -> int:
    return (1 << len(diagrams.probabilities[choice])) - 1 - (1 << place)
