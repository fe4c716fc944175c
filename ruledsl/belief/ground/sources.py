"""The sources of a net: the variables that facts speak of, and their lower ends."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ground.alternatives import (
    Alternative,
    read_alternatives,
    total_implying,
    total_refuting,
)
from ruledsl.belief.ground.facts import COMPOUND, FactBase, WrittenFact
from ruledsl.belief.ground.propositions import (
    ALWAYS,
    OPS,
    Indicators,
    LiteralColumns,
    Thresholds,
    VariableIndex,
)
from ruledsl.syntax.tree import Fact, Literal, Percept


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
