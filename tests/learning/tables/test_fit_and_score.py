"""`fit`, `score` and `learn --cv` on tables."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ruledsl
from ruledsl.learning.tables.validation import stratified_folds

VOTES = Path(__file__).parents[3] / "examples" / "votes.csv"


def table(header, *groups):
    """Each group is a row's cells, and how many such rows there are."""
    rows = [cells.split(",") for cells, count in groups for _ in range(count)]
    return dict(zip(header.split(","), zip(*rows, strict=True), strict=True))


def probabilities(kb):
    return [rule.probability for rule in kb.program.belief_rules]


BIRDS = """\
# Birds.
Bird   -0.5-> Flies   # most do

Bird &
    Penguin -> ~Flies
"""
SIGHTINGS = table(
    "Bird,Penguin,Flies",
    ("yes,no,yes", 45),
    ("yes,no,no", 5),
    ("yes,yes,no", 19),
    ("yes,yes,yes", 1),
    ("no,no,no", 30),
    ("yes,no,?", 7),
)


def test_fit_keeps_the_layout_and_leaves_exceptions_out_of_the_general_rule():
    fitted = ruledsl.parse(BIRDS).fit(SIGHTINGS)
    assert fitted.to_text() == BIRDS.replace("0.5", "0.9").replace("n ->", "n -0.95->")
    assert not fitted.warnings


def test_fit_of_several_values_sums_to_one():
    text = "var C: r | g | b\n" + "".join(f"T > 3 -0.1-> C = {value}\n" for value in "rgb")
    fitted = ruledsl.parse(text).fit(
        table("T,C", ("4,r", 10), ("5,g", 10), ("9,b", 10), ("1,r", 50))
    )
    assert probabilities(fitted) == pytest.approx([1 / 3] * 3, abs=1e-4)
    assert sum(probabilities(fitted)) == pytest.approx(1, abs=1e-12)


def test_fitted_values_that_share_all_the_rows_leave_nothing_over():
    values, counts = "abcdefg", (2, 2, 2, 2, 2, 2, 2)
    text = "".join(f"-0.1-> C = {value}\n" for value in values)
    for extra in range(5):
        rows = table("C", *zip(values, counts, strict=True), ("a", 3 * extra + 7))
        assert sum(probabilities(ruledsl.parse(text).fit(rows))) == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("planted", [(0.4, 0.9, 0.6), (0.5, 0.9, 0.2)], ids=["agreeing", "opposed"])
def test_fit_recovers_rules_that_share_rows(planted):
    text = "-{}-> X\nA -{}-> X\nB -{}-> X\n"
    truth, groups = ruledsl.parse(text.format(*planted)), []
    for a, b in np.ndindex(2, 2):
        belief = truth.infer(["~A" if not a else "A", "~B" if not b else "B"], "X")["X"]
        hits = round(500 * (belief.lower + belief.upper))
        groups += [(f"{a},{b},1", hits), (f"{a},{b},0", 1000 - hits)]
    fitted = ruledsl.parse(text.format(0.5, 0.5, 0.5)).fit(table("A,B,X", *groups))
    assert probabilities(fitted) == pytest.approx(planted, abs=2e-3)


def test_fit_finds_a_safeguard_that_its_frequency_hides():
    """`C` seems to be for X, as it mostly comes with a rule that is."""
    text, groups = (
        "-{}-> X\nA -{}-> X\nB -{}-> X\nC -{}-> X\n",
        [("0,0,0,1", 200), ("0,0,0,0", 800)],
    )
    for cells, hits in (("1,0,0", 900), ("0,1,0", 700), ("1,0,1", 500), ("0,1,1", 400)):
        groups += [(f"{cells},1", hits), (f"{cells},0", 1000 - hits)]
    fitted = ruledsl.parse(text.format(*[0.5] * 4)).fit(table("A,B,C,X", *groups))
    assert probabilities(fitted) == pytest.approx([0.2, 0.9, 0.7, 0.1], abs=2e-3)


