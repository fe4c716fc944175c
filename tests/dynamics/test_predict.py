import json
from math import comb
from pathlib import Path

import numpy as np
import pytest

import ruledsl
from ruledsl.dynamics.exact.transitions import Transitions
from ruledsl.dynamics.likelihood.replay import Replay
from ruledsl.files.traces import read_trace
from ruledsl.program import queries as asking
from ruledsl.syntax.parser import parse_fact
from ruledsl.syntax.tree import Atom, Var

EXAMPLES = Path(__file__).parents[2] / "examples"
FAILS = "forall x. {}Up(x) -a,0.1-> ~Up(x)\n"
SPREADS = FAILS.format("") + "forall x y. L(x, y) & ~Up(y) -a,0.3-> ~Up(x)\n-a,0.2-> Up(m0)\n"


def each(fact, count):
    """The fact for m0, m1, ...; `{1}` is the next machine in a ring."""
    return "".join(fact.format(f"m{k}", f"m{(k + 1) % count}") + "\n" for k in range(count))


def percept(count, literals):
    names = " ".join(f"m{number}" for number in range(count))
    return f"exists {names}. " + " & ".join(each(literals, count).splitlines())


def answer(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_the_examples(run):
    def predict(name, *options):
        return answer(run("predict", EXAMPLES / f"{name}.rules", *options, "--json"))

    assert predict("rule-set-1", "--do", "a", "--query", "R & ~U")["queries"] == {"R & ~U": 0.54}
    assert predict("percept", "--do", "a", "--states")["states"] == [
        {"probability": 0.7, "state": "exists x y. P(x) & ~Q(y) & R(x, y)"},
        {"probability": 0.3, "state": "exists x y. P(x) & Q(y) & R(x, y)"},
    ]
    stacked = predict("blocks", "--do", "grab(a)", "--do", "stack(a, c)")["marginals"]
    assert (stacked["On(a, c)"], stacked["OnTable(a)"], stacked["On(a, b)"]) == (0.4, 0.5, 0.1)
    opened = predict("tiger", "--do", "listen", "--see", "Heard = left", "--do", "open(right)")
    assert opened["marginals"]["Escaped"] == 0.85


def test_actions_and_observations_keep_the_order_of_the_command_line(run, write):
    path = write("a.rules", "-a,0.5-> A\nA -b-> B\n-b,0.5-> A\n")
    early = answer(run("predict", path, "--do", "a", "--see=A", "--json", "--do", "b"))
    late = answer(run("predict", path, "--do=a", "--do", "b", "--see", "A", "--json"))
    assert (early["marginals"]["B"], late["marginals"]["B"]) == (1, pytest.approx(2 / 3))


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--do", "lissen"], 1, "did you mean listen?"),
        (["--do", "open(middle)"], 1, "there is no object middle"),
        (["--do", "listen", "--see", "Eaten"], 1, "--see:1:1"),
        (["--do", "listen", "--see", "Eaten", "--samples", "9"], 1, "no sample fits"),
        ([], 2, "name an action with --do"),
        (["--data", "log.jsonl", "--states"], 2, "--states does not go with --data"),
        (["--do", "listen", "--action", "move"], 2, "--action needs --data"),
    ],
)
def test_faults_are_named(run, options, status, message):
    result = run("predict", EXAMPLES / "tiger.rules", *options)
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("text", "action", "note"),
    [
        ("A & B -a-> C\nA", "a", "B does not hold"),
        ("forall x y. On(x, y) & Dry(y) -a(x)-> C\nOn(p, q)", "a(p)", "Dry(q) does not hold"),
        ("forall x. P(x) & Q(x) -a-> C\nP(p) & P(q)", "a", "nothing fits Q(x) with the"),
        ("A & B -a-> C\n0.5: A | 0.5: B", "a", "B does not hold"),
        ("A[-2] -a-> C", "a", "A[-2] does not hold"),
        ("define it := the x. P(x)\n-a(it)-> C\nP(p) & P(q)", "a(it)", "it names nothing"),
        ("-a(p)-> C\nobject q", "a(q)", "this rule is for other arguments"),
        ("A -a-> C\n-*,0.5-> D", "a", "other than those for any action"),
        ("action a", "a", "no rule names it"),
        ("var C: u | v\nobject p\nforall x. -a(x)-> C = x", "a(p)", "not among the declared"),
    ],
)
def test_notes_say_why_nothing_applied(text, action, note):
    prediction = ruledsl.parse(text).predict(action)
    assert note in str(prediction) and note in prediction.to_json()["notes"][0]


