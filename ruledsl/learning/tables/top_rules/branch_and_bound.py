"""Level-wise branch and bound for the exact top K rules by J-measure.

As in Apriori and Eclat, two sibling rules are joined to make one that is a condition longer. A rule
is pruned when no specialisation of it can beat the K-th best so far. The search sees the table only
through support counts, so it is the same in memory, on disk and on a cluster.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from attrs import define

from ruledsl.arrays.keys import expand_ranges, run_starts
from ruledsl.arrays.types import Floats, Ids
from ruledsl.learning.tables.counting import Conjunctions
from ruledsl.learning.tables.top_rules.ranking import RankedRule, Rules, TopKSearch

_FIRST_BATCH = 1 << 11
_LARGEST_BATCH = 1 << 16
_CANDIDATES_PER_NODE = 100  # so that the budget also bounds the nodes held in memory
_BUDGET_DIVISOR = 10  # a truncated search is no longer exact, so longer rules get less time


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


@define(kw_only=True)
class BranchAndBound(TopKSearch):
    count: Callable[[Conjunctions], Ids]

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
            later = np.arange(1, len(nodes.head) + 1)
            sizes = np.searchsorted(nodes.parent, nodes.parent, "right") - later
            nodes = self._extend(nodes, nodes, later, sizes)
        return self.ranking

    def _extend(self, parents: _Nodes, siblings: _Nodes, starts: Ids, sizes: Ids) -> _Nodes | None:
        """Joins each parent with its range of siblings, and returns the next level, if any."""
        length, shorter = parents.body.shape[1] + 1, self._shorter()
        frontier: list[_Nodes] = []
        most, least = max(2, self.budget // _CANDIDATES_PER_NODE), -np.inf
        for batch in self._batches(parents, sizes, length):
            within, sibling = expand_ranges(starts[batch], sizes[batch])
            nodes = self._evaluate(parents, siblings, batch[within], sibling)
            rules = Rules(nodes.head, nodes.body, nodes.hits, nodes.misses, nodes.j)
            self._admit(rules, shorter, nodes.best)
            if length == self.max_conditions:
                continue
            frontier.append(self._promising(nodes, least))
            if sum(len(part.head) for part in frontier) > most * 5 // 4:
                self._prune(frontier, least)
                if len(j := np.concatenate([part.j for part in frontier])) > most:
                    self.truncated.add(length + 1)
                    least = np.partition(j, most // 2)[most // 2]
                    self._prune(frontier, least)
        self._prune(frontier, least)
        return _joined(frontier) if frontier else None

    def _prune(self, frontier: list[_Nodes], least: float) -> None:
        for place, part in enumerate(frontier):
            frontier[place] = self._promising(part, least)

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
        integers = [head, body, parent, hits, misses, removed]
        if more and max(space.rows, len(parents.head)) < 2**31:  # these may join the frontier
            integers = [array.astype(np.int32) for array in integers]
        return _Nodes._make([*integers, j, np.maximum(best, j), upper_bound])

    def _promising(self, nodes: _Nodes, least: float) -> _Nodes:
        """The nodes with J over `least` whose specialisations may enter the top K."""
        alive = (nodes.upper_bound >= self.min_j(nodes.body.shape[1] + 1)) & (nodes.j > least)
        if not self.keep_redundant:
            alive &= (nodes.upper_bound > nodes.best) & (nodes.removed > 0)
        return nodes if alive.all() else nodes.take(alive.nonzero()[0])


def _joined(parts: list[_Nodes]) -> _Nodes:
    """Siblings together, the best first. It empties `parts` as it goes, to hold only one copy."""
    fields = dict(zip(_Nodes._fields, zip(*parts, strict=True), strict=True))
    parts.clear()
    order = np.lexsort((-np.concatenate(fields["j"]), np.concatenate(fields["parent"])))
    return _Nodes._make(np.concatenate(fields.pop(name)).take(order, 0) for name in _Nodes._fields)
