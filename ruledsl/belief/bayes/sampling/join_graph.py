"""Iterative join-graph propagation as an importance function (Gogate and Dechter, 2005).

It is variable elimination in which a bucket that is too large is split into mini-buckets, which
exchange messages as in loopy belief propagation. Drawing back through the buckets gives worlds that
have seen all the evidence. Where nothing is split, they come from the posterior itself.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from attrs import define, field

from ruledsl.arrays.types import Floats, Ids
from ruledsl.belief.bayes.exact.elimination import (
    Factor,
    FactorScope,
    elimination_order,
    logarithms,
    product,
)
from ruledsl.belief.bayes.exact.nodes import NodeArrays

_ALL_CELLS = 1 << 23  # divided by the number of nodes, the cells of the largest mini-bucket
_FEWEST_CELLS, _MOST_CELLS = 1 << 8, 1 << 18
_NO_LIMIT, _LEAST = 1 << 9999, np.finfo(float).min
_ROUNDS = 4
_FITTING_ROUNDS, _MOST_FITTING_STEPS = 4, 32


@define(eq=False)
class MiniBucket:
    """Its node comes first in `scope`. Each array of logarithms broadcasts over that scope."""

    scope: FactorScope
    factors: list[Factor]
    children: list[MiniBucket]
    logs: Floats = field(init=False)
    """The product of its factors and of its children's messages."""
    up: Floats = field(init=False)
    down: Floats | float = 0.0
    beside: Floats | float = 0.0
    """What the other mini-buckets of its node say."""


class JoinGraph:
    """A proposal for the nodes of a network with closed rows, given those that are known."""

    def __init__(self, arrays: NodeArrays) -> None:
        self.known = arrays.known
        self.factors = [_factor(arrays, node) for node in range(len(arrays.size))]
        self.sizes = {
            node: arrays.size.item(node) for node in (self.known < 0).nonzero()[0].tolist()
        }
        self.buckets = _join_graph(self.factors, self.sizes)
        self._upward()
        for _ in range(_ROUNDS * any(len(bucket) > 1 for bucket in self.buckets)):
            self._downward()
            self._upward()

    def fit(self, targets: Mapping[int, Floats]) -> None:
        """Iterative proportional fitting: moves these nodes' marginals towards their targets.

        The factors that it adds stay in the weights, where Jeffrey's rule cancels them.
        """
        parts = {bucket[0].scope[0]: bucket[0] for bucket in self.buckets}
        for node in ([*targets] * _FITTING_ROUNDS)[:_MOST_FITTING_STEPS]:
            self._downward()
            part, table = parts[node], self.factors[node][1]
            reached = _marginal(part.logs + part.down + part.beside, part.scope, (node,)).ravel()
            table += (logarithms(targets[node]) - np.where(np.isinf(reached), 0, reached))[:, None]
            self._upward()

    def _upward(self) -> None:
        for bucket in self.buckets:
            for part in bucket:
                messages = [Factor(child.scope[1:], child.up[0]) for child in part.children]
                part.logs = product(part.factors + messages, part.scope, self.sizes)
            if len(bucket) > 1:
                said = [_marginal(p.logs + p.down, p.scope, p.scope[:1]) for p in bucket]
                for part, opinion in zip(bucket, said, strict=True):
                    others = sum(other.ravel() for other in said if other is not opinion)
                    part.beside = np.reshape(others, opinion.shape)
            for part in bucket:
                part.up = _marginal(part.logs + part.beside, part.scope, part.scope[1:])

    def _downward(self) -> None:
        for part in (part for bucket in reversed(self.buckets) for part in bucket):
            belief = part.logs + part.down + part.beside
            for child in part.children:
                marginal = _marginal(belief, part.scope, child.scope[1:]).reshape(child.up.shape)
                child.down = marginal - np.where(np.isinf(child.up), 0, child.up)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Ids, Floats]:
        """The codes [node, world], and each node's factor of the log-weight."""
        codes = self.known[:, None].repeat(count, axis=1).astype(np.int32)
        logs, worlds = np.zeros(codes.shape), np.arange(count)
        for bucket in reversed(self.buckets):
            node = bucket[0].scope[0]
            scores = np.sum([_entries(p.logs, p.scope[1:], codes) for p in bucket], axis=0)
            mixture = np.exp(scores - scores.max(axis=0).clip(_LEAST))
            bounds = mixture.cumsum(axis=0)
            codes[node] = (bounds[:-1] <= rng.random(count) * bounds[-1]).sum(axis=0)
            chosen = mixture[codes[node], worlds]
            with np.errstate(divide="ignore"):
                logs[node] = np.log(bounds[-1] / np.where(chosen > 0, chosen, np.inf))
        for node, (scope, table) in enumerate(self.factors):
            logs[node] += _entries(table, scope, codes)[0]
        return codes, logs


