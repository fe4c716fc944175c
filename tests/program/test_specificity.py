import random
from itertools import product

import pytest

import ruledsl
from ruledsl.arrays.digraph import strong_components
from ruledsl.arrays.set_trie import subset_pairs
from ruledsl.program.specificity import overrides


def pairs(text):
    program = ruledsl.parse(text).program
    found = overrides(program.belief_rules or program.action_rules, program.signatures)
    return {(override.specific, override.general) for override in found}


@pytest.mark.parametrize(
    ("specific", "general"),
    [
        ("A & B -> H", "A -> H"),
        ("A != true & B -> H", "~A -> ~H"),
        ("C = blue -> H", "C != red -> H"),
        ("Age > 60 -> H", "Age > 50 -> H"),
        ("Age > 50 -> H", "Age >= 50 -> H"),
        ("Age = 70 -> H", "Age > 50 -> H"),
        ("Age > 60 -> H", "Age != 60 -> H"),
        ("B(sam) -> F(sam)", "forall x. B(x) -> F(x)"),
        ("forall x. R(x, x) -> F(x)", "forall x y. R(x, y) -> F(x)"),
        ("R(a, b) -> H", "forall x y. R(x, y) & x != y -> H"),
        ("forall x y. R(x, y) & y < x -> H", "forall x y. R(x, y) & x != y -> H"),
        ("forall m. T(m) & m > 9 -> H", "forall n. T(n) & n > 5 -> H"),
        ("-a-> P", "-*-> P"),
        ("W -a-> P", "forall y. -a-> P & Q(y)"),
    ],
)
def test_overrides(specific, general):
    assert pairs(f"{specific}\n{general}") == {(0, 1)}


@pytest.mark.parametrize(
    "text",
    [
        "Bird -> F\nPenguin -> ~F\nPenguin -> Bird",
        "A & B -> H\nB & A -0.5-> H",
        "forall x. P(x) -> F(x)\nforall y. P(y) -0.5-> F(y)",
        "Age > 60 -> H\nAge < 90 -> H",
        "A[-1] & B -a-> P\nA -a-> P",
        "A -a-> P\n-b-> P",
        "forall y. -a-> Q(o) & Q(y)\nforall y. -a,0.5-> Q(y) & Q(o)",
    ],
)
def test_neither_overrides(text):
    assert pairs(text) == set()


@pytest.mark.parametrize("seed", range(5))
def test_subset_index_finds_what_all_pairs_do(seed):
    rng = random.Random(seed)
    sets = [set(rng.sample(range(8), rng.randint(0, 4))) for _ in range(60)]
    right = {(i, j) for i, j in product(range(60), repeat=2) if sets[i] <= sets[j]}
    assert set(subset_pairs(sets, sets)) == right


@pytest.mark.parametrize("seed", range(20))
def test_components_come_after_what_they_reach(seed):
    rng = random.Random(seed)
    graph = {node: rng.sample(range(9), rng.randint(0, 2)) for node in range(9)}
    reach = {node: {node, *graph[node]} for node in graph}
    for middle, node in product(graph, graph):
        if middle in reach[node]:
            reach[node] |= reach[middle]
    rank = {node: i for i, group in enumerate(strong_components(graph)) for node in group}
    for a, b in product(graph, graph):
        assert (rank[a] == rank[b]) == (b in reach[a] and a in reach[b])
        assert b not in reach[a] or rank[b] <= rank[a]


@pytest.mark.parametrize("seed", range(5))
def test_indexed_thresholds_give_what_each_pair_alone_does(seed):
    rng = random.Random(seed)

    def test():
        op = rng.choice(["<", "<=", ">", ">=", "=", "!="])
        return f"{rng.choice('TTTU')} {op} {rng.randint(0, 4)}"

    bodies = [" & ".join(test() for _ in range(rng.randint(0, 3))) for _ in range(30)]
    rules = [f"{body} -0.5-> H".strip() for body in bodies]
    alone = {
        (s, g)
        for s, g in product(range(30), repeat=2)
        if (0, 1) in pairs(f"{rules[s]}\n{rules[g]}")
    }
    assert pairs("\n".join(rules)) == alone


def test_a_chain_past_the_limit_is_refused_but_bands_are_not():
    limits = ruledsl.Limits(pairs=500)
    bands = ruledsl.parse("\n".join(f"T >= {n} & T < {n + 1} -> H" for n in range(100))).program
    assert overrides(bands.belief_rules, bands.signatures, limits) == []
    chain = ruledsl.parse("\n".join(f"T >= {n} -> H" for n in range(100))).program
    with pytest.raises(ruledsl.LimitError, match="--limit pairs=5000"):
        overrides(chain.belief_rules, chain.signatures, limits)


def test_rules_with_the_same_conditions_are_judged_once():
    rates = [f"-0.001-> C = v{n}" for n in range(100)]
    program = ruledsl.parse("\n".join([*rates, "A -> C = v1"])).program
    found = overrides(program.belief_rules, program.signatures, ruledsl.Limits(pairs=500))
    assert {(o.specific, o.general) for o in found} == {(100, n) for n in range(100)}


@pytest.mark.parametrize("seed", range(20))
def test_the_bitset_filter_drops_no_override(seed):
    rng = random.Random(seed)
    tests = ["A", "~A", "B", "C = u", "C = v", "C != u", "C != w", "D = u", "D != v", "D != u"]
    tests += ["T > 1", "T > 2", "T = 2", "T != 1", "P(a)", "P(b)"]
    heads = ["-0.5-> H(a)", "-0.2-> H(b)", "-> 0.2: K = u | 0.8: K = v"]
    bodies = (" & ".join(rng.sample(tests, rng.choice((1, 2, 2, 3)))) for _ in range(25))
    lines = ["var C: u | v | w", "var D: u | v", *(f"{b} {rng.choice(heads)}" for b in bodies)]
    program = ruledsl.parse("\n".join(lines)).program

    def pairs_among(rules):
        return sorted((one.specific, one.general) for one in overrides(rules, program.signatures))

    assert pairs_among(program.belief_rules) == pairs_among(tuple(program.belief_rules))
