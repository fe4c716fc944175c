"""Forward selection and backward elimination of rules, on a second-order model of the loss."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ruledsl.arrays.bitsets import Bits, unpack
from ruledsl.arrays.types import Floats, Ids
from ruledsl.learning.tables.conditions import generalisations
from ruledsl.learning.tables.scorecards import logistic
from ruledsl.learning.tables.scorecards.ensemble import Clue, Ensemble
from ruledsl.learning.tables.scorecards.penalised_loss import FittedEnsemble, PenalisedLoss

_TRIALS = 4  # candidates that a step weighs with their overriding
_REFIT_SLACK = 3  # refitting is taken to win back at most two thirds of a loss
_COLLINEAR = 1e-3  # the share of a rule that the chosen ones must leave unexplained


class QuadraticModel:
    """It holds the Hessian between all the features that it was asked about, the fit's first."""

    def __init__(self, loss: PenalisedLoss, fit: FittedEnsemble) -> None:
        self.loss, self.fit = loss, fit
        ensemble, design = fit.ensemble, loss.design(fit.ensemble)
        self.features, self.labels = loss.training.indicators(design), ensemble.labels
        self._room = self.features  # grows by doubling
        self._designs = {ensemble: np.arange(len(design))}
        keys = zip(self.labels.tolist(), map(np.ndarray.tobytes, design), strict=True)
        self._places = {key: place for place, key in enumerate(keys)}
        self.chances = np.exp(
            logistic.log_probabilities(self.features, self.labels, fit.weights, len(loss.observed))
        )
        self.residuals = self.chances - loss.observed
        self.hessian = logistic.hessian(
            self.features, self.labels, self.features, self.labels, self.chances
        )
        self.gradient = logistic.gradient(self.features, self.labels, self.residuals)

    def places(self, bits: Bits, labels: Ids) -> Ids:
        """Where these features are in the Hessian, which grows to hold the new ones."""
        keys = list(zip(labels.tolist(), map(np.ndarray.tobytes, bits), strict=True))
        if new := {key: row for row, key in enumerate(keys) if key not in self._places}:
            old, rows = len(self.labels), list(new.values())
            self._places.update((key, old + place) for place, key in enumerate(new))
            added = self.loss.training.indicators(bits[rows])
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
            self._designs[ensemble] = self.places(self.loss.design(ensemble), ensemble.labels)
        places = self._designs[ensemble]
        return places, self.hessian[places][:, places] + ensemble.precision

    def solve(self, ensemble: Ensemble) -> FittedEnsemble:
        """The best weights, and the cost up to a constant."""
        places, matrix = self._system(ensemble)
        pull = self._pull(places)
        weights = np.linalg.solve(matrix, pull).astype(float)
        return FittedEnsemble(
            ensemble, weights, self.loss.model_cost(ensemble) - float(pull @ weights) / 2
        )

    def best(self, trials: Sequence[Ensemble]) -> FittedEnsemble:
        designs = [self.loss.design(trial) for trial in trials]
        labels = [trial.labels for trial in trials]
        places = self.places(np.concatenate(designs), np.concatenate(labels))
        self._designs |= zip(
            trials, np.split(places, np.cumsum(list(map(len, labels)))[:-1]), strict=True
        )
        return min(map(self.solve, trials), key=lambda fit: fit.cost)

    def generalised(self, current: FittedEnsemble) -> FittedEnsemble:
        """Drops a condition from each rule that has one which does not pay."""
        loss, ensemble = self.loss, current.ensemble
        increments = ensemble.increments @ current.weights
        for clue, increment in zip(ensemble.clues, increments, strict=True):
            body, label = clue
            chances, trials = self.chances[label], []
            for shorter in generalisations(body):
                # A quick test: what the rows that it gains would lose, with no weight refitted.
                gained = loss.covered(shorter) & ~loss.covered(body)
                rows = unpack(gained, len(chances))
                losses = self.residuals[label] + increment / 2 * chances * (1 - chances)
                saved = loss.price(body) - loss.price(shorter)
                if increment * (losses @ rows) < _REFIT_SLACK * saved:
                    trials.append(Clue(shorter, label))
            clues = current.ensemble.clues
            if trials := [new for new in trials if new not in clues]:
                rest = current.ensemble.without(clues.index(clue))
                best = self.best([rest.with_clue(new) for new in trials])
                current = min(current, best, key=lambda fit: fit.cost)
        return current

    def additions(
        self, current: FittedEnsemble, candidates: list[Clue], steps: int, most: int
    ) -> Iterator[FittedEnsemble]:
        """Forward selection: each step adds the best candidate, while one gains."""
        if not candidates:
            return
        loss = self.loss
        covered = np.array([loss.covered(body) for body, _ in candidates])
        offered = self.places(covered, np.array([label for _, label in candidates]))
        prices = np.array([loss.price(body) for body, _ in candidates])
        for _ in range(2 * steps):
            # The Newton gain after projecting out the chosen rules, as if nothing overrode.
            places, matrix = self._system(current.ensemble)
            shared = self.hessian[offered][:, places]
            slopes = self._pull(offered) - shared @ current.weights
            diagonal = self.hessian[offered, offered]
            curvatures = (
                np.maximum(diagonal - logistic.projected(shared, matrix), 0)
                + current.ensemble.ridge
            )
            gains = slopes**2 / curvatures / 2 - prices
            # A rule that the chosen ones span, such as one's negation, would only evade the ridge.
            unpenalised = matrix - (1 - _COLLINEAR) * current.ensemble.precision
            gains[logistic.projected(shared, unpenalised) > (1 - _COLLINEAR) * diagonal] = -np.inf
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
                self.fit.ensemble.size + steps, most + max(1, steps // 3)
            ):
                return

    def _worths(self, fit: FittedEnsemble) -> Floats:
        """What each rule saves by its Wald statistic, less its price. Intercepts are priceless."""
        ensemble = fit.ensemble
        spread = np.linalg.solve(self._system(ensemble)[1], ensemble.increments.T)
        variances = (ensemble.increments * spread.T).sum(axis=1)
        prices = [self.loss.price(body) if body else -np.inf for body, _ in ensemble.clues]
        return np.asarray((ensemble.increments @ fit.weights) ** 2 / variances / 2 - prices)

    def pruned(self, current: FittedEnsemble, most: int) -> FittedEnsemble:
        """Backward elimination, while it gains or the rules are too many."""
        while current.ensemble.size:
            ensemble = current.ensemble
            worths = self._worths(current)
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
