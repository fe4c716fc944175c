"""The joint tables of dependent diagrams, by Shannon expansion of all the groups at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.keys import distinct_rows, expand_ranges
from ruledsl.arrays.ragged import Grouping, joined, sums
from ruledsl.arrays.types import Floats, Ids
from ruledsl.dynamics.exact.mdd import Diagrams, members
from ruledsl.match.constants import FALSE_ID, TRUE_ID

_SPARE_CELLS = 4_000_000  # shared among the groups; so many take negligible time
_CELLS_A_NODE = 100  # array cells that cost as much as one node
_GROWTH = 64  # the factor by which one step may enlarge a group that is a table already
_FLOOR = 1e-300  # keeps a state that is possible from rounding to 0


class GroupTable(NamedTuple):
    """A group's joint states, with a column for each of its diagrams."""

    columns: Ids
    """The diagrams' places among the roots."""
    values: Ids | None
    """None if there are too many states."""
    probabilities: Floats
    newest: int
    """The last choice that it depends on."""


class Tabulation:
    def __init__(self, diagrams: Diagrams, roots: Ids, observed: int, thorough: bool) -> None:
        """The last `observed` roots are truths that are known to hold.

        Unless `thorough`, a group is given up once its table would cost more than its diagrams.
        """
        self._roots, self._first_observed = roots, len(roots) - observed
        self._limit = diagrams.limits.states
        nodes = diagrams.reachable(roots.tolist())
        choices = np.array(diagrams.choices, np.intp)
        sizes = np.array(list(map(len, diagrams.probabilities)), np.intp)
        labels = diagrams.components(nodes)
        self._groups = Grouping(labels[choices[~roots]], len(sizes))
        self._flatten(diagrams, nodes, choices, sizes)

        used = choices[~np.array(nodes, np.intp)]
        self._newest, largest = np.zeros((2, len(sizes)), np.intp)
        np.maximum.at(self._newest, labels[used], used)
        np.maximum.at(largest, labels[used], sizes[used])
        filled = self._groups.filled
        cells = _SPARE_CELLS // max(len(filled), 1) + _GROWTH * largest[filled] * self._groups.sizes
        cells += _CELLS_A_NODE * np.bincount(labels[used], minlength=len(sizes))[filled]
        self._cells = np.where(
            thorough, diagrams.limits.cells, cells.clip(0, diagrams.limits.cells)
        )

    def _flatten(self, diagrams: Diagrams, nodes: Sequence[int], choices: Ids, sizes: Ids) -> None:
        """Stores the nodes in arrays that a diagram indexes: nodes from the end, leaves at 0."""
        numbers = np.array(nodes, np.intp)
        self._sizes, self._starts = sizes, sizes.cumsum() - sizes
        self._probabilities = np.concatenate([np.empty(0), *diagrams.probabilities])
        self._by_rank = np.argsort(np.array(diagrams.levels, np.int64))
        self._ranks = np.full(len(choices) + 1, len(sizes), np.int32)
        self._ranks[numbers] = np.argsort(self._by_rank)[choices[~numbers]]

        routes: dict[tuple[int, ...], int] = {}
        edges = [diagrams.edges[~node] for node in nodes]
        masks = (tuple([mask for _, mask in outgoing]) for outgoing in edges)
        route = np.array([routes.setdefault(outgoing, len(routes)) for outgoing in masks], np.intp)
        taken = list(map(_edge_taken, routes))
        lengths, counts = (np.array(list(map(len, x)), np.intp) for x in (taken, edges))
        self._taken = joined(taken)
        self._children = np.array([child for outgoing in edges for child, _ in outgoing], np.int32)
        self._route, self._edge = np.zeros((2, len(choices) + 1), np.intp)
        self._route[numbers] = (lengths.cumsum() - lengths)[route]
        self._edge[numbers] = counts.cumsum() - counts

    def tables(self) -> list[GroupTable]:
        """A table for each group, in the order of their first roots."""
        widths = self._groups.sizes
        batches = Grouping(np.frexp(widths - 1)[1], 0)  # similar widths share one padded matrix
        tables = [table for _, batch in batches for table in self._batch(batch, widths[batch])]
        return sorted(tables, key=lambda table: table.columns[0])

    def _batch(self, groups: Ids, widths: Ids) -> Iterator[GroupTable]:
        owner, place = expand_ranges(np.zeros_like(widths), widths)
        columns = np.full((len(groups), widths.max()), -1)
        columns[owner, place] = self._groups.members[self._groups.starts[groups][owner] + place]
        rows = np.where(columns >= 0, self._roots[columns], TRUE_ID).astype(np.int32)
        most = np.maximum(self._cells[groups] // widths, 2)
        owner, rows, weights = self._enumerate(rows, columns >= self._first_observed, most)
        weights = np.maximum(weights / np.bincount(owner, weights)[owner], _FLOOR)
        order = owner.argsort(kind="stable")
        rows, weights = rows[order], weights[order]
        ends = np.bincount(owner, minlength=len(groups)).cumsum().tolist()
        newest = self._newest[self._groups.filled[groups]].tolist()
        for k, (start, end, width) in enumerate(
            zip([0, *ends], ends, widths.tolist(), strict=False)
        ):
            values = rows[start:end, :width] if end > start else None
            yield GroupTable(columns[k, :width], values, weights[start:end], newest[k])

    def _enumerate(self, rows: Ids, observed: Ids, most: Ids) -> tuple[Ids, Ids, Floats]:
        """Each row branches on its first choice, and equal rows merge, until all are leaves."""
        count = len(rows)
        owner: Ids = np.arange(count)
        weights: Floats = np.ones(count)
        while True:
            ranks = self._ranks[np.minimum(rows, 0)]
            tops = ranks.min(axis=1)
            unfinished = tops < len(self._sizes)
            choice = self._by_rank[np.where(unfinished, tops, 0)]
            sizes = np.where(unfinished, self._sizes[choice], 1)
            fitting = np.bincount(owner, sizes, count) <= most
            fitting &= np.bincount(owner, minlength=count) <= self._limit
            parent, alternative = expand_ranges(np.zeros_like(sizes), sizes * fitting[owner])
            if not unfinished[parent].any():
                return owner[parent], rows[parent], weights[parent]
            probability = self._probabilities[self._starts[choice[parent]] + alternative]
            weights = weights[parent] * np.where(unfinished[parent], probability, 1)
            row, column = ((ranks == tops[:, None]) & unfinished[:, None])[parent].nonzero()
            owner, rows = owner[parent], rows[parent]
            nodes = rows[row, column]
            edge = self._edge[nodes] + self._taken[self._route[nodes] + alternative[row]]
            rows[row, column] = self._children[edge]
            if observed.any():
                possible = ~((rows == FALSE_ID) & observed[owner]).any(axis=1)
                owner, rows, weights = owner[possible], rows[possible], weights[possible]
            first, labels = distinct_rows(np.column_stack([owner.astype(np.int32), rows]))
            owner, rows, weights = owner[first], rows[first], sums(labels, weights)


def _edge_taken(masks: Sequence[int]) -> Ids:
    """The edge that each alternative takes."""
    size = max(masks).bit_length()
    taken = np.zeros(size, np.int32)
    for edge, mask in enumerate(masks[1:], 1):
        taken[members(mask, size)] = edge
    return taken
