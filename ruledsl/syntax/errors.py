"""Syntax error messages: what was expected, and how to write what was probably meant."""

import re
from collections.abc import Collection, Sequence

from ruledsl.diagnostics import Diagnostic, Span, did_you_mean
from ruledsl.syntax.lalr import END
from ruledsl.syntax.lexer import ARITHMETIC, STATEMENT_KEYWORDS, Token

ARROW_HINT = "a hyphen may be part of a name, so write P -a-> Q, P -0.9-> Q or P -> Q"

# Syntax of other languages: a pattern over the statement, the message, and the hint.
# Group 1 of the pattern is what the caret points at.
_FOREIGN_SYNTAX = (
    (r"^(%|//|/\*|--\s|;)|\s(%|//|/\*)", "a comment starts with #", "write A -> B  # like this"),
    (r"(::)", "a probability is not written with ::",
     "a fact is 0.7: Fever, and a rule is Flu -0.7-> Fever"),
    (r"(:-|<-(?!\s*[\d.])|←)", "a rule runs from its conditions to its conclusion",
     "for flies(X) :- bird(X), write forall x. bird(x) -> flies(x)"),
    (r"((?:[~¬!]|\bnot\b)\s*\(?\s*(?:exists\b|∃))", "a condition cannot be ~exists",
     "name it first:  define Employed(p) := exists c. WorksAt(p, c)\nand then test ~Employed(p)"),
    (r"(?<!=\s)(\bnot\b|\bNOT\b)\s+[\w(]|(\\\+|!(?!=))", "negation is written with ~",
     "write ~Smokes, or Color != red"),
    (r"[<>]=?\s*[\w-]+(?:\([^()]*\))?\s*([<>]=?)", "comparisons do not chain",
     "for 38 < T < 40, write T > 38 & T < 40"),
    (r"^[^:|>]*(\|\|?|∨|\bor\b|\bOR\b).*(?:->|→)", "conditions cannot be joined by 'or'",  # noqa: RUF001
     "write a rule for each:  A -> C  and  B -> C\n"
     "if A and B are uncertain, add combine C: causes; if not, two define lines also do"),
    (r"(\bif\b|\bIF\b|\bIf\b)\s+\w|\s(then|THEN)\s", "a rule is written with an arrow",
     "for 'if A and B then C', write A & B -> C"),
    (r"(&&|\^|\sand\s|\sAND\s)", "conditions are joined by &", "write A & B"),
    (r"(=>|-->|⇒|⟶|\s-\s+>|[–—]>)", "the arrow is ->", "write A -> B, or A -0.9-> B"),  # noqa: RUF001
    (r"(==|=<|<>|\\=|~=|[≠≤≥])", "this is not a comparison here", "they are =  !=  <  <=  >  >="),
    (r"(\d%)", "a probability is from 0 to 1", "for 70%, write 0.7"),
    (r"(?:^|\s-|,)(0,\d+)\s*(?::|->)", "a number has a decimal point", "for 0,7, write 0.7"),
    (r"(['‘’“”`])", "text goes in straight double quotes", 'write "fee (USD)"'),  # noqa: RUF001
    (r"[\w)](?: (-)[\w(]|(-) )(?:[^-<>=]*(?:[<>=&]|\s-|$))", "a minus needs a space on each side",
     "write Stock - 1; an arrow is written A -0.9-> B"),
    (r"^(?!(?:forall|exists|define|[∀∃])[^.]*\.\s*$).*([.;])\s*$",
     "a statement has no closing full stop or semicolon",
     "remove it: a statement ends where the next line starts in the first column"),
    (r"(?:^|\s)[^\s-]+?(-)[^\s>]\S*?->", "an arrow needs a space before it", ARROW_HINT),
    (r"\w(\(\s*\))", "empty brackets", "a name without arguments stands alone: Raining"),
    (r"(\[)", "a lag counts steps back", "write Lit[-2] for two steps ago"),
)  # fmt: skip

TERMINAL_NAMES = {
    "NAME": "a name",
    "VARIABLE": "a name",
    "NUMBER": "a number",
    "STRING": "text in double quotes",
    "CLOSE": "')'",
    "COLON": "':'",
    "DEFINED_AS": "':='",
    "DOT": "'.'",
    "FROM": "'from'",
    "WHERE": "'where'",
    "BY": "'by'",
    "RANGE": "'..'",
    "FOR": "'for'",
    "WHEN": "'when'",
    "AND": "'&'",
    "OR": "'|'",
    "COMMA": "','",
    "OPERATOR": "a comparison",
    "ARROW": "an arrow",
    END: "the end",
}

_SPACED_NAME = 'a name with a space goes in quotes: "sepal length"'
_EXAMPLES = {
    "FORALL": "forall x y. P(x) & R(x, y) -0.9-> Q(y)",
    "EXISTS": "exists x y. P(x) & R(x, y)",
    "VAR": "var Color(_): red | blue",
    "OBJECT": "object b1 b2",
    "ACTION": "action wait, poke(_)",
    "DEFINE": "define Employed(p) := exists c. WorksAt(p, c)",
    "ITEM": "item StarterWorks := KeyIn -turn-> EngineOn",
    "INCLUDE": 'include "birds.rules"',
    "LOAD": 'load Friend from "friends.csv"',
    "COMBINE": "combine Fever, Cough: causes",
    "UNCHAINED": "unchained Parent, Child",
    "OBSERVABLE": 'observable Noisy "Does the pump rattle?", Position',
    "REWARD": "reward -1 for drive(_, _) when Loaded",
}


