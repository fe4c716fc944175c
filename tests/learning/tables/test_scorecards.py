"""`learn --combine evidence`: rules whose evidence adds up."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import ruledsl
from ruledsl.arrays.bitsets import unpack
from ruledsl.learning.tables.conditions import body_bits
from ruledsl.learning.tables.scorecards import logistic, scorecard

CREDIT = Path(__file__).parents[3] / "benchmarks" / "data" / "tables" / "credit-g.csv"


def learn(table, **options):
    return ruledsl.learn(table, target="y", combine="evidence", **options)


def rules_of(kb):
    return [rule for rule in kb.program.belief_rules if rule.conditions]


def planted(rows, seed=0, classes=2, shift=0):
    """A trend, a blank that matters and an exception. Also returns the true probabilities."""
    random = np.random.default_rng(seed)
    age, income = random.integers(18, 90, rows), random.normal(50, 10, rows).round()
    home, blank = random.choice(["own", "rent", "other"], rows), random.random(rows) < 0.1
    risk = (age - 60) / 15 + 1.5 * blank + (home == "rent") * np.where(age < 30, 3, 0.8) - shift
    logits = np.array([0 * risk, risk, (income < 45) * ~blank - (age - 40) / 20][:classes])
    chances = np.exp(logits) / np.exp(logits).sum(axis=0)
    y = (random.random(rows) > chances.cumsum(axis=0)).sum(axis=0)
    cells = {"age": age, "income": np.where(blank, np.nan, income), "home": home}
    return pd.DataFrame(cells | {"y": np.array([*"abc"])[y]}), chances


@pytest.mark.parametrize("classes", [2, 3])
def test_the_interpreter_gives_the_learner_s_own_probabilities(classes, monkeypatch):
    table, _ = planted(2000, classes=classes)
    seen, write = [], scorecard._counted_rules
    monkeypatch.setattr(
        scorecard, "_counted_rules", lambda *args: seen.extend(args) or write(*args)
    )
    kb = ruledsl.parse(learn(table).to_text())
    ensemble, weights, *_ = seen
    assert ensemble.overriding.sum() >= 3

    covered = body_bits(ruledsl.files.tables.read_table(table), [c.body for c in ensemble.clues])
    features = unpack(ensemble.active(covered), len(table)).astype(float)
    own = np.exp(logistic.log_probabilities(features, ensemble.labels, weights, classes))
    answers = kb.infer(data=table, query=[f"y = {name}" for name in "abc"[:classes]])
    for name, chances in zip("abc", own, strict=False):
        assert answers[f"y={name}"] == pytest.approx(chances, abs=3e-3)


@pytest.mark.parametrize("shift", [0, 3.5])
def test_it_ranks_nearly_as_the_truth_does_and_is_calibrated(shift):
    (table, _), (fresh, chances) = planted(5000, shift=shift), planted(20_000, 1, shift=shift)
    kb = learn(table)
    score = kb.score(fresh)
    assert score.auc > roc_auc_score(fresh.y == "b", chances[1]) - 0.02
    assert score.calibration_error < 0.02
    assert len(rules_of(kb)) <= 25
    assert max(len(rule.conditions) for rule in rules_of(kb)) <= 3


def test_a_case_control_sample_leaves_the_probabilities_those_of_the_table(monkeypatch):
    monkeypatch.setattr(scorecard, "SAMPLE_ROWS", 1500)
    table, _ = planted(12_000, shift=3.5)
    kb = learn(table)
    assert "chosen on a sample" in kb.to_text()
    assert kb.score(table).calibration_error < 0.005


def test_comments_count_the_rows_that_score_does():
    table, _ = planted(2000)
    kb = learn(table)
    for rule in kb.score(table).coverage:
        assert f" {rule.hits} of {rule.covered} rows" in kb.to_text().splitlines()[rule.line - 1]


def test_an_exclusive_or_with_thresholds_between_the_quantiles():
    cells, fresh = np.random.default_rng(0).random((2, 3000, 4))

    def table(cells):
        return {
            **dict(zip("abcd", cells.T, strict=True)),
            "y": (cells[:, 0] < 0.47) ^ (cells[:, 1] < 0.53),
        }

    assert learn(table(cells)).score(table(fresh)).accuracy > 0.99


def test_four_noise_columns_beside_a_real_clue_get_under_one_rule_a_table():
    spurious = 0
    for seed in range(20):
        random = np.random.default_rng(seed)
        table = {"clue": random.random(1000) < 0.5, "flag": random.random(1000) < 0.5}
        table |= {name: random.normal(size=1000) for name in "abc"}
        table["y"] = random.random(1000) < 0.2 + 0.4 * table["clue"]
        rules = ruledsl.learn(table, target="y", combine="evidence").program.belief_rules
        spurious += sum(any(c.atom.name != "clue" for c in rule.conditions) for rule in rules)
    assert spurious < 20


def test_noise_gives_no_rules():
    randoms = map(np.random.default_rng, range(20))
    tables = (
        dict(zip("abcdefy", (*r.random((6, 400)), r.random(400) < 0.3), strict=True))
        for r in randoms
    )
    assert sum(bool(rules_of(learn(table))) for table in tables) <= 2


@pytest.mark.parametrize("combine", ["likeliest", "evidence"])
@pytest.mark.parametrize("most", [1, 3])
def test_max_rules_sets_the_size(combine, most):
    kb = ruledsl.learn(planted(3000, classes=3)[0], target="y", combine=combine, max_rules=most)
    assert len(rules_of(kb)) == most


def test_lint_lets_clues_share_conditions_and_add_to_a_group():
    text = """var y: a | b | c
