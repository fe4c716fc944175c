"""Invariant detection: yes/no predicates that say where things are, as SAS+ variables do."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from ruledsl.arrays.keys import group
from ruledsl.learning.traces.relational.features import NEXT, AtomPattern
from ruledsl.learning.traces.relational.log import Log


def position_places(log: Log, name: str) -> tuple[int, ...]:
    """The most arguments that form a position, of which each thing has one and keeps one.

    The other arguments name the thing. The result is empty if the predicate is not of that kind.
    """
    facts = log.facts[name]
    if facts.valued:
        return ()
    versions = [facts.versions[log.frames[lag]] for lag in (0, NEXT)]
    steps = group(versions)[0]
    for size in range(facts.arity):
        for thing in combinations(range(facts.arity), size):
            sides = []
            for lag in (0, NEXT):
                rows, columns = facts.at(log.frames[lag][steps])
                keys = np.array([rows, *(columns[place] for place in thing)])
                sides.append(keys[:, np.lexsort(keys)])
            before, after = sides
            if np.array_equal(before, after) and np.diff(before).any(axis=0).all():
                return tuple(place for place in range(facts.arity) if place not in thing)
    return ()


def whereabouts(pattern: AtomPattern, places: tuple[int, ...]) -> AtomPattern:
    """The pattern that finds the present position of the thing that `pattern` places."""
    terms = (None if place in places else term for place, term in enumerate(pattern.terms))
    return AtomPattern(pattern.name, tuple(terms))
