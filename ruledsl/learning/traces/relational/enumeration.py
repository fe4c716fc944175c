"""Bottom-up feature construction: references and tests are read off the atoms that occur."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import combinations, product

import numpy as np

from ruledsl.arrays.keys import Index, run_starts
from ruledsl.arrays.types import Ids, Mask
from ruledsl.learning.rounding import short_number
from ruledsl.learning.traces.relational.features import (
    Argument,
    AtomPattern,
    Count,
    Equal,
    Feature,
    Free,
    Holds,
    Named,
    NumericComparison,
    NumericTest,
    Reference,
    Term,
    with_opposite,
)
from ruledsl.learning.traces.relational.log import NOTHING, Facts, Log
from ruledsl.learning.traces.relational.rows import StepRows

MAX_VALUES = 64
"""A variable with more values than this is not tested or set value by value."""

_MAX_PAIR_OBJECTS = 8  # a binary relation's argument may be named if it has at most this many
_MAX_PATTERNS = 4000  # of one predicate
_MAX_ATOMS = 20_000  # of one predicate are lifted,
_MIN_ROWS = 32  # or those of so many rows
_TERM_BITS = 40  # a key has a bit for each term, and above those the code of a constant
_MULTIPLIER = 0x5851F42D4C957F2D  # of the polynomial hash of an atom's keys
_BLANK = 0  # its number among the options for a pattern's argument
_UNIQUE_SHARE = 0.8  # of the rows where a reference finds an object, it must find only one
_RESET_SHARE = 0.1  # of the changes must give a value for it to be named among very many
_QUANTILES = 16  # thresholds offered for one quantity
_MAX_COMPARED = 12  # numbers that are compared with each other
_MAX_EQUALITIES = 12  # a quantity with more values than this gets thresholds only


class PatternFinder:
    """Lifts true atoms to patterns, by replacing each object with the terms that name it."""

    def __init__(self, rows: StepRows, terms: Sequence[Term], name_objects: bool = False) -> None:
        self._rows, self._terms, self._name_objects = rows, terms, name_objects
        places = np.tile(np.arange(rows.size), len(terms))
        codes = np.concatenate([np.empty(0, np.int32), *map(rows.value, terms)])
        self._objects = Index([places, codes])
        first, labels = self._objects.groups()
        bits = np.zeros(len(first), np.int64)
        np.bitwise_or.at(bits, labels, 1 << np.arange(len(terms)).repeat(rows.size))
        self._term_bits = np.append(bits[labels], 0)
        self._options: dict[int, Term | None] = dict(enumerate([None, *terms]))
        self._decoded: dict[int, list[int]] = {}

    def conditions(self) -> Iterator[AtomPattern]:
        """The patterns that some true atom fits, with and without blanks."""
        log = self._rows.log
        for lag, facts in product(range(log.history + 1), log.facts.values()):
            if not lag or facts.name in log.varying:
                places, columns = facts.at(self._rows.frames(lag)[rows := self._sample(facts)])
                nameable = self._nameable(facts, numbers=False)
                for terms in self._lift(rows[places], columns, nameable, [_BLANK]):
                    yield AtomPattern(facts.name, terms, lag)

    def _sample(self, facts: Facts) -> Ids:
        """Fewer rows for a large relation: the first, which have the changes, and a spread."""
        size, atoms = self._rows.size, facts.rows.size / (facts.versions.max() + 1)
        half = max(int(_MAX_ATOMS / max(atoms, 1)), _MIN_ROWS) // 2
        if size <= 2 * half:
            return np.arange(size)
        return np.append(np.arange(half), np.linspace(half, size - 1, half, dtype=np.intp))

    def heads(self, facts: Facts, columns: Sequence[Ids]) -> list[AtomPattern]:
        """The patterns without blanks that name the given atom of some row, commonest first."""
        places, nameable = np.arange(self._rows.size), self._nameable(facts, numbers=True)
        if facts.valued:  # however many values there are, a rule may reset the variable to one
            nameable[-1] |= np.bincount(columns[-1], minlength=len(nameable[-1])) > max(
                _RESET_SHARE * len(places), 1
            )
        return [AtomPattern(facts.name, t) for t in self._lift(places, columns, nameable, [])]

    def _lift(
        self, places: Ids, columns: Sequence[Ids], nameable: Sequence[Mask], blank: list[int]
    ) -> list[tuple[Term | None, ...]]:
        if not columns or not len(places):
            return [()] if len(places) else []
        keys = [
            self._term_bits[self._objects.find([places, column])]
            | (column * allowed[column]).astype(np.int64) << _TERM_BITS
            for column, allowed in zip(columns, nameable, strict=True)
        ]
        # Its order breaks ties between equivalent patterns, as of a symmetric relation.
        hashes = reduce(lambda total, key: total * _MULTIPLIER + key, keys)
        order = hashes.argsort()  # `np.unique` would make a stable sort, which is slower
        starts = np.flatnonzero(run_starts(hashes[order]))
        counts = np.diff(starts, append=len(order))
        commonest = order[starts[np.argsort(-counts, kind="stable")]]
        patterns: dict[tuple[int, ...], None] = {}
        for row in zip(*(key[commonest].tolist() for key in keys), strict=True):
            patterns.update(dict.fromkeys(product(*([*self._decode(key), *blank] for key in row))))
            if len(patterns) > _MAX_PATTERNS:
                break
        return [tuple(map(self._options.__getitem__, chosen)) for chosen in patterns]

    def _decode(self, key: int) -> list[int]:
        """The numbers of a key's terms among the options. They hash faster than the terms."""
        if key not in self._decoded:
            self._decoded[key] = [bit + 1 for bit in range(len(self._terms)) if key >> bit & 1]
            if code := key >> _TERM_BITS:
                self._options[-code] = Named(code)
                self._decoded[key].append(-code)
        return self._decoded[key]

    def _nameable(self, facts: Facts, numbers: bool) -> list[Mask]:
        """For each column, the constants that a pattern may name."""
        log, masks = self._rows.log, []
        most_objects = {1: MAX_VALUES, 2: _MAX_PAIR_OBJECTS}.get(facts.arity, 0)
        for place, seen in enumerate(facts.seen):
            allowed = np.zeros(len(log.constants), np.bool_)
            if place == facts.arity:
                allowed[seen] = len(seen) <= MAX_VALUES
                allowed &= numbers | np.isnan(log.numbers)
            elif self._name_objects and len(seen) <= most_objects:
                allowed = log.nameable
            masks.append(allowed)
        return masks


