"""Level-wise branch and bound for the exact top K rules by J-measure.

As in Apriori and Eclat, two sibling rules are joined to make one that is a condition longer. A rule
is pruned when no specialisation of it can beat the K-th best so far. The search sees the table only
through support counts, so it is the same in memory, on disk and on a cluster.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import combinations, islice, repeat
from typing import NamedTuple

import numpy as np
from attrs import define, field, frozen

from ruledsl.arrays.keys import expand_ranges, run_starts
from ruledsl.arrays.types import Floats, Ids
from ruledsl.data.j_measure import j_measure
from ruledsl.learning.progress import Progress
from ruledsl.learning.tables.counting import Conjunctions

_DIGITS = 12  # J is rounded, so that ties do not depend on floating-point error
_SLACK = 0.5 * 10.0**-_DIGITS
_FIRST_BATCH = 1 << 11
_LARGEST_BATCH = 1 << 16
_CANDIDATES_PER_NODE = 100  # so that the budget also bounds the nodes held in memory
_BUDGET_DIVISOR = 10  # a truncated search is no longer exact, so longer rules get less time


@frozen(eq=False)
class RuleLattice:
    """The conditions and conclusions (heads) to choose from. Condition `i` has bitset `i`."""

    rows: int
    columns: Ids
    """For each condition, its column."""
    slots: Ids
    """For each condition, its slot. A rule has at most one condition from a slot."""
    counts: Ids
    """For each condition, the number of rows in which it holds."""
    masks: Ids
    """For each conclusion, the bitsets of the rows where it holds and where its column is known."""
    head_columns: Ids
    concluded: Ids
    """For each conclusion, the number of rows in which it holds."""
    known: Ids
    """For each conclusion, the number of rows in which its column is known."""


class RankedRule(NamedTuple):
    """Rules sort best first: by J, then the shorter, then by conclusion and conditions."""

    minus_j: float
    length: int
    head: int
    body: tuple[int, ...]
    hits: int
    misses: int


class _Nodes(NamedTuple):
    """Search nodes as parallel arrays: rules of one length. Siblings share a parent."""

    head: Ids
    body: Ids
    parent: Ids
    hits: Ids
    misses: Ids
    removed: Ids
    """How many of the parent's misses the last condition removes: a bound for any sibling too."""
    j: Floats
    best: Floats
    """The highest J of this rule and the shorter rules that it was joined from."""
    upper_bound: Floats
    """An upper bound on the J of its specialisations."""

    def take(self, rows: Ids) -> _Nodes:
        return _Nodes._make([array.take(rows, axis=0) for array in self])


