"""Rendering parts as aligned text, with colours and bars on a terminal."""

from collections.abc import Iterable, Iterator

from ruledsl.diagnostics import printable, width
from ruledsl.display.colours import paint
from ruledsl.display.parts import (
    Cell,
    Chance,
    Earlier,
    Grid,
    Interval,
    Part,
    Reason,
    Styled,
    brief,
    plain,
)

BAR = 20
WIDEST_ALIGNED = 60  # one long cell must not push every row's figures off the screen


def draw(parts: Iterable[Part], styled: bool) -> Iterator[str]:
    for part in parts:
        if isinstance(part, Grid):
            yield from _grid(part, styled)
        elif isinstance(part, Reason):
            yield from _tree(part, styled)
        else:
            role = part.role if styled and isinstance(part, Styled) else "plain"
            yield from (paint(printable(line), role) + "\n" for line in plain(part).split("\n"))


def bar(lower: float, upper: float) -> str:
    """Solid up to the lower end, shaded up to the upper end."""
    solid, shaded = round(lower * BAR), round(upper * BAR)
    return paint("█" * solid + "▒" * (shaded - solid), "hint") + paint(
        "·" * (BAR - shaded), "quiet"
    )


def _grid(grid: Grid, styled: bool) -> Iterator[str]:
    if not grid.rows:
        return
    rows = list(grid.rows)
    right = [isinstance(cell, int | float) for cell in rows[0]]
    if grid.labelled:
        rows.insert(0, [Styled(name, "quiet") for name in grid.header])
    cells = [[_cell(cell, styled) for cell in row] for row in rows]
    widths = [
        max((size for _, size in column if size <= WIDEST_ALIGNED), default=0)
        for column in zip(*cells, strict=True)
    ]
    for row in cells:
        padded = (
            " " * (room - size) + text if flush else text + " " * (room - size)
            for (text, size), room, flush in zip(row, widths, right, strict=True)
        )
        yield "  ".join(padded).rstrip() + "\n"


def _cell(cell: Cell, styled: bool) -> tuple[str, int]:
    text = printable(brief(cell) if styled else plain(cell))
    size = width(text)
    if styled and isinstance(cell, Earlier):
        return paint(text, "quiet"), size
    if styled and isinstance(cell, Interval | Chance):
        return f"{bar(cell[0], cell[-1])} {text}", BAR + 1 + size
    return paint(text, cell.role) if styled and isinstance(cell, Styled) else text, size


def _tree(root: Reason, styled: bool) -> Iterator[str]:
    def show(text: str, role: str) -> str:
        return paint(printable(text), role if styled else "plain")

    pending = [(root, "", "")]
    while pending:
        reason, branch, indent = pending.pop()
        place = f"  ({reason.span.path}:{reason.span.line})" if reason.span.path else ""
        yield show(branch, "quiet") + show(reason.text, reason.role) + show(place, "quiet") + "\n"
        for line in reason.detail.splitlines():
            yield show(indent + ("│  " if reason.children else "   ") + line, "quiet") + "\n"
        for index, child in enumerate(reversed(reason.children)):
            fork, stem = ("├─ ", "│  ") if index else ("└─ ", "   ")
            pending.append((child, indent + fork, indent + stem))