combine y: evidence
-0.3-> y = a
-0.3-> y = b
x >= 1 -0.7-> y = a
x >= 1 -0.6-> y = b
group -0.9-> y = a
code = p -0.1-> y = a
define group := code = p
define group := code = q
"""
    assert [found.code for found in ruledsl.parse(text).lint().diagnostics] == []


def test_a_logical_concept_gets_its_own_few_rules():
    a, b, c, d = np.random.default_rng(0).random((4, 3000))
    table = {"a": a, "b": b, "c": c, "d": d, "y": (a > 0.7) & (b < 0.4) | (c > 0.8) & (d > 0.5)}
    kb = learn(table)
    assert [len(rule.conditions) for rule in rules_of(kb)] == [1, 1, 2, 2]  # two centre it
    assert kb.score(table).accuracy > 0.999
    assert len(rules_of(learn({"a": a, "y": a < 0.004}))) <= 3


@pytest.mark.parametrize("classes", [2, 3])
def test_with_nothing_known_it_gives_the_table_s_rates(classes):
    table, _ = planted(5000, classes=classes, shift=1)
    kb, rates = learn(table), table.y.value_counts(normalize=True)
    for value, rate in rates.items():
        assert kb.infer(query="y")[f"y = {value}"].estimate == pytest.approx(rate, abs=1e-3)


@pytest.mark.parametrize("column", ["age", "home"])
@pytest.mark.parametrize("seed", range(3))
def test_unknown_columns_count_as_average(column, seed):
    table, _ = planted(5000, seed, shift=1)
    estimates = learn(table).infer(data=table[[column]], query="y = b")["y=b"]
    assert np.mean(estimates) == pytest.approx(np.mean(table.y == "b"), abs=0.05)


def test_centring_leaves_complete_rows_as_they_were():
    table, _ = planted(5000)
    centred = learn(table)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scorecard.Centring, "centred", lambda *_: None)
        plain = learn(table)
    assert "where no rule applies" in plain.to_text()
    assert centred.score(table).log_loss == pytest.approx(plain.score(table).log_loss, abs=2e-3)


def test_the_command_writes_a_clean_file_and_held_out_figures(run, tmp_path):
    path = tmp_path / "card.rules"
    options = ("--combine", "evidence", "--cv", 5, "--json", "-o", path)
    figures = json.loads(run("learn", CREDIT, "--target", "class", *options).stdout)
    assert figures["auc"] > 0.75
    found = json.loads(run("lint", path, "--format", "json").stdout)
    assert [item for item in found if item["severity"] != "hint"] == []
