"""Top-down refinement, as in FOIL: adds to a clause the conditions that most raise its gain.

The gain is the log-likelihood that a clause adds to a noisy-OR, at the best of a grid of rates.
It and the clause's cost are in nats.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.ragged import sums
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.learning.relations.clauses import (
    LINK,
    ClauseCode,
    Groundings,
    PathClause,
    SideCondition,
)
from ruledsl.learning.relations.completeness import LABELLED, Completeness
from ruledsl.learning.relations.noisy_or import log_chance
from ruledsl.learning.relations.targets import Coverage, LearningTarget
from ruledsl.syntax.tree import BLANK, Literal

_GRID = 3.0 ** np.arange(-4, 4)  # rates, as multiples of a first guess
_DISCOUNT = 0.9  # of the gain, for each literal: a longer rule must be clearly better
_MOST_DISPERSION = 1.5
_SAMPLE = 1500  # misses by which conditions are compared
_VERIFIED = 2  # conditions whose estimated gain is worked out in full


class ScoredClause(NamedTuple):
    clause: PathClause
    coverage: Coverage
    gain: float
    """Discounted, and less the cost."""
    rate: float


class ClauseRefiner:
    """`closed` names are false where they are not stated, so a condition may negate them.

    A clause has at `most` so many conditions, and costs `price` times its description length.
    """

    def __init__(
        self,
        target: LearningTarget,
        completeness: Completeness,
        closed: Collection[str],
        most: int,
        price: float,
    ) -> None:
        self.code, self.price = ClauseCode(target.graph), price
        self.completeness = LABELLED if target.labelled else completeness
        self._lenient = self.completeness.lenient(target.size)
        self.target, self.graph, self.most = target, target.graph, most
        literals = [one.literal for one in self.graph.properties]
        self._properties = _usable(literals, closed)
        self._links = _usable([one.literal for one in self.graph.labels], closed)
        self._first = self._properties
        if target.arity == 2:
            self._links[:, target.label] = False
        else:
            self._first = self._properties & [one.atom.name != target.name for one in literals]
        places = (0, 1, LINK) if target.arity == 2 else (0,)
        self._features = {place: target.example_features(place) for place in places}

    def cost(self, clause: PathClause) -> float:
        return self.price * self.code.length(clause)

    def false(self, coverage: Coverage) -> float:
        return float(self._lenient.false(coverage.misses, coverage.counts.sum()))

    def _gains(self, coverage: Coverage, rates: Floats) -> tuple[Floats, Floats]:
        """A grid of rates, and what each covered example's log-likelihood gains at each."""
        examples, counts, _ = coverage
        grid = _GRID * (len(examples) / (counts.sum() + self.false(coverage)))
        before = rates[examples, None]
        return grid, log_chance(before + counts[:, None] * grid) - log_chance(before)

    def scored(self, clause: PathClause, coverage: Coverage, rates: Floats) -> ScoredClause:
        """`rates` are those that the rules so far give to the examples."""
        grid, gains = self._gains(coverage, rates)
        totals = gains.sum(axis=0) - grid * self.false(coverage)
        best = totals.argmax()
        # A path over the target's own facts is of no use for objects that have none.
        recursive = not {self.target.label, self.target.label ^ 1}.isdisjoint(clause.steps)
        gain = totals[best] * _DISCOUNT ** (clause.length + recursive) - self.cost(clause)
        if not self.target.labelled:
            # A miss weighs as much as several hits, so chance alone lets a condition gain more.
            dispersion = min(coverage.counts.sum() / (coverage.misses + 1), _MOST_DISPERSION)
            gain -= dispersion * (self.cost(clause) - self.cost(clause._replace(conditions=())))
        return ScoredClause(clause, coverage, gain, grid[best])

    def refinements(self, clause: PathClause, rates: Floats) -> Iterator[ScoredClause]:
        """The clause, and then with one more condition at a time, for as long as that pays."""
        hits, misses = self.target.hits(clause), self.target.misses(clause, _SAMPLE)
        if hits is None or misses is None:
            return
        best = self.scored(clause, self.target.coverage_of(hits, misses), rates)
        yield best
        while best.clause.length < self.most and misses.total:
            options = []
            for condition in self._promising(best.coverage, hits, misses, rates):
                passing_hits = hits.where(self.target.holds(condition, hits, stated=True))
                left = misses.where(self.target.holds(condition, misses, stated=False))
                scored = self.scored(
                    best.clause.also(condition), self.target.coverage_of(passing_hits, left), rates
                )
                options.append((scored, passing_hits, left))
            if not (options := [one for one in options if one[0].gain > best.gain]):
                return
            best, hits, misses = max(options, key=lambda one: one[0].gain)
            yield best

    def _promising(
        self, coverage: Coverage, hits: Groundings, misses: Groundings, rates: Floats
    ) -> list[SideCondition]:
        """The best conditions, if an example's gain is shared equally among its instances."""
        grid, gains = self._gains(coverage, rates)
        gains = np.column_stack([gains, coverage.counts])  # the last column counts the hits
        total, width = gains.sum(axis=0), len(hits.nodes)
        best: list[tuple[float, SideCondition]] = []
        for place in range(LINK if self.target.arity == 2 else 0, width):
            argument = LINK if place == LINK else self.target.argument_at(place, width)
            if argument is None:
                rows = np.arange(len(gains)).repeat(coverage.counts.astype(np.intp))
                shares = (gains / coverage.counts[:, None])[rows]
                retained = self._by_property(hits.nodes[place], shares)
            else:
                retained = _totals(self._features[argument][coverage.examples], gains)
            if place == LINK:
                edges = self.graph.between.join(self.target.arguments(misses))[1]
                passing: Ids = np.bincount(self.graph.edge_labels[edges], minlength=len(retained))
            else:
                passing = self._by_property(misses.nodes[place], None)[:, 0]
            left = np.array([passing, len(misses.examples) - passing])
            sides = np.array([retained, total - retained])
            false = self._lenient.false(self.target.rescaled(left, misses), sides[..., -1])
            scores = (sides[..., :-1] - false[..., None] * grid).max(axis=2)
            usable = self._links if place == LINK else self._properties if place else self._first
            if place != LINK:
                scores -= self.price * self.code.naming
            scores[~usable | (left == len(misses.examples))] = 0
            if scores.size and scores.max() > 0:
                negated, feature = divmod(int(scores.argmax()), scores.shape[1])
                best.append((-scores.max(), SideCondition(place, feature, bool(negated))))
        return [condition for _, condition in sorted(best)[:_VERIFIED]]

    def _by_property(self, nodes: Ids, shares: Floats | None) -> Floats:
        """For each property, the sum of the shares, or the number, of the nodes that have it."""
        counts = np.bincount(nodes)
        present = counts.nonzero()[0]
        if shares is None:
            weights: Ids = counts[present, None]
        else:
            weights = np.array([sums(nodes, column)[present] for column in shares.T]).T
        return _totals(self.graph.counts[present] > 0, weights)


def _totals(features: Mask, weights: Ids) -> Floats:
    return (weights.T.astype(np.float32) @ features.astype(np.float32)).T.astype(float)


def _usable(literals: list[Literal], closed: Collection[str]) -> Mask:
    """For each literal, whether it may be a condition, and in a second row its negation."""
    plain = [one == Literal(one.atom) for one in literals]
    negatable = [BLANK in one.terms or one.atom.name in closed for one in literals]
    return np.array([[True] * len(literals), np.logical_and(plain, negatable)], np.bool_)
