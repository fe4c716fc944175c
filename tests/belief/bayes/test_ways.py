"""The three ways, open rows, cycles of causes and sampling, beside brute force."""

import random
from math import comb

import numpy as np
import pytest

import ruledsl
from ruledsl.belief.bayes.construction import builder, cycles
from ruledsl.belief.bayes.exact import credal
from ruledsl.belief.ground.net import CAUSES, EVIDENCE, LIKELIEST
from ruledsl.diagnostics import RuleError
from tests.belief.bayes import reference

CHANCES = [0.05, 0.2, 0.35, 0.6, 0.75, 0.9]


def random_program(rng, complete=False):
    """Rules along the order of the names, all of which lead to the last, which combines causes."""
    names, lines = list("ABCDE"), ["combine Z: causes", *(f"{name} -0.5-> Z" for name in "ABCDE")]
    for place, name in enumerate(names):
        way = rng.choice(["causes", "evidence"] + ["likeliest"] * 2 * (not complete))
        lines.append(f"combine {name}: {way}")
        if way != "likeliest" or not place or rng.random() < 0.7:
            lines.append(f"-{rng.choice(CHANCES)}-> {name}")
        for _ in range(rng.randint(1, 4) if place else 0):
            read = rng.sample(names[:place], rng.randint(1, min(place, 2)))
            conditions = " & ".join("~" * (rng.random() < 0.3) + parent for parent in read)
            lines.append(
                f"{conditions} -{rng.choice(CHANCES)}-> {'~' * (rng.random() < 0.2)}{name}"
            )
    return ruledsl.parse("\n".join(dict.fromkeys(lines)))


def agrees(kb, observed, cycle=(), slack=1e-9, **options):
    """Asserts that every belief is the reference's. Returns False if that has none."""
    if not (expected := reference.posteriors(kb.program, observed, cycle, most_ways=256)):
        return False
    beliefs = kb.infer(["~" * (not value) + name for name, value in observed.items()], **options)
    for name, ends in expected.items():
        assert beliefs[name][1:3] == pytest.approx(ends, abs=slack), name
    return True


def compared(seeds, complete=False, **options):
    """How many of the seeds' programs the reference could answer."""
    count = 0
    for rng in map(random.Random, seeds):
        kb = random_program(rng, complete)
        count += agrees(
            kb,
            {name: rng.random() < 0.6 for name in rng.sample("DE", rng.randint(0, 2))},
            **options,
        )
    return count


def test_random_networks():
    assert compared(range(50)) > 35


def test_chains_give_what_tables_do(monkeypatch):
    for table in (builder._FEW_ROWS, builder._FEW_PARENTS):
        for way in (LIKELIEST, CAUSES, EVIDENCE):
            monkeypatch.setitem(table, way, 0)
    monkeypatch.setattr(builder, "_WRITTEN_OUT", 0)
    assert compared(range(50, 100)) > 35


def test_the_local_search_finds_the_ends(monkeypatch):
    monkeypatch.setattr(credal, "MOST_WAYS", 1)
    assert compared(range(100, 130), slack=1e-6) > 20


def test_sampling_is_near():
    assert compared(range(8), complete=True, slack=0.06, method="sample") == 8


def test_sampled_intervals_hold_the_truth_nearly_always():
    kb = ruledsl.parse("-0.01-> D\nD -0.9-> S\n~D -0.05-> S\nS")
    found = [kb.infer(method="sample", seed=seed, samples=2000)["D"] for seed in range(100)]
    assert sum(belief.lower <= 0.009 / 0.0585 <= belief.upper for belief in found) >= 96
    assert kb.infer(method="sample", seed=7, samples=2000)["D"] == found[7] != found[8]


def test_sampling_adapts_to_unlikely_evidence():
    rng, lines = random.Random(1), ["combine S: causes", "forall s. -0.01-> S(s)"]
    lines += [f"-0.02-> D{disease}" for disease in range(50)]
    for sign in range(20):
        lines += [f"D{d} -0.{rng.randint(2, 9)}-> S({sign})" for d in rng.sample(range(50), 6)]
        lines.append("~" * (sign >= 9) + f"S({sign})")
    kb = ruledsl.parse("\n".join(lines))
    pairs = list(zip(kb.infer(), kb.infer(method="sample", samples=40_000), strict=True))
    assert sum(not found.lower <= exact.lower <= found.upper for exact, found in pairs) <= 2
    assert max(found.upper - found.lower for _, found in pairs) < 0.3


