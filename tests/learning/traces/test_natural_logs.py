"""Logs in their natural encodings: numbers, positions, rewards and endings."""

import random

import gymnasium
import pytest

import ruledsl
from benchmarks.gym_logs import TAXI, TAXI_ACTIONS, cliff, relational_lake, taxi_state, wander
from tests.learning.traces.planting import log, recovered, shapes


def lines(learned, start):
    return {str(line) for line in learned.statements if str(line).startswith(start)}


def test_every_step_of_taxi_once_gives_certain_rules():
    taxi = gymnasium.make(TAXI).unwrapped
    steps = [
        {"state": taxi_state(state), "action": name, "next": taxi_state(moves[action][0][1])}
        for state, moves in taxi.P.items()
        for action, name in enumerate(TAXI_ACTIONS)
    ]
    learned = ruledsl.learn(steps)
    assert {shape for shape in shapes(learned) if "pickup" in shape} == {
        f"col = {col} & passenger = {code} & row = {row} -pickup-> passenger = 4"
        for code, (row, col) in enumerate(taxi.locs)
    }
    score = learned.score(steps)
    assert (score.impossible, score.log_likelihood) == (0, 0)
    assert not learned.lint()


def test_cliff_walking_with_its_rewards_and_its_ending():
    steps = cliff()
    learned = ruledsl.learn(steps)
    assert len(learned.program.action_rules) == 5
    assert learned.score(steps).log_likelihood == 0
    assert learned.given(["row = 3", "col = 0"]).plan().reward == pytest.approx(-13)


def test_increments_carry_over_to_a_wider_range():
    planted = "var x: 0..3\nx = 0\n-go-> 0.6: x = x + 1 | 0.2: x = x - 1\n-back-> x = x - 1"
    learned = recovered(planted)
    assert shapes(learned) == shapes(ruledsl.parse(planted))
    wider = ruledsl.parse(learned.to_text().replace("0..3", "0..7"))
    assert wider.predict("go", given="x = 6").marginals["x = 7"] == pytest.approx(0.6, abs=0.05)
    assert "x + 1" not in ruledsl.learn(log(ruledsl.parse(planted)), categorical=True).to_text()


def test_each_object_has_its_own_quantity():
    planted = """var Level(_): 0..6
Level(a) = 6 & Level(b) = 2 & Level(c) = 0
action wait
forall x. -*,0.2-> Level(x) = Level(x) - 1
forall x. -fill(x)-> Level(x) = 6"""
    assert "-*-> Level(x) = Level(x) - 1" in shapes(recovered(planted))


def test_two_variables_are_compared():
    planted = """var Stock: 0..9
var Need: 0..9
Stock = 5 & Need = 5
-buy-> 0.5: Stock = Stock + 1 | 0.5: Stock = Stock - 1
-ask-> 0.5: Need = Need + 1 | 0.5: Need = Need - 1
Stock < Need -check-> Short
-reset-> ~Short"""
    (rule,) = (shape for shape in shapes(recovered(planted)) if "check" in shape)
    assert rule in ("Stock < Need -check-> Short", "Need > Stock -check-> Short")


def test_a_thing_is_never_put_in_two_places():
    steps = relational_lake(1500)
    learned = ruledsl.learn(steps)
    assert "define done := Hole(the-At)" in lines(learned, "define")
    for prediction in learned.predict_trace(steps):
        places = (p for atom, p in prediction.marginals.items() if atom.startswith("At"))
        assert sum(places) == pytest.approx(1)


def test_rewards_for_each_object_and_in_proportion_to_a_number():
    planted = """var Stock: 0..5
action wait
Stock = 0 & Up(a) & Up(b) & Up(c)
forall x. -*,0.2-> ~Up(x)
forall x. -mend(x)-> Up(x)
-buy-> 0.5: Stock = Stock + 1 | 0.5: Stock = Stock - 1
forall x. reward 2 when Up(x)
reward -0.5 * Stock
reward -3 for buy"""
    learned = ruledsl.learn(log(ruledsl.parse(planted), 1000))
    assert {line for line in lines(learned, "") if "reward" in line} == set(
        planted.split("\n")[-3:]
    )


