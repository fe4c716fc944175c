"""Expressions, `_` and types in belief rules: specificity, tables' rows and explanations."""

import csv
import io

import numpy as np
import pytest

import ruledsl
from ruledsl.belief.tables.rows import TableInference
from ruledsl.data.table import Column
from ruledsl.syntax.tree import Atom

FACTS = "a(o) = 9 & b(o) = 10 & T(o) & U(o) & Owns(o, car)\n"


@pytest.mark.parametrize(
    ("general", "specific"),
    [
        ("forall x. a(x) / b(x) > 0.5", "forall y. a(y) / b(y) > 0.8"),
        ("forall x. a(x) / b(x) > 0.5", "0.8 < a(o) / b(o)"),
        ("forall x. a(x) < b(x)", "forall x. b(x) > a(x) & U(x)"),
        ("forall x. Owns(x, _)", "forall x. Owns(x, car)"),
        ("forall x. Owns(x, _)", "forall x. Owns(x, _) & ~Sold(x, _)"),
        ("forall x: T.", "forall x. U(x)"),
        ("forall distinct x z. Owns(x, z)", "forall x z. Owns(x, z) & U(x)"),
    ],
)
def test_the_more_specific_rule_wins(general, specific):
    subject = specific[7] if specific.startswith("forall") else "o"
    kb = ruledsl.parse(f"{FACTS}{general} -0.9-> H(x)\n{specific} -0.7-> H({subject})")
    belief = kb.infer()["H(o)"]
    assert (belief.lower, belief.upper) == pytest.approx((0.7, 0.7))


def test_a_row_is_answered_as_the_same_facts_are(run, write):
    text = """
define Ratio := Debt / Revenue
define Over := count s. size(s) > Debt
-0.1-> H
Ratio > 0.8 -0.3-> H
Paid - Due > 30 -0.5-> H
Paid >= 2025-06-01 & Over = 0 -0.6-> H
forall s. size(s) * Ratio > 40 -0.7-> H
size(a) = 20 & size(b) = 3
"""
    names = ["Debt", "Revenue", "Paid", "Due"]
    rows = [
        ["9", "10", "2025-01-05", "2025-01-01"],
        ["1", "0", "2025-03-01", "2025-01-01"],
        ["", "5", "", "2025-01-01"],
        ["30", "100", "2025-06-01", ""],
        ["30", "10", "2025-05-31", "2025-05-31"],
    ]
    table = write("rows.csv", "".join(",".join(row) + "\n" for row in [names, *rows]))
    outcome = run("infer", write("kb.rules", text), "--data", table, "--query", "H = true")
    assert outcome.stderr == ""
    got = [float(row["H=true"]) for row in csv.DictReader(io.StringIO(outcome.stdout))]
    given = ([f"{n} = {cell}" for n, cell in zip(names, row, strict=True) if cell] for row in rows)
    assert got == [ruledsl.parse(text).infer(facts)["H"].estimate for facts in given]
    assert got == [0.3, 0.5, 0.1, 0.6, 0.7]


def test_an_explanation_shows_the_numbers():
    rules = "define S := sum x. a(x) where T(x)\nforall x. S / b(x) > 0.8 -0.7-> H(x)"
    kb = ruledsl.parse(FACTS + rules)
    text = str(kb.explain("H(o)"))
    assert "S / b(o) > 0.8: holds, as 9 / 10 = 0.9" in text
    assert "a(o) = 9: a fact" in text
    assert "does not hold, as 9 / 20 = 0.45" in str(kb.explain("H(o)", given="b(o) = 20"))


def test_an_expression_reads_certain_facts_only():
    with pytest.raises(ruledsl.RuleError, match="uncertain"):
        ruledsl.parse("0.5: a(o) = 1\nforall x. a(x) + 1 > 0 -> H(x)").infer()


def test_bif_says_what_it_cannot_express():
    kb = ruledsl.parse("-0.1-> H\nA / B > 1 -0.5-> H")
    with pytest.raises(ruledsl.RuleError, match="cannot be exported to BIF"):
        kb.export("bif")


def test_rows_count_once_if_their_expressions_agree():
    program = ruledsl.parse("define R := A / B\nR > 1 -0.5-> H\nA + B > 150 -0.6-> H").program
    numbers = tuple(range(1, 101))
    cells = {
        Atom(n): Column(n, numbers, np.arange(100)[::step]) for n, step in [("A", 1), ("B", -1)]
    }
    assert len(set(TableInference(program, cells, 100, [Atom("H")]).kinds.tolist())) == 2


def test_a_total_over_values_that_are_not_objects(write):
    write("tx.csv", "id,customer,amount\nt1,acme,5\nt2,acme,7\n")
    lines = [
        'load Tx from "tx.csv" by id',
        "define Spent(c) := sum t. amount(t) where customer(t) = c",
        "forall c. Spent(c) > 10 -0.9-> Big(c)",
    ]
    with pytest.warns(ruledsl.RuleWarning, match="define Is-customer"):
        kb = ruledsl.load(write("k.rules", "\n".join(lines)))
    assert "c ranges over the objects, and this value is not one" in str(kb.explain("Big(acme)"))
    lines[2:] = [
        "define Is-customer(c) := customer(_) = c",
        "forall c. Is-customer(c) & Spent(c) > 10 -0.9-> Big(c)",
    ]
    kb = ruledsl.load(write("k.rules", "\n".join(lines)))
    assert kb.infer(query="Big(acme)")["Big(acme)"].lower == 0.9
    assert str(kb.explain("Big(acme)")).count("define Spent(c)") == 1
