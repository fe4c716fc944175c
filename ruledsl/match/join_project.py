"""Join-project as a Boolean matrix product on bitsets (Amossen and Pagh).

When the joining variable is projected away, a dense join gives each result many times. Here the
rows that share a key are one bitset, and a binding takes them all by a bitwise or.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ruledsl.arrays.bitsets import popcount, unpack, words_for
from ruledsl.arrays.keys import expand_ranges, group, run_starts, sort_order
from ruledsl.arrays.types import Ids

_REPEATS = 4  # how many pairs for each input row make it worth numbering the rows
_WORDS_A_PAIR = 8  # bitwise ors that take as long as listing one pair


def distinct_pairs(
    left: Sequence[Ids], right: Sequence[Ids], starts: Ids, counts: Ids, order: Ids, most: int
) -> tuple[Ids, Ids] | None:
    """A pair of rows for each distinct result, or None if the join is too sparse or too large.

    `left` and `right` are the wanted columns. Left row `i` joins the `counts[i]` right rows from
    `order[starts[i]]` on. `most` bounds the results, and the time and memory in proportion.
    """
    pairs, hits = int(counts.sum()), counts.nonzero()[0]
    if pairs < _REPEATS * len(hits):
        return None
    first, left_keys = group([starts[hits]])
    if pairs < _REPEATS * int(counts[hits[first]].sum()):
        return None
    right_keys, places = expand_ranges(starts[hits[first]], counts[hits[first]])
    right_rows, right_labels = _labelled(right, order[places])
    left_rows, left_labels = _labelled(left, hits)
    words = words_for(len(right_rows))
    stored = (len(first) + len(left_rows)) * words
    work = len(hits) * words + 64 * stored
    if stored > most or work > _WORDS_A_PAIR * min(pairs // 2, 32 * most):
        return None

    by_key = np.zeros(words * len(first), np.uint64)
    bits = np.uint64(1) << (right_labels & 63).astype(np.uint64)
    np.bitwise_or.at(by_key, (right_labels >> 6) * np.intp(len(first)) + right_keys, bits)
    by_label = sort_order(left_labels, len(left_rows))
    keys, runs = left_keys[by_label].astype(np.intp), run_starts(left_labels[by_label]).nonzero()[0]
    product = np.stack(
        [np.bitwise_or.reduceat(word.take(keys), runs) for word in by_key.reshape(words, -1)], 1
    )
    if (sizes := popcount(product)).sum() > most:
        return None
    filled = np.flatnonzero(product)
    cells = np.flatnonzero(unpack(product.ravel()[filled], 64 * len(filled)))
    labels = (filled % words << 6).take(cells >> 6) + (cells & 63)
    return left_rows.repeat(sizes), right_rows.take(labels)


def _labelled(columns: Sequence[Ids], rows: Ids) -> tuple[Ids, Ids]:
    """Of these rows, one for each distinct tuple, and each row's place among those."""
    if not columns:
        return rows[:1], np.zeros(len(rows), np.int32)
    first, labels = group([column.take(rows) for column in columns])
    return rows[first], labels
