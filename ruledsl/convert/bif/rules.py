"""A network's tables as belief rules.

A rule is true of every row that it covers, so none needs an exception. Rules that overlap agree,
and each stays a valid bound when its conditions are uncertain.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ruledsl.convert.bif.network import Family, Variable
from ruledsl.convert.bif.reader import read
from ruledsl.convert.source import Imported
from ruledsl.limits import Limits
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.diagnostics import Block
from ruledsl.syntax.tree import Atom, BeliefRule, Literal, Statement, VarDeclaration

Box = list[list[int]]
"""A set of rows: the values that each parent may have, by position."""

MOST_EXCLUDED = 3
"""Conditions `A != v` on one parent: more would read worse than the rows that they merge."""


def import_bif(file: Block, limits: Limits) -> Imported:
    families, warnings = read(file, limits)
    lines: list[Statement | str] = [
        VarDeclaration(Atom(family.child.name), family.child.values, span=family.child.span)
        for family in families
        if len(family.child.values) > 1
    ]
    for family in families:
        lines += [*[""] * bool(lines), *_rules(family)]
    return Imported(lines, tuple(warnings))


def _rules(family: Family) -> Iterator[BeliefRule]:
    parents = [parent for parent in family.parents if len(parent.values) > 1]
    rows = np.ascontiguousarray(family.rows)
    _, first, kinds = np.unique(
        rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True, return_inverse=True
    )
    conclusions = [_conclusions(family.child, row) for row in rows[first].tolist()]
    for kind, box in _boxes(kinds.reshape([len(parent.values) for parent in parents])):
        conditions = tuple(
            literal
            for parent, allowed in zip(parents, box, strict=True)
            for literal in _conditions(parent, allowed)
        )
        for probability, conclusion in conclusions[kind]:
            yield BeliefRule(conditions, probability, conclusion, span=family.span)


def _conclusions(child: Variable, row: Sequence[float]) -> list[tuple[float, Literal]]:
    """The possible values. Of two values, one says it all."""
    chances = {value: p for value, p in zip(child.values, row, strict=True) if p > 0}
    if len(child.values) == 2 == len(chances):
        rarer = min(chances, key=chances.__getitem__)
        usual = TRUE if TRUE in chances else child.values[0]
        told = rarer if chances[rarer] < 1e-6 else usual  # 1 - p would lose a tiny p's digits
        chances = {told: chances[told]}
    atom = Atom(child.name)
    return [(float(f"{p:.12g}"), Literal(atom, "=", value)) for value, p in chances.items()]


def _conditions(parent: Variable, allowed: list[int]) -> list[Literal]:
    atom = Atom(parent.name)
    if len(allowed) == 1:
        return [Literal(atom, "=", parent.values[allowed[0]])]
    excluded = sorted(set(range(len(parent.values))).difference(allowed))
    return [Literal(atom, "!=", parent.values[index]) for index in excluded]


def _boxes(kinds: NDArray[np.intp]) -> list[tuple[int, Box]]:
    """Boxes of equal rows that cover the table, none of them spare. `kinds` numbers the rows."""
    counts = np.bincount(kinds.ravel())
    covers = np.zeros(kinds.shape, np.int32)
    flat = covers.reshape(-1)
    found = []
    for row, kind in enumerate(kinds.ravel().tolist()):
        if not flat[row]:
            box = [[int(index)] for index in np.unravel_index(row, kinds.shape)]
            if counts[kind] > 1:
                _widen(box, kinds, kind)
                covers[np.ix_(*box)] += 1
            found.append((kind, box))
    kept = []
    for kind, box in found:
        if counts[kind] > 1 and covers[np.ix_(*box)].min() > 1:
            covers[np.ix_(*box)] -= 1
        else:
            kept.append((kind, box))
    return kept


def _widen(box: Box, kinds: NDArray[np.intp], kind: int) -> None:
    """Drops what conditions it can, and then turns `=` into `!=` where that takes in more."""
    for most_excluded in (0, MOST_EXCLUDED):
        for axis, size in enumerate(kinds.shape):
            if len(box[axis]) == size or (most_excluded and size == 2):
                continue
            slab = kinds[np.ix_(*box[:axis], range(size), *box[axis + 1 :])]
            fits = (slab == kind).swapaxes(0, axis).reshape(size, -1).all(axis=1)
            allowed = np.flatnonzero(fits).tolist()
            if size - len(allowed) <= min(most_excluded, len(allowed) - 1):
                box[axis] = allowed
