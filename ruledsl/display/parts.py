"""The parts that every result is shown as: lines, grids and trees of reasons."""

from __future__ import annotations

import typing
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from attrs import frozen

from ruledsl.diagnostics import NOWHERE, Span

Role = typing.Literal["plain", "title", "quiet", "good", "warning", "error"]


class Styled(NamedTuple):
    text: str
    role: Role


class Interval(NamedTuple):
    """Shown as `[0.45, 0.95]`. A terminal adds a bar, and shows a point as one number."""

    lower: float
    upper: float


class Earlier(NamedTuple):
    """Shown as `was [0.45, 0.95]`, quietly and with no bar."""

    interval: Interval


class Chance(NamedTuple):
    """Shown as `0.7`, with a bar on a terminal."""

    probability: float


Cell = str | int | float | Styled | Interval | Earlier | Chance


@frozen
class Grid:
    """Aligned rows. Piped text shows the header only if the grid is `labelled`."""

    header: tuple[str, ...]
    rows: Sequence[Sequence[Cell]]
    labelled: bool = True


@frozen
class Reason:
    """A node of an explanation: a claim, its arithmetic or bindings, and what it rests on."""

    text: str
    detail: str = ""
    span: Span = NOWHERE
    children: tuple[Reason, ...] = ()
    role: Role = "plain"

    def walk(self) -> Iterator[Reason]:
        pending = [self]
        while pending:
            reason = pending.pop()
            yield reason
            pending += reversed(reason.children)


Part = str | Styled | Grid | Reason

RARE = 1e-7
"""Below this, twelve decimals are fewer than six significant digits."""


def number(value: float) -> str:
    """Four significant digits, and more where four would round it to 1."""
    if 0.99995 <= value < 1 - 1e-9:
        return f"{value:.9g}"
    return f"{value:.0f}" if abs(value) >= 1000 else f"{round(value, 12) + 0:.4g}"


def _ends(lower: float, upper: float) -> tuple[str, str]:
    """An interval's ends as text. A point may be a tiny probability, such as a fault tree's."""
    if 0 < lower < RARE and upper - lower < 1e-12:
        return f"{lower:.4g}", f"{lower:.4g}"
    return number(lower), number(upper)


def plain(cell: Cell) -> str:
    match cell:
        case Styled(text, _):
            return text
        case Interval(lower, upper):
            return f"[{', '.join(_ends(lower, upper))}]"
        case Earlier(interval):
            return f"was {plain(interval)}"
        case Chance(value) | (float() as value):
            return number(value)
    return str(cell)


def brief(cell: Cell) -> str:
    """Like `plain`, but an interval whose ends read alike is one number."""
    match cell:
        case Interval(lower, upper) if (ends := _ends(lower, upper))[0] == ends[1]:
            return ends[0]
        case Earlier(interval):
            return f"was {brief(interval)}"
    return plain(cell)
