"""Parts as HTML, for notebooks. Every text is escaped."""

from collections.abc import Iterable, Iterator
from html import escape
from itertools import groupby, islice

from ruledsl.diagnostics import printable
from ruledsl.display.parts import Cell, Chance, Grid, Interval, Part, Reason, Styled, brief

MOST = 500
"""Rows, lines or reasons shown of one part: a browser would choke on a million."""

_STYLES = {
    "title": "font-weight:bold",
    "quiet": "opacity:.65",
    "good": "color:#2a9d4a",
    "warning": "color:#c77700;font-weight:bold",
    "error": "color:#d33;font-weight:bold",
}
_INDENT = "margin-left:1.4em"


def draw(parts: Iterable[Part]) -> str:
    pieces: list[str] = []
    for lines, group in groupby(parts, lambda part: isinstance(part, str | Styled)):
        if lines:
            pieces += _lines([part for part in group if isinstance(part, str | Styled)])
            continue
        for part in group:
            pieces += _grid(part) if isinstance(part, Grid) else ()
            pieces += _tree(part) if isinstance(part, Reason) else ()
    # These classes keep MathJax from reading users' dollar signs as formulas.
    return f'<div class="ruledsl tex2jax_ignore mathjax_ignore">{"".join(pieces)}</div>'


def _styled(text: str, role: str = "plain") -> str:
    safe = escape("\n".join(map(printable, text.split("\n"))))
    return f'<span style="{_STYLES[role]}">{safe}</span>' if text and role in _STYLES else safe


def _cell(cell: Cell) -> str:
    text = _styled(brief(cell), cell.role if isinstance(cell, Styled) else "plain")
    if not isinstance(cell, Interval | Chance):
        return text
    solid, shaded = f"{cell[0]:.1%}", f"{cell[-1]:.1%}"
    fill = f"#2b8cbe {solid},#2b8cbe66 {solid} {shaded},#8882 {shaded}"
    box = f"display:inline-block;width:8em;height:.8em;background:linear-gradient(90deg,{fill})"
    return f'<span style="{box}"></span> {text}'


def _more(count: int, things: str) -> str:
    return f"<div>{_styled(f'{count - MOST:,} more {things}', 'quiet')}</div>" * (count > MOST)


def _lines(lines: list[str | Styled]) -> Iterator[str]:
    yield "<pre>" + "\n".join(map(_cell, lines[:MOST])) + "</pre>"
    yield _more(len(lines), "lines; print() shows all")


def _grid(grid: Grid) -> Iterator[str]:
    if not grid.rows:
        return
    sides = ["right" if isinstance(cell, int | float) else "left" for cell in grid.rows[0]]

    def row(tag: str, cells: Iterable[Cell]) -> str:
        pairs = zip(cells, sides, strict=False)
        inside = (f'<{tag} style="text-align:{side}">{_cell(cell)}</{tag}>' for cell, side in pairs)
        return f"<tr>{''.join(inside)}</tr>"

    yield f"<table><thead>{row('th', grid.header)}</thead><tbody>"
    yield from (row("td", cells) for cells in islice(grid.rows, MOST))
    yield "</tbody></table>" + _more(len(grid.rows), "rows; to_frame() has all")


def _tree(root: Reason) -> Iterator[str]:
    pending: list[Reason | None] = [root]
    count = 0
    while pending:
        reason = pending.pop()
        if reason is None:
            yield "</div></details>"
            continue
        if count >= MOST:
            count += sum(1 for _ in reason.walk())
            continue
        count += 1
        place = f" ({reason.span.path}:{reason.span.line})" if reason.span.path else ""
        claim = f"<code>{_styled(reason.text, reason.role)}</code>{_styled(place, 'quiet')}"
        if not reason.children and not reason.detail:
            yield f"<div>{claim}</div>"
            continue
        yield f'<details open><summary>{claim}</summary><div style="{_INDENT}">'
        yield from (f"<div>{_styled(line, 'quiet')}</div>" for line in reason.detail.splitlines())
        pending += [None, *reversed(reason.children)]
    yield _more(count, "reasons; print() shows all")
