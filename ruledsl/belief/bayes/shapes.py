"""What first-order rules repeat: variables with one table, and parts with one shape.

Both are told by 64-bit fingerprints, so that 100,000 patients are the rows of one small network.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ruledsl.arrays.keys import Index, distinct, group
from ruledsl.arrays.ragged import Ragged
from ruledsl.arrays.types import Ids, Mask
from ruledsl.belief.bayes.parts import Parts
from ruledsl.syntax.tree import TOLERANCE

FEW = 8  # parts that are solved sooner than they are compared


class Shapes:
    def __init__(self, parts: Parts) -> None:
        self.parts, self.net = parts, parts.net

    @cached_property
    def kind(self) -> Ids:
        """Shared by variables whose instances say the same of their first, second, ... parents."""
        net, parents, cells = self.net, self.parts.parents, self.net.cells
        count, conditions = len(net.atoms), net.conditions
        named = slice(cells.value_count)
        values = _mix(cells.domain, _sum(cells.variable[named], _mix(cells.value[named]), count))

        def says(propositions: Ids) -> Ids:
            cell = propositions >> 1
            return _mix(
                values[cells.variable[cell]], cells.op[cell], cells.value[cell], propositions & 1
            )

        free = self.parts.free[net.variable_of(conditions.items)] & net.live[conditions.owners]
        owners, tested = conditions.owners[free], conditions.items[free]
        heads = net.head[owners]
        link = Index([parents.owners, parents.items]).find([heads, net.variable_of(tested)])
        body = _sum(owners, _mix(link - parents.starts[heads], says(tested)), len(net.head))
        own = _mix(net.rule, says(net.conclusion), body) * net.live
        overriders = _sum(net.overriders.owners, own[net.overriders.items], len(own))
        return _mix(values, _sum(net.head, _mix(own, overriders) * net.live, count))

    @cached_property
    def plain(self) -> Mask:
        """The uncertain sources whose fact only shares 1 between their two values."""
        net, parts = self.net, self.parts
        alone = np.bincount(parts.leader)[parts.leader] == 1
        assigned = net.sources.lower.reshape(-1, 2)[net.cells.first.clip(max=len(net.cells) - 1)]
        whole: Mask = net.cells.binary & alone & (assigned.sum(axis=1) > 1 - TOLERANCE)
        return whole & parts.uncertain

    def alike(self, chosen: Mask, apart: bool = False) -> Iterator[Ids]:
        """The parts of the chosen variables, a shape at a time, as variables [part, place].

        With `apart`, each part comes alone.
        """
        parts = self.parts
        labels = distinct(parts.label[chosen])
        if apart or len(labels) <= FEW:
            yield from (parts.members[label][None, :] for label in labels.tolist())
            return
        owners, variables = parts.members.gather(labels)
        variables = variables[np.lexsort((self.kind[variables], owners))]
        members = Ragged.sized(parts.members.sizes[labels], variables)
        place = np.zeros(len(parts.label), np.intp)
        place[variables] = np.arange(len(variables)) - members.starts[owners]

        children, parents = parts.parents.gather(variables)
        order = np.arange(len(children)) - children.searchsorted(children)
        links = _sum(children, _mix(order, place[parents]), len(variables))
        facts = np.where(self.plain[variables], -1, variables * parts.uncertain[variables])
        prints = _mix(place[variables], self.kind[variables], links, facts)
        shapes = np.unique(_sum(owners, prints, len(labels)), return_inverse=True)[1]
        together = Ragged.of(shapes, shapes.max() + 1)
        for shape in np.argsort(group([shapes])[0]).tolist():
            yield members.gather(together[shape])[1].reshape(len(together[shape]), -1)


def _mix(*columns: Ids) -> Ids:
    """A fingerprint of each row, by the steps of SplitMix64."""
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        mixed += column.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed


def _sum(owners: Ids, prints: Ids, count: int) -> Ids:
    totals = np.zeros(count, np.uint64)
    np.add.at(totals, owners, prints)
    return totals
