"""The propositions that an answer lists, as columns, in the order in which they are shown."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import Index, expand_ranges
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ground.rulebook import OPEN, YES_NO
from ruledsl.belief.ml.updating import Updated
from ruledsl.match.constants import TRUE_ID, Constants
from ruledsl.match.patterns import Worlds
from ruledsl.match.relation import Relation
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom, Var

METHODS = ("ml", "exact", "fact", "definition")
ML, EXACT, FACT, DEFINITION = range(4)


@frozen(eq=False)
class Section:
    """Propositions `name(arguments) = value`. Without a name, `variables` are plain atoms."""

    name: str | None
    arguments: tuple[Ids, ...]
    variables: Ids
    values: Ids
    lower: Floats
    upper: Floats
    conflict: Mask
    method: Ids

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Ids | slice) -> Section:
        columns: list[Ids] = [self.variables, self.values, self.lower, self.upper]
        columns += self.conflict, self.method
        return Section(
            self.name, tuple(c[rows] for c in self.arguments), *(c[rows] for c in columns)
        )

    @classmethod
    def alike(
        cls,
        name: str,
        arguments: Relation,
        values: Ids | int,
        ends: tuple[float, float],
        method: Ids | int,
    ) -> Section:
        """Propositions with one interval, of variables that are in no net."""
        cells = 0, values, *ends, False, method
        return cls(name, arguments.columns, *(np.broadcast_to(c, arguments.size) for c in cells))


def natural(value: Constant) -> tuple[bool, Constant]:
    """A sort key: numbers ascending, then texts."""
    return isinstance(value, str), value


def ranked(column: Ids, constants: Constants) -> Ids:
    """Each constant's place in the natural order of those in the column."""
    used = np.bincount(column).nonzero()[0].tolist()
    value = constants.values.__getitem__
    texts = [number for number in used if isinstance(value(number), str)]
    numbers = [number for number in used if not isinstance(value(number), str)]
    ranks = np.zeros(len(constants), np.int32)
    ranks[sorted(numbers, key=value) + sorted(texts, key=value)] = np.arange(len(used))
    return ranks[column]


def in_order(relation: Relation, constants: Constants) -> Ids:
    """The relation's rows, sorted for reading."""
    if relation.size < 2:
        return np.arange(relation.size)
    return Index([ranked(column, constants) for column in relation.columns]).order


def fitting(relation: Relation, patterns: Sequence[Atom], constants: Constants) -> Mask:
    """The rows that start with the arguments of one of the patterns."""
    wanted = np.zeros(relation.size, np.bool_)
    for pattern in patterns:
        fits = np.ones(relation.size, np.bool_)
        for term, column in zip(pattern.args, relation.columns, strict=False):
            if not isinstance(term, Var):
                fits &= column == constants.id(term)
        wanted |= fits
    return wanted


def is_ground(pattern: Atom) -> bool:
    return not any(isinstance(term, Var) for term in pattern.args)


def fits(arguments: Sequence[Constant], pattern: Atom) -> bool:
    pairs = zip(pattern.args, arguments, strict=True)
    return all(isinstance(term, Var) or term == argument for term, argument in pairs)


def sections(
    updated: Updated, wanted: Mask, named: Mask, exact: Mapping[int, Floats]
) -> Iterator[Section]:
    """The wanted variables' values. One that is wholly unknown is left out, unless `named`."""
    atoms, constants = updated.net.atoms, updated.net.constants
    plain = wanted[: len(atoms.keys)].nonzero()[0].tolist()
    plain.sort(key=lambda v: (atoms.keys[v][0], *map(natural, atoms.keys[v][1])))
    yield _values(updated, np.array(plain, np.intp), named, exact)
    for name, relation in atoms.relations.items():
        offset = atoms.offsets[name]
        if len(rows := wanted[offset : offset + relation.size].nonzero()[0]):
            rows = rows[in_order(relation.take(rows), constants)]
            section = _values(updated, rows + offset, named, exact)
            yield evolve(
                section, name=name, arguments=relation.take(section.variables - offset).columns
            )


