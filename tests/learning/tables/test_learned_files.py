"""What `learn` writes and says, for either kind of rule set."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ruledsl
from ruledsl.learning.tables.conditions import quantile_cuts

ROOT = Path(__file__).parents[3]
VOTES = ROOT / "examples" / "votes.csv"
CREDIT = ROOT / "benchmarks" / "data" / "tables" / "credit-g.csv"
AWKWARD = [
    "sepal length (cm)",
    "2nd",
    "forall",
    "<0",
    'say "hi"',
    "a\nb",
    "# no",
    "_",
    "größe",
    "007",
    "true",
]


def rules_of(kb):
    return [rule for rule in kb.program.belief_rules if rule.conditions]


def fault(data, **options):
    with pytest.raises(ruledsl.RuleError) as caught:
        ruledsl.learn(data, **options)
    return caught.value.diagnostics[-1]


@pytest.mark.parametrize("text", AWKWARD)
@pytest.mark.parametrize("options", [{"top": 9}, {"target": "other"}])
def test_any_header_and_cell_survives_the_round_trip(text, options, write):
    file = io.StringIO()
    csv.writer(file).writerows([[text, "other"], *[[text, "var"], ["other", text]] * 15])
    kb = ruledsl.learn(write("t.csv", file.getvalue()), **options)
    again = ruledsl.parse(kb.to_text())
    assert set(again.program.signatures[text].values) == {text, "other"}
    assert again.score("t.csv", target="other").accuracy == 1


@pytest.mark.parametrize(
    "arguments",
    [
        [VOTES],
        [VOTES, "--keep-unknown", "--top", 100],
        [VOTES, "--target", "Class"],
        [CREDIT],
        [CREDIT, "--target", "purpose"],
        [CREDIT, "--target", "class", "--top", 30],
        [CREDIT.with_name("mushroom.csv")],
        [CREDIT.with_name("mushroom.csv"), "--target", "class"],
    ],
)
def test_a_learned_file_passes_lint(arguments, run, tmp_path):
    path = tmp_path / "learned.rules"
    assert run("learn", *arguments, "-o", path).exit_code == 0
    found = json.loads(run("lint", path, "--format", "json").stdout)
    assert [item for item in found if item["severity"] != "hint"] == []


def test_columns_that_are_both_given_and_concluded():
    kb = ruledsl.learn(VOTES)
    beliefs = kb.infer(["physician-fee-freeze = y", "el-salvador-aid = y"], "Class")
    assert beliefs["Class = republican"].lower > 0.9
    assert kb.infer("Class = republican")["physician-fee-freeze = y"].lower > 0.9


@pytest.mark.parametrize(
    "frame", [pd.read_csv, pl.read_csv, lambda path: pa.table(pd.read_csv(path))]
)
def test_a_data_frame_gives_the_file_s_rules(frame):
    expected = ruledsl.learn(CREDIT, target="class").to_text()
    assert ruledsl.learn(frame(CREDIT), target="class").to_text() == expected


def test_no_learned_rule_is_certain():
    kb = ruledsl.learn({"a": ["x", "y"] * 50_000, "b": ["p", "q"] * 50_000})
    assert all(0.9999 < rule.probability < 1 for rule in rules_of(kb))


def test_one_common_value_does_not_use_up_the_cuts():
    assert len(quantile_cuts(np.array([9000] + [10] * 100), 10)) > 4


def patients(rows=300):
    random = np.random.default_rng(0)
    age = random.integers(18, 90, rows)
    return {
        "patient": [f"P{number}" for number in range(rows)],
        "line": np.arange(rows),
        "case_id": random.choice(10**7, rows, replace=False),
        "income": random.choice(10**5, rows, replace=False),
        "country": ["NL"] * rows,
        "age": age,
        "risk": np.where(age >= 45, "high", "low"),
    }


def test_identifiers_and_constants_are_left_out_with_a_note():
    kb = ruledsl.learn(patients(), target="risk")
    constants, identifiers = kb.warnings
    assert constants.message.startswith("left out country:")
    assert identifiers.message.startswith("left out patient, line, case_id:")
    assert {str(c) for rule in rules_of(kb) for c in rule.conditions} <= {"age >= 45", "age < 45"}


def test_keep_and_ignore():
    table = patients() | {"late": np.arange(300) >= 100}
    kb = ruledsl.learn(table, target="late", keep="line", ignore="patient")
    assert "line < 100" in kb.to_text()
    assert "left out case_id:" in kb.warnings[-1].message
    assert fault(table, ignore="Age").hint == "did you mean age?"


def test_a_few_texts_among_numbers_leave_the_thresholds():
    table = patients()
    table["age"] = ["pending", *map(str, table["age"][1:])]
    kb = ruledsl.learn(table, target="risk")
    assert "age < 45" in kb.to_text()
    assert kb.warnings[-1].message == "age holds numbers, but also pending"


@pytest.mark.parametrize(
    ("target", "message", "hint"),
    [
        ("income", "300 different numbers", "bins it"),
        ("patient", "like an identifier", "--categorical"),
        ("country", "nothing to predict", "another --target"),
        ("Risk", "no column Risk", "did you mean risk?"),
    ],
)
def test_an_unfit_target_gets_advice(target, message, hint):
    found = fault(patients(), target=target)
    assert message in found.message
    assert hint in found.hint


def test_numbers_alone_need_a_target():
    assert "--target" in fault({"a": [1, 2, 3, 3], "b": [1.5, 2, 2, 7]}).hint


@pytest.mark.parametrize("options", [{"top": 5}, {}])
def test_with_no_rule_the_limit_to_loosen_is_named(options):
    table = {"a": [0, 0, 1, 1] * 30, "b": [0, 1, 0, 1] * 30, "odd": [0, 1, 1, 0] * 30}
    kb = ruledsl.learn(table, target="odd", max_conditions=1, **options)
    assert not rules_of(kb)
    assert "raise --max-conditions" in kb.warnings[0].hint


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--history", 1], "--history is for traces"),
        (["--match-objects"], "--match-objects is for traces"),
        (["--action", "Class", "--top", 3], "--top is for tables"),
        (["--action", "Class", "--significance", 2], "between 0 and 1"),
        (["--top", 0], "--top must be at least 1"),
        (["--cv", 5], "--cv needs a --target"),
        (["--target", "Class", "--cv", 1], "--cv must be at least 2"),
        (["--target", "Class", "--keep-redundant"], "needs --top"),
        (["--json"], "--json needs --cv"),
        (["-o", VOTES], "would replace the input"),
    ],
)
def test_options_that_do_not_fit_are_wrong_usage(arguments, message, run):
    result = run("learn", VOTES, *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_small_job_loads_no_compiler():
    script = (
        f"import sys, ruledsl; ruledsl.learn({str(VOTES)!r});"
        f"ruledsl.learn({str(CREDIT)!r}, target='class');"
        "print('numba' in sys.modules, 'scipy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False False\n"


def test_yes_and_no_in_several_cases_are_two_classes():
    table = {"a": ["x", "x", "z"] * 20, "churn": ["Yes", "yes", "No"] * 20}
    kb = ruledsl.learn(table, target="churn", cv=2)
    assert kb.program.signatures["churn"].yes_no
    assert kb.score(table).accuracy == kb.held_out.accuracy == 1
    assert kb.score(table).to_frame()["accuracy"].tolist() == [1]
    assert [warning.code for warning in kb.warnings] == ["spellings"]


def test_a_difference_in_letter_case_gets_a_note():
    kb = ruledsl.learn({"a": ["Paris", "paris", "Rome"] * 20, "b": ["p", "q", "q"] * 20})
    assert "read with paris for Paris" in kb.warnings[0].message


def test_a_column_with_very_many_values_gets_no_var_line():
    users = [f"u{n}" for n in range(21_000)] + ["bot", None] * 3000
    table = {"user": users, "spam": ["yes" if user == "bot" else "no" for user in users]}
    kb = ruledsl.learn(table, target="spam")
    assert "var user" not in str(kb)
    assert kb.score(table).accuracy == 1
