"""Parts as a pandas data frame."""

from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from ruledsl.display.parts import Cell, Chance, Grid, Interval, Part, Reason, Styled, plain


def frame(parts: Iterable[Part]) -> pd.DataFrame:
    """The first grid; failing that, a row for each reason; failing that, one for each line."""
    parts = list(parts)
    if grids := [part for part in parts if isinstance(part, Grid)]:
        return _grid(next((grid for grid in grids if grid.rows), grids[0]))
    if reasons := [part for part in parts if isinstance(part, Reason)]:
        columns = ["depth", "text", "detail", "path", "line"]
        return pd.DataFrame(list(_reasons(reasons)), columns=columns).astype({"line": "Int64"})
    return pd.DataFrame({"text": [plain(part) for part in parts if isinstance(part, str | Styled)]})


def _grid(grid: Grid) -> pd.DataFrame:
    if not grid.rows:
        return pd.DataFrame(columns=list(grid.header))
    columns: dict[str, list[object]] = {}
    for name, cells in zip(grid.header, zip(*grid.rows, strict=True), strict=True):
        if any(isinstance(cell, Interval) for cell in cells):
            prefix = f"{name}." if "lower" in columns else ""
            for end in Interval._fields:
                columns[prefix + end] = [getattr(cell, end, None) for cell in cells]
        else:
            columns[name or "note"] = list(map(_value, cells))
    return pd.DataFrame(columns)


def _value(cell: Cell) -> object:
    return cell[0] if isinstance(cell, Styled | Chance) else cell


def _reasons(roots: Sequence[Reason]) -> Iterator[tuple[object, ...]]:
    pending = [(0, root) for root in reversed(roots)]
    while pending:
        depth, reason = pending.pop()
        span = reason.span
        yield depth, reason.text, reason.detail, span.path or None, span.line if span.path else None
        pending += [(depth + 1, child) for child in reversed(reason.children)]
