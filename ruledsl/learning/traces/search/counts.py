"""Greedy construction of aggregate features, which become `exists` and `count` definitions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from ruledsl.arrays.types import Ids, Mask
from ruledsl.learning.traces.relational.enumeration import (
    PatternFinder,
    features_of,
    reachable_terms,
)
from ruledsl.learning.traces.relational.features import (
    AtomPattern,
    Count,
    Equal,
    Feature,
    Free,
    Holds,
    Term,
    with_supports,
)
from ruledsl.learning.traces.relational.rows import StepRows
from ruledsl.learning.traces.statistics import split_gain

_OFFERED = 12  # counts offered to the search for one effect
_WEAKER_CAUSES, _OFFERED_WEAKER = 2, 2  # more rounds of ranking, and the counts that each adds
_MAX_LINKS = 24
_MAX_BLANKS = 2  # of a link
_MAX_FILTERS = 3  # of one count
_FILTER_OPTIONS = 40  # tried for one link
_FILTER_ROWS = 1000  # from which filters are read
_OUTER_REFERENCES = 8  # of the scope's terms that a filter may mention, beside the link's
_OUTER_TERMS = 16  # that a filter may mention in all
_INNER_REFERENCES = 6  # that may start from a counted object
_EXTENDED = 6  # the best counts of each size are tried with one more filter
_MIN_GAIN = 8.0  # nats that a count must gain to be extended; the extension must add half as many
_PART_PENALTY = 3.0  # nats for each condition of a count, in ranking


@frozen(eq=False)
class _Expansion:
    """A row for each match of a link, the row that it came from, and the filters on offer."""

    parents: Ids
    rows: StepRows
    filters: list[Feature]


class CountSearch:
    """Finds the counts of objects near some terms that best predict an effect."""

    def __init__(
        self,
        rows: StepRows,
        roots: Sequence[Term],
        terms: Sequence[Term],
        links: Iterable[AtomPattern],
    ) -> None:
        self._rows, self._roots, self._terms = rows, roots, terms
        links = sorted(links, key=lambda p: (len(p.supports), not p.given, len(p.blanks)))
        self._expansions = {link: self._expand(link) for link in links[:_MAX_LINKS]}
        self.simple = [
            Count(link, filters)
            for link, expansion in self._expansions.items()
            for filters in ((), *((feature,) for feature in expansion.filters))
        ]
        """The counts with at most one filter."""
        self.tried = len(self.simple)
        self._counted: dict[Count, NDArray[np.uint8]] = {}

    def _expand(self, link: AtomPattern) -> _Expansion:
        parents, matches = self._rows.expand(link)
        binds = Count(link).binds
        sample = matches.take(np.arange(0, matches.size, matches.size // _FILTER_ROWS + 1))
        outer = dict.fromkeys((*self._roots, *link.given, *self._terms[:_OUTER_REFERENCES]))
        known = [*list(outer)[:_OUTER_TERMS], *link.blanks]
        reached = reachable_terms(sample, known, 1, len(known) + _INNER_REFERENCES)
        terms = [term for term in reached if term in known or binds(term)]
        patterns = (p for p in PatternFinder(sample, terms).conditions() if not p.lag)
        offered = (f for f in features_of(sample, terms, patterns) if _is_filter(f))
        simplest = sorted((f for f in offered if any(map(binds, f.given))), key=_filter_rank)
        filters = list(sample.distinct(simplest).values())
        return _Expansion(parents, matches, filters[:_FILTER_OPTIONS])

    def best(self, head: Holds, necessary: list[Feature]) -> list[Count]:
        """Counts are judged where the `necessary` conditions hold, so as not to restate those.

        A strong cause hides a weak one, so they are judged again where the best count is 0.
        """
        possible, happened = self._rows.outcomes(head)
        possible &= self._rows.where(necessary)
        scores = self._scores(possible, happened)
        offered = list(scores)[:_OFFERED]
        for _ in range(_WEAKER_CAUSES):
            best = next(iter(scores), None)
            if best is None or scores[best] < _MIN_GAIN:
                break
            possible = possible & (self._amounts(best) == 0)
            scores = self._score_all(self.simple, possible, happened, set())
            offered += [
                counted for counted in islice(scores, _OFFERED_WEAKER) if scores[counted] > 0
            ]
        return list(dict.fromkeys(offered))

    def _scores(self, possible: Mask, happened: Mask) -> dict[Count, float]:
        """The counts with up to one filter, and the extensions of the best, the best first."""
        seen: set[bytes] = set()
        scores = self._score_all(self.simple, possible, happened, seen)
        for size in range(1, _MAX_FILTERS):
            promising = [c for c in scores if len(c.filters) == size and scores[c] > _MIN_GAIN]
            for counted in sorted(promising, key=lambda c: -scores[c])[:_EXTENDED]:
                filters = self._expansions[counted.link].filters
                longer = [Count(counted.link, (*counted.filters, f)) for f in filters]
                least = scores[counted] + _MIN_GAIN / 2
                extended = self._score_all(longer, possible, happened, seen)
                scores |= {count: score for count, score in extended.items() if score >= least}
        return dict(sorted(scores.items(), key=lambda entry: -entry[1]))

    def _score_all(
        self, counts: list[Count], possible: Mask, happened: Mask, seen: set[bytes]
    ) -> dict[Count, float]:
        """The counts whose amounts have not been `seen`, the best first."""
        rows, fresh = np.flatnonzero(possible), {}
        for counted in counts:
            amounts = self._amounts(counted).take(rows)
            if (key := amounts.tobytes()) not in seen:
                seen.add(key)
                fresh[counted] = amounts
        gains = _best_split_gains(list(fresh.values()), happened[rows]) if fresh else []
        scores = (gain - _PART_PENALTY * c.size for c, gain in zip(fresh, gains, strict=True))
        return dict(sorted(zip(fresh, scores, strict=True), key=lambda entry: -entry[1]))

    def _amounts(self, counted: Count) -> NDArray[np.uint8]:
        if counted not in self._counted:
            expansion = self._expansions[counted.link]
            passing = expansion.parents[expansion.rows.where(counted.filters)]
            amounts = np.bincount(passing, minlength=self._rows.size)
            self._counted[counted] = amounts.clip(max=np.iinfo(np.uint8).max).astype(np.uint8)
        return self._counted[counted]


def is_link(rows: StepRows, pattern: AtomPattern) -> bool:
    """Whether it matches the objects of a unary fluent, or those related to the terms."""
    log, terms = rows.log, pattern.given
    if not pattern.blanks or pattern.lag or log.reads_value(pattern):
        return False
    if not terms:
        return len(pattern.blanks) == 1 and pattern.name in log.fluents
    simple = len(set(terms)) == len(terms) and len(pattern.blanks) <= _MAX_BLANKS
    return simple and (not rows.roots or any(isinstance(term, Free) for term in terms))


def _is_filter(feature: Feature) -> bool:
    if isinstance(feature, Equal):
        return not feature.sign
    return not (isinstance(feature, Holds) and feature.pattern.blanks)


def _filter_rank(feature: Feature) -> tuple[int, int, bool]:
    return len(with_supports([feature])), len(feature.given), not getattr(feature, "sign", True)


def _best_split_gains(counts: list[NDArray[np.uint8]], happened: Mask) -> list[float]:
    """For each count, the gain from the best single test on it, by equality or threshold."""
    size = int(np.max(counts, initial=0)) + 1
    rows = np.array([np.bincount(amounts, minlength=size) for amounts in counts])
    hits = np.array([np.bincount(amounts[happened], minlength=size) for amounts in counts])
    sums = np.array([hits, rows, rows * happened.sum() / max(len(happened), 1)])
    parts = np.concatenate([sums, np.cumsum(sums, axis=2)], axis=2)
    return list(split_gain(parts, sums.sum(axis=2, keepdims=True)).max(axis=1).tolist())
