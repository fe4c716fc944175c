"""Greedy forward selection of rules with revision passes, as in RIPPER, minimising the MDL cost."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import reduce
from heapq import nlargest
from itertools import product

import numpy as np
from attrs import frozen

from ruledsl.arrays.bitsets import Bits, popcount
from ruledsl.learning.progress import Progress
from ruledsl.learning.tables.conditions import Body, generalisations
from ruledsl.learning.tables.rule_sets.beam import (
    ERROR_BITS,
    CoverGoal,
    beam_search,
    best_thresholds,
)
from ruledsl.learning.tables.rule_sets.mdl import RuleSet, ScoredRule, scored_rule
from ruledsl.learning.tables.training import TrainingSet

_BEAM_WIDTH = 4  # a wider beam finds more rules that hold by chance
_ROUNDS = 3
_FEWEST_PASSES = 500  # over all the conditions, in even a short search
_LARGE_SET = 24  # from this many rules on, the search takes short cuts
_SHORTLIST = 5
_MIN_ROUND_GAIN = (
    0.01  # the share of its cost that a revision must save; of a large set's, twice it
)
_UNEXPLAINED = 0.1  # interactions are sought if more than this share of the errors remains
# The limits of the wide beam that seeks interactions, for each rule length:
_WIDE_CANDIDATES = 600_000
_WIDE_WORDS = 300_000_000
_WIDE_CONDITIONS = 6
_MOST_COMBINATIONS = 256
_WIDE_MARGIN = 0.5  # the surcharge on the model cost of its rules
_MIN_GAIN = 1e-6


@frozen
class RuleSelector:
    training: TrainingSet
    longest: int
    most: float
    progress: Progress

    def select(self) -> RuleSet:
        """Local search; then interactions, if many errors remain; then a significance check."""
        self.training.counter.expect(_FEWEST_PASSES * self.training.bits.size)
        empty = RuleSet(self.training)
        chosen = self._local_search(empty)
        if chosen.errors > _UNEXPLAINED * empty.errors:
            while chosen.errors and (wider := self._add_interactions(chosen)) is not chosen:
                chosen = self._local_search(wider)
        if not self._is_significant(chosen, empty):
            return empty
        return min(chosen.reordered(), chosen, key=lambda rules: rules.cost)

    def _is_significant(self, chosen: RuleSet, empty: RuleSet) -> bool:
        """Whether the set saves twice its model cost, or one rule repays its undiscounted cost."""
        training = self.training
        return empty.data_cost - chosen.data_cost > 2 * chosen.model_cost or any(
            rule.information > training.cost_scale**2 * (training.model_cost(rule.body) + 1)
            for rule in chosen.rules
        )

    def _local_search(self, chosen: RuleSet) -> RuleSet:
        """Alternates adding and revising rules, until revision gains little."""
        for _ in range(_ROUNDS):
            grown = self._add_rules(chosen)
            chosen = self._revise_rules(grown)
            large = len(chosen.rules) >= _LARGE_SET
            if grown.cost - chosen.cost <= (1 + large) * _MIN_ROUND_GAIN * chosen.cost:
                break
        return chosen

    def _add_rules(self, chosen: RuleSet) -> RuleSet:
        """Adds the best rule while one gains. Lazy greedy: classes are tried by their last gain."""
        labels = np.flatnonzero(self.training.class_sizes).tolist()
        gains = dict.fromkeys(labels, np.inf)
        trials: dict[int, RuleSet] = {}
        while gains and len(chosen.rules) < self.most:
            label = max(gains, key=gains.__getitem__)
            if label in trials:
                chosen, trials = trials[label], {}
                done = len(labels) - len(gains)
                self.progress(f"{len(chosen.rules)} rules chosen; classes done", done, len(labels))
                continue
            trial = self._with_best(chosen, label, self._candidate_bodies(chosen, label))
            trials[label], gains[label] = trial, chosen.cost - trial.cost
            if trial is chosen:
                del gains[label]
        return chosen

    def _revise_rules(self, chosen: RuleSet) -> RuleSet:
        """Drops or replaces each rule, the least probable first, where that lowers the cost."""
        for done, rule in enumerate(reversed(chosen.rules)):
            self.progress("rules revised", done, len(chosen.rules))
            rest = chosen.without(rule)
            bodies = [rule.body, *self._candidate_bodies(rest, rule.label, rule.body)]
            trial = self._with_best(rest, rule.label, bodies)
            if trial.cost < chosen.cost - _MIN_GAIN:
                chosen = trial
        return chosen

    def _add_interactions(self, chosen: RuleSet) -> RuleSet:
        """Adds rules whose conditions have no gain alone, such as those of an exclusive or."""
        training, refinements = self.training, self.training.coarse_refinements
        longest = min(self.longest, _WIDE_CONDITIONS)
        budget = min(_WIDE_CANDIDATES, _WIDE_WORDS // len(training.all_rows))
        width = 1 + budget // (1 + len(refinements.items))
        errors = popcount(training.classes & ~chosen.correct)
        for label in np.argsort(-errors, kind="stable")[:2].tolist():
            goal = self._goals(chosen, label)[-1]
            bodies = list(
                beam_search(training, goal, refinements, width, longest, lookahead=longest)
            )
            known = (*bodies, *(rule.body for rule in chosen.rules))
            groups = dict.fromkeys(frozenset(item.column for item in body) for body in known)
            trials = [
                self._with_best(chosen, label, bodies),
                *(self._add_combinations(chosen, label, g) for g in groups),
            ]
            trials = [trial for trial in (chosen, *trials) if len(trial.rules) <= self.most]
            # A wide search finds more rules by chance, so they must save more than they cost.
            best = min(trials, key=lambda trial: trial.cost + _WIDE_MARGIN * trial.model_cost)
            if chosen.cost - best.cost > _WIDE_MARGIN * (best.model_cost - chosen.model_cost):
                return best
        return chosen

    def _add_combinations(self, chosen: RuleSet, label: int, columns: Iterable[int]) -> RuleSet:
        """Adds a rule for each combination of these columns' values that corrects errors."""
        choices = [self.training.coarse[column] for column in sorted(columns)]
        if math.prod(map(len, choices)) > _MOST_COMBINATIONS:
            return chosen
        rules = filter(
            None, (scored_rule(self.training, body, label) for body in product(*choices))
        )
        correcting = [
            rule
            for rule in rules
            if chosen.net_corrections(rule) > rule.model_cost - rule.column_cost
        ]
        return reduce(RuleSet.with_rule, correcting, chosen)

    def _goals(self, chosen: RuleSet, label: int) -> list[CoverGoal]:
        """Two goals: cover the class's rows that its rules miss, and correct the errors in it."""
        members, all_rows = self.training.classes[label], self.training.all_rows
        same_class = [place for place, rule in enumerate(chosen.rules) if rule.label == label]
        covered: Bits = np.bitwise_or.reduce(chosen.decided_by[same_class])
        goals = [CoverGoal(members & ~covered, all_rows & ~members)]
        correcting = CoverGoal(members & ~chosen.correct, chosen.correct & ~members)
        if correcting.positives.any() and not np.array_equal(goals[0], correcting):
            goals.append(correcting)
        return goals

    def _candidate_bodies(self, chosen: RuleSet, label: int, old: Body = ()) -> Iterator[Body]:
        """Bodies from beam searches: from scratch, and from `old` and its generalisations."""
        training = self.training
        goals = self._goals(chosen, label)
        for goal in goals:
            yield from beam_search(training, goal, training.refinements, _BEAM_WIDTH, self.longest)
        for start in (old, *generalisations(old)) if old else ():
            longest = min(self.longest, len(start) + 1)
            yield from beam_search(training, goals[-1], training.refinements, 1, longest, start)

    def _with_best(self, chosen: RuleSet, label: int, bodies: Iterable[Body]) -> RuleSet:
        """Adds the best of these rules after hill climbing, or returns `chosen` if none gains."""
        seen = {rule.body for rule in chosen.rules if rule.label == label}
        best: tuple[RuleSet, ScoredRule] | None = None
        goal = self._goals(chosen, label)[-1]
        while True:
            last = best
            fresh = [body for body in dict.fromkeys(map(_sorted, bodies)) if body not in seen]
            seen.update(fresh)
            for rule in self._shortlist(chosen, label, fresh):
                trial = chosen.with_rule(rule)
                if best is None or trial.cost < best[0].cost - _MIN_GAIN:
                    best = trial, rule
            if best is None or best is last:
                return best[0] if best and best[0].cost < chosen.cost - _MIN_GAIN else chosen
            bodies = self._neighbours(best[1].body, goal)

    def _shortlist(self, chosen: RuleSet, label: int, bodies: list[Body]) -> list[ScoredRule]:
        """The rules to score in full. For a large set, only the best few by a quick estimate."""
        rules = [rule for body in bodies if (rule := scored_rule(self.training, body, label))]
        if len(chosen.rules) < _LARGE_SET:
            return rules
        return nlargest(
            _SHORTLIST, rules, lambda r: 2 * ERROR_BITS * chosen.net_corrections(r) - r.model_cost
        )

    def _neighbours(self, body: Body, goal: CoverGoal) -> Iterator[Body]:
        """The body with one condition dropped, or one threshold moved."""
        for item in body:
            rest = tuple(other for other in body if other != item)
            if rest:
                yield rest
            if item.threshold:
                yield from (
                    (*rest, moved) for moved in best_thresholds(self.training, goal, rest, item)
                )


def _sorted(body: Body) -> Body:
    return tuple(sorted(body))