def test_a_note_follows_the_links_between_conditions():
    rule = (
        "forall a b c d. T(a) & T(b) & T(c) & T(d) & L(a, b) & L(b, c) & L(c, d) & P(d) -go-> Z\n"
    )
    prediction = ruledsl.parse(rule + each("T({0}) & L({0}, {1})", 200)).predict("go")
    assert "nothing fits P(d) with the other conditions" in str(prediction)


def test_a_prediction_answers_any_marginal_and_makes_a_frame_of_numbers():
    kb = ruledsl.load(EXAMPLES / "blocks.rules")
    found = kb.predict("grab(a)")
    assert [found[text] for text in ("On(a,b)", "~On(a, b)", "Holding(c)")] == [0.1, 0.9, 0]
    assert found.to_frame().values.tolist()[1] == ["On(a, b)", 0.1, 1]
    assert kb.predict("grab(a)", query="Busy")["Busy"] == 0.8
    with pytest.raises(ruledsl.RuleError, match="pass it as a query"):
        found["Busy"]
    frame = kb.predict("grab(a)", states=True, samples=50).to_frame()
    assert list(frame) == ["state", "probability", "standard_error"]
    with pytest.raises(ruledsl.RuleError, match="--samples must be at least 1"):
        kb.predict("grab(a)", samples=0)


def test_a_rule_that_may_apply_needs_no_note():
    assert not ruledsl.parse("A -a-> B\n0.1: A").predict("a").notes


def test_asking_a_state_for_a_belief_gets_a_note():
    kb = ruledsl.parse("A -0.9-> F\n-a-> A")
    assert "belief rules conclude F" in str(kb.predict("a", query="F"))
    assert "belief rules conclude F" in str(kb.explain("F", do="a"))


@pytest.mark.parametrize(
    ("text", "steps", "proposition", "expected"),
    [
        (FAILS.format("") + each("Up({})", 2000), 1, "Up(m7)", 0.9),
        (
            FAILS.format("") + each("Up({})", 100) + "forall x. -a,0.3-> Up(x)",
            20,
            "Up(m7)",
            0.75 + 0.25 * 0.6**20,
        ),
        (
            FAILS.format("S & ") + "0.5: S\n" + each("0.8: Up({})", 300),
            3,
            "Up(m7)",
            0.4 + 0.4 * 0.9**3,
        ),
        ("forall x. C(x) -a,0.001-> E\n" + each("0.5: C({})", 1500), 1, "E", 1 - 0.9995**1500),
        (
            "forall x. S & C(x) & D(x) -a,0.01-> E\n"
            + each("0.5: C({})", 200)
            + each("0.5: D({})", 200)
            + "0.5: S",
            1,
            "E",
            0.5 * (1 - 0.9975**200),
        ),
        (
            "define N := count x. C(x)\nN >= 2 -a-> E\n" + each("0.01: C({})", 300),
            1,
            "E",
            1 - 0.99**300 - 3 * 0.99**299,
        ),
        (
            "forall x. C(x) -a,0.01-> W = x\n" + each("C({})", 500),
            1,
            "W = m7",
            (1 - 0.99**500) / 500,
        ),
        (
            "forall x. C(x) -a,0.1-> W = x\n" + each("0.5: C({})", 60),
            1,
            "W = m7",
            (1 - 0.95**60) / 60,
        ),
    ],
    ids=[
        "effects",
        "machines",
        "one cause",
        "causes",
        "pairs of causes",
        "count",
        "race",
        "unsure race",
    ],
)
def test_large_worlds_need_no_joint_states(text, steps, proposition, expected):
    found = ruledsl.parse(text, limits=ruledsl.Limits(states=5000)).predict(["a"] * steps)
    assert found.marginals[proposition] == pytest.approx(expected, rel=1e-10)


