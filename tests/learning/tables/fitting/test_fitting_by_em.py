"""`fit` on tables whose counts are exactly those that planted rules expect."""

from itertools import product

import numpy as np
import pytest

import ruledsl
from ruledsl.learning.tables.fitting import divorcing


def expected_table(text, names, hide=lambda row: {}, size=20_000):
    """Each joint value as often as it is probable. `hide` gives a row's share of blanks by name."""
    kb, table = ruledsl.parse(text), {name: [] for name in names}
    for values in product(*(kb.program.signatures[name].values for name in names)):
        row, count = dict(zip(names, values, strict=True)), size
        facts = [f"{name} = {value}" for name, value in row.items()]
        for place, name in enumerate(names):
            if count and name in kb.program.concluded:
                count *= kb.infer(facts[:place], name)[facts[place]].estimate
            else:
                count /= 2
        parts = [(row, count)]
        for name, share in hide(row).items():
            parts = [p for r, n in parts for p in ((r, n - n * share), (r | {name: ""}, n * share))]
        for cells, count in parts:
            for name in names:
                table[name] += [cells[name]] * round(count)
    return table


def refitted(text, planted, start, names, **options):
    table = expected_table(text.format(*planted), names.split(), **options)
    fitted = ruledsl.parse(text.format(*start)).fit(table)
    assert not fitted.warnings
    return [rule.probability for rule in fitted.program.belief_rules]


SIGN = "-{}-> Cause\nCause -{}-> Sign\n~Cause -{}-> Sign\n"


def test_blank_cells_that_depend_on_a_sign():
    def hide(row):
        return {"Cause": 0.8 * (row["Sign"] == "true")}

    found = refitted(SIGN, (0.5, 0.9, 0.1), (0.5, 0.5, 0.5), "Cause Sign", hide=hide)
    assert found == pytest.approx([0.5, 0.9, 0.1], abs=1e-3)


LATENT_CLASS = "-{}-> H\n" + "".join(f"H -{{}}-> {s}\n~H -{{}}-> {s}\n" for s in "ABC")


@pytest.mark.parametrize("start", [(0.5, *[0.6, 0.4] * 3), [0.5] * 7], ids=["guessed", "even"])
def test_a_hidden_variable(start):
    planted = [0.3, 0.9, 0.2, 0.8, 0.1, 0.7, 0.15]
    swapped = [0.7, 0.2, 0.9, 0.1, 0.8, 0.15, 0.7]
    found = refitted(LATENT_CLASS, planted, start, "A B C")
    assert found in (pytest.approx(planted, abs=5e-3), pytest.approx(swapped, abs=5e-3))


@pytest.mark.parametrize("blank", [0, 0.4])
@pytest.mark.parametrize(
    ("rules", "planted"),
    [
        ("-{}-> X\nA -{}-> X\nB -{}-> X\n", (0.1, 0.8, 0.5)),
        ("combine X: causes\n-{}-> X\nA -{}-> X\nB -{}-> X\n", (0.1, 0.8, 0.5)),
        ("combine X: causes\n-{}-> X\nA -{}-> X\nB -{}-> ~X\n", (0.2, 0.7, 0.4)),
        ("combine X: evidence\n-{}-> X\nA -{}-> X\nB -{}-> ~X\n", (0.3, 0.7, 0.9)),
        ("combine X: evidence\n-{}-> X\nA -{}-> X\nA & B -{}-> X\n", (0.3, 0.7, 0.2)),
        (
            "combine X: evidence\nvar X: u | v | w\n-{}-> X = u\nA -{}-> X = v\nB -{}-> X != u\n",
            (0.5, 0.6, 0.8),
        ),
    ],
)
def test_each_way_of_combining(rules, planted, blank):
    planted = (0.4, 0.3, *planted)

    def hide(row):
        return {"A": blank, "B": blank / 2}

    found = refitted("-{}-> A\n-{}-> B\n" + rules, planted, [0.45] * 5, "A B X", hide=hide)
    assert found == pytest.approx(planted, abs=5e-3)


