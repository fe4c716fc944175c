import pytest

import ruledsl
from ruledsl.shell.completion import complete

PROGRAM = ruledsl.parse("var Size(_): 10 | 20 | Big\nBig -grow-> Size(box) = 20").program


@pytest.mark.parametrize(
    ("text", "start", "expected"),
    [
        ("Big & S", 6, {"Size", "Big"}),
        ("forall x. Size(", 15, {"x", "box"}),
        ("Size(box) = 1", 12, {"10", "20", '"Big"'}),
        ("Big -", 5, {"grow"}),
        ("Big # ", 4, set()),
        ("0", 0, set()),
    ],
)
def test_the_role_at_the_cursor_chooses_the_words(text, start, expected):
    at, found = complete(text, PROGRAM)
    assert (at, {one.text for one in found}) == (start, expected)


def test_hidden_objects_and_partial_statements():
    assert list(complete("Size(", PROGRAM, hidden={"box"})[1]) == []
    assert [one.text for one in complete("", PROGRAM, first="action")[1]] == ["grow"]
