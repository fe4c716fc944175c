import json

import pytest

import ruledsl
from ruledsl.data.spellings import clusters
from ruledsl.files.tables import read_dataset, read_table
from ruledsl.files.traces import read_trace

WIDE = "\uff43\uff41\uff53\uff48"
SPELLINGS = {
    "Cash Box": "letter case",
    "cash box.": "a final period",
    "cash\u00a0box": "spacing",
    "cash  box": "spacing",
    f"{WIDE} box": "the form of their characters",
    "\u200bcash box": "the form of their characters",
}


def test_clusters():
    assert clusters(["a", "B", "c\0", "b", "A.", "\uff41", "c"]) == [[0, 4, 5], [1, 3]]
    assert clusters(["ab", "cd"]) == clusters([]) == []


@pytest.mark.parametrize("odd", SPELLINGS)
def test_a_learner_reads_the_commonest_spelling(odd):
    table = read_table({"Way": [odd, "cash box", "card", "cash box"]})
    assert (table.columns[0].values, list(table.columns[0].codes)) == (
        ("card", "cash box"),
        [1, 1, 0, 1],
    )
    assert [note.hint for note in table.warnings] == [f"they differ only in {SPELLINGS[odd]}"]


@pytest.mark.parametrize("odd", SPELLINGS)
def test_rules_read_their_own_spelling_whatever_the_other_rows_hold(odd):
    decided = ruledsl.parse('Way = "cash box" -> Hit').infer(data={"Way": [odd]}, query="Hit")
    assert decided["Hit.decision"] == [True]
    assert [note.code for note in decided.warnings] == ["letter-case"]


def test_a_cell_is_read_as_the_object_that_it_spells():
    kb = ruledsl.parse("Capital(paris)\nforall c. City = c & Capital(c) -> Hit")
    assert kb.infer(data={"City": ["PARIS", "lyon"]}, query="Hit")["Hit.decision"] == [True, None]


def test_spellings_are_merged_among_many_texts_and_across_parts(write, tmp_path):
    write("1.csv", "City\n" + "".join(f"town {n}\n" for n in range(1500)) * 2)
    write("2.csv", "City\nTOWN 7\n")
    data = read_dataset(tmp_path)
    [column], [counts] = data.header.columns, data.counts
    assert column.values == read_table(tmp_path).columns[0].values
    assert (len(column.values), counts[column.values.index("town 7")]) == (1500, 3)
    assert column.values[list(data.parts.map(lambda p: p.columns[0].codes))[1][0]] == "town 7"


@pytest.mark.parametrize(
    "table", [{"user_id": ["bob", "Bob"]}, {"token": ["abc", "ABC", "aBd", "Abd", "xYz", "XyZ"]}]
)
def test_identifiers_keep_their_spelling_with_a_warning(table):
    read = read_table(table)
    assert sorted(read.columns[0].values) == sorted(*table.values())
    assert [note.code for note in read.warnings] == ["spellings"]


@pytest.mark.parametrize(
    ("name", "codes"), [("Day", ["date-serial"]), ("paid_on", ["date-serial"]), ("Pay", [])]
)
def test_serial_dates_are_named(name, codes):
    assert [note.code for note in read_table({name: [45658, 45870.5]}).warnings] == codes


def log(write, *steps):
    lines = ({"state": state, "action": action, "next": []} for state, action in steps)
    return read_trace(write("t.jsonl", "".join(json.dumps(line) + "\n" for line in lines)))


@pytest.mark.parametrize("odd", ["GO", "Go", "\uff47\uff4f"])
def test_a_log_has_one_spelling_of_each_action(write, odd):
    trace = log(write, ([], f"{odd}(a)"), ([], "go(a)"), ([], "go(b)"))
    assert [str(trace.actions[n]) for n in trace.taken] == ["go(a)", "go(a)", "go(b)"]
    assert [note.code for note in trace.warnings] == ["letter-case"]


@pytest.mark.parametrize(
    "steps",
    [
        [([], "r"), ([], "R")],
        [(["Lit"], "go"), (["lit"], "go")],
        [(["At = hall"], "go"), (["At = Hall"], "go")],
        [(["On(box)"], "go"), (["On(BOX)"], "go")],
    ],
)
def test_other_pairs_in_a_log_get_a_warning(write, steps):
    assert [note.code for note in log(write, *steps).warnings] == ["spellings"]


@pytest.mark.parametrize(
    ("rules", "cells"),
    [
        ('load Pay from "t.csv" by id\nforall p. Way(p) = card -> Hit(p)', ["cash", "Cash"]),
        ('load Pay from "t.csv" by id\nforall p. Way(p) = cash -> Hit(p)', ["card", "Cash"]),
        ('load Pay from "t.csv"\nforall p w. Pay(p, w) -> Hit(w)', ["cash", "Cash"]),
    ],
)
def test_two_spellings_in_a_loaded_table_are_reported(write, rules, cells):
    write("t.csv", "id,Way\np1,{}\np2,{}\n".format(*cells))
    kb = ruledsl.load(write("k.rules", rules))
    [caution] = kb.cautions()
    assert "Cash" in caution.message and "differ only in letter case" in caution.message
    [finding] = (one for one in kb.lint() if one.code == "similar-name")
    assert "Cash" not in finding.message
