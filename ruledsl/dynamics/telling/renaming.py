"""One number for all the structures that differ only by a renaming of their objects."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping

from ruledsl.limits import Limits
from ruledsl.syntax.diagnostics import Span

Row = tuple[int, tuple[int, ...]]
"""A label's number, and the unnamed objects that fill its places."""

_ROWS_A_TRY = 32  # so that the limit bounds the time for large states too


class Renaming:
    """Objects that their surroundings tell apart are fixed, and what is left falls into parts.

    Only where none can be told apart is each tried in turn.
    """

    def __init__(self, limits: Limits, origin: Span) -> None:
        self._limits, self._origin, self._tries = limits, origin, 0
        self._numbers: dict[Hashable, int] = {}
        self._known: dict[tuple[frozenset[Row], int], int] = {}

    def number(self, thing: Hashable) -> int:
        return self._numbers.setdefault(thing, len(self._numbers))

    def form(self, rows: Iterable[Row], depth: int = 0) -> int:
        rows = list(rows)
        labels = sorted(label for label, objects in rows if not objects)
        parts = sorted(self._connected(part, depth) for part in _parts(rows))
        return self.number((tuple(labels), tuple(parts)))

    def _connected(self, rows: frozenset[Row], depth: int) -> int:
        if (rows, depth) not in self._known:
            cells = self._cells(rows)
            if alone := {cell[0]: colour for colour, cell in cells.items() if len(cell) == 1}:
                options = [alone]
            else:
                cell = cells[min(cells, key=lambda colour: (len(cells[colour]), colour))]
                options = _options(cell, rows)
            forms = (self.form(self._fixed(rows, tags, depth), depth + 1) for tags in options)
            self._known[rows, depth] = min(forms)
        return self._known[rows, depth]

    def _cells(self, rows: frozenset[Row]) -> dict[int, list[int]]:
        """The objects by colour, refined by their rows until some object has a colour to itself."""
        colours = {one: 0 for _, objects in rows for one in objects}
        count = 0
        while True:
            self._spend(len(rows) * (len(colours) > 1))
            around = defaultdict(list)
            for label, objects in rows:
                seen = self.number((label, *[colours[one] for one in objects]))
                for place, one in enumerate(objects):
                    around[one].append((seen, place))
            cells = defaultdict(list)
            for one, own in around.items():
                colours[one] = self.number(tuple(sorted(own)))
                cells[colours[one]].append(one)
            if len(cells) == count or any(len(cell) == 1 for cell in cells.values()):
                return cells
            count = len(cells)

    def _fixed(self, rows: Iterable[Row], tags: Mapping[int, int], depth: int) -> list[Row]:
        """The rows with these objects made part of their labels."""
        return [
            (label, objects)
            if tags.keys().isdisjoint(objects)
            else (
                self.number((label, depth, tuple(map(tags.get, objects)))),
                tuple(one for one in objects if one not in tags),
            )
            for label, objects in rows
        ]

    def _spend(self, rows: int) -> None:
        self._tries += -(-rows // _ROWS_A_TRY)
        if self._tries > self._limits.symmetry:
            what = "too many renamings of these unnamed objects are needed to tell states apart"
            raise self._limits.refusal("symmetry", what, self._origin, "name some of the objects")


def _options(cell: list[int], rows: frozenset[Row]) -> list[dict[int, int]]:
    """The objects to fix in each try. Those that can simply be swapped need one try."""
    touching = defaultdict(list)
    for row in rows:
        for one in row[1]:
            touching[one].append(row)

    def swappable(a: int, b: int) -> bool:
        swap = {a: b, b: a}
        moved = touching[a] + touching[b]
        return all((label, tuple(swap.get(o, o) for o in own)) in rows for label, own in moved)

    twins: list[list[int]] = []
    for one in cell:
        if group := next((group for group in twins if swappable(group[0], one)), None):
            group.append(one)
        else:
            twins.append([one])
    return [{one: -1 - place for place, one in enumerate(group)} for group in twins]


def _parts(rows: Iterable[Row]) -> list[frozenset[Row]]:
    """The rows that shared objects connect."""
    touching = defaultdict(list)
    for row in rows:
        for one in row[1]:
            touching[one].append(row)
    parts = []
    while touching:
        part = touching.popitem()[1]
        for _, objects in part:
            for one in objects:
                part += touching.pop(one, ())
        parts.append(frozenset(part))
    return parts
