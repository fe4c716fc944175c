"""`infer --data`."""

import csv

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ruledsl
from ruledsl.belief.ml import updating
from ruledsl.belief.tables import rows
from ruledsl.belief.tables.decisions import decide
from ruledsl.data.table import Column
from ruledsl.diagnostics import RuleError
from ruledsl.syntax.tree import Atom

RULES = """
var Risk: low | high
var Area: town | country | "?"
-0.2-> Risk = high
Age >= 60 & Smoker -0.7-> Risk = high
Area = "?" -0.5-> Risk = high
"""
TABLE = 'id,Age,Smoker,Area,Risk\n007,60.0,YES,town,low\n"a,b",59.99,1,town,high\nc,70,no,,\n'


def decided(result):
    return [row[-3:] for row in csv.reader(result.stdout.splitlines()[1:])]


def test_cells_are_kept_and_decisions_added(run, write):
    result = run(
        "infer", write("kb.rules", RULES), "--data", write("t.csv", TABLE), "--query", "Risk"
    )
    assert result.stdout.splitlines() == [
        "id,Age,Smoker,Area,Risk,Risk.decision,Risk.lower,Risk.upper",
        "007,60.0,YES,town,low,high,0.7,0.7",
        '"a,b",59.99,1,town,high,low,0.8,0.8',
        "c,70,no,,,,,",
    ]
    assert result.stderr == ""


def test_missing_columns_and_strange_values_are_reported_once(run, write):
    for part in "ab":
        write(f"parts/{part}.csv", "Aged,smoker,Area\n70,often,twon\n70,often,town\n")
    result = run("infer", write("kb.rules", RULES), "--data", "parts", "--query", "Risk")
    assert decided(result) == [["low", "0.8", "0.8"]] * 4
    said = "no column Age", "is it the column Aged?", "never seen often", "town for twon"
    for words in (*said, "smoker is read as Smoker"):
        assert result.stderr.count(words) == 1