def test_random_rewards_give_their_means():
    draw = random.Random(0)
    arms = [draw.choice(["left", "right"]) for _ in range(2000)]
    steps = [
        {"state": [], "action": arm, "next": [], "reward": draw.gauss(arm == "left", 1)}
        for arm in arms
    ]
    policy = ruledsl.learn(steps).plan(horizon=1)
    assert (policy.action, policy.reward) == ("left", pytest.approx(1, abs=0.1))


def test_a_time_limit_is_not_taken_for_a_state():
    steps = log(ruledsl.parse("-flip,0.5-> Lit\n-dim-> ~Lit"), 500)
    learned = ruledsl.learn([step | {"done": n % 50 == 49} for n, step in enumerate(steps)])
    assert not lines(learned, "define")
    assert [warning.code for warning in learned.warnings] == ["unexplained-ending"]


@pytest.mark.parametrize("present", [10, 35, 36])
def test_an_object_may_be_named_though_some_episodes_lack_it(present):
    rules = "forall x. -flip(x),0.5-> On(x)\nforall x. -cut(x)-> ~On(x)\n-dim-> ~Lit\n"
    worlds = [rules + "object s1 s2 s3\nOn(s1) -go-> Lit", rules + "object s2 s3\naction go"]
    steps = [
        step | {"episode": episode}
        for episode in range(40)
        for step in ruledsl.parse(worlds[episode >= present]).simulate(50, seed=episode)
    ]
    assert {s for s in shapes(ruledsl.learn(steps)) if "-go" in s} == {"On(s1) -go-> Lit"}


def test_a_file_says_which_steps_it_cannot_produce():
    draw = random.Random(0)
    values = [f"Reading = {draw.random():.4f}" for _ in range(301)]
    steps = [{"state": [values[n]], "action": "read", "next": [values[n + 1]]} for n in range(300)]
    learned = ruledsl.learn(steps)
    assert f"cannot produce {learned.score(steps).impossible} logged steps" in learned.to_text()
    assert "describe=" in learned.warnings[0].hint


def test_an_action_that_keeps_an_atom_as_it_is():
    planted = """object a b c d
action wait
Next(a, b) & Next(b, c) & Next(c, d) & Next(d, a) & Next(a, c) & Next(b, d)
forall x. -*,0.1-> Ill(x)
forall x y. Next(y, x) & Ill(y) -*,0.5-> Ill(x)
forall x. -*,0.4-> ~Ill(x)
forall x. ~Ill(x) -guard(x)-> ~Ill(x)"""
    assert "~Ill(x) -guard(x)-> ~Ill(x)" in shapes(recovered(planted))


def test_a_certain_exception_to_a_joint_rule_stays_certain():
    planted = "-*,0.4-> Y & Z\n-*,0.3-> ~Y\n-*,0.3-> ~Z\n-force-> Y\naction wait"
    learned = recovered(planted)
    assert learned.predict("force").marginals["Y"] == 1


def test_a_help_desk_history_has_no_actions():
    draw, rows = random.Random(0), []
    for ticket in range(300):
        statuses = ["new", *["open"] * draw.choice([1, 2, 3]), "closed"]
        rows += [(ticket, ticket + 7 * n, status) for n, status in enumerate(statuses)]
    draw.shuffle(rows)
    table = dict(zip(["ticket", "hour", "status"], map(list, zip(*rows, strict=True)), strict=True))
    learned = ruledsl.learn(table, episode="ticket", time="hour")
    assert learned.predict("step", given="status = new").marginals == {"status = open": 1}
    closing = learned.predict("step", given="status = open").marginals["status = closed"]
    assert closing == pytest.approx(0.5, abs=0.05)
    assert learned.score(table, episode="ticket", time="hour").steps == len(rows) - 300


def test_a_number_that_packs_a_row_and_a_column_is_a_label():
    learned = ruledsl.learn(wander("FrozenLake-v1", 10_000))
    assert learned.program.action_rules and not lines(learned, "var")


def places_taken(prediction):
    return sum(p for atom, p in prediction.marginals.items() if atom.startswith("At"))


