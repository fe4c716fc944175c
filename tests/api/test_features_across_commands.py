"""Priors, concluded tests and atoms with arguments mean the same to every command."""

import pytest

import ruledsl

FEVER = "-0.1-> Flu\nFlu -0.9-> Temp > 38\n~Flu -0.1-> Temp > 38\n"
READINGS = {"Flu": ["yes", "no", "yes", "no"], "Temp": [39, 37, 38.5, 39]}
PUMPS = """\
Pump(a) & Pump(b)
forall p: Pump. -0.05-> Worn(p)
forall p. Worn(p) -0.9-> Noisy(p)
forall p. ~Worn(p) -0.1-> Noisy(p)
"""
SMOKER = "0.1: Smoker\nSmoker -0.8-> Cough\n~Smoker -0.1-> Cough\n"


def test_a_concluded_test_may_be_given():
    kb = ruledsl.parse(FEVER)
    assert kb.infer("Temp > 38")["Flu"].lower == pytest.approx(0.5)
    assert kb.infer("Temp <= 38")["Flu"].lower == pytest.approx(0.01 / 0.82)
    assert kb.infer(query="Flu", set="Temp > 38")["Flu"].lower == 0.1
    assert ruledsl.parse(str(kb.given("Temp > 38"))).infer()["Flu"].lower == pytest.approx(0.5)
    with pytest.raises(ruledsl.RuleError, match="can only be in a condition"):
        kb.given("Temp > 39")


@pytest.mark.parametrize("reply", [39, "> 38", "Temp > 38"])
def test_a_concluded_test_may_be_an_answer(reply):
    consultation = ruledsl.parse(FEVER).ask("Flu", threshold=0.3).answer(reply)
    assert consultation.question is None
    assert consultation.result().lower == pytest.approx(0.5)


def test_a_concluded_test_is_read_from_its_measurements_column():
    kb = ruledsl.parse(FEVER)
    assert kb.infer(data=READINGS, query="Temp > 38")["Temp > 38"] == [0.9, 0.1, 0.9, 0.1]
    assert kb.given_row(READINGS, 4, "Temp > 38").infer()["Temp > 38"].lower == 0.1
    assert kb.score(READINGS, target="Temp").accuracy == 0.75
    assert kb.score(READINGS, target="Temp > 38").accuracy == 0.75
    assert "Flu -0.9-> Temp > 38" in str(kb.audit(READINGS))
    assert str(kb.joint(["Temp", "Flu"])).split("  ") == ["Temp <= 38 & ~Flu", "0.81"]


@pytest.mark.parametrize(
    ("text", "given", "hint"),
    [(FEVER, "Temp = high", "this is text"), (PUMPS, "Noisy(A)", "did you mean a")],
)
def test_a_mistyped_fact_gets_a_warning(text, given, hint):
    (warning,) = ruledsl.parse(text).given(given).warnings
    assert hint in warning.hint


def test_a_numeric_query_is_one_proposition():
    kb = ruledsl.parse("-> 0.5: Level = 1 | 0.3: Level = 2 | 0.2: Level = 3\nvar Level: 1..3")
    assert [belief[:3] for belief in kb.infer(query="Level >= 2")] == [("Level >= 2", 0.5, 0.5)]
    sizes = ruledsl.parse("Size(a) = 1 & Size(b) = 5").infer(query="Size(_) > 2")
    assert [belief.proposition for belief in sizes] == ["Size(b) = 5"]


def test_a_column_may_have_arguments():
    kb, table = ruledsl.parse(PUMPS), {"Noisy(a)": ["yes", "no"], "Worn(a)": ["no", "yes"]}
    expected = [kb.infer(one)["Worn(a)"].lower for one in ("Noisy(a)", "~Noisy(a)")]
    assert kb.infer(data=table, query="Worn(a) = true")["Worn(a)=true"] == pytest.approx(expected)
    assert kb.given_row(table, 1, "Worn(a)").infer()["Worn(a)"].lower == expected[0]
    with pytest.raises(ruledsl.RuleError, match="there is no object z"):
        kb.infer(data={"Noisy(z)": ["yes"]}, query="Worn(a)")


def test_a_definition_reads_answers_and_columns_with_arguments():
    kb = ruledsl.parse("object a b\ndefine Any := exists x. P(x)\n-0.1-> G\nAny -0.9-> G")
    assert kb.infer(data={"P(a)": ["yes", "no"]}, query="G = true")["G=true"] == [0.9, 0.1]
    assert str(kb.ask("G").question.atom) == "P(a)"


def test_a_prior_is_asked_about_until_it_is_given():
    kb = ruledsl.parse(SMOKER)
    assert str(kb.ask("Cough").question.atom) == "Smoker"
    assert kb.ask("Cough").answer("yes").result().lower == 0.8
    assert kb.ask("Cough").answer(0.5).question is None
    assert kb.ask("Cough", given="0.5: Smoker").question is None


def test_match_counts_evidence_and_causes():
    assert list(ruledsl.parse(SMOKER).given("Cough").match("Smoker")) == [
        ({}, pytest.approx(0.08 / 0.17))
    ]
    kb = ruledsl.parse("-0.1-> Flu\ncombine Fever: causes\nFlu -0.9-> Fever\n-0.05-> Fever")
    assert list(kb.match("Fever")) == [({}, pytest.approx(1 - 0.95 * 0.91))]


@pytest.mark.parametrize("cell", ["yes", "Y", 1, True])
def test_a_dict_may_spell_a_truth_as_a_cell_does(cell):
    assert ruledsl.parse(SMOKER).infer({"Smoker": cell})["Cough"].lower == 0.8


def test_explain_takes_a_conjunction_and_an_intervention(run, write):
    path = write("k.rules", SMOKER)
    lines = run("explain", path, "Smoker & Cough").stdout.splitlines()
    assert lines[0] == "Smoker & Cough: 0.08"
    assert any("Cough: 0.17" in line for line in lines)
    assert run("explain", path, "Smoker", "--set", "Cough").stdout.startswith("Smoker: 0.1,")
    assert str(ruledsl.parse(SMOKER).explain("Smoker", set="Cough")).startswith("Smoker: 0.1,")


def test_a_table_of_objects_is_data_for_rules_with_arguments(write):
    cells = [(9, "yes")] * 3 + [(9, "no")] + [(1, "yes")] + [(1, "no")] * 9
    rows = (f"t{n},{amount},{fraud}\n" for n, (amount, fraud) in enumerate(cells))
    table = write("tx.csv", "id,amount,Fraud\n" + "".join(rows))
    rules = "forall t: Tx. -0.02-> Fraud(t)\nforall t. amount(t) > 5 -0.2-> Fraud(t)\n"
    kb = ruledsl.load(write("k.rules", 'load Tx from "tx.csv" by id: amount\n' + rules))
    assert [rule.probability for rule in kb.fit(table).program.belief_rules] == [0.1, 0.75]
    assert kb.score(table).relations[0].auc == pytest.approx((0.75 + 0.9) / 2)
    with pytest.raises(ruledsl.RuleError, match="which object each row is"):
        ruledsl.parse("Tx(t0)\n" + rules).fit(table)