def reachable_terms(rows: StepRows, roots: Sequence[Term], depth: int, most: int) -> list[Term]:
    """The roots and, breadth first, the references from them that pick out a single object."""
    log, terms, names = rows.log, list(roots), rows.log.logged_order
    tried: set[AtomPattern] = set()
    for _ in range(depth):
        known = len(terms)
        links = [p for p in PatternFinder(rows, terms).conditions() if p.blanks and p not in tried]
        links = [link for link in links if not _is_constant(log, link)]
        tried.update(links)
        ranked = []
        for link in links:
            if known + len(link.blanks) > most:
                continue
            counts = rows.count(Count(link))
            matched = np.count_nonzero(counts)
            if np.count_nonzero(counts == 1) >= max(_UNIQUE_SHARE * matched, 1):
                static = link.name not in log.fluents  # on a tie, a fluent is the likelier cause
                # Coordinates are likely to be logged in the order in which relations take them.
                logged = names.index(link.name) if log.numeric_variable(link.blanks[0]) else 0
                rank = link.lag, len(link.blanks), -matched, len(link.supports), static, logged
                ranked.append((rank, link))
        for _, link in sorted(ranked, key=lambda entry: entry[0]):
            # Numbers that agree here, as at a goal in a corner, are still different variables.
            objects = (blank for blank in link.blanks if not log.numeric_variable(blank))
            fits = len(terms) + len(link.blanks) <= most
            if fits and not any(_is_alias(rows, blank, terms) for blank in objects):
                terms += link.blanks
        if len(terms) in (known, most):
            break
    return terms


