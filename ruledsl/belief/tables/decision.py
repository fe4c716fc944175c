"""Choosing one value, given intervals."""

from __future__ import annotations

import numpy as np

from ruledsl.arrays.types import Floats, Ids
from ruledsl.syntax.tree import TOLERANCE

UNDECIDED = -1


def decide(lower: Floats, upper: Floats, named: int | None = None) -> tuple[Floats, Ids]:
    """Each value's share [row, value], and each row's decision among the first `named` values.

    The unassigned probability is shared in proportion to the intervals' widths.
    """
    least, widths = lower.T, (upper - lower).T  # sums over rows of values run faster this way
    total = widths.sum(axis=0)
    unassigned = np.maximum(1 - least.sum(axis=0), 0)
    shares = least + widths * (unassigned / np.where(total > 0, total, 1))
    candidates = shares[:named]
    if not len(candidates):
        return shares.T, np.full(len(lower), UNDECIDED)
    most = candidates.max(axis=0)
    best = np.abs(shares - most) <= TOLERANCE  # a tie with the unnamed values is a tie too
    chosen = (best.sum(axis=0) == 1) & (most > TOLERANCE)
    return shares.T, np.where(chosen, best.argmax(axis=0), UNDECIDED)
