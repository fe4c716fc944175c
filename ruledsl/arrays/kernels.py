"""Just-in-time compilation with numba, for loops that also run as plain Python.

Loading numba takes a quarter of a second, so only a job that repays that asks for compiled code.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from types import FunctionType
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def numba_installed() -> bool:
    return find_spec("numba") is not None


def numba_loaded() -> bool:
    """Whether this process has already paid for loading numba."""
    return sys.modules.get("numba") is not None


def compiled(kernel: F) -> F:
    """The function compiled by numba, or the function itself if numba is not installed.

    It may call other functions of its module. Keep them in that file, since numba's cache notices
    changes to no other. It must not hash text, which needs more of numba than is loaded.
    """
    return cast(F, _compile(kernel)) if numba_installed() else kernel


@cache
def _compile(kernel: FunctionType) -> Any:
    import numba

    _register_callees(kernel)
    jit: Any = numba.njit
    dispatcher = jit(nogil=True)(kernel)
    if folder := _cache_folder():
        dispatcher._cache = _disk_cache(kernel, folder)  # as `cache=True` does with numba's own
    return dispatcher


def _disk_cache(kernel: FunctionType, folder: str) -> Any:
    """numba's cache, in which a damaged or unwritable entry counts as a miss."""
    import numba
    from numba.core.caching import FunctionCache, NullCache
    from numba.core.runtime.nrt import rtsys

    class TolerantCache(FunctionCache):
        def load_overload(self, sig: Any, target_context: Any) -> Any:
            # numba would first import all of its compiler and SciPy's LAPACK, which doubles the
            # time to start. Compiled loops need only its runtime.
            rtsys.initialize(target_context)
            try:
                return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]
            except Exception:  # unpickling can raise anything
                with suppress(OSError):
                    self.flush()  # type: ignore[no-untyped-call]
                return None

        def save_overload(self, sig: Any, data: Any) -> None:
            with suppress(Exception):
                super().save_overload(sig, data)  # type: ignore[no-untyped-call]

    # numba would cache beside the source. It reads this setting once, as it makes a cache.
    config: Any = numba.config
    before = config.CACHE_DIR
    config.CACHE_DIR = folder
    try:
        cache: Any = TolerantCache(kernel)  # type: ignore[no-untyped-call]
    except RuntimeError:  # it has found no place to write
        return NullCache()
    finally:
        config.CACHE_DIR = before
    return cache if cache.cache_path.startswith(folder) else NullCache()


def _register_callees(function: FunctionType) -> None:
    for name in function.__code__.co_names:
        callee = function.__globals__.get(name)
        if isinstance(callee, FunctionType) and callee is not function:
            _register(callee)


@cache
def _register(callee: FunctionType) -> None:
    import numba.extending

    register: Any = numba.extending.register_jitable
    register(callee)
    _register_callees(callee)


def _cache_folder() -> str | None:
    """A writable folder of the user's for compiled code, if there is one."""
    from platformdirs import user_cache_dir

    folder = os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir("ruledsl", appauthor=False)
    with suppress(OSError):
        os.makedirs(folder, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None
