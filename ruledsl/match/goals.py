"""The goals of a conjunctive query. `key` names the relation that a goal reads."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from ruledsl.match.bindings import Slot

OBJECTS = "#objects"
WORLDS = "#worlds"


class Scan(NamedTuple):
    """The relation has this row."""

    key: Hashable
    slots: tuple[Slot, ...]


class Absent(NamedTuple):
    """The relation has no row that starts like this."""

    key: Hashable
    slots: tuple[Slot, ...]


class Lookup(NamedTuple):
    """`value` is the cell after `slots` in the relation's row, or `default` if there is none.

    For a relation with no such cell, `found` stands in for it.
    """

    key: Hashable
    slots: tuple[Slot, ...]
    value: str
    default: int
    found: int | None = None


class Test(NamedTuple):
    left: Slot
    op: str
    right: Slot


Goal = Scan | Absent | Lookup | Test


def names(goal: Goal) -> set[str]:
    """The columns that a goal reads or binds."""
    slots: tuple[Slot, ...] = (goal.left, goal.right) if isinstance(goal, Test) else goal.slots
    if isinstance(goal, Lookup):
        slots += (goal.value,)
    return {slot for slot in slots if isinstance(slot, str)}
