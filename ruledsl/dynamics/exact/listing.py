"""One number for all the structures that differ only by a renaming of their objects.

Whole states as text. Those that differ only by a renaming of unnamed objects are one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache

import numpy as np

from ruledsl.arrays.types import Ids
from ruledsl.dynamics.exact.factored import JointTable
from ruledsl.dynamics.model import ABSENT, ActionModel
from ruledsl.limits import Limits
from ruledsl.match.constants import FALSE_ID
from ruledsl.syntax.diagnostics import NOWHERE, Span
from ruledsl.syntax.tree import Atom, Literal, Term, Var

Row = tuple[int, tuple[int, ...]]
"""A label's number, and the unnamed objects that fill its places."""

_ROWS_A_TRY = 32  # so that the limit bounds the time for large states too


class CanonicalForms:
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


Pairs = tuple[tuple[int, int], ...]
"""Atoms with their values."""
Weighted = list[tuple[float, Pairs]]


class StateLister:
    def __init__(self, model: ActionModel, touched: Ids) -> None:
        """`touched` are the atoms that some step may have changed."""
        self._model, self._limits = model, model.program.limits
        start, values = model.start, model.constants.values
        self._unnamed = {values[number]: number for number in model.unnamed.tolist()}
        self._literal = cache(model.symbols.literal)
        self._row, self._text = cache(self._find_row), cache(self._find_text)
        percepts = (f for f in model.program.facts if any(p.variables for p in f.alternatives))
        self._renaming = CanonicalForms(
            self._limits, next((fact.span for fact in percepts), NOWHERE)
        )

        # An atom is shown as false if it may have become so, or if a percept says that it is.
        denied = start.atom[start.value == FALSE_ID].tolist() if self._unnamed else []
        self._shown = np.zeros(len(model.atoms), np.bool_)
        self._shown[np.intersect1d(start.atom[start.value != FALSE_ID], touched)] = True
        self._shown[[atom for atom in denied if self._row(atom, FALSE_ID)[1]]] = True
        self._blanks = model.symbols.blanks

        taken = {*model.program.objects, *model.program.signatures, *self._unnamed}
        taken.update(value for known in model.program.signatures.values() for value in known.values)
        short = {name: str(name)[1:] for name in self._unnamed}
        self._variables: dict[Term, Var] = {
            name: Var(str(name) if text in taken else text) for name, text in short.items()
        }

    def states(self, state: Ids, groups: Sequence[JointTable]) -> list[tuple[float, str]]:
        """The most probable first. `state` has the values of the atoms that are in no group."""
        (sure,) = (state >= 0).nonzero()
        sure = sure[(state[sure] != self._blanks[sure]) | self._shown[sure]]
        found: Weighted = [(1.0, self._pairs(sure, state[sure]))]
        renamable = [group for group in groups if self._objects(group)]
        for place, group in enumerate(renamable):
            found = self._merged(self._product(found, group), renamable[place + 1 :])
        for group in groups:
            if not self._objects(group):
                found = self._product(found, group)
        texts = ((share, self._written(pairs)) for share, pairs in found)
        return sorted(texts, key=lambda entry: (-round(entry[0], 12), entry[1]))

    def _pairs(self, atoms: Ids, values: Ids) -> Pairs:
        kept = (values != self._blanks[atoms]) | (self._shown[atoms] & (values == FALSE_ID))
        return tuple(zip(atoms[kept].tolist(), values[kept].tolist(), strict=True))

    def _product(self, found: Weighted, group: JointTable) -> Weighted:
        if len(found) * len(group.shares) > self._limits.states:
            what = f"there are at least {len(found) * len(group.shares):,} states to list"
            advice = "leave out --states, or estimate with --samples 10000"
            raise self._limits.refusal("states", what, group.origin, advice)
        rows = [self._pairs(group.atoms, values) for values in group.values]
        options = list(zip(group.shares.tolist(), rows, strict=True))
        return [(p * q, pairs + more) for p, pairs in found for q, more in options]

    def _objects(self, group: JointTable) -> bool:
        """Whether the group speaks of unnamed objects."""
        if not self._unnamed:
            return False
        mentioned = any(self._row(atom, FALSE_ID)[1] for atom in group.atoms.tolist())
        return mentioned or bool(np.isin(group.values, self._model.unnamed).any())

    def _merged(self, found: Weighted, pending: Sequence[JointTable]) -> Weighted:
        """Merging early keeps the list short. A renaming must then fit the groups to come, too."""
        coming = [row for place, group in enumerate(pending) for row in self._outline(group, place)]
        merged: dict[int, tuple[float, Pairs]] = {}
        for share, pairs in found:
            rows = (self._row(atom, value) for atom, value in pairs if value != self._blanks[atom])
            form = self._renaming.form([*rows, *coming])
            total, example = merged.get(form, (0.0, pairs))
            merged[form] = total + share, example
        return list(merged.values())

    def _outline(self, group: JointTable, place: int) -> Iterable[Row]:
        """A group as rows on an object of its own. Objects that it has as values stay fixed."""
        number, shape = self._renaming.number, (group.values.tobytes(), group.shares.tobytes())
        for column, atom in enumerate(group.atoms.tolist()):
            label, objects = self._row(atom, FALSE_ID)
            yield number((shape, column, label)), (*objects, -1 - place)
        for one in np.intersect1d(group.values, self._model.unnamed).tolist():
            yield number(("fixed", one)), (one,)

    def _find_row(self, atom: int, value: int) -> Row:
        literal = self._literal(atom, value)
        named = tuple(None if term in self._unnamed else term for term in literal.terms)
        objects = tuple(self._unnamed[term] for term in literal.terms if term in self._unnamed)
        return self._renaming.number((literal.atom.name, named)), objects

    def _find_text(self, atom: int, value: int) -> str:
        literal = self._literal(atom, value)
        *args, given = (self._variables.get(term, term) for term in literal.terms)
        return self._model.program.show(Literal(Atom(literal.atom.name, tuple(args)), "=", given))

    def _written(self, pairs: Pairs) -> str:
        opening = ""
        if self._unnamed:
            gone = (pair for pair in pairs if self._literal(*pair).atom.name == ABSENT)
            absent = {one for pair in gone for one in self._row(*pair)[1]}
            pairs = tuple(pair for pair in pairs if absent.isdisjoint(self._row(*pair)[1]))
            present = {one for pair in pairs for one in self._row(*pair)[1]}
            names = [self._variables[n].name for n, one in self._unnamed.items() if one in present]
            opening = f"exists {' '.join(names)}. " if names else ""
        texts = [*self._model.static_texts, *[self._text(*pair) for pair in pairs]]
        return opening + " & ".join(sorted(texts, key=lambda text: text.lstrip("~")))
