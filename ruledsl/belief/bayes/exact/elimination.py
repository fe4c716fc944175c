"""Variable elimination on a bucket tree: all the wanted marginals of many rows in two passes.

The upward pass adds logarithms, so that no length of chain or number of findings underflows. It
leaves each variable's probabilities given its neighbours, which the downward pass multiplies.
A factor with negative entries has complex logarithms, whose imaginary parts count the minus signs.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from attrs import frozen

from ruledsl.arrays.types import Floats

FactorScope = tuple[int, ...]
Sizes = Mapping[int, int]
Neighbours = dict[int, set[int]]

MOST_NEIGHBOURS = 40  # past this no table fits in memory, so scoring is wasted
SMALL_ORDER = 100_000  # cells that take less time to sum than a better order takes to find


class Factor(NamedTuple):
    """`logs` has an axis for each variable of `scope`, and a last one for rows (or of length 1)."""

    scope: FactorScope
    logs: Floats


@frozen
class EliminationOrder:
    """For each variable, in the order of elimination, the variables of the table summed over it."""

    sizes: Sizes
    tables: Mapping[int, FactorScope]
    cells: int
    """The entries of all these tables, for one row."""


class TooWide(Exception):
    """No order was found within the limit. `cells` is the count at which the search stopped."""

    def __init__(self, cells: int) -> None:
        self.cells = cells


def elimination_order(
    sizes: Sizes, scopes: Collection[FactorScope], limit: int, last: Container[int] = ()
) -> EliminationOrder:
    """The cheaper of the greedy min-weight and min-fill orders, with some variables `last`."""
    best = _greedy(sizes, scopes, limit, _min_weight, last)
    if best.cells > SMALL_ORDER:
        best = min(
            best, _greedy(sizes, scopes, limit, _min_fill, last), key=lambda order: order.cells
        )
    if best.cells > limit:
        raise TooWide(best.cells)
    rank = {variable: place for place, variable in enumerate(best.tables)}
    tables = {v: tuple(sorted(scope, key=rank.__getitem__)) for v, scope in best.tables.items()}
    return EliminationOrder(sizes, tables, best.cells)


def _min_weight(variable: int, neighbours: Neighbours, sizes: Sizes) -> tuple[float, ...]:
    return (sizes[variable] * math.prod(sizes[other] for other in neighbours[variable]),)


def _min_fill(variable: int, neighbours: Neighbours, sizes: Sizes) -> tuple[float, ...]:
    around = neighbours[variable]
    links = (sum(len(around - neighbours[other]) for other in around) - len(around)) // 2
    return links, *_min_weight(variable, neighbours, sizes)


def _greedy(
    sizes: Sizes,
    scopes: Iterable[FactorScope],
    limit: int,
    score: Callable[[int, Neighbours, Sizes], tuple[float, ...]],
    last: Container[int],
) -> EliminationOrder:
    neighbours: Neighbours = {variable: set() for variable in sizes}
    for scope in scopes:
        for a, b in combinations(scope, 2):
            neighbours[a].add(b)
            neighbours[b].add(a)

    def entry(variable: int) -> tuple[tuple[float, ...], int]:
        count = len(neighbours[variable])
        cost = (math.inf, count) if count > MOST_NEIGHBOURS else score(variable, neighbours, sizes)
        return (variable in last, *cost), variable

    latest = {variable: entry(variable) for variable in sizes}
    queue = sorted(latest.values())
    tables, cells = {}, 0
    while latest and cells <= limit:
        _, variable = popped = heapq.heappop(queue)
        if latest.get(variable) != popped:
            continue
        del latest[variable]
        around = neighbours.pop(variable)
        tables[variable] = (variable, *around)
        cells += math.prod(sizes[member] for member in tables[variable])
        for other in around if cells <= limit else ():
            neighbours[other] |= around
            neighbours[other] -= {variable, other}
        for other in around if cells <= limit else ():
            latest[other] = entry(other)
            heapq.heappush(queue, latest[other])
    return EliminationOrder(sizes, tables, cells)


def marginals(
    order: EliminationOrder, factors: Iterable[Factor], wanted: Collection[FactorScope]
) -> tuple[Floats, dict[FactorScope, Floats]]:
    """The logarithm of each row's total weight, and each wanted marginal as [*values, rows].

    A wanted scope must lie within one of those that the order was made for.
    """
    rank = {variable: place for place, variable in enumerate(order.tables)}
    readers: dict[int, list[FactorScope]] = defaultdict(list)
    for scope in wanted:
        readers[min(scope, key=rank.__getitem__)].append(scope)
    needed, waiting = set(readers), Counter[int]()
    for variable, scope in order.tables.items():
        if variable in needed:
            needed.update(scope[1:2])
            waiting.update(scope[1:2])
    total, joints = _sum_out(order, rank, factors, needed)
    answers = {}
    for variable in list(reversed(joints)):
        bucket, rest = order.tables[variable], order.tables[variable][1:]
        if rest:
            joints[variable] = joints[variable] * _keep(
                joints[rest[0]], order.tables[rest[0]], rest
            )
            waiting[rest[0]] -= 1
        for scope in readers.get(variable, ()):
            kept = [member for member in bucket if member in scope]
            marginal = _keep(joints[variable], bucket, scope)
            answers[scope] = marginal.transpose(*map(kept.index, scope), -1)
        for finished in (member for member in bucket[:2] if not waiting[member]):
            del joints[finished]
    return total.real, {scope: answers[scope] for scope in wanted}


def log_maximum(
    order: EliminationOrder, factors: Iterable[Factor], maximised: Container[int]
) -> Floats:
    """Each row's log-weight, with these variables maximised out and the others summed out."""
    rank = {variable: place for place, variable in enumerate(order.tables)}
    return _sum_out(order, rank, factors, (), maximised)[0]