def test_fit_raises_the_likelihood_of_learned_rules():
    kb = ruledsl.learn(VOTES, target="Class")
    assert kb.fit(VOTES).score(VOTES).log_loss < kb.score(VOTES).log_loss


def test_fit_reads_definitions_and_hidden_variables():
    text = "define Old := Age >= 60\nOld -0.5-> Frail\nAge < 60 -> Young\nYoung -0.5-> Frail\n"
    rows = table("Age,Frail", ("70,1", 12), ("65,0", 8), ("30,1", 2), ("20,0", 18))
    fitted = ruledsl.parse(text).fit(rows)
    assert probabilities(fitted) == [0.6, 1, 0.1]
    assert [(w.span.line, w.code) for w in fitted.warnings] == [(3, "not-fitted")]


def test_fit_says_what_it_could_not_test():
    text = "A -0.3-> X\nB -0.4-> X\nWet -0.7-> X\n"
    fitted = ruledsl.parse(text).fit(table("A,B,Wett,X", ("1,0,1,1", 3), ("0,0,1,0", 20)))
    assert probabilities(fitted) == [1, 0.4, 0.7]
    assert [w.code for w in fitted.warnings] == [
        "missing-column",
        "few-rows",
        "not-fitted",
        "not-fitted",
    ]


def test_fit_in_place_spares_the_data_and_included_files(run, write):
    write("more.rules", "~A -0.5-> X\n")
    kb = write("kb.rules", 'include "more.rules"\r\nA -0.5-> X\r\n')
    data = write("t.csv", "A,X\n" + "1,1\n" * 3 + "1,0\n0,0\n" + "0,1\n" * 4)
    assert run("fit", kb, data, "-o", data).exit_code == 2
    result = run("fit", kb, data, "-o", kb)
    assert kb.read_bytes() == b'include "more.rules"\r\nA -0.75-> X\r\n'
    assert "more.rules:1:1: warning[not-fitted]" in result.stderr


def test_score_counts():
    kb = ruledsl.parse("A -0.9-> X\nB -0.2-> X\nC -> X\n")
    rows = table(
        "A,B,C,X",
        ("1,0,0,yes", 4),
        ("1,0,0,No", 1),
        ("0,1,0,no", 2),
        ("1,1,0,yes", 1),
        ("0,0,0,yes", 3),
        ("0,0,1,no", 1),
        ("1,0,0,", 5),
    )
    score = kb.score(rows)
    assert (score.rows, score.correct, score.undecided) == (12, 6, 4)
    assert (score.conflicts, score.impossible, score.skipped) == (1, 1, 5)
    likelihood = 0.9**4 * 0.1 * 0.8**2 * 0.55 * 0.5**3
    assert score.log_loss == pytest.approx(-math.log(likelihood) / 11)
    assert score.confusion == {
        ("true", "true"): 4,
        ("false", "true"): 2,
        ("false", "false"): 2,
        ("true", None): 4,
    }
    assert [rule[1:] for rule in score.coverage] == [(1, 6, 5), (2, 3, 1), (3, 1, 0)]


def test_a_class_that_the_rules_lack_is_wrong_and_reported():
    kb = ruledsl.parse("var C: red | blue\nA -0.8-> C = red\n")
    score = kb.score(table("A,C", ("1,red", 3), ("1,redd", 1)))
    assert (score.accuracy, score.impossible) == (0.75, 1)
    assert score.warnings[0].hint == "did you mean red?"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("A -> X\nX -> A\n", {}, "several columns"),
        ("A -> X\n", {"target": "A"}, "no belief rule concludes A"),
        ("A -> X\n", {"target": "x"}, "did you mean X?"),
        ("A -> Y\n", {}, "they conclude Y"),
        ("A -go-> X\n", {}, "--action"),
        ("A -> Empty\n", {}, "unknown in every row"),
    ],
)
def test_score_faults(text, options, message):
    with pytest.raises(ruledsl.RuleError) as caught:
        ruledsl.parse(text).score(table("A,X,Empty", ("1,1,", 2)), **options)
    assert message in str(caught.value)


