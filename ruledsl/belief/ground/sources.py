"""The variables that facts speak of, name by name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from attrs import frozen

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ground import facts
from ruledsl.diagnostics import Diagnostic, RuleError, Span
from ruledsl.match.constants import TRUE_ID
from ruledsl.match.matcher import Matcher
from ruledsl.match.patterns import Worlds
from ruledsl.match.relation import Relation, concatenate
from ruledsl.program.model import FactTable
from ruledsl.syntax import printer
from ruledsl.syntax.constants import TRUE, Constant
from ruledsl.syntax.tree import TOLERANCE, Atom, Literal

Arguments = tuple[Constant, ...]

VAGUE = -1
"""In place of a value: only the fact's alternatives can tell what it says."""


class Entry(NamedTuple):
    """A written fact on one variable: `value` has `chance`. That of a yes/no variable is true."""

    arguments: Arguments
    value: int
    chance: float
    fact: int


@frozen(eq=False, slots=False)
class Stated:
    """The sources of one name, as columns. The written ones come first, then those of tables."""

    arguments: Relation
    values: Ids
    chances: Floats
    written: Sequence[Entry]

    @cached_property
    def all_true(self) -> bool:
        return bool((self.values == TRUE_ID).all() and (self.chances > 0).all())

    @cached_property
    def doubtful(self) -> Mask:
        return (self.chances > TOLERANCE) & (self.chances < 1 - TOLERANCE)


class Evidence:
    """A program's facts, sorted by name and ready to be matched."""

    def __init__(self, matcher: Matcher) -> None:
        self.matcher, self.program, self.constants = matcher, matcher.program, matcher.constants
        self.written: dict[str, list[Entry]] = defaultdict(list)
        self.tables: dict[str, list[FactTable]] = defaultdict(list)
        self.vague: dict[int, list[facts.Alternative]] = {}
        """The alternatives of each fact that is more than one value's chance."""
        self._stated: dict[str, Stated] = {}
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
                self.vague[number] = facts.alternatives(fact, signatures)
                for atom in dict.fromkeys(one.atom for one in fact.literals):
                    self._write(atom, VAGUE, 1.0, number)

    def _write(self, atom: Atom, value: int, chance: float, fact: int) -> None:
        self.written[atom.name].append(Entry(cast(Arguments, atom.args), value, chance, fact))

    def stated(self, name: str) -> Stated:
        if name not in self._stated:
            self._stated[name] = self._read(name)
        return self._stated[name]

    def relation(self, name: str, rows: Iterable[Arguments], extra: int = 0) -> Relation:
        """Rows of a name's arguments, and of `extra` further constants."""
        rows, width = list(rows), self.program.signatures[name].arity + extra
        cells = self.constants.ids(cell for row in rows for cell in row)
        return Relation(tuple(cells.reshape(len(rows), width).T.copy()), len(rows))

    def _read(self, name: str) -> Stated:
        written, tables = self.written.get(name, []), self.tables.get(name, [])
        arguments = self.relation(name, (entry.arguments for entry in written))
        values = np.array([entry.value for entry in written], np.int32)
        chances = np.array([entry.chance for entry in written], float)
        if not tables:
            return Stated(arguments, values, chances, written)
        parts = [self.matcher.table(table) for table in tables]
        loaded = concatenate(parts)
        if all(table.probabilities is None for table in tables):
            loaded = loaded.distinct()
            own = np.broadcast_to(1.0, loaded.size)  # a million facts need no million ones
        else:
            first = group(loaded.columns)[0]
            columns = zip(tables, parts, strict=True)
            own = joined(
                [
                    np.ones(p.size) if t.probabilities is None else t.probabilities
                    for t, p in columns
                ]
            )
            loaded, own = loaded.take(first), own[first]
        trues = np.broadcast_to(np.int32(TRUE_ID), loaded.size)
        if not written:
            return Stated(loaded, trues, own, written)
        both = concatenate([arguments, loaded])
        return Stated(both, joined([values, trues]), joined([chances, own]), written)

    def table_of(self, atom: Atom) -> FactTable:
        """The first table that holds a loaded atom."""
        *earlier, last = self.tables[atom.name]
        row = self.relation(atom.name, [cast(Arguments, atom.args)]).columns
        return next((t for t in earlier if self.matcher.table(t).find(row)[0] >= 0), last)

    def shares(self, name: str, entry: Entry) -> dict[facts.Allowed, float]:
        """What a vague fact says of the entry's variable."""
        return facts.marginal(self.vague[entry.fact], Atom(name, entry.arguments))

    def possible(self, name: str) -> Relation:
        """(*arguments, value) for each value to which a fact gives some probability."""
        stated = self.stated(name)
        sharp = (stated.values != VAGUE) & (stated.chances > 0)
        parts = [Relation((*stated.arguments.columns, stated.values)).take(sharp)]
        if self.program.signatures[name].yes_no:
            false = Relation((*stated.arguments.columns, 1 - stated.values))
            parts.append(false.take((stated.values != VAGUE) & (stated.chances < 1)))
        vague = (
            (*entry.arguments, allowed.only)
            for entry in stated.written
            if entry.value == VAGUE
            for allowed in self.shares(name, entry)
            if allowed.only is not None
        )
        return concatenate([*parts, self.relation(name, vague, extra=1)])

    def doubt(self, name: str) -> Span | None:
        """Where an uncertain fact on the name stands, if there is one."""
        for entry in self.written.get(name, ()):
            vague = entry.value == VAGUE
            chance = max(self.shares(name, entry).values(), default=0.5) if vague else entry.chance
            if TOLERANCE < chance < 1 - TOLERANCE:
                return self.program.facts[entry.fact].span
        tables = [t for t in self.tables.get(name, ()) if t.probabilities is not None]
        return tables[0].span if tables and self.stated(name).doubtful.any() else None

    def world(self) -> Worlds:
        """The one state that definitions read, with their relations."""
        return self.matcher.derive(self.stated_world())

    def stated_world(self) -> Worlds:
        program = self.program
        reads = self.matcher.reads(program.defined) - program.defined.keys()
        self._refuse_doubts(reads)
        relations = {name: self._holding(name) for name in sorted(reads)}
        objects = self.constants.ids((*program.objects, *sorted(program.unnamed)))
        return Worlds(1, relations, Relation((objects,)))

    def _holding(self, name: str) -> Relation:
        if not self.program.signatures[name].yes_no:
            return self.possible(name)
        if self.stated(name).all_true:
            return self.stated(name).arguments
        *arguments, values = self.possible(name).columns
        return Relation(tuple(arguments), len(values)).take(values == TRUE_ID)

    def _refuse_doubts(self, names: Collection[str]) -> None:
        doubts = {name: span for name in names if (span := self.doubt(name))}
        faults = [
            Diagnostic(
                "uncertain-definition",
                f"a definition reads {printer.name(condition.atom.name)}, which is uncertain",
                condition.span,
                "definitions read certain facts only; write a belief rule instead",
                related=((doubts[condition.atom.name], "the uncertain fact"),),
            )
            for stratum in self.program.strata
            for line in stratum
            for condition in line.conditions
            if isinstance(condition, Literal) and condition.atom.name in doubts
        ]
        if faults:
            raise RuleError(*faults)
