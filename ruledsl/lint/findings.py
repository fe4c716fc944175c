"""Findings and quick fixes: what a check returns."""

from typing import NamedTuple

from ruledsl.diagnostics import Span
from ruledsl.syntax.edits import Edit
from ruledsl.syntax.parser import parse
from ruledsl.syntax.tree import Statement


class Fix(NamedTuple):
    """`--fix` applies it only if it is `safe`, which means that it keeps the file's meaning."""

    title: str
    edits: tuple[Edit, ...]
    safe: bool = False


class Finding(NamedTuple):
    """A `mild` finding is often intended, so it is a hint whatever its check's severity."""

    message: str
    span: Span
    hint: str
    related: tuple[tuple[Span, str], ...] = ()
    fix: Fix | None = None
    mild: bool = False
    caution: bool = True
    """False where inference reports the same itself, so that a run need not show both."""


def insertion(span: Span, offset: int, text: str) -> Edit:
    return Edit(Span(span.block, offset, offset), text)


def line_after(span: Span, text: str) -> Edit:
    """Adds a line below the statement that holds the span."""
    return insertion(span, len(span.block.text), f"\n{text}")


def still_parses(statement: Statement, edit: Edit) -> bool:
    """Whether the edited text parses as a statement of the same kind."""
    text, (_, start, end) = statement.span.block.text, edit.span
    edited = parse(text[:start] + edit.text + text[end:]).statements
    return [type(one) for one in edited] == [type(statement)]
