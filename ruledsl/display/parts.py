"""The parts that every result is shown as."""

from __future__ import annotations

import typing
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from attrs import frozen

from ruledsl.syntax.diagnostics import NOWHERE, Span

if TYPE_CHECKING:
    import pandas as pd

Role = typing.Literal["plain", "title", "quiet", "good", "warning", "error"]


class Styled(NamedTuple):
    text: str
    role: Role


class Interval(NamedTuple):
    """Shown as `[0.45, 0.95]`, with a bar on a terminal."""

    lower: float
    upper: float


class Chance(NamedTuple):
    """Shown as `0.7`, with a bar on a terminal."""

    probability: float


Cell = str | int | float | Styled | Interval | Chance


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


class Result:
    """A value that says what parts it has, and so prints well everywhere."""

    __slots__ = ()

    def parts(self) -> Iterable[Part]:
        return ()

    def text(self, styled: bool = False) -> Iterator[str]:
        """Pieces of whole lines; `styled` adds colours and bars for a terminal."""
        from ruledsl.display.text import draw

        return draw(self.parts(), styled)

    def to_frame(self) -> pd.DataFrame:
        """The result's first table as a pandas data frame."""
        from ruledsl.display.frames import frame

        return frame(self.parts())

    def __str__(self) -> str:
        return "".join(self.text()).rstrip("\n")

    def _repr_html_(self) -> str:
        from ruledsl.display.html import draw

        return draw(self.parts())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


@frozen
class Explanation(Result):
    """Why, or why not."""

    reasons: tuple[Reason, ...]

    def parts(self) -> Iterable[Part]:
        return self.reasons


def number(value: float) -> str:
    """A figure for people: four digits, and more where four would round it to 1."""
    if 0.99995 <= value < 1 - 1e-9:
        return f"{value:.9g}"
    return f"{value:.0f}" if abs(value) >= 1000 else f"{round(value, 12) + 0:.4g}"


def plain(cell: Cell) -> str:
    match cell:
        case Styled(text, _):
            return text
        case Interval(lower, upper):
            return f"[{number(lower)}, {number(upper)}]"
        case Chance(value) | (float() as value):
            return number(value)
    return str(cell)
