"""The Language Server Protocol's requests, each answered from the workspace."""

import asyncio
import os
from collections.abc import Iterator
from importlib.metadata import version
from itertools import islice
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from ruledsl.diagnostics import Block, RuleError, Span
from ruledsl.lint.checks.table import CHECKS, UNUSED_SUPPRESSION
from ruledsl.lint.runner import Problem, apply_safe_fixes
from ruledsl.lint.suppressions import ignoring
from ruledsl.lsp import symbols
from ruledsl.lsp.hover import hover
from ruledsl.lsp.protocol import TOKEN_TYPES, ProtocolConverter
from ruledsl.lsp.workspace import Analysis, Workspace, included_by
from ruledsl.shell.completion import complete
from ruledsl.syntax.formatter import format_text
from ruledsl.syntax.highlighting import Word
from ruledsl.syntax.lexer import Token
from ruledsl.syntax.tree import Include, Load

DEBOUNCE = 0.005  # seconds, in which edits that are already on their way can arrive
MOST_DIAGNOSTICS = 200  # an editor slows down with more; errors come first
MOST_COMPLETIONS = 500  # the editor asks again as more is typed


class RulesServer(LanguageServer):
    def __init__(self) -> None:
        # pygls would apply a partial edit to lines that it also splits at form feeds and U+2028.
        full = types.TextDocumentSyncKind.Full
        super().__init__("ruledsl", version("ruledsl"), text_document_sync_kind=full)
        self.files = Workspace()
        self._uris: dict[str, str] = {}
        self._due: dict[str, asyncio.TimerHandle] = {}

    @property
    def converter(self) -> ProtocolConverter:
        return ProtocolConverter(self.workspace.position_codec, self._uris)

    def path(self, params: Any) -> str:
        uri: str = params.text_document.uri
        path = to_fs_path(uri) or uri
        self._uris[path] = uri
        return path

    def analysis(self, params: Any) -> Analysis:
        return self.files.analysis(self.path(params))

    def cursor(self, params: Any) -> tuple[Block, int]:
        path = self.path(params)
        return self.converter.cursor(self.files.texts[path], path, params.position)

    def word(self, params: Any) -> Word | None:
        return symbols.word_at(*self.cursor(params))

    def related_files(self, params: Any) -> Iterator[tuple[str, str]]:
        folders = [to_fs_path(folder.uri) for folder in self.workspace.folders.values()]
        roots = [root for root in folders or [self.workspace.root_path] if root]
        return self.files.related_files(self.path(params), list(filter(os.path.isdir, roots)))

    def uses(self, params: Any) -> list[Token]:
        word, program = self.word(params), self.analysis(params).program
        return symbols.uses(word, self.related_files(params), program) if word else []

    def replace_text(self, params: Any, text: str) -> list[types.TextEdit]:
        """The edit that replaces the whole text, keeping its line ends."""
        old = self.files.texts[self.path(params)]
        if text == old:
            return []
        if "\r\n" in self.workspace.get_text_document(params.text_document.uri).source:
            text = text.replace("\n", "\r\n")
        return [types.TextEdit(self.converter.range(Span.at("", 1, old)), text)]

    def check_soon(self, paths: list[str]) -> None:
        for order, path in enumerate(paths, 1):
            if earlier := self._due.get(path):
                earlier.cancel()
            self._due[path] = asyncio.get_running_loop().call_later(
                order * DEBOUNCE, self._check, path
            )

    def _check(self, path: str) -> None:
        if path in self.files.texts:
            marked = sorted(
                _marked(self.files.analysis(path)),
                key=lambda m: m[0].diagnostic.severity != "error",
            )
            diagnostics = [
                self.converter.diagnostic(p.diagnostic, at) for p, at in marked[:MOST_DIAGNOSTICS]
            ]
            uri = self._uris[path]
            self.text_document_publish_diagnostics(
                types.PublishDiagnosticsParams(
                    uri, diagnostics, self.workspace.get_text_document(uri).version
                )
            )


def _marked(analysis: Analysis) -> Iterator[tuple[Problem, Span]]:
    """Each problem that concerns the file, and the place in it to mark."""
    document = analysis.document
    for problem in analysis.problems:
        diagnostic = problem.diagnostic
        places = (diagnostic.span, *(span for span, _ in diagnostic.related))
        at = next((span for span in places if span.path == document.path), None)
        if at is None and diagnostic.severity == "error":
            naming = [s for s in document.statements if isinstance(s, Include | Load)]
            direct = [s for s in naming if diagnostic.span.path.endswith(s.path)]
            at = next((line.span for line in direct or naming), Span.at(document.path))
        if at is not None:
            yield problem, at


server = RulesServer()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def opened(params: types.DidOpenTextDocumentParams) -> None:
    server.check_soon(server.files.change(server.path(params), params.text_document.text))


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def changed(params: types.DidChangeTextDocumentParams) -> None:
    text = server.workspace.get_text_document(params.text_document.uri).source
    server.check_soon(server.files.change(server.path(params), text))


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def saved(params: types.DidSaveTextDocumentParams) -> None:
    server.files.invalidate()
    server.check_soon(list(server.files.texts))


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def closed(params: types.DidCloseTextDocumentParams) -> None:
    server.check_soon(server.files.change(server.path(params), None))
    uri = params.text_document.uri
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))


