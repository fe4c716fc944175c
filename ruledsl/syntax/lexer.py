"""The lexer: splits text into statements by indentation, and a statement into tokens.

Neither step fails: bad input becomes tokens that the parser rejects. Keywords, minus signs and
logical variables depend on context, so three further passes mark them.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from itertools import accumulate, compress, count, pairwise, repeat
from operator import sub
from sys import intern
from typing import Any, NamedTuple
from unicodedata import normalize

from ruledsl.diagnostics import Block, Span
from ruledsl.syntax.constants import DATE, TIME

STATEMENT_KEYWORDS = frozenset(
    ("forall", "exists", "var", "object", "action", "define", "item", "include", "load")
)
DEFINITION_KEYWORDS = frozenset(("exists", "count", "the"))
AGGREGATE_KEYWORDS = frozenset(("sum", "min", "max", "mean"))
NAMING_KEYWORDS = frozenset(("combine", "unchained", "observable"))
KEYWORDS = frozenset((
    *STATEMENT_KEYWORDS, *DEFINITION_KEYWORDS, *AGGREGATE_KEYWORDS, *NAMING_KEYWORDS,
    "from", "by", "as", "distinct", "where", "reward", "for", "when",
))  # fmt: skip
"""All but the first two sets are keywords only where a name would not fit."""
QUANTIFIERS = frozenset(("FORALL", "EXISTS", "COUNT", "THE", "SUM", "MIN", "MAX", "MEAN"))
ARITHMETIC = frozenset(("PLUS", "MINUS", "STAR", "SLASH", "SIGN"))

NUMBER = r"(?>(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
_SYMBOLS = {
    **dict.fromkeys(("=", "!=", "<", "<=", ">", ">="), "OPERATOR"),
    **dict.fromkeys(("->", "→"), "ARROW"),
    **dict.fromkeys("&∧", "AND"),
    **dict.fromkeys("~¬", "NOT"),
    "∀": "FORALL",
    "∃": "EXISTS",
    ":=": "DEFINED_AS",
    ":": "COLON",
    ",": "COMMA",
    ".": "DOT",
    "|": "OR",
    "(": "OPEN",
    ")": "CLOSE",
    "-": "DASH",
    "+": "PLUS",
    "*": "STAR",
    "/": "SLASH",
    "..": "RANGE",
    "_": "BLANK",
}
_BEFORE_STATEMENT = re.compile(r"\n(?=[^\s#])")


class _Patterns(NamedTuple):
    spaced_token: re.Pattern[str]
    named_token: re.Pattern[str]
    name: re.Pattern[str]


@cache
def _patterns(ascii_only: bool) -> _Patterns:
    """The patterns for a text. Those for ASCII alone compile three times as fast."""
    # `\w` misses combining marks, so any other character may be in a word, and `is_name` checks it.
    letter = r"\w" if ascii_only else r"[^\s\x00-\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\x7f∀∃∧¬→]"
    word = rf"{letter}++(?:-{letter}++)*+"
    kinds = {
        "SYMBOL": r"->|:=|[<>!]=|[-+*/&|,():~=<>]|\.\.|\.(?![0-9])" + "|[∀∃∧¬→]" * (not ascii_only),
        "NAME": rf"(?![0-9]){word}",
        "NUMBER": rf"{NUMBER}(?!{letter}|[-.][0-9])",
        "DATE": rf"{DATE}(?:T{TIME})?(?!{letter}|[-.][0-9])",
        "GLUED": rf"{NUMBER}(?:[-.]?{word})+",
        "STRING": r'"(?:[^"\\\n]|\\.)*+"',
        "LAG": r"\[\s*-\s*[0-9]{1,9}\s*\]",
        "COMMENT": r"#[^\r\n]*",
        "UNKNOWN": r'"[^\n]*|.',
    }
    return _Patterns(
        re.compile(rf"\s*+(?:{'|'.join(kinds.values())})"),
        re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in kinds.items())),
        re.compile(rf"(?!\d){word}"),
    )


class Token(NamedTuple):
    """`type` is a terminal of the grammar, COMMENT, GLUED (`2nd`), UNSPACED (`n-1`) or UNKNOWN."""

    type: str
    text: str
    start: int
    end: int
    block: Block

    @property
    def span(self) -> Span:
        return Span(self.block, self.start, self.end)


def is_name(text: str) -> bool:
    """Whether a text can be written without quotes."""
    if text.isascii() and text.isidentifier():
        return True
    return text.replace("-", "_").isidentifier() and bool(
        _patterns(text.isascii()).name.fullmatch(text)
    )


def blocks(text: str, path: str) -> Iterator[Block]:
    """Each statement's lines, with the indented ones that continue it."""
    line = 0  # of an added line, so that the first chunk holds whatever precedes a statement
    for chunk in _BEFORE_STATEMENT.split("\n" + text):
        if line and chunk.rpartition("\n")[2].lstrip()[:1] not in ("", "#"):
            yield Block(path, line, chunk)
        else:
            lines = chunk.split("\n")
            if code := [n for n, one in enumerate(lines) if one.lstrip()[:1] not in ("", "#")]:
                yield Block(path, line + code[0], "\n".join(lines[code[0] : code[-1] + 1]))
        line += chunk.count("\n") + 1


