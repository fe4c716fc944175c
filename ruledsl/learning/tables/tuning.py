"""Raising a likelihood, one rule's probability at a time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ruledsl.learning.progress import Progress
from ruledsl.learning.tables.bitsets import Ints
from ruledsl.learning.tables.search import Floats

_SWEEPS = 20
_STEP = 1e-4  # the finest change, and the least distance from certainty
_WORTH = 1e-3  # nats that a change must gain
_WORTH_A_ROW = 2e-6  # and for each row, or a large table would be tuned for ever smaller gains
_FLOOR = 1e-12  # the probability of an impossible case, so that fewer of them is better
_TRIES = 3


class Cases(NamedTuple):
    """Some of the cases, and the chances that a choice of probabilities gives them."""

    numbers: Ints
    chances: Callable[[Floats], Floats]


def tuned(
    values: Floats,
    places: Sequence[int],
    rivals: Mapping[int, Sequence[int]],
    reach: Mapping[int, Cases],
    first: Floats,
    weights: Ints,
    progress: Progress,
) -> Floats:
    """The values, with those at `places` changed to raise the cases' chances from the `first`.

    A place's `reach` holds the cases that it bears on, and only those are worked out again.
    A place's `rivals` are probabilities of other values, which keep their shares of the rest.
    A chance is piecewise linear in each probability, so one nudge shows where to go.
    """

    def moved(place: int, probability: float) -> Floats:
        trial = values.copy()
        trial[list(rivals.get(place, ()))] *= (1 - probability) / max(1 - values[place], _FLOOR)
        trial[place] = probability
        return trial

    by_case = first + _FLOOR
    worth = max(_WORTH, _WORTH_A_ROW * weights.sum())
    pending, swept_all = list(places), True
    for sweep in range(1, _SWEEPS + 1):
        changed = []
        for done, place in enumerate(pending):
            progress(f"fitting, sweep {sweep}", done, len(pending))
            cases, chances = reach[place]
            start, present, counts = values[place], by_case[cases], weights[cases]
            nudge = _STEP / 100 if start < 0.5 else -_STEP / 100
            slopes = (chances(moved(place, start + nudge)) + _FLOOR - present) / nudge
            step = _best_step(present, slopes, counts, _STEP - start, 1 - _STEP - start)
            for _ in range(_TRIES):  # the line may bend on the way
                if abs(step) < _STEP:
                    break
                trial = moved(place, round(start + step, 4))
                given = chances(trial) + _FLOOR
                if counts @ np.log(given / present) > worth:
                    values, by_case[cases] = trial, given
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
