"""When rules are answered exactly, on files as people write them."""

import random
from pathlib import Path

import pytest

import ruledsl
from ruledsl.belief.bayes.export import complete_network
from ruledsl.diagnostics import LimitError, RuleError
from ruledsl.limits import Limits

BURGLARY = ruledsl.load(Path(__file__).parents[3] / "examples" / "burglary.rules")
TEST = "-0.01-> Disease\nDisease -0.9-> Symptom\n"
WHOLE = TEST + "~Disease -0.05-> Symptom\n"


def bayes(prior, if_so, if_not):
    return prior * if_so / (prior * if_so + (1 - prior) * if_not)


def exact(text, proposition, given=(), **options):
    belief = ruledsl.parse(text).infer(given, **options)[proposition]
    assert (belief.method, belief.upper, belief.ignores) == ("exact", belief.lower, ())
    return pytest.approx(belief.lower, abs=1e-9)


def refusal(text, given=(), **options):
    with pytest.raises(RuleError) as caught:
        ruledsl.parse(text).infer(given, **options)
    return str(caught.value)


def test_the_burglar_alarm_explains_away():
    calls = ["JohnCalls", "MaryCalls"]
    assert BURGLARY.infer(calls)["Burglary"].lower == pytest.approx(0.284172, abs=1e-6)
    assert BURGLARY.infer([*calls, "Earthquake"])["Burglary"].lower < 0.004


def test_ml_never_uses_bayes_rule_and_auto_does_wherever_the_network_is_complete():
    assert BURGLARY.infer("JohnCalls", method="ml")["Burglary"][1:6] == (
        *(0.001, pytest.approx(0.001), False, ("JohnCalls",), "ml"),
    )
    for given in ("Burglary", "Alarm", "Burglary & Earthquake & Alarm"):
        assert {belief.method for belief in BURGLARY.infer(given)} == {"exact"}


@pytest.mark.parametrize(
    ("text", "given", "expected"),
    [
        (WHOLE, "Symptom", bayes(0.01, 0.9, 0.05)),
        (WHOLE, "~Symptom", bayes(0.01, 0.1, 0.95)),
        (TEST + "-0.05-> Symptom", "Symptom", bayes(0.01, 0.9, 0.05)),
        (WHOLE, "0.8: Symptom", 0.8 * bayes(0.01, 0.9, 0.05) + 0.2 * bayes(0.01, 0.1, 0.95)),
        # A given root needs no base rate, and no rules for the values that it does not have.
        (WHOLE + "Smoker -0.1-> Disease", "Smoker & Symptom", bayes(0.1, 0.9, 0.05)),
        (WHOLE + "Age >= 60 -0.2-> Disease", "Age = 70 & Symptom", bayes(0.2, 0.9, 0.05)),
        (WHOLE + "Age >= 60 -0.2-> Disease", "Age = 30 & Symptom", bayes(0.01, 0.9, 0.05)),
        (
            WHOLE + "define Old := Age >= 60\nOld -0.2-> Disease",
            "Age = 70 & Symptom",
            bayes(0.2, 0.9, 0.05),
        ),
        (
            WHOLE + "Smoker -0.1-> Disease",
            ["0.3: Smoker", "Symptom"],
            bayes(0.3 * 0.1 + 0.7 * 0.01, 0.9, 0.05),
        ),
        (
            WHOLE + "var Job: miner | cook | clerk\nJob = miner -0.1-> Disease",
            ["0.3: Job = miner", "Symptom"],
            bayes(0.3 * 0.1 + 0.7 * 0.01, 0.9, 0.05),
        ),
        (
            WHOLE + "A & B -0.1-> Disease",
            ["0.3: A & B | 0.7: ~A & B", "Symptom"],
            bayes(0.3 * 0.1 + 0.7 * 0.01, 0.9, 0.05),
        ),
        # With no var line, the unnamed values take what is left.
        (
            "-0.01-> Disease\nDisease -0.9-> Test = pos\n~Disease -0.05-> Test = pos",
            "Test != pos",
            bayes(0.01, 0.1, 0.95),
        ),
    ],
)
def test_a_disease_from_its_symptom(text, given, expected):
    assert exact(text, "Disease", given) == expected


def test_named_values_that_sum_to_one_need_no_var_line():
    text = "-0.3-> T = 39\n-0.7-> T = 37\nT > 38 -0.9-> Sweat\nT <= 38 -0.2-> Sweat"
    assert exact(text, "T = 39", "Sweat") == bayes(0.3, 0.9, 0.2)


