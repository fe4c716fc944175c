"""Tables that are loaded by id."""

import pandas as pd
import pytest

import ruledsl
from ruledsl.data import cells

FIRMS = (
    "id,debt,Revenue (EUR),offshore,since\nacme,90,100,yes,2025-03-01\nbolt,10,100,no,2019-11-30\n"
)
LOAD = 'load Firm from "firms.csv" by id'


def believed(text, query="H", given=(), **options):
    beliefs = ruledsl.parse(text, "kb.rules", **options).infer(given, [query])
    return [belief.proposition for belief in beliefs if belief.lower == 1]


@pytest.mark.parametrize(
    ("rule", "right"),
    [
        ('debt(x) / "Revenue (EUR)"(x) > 0.5', ["acme"]),
        ("offshore(x)", ["acme"]),
        ("~offshore(x)", ["bolt"]),
        ("offshore(x) = yes", ["acme"]),
        ("since(x) < 2020-01-01", ["bolt"]),
        ("debt(x) != _", ["cask"]),
        ("debt(x) != 10", ["acme"]),
    ],
)
def test_columns_are_variables(write, rule, right):
    write("firms.csv", FIRMS + "cask,,5,,\n")
    assert believed(f"{LOAD}\nforall x: Firm. {rule} -> H(x)") == [f"H({x})" for x in right]


def test_cells_can_be_queried_replaced_and_changed(write):
    write("firms.csv", FIRMS)
    text = f"{LOAD}: debt as owed\nforall x. owed(x) * 2 > 50 -> H(x)"
    assert believed(text, "owed") == ["owed(acme) = 90", "owed(bolt) = 10"]
    assert believed(text, given=["owed(acme) = 1", "owed(bolt) = 30"]) == ["H(bolt)"]
    paying = ruledsl.parse(
        f"{LOAD}\nvar debt(_): 0..99\nforall x. -pay(x)-> debt(x) = debt(x) - 25"
    )
    assert paying.predict(["pay(acme)"])["debt(acme) = 65"] == 1


def test_a_long_column_of_ids_is_searched(write, monkeypatch):
    monkeypatch.setattr(cells, "_LONG_DICTIONARY", 2)
    write("firms.csv", "id,boss,n\na,b,7\nc,a,1\nb,z,2.5\nd,,1\ne,d,1\n")
    text = f"{LOAD}\nforall x y. boss(x) = y & n(y) + n(x) > 3 & x != b -> H(x)"
    assert believed(text) == ["H(a)", "H(c)"]


def test_a_frame_stands_in_for_a_file():
    frame = pd.DataFrame({"id": ["a", "b"], "since": pd.to_datetime(["2019-01-01", None])})
    text = f"{LOAD}\nforall x. since(x) < 2020-01-01 -> H(x)"
    assert believed(text, tables={"firms.csv": frame}) == ["H(a)"]
    edited = ruledsl.parse(text, tables={"firms.csv": frame}).add("forall x: Firm. -> G(x)")
    assert len(edited.infer(query=["G"])) == 2
    with pytest.raises(ruledsl.RuleError, match=r"no load line names firm\.csv"):
        ruledsl.parse("A", tables={"firm.csv": frame})


@pytest.mark.parametrize(
    ("row", "lines", "words"),
    [
        ("acme,1,1,no,\n", "", ["firms.csv:4", "the id of an earlier row"]),
        (",1,1,no,\n", "", ["firms.csv:4", "no id"]),
        ("c,lots,1,no,\n", "forall x. debt(x) * 2 > 1 -> H(x)", ["kb.rules:2", "firms.csv:4"]),
        ("c,lots,1,no,\n", "forall x. debt(x) > 1 -> H(x)", ["kb.rules:2", "firms.csv:4"]),
        ("c,1,1,maybe,\n", "forall x. offshore(x) -> H(x)", ["firms.csv:4", "yes or no"]),
        ("", "forall x. since(x) > 2020 -> H(x)", ["kb.rules:2", "a date with a number"]),
        ("", "debt(acme) = 1", ["kb.rules:2", "two different facts"]),
        ("", 'load Bill from "bills.csv" by id', ["kb.rules:2", "same ids, and disagree on debt"]),
        ("", 'load Bill from "bills.csv" by ID', ["kb.rules:2", "did you mean id"]),
    ],
)
def test_faults_are_located(write, row, lines, words):
    write("firms.csv", FIRMS + row)
    write("bills.csv", "id,debt\nacme,5\n")
    with pytest.raises(ruledsl.RuleError) as caught:
        ruledsl.parse(f"{LOAD}\n{lines}", "kb.rules")
    assert [word for word in words if word not in str(caught.value)] == []


