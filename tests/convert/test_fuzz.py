"""Any text gives rules that load, or a located diagnostic."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ruledsl
from ruledsl.api.loading import from_statements
from ruledsl.convert.bif.importer import import_bif
from ruledsl.convert.ppddl.importer.translate import import_ppddl
from ruledsl.diagnostics import Block
from tests.convert.bif.test_bif import RAIN

EXAMPLES = Path(__file__).parents[2] / "examples"
PPDDL = "".join((EXAMPLES / f"{name}.pddl").read_text() for name in ("delivery", "delivery-1"))
PPDDL = re.sub(";.*", "", PPDDL)

ODD = [
    "",
    '"',
    "\\",
    "é",
    "e\u0301",
    "1",
    "1.0",
    "-1",
    "007",
    "1e999",
    "1/0",
    "_",
    "true",
    "\x1b",
    "٣",
]
BIF_WORDS = [*ODD, "default", "table", "property", "/*", "//", "|", "0.5", "[", "Rain", "var"]
PPDDL_WORDS = [
    *ODD,
    *("(", ")", "()", "-", "?", "?x", "?x-1", "object", "(either)", "(either parcel place)", "="),
    *("(and)", "(or)", "and", "or", "not", "when", "forall", "exists", "imply", "probabilistic"),
    *("increase", "(reward)", "goal", "define", ":action", ":derived", "; (:actions at flat)\n"),
]


@st.composite
def mutations(draw, text, words):
    tokens = re.findall(r"[(){};,]|[^\s(){};,]+", text)
    spare = st.sampled_from(words) | st.sampled_from(tokens) | st.text(max_size=2)
    for _ in range(draw(st.integers(1, 3))):
        place, word = draw(st.integers(0, len(tokens) - 1)), draw(spare)
        match draw(st.sampled_from(["rename", "replace", "insert"])):
            case "rename":
                tokens = [word if token == tokens[place] else token for token in tokens]
            case kind:
                tokens[place : place + (kind == "replace")] = [word]
    return " ".join(tokens)


def outcome(convert, text):
    try:
        lines, _ = convert(Block("input", 1, text), ruledsl.Limits())
    except ruledsl.RuleError as error:
        assert str(error).startswith("input:")
        return error.diagnostics[0].message
    from_statements(lines)
    return "imported"


def ppddl(file, limits):
    return import_ppddl([file], limits, None)


@settings(max_examples=300)
@given(mutations(RAIN, BIF_WORDS) | st.text())
def test_any_bif(text):
    assert outcome(import_bif, text)


@settings(max_examples=300)
@given(mutations(PPDDL, PPDDL_WORDS) | st.text())
def test_any_ppddl(text):
    assert outcome(ppddl, text)


def action(precondition="()", effect="(p)"):
    return f"""(define (domain deep) (:predicates (p) (q ?x))
        (:action a :parameters (?x) :precondition {precondition} :effect {effect}))"""


@pytest.mark.parametrize(
    ("field", "opening", "core"),
    [
        ("precondition", "(not (and (q ?x) ", "(p)"),
        ("precondition", "(forall (?y) (or (q ?y) ", "(p)"),
        ("effect", "(probabilistic 0.5 (when (q ?x) ", "(p)"),
        ("effect", "(forall (?y) (when (q ?y) ", "(not (q ?x))"),
    ],
)
@pytest.mark.parametrize(("depth", "said"), [(28, "imported"), (1_500, "nested more than 60")])
def test_deep_nesting(field, opening, core, depth, said):
    assert said in outcome(ppddl, action(**{field: opening * depth + core + "))" * depth}))


@pytest.mark.parametrize("text", ["(" * 3_000, ")" * 3_000, "(define (domain a) " * 1_500], ids=len)
def test_unbalanced_parentheses(text):
    assert outcome(ppddl, text).startswith("expected")
