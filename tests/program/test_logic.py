import pytest

import ruledsl
from ruledsl.program import logic
from ruledsl.syntax.tree import Var

X, Y, Z = map(Var, "xyz")


def conditions(text):
    program = ruledsl.parse(f"var C: red | blue\n{text} -> H").program
    return program.belief_rules[0].conditions, program


def test_matching_binds_the_pattern_only():
    assert logic.match_terms((X, X, "a"), ("b", "b", "a")) == {X: "b"}
    assert logic.match_terms((X, X), ("a", "b")) is None
    assert logic.match_terms(("a",), (X,)) is None


def test_unification_binds_both_sides():
    assert logic.unify([(X, Y), ("a", X), (Z, Y)]) == {X: "a", Y: "a", Z: "a"}
    assert logic.unify([(X, "a"), (X, "b")]) is None


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Age > 50 & A & Age > 60", "A & Age > 60"),
        ("A & A & C != blue & C = red", "A & C = red"),
        ("forall x y. R(x, y) & x != y & y != x & x = x", "R(x, y) & x != y"),
    ],
)
def test_simplifying_drops_what_follows(text, kept):
    assert " & ".join(map(str, logic.simplified(conditions(text)[0]))) == kept


@pytest.mark.parametrize(
    ("text", "in_beliefs", "in_a_state"),
    [
        ("A & ~A", True, True),
        ("Age > 60 & Age < 50", True, True),
        ("Age > 50 & Age < 60", False, False),
        ("C != red & C != blue", True, False),
    ],
)
def test_unsatisfiable(text, in_beliefs, in_a_state):
    found = [bool(logic.unsatisfiable(*conditions(text), state)) for state in (False, True)]
    assert found == [in_beliefs, in_a_state]
