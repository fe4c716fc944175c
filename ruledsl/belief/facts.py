"""The facts, as relations for matching and as lower bounds on a net's propositions.

A variable that a fact speaks of is a source. A fact is compound if it gives more than one value's
probability, as alternatives and conjunctions do.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple, cast

import numpy as np
from attrs import field, frozen

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.propositions import (
    ALWAYS,
    OPS,
    Arguments,
    Indicators,
    LiteralColumns,
    Thresholds,
    VariableIndex,
)
from ruledsl.diagnostics import Diagnostic, RuleError, Span
from ruledsl.match.constants import TRUE_ID
from ruledsl.match.matcher import Matcher
from ruledsl.match.patterns import Worlds
from ruledsl.match.relation import DeferredRelation, Relation, concatenate
from ruledsl.program.model import FactTable, Signature
from ruledsl.syntax import printer
from ruledsl.syntax.constants import TRUE, Constant
from ruledsl.syntax.tree import TOLERANCE, Atom, Fact, Literal, Percept, Reading, passes


@frozen
class AllowedValues:
    """The values that an alternative leaves a variable: `only` one, or all but the `excluded`."""

    signature: Signature = field(eq=False)
    only: Constant | None
    excluded: frozenset[Constant] = frozenset()

    def implies(self, op: str, bound: Constant) -> bool:
        if self.only is not None:
            return passes(self.only, op, bound)
        if op == "!=" and bound in self.excluded:
            return True
        left = (value for value in self.signature.values if value not in self.excluded)
        return self.signature.closed and all(passes(value, op, bound) for value in left)

    def refutes(self, op: str, bound: Constant) -> bool:
        if self.only is not None:
            return not passes(self.only, op, bound)
        if op == "=" and bound in self.excluded:
            return True
        left = (value for value in self.signature.values if value not in self.excluded)
        return self.signature.closed and not any(passes(value, op, bound) for value in left)


Alternative = tuple[float, dict[Atom, AllowedValues]]


def read_alternatives(fact: Fact, signatures: Mapping[str, Signature]) -> list[Alternative]:
    """The fact's alternatives, and "none of these" if that narrows down the values."""
    found = []
    for percept in fact.alternatives:
        about = defaultdict(list)
        for literal in percept.literals:
            about[literal.atom].append((literal.op, cast(Constant, literal.value)))
        allowed = {atom: _allowed(signatures[atom.name], tests) for atom, tests in about.items()}
        found.append((percept.probability, {a: one for a, one in allowed.items() if one}))
    literals, rest = fact.literals, 1 - sum(probability for probability, _ in found)
    atom = literals[0].atom
    if rest > TOLERANCE and len(literals) == len(found) and all(a.atom == atom for a in literals):
        tests = [("!=" if one.op == "=" else "=", cast(Constant, one.value)) for one in literals]
        if others := _allowed(signatures[atom.name], tests):
            found.append((rest, {atom: others}))
    return found


def _allowed(signature: Signature, tests: Sequence[tuple[str, Constant]]) -> AllowedValues | None:
    named = {value for op, value in tests if op == "="}
    excluded = frozenset(value for op, value in tests if op == "!=")
    if not named and signature.closed and len(excluded) + 1 >= len(signature.values):
        named = set(signature.values) - excluded
    elif not named:
        return AllowedValues(signature, None, excluded)
    return (
        AllowedValues(signature, named.pop()) if len(named) == 1 and not named & excluded else None
    )


def marginal(choices: Iterable[Alternative], atom: Atom) -> dict[AllowedValues, float]:
    """The probability of each set of values that the alternatives allow one variable."""
    shares: dict[AllowedValues, float] = defaultdict(float)
    for probability, allowed in choices:
        if probability and atom in allowed:
            shares[allowed[atom]] += probability
    return shares


