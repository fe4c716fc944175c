"""The step's `Logic` on decision diagrams, so that one symbolic run covers every state."""

from __future__ import annotations

from functools import cache

import numpy as np

from ruledsl.arrays.ragged import Grouping
from ruledsl.arrays.types import Ids
from ruledsl.dynamics.aggregates import NOTHING, Partials
from ruledsl.dynamics.exact.mdd import Diagrams, Operation
from ruledsl.dynamics.symbols import NO_VALUE
from ruledsl.match.constants import FALSE_ID, TRUE_ID, Constants
from ruledsl.syntax.tree import passes


def conjunction(a: int, b: int) -> int | None:
    if a in (TRUE_ID, b) or b == FALSE_ID:
        return b
    return a if b == TRUE_ID or a == FALSE_ID else None


def disjunction(a: int, b: int) -> int | None:
    if a in (FALSE_ID, b) or b == TRUE_ID:
        return b
    return a if b == FALSE_ID or a == TRUE_ID else None


def when(truth: int, value: int) -> int | None:
    """The value where the truth holds, and none elsewhere."""
    if truth == TRUE_ID:
        return value
    return NO_VALUE if truth == FALSE_ID or value == NO_VALUE else None


def otherwise(a: int, b: int) -> int | None:
    """`a` where it has a value, and `b` elsewhere."""
    if a in (NO_VALUE, b):
        return b
    return a if a >= 0 or b == NO_VALUE else None


def _alone(a: int, b: int) -> int | None:
    """Whichever of the two has a value. If both do, FALSE_ID, which names no object."""
    if NO_VALUE in (a, b):
        return b if a == NO_VALUE else a
    return FALSE_ID if FALSE_ID in (a, b) or min(a, b) >= 0 else None


@cache
def _addition(cap: int) -> Operation:
    def add(a: int, b: int) -> int | None:
        if a == 0 or b == cap:
            return b
        if b == 0 or a == cap:
            return a
        return min(a + b, cap) if min(a, b) >= 0 else None

    return add


