"""The variables of a net, and their atoms."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from ruledsl.arrays.types import Ids
from ruledsl.belief.ground.ground_rules import Key
from ruledsl.match.constants import Constants
from ruledsl.match.relation import Relation
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom


class Atoms:
    """Variable 0 is a dummy. Then come the plain atoms, then the rows of each relation."""

    def __init__(
        self, plain: Mapping[Key, int], relations: Mapping[str, Relation], constants: Constants
    ) -> None:
        self.plain, self.relations, self.constants = plain, relations, constants
        self.keys: list[Key] = [("", ()), *plain]
        self.offsets: dict[str, int] = {}
        self._count = len(self.keys)
        for name, relation in relations.items():
            self.offsets[name] = self._count
            self._count += relation.size
        self._names, self._starts = list(self.offsets), list(self.offsets.values())

    def __len__(self) -> int:
        return self._count

    def name(self, variable: int) -> str:
        if variable < len(self.keys):
            return self.keys[variable][0]
        return self._names[bisect_right(self._starts, variable) - 1]

    def atom(self, variable: int) -> Atom:
        if variable < len(self.keys):
            return Atom(*self.keys[variable])
        name = self.name(variable)
        row, values = variable - self.offsets[name], self.constants.values
        return Atom(name, tuple(values[column[row]] for column in self.relations[name].columns))

    def find(self, atom: Atom) -> int:
        """The atom's variable, or -1 if no fact or rule reaches it."""
        arguments = cast(tuple[Constant, ...], atom.args)
        if atom.name not in self.relations:
            return self.plain.get((atom.name, arguments), -1)
        if not all(argument in self.constants for argument in arguments):
            return -1
        return int(self.variables(atom.name, list(self.constants.ids(arguments)[:, None]), 1)[0])

    def variables(self, name: str, arguments: Sequence[Ids], count: int) -> Ids:
        """`find`, for `count` atoms of a relational name."""
        relation, offset = self.relations[name], self.offsets[name]
        if not arguments:
            return np.full(count, offset if relation.size else -1, np.int32)
        rows = relation.find(arguments)
        return np.where(rows < 0, -1, rows + offset).astype(np.int32, copy=False)
