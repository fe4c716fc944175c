"""The facts, grouped by name as relations for matching.

A fact is compound if it gives more than one value's probability, as alternatives and conjunctions
do.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple, cast

import numpy as np
from attrs import frozen

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ground.alternatives import (
    AllowedValues,
    Alternative,
    marginal,
    read_alternatives,
    total_implying,
)
from ruledsl.belief.ground.propositions import (
    Arguments,
)
from ruledsl.diagnostics import Diagnostic, RuleError, Span
from ruledsl.match.constants import TRUE_ID
from ruledsl.match.matcher import Matcher
from ruledsl.match.patterns import Worlds
from ruledsl.match.relation import DeferredRelation, Relation, concatenate
from ruledsl.program.model import FactTable
from ruledsl.syntax import printer
from ruledsl.syntax.constants import TRUE, Constant
from ruledsl.syntax.tree import TOLERANCE, Atom, Literal, Reading

COMPOUND = -1
"""Stands in place of a value where the fact is compound."""


class WrittenFact(NamedTuple):
    """A fact on one variable: `value` has `chance`. A yes/no variable's `value` is true."""

    arguments: Arguments
    value: int
    chance: float
    fact: int


@frozen(eq=False, repr=False, slots=False)
class FactColumns:
    """The sources of one name, as columns. The written ones come first, then those of tables."""

    arguments: Relation
    values: Ids
    chances: Floats
    written: Sequence[WrittenFact]

    @cached_property
    def all_true(self) -> bool:
        return bool((self.values == TRUE_ID).all() and (self.chances > 0).all())

    @cached_property
    def uncertain(self) -> Mask:
        return (self.chances > TOLERANCE) & (self.chances < 1 - TOLERANCE)


