"""Which of a table's rows can share one ground net. As a rule, all of them can."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from math import prod

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import Index, distinct, group
from ruledsl.arrays.ragged import Ragged
from ruledsl.arrays.types import Ids
from ruledsl.belief.ground.building import ground
from ruledsl.belief.ground.net import Net
from ruledsl.belief.tables.columns import Uses, derived
from ruledsl.data.table import UNKNOWN, Column
from ruledsl.program.build import with_facts
from ruledsl.program.model import Program
from ruledsl.syntax.tree import Atom, Fact, Literal, Percept

Cells = Mapping[Atom, Column]

_PAIRINGS = 500_000  # rows times the combinations of values that their logical variables may bind


def alike(codes: Iterable[Ids], count: int) -> tuple[Ids, Ids]:
    """The first of each set of rows with the same codes, and each row's set."""
    return group([own.astype(np.int32) + 1 for own in codes] or [np.zeros(count, np.int32)])


def lifted(
    program: Program, cells: Cells, count: int, queried: Iterable[Atom], uses: Uses
) -> tuple[Program, Cells]:
    """Defined names without arguments become columns, and unused definitions are dropped."""
    if not program.defined:
        return program, cells
    read = {name for own in program.concluded for name in uses.reads.get(own, ())}
    read = (read | {atom.name for atom in queried}) & program.defined.keys()
    flat = sorted(name for name in read if not program.signatures[name].arity)
    cells = {**cells, **derived(program, cells, count, flat)}
    kept = uses.behind(read.difference(flat)).difference(flat)
    strata = (tuple(line for line in lines if line.head.name in kept) for lines in program.strata)
    defined = {name: kind for name, kind in program.defined.items() if name in kept}
    return evolve(program, strata=tuple(filter(None, strata)), defined=defined), cells


def nets(
    program: Program, cells: Cells, count: int, uses: Uses
) -> Iterator[tuple[Ids, Net, dict[int, Ids]]]:
    """Rows, their net, and for each of its inputs the rows' indexes into `net.values`, or -1."""
    # A definition changes with the values that it reads; an uncertain fact, once a cell is known.
    read = uses.behind(program.defined) - program.defined.keys()
    doubtful = {one.atom for fact in program.facts if not _sharp(fact) for one in fact.literals}
    stated = {
        atom: column for atom, column in cells.items() if atom.name in read or atom in doubtful
    }
    codes = (c.codes if a.name in read else c.codes != UNKNOWN for a, c in stated.items())
    first, labels = alike(codes, count)
    members = Ragged.of(labels, len(first))
    inputs = {atom: column for atom, column in cells.items() if atom.name not in read}
    bound = [c.codes.astype(np.int32) + 1 for a, c in inputs.items() if a.name in uses.bound]
    for label, row in enumerate(first.tolist()):
        known = ((atom, column) for atom, column in stated.items() if column.codes[row] != UNKNOWN)
        literals = [Literal(atom, "=", column.values[column.codes[row]]) for atom, column in known]
        facts = [Fact((Percept(1.0, (literal,)),)) for literal in literals]
        own = with_facts(program, facts) if facts else program
        for rows in _narrowed(members[label], bound):
            yield rows, *_net(own, {a: evolve(c, codes=c.codes[rows]) for a, c in inputs.items()})


def _sharp(fact: Fact) -> bool:
    first = fact.alternatives[0]
    return len(fact.literals) == 1 and first.probability == 1 and first.literals[0].op == "="


def _narrowed(rows: Ids, bound: list[Ids]) -> Iterator[Ids]:
    """The rows in groups with few values in the columns that logical variables bind."""
    pending = [rows[Index([codes[rows] for codes in bound]).order] if bound else rows]
    while pending:
        rows = pending.pop()
        pairings = prod(sorted(len(distinct(codes[rows])) for codes in bound)[-2:])
        if pairings > 100 and pairings * len(rows) > _PAIRINGS:
            pending += np.array_split(rows, 2)
        else:
            yield rows


def _net(program: Program, cells: Cells) -> tuple[Net, dict[int, Ids]]:
    used = {
        atom: {code: column.values[code] for code in codes.tolist()}
        for atom, column in cells.items()
        if len(codes := np.bincount(column.codes.astype(np.intp) + 1)[1:].nonzero()[0])
    }
    net = ground(program, {atom: values.values() for atom, values in used.items()})
    known = {}
    for atom, values in used.items():
        variable = net.atoms.find(atom)
        place = {value: code for code, value in enumerate(net.values(variable))}
        places = np.full(len(cells[atom].values) + 1, UNKNOWN, np.int32)
        places[list(values)] = [place.get(value, UNKNOWN) for value in values.values()]
        known[variable] = places[cells[atom].codes]
    return net, known
