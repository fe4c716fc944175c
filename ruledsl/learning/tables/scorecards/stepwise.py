"""Stepwise selection of a logistic rule ensemble, as in fully corrective gradient boosting.

A round takes a few steps on a quadratic model of the loss, and then refits every weight.
"""

from __future__ import annotations

import math
from bisect import bisect_left

import numpy as np
from attrs import evolve

from ruledsl.arrays.types import Floats
from ruledsl.learning.progress import Progress
from ruledsl.learning.tables.conditions import ColumnCondition
from ruledsl.learning.tables.scorecards.ensemble import Clue, Ensemble
from ruledsl.learning.tables.scorecards.logistic import Matrix
from ruledsl.learning.tables.scorecards.newton_gain import GainSearch
from ruledsl.learning.tables.scorecards.penalised_loss import (
    NEGLIGIBLE,
    FittedEnsemble,
    PenalisedLoss,
)
from ruledsl.learning.tables.scorecards.quadratic import QuadraticModel
from ruledsl.learning.tables.training import TrainingSet

_PRICE = 0.7
"""The share of its description length that a rule must save, as many rules cover the same rows."""
_MAIN_EFFECT_PRICE = 0.35
"""The same for one plain condition: most columns matter a little, and shrinkage limits the harm."""
_NEAR_CERTAIN = 4  # in log-odds
_FEW_RULES = 4  # up to here thresholds move at once, so that no rule is spent on a near miss
_MOVE_COST = 2  # nats that moving a threshold must save
_ROUNDING_COST = 0.3  # nats that a shorter number may lose
_MIN_ROUND_GAIN = 0.01  # the share of all that was saved, which a round must add


def _gains_little(before: FittedEnsemble, after: FittedEnsemble, empty: FittedEnsemble) -> bool:
    return before.cost - after.cost <= max(NEGLIGIBLE, _MIN_ROUND_GAIN * (empty.cost - after.cost))


