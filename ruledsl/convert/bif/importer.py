"""BIF import: covers each CPT with rules, by two-level logic minimisation.

A rule is true of every row that it covers, so none needs an exception. Rules that overlap agree,
and each stays a valid bound when its conditions are uncertain.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ruledsl.arrays.types import Ids
from ruledsl.convert.bif.parser import BifTable, BifVariable, read
from ruledsl.convert.parsing import Imported
from ruledsl.diagnostics import Block
from ruledsl.limits import Limits
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import (
    Atom,
    BeliefChoice,
    BeliefRule,
    BeliefStatement,
    Literal,
    Statement,
    VarDeclaration,
)

MAX_EXCLUDED = 3
"""Conditions `A != v` on one parent: more would read worse than the rows that they merge."""

Cube = list[list[int]]
"""A set of CPT rows: for each parent, the positions of the values that it may have."""


def import_bif(file: Block, limits: Limits) -> Imported:
    cpts, warnings = read(file, limits)
    lines: list[Statement | str] = [
        VarDeclaration(Atom(cpt.child.name), cpt.child.values, span=cpt.child.span)
        for cpt in cpts
        if len(cpt.child.values) > 1
    ]
    for cpt in cpts:
        lines += [*[""] * bool(lines), *_rules(cpt)]
    return Imported(lines, tuple(warnings))


def _rules(cpt: BifTable) -> Iterator[BeliefStatement]:
    parents = [parent for parent in cpt.parents if len(parent.values) > 1]
    rows = np.ascontiguousarray(cpt.rows)
    _, first, labels = np.unique(
        rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True, return_inverse=True
    )
    conclusions = [_conclusions(cpt.child, row) for row in rows[first].tolist()]
    for label, cube in _cover(labels.reshape([len(parent.values) for parent in parents])):
        conditions = tuple(
            literal
            for parent, allowed in zip(parents, cube, strict=True)
            for literal in _conditions(parent, allowed)
        )
        probabilities, values = zip(*conclusions[label], strict=True)
        if len(values) == 1:
            yield BeliefRule(conditions, probabilities[0], values[0], span=cpt.span)
        else:
            yield BeliefChoice(conditions, probabilities, values, span=cpt.span)


def _conclusions(child: BifVariable, row: Sequence[float]) -> list[tuple[float, Literal]]:
    """A row's values of non-zero probability. A binary variable needs only one."""
    chances = {value: p for value, p in zip(child.values, row, strict=True) if p > 0}
    if len(child.values) == 2 == len(chances):
        rarer = min(chances, key=chances.__getitem__)
        usual = TRUE if TRUE in chances else child.values[0]
        stated = rarer if chances[rarer] < 1e-6 else usual  # 1 - p would lose a tiny p's digits
        chances = {stated: chances[stated]}
    atom = Atom(child.name)
    return [(float(f"{p:.12g}"), Literal(atom, "=", value)) for value, p in chances.items()]


def _conditions(parent: BifVariable, allowed: list[int]) -> list[Literal]:
    atom = Atom(parent.name)
    if len(allowed) == 1:
        return [Literal(atom, "=", parent.values[allowed[0]])]
    excluded = sorted(set(range(len(parent.values))).difference(allowed))
    return [Literal(atom, "!=", parent.values[index]) for index in excluded]


def _cover(labels: Ids) -> list[tuple[int, Cube]]:
    """An irredundant cover of the table by cubes of equal rows. Equal rows have equal `labels`."""
    counts = np.bincount(labels.ravel())
    covers = np.zeros(labels.shape, np.int32)
    flat = covers.reshape(-1)
    cubes = []
    for row, label in enumerate(labels.ravel().tolist()):
        if not flat[row]:
            cube = [[int(index)] for index in np.unravel_index(row, labels.shape)]
            if counts[label] > 1:
                _expand(cube, labels, label)
                covers[np.ix_(*cube)] += 1
            cubes.append((label, cube))
    irredundant = []
    for label, cube in cubes:
        if counts[label] > 1 and covers[np.ix_(*cube)].min() > 1:
            covers[np.ix_(*cube)] -= 1
        else:
            irredundant.append((label, cube))
    return irredundant


def _expand(cube: Cube, labels: Ids, label: int) -> None:
    """Drops what conditions it can, then turns `=` into `!=` where that covers more rows."""
    for max_excluded in (0, MAX_EXCLUDED):
        for axis, size in enumerate(labels.shape):
            if len(cube[axis]) == size or (max_excluded and size == 2):
                continue
            slab = labels[np.ix_(*cube[:axis], range(size), *cube[axis + 1 :])]
            fits = (slab == label).swapaxes(0, axis).reshape(size, -1).all(axis=1)
            allowed = np.flatnonzero(fits).tolist()
            if size - len(allowed) <= min(max_excluded, len(allowed) - 1):
                cube[axis] = allowed
