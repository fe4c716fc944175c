"""ANSI colours, by the role of a text."""

import re

_COLOURS = {
    "title": "1",
    "place": "1",
    "quiet": "2",
    "margin": "2",
    "good": "32",
    "warning": "1;33",
    "error": "1;31",
    "hint": "36",
}


def paint(text: str, role: str) -> str:
    return f"\x1b[{_COLOURS[role]}m{text}\x1b[0m" if text and role in _COLOURS else text


def unpainted(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*m", "", text)
