"""The nodes of a Bayesian network as it is built, with all their tables in one flat array."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from attrs import frozen

from ruledsl.arrays.ragged import Ragged, joined
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.bayes.exact.elimination import TooWide

NODE_COST = 200  # the table entries that take as long as handling one more node does


@frozen(eq=False, repr=False)
class NodeArrays:
    """A node's table is [*parents, value], flattened. Parents come before their children."""

    size: Ids
    parents: Ragged
    lower: Ragged
    upper: Floats
    known: Ids
    """The value that each node is observed to have, or -1."""
    finding: Ids
    """For a node with soft evidence, the root that holds its distribution, and otherwise -1."""
    selector: Mask
    """The nodes that only choose how the open rows of a chain are filled."""


class NodeList:
    """Nodes, added in bulk or one at a time. Past `limit` entries, adding raises TooWide."""

    def __init__(self, limit: int) -> None:
        self.limit, self.cells = limit, 0
        self.size: list[int] = []
        self.selectors: list[int] = []
        self._columns: list[tuple[Ids, Ids, Ids, Floats, Floats]] = []
        self._known: list[tuple[Ids, Ids]] = []
        self._findings: list[tuple[Ids, Ids]] = []

    def reserve(self, cells: float) -> None:
        """Raises TooWide unless there is room for this many more entries."""
        if self.cells + cells > self.limit:
            raise TooWide(int(self.cells + cells))

    def extend(
        self, sizes: Ids, parents: Ragged, entries: Ids, lower: Floats, upper: Floats
    ) -> Ids:
        """Adds nodes whose tables have these numbers of `entries`, and returns their numbers."""
        self.cells += len(lower)
        self._columns.append((parents.sizes, parents.items, entries, lower, upper))
        self.size += sizes.tolist()
        return np.arange(len(self.size) - len(sizes), len(self.size))

    def add(self, parents: Sequence[int], lower: Floats, upper: Floats | None = None) -> int:
        self.reserve(lower.size + NODE_COST)
        self.cells += lower.size + NODE_COST
        counts, flat = np.array([len(parents), lower.size]), lower.ravel()
        ends = flat, flat if upper is None else upper.ravel()
        self._columns.append((counts[:1], np.array(parents, np.intp), counts[1:], *ends))
        self.size.append(lower.shape[-1])
        return len(self.size) - 1

    def shape(self, parents: Sequence[int], values: int = 1) -> tuple[int, ...]:
        """The parents' sizes, if there is room for a table with that many values."""
        shape = tuple(self.size[parent] for parent in parents)
        self.reserve(math.prod(shape) * values)
        return shape

    def observe(self, nodes: Ids | int, codes: Ids | int) -> None:
        nodes = np.atleast_1d(nodes)
        self._known.append((nodes, np.broadcast_to(codes, len(nodes))))

    def fit(self, nodes: Ids | int, roots: Ids | int) -> None:
        """Makes each root's table the distribution that its node must get."""
        self._findings.append((np.atleast_1d(nodes), np.atleast_1d(roots)))

    def arrays(self) -> NodeArrays:
        counts, parents, entries, lower, upper = (
            joined(column[place] for column in self._columns) for place in range(5)
        )
        known, finding = np.full((2, len(self.size)), -1)
        for target, pairs in ((known, self._known), (finding, self._findings)):
            for nodes, values in pairs:
                target[nodes] = values
        selector = np.zeros(len(self.size), np.bool_)
        selector[self.selectors] = True
        structure = np.array(self.size, np.intp), Ragged.sized(counts, parents)
        return NodeArrays(*structure, Ragged.sized(entries, lower), upper, known, finding, selector)
