"""The pairing of two frames' objects under which the frames differ least."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from ruledsl.arrays.types import Ids
from ruledsl.learning.traces.bits import Floats

Fact = tuple[int, tuple[int, ...]]
"""A kind of atom, and its objects."""
Cost = Callable[[Fact, bool], float]
"""Of a fact's being added, or removed."""

_SHARPNESS = np.geomspace(0.7, 12, 12).tolist()


def changes(
    ours: frozenset[Fact], theirs: frozenset[Fact], match: list[int]
) -> Iterator[tuple[Fact, bool]]:
    """What is added and removed if their object `o` is our `match[o]`."""
    renamed = {(kind, tuple([match[o] for o in objects])) for kind, objects in theirs}
    return ((fact, fact in renamed) for fact in sorted(renamed ^ ours))


def closest(ours: frozenset[Fact], theirs: frozenset[Fact], size: int, cost: Cost) -> list[int]:
    """Gold and Rangarajan's graduated assignment: a soft pairing that hardens as it agrees."""
    from scipy.optimize import linear_sum_assignment

    if size < 2:
        return list(range(size))
    pairs = list(_comparable(ours, theirs, size, cost))
    nudge = 1e-3 * np.random.default_rng(0).random(size * size)  # breaks symmetries
    soft = np.full(size * size, 1 / size)
    for sharpness in _SHARPNESS:
        gains = nudge.copy()
        for cells, weights in pairs:
            shares = soft[cells]
            for place, own in enumerate(cells):
                others = np.delete(shares, place, axis=0).prod(axis=0) if len(cells) > 1 else 1
                gains += np.bincount(own, weights * others, size * size)
        table = gains.reshape(size, size)
        table = np.exp((sharpness * (table - table.max(axis=1, keepdims=True))).clip(-200))
        for _ in range(4):
            table /= table.sum(axis=0)
            table /= table.sum(axis=1, keepdims=True)
        soft = table.ravel()
    match = linear_sum_assignment(gains.reshape(size, size), maximize=True)[1]
    return polished(ours, theirs, match.tolist(), cost)


def _comparable(
    ours: frozenset[Fact], theirs: frozenset[Fact], size: int, cost: Cost
) -> Iterator[tuple[Ids, Floats]]:
    """By arity, for each pair of like facts: the pairings that it takes, and what they save."""
    kinds: dict[int, tuple[list[Fact], list[Fact]]] = defaultdict(lambda: ([], []))
    for side, facts in enumerate((ours, theirs)):
        for fact in sorted(facts):
            kinds[len(fact[1])][side].append(fact)
    for arity, (own, other) in kinds.items():
        if arity and own and other:
            mine, yours = (np.array([(k, *objects) for k, objects in s]).T for s in (own, other))
            a, b = np.nonzero(mine[0][:, None] == yours[0])
            savings = np.array([cost(fact, False) + cost(fact, True) for fact in own])
            yield yours[1:, b] * size + mine[1:, a], savings[a]


def polished(
    ours: frozenset[Fact], theirs: frozenset[Fact], match: list[int], cost: Cost
) -> list[int]:
    """Exchanges the partners of two objects, one of them changed, while that lowers the cost."""
    touching: dict[int, set[Fact]] = defaultdict(set)
    for fact in theirs:
        for own in fact[1]:
            touching[own].add(fact)

    def price(facts: set[Fact]) -> float:
        renamed = ((kind, tuple([match[o] for o in objects])) for kind, objects in facts)
        return sum(-cost(f, False) if f in ours else cost(f, True) for f in renamed)

    match, improved = list(match), True
    while improved:
        improved = False
        changed = {o for (_, objects), _ in changes(ours, theirs, match) for o in objects}
        for a, b in product(
            [o for o in range(len(match)) if match[o] in changed], range(len(match))
        ):
            facts = touching[a] | touching[b]
            before = price(facts)
            match[a], match[b] = match[b], match[a]
            if price(facts) < before - 1e-9:
                improved = True
            else:
                match[a], match[b] = match[b], match[a]
    return match
