"""The J-measure (Smyth and Goodman): the average information content of a rule."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_TINY = 1e-100  # keeps 0 out of logarithms, and is lost in rounding beside any real count


def j_measure(
    hits: ArrayLike, covered: ArrayLike, concluded: ArrayLike, known: ArrayLike
) -> NDArray[np.float64]:
    """J in bits, made negative where the rule lowers its conclusion.

    Of `known` rows, the conclusion holds in `concluded`, the conditions in `covered`, and both
    in `hits`.
    """
    hits, covered = np.asarray(hits, np.float64), np.asarray(covered, np.float64)
    expected = covered * np.asarray(concluded) / np.asarray(known)
    misses = covered - hits
    bits = hits * np.log2((hits + _TINY) / (expected + _TINY))
    bits += misses * np.log2((misses + _TINY) / (covered - expected + _TINY))
    j: NDArray[np.float64] = np.copysign(bits, hits - expected) / np.asarray(known)
    return j
