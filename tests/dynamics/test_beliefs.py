"""Beliefs after steps: every interface gives the mean over the states, however many they are."""

import random
import re

import pytest

import ruledsl
from ruledsl.display.parts import Interval, brief
from ruledsl.repl.loop import Script
from ruledsl.repl.loop import run as run_repl
from ruledsl.repl.session import Session

CHANCES = [0.05, 0.2, 0.35, 0.6, 0.75, 0.9]
STEPS = """
var V: u | v | w
V = u
-go-> 0.5: P & Q | 0.2: V = v & P | 0.1: V = w
P -go,0.6-> R
-go,0.3-> R
"""
READ = ["P", "~P", "Q", "~Q", "R", "~R", "V = v", "V != u"]


def belief_rules(rng, complete):
    lines, read = [], list(READ)
    for name in ["H", "S", "T", "G"]:
        way = rng.choice(["causes", "evidence"] + ["likeliest"] * 3 * (not complete))
        lines.append(f"combine {name}: {way}")
        lines += [f"-{rng.choice(CHANCES)}-> {name}"] * (way != "likeliest" or rng.random() < 0.5)
        for _ in range(rng.randint(1, 3)):
            body = " & ".join(rng.sample(read, rng.randint(1, 2)))
            lines.append(f"{body} -{rng.choice(CHANCES)}-> {name}")
        read += [name] * 2
    return "\n".join(dict.fromkeys(lines)) + "\n"


def by_enumeration(rules, state, answers=()):
    """G's ends, with each state weighed by the probability of the answers in it."""
    kb, total, lower, upper = ruledsl.parse("var V: u | v | w\n" + rules), 0, 0, 0
    for chance, text in state.states():
        holding = text.split(" & ")
        facts = [one if one in holding else f"~{one}" for one in "PQR"]
        facts += [one for one in holding if one.startswith("V")]
        for answer in answers:
            chance *= kb.infer(facts, answer.lstrip("~"))[answer].lower
            facts = [*facts, answer] if chance else facts
        belief = kb.infer(facts, "G")["G"]
        total += chance
        lower, upper = lower + chance * belief.lower, upper + chance * belief.upper
    return pytest.approx((lower / total, upper / total), abs=1e-9)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(12))
def test_every_interface_gives_the_mean(seed, run, write, capsys):
    rules = belief_rules(random.Random(seed), complete=False)
    kb, path = ruledsl.parse(STEPS + rules), write("k.rules", STEPS + rules)
    state = kb.start().do("go").see("R").do("go")
    belief = kb.infer(query="G", state=state)["G"]
    assert belief[1:3] == by_enumeration(rules, state)
    shown = "unknown" if belief[1:3] == (0, 1) else brief(Interval(*belief[1:3]))
    headline = rf"(?m)^G: {re.escape(shown)}(,|$)"
    assert re.match(headline, str(kb.explain("G", state=state)))
    assert re.search(headline, str(kb.explain(state=state)))
    steps = "--do", "go", "--see", "R", "--do", "go"
    assert re.match(headline, run("explain", path, "G", *steps).stdout)
    assert re.search(headline, run("ask", path, "G", *steps, input="stop\n").stdout)
    result = kb.ask("G", state=state).result()
    expected = {"G": belief[1:3], "~G": (1 - belief.upper, 1 - belief.lower), None: (0, 1)}
    assert (result.lower, result.upper) == pytest.approx(expected[result.decision])
    script = Script([f":load {path}", ":do go", ":see R", ":do go", ":why G"])
    run_repl(Session(script), script.inputs())
    assert re.search(headline, capsys.readouterr().out)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(6))
def test_an_answer_reweighs_the_states_as_was_foreseen(seed):
    rules = belief_rules(random.Random(seed), complete=True)
    kb = ruledsl.parse(STEPS + rules)
    state = kb.start().do("go").do("go")
    belief = kb.infer(query="G", state=state)["G"]
    consultation = kb.ask("G", state=state, only=["S", "T"], threshold=belief.lower - 1e-6)
    answers = []
    while question := consultation.question:
        answers.append(f"~{question.atom}")
        foreseen = re.search(rf"if {answers[-1]}\b.*: G is ([\d.e-]+)", str(consultation.why()))
        consultation = consultation.answer("no")
        headline = consultation.result().explanation.reasons[0].text
        assert headline.startswith(f"G: {foreseen[1]},")
        result = consultation.result()
        chance = result.lower if result.decision == "G" else 1 - result.lower
        assert (chance, chance) == by_enumeration(rules, state, answers)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("goal", ["P", "V = v"])
def test_the_goal_may_be_in_the_state(seed, goal):
    kb = ruledsl.parse(STEPS + "P -0.8-> S\n~P -0.1-> S\n-0.3-> T\nV = v -0.9-> T\n")
    state, rng = kb.start().do("go").do("go"), random.Random(seed)
    consultation = kb.ask(goal, state=state, only=["S", "T"], threshold=state.chance(goal) - 1e-6)
    while question := consultation.question:
        state = state.see(answer := rng.choice(["", "~"]) + str(question.atom))
        consultation = consultation.answer(answer)
    result, chance = consultation.result(), state.chance(goal)
    assert consultation.facts
    assert result.lower == pytest.approx(chance if result.decision == goal else 1 - chance)
    events = [reason.text.split(":")[0] for reason in result.explanation.reasons[0].children]
    assert events == ["at first", *["after go"] * 2, *(f"seeing {f}" for f in consultation.facts)]


