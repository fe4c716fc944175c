"""Runs the work on a table's parts on a Dask cluster."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from attrs import frozen
from distributed import Client, KilledWorker

from ruledsl.data.partitions import Each, Partitions, Workers, part_arguments
from ruledsl.diagnostics import Diagnostic, RuleError

T = TypeVar("T")
R = TypeVar("R")

TIMEOUT = 10
"""Seconds to wait for the scheduler, and for its first worker."""


@contextmanager
def connect(address: str) -> Iterator[Workers]:
    """The workers of the scheduler at `address`, for the `workers` of `learn` and `infer`."""
    untyped: Any = Client
    try:
        client = untyped(address, timeout=TIMEOUT, set_as_default=False)
    except (OSError, ValueError):
        hint = "start one with `dask scheduler`; its address looks like tcp://10.0.0.1:8786"
        raise _fault(f"no Dask scheduler answers at {address}", hint) from None
    with client:
        yield on(client)


def on(client: Any) -> Workers:
    """The workers of a `distributed.Client`."""

    def spread(parts: Iterable[T]) -> Partitions[T]:
        return OnCluster(client, [_stored(client, part) for part in parts])

    try:
        client.wait_for_workers(1, timeout=TIMEOUT)
    except TimeoutError:
        raise _fault("the Dask scheduler has no workers", "start some with `dask worker`") from None
    return spread


@frozen(eq=False)
class OnCluster(Partitions[T]):
    """Every part is a task's result, so Dask makes it again if its worker dies."""

    client: Any
    futures: Sequence[Any]

    def __len__(self) -> int:
        return len(self.futures)

    def map(self, function: Callable[..., R], *args: Any, each: Each = None) -> Iterator[R]:
        # Back-pressure: a slow reader must not fill the workers' memory with results.
        ahead = 4 * max(1, sum(self.client.nthreads().values()))
        running: deque[Any] = deque()
        for future in self._submitted(function, args, each):
            running.append(future)
            if len(running) > ahead:
                yield _result(running.popleft())
        while running:
            yield _result(running.popleft())

    def keep(self, function: Callable[..., R], *args: Any, each: Each = None) -> Partitions[R]:
        return OnCluster(self.client, list(self._submitted(function, args, each)))

    def _submitted(
        self, function: Callable[..., Any], args: tuple[Any, ...], each: Each
    ) -> Iterator[Any]:
        job = _stored(self.client, (function, args))
        for index, part in enumerate(self.futures):
            yield self.client.submit(
                partial(_run, part_arguments(each, index)), job, part, pure=False
            )


def _stored(client: Any, value: object) -> Any:
    """A future of a value. Unlike a scattered value, it is restored if its worker dies."""
    return client.submit(partial(_identity, value), pure=False)


def _identity(value: T) -> T:
    return value


def _run(more: tuple[Any, ...], job: tuple[Callable[..., R], tuple[Any, ...]], part: object) -> R:
    function, args = job
    return function(part, *args, *more)


def _result(future: Any) -> Any:
    try:
        return future.result()
    except KilledWorker:
        hint = "give the workers more memory, or fewer threads"
        raise _fault("several Dask workers died on one part of the table", hint) from None
    except CancelledError:
        raise _fault("the Dask scheduler went away", "start it and run this again") from None
    except ImportError as error:
        hint = "install the same version of ruledsl on every worker"
        raise _fault(f"a Dask worker cannot import {error.name}", hint) from None


def _fault(message: str, hint: str) -> RuleError:
    return RuleError(Diagnostic("scheduler", message, hint=hint))