def test_a_measurement_settles_a_concluded_test():
    rows = [(1, 20)] * 9 + [(0, 30)] + [(None, 25)] * 40 + [(1, 3)] * 5 + [(0, 2)] * 45
    table = {"Cause": [cause for cause, _ in rows], "Level": [level for _, level in rows]}
    fitted = ruledsl.parse(SIGN.replace("Sign", "Level > 14").format(0.3, 0.5, 0.5)).fit(table)
    found = [rule.probability for rule in fitted.program.belief_rules]
    assert (found, fitted.warnings) == (pytest.approx([0.5, 0.9, 0.1], abs=5e-3), ())


def test_a_prior_that_is_a_fact_stays():
    text = "0.3: H\ncombine A: causes\nH -{}-> A\n"
    assert refitted(text, [0.8], [0.5], "A") == pytest.approx([0.8], abs=2e-3)


def test_a_certain_cause_that_the_data_bear_out_stays_certain():
    text = "combine X: causes\nA -{}-> X\nB -{}-> X\n"
    assert refitted(text, (1, 0.3), (1, 1), "A B X") == [1, 0.3]


def test_a_network_whose_rules_overlap_and_agree_stays_complete():
    text = "-0.5-> A\n-0.5-> B\nA -0.9-> X\nB -0.9-> X\n~A & ~B -0.2-> X\n"
    table = {"A": [1, 1, 1, 0, 0, 0], "B": [1, 0, 0, 1, 0, 0], "X": [1, 1, 1, 0, 1, 0]}
    fitted = ruledsl.parse(text).fit(table)
    assert [rule.probability for rule in fitted.program.belief_rules][2:] == [0.75, 0.75, 0.5]


def test_many_hidden_causes_of_one_symptom():
    """Together they give the symptom its rate."""
    causes = "".join(f"0.1: H{i}\nH{i} -0.5-> X\n" for i in range(25))
    fitted = ruledsl.parse(f"combine X: causes\n{causes}").fit({"X": [1] * 30 + [0] * 70})
    assert fitted.infer(query="X")["X"].estimate == pytest.approx(0.3, abs=1e-3)


def test_divorcing_changes_no_estimate(monkeypatch):
    random = np.random.default_rng(0)
    present = random.random((6, 300)) < 0.4
    acting = present & (random.random(present.shape) < 0.6)
    table = {f"H{i}": np.where(random.random(300) < 0.3, None, h) for i, h in enumerate(present)}
    table["X"] = acting[:4].any(axis=0) & ~acting[4:].any(axis=0)
    text = "".join(f"-0.2-> H{i}\nH{i} -0.5-> {'~' * (i > 3)}X\n" for i in range(6))
    kb = ruledsl.parse(f"combine X: causes\n{text}")
    whole = [rule.probability for rule in kb.fit(table).program.belief_rules]
    monkeypatch.setattr(divorcing, "_WIDEST", 4)
    monkeypatch.setattr(divorcing, "_LINK_WIDTH", 2)
    chained = [rule.probability for rule in kb.fit(table).program.belief_rules]
    assert chained == pytest.approx(whole, abs=5e-3)


@pytest.mark.parametrize(
    ("text", "limits"),
    [
        (
            "combine X: evidence\n-0.3-> X\n"
            + "".join(f"-0.1-> H{i}\nH{i} -0.5-> X\n" for i in range(40)),
            {},
        ),
        ("A -0.9-> H\nH -0.8-> X\nB -0.6-> X\n", {"fitting": 3}),
    ],
    ids=["hidden clues", "uncertain conditions"],
)
def test_what_cannot_finish_is_refused(text, limits):
    kb = ruledsl.parse(text, limits=ruledsl.Limits(**limits))
    with pytest.raises(ruledsl.LimitError):
        kb.fit({"A": [1, 1, 0], "B": [1, 0, 1], "X": [1, 0, 1]})