def test_uncertain_evidence_is_sampled_by_jeffreys_rule():
    kb = ruledsl.parse("0.1: Flu\nFlu -0.9-> Fever\n~Flu -0.1-> Fever")
    belief = kb.infer("0.8: Fever", method="sample")["Flu"]
    assert belief.upper - 0.07 < belief.lower < 0.402439 < belief.upper


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("how", ["subsets", "elimination", "sample"])
def test_cycles_of_causes(seed, how, monkeypatch):
    monkeypatch.setattr(cycles, "is_dense", lambda causes: how == "subsets")
    rng, names = random.Random(seed), list("PQRS")
    lines = ["combine P, Q, R, S: causes", "-0.4-> A", "A -0.6-> P", "-0.3-> R", "A -0.2-> ~Q"]
    lines += [f"{a} -{rng.choice(CHANCES)}-> {b}" for a, b in ("PQ", "QR", "RS", "SP")]
    for _ in range(2):
        *read, name = rng.sample(names, rng.randint(2, 3))
        lines.append(f"{' & '.join(read)} -0.5-> {name}")
    kb = ruledsl.parse("\n".join(dict.fromkeys(lines)))
    options = {"method": "sample", "slack": 0.06} if how == "sample" else {}
    assert agrees(
        kb, {name: rng.random() < 0.7 for name in rng.sample(names, seed % 2)}, names, **options
    )


TANGLED = """
combine p0, p1, p1_if, p2, p2_if, p2_if_2: causes
thing(ann)
-0.9-> p0(bob)
-0.7-> p0(ann)
-0.6-> p1(ann)
forall x. p0(x) -> p1_if(x)
forall x. p2(x) -> p1_if(x)
forall x. thing(x) & p1(x) & p1_if(x) -0.1-> p1(x)
forall x. p2(bob) -> p2_if(x)
forall x. p1(x) -> p2_if(x)
forall x. thing(x) -> 0.3: p2_choice(x) = 1 | 0.1: p2_choice(x) = 2 | 0.6: p2_choice(x) = none
forall x. p1(x) & p0(x) & p2_if(x) & p2_choice(x) = 1 -> p2(x)
forall x. p1(x) & p0(x) & p2_if(x) & p2_choice(x) = 2 -> p2(bob)
forall x. p2(bob) -> p2_if_2(x)
forall x. p2(x) -> p2_if_2(x)
forall x. thing(x) & p0(bob) & p2(x) & p2_if_2(x) -0.7-> p2(bob)
"""


def test_a_subset_of_a_cycle_is_reached_if_any_smaller_one_leads_to_it():
    assert ruledsl.parse(TANGLED).infer()["p1(ann)"][1:3] == pytest.approx((0.6, 0.6))


def test_a_dense_cycle_sums_out_the_roots_that_nobody_asks_about():
    people = [f"p{number}" for number in range(7)]
    pairs = [f"{a}, {b}" for a in people for b in people if a != b]
    text = "combine S: causes\nforall x: P. -0.3-> S(x)\n" + "".join(f"P({p})\n" for p in people)
    direct = ruledsl.parse(text + "forall distinct x y: P. S(y) -0.2-> S(x)").infer()
    text += "forall x y. S(y) & F(x, y) -> S(x)\n" + "".join(f"0.2: F({two})\n" for two in pairs)
    belief = ruledsl.parse(text).infer(query="S")["S(p0)"]
    assert (belief.lower, belief.method) == (pytest.approx(direct["S(p0)"].lower), "exact")


def many(way, count):
    """Causes of one observed effect, each with a strength of its own."""
    strengths = (
        np.linspace(0.15, 0.9, count).round(4) + np.random.default_rng(0).random(count) / 999
    )
    lines = [f"-0.05-> C{i}\nC{i} -{strength}-> E" for i, strength in enumerate(strengths)]
    kb = ruledsl.parse("\n".join([f"combine E: {way}", "-0.1-> E", *lines]))
    return kb, strengths


def test_sixty_causes_of_one_effect():
    kb, strengths = many("causes", 60)
    absent = 0.9 * np.prod(1 - 0.05 * strengths)
    absent_if = absent / (1 - 0.05 * strengths[0]) * (1 - strengths[0])
    assert kb.infer("E")["C0"].lower == pytest.approx(0.05 * (1 - absent_if) / (1 - absent))
    assert kb.infer("~E")["C0"].lower == pytest.approx(0.05 * absent_if / absent)


def test_sixty_rules_of_which_the_likeliest_speaks():
    kb, strengths = many("likeliest", 60)
    present = 0.1 * 0.95**60 + sum(0.05 * 0.95**n * p for n, p in enumerate(strengths[::-1]))
    assert kb.infer()["E"][1:3] == pytest.approx((present, present))
    assert kb.infer("E")["C59"].lower == pytest.approx(0.05 * strengths[-1] / present)


