from statistics import mean

import pytest

import ruledsl
from ruledsl.api.acting import See
from ruledsl.api.arguments import OptionError
from ruledsl.limits import Limits

RIVER = """
Near -wade-> 0.25: Far & ~Near | 0.25: ~Near | 0.5: Island & ~Near
Near -swim-> 0.5: Far & ~Near | 0.5: ~Near
Island -swim-> 0.8: Far & ~Island | 0.2: ~Island
Near
define goal := Far
"""
TIGER = """
var Tiger: left | right
0.5: Tiger = left | 0.5: Tiger = right
forall d e. Tiger = d -open(e)-> 0.5: Tiger = left | 0.5: Tiger = right
reward -1 for listen
forall d. reward -100 for open(d) when Tiger[-1] = d
forall d. reward 10 for open(d) when Tiger[-1] != d
object left right
observable Heard
Tiger = left -listen-> 0.85: Heard = left | 0.15: Heard = right
Tiger = right -listen-> 0.85: Heard = right | 0.15: Heard = left
"""
SENSED = TIGER.partition("Tiger = left -listen")[0] + (
    "-listen-> Quiet\nforall e. -open(e)-> ~Quiet\n-0.5-> Heard\n"
    "Quiet & Tiger = left -0.85-> Heard\nQuiet & Tiger = right -0.15-> Heard"
)
SWITCHES = "forall x. -flip(x),0.5-> On(x)\ndefine n := count x. On(x)\nobject " + " ".join(
    f"s{k}" for k in range(30)
)


def plan(text, *goal, **options):
    return ruledsl.parse(text).plan(*goal, **options)


@pytest.mark.parametrize(
    ("text", "action", "probability", "steps"),
    [
        (RIVER, "wade", 0.65, None),
        (RIVER + "define done := Island", "swim", 0.5, None),
        ("-b,0.5-> goal\n-a,0.5-> goal", "a", 1, 2),
        ("-a,1e-7-> goal", "a", 1, 1e7),
        ("~P -a-> P\nP -a-> 0.999999: ~P | 0.000001: goal", "a", 1, 2e6),
        ("-a-> 0.999999: goal | 0.000001: done\n-b,0.001-> goal", "b", 1, 1000),
        ("goal\n-a-> ~goal", None, 1, 0),
        ("0.5: goal\n-a,0.5-> goal", "a", 1, 1),
        ("-a-> P\nP[-2] -b-> goal", "a", 1, 4),
        ("-*,0.5-> goal\nNever -a-> P\n~Never", "a", 1, 2),
        ("-a,0.9-> goal\nWet -a,0-> goal\n-dry-> ~Wet\nWet", "dry", 1, 1 + 1 / 0.9),
        ("item W := ~P -a-> P\n-a,0.5-> P\nW -b-> goal", "a", 1, 3),
        (
            "var N: 0..9\nN = 0\n-up-> N = N + 2\n-down-> N = N - 1\ndefine goal := N = 5",
            "up",
            1,
            4,
        ),
        ("~Used -a-> Used & P\nP -b-> 0.5: goal | 0.5: ~P", "a", 0.5, None),
    ],
)
def test_goals(text, action, probability, steps):
    expected = {"action": action, "probability": probability, "steps": steps, "reward": None}
    policy = plan(text)
    assert policy.to_json() == pytest.approx(expected | {"bound": probability, "optimal": True})
    assert "optimal" in str(policy)


@pytest.mark.parametrize(
    ("text", "options", "action", "reward"),
    [
        ("-a,0.5-> goal\nreward -1\nreward 10 when goal", {}, "a", 8),
        ("action a\n-b,0.5-> goal\nreward 1 when goal", {}, "b", 1),
        ("action wait\n-go-> goal\nreward -1 for go", {}, "wait", 0),
        ("~P -a-> P\nP -a-> ~P\n-b-> done\nreward -1 for b", {}, "a", 0),
        ("action a\nreward 1", {"horizon": 7}, "a", 7),
        ("action a\nreward 1", {"discount": 0.9}, "a", 10),
        ("action a\nreward 1", {"discount": 0}, "a", 1),
        ("action a\nreward 1", {"discount": 0.5, "horizon": 10**9}, "a", 2),
        ("-a-> P\nreward 5 when P[-2]", {"horizon": 4}, "a", 10),
        (
            "action go(_)\nPay(x) = 2\nPay(y) = 3\nforall t. reward Pay(t) for go(t)",
            {"horizon": 1},
            "go(y)",
            3,
        ),
        ("action a\nUp(x) & Up(y)\nforall m. reward 2 when Up(m)", {"horizon": 1}, "a", 4),
        ("var N: 0..3\nN = 0\n-up-> N = N + 1\nreward N", {"horizon": 4}, "up", 9),
        ("-a-> P\n-b-> goal\nreward -1\nreward 9 when goal", {"goal": "P"}, "a", 8),
        (TIGER, {"discount": 0.95}, "listen", 19.371368),
        (SENSED, {"discount": 0.95}, "listen", 19.371368),
        (TIGER, {"horizon": 3}, "listen", 2.72),
    ],
)
def test_rewards(text, options, action, reward):
    policy = plan(text, **options)
    assert (policy.action, policy.optimal) == (action, True)
    assert policy.reward == policy.bound == pytest.approx(reward)
    assert "optimal" in str(policy)


@pytest.mark.parametrize(
    "text",
    [
        "action a\nreward 1",
        "-a-> 0.5: goal | 0.5: Stuck\nStuck -a,0-> goal\nreward -1",
        "~P -a-> P\nP -a-> ~P\n-b-> done\nreward 3 when P & ~done\nreward -1",
        "~P -a-> P\n~P -b-> done\nreward 1 when P",
        TIGER,
    ],
)
def test_an_unbounded_sum_names_both_options(text):
    with pytest.raises(ruledsl.RuleError, match=r"(?s)unbounded-reward.*--horizon.*--discount"):
        plan(text)


