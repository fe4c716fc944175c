"""Invariant detection: yes/no predicates that say where things are, as SAS+ variables do."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from attrs import evolve

from ruledsl.arrays.digraph import strong_components
from ruledsl.arrays.keys import group
from ruledsl.learning.traces.relational.features import NEXT, AtomPattern
from ruledsl.learning.traces.relational.log import Log
from ruledsl.match.relation import Relation, concatenate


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


def mutex_groups(log: Log) -> Iterator[tuple[str, ...]]:
    """Sets of yes/no predicates of which each thing has exactly one, like one-hot columns.

    Two that exclude each other are linked if one replaces the other in some step.
    """
    yes_no = [log.facts[name] for name in sorted(log.fluents) if not log.facts[name].valued]
    for arity in sorted({facts.arity for facts in yes_no}):
        alike = [facts for facts in yes_no if facts.arity == arity]
        if len(alike) < 2:
            continue
        names = [facts.name for facts in alike]
        changes = (Relation((e.steps, *e.columns)) for e in log.effects if e.name in names)
        steps, *objects = concatenate(list(changes)).distinct().columns
        before, after = (
            np.array([facts.has(log.frames[lag][steps], tuple(objects)) for facts in alike], float)
            for lag in (0, NEXT)
        )
        replaces = np.maximum(before - after, 0) @ np.maximum(after - before, 0).T
        linked = (replaces + replaces.T > 0) & (before @ before.T + after @ after.T == 0)
        for members in strong_components(
            dict(enumerate(np.flatnonzero(r).tolist() for r in linked))
        ):
            had, has = before[members].sum(axis=0), after[members].sum(axis=0)
            if len(members) > 1 and (had == has).all() and had.max() == 1:
                yield tuple(names[member] for member in sorted(members))


def siblings(pattern: AtomPattern, group: Iterable[str]) -> list[AtomPattern]:
    """The pattern under the other names of a mutex group."""
    return [evolve(pattern, name=name) for name in group if name != pattern.name]
