"""The order in which variables are settled."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.digraph import strong_components
from ruledsl.arrays.keys import distinct, run_starts
from ruledsl.arrays.ragged import Ragged, joined
from ruledsl.arrays.types import Ids, Mask

_MANY_LINKS = 300_000  # from here on, SciPy repays the time that it takes to load


class Level(NamedTuple):
    """Variables that read only earlier levels, or each other in cycles."""

    acyclic: Ids
    cyclic: Ids


def release(waiting: Ids, freed: Ids) -> Ids:
    """Counts one off `waiting` for each entry of `freed`, and gives those that reach 0."""
    if len(freed) == 1:  # as at every link of a deep chain
        waiting[freed.item()] -= 1
        return freed[:0] if waiting[freed.item()] else freed
    np.subtract.at(waiting, freed, 1)
    return distinct(freed[waiting[freed] == 0])


def graph(tails: Ids, heads: Ids, count: int) -> Ragged:
    """Each of `count` nodes' successors, once each."""
    links = tails.astype(np.int64)
    links <<= 32
    links |= heads
    links.sort()
    if not (fresh := run_starts(links)).all():
        links = links[fresh]
    successors = links.astype(np.int32)
    links >>= 32
    return Ragged.sized(np.bincount(links, minlength=count), successors)


def layers(successors: Ragged, nodes: Mask) -> Iterator[Ids]:
    """The nodes, each after all that link to it. Those in or below a cycle never come."""
    waiting = np.bincount(successors.items, minlength=len(nodes))
    layer = (nodes & (waiting == 0)).nonzero()[0]
    while len(layer):
        yield layer
        layer = release(waiting, successors.gather(layer)[1])


def live_instances(head: Ids, readers: Ids, read: Ids, hopeful: Mask, count: int) -> Mask:
    """The hopeful instances that read only variables that such instances conclude."""
    waiting = np.bincount(readers, minlength=len(head)) + ~hopeful
    reading = Ragged.of(read, count, readers)
    reached = np.zeros(count, np.bool_)
    ready = (waiting == 0).nonzero()[0]
    while len(ready):
        variables = head[ready]
        variables = distinct(variables[~reached[variables]])
        reached[variables] = True
        ready = release(waiting, reading.gather(variables)[1])
    live: Mask = waiting == 0
    return live


def components(successors: Ragged) -> Ids:
    """A label for each node, shared within a strongly connected group."""
    count, items = len(successors), successors.items
    if len(items) >= _MANY_LINKS:
        from scipy.sparse import csgraph, csr_array

        weights = np.broadcast_to(1.0, len(items))
        links = csr_array((weights, items, successors.starts), (count, count))
        labels: Ids = csgraph.connected_components(links, connection="strong")[1]
        return labels
    heads, starts = items.tolist(), successors.starts.tolist()
    inner = (successors.sizes * np.bincount(items, minlength=count)).nonzero()[0].tolist()
    linked = {node: heads[starts[node] : starts[node + 1]] for node in inner}
    labels = np.arange(count)
    for members in strong_components(linked):
        if len(members) > 1:
            labels[members] = members[0]
    return labels


class Schedule:
    """The levels of a net whose instances read variables: `readers[i]` reads `read[i]`.

    Only cycles make it matter which instances are live, so `live` is asked only then. If `lumped`,
    all that is in or below a cycle is one group, which spares the search for the true ones.
    """

    def __init__(
        self,
        head: Ids,
        readers: Ids,
        read: Ids,
        nodes: Mask,
        live: Callable[[], Mask],
        lumped: bool = False,
    ) -> None:
        self.live = live
        self.component: Ids | None = None
        """The labels of the strongly connected groups, if there may be any."""
        heads, count = head.take(readers), len(nodes)
        wanted = nodes.take(read) & nodes.take(heads)
        successors = graph(read[wanted], heads[wanted], count)
        self.levels = [Level(layer, layer[:0]) for layer in layers(successors, nodes)]
        if sum(len(level.acyclic) for level in self.levels) == nodes.sum():
            return
        if lumped:
            rest = nodes.copy()
            rest[joined([level.acyclic for level in self.levels])] = False
            self.component = rest.astype(np.int8)
            self.levels.append(Level(heads[:0], rest.nonzero()[0]))
            return
        if not live().all():
            wanted &= live()[readers]
            successors = graph(read[wanted], heads[wanted], count)
        self.component = label = components(successors)
        tails, heads = label.repeat(successors.sizes), label.take(successors.items)
        outer = tails != heads
        count = int(label.max()) + 1
        cyclic = np.zeros(count, np.bool_)
        cyclic[tails[~outer]] = True
        members = Ragged.of(label[nodes], count, nodes.nonzero()[0])
        self.levels = [
            Level(members.gather(layer[~cyclic[layer]])[1], members.gather(layer[cyclic[layer]])[1])
            for layer in layers(graph(tails[outer], heads[outer], count), members.sizes > 0)
        ]
