"""The evidence that ML updating ignores: sources that a variable leads to, with no way back."""

from __future__ import annotations

import numpy as np

from ruledsl.arrays.keys import distinct
from ruledsl.arrays.ragged import Ragged, joined
from ruledsl.arrays.types import Ids, Mask
from ruledsl.belief.ground.net import Net
from ruledsl.belief.ml.order import components, graph
from ruledsl.match.relation import GrowingRelation

MOST_IGNORED = 100
"""A variable's list stops past this many, or a long chain of evidence would cost its square."""


def ignored(net: Net, wanted: Mask) -> Ragged | None:
    """The sources that each wanted variable ignores, or None if none ignores any."""
    if not wanted.any() or not net.source[net.head].any():
        return None
    tails, heads = net.links
    free = ~net.source[tails]
    last, inner = free & net.source[heads], free & ~net.source[heads]
    if not last.any():
        return None
    # A source leads back to a variable that leads to it just if they share a strong component.
    count, component = len(net.atoms), net.component
    if (component[tails[free]] == component[heads[free]]).all():
        return None
    group = components(graph(tails[inner], heads[inner], count))
    upward = graph(group[heads[inner]], group[tails[inner]], count)
    entries = Ragged.of(heads[last], count, group[tails[last]])
    around = np.zeros(count, np.intp)
    around[group] = component

    groups, found = [], []
    listed = np.zeros(count, np.intp)
    sources, size = distinct(heads[last]), 64
    while len(sources):
        batch, sources = sources[:size], sources[size:]
        own, reached = _reach(*entries.gather(batch), upward, listed <= MOST_IGNORED, len(batch))
        one_way = around[reached] != component[batch[own]]
        groups.append(reached[one_way])
        found.append(batch[own[one_way]])
        np.add.at(listed, groups[-1], 1)
        size *= 2 if len(own) < 500_000 else 1
    by_group = Ragged.of(joined(groups), count, joined(found))
    variables = (wanted & ~net.source & (listed[group] > 0)).nonzero()[0]
    if not len(variables):
        return None
    owners, found_sources = by_group.gather(group[variables], most=MOST_IGNORED + 1)
    return Ragged.of(variables[owners], count, found_sources)


def _reach(starts: Ids, nodes: Ids, links: Ragged, passable: Mask, count: int) -> tuple[Ids, ...]:
    """Every (start, node) such that links lead from one of the start's nodes to the node."""
    pairs = GrowingRelation([count, len(links)])
    while len(nodes):
        known, wanted = pairs.size, passable[nodes]
        pairs.add((starts[wanted], nodes[wanted]), int(wanted.sum()))
        starts, nodes = pairs.rows(known).columns
        owners, nodes = links.gather(nodes)
        starts = starts[owners]
    return pairs.rows().columns
