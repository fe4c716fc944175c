"""The terms near an action or a changed atom, and the features that can be said of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from ruledsl.arrays.types import Ids, Mask
from ruledsl.learning.traces.bits import some
from ruledsl.learning.traces.candidates.log import NOTHING, Log
from ruledsl.learning.traces.candidates.patterns import MOST_VALUES, Namer, distinct_situations
from ruledsl.learning.traces.candidates.rows import Rows
from ruledsl.learning.traces.candidates.terms import (
    Argument,
    Bound,
    Count,
    Each,
    Feature,
    Free,
    Holds,
    Named,
    Pattern,
    Same,
    Term,
    both_ways,
    closed,
)
from ruledsl.learning.traces.candidates.thresholds import bounds

SUPPORT = 2.0
"""The price in nats of a condition that only reaches a term."""
_SEARCHED = 12_000, 20_000  # rows in and out of focus that the search looks at
_PAIRS = 400_000  # pairs of a row and an atom that patterns are read from
_UNIQUE = 0.8  # the share of its rows in which a term must pick out one object


class Scope:
    """Rows that share an action. `focus` marks those where something happens."""

    def __init__(self, rows: Rows, action: str | None, focus: Mask) -> None:
        log = rows.log
        self.rows, self.action = rows, action
        arguments = map(Argument, range(0 if action is None else log.arities[action]))
        self.roots: list[Term] = [*arguments, *rows.roots]
        sides = np.flatnonzero(focus), np.flatnonzero(~focus)
        chosen = [some(side, most) for side, most in zip(sides, _SEARCHED, strict=True)]
        self.chosen = np.concatenate(chosen)
        """The rows that make up the sample."""
        self.focused = len(chosen[0])
        """How many of the sample's rows, which come first, are in focus."""
        self.weights = [len(a) / max(len(b), 1) for a, b in zip(sides, chosen, strict=True)]
        """How many rows each one of the sample stands for, in focus and out of it."""
        self.sample = rows.take(self.chosen)
        self._features: dict[bool, list[Feature]] = {}

    def glance(self, most: int, focused_only: bool = False) -> Rows:
        """A few different rows of the sample, to read patterns from."""
        log = self.rows.log
        atoms = len(log.trace.members) / log.trace.frames * (log.history + 1)
        most = max(32, min(most, int(_PAIRS / max(atoms, 1))))
        sides = [np.arange(self.focused), np.arange(self.focused, self.sample.size)]
        sides = [distinct_situations(self.sample, s, self.roots) for s in sides[: 2 - focused_only]]
        return self.sample.take(np.concatenate([some(side, most // len(sides)) for side in sides]))

    def balanced(self, most: int) -> Ids:
        """Rows of the sample, as many in focus as out of it where there are enough."""
        sides = np.arange(self.focused), np.arange(self.focused, self.sample.size)
        return np.concatenate([some(side, most // 2) for side in sides])

    @cached_property
    def terms(self) -> list[Term]:
        depth, most = (3, 16) if self.rows.roots else (5, 32)
        return reach(self.glance(600, focused_only=True), self.roots, depth, most)

    @cached_property
    def overview(self) -> Rows:
        return self.glance(2000)

    @cached_property
    def patterns(self) -> list[Pattern]:
        return list(Namer(self.overview, self.terms).occurring())

    def features(self, name_objects: bool) -> list[Feature]:
        """What can be said of the terms, with or without naming particular objects."""
        if name_objects not in self._features:
            patterns = self.patterns
            if name_objects:
                patterns = list(Namer(self.overview, self.terms, True).occurring())
            found = list(features(self.overview, self.terms, patterns))
            self._features[name_objects] = found + list(self._identities() if name_objects else ())
        return self._features[name_objects]

    def _identities(self) -> Iterator[Feature]:
        for root in self.roots:
            codes = np.unique(self.sample.value(root))
            if len(codes) <= MOST_VALUES:
                for code in codes[self.rows.log.lasting[codes]].tolist():
                    yield from both_ways(Same(root, Named(code)))


def reach(rows: Rows, roots: Sequence[Term], depth: int, most: int) -> list[Term]:
    """The roots, then outwards along relations wherever those lead to just one object."""
    terms = list(roots)
    tried: set[Pattern] = set()
    for _ in range(depth):
        known = len(terms)
        links = [p for p in Namer(rows, terms).occurring() if p.blanks and p not in tried]
        links = [link for link in links if not _is_landmark(rows.log, link)]
        tried.update(links)
        ranked = []
        for link in links:
            counts = rows.count(Count(link))
            found = np.count_nonzero(counts)
            if np.count_nonzero(counts == 1) >= max(_UNIQUE * found, 1):
                fixed = link.name not in rows.log.fluents  # on a tie, what changes is the cause
                rank = link.lag, len(link.blanks), -found, len(link.supports), fixed
                ranked.append((rank, link))
        for _, link in sorted(ranked, key=lambda entry: entry[0]):
            fresh = not any(_repeats(rows, blank, terms) for blank in link.blanks)
            if fresh and len(terms) + len(link.blanks) <= most and _joins(rows.log, link):
                terms += link.blanks
        if len(terms) == known:
            break
    return terms


def _is_landmark(log: Log, link: Pattern) -> bool:
    """A chain of unchanging relations that starts nowhere only spells out a particular object."""
    chain = [link, *(support.pattern for support in link.supports)]
    rooted = any(isinstance(term, Argument | Free) for part in chain for term in part.given)
    return len(chain) > 1 and not rooted and all(part.name not in log.fluents for part in chain)


def _repeats(rows: Rows, term: Term, terms: Iterable[Term]) -> bool:
    """Whether another term names the same object wherever this one names any."""
    own = rows.value(term)
    named = own != NOTHING
    return any((rows.value(other) == own)[named].all() for other in terms)


def _joins(log: Log, link: Pattern) -> bool:
    """Whether the link's blanks can matter other than by their own values."""
    facts = log.facts[link.name]
    if not facts.valued or link.terms[-1] is not None or len(link.blanks) > 1:
        return True
    others = [column for f in log.facts.values() for column in f.seen if f is not facts]
    shared = any(np.isin(facts.seen[-1], column).any() for column in (*others, *log.arguments))
    return shared or facts.width > 1 or bool(log.history)


def features(rows: Rows, terms: Sequence[Term], patterns: Iterable[Pattern]) -> Iterator[Feature]:
    numbers = dict.fromkeys(term for term in terms if isinstance(term, Argument))
    for pattern in patterns:
        yield from both_ways(Holds(pattern))
        if rows.log.reads_value(pattern):
            yield from bounds(rows, pattern.blanks[0])
    for term in numbers:
        yield from bounds(rows, term)
    for left, right in combinations(terms, 2):
        if rows.words(Same(left, right)).any():
            yield from both_ways(Same(left, right))


def support_price(log: Log, support: Feature) -> float:
    """That only one object is of some type may well be an accident of a small world."""
    unchanging = isinstance(support, Holds) and support.pattern.name not in log.fluents
    return SUPPORT + (unchanging and not support.given)


def surcharge(log: Log, feature: Feature) -> float:
    """What breaks ties between features, in nats: the plainer one is likelier to be the cause."""
    cost = 1.5 * sum(_names_object(log, feature, term) for term in feature.given)
    match feature:
        case Holds(pattern, sign):
            lag = 0.5 + 0.1 * pattern.lag if pattern.lag else 0
            return 2 * cost + lag + 0.2 * (not sign) + 0.6 * bool(pattern.blanks) * (2 - sign)
        case Same(_, _, sign):
            return 2 * cost + 0.3 + 0.1 * (not sign)
        case Bound(Count(_, filters), op):
            return 0.5 + 2 * len(closed(filters)[1:]) + 0.1 * (op != ">=")
        case Bound(_, op):
            return 0.2 * (op == "!=")
        case Each(count):
            return surcharge(log, Bound(count, ">=", 1)) + 0.5
    return 0


def _names_object(log: Log, feature: Feature, term: Term) -> bool:
    valued = isinstance(feature, Holds) and log.facts[feature.pattern.name].valued
    return isinstance(term, Named) and not (valued and term is feature.given[-1])
