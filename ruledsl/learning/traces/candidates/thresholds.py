"""Numeric conditions: a first grid of cuts, and the best cut once the rest of a rule is known."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ruledsl.arrays.types import Mask
from ruledsl.learning.rounding import short_number
from ruledsl.learning.traces.bits import Floats
from ruledsl.learning.traces.candidates.rows import Rows
from ruledsl.learning.traces.candidates.terms import Bound, Count, Number, Term
from ruledsl.learning.traces.statistics import contrast

_CUTS = 16
_FEW_VALUES = 12


def bounds(rows: Rows, quantity: Term | Count) -> Iterator[Bound]:
    amounts = rows.amount(quantity)
    amounts = np.sort(amounts[~np.isnan(amounts)])
    values = np.unique(amounts)
    if len(values) <= _FEW_VALUES:
        for value in values[1:-1].tolist():
            yield Bound(quantity, "=", _plain(value))
            if not isinstance(quantity, Count):
                yield Bound(quantity, "!=", _plain(value))
    places = np.arange(1, len(values))
    if len(places) > _CUTS:
        quantiles = amounts[np.linspace(0, len(amounts) - 1, _CUTS + 1).astype(int)[1:-1]]
        places = np.unique(np.searchsorted(values, quantiles).clip(1))
    for place in places.tolist():
        cut = _cut(float(values[place - 1]), float(values[place]))
        yield from (Bound(quantity, op, cut) for op in (">=", "<"))


def is_cut(bound: Bound) -> bool:
    return bound.op in (">=", "<")


def sharpened(bound: Bound, amounts: Floats, happened: Mask, expected: Floats) -> Bound:
    """The same test with the cut that best parts these rows."""
    order = np.argsort(amounts)[: np.count_nonzero(~np.isnan(amounts))]
    amounts = amounts[order]
    places = np.flatnonzero(np.diff(amounts))
    if not len(places):
        return bound
    sums = np.cumsum([happened[order], np.ones(len(order)), expected[order]], axis=1)
    best = places[np.argmax(contrast(sums[:, places], sums[:, -1:]))]
    low, high = amounts[best : best + 2].tolist()
    return Bound(bound.quantity, bound.op, _cut(low, high))


def _cut(low: float, high: float) -> Number:
    return _plain(float(short_number(low, high)))


def _plain(number: float) -> Number:
    return int(number) if number == int(number) else number
