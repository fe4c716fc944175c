import pytest

import ruledsl

BLOCKS = """\
forall x y. On(x, y) -0.9-> Steady(x)
forall x y. On(x, y) -tip(x),0.25-> ~On(x, y)
On(a, b)
On(b, 3)
"""


def test_match_gives_the_support_of_beliefs():
    kb = ruledsl.parse(BLOCKS)
    assert list(kb.match(1)) == [({"x": "a", "y": "b"}, 1), ({"x": "b", "y": 3}, 1)]
    assert list(kb.match("Steady(x) & On(x, b)")) == [({"x": "a"}, pytest.approx(0.9))]
    assert str(kb.match("Steady(x) & On(x, x)")) == "Nothing matches."


def test_match_gives_chances_in_a_state():
    kb = ruledsl.parse(BLOCKS)
    found = kb.match(2, state=kb.start().do("tip(a)"))
    assert list(found) == [({"x": "b", "y": 3}, 1), ({"x": "a", "y": "b"}, 0.75)]
    assert list(found.to_frame().columns) == ["x", "y", "chance"]
