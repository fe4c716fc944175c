import random
import subprocess
import sys
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pytest

import ruledsl
from ruledsl.diagnostics import RuleError
from ruledsl.learning.relations.facts import StatedFacts
from ruledsl.learning.relations.graph import FactGraph
from ruledsl.learning.relations.walks import WalkFinder
from ruledsl.match import constants

FAMILY = Path(__file__).parents[3] / "examples" / "family"


def facts(**relations):
    atoms = (
        f"{name}({', '.join(row)})" for name, rows in relations.items() for row in sorted(rows)
    )
    return "".join(f"{atom}\n" for atom in atoms)


def pairs(rng, count, objects):
    return {tuple(f"n{k}" for k in rng.sample(range(objects), 2)) for _ in range(count)}


def composed(first, second):
    return {(a, c) for a, b in first for d, c in second if b == d and a != c}


def rules(text, **options):
    return ruledsl.learn(ruledsl.parse(text), **options).program.belief_rules


def body(rule):
    return " & ".join(map(str, rule.conditions))


def test_walks_agree_with_enumeration():
    rng = random.Random(0)
    kb = ruledsl.parse(facts(r=pairs(rng, 25, 8) | {("n1", "n1")}, s=pairs(rng, 20, 8)))
    graph = FactGraph(StatedFacts(kb.program), frozenset("rs"))
    finder, nodes = WalkFinder(graph, 10_000), np.arange(graph.size, dtype=np.int32)
    edges = [
        set(zip(one.sources.tolist(), one.destinations.tolist(), strict=True))
        for one in graph.labels
    ]
    for steps in (0,), (1, 2), (0, 1), (0, 0, 3), (2, 3, 2):
        expected = [
            walk
            for walk in permutations(range(graph.size), len(steps) + 1)
            if all(walk[k : k + 2] in edges[label] for k, label in enumerate(steps))
        ]
        ends = np.array(list(permutations(nodes, 2))).T.copy()
        found = (
            finder.sample(steps, 10_000),
            finder.between(steps, ends),
            finder.between(steps, nodes[None]),
        )
        for walks in found:
            assert sorted(map(tuple, walks.nodes.T.tolist())) == expected
    assert WalkFinder(graph, 3).between((0, 1), nodes[None]) is None


def test_texts_among_many_constants_are_not_taken_for_numbers(monkeypatch):
    def properties():
        text = "".join(f"City(p{k}) = c{k % 3}\nKnows(p{k}, p{k + 1})\n" for k in range(9))
        graph = FactGraph(StatedFacts(ruledsl.parse(text).program), frozenset({"City"}))
        return [one.literal for one in graph.properties]

    among_few = properties()
    monkeypatch.setattr(constants, "_FEW", 0)
    assert properties() == among_few


def test_a_planted_path_is_found_with_its_counts():
    rng = random.Random(1)
    parent = pairs(rng, 200, 200)
    grand = composed(parent, parent)
    text = facts(Parent=parent, Grandparent=grand, Likes=pairs(rng, 200, 200))
    (rule,) = rules(text, target="Grandparent")
    assert body(rule) == "Parent(x, y) & Parent(y, z)"
    assert rule.distinct and rule.probability > 0.95
    assert f"{len(grand)} of {len(grand)}" in ruledsl.learn(ruledsl.parse(text)).to_text()
    assert body(rules(text, top=1, target="Grandparent")[0]) == body(rule)


def test_the_probability_is_that_of_a_new_fact():
    rng = random.Random(2)
    knows = pairs(rng, 3000, 1000)
    true = {pair for pair in sorted(knows) if rng.random() < 0.7}
    stated = {pair for pair in sorted(true) if rng.random() < 0.9}
    (rule,) = rules(facts(Knows=knows, Trusts=stated), target="Trusts")
    assert rule.probability == pytest.approx(len(true - stated) / len(knows - stated), abs=0.04)


def test_stated_negatives_leave_the_rest_unknown():
    rng = random.Random(3)
    knows, others = sorted(pairs(rng, 600, 300)), pairs(rng, 200, 300)
    rng.shuffle(knows)
    false = {*knows[80:100], *(others - set(knows))}
    text = facts(Knows=knows, Trusts=knows[:80], **{"~Trusts": false})
    (rule,) = rules(text, target="Trusts")
    assert rule.probability == pytest.approx(0.8, abs=0.02)


def test_a_threshold_on_an_inner_object():
    rng = random.Random(4)
    owns, supplies = pairs(rng, 300, 200), pairs(rng, 300, 200)
    size = {f"n{k}": k % 10 for k in range(200)}
    text = facts(
        Owns=owns, Supplies=supplies, Risk=composed({p for p in owns if size[p[1]] >= 6}, supplies)
    )
    text += "".join(f"size({name}) = {value}\n" for name, value in size.items())
    (rule,) = rules(text, target="Risk")
    assert body(rule) == "Owns(x, y) & Supplies(y, z) & size(y) >= 6"


