import math
import random
from itertools import product
from pathlib import Path

import pytest

import ruledsl
from ruledsl.belief.ask import value_of_information
from ruledsl.diagnostics import RuleError

BURGLARY = Path(__file__).parents[2] / "examples" / "burglary.rules"

FLU = """\
var Pain: none | mild | bad
-0.1-> Flu
Fever & Cough -0.95-> Flu
Pain = bad -0.6-> Flu
Temp >= 39 -0.55-> Flu
Tall -0.9-> Basketball
"""


def consult(consultation, **answers):
    """The variables that were asked about, and the last consultation."""
    asked = []
    while consultation.question:
        asked.append(str(consultation.question.atom))
        consultation = consultation.answer(answers.get(asked[-1], "unknown"))
    return asked, consultation


def test_a_question_that_an_answer_made_irrelevant_is_not_asked():
    kb = ruledsl.load(BURGLARY)
    asked, last = consult(kb.ask("Burglary", threshold=0.2), Alarm="yes", Earthquake="no")
    assert asked == ["Alarm", "Earthquake"]
    assert last.result().decision == "Burglary"
    assert last.result().lower == pytest.approx(0.484786, abs=1e-6)
    asked, _ = consult(ruledsl.parse(FLU).ask("Flu"), Fever="no")
    assert asked[0] == "Fever"
    assert sorted(asked) == ["Fever", "Pain", "Temp"]


def test_it_goes_on_where_only_several_answers_together_could_change_the_decision():
    calls = ruledsl.load(BURGLARY).ask("Alarm", only=["JohnCalls", "MaryCalls"])
    assert "would change with" in str(calls.why())
    asked, last = consult(calls, JohnCalls="y", MaryCalls="y")
    assert (asked, last.result().decision) == (["MaryCalls", "JohnCalls"], "Alarm")
    assert consult(calls, MaryCalls="n")[0] == ["MaryCalls"]


def test_it_asks_nothing_where_no_answers_could_change_the_decision():
    consultation = ruledsl.load(BURGLARY).ask("Burglary")
    assert consultation.question is None
    assert "would stay within [6.012e-05, 0.4848]" in str(consultation.result())


def naive_bayes(rng, count):
    chances = [(rng.randint(5, 95) / 100, rng.randint(5, 95) / 100) for _ in range(count)]
    rules = (f"D -{a}-> S{i}\n~D -{b}-> S{i}\n" for i, (a, b) in enumerate(chances))
    return ruledsl.parse("-0.3-> D\n" + "".join(rules)), chances


@pytest.mark.parametrize("exhaustive", [20_000, 0])
@pytest.mark.parametrize("seed", range(4))
def test_each_question_tells_most_and_it_stops_just_when_it_may(seed, exhaustive, monkeypatch):
    monkeypatch.setattr(value_of_information, "MAX_ENUMERATED", exhaustive)
    rng = random.Random(seed)
    kb, chances = naive_bayes(rng, 6)
    consultation, odds, left = kb.ask("D"), 0.3 / 0.7, dict(enumerate(chances))

    def information(a, b):
        p = odds / (1 + odds)
        joint = [(p, a, p * a + (1 - p) * b), (1 - p, b, p * a + (1 - p) * b)]
        return sum(
            w * (x * math.log(x / s) + (1 - x) * math.log((1 - x) / (1 - s))) for w, x, s in joint
        )

    def open_still():
        ratios = product(*((a / b, (1 - a) / (1 - b)) for a, b in left.values()))
        return any((odds * math.prod(own) > 1) != (odds > 1) for own in ratios)

    while consultation.question:
        assert open_still()
        best = max(left, key=lambda i: information(*left[i]))
        assert str(consultation.question.atom) == f"S{best}"
        (a, b), yes = left.pop(best), rng.random() < 0.5
        odds *= a / b if yes else (1 - a) / (1 - b)
        consultation = consultation.answer("yes" if yes else "no")
    assert not open_still()
    assert consultation.result().lower == pytest.approx(max(odds, 1) / (1 + odds))


@pytest.mark.parametrize(
    ("variable", "reply", "fact"),
    [
        ("Fever", "Y", "Fever"),
        ("Fever", "false", "~Fever"),
        ("Fever", "0.7", "0.7: Fever"),
        ("Fever", "70%", "0.7: Fever"),
        ("Fever", "0.7: no", "0.7: ~Fever"),
        ("Fever", "0.7: Fever", "0.7: Fever"),
        ("Fever", "Pain = mild", "Pain = mild"),
        ("Pain", "Bad", "Pain = bad"),
        ("Pain", "0.6: bad | 0.3: mild", "0.6: Pain = bad | 0.3: Pain = mild"),
        ("Temp", "39.5", "Temp = 39.5"),
        ("Temp", "1", "Temp = 1"),
    ],
)
def test_replies(variable, reply, fact):
    consultation = ruledsl.parse(FLU).ask("Flu", "Cough", only=variable)
    assert list(map(str, consultation.answer(reply).facts)) == [fact]


