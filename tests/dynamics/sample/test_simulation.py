import json
from itertools import islice, pairwise
from pathlib import Path

import ruledsl
from tests.dynamics.helpers import BLOCKS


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
