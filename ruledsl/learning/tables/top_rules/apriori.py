"""Apriori with occurrence deliver, as in LCM: the exact top K rules of sparse baskets.

An itemset is extended only by the items of its own baskets, so one that never occurs costs nothing,
and its support serves all its conclusions. The minimum support rises with the K-th best J.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from attrs import define, field

from ruledsl.arrays.keys import Index, expand_ranges, run_starts, sort_order
from ruledsl.arrays.ragged import Ragged
from ruledsl.arrays.types import Ids
from ruledsl.data.baskets import Baskets
from ruledsl.learning.tables.settings import DEFAULT_CONDITIONS, TableSettings
from ruledsl.learning.tables.top_rules.ranking import RankedRule, Rules, TopKSearch

_BATCH = 1 << 16  # occurrences
_CANDIDATES_PER_BODY = 20  # so that the budget also bounds the itemsets held in memory


def suits_apriori(baskets: Baskets, settings: TableSettings) -> bool:
    """Whether they are too many for a table, or have fewer subsets than it would have cells."""
    if settings.predictive or not baskets.fits_table:
        return not settings.predictive
    size = (settings.max_conditions or DEFAULT_CONDITIONS) + 1
    lengths = enumerate(np.bincount(baskets.items.sizes).tolist())
    subsets = sum(count * math.comb(length, min(size, length // 2)) for length, count in lengths)
    return settings.target is None and subsets <= min(baskets.cells, settings.limits.candidates)


@define(kw_only=True)
class Apriori(TopKSearch):
    """An item is a column. An entry is an item in a basket, where the commonest come first."""

    baskets: Ragged
    _items: Ids = field(init=False)
    _firsts: Ids = field(init=False)
    """For each entry, the first of its basket."""
    _singles: tuple[Ids, Ragged] = field(init=False)
    _left: int = field(init=False)

    def run(self) -> list[RankedRule]:
        space, items = self.space, self.baskets.items
        width = int(items.max()) + 1
        head_of, condition_of = np.full((2, width), -1)
        head_of[space.head_columns] = np.arange(len(space.head_columns))
        condition_of[space.columns] = np.arange(len(space.columns))
        self._lay_out(self.baskets.filtered((np.maximum(head_of, condition_of) >= 0)[items]), width)
        bodies, covered = self._singles[0], self._singles[1].sizes
        for length in range(1, self.max_conditions + 1):
            index, shorter, self._left = Index(list(bodies.T)), self._shorter(), self.budget
            level, room = [], self.budget // _CANDIDATES_PER_BODY
            for itemsets, occurrences in self._frequent(length + 1, length):
                for place in range(length + 1):
                    rows = (head_of[itemsets[:, place]] >= 0).nonzero()[0]
                    head, hits = head_of[itemsets[rows, place]], occurrences.sizes[rows]
                    viable = hits >= self._least_hits(length)[head]
                    head, hits = head[viable], hits[viable]
                    body = np.delete(itemsets[rows[viable]], place, axis=1)
                    misses, body = covered[index.find(list(body.T))] - hits, condition_of[body]
                    j = self._j(head, hits, misses) * (body >= 0).all(axis=1)
                    self._admit(Rules(head, body, hits, misses, j), shorter)
                if length < self.max_conditions and (room := room - len(itemsets)) >= 0:
                    level.append((itemsets, occurrences.sizes))
                self.progress(f"rules of length {length}", self._reached(itemsets), width)
            if self._left < 0 or room < 0:
                self.truncated.add(length + (self._left >= 0))
            if self.truncated or not level:
                break
            bodies, covered = map(np.concatenate, zip(*level, strict=True))
        return self.ranking

    def _lay_out(self, baskets: Ragged, width: int) -> None:
        by_count = np.argsort(-np.bincount(baskets.items, minlength=width), kind="stable")
        ranks = by_count.argsort()[baskets.items]
        order = np.argsort(baskets.owners * np.int64(width) + ranks)
        self._items, self._firsts = baskets.items[order], baskets.starts[baskets.owners]
        self._singles = by_count[:, None].astype(np.int32), Ragged.of(ranks[order], width)

    def _reached(self, itemsets: Ids) -> int:
        """How many items have had their turn as the rarest of an itemset."""
        return int((self._singles[0] == itemsets[-1, 0]).argmax())

    def _least_hits(self, length: int) -> Ids:
        """What each conclusion needs, as J is at most hits / rows * log2(1 / base rate)."""
        rows, concluded = self.space.rows, self.space.concluded
        hits = np.ceil(self.min_j(length) * rows / np.log2(rows / concluded)).clip(min=1)
        return np.where(hits <= concluded, hits, rows + 1).astype(np.int64)

    def _frequent(self, size: int, length: int) -> Iterator[tuple[Ids, Ragged]]:
        """In batches, the itemsets that rules of `length` or more may need, the rarest item first.

        Each comes with the entries of its last item. Those of common items come early, since they
        raise the minimum support most.
        """
        if size == 1:
            yield self._singles
            return
        width = len(self._singles[0])
        for prefixes, occurrences in self._frequent(size - 1, length):
            totals = np.append(0, np.cumsum(occurrences.items - self._firsts[occurrences.items]))
            batches = run_starts(totals[occurrences.starts[:-1]] // _BATCH).nonzero()[0]
            for batch in np.split(np.arange(len(prefixes)), batches[1:]):
                least = self._least_hits(length).min(initial=self.space.rows + 1)
                batch = batch[occurrences.sizes[batch] >= least]
                owners, lasts = occurrences.gather(batch)
                within, entries = expand_ranges(self._firsts[lasts], lasts - self._firsts[lasts])
                self._left -= len(entries) * (size > length)
                if self._left < 0:
                    return
                keys = (owners * np.int64(width))[within] + self._items[entries]
                order = sort_order(keys, len(batch) * width)
                starts = np.append(run_starts(keys[order]).nonzero()[0], len(keys))
                supports = np.diff(starts)
                if len(runs := (supports >= least).nonzero()[0]):
                    prefix, item = np.divmod(keys[order[starts[runs]]], width)
                    itemsets = np.column_stack((prefixes[batch[prefix]], item.astype(np.int32)))
                    places = Ragged(starts, order).gather(runs)[1]
                    yield itemsets, Ragged.sized(supports[runs], entries[places])
