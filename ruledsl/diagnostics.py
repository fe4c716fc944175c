"""Diagnostics: source spans, the record of an error or warning, and its rendering with a caret."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Iterable
from functools import partial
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
    """A range of a block's text. Lines and columns count from 1, in characters."""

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


new_span: Callable[[tuple[Block, int, int]], Span] = partial(tuple.__new__, Span)
"""Makes a span in half the time that the class takes."""

NOWHERE = Span.at("")
"""The span of a node that comes from no file, such as a learned rule."""


@frozen
class Diagnostic:
    """What is wrong, where, and what to try. `related` holds labelled secondary spans."""

    code: str
    message: str
    span: Span = NOWHERE
    hint: str = ""
    severity: Severity = "error"
    related: tuple[tuple[Span, str], ...] = ()

    def __str__(self) -> str:
        return draw(self)


class RuleWarning(UserWarning):
    """The category of the Python warnings that the library issues."""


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
    """Sorted by file and position, without duplicates."""
    unique = dict.fromkeys(diagnostics)
    return tuple(sorted(unique, key=lambda d: (d.span.path, d.span.line, d.span.column)))


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` most likely misspells: by letter case, then by similarity."""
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


Paint = Callable[[str, str], str]
"""Styles a text for its role: a severity, "place" or "margin"."""

EXCERPT_MARGIN = 60  # characters shown on each side of a caret


def printable(text: str) -> str:
    """The text with its control characters escaped, so that it is safe to show in a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def width(text: str) -> int:
    """How many terminal cells a text takes."""
    if text.isascii():
        return len(text)
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me"))
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in spacing)


def draw(diagnostic: Diagnostic, paint: Paint = lambda text, role: text) -> str:
    span, severity = diagnostic.span, diagnostic.severity
    place = paint(f"{printable(str(span))}: ", "place") if span.path else ""
    title = paint(f"{severity}[{diagnostic.code}]", severity)
    lines = [f"{place}{title}: {printable(diagnostic.message)}", *_excerpt(span, severity, paint)]
    for other, label in diagnostic.related:
        lines.append("  " + printable(f"{other}: {label}" if other.path else label))
        lines += _excerpt(other, "margin", paint)
    if diagnostic.hint:
        hint = "\n        ".join(map(printable, diagnostic.hint.split("\n")))
        lines.append(f"  {paint('hint', 'hint')}: {hint}")
    return "\n".join(lines)


def _excerpt(span: Span, role: str, paint: Paint) -> list[str]:
    text = span.block.text
    if not text:
        return []
    before = text[: span.start].rpartition("\n")[2]
    rest = text[span.start :].partition("\n")[0].rstrip("\r")
    marked = rest[: min(span.end - span.start, EXCERPT_MARGIN)]
    before = "..." + before[-EXCERPT_MARGIN:] if len(before) > EXCERPT_MARGIN else before
    rest = rest[: 2 * EXCERPT_MARGIN] + "..." if len(rest) > 2 * EXCERPT_MARGIN else rest
    before, marked, rest = (printable(part.replace("\t", " ")) for part in (before, marked, rest))
    carets = " " * width(before) + paint("^" * max(1, width(marked)), role)
    return [
        paint(f"{span.line:>5} | ", "margin") + before + rest,
        paint(" " * len(f"{span.line:>5}") + " | ", "margin") + carets,
    ]
