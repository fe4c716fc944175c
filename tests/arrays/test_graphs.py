"""Graph algorithms on random graphs, against the transitive closure of their matrices."""

from itertools import permutations

import numpy as np
import pytest

from ruledsl.arrays import graphs
from ruledsl.arrays.canonical import CanonicalForms, TooSymmetric
from ruledsl.arrays.digraph import distances, reachable
from ruledsl.arrays.ragged import Ragged

COUNT = 12


def random_graph(seed):
    """Tails, heads, and which vertices a path of one edge or more joins."""
    rng = np.random.default_rng(seed)
    tails, heads = rng.integers(COUNT, size=(2, seed % 20))
    return tails, heads, closure(tails, heads)


def closure(tails, heads):
    path = np.zeros((COUNT, COUNT), bool)
    path[tails, heads] = True
    for middle in range(COUNT):
        path |= path[:, [middle]] & path[[middle]]
    return path


@pytest.mark.parametrize("seed", range(40))
def test_search_and_components(seed):
    tails, heads, path = random_graph(seed)
    successors, same = graphs.adjacency(tails, heads, COUNT), np.eye(COUNT, dtype=bool)
    assert (graphs.descendants(successors, np.array([0, 1])) == path[:2].any(axis=0)).all()
    assert reachable([0], successors.__getitem__) == {0, *path[0].nonzero()[0]}

    labels = graphs.strong_component_labels(successors)
    assert ((labels[:, None] == labels) == (path & path.T | same)).all()
    undirected = closure([*tails, *heads], [*heads, *tails]) | same
    assert (graphs.connected_components(COUNT, tails, heads) == undirected.argmax(axis=1)).all()


@pytest.mark.parametrize("seed", range(40))
def test_large_graphs_get_the_same_components(seed, monkeypatch):
    monkeypatch.setattr(graphs, "_MANY_EDGES", 4)
    monkeypatch.setattr(graphs, "_DEEP", 2 + seed % 5)
    tails, heads = np.random.default_rng(seed).integers(COUNT, size=(2, 10 + seed))
    path, labels = (
        closure(tails, heads),
        graphs.strong_component_labels(Ragged.of(tails, COUNT, heads)),
    )
    assert ((labels[:, None] == labels) == (path & path.T | np.eye(COUNT, dtype=bool))).all()


@pytest.mark.parametrize("seed", range(40))
def test_topological_orders(seed):
    tails, heads, path = random_graph(seed)
    successors = graphs.adjacency(tails, heads, COUNT)
    order = [v for one in graphs.topological_layers(successors, np.ones(COUNT, bool)) for v in one]
    assert sorted(order) == (~path[path.diagonal()].any(axis=0)).nonzero()[0].tolist()
    assert not np.tril(path[np.ix_(order, order)]).any()


def test_distances_count_the_fewest_edges():
    successors = {"a": "bc", "b": "cd", "c": "", "d": "a", "e": "a"}
    assert distances("a", successors.get) == {"a": 0, "b": 1, "c": 1, "d": 2}


def test_canonical_forms_are_equal_just_for_isomorphic_graphs():
    rng, forms, seen = np.random.default_rng(0), CanonicalForms(10**6), set()
    for _ in range(200):
        edges = {(0, (a, b)) for a, b in rng.integers(4, size=(4, 2)).tolist()}
        renamings = (sorted((p[a], p[b]) for _, (a, b) in edges) for p in permutations(range(4)))
        seen.add((forms.form(edges), tuple(min(renamings))))
    assert len(seen) == len({form for form, _ in seen}) == len({least for _, least in seen})


def test_canonical_forms_keep_to_their_budget():
    with pytest.raises(TooSymmetric):
        CanonicalForms(5).form((0, (v, (v + 1) % 50)) for v in range(50))