def _factor(arrays: NodeArrays, node: int) -> Factor:
    """The logarithms of a node's table, without the axes of known nodes."""
    family = [*arrays.parents[node].tolist(), node]
    table = arrays.lower[node].reshape(*arrays.size[family], 1)
    index = tuple(slice(None) if code < 0 else code for code in arrays.known[family].tolist())
    return Factor(tuple(n for n in family if arrays.known[n] < 0), logarithms(table[index]))


def _join_graph(factors: Sequence[Factor], sizes: Mapping[int, int]) -> list[list[MiniBucket]]:
    """Each node's mini-buckets, in the order of elimination. They fill by first-fit decreasing."""
    order = elimination_order(sizes, [factor.scope for factor in factors], _NO_LIMIT).tables
    rank = {node: place for place, node in enumerate(order)}
    most = np.clip(_ALL_CELLS // len(factors), _FEWEST_CELLS, _MOST_CELLS)
    waiting: dict[int, list[tuple[FactorScope, Factor | MiniBucket]]] = defaultdict(list)
    for scope, logs in (factor for factor in factors if factor.scope):
        axes = sorted(range(len(scope)), key=lambda axis: rank[scope[axis]])
        ordered = tuple(scope[axis] for axis in axes)
        waiting[ordered[0]].append((ordered, Factor(ordered, logs.transpose(*axes, -1))))
    buckets = []
    for node in order:
        bucket: list[MiniBucket] = []
        for scope, member in sorted(waiting.pop(node), key=lambda pair: -len(pair[0])):
            for part in bucket:
                union = tuple(sorted({*scope, *part.scope}, key=rank.__getitem__))
                if union == part.scope or math.prod(map(sizes.__getitem__, union)) <= most:
                    part.scope = union
                    break
            else:
                bucket.append(part := MiniBucket(scope, [], []))
            if isinstance(member, Factor):
                part.factors.append(member)
            else:
                part.children.append(member)
        for part in (part for part in bucket if part.scope[1:]):
            waiting[part.scope[1]].append((part.scope[1:], part))
        buckets.append(bucket)
    return buckets


def _marginal(logs: Floats, scope: FactorScope, kept: FactorScope) -> Floats:
    """The logarithms of the sums over the other nodes, with the greatest at 0."""
    axes = tuple(axis for axis, node in enumerate(scope) if node not in kept)
    peak = logs.max(axis=axes, keepdims=True).clip(_LEAST)
    with np.errstate(divide="ignore"):
        total: Floats = np.log(np.exp(logs - peak).sum(axis=axes, keepdims=True)) + peak
    return total - max(total.max(), _LEAST)


def _entries(table: Floats, scope: FactorScope, codes: Ids) -> Floats:
    """[first axis, world], where the table's last axes are those of these nodes."""
    shape = table.shape[-len(scope) - 1 : -1]
    cells = np.zeros(codes.shape[1], np.int32)
    for node, size in zip(scope, shape, strict=True):
        cells = cells * size + codes[node]
    return table.reshape(-1, math.prod(shape)).take(cells, axis=1)
