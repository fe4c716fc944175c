"""The net as the bare arrays that updating reads."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from attrs import frozen

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import Ragged, tiled
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ground.cells import ALWAYS
from ruledsl.belief.ground.thresholds import Thresholds
from ruledsl.belief.ml.exceptions import Corrections, corrections
from ruledsl.syntax.tree import TOLERANCE

if TYPE_CHECKING:
    from ruledsl.belief.ground.net import Net

NOISE = 1e-12
"""Support this small is rounding error, and counts as none."""

DIGITS = 12
"""The decimals of a result that are free of rounding error."""


@frozen(eq=False)
class Wiring:
    """Each instance gives one value a `chance`: the value at `place` among its variable's cells."""

    first: Ids
    width: Ids
    closed: Mask
    concluding: Ragged
    head: Ids
    place: Ids
    chance: Floats
    side: Ids
    """1 if the instance is for its value, -1 if against, and 0 at the base rate."""
    unconditional: Mask
    factors: Ragged
    """Each instance's conditions, with those on one fact made one."""
    variable: Ids
    """By cell. The joint conditions have further cells, which belong to the dummy variable."""
    corrections: Corrections | None
    thresholds: Thresholds | None
    given: Floats
    """The lower ends that the facts give."""
    narrow: bool
    """Whether every concluded variable has one cell."""
    certain: bool
    """Whether any rule is certain."""
    uncertain: bool

    def tiled(self, copies: int) -> Wiring:
        """That many separate copies of the net, in one."""
        variables, cells, instances = len(self.first), len(self.variable), len(self.head)
        return Wiring(
            tiled(self.first, copies, cells),
            np.tile(self.width, copies),
            np.tile(self.closed, copies),
            self.concluding.tiled(copies, instances),
            tiled(self.head, copies, variables),
            np.tile(self.place, copies),
            np.tile(self.chance, copies),
            np.tile(self.side, copies),
            np.tile(self.unconditional, copies),
            self.factors.tiled(copies, 2 * cells),
            tiled(self.variable, copies, variables),
            self.corrections and self.corrections.tiled(copies),
            self.thresholds and self.thresholds.tiled(copies),
            np.tile(self.given, copies),
            self.narrow,
            self.certain,
            self.uncertain,
        )


def wire(net: Net, probabilities: Floats) -> Wiring:
    """`probabilities` are by rule."""
    cells, cell = net.cells, net.conclusion >> 1
    chance = np.column_stack((probabilities, 1 - probabilities)).take(
        2 * net.rule + (net.conclusion & 1)
    )
    place = cell - cells.first.take(net.head)
    unconditional = net.instances.book.unconditional.take(net.rule)
    base: Floats | float = 0.5
    if len(rates := (unconditional & ~net.refuted).nonzero()[0]):
        counts = np.bincount(cell[rates], minlength=len(cells))
        sums = np.bincount(cell[rates], chance[rates], len(cells))
        base = np.where(counts, sums / counts.clip(1), 0.5)[cell]
    side = (chance > base + TOLERANCE).astype(np.int8) - (chance < base - TOLERANCE)
    factors, joints = _factors(net)
    certain = np.abs(probabilities - 0.5) >= 0.5 - TOLERANCE
    return Wiring(
        cells.first,
        cells.width,
        cells.closed,
        net.concluding,
        net.head,
        place,
        chance,
        side,
        unconditional,
        factors,
        np.pad(cells.variable, (0, len(joints))) if len(joints) else cells.variable,
        corrections(net, place, chance),
        net.thresholds,
        np.append(net.sources.lower, joints.repeat(2)) if len(joints) else net.sources.lower,
        narrow=bool((cells.width[net.concluding.sizes > 0] == 1).all()),
        certain=bool(certain.any()),
        uncertain=not certain.all(),
    )


def _factors(net: Net) -> tuple[Ragged, Floats]:
    """The conditions with those on one fact made one, and the lower ends of those joint ones."""
    conditions = net.conditions
    if net.sources.group.max() < 0:
        return conditions, np.empty(0)
    facts = net.sources.group[net.read]
    places = (facts >= 0).nonzero()[0]
    labels = group([conditions.owners[places], facts[places]])[1]
    together = Ragged.of(labels, labels.max(initial=0) + 1, places)
    items = conditions.items.copy()
    joints: dict[frozenset[int], int] = {}
    for label in (together.sizes > 1).nonzero()[0].tolist():
        own = together[label]
        number = joints.setdefault(frozenset(items[own].tolist()), len(joints))
        items[own] = ALWAYS
        items[own[0]] = 2 * (len(net.cells) + number)
    lower = [
        net.sources.lower_of(net.cells.variable[min(joint) >> 1], list(map(net.literal, joint)))
        for joint in joints
    ]
    return Ragged(conditions.starts, items), np.array(lower, float)
