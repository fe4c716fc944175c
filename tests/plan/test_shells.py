import json
import runpy
from pathlib import Path
from statistics import mean

import pytest
from gymnasium.utils.env_checker import check_env

import ruledsl
from ruledsl.integrations.gymnasium import RuleEnv, play
from tests.plan.test_planning import RIVER, SENSED, TIGER


def test_plan_goes_on_in_the_order_given(run, write):
    heard = ["--do", "listen", "--see", "Heard = right"] * 2
    result = run("plan", write("t.rules", TIGER), "--discount", "0.95", *heard, "--json")
    assert json.loads(result.stdout)["action"] == "open(left)"


def test_simulate_follows_the_plan_to_the_end(run, write):
    path = write("k.rules", "~P -b-> P\nP -a-> goal")
    lines = run("simulate", path, "--plan", "--steps", 9, "--episodes", 2).stdout.splitlines()
    taken = [(line["action"], line["done"]) for line in map(json.loads, lines)]
    assert taken == [("b", False), ("a", True)] * 2


def test_a_policy_is_drawn(run, write):
    drawn = run("graph", write("k.rules", RIVER), "--plan").stdout
    assert all(text in drawn for text in ("wade", "swim", "the goal is out of reach"))
    assert run("graph", "k.rules", "--plan", "--limit", "arrows=2").exit_code == 1


@pytest.mark.parametrize(
    "arguments",
    [
        "plan --discount 0.5",
        "plan --horizon 0",
        "simulate --steps 1 --horizon 3",
        "simulate --steps 1 --plan --do swim",
        "graph --goal Far",
    ],
)
def test_wrong_usage(run, write, arguments):
    command, *options = arguments.split()
    assert run(command, write("k.rules", RIVER), *options).exit_code == 2


def test_the_repl_plans_from_the_present_state(run, write):
    typed = ":do wade\n:see Island\n:plan\n:plan Near\n:simulate --steps 1 --plan\n"
    output = run("repl", write("k.rules", RIVER), input=typed).output
    assert all(text in output for text in ("Do swim.", "Near can never hold", "Logged 1 step"))


def test_an_environment_pays_the_rewards_and_ends():
    env = RuleEnv(ruledsl.parse("-a-> P\nP -a-> done\nreward -1\nreward 5 when P[-1]"))
    env.reset(seed=0)
    assert [env.step(0)[1:3] for _ in range(2)] == [(-1, False), (4, True)]
    env = RuleEnv(ruledsl.parse("goal\n-a-> ~goal"))
    env.reset(seed=0)
    assert env.step(0)[1:3] == (0, True)


@pytest.mark.filterwarnings("ignore:.*render modes")
@pytest.mark.parametrize("text", [TIGER, SENSED])
def test_a_policy_plays_an_environment_with_hidden_state(text):
    kb = ruledsl.parse(text)
    check_env(env := RuleEnv(kb, max_steps=3))
    assert list(env.variables) == ["Heard"]
    returns = play(kb.plan(horizon=3), env, 200, seed=0)
    assert set(returns) == {-3, 8, -102}
    assert mean(returns) == pytest.approx(2.72, abs=3)


def test_the_cliff_is_learned_planned_and_walked():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "taxi.py"))
    example["learn"].__globals__.update(EPISODES=2)
    assert example["cliff_walking"]() == -13


def test_a_policy_is_not_played_blind():
    text = (
        "-run,0.2-> Worn\n-service-> ~Worn\nWorn -0.8-> Noisy\n-0.1-> Noisy\nreward -1 when Worn\n"
    )
    seen, sensed = ruledsl.parse(text), ruledsl.parse(text + "observable Noisy")
    for planned, played, name in (seen, sensed, "Worn"), (sensed, seen, "Noisy"):
        with pytest.raises(ValueError, match=f"acts on {name}"):
            play(planned.plan(horizon=2), RuleEnv(played, max_steps=2))
    assert play(sensed.plan(horizon=2), RuleEnv(sensed, max_steps=2)) == [0]


HEAT = """
-run,0.5-> Worn
-fix-> ~Worn
Worn -0.9-> Temp > 80
~Worn -0.1-> Temp > 80
observable Temp
reward 5 for run when ~Worn
reward -9 for run when Worn[-1]
"""


@pytest.mark.parametrize(
    ("seen", "worn", "action"),
    [
        ("Temp > 80", 0.9, "fix"),
        ("Temp = 90", 0.9, "fix"),
        ("Temp <= 80", 0.1, "run"),
        ("Temp = 80", 0.1, "run"),
    ],
)
def test_a_reading_of_a_threshold_may_be_the_test_or_the_number(seen, worn, action):
    kb = ruledsl.parse(HEAT)
    assert kb.predict("run", see=seen)["Worn"] == pytest.approx(worn)
    assert kb.predict("run", see=seen, samples=2000)["Worn"] == pytest.approx(worn, abs=0.05)
    agent = kb.plan(horizon=2).agent()
    assert [agent.act(), agent.act(seen)] == ["run", action]


def test_a_hand_dealt_before_the_first_step_gets_a_warning():
    kb = ruledsl.parse(
        "0.5: King\nobservable King\n-call-> done\n-fold-> done\n"
        "reward 2 for call when King\nreward -4 for call when ~King"
    )
    assert [one.code for one in kb.plan().warnings] == ["unseen-at-first"]
    policy = kb.plan(see="King")
    assert (policy.action, policy.warnings) == ("call", ())
