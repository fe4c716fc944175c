from math import comb

import pytest

import ruledsl
from tests.dynamics.helpers import FAILS, each, percept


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
