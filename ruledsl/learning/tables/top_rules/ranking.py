"""Top-K ranking by J-measure, whose K-th best so far is the threshold that prunes a search."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, islice, repeat
from typing import NamedTuple

import numpy as np
from attrs import define, field, frozen

from ruledsl.arrays.types import Floats, Ids
from ruledsl.data.j_measure import j_measure
from ruledsl.learning.progress import Progress

_DIGITS = 12  # J is rounded, so that ties do not depend on floating-point error
_SLACK = 0.5 * 10.0**-_DIGITS

_Shorter = dict[tuple[int, tuple[int, ...]], float]


@frozen(eq=False)
class RuleLattice:
    """The conditions and conclusions (heads) to choose from. Condition `i` has bitset `i`."""

    rows: int
    columns: Ids
    """For each condition, its column."""
    slots: Ids
    """For each condition, its slot. A rule has at most one condition from a slot."""
    counts: Ids
    """For each condition, the number of rows in which it holds."""
    masks: Ids
    """For each conclusion, the bitsets of the rows where it holds and where its column is known."""
    head_columns: Ids
    concluded: Ids
    """For each conclusion, the number of rows in which it holds."""
    known: Ids
    """For each conclusion, the number of rows in which its column is known."""


class RankedRule(NamedTuple):
    """Rules sort best first: by J, then the shorter, then by conclusion and conditions."""

    minus_j: float
    length: int
    head: int
    body: tuple[int, ...]
    hits: int
    misses: int


class Rules(NamedTuple):
    """Rules of one length, as parallel arrays."""

    head: Ids
    body: Ids
    hits: Ids
    misses: Ids
    j: Floats


@define
class TopKSearch:
    """A search that admits rules level by level, the shortest first."""

    space: RuleLattice
    top: int
    max_conditions: int
    keep_redundant: bool
    budget: int
    """The most rules of one length to evaluate."""
    progress: Progress
    ranking: list[RankedRule] = field(factory=list)
    """The top K so far."""
    truncated: set[int] = field(factory=set)
    """The rule lengths at which the budget ran out, so that the result may not be exact."""

    def min_j(self, length: int) -> float:
        """The least J with which a rule of this length may still enter the top K."""
        if len(self.ranking) < self.top:
            return _SLACK
        last = self.ranking[-1]
        return -last.minus_j + (_SLACK if last.length < length else -_SLACK)

    def _j(self, heads: Ids, hits: Ids, misses: Ids | int) -> Floats:
        return j_measure(hits, hits + misses, self.space.concluded[heads], self.space.known[heads])

    def _shorter(self) -> _Shorter:
        """At the start of a level, the rules that can make a longer one redundant."""
        return {} if self.keep_redundant else {rule[2:4]: rule.minus_j for rule in self.ranking}

    def _admit(self, rules: Rules, shorter: _Shorter, floor: Floats | float = 0) -> None:
        """Merges the rules into the top K. Those under `floor` are known to be redundant.

        A rule is redundant if a subset of its conditions has at least its J. That shorter rule
        ranks above it, so it is enough to look in `shorter`, the top K of the earlier levels.
        """
        length = rules.body.shape[1]
        min_j = self.min_j(length)
        least = min_j if self.keep_redundant else np.maximum(min_j, floor)
        rows = (rules.j >= least).nonzero()[0]
        if len(rows) > self.top and not shorter:  # none is redundant, so only the best can enter
            j = rules.j[rows]
            rows = rows[j >= np.partition(j, -self.top)[-self.top] - 2 * _SLACK]
        if not len(rows):
            return
        minus_j, bodies = -rules.j[rows].round(_DIGITS), np.sort(rules.body[rows], axis=1)
        order = np.lexsort((*bodies.T[::-1], rules.head[rows], minus_j))

        def ranked() -> Iterator[RankedRule]:
            for start in range(0, len(order), self.top):
                chunk = order[start : start + self.top]
                heads, hits, misses = (
                    a[rows[chunk]].tolist() for a in (rules.head, rules.hits, rules.misses)
                )
                ranks = (
                    minus_j[chunk].tolist(),
                    repeat(length),
                    heads,
                    map(tuple, bodies[chunk].tolist()),
                )
                yield from map(RankedRule, *ranks, hits, misses)

        def redundant(rule: RankedRule) -> bool:
            subsets = (part for size in range(1, length) for part in combinations(rule.body, size))
            return any(shorter.get((rule.head, part), 0) <= rule.minus_j for part in subsets)

        fresh = (rule for rule in ranked() if not redundant(rule)) if shorter else ranked()
        self.ranking = sorted([*self.ranking, *islice(fresh, self.top)])[: self.top]
