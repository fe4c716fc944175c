import pytest

import ruledsl

LAMP = """\
Plugged -flip,0.8-> Lit
Lit -0.5-> Awake
Plugged
~Lit
"""


@pytest.fixture
def lamp():
    return ruledsl.parse(LAMP)


def test_belief_rules_read_a_state_and_given_facts_prevail(lamp):
    state = lamp.start().do("flip")
    assert lamp.infer(state=state)["Awake"].lower == pytest.approx(0.4)
    assert lamp.infer("Lit", state=state)["Awake"].lower == pytest.approx(0.5)
    assert lamp.infer(query="Awake")["Awake"].lower == 0


def test_a_defined_atom_has_its_chance_in_the_state():
    kb = ruledsl.parse("-flip,0.8-> Lit\ndefine Bright := Lit")
    belief = kb.infer(query="Bright", state=kb.start().do("flip"))["Bright"]
    assert (belief.lower, belief.upper) == pytest.approx((0.8, 0.8))


def test_explain_gives_the_steps_or_the_belief(lamp):
    state = lamp.start().do("flip")
    assert str(lamp.explain("Lit", state=state)) == str(lamp.explain("Lit", do="flip"))
    assert str(lamp.explain("Lit", state=state, do="flip")) == str(
        lamp.explain("Lit", do=["flip", "flip"])
    )
    assert "[0.4, 0.6]" in str(lamp.explain("Awake", state=state))


def test_a_consultation_starts_from_the_state(lamp):
    kb = lamp.replace(2, "Lit -0.9-> Awake").retract("~Lit")
    assert kb.ask("Awake").question is not None
    assert kb.ask("Awake", state=kb.start().do("flip").see("Lit")).question is None


def test_resume_carries_a_state_over_to_edited_rules(lamp):
    state = lamp.start().do("flip")
    edited = lamp.add("Lit -cover,0.5-> ~Lit")
    assert edited.resume(state).do("cover").chance("Lit") == pytest.approx(0.4)
    assert lamp.resume(state, "~Plugged").do("flip").chance("Lit") == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("text", "options", "warned"),
    [
        ("Room = dock -go-> Room = hall", "", "Room has no value"),
        ("Near -go-> Far & ~Near", "", "Near is false"),
        ("Near -go-> Far & ~Near", "--given Near", ""),
        ("~Lit -go-> Lit\nLit -go-> ~Lit", "", ""),
    ],
)
def test_commands_say_that_no_first_state_is_given(run, write, text, options, warned):
    kb = write("kb.rules", f"{text}\nreward 1\n")
    for command in ("predict --do go", "simulate --steps 1", "plan --horizon 1"):
        done = run(*command.split(), kb, *options.split())
        assert done.exit_code == 0
        assert (f"no first state is given, so {warned}" in done.stderr) == bool(warned)


@pytest.mark.parametrize(
    ("facts", "given", "warned"),
    [("", "Room = dock", True), ("", "Room = dock & Fuel = 1", False), ("Room = dock", "", False)],
)
def test_commands_name_what_a_given_first_state_leaves_out(run, write, facts, given, warned):
    kb = write("kb.rules", f"var Fuel: 0..3\nRoom = dock -go-> Fuel = Fuel - 1\n{facts}")
    done = run("predict", kb, "--do", "go", *(["--given", given] if given else []))
    assert ("the first state gives Fuel no value" in done.stderr) == warned


def test_a_policy_reads_a_dict_by_its_values():
    kb = ruledsl.parse("-grab-> Key\nKey -open-> Out\ndefine goal := Out")
    policy = kb.plan()
    assert [policy.act({"Key": held}) for held in (False, True)] == ["grab", "open"]


def test_an_action_of_several_words_needs_no_quotes():
    assert ruledsl.parse('-"go left"-> Left').predict("go left")["Left"] == 1


def test_a_policy_carries_the_warning_about_its_first_state(run, write):
    text = "Room = dock -go-> Room = hall\nreward 1 when Room = hall\n"
    assert [one.code for one in ruledsl.parse(text).plan(horizon=2).warnings] == ["no-first-state"]
    assert not ruledsl.parse(text).plan(given="Room = dock", horizon=2).warnings
    done = run("plan", write("kb.rules", text), "--horizon", "2")
    assert done.stderr.count("no-first-state") == 1


def test_a_prediction_and_a_trace_carry_the_warning_about_their_first_state(run, write):
    text = "Dry -strike,0.9-> Lit\n"
    kb = ruledsl.parse(text)
    for result in kb.predict("strike"), kb.simulate(1):
        assert [one.code for one in result.warnings] == ["no-first-state"]
    assert not kb.predict("strike", given="Dry").warnings
    done = run("predict", write("kb.rules", text), "--do", "strike")
    assert done.stderr.count("no-first-state") == 1


def test_an_amount_that_nothing_lists_gets_a_warning():
    text = "var Stock: 0..5\nStock = 1\naction wait\nreward Stock\n"
    kb = ruledsl.parse(text + "forall n. -order(n)-> Stock = Stock + n")
    for result in kb.plan(horizon=1), kb.simulate(1):
        assert [one.code for one in result.warnings] == ["no-arguments"]
    assert not kb.simulate(1, do="order(2)").warnings
    policy = kb.add("object 1 2 3").plan(horizon=1)
    assert (policy.action, policy.warnings) == ("order(3)", ())