class StepwiseSelector:
    def __init__(self, training: TrainingSet, longest: int, most: int, progress: Progress) -> None:
        self.training, self.longest, self.most, self.progress = training, longest, most, progress
        self.loss = PenalisedLoss(training, 1, 1)
        self.search = GainSearch(training, self.loss.covered)

    def select(self, intercepts: Ensemble) -> FittedEnsemble:
        """The stages: one significant rule, main effects, interactions, and the ridge."""
        empty = self.loss.refit(intercepts, np.zeros(len(intercepts.clues)))
        # The first rule must save all its description length, which hardly happens by chance.
        chosen = self._round(empty, self.longest)
        if chosen is empty and (chosen := self._round(empty, self.longest, wide=True)) is empty:
            return empty
        self.loss = PenalisedLoss(self.training, _MAIN_EFFECT_PRICE, _PRICE)
        chosen = self._move_thresholds(chosen)
        if abs(chosen.weights[-1]) < _NEAR_CERTAIN:  # a logical concept has no main effects
            chosen = self._grow(chosen, empty, longest=1, enough=self.most // 4)
        while not self._separates(chosen):
            last = self._grow(chosen, empty, self.longest)
            if self._separates(chosen := last):
                break
            chosen = self._move_thresholds(self._round(last, self.longest, wide=True))
            if _gains_little(last, chosen, empty) or chosen.ensemble.size >= self.most:
                break
        for _ in range(2):
            chosen = self.loss.refit(chosen.ensemble.with_ridge_for(chosen.weights), chosen.weights)
        return chosen

    def _grow(
        self, chosen: FittedEnsemble, empty: FittedEnsemble, longest: int, enough: float = math.inf
    ) -> FittedEnsemble:
        """Rounds until one gains little."""
        while chosen.ensemble.size < enough and not self._separates(chosen):
            self.progress("rules chosen", chosen.ensemble.size, self.most)
            last, chosen = chosen, self._round(chosen, longest)
            if chosen.ensemble.size <= _FEW_RULES:
                chosen = self._move_thresholds(chosen)
            if _gains_little(last, chosen, empty):
                break
        return chosen

    def _separates(self, chosen: FittedEnsemble) -> bool:
        """Whether each class's rows outrank all others. More rules would only evade the ridge."""
        ensemble = chosen.ensemble
        logs = self.loss.log_probabilities(ensemble, self.loss.design(ensemble), chosen.weights)
        members = self.loss.observed > 0
        least = logs.min(axis=1, where=members, initial=0)
        return bool((least > logs.max(axis=1, where=~members, initial=-np.inf)).all())

    def _round(self, chosen: FittedEnsemble, longest: int, wide: bool = False) -> FittedEnsemble:
        """Adds a few rules and drops those that no longer pay. The result is never worse."""
        quadratic = QuadraticModel(self.loss, chosen)
        labels, clues = sorted(set(chosen.ensemble.labels.tolist())), chosen.ensemble.clues
        candidates = [
            Clue(body, label)
            for label in labels
            for body in self.search.proposals(
                [clue.body for clue in clues if clue.label == label],
                quadratic.features[: len(clues)][chosen.ensemble.labels == label],
                quadratic.chances[label],
                self.loss.observed[label],
                longest,
                wide,
            )
        ]
        steps = len(labels) + chosen.ensemble.size // 2
        start = quadratic.solve(chosen.ensemble)
        start = quadratic.generalised(start) if wide else start
        grown = [start, *quadratic.additions(start, candidates, steps, self.most)]
        while grown:  # where the approximation misleads, fewer steps are taken
            pruned = quadratic.pruned(grown[-1], self.most)
            if pruned.ensemble.clues == clues:
                break
            refitted = self.loss.refit(pruned.ensemble, pruned.weights)
            if refitted.cost < chosen.cost - NEGLIGIBLE:
                return refitted
            grown = grown[: (len(grown) + 1) // 2 if len(grown) > 1 else 0]
        return chosen

    def _move_thresholds(self, chosen: FittedEnsemble) -> FittedEnsemble:
        """Moves each threshold, in all the rules that share it, to the best of all its values."""
        ensemble = chosen.ensemble
        items = {item for body, _ in ensemble.clues for item in body}
        for column, cut in sorted({(item.column, item.cut) for item in items if item.threshold}):
            feature = self.training.features[column]
            best = self._best_cut(ensemble, chosen.weights, column, cut)
            moved = dict(zip(feature.around(cut), feature.around(best), strict=True))
            clues = (
                Clue(tuple(moved.get(item, item) for item in body), label)
                for body, label in ensemble.clues
            )
            ensemble = evolve(ensemble, clues=tuple(clues))
        return self.loss.refit(ensemble, chosen.weights)

    def _best_cut(self, ensemble: Ensemble, weights: Floats, column: int, cut: int) -> int:
        """It stays between the column's other conditions, so that overriding does not change."""
        training, feature = self.training, self.training.features[column]
        under, over = feature.around(cut)
        others = {i for body, _ in ensemble.clues for i in body if i.column == column}
        others -= {under, over}
        edges = sorted({0, feature.numbers, *(e for item in others for e in (item.low, item.high))})
        place = bisect_left(edges, cut)
        if edges[place] == cut:
            return cut
        codes = training.table.columns[column].codes
        rows = np.flatnonzero((codes >= edges[place - 1]) & (codes < edges[place]))
        present, places = np.unique(codes[rows], return_inverse=True)

        def losses(holds: ColumnCondition, fails: ColumnCondition) -> Matrix:
            covered = [
                training.covered(i for i in body if i != holds) * (fails not in body)
                for body, _ in ensemble.clues
            ]
            design = ensemble.active(np.array(covered))
            logs = self.loss.log_probabilities(ensemble, design, weights)
            return np.asarray(-(logs * self.loss.observed).sum(axis=0)[rows])

        costs = np.bincount(places, losses(under, over) - losses(over, under)).cumsum()[:-1]
        now = int(present.searchsorted(cut)) - 1
        if not 0 <= now < len(costs):
            return cut
        gap = int(costs.argmin()) if costs.min() < costs[now] - _MOVE_COST else now
        # Any threshold nearby that costs next to nothing will do, so take the simplest.
        dearer = np.flatnonzero(np.abs(costs - costs[gap]) > _ROUNDING_COST)
        first = dearer[dearer < gap].max(initial=-1) + 1
        last = dearer[dearer > gap].min(initial=len(costs))
        return feature.cut_between(present[first], present[last])
