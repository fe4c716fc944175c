"""Multinomial logistic regression with a ridge penalty, by Newton's method with step halving.

Each feature adds its weight to the logit of one class, its label. Arrays are [feature, row] or
[class, row].
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ruledsl.arrays.types import Floats, Ids

Matrix = NDArray[np.floating[Any]]
"""In single precision during a search, and in double for the weights that are written."""

_LONGEST_STEP = 5  # in log-odds; on a rare class, a full step can overshoot by hundreds
_MOST_STEPS = 60


class Derivatives(NamedTuple):
    """The negative log-likelihood in nats, with its gradient and Hessian. They add up over rows."""

    loss: float
    gradient: Floats
    hessian: Floats

    def plus(self, other: Derivatives) -> Derivatives:
        return Derivatives(
            self.loss + other.loss, self.gradient + other.gradient, self.hessian + other.hessian
        )


def log_probabilities(features: Matrix, labels: Ids, weights: Floats, classes: int) -> Matrix:
    """The log-softmax of the logits."""
    by_class = (labels == np.arange(classes)[:, None]) * weights
    logits: Matrix = by_class.astype(features.dtype) @ features
    logits -= logits.max(axis=0)
    logits -= np.log(np.exp(logits).sum(axis=0))
    return logits


def derivatives(features: Matrix, labels: Ids, observed: Matrix, weights: Floats) -> Derivatives:
    """`observed` holds each row's weight under its class, and 0 under the others."""
    logs = log_probabilities(features, labels, weights, len(observed))
    chances, sizes = np.exp(logs), observed.sum(axis=0)
    return Derivatives(
        -float((observed * logs).sum(dtype=float)),
        gradient(features, labels, chances * sizes - observed),
        hessian(features, labels, features, labels, chances, sizes),
    )


def gradient(features: Matrix, labels: Ids, residuals: Matrix) -> Floats:
    return (features @ residuals.T)[np.arange(len(labels)), labels].astype(float)


def hessian(
    left: Matrix,
    left_labels: Ids,
    right: Matrix,
    right_labels: Ids,
    chances: Matrix,
    sizes: Matrix | float = 1,
) -> Floats:
    """The block of the Hessian between two lists of features."""
    if len(chances) == 2:  # the features of two classes all have one label
        return np.asarray((left * (chances[0] * chances[1] * sizes)) @ right.T, float)
    weighted = left * (chances * sizes)[left_labels]
    block: Floats = -(weighted @ (right * chances[right_labels]).T).astype(float)
    for label in set(left_labels.tolist()):
        rows, columns = left_labels == label, right_labels == label
        block[np.ix_(rows, columns)] = (weighted[rows] * (1 - chances[label])) @ right[columns].T
    return block


def projected(shared: Floats, matrix: Floats) -> Floats:
    """The curvature of each new feature that the old ones explain, given its row of `shared`."""
    return np.asarray((shared * np.linalg.solve(matrix, shared.T).T).sum(axis=1))


def newton(
    evaluate: Callable[[Floats], Derivatives],
    precision: Floats,
    weights: Floats,
    tolerance: float,
    fixed: int = 0,
) -> tuple[Floats, float]:
    """The best weights under a Gaussian prior of this precision, and their penalised loss.

    It starts from `weights`, of which the first `fixed` stay, and stops once a step promises to
    save under `tolerance` nats.
    """
    least, step = np.inf, np.zeros_like(weights)
    for _ in range(_MOST_STEPS):
        trial = weights + step
        loss, slope, curvature = evaluate(trial)
        loss += float(trial @ precision @ trial) / 2
        if loss > least + tolerance:
            step /= 2
            continue
        weights, least, slope = trial, loss, slope + precision @ trial
        step[fixed:] = -np.linalg.solve((curvature + precision)[fixed:, fixed:], slope[fixed:])
        promised = float(-slope @ step / 2)
        step /= max(1, np.abs(step).max() / _LONGEST_STEP)
        if promised < tolerance:
            return weights + step, least - promised
    return weights, least
