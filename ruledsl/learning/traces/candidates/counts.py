"""Counts of nearby objects: the candidates for `exists` and `count` definitions."""

from __future__ import annotations

import numpy as np

from ruledsl.arrays.types import Ids, Mask
from ruledsl.learning.traces.candidates.patterns import Namer
from ruledsl.learning.traces.candidates.rows import Rows
from ruledsl.learning.traces.candidates.scopes import Scope, features, reach
from ruledsl.learning.traces.candidates.terms import (
    Count,
    Feature,
    Free,
    Holds,
    Pattern,
    Same,
    closed,
)
from ruledsl.learning.traces.statistics import contrast

_KEPT = 12
_LINKS = 24
_DEEPENED = 6  # how many of the best counts are tried with one more filter
_FILTERS = 3
_MOST_FILTERS = 40  # on offer for one link
_TELLING = 8.0  # nats


class Counter:
    """Finds the counts around a scope's terms that tell most about an effect."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.rows = scope.sample.take(scope.balanced(4000))
        links = [p for p in scope.patterns if p.blanks and not p.lag and self._is_near(p)]
        links.sort(key=lambda link: (len(link.supports), not link.given, len(link.blanks)))
        self._links = [self._filtered(link) for link in links[:_LINKS]]
        self.tried = sum(len(filters) + 1 for *_, filters in self._links)

    def _is_near(self, link: Pattern) -> bool:
        terms = link.given
        plain = len(set(terms)) == len(terms) and len(link.blanks) <= 2
        if self.rows.log.reads_value(link):
            return False
        if not terms:
            return len(link.blanks) == 1 and link.name in self.rows.log.fluents
        return plain and (not self.rows.roots or any(isinstance(term, Free) for term in terms))

    def _filtered(self, link: Pattern) -> tuple[Pattern, Ids, Rows, list[Feature]]:
        parents, inner = self.rows.expand(link)
        count = Count(link)
        glance = inner.take(np.arange(0, inner.size, inner.size // 1000 + 1))
        outer = list(dict.fromkeys((*self.scope.roots, *link.given, *self.scope.terms[:8])))[:16]
        known = [*outer, *link.blanks]
        terms = [t for t in reach(glance, known, 1, len(known) + 6) if t in known or count.owns(t)]
        patterns = (p for p in Namer(glance, terms).occurring() if not p.lag)
        offered = (f for f in features(glance, terms, patterns) if _is_filter(f))
        filters: dict[bytes, Feature] = {}
        for feature in sorted(
            (f for f in offered if any(map(count.owns, f.given))), key=_plainness
        ):
            filters.setdefault(glance.words(feature).tobytes(), feature)
        for useless in (glance.everything, glance.everything & np.uint64(0)):
            filters.pop(useless.tobytes(), None)
        return link, parents, inner, list(filters.values())[:_MOST_FILTERS]

    def telling(self, head: Holds, necessary: list[Feature]) -> list[Count]:
        """They are judged where the necessary conditions hold, lest they only echo those."""
        could, did = self.rows.outcomes(head)
        could &= self.rows.where(necessary)
        scores: dict[Count, float] = {}
        seen: set[bytes] = set()

        def consider(count: Count, parents: Ids, inner: Rows) -> None:
            amounts = np.bincount(parents[inner.where(count.filters)], minlength=len(could))[could]
            if amounts.tobytes() not in seen:
                seen.add(amounts.tobytes())
                scores[count] = _association(amounts, did[could]) - 3 * _size(count)

        for link, parents, inner, filters in self._links:
            for chosen in ((), *((part,) for part in filters)):
                consider(Count(link, chosen), parents, inner)
        for size in range(1, _FILTERS):
            sized = [c for c in scores if len(c.filters) == size and scores[c] > _TELLING]
            for count in sorted(sized, key=lambda c: -scores[c])[:_DEEPENED]:
                _, parents, inner, filters = next(e for e in self._links if e[0] == count.link)
                for part in filters:
                    longer = Count(count.link, (*count.filters, part))
                    consider(longer, parents, inner)
                    if longer in scores and scores[longer] < scores[count] + _TELLING / 2:
                        del scores[longer]
        return sorted(scores, key=lambda count: -scores[count])[:_KEPT]


def _is_filter(feature: Feature) -> bool:
    if isinstance(feature, Same):
        return not feature.sign
    return not (isinstance(feature, Holds) and feature.pattern.blanks)


def _plainness(feature: Feature) -> tuple[int, int, bool]:
    return len(closed([feature])), len(feature.given), not getattr(feature, "sign", True)


def _size(count: Count) -> int:
    return len(closed(count.parts))


def _association(amounts: Ids, happened: Mask) -> float:
    """The gain from the best single test on the amounts."""
    rows, hits = np.bincount(amounts), np.bincount(amounts, happened)
    sums = np.array([hits, rows, rows * hits.sum() / max(len(amounts), 1)])
    parts = np.hstack([sums, np.cumsum(sums, axis=1)])
    return float(contrast(parts, sums.sum(axis=1, keepdims=True)).max(initial=0))
