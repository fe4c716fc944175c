"""Percolation graph matching, seeded by colour refinement, for frames that differ little.

It matches nearly all objects in near-linear time. The few whose facts then differ form a small
problem of their own, which a slower and more careful method can solve.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import islice

import numpy as np

from ruledsl.arrays.digraph import distances
from ruledsl.arrays.keys import fingerprint, run_starts, set_fingerprints
from ruledsl.arrays.types import Ids, Mask
from ruledsl.learning.traces.graph_matching import EditCost, Hyperedge, edits

_OPEN = 16  # objects are left open, or more if more differ
_DEPTH = 4  # of colour refinement

_Frame = frozenset[Hyperedge]
Solver = Callable[[_Frame, _Frame, list[int], EditCost], list[int]]
"""Improves a match: for each of the second frame's objects, one of the first's."""


class AnchoredMatch:
    """A match of two frames' objects that is fixed but for the open ones, which may change."""

    def __init__(self, ours: _Frame, theirs: _Frame, size: int, suspects: Collection[int] = ()):
        """`suspects` are those of our objects that are likeliest to have changed."""
        self.match = list(range(size))
        """For each of their objects, one of ours."""
        changed = set(self.match)
        if size > _OPEN:
            self.match = _percolate(ours, theirs, size, suspects)
            touched = (o for (_, objects), _ in edits(ours, theirs, self.match) for o in objects)
            changed = _with_neighbours({*suspects, *touched}, ours)
        self._ours = sorted(changed)
        partners = {partner: o for o, partner in enumerate(self.match)}
        self._theirs = [partners[o] for o in self._ours]
        self._places = {o: place for place, o in enumerate(self._ours)}
        self._shapes: dict[tuple[int, tuple[int | None, ...]], int] = {}
        renamed = ((kind, tuple([self.match[o] for o in objects])) for kind, objects in theirs)
        self._frames = self._reduced(ours), self._reduced(renamed)
        self._templates = list(self._shapes)

    def _reduced(self, facts: Iterable[Hyperedge]) -> _Frame:
        """The facts about open objects. The fixed objects become part of the predicate."""
        reduced = []
        for kind, objects in sorted(f for f in facts if not self._places.keys().isdisjoint(f[1])):
            shape = kind, tuple(None if o in self._places else o for o in objects)
            places = tuple(self._places[o] for o in objects if o in self._places)
            reduced.append((self._shapes.setdefault(shape, len(self._shapes)), places))
        return frozenset(reduced)

    def solve(self, solver: Solver, start: list[int], cost: EditCost) -> list[int]:
        """The match `start`, with the open objects matched anew."""

        def reduced_cost(fact: Hyperedge, added: bool) -> float:
            (kind, template), places = self._templates[fact[0]], iter(fact[1])
            objects = tuple(self._ours[next(places)] if o is None else o for o in template)
            return cost((kind, objects), added)

        solution = solver(
            *self._frames, [self._places[start[o]] for o in self._theirs], reduced_cost
        )
        match = list(start)
        for theirs, place in zip(self._theirs, solution, strict=True):
            match[theirs] = self._ours[place]
        return match


def _with_neighbours(objects: set[int], facts: _Frame) -> set[int]:
    """Adds the nearest related objects, since a wrong match may have spread from those."""
    neighbours: dict[int, set[int]] = defaultdict(set)
    for _, related in facts:
        for one in related if len(related) > 1 else ():
            neighbours[one].update(related)
    nearest = distances(sorted(objects), lambda one: sorted(neighbours[one]))
    return set(islice(nearest, max(len(objects), _OPEN)))


def _percolate(ours: _Frame, theirs: _Frame, size: int, suspects: Collection[int]) -> list[int]:
    """Pairs objects that look alike, the most distinctive first, and so tells more apart.

    The two frames form one graph, in which their objects come after ours.
    """
    rows: dict[int, list[tuple[int, ...]]] = defaultdict(list)
    for shift, facts in ((0, ours), (size, theirs)):
        for kind, objects in sorted(facts):
            rows[len(objects)].append((kind, *(o + shift for o in objects)))
    tables = [np.array(table).T for arity, table in rows.items() if arity]
    names = np.zeros(2 * size, np.intp)  # a pair is named after our object, from 1
    last = np.isin(np.arange(2 * size), list(suspects))
    while (waiting := np.flatnonzero(names == 0)).size:
        waiting = waiting[np.argsort(last[waiting], kind="stable")]
        tables = [table[:, (names[table[1:]] == 0).any(axis=0)] for table in tables]
        linked = np.zeros(2 * size, np.bool_)
        for table in tables:
            linked[table[1:, (names[table[1:]] == 0).sum(axis=0) > 1]] = True
        options = (_pairs(level, waiting, linked) for level in _refinements(tables, names)[::-1])
        first, second = next(pairs for pairs in options if len(pairs[0]))
        names[first] = names[second] = first + 1
    return list((names[size:] - 1).tolist())


def _refinements(tables: list[Ids], names: Ids) -> list[Ids]:
    """Each object's colour at each depth. A paired object keeps its name as its colour."""
    levels = [names]
    for _ in range(_DEPTH):
        owners, roles = [np.empty(0, np.intp)], [np.empty(0, np.uint64)]
        for table in tables:
            facts = fingerprint(table[0], *levels[-1][table[1:]])
            owners.append(table[1:].ravel())
            roles.append((facts + np.arange(len(table) - 1, dtype=np.uint64)[:, None]).ravel())
        members = fingerprint(np.concatenate(roles))
        totals = set_fingerprints(np.concatenate(owners), members, len(names))
        levels.append(np.where(names > 0, names, totals.view(np.int64)))
    return levels


def _pairs(colouring: Ids, waiting: Ids, linked: Mask) -> tuple[Ids, Ids]:
    """The objects of a colour that each frame has once or, if there are none, some look-alikes.

    Look-alikes `linked` to unpaired objects are paired one at a time, as those must then follow.
    """
    size = len(colouring) // 2
    sides = [waiting[waiting < size], waiting[waiting >= size]]
    colours, labels = np.unique(colouring[np.concatenate(sides)], return_inverse=True)
    halves = np.split(labels, 2)
    counts = np.array([np.bincount(half, minlength=len(colours)) for half in halves])
    taken = (counts == 1).all(axis=0).astype(np.intp)
    if not taken.any():
        taken = counts.min(axis=0)
        alike = np.unique(halves[0][linked[sides[0]]])
        if len(alike := alike[taken[alike] > 0]):
            taken[alike] = 0
            taken[alike[np.argmin(np.ptp(counts, axis=0)[alike])]] = 1
    chosen = []
    for side, half in zip(sides, halves, strict=True):
        order = np.argsort(half, kind="stable")
        places = np.arange(len(order))
        ranks = places - np.maximum.accumulate(places * run_starts(half[order]))
        chosen.append(side[order[ranks < taken[half[order]]]])
    return chosen[0], chosen[1]
