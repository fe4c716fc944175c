"""Path clauses, the form in which rules are searched, and their instances."""

from __future__ import annotations

import math
from typing import NamedTuple

from ruledsl.arrays.types import Ids, Mask
from ruledsl.learning.relations.graph import ANY, FactGraph

LINK = -1
"""The place of a condition on the conclusion's two arguments together."""


class SideCondition(NamedTuple):
    """A property of the node at a `place`, or, at LINK, the label of an edge between the ends."""

    place: int
    feature: int
    negated: bool = False


class PathClause(NamedTuple):
    """A body: a walk along `steps` over distinct nodes, and conditions beside it.

    The walk starts at the conclusion's first argument, and ends at its second if it has one.
    Without steps, each argument is one of the `constants` or has a condition that is not negated.
    """

    steps: tuple[int, ...]
    conditions: tuple[SideCondition, ...] = ()
    constants: tuple[int, int] = (ANY, ANY)

    @property
    def length(self) -> int:
        return len(self.steps) + len(self.conditions)

    def without(self, conditions: list[SideCondition]) -> PathClause:
        return self._replace(conditions=tuple(c for c in self.conditions if c not in conditions))

    def also(self, condition: SideCondition) -> PathClause:
        return self._replace(conditions=(*self.conditions, condition))


class ClauseCode:
    """Description lengths, in nats. Naming an object is picking one of all the nodes."""

    def __init__(self, graph: FactGraph) -> None:
        self._step = math.log(len(graph.labels) + 1)
        self._condition = math.log(4 * (len(graph.properties) + len(graph.labels)) + 1)
        self._node = math.log(graph.size)
        self.naming = self._node * (graph.property_edges[1] != ANY)
        """The length that each property adds by naming a neighbour."""

    def length(self, clause: PathClause) -> float:
        named = sum(self._node for node in clause.constants if node != ANY)
        named += sum(self.naming[one.feature] for one in clause.conditions if one.place != LINK)
        return len(clause.steps) * self._step + len(clause.conditions) * self._condition + named


class Groundings(NamedTuple):
    """Instances of a clause, or a uniform sample in which each stands for `weight` of them."""

    nodes: Ids
    """A row for each place, and a column for each instance."""
    examples: Ids
    """The example that each concludes, where they were sought by example."""
    weight: float = 1.0

    @property
    def total(self) -> float:
        return self.weight * len(self.examples)

    def where(self, mask: Mask) -> Groundings:
        places = mask.nonzero()[0]
        return Groundings(self.nodes.take(places, axis=1), self.examples[places], self.weight)
