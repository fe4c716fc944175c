"""Noisy-OR as a circuit of small gates (parent divorcing), and its least fixed point in cycles."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.types import Floats, Mask
from ruledsl.belief.bayes.nodes import NodeList

MOST_INPUTS = 3


class Event(NamedTuple):
    """That a node has one of the values marked in `truth`."""

    node: int
    truth: Mask

    @classmethod
    def true(cls, node: int) -> Event:
        return cls(node, np.array([True, False]))

    def negated(self) -> Event:
        return Event(self.node, ~self.truth)


class Cause(NamedTuple):
    """A `chance`, if the events hold and so do these `members` of its cycle."""

    chance: float
    events: Sequence[Event]
    inhibits: bool = False
    members: frozenset[int] = frozenset()


def truth_table(events: Iterable[Event], parents: Sequence[int]) -> Mask:
    """Whether all the events hold, with an axis for each parent, of length 1 if it is not read."""
    table = np.ones([1] * len(parents), np.bool_)
    for node, truth in events:
        table = table & truth.reshape([-1 if parent == node else 1 for parent in parents])
    return table


def nodes_of(events: Iterable[Event]) -> list[int]:
    return sorted({event.node for event in events})


def narrowed(nodes: NodeList, events: Sequence[Event], most: int = MOST_INPUTS) -> Sequence[Event]:
    """The same conjunction over at most that many nodes, by a chain of AND gates."""
    if len(nodes_of(events)) <= most:
        return events
    return [reduce(lambda both, event: gate(nodes, None, [both, event]), events)]


def gate(
    nodes: NodeList, earlier: Event | None, events: Sequence[Event], chance: float = 1
) -> Event:
    """That the `earlier` event holds, or else all the `events` do and a chance succeeds."""
    events = narrowed(nodes, events)
    parents = nodes_of([*events, earlier] if earlier else events)
    true: Floats = np.broadcast_to(truth_table(events, parents) * chance, nodes.shape(parents))
    if earlier:
        true = np.where(truth_table([earlier], parents), 1, true)
    return Event.true(nodes.add(parents, np.stack([true, 1.0 - true], axis=-1)))


def any_succeeds(nodes: NodeList, causes: Sequence[Cause]) -> Event:
    """The causes that need no event share the first gate."""
    leak = 1 - np.prod([1 - cause.chance for cause in causes if not cause.events])
    chained = [cause for cause in causes if cause.events]
    found = gate(nodes, None, [], float(leak)) if leak or not chained else None
    for cause in chained:
        found = gate(nodes, found, cause.events, cause.chance)
    assert found
    return found


def noisy_or_node(nodes: NodeList, causes: Sequence[Cause]) -> int:
    caused = any_succeeds(nodes, [cause for cause in causes if not cause.inhibits])
    unhindered = _unhindered(nodes, causes)
    return gate(nodes, None, [caused, *unhindered]).node if unhindered else caused.node


def _unhindered(nodes: NodeList, causes: Sequence[Cause]) -> list[Event]:
    inhibitors = [cause for cause in causes if cause.inhibits]
    return [any_succeeds(nodes, inhibitors).negated()] if inhibitors else []


def least_fixed_point(nodes: NodeList, causes: Mapping[int, Sequence[Cause]]) -> dict[int, int]:
    """A node for each member of a cycle, by Gaussian elimination of their Boolean equations.

    A member is true if, for one of its terms, the term's event holds and so do its members. A term
    that needs the member itself is dropped, since nothing causes itself (Bekić's theorem).
    """
    terms = {member: _terms(nodes, member, own) for member, own in causes.items()}
    readers: dict[int, set[int]] = defaultdict(set)
    for member, own in terms.items():
        for read in frozenset().union(*own):
            readers[read].add(member)

    def cost(member: int) -> tuple[int, int]:
        return len(readers[member]) * len(terms[member]), member

    queue, solved = sorted(map(cost, terms)), {}
    while queue:
        _, member = entry = heapq.heappop(queue)
        if member not in terms or entry != cost(member):
            continue
        solved[member] = own = terms.pop(member)
        needed = frozenset().union(*own)
        for reader in sorted(readers[member] & terms.keys()):
            _substitute(nodes, reader, terms[reader], member, own)
        for read in needed:
            readers[read] = (readers[read] | readers[member]) - {member, read}
        for other in (needed | readers[member]) & terms.keys():
            heapq.heappush(queue, cost(other))

    found: dict[int, int] = {}
    for member, own in reversed(solved.items()):
        ways = [
            Cause(1, [event, *(Event.true(found[read]) for read in members)])
            for members, event in own.items()
        ]
        found[member] = any_succeeds(nodes, ways).node
    return found


Terms = dict[frozenset[int], Event]


def _terms(nodes: NodeList, member: int, causes: Sequence[Cause]) -> Terms:
    unhindered, alike = _unhindered(nodes, causes), defaultdict(list)
    for cause in causes:
        if not cause.inhibits and member not in cause.members:
            alike[cause.members].append(Cause(cause.chance, [*cause.events, *unhindered]))
    return {members: any_succeeds(nodes, own) for members, own in alike.items()}


def _substitute(nodes: NodeList, reader: int, terms: Terms, member: int, equation: Terms) -> None:
    for members in [members for members in terms if member in members]:
        event = terms.pop(members)
        for further, other in equation.items():
            if reader not in (needed := (members - {member}) | further):
                terms[needed] = gate(nodes, terms.get(needed), [event, other])
