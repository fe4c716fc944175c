"""Inference in a credal network: the bounds of each posterior over all ways to fill the open rows.

A posterior is a ratio of functions that are linear in each row, so its extremes lie where every row
has an extreme distribution. Few such ways are all tried. Among many, a local search looks for them,
unless the extremes have a closed form.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import islice
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.digraph import reachable
from ruledsl.arrays.keys import distinct_rows, expand_ranges, fingerprint
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.bayes.exact import elimination
from ruledsl.belief.bayes.exact.elimination import TooWide
from ruledsl.belief.bayes.exact.marginals import BucketTree, Marginals, bucket_trees, indicator
from ruledsl.belief.bayes.exact.network import NetworkBatch
from ruledsl.belief.ground.net import NOISE
from ruledsl.data.table import UNKNOWN

MOST_WAYS = 1024
_ROUNDS, _BOLD_ROUNDS = 40, 4
_STARTS, _CHEAP = 16, 1_000_000  # the search starts this often, while the cells of all are so few
_TIE = 1e-10  # slopes or gains whose relative difference is less differ only by rounding
_SMOOTHING = 1e-8  # keeps every entry above 0, so that marginals give the gradient


class PosteriorBounds(NamedTuple):
    """[value, member] for each wanted node. They mean nothing in a member that is not possible."""

    possible: Mask
    lower: dict[int, Floats]
    upper: dict[int, Floats]
    left: Mask
    """The members that would need a local search, if none was allowed."""

    def widen(self, members: Ids, fillings: Marginals) -> None:
        """Takes in the posteriors of some fillings, each of which is for one of the `members`."""
        possible = fillings.possible
        self.possible[members[possible]] = True
        for (node,), marginal in fillings.of.items():
            np.minimum.at(self.lower[node].T, members[possible], marginal.T[possible])
            np.maximum.at(self.upper[node].T, members[possible], marginal.T[possible])


def posterior_bounds(
    batch: NetworkBatch, wanted: Sequence[int], limit: int, searching: bool = True
) -> PosteriorBounds:
    """Raises TooWide if one member needs more cells than `limit`."""
    trees = bucket_trees(batch, wanted, limit)
    if not batch.widths:
        marginals = [tree.marginals(batch) for tree in trees]
        points = {node: marginal for one in marginals for (node,), marginal in one.of.items()}
        return PosteriorBounds(
            marginals[0].possible, points, points, np.zeros(batch.count, np.bool_)
        )
    numbers = [*batch.tables, *batch.widths.values(), *(c[None] for c in batch.known.values())]
    varied = (array.reshape(-1, batch.count) for array in numbers if array.shape[-1] == batch.count)
    first, alike = distinct_rows(np.concatenate(list(varied)).T)
    batch = batch.take(first)
    lower, upper = (
        {n: np.full((batch.size(n), batch.count), e) for n in wanted} for e in (1.0, 0.0)
    )
    bounds = PosteriorBounds(
        np.zeros(batch.count, np.bool_), lower, upper, np.zeros(batch.count, np.bool_)
    )
    for tree in trees:
        _bound(batch, tree, bounds, limit, searching)
    for node in wanted:
        lower[node][:, bounds.left], upper[node][:, bounds.left] = 0, 1
    lower, upper = (
        {node: array[:, alike] for node, array in end.items()} for end in (lower, upper)
    )
    return PosteriorBounds((bounds.possible | bounds.left)[alike], lower, upper, bounds.left[alike])


def centre(batch: NetworkBatch) -> NetworkBatch:
    """A filling that gives no entry 0 if any other would not."""
    tables = {}
    for node, widths in batch.widths.items():
        share = _slack(batch.tables[node]) / widths.sum(axis=-2, keepdims=True).clip(NOISE)
        tables[node] = batch.tables[node] + widths * share
    return batch.filled(tables)


def _slack(lower: Floats) -> Floats:
    slack: Floats = (1 - lower.sum(axis=-2, keepdims=True)).clip(0)
    return slack


def _bound(
    batch: NetworkBatch, tree: BucketTree, bounds: PosteriorBounds, limit: int, searching: bool
) -> None:
    relevant = {*tree.nodes, *batch.findings.values()}
    corners = {n: _corners(batch.tables[n], w) for n, w in batch.widths.items() if n in relevant}
    logs = sum(
        (np.log2(chosen.counts).sum(axis=0) for chosen in corners.values()), np.zeros(batch.count)
    )
    ways = np.exp2(logs.clip(max=40)).round().astype(np.int64)
    few = ways <= min(MOST_WAYS, max(limit // max(tree.order.cells, 1), 1))
    members, numbers = expand_ranges(np.zeros(batch.count, np.intp), ways * few)
    for piece in tree.pieces(len(members)):
        chosen, rest, tables = members[piece], numbers[piece], {}
        for node, options in corners.items():
            tables[node], rest = options.pick(chosen, rest)
        bounds.widen(chosen, tree.marginals(batch.take(chosen).filled(tables)))
    if len(many := (~few).nonzero()[0]):
        parents = _common_parents(batch, corners.keys())
        if targets := [node for (node,) in tree.scopes if node in parents]:
            _bound_parents(batch, tree, targets, many, bounds)
        targets = [node for (node,) in tree.scopes if node not in parents]
        if not tree.scopes:  # all that is asked is whether the evidence is possible
            bounds.widen(many, tree.marginals(centre(batch.take(many))))
        elif targets and searching:
            LocalSearch(batch, tree, list(corners), targets, limit).run(many, bounds)
        elif targets:
            bounds.left[many] = True


def _common_parents(batch: NetworkBatch, opened: Set[int]) -> set[int]:
    """The parents that all these open tables share, if those are all likelihoods of evidence."""
    observed = opened - batch.selectors
    if batch.findings or not observed <= batch.known.keys():
        return set()

    def selected_by(node: int) -> Sequence[int]:
        return batch.parents[node] if node in batch.selectors else ()

    return set.intersection(*(reachable(batch.parents[node], selected_by) for node in observed))


def _bound_parents(
    batch: NetworkBatch, tree: BucketTree, targets: list[int], members: Ids, bounds: PosteriorBounds
) -> None:
    """The exact bounds of `_common_parents`, in two passes for all of them.

    A value is likeliest if each likelihood is at its greatest in the rows with that value, and at
    its least in the others.
    """
    batch = batch.take(members)

    def marginals(sign: int) -> Marginals:
        tables = {}
        for node, widths in batch.widths.items():
            values = np.arange(batch.size(node))[:, None]
            # Selectors stay undecided, which leaves the choice to the observed node.
            slope = sign * (values == batch.known[node]) if node in batch.known else -values
            tables[node] = extreme(batch.tables[node], widths, slope)
        return tree.marginals(batch.filled(tables))

    least, most = marginals(-1), marginals(1)
    bounds.possible[members] = possible = most.possible
    ratio = np.exp(least.log_evidence - np.where(possible, most.log_evidence, 0))
    for node in targets:
        low, high = least.of[node,] * ratio, most.of[node,]
        others = 1 - np.eye(len(low))
        lower, upper = low + others @ high, high + others @ low
        bounds.lower[node][:, members] = np.divide(low, lower, np.ones_like(low), where=lower > 0)
        bounds.upper[node][:, members] = np.divide(high, upper, np.zeros_like(low), where=upper > 0)


class Corners(NamedTuple):
    """The extreme distributions of a table's rows: `counts[row, member]` of them, from `starts`."""

    shape: tuple[int, ...]
    distributions: Floats
    starts: Ids
    counts: Ids

    def pick(self, members: Ids, numbers: Ids) -> tuple[Floats, Ids]:
        """The tables that the numbers' last digits choose, and the numbers without those digits."""
        counts = self.counts[:, members]
        strides = counts.cumprod(axis=0)
        chosen = self.distributions[
            self.starts[:, members] + numbers // (strides // counts) % counts
        ]
        return chosen.transpose(0, 2, 1).reshape(*self.shape, -1), numbers // strides[-1]


