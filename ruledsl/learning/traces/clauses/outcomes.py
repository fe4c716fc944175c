"""Exclusive outcomes for a few effects, from rows in which only some of them could happen."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from ruledsl.arrays.keys import group
from ruledsl.arrays.types import Mask
from ruledsl.learning.traces.bits import Floats

_MOST = 100
_WORTH = 2.0  # nats that an outcome must add to the others


@frozen(eq=False)
class Mixture:
    """Outcome `o` has the effects under `effects[o]`. One may have none."""

    effects: Mask
    probabilities: Floats
    likelihood: float


def mixture(could: Mask, did: Mask) -> Mixture | None:
    """The likeliest few outcomes, from a row for each trial and a column for each effect."""
    first, kinds = group([*could.T.view(np.int8), *did.T.view(np.int8)])
    could, did, counts = could[first], did[first], np.bincount(kinds).astype(np.float64)
    effects = np.unique(did, axis=0)
    if len(effects) > _MOST:
        return None
    fits = ((effects[None] & could[:, None]) == did[:, None]).all(axis=2)
    best = _weigh(effects, fits, counts)
    for outcome in np.argsort(best.probabilities, kind="stable").tolist():
        kept = best.probabilities > 0
        kept[outcome] = False
        if fits[:, kept].any(axis=1).all():
            tried = _weigh(effects, fits & kept, counts)
            if tried.likelihood > best.likelihood - _WORTH:
                best = tried
    order = np.argsort(-best.probabilities, kind="stable")[: np.count_nonzero(best.probabilities)]
    return Mixture(effects[order], best.probabilities[order], best.likelihood)


def _weigh(effects: Mask, fits: Mask, counts: Floats) -> Mixture:
    weights = fits.astype(np.float64)
    chances = fits.any(axis=0) / fits.any(axis=0).sum()
    for _ in range(100):
        before, chances = chances, chances * (counts / (weights @ chances) @ weights) / counts.sum()
        if np.abs(chances - before).max() < 1e-5:
            break
    return Mixture(effects, chances, float(counts @ np.log(weights @ chances)))
