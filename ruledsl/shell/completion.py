"""Completion of rule text: the words that may come next, by the syntactic role at the cursor."""

import re
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ruledsl.diagnostics import Block, RuleError
from ruledsl.lint.checks.table import CHECKS
from ruledsl.program.model import Program, Signature
from ruledsl.syntax import printer
from ruledsl.syntax.highlighting import Role, Word, words
from ruledsl.syntax.lexer import (
    AGGREGATE_KEYWORDS,
    DEFINITION_KEYWORDS,
    NAMING_KEYWORDS,
    STATEMENT_KEYWORDS,
)
from ruledsl.syntax.parser import parse_atom

_PLACEHOLDER = "name_"  # appended at the cursor, to learn what role a name there would have

_OPENING = STATEMENT_KEYWORDS | NAMING_KEYWORDS | {"reward"}
_AFTER_DEFINE = DEFINITION_KEYWORDS | AGGREGATE_KEYWORDS


class Suggestion(NamedTuple):
    text: str
    role: Role
    description: str
    arity: int = 0


def complete(
    text: str, program: Program, hidden: Container[object] = (), first: Role | None = None
) -> tuple[int, Iterable[Suggestion]]:
    """Where the last word of `text` starts, and all that could stand there, whatever its letters.

    The objects in `hidden` are left out. If the text is not a whole statement but starts with a
    "variable" or an "action", `first` says which.
    """
    *before, last = words(Block("", 1, text + _PLACEHOLDER))
    start = last.token.start
    if last.role == "comment":
        if named := re.search(r"ruledsl:\s*ignore(?:-file)?\[(?:[^\]]*[, ])?", last.token.text):
            return start + named.end(), (Suggestion(name, "keyword", "check") for name in CHECKS)
        return start, ()
    number = last.token.text[0].isdigit()
    if number or last.token.text.startswith('"'):  # the placeholder has not made it a name
        *before, last = words(Block("", 1, text[:start] + _PLACEHOLDER))
    if number and last.role not in ("object", "value"):
        return start, ()
    before = [word for word in before if word.role != "comment"]
    role = first if first and last.role == "variable" else last.role
    return start, _suggestions(before, role, program, hidden, keywords=first is None)


def deictic_names(program: Program) -> list[str]:
    return [name for name, kind in program.defined.items() if kind == "the"]


def _suggestions(
    before: list[Word], role: Role, program: Program, hidden: Container[object], keywords: bool
) -> Iterator[Suggestion]:
    if role == "action":
        for name, arity in program.actions.items():
            yield Suggestion(printer.name(name), role, "action", arity)
    elif role == "object":
        yield from _in_scope(before, program)
        for one in program.objects:
            if one not in hidden:
                yield Suggestion(printer.term(one), role, "object")
    elif role == "value":
        signature = _subject(before, program)
        for value in signature.values if signature else ():
            clashes = isinstance(value, str) and value in program.signatures
            text = printer.quote(str(value)) if clashes else printer.term(value)
            yield Suggestion(text, role, "value")
        yield from _in_scope(before, program)
    elif role == "variable":
        for name, known in program.signatures.items():
            values = "yes/no" if known.yes_no else " | ".join(map(printer.term, known.values[:6]))
            if name not in program.abbreviations:
                yield Suggestion(printer.name(name), role, values, known.arity)
        if keywords and (not before or before[-1].token.type == "DEFINED_AS"):
            for keyword in sorted(_AFTER_DEFINE if before else _OPENING):
                yield Suggestion(keyword, "keyword", "keyword")


def _in_scope(before: list[Word], program: Program) -> Iterator[Suggestion]:
    for name in dict.fromkeys(word.token.text for word in before if word.token.type == "VARIABLE"):
        yield Suggestion(name, "logical", "logical variable")
    for name in deictic_names(program):
        yield Suggestion(printer.name(name), "object", "deictic name")


def _subject(before: list[Word], program: Program) -> Signature | None:
    """The variable whose value is being typed."""
    name = next((word.token.text for word in reversed(before) if word.role == "variable"), "")
    with suppress(RuleError):
        return program.signatures.get(parse_atom(name).name)
    return None
