import pickle
import runpy

import gymnasium
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import ruledsl
from ruledsl.files.traces import read_trace
from ruledsl.integrations.gymnasium import Recorder, RuleEnv
from tests.dynamics.helpers import BLOCKS, EXAMPLES


@pytest.mark.filterwarnings("error", "ignore:.*not having a spec")
@pytest.mark.parametrize(
    ("name", "goal"),
    [
        ("blocks", "On(a, c)"),
        ("tiger", "Escaped"),
        ("percept", "exists y. ~Q(y)"),
        ("rule-set-1", None),
    ],
)
def test_environments_pass_gymnasiums_checks(name, goal):
    check_env(RuleEnv(EXAMPLES / f"{name}.rules", goal, render_mode="ansi"))


def test_the_mask_the_goal_and_the_observation():
    kb = ruledsl.parse("action wait\nforall x y. At = x & Road(x, y) -go(y)-> At = y\n").given(
        "At = a & Road(a, b) & Road(b, c)"
    )
    env = RuleEnv(kb, "At = c", max_steps=2)
    assert (env.actions, env.variables) == (("go(b)", "go(c)", "wait"), {"At": ("a", "b", "c")})
    observation, info = env.reset(seed=0)
    assert (observation.tolist(), info["action_mask"].tolist()) == ([0], [1, 0, 1])
    assert env.step(1)[1:4] == (0, False, False)
    observation, *outcome, info = env.step(0)
    assert (outcome, info["action_mask"].tolist()) == ([0, False, True], [0, 1, 1])
    assert env.describe(observation) == ["At = b", "Road(a, b)", "Road(b, c)"]
    assert env.step(1)[1:3] == (1, True)
    with pytest.raises(ValueError, match="0 to 2"):
        env.step(3)


def test_an_environment_draws_as_the_rules_say_and_hides_what_it_should():
    env = RuleEnv(EXAMPLES / "tiger.rules", "Escaped", hidden="Tiger")
    assert "Tiger" not in env.variables
    env.reset(seed=0)
    rewards = []
    for _ in range(500):
        env.reset()
        heard = env.describe(env.step(env.actions.index("listen"))[0])
        door = "open(right)" if heard == ["Heard = left"] else "open(left)"
        rewards.append(env.step(env.actions.index(door))[1])
    assert sum(rewards) / 500 == pytest.approx(0.85, abs=0.06)


def test_a_pickled_environment_goes_on_alike():
    env = RuleEnv(BLOCKS, "On(a, c)")
    env.reset(seed=3)
    twin = pickle.loads(pickle.dumps(env))
    for action in map(env.actions.index, ["grab(a)", "stack(a, c)"] * 5):
        assert env.step(action)[0].tolist() == twin.step(action)[0].tolist()


def wander(env, steps):
    env.action_space.seed(0)
    env.reset(seed=0)
    for _ in range(steps):
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()


def test_a_recorded_rule_environment_is_possible_under_its_own_rules():
    env = Recorder(RuleEnv(BLOCKS, max_steps=10))
    wander(env, 50)
    predictions = ruledsl.load(BLOCKS).predict_trace(env.steps)
    assert all(
        set(line["next"]) <= p.marginals.keys()
        for line, p in zip(env.steps, predictions, strict=True)
    )
    assert env.steps[-1]["episode"] == 4


@pytest.mark.parametrize(
    ("name", "variables"),
    [("FrozenLake-v1", {"State"}), ("Blackjack-v1", {"State_0", "State_1", "State_2"})],
)
def test_the_recorder_names_discrete_observations(name, variables, tmp_path):
    with Recorder(gymnasium.make(name), tmp_path / "log.jsonl") as env:
        wander(env, 30)
    trace = read_trace(tmp_path / "log.jsonl")
    assert (len(trace), set(trace.arities)) == (30, variables)


def test_the_recorder_names_nested_spaces():
    class Nested(gymnasium.Env):
        observation_space = spaces.Dict(lamps=spaces.MultiBinary(2), dial=spaces.Discrete(3))
        action_space = spaces.MultiDiscrete([2, 2])

        def reset(self, *, seed=None, options=None):
            return {"lamps": [0, 1], "dial": 0}, {}

        def step(self, action):
            return {"lamps": [1, 0], "dial": 2}, 1, False, False, {}

    env = Recorder(Nested())
    env.reset()
    env.step([1, 0])
    (line,) = env.steps
    assert (sorted(line["state"]), line["action"]) == (["dial = 0", "lamps_1"], "act_1_0")


def test_frozen_lake_is_learned_close_to_its_true_table():
    example = runpy.run_path(str(EXAMPLES / "frozen_lake.py"))
    errors, tried = example["errors"], example["tried"]
    assert len(errors) == 44
    assert all(error < 2 / tried[pair] ** 0.5 for pair, error in errors.items())


def test_the_recorder_refuses_what_is_not_discrete():
    with pytest.raises(ValueError, match="describe="):
        Recorder(gymnasium.make("CartPole-v1"))


def test_a_recorder_passes_the_environment_checker(tmp_path):
    env = Recorder(gymnasium.make("FrozenLake-v1"), tmp_path / "log.jsonl", actions=list("ldru"))
    with pytest.warns(UserWarning, match="different from the unwrapped"):
        check_env(env, skip_render_check=True)
    env.close()
    assert len(read_trace(tmp_path / "log.jsonl"))


def test_a_recorder_names_actions_that_start_below_zero():
    shifted = gymnasium.wrappers.TransformAction(
        gymnasium.make("FrozenLake-v1"), lambda a: a + 1, gymnasium.spaces.Discrete(3, start=-1)
    )
    env = Recorder(shifted, actions=["left", "down", "right"])
    env.reset(seed=0), env.step(-1)
    assert (env.steps[0]["action"], env.steps[0]["done"]) == ("left", False)
