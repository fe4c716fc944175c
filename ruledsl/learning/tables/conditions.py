"""Where to cut a column of numbers, and how to write the cut."""

from __future__ import annotations

import numpy as np

from ruledsl.learning.tables.bitsets import Ints


def spread_cuts(counts: Ints, most: int) -> list[int]:
    """Places in a column's ascending values that part its rows into about equal shares.

    Every place between two values that occur is taken if there are at most `most`.
    """
    present = np.flatnonzero(counts)
    if len(present) > most + 1:
        # One common value, such as 0, must not use up the cuts.
        below = np.cumsum(np.minimum(counts[present], max(1, counts.sum() // most)))
        shares = np.arange(1, most + 1) * below[-1] / (most + 1)
        places = np.minimum(np.searchsorted(below, shares) + 1, len(present) - 1)
        return sorted(set(present[places].tolist()))
    return list(present[1:].tolist())
