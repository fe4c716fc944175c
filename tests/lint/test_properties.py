"""On any file the checks end without a crash, and `--fix` changes no answer."""

import json
import random
from itertools import pairwise
from pathlib import Path

import pytest
from attrs import evolve
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ruledsl
from ruledsl.api.lint import lint_document
from ruledsl.arrays.canonical import CanonicalForms
from ruledsl.files.config import Config
from ruledsl.lint.runner import apply_safe_fixes
from ruledsl.lint.variants import canonical
from ruledsl.syntax import edits
from ruledsl.syntax.formatter import show_file
from ruledsl.syntax.parser import parse
from ruledsl.syntax.printer import show
from ruledsl.syntax.tree import Var, conditions_of
from tests.syntax.strategies import statements

ROOT = Path(__file__).parents[2]
CASES = [json.loads(line) for line in (ROOT / "tests/conformance/generated.jsonl").open()]


def problems(text):
    document = parse(text)
    return document, lint_document(document, Config(hints=True))[1]


@settings(max_examples=60)
@given(st.lists(statements, max_size=5))
def test_awkward_files_give_diagnostics_whose_fixes_parse(written):
    text = show_file(written * 2)
    for _, fix in problems(text)[1]:
        assert not fix or not parse(edits.apply(text, fix.edits)).diagnostics


def padded(text):
    """The file with every rule twice, the copy with a condition repeated."""
    copies = [
        evolve(rule, conditions=(*reversed(rule.conditions), rule.conditions[0]))
        for rule in parse(text).statements
        if conditions_of(rule)
    ]
    return text + "".join(f"{show(rule)}\n" for rule in copies)


def answers(run, write, case, text):
    done = run(case["command"], write("case.rules", text), *case["args"], "--json")
    found = json.loads(done.stdout)
    bounds = {
        (b["proposition"], end): b[end]
        for b in found.get("beliefs", ())
        for end in ("lower", "upper")
    }
    return bounds | found.get("marginals", {})


@pytest.mark.parametrize("case", CASES[::4], ids=lambda case: case["name"])
def test_safe_fixes_change_no_answer(run, write, case):
    fixed = text = padded(case["rules"])
    while (shorter := apply_safe_fixes(*problems(fixed))) != fixed:
        fixed = shorter
    assert fixed != text or text == case["rules"]
    assert answers(run, write, case, fixed) == pytest.approx(answers(run, write, case, text))


@given(
    st.lists(st.tuples(st.sampled_from("RS"), *[st.integers(0, 4)] * 2), max_size=7), st.randoms()
)
@example([("R", 0, 1), ("R", 1, 0), ("R", 2, 3), ("R", 3, 4), ("R", 4, 2)], random.Random(0))
@example([("R", 0, 0), ("R", 1, 2), ("R", 2, 1)], random.Random(1))
def test_the_canonical_key_ignores_names_and_order(edges, rng):
    renamed = rng.sample("abcde", 5)
    rows = [(name, (Var(str(a)), Var(str(b)))) for name, a, b in edges]
    others = [(name, (Var(renamed[a]), Var(renamed[b]))) for name, a, b in edges]
    forms = CanonicalForms(0)
    assert canonical(rows, forms) == canonical(rng.sample(others, len(others)), forms)


@pytest.mark.parametrize("closed", [False, True])
def test_a_copy_of_a_rule_with_very_many_variables_is_found(closed):
    names = [f"x{n}" for n in range(600)]
    body = " & ".join(f"R({a}, {b})" for a, b in pairwise(names + names[:1] * closed))
    found = problems(f"forall {' '.join(names)}. {body} -0.5-> Q\n" * 2)[1]
    assert "duplicate-rule" in [diagnostic.code for diagnostic, _ in found]


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/**/*.rules")), ids=lambda p: p.name)
def test_every_example_is_clean_with_and_without_its_facts(path):
    kb = ruledsl.load(path)
    assert list(kb.lint()) == []
    bare = evolve(kb, program=evolve(kb.program, facts=(), tables=()))
    assert [found for found in bare.lint() if found.code == "unsupplied-condition"] == []


def test_a_logical_variable_is_not_taken_for_the_quoted_object_of_its_name():
    found = problems('forall x. P(x) & Q("x") -0.5-> R(x)\n')[1]
    assert "unquantified-variable" not in [diagnostic.code for diagnostic, _ in found]


@pytest.mark.parametrize("rule", ["Q(X) -go-> X = 1", "Q(x) -go-> R(x, x-1)"])
def test_no_quantifier_is_offered_that_would_spoil_the_rule(rule):
    ((diagnostic, fix),) = problems(f"{rule}\nQ(other)\n")[1]
    assert (diagnostic.code, fix) == ("unquantified-variable", None)