def _corners(lower: Floats, widths: Floats) -> Corners:
    *_, size, count = lower.shape
    rows = np.moveaxis(np.concatenate([lower, widths], axis=-2), -2, -1).reshape(-1, 2 * size)
    first, kinds = distinct_rows(rows)
    least, room = rows[first, :size], rows[first, size:]
    opened = np.flatnonzero(room.any(axis=1))
    starts, counts = np.arange(len(first)), np.ones(len(first), np.intp)
    if size == 2:
        vertices = [(least[opened, None] + room[opened, None] * np.eye(2)).reshape(-1, 2)]
        counts[opened] = 2
    else:
        vertices = [least[row] + _vertices(room[row], 1 - least[row].sum()) for row in opened]
        counts[opened] = list(map(len, vertices))
    starts[opened] = len(first) + counts[opened].cumsum() - counts[opened]
    by_row = (by_kind[kinds].reshape(-1, count) for by_kind in (starts, counts))
    return Corners(lower.shape[:-1], np.concatenate([least, *vertices]), *by_row)


def _vertices(widths: Floats, slack: float) -> Floats:
    """The extreme ways to share out the slack, cut short if they are too many to try."""
    values, after = widths.nonzero()[0].tolist(), widths[::-1].cumsum()[::-1]

    def shares() -> Iterator[Floats]:
        # Each value gets nothing or its whole width, but for one at most, which takes what is left.
        pending: list[tuple[int, float, int | None, tuple[int, ...]]] = [(0, slack, None, ())]
        while pending:
            place, left, partial, full = pending.pop()
            room = 0 if partial is None else widths[partial]
            if left <= NOISE and partial is not None:
                continue
            if left <= NOISE or (place == len(values) and left < room - NOISE):
                share = np.zeros(len(widths))
                share[list(full)] = widths[list(full)]
                share[partial or 0] += left * (partial is not None)
                yield share
            elif place < len(values) and left <= room + after[value := values[place]] + NOISE:
                pending.append((place + 1, left, partial, full))
                if partial is None:
                    pending.append((place + 1, left, value, full))
                if widths[value] <= left + NOISE:
                    pending.append((place + 1, left - widths[value], partial, (*full, value)))

    return np.array(list(islice(shares(), MOST_WAYS + 1)) or [widths])


