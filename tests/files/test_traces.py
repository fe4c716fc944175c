import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ruledsl
from ruledsl.data.trace import NO_FRAME
from ruledsl.data.trace_columns import TraceColumns
from ruledsl.diagnostics import RuleError
from ruledsl.files.traces import is_trace, read_trace

TRACES = Path(__file__).parents[2] / "benchmarks/data/traces"
STEP = {"state": ["on(a,b)", "Color(a) = red"], "action": "lift(a)", "next": ["holding(a)"]}
LINE = json.dumps(STEP) + "\n"


def steps(trace):
    def shown(frame):
        return None if frame < 0 else " & ".join(sorted(map(str, trace.frame(frame))))

    columns = zip(trace.before, trace.taken, trace.after, strict=True)
    return [(shown(b), str(trace.actions[a]), shown(n)) for b, a, n in columns]


def test_a_real_log_reads_as_its_json_says():
    path = TRACES / "blocks.test.jsonl.gz"
    logged = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    trace = read_trace(path)
    position, literal = trace.gather(trace.after)
    texts = np.array([str(each).replace(" ", "") for each in trace.literals])
    for number, step in enumerate(logged):
        assert sorted(texts[literal[position == number]]) == sorted(step["next"])
    assert trace.episodes[-1] + 1 == len({step["episode"] for step in logged})


@pytest.mark.parametrize("text", [LINE, "\ufeff" + LINE, f"\n{LINE}\r\n", LINE.replace("\n", "\r")])
def test_json_lines(tmp_path, text):
    path = tmp_path / "log"
    path.write_bytes(text.encode())
    assert is_trace(path)
    assert steps(read_trace(path)) == [("Color(a) = red & on(a, b)", "lift(a)", "holding(a)")]


def test_equal_states_are_one_frame_however_they_are_spelt():
    states = [["P(a, b)", "Q"], ["Q = true", "~R", 'P("a",b)', "Q"], "Q & P(a, b) & R = false"]
    trace = read_trace({"state": state, "action": "go", "next": []} for state in states)
    assert trace.before.tolist() == [0, 0, 0]
    assert list(map(str, trace.literals)) == ["P(a, b)", "Q"]


def test_a_state_that_its_maker_changes_in_place_is_read_as_it_was():
    def log():
        state = []
        for name in "PQ":
            state.append(name)
            yield {"state": state, "action": "go", "next": state}

    assert [step[0] for step in steps(read_trace(log()))] == ["P", "P & Q"]


def test_a_simulation_is_a_trace():
    simulation = ruledsl.parse("-flip-> On").simulate(steps=1)
    assert is_trace(simulation)
    assert steps(read_trace(simulation)) == [("", "flip", "On")]


def test_episodes_and_objects():
    extras = [{"episode": "x", "objects": ["c", 4, '"d e"']}, {}, {"episode": 1}, {"episode": "x"}]
    trace = read_trace([STEP | extra for extra in extras])
    assert trace.episodes.tolist() == [0, 0, 0, 1]
    assert [trace.object_lists[i] for i in trace.listed] == [("c", 4, "d e")] * 3 + [()]
    assert trace.objects == ("a", "b", "c", 4, "d e")


def test_leaving_a_step_out_breaks_the_history():
    trace = read_trace([STEP] * 4).select(np.array([0, 1, 3]))
    assert (trace.episodes.tolist(), trace.span(2).line) == ([0, 0, 1], 4)


def test_percepts():
    either = "0.3: exists x. P(x) | 0.7: exists x y. R(x, y)"
    trace = read_trace([{"state": "exists u. P(u)", "action": "go(u)", "next": [either]}])
    assert steps(trace) == [("P(u)", "go(u)", "R(x, y)")]
    assert (trace.unnamed, trace.doubtful) == (True, 1)


