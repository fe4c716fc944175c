import random
from itertools import product
from pathlib import Path

import pytest

import ruledsl
from ruledsl.diagnostics import RuleError

FAMILY = Path(__file__).parents[3] / "examples" / "family"


def fitted(rules, facts):
    kb = ruledsl.parse(rules).fit(ruledsl.parse(facts))
    return [rule.probability for rule in kb.program.belief_rules]


def population(*groups):
    """Facts for groups of (size, how many of them have H, their other names)."""
    lines = []
    for number, (size, positive, names) in enumerate(groups):
        for k in range(size):
            lines += (f"{name}(g{number}n{k})" for name in (*names, "H" if k < positive else "~H"))
    return "\n".join(lines)


def test_ranks_agree_with_the_definition():
    rng, objects = random.Random(0), [f"n{k}" for k in range(9)]
    every = rng.sample(list(product(objects, repeat=2)), 40)
    train, valid, test = every[:24], every[24:30], every[30:]

    def stating(pairs):
        return "".join(f"R({a}, {b})\n" for a, b in pairs)

    kb = ruledsl.parse(
        "combine R: causes\nunchained R\nforall x y. R(y, x) -0.5-> R(x, y)\n"
        f"forall distinct x y z. R(x, y) & R(y, z) -0.2-> R(x, z)\n{stating(train)}"
    )
    beliefs, ranks = kb.infer(), []
    chance = {
        (a, b): round(beliefs[f"R({a}, {b})"].estimate, 9) for a, b in product(objects, repeat=2)
    }
    for a, b in test:
        for others in [(a, o) for o in objects], [(o, b) for o in objects]:
            rivals = [chance[pair] for pair in others if pair not in every]
            ranks.append(1 + sum(p > chance[a, b] for p in rivals) + rivals.count(chance[a, b]) / 2)
    score = kb.score(ruledsl.parse(stating(test)), known=ruledsl.parse(stating(valid)))
    assert score.mrr == pytest.approx(sum(1 / rank for rank in ranks) / len(ranks))
    assert score.hits(1) == pytest.approx(ranks.count(1) / len(ranks))


def test_calibration_is_judged_on_new_atoms():
    kb = ruledsl.parse("forall x. A(x) -0.75-> H(x)\nA(a) & A(b) & A(c) & A(d) & A(e) & H(e)")
    score = kb.score(ruledsl.parse("H(a) & H(e)"))
    assert score.to_json()["calibration"] == [{"predicted": 0.75, "observed": 0.25, "atoms": 4}]
    assert [note.code for note in score.warnings] == ["stated-facts"]


def test_a_value_is_ranked_among_values():
    kb = ruledsl.parse("var C(_): red | blue\nforall x. A(x) -0.8-> C(x) = red\nA(a) & A(b)")
    assert kb.score(ruledsl.parse("C(a) = red & C(b) = blue")).mrr == 0.75


def test_the_family_example():
    kb = ruledsl.load(FAMILY / "family.rules")
    assert kb.score(FAMILY / "held-out.tsv").mrr > 0.9
    with pytest.raises(RuleError, match="nothing to rank"):
        kb.score(FAMILY / "kin.tsv")
    with pytest.raises(RuleError, match="states no facts"):
        ruledsl.load(FAMILY / "learned.rules").score(FAMILY / "held-out.tsv")


BIRDS = "forall x. A(x) -0.5-> H(x)\nforall x. A(x) & B(x) -0.5-> H(x)"


def test_an_exception_is_fitted_apart():
    assert fitted(BIRDS, population((10, 9, "A"), (5, 1, "AB"))) == [0.9, 0.2]


def test_causes_and_an_inhibitor():
    rules = (
        "combine H: causes\nforall x. A(x) -> H(x)\nforall x. B(x) -> H(x)\nforall x. C(x) -> ~H(x)"
    )
    data = population((10, 5, "A"), (10, 2, "B"), (10, 6, "AB"), (10, 1, "AC"))
    assert fitted(rules, data) == pytest.approx([0.5, 0.2, 0.8], abs=1e-3)


def test_evidence():
    rules = "combine H: evidence\nforall x. -0.5-> H(x)\n"
    rules += "forall x. A(x) -0.5-> H(x)\nforall x. B(x) -0.5-> H(x)"
    data = population((50, 10, ""), (50, 25, "A"), (50, 25, "B"), (50, 40, "AB"))
    assert fitted(rules, data) == pytest.approx([0.2, 0.5, 0.5], abs=1e-3)


def test_an_unchained_name_is_fitted_to_held_out_facts():
    rules = "combine R: causes\nunchained R\nforall x y. R(y, x) -0.5-> R(x, y)\n"
    rules += "R(a, b) & R(b, a) & R(c, d) & R(e, f) & R(g, h) & R(i, j)"
    assert fitted(rules, "R(d, c)") == [0.25]


def test_a_fact_is_hidden_from_its_own_evidence():
    rules = "combine R: causes\nunchained R\nforall x y. S(x, y) & ~R(x, _) -0.5-> R(x, y)"
    assert fitted(rules, "\n".join(f"S(a{k}, b{k}) & R(a{k}, b{k})" for k in range(99))) == [0.99]


def test_audit_agrees_with_the_same_data_as_a_table():
    pandas = pytest.importorskip("pandas")
    groups = (10, 9, "A"), (5, 1, "AB"), (5, 2, "")
    rows = [("A" in names, "B" in names, k < h) for size, h, names in groups for k in range(size)]
    flat = ruledsl.parse("A -0.5-> H\nA & B -0.5-> H").audit(
        pandas.DataFrame(rows, columns=[*"ABH"])
    )
    found = ruledsl.parse(BIRDS).audit(ruledsl.parse(population(*groups)))
    for ours, theirs in zip(found.rules, flat.rules, strict=True):
        for figure in "rows", "frequency", "j", "error", "bound", "misleads":
            assert getattr(ours, figure) == pytest.approx(getattr(theirs, figure))


def test_data_of_another_shape_are_refused():
    with pytest.raises(RuleError, match="argument"):
        fitted(BIRDS, "H(a, b)")
