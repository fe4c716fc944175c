"""Canonical forms of labelled hypergraphs, by colour refinement and individualisation.

Two states that differ only by a renaming of unnamed objects get the same form, and so do two rules
that differ only by a renaming of logical variables.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Hashable, Iterable, Mapping
from typing import Any

Hyperedge = tuple[int, tuple[int, ...]]
"""A label's number, and the vertices in order."""

_Recursion = Generator[tuple[list[Hyperedge], int], int, int]
"""Yields the edges and depth of each form that it needs, is sent that form, and returns its own."""

_EDGES_A_STEP = 32  # so that the budget bounds the time for large graphs too


class TooSymmetric(Exception):
    """Telling the vertices apart takes more steps than the budget allows."""


class CanonicalForms:
    """Numbers hypergraphs, equally if they are isomorphic. `budget` is shared by all the calls.

    A vertex that refinement gives a colour of its own is fixed, and the rest falls into
    components. Only where no vertex has one is each vertex of the smallest cell tried in turn.
    """

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._numbers: dict[Hashable, int] = {}
        self._known: dict[tuple[frozenset[Hyperedge], int], int] = {}

    def number(self, label: Hashable) -> int:
        return self._numbers.setdefault(label, len(self._numbers))

    def form(self, edges: Iterable[Hyperedge]) -> int:
        # A trampoline: a chain is fixed from its ends inwards, deeper than Python's stack allows.
        stack = [self._form(list(edges), 0)]
        result: Any = None
        while stack:
            try:
                stack.append(self._form(*stack[-1].send(result)))
                result = None
            except StopIteration as done:
                stack.pop()
                result = done.value
        return int(result)

    def _form(self, edges: list[Hyperedge], depth: int) -> _Recursion:
        labels = sorted(label for label, vertices in edges if not vertices)
        parts = []
        for part in _components(edges):
            parts.append((yield from self._connected_form(part, depth)))
        return self.number((tuple(labels), tuple(sorted(parts))))

    def _connected_form(self, edges: frozenset[Hyperedge], depth: int) -> _Recursion:
        if (edges, depth) not in self._known:
            cells = self._refine(edges)
            if alone := {cell[0]: colour for colour, cell in cells.items() if len(cell) == 1}:
                choices = [alone]
            else:
                cell = cells[min(cells, key=lambda colour: (len(cells[colour]), colour))]
                choices = _individualisations(cell, edges)
            forms = []
            for tags in choices:
                forms.append((yield self._fix(edges, tags, depth), depth + 1))
            self._known[edges, depth] = min(forms)
        return self._known[edges, depth]

    def _refine(self, edges: frozenset[Hyperedge]) -> dict[int, list[int]]:
        """The vertices by colour, refined until stable or until one is alone in its cell."""
        colours = {vertex: 0 for _, vertices in edges for vertex in vertices}
        count = 0
        while True:
            self._spend(len(edges) * (len(colours) > 1))
            around = defaultdict(list)
            for label, vertices in edges:
                edge_colour = self.number((label, *[colours[vertex] for vertex in vertices]))
                for place, vertex in enumerate(vertices):
                    around[vertex].append((edge_colour, place))
            cells = defaultdict(list)
            for vertex, neighbourhood in around.items():
                colours[vertex] = self.number(tuple(sorted(neighbourhood)))
                cells[colours[vertex]].append(vertex)
            if len(cells) == count or any(len(cell) == 1 for cell in cells.values()):
                return cells
            count = len(cells)

    def _fix(
        self, edges: Iterable[Hyperedge], tags: Mapping[int, int], depth: int
    ) -> list[Hyperedge]:
        """The edges with the tagged vertices taken out, and their tags made part of the labels."""
        return [
            (label, vertices)
            if tags.keys().isdisjoint(vertices)
            else (
                self.number((label, depth, tuple(map(tags.get, vertices)))),
                tuple(vertex for vertex in vertices if vertex not in tags),
            )
            for label, vertices in edges
        ]

    def _spend(self, edges: int) -> None:
        self.budget -= -(-edges // _EDGES_A_STEP)
        if self.budget < 0:
            raise TooSymmetric


def _incidence(edges: Iterable[Hyperedge]) -> dict[int, list[Hyperedge]]:
    incident = defaultdict(list)
    for edge in edges:
        for vertex in edge[1]:
            incident[vertex].append(edge)
    return incident


def _individualisations(cell: list[int], edges: frozenset[Hyperedge]) -> list[dict[int, int]]:
    """The vertices to fix in each try. Twins, which an automorphism swaps, are fixed together."""
    incident = _incidence(edges)

    def are_twins(a: int, b: int) -> bool:
        swap = {a: b, b: a}
        moved = incident[a] + incident[b]
        return all((label, tuple(swap.get(v, v) for v in ends)) in edges for label, ends in moved)

    twins: list[list[int]] = []
    for vertex in cell:
        if group := next((group for group in twins if are_twins(group[0], vertex)), None):
            group.append(vertex)
        else:
            twins.append([vertex])
    return [{vertex: -1 - place for place, vertex in enumerate(group)} for group in twins]


def _components(edges: Iterable[Hyperedge]) -> list[frozenset[Hyperedge]]:
    incident = _incidence(edges)
    components = []
    while incident:
        component = incident.popitem()[1]
        for _, vertices in component:
            for vertex in vertices:
                component += incident.pop(vertex, ())
        components.append(frozenset(component))
    return components
