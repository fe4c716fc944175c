import json
import pickle
import runpy
from itertools import islice, pairwise
from pathlib import Path

import gymnasium
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import ruledsl
from ruledsl.files.traces import read_trace
from ruledsl.integrations.gymnasium import Recorder, RuleEnv

EXAMPLES = Path(__file__).parents[2] / "examples"
BLOCKS = EXAMPLES / "blocks.rules"


def test_the_seed_fixes_the_trace(run):
    def trace(seed):
        return run("simulate", BLOCKS, "--steps", 9, "--episodes", 4, "--seed", seed).stdout

    assert trace(1) == trace(1) != trace(2)
    lines = list(map(json.loads, trace(1).splitlines()))
    assert lines == list(ruledsl.load(BLOCKS).simulate(9, 4, seed=1))
    assert [line["episode"] for line in lines] == sorted([0, 1, 2, 3] * 9)
    for line, following in pairwise(lines):
        start = line["next"] if line["episode"] == following["episode"] else lines[0]["state"]
        assert following["state"] == start


def test_random_actions_mix_those_that_apply_with_those_that_do_not():
    blocks = "".join(f"OnTable(b{number})\n" for number in range(15))
    lines = list(ruledsl.parse(BLOCKS.read_text() + blocks).simulate(20, 50))
    assert 0.45 < sum(line["state"] != line["next"] for line in lines) / len(lines) < 0.85
    assert {line["action"].split("(")[0] for line in lines} == {"grab", "stack", "drop"}


def test_arguments_that_are_values_are_drawn_among_the_values():
    kb = ruledsl.parse("var C: u | v\nobject p\naction wait\nforall c. -paint(c)-> C = c")
    assert {line["action"] for line in kb.simulate(200)} == {"paint(u)", "paint(v)", "wait"}


def test_given_actions_are_taken_in_turn_with_deictic_names_resolved():
    kb = ruledsl.parse("define it := the x. H(x)\n-drop(it)-> ~H(it)\n-take-> H(b)\nH(a)")
    lines = kb.simulate(4, do=["drop(it)", "take"])
    assert [line["action"] for line in lines] == ["drop(a)", "take", "drop(b)", "take"]


def test_a_long_episode_is_streamed():
    lines = ruledsl.parse("-a-> On\n-a-> ~On").simulate(10**12).lines()
    assert [json.loads(line)["next"] for line in islice(lines, 1100)] == [["On"], []] * 550


def test_objects_that_no_state_mentions_are_listed():
    first, second = ruledsl.parse("object p\nforall x. -a-> Up(x)").simulate(2)
    assert first["objects"] == ["p"] and "objects" not in second


def test_odd_names_survive_the_trip_through_a_trace(run, write):
    rules = write(
        "a.rules", '"fee (USD)" = "a b" -"do it"-> "2nd"("x, y") = "007"\n"fee (USD)" = "a b"'
    )
    run("simulate", rules, "--steps", 1, "-o", "log.jsonl")
    predicted = json.loads(run("predict", rules, "--data", "log.jsonl", "--json").stdout)
    assert predicted["marginals"] == dict.fromkeys(
        json.loads(Path("log.jsonl").read_text())["next"], 1
    )
    assert '"2nd"("x, y") = "007"' in predicted["marginals"]


def test_a_file_without_actions_says_so(run, write):
    result = run("simulate", write("a.rules", "A -> B\n"), "--steps", 1)
    assert (
        result.exit_code == 1 and "a.rules:1:1" in result.stderr and "action wait" in result.stderr
    )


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
