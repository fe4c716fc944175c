"""The initial distribution: the facts as certain values and independent categorical choices."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.sampling import CategoricalSampler
from ruledsl.arrays.types import Ids
from ruledsl.diagnostics import Span
from ruledsl.dynamics.rules import completed
from ruledsl.dynamics.symbols import PRIVATE, Symbols
from ruledsl.match.constants import TRUE_ID
from ruledsl.program.model import FactTable, Program
from ruledsl.syntax.tree import (
    TOLERANCE,
    Atom,
    Fact,
    Literal,
    Percept,
    Var,
)

ABSENT = PRIVATE + "absent"
"""Holds of an unnamed object in the states where the percept that introduces it is false."""


def is_certain(fact: Fact) -> bool:
    return len(fact.alternatives) == 1 and fact.alternatives[0].probability >= 1 - TOLERANCE


def stated(literals: Sequence[Literal], program: Program) -> list[Literal]:
    """The values that the literals fix: by `=`, or by `!=` where that leaves only one."""
    if len(literals) == 1 and literals[0].op == "=":
        return list(literals)
    excluded: dict[Atom, set[object]] = {}
    for literal in literals:
        if literal.op == "!=":
            excluded.setdefault(literal.atom, set()).add(literal.value)
    values = {literal.atom: literal for literal in literals if literal.op == "="}
    for atom, others in excluded.items():
        signature = program.signatures[atom.name]
        left = [value for value in signature.values if value not in others]
        if signature.closed and len(left) == 1:
            values.setdefault(atom, Literal(atom, "=", left[0]))
    return list(values.values())


def alternatives(fact: Fact, program: Program) -> list[tuple[float, list[Literal]]]:
    """Each alternative's probability and literals. The probability left over comes last."""
    percepts, rest = fact.alternatives, []
    if is_certain(fact) and not percepts[0].variables:
        return [(1.0, stated(percepts[0].literals, program))]
    single = all(len(percept.literals) == 1 and not percept.variables for percept in percepts)
    if single and len({literal.atom for literal in fact.literals}) == 1:
        rest = [literal.negated() for literal in fact.literals]
    unnamed = dict.fromkeys(variable for percept in percepts for variable in percept.variables)
    probabilities = completed([percept.probability for percept in percepts])
    return [
        (probability, stated([*percept.literals, *_absences(unnamed, percept)], program))
        for probability, percept in zip(
            probabilities, (*percepts, Percept(0, _if_consistent(rest))), strict=True
        )
        if probability > 0
    ]


def _if_consistent(literals: Sequence[Literal]) -> tuple[Literal, ...]:
    """The literals, which are on one variable, if they are consistent; and otherwise none."""
    values = {literal.value for literal in literals if literal.op == "="}
    barred = {literal.value for literal in literals if literal.op == "!="}
    return () if len(values) > 1 or values & barred else tuple(literals)


def _absences(unnamed: Iterable[Var], percept: Percept) -> list[Literal]:
    return [Literal(Atom(ABSENT, (v.name,))) for v in unnamed if v not in percept.variables]


class InitialDistribution:
    """The certain values, and an independent random choice for each uncertain fact."""

    def __init__(
        self,
        facts: Iterable[Fact],
        tables: Iterable[tuple[FactTable, Sequence[Ids]]],
        symbols: Symbols,
    ) -> None:
        """Each table comes with its columns, as `Matcher.table` gives them."""
        self._symbols = symbols
        self.choices: list[Sequence[float]] = []
        self.origins: list[Span] = []
        entries: list[tuple[int, int, Literal]] = []
        for fact in facts:
            options = alternatives(fact, symbols.program)
            choice = len(self.choices) if len(options) > 1 else -1
            if choice >= 0:
                self.choices.append([probability for probability, _ in options])
                self.origins.append(fact.span)
            for place, (_, literals) in enumerate(options):
                entries += ((choice, place, literal) for literal in literals)
        parts = [
            (
                np.array([choice for choice, _, _ in entries], np.int32),
                np.array([place for _, place, _ in entries], np.int32),
                *symbols.of([literal for _, _, literal in entries]),
            ),
            *(self._table(table, columns) for table, columns in tables),
        ]
        self.choice, self.alternative, self.atom, self.value = map(joined, zip(*parts, strict=True))
        """In each row, an alternative of a choice gives an atom a value. Choice -1 is certain."""

    def _table(self, table: FactTable, columns: Sequence[Ids]) -> tuple[Ids, Ids, Ids, Ids]:
        size = len(columns[0]) if columns else 1
        atoms = self._symbols.atoms.of_name(table.name, columns[: len(table.arguments)], size)
        chances = np.ones(size) if table.probabilities is None else table.probabilities
        rows, _ = group([atoms])
        rows = rows[chances[rows] > 0]
        uncertain = chances[rows] < 1 - TOLERANCE
        choice = np.where(uncertain, len(self.choices) + uncertain.cumsum() - 1, -1)
        self.choices += ((chance, 1 - chance) for chance in chances[rows[uncertain]].tolist())
        self.origins += [table.span] * int(uncertain.sum())
        values = columns[-1][rows] if table.values else np.full_like(choice, TRUE_ID)
        return choice, np.zeros_like(choice), atoms[rows], values

    def certain(self) -> Ids:
        """The state that holds the certain values, and defaults for the rest."""
        values, fixed = self._symbols.defaults.copy(), self.choice < 0
        values[self.atom[fixed]] = self.value[fixed]
        return values

    def sample(self, worlds: int, rng: np.random.Generator) -> Ids:
        """A column of values for each world."""
        values = self.certain()[:, None].repeat(worlds, axis=1)
        sampler = CategoricalSampler(self.choices)
        choices = np.arange(len(self.choices)).repeat(worlds)
        drawn = (sampler.draw(choices, rng) - sampler.starts[choices]).reshape(-1, worlds)
        (uncertain,) = (self.choice >= 0).nonzero()
        entry, world = (
            drawn[self.choice[uncertain]] == self.alternative[uncertain, None]
        ).nonzero()
        values[self.atom[uncertain[entry]], world] = self.value[uncertain[entry]]
        return values
