"""Sets of rows as bits: in words for counting many at once, and as integers for set algebra."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ruledsl.match.index import Ids, Mask

Words = NDArray[np.uint64]
Floats = NDArray[np.float64]


def pack(mask: Mask) -> Words:
    packed = np.zeros(-(-len(mask) // 64) * 8, np.uint8)
    packed[: -(-len(mask) // 8)] = np.packbits(mask, bitorder="little")
    return packed.view(np.uint64)


def unpack(words: Words, size: int) -> Mask:
    return np.unpackbits(words.view(np.uint8), -1, size, "little").view(np.bool_)


def to_integer(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def from_integer(bits: int, size: int) -> Mask:
    return unpack(np.frombuffer(bits.to_bytes(-(-size // 64) * 8, "little"), np.uint64), size)


def some(rows: Ids, most: int) -> Ids:
    """At most so many of the rows, in order: a fair sample that is the same on every run."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]
