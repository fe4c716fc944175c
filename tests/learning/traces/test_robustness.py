import json
import os
import random
import subprocess
import sys
from itertools import pairwise

import pytest

import ruledsl
from benchmarks.domains import corrupted
from benchmarks.gym_logs import unnamed_towers
from benchmarks.traces import error
from tests.learning.traces.planting import example, log, shapes, shipped


def noise(seed):
    rng = random.Random(seed)
    rates = {"A": 0.5, "B": 0.3, "C": 0.03, "P(o1)": 0.5, "P(o2)": 0.5}
    frames = [[atom for atom, rate in rates.items() if rng.random() < rate] for _ in range(301)]
    return [{"state": a, "action": rng.choice("ab"), "next": b} for a, b in pairwise(frames)]


def test_pure_noise_gives_only_base_rates():
    def is_plain(seed):
        learned = ruledsl.learn(noise(seed))
        rules = learned.program.action_rules
        plain = all(not (r.conditions or r.action) and len(r.effects) == 1 for r in rules)
        return plain and len(rules) == 8 and not learned.warnings

    assert sum(map(is_plain, range(40))) >= 38


@pytest.mark.parametrize(("domain", "rules"), [("blocks", 4), ("tireworld", 3)])
def test_errors_of_observation_are_mended(domain, rules):
    learned = ruledsl.learn(list(corrupted(shipped(domain, "train")[:1500])))
    assert error(learned, shipped(domain, "test")[:100]) < 0.02
    assert len(learned.program.action_rules) == rules
    assert [warning.code for warning in learned.warnings] == ["noisy-log"]


def test_a_real_change_that_lasts_one_step_is_no_error():
    planted = ruledsl.parse("action wait\n-*,0.05-> Alarm\nAlarm -*-> ~Alarm")
    learned = ruledsl.learn(log(planted))
    assert not learned.warnings
    assert learned.predict("wait").marginals["Alarm"] == pytest.approx(0.05, abs=0.015)


def test_the_same_log_gives_the_same_bytes(write):
    steps = log(example("dependent"), 600) + log(example("boxes"), 400)
    path = write("log.jsonl", "".join(json.dumps(step) + "\n" for step in steps))
    script = "import ruledsl, sys; print(ruledsl.learn(sys.argv[1]))"
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script, path],
            env=os.environ | {"PYTHONHASHSEED": seed, "OPENBLAS_NUM_THREADS": "1"},
        )
        for seed in "12"
    )
    assert first == second
    assert b"-toss->" in first


def test_a_malformed_line_is_named(run, write):
    good = '{"state": [], "action": "go", "next": ["A"]}\n'
    result = run("learn", write("log.jsonl", good + good.replace('"A"', '"A("')))
    assert result.exit_code == 1
    assert "log.jsonl:2:" in result.stderr


@pytest.mark.parametrize(("following", "steps"), [(["A"], 1), (["A"], 3), ([], 500)])
def test_a_log_too_small_says_so(run, write, following, steps):
    line = json.dumps({"state": [], "action": "go", "next": following}) + "\n"
    result = run("learn", write("log.jsonl", line * steps))
    assert result.exit_code == 0
    assert "too small to support any rule" in result.stderr
    assert not ruledsl.parse(result.stdout).program.action_rules
    assert ("taken for noise" in result.stdout) == bool(following)


def test_progress_is_reported():
    calls = []
    ruledsl.learn(log(example("echo"), 200), progress=lambda *call: calls.append(call))
    assert {"Spawning rules", "Strengthening rules"} <= {what for what, _, _ in calls}
    assert all(0 <= done <= total for _, done, total in calls)


def test_a_state_that_is_read_anew_at_each_step_is_mended():
    steps = shipped("tireworld", "train")[:1200]
    apart = corrupted([step | {"episode": number} for number, step in enumerate(steps)])
    learned = ruledsl.learn([step | {"episode": None} for step in apart])
    assert error(learned, shipped("tireworld", "test")[:100]) < 0.05


def test_one_kind_of_atom_that_blinks_both_ways_is_no_error():
    planted = """K1 & K2 & K3 & K4 & K5 & F(b)
object a b
action wait
forall x. -*,0.02-> F(x)
forall x. -*,0.02-> ~F(x)
forall x. F(x)[-1] & ~F(x) -*,0.9-> F(x)
forall x. ~F(x)[-1] & F(x) -*,0.9-> ~F(x)"""
    assert not ruledsl.learn(log(ruledsl.parse(planted))).warnings


def test_many_unnamed_objects_are_matched():
    learned = ruledsl.learn(unnamed_towers(60, steps=40), match_objects=True)
    assert shapes(learned) == {
        "On(x, y) -down(x)-> Clear(y) & Table(x) & ~On(x, y)",
        "-stack(x, y)-> On(x, y) & ~Clear(y) & ~Table(x)",
    }


def tangled(seed):
    """Random rules whose joint effects overlap, so that many override each other."""
    rng = random.Random(seed)

    def literals(count):
        return " & ".join(rng.choice(["", "~"]) + name for name in rng.sample("ABCDE", count))

    arrows = ["a", "b", "c", "a,0.7", "b,0.5", "c,0.3", "*,0.3"]
    rules = (
        f"{literals(rng.randint(0, 2))} -{rng.choice(arrows)}-> {literals(rng.randint(2, 3))}"
        for _ in range(10)
    )
    return ruledsl.parse("\n".join(rule.strip() for rule in rules))


@pytest.mark.parametrize("seed", [0, 1, 9, 83, 90])
def test_no_step_of_a_noise_free_log_is_impossible(seed):
    steps = log(tangled(seed), 750, episode=25)
    assert ruledsl.learn(steps).score(steps).impossible == 0
