"""Estimates, rankings, CSV and frames."""

import csv
import io
import json

import pytest

import ruledsl
from ruledsl.belief.options import ML_ONLY
from ruledsl.belief.tables.rows import TableInference
from ruledsl.display.colours import unpainted
from ruledsl.syntax.tree import Atom, Literal
from tests.belief import programs

MIXED = """
var Risk(_): low | mid | high
forall x. Late(x) -0.7-> Risk(x) = high
forall x. New(x) -0.9-> Risk(x) = low
forall x y. Late(x) & New(y) -0.8-> Owes(x, y)
-0.75-> Audit("=1+1")
-0.3-> Weather = "wet, windy"
Late("a, \\"b\\"") & New(c)
"""


@pytest.mark.parametrize("seed", range(30))
def test_a_case_and_a_row_have_the_same_estimates(seed):
    kb = ruledsl.parse("\n".join(programs.program(seed, programs.FLAT)))
    beliefs, atoms = kb.infer(method="ml"), [Atom(name) for name in kb.program.concluded]
    for atom, verdicts in TableInference(kb.program, {}, 1, atoms, ML_ONLY).answer().items():
        for value, share in zip(verdicts.values, verdicts.shares[0], strict=True):
            if value is not None and (belief := beliefs.get(str(Literal(atom, "=", value)))):
                assert belief.estimate == pytest.approx(share)


def test_estimates():
    beliefs = ruledsl.parse(MIXED).infer()
    assert beliefs["Risk(c) = mid"].estimate == 0.05
    assert beliefs["Risk(c) != mid"].estimate == 0.95
    assert beliefs['Weather = "wet, windy"'].estimate == 0.3
    assert ruledsl.parse("A -0.9-> B\n0.5: A").infer()["~B"].estimate == 0.3


@pytest.mark.parametrize("count", [1, 3, 6, 100])
def test_top_ranks_across_names_in_every_format(count):
    kb = ruledsl.parse(MIXED)
    right = sorted(kb.infer(), key=lambda belief: -belief.estimate)[:count]
    top, names = kb.infer(top=count), [belief.proposition for belief in right]
    assert list(top) == right
    assert json.loads("".join(top.json_text())) == top.to_json()
    rows = list(csv.DictReader(io.StringIO(top.to_csv())))
    assert [row["proposition"] for row in rows] == names
    assert top.to_frame()["name"].tolist() == [row["name"] for row in rows]


def test_a_long_ranking_is_printed_in_order():
    facts = "".join(f"0.{n:04}: A({n})\n" for n in range(1, 800))
    kb = ruledsl.parse("forall x. A(x) -> B(x)\nforall x. A(x) -> C(x)\n" + facts)
    lines = str(kb.infer(top=1500)).splitlines()
    assert [line.split()[0] for line in lines[:3]] == ["B(799)", "C(799)", "B(798)"]
    assert len(lines) == 1500


def test_top_ranks_the_value_that_the_query_names():
    top = ruledsl.parse(MIXED).infer(query="Risk(_) = high", top=5)
    assert [belief.estimate for belief in top] == [0.7, 0.05]


def test_csv_has_a_column_for_each_argument(run, write):
    path = write("out.csv", "")
    assert run("infer", write("kb.rules", MIXED), "-o", path).exit_code == 0
    rows = {row[1]: row for row in csv.reader(path.read_text().splitlines())}
    assert rows["name"][:5] == ["proposition", "name", "argument1", "argument2", "value"]
    assert rows["Owes"][:6] == ['Owes("a, \\"b\\"", c)', "Owes", 'a, "b"', "c", "true", "0.8"]
    assert rows["Audit"][2:5] == ["'=1+1", "", "true"]
    assert rows["Weather"][2:5] == ["", "", "wet, windy"]


def test_no_beliefs_are_a_header():
    beliefs = ruledsl.parse("A -> B").infer(top=3)
    assert beliefs.to_csv().splitlines() == [",".join(beliefs.to_frame().columns[:-1])]


@pytest.mark.parametrize(
    "query, column, estimates",
    [
        ("Churn = Yes", "Churn=Yes", [0.8, 0.1]),
        ("Churn = true", "Churn=true", [0.8, 0.1]),
        ("~Churn", "Churn=false", [0.2, 0.9]),
        ("Plan = big", "Plan=big", [0.3, 0.6]),
        ("Plan != big", "Plan!=big", [0.7, 0.4]),
        ("Calls > 1", "Calls>1", [0.75, 0.75]),
    ],
)
def test_a_query_on_a_table_may_name_a_value(query, column, estimates):
    kb = ruledsl.parse(
        "-0.1-> Churn\nNew -0.8-> Churn\n-0.6-> Plan = big\nNew -0.3-> Plan = big\n"
        "-> 0.25: Calls = 1 | 0.5: Calls = 2 | 0.25: Calls = 3"
    )
    frame = kb.infer(data={"New": [True, False]}, query=query).to_frame()
    assert frame.columns[-1] == column
    assert frame[column].tolist() == estimates


def test_a_misspelt_value_is_refused():
    with pytest.raises(ruledsl.RuleError, match="big"):
        ruledsl.parse("New -0.3-> Plan = big").infer(data={"New": [True]}, query="Plan = bigg")


def test_a_terminal_shows_a_point_as_one_number():
    beliefs = ruledsl.parse("-0.25-> A\nA -> B").infer(method="ml")
    lines = unpainted("".join(beliefs.text(styled=True))).splitlines()
    assert [line.split(None, 2)[2] for line in lines] == ["0.25", "[0.25, 1]"]


def test_the_greatest_changes_come_first():
    kb = ruledsl.parse("-0.1-> A\n-0.1-> B\nX -0.2-> A\nX -0.9-> B")
    assert [now.proposition for _, now in kb.infer("X").moved(kb.infer())] == ["B", "A"]


def test_values_and_probabilities_can_be_told_apart():
    kb = ruledsl.parse("Battery = 2\n-use-> 0.5: Battery = 1 | 0.5: Battery = 5")
    text = str(kb.explain("Battery", do="use"))
    assert "Battery: 1 with probability 0.5, 5 with probability 0.5" in text
    assert "at first: 2 with probability 1" in text


def test_a_rare_event_keeps_its_digits():
    parts = "".join(f"-1e-6-> {name}\n" for name in "ABC")
    gates = "A & B & C -> All\nA & B -0.123456-> Two\nB & C -> Either\nA & C -> Either\n"
    beliefs = ruledsl.parse(f"combine All, Two, Either: causes\n{parts}{gates}").infer()
    figures = [beliefs[name].upper for name in ("All", "Two", "Either")]
    assert figures == pytest.approx([1e-18, 1.23456e-13, 2e-12], rel=1e-5, abs=0)
    assert "[1e-18, 1e-18]" in str(beliefs)


def test_a_counterfactual_put_as_an_intervention_is_told_how_to_ask():
    kb = ruledsl.parse("0.1: Cut\n0.5: Worn\ncombine Down: causes\nCut -> Down\nWorn -> Down")
    assert [one.code for one in kb.infer("Down", "Down", set="~Worn").warnings] == [
        "seen-after-set"
    ]
    assert not kb.infer("Down", "Cut", set="~Worn").warnings
    repaired = kb.add("-repair-> ~Worn")
    after = repaired.infer(query="Down", state=repaired.start().see("Down").do("repair"))
    assert after["Down"].estimate == pytest.approx(0.1 / 0.55)
