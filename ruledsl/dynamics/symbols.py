"""The symbol table: a program's constants, atoms and actions, interned as integers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from ruledsl.arrays.keys import distinct
from ruledsl.arrays.ragged import Grouping
from ruledsl.arrays.types import EMPTY, Ids
from ruledsl.match.constants import FALSE_ID, TRUE_ID, Constants
from ruledsl.match.relation import Relation
from ruledsl.program.model import Program
from ruledsl.syntax import printer
from ruledsl.syntax.tree import TOTALS, Atom, Literal, Var

_ROOT = -1

_name, _term = lru_cache(2**12)(printer.name), lru_cache(2**16)(printer.term)


class AtomTrie:
    """Interns ground atoms, whole columns at a time, in a trie: `On(a, b)` is `On(a)`, then `b`.

    Steps keep meeting new atoms, so numbers are given out incrementally. Belief rules need none of
    this, since they number the rows of finished relations.
    """

    def __init__(self, constants: Constants) -> None:
        self.constants = constants
        self.names: list[str] = []
        self.kinds: Ids = EMPTY
        """Each atom's place in `names`."""
        self.firsts: Ids = EMPTY
        """Each atom's first argument, or -1."""
        self._kinds: dict[str, int] = {}
        self._parents: Ids = EMPTY
        self._lasts: Ids = EMPTY
        self._keys: Ids = np.array([np.iinfo(np.int64).max])
        self._numbers: Ids = np.zeros(1, np.int32)

    def __len__(self) -> int:
        return len(self.kinds)

    def kind(self, name: str) -> int:
        """The name's place in `names`, to which it is added if it is new."""
        kind = self._kinds.setdefault(name, len(self.names))
        if kind == len(self.names):
            self.names.append(name)
        return kind

    def named(self, names: Iterable[str]) -> Ids:
        """A mask of the atoms that have one of the names."""
        kinds = [self._kinds[name] for name in names if name in self._kinds]
        wanted = np.zeros(len(self.names), np.bool_)
        wanted[kinds] = True
        return wanted[self.kinds]

    def number(self, kinds: Ids, arguments: Iterable[Ids]) -> Ids:
        """The atoms with these names and columns of arguments. Short rows are padded with -1."""
        atoms = self._children(np.full(len(kinds), _ROOT), kinds)
        for column in arguments:
            longer = (column >= 0).nonzero()[0]
            atoms[longer] = self._children(atoms[longer], column[longer])
        return atoms

    def of_name(self, name: str, arguments: Sequence[Ids], size: int) -> Ids:
        return self.number(np.full(size, self.kind(name)), arguments)

    def of(self, atoms: Sequence[Atom]) -> Ids:
        width = max((len(atom.args) for atom in atoms), default=0)
        number = self.constants.id
        rows = [
            [number(t) for t in atom.args if not isinstance(t, Var)]
            + [-1] * (width - len(atom.args))
            for atom in atoms
        ]
        kinds = np.array([self.kind(atom.name) for atom in atoms], np.int32)
        return self.number(kinds, np.array(rows, np.int32).reshape(len(atoms), width).T)

    def arguments(self, atoms: Ids, arity: int) -> tuple[Ids, ...]:
        """The columns of arguments of atoms that all have this arity."""
        columns = []
        for _ in range(arity):
            columns.append(self._lasts[atoms])
            atoms = self._parents[atoms]
        return tuple(columns[::-1])

    def atom(self, number: int) -> Atom:
        arguments = map(self.constants.values.__getitem__, self._path(number))
        return Atom(self.names[self.kinds.item(number)], tuple(arguments))

    def text(self, number: int) -> str:
        name, path = _name(self.names[self.kinds.item(number)]), self._path(number)
        values = self.constants.values
        return f"{name}({', '.join([_term(values[k]) for k in path])})" if path else name

    def _path(self, number: int) -> list[int]:
        arguments = []
        while (parent := self._parents.item(number)) != _ROOT:
            arguments.append(self._lasts.item(number))
            number = parent
        return arguments[::-1]

    def _children(self, parents: Ids, lasts: Ids) -> Ids:
        keys = parents.astype(np.int64) << 32 | lasts
        places = self._keys.searchsorted(keys)
        unknown = self._keys[places] != keys
        if unknown.any():
            self._add(distinct(keys[unknown]))
            places = self._keys.searchsorted(keys)
        numbers: Ids = self._numbers[places]
        return numbers

    def _add(self, keys: Ids) -> None:
        places = self._keys.searchsorted(keys)
        self._keys = np.insert(self._keys, places, keys)
        self._numbers = np.insert(self._numbers, places, len(self) + np.arange(len(keys)))
        parents, lasts = (keys >> 32).astype(np.int32), keys.astype(np.int32)
        if parents[0] == _ROOT:
            kinds, firsts = lasts, np.full_like(lasts, -1)
        else:
            kinds, firsts = self.kinds[parents], self.firsts[parents]
            firsts = np.where(firsts < 0, lasts, firsts)
        self.kinds = np.concatenate((self.kinds, kinds))
        self.firsts = np.concatenate((self.firsts, firsts))
        self._parents = np.concatenate((self._parents, parents))
        self._lasts = np.concatenate((self._lasts, lasts))


