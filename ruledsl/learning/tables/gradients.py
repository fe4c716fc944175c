"""Maximum likelihood by L-BFGS for rules that add up: noisy-OR and logistic regression.

Both take `applies[rule, case]` and each case's weight, and start from the given probabilities.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit, softmax

from ruledsl.arrays.types import Floats, Ids, Mask

_EDGE = 1e-6  # the least distance of a probability from 0 and 1

Loss = Callable[[Floats], tuple[float, Floats]]


def fit_causes(
    start: Floats, applies: Floats, inhibits: Mask, happened: Mask, weights: Floats
) -> Floats:
    """Each cause's strength. The loss is convex in the hazards, -log(1 - strength)."""
    causes, inhibitors = applies * ~inhibits[:, None], applies * inhibits[:, None]
    possible = causes.any(axis=0)  # elsewhere no choice of strengths changes the likelihood
    causes, inhibitors, happened = causes[:, possible], inhibitors[:, possible], happened[possible]
    shares = weights[possible] / weights.sum()

    def loss(hazards: Floats) -> tuple[float, Floats]:
        caused, free = -np.expm1(-hazards @ causes), np.exp(-hazards @ inhibitors)
        true = caused * free
        likelihood = np.maximum(np.where(happened, true, 1 - true), 1e-300)
        slope = shares * np.where(happened, 1, -1) / likelihood
        gradient = causes @ (slope * (1 - caused) * free) - inhibitors @ (slope * true)
        return -float(shares @ np.log(likelihood)), -gradient

    hazards = -np.log1p(-start.clip(1e-3, 1 - 1e-3))
    return -np.expm1(-_minimised(loss, hazards, _EDGE, -np.log(_EDGE)))


def fit_evidence(
    start: Floats, applies: Floats, values: Ids, is_base: Mask, observed: Mask, weights: Floats
) -> Floats:
    """Each rule's probability for its value. `observed[value, case]` marks the outcomes.

    A clue adds logit(p) - logit(base rate) to its value's logit, and values without a base rate
    have the logit 0.
    """
    start, shares = start.clip(1e-3, 1 - 1e-3), weights / weights.sum()
    speaks_of = (values == np.arange(len(observed))[:, None]).astype(float)

    def loss(terms: Floats) -> tuple[float, Floats]:
        logs = log_softmax((speaks_of * terms) @ applies, axis=0)
        residuals = (np.exp(logs) - observed) * shares
        return -float(shares @ logs.sum(axis=0, where=observed)), np.sum(
            speaks_of * (residuals @ applies.T), axis=0
        )

    def base_rates(terms: Floats) -> Floats:
        """That of each rule's value."""
        rates: Floats = softmax(speaks_of @ (terms * is_base))[values]
        return rates

    others = len(observed) - len(set(values[is_base].tolist()))
    rest = max(1 - start[is_base].sum(), 1e-3) / others if others else 1
    terms = np.log(start / rest)
    terms = np.where(is_base, terms, logit(start) - logit(base_rates(terms)))
    terms = _minimised(loss, terms, logit(_EDGE), -logit(_EDGE))
    return np.where(is_base, base_rates(terms), expit(terms + logit(base_rates(terms))))


def _minimised(loss: Loss, start: Floats, low: float, high: float) -> Floats:
    options = {"ftol": 1e-14, "gtol": 1e-9, "maxiter": 2000}
    bounds = [(low, high)] * len(start)
    best: Floats = minimize(loss, start, jac=True, bounds=bounds, options=options).x
    return best
