"""A conditional probability table (CPT), by ML updating on each combination of parents' values."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from attrs import frozen

from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.bayes.elimination import TooWide
from ruledsl.belief.ml.compiled import CompiledNet
from ruledsl.belief.ml.updating import conditional_intervals
from ruledsl.belief.net import NOISE

POINT = 1e-6  # so that three times 0.3333333 is a whole row
CELLS_AT_ONCE = 500_000


@frozen(eq=False)
class CptFamily:
    """A variable and the axes of its CPT.

    The first axis is for the rows of `settings`: values of the `inputs`, which every case gives.
    Then each parent has an axis, on which only the values marked `possible` need a probability.
    """

    variable: int
    inputs: Sequence[int]
    settings: Ids
    parents: Sequence[int]
    possible: Sequence[Mask]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.settings), *map(len, self.possible))

    def codes(self, cells: Ids) -> Ids:
        """The values of the inputs and parents in each of these cells of the flattened table."""
        setting, *values = np.unravel_index(cells, self.shape)
        return np.column_stack([self.settings[setting], *values])


@frozen(eq=False)
class Cpt:
    """`probabilities` are uniform where the rules give none. Such a row is `missing` if needed."""

    probabilities: Floats
    missing: Mask
    possible: Mask
    """The variable's values that have any probability."""


def tabulate(compiled: CompiledNet, family: CptFamily) -> Cpt:
    """Without inputs, one missing row spoils the table, so the search ends soon after it."""
    net = compiled.net
    values = net.values(family.variable)
    size, count = len(values), math.prod(family.shape)
    if count * size > net.program.limits.cells:
        raise TooWide(count * size)
    probabilities = np.zeros((count, size))
    missing, possible = np.zeros(count, np.bool_), np.zeros(size, np.bool_)
    named = np.arange(size) < max(size - (values[-1] is None), 1)
    uniform = named / named.sum()
    step = max(CELLS_AT_ONCE // (len(net.concluding[family.variable]) + size), 1)
    for start in range(0, count, step):
        cells = np.arange(start, min(start + step, count))
        codes = family.codes(cells)
        needed = np.ones(len(cells), np.bool_)
        for allowed, column in zip(family.possible, codes.T[len(family.inputs) :], strict=True):
            needed &= allowed[column]
        lower, upper = conditional_intervals(
            compiled, family.variable, [*family.inputs, *family.parents], codes
        )
        points, whole = _points(lower, upper, open_ended=values[-1] is None)
        probabilities[cells] = np.where(whole[:, None], points, uniform)
        missing[cells] = needed & ~whole
        possible |= (points[needed & whole] > 0).any(axis=0)
        if missing[cells].any() and not net.inputs.any():
            break
    if missing.any():
        possible |= named
    return Cpt(probabilities.reshape(*family.shape, size), missing.reshape(family.shape), possible)


def _points(lower: Floats, upper: Floats, open_ended: bool) -> tuple[Floats, Mask]:
    """Each row's probabilities, and whether its intervals are points that sum to 1."""
    points, narrow = (lower + upper) / 2, upper - lower <= POINT
    if open_ended:  # the unnamed values have no interval together: they take what is left
        points[:, -1], narrow[:, -1] = 1 - points[:, :-1].sum(axis=1), True
    points[points < NOISE] = 0
    total = points.sum(axis=1, keepdims=True)
    whole = narrow.all(axis=1) & (abs(total[:, 0] - 1) <= POINT * points.shape[1])
    return points / np.maximum(total, NOISE), whole


def meets_missing(table: Cpt, setting: Ids, known: Mapping[int, Ids]) -> Mask:
    """Whether each row could have a missing combination. `known` has some parents, by place."""
    meets = np.zeros(len(setting), np.bool_)
    if not table.missing.any():
        return meets
    places = sorted(known)
    patterns = sum(((known[place] >= 0) << place for place in places), np.zeros(len(setting), int))
    for pattern in np.unique(patterns).tolist():
        rows, seen = patterns == pattern, [place for place in places if pattern >> place & 1]
        unseen = tuple(axis for axis in range(1, table.missing.ndim) if axis - 1 not in seen)
        cells = (setting[rows], *(known[place][rows] for place in seen))
        meets[rows] = np.asarray(table.missing.any(axis=unseen))[cells]
    return meets
