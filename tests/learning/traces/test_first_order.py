import random
import re

import pytest

import ruledsl
from benchmarks import grids
from benchmarks.traces import TARGETS, error
from tests.learning.traces.planting import distance, example, log, recovered, shapes, shipped


@pytest.mark.parametrize("domain", TARGETS)
def test_simulators_logs_predict_larger_worlds(domain):
    learned = ruledsl.learn(shipped(domain, "train")[:2000])
    assert error(learned, shipped(domain, "test")) <= TARGETS[domain][0]
    assert not learned.lint()
    assert len(learned.program.action_rules) <= {"crossingtraffic": 13, "tamarisk": 12}.get(
        domain, 10
    )


def test_a_description_that_picks_one_object_gets_a_name():
    learned = recovered(example("fixation"))
    assert "define the-Fixated := the x. Fixated(x)" in learned.to_text()
    assert "define some-Holding := exists x. Holding(x)" in learned.to_text()
    assert "~Heavy(the-Fixated) & ~some-Holding -pickup-> Holding(the-Fixated)" in shapes(learned)


def test_each_neighbour_is_a_chance_in_a_larger_world():
    planted = example("wildfire")
    plots = [f"q{n}" for n in range(12)]
    facts = [f"Plot({p}) & Fuel({p})" for p in plots] + ["Burning(q0) & Burning(q1)"]
    facts += [f"Next({a}, {b})" for a in plots[:4] for b in plots[4:]]
    larger = log(planted.given(facts), 200, seed=3, episode=5)
    assert distance(recovered(planted), planted, larger) < 0.03


def test_counts_on_a_grid_with_a_four_place_relation():
    learned = ruledsl.learn(list(grids.log("life", [3, 4], 800)))
    assert "count z u. NEIGHBOR(x, y, z, u) & alive(z, u)" in learned.to_text()
    assert error(learned, list(grids.log("life", [5], 60, seed=1))) < 0.4


def test_repeated_arguments_and_inequality():
    learned = recovered(
        "forall x. -link(x, x)-> Loop(x)\n"
        "forall x y. x != y -link(x, y),0.8-> Edge(x, y) & Edge(y, x)\n"
        "forall x y. -wipe-> ~Edge(x, y) & ~Loop(x)\n"
        "Node(n1) & Node(n2) & Node(n3)",
        1000,
    )
    assert {"-link(x, x)-> Loop(x)", "x != y -link(x, y)-> Edge(x, y) & Edge(y, x)"} <= shapes(
        learned
    )


def test_values_come_from_arguments_and_along_relations():
    learned = recovered(
        "forall a b. Loc = a & Door(a, b) -go(b),0.9-> Loc = b\n"
        "forall c. Paint(c) -paint(c)-> Color = c\n"
        "Loc = r1 & Door(r1, r2) & Door(r2, r3) & Door(r3, r1) & Door(r2, r1)\n"
        "Paint(red) & Paint(green)"
    )
    assert {"Door(y, x) & Loc = y -go(x)-> Loc = x", "Paint(x) -paint(x)-> Color = x"} == shapes(
        learned
    )


def test_rules_about_particular_objects():
    learned = recovered(
        "forall x. Switch(x) -*,0.3-> On(x)\nforall x. -*,0.3-> ~On(x)\n"
        "On(s1) & On(s3) -go,0.9-> Lit(l1)\nOn(s2) -go,0.4-> Lit(l2)\n"
        "forall x. -dim-> ~Lit(x)\nSwitch(s1) & Switch(s2) & Switch(s3)"
    )
    assert {"On(s1) & On(s3) -go-> Lit(l1)", "On(s2) -go-> Lit(l2)"} <= shapes(learned)


def test_names_that_need_quotes_or_clash_with_variables():
    recovered(
        'forall a b. "next to"(a, b) & "is on"(a) -"turn on"(b),0.8-> "is on"(b)\n'
        'forall a. "next to"(a, a) -*,0.5-> "is on"(a)\nforall a. -*,0.2-> ~"is on"(a)\n'
        'object x y "a b" 7\n"next to"(x, x) & "next to"(x, y) & "next to"(y, "a b")\n'
        '"next to"("a b", 7)',
        within=0.04,
    )


