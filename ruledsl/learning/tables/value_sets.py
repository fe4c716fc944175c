"""Sets of a column's values as conditions, by CART's method: sort by class rate, and split."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from ruledsl.arrays.types import Floats, Ids
from ruledsl.learning.tables.columns import FEW_NUMBERS, ColumnProfile
from ruledsl.learning.tables.conditions import ColumnCondition

_FEWEST_CODES = 50  # with fewer numbers, thresholds can pick any of them out
_LEAST_Z = 3  # standard deviations by which the values' rates must differ more than by chance
_SURCHARGE = 1.6  # the searches discount a rule's bits, but a set is fitted value by value


def value_sets(feature: ColumnProfile, codes: Ids, classes: Ids) -> dict[ColumnCondition, float]:
    """For each class, a few sets of the values that favour it, each with the bits that list it."""
    known = codes >= 0
    codes, classes = codes[known], classes[known]
    sizes = np.bincount(codes, minlength=len(feature.values))
    present = np.flatnonzero(sizes)
    fewest = _FEWEST_CODES if feature.numbers else FEW_NUMBERS
    if not fewest < len(present) < len(codes) or not feature.may_be_categories:
        return {}
    sets, sizes = {}, sizes[present]
    for label in np.flatnonzero(np.bincount(classes)):
        hits = np.bincount(codes[classes == label], minlength=len(feature.values))[present]
        if not _rates_differ(hits, sizes, ordered=bool(feature.numbers)):
            continue
        order = np.argsort(-(hits + hits.sum() / sizes.sum()) / (sizes + 1), kind="stable")
        for size in _splits(hits[order], sizes[order], depth=2):
            if 1 < size < len(present) - 1:
                members = np.zeros(len(feature.values), np.bool_)
                members[present[order[:size]]] = True
                item = ColumnCondition(feature.column, 0, 0, members=members.tobytes())
                sets[item] = _SURCHARGE * math.log2(math.comb(len(present), size))
    return sets


def _rates_differ(hits: Ids, sizes: Ids, ordered: bool) -> bool:
    """Pearson's test of homogeneity.

    Numbers must also differ from their neighbours, as codes do, and as a trend does not.
    """
    rate = hits.sum() / sizes.sum()
    if rate == 1:
        return False
    rates, variances = hits / sizes, rate * (1 - rate) / sizes
    excess = np.mean((rates - rate) ** 2 / variances) - 1
    local = np.mean(np.diff(rates) ** 2 / (variances[1:] + variances[:-1])) - 1
    return bool(
        excess > _LEAST_Z * math.sqrt(2 / len(sizes)) and (not ordered or local > excess / 2)
    )


def _splits(hits: Ids, sizes: Ids, depth: int) -> Iterator[int]:
    """The split points of a regression tree on the sorted values."""
    if not depth or len(sizes) < 2:
        return
    left, rows = sizes.cumsum()[:-1], sizes.sum()
    gains: Floats = (hits.cumsum()[:-1] - left * hits.sum() / rows) ** 2 / (left * (rows - left))
    if gains.max() > 1e-12:
        yield (cut := int(gains.argmax()) + 1)
        yield from _splits(hits[:cut], sizes[:cut], depth - 1)
        yield from (cut + later for later in _splits(hits[cut:], sizes[cut:], depth - 1))
