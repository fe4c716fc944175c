"""A running sum of log-odds in few states, by interpolation.

Sums may all differ, but the answer is analytic in them. So its values at a few points give it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ruledsl.arrays.types import Floats

DIGITS = 11


class Interpolation(Protocol):
    saturated: float
    """The log-odds past which the lesser probability is as good as their exponential."""
    variance: float
    """What one use adds to the variance of a sum."""

    def points(self, low: float, high: float) -> Floats: ...

    def weights(self, targets: Floats, points: Floats) -> Floats:
        """[target, point]."""


class ChebyshevPanels:
    """Barycentric interpolation to all the `DIGITS`. Some weights are negative.

    Each panel is narrow enough for its polynomial to be precise even where its value is small.
    """

    saturated, variance, width = 23.0, 0.0, 10.0

    def points(self, low: float, high: float) -> Floats:
        """[panel, point]."""
        edges = np.linspace(low, high, 2 + int((high - low) / self.width))
        radius = (edges[1] - edges[0]) / 2
        # The logistic function has its poles at ±iπ, which sets the rate of convergence.
        count = 2 + int(DIGITS * math.log(10) / math.asinh(math.pi / max(radius, 1e-9)))
        points: Floats = edges[:-1, None] + radius * (1 - np.cos(np.linspace(0, np.pi, count)))
        return points

    def weights(self, targets: Floats, points: Floats) -> Floats:
        signs = (-1.0) ** np.arange(points.shape[1])
        signs[[0, -1]] /= 2
        panels = points[1:, 0].searchsorted(targets)
        gaps = targets[:, None] - points[panels]
        terms = signs / np.where(gaps == 0, 1e-200, gaps)
        weights = np.zeros((len(targets), *points.shape))
        weights[np.arange(len(targets)), panels] = terms / terms.sum(axis=1, keepdims=True)
        return weights.reshape(len(targets), -1)


class SplineRounding:
    """Random rounding to a lattice by quadratic B-splines, to about five digits in that many links.

    Its weights are probabilities, as other programs need.
    """

    saturated = 7.0

    def __init__(self, links: int) -> None:
        self.step = min(0.1, math.sqrt(0.3 / links))
        self.variance = self.step**2 / 4

    def points(self, low: float, high: float) -> Floats:
        return self.step * np.arange(round(low / self.step) - 1.0, round(high / self.step) + 2)

    def weights(self, targets: Floats, points: Floats) -> Floats:
        gaps = abs(targets[:, None] - points) / self.step
        return np.where(gaps < 0.5, 0.75 - gaps**2, (1.5 - gaps).clip(0) ** 2 / 2)


def windows(addends: Sequence[Floats], saturated: float) -> Floats:
    """[link, end]: the log-odds past which a sum stays saturated, whatever later links add."""
    if not all(np.isfinite(steps).all() for steps in addends):
        return np.tile([-np.inf, np.inf], (len(addends), 1))
    odds = [steps[:, 0] - steps[:, -1] for steps in addends]
    spans = np.array([*((link.max(), link.min()) for link in odds), (0, 0)])
    ends: Floats = [-saturated, saturated] - spans[::-1].cumsum(axis=0)[::-1][1:]
    return ends


def interpolated(
    sums: Floats, window: Floats, interpolation: Interpolation, most: int
) -> tuple[Floats, Floats] | None:
    """Fewer than `most` states for log-weights [sum, value], and each sum's weights on them.

    A sum outside the `window` is a mixture of its edge and certainty.
    """
    finite = np.isfinite(sums).all(axis=1)
    if sums.shape[1] != 2 or not finite.any():
        return None
    odds = sums[finite, 0] - sums[finite, 1]
    inner = odds.clip(*window)
    points = interpolation.points(inner.min(), inner.max())
    if points.size + 2 >= most:
        return None
    table = np.zeros((len(sums), points.size + 2))
    table[:, -2:] = np.isinf(sums)
    beyond = -np.expm1(-abs(odds - inner))[:, None]
    table[finite, :-2] = (1 - beyond) * interpolation.weights(inner, points)
    table[finite, -2:] = beyond * np.column_stack([odds < inner, odds > inner])
    states = np.vstack([np.outer(points, [1, -1]).clip(max=0), [[-np.inf, 0], [0, -np.inf]]])
    used = table.any(axis=0)
    return states[used], table[:, used]


def sharpened(shares: Floats, variance: float) -> Floats:
    """The two values' probabilities, such that noise of that variance in the log-odds gives these.

    It is the heat equation run backward, to second order.
    """
    spread = shares.prod(axis=1, keepdims=True)
    curvature = spread * (1 - 2 * shares)
    sharp: Floats = shares - curvature * (variance / 2 - variance**2 / 8 * (1 - 12 * spread))
    return sharp
