import pytest

import ruledsl
from tests.dynamics.helpers import EXAMPLES, answer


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


def test_loaded_tables_give_certain_and_uncertain_facts(write):
    write("near.csv", "a,b\np,q\np,q\nq,r\n")
    write("fire.csv", "a,probability\np,0.5\nq,1\nr,0\n")
    rules = 'load Near from "near.csv"\nload Fire from "fire.csv"\n'
    kb = ruledsl.load(write("a.rules", rules + "forall x y. Fire(x) & Near(x, y) -a,0.4-> Fire(y)"))
    expected = {"Fire(p)": 0.5, "Fire(q)": 1, "Fire(r)": 0.4, "Near(p, q)": 1, "Near(q, r)": 1}
    assert kb.predict("a").marginals == expected
    assert kb.predict("a", samples=4000).marginals == pytest.approx(expected, abs=0.04)
