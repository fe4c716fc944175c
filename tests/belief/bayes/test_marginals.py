"""Elimination and Jeffrey's rule, beside sums over the whole joint distribution."""

import math
import random
from types import SimpleNamespace

import numpy as np
import pytest

import ruledsl
from ruledsl.belief.bayes.exact import marginals
from ruledsl.belief.bayes.exact.elimination import TooWide
from ruledsl.belief.bayes.exact.marginals import bucket_trees, impossible_core
from ruledsl.belief.bayes.exact.network import NetworkBatch

LIMIT = 10**7


def network(*families):
    """From (parents, table) pairs."""
    tables = [np.array(table, float)[..., None] for _, table in families]
    return NetworkBatch([parents for parents, _ in families], tables)


def observed(net, known=(), stated=(), count=1):
    """With hard evidence by node, and the distributions that soft evidence states."""
    stated = dict(stated)
    roots = [np.c_[list(probabilities)] for probabilities in stated.values()]
    findings = {node: len(net.tables) + place for place, node in enumerate(stated)}
    parents = [*net.parents, *[()] * len(roots)]
    return NetworkBatch(parents, [*net.tables, *roots], count, dict(known), findings)


def solved(batch, wanted, limit=LIMIT):
    """Which members are possible, and each wanted node's [member, value]."""
    found = [tree.marginals(batch) for tree in bucket_trees(batch, wanted, limit)]
    of = {node: own.T for one in found for (node,), own in one.of.items()}
    return SimpleNamespace(possible=found[0].possible, of=of)


def random_network(rng, count=7, zeros=0.0):
    sizes = rng.integers(2, 4, count)
    families = []
    for i in range(count):
        parents = tuple(rng.permutation(i)[: rng.integers(0, 4)].tolist())
        table = rng.dirichlet(np.full(sizes[i], 0.7), sizes[list(parents)])
        table *= (rng.random(table.shape) >= zeros) | (table == table.max(-1, keepdims=True))
        families.append((parents, table / table.sum(-1, keepdims=True)))
    return network(*families)


def joint(net):
    families = enumerate(zip(net.parents, net.tables, strict=True))
    operands = [x for i, (parents, table) in families for x in (table[..., 0], [*parents, i])]
    return np.einsum(*operands, range(len(net.tables)))


def marginal(table, variable):
    return np.einsum(table, range(table.ndim), [variable])


def along(table, variable, weights):
    return np.einsum(table, range(table.ndim), weights, [variable], range(table.ndim))


def one_row(known):
    return {variable: np.array([code]) for variable, code in known.items()}


@pytest.mark.parametrize("seed", range(25))
def test_rows_with_differing_unknown_cells(seed, monkeypatch):
    monkeypatch.setattr(marginals, "BATCH_CELLS", 1500)
    rng = np.random.default_rng(seed)
    net = random_network(rng, zeros=0.25)
    prior = joint(net)
    known = {
        v: rng.integers(-rng.integers(2), prior.shape[v], 30)
        for v in rng.permutation(7)[:4].tolist()
    }
    wanted = rng.permutation(7)[:4].tolist()
    found = solved(observed(net, known, count=30), wanted)
    for row in range(30):
        table = prior
        for v, codes in known.items():
            if codes[row] >= 0:
                table = along(table, v, np.eye(prior.shape[v])[codes[row]])
        assert found.possible[row] == (table.sum() > 0)
        for v in wanted if found.possible[row] else ():
            assert found.of[v][row] == pytest.approx(marginal(table, v) / table.sum(), abs=1e-12)


@pytest.mark.parametrize("seed", range(25))
def test_uncertain_sources_reach_the_limit_of_jeffreys_rule_applied_in_turn(seed):
    rng = np.random.default_rng(seed)
    net = random_network(rng)
    table = joint(net)
    certain, *sources = rng.permutation(7)[: rng.integers(2, 6)].tolist()
    stated = {v: rng.dirichlet(np.ones(table.shape[v])) for v in sources}
    found = solved(observed(net, one_row({certain: 0}), stated), range(7))
    table = along(table, certain, np.eye(table.shape[certain])[0])
    for _ in range(5000):
        before = table
        for v, probabilities in stated.items():
            table = along(table, v, probabilities / marginal(table, v))
        if abs(table - before).max() < 1e-14:
            break
    assert found.possible.all()
    for v in range(7):
        assert found.of[v][0] == pytest.approx(marginal(table, v), abs=1e-9)


def test_sources_that_hold_together_only_at_the_edge():
    net = network(((), [0.5, 0.5]), ((0,), [[1, 0], [0.5, 0.5]]))
    found = solved(observed(net, stated={0: (0.3, 0.7), 1: (0.3, 0.7)}), [1])
    assert found.possible.all()
    assert found.of[1][0] == pytest.approx([0.3, 0.7], abs=1e-9)


