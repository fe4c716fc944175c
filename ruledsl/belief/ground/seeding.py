"""The facts as lower ends of the net's propositions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ground import facts
from ruledsl.belief.ground.atoms import Atoms
from ruledsl.belief.ground.cells import ALWAYS, Cells, Literals
from ruledsl.belief.ground.ground_rules import EQUAL, OPS
from ruledsl.belief.ground.sources import VAGUE, Entry, Evidence
from ruledsl.belief.ground.thresholds import Thresholds
from ruledsl.syntax.tree import Fact, Literal, Percept


class Sources:
    """`mask` marks them, and `lower` is by proposition."""

    def __init__(self, evidence: Evidence, atoms: Atoms) -> None:
        self.evidence, self.atoms = evidence, atoms
        self.mask: Mask = np.zeros(len(atoms), np.bool_)
        self.mask[0] = True
        self.lower: Floats = np.empty(0)
        self._entries: dict[int, tuple[str, Entry]] = {}
        for name, entries in evidence.written.items():
            for row, entry in enumerate(entries):
                if name in atoms.offsets:
                    self._entries[atoms.offsets[name] + row] = name, entry
                else:
                    self._entries[atoms.plain[name, entry.arguments]] = name, entry
        self.mask[list(self._entries)] = True
        self._loaded = [name for name in evidence.tables if name in atoms.offsets]
        for name in self._loaded:
            self.mask[self._rows(name)] = True
        sharp = {v: entry for v, (_, entry) in self._entries.items() if entry.value != VAGUE}
        self._sharp = np.array(list(sharp), np.int32)
        self._values = np.array([entry.value for entry in sharp.values()], np.int32)
        self._chances = np.array([entry.chance for entry in sharp.values()], float)
        self._vague = {
            variable: evidence.shares(name, entry)
            for variable, (name, entry) in self._entries.items()
            if entry.value == VAGUE
        }

    def _rows(self, name: str) -> slice:
        start = self.atoms.offsets[name]
        return slice(start, start + self.evidence.stated(name).arguments.size)

    def mentions(self) -> Iterator[Literals]:
        """The values that the facts name."""
        yield Literals(self._sharp, np.zeros(len(self._sharp), np.int8), self._values)
        pairs = [
            (variable, value)
            for variable, shares in self._vague.items()
            for allowed in shares
            for value in (allowed.excluded if allowed.only is None else (allowed.only,))
        ]
        values = self.atoms.constants.ids(value for _, value in pairs)
        variables = np.array([variable for variable, _ in pairs], np.int32)
        yield Literals(variables, np.zeros(len(pairs), np.int8), values)

    def seed(self, cells: Cells, thresholds: Thresholds | None) -> None:
        """Works out `lower`, once the propositions have numbers."""
        self.lower = np.zeros(2 * len(cells))
        self.lower[ALWAYS] = 1
        ends = self.lower.reshape(-1, 2)
        for name in self._loaded:
            own, stated = cells.first[self._rows(name)], self.evidence.stated(name)
            ends[own, 0], ends[own, 1] = stated.chances, 1 - stated.chances
        if len(self._sharp):
            owners, own = cells.of.gather(self._sharp)
            holding = cells.hold(own, self._values[owners, None])[:, 0]
            ends[own, 0] = np.where(holding, self._chances[owners], 1 - self._chances[owners])
            ends[own, 1] = 1 - ends[own, 0]
        if self._vague:
            self._seed_vague(cells, thresholds)

    def _seed_vague(self, cells: Cells, thresholds: Thresholds | None) -> None:
        ends, constants = self.lower.reshape(-1, 2), self.atoms.constants
        variables = np.array(list(self._vague), np.int32)
        ends[cells.of.gather(variables)[1]] = 0
        sharp = [
            (variable, constants.id(allowed.only), share)
            for variable, shares in self._vague.items()
            for allowed, share in shares.items()
            if allowed.only is not None
        ]
        if sharp:
            owners, values, shares = map(np.array, zip(*sharp, strict=True))
            self.lower[cells.equalities(owners, values)] = shares
            own = cells.of.gather(variables[~cells.binary[variables]])[1]
            total = np.bincount(owners, shares, len(self.mask))
            ends[own, 1] = total[cells.variable[own]] - ends[own, 0]
        if thresholds:
            thresholds.add_up(self.lower[:, None], variables, cells.first)
        for variable, vague in self._vague.items():
            for allowed in (allowed for allowed in vague if allowed.only is None):
                for cell in cells.of[variable].tolist():
                    test = int(cells.op[cell] != EQUAL)
                    op, value = OPS[cells.op[cell]] if test else "!=", cells.value[cell]
                    if value != cells.unnamed and allowed.implies(op, constants.values[value]):
                        ends[cell, 1 - test] += vague[allowed]

    @cached_property
    def group(self) -> Ids:
        """A label that the variables of one uncertain fact share, and -1 for any other."""
        labels = np.full(len(self.mask), -1, np.int32)
        facts_count = len(self.evidence.program.facts)
        for name in self._loaded:
            doubtful = self._rows(name).start + self.evidence.stated(name).doubtful.nonzero()[0]
            labels[doubtful] = facts_count + doubtful
        for variable, (_, entry) in self._entries.items():
            if entry.value == VAGUE or 0 < entry.chance < 1:
                labels[variable] = entry.fact
        return labels

    def fact(self, variable: int) -> Fact:
        """The fact that speaks of a source; for a table's row, one that says the same."""
        if variable in self._entries:
            return self.evidence.program.facts[self._entries[variable][1].fact]
        atom = self.atoms.atom(variable)
        chance = self.evidence.stated(atom.name).chances[variable - self.atoms.offsets[atom.name]]
        span = self.evidence.table_of(atom).span
        return Fact((Percept(float(chance), (Literal(atom, span=span),), span=span),), span=span)

    def lower_of(self, variable: int, conditions: Sequence[Literal]) -> float:
        """The lower end of a conjunction on the variables of this source's fact."""
        number = self._entries[variable][1].fact if variable in self._entries else None
        if number in self.evidence.vague:
            return facts.lower(self.evidence.vague[number], conditions)
        signatures = self.evidence.program.signatures
        return facts.lower(facts.alternatives(self.fact(variable), signatures), conditions)