def test_clues_whose_sums_all_differ():
    kb, strengths = many("evidence", 18)
    odds, chances = np.array([1 / 9]), np.ones(1)
    for strength in strengths:
        odds = np.concatenate((odds, odds * 9 * strength / (1 - strength)))
        chances = np.concatenate((0.95 * chances, 0.05 * chances))
    joint = chances * odds / (1 + odds)
    belief = kb.infer("E")["C17"]
    assert belief.lower == pytest.approx(joint[len(joint) // 2 :].sum() / joint.sum(), abs=1e-9)
    assert belief.method == many("evidence", 40)[0].infer("E")["C0"].method == "exact"


@pytest.mark.parametrize(("count", "prior"), [(30, 0.99), (40, 0.9), (100, 0.5)])
def test_many_clues_stay_precise_under_evidence_that_they_make_very_unlikely(count, prior):
    """Each clue has one of three strengths, so that the counts of the three give the sum."""
    strengths = [0.61, 0.77, 0.93]
    lines = (f"-{prior}-> C({k})\nC({k}) -{strengths[k % 3]}-> E" for k in range(count))
    kb = ruledsl.parse("\n".join(["combine E: evidence", "-0.1-> E", *lines]))
    odds, chances = np.array([[1 / 9], [1 / 9 * 9 * 0.61 / 0.39]]), np.ones(1)
    for place, p in enumerate(strengths):
        size = len(range(place, count, 3)) - (place == 0)
        shares = [comb(size, k) * prior**k * (1 - prior) ** (size - k) for k in range(size + 1)]
        odds = np.multiply.outer(odds, (9 * p / (1 - p)) ** np.arange(size + 1)).reshape(2, -1)
        chances = np.outer(chances, shares).ravel()
    without, with_it = 1 / (1 + odds) @ chances * [1 - prior, prior]
    expected = with_it / (with_it + without)
    assert kb.infer("~E", "C(0)")["C(0)"][1:3] == pytest.approx((expected, expected), rel=1e-7)


def test_an_unlikely_absence_is_not_impossible():
    facts = "".join(f"Cloud(c{number})\n" for number in range(100))
    kb = ruledsl.parse(
        f"combine R: causes\nforall x. Cloud(x) -0.9-> R\n-0.5-> A\nA -0.5-> R\n{facts}"
    )
    assert kb.infer("~R")["A"].lower == pytest.approx(1 / 3)


def test_the_extreme_distributions_of_a_row_with_many_values():
    text = (
        "var C: a | b | c | d\n-0.5-> A\nA -> 0.4: C = a | 0.1: C = b | 0.1: C = c | 0.4: C = d\n"
    )
    kb = ruledsl.parse(text + "~A -0.2-> C = a\ncombine E: causes\nC = b -0.9-> E\nC = c -0.3-> E")
    assert kb.infer()["E"][1:3] == pytest.approx((0.06, 0.06 + 0.5 * 0.8 * 0.9))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("combine A, B: causes\n-0.5-> A\n~A -0.5-> B\nB -0.5-> A", "passes through a negation"),
        ("combine A: causes\n-0.5-> A\nA -0.5-> B\nB -0.5-> A", "combine B: causes"),
        ("combine A: evidence\n-0.5-> A\nA -0.7-> B\nB -0.7-> A", "combines evidence"),
        ("combine A: evidence\nB -0.7-> A\nB", "needs a base rate"),
        ("combine A: evidence\n-1-> A\n0.5: B\nB -0.7-> A", "needs a base rate"),
        ("combine A: evidence\n-0.5-> A\nB -> A\nC -> ~A\nB & C", "leave no value of A any weight"),
        ("combine A, B: causes\nA -0.5-> B\nB -0.5-> A\nA", "state it as a cause: -> A"),
        ("combine H: causes\nA -0.7-> H = big", "only a yes/no variable can combine causes"),
        ("A\nA -0.5-> T > 1\nA -0.5-> T > 2", "both T > 1 and T > 2"),
    ],
)
def test_what_has_no_meaning_is_a_located_error(text, words):
    with pytest.raises(RuleError, match=r"^<text>:\d") as caught:
        ruledsl.parse(text).infer()
    assert words in str(caught.value)


def test_a_tangled_net_is_sampled_without_being_built(monkeypatch):
    monkeypatch.setattr(builder.NetworkBuilder, "_add_long", None)
    rng = random.Random(0)
    edges = {tuple(sorted(rng.sample(range(1000), 2))) for _ in range(12_000)}
    text = 'load E from "e.csv"\ncombine R: causes\nforall x. -0.1-> R(x)\n'
    text += "forall x y. R(x) & E(x, y) -0.3-> R(y)"
    kb = ruledsl.parse(
        text, tables={"e.csv": dict(zip("ab", zip(*edges, strict=True), strict=True))}
    )
    assert {belief.method for belief in kb.infer(samples=64)} == {"sampled"}


