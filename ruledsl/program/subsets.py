"""Finds which sets lie inside which others, without comparing all pairs."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence, Set

FEW = 24  # up to this many sets, trying each pair is quicker than building an index

_Trie = tuple[list[int], dict[int, "_Trie"]]


def subset_pairs(
    inner: Sequence[Set[Hashable]], outer: Sequence[Set[Hashable]]
) -> Iterator[tuple[int, int]]:
    """Each `(i, j)` for which `inner[i] <= outer[j]`."""
    if len(inner) <= FEW:
        yield from (
            (i, j) for j, big in enumerate(outer) for i, small in enumerate(inner) if small <= big
        )
        return
    numbers: dict[Hashable, int] = {}
    root: _Trie = ([], {})
    for i, small in enumerate(inner):
        node = root
        for number in sorted(numbers.setdefault(member, len(numbers)) for member in small):
            node = node[1].get(number) or node[1].setdefault(number, ([], {}))
        node[0].append(i)
    for j, big in enumerate(outer):
        present = {numbers[member] for member in big if member in numbers}
        found, pending = [], [root]
        while pending:
            ending, branches = pending.pop()
            found += ending
            if branches:
                pending += (branches[number] for number in branches.keys() & present)
        yield from ((i, j) for i in sorted(found))