def _values(updated: Updated, variables: Ids, named: Mask, exact: Mapping[int, Floats]) -> Section:
    net, cells = updated.net, updated.net.cells
    if (cells.domain[variables] == YES_NO).all():
        propositions, values = 2 * cells.first[variables], np.broadcast_to(TRUE_ID, len(variables))
    else:
        variables, values = _listed_values(updated, variables)
        propositions = cells.equalities(variables, values)
    lower, upper = updated.lower[propositions], 1 - updated.lower[propositions ^ 1]
    conflict = updated.state.conflict[propositions >> 1, 0]
    method = np.where(net.source[variables], np.int8(FACT), np.int8(ML))
    if exact:
        rows = np.isin(variables, list(exact)).nonzero()[0]
        shares = {v: dict(zip(net.values(v), exact[v].tolist(), strict=True)) for v in exact}
        pairs = zip(variables[rows].tolist(), values[rows].tolist(), strict=True)
        lower[rows] = upper[rows] = [shares[v][net.constants.values[value]] for v, value in pairs]
        conflict[rows], method[rows] = False, EXACT
    section = Section(None, (), variables, values, lower, upper, conflict, method)
    shown = named.copy()
    shown[variables[(lower > 0) | (upper < 1) | conflict]] = True
    return section if shown[variables].all() else section.take(shown[variables].nonzero()[0])


def _listed_values(updated: Updated, variables: Ids) -> tuple[Ids, Ids]:
    """Each variable with each value that is declared for it, concluded or stated."""
    net, cells = updated.net, updated.net.cells
    domain = cells.domain[variables]
    sizes = np.where(domain == YES_NO, 1, cells.domains.sizes[domain])
    closed, places = expand_ranges(cells.domains.starts[domain], sizes)
    opened, own = expand_ranges(cells.first[variables], cells.width[variables] * (domain == OPEN))
    concluded = np.zeros(len(cells), np.bool_)
    concluded[net.conclusion >> 1] = True
    listed = concluded[own] | (updated.lower[2 * own] > 0)
    listed |= net.source[cells.variable[own]] & ~(net.certain[cells.variable[own]] >= 0)
    listed &= cells.value[own] != cells.unnamed
    opened, values = opened[listed], cells.value[own[listed]]
    owners = joined([closed, opened])
    order = Index([owners, joined([places, ranked(values, net.constants)])]).order
    return variables[owners[order]], joined([cells.domains.items[places], values])[order]


def defined(
    program: Program, world: Worlds, constants: Constants, patterns: Sequence[Atom]
) -> Section:
    """The atoms of one defined name that fit the patterns and hold."""
    name = patterns[0].name
    relation = world.relations[name]
    relation = relation.take(fitting(relation, patterns, constants))
    relation = relation.take(in_order(relation, constants))
    if program.defined[name] == "exists":
        return Section.alike(name, relation, TRUE_ID, (1.0, 1.0), DEFINITION)
    arguments = Relation(relation.columns[:-1], relation.size)
    return Section.alike(name, arguments, relation.columns[-1], (1.0, 1.0), DEFINITION)


def unreached(program: Program, constants: Constants, atom: Atom) -> Section:
    """An atom that was asked for by name, but that no rule, fact or definition reaches."""
    signature, kind = program.signatures[atom.name], program.defined.get(atom.name)
    values = (0,) if kind == "count" else signature.values[: 1 if signature.yes_no else None]
    row = constants.ids(cast(tuple[Constant, ...], atom.args)).tolist()
    ends = {"count": (1.0, 1.0), "exists": (0.0, 0.0)}.get(kind or "", (0.0, 1.0))
    arguments = Relation.of([row] * len(values), len(row))
    return Section.alike(
        atom.name, arguments, constants.ids(values), ends, DEFINITION if kind else ML
    )