def test_score_agrees_with_infer(run, tmp_path):
    run("learn", VOTES, "--target", "Class", "--keep-unknown", "-o", tmp_path / "kb.rules")
    rows = run(
        "infer", tmp_path / "kb.rules", "--data", VOTES, "--query", "Class"
    ).stdout.splitlines()[1:]
    right = sum(cells[-4] == cells[-3] for cells in (row.split(",") for row in rows))
    score = json.loads(run("score", tmp_path / "kb.rules", VOTES, "--json").stdout)
    assert score["accuracy"] == right / 435
    assert sum(cell["rows"] for cell in score["confusion"]) == 435


def test_folds_are_stratified():
    classes = np.repeat([0, 1, 2], [50, 30, 20])
    folds = stratified_folds(classes, 10, seed=1)
    assert all(np.bincount(classes[folds == fold]).tolist() == [5, 3, 2] for fold in range(10))


def test_held_out_rows_are_not_learned_from():
    random = np.random.default_rng(0)
    rows = {"key": [f"k{i}" for i in range(80)], "y": random.permutation(80) % 2}
    kb = ruledsl.learn(rows, target="y", top=80, keep="key", cv=4)
    assert kb.held_out.accuracy <= 0.5
    assert kb.score(rows).accuracy == 1


def test_cv_figures_are_comments_in_the_rules_and_shown_beside_a_file(run, tmp_path):
    learn = "learn", VOTES, "--target", "Class", "--cv", 3
    text = run(*learn).stdout
    assert "# Class in 435 rows, held out in 3 folds" in text
    assert ruledsl.parse(text).program.belief_rules
    assert run(*learn, "-o", tmp_path / "kb.rules").stdout.startswith("Class in 435 rows")
    assert json.loads(run(*learn, "--json").stdout)["folds"] == 3


def test_a_table_with_an_action_column_is_learned_fitted_and_scored_as_a_trace(run, write):
    random, lit, lines = np.random.default_rng(0), False, ["Lit,do"]
    for action in random.choice(["on", "off"], 600):
        lines.append(f"{lit},{action}")
        lit = action == "on" and (lit or random.random() < 0.8)
    log = write("log.csv", "\n".join(lines)), "--action", "do"
    assert ruledsl.parse(run("learn", *log).stdout).program.action_rules
    kb = write("kb.rules", "-on,0.5-> Lit  # mostly\n-off-> ~Lit\n")
    fitted = ruledsl.parse(run("fit", kb, *log).stdout)
    assert fitted.program.action_rules[0].outcomes[0].probability == pytest.approx(0.8, abs=0.07)
    assert run("score", kb, *log, "--json").exit_code == 0
    assert run("score", kb, *log, "--target", "Lit").exit_code == 2


def test_fit_does_not_make_a_rule_with_exceptions_certain():
    rows = table("Bird,Penguin,Flies", ("1,0,1", 99), ("1,1,0", 33))
    assert probabilities(ruledsl.parse(BIRDS).fit(rows)) == [0.9975, 1]


def test_fit_into_another_folder_still_finds_its_includes(run, write):
    write("names.rules", "var X: a | b\n")
    write("out/other.txt", "")
    kb = write("kb.rules", 'include "names.rules"\nA -0.5-> X = a\n')
    run("fit", kb, write("t.csv", "A,X\n1,a\n1,a\n1,a\n1,b\n"), "-o", "out/kb.rules")
    assert probabilities(ruledsl.load("out/kb.rules")) == [0.75]


