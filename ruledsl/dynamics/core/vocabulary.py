"""A program's constants, variables and actions as numbers, and the way back to text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from ruledsl.arrays.ragged import Grouping
from ruledsl.arrays.types import EMPTY, Ids
from ruledsl.dynamics.core.atoms import Atoms
from ruledsl.match.constants import FALSE_ID, TRUE_ID, Constants
from ruledsl.match.relation import Relation
from ruledsl.program.model import Program
from ruledsl.syntax.tree import Literal, Var

PRIVATE = "\N{OHM SIGN}"
"""Starts the engine's own names. Users' text is in NFC, where this sign is an omega."""

NO_VALUE = 2
"""The value of a variable that has none."""

Relations = dict[str, Relation]


class Vocabulary:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.constants = Constants()
        self.constants.id(PRIVATE)  # takes the number NO_VALUE
        self.atoms = Atoms(self.constants)
        self.actions = Atoms(self.constants)
        self.multi_valued = {name for name, s in program.signatures.items() if not s.yes_no}
        self._blanks: Ids = EMPTY

    @property
    def blanks(self) -> Ids:
        """Each atom's value in a state that does not speak of it."""
        if len(self._blanks) != len(self.atoms):
            by_kind = np.array([self._blank(name) for name in self.atoms.names], np.int32)
            self._blanks = by_kind[self.atoms.kinds]
        return self._blanks

    def _blank(self, name: str) -> int:
        if self.program.defined.get(name) == "count":
            return self.constants.id(0)
        return NO_VALUE if name in self.multi_valued else FALSE_ID

    def padded(self, values: Ids) -> Ids:
        """A row of values for each atom, with blanks for those that have been met since."""
        if len(values) == len(self.atoms):
            return values
        rest = self.blanks[len(values) :]
        return np.concatenate([values, np.broadcast_to(rest, (*values.shape[1:], len(rest))).T])

    def relations(self, atom: Ids, value: Ids, names: Iterable[str], *keys: Ids) -> Relations:
        """The matcher's relations for some names, from rows that give atoms values."""
        rows = (self.atoms.named(names)[atom]).nonzero()[0]
        relations = {}
        for kind, own in Grouping(self.atoms.kinds[atom[rows]], 0, rows):
            signature = self.program.signatures[name := self.atoms.names[kind]]
            columns = *(key[own] for key in keys), *self.atoms.arguments(atom[own], signature.arity)
            values = () if signature.yes_no else (value[own],)
            relations[name] = Relation((*columns, *values), len(own))
        return relations

    def rows(self, name: str, relation: Relation) -> tuple[Ids, Ids]:
        """The atoms and values of a relation that has no worlds."""
        signature = self.program.signatures[name]
        if not relation.size:
            return EMPTY, EMPTY
        atoms = self.atoms.of_name(name, relation.columns[: signature.arity], relation.size)
        return atoms, np.full_like(atoms, TRUE_ID) if signature.yes_no else relation.columns[-1]

    def of(self, literals: Sequence[Literal]) -> tuple[Ids, Ids]:
        """The atoms and values of ground literals."""
        values = (literal.value for literal in literals if not isinstance(literal.value, Var))
        return self.atoms.of([literal.atom for literal in literals]), self.constants.ids(values)

    def literal(self, atom: int, value: int) -> Literal:
        return Literal(self.atoms.atom(atom), "=", self.constants.values[value])

    def text(self, atom: int, value: int) -> str:
        if value == TRUE_ID:
            return self.atoms.text(atom)
        if value == NO_VALUE:
            return f"{self.atoms.text(atom)} has no value"
        return self.program.show(self.literal(atom, value))
