import json
import math

import pytest

import ruledsl
from tests.learning.traces.planting import example, log


def step(state, action, following):
    return {"state": state, "action": action, "next": following}


def probabilities(model):
    return [o.probability for rule in model.program.action_rules for o in rule.outcomes]


def test_fit_keeps_comments_and_layout():
    text = "# Mine.\nP   -a,0.1->  R   # a guess\n\n-b-> 0.1: Q | 0.1: S\n"
    steps = [step(["P"], "a", ["P", "R"])] * 3 + [step(["P"], "a", ["P"])]
    steps += [step([], "b", ["Q"]), step([], "b", ["S"]), step([], "b", ["S"])]
    fitted = ruledsl.parse(text).fit(steps).to_text()
    assert fitted == "# Mine.\nP   -a,0.75->  R   # a guess\n\n-b-> 0.333: Q | 0.667: S\n"


def test_fit_shares_a_change_between_independent_chances():
    steps = [step(["P"], "a", ["P"] + ["R"] * (n < 50)) for n in range(100)]
    steps += [step(["P", "S"], "a", ["P", "S"] + ["R"] * (n < 80)) for n in range(100)]
    fitted = ruledsl.parse("P -a,0.9-> R\nS -a,0-> R").fit(steps)
    assert probabilities(fitted) == [0.5, 0.6]


def test_fit_lowers_a_certain_rule_that_fails():
    fitted = ruledsl.parse("-a-> R").fit([step([], "a", ["R"]), step([], "a", [])])
    assert probabilities(fitted) == [0.5]


def test_fit_does_not_make_a_rule_certain_if_that_would_silence_a_real_change():
    steps = [step([], "a", ["Up"])] * 5 + [step(["Up"], "a", []), step(["Up"], "a", ["Up"])]
    fitted = ruledsl.parse("-a,0.5-> Up\n-*,0.1-> ~Up").fit(steps)
    assert probabilities(fitted) == [0.9999, 0.5]
    assert fitted.score(steps).impossible == 0


def test_fit_warns_of_untried_rules_and_impossible_steps():
    fitted = ruledsl.parse("-a,0.2-> R\nP -a,0.3-> Q").fit([step([], "a", ["R", "Q"])])
    assert probabilities(fitted) == [1, 0.3]
    assert [warning.code for warning in fitted.warnings] == ["untried-rule", "impossible-step"]


def test_fit_follows_a_hidden_item():
    planted = example("car")
    guessed = ruledsl.parse(planted.to_text().replace("repair,0.3", "repair,0.9"))
    fitted = guessed.fit(log(planted, 4000))
    assert probabilities(fitted) == pytest.approx(probabilities(planted), abs=0.08)


def test_score_counts_impossible_steps_apart(run, write):
    steps = [step([], "a", ["R"])] * 3 + [step([], "a", []), step([], "a", ["Q"])]
    rules = write("kb.rules", "-a,0.75-> R\n")
    trace = write("log.jsonl", "".join(json.dumps(own) + "\n" for own in steps))
    scored = json.loads(run("score", rules, trace, "--json").stdout)
    assert (scored["steps"], scored["impossible"]) == (5, 1)
    assert scored["log_likelihood"] == pytest.approx((3 * math.log(0.75) + math.log(0.25)) / 4)
    band = {"lower": 0.7, "upper": 0.8, "count": 5, "predicted": 0.75, "observed": 0.6}
    assert scored["calibration"] == [band]
    assert [miss["line"] for miss in scored["worst"][:2]] == [5, 4]
    assert "Q happened (p=0)" in run("score", rules, trace).stdout


def test_score_follows_lags():
    planted = example("echo")
    steps = log(planted, 300)
    forgetful = ruledsl.parse(planted.to_text().replace("[-2]", ""))
    assert planted.score(steps).impossible == 0 < forgetful.score(steps).impossible


def test_a_score_is_one_row_of_numbers():
    frame = ruledsl.parse("-a-> R").score([step([], "a", ["R"])]).to_frame()
    assert frame.to_dict("records") == [{"steps": 1, "impossible": 0, "log_likelihood": 0}]


def test_a_prediction_knows_what_a_hidden_item_was():
    steps = [step([], "repair", []), step([], "repair", [])]
    first, second = example("car").predict_trace(steps)
    assert (first.before, first.marginals) == ({"StarterWorks": 0.5}, {"StarterWorks": 0.65})
    assert second.before == first.marginals
