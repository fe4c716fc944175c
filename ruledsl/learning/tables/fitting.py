"""Maximum-likelihood estimation of given rules' probabilities, by counting and coordinate ascent.

A rule's first estimate is its frequency in the rows where it applies and is not overridden. That
is the maximum if no other rule is active in those rows. Rules that share rows are then improved
by coordinate ascent, with the interpreter computing the likelihood.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import fingerprint
from ruledsl.arrays.types import Floats, Ids
from ruledsl.belief.options import ML_ONLY
from ruledsl.belief.tables.columns import aligned, evidence, holds
from ruledsl.belief.tables.rows import TableInference
from ruledsl.data.table import Column, Table
from ruledsl.diagnostics import Diagnostic, plural
from ruledsl.learning.progress import Progress
from ruledsl.learning.rounding import rounded, rounded_together
from ruledsl.learning.tables.columns import find_column
from ruledsl.learning.tables.coverage import (
    concluded_columns,
    likelihoods,
    observed_column,
    support,
)
from ruledsl.program.model import Program
from ruledsl.program.specificity import overrides
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom, BeliefRule, Condition, Var

_FEW_ROWS = 10  # a rule that becomes certain on fewer rows gets a warning
_SWEEPS = 20
_STEP = 1e-4  # the smallest change, and the least distance from 0 and 1
_MIN_GAIN = 1e-3  # nats that a change must gain
_MIN_GAIN_PER_ROW = 2e-6  # so that a large table is not tuned for negligible gains
_FLOOR = 1e-12  # added to every likelihood, to keep the loss of impossible cases finite
_BACKTRACKS = 3


class TableFit(NamedTuple):
    probabilities: dict[int, float]
    """By index in the program's belief rules. A rule that the table cannot test is left out."""
    notes: list[Diagnostic]


def fit(program: Program, table: Table, progress: Progress) -> TableFit:
    """Fits the rules for each concluded column in turn."""
    names = concluded_columns(program, table)
    cells, warnings = evidence(program, table, names)
    rules, notes = program.belief_rules, list(warnings)
    columns = {}
    for name in names:
        columns[name], unseen = observed_column(program, table, name)
        cells[Atom(name)] = aligned(
            table.columns[find_column(table, name)], program.signatures[name]
        )
        notes += unseen
    rules_for: dict[str, list[int]] = {name: [] for name in names}
    for index, rule in enumerate(rules):
        rules_for.get(rule.conclusion.atom.name, []).append(index)
    # A variable with a column is observed, so only the rules of hidden variables are needed.
    hidden = [rule for rule in rules if rule.conclusion.atom.name not in rules_for]

    probabilities = {}
    for name, indices in rules_for.items():
        part = evolve(program, belief_rules=(*(rules[index] for index in indices), *hidden))
        fitter = _Fitter(part, len(indices), cells, columns[name])
        for index, probability in fitter.estimates(progress).items():
            probabilities[indices[index]] = probability
            if probability in (0, 1) and fitter.rows[index] < _FEW_ROWS:
                notes += _few_rows_warning(
                    rules[indices[index]], probability, math.ceil(fitter.rows[index])
                )
    notes += (
        _untested_warning(rule, rules_for)
        for index, rule in enumerate(rules)
        if index not in probabilities
    )
    return TableFit(probabilities, notes)


class _Fitter:
    """Fits the program's first `size` rules, which all conclude `column`.

    A case is a group of rows that the rules cannot tell apart. Its weight is their number.
    """

    def __init__(
        self, program: Program, size: int, cells: Mapping[Atom, Column], column: Column
    ) -> None:
        self.program, self.rules = program, program.belief_rules[:size]
        self.atom = Atom(column.name)
        cells = {atom: cell for atom, cell in cells.items() if atom != self.atom}
        cases, self.weights = self._cases(cells, column)
        self.cells = {atom: cell.select(cases) for atom, cell in cells.items()}
        self.column = column.select(cases)

        self.support = np.array(
            [support(program, r, self.cells, len(cases)) for r in self.rules], float
        )
        self.active = self.support.copy()
        """By rule and case: the support, or 0 where the rule is overridden."""
        for override in overrides(self.rules, program.signatures):
            self.active[override.general] *= self.support[override.specific] < 1
        # A rule that is always overridden does not affect the likelihood, so it is counted
        # wherever it applies.
        self.counted = np.where(self.active.any(axis=1, keepdims=True), self.active, self.support)
        self.rows = self.counted @ self.weights

        families: dict[frozenset[Condition], list[int]] = {}
        for index, rule in enumerate(self.rules):
            families.setdefault(frozenset(rule.conditions), []).append(index)
        self.families = list(families.values())
        """Rules with the same conditions, which together give one distribution."""

    def _cases(self, cells: Mapping[Atom, Column], column: Column) -> tuple[Ids, Ids]:
        """One representative row for each case, and the weight of each."""
        known = np.flatnonzero(column.codes >= 0)
        # A row's key is its class, plus each rule's fingerprint times the rule's support.
        salts = fingerprint(np.arange(len(self.rules))).view(np.int64) | 1
        keys = column.codes.astype(np.int64)
        for rule, salt in zip(self.rules, salts, strict=True):
            bound = support(self.program, rule, cells, len(keys))
            keys += salt * (bound if bound.dtype == np.bool_ else (bound * 2**30).astype(np.int64))
        _, firsts, sizes = np.unique(keys[known], return_index=True, return_counts=True)
        return known[firsts], sizes

    def estimates(self, progress: Progress) -> dict[int, float]:
        """The rounded probability of each rule that the table can test, by its index."""
        values = np.array([rule.probability for rule in self.program.belief_rules], float)
        tested = {
            index
            for index, rule in enumerate(self.rules)
            if self.rows[index] and not isinstance(rule.conclusion.value, Var)
        }
        families = [sorted(tested.intersection(family)) for family in self.families]
        for family in filter(None, families):
            values[family] = self._frequencies(family)
        # Of one family, rules with `=` and different values exclude each other.
        heads = ({self.rules[index].conclusion: index for index in family} for family in families)
        rivals = [[index for head, index in each.items() if head.op == "="] for each in heads]

        active_families = np.sum([self.active[family[0]] > 0 for family in self.families], axis=0)
        shared = (active_families > 1) | ((self.support > 0) & (self.support < 1)).any(axis=0)
        if coupled := [index for index in sorted(tested) if self.active[index, shared].any()]:
            affected: dict[int, _Subset] = {}
            for family in self.families:
                if not set(family).isdisjoint(coupled):
                    cases = np.flatnonzero(self.support[family[0]])
                    affected |= dict.fromkeys(family, self._subset(cases))
            values = _coordinate_ascent(
                values,
                coupled,
                {index: group for group in rivals for index in group},
                affected,
                self._subset(np.arange(len(self.weights))).likelihoods(values),
                self.weights,
                progress,
            )
        estimates = {index: rounded(values[index]) for index in tested}
        for group in rivals:
            estimates.update(zip(group, rounded_together(values[group].tolist()), strict=True))
        return estimates

    def _subset(self, cases: Ids) -> _Subset:
        cells = {atom: cell.select(cases) for atom, cell in self.cells.items()}
        column = self.column.select(cases)
        rows = TableInference(self.program, cells, len(cases), [self.atom], ML_ONLY)
        return _Subset(cases, lambda trial: likelihoods(rows.answer(trial)[self.atom], column))

    def _frequencies(self, family: list[int]) -> Floats:
        """The relative frequency of each of a family's conclusions."""
        heads = (self.rules[index].conclusion for index in family)
        hits = self.weights * np.array(
            [holds(self.column, h.op, cast(Constant, h.value)) for h in heads]
        )
        rows, support = self.rows[family[0]], self.support[family[0]]
        rates: Floats = hits @ self.counted[family[0]] / rows
        if np.isin(rates, (0, 1)).any():
            # A rule with exceptions must not become certain. Add one pseudo-row, distributed like
            # all the rows that the rule covers.
            rates = rates + (hits @ support / (self.weights @ support) - rates) / (rows + 1)
        return rates


