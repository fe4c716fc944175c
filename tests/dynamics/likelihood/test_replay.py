import json

import numpy as np
import pytest

import ruledsl
from ruledsl.dynamics.likelihood.replay import Replay
from ruledsl.files.traces import read_trace


def test_data_gives_a_line_a_step_and_never_reads_that_steps_next(run, write):
    rules = write(
        "a.rules", "item W := -turn-> On\n-turn,0.2-> On\nW -turn,0.9-> On\n-stop-> ~On\n"
    )
    steps = [([], "turn", ["On"]), (["On"], "stop", []), ([], "turn", [])]
    lines = [{"episode": 0, "state": s, "action": a, "next": n} for s, a, n in steps]
    lines.append({"episode": 1, "state": ["Other = 3"], "action": "turn"})
    trace = write("log.jsonl", "\n".join(map(json.dumps, lines)))
    result = run("predict", rules, "--data", trace, "--json")
    assert [json.loads(line)["marginals"] for line in result.stdout.splitlines()] == [
        {"On": 0.2, "W": 0.2},
        {"W": 1},
        {"On": 0.9, "W": 0.9},
        {"On": 0.2, "W": 0.2, "Other = 3": 1},
    ]


def test_a_table_is_a_trace(run, write):
    rules, table = (
        write("a.rules", "-flip,0.8-> Lit\n"),
        write("log.csv", "Lit,do\nno,flip\nyes,flip\n"),
    )
    result = run("predict", rules, "--data", table, "--action", "do", "--json")
    assert [json.loads(line)["marginals"]["Lit"] for line in result.stdout.splitlines()] == [0.8, 1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ({"state": [], "action": "flipp"}, "did you mean flip?"),
        ({"state": ["Lit(a)"], "action": "flip"}, "Lit has 1 argument here"),
        ({"state": ["Lit = 3"], "action": "flip"}, "Lit is a yes/no variable"),
    ],
)
def test_a_trace_that_does_not_fit_the_rules_is_located(run, write, line, message):
    trace = write("log.jsonl", '{"state": [], "action": "flip"}\n' + json.dumps(line))
    result = run("predict", write("a.rules", "-flip,0.8-> Lit\n"), "--data", trace, "--json")
    assert result.exit_code == 1 and result.stderr.startswith("log.jsonl:2:")
    assert message in result.stderr


def test_a_traces_objects_are_those_of_its_episode_so_far():
    kb = ruledsl.parse("forall x. -a,0.5-> Up(x)\nobject always\nUp(unlogged)")
    states = [(0, ["Up(p)"]), (0, []), (1, ["Up(q)"])]
    found = kb.predict_trace([{"episode": e, "state": s, "action": "a"} for e, s in states])
    assert [sorted(prediction.marginals) for prediction in found] == [
        ["Up(always)", "Up(p)"],
        ["Up(always)", "Up(p)"],
        ["Up(always)", "Up(q)"],
    ]


def test_an_impossible_step_still_informs_its_other_changes():
    kb = ruledsl.parse("-a,0.3-> A\n-a,0.5-> B")
    replay = Replay(kb.program, read_trace([{"state": [], "action": "a", "next": ["A", "Z"]}]))
    assert replay.log_likelihood().tolist() == [-np.inf]
    assert replay.expectation()[1].tolist() == pytest.approx([1, 0, 0, 1])
