"""Bottom-up path mining, as in AnyBURL: walks between the ends of facts propose the clauses."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ruledsl.arrays.keys import expand_ranges, group, run_starts
from ruledsl.arrays.ragged import sums
from ruledsl.arrays.types import Floats, Ids
from ruledsl.learning.relations.clauses import PathClause, SideCondition
from ruledsl.learning.relations.graph import ANY, FactGraph
from ruledsl.learning.relations.targets import Coverage, LearningTarget
from ruledsl.learning.relations.walks import all_distinct, spread

_FACTS = 1500  # from which walks start
_WALKS, _WALKS_A_FACT = 100_000, 400  # tried for one target and one length
_PATHS = 90  # that are kept
_SAMPLE = 400  # misses that judge each at first
_VOTES = 6  # each fact votes for this many of its paths
_CONSTANTS = 40  # tried for each argument

_Walks = tuple[Ids, Ids, Floats]
"""For each walk its fact, its labels (three rows, padded with ANY), and how many it stands for."""


class PathMiner:
    def __init__(self, graph: FactGraph, most_conditions: int, most_instances: int) -> None:
        self.graph, self.most_conditions, self.most_instances = (
            graph,
            most_conditions,
            most_instances,
        )
        self._edges = np.bincount(graph.edge_labels, minlength=len(graph.labels)).astype(float)
        self._two_steps = self._count_two_steps()

    def candidates(self, target: LearningTarget) -> list[tuple[PathClause, Coverage]]:
        clauses = (c for c in self._clauses(target) if len(c.conditions) <= self.most_conditions)
        covering = ((clause, target.coverage(clause, _SAMPLE)) for clause in clauses)
        return [(clause, coverage) for clause, coverage in covering if coverage]

    def _clauses(self, target: LearningTarget) -> list[PathClause]:
        ends = target.examples.take(spread(target.examples.shape[1], _FACTS)[0], axis=1)
        walks = list(self._closed_walks(ends) if target.arity == 2 else self._open_walks(ends[0]))
        facts, labels, weights = (np.hstack(part) for part in zip(*walks, strict=True))
        same_name = np.array(
            [one.literal.atom.name == target.name for one in self.graph.labels], bool
        )
        if target.arity == 2:
            circular = (labels[0] == target.label) & (labels[1] == ANY)
        else:
            circular = same_name[labels[0]]
        usable = ~circular & ((labels != ANY).sum(axis=0) <= self.most_conditions)
        scale = target.size / ends.shape[1]
        paths = self._shortlist(facts[usable], labels[:, usable], weights[usable] * scale)
        return [*map(PathClause, paths), *_without_steps(target)]

    def _closed_walks(self, ends: Ids) -> Iterator[_Walks]:
        """Walks out from both ends, and the edges that join them."""
        graph, (x, y) = self.graph, ends
        node, label, each = graph.edge_ends, graph.edge_labels, min(_WALKS // len(x), _WALKS_A_FACT)
        starts, degrees = graph.outgoing.starts, graph.outgoing.sizes.astype(np.int64)
        facts, edges = graph.between.join([x, y])
        yield facts, _padded(label[edges]), np.ones(len(facts))

        facts, picks, weights = _sampled_ranks(degrees[x], each)
        first = graph.outgoing.items[starts[x[facts]] + picks]
        rows, last = graph.between.join([node[first], y[facts]])
        simple = all_distinct([x[facts[rows]], node[first[rows]], y[facts[rows]]])
        rows, last = rows[simple], last[simple]
        yield facts[rows], _padded(label[first[rows]], label[last]), weights[rows]

        facts, picks, weights = _sampled_ranks(degrees[x] * degrees[y], each)
        from_x, from_y = np.divmod(picks, degrees[y[facts]])
        first = graph.outgoing.items[starts[x[facts]] + from_x]
        last = graph.outgoing.items[starts[y[facts]] + from_y]
        simple = all_distinct([x[facts], node[first], node[last], y[facts]])
        facts, first, last, weights = facts[simple], first[simple], last[simple], weights[simple]
        rows, middle = graph.between.join([node[first], node[last]])
        some, weight = spread(len(rows), 2 * _WALKS)
        rows, middle = rows[some], middle[some]
        labels = _padded(label[first[rows]], label[middle], label[last[rows]] ^ 1)
        yield facts[rows], labels, weights[rows] * weight

    def _open_walks(self, starts: Ids) -> Iterator[_Walks]:
        graph = self.graph
        facts, weights = np.arange(len(starts)), np.ones(len(starts))
        nodes, labels = starts[None], np.empty((0, len(starts)), np.intp)
        for _ in range(3):
            each = max(2, _WALKS // 4 // max(len(facts), 1))
            rows, picks, shares = _sampled_ranks(graph.outgoing.sizes[nodes[-1]], each)
            edges = graph.outgoing.items[graph.outgoing.starts[nodes[-1, rows]] + picks]
            nodes = np.vstack([nodes[:, rows], graph.edge_ends[edges]])
            labels = np.vstack([labels[:, rows], graph.edge_labels[edges]])
            simple = all_distinct(nodes)
            facts, weights = facts[rows][simple], (weights[rows] * shares)[simple]
            nodes, labels = nodes[:, simple], labels[:, simple]
            yield facts, _padded(*labels), weights

    def _shortlist(self, facts: Ids, labels: Ids, weights: Floats) -> list[tuple[int, ...]]:
        """The paths that the most facts count among their most precise, so that few go without."""
        if not len(facts):
            return []
        first, path_of = group(list(labels + 1))
        paths, sizes = labels[:, first], self._sizes(labels[:, first])
        pairs = group([facts, path_of])[0]
        voters, voted = facts[pairs], path_of[pairs]
        support = np.bincount(voted)
        precision = np.minimum(sums(path_of, weights) / sizes, 1) * (support - 1) / (support + 2)
        precision[sizes > self.most_instances] = 0
        order = np.lexsort((-precision[voted], voters))
        fresh = run_starts(voters[order])
        ranks = np.arange(len(order)) - fresh.nonzero()[0][fresh.cumsum() - 1]
        votes = sums(voted[order], (ranks < _VOTES) / (1 + ranks)) + support * precision / _VOTES
        lengths = (paths != ANY).sum(axis=0)
        votes *= 4.0**-lengths * (precision > 0)  # short paths are few, and cheap to refine
        best = np.argsort(-votes, kind="stable")[: min(_PATHS, np.count_nonzero(votes))]
        return [tuple(paths[: lengths[path], path].tolist()) for path in best]

    def _sizes(self, paths: Ids) -> Floats:
        """About how many walks each path has, if a step depends on the one before it only."""
        first, second, third = paths
        sizes = np.where(second == ANY, self._edges[first], self._two_steps[first, second])
        onward = self._two_steps[second, third] / self._edges[second]
        walks: Floats = np.where(third == ANY, sizes, sizes * onward).clip(1)
        return walks

    def _count_two_steps(self) -> Floats:
        """For each two labels, the walks that take one and then the other, and do not turn back."""
        graph, count = self.graph, len(self.graph.labels)
        totals = np.zeros((count, count))
        reverse, block = np.arange(count) ^ 1, max(1, (1 << 22) // max(count, 1))
        for start in range(0, graph.size, block):
            nodes = np.arange(start, min(start + block, graph.size))
            rows, edges = graph.outgoing.gather(nodes)
            cells = np.bincount(rows * count + graph.edge_labels[edges], None, len(nodes) * count)
            degrees = cells.reshape(len(nodes), count).astype(float)
            totals += degrees[:, reverse].T @ degrees
        totals[np.arange(count), reverse] -= self._edges
        return totals


def _without_steps(target: LearningTarget) -> Iterator[PathClause]:
    """Clauses on the arguments' own properties, with a constant for the other argument or not."""
    graph = target.graph
    if not graph.properties:
        return
    sizes = np.count_nonzero(graph.counts, axis=0)
    if target.arity == 1:
        features = target.example_features(0)
        features &= [one.literal.atom.name != target.name for one in graph.properties]
        for feature in _best_properties(features, sizes, _PATHS):
            yield PathClause((), (SideCondition(0, feature),))
        return
    sides = [target.example_features(argument) for argument in (0, 1)]
    for first, second in zip(*(_best_properties(side, sizes, 2) for side in sides), strict=False):
        yield PathClause((), (SideCondition(0, first), SideCondition(1, second)))
    for free, features in enumerate(sides):
        nodes, counts = np.unique(target.examples[1 - free], return_counts=True)
        for place in np.argsort(-counts, kind="stable")[:_CONSTANTS].tolist():
            node = int(nodes[place])
            constants = (node, ANY) if free else (ANY, node)
            if counts[place] > 2:
                for feature in _best_properties(
                    features[target.examples[1 - free] == node], sizes, 2
                ):
                    yield PathClause((), (SideCondition(free, feature),), constants)


def _best_properties(features: Ids, sizes: Ids, most: int) -> list[int]:
    """The properties that best pick out these examples, by hits times the log of their lift."""
    hits = np.count_nonzero(features, axis=0)
    scores = hits * np.log1p(hits / sizes * sizes.max() / len(features)) * (hits > 1)
    best: list[int] = np.argsort(-scores, kind="stable")[
        : min(most, np.count_nonzero(scores))
    ].tolist()
    return best


def _sampled_ranks(sizes: Ids, most: int) -> tuple[Ids, Ids, Floats]:
    """A stratified sample of up to `most` ranks under each size: owners, ranks and weights."""
    taken = np.minimum(sizes, most)
    owners, places = expand_ranges(np.zeros(len(sizes), np.int64), taken)
    weights = (sizes / np.maximum(taken, 1))[owners]
    jitter = np.random.default_rng(0).random(len(owners)) * (weights > 1)
    return owners, ((places + jitter) * weights).astype(np.int64), weights


def _padded(*labels: Ids) -> Ids:
    return np.array([*labels, *[np.full(len(labels[0]), ANY)] * (3 - len(labels))])
