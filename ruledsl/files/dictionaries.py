"""Dictionary unification by external merge: one exact dictionary for all the parts of a column.

Each part's dictionary is a sorted run on disk. Splitters from a regular sample of the runs cut them
into buckets, as in sample sort, and one bucket at a time is merged in memory.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ruledsl.arrays.types import Ids
from ruledsl.data.cells import MOST_BOXED, first_text, renumbered, union
from ruledsl.data.cleaning import clean_column
from ruledsl.data.dataset import Dataset, compact_counts, value_counts
from ruledsl.data.partitions import Partitions
from ruledsl.data.table import UNKNOWN, Column, Table, Values
from ruledsl.diagnostics import Diagnostic, Span
from ruledsl.files.spill import PAGE_VALUES, OnDisk, PagedValues

BUCKET_VALUES = 1 << 20


class _Run(NamedTuple):
    """One part's dictionary for one column."""

    values: PagedValues
    counts: int
    """Where the store has the number of rows with each value."""


def unify_dictionaries(tables: Partitions[Table], path: str, ignored: Collection[str]) -> Dataset:
    """Recodes tables that have the same columns, in the same order, to shared dictionaries.

    All but the `ignored` columns are cleaned.
    """
    store = OnDisk[Any]()
    runs: dict[str, list[_Run]] = defaultdict(list)
    notes: dict[str, Diagnostic] = {}
    sizes = []
    for size, dictionaries, warnings in tables.map(_dictionaries):
        sizes.append(size)
        notes = {warning.message: warning for warning in warnings} | notes
        for name, values, tally in dictionaries:
            runs[name].append(_Run(PagedValues.written([values], store), store.add(tally)))

    merged = OnDisk[Any]()
    columns, counts, stored_places = [], [], []
    for name, column_runs in runs.items():
        shared, places = _merge([run.values for run in column_runs], merged)
        total = np.zeros(len(shared), np.int64)
        for run, new_codes in zip(column_runs, places, strict=True):
            total[new_codes] += store[run.counts]
        column = Column(name, shared, np.arange(len(shared)))
        if name not in ignored:
            column, more = clean_column(column, Span.at(path), total)
            notes |= {note.message: note for note in more}
        if len(column.values) < len(shared):
            total = np.bincount(column.codes, total).astype(np.int64)
            shared, places = _stored([column.values], merged), [column.codes[p] for p in places]
        columns.append(renumbered(name, shared, [], np.zeros(0, int)))
        counts.append(compact_counts(total))
        stored_places.append(list(map(store.add, places)))

    by_part = OnDisk([store[i] for i in indices] for indices in zip(*stored_places, strict=True))
    parts = tables.keep(_recoded, [column.codes.dtype for column in columns], each=by_part)
    header = Table(tuple(columns), path)
    return Dataset(header, tuple(counts), tuple(sizes), parts, tuple(notes.values()))


def _dictionaries(
    table: Table,
) -> tuple[int, list[tuple[str, Values, Ids]], tuple[Diagnostic, ...]]:
    return len(table), [(c.name, c.values, value_counts(c)) for c in table.columns], table.warnings


def _merge(runs: Sequence[PagedValues], store: OnDisk[Any]) -> tuple[Values, list[Ids]]:
    """The runs' distinct values in order, and for each run, the index there of each of its own."""
    kind = np.min_scalar_type(-sum(map(len, runs)) - 1)
    places = [np.empty(len(run), kind) for run in runs]

    def blocks() -> Iterator[Values]:
        size = 0
        for bucket in _buckets(runs):
            pages = (page for run, s in zip(runs, bucket, strict=True) for page in run[s].pages())
            values, indices = union(list(pages))
            ends = np.cumsum([s.stop - s.start for s in bucket])
            for codes, s, new in zip(places, bucket, np.split(indices, ends[:-1]), strict=True):
                codes[s] = new + size
            size += len(values)
            yield values

    return _stored(blocks(), store), places


def _stored(blocks: Iterable[Values], store: OnDisk[Any]) -> Values:
    values = PagedValues.written(blocks, store)
    return values if len(values) > MOST_BOXED else tuple(values)


def _buckets(runs: Sequence[PagedValues]) -> Iterator[list[slice]]:
    """For each range of values in ascending order, its slice of each run. Numbers come first."""
    numbers = [slice(0, first_text(run)) for run in runs]
    texts = [slice(s.stop, len(run)) for run, s in zip(runs, numbers, strict=True)]
    for section in numbers, texts:
        pairs: list[tuple[Any, slice]] = list(zip(runs, section, strict=True))
        # At most one step of each run lies between two neighbours in the sample.
        step = max(PAGE_VALUES, BUCKET_VALUES // len(runs))
        sample = sorted(value for run, s in pairs for value in run[s][::step])
        spacing = max(1, BUCKET_VALUES // step)
        splitters = sample[spacing::spacing]
        cuts = [
            [s.start, *(bisect_left(run, v, s.start, s.stop) for v in splitters), s.stop]
            for run, s in pairs
        ]
        for starts, stops in pairwise(zip(*cuts, strict=True)):
            yield list(map(slice, starts, stops))


def _recoded(table: Table, kinds: Sequence[np.dtype[Any]], places: Sequence[Ids]) -> Table:
    """The part's codes in the shared dictionaries, which only the header holds."""
    columns = (
        Column(column.name, (), np.append(new, UNKNOWN).astype(kind).take(column.codes))
        for column, kind, new in zip(table.columns, kinds, places, strict=True)
    )
    return Table(tuple(columns), table.path)
