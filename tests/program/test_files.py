"""`include`, `load` and facts given later."""

import os

import pandas as pd
import pytest

import ruledsl


def facts(kb):
    return sorted(str(fact) for fact in kb.program.facts)


def rows(kb):
    (table,) = kb.program.tables
    return list(zip(*([c.values[code] for code in c.codes] for c in table.arguments), strict=True))


def test_a_file_is_included_once_and_paths_follow_it(write):
    write("lib/a.rules", 'include "b.rules"\ninclude "../main.rules"\nA -> B')
    write("lib/b.rules", "B -> C")
    kb = ruledsl.load(write("main.rules", 'include "lib/a.rules"\ninclude "lib/./b.rules"\nA'))
    assert [str(statement) for statement in kb.statements] == ["B -> C", "A -> B", "A"]


def test_include_depth_is_limited(write):
    for level in range(4):
        write(f"{level}.rules", f'include "{level + 1}.rules"')
    with pytest.raises(ruledsl.LimitError, match=r"2\.rules:1:1.*\n(.*\n)*.*--limit include-depth"):
        ruledsl.load("0.rules", limits=ruledsl.Limits(include_depth=2))


@pytest.mark.parametrize("name", ["private.txt", "link.rules"])
def test_only_rule_files_are_ever_quoted(write, name):
    os.symlink(write("private.txt", "not for: your eyes"), "link.rules")
    with pytest.raises(ruledsl.RuleError, match=r"only \.rules files") as caught:
        ruledsl.parse(f'include "{name}"')
    assert "eyes" not in str(caught.value)


@pytest.mark.parametrize("data", [b"\xef\xbb\xbfA # one\r\nB\r\n", b"A # one\rB"])
def test_files_as_editors_save_them(write, data):
    assert facts(ruledsl.load(write("kb.rules", data))) == ["A", "B"]


def test_text_that_is_not_utf8_names_its_line(write):
    with pytest.raises(ruledsl.RuleError, match=r"kb\.rules:2:1.*not UTF-8"):
        ruledsl.load(write("kb.rules", "A\ngröße".encode("latin-1")))


def test_a_missing_file_gets_a_suggestion(write):
    write("birds.rules", "")
    with pytest.raises(ruledsl.RuleError, match=r"did you mean birds\.rules"):
        ruledsl.load("bird.rules")


def test_load_reads_arguments_and_probabilities(write):
    write("f.csv", "who,Probability,whom\nann,0.5,007\nbob,1,4.0\n")
    kb = ruledsl.parse('load F from "f.csv"\n0.5: F(ann, "007")')
    assert set(kb.program.objects) == {"ann", "bob", "007", 4}
    assert rows(kb) == [("bob", 4)]
    assert rows(kb.given("~F(bob, 4)")) == []


@pytest.mark.parametrize(
    ("table", "extra", "message"),
    [
        ("a,probability\nx,0.5\ny,1.5\n", "", r"f\.csv:3:1.*not a probability"),
        ("a,b\nx,y\nx,\n", "", r"f\.csv:3:1.*unknown cell"),
        ("a,probability\nx,0.5\ny,1\nx,0.6\n", "", "row 3 of this table repeats"),
        ("a\nx\n", "~F(x)", r"two different facts speak of F\(x\)"),
        ("a\nx\n", "F(x, y)", "2 arguments here"),
    ],
)
def test_faulty_tables(write, table, extra, message):
    write("f.csv", table)
    with pytest.raises(ruledsl.RuleError, match=message):
        ruledsl.parse(f'load F from "f.csv"\n{extra}')


def test_facts_that_agree_are_no_fault():
    assert facts(ruledsl.parse("A & B\nA\n0.5: C\n0.5: C")) == ["0.5: C", "A", "B"]


def test_a_given_fact_replaces_only_its_own_variables():
    kb = ruledsl.parse("A & B\n0.5: C & D").given(["A", "0.2: A", "~C"])
    assert facts(kb) == ["0.2: A", "0.5: D & D", "B", "~C"]
    assert facts(ruledsl.parse(kb.to_text())) == facts(kb)


def test_a_given_name_that_nothing_mentions_is_reported():
    kb = ruledsl.parse("Smokes -> Ill\nParty = green -> Ill")
    hints = [
        warning.hint for warning in kb.given(["Smoks", "Party = Green", "Party = red"]).warnings
    ]
    assert hints == ["did you mean Smokes?", "did you mean green?"]


def test_unnamed_objects_get_fresh_names():
    program = ruledsl.parse("exists x. P(x)\nexists x. Q(x)\nR(_x)").program
    assert program.unnamed == {"_x_2", "_x_3"}
    assert program.objects == ("_x",)


def test_text_for_a_numeric_variable_is_reported():
    (warning,) = ruledsl.parse("T >= 38.5 -> Fever").given('T = "39,5"').warnings
    assert "compare T with numbers" in warning.hint


def test_a_method_warns_of_a_doubtful_given_name():
    with pytest.warns(UserWarning, match="did you mean Bird"):
        ruledsl.parse("Bird -> Flies").explain("Flies", given="Brid")


@pytest.mark.parametrize("row", [dict, pd.Series])
def test_a_dict_or_a_row_gives_its_values(row):
    kb = ruledsl.parse('~Bird & "fee (USD)" > 2 & Color(a) = red & "load" = 1 & Age != _ -> H')
    values = {"Bird": False, "fee (USD)": 2.5, "Color(a)": "red", "load": 1, "Age": float("nan")}
    assert kb.infer(given=row(values))["H"].lower == 1
    with pytest.raises(ruledsl.RuleError, match="the value of Age is not a text"):
        kb.given(row({"Age": [1, 2]}))


@pytest.mark.parametrize("given", [None, "A"])
def test_a_base_saved_elsewhere_still_finds_its_files(write, given):
    write("in/f.csv", "who\nann\n")
    write("in/more.rules", "A -> B")
    kb = ruledsl.load(write("in/kb.rules", 'load F from "f.csv"  # why\ninclude "more.rules"\n'))
    kb.given(given).save("copy.rules")
    copy = ruledsl.load("copy.rules")
    assert (rows(copy), copy.program.belief_rules) == ([("ann",)], kb.program.belief_rules)
