"""Data in parts, and the one way to work on it wherever the parts are."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from attrs import frozen

if TYPE_CHECKING:
    pass

T = TypeVar("T")
R = TypeVar("R")

Each = Sequence[Any] | None
"""One more argument for each part, passed after those that all parts share."""


class Partitions(ABC, Generic[T]):
    """Functions, their arguments and their results may be pickled and sent to other machines."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map(self, function: Callable[..., R], *args: Any, each: Each = None) -> Iterator[R]:
        """`function(part, *args)` for each part, in order."""

    @abstractmethod
    def keep(self, function: Callable[..., R], *args: Any, each: Each = None) -> Partitions[R]:
        """The same, but the results stay where they are made, as parts for further work."""


def part_arguments(each: Each, index: int) -> tuple[Any, ...]:
    """The arguments that one part alone gets."""
    return () if each is None else (each[index],)


class Workers(Protocol):
    def __call__(self, parts: Iterable[T], /) -> Partitions[T]:
        """Takes the parts over."""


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
    """Parts that are made afresh for each use, such as stretches of a file."""

    makers: Partitions[Callable[[], T]]

    def __len__(self) -> int:
        return len(self.makers)

    def map(self, function: Callable[..., R], *args: Any, each: Each = None) -> Iterator[R]:
        return self.makers.map(_made, function, *args, each=each)

    def keep(self, function: Callable[..., R], *args: Any, each: Each = None) -> Partitions[R]:
        return self.makers.keep(_made, function, *args, each=each)


def _made(maker: Callable[[], Any], function: Callable[..., R], *args: Any) -> R:
    return function(maker(), *args)
