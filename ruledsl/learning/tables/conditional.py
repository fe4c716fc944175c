"""Maximum-likelihood estimation of one variable's rules, from weighted rows with known parents.

A `likeliest` rule's first estimate is its frequency in the rows where it applies and is not
overridden. That is the maximum if no other rule is active in those rows. Rules that share rows are
then improved by coordinate ascent, with the interpreter computing the likelihood. Rules that add up
have a smooth likelihood, which `gradients` maximises.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from ruledsl.arrays.keys import fingerprint
from ruledsl.arrays.ragged import sums
from ruledsl.arrays.types import Floats, Ids
from ruledsl.belief.options import DEFAULTS, ML_ONLY
from ruledsl.belief.tables.columns import holds
from ruledsl.belief.tables.decisions import Verdicts
from ruledsl.belief.tables.rows import TableInference
from ruledsl.data.table import Column
from ruledsl.learning.progress import Progress
from ruledsl.learning.rounding import rounded, rounded_together
from ruledsl.learning.tables.coverage import (
    likelihoods,
    support,
)
from ruledsl.program.model import Program
from ruledsl.program.specificity import overrides
from ruledsl.syntax.constants import TRUE, Constant
from ruledsl.syntax.tree import Atom, Condition, Var

_SWEEPS = 20
_STEP = 1e-4  # the smallest change, and the least distance from 0 and 1
_MIN_GAIN = 1e-3  # nats that a change must gain
_MIN_GAIN_PER_ROW = 2e-6  # so that a large table is not tuned for negligible gains
_FLOOR = 1e-12  # added to every likelihood, to keep the loss of impossible cases finite
_BACKTRACKS = 3
_NEGLIGIBLE = 1e-6  # rows; a smaller expected count is the likelihood floor at work


class ConditionalFit:
    """Fits the program's first `size` rules, which all conclude `column`.

    A case is a group of rows that the rules cannot tell apart. `values` are the probabilities of
    all the program's rules.
    """

    def __init__(
        self, program: Program, size: int, cells: Mapping[Atom, Column], column: Column
    ) -> None:
        self.program, self.rules = program, program.belief_rules[:size]
        self.atom, self.way = Atom(column.name), program.combine.get(column.name, "likeliest")
        self.values = np.array([rule.probability for rule in program.belief_rules], float)
        cells = {atom: cell for atom, cell in cells.items() if atom != self.atom}
        self._known = column.codes >= 0
        cases, self._case_of = self._cases(cells, column)
        self.cells = {atom: cell.select(cases) for atom, cell in cells.items()}
        self.column = column.select(cases)

        supports = [support(program, rule, self.cells, len(cases)) for rule in self.rules]
        self.support = np.array(supports, float).reshape(size, len(cases))
        self.active = self.support.copy()
        """By rule and case: the support, or 0 where the rule is overridden."""
        for override in overrides(self.rules, program.signatures) if self.way != "causes" else ():
            if self.way == "likeliest" or self.rules[override.general].conditions:
                self.active[override.general] *= self.support[override.specific] < 1
        # A rule that is always overridden does not affect the likelihood, so it is counted
        # wherever it applies.
        self.counted = np.where(self.active.any(axis=1, keepdims=True), self.active, self.support)
        self.rows: Floats = np.zeros(size)
        """The weight of the rows that each rule was last fitted on."""
        self._tested = [
            index
            for index, rule in enumerate(self.rules)
            if self.counted[index].any() and not isinstance(rule.conclusion.value, Var)
        ]

        families: dict[frozenset[Condition], list[int]] = {}
        for index in self._tested:
            families.setdefault(frozenset(self.rules[index].conditions), []).append(index)
        self._families = list(families.values())
        """Rules with the same conditions, which together give one distribution."""
        heads = ({self.rules[i].conclusion: i for i in family} for family in self._families)
        self._rivals = [[i for head, i in each.items() if head.op == "="] for each in heads]
        """Of one family, the rules with `=` and different values, which exclude each other."""

    def _cases(self, cells: Mapping[Atom, Column], column: Column) -> tuple[Ids, Ids]:
        """One representative row for each case, and the case of each row whose value is known."""
        known = np.flatnonzero(self._known)
        # A row's key is its class, plus each rule's fingerprint times the rule's support.
        salts = fingerprint(np.arange(len(self.rules))).view(np.int64) | 1
        keys = column.codes.astype(np.int64)
        for rule, salt in zip(self.rules, salts, strict=True):
            bound = support(self.program, rule, cells, len(keys))
            keys += salt * (bound if bound.dtype == np.bool_ else (bound * 2**30).astype(np.int64))
        _, firsts, labels = np.unique(keys[known], return_index=True, return_inverse=True)
        return known[firsts], labels

    def verdicts(self) -> Verdicts:
        """The interpreter's beliefs in each case, under the present `values`."""
        return self._inference.answer(self.values)[self.atom]

    def likelihoods(self) -> Floats:
        """The probability of each row's value, or 1 if that is unknown."""
        by_row = np.ones(len(self._known))
        if len(self._case_of):
            by_row[self._known] = likelihoods(self.verdicts(), self.column)[self._case_of] + _FLOOR
        return by_row

    def maximise(self, counts: Floats, progress: Progress) -> None:
        """Sets `values` to the best for rows that have these weights."""
        weights = sums(self._case_of, counts[self._known], len(self.column.codes))
        first, self.rows = not self.rows.any(), self.counted @ weights
        if not self._tested:
            return
        if self.way != "likeliest":
            self._add_up(weights)
            return
        for family in self._families:
            if self.rows[family[0]] and (first or family[0] not in self._affected):
                self.values[family] = self._frequencies(family, weights)
        if self._affected:
            self.values = _coordinate_ascent(
                self.values,
                {index: group for group in self._rivals for index in group},
                self._affected,
                likelihoods(self.verdicts(), self.column),
                weights,
                _SWEEPS if first else 1,  # EM calls again with nearly the same weights
                progress,
            )

    def estimates(self) -> dict[int, float]:
        """The rounded probability of each rule that the table could test, by its index."""
        found = {index: rounded(self.values[index]) for index in self._tested}
        for group in self._rivals:
            if self.way == "likeliest" or (group and not self.rules[group[0]].conditions):
                found.update(zip(group, rounded_together(self.values[group].tolist()), strict=True))
        return {index: found[index] for index in found if self.rows[index] > _NEGLIGIBLE}

    @cached_property
    def _inference(self) -> TableInference:
        return self._infer(np.arange(len(self.column.codes)))

    def _infer(self, cases: Ids) -> TableInference:
        cells = {atom: cell.select(cases) for atom, cell in self.cells.items()}
        options = ML_ONLY if self.way == "likeliest" and self.rules else DEFAULTS
        return TableInference(self.program, cells, len(cases), [self.atom], options)

    @cached_property
    def _affected(self) -> dict[int, _Subset]:
        """For each rule that shares a case with other rules, the cases that it applies to."""
        firsts = [family[0] for family in self._families]
        shared = (self.active[firsts] > 0).sum(axis=0) > 1
        shared |= ((self.support > 0) & (self.support < 1)).any(axis=0)
        coupled = [family for family in self._families if self.active[family[0], shared].any()]
        work = len(self.rules) * sum(len(f) * np.count_nonzero(self.support[f[0]]) for f in coupled)
        if work > self.program.limits.fitting:
            name = self.program.show(self.atom)
            what = f"tuning the overlapping rules for {name} takes {work:,} steps a sweep"
            advice = f"keep fewer rules, or let them add up with `combine {name}: evidence`"
            raise self.program.limits.refusal("fitting", what, self.rules[0].span, advice)
        affected: dict[int, _Subset] = {}
        for family in coupled:
            affected |= dict.fromkeys(family, self._subset(np.flatnonzero(self.support[family[0]])))
        return dict(sorted(affected.items()))

    def _subset(self, cases: Ids) -> _Subset:
        rows, column = self._infer(cases), self.column.select(cases)
        return _Subset(cases, lambda trial: likelihoods(rows.answer(trial)[self.atom], column))

    def _add_up(self, weights: Floats) -> None:
        from ruledsl.learning.tables import gradients  # it loads SciPy

        tested, signature = self._tested, self.program.signatures[self.atom.name]
        heads, start = [self.rules[i].conclusion for i in tested], self.values[tested]
        if self.way == "causes":
            inhibits = np.array([head.value != TRUE for head in heads])
            happened = holds(self.column, "=", TRUE)
            best = gradients.fit_causes(start, self.active[tested], inhibits, happened, weights)
        else:
            observed = np.array([holds(self.column, "=", value) for value in signature.values])
            if not signature.closed:
                observed = np.vstack([observed, ~observed.any(axis=0)])
            values = np.array([signature.values.index(head.value) for head in heads])
            is_base = np.array([not self.rules[i].conditions for i in tested])
            denies = np.array([head.op == "!=" for head in heads])
            start, weights = abs(denies - start), weights * observed.any(axis=0)
            best = gradients.fit_evidence(
                start, self.active[tested], values, is_base, observed, weights
            )
            best = abs(denies - best)
        # The search stays short of 0 and 1, but a certain rule that the data bear out is kept.
        written = np.array([self.rules[i].probability for i in tested])
        borne_out = np.isin(written, (0, 1)) & (abs(best - written) < _STEP)
        self.values[tested] = np.where(borne_out, written, best)

    def _frequencies(self, family: list[int], weights: Floats) -> Floats:
        """The relative frequency of each of a family's conclusions."""
        heads = (self.rules[index].conclusion for index in family)
        hits = weights * np.array(
            [holds(self.column, h.op, cast(Constant, h.value)) for h in heads]
        )
        rows, support = self.rows[family[0]], self.support[family[0]]
        rates: Floats = hits @ self.counted[family[0]] / rows
        if np.isin(rates, (0, 1)).any():
            # A rule with exceptions must not become certain. Add one pseudo-row, distributed like
            # all the rows that the rule covers.
            rates = rates + (hits @ support / (weights @ support) - rates) / (rows + 1)
        return rates


class _Subset(NamedTuple):
    """Some cases, and their likelihoods as a function of all the rules' probabilities."""

    indices: Ids
    likelihoods: Callable[[Floats], Floats]


def _coordinate_ascent(
    values: Floats,
    rivals: Mapping[int, Sequence[int]],
    affected: Mapping[int, _Subset],
    initial: Floats,
    weights: Floats,
    sweeps: int,
    progress: Progress,
) -> Floats:
    """Coordinate ascent on the log-likelihood, over the probabilities of the `affected` rules.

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
    pending, swept_all = list(affected), True
    for sweep in range(1, sweeps + 1):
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
        pending, swept_all = changed or list(affected), not changed
    return values


def _best_step(
    likelihoods: Floats, slopes: Floats, weights: Floats, low: float, high: float
) -> float:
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
