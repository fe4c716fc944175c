"""Expressions, aggregates and types in action rules, through each way of taking a step."""

import json

import pytest

import ruledsl
from ruledsl.dynamics.state_space import state_row
from tests.dynamics.reference import mixed
from tests.dynamics.test_state_space import spaced, successors

SHOP = """
var Stock: 0..5
Stock = 1
Demand = 2
Stock > 0 -sell,0.5-> Stock = Stock - Demand
-order-> Stock = Stock + 2 * Demand
Stock > Stock[-1] -*-> Rising
"""

SHIP = """
var Fee: 0..30
Box(a) & Box(b) & Box(c) & Weight(a) = 1.5 & Weight(b) = 2 & Weight(c) = 6 & Weight(dog) = 9
define Load := sum x. Weight(x) where In(x)
define Usual := mean x. Weight(x) where In(x)
define Top := max x. Weight(x) where In(x)
define Spare := 8 - Load
forall x: Box. -pack,0.5-> In(x)
Spare < 0 -sail-> Sunk
Usual = 1.75 -sail-> Even
Top >= 2 -sail-> Fee = Load * 2
~In(_) -sail-> Empty
"""

CASES = [
    (SHOP, ["sell"], {"Stock = 0": 0.5, "Stock = 1": 0.5}),
    (SHOP, ["order", "order"], {"Stock = 5": 1, "Rising": 1}),
    (SHOP, ["sell", "order", "sell"], {"Stock = 2": 0.25, "Stock = 5": 0.25, "Rising": 1}),
    (
        SHIP,
        ["pack", "sail"],
        {"Sunk": 1 / 8, "Even": 1 / 8, "Empty": 1 / 8, "Fee = 7": 1 / 8, "Fee = 19": 1 / 8},
    ),
    ("Old = red\nNew = blue\n-swap-> Old = New & New = Old", ["swap"], {"Old = blue": 1}),
    ("var L: 0..3\nL = 1\nA\nB\nA -*-> L = L - 1\nB -fill-> L = 3", ["fill"], {"L = 3": 1}),
    ("var L: 0..3\nL = 1\nA\nB\nA -*-> L = L - 1\nB -keep-> L = 1", ["keep"], {"L = 1": 1}),
    ("var L: 0..3\nL = 1\nA\nA -*-> L = L - 1\nB -fill-> L = 3", ["fill"], {"L = 0": 1}),
]
cases = pytest.mark.parametrize(("text", "actions", "right"), CASES)


@cases
def test_exact_prediction(text, actions, right):
    predicted = ruledsl.parse(text).predict(actions)
    assert {name: predicted[name] for name in right} == pytest.approx(right)


@cases
def test_sampled_prediction(text, actions, right):
    predicted = ruledsl.parse(text).predict(actions, samples=4000, seed=1)
    assert {name: predicted[name] for name in right} == pytest.approx(right, abs=0.03)


@cases
def test_state_space(text, actions, right):
    space, states = spaced(text)
    for action in map(space.actions.index, actions):
        steps = ((p, successors(space, state, action)) for state, p in states.items())
        states = mixed((after, p * q) for p, following in steps for after, q in following.items())
    holding = {state: space.describe(state_row(state)[0]) for state in states}
    found = {name: sum(p for s, p in states.items() if name in holding[s]) for name in right}
    assert found == pytest.approx(right)


@pytest.mark.parametrize("text", [SHOP, SHIP])
def test_a_simulated_trace_is_possible_when_replayed(text, run, write):
    write("kb.rules", text)
    run("simulate", "kb.rules", "--steps", 6, "--episodes", 20, "--seed", 1, "-o", "log.jsonl")
    score = json.loads(run("score", "kb.rules", "log.jsonl", "--json").stdout)
    assert (score["steps"], score["impossible"]) == (120, 0)


def test_a_query_may_calculate():
    query = "Stock * 2 < Demand"
    assert ruledsl.parse(SHOP).predict(["sell"], query=[query])[query] == 0.5


def test_a_query_may_ask_for_something():
    answers = ruledsl.parse(SHIP).predict(["pack"], query=["In(_)", "~In(_)"])
    assert (answers["In(_)"], answers["~In(_)"]) == (7 / 8, 1 / 8)


def test_ppddl_says_what_it_cannot_express():
    with pytest.raises(ruledsl.RuleError, match=r"arithmetic.* cannot be exported"):
        ruledsl.parse(SHOP).export("ppddl")


def test_why_not_shows_the_condition_as_written():
    text = "A = 1\nB = 2\nN(o) = 1\nforall x. N(x) + A > B -go(x)-> C"
    assert "N(o) + A > B does not hold" in str(ruledsl.parse(text).predict(["go(o)"]))
