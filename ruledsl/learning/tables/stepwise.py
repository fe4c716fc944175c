"""Stepwise selection of a logistic rule ensemble, as in fully corrective gradient boosting.

The objective is the penalised log-loss plus a description length for each rule. A round takes
a few steps on a quadratic approximation of the loss, and then refits every weight.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from attrs import evolve

from ruledsl.arrays.bitsets import Bits, unpack
from ruledsl.arrays.types import Floats, Ids
from ruledsl.learning.progress import Progress
from ruledsl.learning.tables import logistic
from ruledsl.learning.tables.conditions import Body, ColumnCondition, generalisations
from ruledsl.learning.tables.ensemble import Clue, Ensemble
from ruledsl.learning.tables.logistic import Matrix
from ruledsl.learning.tables.newton_gain import GainSearch
from ruledsl.learning.tables.training import TrainingSet

_PRICE = 0.55
"""The share of its description length that a rule must save, as many rules cover the same rows."""
_MAIN_EFFECT_PRICE = 0.3
"""The same for one plain condition: most columns matter a little, and shrinkage limits the harm."""
_TRIALS = 4  # candidates that a step weighs with their overriding
_NEAR_CERTAIN = 4  # in log-odds
_FEW_RULES = 4  # up to here thresholds move at once, so that no rule is spent on a near miss
_MOVE_COST = 2  # nats that moving a threshold must save
_REFIT_SLACK = 3  # refitting is taken to win back at most two thirds of a loss
_ROUNDING_COST = 0.3
_COLLINEAR = 1e-3
_TOLERANCE = 0.05
_MIN_ROUND_GAIN = 0.01  # the share of all that was saved, which a round must add


class FittedEnsemble(NamedTuple):
    ensemble: Ensemble
    weights: Floats
    cost: float


def _gains_little(before: FittedEnsemble, after: FittedEnsemble, empty: FittedEnsemble) -> bool:
    return before.cost - after.cost <= max(_TOLERANCE, _MIN_ROUND_GAIN * (empty.cost - after.cost))


class StepwiseSelector:
    def __init__(self, training: TrainingSet, longest: int, most: int, progress: Progress) -> None:
        self.training, self.longest, self.most, self.progress = training, longest, most, progress
        self.observed = training.indicators(training.classes)
        self._prices: dict[Body, float] = {}
        self._covered: dict[Body, Bits] = {}
        self._shares = 1.0, 1.0  # of the description length: for a main effect, and for the rest
        self.search = GainSearch(training, self.covered)

    def select(self, intercepts: Ensemble) -> FittedEnsemble:
        """The stages: one significant rule, main effects, interactions, and the ridge."""
        empty = self._refit(intercepts, np.zeros(len(intercepts.clues)))
        # The first rule must save all its description length, which hardly happens by chance.
        chosen = self._round(empty, self.longest)
        if chosen is empty and (chosen := self._round(empty, self.longest, wide=True)) is empty:
            return empty
        self._shares, self._prices = (_MAIN_EFFECT_PRICE, _PRICE), {}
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
            chosen = self._refit(chosen.ensemble.with_ridge_for(chosen.weights), chosen.weights)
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
        features = self.training.indicators(self.design(ensemble))
        logs = logistic.log_probabilities(
            features, ensemble.labels, chosen.weights, len(self.observed)
        )
        members = self.observed > 0
        least = logs.min(axis=1, where=members, initial=0)
        return bool((least > logs.max(axis=1, where=~members, initial=-np.inf)).all())

    def price(self, body: Body) -> float:
        """The nats that a rule must save."""
        if body not in self._prices:
            share = self._shares[len(body) > 1 or any(item.members for item in body)]
            bits = self.training.cost_scale * self.training.model_cost(body)
            self._prices[body] = share * bits * math.log(2)
        return self._prices[body]

    def covered(self, body: Body) -> Bits:
        if body not in self._covered:
            self._covered[body] = self.training.covered(body)
        return self._covered[body]

    def design(self, ensemble: Ensemble) -> Bits:
        return ensemble.active(np.array([self.covered(body) for body, _ in ensemble.clues]))

    def model_cost(self, ensemble: Ensemble) -> float:
        return sum(self.price(body) for body, _ in ensemble.clues)

    def _refit(self, ensemble: Ensemble, start: Floats) -> FittedEnsemble:
        features = self.training.indicators(self.design(ensemble))
        evaluate = partial(logistic.derivatives, features, ensemble.labels, self.observed)
        weights, loss = logistic.newton(evaluate, ensemble.precision, start, _TOLERANCE)
        return FittedEnsemble(ensemble, weights, loss + self.model_cost(ensemble))

    def _round(self, chosen: FittedEnsemble, longest: int, wide: bool = False) -> FittedEnsemble:
        """Adds a few rules and drops those that no longer pay. The result is never worse."""
        quadratic = _Quadratic(self, chosen)
        labels, clues = sorted(set(chosen.ensemble.labels.tolist())), chosen.ensemble.clues
        candidates = [
            Clue(body, label)
            for label in labels
            for body in self.search.proposals(
                [clue.body for clue in clues if clue.label == label],
                quadratic.features[: len(clues)][chosen.ensemble.labels == label],
                quadratic.chances[label],
                self.observed[label],
                longest,
                wide,
            )
        ]
        steps = len(labels) + chosen.ensemble.size // 2
        start = quadratic.solve(chosen.ensemble)
        start = quadratic.generalised(start) if wide else start
        grown = [start, *quadratic.additions(start, candidates, steps)]
        while grown:  # where the approximation misleads, fewer steps are taken
            pruned = quadratic.pruned(grown[-1], self.most)
            if pruned.ensemble.clues == clues:
                break
            refitted = self._refit(pruned.ensemble, pruned.weights)
            if refitted.cost < chosen.cost - _TOLERANCE:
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
        return self._refit(ensemble, chosen.weights)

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
            features = training.indicators(ensemble.active(np.array(covered)))
            logs = logistic.log_probabilities(
                features, ensemble.labels, weights, len(self.observed)
            )
            return np.asarray(-(logs * self.observed).sum(axis=0)[rows])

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


class _Quadratic:
    """The second-order approximation of the loss around one fit, for any ensemble near it.

    It holds the Hessian between all the features that it has been asked about, the fit's first.
    """

    def __init__(self, selector: StepwiseSelector, fit: FittedEnsemble) -> None:
        self.selector, self.fit = selector, fit
        ensemble, design = fit.ensemble, selector.design(fit.ensemble)
        self.features, self.labels = selector.training.indicators(design), ensemble.labels
        self._room = self.features
        self._designs = {ensemble: np.arange(len(design))}
        keys = zip(self.labels.tolist(), map(np.ndarray.tobytes, design), strict=True)
        self._places = {key: place for place, key in enumerate(keys)}
        self.chances = np.exp(
            logistic.log_probabilities(
                self.features, self.labels, fit.weights, len(selector.observed)
            )
        )
        self.residuals = self.chances - selector.observed
        self.hessian = logistic.hessian(*(self.features, self.labels) * 2, self.chances)
        self.gradient = logistic.gradient(self.features, self.labels, self.residuals)

    def places(self, bits: Bits, labels: Ids) -> Ids:
        """Where these features are in the Hessian, which grows to hold the new ones."""
        keys = list(zip(labels.tolist(), map(np.ndarray.tobytes, bits), strict=True))
        if new := {key: row for row, key in enumerate(keys) if key not in self._places}:
            old, rows = len(self.labels), list(new.values())
            self._places.update((key, old + place) for place, key in enumerate(new))
            added = self.selector.training.indicators(bits[rows])
            if old + len(added) > len(self._room):
                self._room = np.empty((2 * (old + len(added)), added.shape[1]), added.dtype)
                self._room[:old] = self.features
            self.features = self._room[: old + len(added)]
            self.features[old:] = added
            self.labels = np.append(self.labels, labels[rows])
            block = logistic.hessian(added, labels[rows], self.features, self.labels, self.chances)
            self.hessian = np.concatenate(
                (np.concatenate((self.hessian, block[:, :old].T), 1), block)
            )
            self.gradient = np.append(
                self.gradient, logistic.gradient(added, labels[rows], self.residuals)
            )
        return np.array([self._places[key] for key in keys])

    def _pull(self, places: Ids) -> Floats:
        """The right-hand side of the normal equations."""
        weights = self.fit.weights
        return self.hessian[places, : len(weights)] @ weights - self.gradient[places]

    def _system(self, ensemble: Ensemble) -> tuple[Ids, Floats]:
        if ensemble not in self._designs:
            self._designs[ensemble] = self.places(self.selector.design(ensemble), ensemble.labels)
        places = self._designs[ensemble]
        return places, self.hessian[places][:, places] + ensemble.precision

    def solve(self, ensemble: Ensemble) -> FittedEnsemble:
        """The best weights, and the cost up to a constant."""
        places, matrix = self._system(ensemble)
        pull = self._pull(places)
        weights = np.linalg.solve(matrix, pull).astype(float)
        return FittedEnsemble(
            ensemble, weights, self.selector.model_cost(ensemble) - float(pull @ weights) / 2
        )

    def best(self, trials: Sequence[Ensemble]) -> FittedEnsemble:
        designs = [self.selector.design(trial) for trial in trials]
        labels = [trial.labels for trial in trials]
        places = self.places(np.concatenate(designs), np.concatenate(labels))
        self._designs |= zip(
            trials, np.split(places, np.cumsum(list(map(len, labels)))[:-1]), strict=True
        )
        return min(map(self.solve, trials), key=lambda fit: fit.cost)

    def generalised(self, current: FittedEnsemble) -> FittedEnsemble:
        """Drops a condition from each rule that has one which does not pay."""
        selector, ensemble = self.selector, current.ensemble
        increments = ensemble.increments @ current.weights
        for clue, increment in zip(ensemble.clues, increments, strict=True):
            body, label = clue
            chances, trials = self.chances[label], []
            for shorter in generalisations(body):
                # A quick test: what the rows that it gains would lose, with no weight refitted.
                gained = selector.covered(shorter) & ~selector.covered(body)
                rows = unpack(gained, len(chances))
                losses = self.residuals[label] + increment / 2 * chances * (1 - chances)
                saved = selector.price(body) - selector.price(shorter)
                if increment * (losses @ rows) < _REFIT_SLACK * saved:
                    trials.append(Clue(shorter, label))
            clues = current.ensemble.clues
            if trials := [new for new in trials if new not in clues]:
                rest = current.ensemble.without(clues.index(clue))
                best = self.best([rest.with_clue(new) for new in trials])
                current = min(current, best, key=lambda fit: fit.cost)
        return current

    def additions(
        self, current: FittedEnsemble, candidates: list[Clue], steps: int
    ) -> Iterator[FittedEnsemble]:
        """Forward selection: each step adds the best candidate, while one gains."""
        if not candidates:
            return
        selector = self.selector
        covered = np.array([selector.covered(body) for body, _ in candidates])
        offered = self.places(covered, np.array([label for _, label in candidates]))
        prices = np.array([selector.price(body) for body, _ in candidates])
        for _ in range(2 * steps):
            # The Newton gain after projecting out the chosen rules, as if nothing overrode.
            places, matrix = self._system(current.ensemble)
            shared = self.hessian[offered][:, places]
            slopes = self._pull(offered) - shared @ current.weights
            own = self.hessian[offered, offered]
            curvatures = (
                np.maximum(own - logistic.projected(shared, matrix), 0) + current.ensemble.ridge
            )
            gains = slopes**2 / curvatures / 2 - prices
            # A rule that the chosen ones span, such as one's negation, would only evade the ridge.
            unpenalised = matrix - (1 - _COLLINEAR) * current.ensemble.precision
            gains[logistic.projected(shared, unpenalised) > (1 - _COLLINEAR) * own] = -np.inf
            tried = [place for place in np.argsort(-gains)[:_TRIALS].tolist() if gains[place] > 0]
            if not tried:
                return
            best = self.best([current.ensemble.with_clue(candidates[place]) for place in tried])
            if best.cost >= current.cost:
                prices[tried] = np.inf
                continue
            prices[candidates.index(best.ensemble.clues[-1])] = np.inf
            yield (current := best)
            if current.ensemble.size >= min(
                self.fit.ensemble.size + steps, selector.most + max(1, steps // 3)
            ):
                return

    def worths(self, fit: FittedEnsemble) -> Floats:
        """What each rule saves by its Wald statistic, less its price. Intercepts are priceless."""
        ensemble = fit.ensemble
        spread = np.linalg.solve(self._system(ensemble)[1], ensemble.increments.T)
        variances = (ensemble.increments * spread.T).sum(axis=1)
        prices = [self.selector.price(body) if body else -np.inf for body, _ in ensemble.clues]
        return np.asarray((ensemble.increments @ fit.weights) ** 2 / variances / 2 - prices)

    def pruned(self, current: FittedEnsemble, most: int) -> FittedEnsemble:
        """Backward elimination, while it gains or the rules are too many."""
        while current.ensemble.size:
            ensemble = current.ensemble
            worths = self.worths(current)
            weakest = np.argsort(worths)[: min(_TRIALS, ensemble.size)].tolist()
            if ensemble.size <= most:
                weakest = [place for place in weakest if worths[place] < 0]
            if not weakest:
                break
            best = self.best([ensemble.without(place) for place in weakest])
            if best.cost >= current.cost and ensemble.size <= most:
                break
            current = best
        return current
