"""Saved sessions as regression tests, in the manner of doctest."""

from __future__ import annotations

import difflib
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr, redirect_stdout
from doctest import ELLIPSIS, OutputChecker

from attrs import define, field

from ruledsl.api.loading import empty
from ruledsl.diagnostics import Block, Diagnostic, RuleError, Span
from ruledsl.repl.loop import ANSWER, INPUT, MORE, PROMPT, StandardStreams, run
from ruledsl.repl.session import Reply, Session, Snapshot

_BAR = re.compile("[█▒·]{20}")
# Remarks follow an output: comments after a blank line, or all from a Markdown fence on.
_REMARKS = re.compile(r"^(?:```(?s:.*)|\n(?:#.*\n|\n)*+(?:```(?s:.*))?)\Z", re.MULTILINE)


@define
class Exchange:
    """An input, what it should print, and what it did."""

    line: int
    typed: list[str]
    """With their prompts."""
    rest: str = ""
    printed: str = "Not run: the session has ended.\n"

    @property
    def text(self) -> str:
        return "\n".join(line[len(_prompt_of(line)) :] for line in self.typed)

    @property
    def expected(self) -> str:
        return _REMARKS.sub("", self.rest, count=1)

    @property
    def passed(self) -> bool:
        """Spacing and bars do not count, and `...` stands for anything."""
        expected = _tidy(self.expected).replace("\n...\n", "\n...")
        expected = re.sub(r"\A\.\.\.\n", "...", expected)
        return OutputChecker().check_output(expected, _tidy(self.printed), ELLIPSIS)

    def updated(self) -> str:
        rest = self.rest if self.passed else self.printed + self.rest[len(self.expected) :]
        return "".join(f"{line}\n" for line in self.typed) + rest


@define
class Transcript:
    path: str
    preamble: str = ""
    exchanges: list[Exchange] = field(factory=list)

    @classmethod
    def parse(cls, text: str, path: str) -> Transcript:
        transcript = cls(path)
        exchanges = transcript.exchanges
        for number, line in enumerate(text.removesuffix("\n").split("\n"), 1):
            prompt = _prompt_of(line)
            if prompt == MORE and exchanges and not exchanges[-1].rest:
                exchanges[-1].typed.append(line)
            elif prompt in (PROMPT, ANSWER):
                exchanges.append(Exchange(number, [line]))
            elif exchanges:
                exchanges[-1].rest += line + "\n"
            else:
                transcript.preamble += line + "\n"
        if not exchanges:
            hint = f"start each input with `{PROMPT}`, and put what it prints under it"
            raise RuleError(Diagnostic("transcript", "there is no input here", Span.at(path), hint))
        return transcript

    def replay(self) -> None:
        """Runs the inputs in a new session, and records what each prints. No file changes."""
        printed = io.StringIO()
        with redirect_stdout(printed), redirect_stderr(printed):
            player = _Player(self.exchanges, printed)
            scratch: dict[str, str] = {}
            run(
                Session(player, Snapshot(empty(stand_ins=scratch)), scratch=scratch),
                player.inputs(),
            )
            player.record()

    def failures(self) -> Iterator[Diagnostic]:
        for exchange in self.exchanges:
            if not exchange.passed:
                sides = exchange.expected.splitlines(), exchange.printed.splitlines()
                diff = list(difflib.unified_diff(*sides, lineterm=""))[3:]
                span = Span.at(self.path, exchange.line, exchange.typed[0])
                hint = "\n".join(["- expected, + printed; --update accepts the change", *diff])
                yield Diagnostic("transcript", "this prints something else now", span, hint)

    def updated(self) -> str:
        return self.preamble + "".join(exchange.updated() for exchange in self.exchanges)


class _Player(StandardStreams):
    """A console that types a transcript's inputs."""

    def __init__(self, exchanges: Sequence[Exchange], printed: io.StringIO) -> None:
        self._waiting = list(reversed(exchanges))
        self._printed = printed
        self._current: Exchange | None = None

    def inputs(self) -> Iterator[Block]:
        line = 1
        while self._waiting:
            exchange = self._next()
            if exchange.typed[0].startswith(ANSWER.rstrip()):
                print("Nothing was asked.")
                continue
            yield Block(INPUT, line, exchange.text)
            line += len(exchange.typed)

    def ask(self, question: str, choices: Sequence[str]) -> str:
        self.show(Reply([question]))
        if not self._waiting or _prompt_of(self._waiting[-1].typed[0]) != ANSWER:
            raise EOFError
        return self._next().text

    def confirm(self, question: str) -> bool | None:
        try:
            return self.ask(question, ()).strip().lower() in ("y", "yes")
        except EOFError:
            return None

    def record(self) -> None:
        if self._current:
            self._current.printed = self._printed.getvalue()
        self._printed.seek(0)
        self._printed.truncate()

    def _next(self) -> Exchange:
        self.record()
        self._current = self._waiting.pop()
        return self._current


def _prompt_of(line: str) -> str:
    return next((p for p in (PROMPT, MORE, ANSWER) if f"{line} ".startswith(p)), "")


def _tidy(text: str) -> str:
    lines = (" ".join(_BAR.sub("", line).split()) for line in text.splitlines())
    return "".join(f"{line}\n" for line in lines if line)
