"""The draws of one step as new choices, and the next state as diagrams over them."""

from __future__ import annotations

import numpy as np

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import Grouping
from ruledsl.arrays.types import Ids
from ruledsl.dynamics.core.step import Instances, Verdict
from ruledsl.dynamics.core.vocabulary import NO_VALUE
from ruledsl.dynamics.exact import races
from ruledsl.dynamics.exact.diagrams import SPACING, Diagrams
from ruledsl.dynamics.exact.races import Race
from ruledsl.dynamics.exact.symbolic import Symbolic, otherwise
from ruledsl.dynamics.ground.model import Model
from ruledsl.dynamics.ground.net import Net
from ruledsl.match.constants import FALSE_ID


def next_state(
    logic: Symbolic, model: Model, net: Net, verdict: Verdict, state: Ids, joint: bool = True
) -> Ids:
    """Unless `joint`, a variable with many rival changes may be right only taken alone."""
    rules, instances, diagrams = model.rules, net.instances, logic.diagrams
    rows = ((verdict.live != FALSE_ID) & (rules.probabilities[instances.slot] > 0)).nonzero()[0]
    earlier = len(diagrams.shares)
    drawn = _drawn(diagrams, model, instances, verdict, rows)
    changes, targets = logic.when(verdict.live[rows], drawn), instances.target[rows]
    yes_no = model.vocabulary.blanks[instances.atom] == FALSE_ID

    drawers = instances.instance[rows]
    spans = np.bincount(drawers[group([drawers, targets])[0]])[drawers] > 1

    def race(target: int, own: Ids) -> int:
        rivals = Race(diagrams, rules.all[instances.matches.rule[drawers[own[0]]]].span)
        if len(own) <= races.CROWD:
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