@pytest.mark.parametrize(
    ("variable", "reply", "words"),
    [
        ("Fever", "maybe", "give yes, no, a probability"),
        ("Fever", "1.5", "no answer about Fever"),
        ("Pain", "mildd", "did you mean mild?"),
        ("Pain", "0.7", "such as 0.7: none"),
        ("Pain", "0.7: bad | 0.7: mild", "1.4"),
        ("Temp", "hot", "give a number"),
    ],
)
def test_a_reply_that_makes_no_sense_is_refused(variable, reply, words):
    consultation = ruledsl.parse(FLU).ask("Flu", "Cough", only=variable)
    with pytest.raises(RuleError, match=words):
        consultation.answer(reply)
    assert str(consultation.question.atom) == variable


def test_why_shows_each_kind_of_answer():
    why = str(ruledsl.parse(FLU, "k").ask("Flu", only="Temp").why())
    assert "if Temp < 39: Flu is 0.1\n" in why
    assert "if Temp >= 39: Flu is 0.55, which changes the decision" in why
    assert "Temp >= 39 -0.55-> Flu  (k:5)" in why


def test_an_impossible_answer_is_refused():
    kb = ruledsl.parse("-0.5-> D\nD -> A\n~D -> ~A\nD -> C\n~D -0.5-> C")
    with pytest.raises(RuleError, match="probability 0"):
        kb.ask("D").answer("A & ~C")


def test_first_order_rules_ask_about_the_goals_own_objects():
    text = """\
forall x. -0.1-> Smokes(x)
forall x y. Friend(x, y) & Smokes(y) -0.8-> Smokes(x)
forall x. Stressed(x) -0.6-> Smokes(x)
Friend(ann, bob) & Friend(cat, dev)
"""
    asked, _ = consult(ruledsl.parse(text).ask("Smokes(ann)", method="ml"))
    assert sorted(asked) == ["Smokes(bob)", "Stressed(ann)", "Stressed(bob)"]


def test_it_asks_for_what_a_definition_reads():
    kb = ruledsl.parse("define Old := Age >= 60\n-0.1-> Risk\nOld -0.7-> Risk")
    asked, last = consult(kb.ask("Risk"), Age="70")
    assert (asked, last.result().decision) == (["Age"], "Risk")


def test_a_goal_with_several_values():
    text = "var Pet: cat | dog | fish\nBarks -0.9-> Pet = dog\nSwims -0.8-> Pet = fish"
    asked, last = consult(ruledsl.parse(text).ask("Pet"), Barks="no", Swims="yes")
    assert (asked, last.result().decision) == (["Barks", "Swims"], "Pet = fish")


def test_a_symptom_with_an_open_row_may_still_change_the_decision():
    result = str(ruledsl.parse("-0.1-> D\nD -0.9-> S").ask("D").result())
    assert "it would change with S" in result


@pytest.mark.parametrize("rate", ["0.1: Flu", "-0.1-> Flu"])
def test_the_goal_may_be_a_prior(rate):
    kb = ruledsl.parse(f"{rate}\nFlu -0.95-> Fever\n~Flu -0.05-> Fever")
    asked, last = consult(kb.ask("Flu"), Fever="yes")
    assert (asked, last.result().decision) == (["Fever"], "Flu")
    assert last.result().lower == pytest.approx(0.095 / 0.14)


def test_a_goal_that_no_rule_concludes():
    with pytest.raises(RuleError, match="no belief rule concludes Fever"):
        ruledsl.parse(FLU).ask("Fever")


def test_the_dialogue(run):
    done = run("ask", BURGLARY, "Burglary", "--threshold", "0.2", input="why\nperhaps\nyes\nno\n")
    assert done.exit_code == 0
    assert done.stdout.startswith("Alarm? [yes, no] why\nAlarm tells most about Burglary")
    assert "Earthquake? [yes, no] no\nDecision: Burglary, at 0.4848\n" in done.stdout
    assert "no answer about Alarm" in done.stderr


@pytest.mark.parametrize("typed", ["", "stop\n"])
def test_a_dialogue_that_ends_early_says_that_the_decision_is_open(run, typed):
    done = run("ask", BURGLARY, "Alarm", input=typed)
    assert done.exit_code == 0
    assert "It is still open" in done.stdout


def test_what_a_certain_rule_has_settled_is_not_asked():
    text = "Temp >= 38 -> Fever\nTemp < 38 -> ~Fever\nFever & Fast -0.7-> Sepsis\n-0.02-> Sepsis"
    kb = ruledsl.parse(text)
    assert kb.ask("Sepsis", "Temp = 37").question is None
    assert consult(kb.ask("Sepsis", "Temp = 39"))[0] == ["Fast"]