def test_a_sensor_of_what_goes_with_the_goals_cause_is_asked_about():
    kb = ruledsl.parse(
        "-spray-> 0.4: Wet & Soap\n-0.01-> Slip\nWet -0.9-> Slip\n"
        "Soap -0.9-> Foam\n~Soap -0.1-> Foam\nobservable Foam"
    )
    consultation = kb.ask("Slip", do="spray")
    assert str(consultation.question.atom) == "Foam"
    with pytest.raises(ruledsl.RuleError, match="an answer is an observation"):
        consultation.answer("0.7")
    assert consultation.answer("yes").result().lower == pytest.approx(0.9 * 6 / 7 + 0.01 / 7)


def test_an_answer_about_the_state_keeps_the_states_that_fit():
    kb = ruledsl.parse("-spray-> 0.4: Wet & Soap\n-0.01-> Slip\nWet -0.9-> Slip\nobservable Soap")
    consultation = kb.ask("Slip", do="spray").answer("yes")
    assert (consultation.question, consultation.result().lower) == (None, 0.9)


def plant(rules, count=40):
    machines = "".join(f"Machine(m{k})\n" for k in range(count))
    return ruledsl.parse(f"forall m. Machine(m) -run,0.05-> Worn(m)\n{machines}{rules}")


def test_too_many_states_are_the_priors_of_a_network():
    kb = plant("combine Alarm: causes\nforall m. Worn(m) -0.5-> Alarm")
    belief = kb.infer(do="run")["Alarm"]
    assert (belief.lower, belief.method) == (pytest.approx(1 - 0.975**40), "exact")
    assert str(kb.explain("Alarm", do="run")).startswith("Alarm: 0.6368, on average")


def test_too_many_states_are_sampled_where_rows_are_open():
    kb, some = plant("forall m. Worn(m) -0.5-> Alarm"), 1 - 0.95**40
    belief = kb.infer(do="run")["Alarm"]
    assert belief.method == "sampled"
    assert belief.lower < some / 2 < belief.lower + 0.03
    assert belief.upper - 0.03 < 1 - some / 2 < belief.upper
    assert brief(Interval(*belief[1:3])) in str(kb.explain("Alarm", do="run"))
    with pytest.raises(ruledsl.RuleError, match="a single probability"):
        kb.infer(do="run", method="exact")


def test_sampled_states_fit_what_was_seen():
    kb = plant("define Bad := exists m. Worn(m)\nforall m. Worn(m) -0.5-> Alarm\n-0-> Alarm")
    belief = kb.infer(query="Alarm & Worn(m3)", do="run", see="Bad")["Alarm & Worn(m3)"]
    assert belief.upper - 0.02 < belief.lower < 0.025 / (1 - 0.95**40) < belief.upper


HIDDEN = ruledsl.parse("action wait\n-0.1-> Hid\nHid -0.9-> Sign\n~Hid -0.1-> Sign")


def test_before_any_action_a_reading_is_evidence_of_its_causes():
    beliefs = HIDDEN.infer(see="Sign")
    assert (beliefs["Hid"].lower, beliefs.warnings) == (pytest.approx(0.5), ())
    assert str(HIDDEN.explain("Hid", see="Sign")).startswith("Hid: 0.5")


def test_after_an_action_a_reading_tells_only_about_the_state():
    beliefs = HIDDEN.infer(do="wait", see="Sign")
    assert beliefs["Hid"].lower == pytest.approx(0.1)
    assert "give it as a fact" in beliefs.warnings[0].hint


def test_a_measurement_settles_its_test_after_steps():
    kb = ruledsl.parse(
        "-run,0.3-> Worn\nWorn -0.5-> Leak\n-0.1-> Leak\nLeak -0.9-> Temp > 80\n-0.1-> Temp > 80"
    )
    assert kb.infer("Temp = 95", "Leak", do="run")["Leak"].lower == pytest.approx(0.27 + 0.35)
    consultation = kb.ask("Leak", do="run", only="Temp")
    assert "Leak is 0.7174" in str(consultation.why())
    assert consultation.answer("95").result().lower == pytest.approx(0.198 / 0.276)


def test_a_var_line_decides_specificity_whatever_else_is_asked():
    kb = ruledsl.parse(
        "var T: hot | cold\nT = hot\nB\n-go,0.5-> T = cold\n-go-> 0.5: P & Q | 0.2: Q\n"
        "T = cold -0.3-> G\nT != hot & B -0.9-> G\nP & Q -0.5-> H\nT = hot -0.1-> G"
    )
    for query in "G", ["G", "H"]:
        assert kb.infer(query=query, do="go")["G"][1:3] == pytest.approx((0.5, 0.5))


def test_a_state_in_which_a_variable_has_no_value_is_read_alike_by_joint():
    kb = ruledsl.parse(
        "var T: hot | cold\n-go-> 0.3: T = cold | 0.3: T = hot\n"
        "-0.1-> G\nT != hot -0.9-> G\nT != cold & T != hot -0.4-> G"
    )
    assert kb.infer(query="G", do="go")["G"].lower == pytest.approx(0.46)
    assert kb.joint("G", do="go").to_json()["joint"] == [{"probability": 0.54, "state": "~G"}]
