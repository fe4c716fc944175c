"""Semantic highlighting: the role of each token, even in a statement that does not parse."""

import typing
from collections.abc import Iterator
from typing import NamedTuple

from ruledsl.diagnostics import Block
from ruledsl.syntax.lexer import ARITHMETIC, KEYWORDS, Token, blocks, tokens

Role = typing.Literal[
    "keyword",
    "variable",
    "logical",
    "action",
    "object",
    "value",
    "number",
    "path",
    "operator",
    "punctuation",
    "comment",
    "error",
]

_ROLES: dict[str, Role] = {
    **{word.upper(): "keyword" for word in KEYWORDS},
    **dict.fromkeys(("OPERATOR", "ARROW", "AND", "NOT", "DEFINED_AS", "OR", "DASH"), "operator"),
    **dict.fromkeys(("COLON", "COMMA", "DOT", "RANGE", "OPEN", "CLOSE"), "punctuation"),
    **dict.fromkeys(("NUMBER", "DATE", "LAG"), "number"),
    **dict.fromkeys(("VARIABLE", "BLANK"), "logical"),
    **dict.fromkeys(ARITHMETIC, "operator"),
    "COMMENT": "comment",
}


class Word(NamedTuple):
    """A "variable" is a random one, such as `Color`; `x` in `forall x.` is "logical"."""

    role: Role
    token: Token


def words(block: Block) -> list[Word]:
    result = []
    first = before = ""
    in_arguments = in_values = ordering = False
    token_list = tokens(block, comments=True)
    for token, after in zip(
        token_list, [*(token.type for token in token_list[1:]), ""], strict=False
    ):
        kind = token.type
        role = (
            "action" if kind == "STAR" and before in ("DASH", "FOR") else _ROLES.get(kind, "error")
        )
        if kind in ("NAME", "STRING"):
            role = "object" if in_arguments else "value" if in_values else _name_role(first, before)
            operand = (
                after in ARITHMETIC or after in ("OPEN", "LAG") or (ordering and kind == "NAME")
            )
            role = "variable" if before == "OPERATOR" and operand else role
        result.append(Word(role, token))
        if kind != "COMMENT":
            in_arguments = (kind == "OPEN" and before in ("NAME", "STRING")) or (
                in_arguments and kind not in ("CLOSE", "AND", "ARROW")
            )
            first, before, ordering = first or kind, kind, token.text[0] in "<>"
            in_values |= first in ("VAR", "COMBINE") and kind == "COLON"
    return result


def _name_role(first: str, before: str) -> Role:
    if first == "OBJECT":
        return "object"
    if first == "ACTION" or before in ("DASH", "FOR"):
        return "action"
    if before in ("INCLUDE", "FROM"):
        return "path"
    if first == "OBSERVABLE" and before in ("NAME", "STRING"):
        return "value"
    return "value" if before == "OPERATOR" else "variable"


def passages(text: str, path: str = "") -> Iterator[Block]:
    """The statements, and the comment lines between them, in order."""
    lines = text.split("\n")
    done = 0
    for block in (*blocks(text, path), Block(path, len(lines) + 1, "")):
        between = range(done, block.line - 1)
        yield from (Block(path, at + 1, lines[at]) for at in between if lines[at].strip())
        if block.text:
            yield block
        done = block.line + block.text.count("\n")