def total_implying(choices: Iterable[Alternative], conditions: Sequence[Literal]) -> float:
    """The total probability of the alternatives that imply all the conditions."""
    return sum(
        probability
        for probability, allowed in choices
        if all(
            c.atom in allowed and allowed[c.atom].implies(c.op, cast(Constant, c.value))
            for c in conditions
        )
    )


def total_refuting(choices: Iterable[Alternative], conditions: Sequence[Literal]) -> float:
    """The total probability of the alternatives that rule out one of the conditions."""
    return sum(
        probability
        for probability, allowed in choices
        if any(
            c.atom in allowed and allowed[c.atom].refutes(c.op, cast(Constant, c.value))
            for c in conditions
        )
    )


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
        ids = self.constants.ids(indicator for row in rows for indicator in row)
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
        held: Ids = np.broadcast_to(np.int32(TRUE_ID), loaded.size)
        if tables[0].values:
            loaded, held = Relation(loaded.columns[:-1]), loaded.columns[-1]
        if not written:
            return FactColumns(loaded, held, loaded_chances, written)
        both = concatenate([arguments, loaded])
        return FactColumns(both, joined([values, held]), joined([chances, loaded_chances]), written)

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


class Sources:
    """The sources of one net. `mask` marks them, and `lower` is by proposition."""

    def __init__(self, facts: FactBase, atoms: VariableIndex) -> None:
        self.facts, self.atoms = facts, atoms
        self.mask: Mask = np.zeros(len(atoms), np.bool_)
        self.mask[0] = True
        self.lower: Floats = np.empty(0)
        self._entries: dict[int, tuple[str, WrittenFact]] = {}
        for name, entries in facts.written.items():
            for row, entry in enumerate(entries):
                if name in atoms.offsets:
                    self._entries[atoms.offsets[name] + row] = name, entry
                else:
                    self._entries[atoms.plain[name, entry.arguments]] = name, entry
        self.mask[list(self._entries)] = True
        self._loaded = [name for name in facts.tables if name in atoms.offsets]
        for name in self._loaded:
            self.mask[self._rows(name)] = True
        simple = {v: entry for v, (_, entry) in self._entries.items() if entry.value != COMPOUND}
        self._simple = np.array(list(simple), np.int32)
        self._values = np.array([entry.value for entry in simple.values()], np.int32)
        self._chances = np.array([entry.chance for entry in simple.values()], float)
        for name in [name for name in self._loaded if facts.tables[name][0].values]:
            stated, first = facts.stated(name), len(facts.stated(name).written)
            rows = np.arange(first, stated.arguments.size, dtype=np.int32)
            self._simple = np.append(self._simple, rows + atoms.offsets[name])
            self._values = np.append(self._values, stated.values[first:])
            self._chances = np.append(self._chances, stated.chances[first:])
        self._compound = {
            variable: facts.shares(name, entry)
            for variable, (name, entry) in self._entries.items()
            if entry.value == COMPOUND
        }

    def _rows(self, name: str) -> slice:
        start = self.atoms.offsets[name]
        return slice(start, start + self.facts.stated(name).arguments.size)

    def mentions(self) -> Iterator[LiteralColumns]:
        """The values that the facts name."""
        yield LiteralColumns(self._simple, np.zeros(len(self._simple), np.int8), self._values)
        pairs = [
            (variable, value)
            for variable, shares in self._compound.items()
            for allowed in shares
            for value in (allowed.excluded if allowed.only is None else (allowed.only,))
        ]
        values = self.atoms.constants.ids(value for _, value in pairs)
        variables = np.array([variable for variable, _ in pairs], np.int32)
        yield LiteralColumns(variables, np.zeros(len(pairs), np.int8), values)

    def seed(self, indicators: Indicators, thresholds: Thresholds | None) -> None:
        """Fills in `lower`. The propositions can be numbered only after `mentions` is known."""
        self.lower = np.zeros(2 * len(indicators))
        self.lower[ALWAYS] = 1
        ends = self.lower.reshape(-1, 2)
        for name in (name for name in self._loaded if not self.facts.tables[name][0].values):
            chosen, stated = indicators.first[self._rows(name)], self.facts.stated(name)
            ends[chosen, 0], ends[chosen, 1] = stated.chances, 1 - stated.chances
        if len(self._simple):
            owners, chosen = indicators.of.gather(self._simple)
            holding = indicators.hold(chosen, self._values[owners, None])[:, 0]
            ends[chosen, 0] = np.where(holding, self._chances[owners], 1 - self._chances[owners])
            ends[chosen, 1] = 1 - ends[chosen, 0]
        if self._compound:
            self._seed_compound(indicators, thresholds)

    def _seed_compound(self, indicators: Indicators, thresholds: Thresholds | None) -> None:
        ends, constants = self.lower.reshape(-1, 2), self.atoms.constants
        variables = np.array(list(self._compound), np.int32)
        ends[indicators.of.gather(variables)[1]] = 0
        simple = [
            (variable, constants.id(allowed.only), share)
            for variable, shares in self._compound.items()
            for allowed, share in shares.items()
            if allowed.only is not None
        ]
        if simple:
            owners, values, shares = map(np.array, zip(*simple, strict=True))
            self.lower[indicators.equalities(owners, values)] = shares
            chosen = indicators.of.gather(variables[~indicators.binary[variables]])[1]
            total = np.bincount(owners, shares, len(self.mask))
            ends[chosen, 1] = total[indicators.variable[chosen]] - ends[chosen, 0]
        if thresholds:
            thresholds.add_up(self.lower[:, None], variables, indicators.first)
        for variable, compound in self._compound.items():
            for allowed in (allowed for allowed in compound if allowed.only is None):
                for indicator in indicators.of[variable].tolist():
                    if (value := indicators.value[indicator]) != indicators.unnamed:
                        test = OPS[indicators.op[indicator]], constants.values[value]
                        ends[indicator, 0] += compound[allowed] * allowed.implies(*test)
                        ends[indicator, 1] += compound[allowed] * allowed.refutes(*test)

    @cached_property
    def group(self) -> Ids:
        """A label that the variables of one uncertain fact share, and -1 for any other."""
        labels = np.full(len(self.mask), -1, np.int32)
        facts_count = len(self.facts.program.facts)
        for name in self._loaded:
            uncertain = self._rows(name).start + self.facts.stated(name).uncertain.nonzero()[0]
            labels[uncertain] = facts_count + uncertain
        for variable, (_, entry) in self._entries.items():
            if entry.value == COMPOUND or 0 < entry.chance < 1:
                labels[variable] = entry.fact
        return labels

    def fact(self, variable: int) -> Fact:
        """The fact on a source. For a loaded row, it is an equivalent written fact."""
        if variable in self._entries:
            return self.facts.program.facts[self._entries[variable][1].fact]
        atom = self.atoms.atom(variable)
        stated, row = self.facts.stated(atom.name), variable - self.atoms.offsets[atom.name]
        chance, span = float(stated.chances[row]), self.facts.table_of(atom).span
        literal = Literal(atom, "=", self.atoms.constants.values[stated.values[row]], span=span)
        literal, chance = (literal, chance) if chance else (literal.negated(), 1.0)
        return Fact((Percept(chance, (literal,), span=span),), span=span)

    def lower_of(self, variable: int, conditions: Sequence[Literal]) -> float:
        """The lower end of a conjunction on the variables of this source's fact."""
        return total_implying(self.alternatives(variable), conditions)

    def lower_ends(self, variable: int, conditions: Sequence[Literal]) -> tuple[float, float]:
        """`lower_of` the conjunction, and of its negation."""
        alternatives = self.alternatives(variable)
        return total_implying(alternatives, conditions), total_refuting(alternatives, conditions)

    def alternatives(self, variable: int) -> list[Alternative]:
        """Those of the fact on a source."""
        number = self._entries[variable][1].fact if variable in self._entries else None
        if number in self.facts.compound:
            return self.facts.compound[number]
        return read_alternatives(self.fact(variable), self.facts.program.signatures)
