"""Effects that belong together stay together: on different objects, and in one-hot encodings."""

import random

import pytest

import ruledsl
from tests.learning.traces.planting import log, recovered, shapes

CREW = """Worker(w1) & Worker(w2) & Task(t0) & Task(t1) & Task(t2) & Free(w1) & Free(w2)

forall w t. Task(t) & Free(w) & ~Done(t) -assign(w, t)-> On(w, t) & ~Free(w)
forall t. Task(t) -clear(t)-> ~Done(t) & ~Failed(t)
"""


def test_effects_on_two_objects_are_one_outcome():
    learned = recovered(CREW + "forall w t. On(w, t) -wait,0.5-> ~On(w, t) & Free(w) & Done(t)")
    assert "On(x, y) -wait-> Done(y) & Free(x) & ~On(x, y)" in shapes(learned)


def test_exclusive_outcomes_on_two_objects():
    finish = "0.2: ~On(w, t) & Free(w) & Done(t) | 0.1: ~On(w, t) & Free(w) & Failed(t)"
    learned = recovered(f"{CREW}forall w t. On(w, t) -*-> {finish}\naction wait", 3000)
    busy = learned.given("Worker(a) & Task(b) & On(a, b)")
    torn = ["Free(a) & On(a, b)", "Done(b) & Failed(b)", "~On(a, b) & ~Done(b) & ~Failed(b)"]
    assert set(busy.predict("wait", query=torn).queries.values()) == {0}


def test_a_consequence_keeps_its_own_condition():
    planted = """Cart(c1) & Cart(c2) & Glass(b1) & Glass(b2)
Floor(b1) & Floor(b2) & Floor(b3) & Floor(b4)

forall c b. Cart(c) & Floor(b) -put(c, b)-> In(c, b) & ~Floor(b) & ~Broken(b)
forall c b. In(c, b) -shake(c),0.4-> ~In(c, b) & Floor(b)
forall c b. In(c, b) & Glass(b) -shake(c),0.4-> ~In(c, b) & Floor(b) & Broken(b)"""
    loaded = recovered(planted, 3000).given("Cart(c) & In(c, a) & In(c, b) & Glass(b)")
    torn = ["Broken(a)", "Floor(b) & ~Broken(b)", "Floor(b) & In(c, b)"]
    assert set(loaded.predict("shake(c)", query=torn).queries.values()) == {0}


def test_an_independent_effect_is_no_consequence_of_a_frequent_one():
    lamps = " & ".join(f"Lit(l{number})" for number in range(12))
    planted = f"""{lamps}

forall x. -*,0.6-> ~Lit(x)
forall x. -*,0.6-> Lit(x)
-*,0.3-> Rain
-*,0.3-> ~Rain
action wait"""
    rules = ruledsl.learn(log(ruledsl.parse(planted))).program.action_rules
    assert [len(rule.effects) for rule in rules] == [1] * 4


def drifts(draw, place, action):
    if action == "go" and draw.random() < 0.8:
        return (place + 1) % 4
    return draw.randrange(4) if draw.random() < 0.2 else place


def is_sent(draw, place, action):
    return (action == "go") if draw.random() < 0.8 else draw.randrange(4)


@pytest.mark.parametrize("move", [drifts, is_sent])
def test_one_hot_columns_keep_exactly_one_place(move):
    draw, place, rows, names = random.Random(0), 0, [], ["inA", "inB", "inC", "inD"]
    for _ in range(3000):
        action = draw.choice(["go", "wait"])
        rows.append({name: int(k == place) for k, name in enumerate(names)} | {"do": action})
        place = move(draw, place, action)
    learned = ruledsl.learn(rows, action="do")
    assert not learned.score(rows, action="do").impossible
    nowhere = " & ".join(f"~{name}" for name in names)
    for start in names:
        for action in ("go", "wait"):
            after = learned.predict(action, given=start, query=nowhere)
            assert (after.queries[nowhere], sum(after.marginals.values())) == pytest.approx((0, 1))


def test_a_certain_change_of_status_denies_the_others():
    ring = " & ".join(f"Near(p{k}, p{(k + 1) % 6})" for k in range(6))
    planted = f"""{ring} & I(p0) & I(p3) & S(p1) & S(p2) & S(p4) & S(p5)

forall x y. Near(y, x) & I(y) & S(x) -*,0.4-> I(x) & ~S(x)
forall x. I(x) -*,0.15-> R(x) & ~I(x)
forall x. R(x) -*,0.3-> S(x) & ~R(x)
forall x. S(x) -jab(x)-> R(x) & ~S(x) & ~I(x)
action wait"""
    learned = ruledsl.learn(log(ruledsl.parse(planted), episode=10))
    assert learned.predict("jab(b)", given="Near(a, b) & I(a) & S(b)")["I(b)"] == 0