def tokens(block: Block, statement: bool = True, comments: bool = False) -> list[Token]:
    """A block's tokens. Outside a `statement`, words such as `load` are plain names."""
    return tokens_in(block, 0, len(block.text.rstrip()), statement, comments)


def tokens_in(
    block: Block, start: int, end: int, statement: bool = True, comments: bool = False
) -> list[Token]:
    """The tokens of a range that ends in no space, as if it stood alone."""
    # Each field is computed for all tokens at once by `map`, which is faster than a Python loop.
    spaced = _patterns(block.text.isascii()).spaced_token.findall(block.text, start, end)
    texts = [*map(intern, map(str.lstrip, spaced))]  # shared names make every later pass faster
    ends = [*accumulate(map(len, spaced), initial=start)][1:]
    starts = [*map(sub, ends, map(len, texts))]
    kinds = [*map(_kind, texts)]
    if not block.text.isascii():
        pairs = zip(kinds, texts, strict=True)
        texts = [normalize("NFC", text) if kind == "NAME" else text for kind, text in pairs]
    columns: tuple[list[Any], ...] = kinds, texts, starts, ends
    comment_tokens = []
    if "COMMENT" in kinds:
        comment_tokens = [
            _token(row) for row in zip(*columns, repeat(block)) if row[0] == "COMMENT"
        ]
        wanted = [kind != "COMMENT" for kind in kinds]
        columns = kinds, texts, _, _ = tuple([*compress(column, wanted)] for column in columns)
    if has_keywords := bool(texts) and (texts[0] in KEYWORDS or not _QUANTIFYING.isdisjoint(texts)):
        _mark_keywords(kinds, texts, statement)
    if "DASH" in kinds:
        _mark_dashes(kinds, *columns[2:])
    if has_keywords:
        _mark_variables(kinds, texts)
    code = [*map(_token, zip(*columns, repeat(block)))]
    return sorted(code + comment_tokens, key=lambda token: token.start) if comments else code


_token: Callable[[Any], Token] = partial(tuple.__new__, Token)  # far faster than the class
_QUANTIFYING = frozenset(("forall", "exists", "∀", "∃"))
_NAME_LISTS = ("OBJECT", "LOAD")  # statements in which one name may follow another
_OPERAND_STARTS = frozenset(("NAME", "STRING", "NUMBER", "DATE", "DASH"))
_OPERAND_ENDS = frozenset(("NAME", "STRING", "NUMBER", "DATE", "BLANK", "CLOSE", "LAG"))
_BEFORE_TERMS = frozenset(("OPEN", "OPERATOR", "REWARD", *ARITHMETIC))
_AFTER_TERMS = frozenset(("CLOSE", "OPERATOR", "WHERE", *ARITHMETIC))
_ARROW_LABEL = re.compile(
    r"(?:NUMBER|(?:STAR|(?:NAME|STRING)(?: OPEN(?: (?!CLOSE)\w+)* CLOSE)?)(?: COMMA NUMBER)?) ARROW"
)


@lru_cache(1 << 16)
def _kind(text: str) -> str:
    if text in _SYMBOLS:
        return _SYMBOLS[text]
    match = _patterns(text.isascii()).named_token.match(text)
    assert match and match.lastgroup
    if match.lastgroup == "NAME" and not (text.isascii() or is_name(text)):
        return "UNKNOWN"
    return match.lastgroup


def _mark_keywords(kinds: list[str], texts: list[str], statement: bool) -> None:
    for index in compress(count(), map(KEYWORDS.__contains__, texts)):
        if _is_keyword(kinds, texts, index, statement):
            kinds[index] = texts[index].upper()