@pytest.mark.parametrize(
    ("text", "options", "error", "message"),
    [
        ("-a-> P", {}, ruledsl.RuleError, "nothing to plan for"),
        ("goal", {}, ruledsl.RuleError, "no action"),
        ("-a-> P\nP -0.5-> Q", {"goal": "Q"}, ruledsl.RuleError, "belief rules conclude Q"),
        ("-a-> P\nP -0.5-> goal", {}, ruledsl.RuleError, "belief rules conclude goal"),
        ("-a,0.5-> goal\ngoal -> S\nobservable S", {}, ruledsl.RuleError, "incomplete-network"),
        (RIVER, {"discount": 0.5}, OptionError, "applies to rewards"),
        (RIVER, {"horizon": 0}, OptionError, "at least 1"),
        (RIVER, {"seconds": 0}, OptionError, "above 0"),
    ],
)
def test_faults(text, options, error, message):
    with pytest.raises(error, match=message):
        plan(text, **options)


def test_hidden_state_limits_the_goal():
    doors = "0.7: Left\nLeft -left-> goal\n~Left -left-> done\n~Left -right-> goal\n"
    doors += "Left -right-> done\nobservable Hint\n"
    blind, peeking = plan(doors + "~Hint"), plan(doors + "Left -peek-> Hint")
    assert (blind.action, blind.probability, blind.optimal) == ("left", 0.7, True)
    assert (peeking.action, peeking.probability, peeking.steps) == ("peek", 1, 2)


def test_it_goes_on_from_actions_and_observations():
    heard = ["listen", See("Heard = left")]
    assert plan(TIGER, do=heard, discount=0.95).action == "listen"
    assert plan(TIGER, do=heard * 2, discount=0.95).action == "open(right)"
    assert plan(SENSED, do=["listen", See("Heard")] * 2, discount=0.95).action == "open(right)"
    assert plan(RIVER, do="wade", see="Island").probability == 0.8
    assert plan("-a-> P\nP[-2] -b-> goal", do=["a", "a"]).steps == 2
    kb = ruledsl.parse(RIVER)
    assert kb.plan(state=kb.start().do("swim").see("~Far"), given="Island").probability == 0.8


def test_an_unreachable_goal_names_its_conditions():
    def reasons(goal, **options):
        policy = plan("Key -open-> Open\n~Key\nNear -go-> Far & ~Near\nNear", goal, **options)
        assert (policy.action, policy.probability, policy.optimal) == (None, 0, True)
        assert all(one.message in str(policy) for one in policy.warnings)
        return [one.message for one in policy.warnings]

    assert reasons("Far & Open") == ["Open can never hold"]
    assert reasons("Far & Near") == ["the goal as a whole can never hold"]


@pytest.mark.parametrize("short", [{"seconds": 1e-3}, {"limits": Limits(megabytes=1)}])
def test_a_search_that_is_cut_short_is_honest(short):
    kb = ruledsl.parse(SWITCHES, limits=short.get("limits"))
    policy = kb.plan("n >= 30", seconds=short.get("seconds", 30))
    assert not policy.optimal
    assert policy.bound == 1
    assert policy.steps in (None, 60)
    assert policy.action.startswith("flip")


def test_atoms_that_cannot_matter_are_forgotten():
    road = " & ".join(f"Road(p{k}, p{k + 1})" for k in range(40))
    text = "forall x y. At(x) & Road(x, y) -go-> At(y) & ~At(x)\nforall x. At(x) -go,0.5-> Mud(x)\n"
    policy = plan(f"{text}At(p0) & {road}", "At(p40)")
    assert (policy.steps, policy.optimal) == (40, True)


def test_a_policy_acts_in_states_that_it_was_not_made_for():
    text = "forall x y. At = x & Road(x, y) -go(y)-> At = y\n"
    text += "define goal := exists x. At = x & Home(x)\n"
    policy = plan(text + "At = a\nRoad(a, b) & Road(b, c) & Road(d, a)\nHome(c)")
    assert [policy.act(f"At = {place}") for place in "abd"] == ["go(b)", "go(c)", "go(a)"]
    assert policy.act(["At = a", "Road(a, c)", "Irrelevant"]) == "go(c)"


def test_an_agent_remembers():
    agent = plan(TIGER, discount=0.95).agent()
    taken = [agent.act(seen) for seen in ([], "Heard = left", "Heard = left")]
    assert taken == ["listen", "listen", "open(right)"]
    agent = plan("-a-> P\nP[-1] -b-> goal").agent()
    assert [agent.act(state) for state in ([], "P", "P")] == ["a", "a", "b"]


@pytest.mark.parametrize(("text", "horizon"), [(RIVER + "reward 4 when goal", None), (SENSED, 3)])
def test_rollouts_earn_what_the_policy_promises(text, horizon):
    policy, returns = plan(text, horizon=horizon), [0] * 1500
    for line in policy.simulate(4, len(returns)):
        returns[line["episode"]] += line["reward"]
    assert mean(returns) == pytest.approx(policy.reward, abs=1.3 if horizon else 0.15)


def test_simulate_logs_rewards_and_endings():
    kb = ruledsl.parse("-a-> P\nP -a-> goal\naction b(_)\nobject x\nreward 2 for a when ~P[-1]")
    lines = list(kb.simulate(3, do=["b(x)", "a", "a"]))
    assert [(line["reward"], line["done"]) for line in lines] == [(0, False), (2, False), (0, True)]
    assert not {"reward", "done"} & next(iter(ruledsl.parse("-a-> P").simulate(1))).keys()
