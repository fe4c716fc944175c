"""The draws of one step as new choices, and the next state as diagrams over them."""

from __future__ import annotations

from collections import Counter

import numpy as np

from ruledsl.dynamics.arrays import Grouping
from ruledsl.dynamics.diagrams import SPACING, Diagrams
from ruledsl.dynamics.model import Model
from ruledsl.dynamics.net import Net
from ruledsl.dynamics.step import Instances, Verdict
from ruledsl.dynamics.symbolic import Symbolic, otherwise
from ruledsl.dynamics.vocabulary import NO_VALUE
from ruledsl.match.constants import FALSE_ID
from ruledsl.match.index import Ids, group
from ruledsl.syntax.diagnostics import Span


def next_state(logic: Symbolic, model: Model, net: Net, verdict: Verdict, state: Ids) -> Ids:
    rules, instances = model.rules, net.instances
    rows = ((verdict.live != FALSE_ID) & (rules.probabilities[instances.slot] > 0)).nonzero()[0]
    changes = logic.when(
        verdict.live[rows], _drawn(logic.diagrams, model, instances, verdict, rows)
    )
    yes_no = model.vocabulary.blanks[instances.atom] == FALSE_ID

    def winners(own: Ids) -> Ids:
        """The change that each target gets from these effects, if any."""
        target, value = instances.target[rows[own]], instances.value[rows[own]]
        options = np.bincount(target[group([target, value])[0]], minlength=len(yes_no))
        rival = ((options > 1) & ~yes_no)[target]  # a yes/no variable can only change one way
        peaceful = Grouping(target[~rival], len(yes_no), own[~rival])
        won = logic.merge(otherwise, changes, peaceful, NO_VALUE)
        for label, effects in Grouping(target[rival], 0, own[rival]):
            origin = rules.all[instances.matches.rule[instances.instance[rows[effects[0]]]]].span
            won[label] = _Race(logic.diagrams, origin).winner(changes[effects].tolist())
        return won

    yielding = ~instances.certain[rows] & (verdict.held[instances.target[rows]] != FALSE_ID)
    unheld = logic.when(logic.negate(verdict.held), winners(yielding.nonzero()[0]))
    won = logic.otherwise(winners((~yielding).nonzero()[0]), unheld)
    after = state.copy()
    after[instances.atom] = logic.otherwise(won, state[instances.atom])
    net.settle_items(logic, verdict.applies, state, after)
    return after


def _drawn(
    diagrams: Diagrams, model: Model, instances: Instances, verdict: Verdict, rows: Ids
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


class _Race:
    """Rival changes of one variable. While they are counted, each leaf is a tally's number."""

    def __init__(self, diagrams: Diagrams, origin: Span) -> None:
        self._diagrams, self._origin = diagrams, origin
        self._tallies: list[Counter[int]] = [Counter()]
        self._numbers: dict[frozenset[tuple[int, int]], int] = {frozenset(): 0}

    def winner(self, changes: list[int]) -> int:
        diagrams = self._diagrams
        tallies = diagrams.fold(self._add, [diagrams.relabel(c, self._one) for c in changes])
        depth = diagrams.depth(tallies) if tallies < 0 else len(diagrams.shares) << SPACING
        return diagrams.relabel(tallies, lambda tally: self._pick(self._tallies[tally], depth))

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

    def _pick(self, tally: Counter[int], depth: int) -> int:
        if len(tally) < 2:
            return next(iter(tally), NO_VALUE)
        shares = [count / tally.total() for count in tally.values()]
        choice = self._diagrams.choice(shares, self._origin, depth)
        return self._diagrams.node(choice, {value: 1 << k for k, value in enumerate(tally)})
