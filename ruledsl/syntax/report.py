"""Draws a diagnostic as text, with the source line and a caret."""

import unicodedata
from collections.abc import Callable

from ruledsl.syntax.diagnostics import Diagnostic, Span

Paint = Callable[[str, str], str]
"""Styles a text for its role: a severity, "place" or "margin"."""

CONTEXT = 60  # characters shown on each side of a caret


def printable(text: str) -> str:
    """Text that cannot drive a terminal: control characters become escapes."""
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
    marked = rest[: min(span.end - span.start, CONTEXT)]
    before = "..." + before[-CONTEXT:] if len(before) > CONTEXT else before
    rest = rest[: 2 * CONTEXT] + "..." if len(rest) > 2 * CONTEXT else rest
    before, marked, rest = (printable(part.replace("\t", " ")) for part in (before, marked, rest))
    carets = " " * width(before) + paint("^" * max(1, width(marked)), role)
    return [
        paint(f"{span.line:>5} | ", "margin") + before + rest,
        paint(" " * len(f"{span.line:>5}") + " | ", "margin") + carets,
    ]
