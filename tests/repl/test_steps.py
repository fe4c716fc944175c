from pathlib import Path

import pytest

VOTES = Path(__file__).parents[2] / "examples/votes.csv"


@pytest.fixture
def lamp(enter):
    enter("~Lit -flip,0.7-> Lit", "Lit -unplug-> ~Lit", "Lit -0.9-> Reading")
    return enter


def test_steps_move_the_distribution_and_beliefs_follow(lamp):
    assert lamp(":do flip") == "Lit 0.7 was 0\nReading [0.63, 0.93] was [0, 1]"
    assert lamp(":do flip").startswith("Lit 0.91 was 0.7")
    assert lamp(":state ~Lit") == "~Lit 0.09"
    assert "after flip: 0.91" in lamp(":why Lit")
    assert "0.819" in lamp(":why Reading")
    lamp(":see Lit")
    assert lamp("? Reading") == "Reading [0.9, 0.9] exact"
    assert "probability 0" in lamp(":see ~Lit")
    lamp(":undo", ":undo")
    assert (lamp(":state Lit"), lamp.session.state.steps) == ("Lit 0.7", 1)
    lamp(":reset")
    assert (lamp(":state Lit"), lamp.session.state.steps) == ("Lit 0", 0)


def test_statements_typed_after_a_step_apply_from_then_on(lamp):
    lamp(":do flip", "Lit -wait,0.5-> Warm", ":do wait")
    assert lamp(":state Warm & Lit") == "Warm & Lit 0.35"
    lamp("~Lit")
    assert (lamp(":state Lit"), lamp(":state Warm")) == ("Lit 0", "Warm 0.35")


def test_belief_rules_read_definitions_of_an_uncertain_state(enter):
    enter("forall x. -light(x),0.5-> Lit(x)", "object a b", "define Dark(x) := ~Lit(x)")
    enter(
        "define Lamps := count x. Lit(x)", "Lamps >= 1 -> Bright", "forall x. ~Dark(x) -> Seen(x)"
    )
    enter(":do light(a)")
    assert enter("?") == "Bright [0.5, 1]\nSeen(a) [0.5, 1]"
    assert enter("? Dark(b)").startswith("Dark(b) [1, 1]")
    assert enter(":match Dark(x)") == "x chance\nb 1\na 0.5"


def test_sampled_steps_are_learned_from(lamp):
    lamp(*[":sample flip", ":sample unplug"] * 10, ":simulate --steps 10 --episodes 100")
    assert len(lamp.session.state.log) == 1020
    before = lamp(":list")
    assert "-unplug-> ~Lit" in lamp(":learn")
    assert lamp(":list") == before
    assert "impossible steps 0" in lamp(":score")
    lamp(":learn --replace")
    assert len(lamp.session.draft.program.action_rules) == 2
    assert lamp.session.kb.predict(do="flip").marginals["Lit"] == pytest.approx(0.7, abs=0.06)


def test_the_seed_decides_what_is_drawn(lamp):
    def drawn(seed):
        lamp(f":seed {seed}", ":sample flip --times 3")
        log = lamp.session.state.log
        lamp(":undo")
        return str(log)

    assert drawn(1) == drawn(1)
    assert len(set(map(drawn, range(12)))) > 1


def test_learning_from_a_table_twice_doubles_nothing(enter):
    assert "physician-fee-freeze = y" in enter(f":learn {VOTES} --target Class")
    text = enter.session.draft.text()
    enter(f":learn {VOTES} --target Class")
    assert enter.session.draft.text() == text
    assert "Class = republican [0.9" in enter("physician-fee-freeze = y")


def test_learned_rules_use_the_variables_that_are_there(enter, write):
    table = write("rows.csv", "Smoker,Risk\n" + "yes,high\nno,low\n" * 20)
    enter("var Risk: low | middle | high", "Smoker -0.6-> Cough")
    assert "Added" in enter(f":learn {table} --target Risk")
    assert "Risk = high [0.9" in enter("Smoker")


def test_fit_keeps_comments_and_places(enter, write):
    path = write("flu.rules", "# flu\nFever -0.5-> Flu  # a guess\nCough -0.5-> Cold\n")
    write("cases.csv", "Fever,Flu\n" + "yes,yes\n" * 3 + "yes,no\n")
    shown = enter(f":load {path}", "Fever", ":fit cases.csv")
    assert "Fever -0.75-> Flu was 0.5" in shown
    assert "flu.rules:3:1: warning[not-fitted]" in shown
    assert "flu.rules:2" in enter(":why Flu")
    enter(":save")
    assert path.read_text() == "# flu\nFever -0.75-> Flu  # a guess\nCough -0.5-> Cold\nFever\n"


def test_a_run_of_samples_is_not_said_to_be_idle_once_it_has_acted(enter):
    enter("~On -turn-> On")
    assert "no rule" not in enter(":sample turn --times 3").lower()
    assert "no rule" in enter(":sample turn --times 3").lower()


def test_sensors_conjunctions_joint_values_and_interventions(enter):
    enter("-run,0.2-> Worn", "Worn -0.8-> Noisy", "~Worn -0.1-> Noisy", ":do run")
    assert enter(":infer Worn --query Noisy --joint") == "~Worn & ~Noisy 0.72"
    assert enter("? Worn & Noisy") == "Worn & Noisy [0.16, 0.16] exact"
    enter(":see Noisy", ":do run")
    assert "0.7333" in enter("? Worn")
    assert "Noisy [0, 0]" in enter(":infer Noisy --set ~Noisy")