def walk(choices, steps=1000, facts=()):
    """A thing that `go` moves to any of `choices(place)`."""
    draw, place, logged = random.Random(0), 0, []
    for _ in range(steps):
        before, action = place, draw.choice(["go", "go", "wait"])
        place = draw.choice(choices(place)) if action == "go" else place
        state, following = ([f"At(c{p})", *facts] for p in (before, place))
        logged.append({"state": state, "action": action, "next": following})
    return logged


def roads(place):
    return [(place + 1) % 70, (place * 3 + 5) % 70]


@pytest.mark.parametrize(
    "steps",
    [
        walk(lambda _: range(70)),
        walk(roads, facts=[f"Road(c{a}, c{b})" for a in range(70) for b in roads(a)]),
    ],
    ids=["anywhere", "by road"],
)
def test_a_random_move_among_many_places_has_exclusive_outcomes(steps):
    learned = ruledsl.learn(steps)
    assert learned.score(steps).impossible == 0
    assert all(places_taken(p) == pytest.approx(1) for p in learned.predict_trace(steps[:200]))


def test_two_moves_exclude_each_other_in_states_that_the_log_lacks():
    planted = """At(a)
-wind-> 0.3: East & ~West | 0.3: West & ~East | 0.4: ~East & ~West
forall x. East & At(x) -sail,0.6-> At(e) & ~At(x)
forall x. West & At(x) -sail,0.6-> At(w) & ~At(x)
forall x. At(x) -row-> At(a) & ~At(x)"""
    learned = ruledsl.learn(log(ruledsl.parse(planted)))
    states = learned.given(["East", "West", "At(a)"]).simulate(1, episodes=50, do=["sail"])
    assert {sum(atom.startswith("At") for atom in step["next"]) for step in states} == {1}


def test_a_deterministic_number_gets_a_rule_for_each_pair_seen():
    steps = wander(TAXI, 10_000)
    score = ruledsl.learn(steps).score(steps)
    assert (score.impossible, score.log_likelihood) == (0, 0)


def test_many_increments_and_a_reset_over_a_wide_range():
    draw, stock, steps = random.Random(0), 200, []
    for _ in range(1500):
        before, action = stock, "fill" if stock < 30 or draw.random() < 0.05 else "sell"
        stock = 200 if action == "fill" else stock - draw.randint(1, 12)
        steps.append({"state": [f"S = {before}"], "action": action, "next": [f"S = {stock}"]})
    learned = ruledsl.learn(steps)
    assert learned.score(steps).impossible == 0
    assert learned.predict("fill", given="S = 77").marginals == {"S = 200": 1}
    sold = learned.predict("sell", given="S = 77").marginals
    assert sold == pytest.approx({f"S = {77 - n}": 1 / 12 for n in range(1, 13)}, abs=0.03)


def corridor(last_rows):
    """Delivering at the far end pays and ends the episode, which the state does not show."""
    draw, rows = random.Random(0), []
    for run in range(100):
        place, done = 0, False
        while not done:
            action = draw.choice(["on", "back", "deliver"])
            done = (place, action) == (2, "deliver")
            rows.append((run, place, action, 9 if done else -1, done))
            place = min(max(place + (action == "on") - (action == "back"), 0), 2)
        rows += [(run, place, None, None, None)] * last_rows
    return dict(
        zip(["run", "x", "do", "pay", "end"], map(list, zip(*rows, strict=True)), strict=True)
    )


@pytest.mark.parametrize("last_rows", [0, 1])
def test_an_ending_that_no_state_shows_is_an_effect(last_rows):
    table, roles = corridor(last_rows), {"action": "do", "episode": "run", "reward": "pay"}
    learned = ruledsl.learn(table, done="end", **roles)
    assert "x = 2 -deliver-> done" in shapes(learned) or "x >= 2 -deliver-> done" in shapes(learned)
    assert not learned.warnings
    assert learned.given("x = 0").plan().reward == pytest.approx(7)
    score = learned.score(table, done="end", **roles)
    assert (score.steps, score.log_likelihood) == (len(table["x"]) - 100 * last_rows, 0)


def test_rules_that_do_not_set_done_are_scored_without_the_steps_that_lack_a_next_state():
    table = corridor(last_rows=0)
    rules = ruledsl.parse("var x: 0..2\n-on-> x = x + 1\n-back-> x = x - 1\naction deliver")
    score = rules.score(table, action="do", episode="run", reward="pay", done="end")
    assert (score.steps, score.impossible) == (len(table["x"]) - 100, 0)
    assert [warning.code for warning in score.warnings] == ["no-last-state"]


