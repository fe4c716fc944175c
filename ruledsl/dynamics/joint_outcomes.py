"""The joint distribution of a step's independent draws, by enumeration, for a batch of worlds.

A partial outcome is a row of tallies: how often each *option*, a value for a target, was drawn.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruledsl.arrays.keys import Index, distinct, distinct_rows, expand_ranges, group
from ruledsl.arrays.ragged import Ragged, joined, sums
from ruledsl.arrays.types import Floats, Ids
from ruledsl.dynamics.draws import Draws
from ruledsl.dynamics.model import ActionModel
from ruledsl.match.constants import FALSE_ID, TRUE_ID

_ROUNDING = 1e-14


class JointOutcomes(NamedTuple):
    # By outcome, in the order of the worlds:
    world: Ids
    probability: Floats
    # By value that an outcome sets:
    outcome: Ids
    target: Ids
    value: Ids


class _Tallies(NamedTuple):
    world: Ids
    probability: Floats
    counts: Ids


def joint_outcomes(draws: Draws, worlds: int, model: ActionModel) -> JointOutcomes:
    """Every outcome of each world's step. A world in which nothing is drawn has one."""
    draws = draws.changes(model.rules.probabilities[draws.slot] > 0)
    first, option = group([draws.target, draws.value])
    target, value = draws.target[first], draws.value[first]
    world = draws.target_world[target]
    options = Ragged.of(world, worlds)
    column = _ranks(world)
    rivals = np.bincount(target)[target] > 1

    # For each world and column, which of the world's conflicts the option is in, or -1.
    conflicts = np.full((worlds, options.sizes.max(initial=0) + 1), -1)
    heads, conflict = group([target[rivals]])
    conflicts[world[rivals], column[rivals]] = _ranks(world[rivals][heads])[conflict]

    tallies = _drawn(draws, option, column, conflicts >= 0, model)
    for rank in range(conflicts.max() + 1):
        tallies = _resolved(tallies, conflicts[tallies.world] == rank)
    outcome, columns = tallies.counts.nonzero()
    chosen = options.starts[tallies.world[outcome]] + columns
    outcomes = JointOutcomes(*tallies[:2], outcome, target[chosen], value[chosen])
    return _with_items(outcomes, draws, worlds) if len(draws.item) else outcomes


def _ranks(labels: Ids) -> Ids:
    """Each of the sorted labels' place among its equals."""
    ranks: Ids = np.arange(len(labels)) - labels.searchsorted(labels)
    return ranks


def _drawn(draws: Draws, option: Ids, column: Ids, counted: Ids, model: ActionModel) -> _Tallies:
    """The product of the instances' draws. Only the `counted` options are tallied past 1."""
    (worlds, width), instances, limits = counted.shape, len(draws.rule), model.program.limits
    first, slot = group([draws.instance, draws.slot])
    chances = model.rules.probabilities[draws.slot[first]]
    # Each instance may also draw no change, and one more instance never draws any.
    rest = 1 - sums(draws.instance[first], chances, instances + 1)
    (idle,) = (rest > _ROUNDING).nonzero()
    slots = Ragged.of(joined([draws.instance[first], idle]), instances + 1)
    chances = np.concatenate([chances, rest[idle]])
    counts = np.zeros((len(chances), width), np.int16)
    counts[slot, column[option]] = 1
    overlap = len(group([option, draws.instance])[0]) > len(column)

    drawers = distinct(draws.instance)
    drawers = drawers[draws.world[drawers].argsort(kind="stable")]
    turns = _ranks(draws.world[drawers])
    schedule = np.full((turns.max(initial=-1) + 1, worlds), instances)
    schedule[turns, draws.world[drawers]] = drawers
    tallies = _Tallies(np.arange(worlds), np.ones(worlds), np.zeros((worlds, width), np.int16))
    for drawer in schedule:
        sizes = np.bincount(tallies.world) * slots.sizes[drawer]
        if sizes.max() > limits.states or sizes.sum() * width > limits.cells:
            span = model.rules.all[draws.rule[drawer[drawer < instances][0]]].span
            if sizes.max() > limits.states:
                raise limits.refusal("states", f"a step has {sizes.max():,} states to list", span)
            what = f"the outcomes of some steps take {sizes.sum() * width:,} cells"
            raise limits.refusal("cells", what, span)
        row, drawn = slots.gather(drawer[tallies.world])
        world, total = tallies.world[row], tallies.counts[row] + counts[drawn]
        tallies = _Tallies(world, tallies.probability[row] * chances[drawn], total)
        if overlap:
            tallies = _merged(tallies._replace(counts=np.where(counted[world], total, total > 0)))
    return tallies


def _merged(tallies: _Tallies) -> _Tallies:
    first, labels = distinct_rows(np.column_stack([tallies.world.astype(np.int32), tallies.counts]))
    order = tallies.world[first].argsort(kind="stable")
    probability = sums(labels, tallies.probability)[order]
    return _Tallies(tallies.world[first[order]], probability, tallies.counts[first[order]])


def _resolved(tallies: _Tallies, rivals: Ids) -> _Tallies:
    """Splits each row by which of the `rivals` wins. Each change drawn is equally likely to."""
    odds = tallies.counts * rivals
    odds[:, -1] = ~odds.any(axis=1)  # the last column is no option
    row, winner = odds.nonzero()
    counts = tallies.counts[row] * ~rivals[row]
    counts[np.arange(len(row)), winner] = winner < odds.shape[1] - 1
    shares = odds[row, winner] / odds.sum(axis=1)[row]
    return _Tallies(tallies.world[row], tallies.probability[row] * shares, counts)


def _with_items(outcomes: JointOutcomes, draws: Draws, worlds: int) -> JointOutcomes:
    """Sets each tried item to whether its effect came about, whatever rules set it to."""
    sizes, world = np.bincount(outcomes.world, minlength=worlds), draws.target_world[draws.item]
    trial, outcome = expand_ranges((sizes.cumsum() - sizes)[world], sizes[world])
    changes = Index([outcomes.outcome, outcomes.target, outcomes.value])
    works = changes.find([outcome, draws.watched[trial], draws.wanted[trial]]) >= 0
    others = ~np.isin(outcomes.target, draws.item)
    return outcomes._replace(
        outcome=joined([outcomes.outcome[others], outcome]),
        target=joined([outcomes.target[others], draws.item[trial]]),
        value=joined([outcomes.value[others], np.where(works, TRUE_ID, FALSE_ID)]),
    )