def test_an_observation_reaches_a_shared_cause():
    kb = ruledsl.parse(FAILS.format("S & ") + "0.5: S\n" + each("Up({})", 100))
    found = kb.predict("a", see="Up(m1) & Up(m2)", query="exists x. ~Up(x)")
    storm = 0.81 / 1.81
    assert found.marginals["Up(m3)"] == pytest.approx(1 - 0.1 * storm)
    assert found.queries["exists x. ~Up(x)"] == pytest.approx(storm * (1 - 0.9**98))


def test_past_the_limit_the_refusal_names_a_rule_and_samples_answer(run, write):
    path = write("ring.rules", SPREADS + each("Up({0}) & L({0}, {1})", 30))
    options = ["predict", path, *["--do", "a"] * 12, "--limit", "states=2000", "--json"]
    refused = run(*options)
    assert refused.exit_code == 1 and "--samples" in refused.stderr
    assert refused.stderr.startswith(("ring.rules:1:", "ring.rules:2:", "ring.rules:3:"))
    estimate = answer(run(*options, "--samples", 400))
    share, error = (
        estimate["marginals"]["Up(m0)"],
        estimate["standard_errors"]["marginals"]["Up(m0)"],
    )
    assert estimate["samples"] == 400 and error == pytest.approx((share * (1 - share) / 400) ** 0.5)


@pytest.mark.parametrize("variables", ["a b c", "a b c d e"])
def test_a_cross_product_is_refused(variables):
    rule = f"forall {variables}. -go,0.5-> R({variables.replace(' ', ', ')})\n"
    kb = ruledsl.parse(rule + each("O({})", 100), limits=ruledsl.Limits(instances=4 * 10**6))
    for job in (lambda: kb.predict("go"), lambda: list(kb.simulate(1))):
        with pytest.raises(ruledsl.LimitError, match=r"(?s)<text>:1:1.*--limit instances="):
            job()


def test_too_many_states_to_list():
    with pytest.raises(ruledsl.LimitError, match="leave out --states"):
        ruledsl.parse(
            FAILS.format("") + each("Up({})", 12), limits=ruledsl.Limits(states=99)
        ).predict("a", states=True)


def test_like_objects_are_counted_not_enumerated():
    found = ruledsl.parse(FAILS.format("") + percept(25, "Up({})")).predict("a", states=True)
    binomial = sorted((comb(25, k) * 0.1**k * 0.9 ** (25 - k) for k in range(26)), reverse=True)
    assert [share for share, _ in found.states] == pytest.approx(binomial)


def test_rings_are_one_state_up_to_rotation():
    text = FAILS.format("") + percept(6, "Up({0}) & L({0}, {1})")
    assert len(ruledsl.parse(text).predict("a", states=True).states) == 14  # binary necklaces
    with pytest.raises(ruledsl.LimitError, match="--limit symmetry="):
        ruledsl.parse(text, limits=ruledsl.Limits(symmetry=5)).predict("a", states=True)


def test_states_that_look_alike_locally_stay_apart():
    ring = "L(a, b) & L(b, c) & L(c, d) & L(d, e) & L(e, f) & L(f, a)"
    triangles = "L(a, b) & L(b, c) & L(c, a) & L(d, e) & L(e, f) & L(f, d)"
    turned = "L(b, a) & L(c, b) & L(d, c) & L(e, d) & L(f, e) & L(a, f)"
    options = zip((0.5, 0.3, 0.2), (ring, triangles, turned), strict=True)
    text = "action a\n" + " | ".join(f"{p}: exists a b c d e f. {own}" for p, own in options)
    assert [p for p, _ in ruledsl.parse(text).predict("a", states=True).states] == [0.7, 0.3]


def test_loaded_tables_give_certain_and_uncertain_facts(write):
    write("near.csv", "a,b\np,q\np,q\nq,r\n")
    write("fire.csv", "a,probability\np,0.5\nq,1\nr,0\n")
    rules = 'load Near from "near.csv"\nload Fire from "fire.csv"\n'
    kb = ruledsl.load(write("a.rules", rules + "forall x y. Fire(x) & Near(x, y) -a,0.4-> Fire(y)"))
    expected = {"Fire(p)": 0.5, "Fire(q)": 1, "Fire(r)": 0.4, "Near(p, q)": 1, "Near(q, r)": 1}
    assert kb.predict("a").marginals == expected
    assert kb.predict("a", samples=4000).marginals == pytest.approx(expected, abs=0.04)


