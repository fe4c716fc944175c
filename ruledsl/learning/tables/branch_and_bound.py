"""The exact best rules by J-measure: branch and bound, one length of rule after another.

The search sees the table through counts alone, so it is the same wherever the rows are.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import combinations, islice, repeat
from typing import NamedTuple

import numpy as np
from attrs import define, field, frozen
from numpy.typing import NDArray

from ruledsl.data.j_measure import j_measure
from ruledsl.learning.progress import Progress
from ruledsl.learning.tables.bitsets import Ints, Question

Floats = NDArray[np.float64]

_DIGITS = 12  # J is rounded, so that ties do not hang on the last bits of a logarithm
_SLACK = 0.5 * 10.0**-_DIGITS
_FIRST_BATCH = 1 << 11
_LARGEST_BATCH = 1 << 16
_WEIGHED_PER_NODE = 100  # the budget bounds memory too
_HASTE = 10  # after a cut nothing can be proved, so longer rules get this much less of the budget


@frozen(eq=False)
class Space:
    """The rules to choose from. Items are indices of bitsets, those for conditions first."""

    rows: int
    columns: Ints
    """For each condition, like the next two."""
    slots: Ints
    """A rule has at most one condition of a slot."""
    counts: Ints
    sides: Ints
    """For each conclusion, like the next three: its item, and that of its column being known."""
    head_columns: Ints
    concluded: Ints
    known: Ints


class Found(NamedTuple):
    """Rules sort best first: by J, then the shorter, then by conclusion and conditions."""

    minus_j: float
    length: int
    head: int
    body: tuple[int, ...]
    hits: int
    misses: int


class _Nodes(NamedTuple):
    """Rules of one length. A longer one is a node with the last condition of a later sibling."""

    head: Ints
    body: Ints
    parent: Ints
    hits: Ints
    misses: Ints
    removed: Ints
    """The parent's misses that the last condition removes. It removes no more from a sibling."""
    j: Floats
    best: Floats
    """The highest J of this rule and those that it was made from."""
    reach: Floats
    """A bound on the J of the rules made from it."""

    def take(self, rows: Ints) -> _Nodes:
        return _Nodes._make([array.take(rows, axis=0) for array in self])


