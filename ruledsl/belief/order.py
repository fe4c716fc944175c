"""The order in which variables are settled."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ruledsl.belief.lists import Lists, distinct
from ruledsl.match.index import Ids, Mask
from ruledsl.program.components import strong_components

_MANY_LINKS = 300_000  # from here on, SciPy repays the time that it takes to load


class Level(NamedTuple):
    """Variables that read only earlier levels, or each other in cycles."""

    acyclic: Ids
    cyclic: Ids


def release(waiting: Ids, freed: Ids) -> Ids:
    """Counts one off `waiting` for each entry of `freed`, and gives those that reach 0."""
    np.subtract.at(waiting, freed, 1)
    return distinct(freed[waiting[freed] == 0])


def layers(tails: Ids, heads: Ids, nodes: Mask) -> Iterator[Ids]:
    """The nodes, each after all that link to it. Those in or below a cycle never come."""
    waiting = np.bincount(heads, minlength=len(nodes))
    layer = (nodes & (waiting == 0)).nonzero()[0]
    successors = Lists.of(tails, len(nodes), heads)
    while len(layer):
        yield layer
        layer = release(waiting, successors.gather(layer)[1])


def live_instances(head: Ids, readers: Ids, read: Ids, hopeful: Mask, count: int) -> Mask:
    """The hopeful instances that read only variables that such instances conclude."""
    waiting = np.bincount(readers, minlength=len(head)) + ~hopeful
    reading = Lists.of(read, count, readers)
    reached = np.zeros(count, np.bool_)
    ready = (waiting == 0).nonzero()[0]
    while len(ready):
        variables = head[ready]
        variables = distinct(variables[~reached[variables]])
        reached[variables] = True
        ready = release(waiting, reading.gather(variables)[1])
    live: Mask = waiting == 0
    return live


def components(tails: Ids, heads: Ids, count: int) -> Ids:
    """A label for each node, shared within a strongly connected group."""
    tails, heads = np.divmod(distinct(tails * np.int64(count) + heads), count)
    successors = Lists.sized(np.bincount(tails, minlength=count), heads.astype(np.int32))
    if len(tails) >= _MANY_LINKS:
        from scipy.sparse import csgraph, csr_array

        graph = np.ones(len(tails)), successors.items, successors.starts.astype(np.int32)
        labels: Ids = csgraph.connected_components(
            csr_array(graph, (count, count)), connection="strong"
        )[1]
        return labels
    items, starts = successors.items.tolist(), successors.starts.tolist()
    linked = {node: items[starts[node] : starts[node + 1]] for node in distinct(tails).tolist()}
    labels = np.arange(count)
    for members in strong_components(linked):
        if len(members) > 1:
            labels[members] = members[0]
    return labels


class Schedule:
    """The levels of a net whose instances read variables: `readers[i]` reads `read[i]`.

    Only cycles make it matter which instances are live, so `live` is asked only then.
    """

    def __init__(self, head: Ids, readers: Ids, read: Ids, nodes: Mask, live: Callable[[], Mask]):
        self.component: Ids | None = None
        """The labels of the strongly connected groups, if there may be any."""
        wanted = (nodes[read] & nodes[head][readers]).nonzero()[0]
        readers, tails = readers[wanted], read[wanted]
        heads, none = head[readers], np.empty(0, np.intp)
        self.levels = [Level(layer, none) for layer in layers(tails, heads, nodes)]
        if sum(len(level.acyclic) for level in self.levels) == nodes.sum():
            return
        rest = nodes.copy()
        for level in self.levels:
            rest[level.acyclic] = False
        wanted = (rest[tails] & live()[readers]).nonzero()[0]
        tails, heads = tails[wanted], heads[wanted]
        self.component = label = components(tails, heads, len(nodes))
        tails, heads = label[tails], label[heads]
        inner = tails == heads
        cyclic = np.zeros(len(nodes), np.bool_)
        cyclic[tails[inner]] = True
        members = Lists.of(label[rest], len(nodes), rest.nonzero()[0])
        for layer in layers(tails[~inner], heads[~inner], members.sizes > 0):
            looped = cyclic[layer]
            self.levels.append(
                Level(members.gather(layer[~looped])[1], members.gather(layer[looped])[1])
            )
