"""Reduced ordered multi-valued decision diagrams (MDDs) over independent random choices.

A diagram gives a value as a function of the choices. It is an integer: from 0 up it is a leaf,
which is a constant's number, and `~k` is node `k`. A node tests one choice, and each of its edges
has a bit mask of the alternatives that follow it. Nodes are hash-consed, so equal functions are
equal integers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from ruledsl.arrays.bitsets import from_integer
from ruledsl.arrays.graphs import connected_components
from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import Grouping
from ruledsl.arrays.types import Floats, Ids
from ruledsl.diagnostics import LimitError, Span
from ruledsl.limits import Limits
from ruledsl.match.constants import FALSE_ID, TRUE_ID

Probabilities = Sequence[float] | Floats
Edges = tuple[tuple[int, int], ...]
Operation = Callable[[int, int], int | None]
"""Gives the result for two leaves, and for any other terminal case. Otherwise it gives None."""

SPACING = 32  # a level's high bits rank the first choices; later ones go in between
_BOTTOM = 1 << 62
_RUN = 32  # diagrams that `fold` combines in sequence, before it goes on as a tree
_FEW = 16  # alternatives, whose probabilities Python sums faster than NumPy


def too_many(limits: Limits, origin: Span) -> LimitError:
    what = "this makes too many variables depend on each other to hold their joint states exactly"
    return limits.refusal("states", what, origin, "estimate with --samples 10000")


def members(mask: int, size: int) -> Ids:
    """The positions of the mask's set bits."""
    return from_integer(mask, size).nonzero()[0]


@lru_cache(maxsize=4096)
def _few_members(mask: int) -> tuple[int, ...]:
    return tuple(place for place in range(mask.bit_length()) if mask >> place & 1)


