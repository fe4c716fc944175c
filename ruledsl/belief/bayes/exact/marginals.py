"""Posterior marginals in a batch of Bayesian networks, under hard and soft evidence."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from attrs import evolve

from ruledsl.arrays.graphs import treewidth_bounds
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.bayes.exact import elimination, jeffrey
from ruledsl.belief.bayes.exact.elimination import Factor, FactorScope, TooWide, logarithms
from ruledsl.belief.bayes.exact.network import NetworkBatch
from ruledsl.belief.bayes.exact.nodes import NODE_COST
from ruledsl.data.table import UNKNOWN

BATCH_CELLS = 4_000_000
MANY_LINKS = 2000  # from here on, a bound on the treewidth is far quicker than a failed search
_WORTH_HALVING = 4  # times its overhead, from which a tree's cells repay a search for smaller ones
_ALL_TREES = 8  # times the limit, for all the trees of one network


class Marginals(NamedTuple):
    """`of` has [*values, member] for each scope. It means nothing where `log_evidence` is -inf."""

    log_evidence: Floats
    of: dict[FactorScope, Floats]

    @property
    def possible(self) -> Mask:
        return np.isfinite(self.log_evidence)


class BucketTree:
    """An elimination order for the joint marginals on `scopes`, in batches of one shape.

    Raises TooWide, before building any table, if one member needs more cells than `limit`.
    """

    def __init__(self, batch: NetworkBatch, scopes: Collection[FactorScope], limit: int) -> None:
        self.scopes = scopes
        wanted = {node for scope in scopes for node in scope}
        self._seen = [node for node, codes in batch.known.items() if codes.max() != UNKNOWN]
        self._fixed = {node for node in self._seen if batch.known[node].min() != UNKNOWN} - wanted
        self.nodes = batch.ancestry([*self._seen, *batch.findings, *wanted])
        overhead = NODE_COST * len(self.nodes)
        if overhead > limit:
            raise TooWide(overhead)
        sizes = {node: batch.size(node) for node in self.nodes if node not in self._fixed}
        families = [(*batch.parents[node], node) for node in self.nodes]
        links = [tuple(node for node in scope if node in sizes) for scope in (*families, *scopes)]
        edges = [(node, scope[-1]) for scope in links for node in scope[:-1]]
        if len(edges) >= MANY_LINKS:
            left, right = np.array(edges).T
            width = treewidth_bounds(left, right, np.zeros(len(batch.tables), np.intp)).item(0)
            if 2**width > limit:
                raise TooWide(2**width)
        self.order = elimination.elimination_order(sizes, links, limit)

    @property
    def overhead(self) -> int:
        """The cells that take as long as ordering and visiting its nodes."""
        return 5 * NODE_COST * len(self.nodes)

    def pieces(self, count: int) -> Iterator[Ids]:
        """That many members, a few at a time."""
        step = max(BATCH_CELLS // (self.order.cells + len(self.nodes)), 1)
        return (np.arange(start, min(start + step, count)) for start in range(0, count, step))

    def marginals(self, batch: NetworkBatch) -> Marginals:
        result = Marginals(
            np.empty(batch.count),
            {scope: np.empty((*map(batch.size, scope), batch.count)) for scope in self.scopes},
        )
        for members in self.pieces(batch.count):
            factors, holds = self.factors(
                batch.take(members) if len(members) < batch.count else batch
            )
            total, marginals = elimination.marginals(self.order, factors, self.scopes)
            result.log_evidence[members] = np.where(holds, total, -np.inf)
            for scope, marginal in marginals.items():
                result.of[scope][..., members] = marginal
        return result

    def factors(self, batch: NetworkBatch) -> tuple[list[Factor], Mask | bool]:
        """The factors of the posterior, and the members whose soft evidence can all hold."""
        tables = (Factor((*batch.parents[n], n), logarithms(batch.tables[n])) for n in self.nodes)
        factors = [_fix(factor, batch.known, self._fixed) for factor in tables]
        unfixed = (node for node in self._seen if node not in self._fixed)
        factors += (indicator(node, batch.size(node), batch.known[node]) for node in unfixed)
        if not batch.findings:
            return factors, True
        scopes = [(node,) for node in batch.findings]
        stated = [
            np.broadcast_to(batch.tables[root], (batch.size(root), batch.count))
            for root in batch.findings.values()
        ]
        cuts = np.cumsum(list(map(len, stated)))[:-1]

        def weighted(weights: Floats) -> list[Factor]:
            return factors + list(map(Factor, scopes, np.split(weights, cuts)))

        def weigh(weights: Floats) -> tuple[Floats, Floats]:
            total, marginals = elimination.marginals(self.order, weighted(weights), scopes)
            return total, np.concatenate(list(marginals.values()))

        with np.errstate(invalid="ignore"):  # impossible members have a loss of -inf
            weights, holds = jeffrey.reweigh(weigh, np.concatenate(stated))
        return weighted(weights), holds


def bucket_trees(batch: NetworkBatch, wanted: Sequence[int], limit: int) -> list[BucketTree]:
    """Trees that give the wanted nodes' marginals between them.

    Fewer nodes have fewer ancestors, so what is too wide at once is tried in halves.
    """
    trees, pending, cells = [], [sorted(wanted)], 0
    while pending:
        nodes = pending.pop()
        try:
            parts = _halved(batch, BucketTree(batch, [(node,) for node in nodes], limit))
            trees += parts
            cells += sum(tree.order.cells + tree.overhead for tree in parts)
        except TooWide:
            if len(nodes) < 2 or NODE_COST * len(batch.tables) > limit:
                raise
            if len(nodes) == len(wanted):  # the last is the likeliest to fail, and then fails soon
                BucketTree(batch, [(nodes[-1],)], limit)
            pending += nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :]
            cells += 5 * NODE_COST * len(batch.ancestry(nodes))
        if cells > _ALL_TREES * limit:
            raise TooWide(cells)
    return trees


def _halved(batch: NetworkBatch, tree: BucketTree) -> list[BucketTree]:
    """The tree, or trees for halves of its scopes for as long as those are much smaller."""
    scopes, cells = list(tree.scopes), tree.order.cells
    if len(scopes) < 2 or cells < _WORTH_HALVING * tree.overhead:
        return [tree]
    middle = len(scopes) // 2
    try:
        halves = [
            BucketTree(batch, half, cells // 4) for half in (scopes[middle:], scopes[:middle])
        ]
    except TooWide:
        return [tree]
    return [part for half in halves for part in _halved(batch, half)]


def _fix(factor: Factor, known: Mapping[int, Ids], fixed: Collection[int]) -> Factor:
    """The factor without the nodes that every member knows."""
    axes = [axis for axis, node in enumerate(factor.scope) if node in fixed]
    if not axes:
        return factor
    last = np.moveaxis(factor.logs, axes, range(-len(axes) - 1, -1))
    codes = [known[factor.scope[axis]] for axis in axes]
    shape = last.shape[-len(axes) - 1 :]
    cells = np.ravel_multi_index([*codes, np.arange(shape[-1])], shape)
    logs = last.reshape(*last.shape[: -len(shape)], -1).take(cells, axis=-1)
    return Factor(tuple(node for node in factor.scope if node not in fixed), logs)


def indicator(node: int, size: int, codes: Ids) -> Factor:
    allowed = (codes == np.arange(size)[:, None]) | (codes == UNKNOWN)
    return Factor((node,), np.where(allowed, 0, -np.inf))


def impossible_core(batch: NetworkBatch, limit: int) -> list[int]:
    """The nodes of a minimal impossible subset of one member's evidence, by delta debugging."""

    def possible(nodes: list[int]) -> bool:
        known = {node: batch.known[node] for node in nodes if node in batch.known}
        findings = {node: batch.findings[node] for node in nodes if node in batch.findings}
        fewer = evolve(batch, known=known, findings=findings)
        try:
            return not nodes or BucketTree(fewer, (), limit).marginals(fewer).possible.item()
        except TooWide:  # less evidence may leave a wider network
            return True

    nodes = sorted(
        [*(n for n, codes in batch.known.items() if codes[0] != UNKNOWN), *batch.findings]
    )
    chunk = len(nodes)
    while chunk > 1:
        chunk = (chunk + 1) // 2
        for start in reversed(range(0, len(nodes), chunk)):
            fewer = nodes[:start] + nodes[start + chunk :]
            nodes = nodes if possible(fewer) else fewer
    return nodes