PRIVATE = "\N{OHM SIGN}"
"""The prefix of internal names. No user's name has it: NFC turns this sign into an omega."""

NO_VALUE = 2
"""The value of a variable that has none."""

Relations = dict[str, Relation]


class Symbols:
    """Converts between literals, the matcher's relations, and arrays of atoms and values."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.constants = Constants()
        self.constants.id(PRIVATE)  # takes the number NO_VALUE
        self.atoms = AtomTrie(self.constants)
        self.actions = AtomTrie(self.constants)
        self.multi_valued = {name for name, s in program.signatures.items() if not s.yes_no}
        self._defaults: Ids = EMPTY

    def take_names(self, other: Symbols) -> None:
        """Interns another table's constants and names. An empty table gives the same numbers."""
        self.constants.ids(other.constants.values)
        for trie, names in (self.atoms, other.atoms.names), (self.actions, other.actions.names):
            for name in names:
                trie.kind(name)

    @property
    def defaults(self) -> Ids:
        """Each atom's default, by the closed-world assumption: false, 0 or no value."""
        if len(self._defaults) != len(self.atoms):
            by_kind = np.array([self._default(name) for name in self.atoms.names], np.int32)
            self._defaults = by_kind[self.atoms.kinds]
        return self._defaults

    def _default(self, name: str) -> int:
        if self.program.defined.get(name) in TOTALS:
            return self.constants.id(0)
        return NO_VALUE if name in self.multi_valued else FALSE_ID

    def padded(self, values: Ids) -> Ids:
        """A state, extended with the defaults of the atoms that were interned after it was made."""
        if len(values) == len(self.atoms):
            return values
        rest = self.defaults[len(values) :]
        return np.concatenate([values, np.broadcast_to(rest, (*values.shape[1:], len(rest))).T])

    def relations(self, atom: Ids, value: Ids, names: Iterable[str], *keys: Ids) -> Relations:
        """The matcher's relations for `names`, from rows of atoms and values. `keys` lead them."""
        rows = (self.atoms.named(names)[atom]).nonzero()[0]
        relations = {}
        for kind, members in Grouping(self.atoms.kinds[atom[rows]], 0, rows):
            signature = self.program.signatures[name := self.atoms.names[kind]]
            columns = (
                *(key[members] for key in keys),
                *self.atoms.arguments(atom[members], signature.arity),
            )
            values = () if signature.yes_no else (value[members],)
            relations[name] = Relation((*columns, *values), len(members))
        return relations

    def rows(self, name: str, relation: Relation) -> tuple[Ids, Ids]:
        """The atoms and values of a relation that has no world column."""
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
