"""Centring a scorecard, as weights of evidence are: an unknown column counts as an average one.

Selection leaves each column some reference values that no rule covers. An unknown cell would count
as one of those, and the intercept would be the log-odds of a row that has nothing else. So the
columns whose reference is furthest from average get a rule for it, and the intercept is fixed at
the table's own rate. Only a constant changes hands, so complete rows keep their probabilities. That
is approximate where interactions overlap, or where rules for several classes override each other.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.bitsets import Bits, popcount
from ruledsl.arrays.types import Floats, Mask
from ruledsl.learning.tables.columns import ColumnProfile
from ruledsl.learning.tables.conditions import Body, overrides
from ruledsl.learning.tables.scorecards.ensemble import Clue, Ensemble
from ruledsl.learning.tables.training import TrainingSet

_LEAST_WEIGHT = 0.1  # in log-odds; values that add less may as well be a column's reference
_GROWTH = 0.2  # the most rules that are added, as a share of those selected
_INTERACTION_COST = 0.2  # in rules; where interactions overlap, a constant cannot move exactly
_BALANCE = 1000  # the precision with which the columns' mean log-odds are made alike
_CURVATURE = 0.15  # about that of one row's log-loss
_LEAST_Z = 3  # standard deviations by which a column's blanks must differ from the average row


class CentredEnsemble(NamedTuple):
    ensemble: Ensemble
    weights: Floats
    """The final intercepts, and a start for the others."""
    precision: Floats


class Centring:
    """`counts` are the table's rows of each class, which a case-control sample does not show."""

    def __init__(
        self,
        training: TrainingSet,
        counts: Floats,
        selected: Ensemble,
        weights: Floats,
        longest: int,
    ) -> None:
        self.training, self.selected, self.weights = training, selected, weights
        self._counts, self._longest = np.maximum(counts, 0.5), longest
        self._labels = sorted(set(selected.labels.tolist()))
        self._columns = sorted({item.column for body, _ in selected.clues for item in body})

    def centred(self, room: float) -> CentredEnsemble | None:
        """With up to `room` more rules, or None if that is too few or no column will do."""
        options = sorted(self._options(), key=lambda option: option[:2])
        best = {label: clues for *_, label, clues in reversed(options)}
        added = [clue for clues in best.values() for clue in clues]
        if len(best) < len(self._labels) or len(added) > room:
            return None
        room = min(room, _GROWTH * self.selected.size + len(self._labels))
        for crossings, _, label, clues in options:
            if clues is not best[label] and not crossings and len(added + clues) <= room:
                added += clues
        centred = self._refitted(reduce(Ensemble.with_clue, added, self.selected))
        while (place := self._average_rule(centred)) is not None:
            centred = self._refitted(centred.ensemble.without(place))
        return centred

    def _options(self) -> Iterator[tuple[int, float, int, list[Clue]]]:
        """The rules that would complete each column for each class.

        They come after their sort keys: how often they cross other classes, and minus their offset.
        """
        ensemble = self.selected
        means = ensemble.increments @ self.weights * self._shares(self._covered(ensemble))
        offsets, costs = defaultdict[object, float](float), defaultdict[object, float](float)
        for (body, label), mean in zip(ensemble.clues, means, strict=True):
            for column in (columns := {item.column for item in body}):
                offsets[label, column] += mean / len(columns)
                costs[column] += _INTERACTION_COST * (len(columns) > 1)
        for column in self._columns:
            for label in self._labels:
                if (bodies := self._missing(ensemble, label, column)) is not None:
                    offset = abs(offsets[label, column]) / (len(bodies) + costs[column] + 1e-9)
                    clues = [Clue(body, label) for body in bodies]
                    yield self._crossings(clues, label, column), -offset, label, clues

    def _crossings(self, added: list[Clue], label: int, column: int) -> int:
        """How often a completed column's main effects override another class's, or the reverse."""
        clues = self.selected.clues
        mains = added + [clues[place] for place in _main_effects(self.selected, label, column)]
        others = [clue.body for clue in clues if clue.body and clue.label != label]
        return sum(overrides(a, b) or overrides(b, a) for a, _ in mains for b in others)

    def _average_rule(self, centred: CentredEnsemble) -> int | None:
        """A rule that adds so little that its values may be its column's reference instead."""
        ensemble, weights, _ = centred
        spare = [
            place
            for label in self._labels
            if len(complete := self._complete_columns(ensemble, label)) > 1
            for places in complete
            for place in places
            if abs(weights[place]) < _LEAST_WEIGHT and not ensemble.overriding[place].any()
        ]
        return min(spare, key=lambda place: abs(weights[place]), default=None)

    def _refitted(self, ensemble: Ensemble) -> CentredEnsemble:
        """The table's own intercepts, and weights whose logits are nearest to the selected ones."""
        covered, labels, count = self._covered(ensemble), ensemble.labels, len(self._labels)
        precision = ensemble.precision.copy()
        # The rows cannot tell which complete column should have a constant, so they share it.
        for label in self._labels:
            means = []
            for places in self._complete_columns(ensemble, label):
                alone = np.isin(np.arange(len(labels)), places)
                means.append(self._shares(ensemble.active(covered * alone[:, None])))
            deviations = means - np.mean(means, axis=0)
            precision += _BALANCE * deviations.T @ deviations
        after = self.training.indicators(ensemble.active(covered))
        before = self.training.indicators(self.selected.active(self._covered(self.selected)))
        gram = (after @ after.T) * (labels[:, None] == labels) + precision / _CURVATURE
        cross = (after @ before.T) * (labels[:, None] == self.selected.labels)
        intercepts = np.log(self._counts / self._counts[self.training.default])[labels[:count]]
        pull = cross @ self.weights - gram[:, :count] @ intercepts
        weights = np.append(intercepts, np.linalg.solve(gram[count:, count:], pull[count:]))
        return CentredEnsemble(ensemble, weights, precision)

    def _covered(self, ensemble: Ensemble) -> Bits:
        return np.array([self.training.covered(body) for body, _ in ensemble.clues])

    def _shares(self, sets: Bits) -> Floats:
        """The share of the table's rows in each set."""
        weights = self._counts / self._counts.sum() / np.maximum(self.training.class_sizes, 1)
        shares: Floats = popcount(sets[:, None] & self.training.classes) @ weights
        return shares

    def _complete_columns(self, ensemble: Ensemble, label: int) -> list[list[int]]:
        """The main effects of each column in which every value has one."""
        complete = (c for c in self._columns if self._missing(ensemble, label, c) == [])
        return [_main_effects(ensemble, label, column) for column in complete]

    def _missing(self, ensemble: Ensemble, label: int, column: int) -> list[Body] | None:
        """The bodies with which one main effect counts for each value, or None if none can."""
        feature, places = self.training.features[column], _main_effects(ensemble, label, column)
        bodies, missing = [ensemble.clues[place].body for place in places], list[Body]()
        passing = np.array([_passing(body, feature) for body in bodies], bool)
        passing = passing.reshape(-1, len(feature.values) + 1)
        counting = passing & ~(ensemble.overriding[np.ix_(places, places)].T @ passing)
        if counting[:, 1:].sum(axis=0).max() > 1 or any(i.members for b in bodies for i in b):
            return None
        covered = np.asarray(passing.any(axis=0))
        if not covered[1:].any():  # only interactions read its values
            items = (i for body, _ in ensemble.clues for i in body if i.column == column)
            item = next((i for i in items if not (i.members or i.blank or i.negated)), None)
            if item is None:
                return None
            missing.append((item,))
            covered |= _passing(missing[0], feature)
        missing += self._covering(feature, ~covered[1:])
        negated = any(item.negated for body in missing for item in body)
        if not (covered[0] or negated) and self._blanks_differ(feature):
            missing.append((feature.blank(),))
        return missing if max(map(len, missing), default=0) <= self._longest else None

    def _covering(self, feature: ColumnProfile, values: Mask) -> Iterator[Body]:
        """Disjoint bodies that pass these values of a column, and no others."""
        edges = np.flatnonzero(np.diff(values[: feature.numbers], prepend=False, append=False))
        for low, high in edges.reshape(-1, 2).tolist():
            above = (feature.around(low)[1],) if low else ()
            yield (feature.around(high)[0], *above) if high < feature.numbers else above
        named = values[feature.numbers :].nonzero()[0] + feature.numbers
        if not feature.numbers and len(named) > 1 and len(values) - len(named) <= self._longest:
            yield tuple(
                feature.equals(code, negated=True) for code in (~values).nonzero()[0].tolist()
            )
        else:
            yield from ((feature.equals(code),) for code in named.tolist())

    def _blanks_differ(self, feature: ColumnProfile) -> bool:
        """Whether a blank is itself a clue, so that it must not count as average."""
        if not feature.has_blanks:
            return False
        training = self.training
        counts = popcount(training.covered([feature.blank()]) & training.classes)
        rates = training.class_sizes / training.size
        expected = counts.sum() * rates
        return bool(((counts - expected) ** 2 > _LEAST_Z**2 * expected * (1 - rates) + 1).any())


def _main_effects(ensemble: Ensemble, label: int, column: int) -> list[int]:
    """The places of a class's rules that read this column alone."""
    return [
        place
        for place, clue in enumerate(ensemble.clues)
        if clue.label == label and {item.column for item in clue.body} == {column}
    ]


def _passing(body: Body, feature: ColumnProfile) -> Mask:
    """Whether a blank passes all the conditions, and then whether each value does."""
    codes = np.arange(-1, len(feature.values))
    tests = [((codes >= item.low) & (codes < item.high)) ^ item.negated for item in body]
    return np.asarray(np.logical_and.reduce(tests))
