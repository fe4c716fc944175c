"""The read-eval-print loop: splits input into commands and statements, and runs each."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice
from typing import NamedTuple

from attrs import evolve

from ruledsl.api.arguments import refusal
from ruledsl.api.draft import parse_entries
from ruledsl.diagnostics import Block, Diagnostic, RuleError, Span
from ruledsl.display.result import Result
from ruledsl.repl import edits
from ruledsl.repl.session import Reply, Session
from ruledsl.repl.table import find
from ruledsl.shell import output
from ruledsl.shell.status import progress
from ruledsl.syntax.lexer import blocks

PROMPT, MORE, ANSWER = "rules> ", "  ...> ", "answer> "

INPUT = "<input>"
"""The path of what is typed. Its lines are counted through the session."""

_COMMAND = re.compile(r"\s*(?:\?|:(?P<name>\??[\w-]*))\s*")
_BARE_WORDS = ("help", "quit", "exit")
_INTERACTIVE = ("ask", "edit", "save", "quit")


class Call(NamedTuple):
    name: str
    start: int
    """Where its argument starts in the line."""


def call_in(text: str) -> Call | None:
    """The command that a text calls, if it is no statement."""
    match = _COMMAND.match(text)
    if not match:
        return None
    return Call("infer" if match["name"] is None else match["name"], match.end())


def execute(session: Session, block: Block) -> None:
    """A RuleError or an interrupt leaves the session as it was."""
    label = block.text.strip().partition("\n")[0]
    with located(block), session.undoable(label):
        if label in _BARE_WORDS and label not in session.kb.program.signatures:
            block = Block(block.path, block.line, f":{label}")
        if not (call := call_in(block.text)):
            limits = session.kb.program.limits
            edits.add(session, parse_entries(block.text, block.path, block.line, limits))
            return
        command = find(call.name)
        status = nullcontext() if command.name in _INTERACTIVE else progress(f":{command.name}")
        with command.context(block.text[call.start :]) as context, status:
            command.handler(session, *context.args, **context.params)


def attempt(session: Session, block: Block) -> bool:
    """Whether the input ran. If not, the user is told why."""
    try:
        execute(session, block)
    except RuleError as error:
        session.console.warn(error.diagnostics)
        return False
    return True


@contextmanager
def located(block: Block) -> Iterator[None]:
    """Points the faults of a command's argument at the line that was typed."""
    try:
        try:
            yield
        except MemoryError:
            raise refusal("there is not enough memory for this") from None
    except RuleError as error:
        raise type(error)(*(_at_input(fault, block) for fault in error.diagnostics)) from None


def _at_input(fault: Diagnostic, block: Block) -> Diagnostic:
    span, call = fault.span, call_in(block.text)
    if not span.path:
        return evolve(fault, span=Span(block, 0, len(block.text.partition("\n")[0])))
    if call and span.block.text and span.path.startswith(("--", "<")) and span.path != block.path:
        at = block.text.find(span.block.text, call.start)
        if at >= 0:
            return evolve(fault, span=Span(block, at + span.start, at + span.end))
    return fault


BULK = 50
"""More statements than this in a row are added at once."""

_ANSWERS = {"y": True, "yes": True, "n": False, "no": False}


class StandardStreams:
    """Shows results as the command line does."""

    def show(self, result: Result) -> None:
        output.show(result)

    def warn(self, diagnostics: Iterable[Diagnostic]) -> None:
        output.warn(diagnostics)


class Script(StandardStreams):
    """A console that reads its inputs, and the answers to questions, from lines of text."""

    def __init__(self, lines: Iterable[str], path: str = INPUT, first_line: int = 1) -> None:
        self._lines = (line.rstrip("\r\n") for line in lines)
        self._ahead: list[str] = []
        self._path, self.line = path, first_line

    def inputs(self) -> Iterator[Block]:
        """Each command, and each run of statements between two."""
        while (text := self._peek()) is not None:
            line, lines = self.line, [self._take()]
            if not call_in(text):
                while (more := self._peek()) is not None and not call_in(more):
                    lines.append(self._take())
            yield Block(self._path, line, "\n".join(lines))

    def ask(self, question: str, choices: Sequence[str]) -> str:
        self.show(Reply([question]))
        if (text := self._peek()) is None or text.startswith(":"):
            raise EOFError
        return self._take()

    def confirm(self, question: str) -> bool | None:
        answer = _ANSWERS.get((self._peek() or "").strip().lower())
        if answer is not None:
            self._take()
        return answer

    def _peek(self) -> str | None:
        self._ahead = self._ahead or list(islice(self._lines, 1))
        return self._ahead[0] if self._ahead else None

    def _take(self) -> str:
        self.line += 1
        return self._ahead.pop()


def run(session: Session, inputs: Iterable[Block]) -> bool:
    """Whether every input ran. A fault stops only its own statement or command."""
    passed = True
    for block in inputs:
        singles = [block] if call_in(block.text) else list(_one_by_one(block))
        if len(singles) > BULK:
            with suppress(RuleError):
                execute(session, block)
                continue
        for single in singles:
            passed &= session.over or attempt(session, single)
        sys.stdout.flush()
        if session.over:
            break
    return passed


def _one_by_one(block: Block) -> Iterator[Block]:
    """Each statement, with the comments above it."""
    lines, done = block.text.split("\n"), 0
    for statement in blocks(block.text, block.path):
        end = statement.line + statement.text.count("\n")
        yield Block(block.path, block.line + done, "\n".join(lines[done:end]))
        done = end