@define
class BranchAndBound:
    space: RuleLattice
    count: Callable[[Conjunctions], Ids]
    top: int
    max_conditions: int
    keep_redundant: bool
    budget: int
    """The most rules of one length to evaluate."""
    progress: Progress
    ranking: list[RankedRule] = field(factory=list)
    """The top K so far."""
    truncated: set[int] = field(factory=set)
    """The rule lengths at which the budget ran out, so that the result may not be exact."""

    def run(self) -> list[RankedRule]:
        space = self.space
        heads, items = np.arange(len(space.masks)), np.arange(len(space.columns))
        hits, misses = space.concluded, space.known - space.concluded
        upper_bound = self._j(heads, hits, 0)
        nothing = np.empty((len(heads), 0), np.int64)
        roots = _Nodes(
            heads, nothing, heads, hits, misses, misses, upper_bound, 0 * upper_bound, upper_bound
        )
        # Bounds for each condition alone, whatever the conclusion.
        removed, zero = space.rows - space.counts, np.zeros(len(items))
        singles = _Nodes(items, items[:, None], items, space.counts, items, removed, *[zero] * 3)
        nodes = self._extend(roots, singles, 0 * heads, np.full(len(heads), len(items)))
        while nodes is not None:
            nodes = nodes.take(np.lexsort((-nodes.j, nodes.parent)))
            later = np.arange(1, len(nodes.head) + 1)
            ends = np.searchsorted(nodes.parent, nodes.parent, "right")
            nodes = self._extend(nodes, nodes, later, ends - later)
        return self.ranking

    def min_j(self, length: int) -> float:
        """The least J with which a rule of this length may still enter the top K."""
        if len(self.ranking) < self.top:
            return _SLACK
        last = self.ranking[-1]
        return -last.minus_j + (_SLACK if last.length < length else -_SLACK)

    def _j(self, heads: Ids, hits: Ids, misses: Ids | int) -> Floats:
        return j_measure(hits, hits + misses, self.space.concluded[heads], self.space.known[heads])

    def _extend(self, parents: _Nodes, siblings: _Nodes, starts: Ids, sizes: Ids) -> _Nodes | None:
        """Joins each parent with its range of siblings, and returns the next level, if any."""
        length = parents.body.shape[1] + 1
        shorter = {} if self.keep_redundant else {rule[2:4]: rule.minus_j for rule in self.ranking}
        frontier: list[_Nodes] = []
        most, least = max(2, self.budget // _CANDIDATES_PER_NODE), -np.inf
        for batch in self._batches(parents, sizes, length):
            within, sibling = expand_ranges(starts[batch], sizes[batch])
            nodes = self._evaluate(parents, siblings, batch[within], sibling)
            self._admit(nodes, shorter)
            if length == self.max_conditions:
                continue
            frontier.append(self._promising(nodes, least))
            if sum(len(part.head) for part in frontier) > most * 5 // 4:
                nodes = self._promising(_joined(frontier), least)
                if len(nodes.head) > most:
                    self.truncated.add(length + 1)
                    nodes = nodes.take(np.argsort(-nodes.j, kind="stable")[: most // 2])
                    least = nodes.j[-1]
                frontier = [nodes]
        return self._promising(_joined(frontier), least) if frontier else None

    def _batches(self, parents: _Nodes, sizes: Ids, length: int) -> Iterator[Ids]:
        """The unpruned parents in growing batches, best first, so that `min_j` rises early."""
        order = np.argsort(-parents.j, kind="stable")
        order = order[sizes[order] > 0]
        totals = np.cumsum(sizes[order])
        start, size = 0, _FIRST_BATCH
        left = self.budget // _BUDGET_DIVISOR if self.truncated else self.budget
        while start < len(order):
            stop = int(totals.searchsorted(totals[start] + size, "right"))
            batch = order[start:stop]
            batch = batch[parents.upper_bound[batch] >= self.min_j(length)]
            if len(batch):
                if left <= 0:
                    self.truncated.add(length)
                    return
                yield batch
                left -= int(sizes[batch].sum())
            start, size = stop, min(4 * size, _LARGEST_BATCH)
            self.progress(f"rules of length {length}", start, len(order))

    def _evaluate(self, parents: _Nodes, siblings: _Nodes, parent: Ids, sibling: Ids) -> _Nodes:
        """Counts the joined rules that their upper bounds do not rule out."""
        space, length = self.space, parents.body.shape[1] + 1
        more = self.max_conditions - length
        head, item = parents.head[parent], siblings.body[:, -1][sibling]
        fewest = 0 if more else np.maximum(parents.misses[parent] - siblings.removed[sibling], 0)
        bound = self._j(head, np.minimum(parents.hits[parent], siblings.hits[sibling]), fewest)
        viable = bound >= self.min_j(length)
        if length == 1:
            viable &= space.columns[item] != space.head_columns[head]
        else:
            viable &= space.slots[item] != space.slots[parents.body[:, -1][parent]]
        best = np.maximum(parents.best[parent], siblings.best[sibling])
        if not self.keep_redundant:
            viable &= bound > best
        rows = viable.nonzero()[0]
        parent, head, item, best = parent[rows], head[rows], item[rows], best[rows]

        firsts = run_starts(parent).nonzero()[0]
        sizes = np.append(firsts[1:], len(parent)) - firsts
        conjunctions = Conjunctions(
            parents.body[parent[firsts]], space.masks[head[firsts]], sizes, item
        )
        hits, covered = self.count(conjunctions) if len(item) else (item, item)
        misses = covered - hits
        upper_bound = j = self._j(head, hits, misses)
        removed = parents.misses[parent] - misses
        if more and len(item):
            most = np.repeat(np.maximum.reduceat(removed, firsts), sizes)
            upper_bound = self._j(head, hits, np.maximum(misses - more * most, 0))
        body = np.concatenate((parents.body.take(parent, axis=0), item[:, None]), axis=1)
        return _Nodes(
            head, body, parent, hits, misses, removed, j, np.maximum(best, j), upper_bound
        )

    def _promising(self, nodes: _Nodes, least: float) -> _Nodes:
        """The nodes with J over `least` whose specialisations may enter the top K."""
        alive = (nodes.upper_bound >= self.min_j(nodes.body.shape[1] + 1)) & (nodes.j > least)
        if not self.keep_redundant:
            alive &= (nodes.upper_bound > nodes.best) & (nodes.removed > 0)
        return nodes.take(alive.nonzero()[0])

    def _admit(self, nodes: _Nodes, shorter: dict[tuple[int, tuple[int, ...]], float]) -> None:
        """Merges the nodes into the top K.

        A rule is redundant if a subset of its conditions has at least its J. That shorter rule
        ranks above it, so it is enough to look in `shorter`, the top K of the earlier levels.
        """
        length = nodes.body.shape[1]
        min_j = self.min_j(length)
        least = min_j if self.keep_redundant else np.maximum(min_j, nodes.best)
        rows = (nodes.j >= least).nonzero()[0]
        if len(rows) > self.top and not shorter:  # none is redundant, so only the best can enter
            j = nodes.j[rows]
            rows = rows[j >= np.partition(j, -self.top)[-self.top] - 2 * _SLACK]
        if not len(rows):
            return
        minus_j, bodies = -nodes.j[rows].round(_DIGITS), np.sort(nodes.body[rows], axis=1)
        order = np.lexsort((*bodies.T[::-1], nodes.head[rows], minus_j))

        def ranked() -> Iterator[RankedRule]:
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
                yield from map(RankedRule, *ranks, hits, misses)

        def redundant(rule: RankedRule) -> bool:
            subsets = (part for size in range(1, length) for part in combinations(rule.body, size))
            return any(shorter.get((rule.head, part), 0) <= rule.minus_j for part in subsets)

        fresh = (rule for rule in ranked() if not redundant(rule)) if shorter else ranked()
        self.ranking = sorted([*self.ranking, *islice(fresh, self.top)])[: self.top]


def _joined(parts: list[_Nodes]) -> _Nodes:
    return _Nodes(*map(np.concatenate, zip(*parts, strict=True)))
