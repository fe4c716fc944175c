"""Choosing rules: lazy greedy forward selection under noisy-OR, or the best by J-measure."""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.types import Floats
from ruledsl.data.j_measure import j_measure
from ruledsl.learning.progress import Progress
from ruledsl.learning.relations import noisy_or
from ruledsl.learning.relations.clauses import ClauseCode, PathClause
from ruledsl.learning.relations.refinement import ClauseRefiner, ScoredClause
from ruledsl.learning.relations.targets import ClauseCounts, Coverage, LearningTarget

_SAMPLE = 6000  # misses that confirm a rule
_LEAST_FACTS = 3  # that it must conclude
_OPTIMISM = 3  # conditions are hoped to divide a clause's misses by this
_TRIES = 3  # clauses that are refined for each rule chosen
_PATIENCE = 12  # and before a target is given up
_DISCOVERIES = 200  # significant candidates that halve the cost of a rule
_LEAST_PRICE = 0.2
_BACKOFF = 4  # plain paths for each target, beside cheap rules that may overfit
_SIGNIFICANCE = 0.02  # the chance of finding any rule in random facts


Candidates = list[tuple[PathClause, Coverage]]


class ChosenRule(NamedTuple):
    target: LearningTarget
    clause: PathClause | None
    """None for a base rate."""
    counts: ClauseCounts
    probability: float

    @property
    def j(self) -> float:
        right, target = self.counts.right, self.target
        return _j(target, right, right + self.counts.wrong)


class SignificanceTest:
    """A likelihood-ratio test against the base rate, corrected for all that is searched."""

    def __init__(self, code: ClauseCode, candidates: Mapping[LearningTarget, Candidates]) -> None:
        self._code, self._hurdle = code, math.log(max(len(candidates), 1) / _SIGNIFICANCE)
        significant = sum(
            self.passes(t, *one) for t, listed in candidates.items() for one in listed
        )
        self.price = max(_LEAST_PRICE, 1 / (1 + significant / _DISCOVERIES))
        """The price of a nat. As with a false discovery rate, real rules lower it."""

    def passes(self, target: LearningTarget, clause: PathClause, coverage: Coverage) -> bool:
        if gaps := target.gaps(clause):  # that a hidden fact leaves a gap is no discovery
            wider = target.coverage(clause.without(gaps), _SAMPLE)
            return wider is not None and self.passes(target, clause.without(gaps), wider)
        facts, known = len(coverage.examples), target.population / target.scale
        j = j_measure(facts, facts / coverage.precision, target.examples.shape[1], known)
        return bool(j * known * math.log(2) > self._code.length(clause) + self._hurdle)


