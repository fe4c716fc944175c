"""Where to cut a column of numbers, and how to write the cut."""

from __future__ import annotations

from decimal import Context, Decimal, localcontext

import numpy as np

from ruledsl.learning.tables.bitsets import Ints
from ruledsl.syntax.constants import Constant, constant, spell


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


def short_number(below: Constant, above: Constant) -> Constant:
    """The number of fewest digits that is over `below` and at most `above`, near their middle."""
    low, high = Decimal(spell(below)), Decimal(spell(above))
    place = max(low.adjusted(), high.adjusted()) + 1
    finest = min(int(low.as_tuple().exponent), int(high.as_tuple().exponent))
    with localcontext(Context(prec=place - finest + 3)):
        middle = (low + high) / 2
        for exponent in range(place, finest - 1, -1):
            step = Decimal(1).scaleb(exponent)
            nearest = middle.quantize(step)
            for number in (nearest, nearest + step):
                value = constant(f"{number + 0:f}")
                if low < Decimal(spell(value)) <= high:
                    return value
    return above