def test_each_line_names_its_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"id": [1, 2], "cap": [5, 50]}).to_excel(book, sheet_name="A", index=False)
        bills = pd.DataFrame({"id": [1, 2], "firm": [2, 1], "due": [9, 9]})
        bills.to_excel(book, sheet_name="Q#1 bills", index=False, startrow=2)
    text = """load Firm from "book.xlsx#A" by id
load Bill from "book.xlsx#Q#1 bills" by id
forall b f. firm(b) = f & due(b) > cap(f) -> H(f)"""
    path = str(tmp_path / "kb.rules")
    kb = ruledsl.parse(text, path)
    assert [belief.proposition for belief in kb.infer()] == ["H(1)"]
    assert not kb.cautions()
    assert set(kb.named_files) == {str(tmp_path / "book.xlsx")}
    for old, new, words in [
        ("#A", "", 'in the load line: "book.xlsx#SHEET"'),
        ("#A", "#B", "no sheet B"),
        ('bills" by id', 'bills" by due', "book.xlsx:5:1"),
    ]:
        with pytest.raises(ruledsl.RuleError, match=words):
            ruledsl.parse(text.replace(old, new), path)


def test_the_hint_for_columns_of_one_name_can_be_pasted(write):
    write("firms.csv", "id,status,note\n1,open,a\n2,shut,b\n")
    write("bills.csv", "id,firm,status,note\n1,2,late,c\n2,1,paid,d\n")
    rule = "forall b f. firm(b) = f & status(f) = shut & status(b) = late -> H(f)"
    with pytest.raises(ruledsl.RuleError) as caught:
        believed(f'{LOAD}\nload Bill from "bills.csv" by id\n{rule}')
    (fault,) = caught.value.diagnostics
    text = "\n".join([LOAD, fault.hint.splitlines()[-1], rule])
    assert "shared-ids" in [one.code for one in ruledsl.parse(text).cautions()]
    text = text.replace("status(b)", "Bill-status(b)")
    assert believed(text) == ["H(2)"]
    assert not ruledsl.parse(text).cautions()


@pytest.mark.parametrize(("yes", "no"), ["YN", "tf"])
def test_initials_are_yes_and_no_where_the_rules_say_so(write, yes, no):
    table = write("firms.csv", f"id,vip\na,{yes}\nb,{no}\n")
    assert believed(f"{LOAD}\nforall x. ~vip(x) -> H(x)") == ["H(b)"]
    assert believed(LOAD, "vip") == [f"vip(a) = {yes}", f"vip(b) = {no}"]
    kb = ruledsl.parse("-0.1-> H\nvip -0.9-> H")
    assert kb.infer(data=table, query="H")["H.decision"] == [True, False]


@pytest.mark.parametrize(
    ("test", "hints"),
    [
        ("land(x) = uk", ["did you mean UK?"]),
        ("state(x) != clsoed", ["did you mean closed?"]),
        ('state(x) = ""', ["an empty cell has no value; test for one with state(x) != _"]),
        ("land(x) = US & state(x) = frozen", []),
    ],
)
def test_a_text_that_no_cell_has_is_noted(write, test, hints):
    write("firms.csv", "id,land,state\na,UK,closed\nb,DE,\n")
    kb = ruledsl.parse(f"{LOAD}\nforall x. {test} -> H(x)")
    assert [warning.hint for warning in kb.cautions()] == hints
    assert "closed" not in str(kb.lint())


def test_a_negated_column_of_values_gets_the_test_for_a_blank(write):
    write("firms.csv", FIRMS)
    with pytest.raises(ruledsl.RuleError, match=r"since\(x\) != _"):
        believed(f"{LOAD}\nforall x. ~since(x) -> H(x)")
