"""Blanks, dates, sets of values, weights and baskets, in both predictive learners."""

import numpy as np
import pandas as pd
import pytest

import ruledsl
from ruledsl.api.arguments import OptionError

both = pytest.mark.parametrize("combine", ["likeliest", "evidence"])


def rules_of(kb):
    return [rule for rule in kb.program.belief_rules if rule.conditions]


def conditions_of(kb):
    return {str(condition) for rule in rules_of(kb) for condition in rule.conditions}


def check(kb, table, accuracy):
    assert kb.score(table).accuracy >= accuracy
    assert not kb.score(table).warnings
    assert not [found for found in kb.lint().diagnostics if found.severity != "hint"]


@both
@pytest.mark.parametrize("values", [range(500), ["a", "b", "c"], [True, False], [0, 1]])
def test_a_blank_can_be_a_condition(combine, values):
    random = np.random.default_rng(0)
    blank = random.random(600) < 0.2
    cells = [None if b else v for b, v in zip(blank, np.resize(values, 600).tolist(), strict=True)]
    table = {"income": cells, "y": np.where(blank, "bad", "good")}
    kb = ruledsl.learn(table, target="y", combine=combine)
    assert 'income = "?"' in conditions_of(kb)
    check(kb, table, 1)


@both
@pytest.mark.parametrize("step", ["D", "7h"])
def test_dates_get_thresholds(combine, step):
    days = pd.Series(pd.date_range("2023-01-03", "2025-06-20", freq=step))
    table = pd.DataFrame({"signed": days, "y": days >= "2024-09-01"})
    kb = ruledsl.learn(table, target="y", combine=combine)
    assert {text.split()[-1] for text in conditions_of(kb)} == {"2024-09-01"}
    check(kb, table, 1)


@both
@pytest.mark.parametrize("spell", [lambda code: f"AB{code}", lambda code: 10_000 + 7 * code])
def test_many_postcodes_that_settle_the_target_become_a_set(combine, spell):
    random = np.random.default_rng(0)
    codes, risky = random.integers(0, 600, 5000), random.random(600) < 0.3
    table = pd.DataFrame({"postcode": list(map(spell, codes.tolist())), "y": risky[codes]})
    kb = ruledsl.learn(table[:4000], target="y", combine=combine)
    assert len(rules_of(kb)) <= 2
    check(kb, table[:4000], 1)
    assert kb.score(table[4000:]).accuracy > 0.99


@both
def test_numbers_that_are_only_named_are_declared(combine):
    level = np.arange(500) % 5
    table = {"level": level, "y": level == 2}
    check(ruledsl.learn(table, target="y", combine=combine), table, 1)


@both
def test_many_postcodes_that_mean_nothing_become_no_set(combine):
    random = np.random.default_rng(0)
    x = random.random(4000) < 0.5
    codes = [f"AB{code}" for code in random.integers(0, 1500, 4000)]
    table = {"postcode": codes, "x": x, "y": random.random(4000) < 0.2 + 0.3 * x}
    assert "define" not in ruledsl.learn(table, target="y", combine=combine).to_text()


def survey(rows=800):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": random.integers(0, 30, rows), "b": random.choice([*"pqr"], rows)})
    return table.assign(
        y=random.random(rows) < 0.15 + 0.4 * (table.a >= 20) + 0.2 * (table.b == "p")
    )


@both
def test_counts_give_the_rules_of_the_rows_that_they_stand_for(combine):
    rows = survey()
    counted = rows.value_counts().rename("n").reset_index()
    weighted, plain = (
        ruledsl.learn(table, target="y", combine=combine, **options)
        for table, options in ((counted, {"weight": "n"}), (rows, {}))
    )
    assert weighted.program.belief_rules == plain.program.belief_rules
    assert ruledsl.learn(counted, target="y", weight="n", cv=2).held_out.rows == len(rows)


@both
def test_the_unit_of_relative_weights_does_not_matter(combine):
    table = survey()
    weights = np.random.default_rng(1).integers(2, 9, len(table)) * np.where(table.y, 3, 1)
    tiny, huge = (
        ruledsl.learn(table.assign(w=weights * unit), target="y", combine=combine, weight="w")
        for unit in (1 / 1024, 1024)
    )
    assert tiny.to_text() == huge.to_text()
    estimates = tiny.infer(data=table, query="y = true")["y=true"]
    assert np.average(estimates, weights=weights) == pytest.approx(
        np.average(table.y, weights=weights), abs=0.01
    )


@pytest.mark.parametrize(
    ("cells", "message"),
    [([1, -2], "holds -2"), ([1, "x"], "holds x"), ([1, None], "empty cells"), ([0, 0], "is 0")],
)
def test_unfit_weights_are_refused(cells, message):
    with pytest.raises(ruledsl.RuleError, match=message):
        ruledsl.learn({"a": ["p", "q"], "y": ["p", "q"], "w": cells}, target="y", weight="w")


def baskets():
    random = np.random.default_rng(0)
    goods = np.array(["bread", "whole milk", "eggs", "tea", "jam", "rice"])
    bought = [goods[random.random(6) < 0.3].tolist() for _ in range(400)]
    return [[*b, "butter"] if "bread" in b and n % 5 else b for n, b in enumerate(bought) if b]


@pytest.mark.parametrize(
    "options", [{}, {"target": "butter"}, {"target": "butter", "combine": "evidence"}]
)
def test_baskets_in_any_form_give_rules_about_what_was_bought(options, write):
    pairs = pd.DataFrame(
        [(n, item) for n, b in enumerate(baskets()) for item in b], columns=["id", "sku"]
    )
    kb = ruledsl.learn(baskets(), baskets=True, **options)
    assert "~" not in kb.to_text()
    assert any(str(rule).startswith("bread -0.") for rule in rules_of(kb)[:2])
    assert ruledsl.learn(pairs, order="id", item="sku", **options).to_text() == kb.to_text()
    for separator in ",", "; ", "\t":
        path = write("baskets.txt", "".join(separator.join(b) + "\r\n" for b in baskets()))
        assert ruledsl.learn(path, baskets=True, **options).to_text() == kb.to_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"combine": "evidence"}, "--combine needs a --target"),
        ({"target": "y", "combine": "causes"}, "likeliest or evidence"),
        ({"target": "y", "max_rules": 0}, "at least 1"),
        ({"target": "y", "top": 3, "weight": "a"}, "no --top"),
        ({"target": "y", "weight": "y"}, "is the --target"),
        ({"target": "y", "threshold": 0.2}, "needs --cv"),
        ({"target": "y", "threshold": 2, "cv": 2}, "between 0 and 1"),
        ({"order": "a"}, "go together"),
    ],
)
def test_options_that_do_not_fit(options, message):
    with pytest.raises(OptionError, match=message):
        ruledsl.learn(survey(50), **options)
