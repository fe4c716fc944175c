import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from ruledsl.api.draft import parse_entries
from ruledsl.api.loading import empty
from ruledsl.repl import assist

TEXT = """\
var Color(_): red | "dark blue"
forall x. Bird(x) -grab(x)-> Held(x)
Bird(tweety) & "fee (USD)" = 3
"""
DRAFT = empty().draft.add(parse_entries(TEXT, "a.rules"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (":wh", [":why"]),
        (":help re", ["reset", "retract", "reload"]),
        ("bi", ["Bird("]),
        ("? Bi", ["Bird"]),
        ("f", ['"fee (USD)"', "forall"]),
        ('Bird(a) & "fe', ['"fee (USD)"']),
        ("forall thing. Bird(t", ["thing", "tweety"]),
        ("Color(tweety) = ", ["red", '"dark blue"']),
        (":see Color(tweety) != da", ['"dark blue"']),
        (":do ", ["grab("]),
        ("Bird(a) -g", ["grab("]),
        (":learn votes.csv --tar", ["--target"]),
        (":why Bird(a) --method e", ["exact"]),
        (":load my", ["my\\ birds.rules"]),
        ("Bird(a) # Bi", []),
    ],
)
def test_completion(write, text, expected):
    write("my birds.rules", "")
    assert [offer.text for offer in assist.completions(text, DRAFT.program)] == expected


@pytest.mark.parametrize(
    "text", ["A &", "A ->", "forall x.", "forall x. P(x)", "P(a,", "A |\n  B &"]
)
def test_unfinished_input_goes_on_and_is_no_fault(text):
    assert not assist.is_finished(text)
    assert assist.is_finished(text + "\n  ")
    assert "|" in text or assist.fault_in(text, DRAFT) is None


@pytest.mark.parametrize("text", ["", "A", "A.", "A -> B", ":why A &", "# note &"])
def test_finished_input(text):
    assert assist.is_finished(text)


@pytest.mark.parametrize(
    ("text", "marked"),
    [
        ("Bird(a, b) ", "Bird(a, b)"),
        ("Bird(a, b)", "Bird(a, b)"),
        ("A & & B", "&"),
        (":do grap(tweety)", "grap(tweety)"),
        (":nothing ", ":nothing "),
        ("Color(tweety) = re", None),
        (":do gra", None),
        (":wh", None),
        ('Bird("twe', None),
    ],
)
def test_faults_show_before_enter_unless_typing_on_may_mend_them(text, marked):
    fault = assist.fault_in(text, DRAFT)
    assert (fault and fault.span.text) == marked


def test_colours_come_from_the_lexer():
    text = ":match forall x. P(x) --flag"
    kinds = {text[start:end].strip(): kind for kind, start, end in assist.highlights(text)}
    assert kinds.items() >= {":match": "COMMAND", "x": "VARIABLE", "--flag": "OPTION"}.items()


WORDS = [":", "?", "do ", "why ", "load ", "Color", "(", ")", "=", " ", '"', "--", "\n", "-", "é"]


@example("?do #--")
@given(st.lists(st.sampled_from([*WORDS, "[-1]", "#", "forall x. ", "\\", "~"])).map("".join))
def test_any_keystrokes_are_safe(text):
    edges = [edge for _, start, end in assist.highlights(text) for edge in (start, end)]
    assert edges == sorted(edges)
    assert all(offer.replaced <= len(text) for offer in assist.completions(text, DRAFT.program))
    assist.is_finished(text)
    assist.fault_in(text, DRAFT)
