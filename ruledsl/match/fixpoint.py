"""Semi-naive evaluation: each binding of a recursive query is found exactly once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import product

from ruledsl.match.query import Bindings, ConjunctiveQuery, check_instances
from ruledsl.match.relation import GrowingRelation, Relation

_FEW_ROWS = 1 << 14  # indexing this many again costs less than running a query twice
_MOST_SCANS = 3  # of growing relations in one query; each further one would double its runs


class _KnownRows:
    """The rows of earlier rounds: a base that keeps its indexes, and a tail that is indexed anew.

    The tail joins the base when indexing tails has cost as much as indexing the base again.
    """

    def __init__(self, growing: GrowingRelation) -> None:
        self._growing, self._base, self._tail_rows = growing, growing.rows(0, 0), 0
        self._parts: dict[int, list[Relation]] = {}

    def advance(self, seen: int) -> None:
        """Starts a round, from which on at least `seen` rows are known."""
        self._parts = {}
        self._tail_rows += seen - self._base.size
        if self._tail_rows > max(self._base.size, _FEW_ROWS):
            self._base, self._tail_rows = self._growing.rows(0, seen), 0

    def parts(self, end: int) -> list[Relation]:
        """The first `end` rows, as one relation or two."""
        if end not in self._parts:
            start = self._base.size if end > _FEW_ROWS and 2 * self._base.size > end else 0
            self._parts[end] = [*[self._base] * bool(start), self._growing.rows(start, end)]
        return self._parts[end]


def saturate(
    queries: Sequence[ConjunctiveQuery],
    growing: Mapping[Hashable, GrowingRelation],
    fixed: Callable[[Hashable], Relation],
    feeds: Sequence[Sequence[Hashable]],
) -> Iterator[tuple[int, Bindings]]:
    """Yields a query's place and new bindings, until the caller stops adding rows to `growing`.

    `feeds` has the keys that each query's bindings may add to. Every relation that does not grow
    comes from `fixed`.
    """
    readers: dict[Hashable, list[tuple[int, int]]] = {key: [] for key in growing}
    inputs: list[list[Relation]] = []
    recursive: list[list[tuple[int, Hashable]]] = []
    totals = [0] * len(queries)
    for number, query in enumerate(queries):
        inputs.append([growing[k].rows(0, 0) if k in growing else fixed(k) for k in query.keys])
        recursive.append([(place, key) for place, key in enumerate(query.keys) if key in growing])
        for place, key in recursive[number]:
            readers[key].append((number, place))
        if not recursive[number]:
            yield number, query.run(inputs[number])

    seen = dict.fromkeys(growing, 0)
    earlier = {key: _KnownRows(rows) for key, rows in growing.items()}
    fed = dict.fromkeys(growing)
    while changed := [key for key in fed if growing[key].size > seen[key]]:
        fed = {}
        for key in changed:
            start, end = seen[key], growing[key].size
            delta = growing[key].rows(start, end)
            earlier[key].advance(start)
            for number, place in readers[key]:
                query, parts = queries[number], [[relation] for relation in inputs[number]]
                for other, read in recursive[number]:
                    # Of two scans of one relation, only the later may see the new rows too.
                    known = end if read == key and other > place else seen[read]
                    if other == place:
                        parts[other] = [delta]
                    elif len(recursive[number]) > _MOST_SCANS:
                        parts[other] = [growing[read].rows(0, known)]
                    else:
                        parts[other] = earlier[read].parts(known)
                for relations in product(*parts):
                    bindings = query.run(relations, delta=place)
                    if not bindings.size:
                        continue
                    if query.keep is None:
                        totals[number] += bindings.size
                        check_instances(totals[number], query.limits, query.span)
                    fed.update(dict.fromkeys(feeds[number]))
                    yield number, bindings
            seen[key] = end