@server.feature(
    types.TEXT_DOCUMENT_CODE_ACTION,
    types.CodeActionOptions([types.CodeActionKind.QuickFix, types.CodeActionKind.SourceFixAll]),
)
def code_actions(params: types.CodeActionParams) -> list[types.CodeAction]:
    converter, analysis = server.converter, server.analysis(params)
    local = [p for p in analysis.problems if p.diagnostic.span.path == analysis.document.path]
    if types.CodeActionKind.SourceFixAll in (params.context.only or ()):
        edits = server.replace_text(params, apply_safe_fixes(analysis.document, analysis.problems))
        change = types.WorkspaceEdit(changes={params.text_document.uri: edits})
        kind = types.CodeActionKind.SourceFixAll
        return [types.CodeAction("Make the safe fixes", kind, edit=change)] if edits else []
    actions: list[types.CodeAction] = []
    for diagnostic, fix in local:
        span = diagnostic.span
        if (
            span.line > params.range.end.line + 1
            or span.position(span.end)[0] <= params.range.start.line
        ):
            continue
        fixes = [fix] if fix else []
        if diagnostic.code in CHECKS.keys() - {UNUSED_SUPPRESSION}:
            fixes.append(ignoring(diagnostic.code, span))
        actions += (
            types.CodeAction(
                one.title,
                types.CodeActionKind.QuickFix,
                [converter.diagnostic(diagnostic, span)],
                is_preferred=one.safe,
                edit=converter.edit(one.edits),
            )
            for one in fixes
        )
    return actions


@server.feature(types.TEXT_DOCUMENT_FORMATTING)
def formatting(params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    analysis = server.analysis(params)
    document = analysis.document
    if document.diagnostics:
        return []
    text = format_text(document.text, document.path, analysis.config.line_length)
    return server.replace_text(params, text)


@server.feature(
    types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=[*"(=["])
)
def completions(params: types.CompletionParams) -> types.CompletionList:
    block, offset = server.cursor(params)
    analysis = server.analysis(params)
    hidden = analysis.context.loaded_objects | analysis.program.unnamed
    start, suggestions = complete(block.text[:offset], analysis.program, hidden)
    typed = block.text[start:offset]
    part = typed.strip('"').casefold()
    # A half-typed word is already a name of the program, and must not be offered back.
    matching = (one for one in suggestions if part in one.text.casefold() and one.text != typed)
    replaced = server.converter.range(Span(block, start, offset))
    items = [
        server.converter.completion(one, replaced) for one in islice(matching, MOST_COMPLETIONS)
    ]
    return types.CompletionList(len(items) == MOST_COMPLETIONS, items)


@server.feature(types.TEXT_DOCUMENT_HOVER)
def hover_text(params: types.HoverParams) -> types.Hover | None:
    text = hover(*server.cursor(params), server.analysis(params))
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, text)) if text else None


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def definition(params: types.DefinitionParams) -> list[types.Location]:
    if included := included_by(server.cursor(params)[0]):
        return [server.converter.location(Span.at(included))]
    return [
        server.converter.location(token.span) for token in symbols.definitions(server.uses(params))
    ]


@server.feature(types.TEXT_DOCUMENT_REFERENCES)
def references(params: types.ReferenceParams) -> list[types.Location]:
    uses = server.uses(params)
    if not params.context.include_declaration:
        uses = [token for token in uses if not symbols.declares(token)]
    return [server.converter.location(token.span) for token in uses]


@server.feature(types.TEXT_DOCUMENT_PREPARE_RENAME)
def prepare_rename(params: types.PrepareRenameParams) -> types.Range | None:
    word = server.word(params)
    return server.converter.range(word.token.span) if word else None


@server.feature(types.TEXT_DOCUMENT_RENAME)
def rename(params: types.RenameParams) -> types.WorkspaceEdit | None:
    if (word := server.word(params)) is None:
        return None
    try:
        edits = symbols.rename(
            word, params.new_name, server.related_files(params), server.analysis(params)
        )
    except RuleError as error:
        message = error.diagnostics[0].message
        raise JsonRpcException(message, types.LSPErrorCodes.RequestFailed.value) from None
    return server.converter.edit(edits)


_LEGEND = types.SemanticTokensLegend(list(TOKEN_TYPES.values()), [])


@server.feature(types.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL, _LEGEND)
def semantic_tokens(params: types.SemanticTokensParams) -> types.SemanticTokens:
    return types.SemanticTokens(
        server.converter.semantic_tokens(server.files.texts[server.path(params)])
    )


@server.feature(types.TEXT_DOCUMENT_SEMANTIC_TOKENS_RANGE, _LEGEND)
def semantic_tokens_in_range(params: types.SemanticTokensRangeParams) -> types.SemanticTokens:
    text = server.files.texts[server.path(params)]
    (start, end) = (params.range.start, params.range.end)
    return types.SemanticTokens(server.converter.semantic_tokens(text, start.line, end.line))
