"""Jeffrey's rule (eq. 6) for several uncertain sources at once: an I-projection, by L-BFGS."""

from collections import deque
from collections.abc import Callable

import numpy as np

from ruledsl.arrays.types import Floats, Mask

CLOSE = 1e-11  # the search ends when every source is this near its stated probabilities
HOLDS = 1e-7  # and sources further away than this at the end cannot hold together
ROUNDS = 500
MEMORY = 25
LONGEST_STEP = 40.0

Weigh = Callable[[Floats], tuple[Floats, Floats]]
"""From a log-weight for each [alternative, row] to each row's log-total and each probability."""


def reweigh(weigh: Weigh, stated: Floats) -> tuple[Floats, Mask]:
    """The log-weights that give each alternative its stated probability, and where they do.

    Iterative proportional fitting has the same limit. But it takes a pass over the network for each
    source in each round, and is slow where sources depend on each other. The limit minimises a
    convex function, so here all the sources step together.
    """
    barred = np.where(stated > 0, 0, -np.inf)

    def measure(weights: Floats) -> tuple[Floats, Floats]:
        total, reached = weigh(weights + barred)
        return total - (weights * stated).sum(axis=0), reached

    weights = np.zeros_like(stated)
    loss, reached = measure(weights)
    possible = np.isfinite(loss)
    history: deque[tuple[Floats, Floats]] = deque(maxlen=MEMORY)
    stride = np.ones_like(loss)
    for _ in range(ROUNDS):
        moving = possible & (abs(reached - stated).max(axis=0) > CLOSE)
        if not moving.any():
            break
        step = _direction(reached, stated, history) * moving
        step *= stride * LONGEST_STEP / np.maximum(abs(step).max(axis=0), LONGEST_STEP)
        new_loss, new_reached = measure(weights + step)
        expected = 0.1 * (step * (reached - stated)).sum(axis=0)
        better = new_loss <= loss + expected + 1e-14 * (1 + abs(loss))
        if better.any():
            history.append((step * better, (new_reached - reached) * better))
        weights = weights + step * better
        loss, reached = np.where(better, new_loss, loss), np.where(better, new_reached, reached)
        stride = np.where(better, 1, stride / 3)
        for remembered, _ in history:  # clear a row's history after repeated failed steps
            remembered *= stride > 0.01
    return weights + barred, possible & (abs(reached - stated).max(axis=0) <= HOLDS)


def _direction(reached: Floats, stated: Floats, history: deque[tuple[Floats, Floats]]) -> Floats:
    """The L-BFGS two-loop recursion. With no history it gives log(stated / reached)."""
    direction: Floats = stated - reached
    corrections = []
    for step, change in reversed(history):
        curvature = (step * change).sum(axis=0)
        scale = (curvature > 1e-30) / np.maximum(curvature, 1e-30)
        amount = scale * (step * direction).sum(axis=0)
        direction -= amount * change
        corrections.append((step, change, scale, amount))
    # A very unlikely alternative must not take the whole step while others are still far off.
    floor = 0.01 * abs(stated - reached).max(axis=0) * bool(history)
    direction /= np.maximum(_logarithmic_mean(reached, stated), floor)
    for step, change, scale, amount in reversed(corrections):
        direction += step * (amount - scale * (change * direction).sum(axis=0))
    return direction


def _logarithmic_mean(a: Floats, b: Floats) -> Floats:
    a, b = np.maximum(a, 1e-300), np.maximum(b, 1e-300)
    gap = np.log(a) - np.log(b)
    np.divide(a - b, gap, out=b, where=abs(gap) > 1e-6)
    return b
