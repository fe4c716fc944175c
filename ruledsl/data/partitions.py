"""Partitioned data: a map over parts that may be in memory, on disk or on a cluster."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, Protocol, TypeVar

from attrs import frozen

T = TypeVar("T")
R = TypeVar("R")


class _Indexed(Protocol):
    def __getitem__(self, index: int, /) -> Any: ...


Each = _Indexed | None
"""One more argument for each part, passed after those that all parts share."""


class Partitions(ABC, Generic[T]):
    """A sequence of parts. Functions, arguments and results may be pickled and sent away."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map(self, function: Callable[..., R], *args: Any, each: Each = None) -> Iterator[R]:
        """`function(part, *args)` for each part, in order."""

    @abstractmethod
    def keep(self, function: Callable[..., R], *args: Any, each: Each = None) -> Partitions[R]:
        """Like `map`, but the results stay where they are computed, as new partitions."""


def part_arguments(each: Each, index: int) -> tuple[Any, ...]:
    """The extra arguments of one part."""
    return () if each is None else (each[index],)


class Workers(Protocol):
    def __call__(self, parts: Iterable[T], /) -> Partitions[T]:
        """Distributes the parts to the workers."""


@frozen(eq=False)
class InMemory(Partitions[T]):
    parts: Sequence[T]

    def __len__(self) -> int:
        return len(self.parts)

    def map(self, function: Callable[..., R], *args: Any, each: Each = None) -> Iterator[R]:
        return (
            function(part, *args, *part_arguments(each, i)) for i, part in enumerate(self.parts)
        )

    def keep(self, function: Callable[..., R], *args: Any, each: Each = None) -> Partitions[R]:
        return InMemory(list(self.map(function, *args, each=each)))


@frozen(eq=False)
class OnDemand(Partitions[T]):
    """Lazy parts, which are loaded again for each use, such as byte ranges of a file."""

    loaders: Partitions[Callable[[], T]]

    def __len__(self) -> int:
        return len(self.loaders)

    def map(self, function: Callable[..., R], *args: Any, each: Each = None) -> Iterator[R]:
        return self.loaders.map(_load_and_apply, function, *args, each=each)

    def keep(self, function: Callable[..., R], *args: Any, each: Each = None) -> Partitions[R]:
        return self.loaders.keep(_load_and_apply, function, *args, each=each)


def _load_and_apply(loader: Callable[[], Any], function: Callable[..., R], *args: Any) -> R:
    return function(loader(), *args)
