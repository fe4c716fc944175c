import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruledsl.syntax.constants import constant, spell
from ruledsl.syntax.formatter import show_file
from ruledsl.syntax.parser import parse
from ruledsl.syntax.printer import show
from tests.syntax.strategies import statements

CANONICAL = """\
forall x y. P(x) & R(x, y) -a,0.7-> ~Q(y)
forall x. Clear(x) -grab(x)-> 0.8: Holding(x) & ~OnTable(x) | 0.1: Broken(x)
forall a. P(a) -a-> Q(a)
-0.05-> Risk = high
-> A
T > -5 -0.9-> Ice
T > -5 -> Ice
Lit[-2] & ~Dark[-1] & C[-1] != red -*,1e-7-> Boom
0.6: exists x y. P(x) & R(x, y) | 0.4: P(x)
Billing != "Shipping" -0.5-> Odd
"load" & load & action = run -> item
forall x. Owns(x, "x") & x != "x-1" -> "fee (USD)" = "007"
हिन्दी & größe = 123456789012345678901234567890
var Color(_): red | blue
object b1 -2 "2nd"
action wait, poke(_)
define Fires(x) := count y. Near(x, y) & Burning(y)
define held := the x. Holding(x)
define Many := "count" > 3
item Works := KeyIn -turn-> EngineOn
include "other.rules"
load Friend from "friends.csv"
""".splitlines()


def only(text):
    document = parse(text)
    assert document.diagnostics == ()
    (statement,) = document.statements
    return statement


@pytest.mark.parametrize("text", CANONICAL)
def test_canonical_text_comes_back_untouched(text):
    assert show(only(text)) == text


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("∀ x, y. P(x) ∧ R(x, y) → ¬Q(y)", "forall x y. P(x) & R(x, y) -> ~Q(y)"),
        ('load "forall" from "a.csv"', 'load forall from "a.csv"'),
        ("define A(count) := count = b, P(count)", "define A(count) := count = b & P(count)"),
        ("∃x. P(x), Q(x)", "exists x. P(x) & Q(x)"),
        ("A # one\n\n# two\n\t& B\r\n  -.90-> C", "A & B -0.9-> C"),
        ('X = 4.0 & "Y" = "4" & Z = 1e3', "X = 4 & Y = 4 & Z = 1000"),
        ("A = true & B = false", "A & ~B"),
        ("A -a-> 0.7: B", "A -a,0.7-> B"),
        ("1: gro\u0308ße", "größe"),
    ],
)
def test_other_spellings_give_the_same_tree(written, canonical):
    assert only(written) == only(canonical)


@pytest.mark.parametrize("word", ["count", "the", "exists"])
@pytest.mark.parametrize("body", ["(W)", "(W) + 1", "(W) != a & B(W)", '"W"(W)', '"W" & B(W)'])
def test_a_logical_variable_may_be_spelt_like_a_keyword(word, body):
    statement = only(f"define A(W) := {body}".replace("W", word))
    assert only(show(statement)) == statement


@settings(max_examples=400)
@given(statements)
def test_printed_trees_parse_back(statement):
    assert only(show(statement)) == statement
    assert only(show_file(["a comment\nof two lines", statement])) == statement


@pytest.mark.parametrize(
    ("text", "value"),
    [("4.0", 4), ("-0", 0), (".5", 0.5), ("007", "007"), ("12e3456", "12e3456"), ("1_0", "1_0")],
)
def test_constants(text, value):
    assert (constant(text), type(constant(text))) == (value, type(value))


def test_long_integers_stay_exact():
    digits = "123456789" * 1000
    assert spell(constant(digits)) == digits


def test_a_file_quotes_values_that_are_spelt_like_variables():
    lines = [only("A = B"), only("B = 1")]
    assert show_file(lines) == 'A = "B"\nB = 1\n'


@given(
    st.lists(st.sampled_from(CANONICAL), max_size=5),
    st.lists(st.sampled_from(CANONICAL), max_size=5),
)
def test_parsing_an_edit_equals_parsing_afresh(before, after):
    text = "\n".join(after)
    again, fresh = parse(text, earlier=parse("\n".join(before))), parse(text)
    assert again.statements == fresh.statements
    assert [s.span.line for s in again.statements] == [s.span.line for s in fresh.statements]


def test_a_logical_variable_is_in_scope_only_in_its_statement():
    text = 'forall x. P(x) & Q("x") -> R(x)\nP(x) -> R(x)\n'
    assert show_file(parse(text).statements) == text
