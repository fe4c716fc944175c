"""Graph matching by graduated assignment (Gold and Rangarajan), improved by pairwise exchanges."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from ruledsl.arrays.types import Floats, Ids

Hyperedge = tuple[int, tuple[int, ...]]
"""A labelled hyperedge: the code of a predicate, and its objects."""
EditCost = Callable[[Hyperedge, bool], float]
"""The cost of a fact's being added (True) or removed (False)."""

_SCHEDULE = np.geomspace(0.7, 12, 12).tolist()  # inverse temperatures
_SINKHORN_STEPS = 4
_JITTER = 1e-3  # breaks symmetries
_MIN_EXPONENT = -200  # keeps every column's sum above 0
_MIN_GAIN = 1e-9  # less than this is rounding error


def edits(
    ours: frozenset[Hyperedge], theirs: frozenset[Hyperedge], match: list[int]
) -> Iterator[tuple[Hyperedge, bool]]:
    """What is added and removed if their object `o` is our `match[o]`."""
    renamed = {(kind, tuple([match[o] for o in objects])) for kind, objects in theirs}
    return ((fact, fact in renamed) for fact in sorted(renamed ^ ours))


def graduated_assignment(
    ours: frozenset[Hyperedge], theirs: frozenset[Hyperedge], match: list[int], cost: EditCost
) -> list[int]:
    """For each of their objects, the one of ours that makes the frames differ least."""
    from scipy.optimize import linear_sum_assignment

    if (size := len(match)) < 2:
        return match
    pairs = list(_compatibilities(ours, theirs, size, cost))
    jitter = _JITTER * np.random.default_rng(0).random(size * size)
    soft = np.full(size * size, 1 / size)
    for beta in _SCHEDULE:
        gains = jitter.copy()
        for cells, weights in pairs:
            shares = soft[cells]
            for place, cell in enumerate(cells):
                others = np.delete(shares, place, axis=0).prod(axis=0) if len(cells) > 1 else 1
                gains += np.bincount(cell, weights * others, size * size)
        table = gains.reshape(size, size)
        table = np.exp((beta * (table - table.max(axis=1, keepdims=True))).clip(_MIN_EXPONENT))
        for _ in range(_SINKHORN_STEPS):
            table /= table.sum(axis=0)
            table /= table.sum(axis=1, keepdims=True)
        soft = table.ravel()
    best = linear_sum_assignment(gains.reshape(size, size), maximize=True)[1]
    return exchange_pairs(ours, theirs, best.tolist(), cost)


def _compatibilities(
    ours: frozenset[Hyperedge], theirs: frozenset[Hyperedge], size: int, cost: EditCost
) -> Iterator[tuple[Ids, Floats]]:
    """By arity, for each two facts of one predicate: the cells that match them, and the saving."""
    kinds: dict[int, tuple[list[Hyperedge], list[Hyperedge]]] = defaultdict(lambda: ([], []))
    for side, facts in enumerate((ours, theirs)):
        for fact in sorted(facts):
            kinds[len(fact[1])][side].append(fact)
    for arity, (left, right) in kinds.items():
        if arity and left and right:
            mine, yours = (np.array([(k, *objects) for k, objects in s]).T for s in (left, right))
            a, b = np.nonzero(mine[0][:, None] == yours[0])
            savings = np.array([cost(fact, False) + cost(fact, True) for fact in left])
            yield yours[1:, b] * size + mine[1:, a], savings[a]


def exchange_pairs(
    ours: frozenset[Hyperedge], theirs: frozenset[Hyperedge], match: list[int], cost: EditCost
) -> list[int]:
    """Exchanges the partners of two objects, one of them changed, while that lowers the cost."""
    touching: dict[int, set[Hyperedge]] = defaultdict(set)
    for fact in theirs:
        for number in fact[1]:
            touching[number].add(fact)

    def cost_of(facts: set[Hyperedge]) -> float:
        renamed = ((kind, tuple([match[o] for o in objects])) for kind, objects in facts)
        return sum(-cost(f, False) if f in ours else cost(f, True) for f in renamed)

    match, improved = list(match), True
    while improved:
        improved = False
        changed = {o for (_, objects), _ in edits(ours, theirs, match) for o in objects}
        for a, b in product(
            [o for o in range(len(match)) if match[o] in changed], range(len(match))
        ):
            facts = touching[a] | touching[b]
            before = cost_of(facts)
            match[a], match[b] = match[b], match[a]
            if cost_of(facts) < before - _MIN_GAIN:
                improved = True
            else:
                match[a], match[b] = match[b], match[a]
    return match