def test_a_fact_on_two_effects_with_probability_left_over():
    text = "-0.5-> D\nD -0.9-> A\n~D -0.2-> A\nD -0.8-> B\n~D -0.5-> B"
    expected = 0.6 * bayes(0.5, 0.72, 0.1) + 0.4 * bayes(0.5, 0.28, 0.9)
    assert exact(text, "D", "0.6: A & B") == expected


def test_an_open_row_gives_an_interval_and_one_warning():
    beliefs = ruledsl.parse(TEST).infer("Symptom")
    assert beliefs["Disease"][1:6] == (pytest.approx(bayes(0.01, 0.9, 1)), 1, False, (), "exact")
    for message in (str(*beliefs.warnings), refusal(TEST, "Symptom", method="exact")):
        for words in ("<text>:2:1", "where ~Disease", " -?-> Symptom", "combine Symptom: causes"):
            assert words in message


@pytest.mark.parametrize(
    ("text", "given", "words"),
    [
        (WHOLE + "-0.5-> Cold\nCold -0.01-> Symptom\n", "Symptom", "combine Symptom: evidence"),
        ("Disease -0.9-> Symptom\n~Disease -0.1-> Symptom", "Symptom", "Disease has no base rate"),
        ("forall x. Flu(x) -0.9-> Fever(x)", "Fever(ann)", "Flu(x) has no base rate"),
        (WHOLE + "Symptom -0.5-> Disease", (), "cycle through Disease and Symptom"),
        (WHOLE, "0.6: Symptom | 0.2: ~Symptom", "each value of Symptom"),
        (
            WHOLE + "var J: a | b | c\nJ = a -0.1-> Disease\nJ = b -0.2-> Disease",
            ["0.3: J = a", "Symptom"],
            "each value of J",
        ),
        ("-0.1-> D\nD -0.9-> T = pos\n~D -0.1-> T = pos", "T = neg", "var T: pos | neg"),
    ],
)
def test_what_is_missing(text, given, words):
    assert words in refusal(text, given, method="exact")


def test_an_incomplete_part_does_not_spoil_another():
    beliefs = ruledsl.parse(WHOLE + "-0.5-> Rain\nRain -0.9-> Wet").infer("Symptom & Wet")
    assert beliefs["Disease"][1:3] == pytest.approx([bayes(0.01, 0.9, 0.05)] * 2)
    assert beliefs["Rain"][1:3] == pytest.approx([bayes(0.5, 0.9, 1), 1])


def test_an_uncertain_fact_on_a_root_is_a_prior_and_is_listed_once_evidence_reaches_it():
    kb = ruledsl.parse("0.01: Burglary\n-0.5-> Burglary\n-0.01-> Alarm\nBurglary -0.9-> Alarm")
    assert "Burglary" not in kb.infer()
    assert kb.infer("Alarm").get("Burglary").lower == pytest.approx(bayes(0.01, 0.9, 0.01))


def test_uncertain_evidence_gets_a_warning_in_a_file_only():
    assert "-0.8-> Symptom" in str(*ruledsl.parse(WHOLE + "0.8: Symptom").infer().warnings)
    assert not ruledsl.parse(WHOLE).infer("0.8: Symptom").warnings


def test_evidence_with_probability_unassigned_gives_an_interval():
    if_so, if_not = bayes(0.01, 0.9, 0.05), bayes(0.01, 0.1, 0.95)
    belief = ruledsl.parse(WHOLE).infer("0.6: Symptom | 0.2: ~Symptom")["Disease"]
    assert belief[1:3] == pytest.approx([p * if_so + (1 - p) * if_not for p in (0.6, 0.8)])


def test_evidence_of_probability_0_is_named_without_the_rest():
    text = WHOLE + "Disease -> A\n~Disease -> ~A\nDisease -> B\n~Disease -0.5-> B"
    assert "the evidence A and ~B has probability 0" in refusal(text, ["Symptom", "A", "~B"])
    assert "0.6: A and 0.3: B cannot hold" in refusal(text, ["Symptom", "0.6: A", "0.3: B"])


def test_an_impossible_row_is_located(run, write):
    rules = write("k.rules", "-0.5-> D\nD -> A\n~D -> ~A\nD -> B\n~D -0.5-> B\n")
    table = write("t.csv", "A,B\nyes,yes\nno,\nyes,no\n")
    done = run("infer", rules, "--data", table, "--query", "D")
    assert done.exit_code == 1
    assert done.stderr.startswith("t.csv:4:1: error[impossible-evidence]: the evidence A and ~B")