def _is_keyword(kinds: list[str], texts: list[str], index: int, statement: bool) -> bool:
    word, first = texts[index], index == 0 and statement
    before = kinds[index - 1] if index else ""
    after = kinds[index + 1] if index + 1 < len(kinds) else ""
    if (first and word in STATEMENT_KEYWORDS) or (
        word in DEFINITION_KEYWORDS and before == "DEFINED_AS" and after != "OPERATOR"
    ):
        return True
    match word:
        case "forall" | "exists":
            return after == "NAME" and kinds[0] not in _NAME_LISTS
        case "from":
            return index == 2 and kinds[0] == "LOAD"
        case "by" | "as":
            return kinds[0] == "LOAD" and before in _OPERAND_ENDS and (index == 4) == (word == "by")
        case "sum" | "min" | "max" | "mean":
            return kinds[0] == "DEFINE" and before == "DEFINED_AS" and after == "NAME"
        case "where":
            return kinds[0] == "DEFINE" and before in _OPERAND_ENDS and "DOT" in kinds[:index]
        case "distinct":  # or else a logical variable, which the rule must then use
            uses = (k for k in range(index + 1, len(texts)) if texts[k] == word)
            return before == "FORALL" and not any(_is_term(kinds, k) for k in uses)
        case "reward":
            starts = first or (before == "DOT" and kinds[0] == "FORALL")
            opens = after in _OPERAND_STARTS or (
                after == "OPEN" and not (first and _is_fact(kinds))
            )
            return starts and opens and "ARROW" not in kinds
        case "for" | "when":
            any_action = before == "STAR" and kinds[index - 2] == "FOR"
            return "REWARD" in kinds and (before in _OPERAND_ENDS or any_action)
    return first and word in NAMING_KEYWORDS and after in ("NAME", "STRING")


def _is_fact(kinds: list[str]) -> bool:
    """Whether no operand is followed by arithmetic, or by a word such as `when`."""
    return not any(
        one in _OPERAND_ENDS and (after in ARITHMETIC or after in ("DASH", "NAME"))
        for one, after in pairwise(kinds)
    )


def _mark_dashes(kinds: list[str], starts: list[int], ends: list[int]) -> None:
    """Tells a SIGN and a MINUS, which has a space on each side, from the DASH of an arrow."""
    arrow = kinds.index("ARROW") if "ARROW" in kinds else 0
    index = -1
    for _ in range(kinds.count("DASH")):
        index = kinds.index("DASH", index + 1)
        before = kinds[index - 1] if index else ""
        if before not in _OPERAND_ENDS or kinds[0] == "OBJECT":
            first = before in ("", "DOT", "DEFINED_AS")
            if not (first and index < arrow and "OPERATOR" not in kinds[index:arrow]):
                kinds[index] = "SIGN"
        elif (
            starts[index + 1 : index + 2] > [ends[index]]
            and ends[index - 1] < starts[index]
            and not _ARROW_LABEL.match(" ".join(kinds[index + 1 : arrow + 1]))
        ):
            kinds[index] = "MINUS"


def _mark_variables(kinds: list[str], texts: list[str]) -> None:
    scope: set[str] = set()
    declaring = False
    in_head = kinds[0] == "DEFINE"
    in_rule = kinds[0] == "FORALL"
    for index, kind in enumerate(kinds):
        if kind == "NAME" and not (declaring and kinds[index - 1] == "COLON"):  # or else a type
            text = texts[index]
            if declaring or (in_head and index > 1):
                scope.add(text)
                kinds[index] = "VARIABLE"
            elif text in scope and _is_term(kinds, index):
                kinds[index] = "VARIABLE"
            elif "-" in text and _is_term(kinds, index) and is_subtraction(text, scope):
                kinds[index] = "UNSPACED"
        elif kind in QUANTIFIERS:
            declaring = True
        elif kind in ("DOT", "DEFINED_AS"):
            declaring = in_head = False
        elif kind == "OR" and not in_rule:
            scope.clear()  # each alternative of a fact binds its variables separately


def _is_term(kinds: list[str], index: int) -> bool:
    """Whether a name stands as an argument, a value or an operand."""
    before = kinds[index - 1]
    after = kinds[index + 1] if index + 1 < len(kinds) else ""
    if after in ("OPEN", "LAG"):
        return False
    if before in _BEFORE_TERMS or after in _AFTER_TERMS:
        return True
    brackets = (kinds[k] for k in range(index, -1, -1) if kinds[k] in ("OPEN", "CLOSE"))
    return before == after == "COMMA" and next(brackets, "") == "OPEN"


def is_subtraction(text: str, variables: set[str] | frozenset[str]) -> bool:
    """Whether a name such as `n-1` reads as arithmetic on a logical variable."""
    left, _, right = text.rpartition("-")
    return left in variables and (right.isdigit() or right in variables)
