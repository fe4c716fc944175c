"""The least fixed point of a cycle of causes, as nodes of a network without cycles.

Gaussian elimination suits a long, thin cycle. A short, dense one is summed over its subsets.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ruledsl.arrays.types import Floats
from ruledsl.belief.bayes.construction.gates import (
    Cause,
    Event,
    any_succeeds,
    gate,
    nodes_of,
    truth_table,
    unhindered,
)
from ruledsl.belief.bayes.exact.nodes import NodeList

Equations = Mapping[int, Sequence[Cause]]
"""The causes of each member of a cycle."""
Terms = dict[frozenset[int], Event]
"""A member is true if, for one of its terms, the event holds and so do those other members."""


def least_fixed_point(nodes: NodeList, causes: Equations) -> dict[int, int]:
    """A node for each member."""
    if is_dense(causes):
        outer = nodes_of(
            event for its_causes in causes.values() for c in its_causes for event in c.events
        )
        if 3 ** len(causes) * math.prod(nodes.size[node] for node in outer) <= nodes.limit:
            return _by_subsets(nodes, causes, outer)
    return _by_elimination(nodes, causes)


def is_dense(causes: Equations) -> bool:
    """Whether the treewidth w is above 2. The tables of elimination grow as 2^(w²)."""
    neighbours: dict[int, set[int]] = {member: set() for member in causes}
    for member, its_causes in causes.items():
        for linked in ({member, *cause.members} for cause in its_causes):
            for one in linked:
                neighbours[one] |= linked - {one}
    pending = list(neighbours)
    while pending:
        if (member := pending.pop()) in neighbours and len(neighbours[member]) <= 2:
            around = neighbours.pop(member)
            for other in around:
                neighbours[other] = (neighbours[other] | around) - {member, other}
            pending += around
    return bool(neighbours)


def _by_subsets(nodes: NodeList, causes: Equations, outer: list[int]) -> dict[int, int]:
    """The members' joint distribution for each combination of `outer` nodes, by the chain rule."""
    shape, bit = nodes.shape(outer), {member: 1 << place for place, member in enumerate(causes)}
    subsets = np.arange(1 << len(causes))
    missed = np.ones((len(causes), len(subsets), math.prod(shape)))
    for row, its_causes in zip(missed, causes.values(), strict=True):
        free = np.ones(row.shape[1])
        for cause in its_causes:
            holding = np.broadcast_to(truth_table(cause.events, outer), shape).ravel()
            needed = sum(map(bit.__getitem__, cause.members))
            if cause.inhibits:
                free *= 1 - cause.chance * holding
            else:
                row[subsets & needed == needed] *= 1 - cause.chance * holding
        row[:] = 1 - free + free * row
    joint, added = _fixed_points(missed).T, list[int]()
    for place in range(len(causes)):
        # Member i is bit i, so the last axis is the first member's. Code 0 is true.
        table = joint.reshape(len(joint), -1, *[2] * (place + 1)).sum(axis=1)
        table = table.transpose(0, *range(place + 1, 0, -1))[
            (..., *[slice(None, None, -1)] * (place + 1))
        ]
        total = table.sum(axis=-1, keepdims=True)
        table = np.divide(table, total, out=np.full(table.shape, 0.5), where=total > 0)
        added.append(nodes.add([*outer, *added], table.reshape(*shape, *table.shape[1:])))
    return dict(zip(causes, added, strict=True))


def _fixed_points(missed: Floats) -> Floats:
    """The probability [subset, case] that exactly a subset is true, in time 3^n.

    `missed[member, subset, case]` is the chance that the subset does not cause the member. A subset
    is the fixed point if it causes all of itself and misses the rest. It causes all of itself
    unless a smaller subset is the fixed point within it.
    """
    count, size, cases = missed.shape
    inside = (np.arange(size) >> np.arange(count)[:, None]) & 1 == 1
    stalled, joint = np.zeros((2, size, cases))
    reachable = np.zeros((size, cases), np.bool_)
    reachable[0] = True
    for layer in range(count + 1):
        subsets = (inside.sum(axis=0) == layer).nonzero()[0]
        subsets = subsets[reachable[subsets].any(axis=1)]
        others = (~inside[:, subsets]).T.nonzero()[1].reshape(len(subsets), count - layer)
        weights = ((1 - stalled[subsets]).clip(0) * reachable[subsets])[None]
        supersets = subsets[None]
        for member in others.T:
            chance = missed[member, subsets]
            np.logical_or.at(reachable, subsets | 1 << member, reachable[subsets] & (chance < 1))
            weights = np.concatenate((weights, weights * chance))
            supersets = np.concatenate((supersets, supersets | 1 << member))
        joint[subsets] = weights[-1]
        cells = supersets[1:, :, None] * cases + np.arange(cases)
        stalled += np.bincount(cells.ravel(), weights[1:].ravel(), stalled.size).reshape(size, -1)
    return joint


def _by_elimination(nodes: NodeList, causes: Equations) -> dict[int, int]:
    """Gaussian elimination of the members' Boolean equations, and back substitution.

    A term that needs the member itself is dropped, since nothing causes itself (Bekić's theorem).
    """
    terms = {member: _terms(nodes, member, equation) for member, equation in causes.items()}
    readers: dict[int, set[int]] = defaultdict(set)
    for member, equation in terms.items():
        for read in frozenset().union(*equation):
            readers[read].add(member)

    def cost(member: int) -> tuple[int, int]:
        return len(readers[member]) * len(terms[member]), member

    queue, solved = sorted(map(cost, terms)), {}
    while queue:
        _, member = entry = heapq.heappop(queue)
        if member not in terms or entry != cost(member):
            continue
        solved[member] = equation = terms.pop(member)
        needed = frozenset().union(*equation)
        for reader in sorted(readers[member] & terms.keys()):
            _substitute(nodes, reader, terms[reader], member, equation)
        for read in needed:
            readers[read] = (readers[read] | readers[member]) - {member, read}
        for other in (needed | readers[member]) & terms.keys():
            heapq.heappush(queue, cost(other))

    node_of: dict[int, int] = {}
    for member, equation in reversed(solved.items()):
        ways = [
            Cause(1, [event, *(Event.true(node_of[read]) for read in members)])
            for members, event in equation.items()
        ]
        node_of[member] = any_succeeds(nodes, ways).node
    return node_of


def _terms(nodes: NodeList, member: int, causes: Sequence[Cause]) -> Terms:
    free, alike = unhindered(nodes, causes), defaultdict(list)
    for cause in causes:
        if not cause.inhibits and member not in cause.members:
            alike[cause.members].append(Cause(cause.chance, [*cause.events, *free]))
    return {members: any_succeeds(nodes, grouped) for members, grouped in alike.items()}


def _substitute(nodes: NodeList, reader: int, terms: Terms, member: int, equation: Terms) -> None:
    for members in [members for members in terms if member in members]:
        event = terms.pop(members)
        for further, other in equation.items():
            if reader not in (needed := (members - {member}) | further):
                terms[needed] = gate(nodes, terms.get(needed), [event, other])
