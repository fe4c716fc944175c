"""Sets of rows as bits, and the one count that every search is made of."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ruledsl.arrays.kernels import compiled

Bits = NDArray[np.uint64]
"""Row `i` is a bit of word `i // 64` along the last axis."""
Ints = NDArray[np.int64]

COMPILE_AFTER = 100_000_000
"""Words that NumPy counts in about the time that numba takes to load."""
_THREADS_AFTER = 5_000_000
_BLOCK = 512  # words of each set in hand at a time, so that all the sets stay in the cache
_CHUNK = 1 << 15  # words in one of NumPy's temporaries

_words_counted = 0


class Question(NamedTuple):
    """Conjunctions to count. Each is a stem and one more set; all are indices of bitsets.

    Stem `s` goes with each of the next `sizes[s]` extras, and is counted within each of the two
    sets `sides[s]`.
    """

    stems: Ints
    sides: Ints
    sizes: Ints
    extras: Ints


def pack(rows: NDArray[np.bool_]) -> Bits:
    size = rows.shape[-1]
    packed = np.zeros((*rows.shape[:-1], 8 * words_for(size)), np.uint8)
    packed[..., : -(-size // 8)] = np.packbits(rows, axis=-1, bitorder="little")
    return packed.view(np.uint64)


def unpack(bits: Bits, size: int) -> NDArray[np.bool_]:
    return np.unpackbits(bits.view(np.uint8), axis=-1, count=size, bitorder="little").view(np.bool_)


def words_for(rows: int) -> int:
    return -(-rows // 64)


def count(bits: Bits) -> Ints:
    """The size of each set."""
    sizes: Ints = np.add.reduce(np.bitwise_count(bits), axis=-1, dtype=np.int64)
    return sizes


def tally(bits: Bits, question: Question) -> Ints:
    """Two rows of counts, one for each side. Those of a table's parts add up to the table's."""
    global _words_counted
    words = bits.shape[1]
    work = words * len(question.extras)
    _words_counted += work
    if _words_counted < COMPILE_AFTER:
        return _tally_arrays(bits, question)
    kernel: Any = compiled(_tally_words)
    arrays = [np.ascontiguousarray(array, np.int64) for array in question]

    def between(first: int, last: int) -> Ints:
        counts = np.zeros((2, len(question.extras)), np.int64)
        kernel(bits, *arrays, first, last, np.empty((2, _BLOCK), np.uint64), counts)
        return counts

    threads = min(os.cpu_count() or 1, work // _THREADS_AFTER, words // 64)
    if threads < 2:
        return between(0, words)
    edges = [words * i // threads for i in range(threads + 1)]
    with ThreadPoolExecutor(threads) as pool:
        counts: Ints = np.sum(list(pool.map(between, edges, edges[1:])), axis=0)
    return counts


def _tally_arrays(bits: Bits, question: Question) -> Ints:
    stems, sides, sizes, extras = question
    owners = np.repeat(np.arange(len(sizes)), sizes)
    counts = np.empty((2, len(extras)), np.int64)
    step = max(1, _CHUNK // max(1, bits.shape[1]))
    for start in range(0, len(extras), step):
        chunk = slice(start, start + step)
        first, last = owners[chunk][[0, -1]]
        inside = bits[sides[first : last + 1].T]
        for sets in stems[first : last + 1].T:
            inside &= bits[sets]
        inside = inside.take(owners[chunk] - first, axis=1)
        inside &= bits.take(extras[chunk], axis=0)
        counts[:, chunk] = count(inside)
    return counts


def _tally_words(
    bits: Bits,
    stems: Ints,
    sides: Ints,
    sizes: Ints,
    extras: Ints,
    first: int,
    last: int,
    scratch: Bits,
    counts: Ints,
) -> None:
    left, right = scratch[0], scratch[1]
    for block in range(first, last, _BLOCK):
        # Unsigned indices need no test for negative ones, which lets the loops be vectorised.
        start = np.uint64(block)
        size = np.uint64(_BLOCK if block + _BLOCK < last else last - block)
        position = 0
        for stem in range(len(sizes)):
            one, other = sides[stem, 0], sides[stem, 1]
            for word in range(size):
                left[word] = bits[one, start + word]
                right[word] = bits[other, start + word]
            for place in range(stems.shape[1]):
                item = stems[stem, place]
                for word in range(size):
                    left[word] &= bits[item, start + word]
                    right[word] &= bits[item, start + word]
            for _ in range(sizes[stem]):
                item = extras[position]
                in_left = in_right = 0
                for word in range(size):
                    in_left += _ones(left[word] & bits[item, start + word])
                    in_right += _ones(right[word] & bits[item, start + word])
                counts[0, position] += in_left
                counts[1, position] += in_right
                position += 1


def _ones(word: Any) -> Any:
    """The compiler knows this idiom, and emits the processor's own instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))