class DiagramLogic:
    """Values and truths are arrays of diagrams. NumPy handles the rows that are leaves."""

    def __init__(self, diagrams: Diagrams, constants: Constants) -> None:
        self.diagrams, self.constants = diagrams, constants

    def always(self, count: int) -> Ids:
        return np.full(count, TRUE_ID, np.int32)

    def both(self, left: Ids, right: Ids) -> Ids:
        plain = np.where(left == TRUE_ID, right, np.where(right == TRUE_ID, left, FALSE_ID))
        return self._pairs(conjunction, left, right, plain, (left < 0) & (right < 0))

    def when(self, truths: Ids, values: Ids) -> Ids:
        plain = np.where(truths == TRUE_ID, values, NO_VALUE)
        return self._pairs(when, truths, values, plain, truths < 0)

    def otherwise(self, first: Ids, second: Ids) -> Ids:
        plain = np.where(first == NO_VALUE, second, first)
        return self._pairs(otherwise, first, second, plain, (first < 0) & (second != NO_VALUE))

    def choose(self, truths: Ids, then: Ids, otherwise: Ids) -> Ids:
        return self.otherwise(self.when(truths, then), otherwise)

    def negate(self, truths: Ids) -> Ids:
        return self.test(truths, "=", np.full_like(truths, FALSE_ID))

    def some(self, truths: Ids, groups: Grouping) -> Ids:
        return self.merge(disjunction, truths, groups, FALSE_ID)

    def any(self, truths: Ids) -> int:
        return int(self.some(truths, Grouping(np.zeros_like(truths), 1))[0])

    def every(self, truths: Ids, groups: Grouping) -> Ids:
        return self.merge(conjunction, truths, groups, TRUE_ID)

    def test(self, values: Ids, op: str, bounds: Ids) -> Ids:
        rows = (values < 0).nonzero()[0]
        leaves = values.clip(0) if len(rows) else values
        truths = np.where(self.constants.test(leaves, op, bounds), TRUE_ID, FALSE_ID)
        if not len(rows):
            return truths
        roots = values[rows].tolist()
        indicators = self.diagrams.indicators(roots)
        pairs = zip(roots, bounds[rows].tolist(), strict=True)
        truths[rows] = [self._passing(indicators[root], op, bound) for root, bound in pairs]
        return truths

    def _passing(self, indicators: dict[int, int], op: str, bound: int) -> int:
        if op == "=":
            return indicators.get(bound, FALSE_ID)
        if op == "!=" and bound not in indicators:
            return TRUE_ID
        if op == "!=" and len(indicators) > 2:
            return self.diagrams.indicators([indicators[bound]])[indicators[bound]][FALSE_ID]
        values = self.constants.values
        passing = [t for leaf, t in indicators.items() if passes(values[leaf], op, values[bound])]
        if len(passing) == len(indicators):
            return TRUE_ID
        return (
            passing[0]
            if len(passing) == 1
            else self.diagrams.fold(disjunction, [FALSE_ID, *passing])
        )

    def fixed(self, values: Ids) -> Ids:
        return values

    def value(self, truths: Ids) -> Ids:
        return truths

    def count(self, truths: Ids, groups: Grouping, cap: int) -> Ids:
        diagrams, number = self.diagrams, self.constants.id
        as_number = cache(lambda truth: diagrams.relabel(truth, lambda leaf: int(leaf == TRUE_ID)))
        counts = np.full(groups.count, number(0), np.int32)
        for label, members in groups:
            part = truths[members]
            terms = [
                min(int((part == TRUE_ID).sum()), cap),
                *map(as_number, part[part < 0].tolist()),
            ]
            counts[label] = diagrams.relabel(diagrams.fold(_addition(cap), terms), number)
        return counts

    def only(self, truths: Ids, groups: Grouping, values: Ids) -> Ids:
        diagrams, named = self.diagrams, self.when(truths, values)
        objects = np.full(groups.count, NO_VALUE, np.int32)
        for label, members in groups:
            alone = diagrams.fold(_alone, named[members].tolist())
            objects[label] = diagrams.relabel(alone, lambda v: NO_VALUE if v == FALSE_ID else v)
        return objects

    def aggregate(self, truths: Ids, groups: Grouping, values: Ids, partials: Partials) -> Ids:
        diagrams, named = self.diagrams, self.when(truths, values)
        aggregates = np.full(groups.count, partials.value(NOTHING), np.int32)
        for label, members in groups:
            terms = [diagrams.relabel(value, partials.of) for value in named[members].tolist()]
            aggregates[label] = diagrams.relabel(diagrams.fold(partials.add, terms), partials.value)
        return aggregates

    def merge(self, operation: Operation, diagrams: Ids, groups: Grouping, neutral: int) -> Ids:
        """Folds each group, by an operation for which any leaf but `neutral` is absorbing."""
        members, labels = diagrams[groups.members], groups.filled.repeat(groups.sizes)
        merged = np.full(groups.count, neutral, np.int32)
        deciding = (members >= 0) & (members != neutral)
        merged[labels[deciding]] = members[deciding]
        if not self.diagrams.edges:
            return merged
        undecided = (members < 0) & (merged[labels] == neutral)
        members, labels = members[undecided], labels[undecided]
        merged[labels] = members
        shared = np.bincount(labels)[labels] > 1
        for label, part in Grouping(labels[shared], 0, members[shared]):
            merged[label] = self.diagrams.fold(operation, part.tolist())
        return merged

    def _pairs(self, operation: Operation, left: Ids, right: Ids, plain: Ids, hard: Ids) -> Ids:
        """Fills in the `hard` rows of `plain` by applying the operation to the diagrams."""
        apply, rows = self.diagrams.apply, hard.nonzero()[0]
        pairs = zip(left[rows].tolist(), right[rows].tolist(), strict=True)
        plain[rows] = [apply(operation, a, b) for a, b in pairs]
        return plain