def test_an_observable_line_limits_the_questions_and_words_them():
    kb = ruledsl.parse(
        "-0.3-> D\nD -0.9-> S\n~D -0.1-> S\nD -0.99-> Lab\n~D -0.01-> Lab\n"
        "forall x. D & Pump(x) -0.8-> Hot(x)\nforall x: Pump. -0.1-> Hot(x)\nPump(p1)\n"
        'observable S "Does it rattle?", Hot "Is this pump hot?"'
    )
    first = kb.ask("D")
    assert str(first.question) == "Does it rattle? [yes, no]"
    assert str(first.answer("unknown").question) == "Is this pump hot? (p1) [yes, no]"
    assert consult(first)[0] == ["S", "Hot(p1)"]


def test_advice_is_not_asked_about_unless_it_is_named():
    kb = ruledsl.parse(
        "-0.3-> Flu\nFlu -> Fever\n~Flu -0.1-> Fever\n"
        "Flu -> Rest\n-0-> Rest\nRest -> Home\n-0-> Home"
    )
    assert consult(kb.ask("Flu"))[0] == ["Fever"]
    assert consult(kb.ask("Flu", only="Rest"))[0] == ["Rest"]


def test_an_open_row_elsewhere_does_not_hide_a_test():
    kb = ruledsl.parse(
        "-0.2-> Winter\nWinter -0.02-> Flu\n~Winter -0.01-> Flu\n"
        "Flu -0.99-> Test\n~Flu -0.001-> Test\nFlu -0.8-> Fever"
    )
    assert str(kb.ask("Flu").question.atom) == "Test"


@pytest.mark.parametrize("way", ["causes", "likeliest"])
def test_many_diseases_get_questions_about_the_goals_symptoms(way):
    rng = random.Random(0)
    lines = [f"-0.02-> D{d}" for d in range(60)]
    for s in range(50):
        lines += f"combine S{s}: {way}", f"-0.01-> S{s}"
        causes = [*rng.sample(range(1, 60), 4), *[0] * (s % 10 == 3)]
        lines += (f"D{d} -0.7-> S{s}" for d in causes)
    first = ruledsl.parse("\n".join(lines)).ask("D0")
    assert first.question.atom.name in {"S3", "S13", "S23", "S33", "S43"}
    assert "would change with S" in str(first.result())


def test_a_large_network_stops_without_claiming_what_it_did_not_check():
    signs = "".join(f"D -0.501-> S{k}\n~D -0.5-> S{k}\n" for k in range(60))
    consultation = ruledsl.parse(f"-0.1-> D\n{signs}").ask("D")
    assert consultation.question is None
    assert "too many to try all" in str(consultation.result())


def test_many_clues_start_with_the_strongest():
    clues = "".join(f"C{k} -{0.1 + k / 250:.3f}-> G\n" for k in range(200))
    assert (
        ruledsl.parse(f"combine G: evidence\n-0.1-> G\n{clues}").ask("G").question.atom.name
        == "C199"
    )


@pytest.mark.parametrize(
    ("text", "answers"),
    [
        ("Debt / Revenue > 0.8 -0.7-> Risk", {"Debt": "9", "Revenue": "10"}),
        ("define R := Debt / Revenue\nR > 0.8 -0.7-> Risk", {"Debt": "9", "Revenue": "10"}),
        ("Paid > 2025-01-01 -0.7-> Risk", {"Paid": "2025-03-01"}),
        ("Risk -0.9-> Level > 14\n~Risk -0.01-> Level > 14", {"Level": "20"}),
    ],
)
def test_it_asks_for_numbers_and_dates(text, answers):
    first = ruledsl.parse(f"-0.1-> Risk\n{text}").ask("Risk")
    assert "a number" in str(first.question) and "Risk" in str(first.why())
    asked, last = consult(first, **answers)
    assert (asked, last.result().decision) == (list(answers), "Risk")


@pytest.mark.parametrize("prior", ["0.3: Flu\nFlu -> Ill", "0.3: Flu & Ill | 0.7: ~Flu & ~Ill"])
def test_a_sign_of_an_uncertain_fact_is_asked_about(prior):
    rules = "-0-> Ill\n" * ("->" in prior) + "Flu -0.9-> Fever\n~Flu -0.1-> Fever\n"
    kb = ruledsl.parse(f"{prior}\n{rules}Ill -0.9-> Absent\n-0.1-> Absent\nobservable Fever")
    asked, last = consult(kb.ask("Absent"), Fever="yes")
    assert (asked, last.result().decision) == (["Fever"], "Absent")
