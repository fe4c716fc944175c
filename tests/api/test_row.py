"""Ranking a table's rows, and explaining one of them."""

import pandas as pd
import pytest

import ruledsl

RULES = """
combine Fraud: evidence
-0.01-> Fraud
Abroad -0.05-> Fraud
Amount > 5000 -0.1-> Fraud
Shop = "corner shop" -0.002-> Fraud
"""
HEADER = "order,Abroad,Amount,Shop,Fraud\n"
ROWS = [
    "007,no,40,corner shop,no\n",
    '008,YES,"8,000.50",web,no\n',
    "009,yes,,web,yes\n",
    "010,no,9000,web,no\n",
    "011,yes,10,web,no\n",
]


@pytest.fixture
def files(write):
    write("parts/1.csv", HEADER + "".join(ROWS[:2]))
    write("parts/2.csv", HEADER + "".join(ROWS[2:]))
    return write("kb.rules", RULES), write("t.csv", HEADER + "".join(ROWS))


@pytest.mark.parametrize("table", ["t.csv", "parts"])
def test_top_rows_are_the_first_of_all_rows_sorted(run, files, table):
    command = "infer", "kb.rules", "--data", table, "--query", "Fraud = yes"
    header, *rows = run(*command).stdout.splitlines()
    rows.sort(key=lambda row: -float(row.rpartition(",")[2]))
    assert [row[:3] for row in rows] == ["008", "010", "009", "011", "007"]
    for top in (1, 3, 9):
        assert run(*command, "--top", top).stdout.splitlines() == [header, *rows[:top]]


def test_top_rows_of_a_frame_keep_their_index():
    data = pd.DataFrame({"Abroad": [False, True, True], "Amount": [1, 1, 9000]}, list("abc"))
    frame = ruledsl.parse(RULES).infer(data=data, query="Fraud = true", top=2).to_frame()
    assert frame["Amount"].to_dict() == {"c": 9000, "b": 1}
    assert list(frame["Fraud=true"]) == pytest.approx([0.366667, 0.05], abs=1e-6)


def test_top_rows_need_a_value(run, files):
    done = run("infer", "kb.rules", "--data", "t.csv", "--query", "Fraud", "--top", 1)
    assert done.exit_code == 2 and "one value that the query names" in done.stderr


@pytest.mark.parametrize("table", ["t.csv", "parts"])
def test_a_row_as_facts_gets_the_estimate_of_the_table(files, table):
    kb = ruledsl.load("kb.rules")
    estimates = kb.infer(data=table, query="Fraud = true")["Fraud=true"]
    for number, (row, estimate) in enumerate(zip(ROWS, estimates, strict=True), 1):
        for name in (number, f"order = {row[:3]}"):
            belief = kb.given_row(table, name, "Fraud").infer()["Fraud"]
            assert belief.estimate == pytest.approx(estimate)


def test_explain_a_row(run, files):
    done = run("explain", "kb.rules", "Fraud", "--data", "t.csv", "--row", "order=008")
    assert done.stdout.startswith("Fraud: 0.3667") and "Amount = 8000.5" in done.stdout


@pytest.mark.parametrize(
    ("row", "status", "words"),
    [
        ("0", 1, "numbered from 1 to 5"),
        ("6", 1, "numbered from 1 to 5"),
        ("order=7", 1, "no row has order=7"),
        ("Shop=web", 1, "t.csv:4:1: error[no-row]: several rows have Shop=web"),
        ("ordr=007", 1, "did you mean order?"),
        ("first", 2, "a number or COLUMN=CELL"),
    ],
)
def test_a_row_must_be_named_plainly(run, files, row, status, words):
    done = run("explain", "kb.rules", "Fraud", "--data", "t.csv", "--row", row)
    assert done.exit_code == status and words in done.stderr
