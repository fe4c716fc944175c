"""Arrays of values and truths. A row may stand for many worlds, or for a whole distribution."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from ruledsl.arrays.ragged import Grouping
from ruledsl.arrays.types import Ids, Mask
from ruledsl.dynamics.core.vocabulary import NO_VALUE
from ruledsl.match.constants import FALSE_ID, TRUE_ID, Constants

_WORD = 64


class Logic(Protocol):
    """What the step is written in. `Batch` runs it over worlds, and `Symbolic` exactly."""

    def always(self, count: int) -> Ids: ...

    def both(self, left: Ids, right: Ids) -> Ids: ...

    def negate(self, truths: Ids) -> Ids: ...

    def some(self, truths: Ids, groups: Grouping) -> Ids: ...

    def every(self, truths: Ids, groups: Grouping) -> Ids: ...

    def test(self, values: Ids, op: str, bounds: Ids) -> Ids: ...

    def fixed(self, values: Ids) -> Ids:
        """Constants, as rows of values."""

    def value(self, truths: Ids) -> Ids:
        """Truths, as the values of yes/no variables."""

    def count(self, truths: Ids, groups: Grouping, cap: int) -> Ids:
        """How many of each group hold, as values. Counts past `cap` may be given as `cap`."""

    def only(self, truths: Ids, groups: Grouping, values: Ids) -> Ids:
        """The value of each group's one member that holds, if there is just one."""

    def choose(self, truths: Ids, then: Ids, otherwise: Ids) -> Ids: ...


class Batch:
    """Values have a column for each world. Truths have a bit, packed if there are many worlds."""

    def __init__(self, worlds: int, constants: Constants) -> None:
        self.worlds, self.constants = worlds, constants
        self._packed = worlds > 2
        self._all = self.pack(np.ones((1, worlds), np.bool_))

    def pack(self, mask: Mask) -> Ids:
        if not self._packed:
            return mask
        packed = np.zeros((len(mask), -(-self.worlds // _WORD) * 8), np.uint8)
        packed[:, : -(-self.worlds // 8)] = np.packbits(mask, axis=1)
        return packed.view(np.uint64)

    def unpack(self, truths: Ids) -> Mask:
        if not self._packed:
            return truths
        return np.unpackbits(truths.view(np.uint8), axis=1, count=self.worlds).view(np.bool_)

    def where(self, truths: Ids) -> tuple[Ids, Ids]:
        """The row and the world of everything that holds, in the order of the rows."""
        return np.divmod(self.unpack(truths).ravel().nonzero()[0], self.worlds)

    def at(self, truths: Ids, rows: Ids, worlds: Ids) -> Mask:
        if not self._packed:
            return truths[rows, worlds]
        held: Mask = truths.view(np.uint8)[rows, worlds >> 3] & (128 >> (worlds & 7)) != 0
        return held

    def always(self, count: int) -> Ids:
        return self._all.repeat(count, axis=0)

    def both(self, left: Ids, right: Ids) -> Ids:
        return left & right

    def negate(self, truths: Ids) -> Ids:
        return ~truths

    def some(self, truths: Ids, groups: Grouping) -> Ids:
        nothing = np.zeros((groups.count, truths.shape[1]), truths.dtype)
        return _fold(np.bitwise_or, truths, groups, nothing)

    def every(self, truths: Ids, groups: Grouping) -> Ids:
        return _fold(np.bitwise_and, truths, groups, self.always(groups.count))

    def test(self, values: Ids, op: str, bounds: Ids) -> Ids:
        return self.pack(self.constants.test(values, op, bounds[:, None]))

    def fixed(self, values: Ids) -> Ids:
        return values[:, None].repeat(self.worlds, axis=1)

    def value(self, truths: Ids) -> Ids:
        return np.where(self.unpack(truths), np.int32(TRUE_ID), np.int32(FALSE_ID))

    def count(self, truths: Ids, groups: Grouping, cap: int) -> Ids:
        counts = self._sum(self.unpack(truths), groups)
        return self.constants.ids(range(counts.max(initial=0) + 1))[counts]

    def only(self, truths: Ids, groups: Grouping, values: Ids) -> Ids:
        held = self.unpack(truths)
        alone = self._sum(held, groups) == 1
        return np.where(alone, self._sum(held * values[:, None], groups), NO_VALUE)

    def choose(self, truths: Ids, then: Ids, otherwise: Ids) -> Ids:
        return np.where(self.unpack(truths), then, otherwise)

    def _sum(self, rows: Ids, groups: Grouping) -> Ids:
        return _fold(np.add, rows, groups, np.zeros((groups.count, self.worlds), np.int32))


def _fold(operation: np.ufunc, rows: Ids, groups: Grouping, result: Ids) -> Ids:
    if len(groups.members):
        members = rows.take(groups.members, axis=0)
        result[groups.filled] = operation.reduceat(members, groups.starts, dtype=result.dtype)
    return result
