"""The probabilities with which the interpreter gives a table its greatest likelihood.

A rule's estimate is its frequency in the rows where it applies and is not overridden. That is the
maximum if no other rule speaks there too; rules that share rows are then tuned one at a time.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from attrs import evolve
from numpy.typing import NDArray

from ruledsl.belief.columns import aligned, evidence, holds
from ruledsl.belief.rows import Rows
from ruledsl.data.table import Column, Table
from ruledsl.learning.tables.bitsets import Ints
from ruledsl.learning.tables.columns import find_column
from ruledsl.learning.tables.rules import plural
from ruledsl.learning.tables.scoring import concluded_columns
from ruledsl.learning.tables.settings import Progress
from ruledsl.learning.tables.support import chances, outcomes, support
from ruledsl.learning.tables.writing import rounded, rounded_together
from ruledsl.program.model import Program
from ruledsl.program.specificity import overrides
from ruledsl.syntax.diagnostics import Diagnostic
from ruledsl.syntax.tree import TOLERANCE, Atom, BeliefRule, Condition, Var

Floats = NDArray[np.float64]

_SWEEPS = 8
_SETTLED = 1e-6  # nats a row that a sweep must gain for another to follow
_FLOOR = 1e-12  # the probability of an impossible row, so that fewer of them is better
_STEP = 1e-4
_FEW_ROWS = 10


class Fitted(NamedTuple):
    probabilities: dict[int, float]
    """By index in the program's belief rules. A rule that the table cannot test is left out."""
    notes: list[Diagnostic]


def fit(program: Program, table: Table, progress: Progress) -> Fitted:
    names = concluded_columns(program, table)
    cells, warnings = evidence(program, table, names)
    rules, notes = program.belief_rules, list(warnings)
    columns = {}
    for name in names:
        columns[name], strange = outcomes(program, table, name)
        cells[Atom(name)] = aligned(
            table.columns[find_column(table, name)], program.signatures[name]
        )
        notes += strange
    own: dict[str, list[int]] = {name: [] for name in names}
    for index, rule in enumerate(rules):
        own.get(rule.conclusion.atom.name, []).append(index)
    # Columns are read as they stand, so only variables without one need their rules.
    hidden = [rule for rule in rules if rule.conclusion.atom.name not in own]

    probabilities = {}
    for name, indices in own.items():
        part = evolve(program, belief_rules=(*(rules[index] for index in indices), *hidden))
        fitter = _Fitter(part, len(indices), cells, columns[name])
        for place, probability in fitter.estimates(progress).items():
            probabilities[indices[place]] = probability
            if probability in (0, 1) and fitter.rows[place] < _FEW_ROWS:
                notes += _doubt(rules[indices[place]], probability, round(fitter.rows[place]))
    notes += (
        _untested(rule, own) for index, rule in enumerate(rules) if index not in probabilities
    )
    return Fitted(probabilities, notes)


