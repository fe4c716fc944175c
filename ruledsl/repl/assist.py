"""Help while typing: colours, completions, faults, and whether the input is finished."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import click

from ruledsl.program import queries as asking
from ruledsl.program.model import Program
from ruledsl.repl.command import Command
from ruledsl.repl.dispatch import INPUT, call_in, located
from ruledsl.repl.draft import Draft, entries_of
from ruledsl.repl.table import COMMANDS, find
from ruledsl.syntax import printer
from ruledsl.syntax.diagnostics import Block, Diagnostic, RuleError
from ruledsl.syntax.lexer import STATEMENT_KEYWORDS, Token, blocks, tokens
from ruledsl.syntax.parser import parse_atom
from ruledsl.syntax.tree import Include, Load

CHECKED_WHOLE = 1000
"""Up to this many statements, each keystroke is checked against all of them."""

_RULE_TEXT = ("pattern", "conditions", "statement", "action")
_WANTS_MORE = {"AND", "OR", "COMMA", "ARROW", "COLON", "DEFINED_AS", "OPERATOR", "OPEN", "NOT"}


class Mark(NamedTuple):
    kind: str
    """A token's type, "COMMAND" or "OPTION"."""
    start: int
    end: int


class Offer(NamedTuple):
    text: str
    replaced: int
    """How many characters before the cursor it takes the place of."""
    meaning: str


def marks(text: str) -> Iterator[Mark]:
    """The stretches of an input to colour."""
    start, end, options = 0, len(text), list[Mark]()
    if call := call_in(text):
        yield Mark("COMMAND", 0, call.start)
        command = _command(call.name)
        start = end = call.start
        if command and command.takes in _RULE_TEXT:
            end = len(text) - len(command.split(text[start:])[1])
        options = [Mark("OPTION", *m.span()) for m in re.compile(r"--[\w-]*").finditer(text, end)]
    for token in tokens(Block(INPUT, 1, text[start:end]), statement=not call, comments=True):
        yield Mark(token.type, start + token.start, start + token.end)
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
    """The first fault of an input that typing on would not mend."""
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
            asking.action(program, argument)
        elif argument and command.takes == "conditions":
            asking.query(program, argument)
        elif argument and command.name in ("infer", "why", "ask"):
            asking.pattern(program, argument)
        return
    entries = entries_of(text, INPUT, limits=program.limits)
    reads_files = any(isinstance(entry.statement, Include | Load) for entry in entries)
    if len(program.statements) <= CHECKED_WHOLE and not program.tables and not reads_files:
        draft.adding(entries)


def offers(text: str, program: Program) -> Iterator[Offer]:
    """What may complete the text before the cursor."""
    call = call_in(text)
    if not call:
        yield from _in_rule_text(text, program, "statement")
    elif call.start == len(text) and text.lstrip().startswith(":") and not text[-1].isspace():
        yield from _fitting(text.lstrip(), ((f":{n}", c.summary) for n, c in COMMANDS.items()))
    elif command := _command(call.name):
        yield from _in_argument(text[call.start :], command, program)


def _in_argument(text: str, command: Command, program: Program) -> Iterator[Offer]:
    *before, word = ["", *re.split(r"(?<!\\)\s+", text)]
    options = {o.opts[-1]: o for o in command.options if isinstance(o, click.Option)}
    if word.startswith("--"):
        yield from _fitting(word, ((name, option.help or "") for name, option in options.items()))
    elif (option := options.get(before[-1])) and not option.is_flag:
        yield from _fitting(word, ((choice, "") for choice in getattr(option.type, "choices", ())))
    elif command.takes == "command":
        yield from _fitting(word, ((name, other.summary) for name, other in COMMANDS.items()))
    elif command.takes == "file":
        start = os.path.expanduser(word.replace("\\", "").replace("\0", ""))
        for path in sorted(glob.glob(glob.escape(start) + "*")):
            escaped = re.sub(r"""([\s'"#\\])""", r"\\\1", path) + os.sep * os.path.isdir(path)
            yield Offer(escaped, len(word), "")
    elif command.takes in _RULE_TEXT:
        yield from _in_rule_text(text, program, command.takes)


def _in_rule_text(text: str, program: Program, takes: str) -> Iterator[Offer]:
    found = tokens(Block(INPUT, 1, text), comments=True)
    typing = (
        found
        and found[-1].end == len(text)
        and (
            found[-1].text[0] == '"'
            or found[-1].text[0].isalnum()
            or found[-1].type in ("NAME", "BLANK")
        )
    )
    word = found.pop().text if typing else ""
    if not found or found[-1].type != "COMMENT":
        yield from _fitting(word, _words(found, program, takes))


def _words(found: list[Token], program: Program, takes: str) -> Iterator[tuple[str, str]]:
    """The words that may follow these tokens, each with what it is."""
    types = [token.type for token in found]
    variables = [(token.text, "logical variable") for token in found if token.type == "VARIABLE"]
    if types.count("OPEN") > types.count("CLOSE"):
        yield from variables
        yield from ((name, "deictic name") for name, k in program.defined.items() if k == "the")
        yield from ((printer.term(name), "object") for name in program.objects)
    elif types[-1:] == ["OPERATOR"]:
        signature = program.signatures.get(_subject(found))
        for value in signature.values if signature else ():
            clashes = isinstance(value, str) and value in program.signatures
            yield printer.quote(str(value)) if clashes else printer.term(value), "value"
        yield from variables
    elif takes == "action" or types[-1:] == ["DASH"]:
        yield from ((_opening(name, n), "action") for name, n in program.actions.items())
    else:
        for name, signature in program.signatures.items():
            values = " | ".join(map(printer.term, signature.values[:6]))
            meaning = "yes/no" if signature.yes_no else values
            yield _opening(name, signature.arity * (takes != "pattern")), meaning
        if not found and takes == "statement":
            yield from ((word, "keyword") for word in sorted(STATEMENT_KEYWORDS))


def _subject(found: list[Token]) -> str:
    """The name of the atom before the last token."""
    at = len(found) - 2
    while at >= 0 and found[at].type == "LAG":
        at -= 1
    if at >= 0 and found[at].type == "CLOSE":
        at = max((i for i in range(at) if found[i].type == "OPEN"), default=0) - 1
    with suppress(RuleError):
        return parse_atom(found[at].text).name if at >= 0 else ""
    return ""


def _opening(name: str, arity: int) -> str:
    return printer.name(name) + "(" * bool(arity)


def _fitting(word: str, candidates: Iterable[tuple[str, str]]) -> Iterator[Offer]:
    start, seen = word.casefold().lstrip('"'), set()
    for text, meaning in candidates:
        if text.casefold().lstrip('"').startswith(start) and text not in seen:
            seen.add(text)
            yield Offer(text, len(word), meaning)


def _command(name: str) -> Command | None:
    with suppress(RuleError):
        return find(name)
    return None
