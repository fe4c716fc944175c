"""Resilient propagation (Rprop) with a coarse coordinate search, for overlapping `likeliest` rules.

Their likelihood has kinks, where Rprop's steps by the signs of the slopes do well, and plateaus
where one rule is hidden behind others, which only a leap can cross.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ruledsl.arrays.ragged import sums
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.learning.progress import Progress
from ruledsl.learning.rounding import rounded

FLOOR = 1e-12
"""Added to every likelihood, to keep the loss of impossible cases finite."""
DELTA = 1e-7
"""The length of a finite difference."""
EDGE = 1e-4
"""No step takes a probability nearer to 0 or 1."""
_MOST_STEPS = 300
_FIRST_STEP, _LONGEST_STEP = 0.1, 1.0  # in log-odds
_PATIENCE = 15  # steps that may gain next to nothing
_MIN_GAIN_PER_ROW = 1e-7
_ROUNDS = 4
_LEAPS = (0.002, 0.02, 0.07, 0.15, 0.3, 0.45, 0.6, 0.75, 0.87, 0.95, 0.995)
_LEAP_GAIN = 1.0  # in nats; less may be noise, since a leap is judged on a sample


class Surface:
    """A log-likelihood as a function of the rules' probabilities, given each case's likelihood.

    Rules with one label in `rivals` exclude each other, so their sum never passes 1.
    """

    def __init__(
        self, likelihoods: Callable[[Floats], Floats], rivals: Ids, weights: Floats
    ) -> None:
        self._likelihoods, self.rivals, self.weights = likelihoods, rivals, weights

    def height(self, probabilities: Floats) -> float:
        return float(self.weights @ np.log(self._likelihoods(probabilities) + FLOOR))

    def slopes(self, probabilities: Floats) -> tuple[float, Floats]:
        """The height, and its slope as each rule is `raised`."""
        rules, rivals, before = np.arange(len(self.rivals)), self.rivals, self.height(probabilities)
        after = [self.height(raised(probabilities, rules == r, rivals == rivals[r])) for r in rules]
        return before, (np.array(after) - before) / DELTA

    def around(self, rule: int, point: Floats) -> Surface:
        """A surface that is good enough to judge the changes of one rule from this point."""
        return self


def raised(probabilities: Floats, chosen: Mask, rivals: Mask, share: float = DELTA) -> Floats:
    """The probabilities when the `chosen` go a `share` of the way to 1, at their `rivals`' cost."""
    return probabilities + share * rivals * (chosen - probabilities)


def climb(surface: Surface, start: Floats, free: Mask, progress: Progress) -> Floats:
    """A local maximum in the `free` probabilities, by rounds of leaps and of Rprop."""
    best = rprop(surface, start, free)
    for done in range(_ROUNDS):
        point = best
        for rule in free.nonzero()[0].tolist():
            progress("fitting overlapping rules", done * len(free) + rule, _ROUNDS * len(free))
            point = _leap(surface.around(rule, point), point, rule)
        if point is best:
            break
        point = rprop(surface, point, free)
        if surface.height(point) <= surface.height(best):
            break
        best = point
    return best


def _leap(surface: Surface, point: Floats, rule: int) -> Floats:
    """The point with the best of a few far apart probabilities for one rule, if that gains."""
    if point[rule] > 1 - FLOOR:
        return point
    chosen, rivals = np.arange(len(point)) == rule, surface.rivals == surface.rivals[rule]
    trials = [raised(point, chosen, rivals, (p - point[rule]) / (1 - point[rule])) for p in _LEAPS]
    heights = np.array([surface.height(trial) for trial in trials])
    return trials[heights.argmax()] if heights.max() > surface.height(point) + _LEAP_GAIN else point


def rprop(surface: Surface, start: Floats, free: Mask) -> Floats:
    """The best probabilities met on the way from `start`, on which only the `free` ones move."""
    point = best = start
    steps, last = np.full(len(start), _FIRST_STEP), np.zeros(len(start))
    highest, idle, rows, rivals = -np.inf, 0, surface.weights.sum(), surface.rivals
    for _ in range(_MOST_STEPS):
        # The likelihood jumps where a rule passes its base rate, so a point is judged as written.
        written = np.array([rounded(probability) for probability in point])
        height, slopes = surface.slopes(written)
        idle = 0 if height > highest + _MIN_GAIN_PER_ROW * rows else idle + 1
        if height > highest:
            best, highest = written, height
        signs = np.sign(slopes) * (abs(slopes) > DELTA * rows) * free
        signs *= np.where(signs > 0, point < 1 - EDGE, point > EDGE)
        if idle > _PATIENCE or not signs.any():
            break
        turned = signs * last
        steps = np.minimum(
            steps * np.select([turned > 0, turned < 0], [1.2, 0.5], 1), _LONGEST_STEP
        )
        last = signs * (turned >= 0)
        odds = point * np.exp(last * steps)
        point = odds / (1 + sums(rivals, odds - point)[rivals])
    return best
