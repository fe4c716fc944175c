"""A table as a decision tree, which says once what holds of many rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruledsl.belief.bayes.network import Floats
from ruledsl.convert.dbn.slices import without_axis


class Fork(NamedTuple):
    parent: int
    """By position among the table's parents."""
    branches: list[tuple[list[int], Tree]]
    """The parent's values that lead to each subtree."""


Tree = Fork | tuple[float, ...]


def grow(table: Floats, parents: tuple[int, ...] | None = None) -> Tree:
    """Asks first about the parent that leaves the fewest different rows to tell apart."""
    asked = list(range(table.ndim - 1) if parents is None else parents)
    for axis in reversed(range(len(asked))):
        if (merged := without_axis(table, axis)) is not None:
            table = merged
            del asked[axis]
    if not asked:
        return tuple(table.tolist())
    axis = min(range(len(asked)), key=lambda axis: _cost(table, axis))
    parent = asked.pop(axis)
    return Fork(parent, [(own, grow(part, tuple(asked))) for own, part in _split(table, axis)])


def _split(table: Floats, axis: int) -> list[tuple[list[int], Floats]]:
    """The parts for the parent's possible values, equal ones together."""
    parts: dict[bytes, tuple[list[int], Floats]] = {}
    for value, part in enumerate(np.moveaxis(table, axis, 0)):
        if not np.isnan(part).all():
            parts.setdefault(part.tobytes(), ([], part))[0].append(value)
    return list(parts.values())


def _cost(table: Floats, axis: int) -> tuple[int, float]:
    """The different rows in each part, and then how mixed the parts are."""
    kinds, mixed = 0, 0.0
    for _, part in _split(table, axis):
        rows = np.ascontiguousarray(part[~np.isnan(part[..., 0])])
        _, counts = np.unique(rows.view(f"V{rows[0].nbytes}"), return_counts=True)
        kinds += len(counts)
        mixed -= float((counts * np.log(counts / len(rows))).sum())
    return kinds, round(mixed, 9)


def leaves(tree: Tree) -> int:
    return sum(leaves(branch) for _, branch in tree.branches) if isinstance(tree, Fork) else 1