def anonymous(steps, as_percepts=False):
    """The steps with new names, dealt at random, in every frame."""
    rng = random.Random(0)

    def hide(frame, *others):
        names = sorted({n for a in frame for own in re.findall(r"\((.*)\)", a) for n in split(own)})
        new = dict(zip(names, rng.sample([f"u{n}" for n in range(99)], len(names)), strict=True))

        def rename(text):
            return re.sub(r"\((.*)\)", lambda m: f"({', '.join(map(new.get, split(m[1])))})", text)

        atoms = sorted(map(rename, frame))
        percept = f"exists {' '.join(new.values())}. {' & '.join(atoms)}"
        return percept if as_percepts else atoms, *map(rename, others)

    for step in steps:
        state, action = hide(step["state"], step["action"])
        (following,) = hide(step["next"])
        yield {"episode": step["episode"], "state": state, "action": action, "next": following}


def split(arguments):
    return arguments.replace(" ", "").split(",")


def test_objects_are_matched_between_frames():
    planted = example("boxes")
    learned = ruledsl.learn(list(anonymous(log(planted, 1000))), match_objects=True)
    assert distance(learned, planted) < 0.03
    assert len(shapes(learned)) == 4


def test_blocks_that_look_alike_are_matched_by_the_action():
    steps = list(anonymous(shipped("blocks", "train")[:300]))
    assert error(ruledsl.learn(steps, match_objects=True), shipped("blocks", "test")[:100]) == 0


def test_history_follows_matched_objects():
    planted = ruledsl.parse(
        "forall x. -*,0.4-> Lit(x)\nforall x. -*,0.4-> ~Lit(x)\n"
        "forall x. Lit(x)[-1] -poke(x)-> Hot(x)\nforall x. -cool(x)-> ~Hot(x)\n"
        "Red(p) & Big(p) & Soft(p) & Blue(q) & Small(q) & Hard(q)"
    )
    learned = ruledsl.learn(list(anonymous(log(planted, 500))), match_objects=True, history=1)
    assert "Lit(x)[-1] -poke(x)-> Hot(x)" in shapes(learned)


def test_the_likeliest_percept_is_taken_and_the_doubt_reported():
    planted = example("boxes")
    steps = list(anonymous(log(planted, 500), as_percepts=True))
    for step in steps[:7]:
        step["next"] = f"0.2: exists z. Loose(z) | 0.8: {step['next']}"
    learned = ruledsl.learn(steps, match_objects=True)
    assert [warning.message for warning in learned.warnings] == ["7 frames in doubt"]
    assert distance(learned, planted) < 0.06
    assert planted.given("Box(bin)").score(steps).impossible == 0


@pytest.mark.parametrize("actions", [("left", "right"), ("*", "*")])
def test_leaving_and_arriving_are_one_rule_though_every_action_leaves_alike(actions):
    ring = " & ".join(f"Next(c{n}, c{(n + 1) % 5})" for n in range(5))
    rules = [
        f"forall x y. At(x) & {road} -{action},0.8-> At(y) & ~At(x)"
        for road, action in zip(("Next(x, y)", "Next(y, x)"), actions, strict=True)
    ]
    planted = "\n".join([*rules[: len(set(actions))], "action left, right", f"At(c0) & {ring}"])
    learned = recovered(planted, 1000)
    assert {len(rule.effects) for rule in learned.program.action_rules} == {2}


@pytest.mark.parametrize("seed", range(1, 4))
def test_a_joint_effect_on_any_object_is_not_split_by_the_objects_looks(seed):
    learned = ruledsl.learn(log(example("boxes"), 1000, seed))
    assert [shape for shape in shapes(learned) if "shake" in shape] == [
        "In(y, x) & Open(x) -shake(x)-> Loose(y) & ~In(y, x)"
    ]


def test_each_value_of_any_objects_variable_gets_its_rate():
    learned = recovered(
        "forall x. Thing(x) -*-> 0.1: Color(x) = red | 0.2: Color(x) = green"
        " | 0.05: Color(x) = blue\n"
        "action wait, rest\nThing(p1) & Thing(p2) & Color(p1) = red & Color(p2) = blue",
        1000,
    )
    assert len(learned.program.action_rules) == 1
