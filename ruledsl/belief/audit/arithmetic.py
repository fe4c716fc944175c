"""Smyth and Goodman's equations 2 to 8, 16 and 17, on rows with weights.

An event is a flag for each row. A rule has the events `e`, its conditions, and `h`, its conclusion.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ruledsl.belief.bayes import jeffrey
from ruledsl.belief.bayes.network import Codes, Flags, Floats


class Source(NamedTuple):
    """Evidence: `alternative[row]` numbers the case that a row falls in, or is -1 for none."""

    alternative: Codes
    probabilities: Floats


def conditional(h: Flags, e: Flags, weights: Floats) -> float | None:
    """p(h | e), or None if e never happens."""
    given = weights @ e
    return min(float(weights @ (h & e) / given), 1.0) if given > 0 else None


def updated(weights: Floats, sources: Sequence[Source]) -> Floats | None:
    """The rows' probabilities after Jeffrey's rule (eq. 6), or None if the sources cannot hold."""
    stated = np.concatenate([source.probabilities for source in sources])
    starts = np.cumsum([0, *(len(source.probabilities) for source in sources[:-1])])
    cases = np.stack([source.alternative for source in sources])
    usable = (cases >= 0).all(axis=0) & (weights > 0)
    cases += starts[:, None]
    usable &= (stated[cases] > 0).all(axis=0)
    if not usable.any():
        return None
    cases, prior = cases[:, usable], np.log(weights[usable])

    def tilt(log_weights: Floats) -> tuple[float, Floats]:
        logs = prior + log_weights[cases, 0].sum(axis=0)
        shares = np.exp(logs - logs.max())
        return logs.max() + math.log(shares.sum()), shares / shares.sum()

    def weigh(log_weights: Floats) -> tuple[Floats, Floats]:
        total, shares = tilt(log_weights)
        reached = np.bincount(cases.ravel(), np.tile(shares, len(cases)), len(stated))
        return np.array([total]), reached[:, None].astype(float)

    log_weights, holds = jeffrey.reweigh(weigh, stated[:, None])
    posterior = np.zeros(len(weights))
    posterior[usable] = tilt(log_weights)[1]
    return posterior if holds[0] else None


def markov_gap(far: Flags, near: Flags, cases: Iterable[Flags], weights: Floats) -> float | None:
    """How far eq. 8 is from holding: the most that a source's case s moves p(far | near)."""
    plain = conditional(far, near, weights)
    moved = (conditional(far, near & s, weights) for s in cases)
    return max((abs(p - plain) for p in moved if p is not None and plain is not None), default=None)


def contexts(events: Iterable[Flags], rows: int) -> Codes:
    """Numbers the combinations of the events: the paper's joint variable O."""
    labels, space = np.zeros(rows, np.int64), 1
    for event in events:
        if space > 2**61:
            labels, space = np.unique(labels, return_inverse=True)[1], rows
        labels, space = 2 * labels + event, 2 * space
    return np.unique(labels, return_inverse=True)[1]


def excess(probability: float, h: Flags, context: Codes, weights: Floats) -> Floats:
    """(probability - p(h | o)) * p(o) for each context o, on the rows where a rule applies."""
    return np.bincount(context, weights * (probability - h)).astype(float)


def average_error(h: Flags, e: Flags, context: Codes, weights: Floats) -> float:
    """T of eq. 16. The weights sum to 1."""
    frequency = conditional(h, e, weights) or 0.0
    return float(excess(frequency, h[e], context[e], weights[e]).clip(min=0).sum())


def error_bound(h: Flags, e: Flags, weights: Floats) -> float:
    """The bound on T of eq. 17."""
    frequency = conditional(h, e, weights) or 0.0
    return frequency * (1 - frequency) * float(weights @ e)


def misleading(probability: float, h: Flags, context: Codes, weights: Floats) -> float:
    """T for a stated probability, which may err either way.

    A frequency errs as much upwards as downwards, so half of both is T itself.
    """
    return float(abs(excess(probability, h, context, weights)).sum() / 2)
