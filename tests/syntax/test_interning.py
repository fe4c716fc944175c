"""Rules that share their literals parse, load and lint as those that are parsed one by one."""

import random

import pytest

from ruledsl.api.lint import lint_document
from ruledsl.files.config import Config
from ruledsl.syntax.parser import located, parse, parse_interned
from ruledsl.syntax.tree import Literal, conditions_of, stated_by
from tests.syntax.test_fuzz import PIECES

TESTS = [
    "A",
    "~A",
    "AB",
    "~AB",
    "B",
    "P(a)",
    "~Q(a, b)",
    "R(a)",
    "~P(b)",
    "C = u",
    "C != v",
    'C = "w"',
    "T > -3",
    "T < 1",
]
ODD = ["B = u", "P(a, b)", "C = A", "C = z", "D", "C = _", "A[-1]", "T > C", "(T) = 2", "var", "Bb"]
ODD += ['C = "a & b"', 'C = "a -> b"', 'C = "#"', "T > 2025-06-01T10:00", "reward", "P(_)"]
ODD += ['P("a")', "P(a-1)", "C = a", "a = b", "a", "Q(a, 1)"]
ODD_SCOPES = ["forall a b. ", "forall a a. ", "forall a u. ", "forall a.", "forall distinct a b. "]
ODD_SCOPES += ["forall a: A. ", "forall a true. ", "forall a.\n  "]
HEADS = ["A", "~A", "B", "AB", "P(a)", "C = u", "C != v", "E = u", "H", "~H", "T > -3"]
OTHERS = ["var C: u | v | w", "A", "0.3: B", "define D := AB", "-go-> B", "# note", "", "T = 2"]


def rule_file(rng, odd):
    def literal(usual):
        return rng.choice(ODD if rng.random() < odd else usual)

    def rule():
        body = rng.choice([" & ", "&", "\n  & "]).join(
            literal(TESTS) for _ in range(rng.randrange(4))
        )
        if rng.random() < 0.3:
            values = (rng.choices if rng.random() < odd else rng.sample)("uvw", k=rng.randint(1, 3))
            shares = (f"{rng.choice(['0.1', '.3', '3e-1', 0.3 + odd])}: C = {v}" for v in values)
            head = "-> " + rng.choice([" | ", "|", "  # or\n  | ", "\n  | "]).join(shares)
        else:
            head = f"{rng.choice(['->', '->', '-0.2->', '-.9->'])} {literal(HEADS)}"
        text = f"{body} {head}".strip() + rng.choice(["", "", " ", "  # A -> B"])
        if rng.random() < 0.5 and ("(a)" in text or rng.random() < odd):
            text = rng.choice(ODD_SCOPES if rng.random() < odd else ["forall a. "]) + text
        return text

    return "\n".join([rule() for _ in range(10)] + rng.sample(OTHERS, 3))


def place(span):
    return span.block.line, span.start, span.end


def described(diagnostic):
    return str(diagnostic), place(diagnostic.span)


def places(statement):
    parts = (*conditions_of(statement), *stated_by(statement))
    atoms = [one.atom for one in parts if isinstance(one, Literal)]
    return [place(node.span) for node in (statement, *parts, *atoms)]


@pytest.mark.parametrize("seed", range(10))
def test_trees_and_their_places_are_the_parsers(seed):
    rng = random.Random(seed)
    for _ in range(20):
        text = rule_file(rng, 0.2)
        for _ in range(4):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(["", *PIECES]) + text[at + rng.randrange(3) :]
        alone, shared = parse(text), parse_interned(text)
        assert shared.statements == alone.statements
        assert list(map(described, shared.diagnostics)) == list(map(described, alone.diagnostics))
        assert [places(located(s)) for s in shared.statements] == [*map(places, alone.statements)]


@pytest.mark.parametrize("seed", range(10))
def test_faults_findings_and_fixes_point_at_the_same_places(seed):
    def report(document):
        return [
            (described(problem), [(place(span), new) for span, new in fix.edits] if fix else None)
            for problem, fix in lint_document(document, Config(hints=True))[1]
        ]

    rng = random.Random(seed)
    for odd in (0, 0, 0, 0.03, 0.1, 0.3):
        text = rule_file(rng, odd)
        assert report(parse_interned(text)) == report(parse(text)), text


def test_equal_texts_share_one_node():
    first, second = parse_interned("A & C = u -0.5-> B\nC = u -> 0.2: B | 0.8: ~B").statements
    assert second.conditions[0] is first.conditions[1]
    assert second.conclusions[0] is first.conclusion
    first, second = parse_interned("forall x. P(x) -> Q(x)\nforall x. Q(x) -> P(x)").statements
    assert second.conditions[0] is first.conclusion


def test_a_cross_product_is_marked_in_its_own_rule():
    text = "forall x y. P(x) & Q(y) -0.5-> R(x)\nforall x y. P(x) & Q(y) -0.5-> S(x)\nP(a) & Q(a)"
    problems = lint_document(parse_interned(text), Config())[1]
    assert [problem.diagnostic.span.line for problem in problems] == [1, 2]
