"""Belief rules that read a predicted state, and their conclusions as sensors."""

import pytest

import ruledsl
from ruledsl.api.acting import See
from ruledsl.dynamics.sensors import SensorModel
from ruledsl.match.constants import TRUE_ID

PUMP = ruledsl.parse("-run,0.2-> Worn\nWorn -0.8-> Noisy\n~Worn -0.1-> Noisy")
PLANT = """
forall m. Machine(m) -run,0.2-> Worn(m)
-run,0.5-> Hot
forall m. Machine(m) & Worn(m) & Hot -0.8-> Noisy(m)
forall m: Machine. -0.1-> Noisy(m)
"""


def plant(count):
    return ruledsl.parse(PLANT + "\n".join(f"Machine(m{k})" for k in range(count)))


def test_each_observation_of_a_sensor_is_a_fresh_reading():
    assert PUMP.predict("run", see="Noisy")["Worn"] == pytest.approx(0.16 / 0.24)
    assert PUMP.predict("run", see=["Noisy", "Noisy"])["Worn"] == pytest.approx(0.128 / 0.136)
    assert PUMP.predict("run", see="~Noisy")["Worn"] == pytest.approx(0.04 / 0.76)
    later = PUMP.predict(["run", See("Noisy"), "run"])
    assert later["Worn"] == pytest.approx(1 - 0.8 / 3)


def test_predict_gives_the_probability_of_what_belief_rules_conclude():
    found = PUMP.predict("run", query=["Noisy", "Noisy & ~Worn"])
    assert found.queries == pytest.approx({"Noisy": 0.24, "Noisy & ~Worn": 0.08})
    with pytest.raises(ruledsl.RuleError, match="pass it as a query"):
        PUMP.predict("run")["Noisy"]


def test_sampled_runs_draw_their_readings():
    found = PUMP.predict("run", see="Noisy", query="Noisy", samples=20_000)
    assert found["Worn"] == pytest.approx(2 / 3, abs=0.03)
    assert found["Noisy"] == pytest.approx(0.8 * 2 / 3 + 0.1 / 3, abs=0.03)


def test_a_reading_must_be_a_point_in_every_state():
    kb = ruledsl.parse("-run,0.2-> Worn\nWorn -0.8-> Noisy")
    with pytest.raises(ruledsl.RuleError, match="Noisy no single probability where ~Worn"):
        kb.predict("run", see="Noisy")
    with pytest.raises(ruledsl.RuleError, match="names each variable"):
        plant(2).predict("run", see="exists m. Noisy(m)")


def test_an_impossible_reading_is_an_error():
    kb = ruledsl.parse("-run,0.2-> Worn\n-0-> Noisy\nWorn -0.8-> Noisy")
    with pytest.raises(ruledsl.RuleError, match="probability 0"):
        kb.predict(see="Noisy")


def test_readings_with_a_hidden_common_cause_are_not_independent():
    kb = ruledsl.parse("-run,0.5-> W\nW -0.5-> H\n~W -0.1-> H\nH -> A\n-0-> A\nH -> B\n-0-> B")
    assert kb.predict("run", see="A & B")["W"] == pytest.approx(5 / 6)


def test_many_readings_at_once_are_not_multiplied_out():
    seen = " & ".join(f"~Noisy(m{k})" for k in range(30))
    quiet = (0.2 * 0.2 + 0.8 * 0.9) ** 30
    assert plant(30).predict("run", see=seen)["Hot"] == pytest.approx(quiet / (quiet + 0.9**30))


def test_the_joint_readings_of_a_certain_state():
    state = plant(2).given("Hot & Worn(m0)").start()
    model = SensorModel(state.grounder, state.factored.compact.possible, ["Noisy"])
    logic, states = state.factored.compact.workspace(model.circuit.links())
    (readings,) = model.readings(model.circuit.hold(logic, states)[:, None] == TRUE_ID)
    found = {" ".join(map(str, literals)): p for literals, p in readings.items()}
    expected = {"Noisy(m0)": 0.72, "": 0.18, "Noisy(m0) Noisy(m1)": 0.08, "Noisy(m1)": 0.02}
    assert found == pytest.approx(expected)
    assert list(map(str, model.literals)) == ["Noisy(m0)", "Noisy(m1)"]