def test_a_table_in_another_letter_case_gives_the_clean_result():
    kb = ruledsl.parse("var City: Paris | Rome\n-0.2-> Buys\nCity = Paris & Age > 40 -0.9-> Buys\n")
    clean = {"City": ["Paris", "Paris", "Rome"] * 9, "Age": [50, 30, 50] * 9, "Buys": [1, 0, 0] * 9}
    typed = {"CITY": ["PARIS", "paris", "Rome"] * 9, "age": clean["Age"], "buys": clean["Buys"]}
    decided = kb.infer(data=typed, query="Buys")
    assert decided["Buys.decision"] == [True, False, False] * 9
    assert decided["CITY"] == typed["CITY"]
    assert [warning.message for warning in decided.warnings] == [
        "the table's column CITY is read as City",
        "the table's column age is read as Age",
        "the table's column buys is read as Buys",
        "column City is read with Paris for PARIS, Paris for paris",
    ]
    assert kb.score(typed).accuracy == 1
    assert kb.fit(typed).to_text() == kb.fit(clean).to_text()
    assert kb.audit(typed).to_json() == kb.audit(clean).to_json()


@pytest.mark.parametrize(
    ("rules", "table", "code"),
    [
        ("Age > 40 -0.9-> Buys", {"AGE": [50], "age": [30]}, "missing-column"),
        ("Gene = aa -0.9-> Buys", {"Gene": ["AA"]}, "unseen-value"),
        ("var Gene: aa | AA\nGene = aa -0.9-> Buys", {"Gene": ["Aa"]}, "unseen-value"),
    ],
)
def test_an_ambiguous_letter_case_is_not_guessed(rules, table, code):
    decided = ruledsl.parse(rules).infer(data=table, query="Buys")
    assert decided["Buys.decision"] == [None]
    assert [warning.code for warning in decided.warnings] == [code]


RISK = "var y: ok | fraud\n-0.02-> y = fraud\nnew -0.3-> y = fraud\nnew & night -0.6-> y = fraud"
CASES = {
    "new": [0, 0, 0, 1, 1, 1, 1],
    "night": [0, 0, 1, 0, 0, 1, 1],
    "y": ["ok", "ok", "ok", "fraud", "ok", "fraud", "ok"],
    "n": [1, 2, 1, 3, 1, 1, 0],
}


def test_score_ranks_the_rarer_class():
    figures = ruledsl.parse(RISK).score(CASES).to_json()
    assert figures["auc"] == pytest.approx(0.8)
    assert figures["average_precision"] == pytest.approx(0.5)
    assert figures["calibration_error"] == pytest.approx((3 * 0.02 + 2 * 0.2 + 2 * 0.1) / 7)


def test_score_with_weights_is_that_of_the_repeated_rows():
    kb, table = ruledsl.parse(RISK), pd.DataFrame(CASES)
    weighted, plain = kb.score(table, weight="n"), kb.score(table.loc[table.index.repeat(table.n)])
    assert weighted.coverage == plain.coverage
    assert weighted.to_frame().iloc[0, 1:].tolist() == pytest.approx(
        plain.to_frame().iloc[0, 1:].tolist()
    )


@pytest.mark.parametrize(
    ("query", "threshold"), [("y", 0.3), ("y", "fraud=0.3"), ("y = ok", 0.71), ("y", "ok=0.71")]
)
def test_a_threshold_decides_the_rare_class(query, threshold):
    decided = ruledsl.parse(RISK).infer(data=CASES, query=query, threshold=threshold)
    assert decided["y.decision"] == ["ok"] * 3 + ["fraud"] * 4


def test_a_threshold_is_for_a_scorecard_s_class_and_asks_which_of_many():
    card = ruledsl.parse("var y: ok | bad\ncombine y: evidence\n-0.7-> y = bad\nA -0.1-> y = bad")
    assert card.infer(data={"A": [1]}, query="y", threshold=0.05)["y.decision"] == ["bad"]
    with pytest.raises(ruledsl.RuleError, match="which value"):
        ruledsl.parse("var y: a | b | c\n-0.8-> y = a").infer(
            data={"A": [1]}, query="y", threshold=0.1
        )


