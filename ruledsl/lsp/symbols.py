"""Where a name is used: go to definition, references and rename."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from unicodedata import normalize

from ruledsl.diagnostics import Block, Diagnostic, RuleError, Span
from ruledsl.lsp.workspace import Analysis
from ruledsl.program.model import Program
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE, constant
from ruledsl.syntax.edits import Edit, apply
from ruledsl.syntax.highlighting import Word, words
from ruledsl.syntax.lexer import DEFINITION_KEYWORDS, STATEMENT_KEYWORDS, Token, blocks, is_name
from ruledsl.syntax.tree import Load

Files = Iterable[tuple[str, str]]
"""Paths and texts."""


class Symbol(NamedTuple):
    """Objects and values are both "constant", since one logical variable may be bound to either."""

    kind: str
    name: str


def symbol_of(word: Word, program: Program | None) -> Symbol | None:
    role, token = word
    if role not in ("variable", "logical", "action", "object", "value") or token.text in "*_":
        return None
    name = _unquoted(token.text)
    if role in ("object", "value"):
        return Symbol("variable" if program and _is_variable(word, program) else "constant", name)
    return Symbol(role, name)


def _is_variable(word: Word, program: Program) -> bool:
    """Whether a term is a deictic name, or the second variable of `Billing != Shipping`."""
    role, token = word
    if program.defined.get(_unquoted(token.text)) == "the":
        return True
    compared = role == "value" and token.block.text[: token.start].rstrip().endswith("=")
    return compared and token.type == "NAME" and token.text in program.signatures


def _unquoted(text: str) -> str:
    try:
        return normalize("NFC", json.loads(text, strict=False) if text.startswith('"') else text)
    except ValueError:
        return text


def word_at(block: Block, offset: int) -> Word | None:
    """The name under the cursor, or just before it."""
    touching = (word for word in words(block) if word.token.start <= offset <= word.token.end)
    return next((word for word in touching if symbol_of(word, None)), None)


def uses(word: Word, files: Files, program: Program | None) -> list[Token]:
    """Every token that means the same as this one."""
    symbol = symbol_of(word, program)
    if symbol is None:
        return []
    if symbol.kind == "logical":
        return [other.token for other in _scope(word) if symbol_of(other, program) == symbol]
    return list(_occurrences(symbol, files, program))


def _occurrences(symbol: Symbol, files: Files, program: Program | None) -> Iterator[Token]:
    for path, text in files:
        for block in blocks(text, path):
            if symbol.name in block.text or "\\" in block.text or not block.text.isascii():
                yield from (w.token for w in words(block) if symbol_of(w, program) == symbol)


def _scope(word: Word) -> list[Word]:
    """The statement's words; in a fact, only those of this alternative."""
    statement = words(word.token.block)
    if statement[0].token.type != "NUMBER":
        return statement
    bars = [other.token.start for other in statement if other.token.type == "OR"]
    start = max((bar for bar in bars if bar < word.token.start), default=0)
    end = min((bar for bar in bars if bar > word.token.start), default=len(word.token.block.text))
    return [other for other in statement if start <= other.token.start < end]


def definitions(occurrences: list[Token]) -> list[Token]:
    """Among a name's uses: its declarations, or else what sets it, or else the first."""
    if not occurrences or occurrences[0].type == "VARIABLE":
        return occurrences[:1]
    ranks = [_rank(token) for token in occurrences]
    best = min(ranks)
    chosen = [token for token, rank in zip(occurrences, ranks, strict=True) if rank == best]
    return chosen[:1] if best == 2 else chosen


def declares(token: Token) -> bool:
    return _rank(token) == 0


def _rank(token: Token) -> int:
    """0 for a declaration, 1 for a fact, a conclusion or an effect, and 2 for any other use."""
    statement = words(token.block)
    kinds = [word.token.type for word in statement if word.role != "comment"]
    before = [
        w.token.type for w in statement if w.token.start < token.start and w.role != "comment"
    ]
    if kinds[0] in ("VAR", "OBJECT", "ACTION"):
        return 0
    if kinds[0] in ("DEFINE", "ITEM", "LOAD"):
        return 0 if len(before) == 1 else 2
    return 1 if "ARROW" in before or "ARROW" not in kinds or before[-1:] == ["DASH"] else 2


def rename(word: Word, new: str, files: Files, analysis: Analysis) -> list[Edit]:
    """The edits, or a RuleError if they would change what the files mean."""
    files, program = list(files), analysis.program
    symbol, name = symbol_of(word, program), _unquoted(new.strip())
    if symbol is None or symbol.name == name:
        return []
    if not name or (symbol.kind == "logical" and not is_name(name)):
        raise _refusal(f"{printer.quote(name)} is not a name")
    if symbol.kind == "constant" or program.defined.get(symbol.name) == "the":
        if {symbol.name, name} & {TRUE, FALSE} or constant(name) != name:
            raise _refusal("true, false and numbers have a meaning of their own")
        if {symbol.name, name} & analysis.context.loaded_objects:
            raise _refusal("a loaded table has this name, and tables are not edited")
    keyed = {line.span: line.name for line in analysis.context.statements_of(Load)}
    if symbol.kind == "variable" and any(
        table.name == symbol.name != keyed[table.span] for table in program.tables
    ):
        raise _refusal("a loaded table gives this name, and tables are not edited")
    if symbol.kind == "logical":
        taken = any(other.role == "logical" and other.token.text == name for other in _scope(word))
    else:
        kinds = ("action",) if symbol.kind == "action" else ("variable", "constant")
        taken = any(any(_occurrences(Symbol(kind, name), files, program)) for kind in kinds)
    if taken:
        raise _refusal(f"{printer.name(name)} is already in use")
    reserved = name in STATEMENT_KEYWORDS | DEFINITION_KEYWORDS and symbol.kind != "logical"
    text = printer.quote(name) if reserved else printer.name(name)
    edits: dict[Block, list[Edit]] = {}
    for token in uses(word, files, program):
        edits.setdefault(token.block, []).append(Edit(token.span, text))
    for block, changes in edits.items():
        if _roles(block) != _roles(_edited(block, changes)):
            raise _refusal(f"{text} would be read differently at {changes[0].span}")
    return [edit for changes in edits.values() for edit in changes]


def _edited(block: Block, edits: list[Edit]) -> Block:
    alone = Block(block.path, 1, block.text)
    moved = (Edit(Span(alone, span.start, span.end), text) for span, text in edits)
    return Block(block.path, 1, apply(block.text, moved))


def _roles(block: Block) -> list[str]:
    return [word.role for word in words(block)]


def _refusal(message: str) -> RuleError:
    return RuleError(Diagnostic("rename", message))