def ends(belief):
    return pytest.approx((belief.lower, belief.upper))


def test_a_belief_after_steps_is_its_mean_over_the_states():
    assert ends(PUMP.infer(do="run")["Noisy"]) == (0.24, 0.24)
    assert ends(PUMP.infer(do="run", see="Noisy")["Worn"]) == (2 / 3, 2 / 3)
    assert ends(PUMP.infer(query="Noisy & Worn", do="run")["Noisy & Worn"]) == (0.16, 0.16)
    partial = ruledsl.parse("-run,0.2-> Worn\nWorn -0.8-> Noisy")
    assert ends(partial.infer(do="run")["Noisy"]) == (0.16, 0.96)


def test_correlations_in_the_state_carry_over():
    kb = ruledsl.parse("-toss-> 0.5: A & B | 0.5: C\nA & B -> Both\n-0-> Both\nA & C -> X\n-0-> X")
    assert [belief[:3] for belief in kb.infer(do="toss")] == [("Both", 0.5, 0.5), ("X", 0, 0)]


def test_what_the_state_does_not_list_is_false():
    kb = ruledsl.parse("Box(a) & Box(b)\nGlass(a)\n-go-> On\nforall x. Box(x) & ~Glass(x) -> Ok(x)")
    assert [belief[:3] for belief in kb.infer(do="go")] == [("Ok(b)", 1, 1)]
    assert ends(kb.infer(do="go")["Glass(b)"]) == (0, 0)


@pytest.mark.parametrize("declared", ["", "var Mode(_): fast | slow\n"])
def test_a_variable_without_a_value_passes_only_inequalities(declared):
    kb = ruledsl.parse(
        f"{declared}object b\n-push,0.5-> Mode(a) = fast\n"
        "forall x. Mode(x) != fast -0.6-> Calm(x)\nforall x. Mode(x) = fast -0.1-> Calm(x)"
    )
    found = [belief[:3] for belief in kb.infer(do="push")]
    assert found == [("Calm(a)", 0.35, 0.35), ("Calm(b)", 0.6, 0.6)]
    assert kb.predict("push", query="Calm(a)")["Calm(a)"] == pytest.approx(0.35)


def test_rules_read_definitions_and_values_in_each_state():
    kb = ruledsl.parse(
        "forall m. M(m) -run,0.5-> Worn(m)\nM(a)\nM(b)\ndefine N := count m. Worn(m)\n"
        "N >= 2 -0.8-> Alarm\n-0-> Alarm\n-run-> 0.3: T = 5 | 0.7: T = 9\nT > 6 -> Hot\n-0-> Hot"
    )
    found = kb.infer(query=["Alarm", "Hot", "N", "T", "Hot & N = 1"], do="run")
    assert {belief.proposition: belief.lower for belief in found} == pytest.approx(
        {"Alarm": 0.2, "Hot": 0.7, "N = 0": 0.25, "N = 1": 0.5, "N = 2": 0.25}
        | {"T = 5": 0.3, "T = 9": 0.7, "Hot & N = 1": 0.35}
    )


def test_each_belief_lists_only_the_states_that_it_depends_on():
    found = plant(40).infer(do="run")
    assert [belief.lower for belief in found] == pytest.approx([0.17] * 40)


def test_joint_values_after_steps():
    found = PUMP.joint(["Worn", "Noisy"], do="run", top=3)
    assert list(found) == [
        (0.72, "~Worn & ~Noisy"),
        (0.16, "Worn & Noisy"),
        (0.08, "~Worn & Noisy"),
    ]


def test_the_command_line_keeps_the_order_of_steps(run, write):
    path = write("pump.rules", PUMP.to_text())
    steps = "--do", "run", "--see", "Noisy", "--do", "run"
    assert "0.7333" in run("infer", path, *steps, "--query", "Worn").stdout