def test_next_may_be_left_out_for_prediction():
    assert steps(read_trace([{"state": [], "action": "go"}], need_next=False)) == [("", "go", None)]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (LINE[:30], "not JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("[1]", "JSON object"),
        ("\udce9", "UTF-8"),
        ('{"state": [], "action": "go", "Next": []}', 'rename "Next"'),
        ({"state": 3}, "list of texts"),
        ({"next": [["P"]]}, "list of texts"),
        ({"action": 3.5}, "must be a text"),
        ({"objects": "a"}, "list of names"),
        ({"state": ["on(a"]}, "cannot read `on(a`"),
        ({"state": ["on(a)"]}, "two numbers of arguments"),
        ({"action": "lift"}, "two numbers of arguments"),
        ({"state": ["Color(b)"]}, "both yes/no and many-valued"),
        ({"state": ["Color(a) != red"]}, "cannot hold"),
        ({"state": ["Color(a) = red", "Color(a) = blue"]}, "has both"),
        ({"next": ["holding(a)", "~holding(a)"]}, "has both"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_malformed_line_is_named(tmp_path, line, said):
    line = json.dumps(STEP | line) if isinstance(line, dict) else line
    path = tmp_path / "log.jsonl"
    path.write_bytes(f"{LINE}\n{line}\n{LINE}".encode(errors="surrogateescape"))
    with pytest.raises(RuleError) as caught:
        read_trace(path)
    assert str(caught.value).startswith(f"{path}:3:")
    assert said in str(caught.value)


TABLE = (
    "run,Lit,Room,do\n1,no,hall,flip\n1,YES,hall,go(den)\n1,1,den,\n2,0,?,go left\n2,0,den,flip\n"
)


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(TABLE)
    return path


def test_a_table_with_an_action_column(table):
    assert not is_trace(table)
    trace = read_trace(table, TraceColumns("do", "run"))
    assert steps(trace) == [
        ("Room = hall", "flip", "Lit & Room = hall"),
        ("Lit & Room = hall", "go(den)", "Lit & Room = den"),
        ("", '"go left"', "Room = den"),
    ]
    assert (trace.episodes.tolist(), trace.lines.tolist()) == ([0, 0, 1], [2, 3, 5])
    last = steps(read_trace(table, TraceColumns("do", "run"), need_next=False))[-1]
    assert last == ("Room = den", "flip", None)


def test_the_rules_say_which_columns_are_yes_no():
    frame = {"N": [0, 1], "do": ["up", "up"]}
    assert steps(read_trace(frame, TraceColumns("do"))) == [("", "up", "N")]
    assert steps(read_trace(frame, TraceColumns("do"), yes_no={"N": False})) == [
        ("N = 0", "up", "N = 1")
    ]


def test_an_unknown_yes_no_cell_is_not_taken_for_a_change():
    trace = read_trace({"P": [0, 1, None, 1, 1], "do": ["go"] * 5}, TraceColumns("do"))
    assert steps(trace) == [("", "go", "P"), ("P", "go", "P")]
    assert [warning.span.line for warning in trace.warnings] == [3]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "--action COLUMN"),
        ({"action": "do", "episode": "do"}, "both name do"),
        ({"action": "Do"}, "did you mean do"),
        ({"action": "do"}, "log.csv:4:1.*the row has no do"),
        ({"episode": "run", "done": "Room"}, "log.csv:2:1.*neither"),
        ({"episode": "run", "reward": "Room"}, "log.csv:2:1.*not a number"),
        ({"episode": "run", "time": "Room"}, "log.csv:2:1.*neither a number nor a date"),
        ({"episode": "run", "ignore": ("room",)}, "did you mean Room"),
    ],
)
def test_faults_of_a_table(table, options, said):
    with pytest.raises(RuleError, match=said):
        read_trace(table, TraceColumns(**options))


def test_an_event_log_is_sorted_by_entity_and_time():
    log = {
        "ticket": ["b", "a", "b", "a", "a"],
        "at": ["2025-01-03", "2025-01-09", "2025-01-02", "2025-01-01", "2025-01-05"],
        "status": ["closed", "closed", "new", "new", "open"],
    }
    assert steps(read_trace(log, TraceColumns(episode="ticket", time="at"))) == [
        ("status = new", "step", "status = closed"),
        ("status = new", "step", "status = open"),
        ("status = open", "step", "status = closed"),
    ]


