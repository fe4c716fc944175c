"""Beam search for the rule bodies with the greatest Newton gain, the split gain of boosting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from ruledsl.arrays.bitsets import Bits
from ruledsl.arrays.types import Floats
from ruledsl.learning.tables.conditions import Body, generalisations, simplified
from ruledsl.learning.tables.scorecards.ensemble import RIDGE
from ruledsl.learning.tables.scorecards.logistic import Matrix, projected
from ruledsl.learning.tables.training import TrainingSet

_SINGLES = 16  # proposals of one condition
_BEAM_WIDTH = 6
_PROPOSALS = 12  # of each greater length
_WIDE_BEAM = 64
_REVISITED = 24  # of the chosen bodies and their generalisations, in one search
_NATS_PER_BIT = 0.35  # about what the selection charges


class GainSearch:
    """Sums over every item are one product with a dense matrix of the items' indicators."""

    def __init__(self, training: TrainingSet, covered: Callable[[Body], Bits]) -> None:
        self.training, self.covered = training, covered
        self._random = np.random.default_rng(0)
        self.items = training.items[2:]
        # `<` and `!=` are the complements of other items, so they need no row of their own.
        basis: dict[Body | None, int] = {None: 0, (): 1}
        differences = []
        for item in self.items:
            feature = training.features[item.column]
            pair: tuple[Body | None, Body | None] = (item,), None
            if item.negated:
                pair = (), (item._replace(negated=False),)
            elif item.threshold and not item.low:
                pair = (feature.around(0)[1],), (feature.around(item.cut)[1],)
            differences.append([basis.setdefault(body, len(basis)) for body in pair])
        self._plus, self._minus = np.array(differences, int).reshape(-1, 2).T
        self._basis = self._indicators([body or () for body in basis])
        self._basis[0] = 0
        self._prices = _NATS_PER_BIT * training.item_costs[2:]
        self._slots = training.refinements.slots

    def _indicators(self, bodies: Sequence[Body]) -> Matrix:
        return self.training.indicators(np.array([self.covered(body) for body in bodies]))

    def _sums(self, values: Matrix) -> Floats:
        """For each row of values, its sum within each item."""
        sums: Floats = (values @ self._basis.T).astype(float)
        return np.subtract(sums[:, self._plus], sums[:, self._minus])

    def proposals(
        self,
        chosen: list[Body],
        features: Matrix,
        chances: Matrix,
        observed: Matrix,
        longest: int,
        wide: bool,
    ) -> list[Body]:
        """New bodies for a class that has the `chosen` ones, with these features.

        A wide search also refines conditions that have no gain alone, as in an exclusive or.
        """
        if not self.items:
            return []
        slopes, curvatures = observed - chances, chances * (1 - chances)
        bodies = self._singles(features, slopes, curvatures)
        related = dict.fromkeys((*chosen, *chain(*map(generalisations, chosen))))
        old = [body for body in related if 0 < len(body) < longest]
        drawn = self._random.permutation(len(old))[: _WIDE_BEAM if wide else _REVISITED]
        parents = [*bodies[:_BEAM_WIDTH], *(old[place] for place in drawn)]
        if wide:
            coarse = chain(*self.training.coarse.values())
            parents += [*bodies, *[(item,) for item in coarse][:_WIDE_BEAM]]
        for _ in range(1, longest):
            parents = [body for body in dict.fromkeys(parents) if 0 < len(body) < longest]
            if not parents:
                break
            children = self._children(parents, chosen, slopes, curvatures)
            bodies += children
            parents = children[:_BEAM_WIDTH]
        return [body for body in dict.fromkeys(bodies) if body not in chosen]

    def _singles(self, features: Matrix, slopes: Matrix, curvatures: Matrix) -> list[Body]:
        """The best items, one of a slot, by their gain after projecting out the features."""
        weighted = features * curvatures
        sums = self._sums(np.vstack((slopes, curvatures, weighted)))
        matrix = weighted @ features.T + np.diag([1e-3] + [RIDGE] * (len(features) - 1))
        explained = projected(sums[2:].T, matrix)
        gains = sums[0] ** 2 / (np.maximum(sums[1] - explained, 0) + RIDGE) / 2
        order = np.argsort(self._prices - gains, kind="stable")
        firsts = np.sort(np.unique(self._slots[order], return_index=True)[1])
        return [(self.items[place],) for place in order[firsts[:_SINGLES]]]

    def _children(
        self, parents: list[Body], chosen: list[Body], slopes: Matrix, curvatures: Matrix
    ) -> list[Body]:
        """The best bodies with one more condition. A chosen parent's own gain is projected out."""
        rows = self._indicators(parents)
        weighted = (rows * np.array([[slopes], [curvatures]])).reshape(2 * len(rows), -1)
        slope, curvature = np.split(self._sums(weighted), 2)
        whole_slope, whole = np.split(weighted.sum(axis=1)[:, None], 2)
        known = np.array([[body in chosen] for body in parents])
        share = curvature / (np.where(known, whole, curvatures.sum()) + RIDGE)
        gains = (slope - known * share * whole_slope) ** 2 / (curvature * (1 - share) + RIDGE) / 2
        gains -= self._prices + [
            [_NATS_PER_BIT * self.training.model_cost(body)] for body in parents
        ]
        gains[(curvature < 1e-4) | (curvature > 0.9999 * whole)] = -np.inf
        best = np.argpartition(-gains, min(1, len(self.items) - 1), axis=1)[:, :2]
        scores = np.take_along_axis(gains, best, axis=1)
        order = np.argsort(-scores, axis=None, kind="stable")[:_PROPOSALS]
        return [
            simplified((*parents[parent], self.items[best[parent, rank]]))
            for parent, rank in zip(*np.unravel_index(order, scores.shape), strict=True)
            if np.isfinite(scores[parent, rank])
        ]
