"""Help while typing: highlighting, completion, live errors, and whether the input is finished."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import click

from ruledsl.api.draft import Draft, parse_entries
from ruledsl.diagnostics import Block, Diagnostic, RuleError
from ruledsl.program import queries
from ruledsl.program.model import Program
from ruledsl.repl.loop import INPUT, call_in, located
from ruledsl.repl.table import COMMANDS, Command, find
from ruledsl.shell.completion import complete
from ruledsl.syntax.highlighting import Role
from ruledsl.syntax.lexer import blocks, tokens
from ruledsl.syntax.tree import Include, Load

CHECKED_WHOLE = 1000
"""Up to this many statements, each keystroke is checked against all of them."""

_FIRST_ROLE: dict[str, Role | None] = {
    "statement": None,
    "pattern": "variable",
    "conditions": "variable",
    "action": "action",
}
"""The kinds of argument that are rule text, and what each starts with."""

_WANTS_MORE = {"AND", "OR", "COMMA", "ARROW", "COLON", "DEFINED_AS", "OPERATOR", "OPEN", "NOT"}


class Highlight(NamedTuple):
    kind: str
    """A token's type, "COMMAND" or "OPTION"."""
    start: int
    end: int


class Insertion(NamedTuple):
    text: str
    replaced: int
    """How many characters before the cursor it takes the place of."""
    description: str


def highlights(text: str) -> Iterator[Highlight]:
    """The stretches of an input to colour."""
    start, end, options = 0, len(text), list[Highlight]()
    if call := call_in(text):
        yield Highlight("COMMAND", 0, call.start)
        command = _command(call.name)
        start = end = call.start
        if command and command.takes in _FIRST_ROLE:
            end = len(text) - len(command.split(text[start:])[1])
        options = [
            Highlight("OPTION", *m.span()) for m in re.compile(r"--[\w-]*").finditer(text, end)
        ]
    for token in tokens(Block(INPUT, 1, text[start:end]), statement=not call, comments=True):
        yield Highlight(token.type, start + token.start, start + token.end)
    yield from options


def is_finished(text: str) -> bool:
    """Whether Enter runs the input. An empty last line always ends it."""
    if call_in(text) or not text.rpartition("\n")[2].strip():
        return True
    types = [token.type for block in list(blocks(text, INPUT))[-1:] for token in tokens(block)]
    if not types:
        return True
    lacks_arrow = types[0] in ("FORALL", "ITEM") and "ARROW" not in types
    quantifiers = sum(kind in ("FORALL", "EXISTS", "COUNT", "THE") for kind in types)
    lacks_body = types[-1] == "DOT" and types.count("DOT") <= quantifiers
    return not (types[-1] in _WANTS_MORE or lacks_arrow or lacks_body)


def fault_in(text: str, draft: Draft) -> Diagnostic | None:
    """The first fault of an input that further typing would not fix."""
    try:
        with located(Block(INPUT, 1, text)):
            _check(text, draft)
    except RuleError as error:
        fault = error.diagnostics[0]
        at_end = fault.span.end >= len(text.rstrip()) and text.endswith(fault.span.block.text)
        touching = at_end and (text[-1].isalnum() or not is_finished(text))
        unclosed = text.count("(") > text.count(")") or text.count('"') % 2
        typing = touching or fault.span.start >= len(text.rstrip()) or (at_end and unclosed)
        return None if typing else fault
    return None


def _check(text: str, draft: Draft) -> None:
    program = draft.program
    if call := call_in(text):
        if call.start == len(text) and not text[-1].isspace():
            return
        command = find(call.name)
        argument = command.split(text[call.start :])[0]
        if argument and command.takes == "action":
            queries.action(program, argument)
        elif argument and command.takes == "conditions":
            queries.query(program, argument)
        elif argument and command.name in ("infer", "why", "ask"):
            queries.pattern(program, argument)
        return
    entries = parse_entries(text, INPUT, limits=program.limits)
    reads_files = any(isinstance(entry.statement, Include | Load) for entry in entries)
    if len(program.statements) <= CHECKED_WHOLE and not program.tables and not reads_files:
        draft.add(entries)


def completions(text: str, program: Program) -> Iterator[Insertion]:
    """What may complete the text before the cursor."""
    call = call_in(text)
    if not call:
        yield from _in_rule_text(text, program, "statement")
    elif call.start == len(text) and text.lstrip().startswith(":") and not text[-1].isspace():
        yield from _starting_with(
            text.lstrip(), ((f":{n}", c.summary) for n, c in COMMANDS.items())
        )
    elif command := _command(call.name):
        yield from _in_argument(text[call.start :], command, program)


def _in_argument(text: str, command: Command, program: Program) -> Iterator[Insertion]:
    *before, word = ["", *re.split(r"(?<!\\)\s+", text)]
    options = {o.opts[-1]: o for o in command.parser.params if isinstance(o, click.Option)}
    if word.startswith("--"):
        yield from _starting_with(
            word, ((name, option.help or "") for name, option in options.items())
        )
    elif (option := options.get(before[-1])) and not option.is_flag:
        yield from _starting_with(
            word, ((choice, "") for choice in getattr(option.type, "choices", ()))
        )
    elif command.takes == "command":
        yield from _starting_with(word, ((name, other.summary) for name, other in COMMANDS.items()))
    elif command.takes == "file":
        start = os.path.expanduser(word.replace("\\", "").replace("\0", ""))
        for path in sorted(glob.glob(glob.escape(start) + "*")):
            escaped = re.sub(r"""([\s'"#\\])""", r"\\\1", path) + os.sep * os.path.isdir(path)
            yield Insertion(escaped, len(word), "")
    elif command.takes in _FIRST_ROLE:
        yield from _in_rule_text(text, program, command.takes)


def _in_rule_text(text: str, program: Program, takes: str) -> Iterator[Insertion]:
    start, suggestions = complete(text, program, first=_FIRST_ROLE[takes])
    opens = takes != "pattern"  # a pattern may be a bare name
    candidates = ((s.text + "(" * (opens and s.arity > 0), s.description) for s in suggestions)
    return _starting_with(text[start:], candidates)


def _starting_with(word: str, candidates: Iterable[tuple[str, str]]) -> Iterator[Insertion]:
    start, seen = word.casefold().lstrip('"'), set()
    for text, description in candidates:
        if text.casefold().lstrip('"').startswith(start) and text not in seen:
            seen.add(text)
            yield Insertion(text, len(word), description)


def _command(name: str) -> Command | None:
    with suppress(RuleError):
        return find(name)
    return None
