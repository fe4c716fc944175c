"""Data in parts, and the one way to work on it wherever the parts are."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import numpy as np
from attrs import evolve, frozen

from ruledsl.data.table import Column, Table
from ruledsl.syntax.diagnostics import Diagnostic

if TYPE_CHECKING:
    from numpy.typing import NDArray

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


def own(each: Each, index: int) -> tuple[Any, ...]:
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
        return (function(part, *args, *own(each, i)) for i, part in enumerate(self.parts))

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


@frozen(eq=False)
class Dataset:
    """A table in parts that share one coding."""

    header: Table
    """The columns and their values, with no rows."""
    counts: tuple[NDArray[np.int64], ...]
    """For each column, how many rows have each of its values."""
    sizes: tuple[int, ...]
    """The number of rows in each part."""
    parts: Partitions[Table]
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def rows(self) -> int:
        return sum(self.sizes)

    @classmethod
    def of(cls, table: Table) -> Dataset:
        counts = tuple(map(value_counts, table.columns))
        return cls(header_of(table), counts, (len(table),), InMemory([table]))


def header_of(table: Table) -> Table:
    columns = tuple(evolve(column, codes=column.codes[:0].copy()) for column in table.columns)
    return evolve(table, columns=columns)


def value_counts(column: Column) -> NDArray[np.int64]:
    return np.bincount(column.codes.astype(np.intp) + 1, minlength=len(column.values) + 1)[1:]
