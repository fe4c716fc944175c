import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruledsl.learning.rounding import rounded, rounded_together, short_number
from ruledsl.syntax.constants import constant

NUMBERS = st.one_of(st.integers(-(10**25), 10**25), st.floats(-1e30, 1e30), st.integers(-9, 9))


@given(NUMBERS, NUMBERS)
def test_a_threshold_falls_between_its_neighbours(one, other):
    below, above = sorted(constant(repr(n if abs(n) > 1e-200 else 0)) for n in (one, other))
    assert below == above or below < short_number(below, above) <= above


@pytest.mark.parametrize(
    ("below", "above", "expected"),
    [
        (44, 45, 45),
        (0.3691, 0.3712, 0.37),
        (1.9, 3, 2),
        (-3, 8, 0),
        (-2.5, -2.4, -2.4),
        (980, 1450, 1000),
    ],
)
def test_a_threshold_is_short(below, above, expected):
    assert short_number(below, above) == expected


def test_rounding_keeps_sums_and_doubt():
    assert sum(rounded_together([1 / 7] * 7)) == pytest.approx(1, abs=1e-12)
    assert [rounded(p) for p in (0.123456, 0.9999987, 1.2e-7, 1)] == [0.1235, 0.9999987, 1.2e-7, 1]
