"""LALR parsing of other formats with Lark, and the result that every importer returns."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from ruledsl.convert.errors import fault
from ruledsl.diagnostics import Block, Diagnostic, Span
from ruledsl.syntax.tree import Statement


class Imported(NamedTuple):
    lines: list[Statement | str]
    """Statements, and the comments between them."""
    warnings: tuple[Diagnostic, ...] = ()


def span_of(token: Token, file: Block) -> Span:
    start = token.start_pos or 0
    return Span(file, start, start + len(token.rstrip()))


@cache
def _parser(grammar: str) -> Lark:
    return Lark(files("ruledsl.grammar").joinpath(grammar).read_text("utf-8"), parser="lalr")


def parse(grammar: str, file: Block, terminals: Mapping[str, str], hint: str) -> Tree[Any]:
    """The file's parse tree. `terminals` describes the grammar's tokens for error messages."""
    parser = _parser(grammar)
    try:
        return parser.parse(file.text)
    except UnexpectedToken as error:
        expected, ended = error.accepts or error.expected, error.token.type == "$END"
        span = span_of(error.token, file)
        found = "the end of the file" if ended else f"`{span.text.split()[0][:40]}`"
    except UnexpectedCharacters as error:
        start = error.pos_in_stream or 0
        expected, span = error.allowed, Span(file, start, start + 1)
        found = f"`{span.text}`"
    words = {
        terminals.get(name) or f"`{parser.get_terminal(name).pattern.value}`"
        for name in expected
        if name != "$END"
    }
    raise fault("syntax", f"expected {' or '.join(sorted(words))}, found {found}", span, hint)
