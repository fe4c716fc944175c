"""Graph algorithms on adjacency arrays: topological sort, reachability and components.

Vertices are numbered from 0. Each step handles a whole frontier at once.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np

from ruledsl.arrays.digraph import strong_components
from ruledsl.arrays.keys import distinct, marked, run_starts
from ruledsl.arrays.ragged import Ragged, tally
from ruledsl.arrays.types import Ids, Mask

_MANY_EDGES = 300_000  # from here on, SciPy repays the time that it takes to load
_DEEP = 2000  # a search of more levels than this is slower than SciPy's


def adjacency(tails: Ids, heads: Ids, count: int) -> Ragged:
    """The successors of each of `count` vertices, sorted and without repeats."""
    edges = tails.astype(np.int64)
    edges <<= 32
    edges |= heads
    edges.sort()
    if not (fresh := run_starts(edges)).all():
        edges = edges[fresh]
    successors = edges.astype(np.int32)
    edges >>= 32
    return Ragged.sized(np.bincount(edges, minlength=count), successors)


def count_down(waiting: Ids, done: Ids) -> Ids:
    """Takes 1 from `waiting` for each entry of `done`, and returns the indices that reach 0."""
    if len(done) == 1:  # as at every link of a deep chain
        waiting[done.item()] -= 1
        return done[:0] if waiting[done.item()] else done
    np.subtract.at(waiting, done, waiting.dtype.type(1))
    return distinct(done.compress(waiting.take(done) == 0))


def topological_layers(successors: Ragged, vertices: Mask) -> Iterator[Ids]:
    """Kahn's algorithm, a layer at a time. Vertices in or below a cycle are never yielded."""
    waiting = tally(successors.items, len(vertices))
    layer = (vertices & (waiting == 0)).nonzero()[0]
    while len(layer):
        yield layer
        if not len(successors.items):
            return
        layer = count_down(waiting, successors.gather(layer)[1])


def descendants(successors: Ragged, starts: Ids, through: Mask | None = None) -> Mask:
    """The vertices at the end of a path of one edge or more from `starts`, breadth first.

    With `through`, a path goes on only from those vertices.
    """
    reached = np.zeros(len(successors), np.bool_)
    for _ in _breadth_first(successors, starts, reached, through):
        pass
    return reached


def _breadth_first(
    successors: Ragged, frontier: Ids, reached: Mask, through: Mask | None = None
) -> Iterator[Ids]:
    """Marks what is `reached`, and yields each frontier before it is expanded."""
    while len(frontier):
        yield frontier
        frontier = successors.gather(frontier)[1]
        frontier = distinct(frontier.compress(~reached.take(frontier)))
        reached[frontier] = True
        if through is not None:
            frontier = frontier[through[frontier]]


def connected_components(count: int, left: Ids, right: Ids) -> Ids:
    """For each of `count` vertices, the least one connected to it: union-find, in parallel."""
    least = np.arange(count)
    while len(left):
        np.minimum.at(least, np.maximum(left, right), np.minimum(left, right))
        while not np.array_equal(further := least[least], least):
            least = further
        left, right = least[left], least[right]
        apart = left != right
        left, right = left[apart], right[apart]
    return least


def treewidth_bounds(left: Ids, right: Ids, part: Ids) -> Ids:
    """A lower bound on each part's treewidth: the most edges to a vertex in some random minors.

    `part` labels the vertices, and no edge joins two parts.
    """
    rng, count, bounds = np.random.default_rng(0), len(part), np.zeros(len(part), np.intp)
    while (apart := left != right).any():
        edges = adjacency(np.minimum(left, right)[apart], np.maximum(left, right)[apart], count)
        left, right = edges.owners, edges.items
        vertices = np.bincount(part[distinct(np.concatenate((left, right)))], minlength=count)
        bounds = np.maximum(bounds, np.bincount(part[left], minlength=count) // vertices.clip(1))
        # Half of the vertices stay, and each of the others joins one that is its neighbour.
        stays, merged = rng.random(count) < 0.5, np.arange(count)
        order = rng.permutation((stays[left] != stays[right]).nonzero()[0])
        centres = np.where(stays[left[order]], left[order], right[order])
        merged[left[order] + right[order] - centres] = centres
        left, right = merged[left], merged[right]
    return bounds


def strong_component_labels(successors: Ragged) -> Ids:
    """A label for each vertex, shared within a strongly connected component."""
    count, items = len(successors), successors.items
    labels: Ids = np.arange(count, dtype=np.int32)
    if len(items) < _MANY_EDGES:
        heads, starts = items.tolist(), successors.starts.tolist()
        inner = (marked(items, count) & (successors.sizes > 0)).nonzero()[0].tolist()
        for members in strong_components({v: heads[starts[v] : starts[v + 1]] for v in inner}):
            if len(members) > 1:
                labels[members] = members[0]
    elif (giant := _giant_component(successors)).any():
        outside = ~(giant[successors.owners] | giant[items])
        labels = strong_component_labels(successors.filtered(outside))
        labels[giant] = labels[giant.argmax()]
    else:
        from scipy.sparse import csgraph, csr_array

        successors = adjacency(successors.owners, items, count)  # SciPy hangs on a repeated edge
        weights = np.broadcast_to(1.0, len(successors.items))
        edges = csr_array((weights, successors.items, successors.starts), (count, count))
        labels = csgraph.connected_components(edges, connection="strong")[1]
    return labels


def _giant_component(successors: Ragged) -> Mask:
    """The forward-backward algorithm, from one hub. It marks nothing unless it finds many edges."""
    count, sizes = len(successors), successors.sizes
    hub = np.minimum(sizes, tally(successors.items, count)).argmax(axis=0, keepdims=True)

    def reach(edges: Ragged) -> Mask:
        reached = np.zeros(count, np.bool_)
        too_deep = any(True for _ in islice(_breadth_first(edges, hub, reached), _DEEP, None))
        return reached & (not too_deep)

    giant = reach(successors)
    many = len(successors.items) // 4
    if sizes.sum(where=giant) > many:
        giant &= reach(Ragged.of(successors.items, count, successors.owners))
    return giant & bool(sizes.sum(where=giant) > many)
