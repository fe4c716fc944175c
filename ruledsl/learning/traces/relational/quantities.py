"""Model selection by description length: is an integer a quantity with increments, or a label?"""

from __future__ import annotations

import math

import numpy as np
from attrs import frozen

from ruledsl.arrays.keys import group
from ruledsl.arrays.types import Ids

_MAX_INCREMENTS = 64  # of one variable, the commonest first
_MIN_SAVING = 3.0  # nats that differences must save on one action's changes


@frozen
class Quantity:
    """An integer variable that actions raise or lower by fixed amounts, within a range."""

    low: int
    high: int
    increments: tuple[int, ...]


def increments(actions: Ids, old: Ids, new: Ids) -> tuple[int, ...]:
    """The differences that recur from several values, under the actions that they describe best."""
    differences, counted = new - old, np.zeros(len(old), np.bool_)
    alphabet = len(np.unique([old, new]))
    for action in np.unique(actions).tolist():
        rows = actions == action
        saving = _code_length(new[rows], alphabet) - _code_length(differences[rows], alphabet)
        counted |= rows & (saving > _MIN_SAVING)
    differences, old = differences[counted], old[counted]
    amounts, counts = np.unique(differences, return_counts=True)
    pairs = group([np.searchsorted(amounts, differences), np.unique(old, return_inverse=True)[1]])
    origins = np.unique(differences[pairs[0]], return_counts=True)[1]
    commonest = np.argsort(-counts, kind="stable")
    amounts = amounts[commonest[origins[commonest] > 1]][:_MAX_INCREMENTS]
    made = np.isin(differences, amounts)
    packed = made.any() and _is_packed(old[made], (old + differences)[made])
    return () if packed else tuple(amounts.tolist())


def _is_packed(old: Ids, new: Ids) -> bool:
    """Whether the number holds several variables as digits, like a cell's row and column.

    Its larger steps are then a radix, into which the smaller ones never carry.
    """
    sizes, low = np.abs(new - old), np.min([old, new])
    return any(
        ((old - low) // radix == (new - low) // radix)[sizes < radix].all()
        for radix in np.unique(sizes)[1:].tolist()
    )


def _code_length(symbols: Ids, alphabet: int) -> float:
    """A two-part code: the symbols that occur, and then the sequence."""
    counts = np.unique(symbols, return_counts=True)[1]
    return len(counts) * math.log(alphabet) - float(counts @ np.log(counts / len(symbols)))