@define
class Search:
    space: Space
    tally: Callable[[Question], Ints]
    top: int
    max_conditions: int
    keep_redundant: bool
    budget: int
    """The most rules of one length to weigh."""
    progress: Progress
    found: list[Found] = field(factory=list)
    cuts: set[int] = field(factory=set)
    """The lengths at which rules that might have been among the best were passed over."""

    def run(self) -> list[Found]:
        space = self.space
        heads, items = np.arange(len(space.sides)), np.arange(len(space.columns))
        hits, misses = space.concluded, space.known - space.concluded
        reach = self._j(heads, hits, 0)
        nothing = np.empty((len(heads), 0), np.int64)
        roots = _Nodes(heads, nothing, heads, hits, misses, misses, reach, 0 * reach, reach)
        # Bounds for each condition alone, whatever the conclusion.
        removed, zero = space.rows - space.counts, np.zeros(len(items))
        singles = _Nodes(items, items[:, None], items, space.counts, items, removed, *[zero] * 3)
        nodes = self._extend(roots, singles, 0 * heads, np.full(len(heads), len(items)))
        while nodes is not None:
            nodes = nodes.take(np.lexsort((-nodes.j, nodes.parent)))
            later = np.arange(1, len(nodes.head) + 1)
            ends = np.searchsorted(nodes.parent, nodes.parent, "right")
            nodes = self._extend(nodes, nodes, later, ends - later)
        return self.found

    def floor(self, length: int) -> float:
        """The least J with which a rule of this length may still be among the best."""
        if len(self.found) < self.top:
            return _SLACK
        last = self.found[-1]
        return -last.minus_j + (_SLACK if last.length < length else -_SLACK)

    def _j(self, heads: Ints, hits: Ints, misses: Ints | int) -> Floats:
        return j_measure(hits, hits + misses, self.space.concluded[heads], self.space.known[heads])

    def _extend(self, stems: _Nodes, others: _Nodes, starts: Ints, sizes: Ints) -> _Nodes | None:
        """Weighs each stem with its range of `others`, and gives the nodes to go on with."""
        length = stems.body.shape[1] + 1
        shorter = {} if self.keep_redundant else {rule[2:4]: rule.minus_j for rule in self.found}
        kept: list[_Nodes] = []
        most, least = max(2, self.budget // _WEIGHED_PER_NODE), -np.inf
        for batch in self._batches(stems, sizes, length):
            repeats = sizes[batch]
            stem = np.repeat(batch, repeats)
            other = np.arange(len(stem)) + np.repeat(
                starts[batch] - repeats.cumsum() + repeats, repeats
            )
            nodes = self._weigh(stems, others, stem, other)
            self._admit(nodes, shorter)
            if length == self.max_conditions:
                continue
            kept.append(self._promising(nodes, least))
            if sum(len(part.head) for part in kept) > most * 5 // 4:
                nodes = self._promising(_joined(kept), least)
                if len(nodes.head) > most:
                    self.cuts.add(length + 1)
                    nodes = nodes.take(np.argsort(-nodes.j, kind="stable")[: most // 2])
                    least = nodes.j[-1]
                kept = [nodes]
        return self._promising(_joined(kept), least) if kept else None

    def _batches(self, stems: _Nodes, sizes: Ints, length: int) -> Iterator[Ints]:
        """The stems that still promise: the best few first, so that the floor rises early."""
        order = np.argsort(-stems.j, kind="stable")
        order = order[sizes[order] > 0]
        totals = np.cumsum(sizes[order])
        start, size = 0, _FIRST_BATCH
        left = self.budget // _HASTE if self.cuts else self.budget
        while start < len(order):
            stop = int(totals.searchsorted(totals[start] + size, "right"))
            batch = order[start:stop]
            batch = batch[stems.reach[batch] >= self.floor(length)]
            if len(batch):
                if left <= 0:
                    self.cuts.add(length)
                    return
                yield batch
                left -= int(sizes[batch].sum())
            start, size = stop, min(4 * size, _LARGEST_BATCH)
            self.progress(f"rules of length {length}", start, len(order))

    def _weigh(self, stems: _Nodes, others: _Nodes, stem: Ints, other: Ints) -> _Nodes:
        """Counts those pairs that their bounds do not rule out."""
        space, length = self.space, stems.body.shape[1] + 1
        more = self.max_conditions - length
        head, item = stems.head[stem], others.body[:, -1][other]
        fewest = 0 if more else np.maximum(stems.misses[stem] - others.removed[other], 0)
        bound = self._j(head, np.minimum(stems.hits[stem], others.hits[other]), fewest)
        hopeful = bound >= self.floor(length)
        if length == 1:
            hopeful &= space.columns[item] != space.head_columns[head]
        else:
            hopeful &= space.slots[item] != space.slots[stems.body[:, -1][stem]]
        best = np.maximum(stems.best[stem], others.best[other])
        if not self.keep_redundant:
            hopeful &= bound > best
        rows = hopeful.nonzero()[0]
        stem, head, item, best = stem[rows], head[rows], item[rows], best[rows]

        firsts, sizes = _runs(stem)
        question = Question(stems.body[stem[firsts]], space.sides[head[firsts]], sizes, item)
        hits, covered = self.tally(question) if len(item) else (item, item)
        misses = covered - hits
        reach = j = self._j(head, hits, misses)
        removed = stems.misses[stem] - misses
        if more and len(item):
            most = np.repeat(np.maximum.reduceat(removed, firsts), sizes)
            reach = self._j(head, hits, np.maximum(misses - more * most, 0))
        body = np.concatenate((stems.body.take(stem, axis=0), item[:, None]), axis=1)
        return _Nodes(head, body, stem, hits, misses, removed, j, np.maximum(best, j), reach)

    def _promising(self, nodes: _Nodes, least: float) -> _Nodes:
        alive = (nodes.reach >= self.floor(nodes.body.shape[1] + 1)) & (nodes.j > least)
        if not self.keep_redundant:
            alive &= (nodes.reach > nodes.best) & (nodes.removed > 0)
        return nodes.take(alive.nonzero()[0])

    def _admit(self, nodes: _Nodes, shorter: dict[tuple[int, tuple[int, ...]], float]) -> None:
        """Adds the nodes that are among the best so far.

        A shorter rule that makes one of them redundant ranks above it, so is in `shorter`.
        """
        length = nodes.body.shape[1]
        floor = self.floor(length)
        rows = (
            nodes.j >= (floor if self.keep_redundant else np.maximum(floor, nodes.best))
        ).nonzero()[0]
        if not len(rows):
            return
        minus_j, bodies = -nodes.j[rows].round(_DIGITS), np.sort(nodes.body[rows], axis=1)
        order = np.lexsort((*bodies.T[::-1], nodes.head[rows], minus_j))

        def ranked() -> Iterator[Found]:
            for start in range(0, len(order), self.top):
                chunk = order[start : start + self.top]
                heads, hits, misses = (
                    a[rows[chunk]].tolist() for a in (nodes.head, nodes.hits, nodes.misses)
                )
                ranks = (
                    minus_j[chunk].tolist(),
                    repeat(length),
                    heads,
                    map(tuple, bodies[chunk].tolist()),
                )
                yield from map(Found, *ranks, hits, misses)

        def redundant(rule: Found) -> bool:
            subsets = (part for size in range(1, length) for part in combinations(rule.body, size))
            return any(shorter.get((rule.head, part), 0) <= rule.minus_j for part in subsets)

        fresh = (rule for rule in ranked() if not redundant(rule)) if shorter else ranked()
        self.found = sorted([*self.found, *islice(fresh, self.top)])[: self.top]


def _joined(parts: list[_Nodes]) -> _Nodes:
    return _Nodes(*map(np.concatenate, zip(*parts, strict=True)))


def _runs(labels: Ints) -> tuple[Ints, Ints]:
    """Where each run of equal labels starts, and its length."""
    changes = np.ones(len(labels) + 1, np.bool_)
    changes[1:-1] = labels[1:] != labels[:-1]
    edges = changes.nonzero()[0]
    return edges[:-1], edges[1:] - edges[:-1]
