"""Terms and features, evaluated on many steps at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ruledsl.arrays.keys import Index, expand_ranges
from ruledsl.arrays.types import Ids, Mask
from ruledsl.learning.traces.bits import Words, pack, unpack
from ruledsl.learning.traces.candidates.log import Log
from ruledsl.learning.traces.candidates.terms import (
    NEXT,
    Argument,
    Bound,
    Count,
    Each,
    Feature,
    Holds,
    Named,
    Pattern,
    Reached,
    Rule,
    Same,
    Term,
)
from ruledsl.syntax.tree import ORDERINGS

_TESTS: dict[str, Callable[[Any, Any], Any]] = {**ORDERINGS, "=": np.equal, "!=": np.not_equal}


class Rows:
    """Each row is a step, with an object for each of the `roots`. Every answer is remembered."""

    def __init__(self, log: Log, steps: Ids, roots: Mapping[Term, Ids] | None = None) -> None:
        self.log = log
        self.steps = steps
        self.size = len(steps)
        self.roots = dict(roots or {})
        self._values = dict(self.roots)
        self._frames: dict[int, Ids] = {}
        self._words: dict[Feature, Words] = {}
        self._counts: dict[Count, Ids] = {}
        self._expanded: tuple[Pattern, Ids, Rows] | None = None
        self.everything = pack(np.ones(self.size, np.bool_))

    def take(self, rows: Ids, extra: Mapping[Term, Ids] | None = None) -> Rows:
        roots = {term: column[rows] for term, column in self.roots.items()}
        return Rows(self.log, self.steps[rows], {**roots, **(extra or {})})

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
                case Reached(pattern):
                    index, starts, counts = self._matches(pattern)
                    first = index.order.take(starts, mode="clip")
                    columns = self.log.facts[pattern.name].rows.columns
                    for blank in pattern.blanks:
                        self._values[blank] = columns[blank.place + 1][first] * (counts > 0)
        return self._values[term]

    def _matches(self, pattern: Pattern) -> tuple[Index, Ids, Ids]:
        facts = self.log.facts[pattern.name]
        places = (0, *(place + 1 for place, term in enumerate(pattern.terms) if term is not None))
        index = facts.rows.index(places)
        versions = facts.versions[self.frames(pattern.lag)]
        return index, *index.ranges([versions, *map(self.value, pattern.given)])

    def expand(self, link: Pattern) -> tuple[Ids, Rows]:
        """A row for every way of filling the blanks, and the row that each comes from."""
        if self._expanded is None or self._expanded[0] != link:
            index, starts, counts = self._matches(link)
            parents, places = expand_ranges(starts, counts)
            columns, found = self.log.facts[link.name].rows.columns, index.order[places]
            blanks: dict[Term, Ids] = {b: columns[b.place + 1][found] for b in link.blanks}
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

    def words(self, feature: Feature) -> Words:
        """The rows where the feature's terms exist and it holds."""
        if feature not in self._words:
            self._words[feature] = self._test(feature) & self.defined(feature.given)
        return self._words[feature]

    def _test(self, feature: Feature) -> Words:
        match feature:
            case Holds(pattern, True):
                return pack(self._matches(pattern)[2] > 0)
            case Holds(pattern):
                return ~self.words(Holds(pattern))
            case Same(left, right, sign):
                return pack((self.value(left) == self.value(right)) == sign)
            case Bound(quantity, op, number):
                return pack(_TESTS[op](self.amount(quantity), number))
            case Each(count):
                return pack(self.count(count) > 0)

    def defined(self, terms: Iterable[Term]) -> Words:
        return self.all(Holds(term.pattern) for term in terms if isinstance(term, Reached))

    def all(self, features: Iterable[Feature]) -> Words:
        words = self.everything
        for feature in features:
            words = words & self.words(feature)
        return words

    def where(self, features: Iterable[Feature]) -> Mask:
        return unpack(self.all(features), self.size)

    def chances(self, features: Iterable[Feature]) -> Ids:
        """How many instances a rule with these conditions has in each row."""
        features = tuple(features)
        instances: Ids = self.where(features).astype(np.int32)
        for feature in features:
            if isinstance(feature, Each):
                instances *= self.count(feature.count)
        return instances

    def outcomes(self, head: Holds) -> tuple[Mask, Mask]:
        """Where the effect could happen, and where it did."""
        name, terms = head.pattern.name, head.pattern.terms
        possible = [Holds(head.pattern, not head.sign)]
        if name in self.log.gappy:
            possible += [Holds(Pattern(name, (*terms[:-1], None), lag)) for lag in (0, NEXT)]
        could = self.where(possible)
        return could, could & self.where([Holds(Pattern(name, terms, NEXT), head.sign)])

    def instances(self, rule: Rule) -> Ids:
        """The rule's chances of changing each row's atom, whose arguments are the roots."""
        rows = np.flatnonzero(self.log.takes(rule.action, self.steps))
        own = self if rule.action is None else self.take(rows)
        chances = np.zeros(self.size, np.int32)
        chances[rows] = own.chances(rule.body)
        for root, term in zip(self.roots, rule.head.given, strict=False):
            chances[rows] *= own.value(root) == own.value(term)
        return chances