def test_a_threshold_decides_nothing_from_ignorance():
    decided = ruledsl.parse("A -0.3-> B").infer(data={"A": [1, 0]}, query="B", threshold=0.2)
    assert decided["B.decision"] == [True, None]


def test_the_command_scores_at_a_threshold_and_plots(run, write):
    write("risk.rules", RISK)
    write("cases.csv", pd.DataFrame(CASES).to_csv(index=False))
    result = run("score", "risk.rules", "cases.csv", "--threshold", 0.25, "--plot", "curves.svg")
    assert "fraud from 0.25: precision 50.00%, recall 100.00%" in result.stdout
    assert "fraud: AUC 0.800" in Path("curves.svg").read_text()
    assert run("score", "risk.rules", "cases.csv", "--plot", "risk.rules").exit_code == 2
    assert (
        "did you mean fraud"
        in run("score", "risk.rules", "cases.csv", "--threshold", "frad=.2").stderr
    )


def test_evidence_with_base_rates_leaves_the_decision_to_the_estimate():
    """As in a learned file, where the rules for Sign leave its other values only bounded."""
    text = "var Sign: a | b | c\n-0.6-> Cause\nCause -0.5-> Sign = a\n"
    rows = table("Cause,Sign", ("0,b", 2), ("1,a", 3))
    based = ruledsl.parse(text + "-> 0.2: Sign = a | 0.4: Sign = b | 0.4: Sign = c\n")
    assert based.score(rows, target="Cause").accuracy == 1
    assert ruledsl.parse(text).score(rows, target="Cause").undecided == 5


def test_score_needs_only_the_rules_that_are_connected_to_its_target():
    text = "0.5: H\nH -0.9-> X\n~H -0.2-> X\nH -0.8-> Y\n~H -0.1-> Y\n"
    rows = table("A,X,Y,Z", ("1,1,1,0", 3), ("1,0,0,0", 2))
    alone, beside = (ruledsl.parse(text + more).score(rows, target="X") for more in ("", "A -> Z"))
    assert (beside.to_json(), beside.warnings) == (alone.to_json(), ())
    assert alone.log_loss == pytest.approx(
        -(3 * math.log(0.74 / 0.9) + 2 * math.log(0.74 / 1.1)) / 5
    )


PRIORS = """\
0.1: Flu  # how common it is
0.5: Season = winter | 0.5: Season = summer
0.3: Hidden
Flu -0.9-> Fever
~Flu -0.05-> Fever
"""
SEASONS = table(
    "Flu,Season,Fever",
    ("yes,winter,yes", 16),
    ("yes,winter,no", 4),
    ("no,winter,yes", 8),
    ("no,winter,no", 47),
    ("no,summer,no", 25),
)


def test_a_prior_on_a_column_is_fitted():
    assert str(ruledsl.parse(PRIORS).fit(SEASONS)).splitlines() == [
        "0.2: Flu  # how common it is",
        "0.75: Season = winter | 0.25: Season = summer",
        "0.3: Hidden",
        "Flu -0.8-> Fever",
        "~Flu -0.1-> Fever",
    ]


def test_a_prior_is_decided_and_scored_as_a_base_rate_is():
    prior, rate = ruledsl.parse(PRIORS), ruledsl.parse(PRIORS.replace("0.1: Flu", "-0.1-> Flu"))
    estimates = prior.infer(data=SEASONS, query="Flu = yes")["Flu=yes"]
    assert estimates[0] == pytest.approx(0.09 / 0.135)
    assert estimates == rate.infer(data=SEASONS, query="Flu = yes")["Flu=yes"]
    scores = [kb.score(SEASONS, target="Flu") for kb in (prior, rate)]
    assert [score.accuracy for score in scores] == [0.88, 0.88]
    assert scores[0].log_loss == pytest.approx(scores[1].log_loss)