def test_explain_shows_what_applied_and_what_was_set_aside(run):
    result = run(
        "explain", EXAMPLES / "blocks.rules", "On(a, c)", "--do", "grab(a)", "--do", "stack(a, c)"
    )
    lines = result.stdout.splitlines()
    assert lines[0] == "On(a, c): 0.4"
    assert any("set aside" in line and "blocks.rules:13" in line for line in lines)
    assert any("applies: On(a, c) with 0.5" in line and "rules:17" in line for line in lines)
    assert "with x = a, y = c" in result.stdout


@pytest.mark.parametrize(
    ("text", "proposition", "expected"),
    [
        ("Up -*,0.1-> ~Up\n-a-> Up\nUp", "Up", "gives way to a certain rule"),
        ("-a,0.5-> Up\nUp", "Up", "its effect already holds"),
        ("Wet -a-> Up", "Up", "does not apply: Wet does not hold"),
        ("-a-> Up\nWet", "Wet", "no rule for this action changes Wet"),
        ("item W := -a-> On\n-a,0.5-> On", "W", "tried: the item is true if On now holds"),
        ("-a-> 0.5: C = u | 0.2: C = v", "C", "C: u 0.5, v 0.2"),
        ("define N := count x. P(x)\n-a,0.3-> P(p)", "N >= 1", "N >= 1: 0.3"),
    ],
)
def test_explain_gives_each_fate(text, proposition, expected):
    assert expected in str(ruledsl.parse(text).explain(proposition, do="a"))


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
    assert replay.expected().tolist() == pytest.approx([1, 0, 0, 1])


def test_a_distribution_is_a_value():
    start = ruledsl.load(EXAMPLES / "tiger.rules").start()
    heard = start.do("listen").see("Heard = left")
    assert (heard.chance("Tiger = left"), start.chance("Tiger = left")) == (0.85, 0.5)
    assert heard.history == (("do", "listen"), ("see", "Heard = left"))
    (tiger,) = (fact for fact in heard.facts() if "Tiger" in str(fact))
    assert sorted(str(tiger).split(" | ")) == ["0.15: Tiger = right", "0.85: Tiger = left"]
    rng = np.random.default_rng(0)
    samples = [heard.sample("open(right)", rng) for _ in range(100)]
    assert all(list(after.marginals()) == line["next"] for after, line in samples)
    assert 70 < sum("Escaped" in line["next"] for _, line in samples) < 97


def test_a_sample_respects_evidence_that_is_in_no_table():
    kb = ruledsl.parse(FAILS.format("S & ") + "0.5: S\n" + each("Up({})", 40))
    seen, rng = kb.start().do("a").see("~Up(m1)"), np.random.default_rng(0)
    states = [seen.sample("a", rng)[1]["state"] for _ in range(10)]
    assert all("S" in state and "Up(m1)" not in state for state in states)


def test_a_distribution_goes_on_under_new_rules_and_facts():
    text = "-a,0.5-> A & B\n-a,0.5-> C\n"
    before = ruledsl.parse(text).start().do("a")
    changed = ruledsl.parse(text + "forall x. A & B & C & P(x) -b-> Q(x)\nP(p)\nC")
    after = before.under(changed.program, [parse_fact("C", "<fact>")]).do("b")
    assert after.marginals() == {"A": 0.5, "B": 0.5, "C": 1, "P(p)": 1, "Q(p)": 0.5}
    assert after.bindings(asking.query(changed.program, "exists x. Q(x)")) == [
        ({Var("x"): "p"}, 0.5)
    ]


def test_belief_rules_are_told_what_is_false():
    facts = ruledsl.parse("-a,0-> Up\n~Up -> Alarm").start().do("a").facts()
    assert list(map(str, facts)) == ["~Up"]


def test_transitions_from_given_values():
    transitions = Transitions(ruledsl.load(EXAMPLES / "rule-set-1.rules").program, "a")
    general, specific, _ = transitions.instances
    assert general.overriders == (1,) and {atom.name for atom, _ in specific.reads} == {"P", "Q"}
    joints = transitions.joint({(Atom("Q"), 0): ["true", "false"]}, [Atom("R"), Atom("U")])
    assert [joint["true", "false"] for joint in joints] == [0.54, 0.42]
