"""The topological order of a dependency graph's strongly connected components."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruledsl.arrays.graphs import strong_component_labels, topological_layers
from ruledsl.arrays.ragged import Ragged, joined
from ruledsl.arrays.types import EMPTY, Ids, Mask
from ruledsl.belief.ground.net import DependencyGraph


class ScheduleLevel(NamedTuple):
    """Variables that read only earlier levels, or each other in cycles."""

    acyclic: Ids
    cyclic: Ids


class Schedule:
    """The levels in which the `nodes` are settled.

    If `lumped`, all that is in or below a cycle is one component, to save finding the true ones.
    """

    def __init__(self, graph: DependencyGraph, nodes: Mask, lumped: bool = False) -> None:
        self.graph = graph
        self.component: Ids | None = None
        """The labels of the strongly connected components, if there may be any."""
        self.reading = graph.readers_among(nodes)
        """Each variable's readers. With components, they are those within its own."""
        successors = Ragged(self.reading.starts, graph.head[self.reading.items])
        self.levels = [
            ScheduleLevel(layer, layer[:0]) for layer in topological_layers(successors, nodes)
        ]
        rest = nodes.copy()
        rest[joined([level.acyclic for level in self.levels])] = False
        if not rest.any():
            return
        if lumped:
            self.component = rest.astype(np.int8)
            self.reading = self.reading.filtered(rest.repeat(self.reading.sizes))
            self.levels.append(ScheduleLevel(EMPTY, rest.nonzero()[0]))
            return
        if not graph.live.all():  # only cycles make it matter which instances are live
            live = graph.live[self.reading.items]
            self.reading, successors = self.reading.filtered(live), successors.filtered(live)
        self.component = label = strong_component_labels(successors)
        tails, heads = label[successors.owners], label[successors.items]
        inner = tails == heads
        self.reading = self.reading.filtered(inner)
        count = int(label.max()) + 1
        cyclic = np.zeros(count, np.bool_)
        cyclic[label.compress(self.reading.sizes > 0)] = True
        members = Ragged.of(label.compress(nodes), count, nodes.nonzero()[0])
        condensation = Ragged.of(tails.compress(~inner), count, heads.compress(~inner))
        self.levels = [
            ScheduleLevel(
                members.gather(layer[~cyclic[layer]])[1], members.gather(layer[cyclic[layer]])[1]
            )
            for layer in topological_layers(condensation, members.sizes > 0)
        ]