class LocalSearch:
    """Coordinate ascent on each end of each posterior, a table at a time (Dinkelbach's method).

    At first all the tables move together, which is quicker but may overshoot. Neither the starts
    nor the moves depend on how the nodes are numbered, which follows the order of the rules.
    """

    def __init__(
        self,
        batch: NetworkBatch,
        tree: BucketTree,
        opened: list[int],
        targets: list[int],
        limit: int,
    ) -> None:
        self.batch, self.tree = batch, tree
        fitted = {root: node for node, root in batch.findings.items()}
        self.scope = {n: (fitted[n],) if n in fitted else (*batch.parents[n], n) for n in opened}
        """The nodes whose joint marginal gives the gradient in each open table."""
        self.gradient_tree = BucketTree(batch, {*self.scope.values(), *tree.scopes}, limit)
        sizes = {node: batch.size(node) for node in targets}
        claims = [(n, value) for n, size in sizes.items() for value in range(size - (size == 2))]
        goals = [(*claim, sign) for claim in claims for sign in (1, -1)]
        if (cells := len(goals) * (self.gradient_tree.order.cells + 20 * len(tree.nodes))) > limit:
            raise TooWide(cells)
        self.starts = int(np.clip(_CHEAP // max(cells, 1), 1, _STARTS))
        self.goals = np.array(goals).repeat(self.starts, axis=0)

    def run(self, members: Ids, bounds: PosteriorBounds) -> None:
        bounds.widen(members, self.tree.marginals(centre(self.batch.take(members))))
        for piece in self.gradient_tree.pieces(len(members) * len(self.goals)):
            owners, goals = np.divmod(piece, len(self.goals))
            batch = self.batch.take(members[owners])
            centred = centre(batch).tables
            middle = {node: centred[node] * np.ones(len(piece)) for node in self.scope}
            tables = self._climb(batch, middle, goals)
            marginals = self.tree.marginals(batch.filled(tables))
            bounds.widen(members[owners], marginals)
            if len(lost := (~marginals.possible).nonzero()[0]):
                near = {node: _smoothed(tables[node], middle[node], lost) for node in tables}
                bounds.widen(
                    members[owners[lost]], self.tree.marginals(batch.take(lost).filled(near))
                )

    def _starts(
        self, batch: NetworkBatch, middle: Mapping[int, Floats], start: Ids
    ) -> dict[int, Floats]:
        """The middle for start 0, and otherwise pseudo-random corners.

        An entry's random number is a hash of its probability in the network, not of its place.
        """
        skewed = {}  # off the middle, where many entries are equally likely
        for node, table in middle.items():
            first = extreme(batch.tables[node], batch.widths[node], np.zeros(table.shape))
            skewed[node] = table + (first - table) / np.pi
        tree = self.gradient_tree
        factors = tree.factors(batch.filled(skewed))[0]
        joints, tables = elimination.marginals(tree.order, factors, tree.scopes)[1], {}
        for node, table in middle.items():
            digits = (1e5 * np.log(np.nan_to_num(joints[self.scope[node]]).clip(1e-300))).round()
            keys = np.broadcast_arrays(digits, np.arange(table.shape[-2])[:, None], start)
            hashes = fingerprint(*(key.astype(np.int64).ravel() for key in keys))
            slope = hashes.astype(float).reshape(table.shape)
            corner = extreme(batch.tables[node], batch.widths[node], slope)
            tables[node] = np.where(start > 0, corner, table)
        return tables

    def _climb(
        self, batch: NetworkBatch, middle: Mapping[int, Floats], goals: Ids
    ) -> dict[int, Floats]:
        """Each member's filling at a local optimum. Its first start is the middle, then corners."""
        tables = self._starts(batch, middle, goals % self.starts)
        moving = np.arange(batch.count)
        for number in range(_ROUNDS):
            now = {node: _smoothed(tables[node], middle[node], moving) for node in tables}
            slopes = self._slopes(part := batch.take(moving), now, self.goals[goals[moving]])
            better = {n: extreme(part.tables[n], part.widths[n], slopes[n]) for n in tables}
            rises = (slopes[n] * (better[n] - tables[n][..., moving]) for n in tables)
            gains = np.array([rise.reshape(-1, len(moving)).sum(axis=0) for rise in rises])
            going = (gains > 1e-7).any(axis=0) | (number == 0)
            # A table that gains nothing moves too, so that its unreached rows are ready.
            best = gains >= (1 - _TIE) * gains.max(axis=0)
            chosen = (number < _BOLD_ROUNDS) | best | (gains <= 1e-7)
            for (node, table), changed in zip(better.items(), chosen & going, strict=True):
                tables[node][..., moving[changed]] = table[..., changed]
            if not len(moving := moving[going]):
                break
        return tables

    def _slopes(
        self, batch: NetworkBatch, tables: Mapping[int, Floats], goals: Ids
    ) -> dict[int, Floats]:
        """The gradient of each member's goal, in log-odds, in each open table."""
        (nodes, values, signs), scopes = goals.T, self.gradient_tree.scopes
        factors = self.gradient_tree.factors(batch.filled(tables))[0]
        claims = [
            indicator(node, batch.size(node), np.where(nodes == node, values, UNKNOWN))
            for node in np.unique(nodes).tolist()
        ]
        total, overall = elimination.marginals(self.gradient_tree.order, factors, scopes)
        part, given = elimination.marginals(self.gradient_tree.order, factors + claims, scopes)
        with np.errstate(invalid="ignore"):
            scale = signs / np.nan_to_num(-np.expm1(part - total)).clip(1e-6)
        slopes = {}
        for node, scope in self.scope.items():
            factor = scale / np.where(tables[node] > 0, tables[node], np.inf)
            slope = factor * (given[scope] - overall[scope])
            size = (abs(factor) * (given[scope] + overall[scope])).max(axis=-2, keepdims=True)
            steepest = slope.max(axis=-2, keepdims=True)
            slopes[node] = np.where(steepest - slope <= _TIE * size, steepest, slope)
        return slopes


def _smoothed(table: Floats, middle: Floats, members: Ids) -> Floats:
    return (1 - _SMOOTHING) * table[..., members] + _SMOOTHING * middle[..., members]


def extreme(lower: Floats, widths: Floats, slope: Floats | Ids) -> Floats:
    """In each row, the extreme distribution that gives the slack to the steepest values first."""
    slope = np.broadcast_to(slope, np.broadcast_shapes(slope.shape, lower.shape))
    order = np.argsort(-slope, axis=-2, kind="stable")
    room = np.take_along_axis(np.broadcast_to(widths, slope.shape), order, -2)
    shares = np.empty(slope.shape)
    np.put_along_axis(
        shares, order, (_slack(lower) - room.cumsum(axis=-2) + room).clip(0, room), -2
    )
    return lower + shares
