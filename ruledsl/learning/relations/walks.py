"""Walks over distinct nodes: depth-first between given ends, or sampled uniformly by unranking."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from ruledsl.arrays.tiered import TieredRunner
from ruledsl.arrays.types import Ids, Mask
from ruledsl.learning.relations.clauses import Groundings
from ruledsl.learning.relations.graph import FactGraph

_WORK = 50  # steps that a search may take for each walk that it has room for
_GOLDEN = 0.6180339887498949


class WalkFinder:
    """Finds at most `room` walks at a time, so that a hub cannot fill the memory."""

    def __init__(self, graph: FactGraph, room: int) -> None:
        self.graph, self.room = graph, room
        self._run = TieredRunner()
        self._walks = np.empty((room, 5), np.int32)
        self._marks = np.zeros(graph.size, np.bool_)

    def between(self, steps: Sequence[int], ends: Ids) -> Groundings | None:
        """The walks for each column of `ends`: a first node, and perhaps a last.

        It is None if they are too many.
        """
        closed = len(ends) == 2
        lists = [self.graph.adjacency(label) for label in (*steps, *steps, *steps)[:3]]
        lists.append(self.graph.adjacency(steps[-1] ^ 1))
        count = self._run(
            ends.shape[1] * 10 * len(steps),
            _search,
            tuple(one.starts for one in lists),
            tuple(one.items for one in lists),
            len(steps) - closed,
            closed,
            ends[0],
            ends[-1],
            self._marks,
            self._walks,
            _WORK * self.room,
        )
        if count < 0:
            return None
        walks = self._walks[:count].T
        nodes = walks[1 : len(steps) + 2].copy()
        if closed:
            nodes[-1] = ends[1][walks[0]]
        return Groundings(nodes, walks[0].copy())

    def sample(self, steps: Sequence[int], count: int, starts: Mask | None = None) -> Groundings:
        """All the walks if they are no more than `count`, and otherwise about that many."""
        lists = [self.graph.adjacency(label) for label in steps]
        # Walks are numbered in order. `before[k][e]` of them, from step k on, precede edge e.
        before: list[Ids] = [np.arange(len(lists[-1].items) + 1)]
        for one, following in zip(lists[-2::-1], lists[:0:-1], strict=True):
            later = before[0]
            ways = later[following.starts[one.items + 1]] - later[following.starts[one.items]]
            before.insert(0, np.append(0, ways.cumsum()))
        if starts is not None:
            before[0] = np.append(0, (np.diff(before[0]) * starts[lists[0].owners]).cumsum())
        ranks, weight = spread(int(before[0][-1]), count)
        nodes = np.empty((len(steps) + 1, len(ranks)), np.int32)
        for place, (one, preceding) in enumerate(zip(lists, before, strict=True)):
            if place:
                ranks = ranks + preceding[one.starts[nodes[place]]]
            last = place == len(steps) - 1 and place > 0
            edges = ranks if last else preceding.searchsorted(ranks, "right") - 1
            if not place:
                nodes[0] = one.owners[edges]
            nodes[place + 1] = one.items[edges]
            ranks = ranks - preceding[edges]
        return Groundings(nodes, ranks, weight).where(all_distinct(nodes))


def spread(total: int, count: int) -> tuple[Ids, float]:
    """A stratified sample of the numbers under `total`, and how many each stands for."""
    if total <= count:
        return np.arange(total), 1.0
    strata = np.arange(count)
    starts = (strata * (total / count)).astype(np.int64)
    widths = np.diff(starts, append=total)
    return starts + (strata * _GOLDEN % 1 * widths).astype(np.int64), total / count


def all_distinct(nodes: Sequence[Ids] | Ids) -> Mask:
    distinct = np.ones(len(nodes[0]), np.bool_)
    for one, other in combinations(nodes, 2):
        distinct &= one != other
    return distinct


def _search(
    starts: Any,
    items: Any,
    depth: int,
    closed: bool,
    firsts: Any,
    lasts: Any,
    marks: Any,
    walks: Any,
    work: int,
) -> int:
    """Writes (example, nodes) rows for walks of `depth` steps. Returns their count, or -1.

    A `closed` walk must be one step from its last node, whose predecessors are in list 3.
    """
    count = 0
    starts_a, starts_b, starts_c, starts_back = starts
    items_a, items_b, items_c, items_back = items
    for example in range(len(firsts)):
        x, y = firsts[example], lasts[example]
        if closed:
            if starts_back[y] == starts_back[y + 1] or starts_a[x] == starts_a[x + 1]:
                continue
            for edge in range(starts_back[y], starts_back[y + 1]):
                marks[items_back[edge]] = True
        # A level past the depth runs once, and stays at the same node.
        for i in range(starts_a[x], starts_a[x + 1] if depth > 0 else starts_a[x] + 1):
            a = items_a[i] if depth > 0 else x
            if depth > 0 and a in (x, y):
                continue
            for j in range(starts_b[a], starts_b[a + 1] if depth > 1 else starts_b[a] + 1):
                b = items_b[j] if depth > 1 else a
                work -= 1
                if (closed and not marks[b]) or (depth > 1 and b in (x, y, a)):
                    continue
                for k in range(starts_c[b], starts_c[b + 1] if depth > 2 else starts_c[b] + 1):
                    c = items_c[k] if depth > 2 else b
                    if depth > 2 and c in (x, a, b):
                        continue
                    if count == len(walks):
                        work = -1
                        break
                    walks[count, 0], walks[count, 1], walks[count, 2] = example, x, a
                    walks[count, 3], walks[count, 4] = b, c
                    count += 1
            if work < 0:
                break
        if closed:
            for edge in range(starts_back[y], starts_back[y + 1]):
                marks[items_back[edge]] = False
        if work < 0:
            return -1
    return count
