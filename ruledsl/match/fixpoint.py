"""Semi-naive evaluation: each binding of a recursive query is found exactly once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

from ruledsl.match.query import Bindings, ConjunctiveQuery, check_instances
from ruledsl.match.relation import GrowingRelation, Relation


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
    fed = dict.fromkeys(growing)
    while changed := [key for key in fed if growing[key].size > seen[key]]:
        fed = {}
        for key in changed:
            start, end = seen[key], growing[key].size
            delta = growing[key].rows(start, end)
            for number, place in readers[key]:
                query, relations = queries[number], inputs[number]
                for other, read in recursive[number]:
                    # Of two scans of one relation, only the later may see the new rows too.
                    known = end if read == key and other > place else seen[read]
                    relations[other] = delta if other == place else growing[read].rows(0, known)
                bindings = query.run(relations, delta=place)
                if bindings.size:
                    if query.keep is None:
                        totals[number] += bindings.size
                        check_instances(totals[number], query.limits, query.span)
                    fed.update(dict.fromkeys(feeds[number]))
                    yield number, bindings
            seen[key] = end
