"""The K best marginal MAP assignments, by beam search with Park and Darwiche's upper bound.

Variable elimination that maximises over the queried nodes and sums over the rest bounds every
completion of a partial assignment. The bound is exact if the sums come first. The beam is widened
until nothing that it dropped could have been among the best.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.keys import expand_ranges
from ruledsl.arrays.types import Floats, Ids
from ruledsl.belief.bayes.exact import elimination
from ruledsl.belief.bayes.exact.elimination import TooWide
from ruledsl.belief.bayes.exact.marginals import BucketTree, indicator
from ruledsl.belief.bayes.exact.network import NetworkBatch

_AT_ONCE = 256  # this many assignments take no longer to bound than one does
_SUMS_FIRST = 100_000  # the cells that an exact bound is worth, if a looser one is cheaper
_ROUNDING = 1e-9


class Assignments(NamedTuple):
    """`codes` is [node, assignment], and `logs` their log-probabilities, the greatest first."""

    codes: Ids
    logs: Floats

    def best(self, count: int) -> Assignments:
        order = np.argsort(-self.logs.round(10), kind="stable")[:count]
        order = order[np.isfinite(self.logs[order])]
        return Assignments(self.codes[:, order], self.logs[order])


def best_assignments(
    network: NetworkBatch, nodes: Sequence[int], count: int, limit: int
) -> Assignments:
    """Those of one network's nodes, given its evidence. Raises TooWide past `limit` cells."""
    tree = BucketTree(network, [(node,) for node in nodes], limit)
    factors, sizes = tree.factors(network)[0], tree.order.sizes
    total = elimination.marginals(tree.order, factors, ())[0]
    try:
        affordable = min(max(_SUMS_FIRST, 4 * tree.order.cells), limit)
        scopes = [factor.scope for factor in factors]
        tree.order = elimination.elimination_order(sizes, scopes, affordable, last=set(nodes))
    except TooWide:
        pass
    sequence = [node for node in reversed(list(tree.order.tables)) if node in nodes]

    def bounds(codes: Ids) -> Floats:
        fixed = [
            indicator(node, sizes[node], assigned)
            for node, assigned in zip(sequence, codes, strict=False)
        ]
        return elimination.log_maximum(tree.order, factors + fixed, set(nodes)) - total

    def search(width: int) -> tuple[Assignments, float]:
        """The beam's last assignments, and the greatest bound that it dropped."""
        codes, dropped = np.empty((0, 1), np.intp), -np.inf
        for node in sequence:
            values = np.tile(np.arange(sizes[node]), codes.shape[1])
            codes = np.vstack([codes.repeat(sizes[node], axis=1), values])
            if codes.shape[1] >= _AT_ONCE or node == sequence[-1]:
                logs = [bounds(codes[:, piece]) for piece in tree.pieces(codes.shape[1])]
                beam = Assignments(codes, np.concatenate(logs)).best(width + 1)
                dropped = beam.logs[width:].max(initial=dropped)
                codes = beam.codes[:, :width]
        return beam.best(count), dropped

    width = count
    while True:
        best, dropped = search(width)
        if dropped <= (best.logs[-1] if len(best.logs) == count else -np.inf) + _ROUNDING:
            return Assignments(best.codes[[sequence.index(node) for node in nodes]], best.logs)
        width = max(4 * width, _AT_ONCE // 4)
        if (cells := width * tree.order.cells) > limit:
            raise TooWide(cells)


def best_combinations(parts: Sequence[Assignments], count: int) -> Assignments:
    """The best assignments to independent parts together, with their nodes end to end."""
    logs, picks = np.zeros(1), []
    for part in parts:
        # A pair of ranks whose product passes `count` is beaten by that many others.
        reach = np.minimum(count // np.arange(1, len(logs) + 1), len(part.logs))
        pairs = np.array(expand_ranges(np.zeros_like(reach), reach))
        pairs, logs = Assignments(pairs, logs[pairs[0]] + part.logs[pairs[1]]).best(count)
        picks.append(pairs)
    chosen, codes = np.arange(len(logs)), [np.empty((0, len(logs)), np.intp)]
    for part, pairs in zip(reversed(parts), reversed(picks), strict=True):
        chosen, latest = pairs[:, chosen]
        codes.append(part.codes[:, latest])
    return Assignments(np.vstack(codes[::-1]), logs)
