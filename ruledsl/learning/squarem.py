"""SQUAREM (Varadhan and Roland): expectation-maximisation, sped up by squared extrapolation."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ruledsl.arrays.types import Floats
from ruledsl.learning.progress import Progress

_CYCLES = 300
_GROWTH = 4  # of the longest extrapolation, each time that it succeeds
_EDGE = 1e-9


def squarem(
    step: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    tolerance: float,
    progress: Progress,
) -> Floats:
    """Probabilities at which a cycle of three steps gains less than `tolerance`.

    `step` gives the log-likelihood of some probabilities, and the next ones by EM.
    """
    point, longest = step(start)[1], 1.0
    value, first = step(point)
    for cycle in range(_CYCLES):
        progress("fitting by expectation-maximisation", cycle, _CYCLES)
        least, second = step(first)
        # The arcsine transformation makes a probability's variance the same near 0 and 1.
        a, b, c = (np.arcsin(np.sqrt(p.clip(0, 1))) for p in (point, first, second))
        change, bend = b - a, c - 2 * b + a
        length = float(np.clip(np.linalg.norm(change) / (np.linalg.norm(bend) + _EDGE), 1, longest))
        point = second
        if length > 1:
            point = step(np.sin(a + 2 * length * change + length**2 * bend) ** 2)[1]
        reached, first = step(point)
        if length > 1 and reached < least:
            point, longest = second, max(1, length / _GROWTH)
            reached, first = step(point)
        elif length == longest:
            longest *= _GROWTH
        if reached - value < tolerance:
            break
        value = reached
    return first
