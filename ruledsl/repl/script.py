"""Input that is not typed at a terminal: a pipe, a transcript or a notebook cell."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from ruledsl.commands import output
from ruledsl.display.parts import Result
from ruledsl.repl.dispatch import INPUT, attempt, call_in, execute
from ruledsl.repl.session import Reply, Session
from ruledsl.syntax.diagnostics import Block, Diagnostic, RuleError
from ruledsl.syntax.lexer import blocks

BULK = 50
"""More statements than this in a row are added at once."""

_ANSWERS = {"y": True, "yes": True, "n": False, "no": False}


class Streams:
    """Shows results as the command line does."""

    def show(self, result: Result) -> None:
        output.show(result)

    def warn(self, diagnostics: Iterable[Diagnostic]) -> None:
        output.warn(diagnostics)


class Script(Streams):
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
    """Whether all went well. A fault stops only its own statement or command."""
    well = True
    for block in inputs:
        singles = [block] if call_in(block.text) else list(_one_by_one(block))
        if len(singles) > BULK:
            with suppress(RuleError):
                execute(session, block)
                continue
        for single in singles:
            well &= session.over or attempt(session, single)
        sys.stdout.flush()
        if session.over:
            break
    return well


def _one_by_one(block: Block) -> Iterator[Block]:
    """Each statement, with the comments above it."""
    lines, done = block.text.split("\n"), 0
    for statement in blocks(block.text, block.path):
        end = statement.line + statement.text.count("\n")
        yield Block(block.path, block.line + done, "\n".join(lines[done:end]))
        done = end
