"""The probabilities with which the interpreter gives a table its greatest likelihood.

A rule's estimate is its frequency in the rows where it applies and is not overridden. That is the
maximum if no other rule speaks there too; rules that share rows are then tuned one at a time.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple, cast

import numpy as np
from attrs import evolve

from ruledsl.belief.tables.columns import aligned, evidence, holds
from ruledsl.belief.tables.rows import Rows
from ruledsl.data.table import Column, Table
from ruledsl.learning.progress import Progress
from ruledsl.learning.rounding import rounded, rounded_together
from ruledsl.learning.tables.bitsets import Ints
from ruledsl.learning.tables.columns import find_column
from ruledsl.learning.tables.scoring import concluded_columns
from ruledsl.learning.tables.search import Floats
from ruledsl.learning.tables.support import chances, outcomes, support
from ruledsl.learning.tables.tuning import Cases, tuned
from ruledsl.program.model import Program
from ruledsl.program.specificity import overrides
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.diagnostics import Diagnostic, plural
from ruledsl.syntax.tree import Atom, BeliefRule, Condition, Var

_FEW_ROWS = 10


class TableFit(NamedTuple):
    probabilities: dict[int, float]
    """By index in the program's belief rules. A rule that the table cannot test is left out."""
    notes: list[Diagnostic]


def fit(program: Program, table: Table, progress: Progress) -> TableFit:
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
                notes += _doubt(rules[indices[place]], probability, math.ceil(fitter.rows[place]))
    notes += (
        _untested(rule, own) for index, rule in enumerate(rules) if index not in probabilities
    )
    return TableFit(probabilities, notes)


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
        tested = {
            place
            for place, rule in enumerate(self.rules)
            if self.rows[place] and not isinstance(rule.conclusion.value, Var)
        }
        families = [sorted(tested.intersection(family)) for family in self.families]
        for family in filter(None, families):
            values[family] = self._frequencies(family)
        # Of one family, rules with `=` and different values exclude each other.
        heads = ({self.rules[place].conclusion: place for place in family} for family in families)
        rivals = [[place for head, place in own.items() if head.op == "="] for own in heads]

        voices = np.sum([self.speaking[family[0]] > 0 for family in self.families], axis=0)
        shared = (voices > 1) | ((self.support > 0) & (self.support < 1)).any(axis=0)
        if unsettled := [place for place in sorted(tested) if self.speaking[place, shared].any()]:
            reach: dict[int, Cases] = {}
            for family in self.families:
                if not set(family).isdisjoint(unsettled):
                    cases = np.flatnonzero(self.support[family[0]])
                    reach |= dict.fromkeys(family, self._some(cases))
            values = tuned(
                values,
                unsettled,
                {place: group for group in rivals for place in group},
                reach,
                self._some(np.arange(len(self.weights))).chances(values),
                self.weights,
                progress,
            )
        estimates = {place: rounded(values[place]) for place in tested}
        for group in rivals:
            estimates.update(zip(group, rounded_together(values[group].tolist()), strict=True))
        return estimates

    def _some(self, cases: Ints) -> Cases:
        cells = {atom: evolve(cell, codes=cell.codes[cases]) for atom, cell in self.cells.items()}
        column = evolve(self.column, codes=self.column.codes[cases])
        rows = Rows(self.program, cells, len(cases), [self.atom], "ml")
        return Cases(cases, lambda trial: chances(rows.answer(trial)[self.atom], column))

    def _frequencies(self, family: list[int]) -> Floats:
        heads = (self.rules[place].conclusion for place in family)
        hits = self.weights * np.array(
            [holds(self.column, h.op, cast(Constant, h.value)) for h in heads]
        )
        rows, support = self.rows[family[0]], self.support[family[0]]
        own: Floats = hits @ self.basis[family[0]] / rows
        if np.isin(own, (0, 1)).any():
            # A rule with exceptions is not certain: it gets one more row, like all that it covers.
            own = own + (hits @ support / (self.weights @ support) - own) / (rows + 1)
        return own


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