def test_a_relation_with_three_arguments():
    rng = random.Random(5)
    sold = {(a, f"i{rng.randrange(50)}", b) for a, b in sorted(pairs(rng, 100, 80))}
    (rule,) = rules(facts(Sold=sold, Paid={(b, a) for a, _, b in sold}))
    assert body(rule) == "Sold(y, _, x)"


def test_a_constant_in_the_conclusion():
    people = [(f"p{k}",) for k in range(200)]
    speaks = {(p, "dutch") for (p,) in people[:40]} | {(p, f"l{p[-2:]}") for (p,) in people[60:]}
    (rule,) = rules(facts(Flemish=people[:40], Speaks=speaks), target="Speaks")
    assert (body(rule), str(rule.conclusion)) == ("Flemish(x)", "Speaks(x, dutch)")


@pytest.mark.parametrize("cells", [("true", "false"), ("high", "low")])
def test_a_column_of_a_table_of_objects(tmp_path, cells):
    rng = random.Random(6)
    smokes = [rng.random() < 0.3 for _ in range(300)]
    friend = [(k + rng.randrange(1, 300)) % 300 for k in range(300)]
    rows = (
        f"p{k},{str(smokes[k]).lower()},{cells[not smokes[friend[k]]] if k >= 20 else ''}\n"
        for k in range(300)
    )
    (tmp_path / "people.csv").write_text("id,smokes,risk\n" + "".join(rows))
    text = 'load Person from "people.csv" by id\n'
    text += facts(Friend={(f"p{k}", f"p{other}") for k, other in enumerate(friend)})
    kb = ruledsl.parse(text, str(tmp_path / "facts.rules"))
    beliefs = kb.add_learned(ruledsl.learn(kb, target="risk")).infer()
    found = [beliefs[f"risk(p{k}) = {cells[0]}"].estimate > 0.5 for k in range(20)]
    assert found == [smokes[other] for other in friend[:20]]


@pytest.mark.parametrize(("count", "objects"), [(300, 200), (300, 30)])
@pytest.mark.parametrize("top", [None, 5])
def test_random_facts_give_nothing(count, objects, top):
    rng = random.Random(7)
    text = facts(**{name: pairs(rng, count, objects) for name in "rstu"})
    learned = ruledsl.learn(ruledsl.parse(text), top=top)
    assert not learned.program.belief_rules
    assert [note.code for note in learned.warnings] == ["no-rules"]


def test_one_random_fact_for_each_object_gives_nothing():
    rng = random.Random(8)
    relations = {
        name: {(f"n{k}", f"n{(k + rng.randrange(1, 150)) % 150}") for k in range(150)}
        for name in "rs"
    }
    assert not rules(facts(**relations))


def test_a_hub_is_not_multiplied_out():
    people = [f"p{k}" for k in range(3000)]
    wed = set(zip(people[:200], people[200:400], strict=True))
    text = facts(In=product(people, ["town"]), Wed=wed | {(b, a) for a, b in wed})
    assert [body(rule) for rule in rules(text, target="Wed")] == ["Wed(y, x)"]


def test_the_example_is_what_is_learned_and_needs_no_numba():
    code = "import ruledsl, sys; ruledsl.learn(sys.argv[1], target='husband')\n"
    code += "print('numba' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code, FAMILY / "facts.rules"], capture_output=True, text=True
    )
    assert done.stdout.endswith("False\n")
    assert ruledsl.learn(FAMILY / "facts.rules").to_text() == (FAMILY / "learned.rules").read_text()


def test_limits_on_rules_and_conditions():
    found = ruledsl.learn(
        FAMILY / "facts.rules", max_rules=3, max_conditions=2
    ).program.belief_rules
    assert len(found) == 3 and max(len(rule.conditions) for rule in found) == 2


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Rain", {}, "nothing to learn"),
        ("Parent(a, b)", {"target": "Parnet"}, "no fact names Parnet"),
        ("Sold(a, b, c)", {"target": "Sold"}, "3 arguments"),
        ("R(a, b)\ndefine D(x) := R(x, _)", {"target": "R"}, "a definition reads it"),
        ("R(a, b)", {"cv": 3}, "--cv is not for facts"),
        ("R(a, b)", {"top": 3, "max_rules": 2}, "does not go with --top"),
    ],
)
def test_refusals(text, options, message):
    with pytest.raises(RuleError, match=message):
        rules(text, **options)


@pytest.mark.parametrize("text", ["R(a, b)", "P(a)", "R(a, a)", "P(a)\n~P(b)\n0.8: R(a, b)"])
def test_too_few_facts_give_nothing(text):
    assert not rules(text)
