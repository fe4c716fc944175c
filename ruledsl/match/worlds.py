"""A batch of closed-world states."""

from __future__ import annotations

from collections.abc import Mapping

from attrs import frozen

from ruledsl.match.relation import Relation


@frozen(eq=False)
class Worlds:
    """States numbered from 0, in which what is not stated is false or has no value.

    A yes/no name's relation holds its true atoms as (world, *arguments), and any other name's
    holds (world, *arguments, value). `objects` holds (world, object). A relation that is the same
    in every world may leave the world out. `past[0]` is one step ago, and a lag that reaches
    beyond `past` reads its last states.
    """

    count: int
    relations: Mapping[str, Relation]
    objects: Relation
    past: tuple[Worlds, ...] = ()

    def ago(self, lag: int) -> Worlds:
        return self.past[min(lag, len(self.past)) - 1] if lag and self.past else self
