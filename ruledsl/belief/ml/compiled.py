"""The net compiled to the arrays that ML updating reads."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from attrs import frozen

from ruledsl.arrays.keys import group, marked, run_starts
from ruledsl.arrays.ragged import Ragged, sums, tiled
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ground.net import CAUSES, Net
from ruledsl.belief.ground.overrides import InstanceOverrides
from ruledsl.belief.ground.propositions import ALWAYS, Thresholds
from ruledsl.belief.ml.corrections import Corrections, corrections
from ruledsl.syntax.tree import TOLERANCE

DIGITS = 12
"""The decimals of a result that are free of rounding error."""


@frozen(eq=False, slots=False)
class CompiledNet:
    """Each instance gives a `chance` to one value: its variable's indicator number `place`."""

    net: Net
    overrides: InstanceOverrides
    first: Ids
    width: Ids
    closed: Mask
    concluding: Ragged
    head: Ids
    place: Ids
    chance: Floats
    side: Ids
    """1 if the instance is for its value, -1 if against, and 0 if neither."""
    negated: Mask
    """The instances whose `chance` is 1 less their rule's probability."""
    unconditional: Mask
    refuted: Mask
    factors: Ragged
    """Each instance's conditions. Those on one fact are merged into one joint condition."""
    variable: Ids
    """By indicator. Joint conditions have further ones, which belong to the dummy variable."""
    corrections: Corrections | None
    thresholds: Thresholds | None
    given: Floats
    """The lower ends that the facts give."""
    narrow: bool
    """Whether every concluded variable has one indicator."""
    certain: bool
    """Whether any rule is certain."""
    uncertain: bool
    """Whether any rule is not."""

    @property
    def extreme(self) -> Mask:
        """The instances whose chance is 0 or 1."""
        return np.abs(self.chance - 0.5) >= 0.5 - TOLERANCE

    @cached_property
    def unanimous(self) -> bool:
        """Whether all instances give one chance on one side, so only the best support matters."""
        return all((column == column[:1]).all() for column in (self.chance, self.side))

    @cached_property
    def needs_ceiling(self) -> Mask:
        """The instances about a variable that has exceptions or a base rate, or that rules read."""
        variables = marked(self.variable[self.factors.items >> 1], len(self.first))
        variables[self.head[self.unconditional]] = True
        if self.corrections:
            variables[self.head[self.corrections.terms.sizes > 0]] = True
        return variables.take(self.head)

    def tiled(self, copies: int) -> CompiledNet:
        """The arrays for that many disjoint copies of the net."""
        variables, indicators, instances = len(self.first), len(self.variable), len(self.head)
        return CompiledNet(
            self.net,
            self.overrides,
            tiled(self.first, copies, indicators),
            np.tile(self.width, copies),
            np.tile(self.closed, copies),
            self.concluding.tiled(copies, instances),
            tiled(self.head, copies, variables),
            np.tile(self.place, copies),
            np.tile(self.chance, copies),
            np.tile(self.side, copies),
            np.tile(self.negated, copies),
            np.tile(self.unconditional, copies),
            np.tile(self.refuted, copies),
            self.factors.tiled(copies, 2 * indicators),
            tiled(self.variable, copies, variables),
            self.corrections and self.corrections.tiled(copies),
            self.thresholds and self.thresholds.tiled(copies),
            np.tile(self.given, copies),
            self.narrow,
            self.certain,
            self.uncertain,
        )


def compile_net(
    net: Net, overrides: InstanceOverrides, probabilities: Floats | None = None
) -> CompiledNet:
    """`probabilities`, one for each belief rule, replace the rules' probabilities."""
    probabilities = net.rulebook.probabilities if probabilities is None else probabilities
    indicators, spread = net.indicators, net.instances.spread
    narrow = bool((indicators.width[net.concluding.sizes > 0] == 1).all())
    negated = (net.conclusion & 1).astype(np.bool_)
    chance = spread(probabilities)
    np.subtract(1, chance, out=chance, where=negated)
    place = np.zeros(len(chance), np.int32)
    if not narrow:
        place = (net.conclusion >> 1) - indicators.first[net.head]
    unconditional = spread(net.rulebook.unconditional)
    side = spread((probabilities > 0.5 + TOLERANCE).astype(np.int8))
    np.negative(side, out=side, where=negated)
    if (rates := unconditional & ~net.refuted).any():
        side = _sides_by_base_rates(net.conclusion >> 1, chance, rates, side)
    factors, joints = _factors(net)
    given = np.append(net.sources.lower, joints) if len(joints) else net.sources.lower
    if net.assumed is not None:  # what nothing causes is false
        given = given.copy()
        given[2 * indicators.first[(net.way == CAUSES) & ~net.source] + 1] = 1
    certain = np.abs(probabilities - 0.5) >= 0.5 - TOLERANCE
    return CompiledNet(
        net,
        overrides,
        indicators.first,
        indicators.width,
        indicators.closed,
        net.concluding,
        net.head,
        place,
        chance,
        side,
        negated,
        unconditional,
        net.refuted,
        factors,
        np.pad(indicators.variable, (0, len(joints))) if len(joints) else indicators.variable,
        corrections(net, overrides, place, chance, side),
        net.thresholds,
        given,
        narrow=narrow,
        certain=bool(certain.any()),
        uncertain=not certain.all(),
    )


def _sides_by_base_rates(indicator: Ids, chance: Floats, rates: Mask, otherwise: Ids) -> Ids:
    """Each instance's side of its value's base rate. Without one, it is as given `otherwise`."""
    counts = np.bincount(indicator[rates], minlength=indicator.max() + 1)
    base = (sums(indicator[rates], chance[rates], len(counts)) / counts.clip(1))[indicator]
    side = (chance > base + TOLERANCE).astype(np.int8) - (chance < base - TOLERANCE)
    return np.where((counts > 0)[indicator], side, otherwise)


def _factors(net: Net) -> tuple[Ragged, Floats]:
    """The conditions with those on one fact merged, and each merged one's two lower ends.

    These are for it and against it, as [joint, 2].
    """
    conditions = net.conditions
    if net.sources.group.max() < 0:
        return conditions, np.empty(0)
    facts = net.sources.group[net.read]
    places = (facts >= 0).nonzero()[0]
    alone = run_starts(conditions.owners[places])
    alone[:-1] &= alone[1:]
    places = places[~alone]
    labels = group([conditions.owners[places], facts[places]])[1]
    together = Ragged.of(labels, labels.max(initial=0) + 1, places)
    items = conditions.items.copy()
    joints: dict[frozenset[int], int] = {}
    for label in (together.sizes > 1).nonzero()[0].tolist():
        members = together[label]
        number = joints.setdefault(frozenset(items[members].tolist()), len(joints))
        items[members] = ALWAYS
        items[members[0]] = 2 * (len(net.indicators) + number)
    lower = [
        net.sources.lower_ends(
            net.indicators.variable[min(joint) >> 1], list(map(net.literal, joint))
        )
        for joint in joints
    ]
    return Ragged(conditions.starts, items), np.array(lower, float)
