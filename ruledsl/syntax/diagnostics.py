"""Places in users' files, and the one record for everything that can be wrong there."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

from attrs import define, frozen

Severity = Literal["error", "warning", "hint"]


@define(eq=False)
class Block:
    """The lines of one statement or row. An editor moves it by changing `line`."""

    path: str
    line: int
    text: str


class Span(NamedTuple):
    """A stretch of a block's text. Lines and columns count from 1, in characters."""

    block: Block
    start: int
    end: int

    @classmethod
    def at(cls, path: str, line: int = 1, text: str = "") -> Span:
        """A whole line of a file. `text` is shown to the user, so it may be left out."""
        return cls(Block(path, line, text), 0, len(text))

    def position(self, offset: int) -> tuple[int, int]:
        text = self.block.text
        return self.block.line + text.count("\n", 0, offset), offset - text.rfind("\n", 0, offset)

    @property
    def path(self) -> str:
        return self.block.path

    @property
    def line(self) -> int:
        return self.position(self.start)[0]

    @property
    def column(self) -> int:
        return self.position(self.start)[1]

    @property
    def text(self) -> str:
        return self.block.text[self.start : self.end]

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"


NOWHERE = Span.at("")
"""The span of what no file holds, such as a learned rule."""


@frozen
class Diagnostic:
    """What is wrong, where, and what to try. `related` labels further places."""

    code: str
    message: str
    span: Span = NOWHERE
    hint: str = ""
    severity: Severity = "error"
    related: tuple[tuple[Span, str], ...] = ()

    def __str__(self) -> str:
        from ruledsl.syntax.report import draw

        return draw(self)


class RuleError(Exception):
    """The input has faults. Every error that ruledsl raises on purpose is one of these."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class LimitError(RuleError):
    """The job is past a stated limit."""


def in_order(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    """By file and position, without repeats."""
    unique = dict.fromkeys(diagnostics)
    return tuple(sorted(unique, key=lambda d: (d.span.path, d.span.line, d.span.column)))


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` most likely misspells: by letter case first, then by likeness."""
    from difflib import get_close_matches

    folded = {other.casefold(): other for other in known if other != name}
    if name.casefold() in folded:
        return folded[name.casefold()]
    return next((folded[m] for m in get_close_matches(name.casefold(), folded, 1, 0.7)), None)


def did_you_mean(name: str, known: Iterable[str], otherwise: str = "") -> str:
    match = nearest(name, known)
    return otherwise if match is None else f"did you mean {match}?"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