class FactBase:
    """A program's facts, grouped by name."""

    def __init__(self, matcher: Matcher) -> None:
        self.matcher, self.program, self.constants = matcher, matcher.program, matcher.constants
        self.written: dict[str, list[WrittenFact]] = defaultdict(list)
        self.tables: dict[str, list[FactTable]] = defaultdict(list)
        self.compound: dict[int, list[Alternative]] = {}
        """The alternatives of each compound fact, by its number."""
        self._stated: dict[str, FactColumns] = {}
        for table in self.program.tables:
            self.tables[table.name].append(table)
        signatures = self.program.signatures
        for number, fact in enumerate(self.program.facts):
            first = fact.alternatives[0]
            literal, chance = first.literals[0], first.probability
            value, yes_no = cast(Constant, literal.value), signatures[literal.atom.name].yes_no
            lone = len(fact.alternatives) == len(first.literals) == 1 and literal.op == "="
            if lone and yes_no:
                self._write(literal.atom, TRUE_ID, chance if value == TRUE else 1 - chance, number)
            elif lone and chance == 1:
                self._write(literal.atom, self.constants.id(value), 1.0, number)
            else:
                self.compound[number] = read_alternatives(fact, signatures)
                for atom in dict.fromkeys(one.atom for one in fact.literals):
                    self._write(atom, COMPOUND, 1.0, number)

    def _write(self, atom: Atom, value: int, chance: float, fact: int) -> None:
        self.written[atom.name].append(WrittenFact(cast(Arguments, atom.args), value, chance, fact))

    def stated(self, name: str) -> FactColumns:
        if name not in self._stated:
            self._stated[name] = self._read(name)
        return self._stated[name]

    def relation(self, name: str, rows: Iterable[Arguments], extra: int = 0) -> Relation:
        """Rows of a name's arguments, and of `extra` further constants."""
        rows, width = list(rows), self.program.signatures[name].arity + extra
        ids = self.constants.ids(constant for row in rows for constant in row)
        return Relation(tuple(ids.reshape(len(rows), width).T.copy()), len(rows))

    def _read(self, name: str) -> FactColumns:
        written, tables = self.written.get(name, []), self.tables.get(name, [])
        arguments = self.relation(name, (entry.arguments for entry in written))
        values = np.array([entry.value for entry in written], np.int32)
        chances = np.array([entry.chance for entry in written], float)
        if not tables:
            return FactColumns(arguments, values, chances, written)
        parts = [self.matcher.table(table) for table in tables]
        loaded = concatenate(parts)
        if all(table.probabilities is None for table in tables):
            loaded = loaded if len(tables) == 1 and tables[0].values else loaded.distinct()
            loaded_chances = np.broadcast_to(1.0, loaded.size)  # takes no memory
        else:
            first = group(loaded.columns)[0]
            columns = zip(tables, parts, strict=True)
            loaded_chances = joined(
                [
                    np.ones(p.size) if t.probabilities is None else t.probabilities
                    for t, p in columns
                ]
            )
            loaded, loaded_chances = loaded.take(first), loaded_chances[first]
        loaded_values: Ids = np.broadcast_to(np.int32(TRUE_ID), loaded.size)
        if tables[0].values:
            loaded, loaded_values = Relation(loaded.columns[:-1]), loaded.columns[-1]
        if not written:
            return FactColumns(loaded, loaded_values, loaded_chances, written)
        both = concatenate([arguments, loaded])
        return FactColumns(
            both, joined([values, loaded_values]), joined([chances, loaded_chances]), written
        )

    def table_of(self, atom: Atom) -> FactTable:
        """The first table that holds a loaded atom."""
        *earlier, last = self.tables[atom.name]
        row = self.relation(atom.name, [cast(Arguments, atom.args)]).columns
        return next((t for t in earlier if self.matcher.table(t).find(row)[0] >= 0), last)

    def shares(self, name: str, entry: WrittenFact) -> dict[AllowedValues, float]:
        """What a compound fact says of the entry's variable."""
        return marginal(self.compound[entry.fact], Atom(name, entry.arguments))

    def possible(self, name: str) -> Relation:
        """(*arguments, value) for each value to which a fact gives some probability."""
        stated = self.stated(name)
        simple = (stated.values != COMPOUND) & (stated.chances > 0)
        rows = Relation((*stated.arguments.columns, stated.values))
        parts = [rows if simple.all() else rows.take(simple)]
        if self.program.signatures[name].yes_no:
            false = Relation((*stated.arguments.columns, 1 - stated.values))
            parts.append(false.take((stated.values != COMPOUND) & (stated.chances < 1)))
        compound = (
            (*entry.arguments, allowed.only)
            for entry in stated.written
            if entry.value == COMPOUND
            for allowed in self.shares(name, entry)
            if allowed.only is not None
        )
        return concatenate([*parts, self.relation(name, compound, extra=1)])

    def uncertain_at(self, name: str) -> Span | None:
        """The location of an uncertain fact on the name, if there is one."""
        for entry in self.written.get(name, ()):
            compound = entry.value == COMPOUND
            chance = (
                max(self.shares(name, entry).values(), default=0.5) if compound else entry.chance
            )
            if TOLERANCE < chance < 1 - TOLERANCE:
                return self.program.facts[entry.fact].span
        tables = [t for t in self.tables.get(name, ()) if t.probabilities is not None]
        return tables[0].span if tables and self.stated(name).uncertain.any() else None

    def world(self) -> Worlds:
        """The state that definitions, expressions and types read, with its defined relations."""
        return self.matcher.derive(self.stated_world())

    def stated_world(self) -> Worlds:
        program = self.program
        places = [one for lines in program.strata for line in lines for one in line.reads]
        places += program.rule_readings
        self._require_certain(places)
        reads = program.types.union(one.atom.name for one in places) - program.defined.keys()
        relations = {name: self._holding(name) for name in sorted(reads)}
        objects = chain(program.objects, sorted(program.unnamed))  # many, and seldom ranged over
        return Worlds(1, relations, DeferredRelation(partial(self.constants.ids, objects)))

    def _holding(self, name: str) -> Relation:
        if not self.program.signatures[name].yes_no:
            return self.possible(name)
        stated = self.stated(name)
        if stated.all_true and not stated.uncertain.any():
            return stated.arguments
        sure = (stated.values == TRUE_ID) & (stated.chances >= 1 - TOLERANCE)
        for row, entry in enumerate(stated.written):
            if entry.value == COMPOUND:
                true = Literal(Atom(name, entry.arguments))
                sure[row] = total_implying(self.compound[entry.fact], [true]) >= 1 - TOLERANCE
        return stated.arguments.take(sure)

    def _require_certain(self, places: Sequence[Literal | Reading]) -> None:
        names = {one.atom.name for one in places}
        uncertain = {name: span for name in names if (span := self.uncertain_at(name))}
        faults = [
            Diagnostic(
                "uncertain-definition",
                f"this reads {printer.name(one.atom.name)}, which is uncertain",
                one.span,
                "definitions, expressions and _ read certain facts only; use a belief rule",
                related=((uncertain[one.atom.name], "the uncertain fact"),),
            )
            for one in places
            if one.atom.name in uncertain
        ]
        if faults:
            raise RuleError(*faults)
