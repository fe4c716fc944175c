"""Invariant detection: yes/no predicates that say where things are, as SAS+ variables do."""

from __future__ import annotations

from collections.abc import Container
from itertools import combinations
from typing import NamedTuple

from ruledsl.arrays.keys import group
from ruledsl.learning.traces.relational.features import NEXT, AtomPattern
from ruledsl.learning.traces.relational.log import Log
from ruledsl.match.relation import Relation


class Position(NamedTuple):
    """No thing is ever in two places, or turns up from nowhere."""

    places: tuple[int, ...]
    """The arguments that form the position. The others name the thing."""
    is_conserved: bool
    """Whether no thing vanishes either."""


def position(log: Log, name: str) -> Position | None:
    """The most arguments of the predicate that form a position, if any do."""
    facts = log.facts[name]
    if facts.valued or not any(effect.name == name and effect.sign for effect in log.effects):
        return None
    steps = group([facts.versions[log.frames[lag]] for lag in (0, NEXT)])[0]
    sides = [facts.at(log.frames[lag][steps]) for lag in (0, NEXT)]
    for size in range(facts.arity):
        for thing in combinations(range(facts.arity), size):
            before, after = (Relation((rows, *(c[k] for k in thing))) for rows, c in sides)
            single = all(side.distinct().size == side.size for side in (before, after))
            if single and (before.find(after.columns) >= 0).all():
                places = tuple(place for place in range(facts.arity) if place not in thing)
                return Position(places, before.size == after.size)
    return None


def whereabouts(pattern: AtomPattern, places: Container[int]) -> AtomPattern:
    """The pattern that finds the present position of the thing that `pattern` places."""
    terms = (None if place in places else term for place, term in enumerate(pattern.terms))
    return AtomPattern(pattern.name, tuple(terms))
