import pytest

import ruledsl
from tests.dynamics.helpers import EXAMPLES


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
        ("-a-> 0.5: C = u | 0.2: C = v", "C", "C: u with probability 0.5, v with probability 0.2"),
        ("define N := count x. P(x)\n-a,0.3-> P(p)", "N >= 1", "N >= 1: 0.3"),
    ],
)
def test_explain_gives_each_fate(text, proposition, expected):
    assert expected in str(ruledsl.parse(text).explain(proposition, do="a"))
