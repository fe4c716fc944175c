"""Set containment join with a set-trie: which sets lie inside which others."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from itertools import accumulate
from math import inf
from types import MappingProxyType

FEW = 24  # up to this many sets, trying each pair is quicker than building an index

Range = tuple[float, float]
EVERYTHING: Range = (-inf, inf)


class _TrieNode:
    """A node of a trie of sets. Those that end here are in the order of their ranges."""

    __slots__ = ("branches", "ending", "families", "reach")

    def __init__(self) -> None:
        self.branches: dict[int, _TrieNode] = {}
        self.families: dict[int, _TrieNode] = {}
        self.ending: list[int] = []
        self.reach: list[float] = []

    def enclosing(self, low: float, high: float, ranges: Sequence[Range]) -> Iterator[int]:
        """The sets that end here and whose ranges hold this one."""
        self.reach = self.reach or list(accumulate((ranges[i][1] for i in self.ending), max))
        place = bisect_right(self.ending, low, key=lambda i: ranges[i][0])
        while place and self.reach[place := place - 1] >= high:
            if ranges[self.ending[place]][1] >= high:
                yield self.ending[place]


def subset_pairs(
    inner: Sequence[Set[Hashable]],
    outer: Sequence[Set[Hashable]],
    ranges: Sequence[Range] = (),
    family: Mapping[int, int] = MappingProxyType({}),
) -> Iterator[tuple[int, int]]:
    """Each `(i, j)` for which `inner[i] <= outer[j]` and, if given, range i holds range j.

    Pairs within one `family` are left out.
    """
    if len(inner) <= FEW and not ranges and not family:
        for j, big in enumerate(outer):
            yield from ((i, j) for i, small in enumerate(inner) if small <= big)
        return
    numbers: dict[Hashable, int] = {}
    root = _TrieNode()
    for i in sorted(range(len(inner)), key=ranges.__getitem__ if ranges else None):
        node = root
        for number in sorted(numbers.setdefault(member, len(numbers)) for member in inner[i]):
            node = node.branches.get(number) or node.branches.setdefault(number, _TrieNode())
        if i in family:
            node = node.families.setdefault(family[i], _TrieNode())
        node.ending.append(i)
    for j, big in enumerate(outer):
        present = {numbers[member] for member in big if member in numbers}
        subsets, pending = list[int](), [root]
        while pending:
            node = pending.pop()
            subsets += node.enclosing(*ranges[j], ranges) if ranges and node.ending else node.ending
            if node.families:
                pending += (
                    child for label, child in node.families.items() if label != family.get(j)
                )
            if branches := node.branches:
                pending += (branches[number] for number in branches.keys() & present)
        yield from ((i, j) for i in sorted(subsets))