def test_sources_that_cannot_hold_together_are_named():
    net = network(((), [0.5, 0.5]), ((0,), [[1, 0], [0.5, 0.5]]), ((1,), [[0.9, 0.1], [0.2, 0.8]]))
    batch = observed(net, stated={0: (0.6, 0.4), 2: (0.5, 0.5), 1: (0.3, 0.7)})
    assert not solved(batch, []).possible.any()
    assert impossible_core(batch, LIMIT) == [0, 1]


def test_impossible_evidence_is_narrowed_to_what_clashes():
    noisy = [((0,), [[0.9, 0.1], [0.2, 0.8]])] * 20
    net = network(((), [0.5, 0.5]), *noisy, ((0,), np.eye(2)), *noisy, ((0,), np.eye(2)))
    batch = observed(net, one_row(dict.fromkeys(range(1, 42), 0) | {42: 1}))
    assert impossible_core(batch, LIMIT) == [21, 42]


def test_findings_that_pull_far_one_way_and_then_back_do_not_underflow():
    net = network(((), [0.3, 0.7]), *[((0,), [[0.99, 0.01], [0.01, 0.99]])] * 1000)
    known = one_row({v: int(v > 500) for v in range(1, 1001)})
    assert solved(observed(net, known), [0]).of[0][0] == pytest.approx([0.3, 0.7])


def test_a_long_chain_with_a_finding_on_every_link():
    move, sense = np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([[1e-3, 0.999], [2e-3, 0.998]])
    length = 1500
    links = [((i,), move) for i in range(length - 1)]
    net = network(((), [0.5, 0.5]), *links, *[((i,), sense) for i in range(length)])
    known = one_row(dict.fromkeys(range(length, 2 * length), 0))
    belief = np.array([0.5, 0.5]) * sense[:, 0]
    for _ in links:
        belief = (belief / belief.sum()) @ move * sense[:, 0]
    found = solved(observed(net, known), [length - 1])
    assert found.of[length - 1][0] == pytest.approx(belief / belief.sum())


def test_many_uncertain_sources_on_one_cause():
    net = network(((), [0.3, 0.7]), *[((0,), [[0.6, 0.4], [0.4, 0.6]])] * 200)
    stated = np.random.default_rng(0).uniform(0.3, 0.7, 200)
    findings = {v: (p, 1 - p) for v, p in enumerate(stated, 1)}
    found = solved(observed(net, stated=findings), range(201))
    assert [found.of[v][0, 0] for v in range(1, 201)] == pytest.approx(stated)


def test_a_network_that_is_too_wide_is_refused():
    roots = [((), [0.5, 0.5])] * 60
    pairs = [((a, b), np.full((2, 2, 2), 0.5)) for a in range(60) for b in range(a)]
    known = one_row(dict.fromkeys(range(60, 60 + len(pairs)), 0))
    with pytest.raises(TooWide):
        solved(observed(network(*roots, *pairs), known), [0])


def test_variables_that_are_too_wide_together_are_answered_in_groups():
    both = np.array([[[1, 0], [0, 1]], [[0, 1], [0, 1]]])
    pairs = [((a, b), both) for a in range(16) for b in range(a)]
    found = solved(network(*[((), [0.5, 0.5])] * 16, *pairs), range(136), 60_000)
    assert [found.of[v][0, 0] for v in range(16, 136)] == pytest.approx([0.25] * 120)


@pytest.mark.parametrize("seed", [73, 172, 327, 979, 1384, 1481])
def test_sources_with_extreme_probabilities_hold_if_they_can(seed):
    rng = np.random.default_rng(seed)
    net = random_network(rng, 8, zeros=rng.choice([0, 0.3, 0.6]))
    tilted = joint(net)
    tilted = tilted * np.exp(rng.normal(0, rng.choice([1, 4, 10]), tilted.shape))
    for v in range(8):
        tilted = along(tilted, v, np.exp(rng.normal(0, rng.choice([1, 5]), tilted.shape[v])))
    sources = rng.permutation(8)[: rng.integers(2, 9)].tolist()
    findings = {v: marginal(tilted / tilted.sum(), v) for v in sources}
    assert solved(observed(net, stated=findings), ()).possible.all()


def test_a_wide_tree_gives_way_to_much_smaller_ones(monkeypatch):
    rng = random.Random(0)
    lines = [f"-0.1-> D{n}" for n in range(40)]
    lines += (f"D{d} -0.5-> F{f}" for f in range(70) for d in rng.sample(range(40), 3))
    text = "\n".join([*lines, f"combine {', '.join(f'F{f}' for f in range(70))}: causes", "F0"])
    sizes, solve = [], marginals.BucketTree.marginals

    def spy(tree, batch):
        sizes.append(tree.order.cells)
        return solve(tree, batch)

    monkeypatch.setattr(marginals.BucketTree, "marginals", spy)
    halved, largest = [belief.lower for belief in ruledsl.parse(text).infer()], max(sizes)
    monkeypatch.setattr(marginals, "_WORTH_HALVING", math.inf)
    assert halved == pytest.approx([belief.lower for belief in ruledsl.parse(text).infer()])
    assert 4 * largest <= max(sizes)
