"""The formatter: whole files in the standard layout, with greedy line filling.

`format_text` keeps a file's tree and all its comments. `show_file` prints generated statements.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from math import inf

from ruledsl.diagnostics import RuleError, printable, width
from ruledsl.limits import Limits
from ruledsl.syntax import tree
from ruledsl.syntax.lexer import Token, tokens
from ruledsl.syntax.parser import collector_paused, located, parse_interned
from ruledsl.syntax.printer import AS_WRITTEN, Quoting
from ruledsl.syntax.tree import Statement

LINE_LENGTH = 100
INDENT = "    "
COMMENT_COLUMN = 72  # comments line up, unless a statement is wider than this

Row = tuple[str, str]
"""A line's code and its comment."""


@collector_paused()
def format_text(
    text: str, path: str = "<text>", line_length: int = LINE_LENGTH, limits: Limits | None = None
) -> str:
    """The text in the standard layout. Raises RuleError if it has a syntax error."""
    document = parse_interned(text, path, limits)
    if document.diagnostics:
        raise RuleError(*document.diagnostics)
    lines = text.split("\n")
    rows: list[Row] = []
    done = 0
    for statement in document.statements:
        block = statement.span.block
        rows += (("", line.strip()) for line in lines[done : block.line - 1])
        pieces = statement.pieces(AS_WRITTEN)
        rows += _wrapped(statement, pieces, line_length, *_comments(statement, len(pieces)))
        done = block.line + block.text.count("\n")
    rows += (("", line.strip()) for line in lines[done:])
    return _paragraphs(rows)


def show_file(lines: Iterable[Statement | str], line_length: float = inf) -> str:
    """A whole file. A string among the statements is a comment, or a blank line if empty."""
    lines = list(lines)
    names = {n for line in lines if isinstance(line, Statement) for n in _variable_names(line)}
    quoting = Quoting(names)

    def rows(line: Statement | str) -> Iterable[Row]:
        comment = line if isinstance(line, str) else line.comment
        comment = comment and f"# {printable(comment)}".rstrip()
        if isinstance(line, str):
            return [("", comment)]
        pieces = line.pieces(quoting)
        return _wrapped(line, pieces, line_length, {}, {len(pieces) - 1: comment})

    return _paragraphs(row for line in lines for row in rows(line))


def _paragraphs(rows: Iterable[Row]) -> str:
    """Paragraphs with one blank line between them, each with its comments lined up."""
    return "\n".join(_aligned(list(group)) for filled, group in groupby(rows, any) if filled)


def _aligned(rows: list[Row]) -> str:
    widths = (width(code) for code, comment in rows if code and comment)
    column = max((size for size in widths if size <= COMMENT_COLUMN), default=0)
    return "".join(
        f"{code}{' ' * (max(column - width(code), 0) + 2)}{comment}\n"
        if code and comment
        else f"{code}{comment}\n"
        for code, comment in rows
    )


def _variable_names(statement: Statement) -> list[str]:
    match statement:
        case tree.VarDeclaration(atom=atom) | tree.Definition(head=atom):
            declared = [] if getattr(statement, "kind", "") == "the" else [atom.name]
        case tree.Item(name=name) | tree.Load(name=str(name)):
            declared = [name]
        case _:
            declared = []
    parts = (*tree.conditions_of(statement), *tree.stated_by(statement))
    return declared + [part.atom.name for part in tree.reads(parts)]


def _wrapped(
    statement: Statement,
    pieces: list[str],
    line_length: float,
    above: Mapping[int, list[str]],
    after: Mapping[int, str],
) -> Iterator[Row]:
    """A statement's lines, with comments `above` and `after` some of its pieces."""
    whole = " ".join(pieces)
    yield from (("", comment) for comment in above.get(0, ()))
    if width(whole) <= line_length and after.keys() <= {len(pieces) - 1} and not any(above):
        yield whole, "".join(after.values())
        return
    starters = _line_starters(statement, pieces, line_length)
    line, indent = pieces[0], INDENT
    for at, piece in enumerate(pieces[1:], 1):
        leading = piece.startswith(starters)
        if leading or at - 1 in after or at in above or width(f"{line} {piece}") > line_length:
            yield line, after.get(at - 1, "")
            margin = INDENT if leading else indent
            yield from (("", margin + comment) for comment in above.get(at, ()))
            line, indent = margin + piece, 2 * INDENT if leading else indent
        else:
            line += f" {piece}"
    yield line, after.get(len(pieces) - 1, "")


def _line_starters(statement: Statement, pieces: list[str], line_length: float) -> tuple[str, ...]:
    """The prefixes that force a new line: the arrow, and `|` unless all alternatives fit."""
    if not isinstance(statement, tree.Rule | tree.BeliefChoice | tree.Fact | tree.Item):
        return ()
    arrow = next((at for at, piece in enumerate(pieces) if at and piece.startswith("-")), None)
    fits = arrow and width(INDENT + " ".join(pieces[arrow:])) <= line_length
    return ("-",) if fits else ("-", "|")


def _comments(statement: Statement, count: int) -> tuple[dict[int, list[str]], dict[int, str]]:
    """By piece: the whole-line comments above it, and the comment that ends its line."""
    above: dict[int, list[str]] = {}
    after: dict[int, str] = {}
    block = statement.span.block
    if "#" not in block.text:
        return above, after
    token_list = tokens(block, comments=True)
    starts = _piece_offsets(located(statement), token_list)
    starts = ([0] * (count - len(starts)) + starts)[-count:]
    at = 0
    for comment in (token for token in token_list if token.type == "COMMENT"):
        alone = not block.text[block.text.rfind("\n", 0, comment.start) + 1 : comment.start].strip()
        at = min(max(at, bisect_left(starts, comment.start) - (not alone)), count - 1)
        if at in after:
            above.setdefault(at, []).append(after.pop(at))
        if alone:
            above.setdefault(at, []).append(comment.text.rstrip())
        else:
            after[at] = comment.text.rstrip()
    return above, after


def _piece_offsets(statement: Statement, token_list: list[Token]) -> list[int]:
    """For each piece, the source offset of the literal, value or action that ends it."""
    if isinstance(statement, tree.ActionDeclaration):
        return [action.span.start for action in statement.actions]
    if isinstance(statement, tree.Combine | tree.Unchained | tree.Observable):
        return [name.span.start for name in statement.names]
    if isinstance(statement, tree.VarDeclaration | tree.ObjectDeclaration):
        first = statement.atom.span.end if isinstance(statement, tree.VarDeclaration) else 0
        terms = (
            token for token in token_list if token.type in ("NAME", "STRING", "NUMBER", "DATE")
        )
        return [token.start for token in terms if token.start >= first]
    return [part.span.start for part in tree.conditions_of(statement) + tree.stated_by(statement)]
