"""The connected parts of a net. Given the certain variables, no part bears on another."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import Ragged
from ruledsl.arrays.types import Ids, Mask
from ruledsl.belief.ground.net import Net
from ruledsl.match.relation import Relation
from ruledsl.syntax.tree import TOLERANCE


class Parts:
    """Arrays by variable. A `fixed` variable is certain in every row.

    It belongs to the part of its parents, as their evidence, and its value is folded into the
    tables of its children.
    """

    def __init__(self, net: Net, fixed: Mask) -> None:
        self.net, self.fixed, count = net, fixed, len(net.atoms)
        self.concluded: Mask = np.bincount(net.head[net.live], minlength=count) > 0
        self.free: Mask = ~fixed & (self.concluded | net.source)
        self.uncertain: Mask = ~fixed & net.source
        tails, heads = net.links
        heads, tails = Relation((heads, tails)).take(self.free[tails]).distinct().columns
        self.parents = Ragged.of(heads, count, tails)
        """Each variable's free parents, in ascending order."""
        sources = self.uncertain.nonzero()[0]
        first, fact = group([net.sources.group[sources]])
        self.leader: Ids = np.arange(count)
        """The first of the uncertain variables of each one's fact."""
        self.leader[sources] = sources[first[fact]]
        apart = _joined(np.arange(count), sources, self.leader[sources])
        self.label = _joined(apart, tails, heads)

    @cached_property
    def members(self) -> Ragged:
        """The variables under each label."""
        variables = (self.concluded | self.free).nonzero()[0]
        return Ragged.of(self.label[variables], len(self.label), variables)

    @cached_property
    def region(self) -> Ids:
        """A label shared by the parts that rules join, be it through certain variables."""
        net = self.net
        read = net.variable_of(net.conditions.items)
        return _joined(self.label, read[read > 0], net.head[net.conditions.owners[read > 0]])

    def touching(self, variables: Ids | Mask) -> Mask:
        """The variables of the parts that hold any of these."""
        return _sharing(self.label, variables)

    def around(self, variables: Ids | Mask) -> Mask:
        """The variables of the regions that hold any of these."""
        return _sharing(self.region, variables)

    @cached_property
    def gapped(self) -> Mask:
        """The variables whose rules are plainly too few for all the combinations of their parents.

        A condition on a parent that is sure to take both of two values halves what a rule covers.
        """
        net, count = self.net, len(self.label)
        extreme = net.live & (abs(net.wiring.chance - 0.5) >= 0.5 - TOLERANCE)
        halving = self.free & net.cells.binary & ~net.inputs
        halving[net.head[extreme]] = False
        halves = halving[net.variable_of(net.conditions.items)]
        covered = net.live * 0.5 ** np.bincount(net.conditions.owners, halves, len(net.head))
        return self.concluded & (np.bincount(net.head, covered, count) < 1 - TOLERANCE)

    def parents_first(self, variables: Iterable[int]) -> Iterator[int]:
        """These variables and their ancestors, found only as they are asked for."""
        seen = set()
        path = [(0, iter(variables))]
        while path:
            variable = next((v for v in path[-1][1] if v not in seen), None)
            if variable is not None:
                seen.add(variable)
                path.append((variable, iter(self.parents[variable].tolist())))
            elif finished := path.pop()[0]:
                yield finished


def _joined(labels: Ids, tails: Ids, heads: Ids) -> Ids:
    """The labels, each its group's least member, after joining the groups of each link's ends."""
    labels = labels.copy()
    while (apart := labels[tails] != labels[heads]).any():
        tails, heads = labels[tails[apart]], labels[heads[apart]]
        np.minimum.at(labels, np.maximum(tails, heads), np.minimum(tails, heads))
        while ((above := labels[labels]) != labels).any():
            labels = above
    return labels


def _sharing(labels: Ids, variables: Ids | Mask) -> Mask:
    marked = np.zeros(len(labels), np.bool_)
    marked[labels[variables]] = True
    return marked[labels]
