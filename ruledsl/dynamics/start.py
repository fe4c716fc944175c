"""The first state, or the distribution over first states, that the facts give."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.sampling import CategoricalSampler
from ruledsl.arrays.types import Ids
from ruledsl.dynamics.core.rules import completed
from ruledsl.dynamics.core.vocabulary import PRIVATE, Vocabulary
from ruledsl.match.constants import TRUE_ID
from ruledsl.program.model import FactTable, Program
from ruledsl.syntax.diagnostics import Span
from ruledsl.syntax.tree import TOLERANCE, Atom, Fact, Literal, Percept, Var

ABSENT = PRIVATE + "absent"
"""Holds of an unnamed object in the states whose percept did not bring it in."""


def is_certain(fact: Fact) -> bool:
    return len(fact.alternatives) == 1 and fact.alternatives[0].probability >= 1 - TOLERANCE


def stated(literals: Sequence[Literal], program: Program) -> list[Literal]:
    """The `=` literals, and one for each variable to which `!=` leaves a single value."""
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
    """What the fact may state, with the probability left over as the last alternative."""
    percepts, rest = fact.alternatives, []
    single = all(len(percept.literals) == 1 and not percept.variables for percept in percepts)
    if single and len({literal.atom for literal in fact.literals}) == 1:
        rest = [literal.negated() for literal in fact.literals]
    unnamed = dict.fromkeys(variable for percept in percepts for variable in percept.variables)
    shares = completed([percept.probability for percept in percepts])
    return [
        (share, stated([*percept.literals, *_absences(unnamed, percept)], program))
        for share, percept in zip(shares, (*percepts, Percept(0, _agreed(rest))), strict=True)
        if share > 0
    ]


def _agreed(literals: Sequence[Literal]) -> tuple[Literal, ...]:
    """The literals, all on one variable, unless they leave it no value."""
    values = {literal.value for literal in literals if literal.op == "="}
    barred = {literal.value for literal in literals if literal.op == "!="}
    return () if len(values) > 1 or values & barred else tuple(literals)


def _absences(unnamed: Iterable[Var], percept: Percept) -> list[Literal]:
    return [Literal(Atom(ABSENT, (v.name,))) for v in unnamed if v not in percept.variables]


class Start:
    """Certain values, and an independent choice among alternatives for each uncertain fact."""

    def __init__(
        self,
        facts: Iterable[Fact],
        tables: Iterable[tuple[FactTable, Sequence[Ids]]],
        vocabulary: Vocabulary,
    ) -> None:
        """Each table comes with its columns of arguments."""
        self._vocabulary = vocabulary
        self.choices: list[Sequence[float]] = []
        self.origins: list[Span] = []
        entries: list[tuple[int, int, Literal]] = []
        for fact in facts:
            options = alternatives(fact, vocabulary.program)
            choice = len(self.choices) if len(options) > 1 else -1
            if choice >= 0:
                self.choices.append([share for share, _ in options])
                self.origins.append(fact.span)
            for place, (_, literals) in enumerate(options):
                entries += ((choice, place, literal) for literal in literals)
        parts = [
            (
                np.array([choice for choice, _, _ in entries], np.int32),
                np.array([place for _, place, _ in entries], np.int32),
                *vocabulary.of([literal for _, _, literal in entries]),
            ),
            *(self._table(table, columns) for table, columns in tables),
        ]
        self.choice, self.alternative, self.atom, self.value = map(joined, zip(*parts, strict=True))
        """An alternative of a choice gives an atom a value. Choice -1 is no choice at all."""

    def _table(self, table: FactTable, columns: Sequence[Ids]) -> tuple[Ids, Ids, Ids, Ids]:
        size = len(columns[0]) if columns else 1
        atoms = self._vocabulary.atoms.of_name(table.name, columns, size)
        chances = np.ones(size) if table.probabilities is None else table.probabilities
        rows, _ = group([atoms])
        rows = rows[chances[rows] > 0]
        doubted = chances[rows] < 1 - TOLERANCE
        choice = np.where(doubted, len(self.choices) + doubted.cumsum() - 1, -1)
        self.choices += ((chance, 1 - chance) for chance in chances[rows[doubted]].tolist())
        self.origins += [table.span] * int(doubted.sum())
        return choice, np.zeros_like(choice), atoms[rows], np.full_like(choice, TRUE_ID)

    def certain(self) -> Ids:
        """Each atom's value, where no choice decides it."""
        values, fixed = self._vocabulary.blanks.copy(), self.choice < 0
        values[self.atom[fixed]] = self.value[fixed]
        return values

    def sample(self, worlds: int, rng: np.random.Generator) -> Ids:
        """A column of values for each world."""
        values = self.certain()[:, None].repeat(worlds, axis=1)
        lottery = CategoricalSampler(self.choices)
        choices = np.arange(len(self.choices)).repeat(worlds)
        drawn = (lottery.draw(choices, rng) - lottery.starts[choices]).reshape(-1, worlds)
        (open_,) = (self.choice >= 0).nonzero()
        entry, world = (drawn[self.choice[open_]] == self.alternative[open_, None]).nonzero()
        values[self.atom[open_[entry]], world] = self.value[open_[entry]]
        return values
