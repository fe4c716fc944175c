"""Noisy-OR as a circuit of small gates (parent divorcing)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.types import Floats, Mask
from ruledsl.belief.bayes.exact.nodes import NodeList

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
    success = gate(nodes, None, [], float(leak)) if leak or not chained else None
    for cause in chained:
        success = gate(nodes, success, cause.events, cause.chance)
    assert success
    return success


def noisy_or_node(nodes: NodeList, causes: Sequence[Cause]) -> int:
    caused = any_succeeds(nodes, [cause for cause in causes if not cause.inhibits])
    free = unhindered(nodes, causes)
    return gate(nodes, None, [caused, *free]).node if free else caused.node


def unhindered(nodes: NodeList, causes: Sequence[Cause]) -> list[Event]:
    """That no inhibitor succeeds, if there are any."""
    inhibitors = [cause for cause in causes if cause.inhibits]
    return [any_succeeds(nodes, inhibitors).negated()] if inhibitors else []