def test_ml_updating_combines_certain_parents_only():
    kb = ruledsl.parse("combine B, C: causes\nA -> B\nB -0.5-> C\nA -0.5-> C")
    assert kb.infer("A", method="ml")["C"][1:3] == (0.75, 0.75)
    with pytest.raises(RuleError, match="as A is uncertain"):
        kb.infer("0.5: A", method="ml")


def test_what_nothing_causes_is_listed_only_by_name():
    kb = ruledsl.parse(
        "combine Ill: causes\nforall x. Bitten(x) -0.3-> Ill(x)\nBitten(a)\nobject b"
    )
    assert [belief.proposition for belief in kb.infer(query="Ill")] == ["Ill(a)"]
    assert kb.infer(query="Ill(b)")["Ill(b)"][1:3] == (0, 0)


def test_the_negation_of_an_unchained_cause_reads_stated_facts():
    text = "unchained K\ncombine K: causes\nforall x y. K(x, y) & ~K(y, x) -0.8-> K(y, x)\n"
    beliefs = ruledsl.parse(text + "K(a, b) & K(c, d) & K(d, c)").infer()
    assert [belief[:3] for belief in beliefs] == [("K(b, a)", 0.8, 0.8)]


HEART = "-0.1-> MI\nMI -0.9-> Troponin > 14\n~MI -0.9-> Troponin <= 14\nTroponin > 14 -> Admit\n"


def test_a_number_settles_a_concluded_test():
    kb = ruledsl.parse(HEART + "Troponin > 100 -0.9-> Admit")
    assert kb.infer(query="Troponin")["Troponin > 14"].lower == pytest.approx(0.18)
    assert kb.infer("Troponin = 200")["Admit"].lower == pytest.approx(0.9)
    assert kb.infer("0.8: Troponin = 50 | 0.2: Troponin = 3")["MI"].lower == pytest.approx(0.402439)
    found = kb.infer(data={"Troponin": [50, 14, None]}, query="MI = true")
    assert found["MI=true"] == pytest.approx([0.5, 1 / 82, 0.1])


def test_a_loaded_number_settles_a_concluded_test(write):
    write("p.csv", "id,Level\nann,50\nbob,3\ncat,\n")
    text = 'load P from "p.csv" by id\ncombine Level: causes\nforall p: P. -0.1-> MI(p)\n'
    text += "forall p. MI(p) -0.9-> Level(p) > 14\nforall p: P. -0.1-> Level(p) > 14"
    found = {
        belief.proposition: belief.lower for belief in ruledsl.load(write("k.rules", text)).infer()
    }
    expected = {"MI(ann)": 0.091 / 0.181, "MI(bob)": 0.009 / 0.819, "MI(cat)": 0.1}
    assert found == pytest.approx(expected | {"Level(cat) > 14": 0.181})


@pytest.mark.parametrize("given", [[], ["X150"], ["X150", "~X70"]], ids=str)
@pytest.mark.parametrize(
    "special", ["", "X99 & Off -0.5-> X100", "-0-> X100\ncombine X100: causes"]
)
def test_levels_that_are_added_at_once_give_what_each_alone_does(given, special, monkeypatch):
    links = (f"X{k} -0.99-> X{k + 1}\n~X{k} -0.02-> X{k + 1}" for k in range(150))
    kb = ruledsl.parse("\n".join(["-0.3-> X0", "-0-> Off", *links, special]))
    together = [belief[1:3] for belief in kb.infer(given)]
    monkeypatch.setattr(builder.NetworkBuilder, "add_deep", lambda *_: False)
    assert np.allclose(together, [belief[1:3] for belief in kb.add("object o").infer(given)])


@pytest.mark.parametrize("seed", [3, 27, 34, 137, 171])
def test_the_local_search_ignores_the_order_of_lines(seed):
    rng, lines = random.Random(seed), ["-0.3-> V0", "-0.6-> V1"]
    for head in range(2, 9):
        for _ in range(rng.randint(1, 3)):
            parents = rng.sample(range(head), rng.randint(1, 2))
            body = " & ".join(rng.choice(["", "~"]) + f"V{parent}" for parent in parents)
            lines.append(f"{body} -{rng.choice([0.1, 0.2, 0.7, 0.9])}-> V{head}")
    lines += ["combine Z: causes", "V8 -0.8-> Z", "V7 -0.5-> Z", "V6 -0.4-> Z", "-0.1-> Z"]
    lines += ["Z"] * (seed % 2)
    first, second = (ruledsl.parse("\n".join(order)).infer() for order in (lines, lines[::-1]))
    for belief in first:
        assert second[belief.proposition][1:3] == pytest.approx(belief[1:3])