class Diagrams:
    """An MDD manager: the choices and their order, the unique table, and the computed table."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.room = _BOTTOM
        """How many nodes there may be."""
        # By choice:
        self.probabilities: list[Probabilities] = []
        self.origins: list[Span] = []
        self.levels: list[int] = []
        # By node, each after its children:
        self.choices: list[int] = []
        self.edges: list[Edges] = []
        self._deepest: list[int] = []
        self._numbers: dict[tuple[int, Edges], int] = {}
        self._results: dict[Operation, dict[tuple[int, int], int]] = defaultdict(dict)
        self._indicators: dict[int, dict[int, int]] = {}

    def fork(self, levels: list[int], work: int) -> Diagrams:
        """A copy with room for `work` more nodes. `levels` must keep every diagram ordered."""
        fork = Diagrams(self.limits)
        fork.probabilities, fork.origins = self.probabilities.copy(), self.origins.copy()
        fork.choices, fork.edges = self.choices.copy(), self.edges.copy()
        fork._deepest, fork._numbers = self._deepest.copy(), self._numbers.copy()
        fork.levels, fork.room = levels, len(self.edges) + work
        return fork

    def choice(self, probabilities: Probabilities, origin: Span, below: int = _BOTTOM) -> int:
        """A new choice, placed just under those at the level `below`, or else last."""
        number = len(self.probabilities)
        rank = number if below == _BOTTOM else below >> SPACING
        self.probabilities.append(
            np.asarray(probabilities)
            if len(probabilities) > _FEW
            else list(map(float, probabilities))
        )
        self.origins.append(origin)
        self.levels.append(rank << SPACING | number)
        return number

    def depth(self, diagram: int) -> int:
        """The level of the deepest choice that the diagram tests."""
        return self.levels[self._deepest[~diagram]] if diagram < 0 else -1

    def node(self, choice: int, masks: dict[int, int]) -> int:
        """The node that tests the choice. `masks` has the alternatives that lead to each child."""
        if len(masks) == 1:
            return next(iter(masks))
        edges = tuple(sorted(masks.items()))
        number = self._numbers.setdefault((choice, edges), fresh := ~len(self.edges))
        if number == fresh:
            if len(self.edges) > self.room:
                raise too_many(self.limits, self.origins[-1])
            deepest, levels = choice, self.levels
            for child in masks:
                if child < 0 and levels[self._deepest[~child]] > levels[deepest]:
                    deepest = self._deepest[~child]
            self.choices.append(choice)
            self.edges.append(edges)
            self._deepest.append(deepest)
        return number

    def apply(self, operation: Operation, left: int, right: int) -> int:
        """Bryant's apply. It has an explicit stack, since diagrams may be too deep to recurse."""
        if (result := operation(left, right)) is not None:
            return result
        known = self._results[operation]
        levels = self.levels
        choices = self.choices
        edges = self.edges
        pending = [(left, right)]
        while pending:
            a, b = pair = pending[-1]
            if pair in known:
                pending.pop()
                continue
            upper = levels[choices[~a]] if a < 0 else _BOTTOM
            lower = levels[choices[~b]] if b < 0 else _BOTTOM
            masks: dict[int, int] = {}
            others = edges[~b] if lower <= upper else ((b, -1),)
            for x, x_mask in edges[~a] if upper <= lower else ((a, -1),):
                for y, y_mask in others:
                    if mask := x_mask & y_mask:
                        child = operation(x, y)
                        if child is None and (child := known.get((x, y))) is None:
                            pending.append((x, y))
                        else:
                            masks[child] = masks.get(child, 0) | mask
            if pending[-1] is pair:
                known[pending.pop()] = self.node(choices[~a if upper <= lower else ~b], masks)
        return known[left, right]

    def fold(self, operation: Operation, diagrams: Iterable[int]) -> int:
        """Reduces by `apply`, the deepest first, so that each diagram costs only its size."""
        parts = sorted(diagrams, key=self.depth, reverse=True)
        while len(parts) > 1:
            runs, parts = [parts[k : k + _RUN] for k in range(0, len(parts), _RUN)], []
            for result, *others in runs:
                for other in others:
                    result = self.apply(operation, other, result)
                parts.append(result)
        return parts[0]

    def reachable(self, roots: Iterable[int], known: Container[int] = ()) -> list[int]:
        """The nodes under the roots, each after its children. The search stops at `known` nodes."""
        seen = {root for root in roots if root < 0 and root not in known}
        pending, edges = list(seen), self.edges
        while pending:
            for child, _ in edges[~pending.pop()]:
                if child < 0 and child not in seen and child not in known:
                    seen.add(child)
                    pending.append(child)
        return sorted(seen, reverse=True)

    def adopt(self, other: Diagrams, roots: Sequence[int], leaves: Ids | None = None) -> list[int]:
        """Copies of another manager's diagrams, on new choices. `leaves` may renumber values."""
        nodes = other.reachable(roots)
        used = sorted({other.choices[~node] for node in nodes}, key=other.levels.__getitem__)
        choices = {old: self.choice(other.probabilities[old], other.origins[old]) for old in used}
        copies = {} if leaves is None else dict(enumerate(leaves.tolist()))
        for node in nodes:
            masks = {copies.get(child, child): mask for child, mask in other.edges[~node]}
            copies[node] = self.node(choices[other.choices[~node]], masks)
        return [copies.get(root, root) for root in roots]

    def relabel(self, root: int, replace: Callable[[int], int]) -> int:
        """The diagram with each leaf replaced by a leaf, or by a diagram on deeper choices."""
        done: dict[int, int] = {}
        for node in self.reachable([root]):
            masks: dict[int, int] = defaultdict(int)
            for child, mask in self.edges[~node]:
                if child not in done:
                    done[child] = replace(child)
                masks[done[child]] |= mask
            done[node] = self.node(self.choices[~node], masks)
        return done[root] if root < 0 else replace(root)

    def indicators(self, roots: Iterable[int]) -> dict[int, dict[int, int]]:
        """For each node and each leaf under it, the Boolean diagram of reaching that leaf."""
        known = self._indicators
        for node in self.reachable(roots, known):
            by_leaf: dict[int, dict[int, int]] = {}
            full = 0
            for child, mask in self.edges[~node]:
                full |= mask
                for leaf, truth in known[child].items() if child < 0 else ((child, TRUE_ID),):
                    masks = by_leaf.setdefault(leaf, {})
                    masks[truth] = masks.get(truth, 0) | mask
            known[node] = truths = {}
            for leaf, masks in by_leaf.items():
                if rest := full - sum(masks.values()):
                    masks[FALSE_ID] = rest
                truths[leaf] = self.node(self.choices[~node], masks)
        return known

    def edge_probability(self, choice: int, mask: int) -> float:
        probabilities = self.probabilities[choice]
        if isinstance(probabilities, np.ndarray):
            return float(probabilities[members(mask, len(probabilities))].sum())
        return sum([probabilities[place] for place in _few_members(mask)])

    def support(self, roots: Iterable[int]) -> set[int]:
        """The choices that the diagrams test."""
        return {self.choices[~node] for node in self.reachable(roots)}

    def leaf_probabilities(
        self, roots: Iterable[int], fixed: Mapping[int, int] = {}
    ) -> dict[int, dict[int, float]]:
        """Weighted model counting: each node's distribution over leaves, given `fixed` choices."""
        known: dict[int, dict[int, float]] = {}
        for node in self.reachable(roots):
            known[node], choice = (totals := dict[int, float]()), self.choices[~node]
            for child, mask in self.edges[~node]:
                probability = (
                    mask >> fixed[choice] & 1
                    if choice in fixed
                    else self.edge_probability(choice, mask)
                )
                for leaf, chance in known[child].items() if child < 0 else ((child, 1.0),):
                    totals[leaf] = totals.get(leaf, 0.0) + probability * chance
        return known

    def components(self, nodes: Sequence[int]) -> Ids:
        """A label for each choice: its connected component in the graph of these nodes."""
        choices = self.choices
        links = [(choices[~n], choices[~c]) for n in nodes for c, _ in self.edges[~n] if c < 0]
        return connected_components(
            len(self.probabilities), *np.array(links, np.intp).reshape(-1, 2).T
        )


def variable_order(count: int, conjunction: Ids, vertex: Ids) -> list[int]:
    """An order of `count` choices that keeps the diagrams of some conjunctions small.

    It is the preorder of an elimination tree: a shared choice comes first, then each part that it
    joins. The arrays pair conjunctions with their vertices. Vertices from `count` up are defined
    atoms, which only link the choices.
    """
    first, _ = group([conjunction, vertex])
    conjunction, vertex = conjunction[first], vertex[first]
    linking = np.bincount(conjunction)[conjunction] > 1
    memberships = sorted(
        Grouping(vertex[linking], 0, conjunction[linking]),
        key=lambda pair: (len(pair[1]), -pair[0]),
    )
    # The least shared vertices are eliminated first, and so become the tree's leaves.
    above: dict[int, int] = {}
    children: dict[int, list[int]] = defaultdict(list)
    latest: dict[int, int] = {}
    for current, conjunctions in memberships:
        for number in conjunctions.tolist():
            top, latest[number] = latest.get(number, current), current
            while top != current and top in above:
                above[top], top = current, above[top]
            if top != current:
                above[top] = current
                children[current].append(top)
    pending = sorted({*range(count), *children}.difference(above), reverse=True)
    order = []
    while pending:
        order.append(current := pending.pop())
        pending += sorted(children.get(current, ()), reverse=True)
    return [current for current in order if current < count]