def test_a_reward_for_each_action_is_written_so():
    planted = "var S: 0..20\nS = 5\n-buy-> S = S + 2\n-sell-> S = S - 1\naction wait\n"
    rewards = {"reward -4 for buy", "reward 3 for sell"}
    learned = ruledsl.learn(log(ruledsl.parse(planted + "\n".join(rewards)), 500))
    assert lines(learned, "reward") == rewards


def test_an_action_may_say_by_how_much():
    draw, stock, steps = random.Random(0), 20, []
    for _ in range(1000):
        before, amount, action = stock, draw.randint(1, 5), draw.choice(["buy", "sell"])
        stock = min(max(stock + (amount if action == "buy" else -amount), 0), 40)
        states = {"state": [f"S = {before}"], "next": [f"S = {stock}"]}
        steps.append({"action": f"{action}({amount})", **states})
    assert shapes(ruledsl.learn(steps)) == {
        f"-{action}({amount})-> S = S {sign} {amount}"
        for action, sign in (("buy", "+"), ("sell", "-"))
        for amount in range(1, 6)
    }


def test_a_certain_rule_leaves_the_other_effects_of_a_joint_rule_that_it_opposes():
    planted = "-*,0.4-> Y & Z\n-*,0.3-> ~Y\n-*,0.5-> ~Z\n-force-> ~Y\n-force,0.4-> Z\naction wait"
    steps = log(ruledsl.parse(planted))
    assert ruledsl.learn(steps).score(steps).impossible == 0


def test_a_certain_rule_that_keeps_an_atom_still_has_its_other_effects():
    planted = """object a b c
action wait
forall x. -*,0.3-> Y(x)
forall x. -*,0.3-> ~Z(x)
forall x. -reset-> Z(x) & ~Y(x)"""
    steps = log(ruledsl.parse(planted), 1000)
    assert ruledsl.learn(steps).score(steps).impossible == 0


def test_a_number_that_is_drawn_afresh_is_compared_with_one_that_counts():
    calls = " | ".join(f"0.16: target = {floor}" for floor in range(1, 7))
    planted = f"""var floor: 1..6
floor = 3 & target = 3

floor < target -move-> floor = floor + 1
floor > target -move-> floor = floor - 1
floor = target -wait-> {calls}"""
    assert shapes(recovered(planted)) == shapes(ruledsl.parse(planted))


def test_rewards_in_proportion_to_a_change_and_to_an_argument():
    planted = """object 1 2 3
var stock: 0..12
stock = 5

-sell-> 0.3: stock = stock - 1 | 0.3: stock = stock - 2 | 0.3: stock = stock - 3
forall x. -order(x)-> stock = stock + x
reward 4 * (stock[-1] - stock) for sell
forall x. reward -2 * x for order(x)"""
    learned = ruledsl.learn(log(ruledsl.parse(planted)))
    assert lines(learned, ("reward", "forall x. reward")) == {
        "reward 4 * (stock[-1] - stock) for sell",
        "forall x. reward -2 * x for order(x)",
    }
    assert learned.given("stock = 0").plan(horizon=2).action == "order(2)"


@pytest.mark.parametrize("cost", ["reward -2 when Wear(x) = 4", "reward -0.5 * Wear(x)"])
def test_a_cost_for_each_object_by_its_number(cost):
    planted = f"""var Wear(_): 0..4
Machine(m1) & Machine(m2) & Machine(m3) & Machine(m4)
Wear(m1) = 0 & Wear(m2) = 0 & Wear(m3) = 0 & Wear(m4) = 0

forall x. -*,0.4-> Wear(x) = Wear(x) + 1
forall x. -fix(x)-> Wear(x) = 0
forall x. {cost}
action wait"""
    learned = recovered(planted)
    assert lines(learned, ("reward", "forall x. reward")) == {f"forall x. {cost}"}
    fixes = [step for step in log(ruledsl.parse(planted)) if step["action"] != "wait"]
    worn = sum(f"Wear({step['action'][4:-1]}) = 0" not in step["state"] for step in fixes)
    assert f"Wear(x) = 0  # {worn} of {worn}" in learned.to_text()
    assert shapes(learned) == shapes(ruledsl.parse(planted))


