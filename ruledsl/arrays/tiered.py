"""Tiered execution: loops are interpreted until they have cost about as much as loading numba."""

from collections.abc import Callable
from time import thread_time
from typing import Any, TypeVar

import numpy as np

from ruledsl.arrays.kernels import compiled, numba_loaded

T = TypeVar("T")

_LOADING_SECONDS = 0.15
_SECONDS_A_STEP = 2e-7  # of an interpreted inner loop


class TieredRunner:
    """Runs the kernels of one job. They take numbers, arrays and tuples, and only index them."""

    def __init__(self) -> None:
        self._spent = 0.0

    def __call__(self, steps: int, kernel: Callable[..., T], *arguments: Any) -> T:
        """The kernel's result. `steps` estimates how often its inner loop will run."""
        if numba_loaded() or self._spent + steps * _SECONDS_A_STEP > _LOADING_SECONDS:
            return compiled(kernel)(*arguments)
        start = thread_time()
        result = kernel(*map(_viewed, arguments))
        self._spent += thread_time() - start
        return result


def _viewed(argument: Any) -> Any:
    """Arrays as memory views, which Python indexes several times faster."""
    if isinstance(argument, tuple):
        return tuple(map(_viewed, argument))
    return argument.data if isinstance(argument, np.ndarray) else argument
