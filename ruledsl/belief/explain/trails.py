"""The strongest active trails of a Bayesian network, by Dijkstra's algorithm over d-connection.

A trail's strength is a product: Dobrushin's influence coefficient for each arrow, Yule's Q between
two causes of an observed effect, and the Gini impurity of each common cause.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from ruledsl.arrays.types import Floats
from ruledsl.belief.bayes.exact.network import NetworkBatch

Trail = tuple[int, ...]


def active_trails(
    batch: NetworkBatch, start: int, observed: Collection[int], marginals: Mapping[int, Floats]
) -> Iterator[Trail]:
    """The strongest trail from a node to each that it depends on, strongest first.

    The batch has one member and no open rows. `marginals` are given the `observed` nodes.
    """
    children: dict[int, list[int]] = defaultdict(list)
    for child, parents in enumerate(batch.parents):
        for parent in parents:
            children[parent].append(child)
    opened = set(batch.ancestry(observed))
    blocking = {node for node in observed if node in batch.known}

    def moves(node: int, from_parent: bool) -> Iterator[tuple[float, Trail, bool]]:
        if not from_parent or node in opened:
            for parent in batch.parents[node]:
                if parent not in blocking:
                    yield _influence(batch, parent, node), (parent,), False
        spread = 1.0
        if not from_parent and node != start and node in marginals:
            spread = 2 * (1 - float(np.square(marginals[node]).sum()))
        for child in children[node]:
            if child not in blocking:
                yield min(spread, 1) * _influence(batch, node, child), (child,), True
                continue
            for other in set(batch.parents[child]) - blocking - {node}:
                yield (
                    min(spread, 1) * _interaction(batch, node, other, child),
                    (child, other),
                    False,
                )

    queue: list[tuple[float, int, Trail, bool]] = [(-1.0, 1, (start,), False)]
    settled: set[tuple[int, bool]] = set()
    while queue:
        strength, _, trail, from_parent = heapq.heappop(queue)
        if (trail[-1], from_parent) in settled:
            continue
        if (trail[-1], not from_parent) not in settled:
            yield trail
        settled.add((trail[-1], from_parent))
        for factor, steps, down in moves(trail[-1], from_parent):
            if factor > 0 and steps[-1] not in trail and (steps[-1], down) not in settled:
                heapq.heappush(queue, (strength * factor, len(trail), trail + steps, down))


def _influence(batch: NetworkBatch, parent: int, child: int) -> float:
    """The most by which the parent can change one of the child's probabilities."""
    return min(float(np.ptp(batch.tables[child], axis=batch.parents[child].index(parent)).max()), 1)


def _interaction(batch: NetworkBatch, one: int, other: int, child: int) -> float:
    """The strongest association that the child's observed value makes between two parents."""
    axes = [batch.parents[child].index(parent) for parent in (one, other)]
    table = np.moveaxis(batch.tables[child][..., batch.known[child][0], 0], axes, [0, 1])
    alike, unlike = table[1:, 1:] * table[:-1, :-1], table[1:, :-1] * table[:-1, 1:]
    return float((abs(alike - unlike) / (alike + unlike).clip(1e-300)).max(initial=0).round(9))
