"""Raising a likelihood, one rule's probability at a time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ruledsl.learning.tables.bitsets import Ints
from ruledsl.learning.tables.search import Floats
from ruledsl.learning.tables.settings import Progress

_SWEEPS = 20
_STEP = 1e-4  # the finest change, and the least distance from certainty
_WORTH = 1e-3  # nats that a change must gain
_FLOOR = 1e-12  # the probability of an impossible case, so that fewer of them is better
_TRIES = 3


def tuned(
    values: Floats,
    places: Sequence[int],
    rivals: Mapping[int, Sequence[int]],
    chances: Callable[[Floats], Floats],
    weights: Ints,
    progress: Progress,
) -> Floats:
    """The values, with those at `places` changed to make the cases' `chances` greatest.

    A place's `rivals` are probabilities of other values, which keep their shares of the rest.
    A chance is piecewise linear in each probability, so one nudge shows where to go.
    """

    def moved(place: int, probability: float) -> Floats:
        trial = values.copy()
        trial[list(rivals.get(place, ()))] *= (1 - probability) / max(1 - values[place], _FLOOR)
        trial[place] = probability
        return trial

    present = chances(values) + _FLOOR
    pending, swept_all = list(places), True
    for sweep in range(1, _SWEEPS + 1):
        changed = []
        for done, place in enumerate(pending):
            progress(f"fitting, sweep {sweep}", done, len(pending))
            start = values[place]
            nudge = _STEP / 100 if start < 0.5 else -_STEP / 100
            slopes = (chances(moved(place, start + nudge)) + _FLOOR - present) / nudge
            step = _best_step(present, slopes, weights, _STEP - start, 1 - _STEP - start)
            for _ in range(_TRIES):  # the line may bend on the way
                if abs(step) < _STEP:
                    break
                trial = moved(place, round(start + step, 4))
                given = chances(trial) + _FLOOR
                if weights @ np.log(given / present) > _WORTH:
                    values, present = trial, given
                    changed.append(place)
                    break
                step /= 4
        if not changed and swept_all:
            break
        pending, swept_all = changed or list(places), not changed
    return values


def _best_step(chances: Floats, slopes: Floats, weights: Ints, low: float, high: float) -> float:
    """The likeliest step in this range, if the chances move on straight lines."""
    moving = np.abs(slopes) > 1e-6
    if not moving.any():
        return 0
    chances, slopes, weights = chances[moving], slopes[moving], weights[moving]
    while high - low > _STEP / 10:
        middle = (low + high) / 2
        rising = weights @ (slopes / np.maximum(chances + middle * slopes, _FLOOR)) > 0
        low, high = (middle, high) if rising else (low, middle)
    return low
