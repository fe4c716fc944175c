"""Wilson's 99% score interval, and Kish's effective sample size."""

from __future__ import annotations

import numpy as np

from ruledsl.arrays.types import Floats

Z = 2.5758293035489  # the normal quantile of a 99% interval
FEWEST, USUAL, MOST = 2048, 10_240, 1 << 20
"""Numbers of samples. The fewest give every belief to within 0.03."""


def kish(weights: Floats) -> Floats:
    """The number of plain samples that each row of weights is worth."""
    effective: Floats = weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1).clip(1e-300)
    return effective


def wilson(share: Floats, count: Floats) -> tuple[Floats, Floats]:
    """The score interval, with a correction for continuity."""
    count = count.clip(1e-9)

    def end(sign: int) -> Floats:
        shifted = (share + sign / (2 * count)).clip(0, 1)
        radius = Z * np.sqrt(shifted * (1 - shifted) / count + (Z / count) ** 2 / 4)
        bound: Floats = (shifted + Z**2 / (2 * count) + sign * radius) / (1 + Z**2 / count)
        return bound.clip(0, 1)

    return end(-1), end(1)