@pytest.mark.parametrize("label", [lambda row: row // 10, lambda row: row % 10])
def test_a_column_that_counts_episodes_or_steps_marks_the_episodes(label):
    log = {"n": list(map(label, range(60))), "Lit": [0, 1] * 30, "do": ["flip"] * 60}
    trace = read_trace(log, TraceColumns("do"))
    assert (len(trace), set(trace.arities)) == (54, {"Lit"})
    assert [warning.code for warning in trace.warnings] == ["identifier-column"]
    assert "n" in read_trace(log, TraceColumns("do", keep=("n",))).arities


def test_a_counter_marks_episodes_that_end_in_a_row_without_an_action():
    log = {"n": list(range(10)) * 20, "Lit": [0, 1] * 100, "do": (["flip"] * 9 + [None]) * 20}
    assert len(read_trace(log, TraceColumns("do"))) == 180


def test_a_total_that_one_action_raises_is_no_counter():
    log = {"Coins": [(row + 1) // 2 for row in range(60)], "do": ["dig", "rest"] * 30}
    assert "Coins" in read_trace(log, TraceColumns("do")).arities


def test_a_count_that_restarts_within_known_episodes_or_times_is_state():
    age = {"Age": [row % 10 for row in range(200)], "do": (["run"] * 9 + ["replace"]) * 20}
    assert (
        "Age" in read_trace(age | {"at": list(range(200))}, TraceColumns("do", time="at")).arities
    )
    week = {"Day": [row % 7 for row in range(70)], "shop": ["a"] * 35 + ["b"] * 35}
    assert "Day" in read_trace(week, TraceColumns(episode="shop")).arities


def test_rewards_and_endings_of_a_table():
    log = {"At": list("abcab"), "do": ["go", "go", None, "go", "go"]}
    log |= {"pay": [-1, 5, None, -1, 5], "end": [0, 1, None, 0, 1]}
    trace = read_trace(log, TraceColumns("do", reward="pay", done="end"))
    assert (trace.rewards.tolist(), trace.done.tolist()) == ([-1, 5] * 2, [False, True] * 2)
    assert trace.episodes.tolist() == [0, 0, 1, 1]
    assert (trace.after == NO_FRAME).tolist() == [False, False, False, True]


def test_a_last_row_without_an_action_may_hold_the_ending():
    log = {"At": list("abcab"), "do": ["go", "go", None, "go", None]}
    log |= {"pay": [-1, -1, 5, None, 5], "end": [0, 0, 1, 0, 1], "run": [1, 1, 1, 2, 2]}
    trace = read_trace(log, TraceColumns("do", "run", reward="pay", done="end"))
    assert (trace.rewards.tolist(), trace.done.tolist()) == ([-1, 4, 5], [False, True, True])


def test_a_variable_of_json_lines_can_be_ignored():
    log = [{"state": ["T = 1", "P"], "action": "go", "next": ["T = 2"]}]
    assert steps(read_trace(log, TraceColumns(ignore=("T",)))) == [("P", "go", "")]


@pytest.mark.parametrize("extra", [{"reward": "high"}, {"reward": 1e999}, {"done": "no"}])
def test_a_faulty_reward_or_ending_is_located(extra):
    with pytest.raises(RuleError, match=f":2:1.*{next(iter(extra))}"):
        read_trace([STEP, STEP | extra])


def test_predictions_follow_the_lines_of_interleaved_episodes():
    lines = [(0, "A"), (1, "B"), (1, "C"), (0, "D")]
    log = [{"episode": episode, "state": [name], "action": "go"} for episode, name in lines]
    predictions = ruledsl.parse("action go").predict_trace(log)
    assert [list(each.marginals) for each in predictions] == [["A"], ["B"], ["C"], ["D"]]


WORDS = ["P", "Q", "(a)", "(x, 1)", " = ", " != ", "~", "red", " & ", "exists x. ", "0.5: ", " | "]
TEXTS = st.lists(st.sampled_from([*WORDS, '"', "\n", "[-1]", "_", "#", "\ud800"]), max_size=5)
JSON = st.recursive(
    TEXTS.map("".join) | st.none() | st.booleans() | st.floats() | st.integers(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("k"), inner),
    max_leaves=4,
)
CHANGES = st.dictionaries(st.sampled_from([*STEP, "episode", "objects"]), JSON, max_size=2)
LINES = CHANGES.map(lambda change: json.dumps(STEP | change).encode()) | st.binary(max_size=8)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(LINES, max_size=3))
def test_any_input_gives_a_trace_or_a_diagnostic(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "fuzzed.jsonl"
    path.write_bytes(b"\n".join(lines))
    try:
        trace = read_trace(path)
    except RuleError as error:
        assert str(error).encode().startswith(str(path).encode())
    else:
        assert 0 < len(steps(trace)) <= len(lines)


def test_a_state_may_be_an_object_and_an_action_a_phrase():
    state = {"x": 0, "has key": False, "Color(a)": "red", "gone": None}
    step = {"state": state, "action": "go left", "next": {"x": -1, "has key": True}}
    assert steps(read_trace([step])) == [
        ("Color(a) = red & x = 0", '"go left"', '"has key" & x = -1')
    ]
    with pytest.raises(RuleError, match='in "state", the value of at is not'):
        read_trace([step | {"state": {"at": [0, 1]}}])