def _few_rows_warning(rule: BeliefRule, probability: float, rows: int) -> Iterator[Diagnostic]:
    if probability != rule.probability:
        message = f"this rule becomes certain on the strength of {plural(rows, 'row')}"
        hint = "a certain rule beats all others; soften it if exceptions may exist"
        yield Diagnostic("few-rows", message, rule.span, hint, "warning")


def _untested_warning(rule: BeliefRule, columns: Container[str]) -> Diagnostic:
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


class _Subset(NamedTuple):
    """Some cases, and their likelihoods as a function of all the rules' probabilities."""

    indices: Ids
    likelihoods: Callable[[Floats], Floats]


def _coordinate_ascent(
    values: Floats,
    free: Sequence[int],
    rivals: Mapping[int, Sequence[int]],
    affected: Mapping[int, _Subset],
    initial: Floats,
    weights: Ids,
    progress: Progress,
) -> Floats:
    """Coordinate ascent on the log-likelihood, over the probabilities `values[free]`.

    `affected[i]` holds the cases that rule `i` applies to; only those are evaluated again.
    `rivals[i]` are the rules for other values, which are rescaled when rule `i` changes.
    `initial` holds each case's likelihood at the start. Likelihoods are piecewise linear in each
    probability, so one finite difference gives the slope for a line search.
    """

    def moved(index: int, probability: float) -> Floats:
        trial = values.copy()
        trial[list(rivals.get(index, ()))] *= (1 - probability) / max(1 - values[index], _FLOOR)
        trial[index] = probability
        return trial

    by_case = initial + _FLOOR
    min_gain = max(_MIN_GAIN, _MIN_GAIN_PER_ROW * weights.sum())
    pending, swept_all = list(free), True
    for sweep in range(1, _SWEEPS + 1):
        changed = []
        for done, index in enumerate(pending):
            progress(f"fitting, sweep {sweep}", done, len(pending))
            cases, likelihoods = affected[index]
            start, current, counts = values[index], by_case[cases], weights[cases]
            delta = _STEP / 100 if start < 0.5 else -_STEP / 100
            slopes = (likelihoods(moved(index, start + delta)) + _FLOOR - current) / delta
            step = _best_step(current, slopes, counts, _STEP - start, 1 - _STEP - start)
            for _ in range(_BACKTRACKS):  # backtracking, since the slope may change on the way
                if abs(step) < _STEP:
                    break
                trial = moved(index, round(start + step, 4))
                given = likelihoods(trial) + _FLOOR
                if counts @ np.log(given / current) > min_gain:
                    values, by_case[cases] = trial, given
                    changed.append(index)
                    break
                step /= 4
        if not changed and swept_all:
            break
        pending, swept_all = changed or list(free), not changed
    return values


def _best_step(likelihoods: Floats, slopes: Floats, weights: Ids, low: float, high: float) -> float:
    """Line search by bisection: the best step in [low, high], if likelihoods are linear in it."""
    moving = np.abs(slopes) > 1e-6
    if not moving.any():
        return 0
    likelihoods, slopes, weights = likelihoods[moving], slopes[moving], weights[moving]
    while high - low > _STEP / 10:
        middle = (low + high) / 2
        rising = weights @ (slopes / np.maximum(likelihoods + middle * slopes, _FLOOR)) > 0
        low, high = (middle, high) if rising else (low, middle)
    return low