def _is_constant(log: Log, link: AtomPattern) -> bool:
    """Whether it ends a chain of static relations with no root, which only names one object."""
    path = [link, *(support.pattern for support in link.supports)]
    rooted = any(isinstance(term, Argument | Free) for part in path for term in part.given)
    return len(path) > 1 and not rooted and all(part.name not in log.fluents for part in path)


def _is_alias(rows: StepRows, term: Term, terms: Iterable[Term]) -> bool:
    """Whether one of `terms` names the same object wherever `term` names any."""
    objects = rows.value(term)
    named = objects != NOTHING
    return any((rows.value(other) == objects)[named].all() for other in terms)


def features_of(
    rows: StepRows, terms: Sequence[Term], patterns: Iterable[AtomPattern]
) -> Iterator[Feature]:
    """The patterns, the tests on numbers and the equalities of terms, each with its opposite."""
    numeric = rows.log.numeric_variable
    numbers: list[Term] = [term for term in terms if isinstance(term, Argument)]
    for pattern in patterns:
        if not (rows.log.facts[pattern.name].valued and numeric(pattern.terms[-1])):
            yield from with_opposite(Holds(pattern))
        if rows.log.reads_value(pattern):
            numbers.append(pattern.blanks[0])
            yield from numeric_tests(rows, pattern.blanks[0])
    for term in terms:
        if isinstance(term, Argument):
            yield from numeric_tests(rows, term)
    for left, right in combinations(terms, 2):
        if not (numeric(left) and numeric(right)) and rows.words(Equal(left, right)).any():
            yield from with_opposite(Equal(left, right))
    numbers = [term for term in numbers if not np.isnan(rows.amount(term)).all()]
    for left, right in combinations(numbers[:_MAX_COMPARED], 2):
        yield from _comparisons(rows.log, left, right)


def _comparisons(log: Log, left: Term, right: Term) -> Iterator[Feature]:
    names = log.numeric_variable(left), log.numeric_variable(right)
    equality = ("=",) if all(names) else ()  # with an argument, that is a pattern
    for op in (*equality, *(("<", ">") if log.labels.isdisjoint(names) else ())):
        if log.are_comparable(*names):
            yield from with_opposite(NumericComparison(left, op, right))


def label_comparisons(log: Log, terms: Sequence[Term]) -> Iterator[NumericComparison]:
    """The comparisons that `features_of` leaves out, as one side may be only a label."""
    numbers = [term for term in terms if log.numeric_variable(term)][:_MAX_COMPARED]
    for left, right in combinations(numbers, 2):
        if not log.labels.isdisjoint(map(log.numeric_variable, (left, right))):
            offered = set(_comparisons(log, left, right))
            every = (NumericComparison(left, op, right) for op in ("=", "<", ">"))
            yield from (comparison for comparison in every if comparison not in offered)


def numeric_tests(rows: StepRows, quantity: Term | Count) -> Iterator[NumericTest]:
    """Thresholds at quantiles, and equality with each integer code or with few inner values."""
    amounts = rows.amount(quantity)
    amounts = np.sort(amounts[~np.isnan(amounts)])
    values = np.unique(amounts)
    coded = isinstance(quantity, Reference) and quantity.pattern.name in rows.log.codes
    if len(values) <= (MAX_VALUES if coded else _MAX_EQUALITIES):
        for value in (values if coded else values[1:-1]).tolist():
            yield NumericTest(quantity, "=", _number(value))
            if not isinstance(quantity, Count):
                yield NumericTest(quantity, "!=", _number(value))
    places = np.arange(1, len(values))
    if len(places) > _QUANTILES:
        quantiles = amounts[np.linspace(0, len(amounts) - 1, _QUANTILES + 1).astype(int)[1:-1]]
        places = np.unique(np.searchsorted(values, quantiles).clip(1))
    for place in places.tolist():
        cut = threshold_between(float(values[place - 1]), float(values[place]))
        yield from (NumericTest(quantity, op, cut) for op in (">=", "<"))


def threshold_between(low: float, high: float) -> int | float:
    return _number(float(short_number(low, high)))


def _number(value: float) -> int | float:
    return int(value) if value == int(value) else value
