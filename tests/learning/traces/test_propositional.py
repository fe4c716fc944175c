import random
from itertools import pairwise

import pytest

import ruledsl
from tests.learning.traces.planting import distance, example, log, recovered, shapes

DRIFT = "".join(f"-*,0.3-> {name}\n-*,0.3-> ~{name}\n" for name in "ABC")


def test_exclusive_or_values_thresholds_and_uncaused_changes():
    learned = shapes(recovered(example("lamps"), 3000))
    assert {"-*-> ~Lit", "Heat >= 30 -press-> Blown", "-mend-> ~Blown"} <= learned
    assert "-turn-dial-> Heat = 10 | Heat = 20 | Heat = 30 | Heat = 40" in learned
    assert len(learned) == 10


def test_a_pair_that_says_nothing_apart_is_found():
    recovered(DRIFT + "A & ~B -go,0.8-> Z\n~A & B -go,0.8-> Z\n-undo-> ~Z", within=0.04)


def test_chances_that_overlap_and_override_get_their_own_probabilities():
    learned = recovered(example("overlap"), 5000)
    fitted = {
        " & ".join(map(str, rule.conditions)): rule.outcomes[0].probability
        for rule in learned.program.action_rules
        if rule.action and rule.action.name == "blow"
    }
    assert fitted == pytest.approx({"Spark": 0.7, "Spark & Wet": 0.1, "Flame": 0.5}, abs=0.06)


def test_comments_count_the_tries():
    steps = [{"state": [], "action": "go", "next": ["Z"] * (n % 4 > 0)} for n in range(40)]
    steps += [{"state": [], "action": "wait", "next": []}] * 40
    assert "-go,0.75-> Z  # 30 of 40" in ruledsl.learn(steps).to_text()


def test_a_log_with_one_action():
    recovered(DRIFT.replace("*", "tick") + "A & B -tick,0.7-> Z\nC -tick,0.5-> ~Z")


def test_a_certain_rule_keeps_its_effect_from_being_undone():
    learned = recovered("action wait, rest\n-*,0.3-> ~Up\n-lift-> Up")
    assert shapes(learned) == {"-*-> ~Up", "-lift-> Up"}


def test_a_toggle_does_not_hold_either_value():
    learned = recovered("action wait\nUp -flip-> ~Up\n~Up -flip-> Up")
    assert shapes(learned) == {"Up -flip-> ~Up", "~Up -flip-> Up"}


def test_dependent_effects():
    learned = shapes(recovered(example("dependent"), 4000))
    assert {"P & R -a-> Q | Q & S", "-toss-> Heads | Tails", "-ring-> Bell & Buzzer"} <= learned
    assert {"P -a-> Q", "R -a-> S"} <= learned


def test_independent_effects_stay_apart():
    learned = shapes(recovered("-go,0.5-> Y\n-go,0.5-> Z\n-undo-> ~Y & ~Z"))
    assert learned == {"-go-> Y", "-go-> Z", "-undo-> ~Y & ~Z"}


def test_an_exception_for_one_of_two_joint_effects_keeps_the_other():
    planted = ruledsl.parse(
        "action wait\n-*,0.4-> Y & Z\n-go-> 0.4: Y & Z | 0.5: Y\n-undo-> ~Y & ~Z"
    )
    steps = log(planted)
    assert recovered(planted).score(steps).impossible == 0


def test_a_variable_with_many_cases_becomes_a_table():
    moves = (("up", 1), ("down", -1))
    planted = "Cell = c0\n\n" + "".join(
        f"Cell = c{n} -{move}-> 0.6: Cell = c{(n + by) % 8} | 0.3: Cell = c{(n + 3 * by) % 8}\n"
        for n in range(8)
        for move, by in moves
    )
    assert shapes(recovered(planted, 4000)) == shapes(ruledsl.parse(planted))


def test_a_threshold_on_a_column_of_measurements(write):
    rng, rows, fan = random.Random(0), ["Temp,Fan,act"], False
    for _ in range(1000):
        heat, action = round(rng.uniform(10, 40), 2), rng.choice(["check", "off"])
        rows.append(f"{heat},{fan},{action}")
        fan = action == "check" and (fan or heat >= 27.5)
    learned = ruledsl.learn(write("log.csv", "\n".join(rows)), action="act")
    (rule,) = (rule for rule in learned.program.action_rules if rule.conditions)
    assert rule.certain
    assert rule.conditions[0].value == pytest.approx(27.5, abs=0.2)
    assert "no rule sets Temp" in learned.warnings[0].message


def test_history():
    planted = example("echo")
    assert "Signal[-2] -listen-> Echo" in shapes(recovered(planted, history=2))
    assert "[-" not in ruledsl.learn(log(planted)).to_text()


def test_history_never_crosses_episodes():
    rng = random.Random(0)
    signals = [rng.random() < 0.5 for _ in range(400)]
    steps = [
        {"state": ["Signal"] * now, "action": "listen", "next": ["Signal"] * now + ["Echo"] * past}
        for past, now in pairwise(signals)
    ]
    apart = [step | {"episode": number} for number, step in enumerate(steps)]
    assert "Signal[-1]" in ruledsl.learn(steps, history=1).to_text()
    assert "Signal" not in ruledsl.learn(apart, history=1).to_text()


def test_the_starter_that_sometimes_works():
    planted = example("car")
    learned = recovered(planted, 6000, within=0.04)
    assert "item turn-works := KeyIn -turn-> EngineOn" in learned.to_text()
    assert {"-repair-> turn-works", "-splash-> ~turn-works"} <= shapes(learned)
    assert "KeyIn & turn-works -turn-> EngineOn" in shapes(learned)
    fresh = log(planted, 1000, seed=3)
    blind = ruledsl.parse(
        "action repair, splash\n-insert-> KeyIn\n-remove,0.3-> ~KeyIn\n-stop-> ~EngineOn\n"
        "KeyIn -turn,0.5-> EngineOn"
    ).fit(fresh)
    ours, best, worst = (kb.score(fresh).log_likelihood for kb in (learned, planted, blind))
    assert ours - worst > 0.7 * (best - worst) > 0


def test_failures_that_come_at_random_make_no_item():
    assert not recovered("-turn,0.5-> EngineOn\n-stop-> ~EngineOn").program.items


def test_near_limits_the_conditions(write):
    planted = ruledsl.parse(DRIFT + "A & B -go,0.9-> Z\n-undo-> ~Z")
    steps = log(planted)
    learned = ruledsl.learn(steps, near=write("near.txt", "# wiring\nZ: A, C\n"))
    assert "A -go-> Z" in shapes(learned)
    assert distance(ruledsl.learn(steps, near={"Z": ("A", "B")}), planted) < 0.03


def test_near_reports_a_bad_line_and_an_unknown_name(write):
    steps = log(example("echo"), 200)
    with pytest.raises(ruledsl.RuleError, match=r"near\.txt:2:6"):
        ruledsl.learn(steps, near=write("near.txt", "Echo: Signal\nEcho Signal\n"))
    (warning,) = ruledsl.learn(steps, near={"Echo": ("Singal",)}).warnings
    assert warning.hint == "did you mean Signal?"


def test_significance_sets_how_much_evidence_a_rule_needs():
    steps = [{"state": [], "action": "go", "next": ["Z"] * (n % 5 < 3)} for n in range(50)]
    steps += [{"state": [], "action": "wait", "next": ["Z"] * (n % 5 < 1)} for n in range(50)]
    assert len(shapes(ruledsl.learn(steps))) == 2
    assert shapes(ruledsl.learn(steps, significance=1e-9)) == {"-*-> Z"}
