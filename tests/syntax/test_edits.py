import pytest

from ruledsl.syntax.edits import apply, removal, set_probabilities
from ruledsl.syntax.parser import parse


@pytest.mark.parametrize(
    ("before", "values", "after"),
    [
        ("A   -0.9->  B  # why", [0.25], "A   -0.25->  B  # why"),
        ("-.9-> B", [1], "-1-> B"),
        ("T > -5 -> B", [0.25], "T > -5 -0.25-> B"),
        ("T > -5 -0.5-> B", [0.25], "T > -5 -0.25-> B"),
        ("A→B", [0.25], "A -0.25->B"),
        ("A -> B", [1], "A -> B"),
        ("A -go(1, 2)-> B", [0.25], "A -go(1, 2),0.25-> B"),
        ("A -*, 0.5-> B", [0.25], "A -*, 0.25-> B"),
        ("A -a-> 0.5: B # one\n  | 0.5: C = 1", [0.1, 0.2], "A -a-> 0.1: B # one\n  | 0.2: C = 1"),
    ],
)
def test_new_probabilities_keep_the_layout(before, values, after):
    text = f"# größe\n\n{before}\nLast\n"
    rule = parse(text).statements[0]
    assert set_probabilities(text, {rule: values}) == f"# größe\n\n{after}\nLast\n"


def test_removal_keeps_comments():
    text = "A\nB # why\n  -> C\nD"
    _, rule, last = parse(text).statements
    assert apply(text, [removal(rule), removal(last)]) == "A\n# why\n"
