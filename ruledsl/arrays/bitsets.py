"""Bitsets: sets of rows as 64-bit words, or as Python integers for set algebra."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ruledsl.arrays.types import Ids, Mask

Bits = NDArray[np.uint64]
"""Row `i` is a bit of word `i // 64` along the last axis."""


def words_for(rows: int) -> int:
    return -(-rows // 64)


def pack(rows: Mask) -> Bits:
    size = rows.shape[-1]
    packed = np.zeros((*rows.shape[:-1], 8 * words_for(size)), np.uint8)
    packed[..., : -(-size // 8)] = np.packbits(rows, axis=-1, bitorder="little")
    return packed.view(np.uint64)


def unpack(bits: Bits, size: int) -> Mask:
    return np.unpackbits(bits.view(np.uint8), axis=-1, count=size, bitorder="little").view(np.bool_)


def any_of_runs(flags: Mask, starts: Ids) -> Mask:
    """`np.logical_or.reduceat` on the first axis, which is slow unless wide rows are packed."""
    if flags.shape[1] < 8:
        return np.logical_or.reduceat(flags, starts)
    return unpack(np.bitwise_or.reduceat(pack(flags), starts), flags.shape[1])


def popcount(bits: Bits) -> NDArray[np.int64]:
    """The size of each set."""
    sizes: NDArray[np.int64] = np.add.reduce(np.bitwise_count(bits), axis=-1, dtype=np.int64)
    return sizes


def made_disjoint(sets: Bits) -> Bits:
    """Each set, less those before it."""
    rest = sets.copy()
    rest[1:] &= ~np.bitwise_or.accumulate(sets[:-1])
    return rest


def first_containing(sets: Bits, size: int) -> NDArray[np.intp]:
    """For each row, the place of the first set that has it, or -1."""
    rest, ranks = made_disjoint(sets), np.arange(1, len(sets) + 1)
    places = np.zeros(size, np.min_scalar_type(len(sets)))
    for bit in reversed(range(len(sets).bit_length())):
        places += places
        places += unpack(np.bitwise_or.reduce(rest[ranks >> bit & 1 == 1]), size).view(np.uint8)
    return places.astype(np.intp) - 1


def to_integer(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def from_integer(bits: int, size: int) -> Mask:
    return unpack(np.frombuffer(bits.to_bytes(8 * words_for(size), "little"), np.uint64), size)
