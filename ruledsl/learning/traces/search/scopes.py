"""Propositionalisation: a stratified sample of one action's rows, with its features as bitsets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from attrs import frozen

from ruledsl.arrays.bitsets import Bits, popcount
from ruledsl.arrays.keys import group
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.learning.traces import objective
from ruledsl.learning.traces.relational.enumeration import (
    MAX_VALUES,
    PatternFinder,
    features_of,
    reachable_terms,
)
from ruledsl.learning.traces.relational.features import (
    Argument,
    AtomPattern,
    Count,
    Equal,
    Feature,
    Named,
    Term,
    count_in,
    with_opposite,
)
from ruledsl.learning.traces.relational.rows import StepRows, subsample
from ruledsl.learning.traces.search.counts import CountSearch, is_link

_SAMPLED_CHANGES = 12_000  # rows with a change that the search looks at
_SAMPLED_OTHERS = 20_000
_REFERENCE_ROWS = 600  # from which references are read
_PATTERN_ROWS = 2000  # from which patterns are read
_COUNT_ROWS = 4000  # on which counts are ranked
# The longest path to a reference, and the most terms. Rows with free variables are many more.
_ACTION_REACH = 5, 32
_FREE_REACH = 3, 16


@frozen(eq=False)
class FeaturePool:
    """Features, each with its bitset over a scope's sample and its complexity."""

    features: list[Feature]
    words: Bits
    complexities: Floats

    @staticmethod
    def of(rows: StepRows, features: Iterable[Feature]) -> FeaturePool:
        """Of features that hold in the same rows, only the simplest is kept."""
        costs = objective.complexities_with_supports(rows.log, features)
        simplest = rows.distinct(sorted(costs, key=costs.__getitem__))
        words = np.frombuffer(b"".join(simplest), np.uint64).reshape(
            len(simplest), len(rows.everything)
        )
        return FeaturePool(
            list(simplest.values()), words, np.array([costs[f] for f in simplest.values()])
        )

    @cached_property
    def counts(self) -> list[tuple[int, Count]]:
        """The place and the count of each feature that tests one."""
        return [(k, counted) for k, f in enumerate(self.features) if (counted := count_in(f))]

    def __add__(self, other: FeaturePool) -> FeaturePool:
        return FeaturePool(
            self.features + other.features,
            np.vstack([self.words, other.words]),
            np.append(self.complexities, other.complexities),
        )

    def holding_in(self, rows: Bits) -> FeaturePool:
        """The features that hold in all these rows."""
        return self.only(popcount(rows & ~self.words) == 0)

    def only(self, wanted: Sequence[bool] | Mask) -> FeaturePool:
        places = np.flatnonzero(wanted)
        features = [self.features[place] for place in places]
        return FeaturePool(features, self.words[places], self.complexities[places])


class Scope:
    """Rows that share an action, and the terms and features that rules may use in them."""

    def __init__(self, rows: StepRows, action: str | None, changed: Mask) -> None:
        self.rows, self.action = rows, action
        arguments = map(Argument, range(0 if action is None else rows.log.arities[action]))
        self.roots: list[Term] = [*arguments, *rows.roots]
        strata = np.flatnonzero(changed), np.flatnonzero(~changed)
        drawn = subsample(strata[0], _SAMPLED_CHANGES), subsample(strata[1], _SAMPLED_OTHERS)
        self.sampled = np.concatenate(drawn)
        """The rows of the sample. Those with a change come first."""
        self.changes = len(drawn[0])
        self.weights = [len(a) / max(len(b), 1) for a, b in zip(strata, drawn, strict=True)]
        """How many rows a sampled row stands for, with a change and without."""
        self.sample = rows.take(self.sampled)
        self._strata = np.arange(self.changes), np.arange(self.changes, self.sample.size)

    @cached_property
    def terms(self) -> list[Term]:
        rows = self._distinct_rows(self._strata[:1], _REFERENCE_ROWS)
        depth, most = _FREE_REACH if self.rows.roots else _ACTION_REACH
        return reachable_terms(rows, self.roots, depth, most)

    @cached_property
    def lifted_pool(self) -> FeaturePool:
        """The features that name no object."""
        features = features_of(self._pattern_rows, self.terms, self.patterns)
        return FeaturePool.of(self.sample, features)

    @cached_property
    def full_pool(self) -> FeaturePool:
        """Also the features that name particular objects."""
        rows, lifted = self._pattern_rows, set(self.patterns)
        patterns = PatternFinder(rows, self.terms, name_objects=True).conditions()
        ground = features_of(rows, (), (pattern for pattern in patterns if pattern not in lifted))
        features = *self.lifted_pool.features, *ground, *self._identities()
        return FeaturePool.of(self.sample, features)

    def count_search(self) -> CountSearch:
        """It is large, so it is kept only where several effects share the scope."""
        return self._new_count_search() if self.rows.roots else self._shared_count_search

    @cached_property
    def _shared_count_search(self) -> CountSearch:
        return self._new_count_search()

    def _new_count_search(self) -> CountSearch:
        rows = np.concatenate([subsample(stratum, _COUNT_ROWS // 2) for stratum in self._strata])
        links = (pattern for pattern in self.patterns if is_link(self.rows, pattern))
        return CountSearch(self.sample.take(rows), self.roots, self.terms, links)

    @cached_property
    def _pattern_rows(self) -> StepRows:
        return self._distinct_rows(self._strata, _PATTERN_ROWS)

    @cached_property
    def patterns(self) -> list[AtomPattern]:
        """Those that some true atom fits, and that name no object."""
        return list(PatternFinder(self._pattern_rows, self.terms).conditions())

    def _distinct_rows(self, strata: Sequence[Ids], most: int) -> StepRows:
        """Equally many rows of each stratum, which differ in their frame or their objects."""
        sample = self.sample
        columns = [sample.frames(0), *map(sample.value, self.roots)]
        distinct = (s.take(np.sort(group([column[s] for column in columns])[0])) for s in strata)
        return sample.take(np.concatenate([subsample(s, most // len(strata)) for s in distinct]))

    def _identities(self) -> Iterator[Feature]:
        """The tests that a root is a particular object."""
        for root in self.roots:
            codes = np.unique(self.sample.value(root))
            if len(codes) <= MAX_VALUES:
                for code in codes[self.rows.log.nameable[codes]].tolist():
                    yield from with_opposite(Equal(root, Named(code)))