def test_past_the_limit_evidence_is_sampled_and_the_rest_left_to_ml():
    kb = ruledsl.parse(WHOLE, limits=Limits(cells=3))
    with pytest.raises(LimitError, match="--limit cells="):
        kb.infer("Symptom", method="exact")
    belief = kb.infer("Symptom", samples=50_000)["Disease"]
    assert belief.method == "sampled"
    assert belief.lower < bayes(0.01, 0.9, 0.05) < belief.upper
    assert kb.infer()["Symptom"].method == "ml"
    with pytest.raises(LimitError, match=r"(?s)-\?-> Symptom.*--method ml.*--limit cells="):
        ruledsl.parse(TEST, limits=Limits(cells=3)).infer("Symptom")


def test_rows_need_only_the_rules_that_their_cells_call_for():
    text = WHOLE + "-0.5-> Smoker\nSmoker & Disease -0.7-> Cough\nSmoker & ~Disease -0.1-> Cough\n"
    text += "Age >= 60 -0.2-> Disease"
    table = {"Smoker": ["yes", "yes", ""], "Age": ["70", "", "70"], "Cough": ["yes"] * 3}
    found = ruledsl.parse(text).infer(data=table, query="Disease = true")
    expected = [bayes(0.2, 0.7, 0.1), bayes(0.01, 0.7, 0.1)]
    assert found["Disease=true"][:2] == pytest.approx(expected)
    assert "~Smoker" in str(*found.warnings)


CLINIC = """
forall p. -0.1-> Flu(p)
forall p. Old(p) -0.3-> Flu(p)
forall p. -0.05-> Fever(p)
forall p. Flu(p) -0.9-> Fever(p)
forall p. -0.2-> Cough(p)
forall p. Flu(p) -0.6-> Cough(p)
"""


def patients(count):
    rng = random.Random(0)
    forms = ["{}(p{})", "~{}(p{})", "0.7: {}(p{})", "0.2: {}(p{})", ""]
    names = ("Old", "Fever", "Cough")
    return [fact for p in range(count) for n in names if (fact := rng.choice(forms).format(n, p))]


def test_first_order_rules():
    assert exact(CLINIC, "Flu(ann)", "Old(ann) & Fever(ann) & Fever(bob)") == bayes(0.3, 0.9, 0.05)
    assert exact(CLINIC, "Flu(bob)", "Old(ann) & Fever(ann) & Fever(bob)") == bayes(0.1, 0.9, 0.05)


def test_patients_together_are_answered_as_each_alone():
    facts, kb = patients(30), ruledsl.parse(CLINIC)
    together = kb.infer(facts)
    for patient in {fact.partition("(")[2][:-1] for fact in facts}:
        for belief in kb.infer([fact for fact in facts if f"({patient})" in fact]):
            assert together[belief.proposition][1:3] == pytest.approx(belief[1:3], abs=1e-9)


def test_the_complete_network_leaves_evidence_out():
    kb = ruledsl.parse(WHOLE + "Smoker -0.1-> Disease\n0.3: Smoker\nSymptom")
    smoker, disease, symptom = complete_network(kb.program).variables
    assert (str(disease.atom), disease.values, disease.parents) == (
        "Disease",
        ("true", "false"),
        (0,),
    )
    assert list(smoker.table) == pytest.approx([0.3, 0.7])
    assert list(disease.table.ravel()) == pytest.approx([0.1, 0.9, 0.01, 0.99])
    assert list(symptom.table.ravel()) == pytest.approx([0.9, 0.1, 0.05, 0.95])
    with pytest.raises(RuleError, match="~Disease"):
        complete_network(ruledsl.parse(TEST).program)


def test_the_complete_network_keeps_rows_that_cannot_happen():
    text = "var A: x | y | z\n-0.5-> A = x\n-0.5-> A = y\n-0.1-> B\nA = z -0.9-> B"
    _, b = complete_network(ruledsl.parse(text).program).variables
    assert list(b.table[:, 0]) == pytest.approx([0.1, 0.1, 0.9])


@pytest.mark.parametrize("query", [(), "Disease"])
@pytest.mark.parametrize("further", ["", "Germ -0.5-> Disease"])
def test_a_missing_base_rate_above_evidence_is_asked_for(query, further):
    kb = ruledsl.parse(WHOLE.replace("-0.01-> Disease", further))
    missing = "Germ" if further else "Disease"
    assert f"{missing} has no base rate" in str(*kb.infer("Symptom", query).warnings)