def _sum_out(
    order: EliminationOrder,
    rank: Mapping[int, int],
    factors: Iterable[Factor],
    needed: Collection[int],
    maximised: Container[int] = (),
) -> tuple[Floats, dict[int, Floats]]:
    buckets: dict[int | None, list[Factor]] = defaultdict(list)
    for scope, logs in factors:
        axes = sorted(range(len(scope)), key=lambda axis: rank[scope[axis]])
        ordered = Factor(tuple(scope[axis] for axis in axes), logs.transpose(*axes, -1))
        buckets[ordered.scope[0] if scope else None].append(ordered)

    conditionals = {}
    for variable, scope in order.tables.items():
        logs = product(buckets.pop(variable), scope, order.sizes)
        if variable in maximised:
            buckets[scope[1] if scope[1:] else None].append(Factor(scope[1:], logs.max(axis=0)))
            continue
        peak = np.maximum(logs.real.max(axis=0), np.finfo(float).min)  # so that 0 / 0 is 0
        weights = logs.real - peak
        np.exp(weights, out=weights)
        if signed := logs.dtype.kind == "c":
            weights *= 1 - 2 * (logs.imag.astype(np.int8) & 1)
        mass = weights.sum(axis=0)
        message = Factor(scope[1:], logarithms(mass, signed) + peak)
        buckets[scope[1] if scope[1:] else None].append(message)
        if variable in needed:
            conditionals[variable] = np.divide(weights, mass + (mass == 0), out=weights)
    return product(buckets[None], (), order.sizes), conditionals


def logarithms(table: Floats, signed: bool = True) -> Floats:
    """Unless `signed`, the table is known to have no negative entry."""
    with np.errstate(divide="ignore"):
        if not signed or table.min() >= 0:
            return np.log(table)
        logs = np.empty(table.shape, complex)
        logs.real, logs.imag = np.log(abs(table)), table < 0
    return logs


def product(factors: Sequence[Factor], scope: FactorScope, sizes: Sizes) -> Floats:
    logs = np.zeros(1)
    for factor in sorted(factors, key=lambda factor: factor.logs.size):
        shape = [sizes[variable] if variable in factor.scope else 1 for variable in scope]
        logs = np.add(logs, factor.logs.reshape(*shape, -1), order="C")
    return logs


def _keep(table: Floats, scope: FactorScope, kept: FactorScope) -> Floats:
    summed = tuple(axis for axis, variable in enumerate(scope) if variable not in kept)
    return table.sum(axis=summed) if summed else table