def syntax_error(
    tokens: Sequence[Token], at: Token | None, expected: Collection[str]
) -> Diagnostic:
    """The diagnostic for a statement that the grammar rejects `at` a token, or at its end."""
    if at and at.type == "GLUED":
        hint = f'a name cannot start with a digit; for text, write "{at.text}"'
        return Diagnostic(
            "number-touches-name", f"{at.text} is not a number or a name", at.span, hint
        )
    if at and at.type == "UNSPACED":
        hint = f'write {" - ".join(at.text.rsplit("-", 1))}; for text, write "{at.text}"'
        return Diagnostic("arithmetic", "a minus needs a space on each side", at.span, hint)
    if at and at.type == "UNKNOWN" and at.text.startswith('"'):
        return Diagnostic("syntax", "this quote is never closed", at.span, 'end the text with "')
    return _foreign_syntax(tokens) or _unexpected(tokens, at, expected)


def _foreign_syntax(tokens: Sequence[Token]) -> Diagnostic | None:
    block = tokens[0].block
    code = ""  # the statement with its comments and quoted text blanked
    for token in tokens[:200]:
        text = block.text[token.start : min(token.end, token.start + 200)]
        code = code.ljust(token.start) + ("x" * len(text) if token.type == "STRING" else text)
    for pattern, message, hint in _FOREIGN_SYNTAX:
        if match := re.search(pattern, code[:2000]):
            return Diagnostic(
                "syntax", message, Span(block, *match.span(match.lastindex or 0)), hint
            )
    return None


def _unexpected(tokens: Sequence[Token], at: Token | None, expected: Collection[str]) -> Diagnostic:
    words = list(dict.fromkeys(word for kind, word in TERMINAL_NAMES.items() if kind in expected))
    if "NAME" in expected:
        words.remove(TERMINAL_NAMES["STRING"])
    if "AND" in expected:
        words.remove(TERMINAL_NAMES["COMMA"])
    wanted = " or ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))
    last = tokens[-1]
    span = at.span if at else Span(last.block, last.end, last.end)
    seen = f"'{at.text[:40]}'" if at else "the end of the statement"
    return Diagnostic("syntax", f"expected {wanted}, but found {seen}", span, _hint(tokens, at))


def _hint(tokens: Sequence[Token], at: Token | None) -> str:
    first = tokens[0]
    before = [token.type for token in tokens if at is None or token.start < at.start]
    kind = at.type if at else ""
    if at and before and at.block.text[: at.start].rpartition("\n")[2].isspace():
        return "an indented line continues the statement above; start a new one in the first column"
    if kind == "UNKNOWN":
        return (
            'text with other characters than letters, digits, _ and - goes in quotes: "fee (USD)"'
        )
    if before.count("OPEN") > before.count("CLOSE"):
        opening = len(before) - 1 - before[::-1].index("OPEN")
        if not opening or before[opening - 1] not in ("NAME", "STRING"):
            return "brackets hold arguments or arithmetic; name a group of conditions with define"
        if kind in ARITHMETIC:
            return "an argument is a name or a number; write forall m. P(m) & m = n + 1"
        return "an atom's arguments are names or numbers, closed by a bracket: Near(x, y)"
    if len(before) == 1 and first.type in _EXAMPLES and first.text in STATEMENT_KEYWORDS:
        example = _EXAMPLES[first.type]
        return f'write {example}\nor, for a variable of this name, "{first.text}" in quotes'
    if kind in ("EXISTS", "FORALL"):
        return "a rule lists all its logical variables first: " + _EXAMPLES["FORALL"]
    if "ARROW" in before and "DASH" not in before[:-1] and (kind == "NUMBER" or kind == "AND"):
        return (
            "a belief rule has one conclusion, A -0.5-> B; an action may have more: A -go-> B & C"
        )
    if "ARROW" in before and kind in ("AND", "COMMA"):
        return "a belief rule has one conclusion; write a rule for each"
    if kind == "OR" and first.type not in _EXAMPLES:
        return "each alternative has its probability: 0.6: A | 0.4: B"
    if before[-1:] == ["VARIABLE"] and "DOT" not in before and first.type in ("FORALL", "EXISTS"):
        return "a full stop ends the list of logical variables: " + _EXAMPLES[first.type]
    if kind == "OPEN" and before[-1:] != ["NAME"]:
        return "brackets hold arguments or arithmetic; name a group of conditions with define"
    if at is None and before[-1] in ("AND", "ARROW", "OR", "COMMA"):
        return "to continue a statement on the next line, indent that line"
    if kind == "OPERATOR" and "NOT" in before[-2:]:
        return "for ~Color = red, write Color != red"
    if kind == "NAME" and before[-1:] == ["NAME"] and _names_follow(before):
        return _SPACED_NAME if "BY" in before else f"join conditions with &; {_SPACED_NAME}"
    if {"SUM", "MIN", "MAX", "MEAN"} & set(before):
        return "write it like define Spent(c) := sum t. Amount(t) where From(t) = c"
    if first.type in _EXAMPLES:
        return f"write it like {_EXAMPLES[first.type]}"
    if before == ["NAME"] and (keyword := did_you_mean(first.text, STATEMENT_KEYWORDS)):
        return keyword
    if kind == "NAME" and before[-1:] == ["NAME"]:
        return f"join conditions with &; {_SPACED_NAME}"
    return "a fact is 0.8: Fever, a rule is Fever & Cough -0.7-> Flu, an action is A -go,0.9-> B"


def _names_follow(before: list[str]) -> bool:
    """Whether conditions or columns have begun, and no keyword such as `where` is still due."""
    aggregates = not {"SUM", "MIN", "MAX", "MEAN"}.isdisjoint(before)
    return "BY" in before or ("WHERE" if aggregates else "DOT") in before
