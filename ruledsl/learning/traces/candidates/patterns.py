"""Reading off which patterns occur in some rows, rather than trying all that could be written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from ruledsl.arrays.keys import Index, group
from ruledsl.arrays.types import Ids, Mask
from ruledsl.learning.traces.candidates.log import Facts, Log
from ruledsl.learning.traces.candidates.rows import Rows
from ruledsl.learning.traces.candidates.terms import Named, Pattern, Term

MOST_TERMS = 40
MOST_VALUES = 64
"""A variable with more values than this is not tested or set value by value."""
_FEW_OBJECTS = 8
_MOST_PATTERNS = 4000  # of one name


class Namer:
    """Knows which of the terms name each object in each row."""

    def __init__(self, rows: Rows, terms: Sequence[Term], name_objects: bool = False) -> None:
        self.rows, self.terms, self.name_objects = rows, terms, name_objects
        places = np.tile(np.arange(rows.size), len(terms))
        codes = np.concatenate([np.empty(0, np.int32), *map(rows.value, terms)])
        self._named_objects = Index([places, codes])
        first, labels = self._named_objects.groups()
        names = np.zeros(len(first), np.int64)
        np.bitwise_or.at(names, labels, 1 << np.arange(len(terms)).repeat(rows.size))
        self._names = np.append(names[labels], 0)
        self._options: dict[int, list[Term | None]] = {}

    def occurring(self) -> Iterator[Pattern]:
        """The patterns that some true atom fits, with and without blanks."""
        log = self.rows.log
        for lag, facts in product(range(log.history + 1), log.facts.values()):
            if not lag or facts.name in log.with_past:
                places, columns = facts.at(self.rows.frames(lag))
                nameable = _nameable(log, facts, self.name_objects, numbers=False)
                for terms in self._spellings(places, columns, nameable, [None]):
                    yield Pattern(facts.name, terms, lag)

    def spelling(self, facts: Facts, places: Ids, columns: Sequence[Ids]) -> list[Pattern]:
        """The patterns without blanks that name any of these atoms of these rows."""
        nameable = _nameable(self.rows.log, facts, self.name_objects, numbers=True)
        return [Pattern(facts.name, t) for t in self._spellings(places, columns, nameable, [])]

    def _spellings(
        self, places: Ids, columns: Sequence[Ids], nameable: Sequence[Mask], blank: list[None]
    ) -> dict[tuple[Term | None, ...], None]:
        if not columns or not len(places):
            return {(): None} if len(places) else {}
        keys = [
            self._names[self._named_objects.find([places, column])]
            | (column * allowed[column]).astype(np.int64) << MOST_TERMS
            for column, allowed in zip(columns, nameable, strict=True)
        ]
        mixed = keys[0]
        for key in keys[1:]:
            mixed = mixed * 0x5851F42D4C957F2D + key
        _, first, counts = np.unique(mixed, return_index=True, return_counts=True)
        commonest = first[np.argsort(-counts, kind="stable")]
        found: dict[tuple[Term | None, ...], None] = {}
        for row in zip(*(key[commonest].tolist() for key in keys), strict=True):
            found.update(dict.fromkeys(product(*([*self._named(key), *blank] for key in row))))
            if len(found) > _MOST_PATTERNS:
                break
        return found

    def _named(self, key: int) -> list[Term | None]:
        if key not in self._options:
            self._options[key] = [term for place, term in enumerate(self.terms) if key >> place & 1]
            if key >> MOST_TERMS:
                self._options[key].append(Named(key >> MOST_TERMS))
        return self._options[key]


def _nameable(log: Log, facts: Facts, objects: bool, numbers: bool) -> list[Mask]:
    """For each column, the constants that a pattern may spell out."""
    nameable = []
    arity = facts.arity
    for place, seen in enumerate(facts.seen):
        allowed = np.zeros(len(log.constants), np.bool_)
        if place == arity:
            allowed[seen] = len(seen) <= MOST_VALUES
            allowed &= numbers | np.isnan(log.numbers)
        elif objects and arity <= 2 and len(seen) <= (MOST_VALUES, _FEW_OBJECTS)[arity - 1]:
            allowed = log.lasting
        nameable.append(allowed)
    return nameable


def distinct_situations(rows: Rows, among: Ids, terms: Sequence[Term]) -> Ids:
    """Of those rows, one for each frame and choice of objects."""
    columns = [rows.frames(0), *map(rows.value, terms)]
    return among.take(np.sort(group([column[among] for column in columns])[0]))
