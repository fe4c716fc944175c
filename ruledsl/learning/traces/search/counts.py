"""Greedy construction of aggregate features, which become `exists` and `count` definitions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from attrs import frozen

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

_KEPT = 12  # counts offered to the search for one effect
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
        patterns: Iterable[AtomPattern],
    ) -> None:
        self._rows, self._roots, self._terms = rows, roots, terms
        links = [p for p in patterns if p.blanks and not p.lag and self._is_link(p)]
        links.sort(key=lambda link: (len(link.supports), not link.given, len(link.blanks)))
        self._expansions = {link: self._expand(link) for link in links[:_MAX_LINKS]}
        self.tried = sum(len(expansion.filters) + 1 for expansion in self._expansions.values())

    def _is_link(self, pattern: AtomPattern) -> bool:
        """Whether it matches the objects of a unary fluent, or those related to the terms."""
        log, terms = self._rows.log, pattern.given
        if log.reads_value(pattern):
            return False
        if not terms:
            return len(pattern.blanks) == 1 and pattern.name in log.fluents
        simple = len(set(terms)) == len(terms) and len(pattern.blanks) <= _MAX_BLANKS
        return simple and (not self._rows.roots or any(isinstance(term, Free) for term in terms))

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
        """Counts are judged where the `necessary` conditions hold, so as not to restate those."""
        possible, happened = self._rows.outcomes(head)
        possible &= self._rows.where(necessary)
        scores: dict[Count, float] = {}
        seen: set[bytes] = set()

        def consider(counted: Count) -> None:
            expansion = self._expansions[counted.link]
            passing = expansion.parents[expansion.rows.where(counted.filters)]
            amounts = np.bincount(passing, minlength=len(possible))[possible]
            if amounts.tobytes() not in seen:
                seen.add(amounts.tobytes())
                penalty = _PART_PENALTY * len(with_supports(counted.parts))
                scores[counted] = _best_split_gain(amounts, happened[possible]) - penalty

        for link, expansion in self._expansions.items():
            for filters in ((), *((feature,) for feature in expansion.filters)):
                consider(Count(link, filters))
        for size in range(1, _MAX_FILTERS):
            promising = [c for c in scores if len(c.filters) == size and scores[c] > _MIN_GAIN]
            for counted in sorted(promising, key=lambda c: -scores[c])[:_EXTENDED]:
                for feature in self._expansions[counted.link].filters:
                    longer = Count(counted.link, (*counted.filters, feature))
                    consider(longer)
                    if longer in scores and scores[longer] < scores[counted] + _MIN_GAIN / 2:
                        del scores[longer]
        return sorted(scores, key=lambda counted: -scores[counted])[:_KEPT]


def _is_filter(feature: Feature) -> bool:
    if isinstance(feature, Equal):
        return not feature.sign
    return not (isinstance(feature, Holds) and feature.pattern.blanks)


def _filter_rank(feature: Feature) -> tuple[int, int, bool]:
    return len(with_supports([feature])), len(feature.given), not getattr(feature, "sign", True)


def _best_split_gain(amounts: Ids, happened: Mask) -> float:
    """The gain from the best single test on the amounts, by equality or threshold."""
    rows, hits = np.bincount(amounts), np.bincount(amounts, happened)
    sums = np.array([hits, rows, rows * hits.sum() / max(len(amounts), 1)])
    parts = np.hstack([sums, np.cumsum(sums, axis=1)])
    return float(split_gain(parts, sums.sum(axis=1, keepdims=True)).max(initial=0))
