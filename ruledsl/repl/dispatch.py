"""Runs one input: a command, or statements to add."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from attrs import evolve

from ruledsl.repl import editing
from ruledsl.repl.draft import entries_of
from ruledsl.repl.session import Session, refusal
from ruledsl.repl.table import find
from ruledsl.syntax.diagnostics import Block, Diagnostic, RuleError, Span

PROMPT, MORE, ANSWER = "rules> ", "  ...> ", "answer> "

INPUT = "<input>"
"""The path of what is typed. Its lines are counted through the session."""

_COMMAND = re.compile(r"\s*(?:\?|:(?P<name>\??[\w-]*))\s*")
_BARE_WORDS = ("help", "quit", "exit")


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
        if label in _BARE_WORDS and label not in session.draft.program.signatures:
            block = Block(block.path, block.line, f":{label}")
        if not (call := call_in(block.text)):
            limits = session.draft.program.limits
            editing.add(session, entries_of(block.text, block.path, block.line, limits))
            return
        command = find(call.name)
        with command.context(block.text[call.start :]) as context:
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
        raise type(error)(*(_placed(fault, block) for fault in error.diagnostics)) from None


def _placed(fault: Diagnostic, block: Block) -> Diagnostic:
    span, call = fault.span, call_in(block.text)
    if not span.path:
        return evolve(fault, span=Span(block, 0, len(block.text.partition("\n")[0])))
    if call and span.block.text and span.path.startswith(("--", "<")) and span.path != block.path:
        at = block.text.find(span.block.text, call.start)
        if at >= 0:
            return evolve(fault, span=Span(block, at + span.start, at + span.end))
    return fault
