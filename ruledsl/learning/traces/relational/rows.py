"""Vectorised evaluation of terms and features on many steps at once, as columns and bitsets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ruledsl.arrays.bitsets import Bits, pack, unpack
from ruledsl.arrays.keys import Index, expand_ranges
from ruledsl.arrays.types import Ids, Mask
from ruledsl.learning.traces.relational.candidates import Candidate
from ruledsl.learning.traces.relational.features import (
    NEXT,
    Argument,
    AtomPattern,
    Count,
    EachMatch,
    Equal,
    Feature,
    Holds,
    Named,
    NumericComparison,
    NumericTest,
    Reference,
    Term,
)
from ruledsl.learning.traces.relational.log import Log
from ruledsl.syntax.tree import ORDERINGS

_TESTS: dict[str, Callable[[Any, Any], Any]] = {**ORDERINGS, "=": np.equal, "!=": np.not_equal}


def subsample(rows: Ids, most: int) -> Ids:
    """At most `most` of the rows, in order. The sample is uniform, and the same on every run."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]


class StepRows:
    """Each row is a step, with an object bound to each of the `roots`. Results are memoised."""

    def __init__(self, log: Log, steps: Ids, roots: Mapping[Term, Ids] | None = None) -> None:
        self.log = log
        self.steps = steps
        self.size = len(steps)
        self.roots = dict(roots or {})
        self._values = dict(self.roots)
        self._frames: dict[int, Ids] = {}
        self._versions: dict[tuple[str, int], Ids] = {}
        self._words: dict[Feature, Bits] = {}
        self._counts: dict[Count, Ids] = {}
        self._expanded: tuple[AtomPattern, Ids, StepRows] | None = None
        self.everything = pack(np.ones(self.size, np.bool_))

    def take(self, rows: Ids, extra: Mapping[Term, Ids] | None = None) -> StepRows:
        roots = {term: column[rows] for term, column in self.roots.items()}
        return StepRows(self.log, self.steps[rows], {**roots, **(extra or {})})

    def frames(self, lag: int) -> Ids:
        if lag not in self._frames:
            self._frames[lag] = self.log.frames[lag][self.steps]
        return self._frames[lag]

    def value(self, term: Term) -> Ids:
        """The term's object in each row, or NOTHING. Of several that fit, it is the first."""
        if term not in self._values:
            match term:
                case Argument(place):
                    self._values[term] = self.log.arguments[place][self.steps]
                case Named(code):
                    self._values[term] = np.full(self.size, code, np.int32)
                case Reference(pattern, place, increment) if increment:
                    values = self.value(Reference(pattern, place))
                    self._values[term] = self.log.plus(pattern.name, values, increment)
                case Reference(pattern):
                    index, starts, counts = self._matches(pattern)
                    first = index.order.take(starts, mode="clip")
                    columns = self.log.facts[pattern.name].rows.columns
                    for blank in pattern.blanks:
                        self._values[blank] = columns[blank.place + 1][first] * (counts > 0)
        return self._values[term]

    def _matches(self, pattern: AtomPattern) -> tuple[Index, Ids, Ids]:
        index, probe = self._lookup(pattern)
        return index, *index.ranges(probe)

    def _lookup(self, pattern: AtomPattern) -> tuple[Index, list[Ids]]:
        """The index of the true atoms on the pattern's given places, and each row's key into it."""
        facts = self.log.facts[pattern.name]
        places = (0, *(place + 1 for place, term in enumerate(pattern.terms) if term is not None))
        index = facts.rows.index(places)
        if (key := (pattern.name, pattern.lag)) not in self._versions:
            self._versions[key] = facts.versions[self.frames(pattern.lag)]
        return index, [self._versions[key], *map(self.value, pattern.given)]

    def expand(self, link: AtomPattern) -> tuple[Ids, StepRows]:
        """A row for every way of filling the blanks, and the row that each comes from."""
        if self._expanded is None or self._expanded[0] != link:
            index, starts, counts = self._matches(link)
            parents, places = expand_ranges(starts, counts)
            columns, atoms = self.log.facts[link.name].rows.columns, index.order[places]
            blanks: dict[Term, Ids] = {b: columns[b.place + 1][atoms] for b in link.blanks}
            self._expanded = link, parents, self.take(parents, blanks)
        return self._expanded[1:]

    def count(self, count: Count) -> Ids:
        if not count.filters:
            return self._matches(count.link)[2]
        if count not in self._counts:
            parents, rows = self.expand(count.link)
            passing = parents[rows.where(count.filters)]
            self._counts[count] = np.bincount(passing, minlength=self.size).astype(np.int32)
        return self._counts[count]

    def amount(self, quantity: Term | Count) -> NDArray[Any]:
        if isinstance(quantity, Count):
            return self.count(quantity)
        return self.log.numbers[self.value(quantity)]

    def words(self, feature: Feature) -> Bits:
        """The bitset of the rows where the feature's terms exist and it holds."""
        if (words := self._words.get(feature)) is None:
            words = self._words[feature] = self._test(feature) & self.defined(feature.given)
        return words

    def _test(self, feature: Feature) -> Bits:
        match feature:
            case Holds(pattern, True):
                index, probe = self._lookup(pattern)
                return pack(index.find(probe) >= 0)
            case Holds(pattern):
                return ~self.words(Holds(pattern))
            case Equal(left, right, sign):
                return pack((self.value(left) == self.value(right)) == sign)
            case NumericTest(quantity, op, number):
                return pack(_TESTS[op](self.amount(quantity), number))
            case NumericComparison(left, op, right):
                return pack(_TESTS[op](self.amount(left), self.amount(right)))
            case EachMatch(count):
                return pack(self.count(count) > 0)

    def defined(self, terms: Iterable[Term]) -> Bits:
        return self.all(term.pattern.path[-1] for term in terms if isinstance(term, Reference))

    def all(self, features: Iterable[Feature]) -> Bits:
        words = self.everything
        for feature in features:
            words = words & self.words(feature)
        return words

    def distinct(self, features: Iterable[Feature]) -> dict[bytes, Feature]:
        """The first feature with each bitset, less those that hold in all rows or in none."""
        firsts: dict[bytes, Feature] = {}
        for feature in features:
            firsts.setdefault(self.words(feature).tobytes(), feature)
        for constant in (self.everything, np.zeros_like(self.everything)):
            firsts.pop(constant.tobytes(), None)
        return firsts

    def where(self, features: Iterable[Feature]) -> Mask:
        return unpack(self.all(features), self.size)

    def instances(self, features: Iterable[Feature]) -> Ids:
        """How many instances a rule with these conditions has in each row."""
        features = tuple(features)
        instances: Ids = self.where(features).astype(np.int32)
        for feature in features:
            if isinstance(feature, EachMatch):
                instances *= self.count(feature.count)
        return instances

    def outcomes(self, head: Holds) -> tuple[Mask, Mask]:
        """Where the effect could happen, and where it did."""
        name, terms = head.pattern.name, head.pattern.terms
        possible = [Holds(head.pattern, not head.sign)]
        if name in self.log.partly_observed:
            possible += [Holds(AtomPattern(name, (*terms[:-1], None), lag)) for lag in (0, NEXT)]
        could = self.where(possible)
        return could, could & self.where([Holds(AtomPattern(name, terms, NEXT), head.sign)])

    def instances_of(self, rule: Candidate) -> Ids:
        """How many of the rule's instances change the atom whose arguments are a row's roots."""
        rows = np.flatnonzero(self.log.takes(rule.action, self.steps))
        taking = self if rule.action is None else self.take(rows)
        instances = np.zeros(self.size, np.int32)
        instances[rows] = taking.instances(rule.body)
        for root, term in zip(self.roots, rule.head.given, strict=False):
            instances[rows] *= taking.value(root) == taking.value(term)
        return instances