def test_an_argument_keeps_the_type_that_it_always_has():
    draw, steps, kinds = random.Random(0), [], ["Task(t1)", "Task(t2)", "Worker(w)"]
    for _ in range(200):
        task, action = draw.choice(["t1", "t2"]), draw.choice(["start", "stop"])
        sides = [kinds, [*kinds, f"Running({task})"]][:: 1 if action == "start" else -1]
        steps.append({"state": sides[0], "action": f"{action}({task})", "next": sides[1]})
    assert "Running(w)" not in ruledsl.learn(steps).predict("start(w)", given=kinds).marginals


def test_a_cell_that_an_action_empties_is_a_value():
    draw, owner, rows = random.Random(0), None, []
    for _ in range(500):
        action = draw.choice(["release", "take(ann)", "take(bob)", "wait"])
        rows.append({"owner": owner, "do": action})
        owner = {"release": None, "wait": owner}.get(action, action[5:-1])
    learned = ruledsl.learn(rows, action="do")
    assert '-release-> owner = "?"' in shapes(learned)
    assert (learned.warnings, learned.score(rows, action="do").log_likelihood) == ((), 0)
    (miss, *_) = (
        ruledsl.parse("owner = ann\naction release, take(_), wait").score(rows, action="do").worst
    )
    assert "\N{OHM SIGN}" not in str(miss.surprises)


def test_actions_may_be_integers():
    steps = [
        {"state": state, "action": action, "next": following}
        for state in ([], ["A"])
        for action, following in ((0, ["A"]), (5, []))
    ]
    learned = ruledsl.learn(steps * 30)
    assert learned.predict(0)["A"] == learned.predict(["5", 0])["A"] == 1


def test_a_value_that_is_only_ever_left_does_not_hide_the_action():
    planted = """Status(t1) = open & Status(t2) = open & Status(t3) = closed

forall x. -close(x)-> Status(x) = closed
action wait, read(_)"""
    assert shapes(recovered(planted)) == {"-close(x)-> Status(x) = closed"}


def test_a_reward_for_each_related_pair():
    planted = """Near(a, b) & Near(b, c) & Near(a, c) & Near(c, a)

forall x. -flip(x)-> 0.5: Up(x) | 0.5: ~Up(x)
forall x y. Near(x, y) -cut(x, y),0.2-> ~Near(x, y)
forall x y. reward 3 when Near(x, y) & Up(x)"""
    learned = ruledsl.learn(log(ruledsl.parse(planted), 1000))
    assert lines(learned, ("reward", "forall x y. reward")) == {planted.splitlines()[-1]}


def test_two_objects_get_one_rule_for_both():
    planted = """O(a) & O(b) & Next(a, b)

forall x: O. ~Shield(x) -*,0.1-> Hit(x)
forall x: O. -guard,0.5-> Shield(x)
action wait"""
    learned = ruledsl.learn(log(ruledsl.parse(planted), 3000, episode=15))
    assert shapes(learned) == shapes(ruledsl.parse(planted))


def test_one_shared_value_is_no_copy():
    planted = """O(a) & O(b) & O(c) & Mode(a) = low & Mode(b) = low & Mode(c) = high
0.5: Load = low | 0.2: Load = mid | 0.3: Load = high

forall x: O. Load = mid -*,0.2-> Mode(x) = mid
-*,0.1-> Load = high
action wait, rest"""
    learned = ruledsl.learn(log(ruledsl.parse(planted), 3000, episode=15))
    assert shapes(learned) == shapes(ruledsl.parse(planted))


def test_a_value_that_vanishes_is_named_as_the_cause_of_impossible_steps():
    steps = [
        {"state": state, "action": action, "next": following}
        for state in ([], ["Owner = ann"])
        for action, following in (("take", ["Owner = ann"]), ("release", []))
    ]
    (warning,) = ruledsl.learn(steps * 30).warnings
    assert (warning.code, "a value from Owner" in warning.hint) == ("impossible-step", True)
