"""Discrete Bayesian networks: with names for export, and as bare tables for inference."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from attrs import field, frozen

from ruledsl.arrays.digraph import reachable
from ruledsl.arrays.types import Floats, Ids
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom


@frozen(eq=False, repr=False)
class ChanceNode:
    """`table` has an axis for each parent, in order, and a last one for `values`.

    The value None stands for all the values that no statement names.
    """

    atom: Atom
    values: tuple[Constant | None, ...]
    parents: tuple[int, ...]
    table: Floats


@frozen(eq=False, repr=False)
class Network:
    """Variables refer to each other by position. Parents come before their children."""

    variables: tuple[ChanceNode, ...]


@frozen(eq=False, repr=False)
class NetworkBatch:
    """Networks of one shape, each with its evidence. Parents come before their children.

    A table is [*parents, value, member], and its last axis has length 1 if all members share it.
    """

    parents: Sequence[tuple[int, ...]]
    tables: Sequence[Floats]
    count: int = 1
    known: Mapping[int, Ids] = field(factory=dict)
    """Hard evidence: each member's value of a node, or UNKNOWN."""
    findings: Mapping[int, int] = field(factory=dict)
    """Soft evidence: for a node, the root whose table is the distribution that it must get."""
    widths: Mapping[int, Floats] = field(factory=dict)
    """For a table with open rows, how far each entry may be raised."""
    selectors: frozenset[int] = frozenset()
    """The nodes through which a variable's open rows see its parents, where it is a chain."""

    def size(self, node: int) -> int:
        return int(self.tables[node].shape[-2])

    def ancestry(self, nodes: Iterable[int]) -> list[int]:
        """These nodes and their ancestors, parents first."""
        return sorted(reachable(nodes, self.parents.__getitem__))

    def take(self, members: Ids) -> NetworkBatch:
        def taken(table: Floats) -> Floats:
            return table if table.shape[-1] == 1 else table[..., members]

        return NetworkBatch(
            self.parents,
            list(map(taken, self.tables)),
            len(members),
            {node: codes[members] for node, codes in self.known.items()},
            self.findings,
            {node: taken(widths) for node, widths in self.widths.items()},
            self.selectors,
        )

    def filled(self, tables: Mapping[int, Floats]) -> NetworkBatch:
        """The batch with these tables in place of its open ones."""
        filled = [tables.get(node, table) for node, table in enumerate(self.tables)]
        return NetworkBatch(self.parents, filled, self.count, self.known, self.findings)