class RuleSetSearch:
    """The rules for one target. The first cause is a leak, which stands for the base rate."""

    def __init__(
        self, refiner: ClauseRefiner, candidates: Candidates, test: SignificanceTest
    ) -> None:
        self.refiner, self.target = refiner, refiner.target
        target, count = self.target, refiner.target.examples.shape[1]
        self.test = test
        others = (target.population - target.size) / target.scale
        everything = Coverage(np.arange(count), np.ones(count), others)
        self.chosen: list[PathClause] = []
        self._counts = np.ones((count, 1))
        self._misses = np.array([refiner.false(everything)])
        self._probabilities = count / (count + self._misses)
        self.rates = self._counts @ noisy_or.rate(self._probabilities)
        self.candidates = candidates
        self._queue = [(-math.inf, place) for place in range(len(self.candidates))]

    def proposal(self) -> ScoredClause | None:
        """The best new rule, if any gains. Lazy greedy: a rule's last gain bounds its next."""
        best, tried, hoped = None, list[tuple[float, int]](), set[int]()
        least = 0.0
        while self._queue and -self._queue[0][0] > least:
            if len(tried) >= (_TRIES if best else _PATIENCE):
                break
            bound, place = heapq.heappop(self._queue)
            clause, coverage = self.candidates[place]
            if place not in hoped:
                hoped.add(place)
                hopeful = coverage._replace(misses=coverage.misses / _OPTIMISM)
                hope = self.refiner.scored(clause, hopeful, self.rates).gain
                heapq.heappush(self._queue, (max(bound, -hope), place))
                continue
            refined = self.refiner.refinements(clause, self.rates)
            candidate = max(refined, key=lambda one: one.gain, default=None)
            if candidate and candidate.gain > least:
                candidate = self._confirmed(candidate.clause)
            if candidate:
                tried.append((-candidate.gain, place))
                if candidate.gain > least:
                    best, least = candidate, candidate.gain
        for entry in tried:
            heapq.heappush(self._queue, entry)
        return best

    def _confirmed(self, clause: PathClause) -> ScoredClause | None:
        """Scores a clause on a larger sample than the one that chose its conditions."""
        coverage = self.target.coverage(clause, _SAMPLE)
        if coverage is None or len(coverage.examples) < _LEAST_FACTS:
            return None
        if any(_same(clause, other) for other in self.chosen):
            return None
        scored = self.refiner.scored(clause, coverage, self.rates)
        return scored if self.chosen or self.test.passes(self.target, clause, coverage) else None

    def accept(self, scored: ScoredClause) -> None:
        """Adds a rule, refits all, and drops a rule that no longer pays."""
        column = np.zeros(len(self.rates))
        column[scored.coverage.examples] = scored.coverage.counts
        if not self.chosen:  # no type is left to explain away, so the leak spreads over all atoms
            self._misses[0] *= max(1, self.target.atoms / self.target.population)
            self._queue = [(-math.inf, place) for place in range(len(self.candidates))]
        self.chosen.append(scored.clause)
        self._counts = np.column_stack([self._counts, column])
        self._misses = np.append(self._misses, self.refiner.false(scored.coverage))
        self._refit(np.append(self._probabilities, noisy_or.chance(np.array(scored.rate))))
        rates = noisy_or.rate(self._probabilities)
        without = noisy_or.log_chance((self.rates[:, None] - self._counts * rates).clip(0))
        worth = noisy_or.log_chance(self.rates).sum() - without.sum(axis=0) - rates * self._misses
        net = worth[1:-1] - [self.refiner.cost(clause) / 2 for clause in self.chosen[:-1]]
        if len(net) and net.min() < 0:
            del self.chosen[(worst := int(net.argmin()))]
            self._counts = np.delete(self._counts, worst + 1, axis=1)
            self._misses = np.delete(self._misses, worst + 1)
            self._refit(np.delete(self._probabilities, worst + 1))

    def back_off(self, most: int) -> None:
        """Adds unrefined paths, chosen afresh, to rank the new facts that narrow rules miss."""
        broad = RuleSetSearch(self.refiner, self.candidates, self.test)
        options = self.candidates
        for _ in range(most):
            scored = [self.refiner.scored(*one, broad.rates) for one in options]
            best = max(scored, key=lambda one: one.gain)
            options = [(one.clause, one.coverage) for one in scored if one.gain > 0]
            if best.gain <= 0:
                break
            broad.accept(best)
        self.chosen += [c for c in broad.chosen if not any(_same(c, o) for o in self.chosen)]

    def _refit(self, start: Floats) -> None:
        self._probabilities = noisy_or.fitted(self._counts, self._misses, start, 25)
        self.rates = self._counts @ noisy_or.rate(self._probabilities)

    def frequency(self, counts: ClauseCounts) -> float:
        """How often what a rule concludes is a new fact, by Jeffreys' estimate."""
        false: float = self.refiner.completeness.false(
            max(counts.wrong, counts.least_misses), counts.right
        )
        return (counts.right + 0.5) / (counts.right + false)

    def rules(self) -> list[ChosenRule]:
        """The chosen rules, with probabilities from exact counts on all the facts."""
        target = self.target
        counted = [(c, counts) for c in self.chosen if (counts := target.counted(c))]
        others = target.population - target.size
        base = ClauseCounts(np.ones(target.size, np.intp), others, others)
        causes: list[tuple[PathClause | None, ClauseCounts]] = [(None, base), *counted]
        if not target.yes_no:  # `causes` is for yes/no variables; these rules state frequencies
            return [ChosenRule(target, c, n, self.frequency(n)) for c, n in causes]
        based = bool(counted) and target.labelled and target.arity == 1
        hits = np.array([counts.hits for _, counts in causes], float).T
        misses = self.refiner.completeness.false(
            np.array([max(n.misses, n.least_misses) for _, n in causes], float), hits.sum(axis=0)
        )
        if not based:  # no line will state the leak, so it gets only what no rule concludes
            hits[:, 0] = ~hits[:, 1:].any(axis=1)
        start = (hits.sum(axis=0) + 1) / (hits.sum(axis=0) + misses + 1) / 2
        fitted = noisy_or.fitted(hits, misses, start, 200).tolist()
        rules = [ChosenRule(target, *cause, p) for cause, p in zip(causes, fitted, strict=True)]
        return rules if based else rules[1:]


