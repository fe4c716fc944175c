"""A state, and as much of its past as the rules can still read."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ruledsl.arrays.types import Ids


class History(NamedTuple):
    now: Ids
    past: tuple[Ids, ...] = ()
    """From one step ago. Before the first step, the past equals the first state."""

    @property
    def all(self) -> tuple[Ids, ...]:
        return self.now, *self.past

    def ago(self, lag: int) -> Ids:
        return self.past[min(lag, len(self.past)) - 1] if lag and self.past else self.now

    def then(self, state: Ids, depth: int) -> History:
        return History(state, self.all[:depth])

    def map(self, function: Callable[[Ids], Ids]) -> History:
        return History(function(self.now), tuple(map(function, self.past)))
