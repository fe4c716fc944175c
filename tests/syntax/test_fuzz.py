"""Whatever is typed gives a knowledge base or located diagnostics."""

import re

from hypothesis import example, given, settings
from hypothesis import strategies as st

import ruledsl
from ruledsl.syntax.formatter import show_file
from ruledsl.syntax.parser import parse, parse_fact
from tests.syntax.strategies import statements
from tests.syntax.test_round_trip import CANONICAL

PIECES = [
    *'()-&|,.:~*=<>_"#[]\n \t\\∀∃¬→\x00\x1b\u0301',
    "->",
    ":=",
    "0.5",
    "x",
    "A",
    "[-1]",
    "9" * 30,
]
PIECES += [
    f"{word} " for word in ("forall", "exists", "var", "define", "count", "the", "item", "load")
]


@st.composite
def damaged(draw):
    text = "\n".join(draw(st.lists(st.sampled_from(CANONICAL), max_size=3)))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(st.sampled_from(PIECES)) + text[at + draw(st.integers(0, 4)) :]
    return text


@settings(max_examples=600)
@given(damaged() | st.text(max_size=20) | st.lists(statements, max_size=4).map(show_file))
def test_every_text_gives_a_result_or_a_diagnostic(text):
    sound = parse(text).statements
    assert parse(show_file(sound)).statements == sound
    try:
        ruledsl.parse(text, "fuzz.rules")
    except ruledsl.RuleError as error:
        assert all(re.match(r"fuzz\.rules:\d+:\d+: error", str(d)) for d in error.diagnostics)
        assert not re.search(r"\x1b|\$END|DEFINED_AS|OPERATOR|ARROW|__ANON", str(error))


@settings(max_examples=300)
@example("load :")
@given(damaged() | st.text(max_size=20))
def test_every_given_fact_is_read_or_refused_at_its_place(text):
    try:
        fact = parse_fact(text, "--given")
    except ruledsl.RuleError as error:
        assert all(re.match(r"--given:\d+:\d+: error", str(d)) for d in error.diagnostics)
    else:
        assert parse_fact(str(fact)) == fact