def select(searches: Sequence[RuleSetSearch], most: int, progress: Progress) -> list[ChosenRule]:
    """Up to `most` rules. Each goes to the target that gains most from one."""
    queue: list[tuple[float, int, ScoredClause]] = []

    def propose(place: int) -> None:
        if scored := searches[place].proposal():
            heapq.heappush(queue, (-scored.gain * searches[place].target.scale, place, scored))

    for place in range(len(searches)):
        progress("weighing paths", place, len(searches))
        propose(place)
    for _ in range(2 * most):  # a rule may displace another, so the count alone may never end it
        count = sum(len(search.chosen) for search in searches)
        if not queue or count >= most:
            break
        progress("choosing rules", count, most)
        _, place, scored = heapq.heappop(queue)
        searches[place].accept(scored)
        propose(place)
    for search in searches:
        if search.chosen and search.test.price == _LEAST_PRICE:
            search.back_off(min(_BACKOFF, most - sum(len(one.chosen) for one in searches)))
    learned = {search.target.name for search in searches if search.chosen}
    return [rule for search in searches if search.target.name in learned for rule in search.rules()]


def best_by_j(searches: Sequence[RuleSetSearch], top: int, progress: Progress) -> list[ChosenRule]:
    """The best significant candidates and refinements, by branch and bound."""
    bounded = [
        (_bound(search.target, coverage), search, clause)
        for search in searches
        for clause, coverage in search.candidates
    ]
    bounded.sort(key=lambda entry: -entry[0])
    best: list[ChosenRule] = []
    for done, (bound, search, clause) in enumerate(bounded):
        if len(best) == top and bound < best[-1].j:
            break
        progress("ranking rules", done, len(bounded))
        least = 0.0
        for scored in search.refiner.refinements(clause, search.rates):
            if search.test.passes(search.target, scored.clause, scored.coverage) and (
                counts := search.target.counted(scored.clause)
            ):
                rule = ChosenRule(search.target, scored.clause, counts, search.frequency(counts))
                if rule.j > least:  # or else a rule with fewer conditions is as good
                    best, least = _ranked([*best, rule])[:top], rule.j
    return best


def _ranked(rules: list[ChosenRule]) -> list[ChosenRule]:
    """By J. Of rules that conclude the same facts with as many misses, only the shortest stays."""
    unlike: dict[object, ChosenRule] = {}
    for rule in sorted(rules, key=lambda one: (-one.j, one.clause.length if one.clause else 0)):
        unlike.setdefault((rule.target, rule.counts.wrong, (rule.counts.hits > 0).tobytes()), rule)
    return list(unlike.values())


def _same(one: PathClause, other: PathClause) -> bool:
    same_walk = (one.steps, one.constants) == (other.steps, other.constants)
    return same_walk and set(one.conditions) == set(other.conditions)


def _bound(target: LearningTarget, coverage: Coverage) -> float:
    """The J of a refinement that keeps every hit and loses every miss."""
    right = min(len(coverage.examples) * target.scale, target.size)
    return _j(target, right, right)


def _j(target: LearningTarget, right: float, covered: float) -> float:
    return float(j_measure(right, covered, target.size, max(target.atoms, covered, target.size)))