class _Fitter:
    """Fits the program's first `size` rules, which conclude the column."""

    def __init__(
        self, program: Program, size: int, cells: Mapping[Atom, Column], column: Column
    ) -> None:
        self.program, self.rules = program, program.belief_rules[:size]
        self.atom = Atom(column.name)
        cells = {atom: cell for atom, cell in cells.items() if atom != self.atom}
        cases, self.weights = self._cases(cells, column)
        self.cells = {atom: evolve(cell, codes=cell.codes[cases]) for atom, cell in cells.items()}
        self.column = evolve(column, codes=column.codes[cases])

        self.support = np.array(
            [support(program, r, self.cells, len(cases)) for r in self.rules], float
        )
        self.speaking = self.support.copy()
        for override in overrides(self.rules, program.signatures):
            self.speaking[override.general] *= self.support[override.specific] < 1
        # A rule that is overridden wherever it applies has no bearing on the likelihood.
        self.basis = np.where(self.speaking.any(axis=1, keepdims=True), self.speaking, self.support)
        self.rows = self.basis @ self.weights

        families: dict[frozenset[Condition], list[int]] = {}
        for place, rule in enumerate(self.rules):
            families.setdefault(frozenset(rule.conditions), []).append(place)
        self.families = list(families.values())
        """Rules with the same conditions, which together give one distribution."""

    def _cases(self, cells: Mapping[Atom, Column], column: Column) -> tuple[Ints, Ints]:
        """One row for each set of rows that the rules cannot tell apart, and the set's size."""
        known = np.flatnonzero(column.codes >= 0)
        salts = np.random.default_rng(0).integers(1 << 62, size=len(self.rules)) | 1
        keys = column.codes.astype(np.int64)
        for rule, salt in zip(self.rules, salts, strict=True):
            bound = support(self.program, rule, cells, len(keys))
            keys += salt * (bound if bound.dtype == np.bool_ else (bound * 2**30).astype(np.int64))
        _, firsts, sizes = np.unique(keys[known], return_index=True, return_counts=True)
        return known[firsts], sizes

    def estimates(self, progress: Progress) -> dict[int, float]:
        values = np.array([rule.probability for rule in self.program.belief_rules], float)
        tested = []
        for place, head in enumerate(rule.conclusion for rule in self.rules):
            if self.rows[place] and not isinstance(head.value, Var):
                hits = self.weights * holds(self.column, head.op, head.value)
                values[place] = self.basis[place] @ hits / self.rows[place]
                tested.append(place)
        voices = sum(self.speaking[family[0]] > 0 for family in self.families)
        shared = (voices > 1) | ((self.support > 0) & (self.support < 1)).any(axis=0)
        if unsettled := [place for place in tested if self.speaking[place, shared].any()]:
            values = self._tuned(values, unsettled, set(tested), progress)
        estimates = {place: rounded(values[place]) for place in tested}
        for family in self.families:
            rivals = self._rivals(family, set(tested))
            estimates.update(zip(rivals, rounded_together(values[rivals].tolist()), strict=True))
        return estimates

    def _rivals(self, family: list[int], tested: set[int]) -> list[int]:
        """Those of a family's rules whose conclusions exclude each other."""
        heads = {self.rules[place].conclusion: place for place in family if place in tested}
        return [place for head, place in heads.items() if head.op == "="]

    def _tuned(
        self, values: Floats, unsettled: list[int], tested: set[int], progress: Progress
    ) -> Floats:
        from scipy.optimize import minimize_scalar

        rows = Rows(self.program, self.cells, len(self.weights), [self.atom], "ml")
        rivals = {
            p: group
            for family in self.families
            for group in [self._rivals(family, tested)]
            for p in group
        }

        def loss(trial: Floats) -> float:
            given = chances(rows.answer(trial)[self.atom], self.column)
            return float(-self.weights @ np.log(given + _FLOOR) / self.weights.sum())

        def moved(place: int, probability: float) -> Floats:
            """Its rivals keep their shares of the rest."""
            trial, others = values.copy(), [p for p in rivals.get(place, ()) if p != place]
            trial[others] *= (1 - probability) / max(1 - values[place], _FLOOR)
            trial[place] = probability
            return trial

        least = loss(values)
        for sweep in range(1, _SWEEPS + 1):
            before = least
            for done, place in enumerate(unsettled):
                progress(f"{self.atom.name}, sweep {sweep}", done, len(unsettled))
                best = minimize_scalar(
                    lambda probability, place=place: loss(moved(place, probability)),
                    bounds=(_STEP, 1 - _STEP),
                    options={"xatol": _STEP},
                )
                if best.fun < least - TOLERANCE:
                    values, least = moved(place, round(best.x, 4)), best.fun
            if before - least < _SETTLED:
                break
        return values


def _doubt(rule: BeliefRule, probability: float, rows: int) -> Iterator[Diagnostic]:
    if probability != rule.probability:
        message = f"this rule becomes certain on the strength of {plural(rows, 'row')}"
        hint = "a certain rule beats all others; soften it if exceptions may exist"
        yield Diagnostic("few-rows", message, rule.span, hint, "warning")


def _untested(rule: BeliefRule, columns: Container[str]) -> Diagnostic:
    head = rule.conclusion
    if head.atom.name not in columns:
        why = f"the table has no column for {head.atom}"
    elif isinstance(head.value, Var):
        why = "it concludes no fixed value"
    else:
        why = f"it applies to no row in which {head.atom} is known"
    return Diagnostic(
        "not-fitted", f"this rule keeps its probability: {why}", rule.span, severity="warning"
    )
