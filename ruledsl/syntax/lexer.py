"""Splits a text into statements, and a statement into tokens. Neither step can fail."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from unicodedata import normalize

from ruledsl.syntax.diagnostics import Block, Span

STATEMENT_KEYWORDS = frozenset(
    ("forall", "exists", "var", "object", "action", "define", "item", "include", "load")
)
DEFINITION_KEYWORDS = frozenset(("exists", "count", "the"))
QUANTIFIERS = frozenset(("FORALL", "EXISTS", "COUNT", "THE"))

# `\w` misses combining marks, so any other character may be in a word, and `is_name` judges it.
_LETTER = r"[^\s\x00-\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\x7f∀∃∧¬→]"
_WORD = rf"{_LETTER}++(?:-{_LETTER}++)*+"
_NUMBER = r"(?>(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
_TOKEN = re.compile(
    rf"""\s*+(?:
      (?P<SYMBOL>->|:=|[<>!]=|[-&|,():~*=<>∀∃∧¬→]|\.(?![0-9]))
    | (?P<NAME>(?![0-9]){_WORD})
    | (?P<NUMBER>{_NUMBER}(?!{_LETTER}|[-.][0-9]))
    | (?P<GLUED>{_NUMBER}(?:[-.]?{_WORD})+)
    | (?P<STRING>"(?:[^"\\\n]|\\.)*+")
    | (?P<LAG>\[\s*-\s*[0-9]{{1,9}}\s*\])
    | (?P<COMMENT>\#[^\r\n]*)
    | (?P<UNKNOWN>"[^\n]*|.)
    )""",
    re.VERBOSE,
)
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
    "*": "STAR",
    "_": "BLANK",
}
_NAME = re.compile(rf"(?!\d){_WORD}")


class Token(NamedTuple):
    """`type` is a terminal of the grammar, or COMMENT, GLUED (`2nd`) or UNKNOWN."""

    type: str
    text: str
    start: int
    end: int
    block: Block

    @property
    def span(self) -> Span:
        return Span(self.block, self.start, self.end)


def is_name(text: str) -> bool:
    """Whether a text may stand without quotes."""
    return bool(_NAME.fullmatch(text)) and text.replace("-", "_").isidentifier()


def blocks(text: str, path: str) -> Iterator[Block]:
    """Each statement's lines, from its first to the last that continues it."""
    lines = text.split("\n")
    first = last = -1
    for number, line in enumerate(lines):
        start = line.lstrip()[:1]
        if start in ("", "#"):
            continue
        if first < 0:
            first = number
        elif line[0] == start:
            yield Block(path, first + 1, "\n".join(lines[first : last + 1]))
            first = number
        last = number
    if first >= 0:
        yield Block(path, first + 1, "\n".join(lines[first : last + 1]))


def tokens(block: Block, statement: bool = True, comments: bool = False) -> list[Token]:
    """A block's tokens. Outside a `statement`, words such as `load` are plain names."""
    found = []
    new = tuple.__new__  # several times as fast as calling the class
    for match in _TOKEN.finditer(block.text.rstrip()):
        kind = match.lastgroup or ""
        text, end = match[kind], match.end()
        start = end - len(text)
        if kind == "NAME" and not text.isascii():
            kind, text = ("NAME", normalize("NFC", text)) if is_name(text) else ("UNKNOWN", text)
        found.append(new(Token, (_SYMBOLS.get(text, kind), text, start, end, block)))
    remarks = [token for token in found if token.type == "COMMENT"] if "#" in block.text else []
    if remarks:
        found = [token for token in found if token.type != "COMMENT"]
    if found and (found[0].text in STATEMENT_KEYWORDS or _QUANTIFIED(block.text)):
        _mark_keywords(found, statement)
        _mark_variables(found)
    return sorted(found + remarks, key=lambda token: token.start) if comments else found


_QUANTIFIED = re.compile("forall|exists|[∀∃]").search


def _mark_keywords(found: list[Token], statement: bool) -> None:
    for index, token in enumerate(found):
        if token.type != "NAME":
            continue
        before_name = index + 1 < len(found) and found[index + 1].type == "NAME"
        if (
            (index == 0 and statement and token.text in STATEMENT_KEYWORDS)
            or (token.text in DEFINITION_KEYWORDS and found[index - 1].type == "DEFINED_AS")
            or (token.text in ("forall", "exists") and before_name and found[0].type != "OBJECT")
            or (token.text == "from" and index == 2 and found[0].type == "LOAD")
        ):
            found[index] = token._replace(type=token.text.upper())


def _mark_variables(found: list[Token]) -> None:
    scope: set[str] = set()
    declaring = False
    in_head = found[0].type == "DEFINE"
    in_rule = found[0].type == "FORALL"
    for index, token in enumerate(found):
        if token.type in QUANTIFIERS:
            declaring = True
        elif token.type in ("DOT", "DEFINED_AS"):
            declaring = in_head = False
        elif token.type == "OR" and not in_rule:
            scope.clear()  # each alternative of a fact has its own unnamed objects
        elif token.type == "NAME":
            if declaring or (in_head and index > 1):
                scope.add(token.text)
                found[index] = token._replace(type="VARIABLE")
            elif token.text in scope and _is_term(found, index):
                found[index] = token._replace(type="VARIABLE")
            elif "-" in token.text and _is_term(found, index) and subtracts(token.text, scope):
                found[index] = token._replace(type="ARITHMETIC")


def _is_term(found: list[Token], index: int) -> bool:
    """Whether a name stands as an argument, a value or the left side of a comparison."""
    before = found[index - 1].type
    after = found[index + 1].type if index + 1 < len(found) else ""
    if before in ("OPEN", "OPERATOR") or after in ("CLOSE", "OPERATOR"):
        return True
    brackets = (t.type for t in found[index::-1] if t.type in ("OPEN", "CLOSE"))
    return before == after == "COMMA" and next(brackets, "") == "OPEN"


def subtracts(text: str, variables: set[str] | frozenset[str]) -> bool:
    """Whether a name such as `n-1` reads as arithmetic on a logical variable."""
    left, _, right = text.rpartition("-")
    return left in variables and (right.isdigit() or right in variables)
