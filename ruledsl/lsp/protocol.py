"""Conversion between spans, diagnostics and tokens, and the protocol's types."""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache

from lsprotocol import types
from pygls.uris import from_fs_path
from pygls.workspace import PositionCodec

from ruledsl.diagnostics import Block, Diagnostic, Span
from ruledsl.shell.completion import Suggestion
from ruledsl.syntax.edits import Edit
from ruledsl.syntax.highlighting import Role, passages, words

SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "hint": types.DiagnosticSeverity.Hint,
}
TOKEN_TYPES: dict[Role, str] = {
    "keyword": "keyword",
    "variable": "property",
    "logical": "parameter",
    "action": "function",
    "object": "variable",
    "value": "enumMember",
    "number": "number",
    "path": "string",
    "operator": "operator",
    "comment": "comment",
}
COMPLETION_KINDS: dict[Role, types.CompletionItemKind] = {
    "keyword": types.CompletionItemKind.Keyword,
    "variable": types.CompletionItemKind.Property,
    "logical": types.CompletionItemKind.Variable,
    "action": types.CompletionItemKind.Function,
    "object": types.CompletionItemKind.Constant,
    "value": types.CompletionItemKind.EnumMember,
}
_TOKEN_NUMBERS = {role: number for number, role in enumerate(TOKEN_TYPES)}


class ProtocolConverter:
    """Columns count in the client's units. `uris` holds the client's URI for each path."""

    def __init__(self, codec: PositionCodec, uris: dict[str, str]) -> None:
        self.codec = codec
        self.uris = uris

    def uri(self, path: str) -> str:
        path = path if path in self.uris else os.path.abspath(path)
        return self.uris.get(path) or from_fs_path(path) or path

    def position(self, block: Block, offset: int) -> types.Position:
        text = f"{block.text}\n"[:offset]  # a removal reaches past the line break
        column = self.codec.client_num_units(text.rpartition("\n")[2])
        return types.Position(block.line - 1 + text.count("\n"), column)

    def range(self, span: Span) -> types.Range:
        return types.Range(
            self.position(span.block, span.start), self.position(span.block, span.end)
        )

    def location(self, span: Span) -> types.Location:
        return types.Location(self.uri(span.path), self.range(span))

    def cursor(self, text: str, path: str, position: types.Position) -> tuple[Block, int]:
        """The statement or line at a position, and the offset in it."""
        lines = text.split("\n")
        line = min(position.line, len(lines) - 1)
        within = types.Position(0, position.character)
        column = self.codec.position_from_client_units([lines[line]], within).character
        column = min(column, len(lines[line]))
        # An indented line continues the statement above, even while it is still empty.
        first = last = line
        while first and (_continues(lines[first]) or (first < line and _is_filler(lines[first]))):
            first -= 1
        while last + 1 < len(lines) and (
            _continues(lines[last + 1]) or _is_filler(lines[last + 1])
        ):
            last += 1
        offset = sum(len(above) + 1 for above in lines[first:line]) + column
        return Block(path, first + 1, "\n".join(lines[first : last + 1])), offset

    def diagnostic(self, diagnostic: Diagnostic, at: Span) -> types.Diagnostic:
        """`at` is the span to mark. For a fault in an included file, that is the `include` line."""
        related = list(diagnostic.related)
        if at != diagnostic.span:
            related = [(diagnostic.span, "here"), *(pair for pair in related if pair[0] != at)]
        return types.Diagnostic(
            self.range(at),
            "\n".join(filter(None, (diagnostic.message, diagnostic.hint))),
            SEVERITIES[diagnostic.severity],
            diagnostic.code,
            source="ruledsl",
            related_information=[
                types.DiagnosticRelatedInformation(self.location(span), label)
                for span, label in related
                if span.path
            ],
        )

    def completion(self, suggestion: Suggestion, replaced: types.Range) -> types.CompletionItem:
        text, role, _, arity = suggestion
        return types.CompletionItem(
            text,
            kind=COMPLETION_KINDS[role],
            detail=f"{text}({', '.join('_' * arity)})" if arity else None,
            text_edit=types.TextEdit(replaced, text),
        )

    def edit(self, edits: Iterable[Edit]) -> types.WorkspaceEdit:
        changes: dict[str, list[types.TextEdit]] = {}
        for span, text in edits:
            changes.setdefault(self.uri(span.path), []).append(
                types.TextEdit(self.range(span), text)
            )
        return types.WorkspaceEdit(changes=changes)

    def semantic_tokens(self, text: str, first: int = 0, last: float = float("inf")) -> list[int]:
        """The tokens of the statements that touch these lines, in the delta encoding."""
        data: list[int] = []
        line = column = 0
        for block in passages(text):
            if block.line - 1 <= last and block.line - 1 + block.text.count("\n") >= first:
                for below, start, length, kind in _tokens(block.text, self.codec):
                    down = block.line - 1 + below - line
                    data += down, start if down else start - column, length, kind, 0
                    line, column = line + down, start
        return data


def _continues(line: str) -> bool:
    return line[:1].isspace()


def _is_filler(line: str) -> bool:
    return line[:1] in ("", "#")


@lru_cache(100_000)
def _tokens(text: str, codec: PositionCodec) -> tuple[tuple[int, int, int, int], ...]:
    units = len if text.isascii() else codec.client_num_units

    def placed() -> Iterator[tuple[int, int, int, int]]:
        line = column = done = 0
        for role, token in words(Block("", 1, text)):
            if role in _TOKEN_NUMBERS:
                *ended, gap = text[done : token.start].split("\n")
                line, column = line + len(ended), units(gap) + (0 if ended else column)
                done = token.start
                yield line, column, units(text[token.start : token.end]), _TOKEN_NUMBERS[role]

    return tuple(placed())
