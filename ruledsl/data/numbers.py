"""A column's dictionary of numbers, held in an array instead of as Python objects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import overload

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from ruledsl.syntax.constants import Constant

_AT_ONCE = 4096


@frozen(eq=False)
class NumberArray(Sequence[Constant]):
    """Floats that are read as constants: a whole one as an `int`."""

    array: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.array)

    @overload
    def __getitem__(self, index: int) -> Constant: ...
    @overload
    def __getitem__(self, index: slice) -> NumberArray: ...
    def __getitem__(self, index: int | slice) -> Constant | NumberArray:
        if isinstance(index, slice):
            return NumberArray(self.array[index])
        return _constant(self.array.item(index))

    def __iter__(self) -> Iterator[Constant]:
        blocks = (self.array[i : i + _AT_ONCE].tolist() for i in range(0, len(self), _AT_ONCE))
        return map(_constant, chain.from_iterable(blocks))


def _constant(number: float) -> Constant:
    return int(number) if number.is_integer() else number
