import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruledsl.data.csv_cells import csv_cell, unescaped


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "'=1", "-1e3+cmd"])
def test_a_formula_becomes_text(text):
    assert csv_cell(text) == "'" + text


@pytest.mark.parametrize("text", ["-1", "+17", "-.5", "-1.5e-3", "-12%", "a=b", "'tis", ""])
def test_numbers_and_words_are_unchanged(text):
    assert csv_cell(text) == text


@given(st.text("'=+-@1a ,\"\n"))
def test_the_escape_can_be_undone(text):
    ((cell, _),) = csv.reader([csv_cell(text) + ",end"])
    assert unescaped(cell) == text


def test_results_hold_no_formula(run, write):
    rules = write("a.rules", 'A -> B = "=2+2"')
    result = run("infer", rules, "--query", "B", "--data", write("a.csv", "A,@note\nyes,=1+1\n"))
    header, row = csv.reader(result.stdout.splitlines())
    assert (header[1], row[1]) == ("'@note", "'=1+1")
    assert "'=2+2" in row
