"""Support counting on vertical bitmaps, as in Eclat: AND the conditions' bitsets, and popcount.

The count is written twice, since the benchmarks need both. The NumPy version starts at once, which
small tables need. The numba loop is several times as fast, and far too slow to run uncompiled.
"""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from attrs import define

from ruledsl.arrays.bitsets import Bits, popcount, words_for
from ruledsl.arrays.kernels import compiled, numba_installed, numba_loaded
from ruledsl.arrays.types import Ids
from ruledsl.data.partitions import Partitions

COMPILE_AFTER = 50_000_000
"""Words that NumPy counts in about the time that numba takes to load."""
_WORDS_PER_THREAD = 5_000_000
_BLOCK = 512  # words of each bitset handled at a time, so that all of them stay in the cache
_CHUNK = 1 << 15  # words in one of NumPy's temporaries


class Conjunctions(NamedTuple):
    """Conjunctions to count, each a prefix and one extension. All entries index bitsets.

    Prefix `p` is paired with each of the next `sizes[p]` extensions. Each pair is counted twice:
    within the rows of `masks[p, 0]`, and within those of `masks[p, 1]`.
    """

    prefixes: Ids
    masks: Ids
    sizes: Ids
    extensions: Ids


@define
class SupportCounter:
    """Counts for one learning job, and switches to numba once the job has repaid loading it.

    How much a search will count is seldom known in advance, so this is the ski-rental rule.
    """

    searches: int = 1
    """How many similar searches the job runs, such as one for each fold."""
    words_counted: int = 0
    words_expected: int = 0

    def expect(self, words: int) -> None:
        """Announces that a search will count at least this much."""
        self.words_expected = words

    def count(self, parts: Partitions[Bits], rows: int, conjunctions: Conjunctions) -> Ids:
        """One row of counts for each of the two masks, summed over the parts of a table."""
        self.words_counted += words_for(rows) * len(conjunctions.extensions)
        words = self.searches * max(self.words_counted, self.words_expected)
        large = numba_loaded() or words >= COMPILE_AFTER
        return reduce(np.add, parts.map(_count_part, conjunctions, large))


def _count_part(bits: Bits, conjunctions: Conjunctions, large: bool) -> Ids:
    count = _count_with_numba if large and numba_installed() else _count_with_numpy
    return count(bits, conjunctions)


def _count_with_numba(bits: Bits, conjunctions: Conjunctions) -> Ids:
    """Large counts are split among threads, each taking a range of words."""
    words, size = bits.shape[1], len(conjunctions.extensions)
    kernel: Any = compiled(_count_words)
    arrays = [np.ascontiguousarray(array, np.int64) for array in conjunctions]

    def between(first: int, last: int) -> Ids:
        counts = np.zeros((2, size), np.int64)
        kernel(bits, *arrays, first, last, np.empty((2, _BLOCK), np.uint64), counts)
        return counts

    threads = min(words * size // _WORDS_PER_THREAD, words // 64)
    if threads < 2 or (threads := min(threads, os.cpu_count() or 1)) < 2:
        return between(0, words)
    edges = [words * i // threads for i in range(threads + 1)]
    with ThreadPoolExecutor(threads) as pool:
        return reduce(np.add, pool.map(between, edges, edges[1:]))


def _count_with_numpy(bits: Bits, conjunctions: Conjunctions) -> Ids:
    prefixes, masks, sizes, extensions = conjunctions
    owners = np.repeat(np.arange(len(sizes)), sizes)
    counts = np.empty((2, len(extensions)), np.int64)
    step = max(1, _CHUNK // max(1, bits.shape[1]))
    for start in range(0, len(extensions), step):
        chunk = slice(start, start + step)
        first, last = owners[chunk][[0, -1]]
        inside = bits[masks[first : last + 1].T]
        for sets in prefixes[first : last + 1].T:
            inside &= bits[sets]
        inside = inside.take(owners[chunk] - first, axis=1)
        inside &= bits.take(extensions[chunk], axis=0)
        counts[:, chunk] = popcount(inside)
    return counts


def _count_words(
    bits: Bits,
    prefixes: Ids,
    masks: Ids,
    sizes: Ids,
    extensions: Ids,
    first: int,
    last: int,
    scratch: Bits,
    counts: Ids,
) -> None:
    """Adds the counts within the words from `first` to `last` to `counts`."""
    left, right = scratch[0], scratch[1]
    for block in range(first, last, _BLOCK):
        # Unsigned indices need no test for negative ones, which lets the loops be vectorised.
        start = np.uint64(block)
        size = np.uint64(_BLOCK if block + _BLOCK < last else last - block)
        position = 0
        for prefix in range(len(sizes)):
            one, other = masks[prefix, 0], masks[prefix, 1]
            for word in range(size):
                left[word] = bits[one, start + word]
                right[word] = bits[other, start + word]
            for place in range(prefixes.shape[1]):
                bitset = prefixes[prefix, place]
                for word in range(size):
                    left[word] &= bits[bitset, start + word]
                    right[word] &= bits[bitset, start + word]
            for _ in range(sizes[prefix]):
                bitset = extensions[position]
                in_left = in_right = 0
                for word in range(size):
                    in_left += _bit_count(left[word] & bits[bitset, start + word])
                    in_right += _bit_count(right[word] & bits[bitset, start + word])
                counts[0, position] += in_left
                counts[1, position] += in_right
                position += 1


def _bit_count(word: Any) -> Any:
    """The SWAR popcount. LLVM recognises the idiom, and emits the processor's instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))
