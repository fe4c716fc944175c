import pytest

from ruledsl.diagnostics import RuleError
from ruledsl.files.rules import Disk
from ruledsl.program.build import build
from ruledsl.syntax.edits import set_probabilities
from ruledsl.syntax.formatter import format_text
from ruledsl.syntax.parser import parse

TEXT = """\
A -> 0.6: C = red | 0.3: C = blue
MI -0.9-> Troponin > 14
forall distinct x y. P(x) & P(y) -0.2-> Knows(x, y)
forall x. P(x) -drive(x, x)-> Q
combine C, Knows: evidence
unchained Knows
observable A "Is it so?", MI
reward -1 for drive(_, _)
forall m. reward 5 for drive(m, _) when P(m)[-1] & Q
"""


def program(text, path="kb.rules"):
    document = parse(text, path)
    return build(document.statements, Disk(), faults=document.diagnostics)


def test_the_program_holds_the_normalised_lines():
    built = program(TEXT)
    assert format_text(TEXT) == TEXT
    assert list(map(str, built.belief_rules)) == [
        "A -0.6-> C = red",
        "A -0.3-> C = blue",
        "MI -0.9-> Troponin > 14",
        "forall distinct x y. P(x) & P(y) -0.2-> Knows(x, y)",
    ]
    assert built.combine == {"C": "evidence", "Knows": "evidence"}
    assert built.unchained == {"Knows"}
    assert built.observable == {"A": "Is it so?", "MI": ""}
    assert [(r.amount, len(r.variables)) for r in built.rewards] == [(-1, 2), (5, 2)]


def test_a_choice_keeps_its_form_when_fitted():
    rules = program(TEXT).belief_rules
    fitted = set_probabilities(TEXT, [(rules[1], [0.25])])
    assert fitted.startswith("A -> 0.6: C = red | 0.25: C = blue\n")


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("header", ["", "subject predicate object\n", "head relation tail\n"])
def test_triples(tmp_path, header, separator):
    rows = header + "ann parent bob\nbob likes ann\nbob parent cy\n"
    (tmp_path / "kin.tsv").write_text(rows.replace(" ", separator))
    built = program('load * from "kin.tsv"', str(tmp_path / "kb.rules"))
    assert {t.name: len(t.arguments[0].codes) for t in built.tables} == {"parent": 2, "likes": 1}


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("A -> 0.5: B | 0.5: C", "mixed-choice"),
        ("A -> 0.7: C = a | 0.7: C = b", "probability-sum"),
        ("A -> B\ncombine B: cause", "syntax"),
        ("A -> B\ncombine b: causes", "unknown-variable"),
        ("A -> B\ncombine B: causes\ncombine B: evidence", "redeclared"),
        ("-go-> B\nreward 1 for og", "unknown-action"),
    ],
)
def test_faults(text, code):
    with pytest.raises(RuleError) as error:
        program(text)
    assert [fault.code for fault in error.value.diagnostics] == [code]
