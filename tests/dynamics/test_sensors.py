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