def test_a_cell_replaces_a_fact_and_an_empty_one_leaves_it(run, write):
    files = write("kb.rules", RULES), "--data", write("t.csv", "Age,Area\n30,town\n,town\n")
    result = run("infer", *files, "--query", "Risk", "--given", "Smoker & Age = 65")
    assert [row[0] for row in decided(result)] == ["low", "high"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames(frame):
    data = frame({"Age": [65, 20], "Smoker": [True, None], "Area": ["town", "town"]})
    decisions = ruledsl.parse(RULES + "Risk = high -> Refer").infer(
        data=data, query=["Risk", "Refer"]
    )
    assert decisions["Risk.decision"] == ["high", "low"]
    assert decisions.to_frame()["Risk.lower"].tolist() == [0.7, 0.8]
    assert decisions["Refer.decision"] == [True, None]
    assert str(decisions).split()[:4] == ["Age", "Smoker", "Area", "Risk.decision"]


def test_a_pandas_frame_keeps_its_index():
    data = pd.DataFrame({"Age": [65], "Smoker": ["yes"], "Area": ["town"]}, index=["ann"])
    frame = ruledsl.parse(RULES).infer(data=data, query="Risk").to_frame()
    assert frame.loc["ann", ["Age", "Risk.decision"]].tolist() == [65, "high"]


def test_definitions_are_worked_out_row_by_row():
    kb = ruledsl.parse("define Old := Age > 60\ndefine Young := ~Old\nYoung -0.9-> Fit")
    decisions = kb.infer(data={"Age": [70, 20, None]}, query=["Fit", "Old"])
    assert decisions["Fit.lower"] == [None, 0.9, 0.9]
    assert decisions["Old.decision"] == [True, False, False]


def test_two_columns_with_many_values_are_compared_in_pieces(monkeypatch):
    monkeypatch.setattr(rows, "_PAIRINGS", 1000)
    monkeypatch.setattr(updating, "_BATCH_SIZE", 2000)
    left, right = np.random.default_rng(0).integers(40, size=(2, 300)).tolist()
    kb = ruledsl.parse("forall a b. L = a & R = b & a < b -0.7-> Least = a")
    decisions = kb.infer(data={"L": left, "R": right}, query="Least")
    assert decisions["Least.decision"] == [
        a if a < b else None for a, b in zip(left, right, strict=True)
    ]


def test_many_rows_at_once_agree_with_one_at_a_time():
    kb = ruledsl.parse(
        "".join(f"c{n} & ~c{n + 1} -0.{n + 1}-> Y\nc{n} -0.{9 - n}-> Y\n" for n in range(9))
    )
    cells = np.random.default_rng(0).integers(2, size=(10, 400))
    together = kb.infer(data={f"c{n}": own for n, own in enumerate(cells)}, query="Y")["Y.lower"]
    for row in range(0, 400, 40):
        alone = kb.infer(
            data={f"c{n}": own[row : row + 1] for n, own in enumerate(cells)}, query="Y"
        )
        assert alone["Y.lower"] == [together[row]]


def test_evidence_against_the_arrows_is_weighed_exactly():
    kb = ruledsl.parse("-0.2-> Flu\nFlu -0.9-> Fever\n~Flu -0.1-> Fever")
    decisions = kb.infer(data={"Fever": ["yes", None]}, query="Flu")
    assert decisions["Flu.decision"] == [True, False]
    assert decisions["Flu.lower"] == pytest.approx([0.18 / 0.26, 0.8])


def test_a_contradiction_in_some_rows_is_one_warning():
    kb = ruledsl.parse("A -> H\nB -> ~H")
    (warning,) = kb.infer(data={"A": [1, 1, 1], "B": [0, 1, 1]}, query="H").warnings
    assert warning.code == "contradiction"


def test_other_probabilities_need_no_new_net():
    program = ruledsl.parse("-0.5-> H\nA -0.9-> H").program
    evidence = {Atom("A"): Column("A", ("true", "false"), np.array([0, 1]))}
    prepared = rows.TableInference(program, evidence, 2, [Atom("H")])
    assert prepared.answer(np.array([0.3, 0.6]))[Atom("H")].lower[:, 0] == pytest.approx([0.6, 0.3])


@pytest.mark.parametrize(
    ("table", "query", "words"),
    [
        ({"A": [1]}, "P", "all its arguments"),
        ({"A": [1], "H.lower": [1]}, "H", "already has"),
        ({"A": [1]}, (), "--query"),
        ({"A": [1]}, "A", "no rule concludes A"),
    ],
)
def test_refusals(table, query, words):
    with pytest.raises(RuleError, match=words):
        ruledsl.parse("A -> H\nA -> P(a)").infer(data=table, query=query)


def test_the_unassigned_probability_is_shared_by_width():
    lower = np.array([[0.3, 0.35, 0], [0.4, 0.4, 0], [0.1, 0, 0]])
    upper = np.array([[0.65, 0.35, 0.35], [0.6, 0.6, 0.2], [0.1, 0, 0.9]])
    shares, decisions = decide(lower, upper, named=2)
    assert shares[0] == pytest.approx([0.475, 0.35, 0.175])
    assert decisions.tolist() == [-1, -1, -1]
    assert decide(lower, upper, 2, by_estimate=np.ones(3, bool))[1].tolist() == [0, -1, -1]


@pytest.mark.parametrize(
    "rules, decision",
    [
        ("-0.05-> High; High -0.8-> X", None),
        ("-0.05-> X = high", None),
        ("-0.6-> X = high", "high"),
        ("-0.9-> High; High -0.8-> X", True),
        ("-0.1-> X; A -0.9-> X; A & A2 -0.05-> X; A3 -0.8-> X; A2; A3", False),
        ("-0.3-> X; A -0.9-> X; A2 -0.2-> X; A2", True),
        ("-0.3-> X; A -0.9-> X; A2 -0.2-> X; 0.99: A2", None),
        ("A -0.9-> X; A2 -0.2-> X; A2", None),
    ],
)
def test_ignorance_decides_nothing(rules, decision):
    kb = ruledsl.parse(rules.replace("; ", "\n") + "\nA -> Seen")
    assert kb.infer(data={"A": [True]}, query="X", method="ml")["X.decision"] == [decision]
