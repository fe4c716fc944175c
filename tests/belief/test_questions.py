"""Conjunctions, joint values and interventions, against the full joint distribution."""

import json
import random
from itertools import product
from math import prod

import pytest

import ruledsl

FLU = "0.1: Flu\nFlu -0.9-> Fever\n~Flu -0.1-> Fever\nFever -0.5-> Rest\n~Fever -0.1-> Rest\n"
NAMES = "ABCDEFGHIJK"


def said(name, value):
    return "~" * (not value) + name


def network(seed):
    """A random file with tables and noisy-ORs, and each variable's chance in a world."""
    rng, lines, chances = random.Random(seed), [], {}
    for place, name in enumerate(NAMES):
        parents = rng.sample(NAMES[:place], min(place, rng.randint(0, 3)))
        if rng.random() < 0.5:
            rows = {row: rng.randint(1, 99) / 100 for row in product((1, 0), repeat=len(parents))}
            lines += (f"{' & '.join(map(said, parents, r))} -{p}-> {name}" for r, p in rows.items())
            chances[name] = lambda w, parents=parents, rows=rows: rows[tuple(map(w.get, parents))]
        else:
            causes = {parent: rng.randint(1, 99) / 100 for parent in ("", *parents)}
            lines += f"combine {name}: causes", *(f"{c} -{p}-> {name}" for c, p in causes.items())
            chances[name] = lambda w, c=causes: 1 - prod(1 - c[k] for k in c if w.get(k, 1))
    return ruledsl.parse("\n".join(map(str.strip, lines))), chances


def distribution(chances, asked, given, cut=()):
    totals = dict.fromkeys(product((1, 0), repeat=len(asked)), 0)
    for values in product((1, 0), repeat=len(NAMES)):
        world = dict(zip(NAMES, values, strict=True))
        if given.items() <= world.items():
            weights = (abs(1 - world[n] - chances[n](world)) for n in NAMES if n not in cut)
            totals[tuple(map(world.get, asked))] += prod(weights)
    total = sum(totals.values())
    return {" & ".join(map(said, asked, row)): p / total for row, p in totals.items()}


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_agree_with_enumeration(seed):
    (kb, chances), rng = network(seed), random.Random(seed)
    seen, fixed, *asked = rng.sample(NAMES, 11 if seed % 2 else 5)
    expected = distribution(chances, asked, {seen: 1, fixed: 0}, [fixed])
    found = kb.joint(asked, seen, set=f"~{fixed}", top=4)
    assert [one.probability for one in found] == pytest.approx(sorted(expected.values())[:-5:-1])
    for probability, state in found:
        assert probability == pytest.approx(expected[state])
    (belief,) = kb.infer(seen, state, set=f"~{fixed}")
    assert (belief.proposition, belief.method) == (state, "exact")
    assert (belief.lower, belief.upper) == pytest.approx((probability, probability))


def test_the_likeliest_path_through_a_long_chain():
    lines = ["0.6: S0", *(f"S{k} -0.6-> S{k + 1}\n~S{k} -0.45-> S{k + 1}" for k in range(59))]
    ((probability, state),) = ruledsl.parse("\n".join(lines)).joint([f"S{k}" for k in range(60)])
    assert "~" not in state and probability == pytest.approx(0.6**60)


def test_joint_values_of_patterns_with_certain_and_uncaused_variables():
    kb = ruledsl.parse(
        "combine Ill: causes\nobject c\nforall x. Met(x) -0.7-> Ill(x)\nMet(a)\n0.5: Met(b)"
    )
    found = kb.joint(["Ill", "Ill(c)", "Met(a)"], top=9)
    assert len(found) == 4 and found[0] == (0.455, "Ill(a) & ~Ill(b) & ~Ill(c) & Met(a)")


def test_joint_values_need_rows_that_are_not_open():
    with pytest.raises(ruledsl.RuleError, match="single probability"):
        ruledsl.parse("-0.5-> A\nA -0.9-> B").joint(["A", "B"])
    with pytest.raises(ruledsl.RuleError, match="gives A a probability"):
        ruledsl.parse("A -0.9-> B\n-0.1-> B").joint(["A", "B"])


@pytest.mark.parametrize(
    ("text", "query", "method", "ends"),
    [
        (FLU, "Flu & Fever", "auto", (0.09, 0.09)),
        (FLU, "Flu & ~Flu", "auto", (0, 0)),
        (FLU, "~Flu & ~Fever", "ml", (0.71, 0.9)),
        ("-0.5-> A\nA -0.8-> B", "A & B", "auto", (0.4, 0.4)),
        ("-0.5-> A\nA -0.8-> B", "~A & B", "auto", (0, 0.5)),
        ("-0.3-> A\nX -> B", "A & X", "auto", (0, 0.3)),
        ("-0.3-> A\nAge = 70\nAge > 80 -> B", "A & Age > 60", "auto", (0.3, 0.3)),
        ("-0.3-> A\nP(a)\nobject b\ndefine D(x) := P(x)", "A & D(a) & ~D(b)", "auto", (0.3, 0.3)),
        ("-> 0.2: C = r | 0.8: C = g\n0.5: A", "C != r & A", "auto", (0.4, 0.4)),
    ],
)
def test_a_conjunction_is_one_proposition(text, query, method, ends):
    (belief,) = ruledsl.parse(text).infer(query=query, method=method)
    assert belief.proposition == query and belief[1:3] == pytest.approx(
        ends, abs=0.011 * (method == "ml") + 1e-9
    )


def test_an_intervention_drops_only_its_own_variables_rules():
    kb = ruledsl.parse(
        "0.1: Flu(a)\n0.1: Flu(b)\nforall x. Flu(x) -> Fever(x)\nforall x. ~Flu(x) -0.1-> Fever(x)"
    )
    found = kb.infer("Fever(b)", "Flu", set="Fever(a)")
    assert [belief.lower for belief in found] == pytest.approx([0.1, 0.1 / 0.19])
    assert not kb.infer("Flu(a)", set="~Fever(a)").warnings


def test_the_command_line(run, write):
    path, table = write("flu.rules", FLU), write("cases.csv", "Fever\nno\n")
    asked = "infer", path, "--query", "Flu", "--query", "Rest"
    found = json.loads(run(*asked, "--set", "Fever", "--joint", "--top", 2, "--json").stdout)
    assert [one["probability"] for one in found["joint"]] == [0.45, 0.45]
    assert (
        ",0.5\n" in run("infer", path, "--query=Rest=true", "--set=Fever", "--data", table).stdout
    )
    assert run("infer", path, "--joint").exit_code == 2
    assert "--query:1:7" in run("infer", path, "--query", "Flu & Fevr").stderr


def test_a_concluded_test_can_be_joined_set_and_seen():
    rules = "MI -0.9-> Level > 14\n~MI -0.1-> Level > 14\n"
    kb = ruledsl.parse(f"{rules}-0.2-> MI")
    (both,) = kb.infer(query="MI & Level <= 14")
    assert both[:3] == ("MI & Level <= 14", 0.02, 0.02)
    assert list(kb.joint(["MI", "Level > 14"])) == [(0.72, "~MI & Level <= 14")]
    assert kb.infer(set="Level = 20")["MI"].lower == 0.2
    seen = ruledsl.parse(f"{rules}-wait,0.2-> MI").infer(do="wait", see="Level > 14")
    assert seen["MI"].lower == pytest.approx(0.18 / 0.26)
    assert [belief.proposition for belief in seen] == ["Level > 14"]
