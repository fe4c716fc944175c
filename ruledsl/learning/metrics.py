"""Ranking and calibration metrics: ROC, AUC, average precision and expected calibration error."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from ruledsl.arrays.types import Floats, Mask

_BINS = 10
_GRID = 1e-4  # in log-odds; probabilities closer than this are tied, which bounds the memory
_TINY = 1e-300


@frozen(eq=False)
class Forecasts:
    """Probabilities given to one kind of event, tallied by outcome. They add up over parts.

    The arrays have one entry for each distinct probability, the highest first.
    """

    levels: Floats
    """The log-odds, in steps of the grid."""
    positives: Floats
    negatives: Floats
    expected: Floats
    """The positives that the probabilities promised."""

    @classmethod
    def of(cls, probabilities: Floats, outcomes: Mask, weights: Floats | float = 1) -> Forecasts:
        odds = np.maximum(probabilities, _TINY) / np.maximum(1 - probabilities, _TINY)
        tallies = (
            np.multiply(weights, x, dtype=float) for x in (outcomes, ~outcomes, probabilities)
        )
        return cls._tallied(np.rint(np.log(odds) / _GRID), *tallies)

    @classmethod
    def _tallied(cls, levels: Floats, *tallies: Floats) -> Forecasts:
        negated, places = np.unique(-levels, return_inverse=True)
        sums = (np.bincount(places, tally, len(negated)).astype(float) for tally in tallies)
        return cls(-negated, *sums)

    def __add__(self, other: Forecasts) -> Forecasts:
        arrays = ((f.levels, f.positives, f.negatives, f.expected) for f in (self, other))
        return self._tallied(*map(np.concatenate, zip(*arrays, strict=True)))

    @property
    def has_both_outcomes(self) -> bool:
        return bool(self.positives.any() and self.negatives.any())

    def roc_curve(self) -> tuple[Floats, Floats]:
        """The false and the true positive rate at each threshold. It needs both outcomes."""
        false, true = (np.append(0, side.cumsum()) for side in (self.negatives, self.positives))
        return false / false[-1], true / true[-1]

    @property
    def auc(self) -> float | None:
        """The area under the ROC curve, or None without both outcomes. A tie counts half."""
        if not self.has_both_outcomes:
            return None
        false, true = self.roc_curve()
        return float(np.trapezoid(true, false))

    @property
    def average_precision(self) -> float | None:
        """The mean over the positives of the precision at each, or None without both outcomes."""
        if not self.has_both_outcomes:
            return None
        ranked = np.maximum((self.positives + self.negatives).cumsum(), _TINY)
        return float(self.positives @ (self.positives.cumsum() / ranked) / self.positives.sum())

    def calibration_curve(self) -> tuple[Floats, Floats, Floats]:
        """The mean probability, the observed rate and the size of each bin that has forecasts.

        The bins are ten, of equal width.
        """
        sizes = self.positives + self.negatives
        bins = np.minimum(self.expected / np.maximum(sizes, _TINY) * _BINS, _BINS - 1).astype(int)
        expected, observed, sizes = (
            np.bincount(bins, tally).astype(float)
            for tally in (self.expected, self.positives, sizes)
        )
        used = sizes > 0
        return expected[used] / sizes[used], observed[used] / sizes[used], sizes[used]

    @property
    def calibration_error(self) -> float | None:
        """The expected calibration error (ECE), or None if there are no forecasts."""
        expected, observed, sizes = self.calibration_curve()
        return float(sizes @ np.abs(expected - observed) / sizes.sum()) if len(sizes) else None
