import pytest

import ruledsl
from tests.dynamics.helpers import each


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


def test_a_rule_that_may_apply_needs_no_note():
    assert not ruledsl.parse("A -a-> B\n0.1: A").predict("a").notes


def test_a_belief_after_a_step_is_explained():
    kb = ruledsl.parse("A -0.9-> F\n-a-> A")
    assert str(kb.explain("F", do="a")).startswith("F: 0.9")
