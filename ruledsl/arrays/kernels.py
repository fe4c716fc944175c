"""Loops with one source, run by Python for small jobs and compiled by numba for large ones.

Loading numba takes half a second, so nothing imports it until a job repays that.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_unregistered: list[Callable[..., Any]] = []


def kernel(function: F) -> F:
    """Marks a function that compiled code may call.

    Keep it in its caller's file: numba's cache notices changes to that file alone.
    """
    _unregistered.append(function)
    return function


def sized(function: F, large: bool) -> F:
    """The kernel as it should run: compiled if the job is large."""
    return cast(F, _compiled(function)) if large else function


@cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    import numba.extending

    jit: Any = numba.njit
    register: Any = numba.extending.register_jitable
    while _unregistered:
        register(_unregistered.pop())
    try:
        return cast(Callable[..., Any], jit(cache=True, nogil=True)(function))
    except RuntimeError:  # a read-only install with no folder for the cache
        return cast(Callable[..., Any], jit(nogil=True)(function))
