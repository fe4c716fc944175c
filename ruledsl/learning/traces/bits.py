"""Sets of rows as bits: in words for counting many at once, and as integers for set algebra."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ruledsl.arrays.bitsets import pack, unpack, words_for
from ruledsl.arrays.types import Ids, Mask

__all__ = ["Floats", "Words", "from_integer", "pack", "some", "to_integer", "unpack"]

Words = NDArray[np.uint64]
Floats = NDArray[np.float64]


def to_integer(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def from_integer(bits: int, size: int) -> Mask:
    return unpack(np.frombuffer(bits.to_bytes(8 * words_for(size), "little"), np.uint64), size)


def some(rows: Ids, most: int) -> Ids:
    """At most so many of the rows, in order: a fair sample that is the same on every run."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]
