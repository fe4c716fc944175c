"""A column's dictionary of numbers, held in an array instead of as Python objects."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import overload

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from ruledsl.syntax.constants import WHOLE_FLOATS, Constant

_AT_ONCE = 4096
_GREATEST = sys.float_info.max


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
        blocks = (self.array[i : i + _AT_ONCE] for i in range(0, len(self), _AT_ONCE))
        return chain.from_iterable(map(_constants, blocks))

    def search(self, values: Sequence[Constant]) -> NDArray[np.intp]:
        """Each value's place among these numbers, which must be ascending, or -1."""
        if isinstance(values, NumberArray):
            numbers = values.array
        else:
            numbers = np.fromiter(map(_exact_float, values), np.float64, len(values))
        places = self.array.searchsorted(numbers)
        return np.where(self.array.take(places, mode="clip") == numbers, places, -1)


def _exact_float(value: Constant) -> float:
    """The value, or NaN if no float equals it."""
    exact = not isinstance(value, str) and abs(value) <= _GREATEST and float(value) == value
    return float(value) if exact else np.nan


def _constants(numbers: NDArray[np.float64]) -> list[Constant]:
    whole = numbers == np.rint(numbers)
    if (abs(numbers) >= WHOLE_FLOATS).any():
        return list(map(_constant, numbers.tolist()))
    constants = numbers.astype(np.int64 if whole.all() else object)
    constants[whole] = numbers[whole].astype(np.int64)
    boxed: list[Constant] = constants.tolist()
    return boxed


def _constant(number: float) -> Constant:
    return int(number) if number.is_integer() else number
