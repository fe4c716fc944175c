"""Maximum-likelihood estimation of one variable's rules, from weighted rows with known parents.

A `likeliest` rule's first estimate is its frequency in the rows where it applies and is not
overridden. That is the maximum if no other rule is active in those rows, and otherwise the start of
a search by `rprop`. Rules that add up are fitted by `regression`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import fingerprint, group
from ruledsl.arrays.ragged import Ragged, sums
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.options import DEFAULTS, ML_ONLY
from ruledsl.belief.tables.columns import holds
from ruledsl.belief.tables.decisions import Verdicts
from ruledsl.belief.tables.rows import TableInference
from ruledsl.data.table import Column
from ruledsl.learning.progress import Progress
from ruledsl.learning.rounding import rounded, rounded_together
from ruledsl.learning.tables.coverage import likelihoods, support
from ruledsl.learning.tables.fitting.likeliest import ClosedSurface, Conclusions, LikeliestRows
from ruledsl.learning.tables.fitting.rprop import FLOOR, Surface, climb, rprop
from ruledsl.learning.tables.fitting.tying import families_of, tied
from ruledsl.program.model import Program
from ruledsl.program.specificity import overrides
from ruledsl.syntax.constants import TRUE, Constant
from ruledsl.syntax.tree import Atom, BeliefRule, Var

if TYPE_CHECKING:
    from ruledsl.learning.regression import NoisyOr, SoftmaxRegression

_BORNE_OUT = 1e-4  # a certain rule whose estimate is this near stays certain
_USUAL_STEPS = 100  # of a search through the interpreter,
_CASES_A_CALL = 500  # each call of which costs as much as this many cases
_NEGLIGIBLE = 1e-6  # rows; a smaller expected count is the likelihood floor at work


class ConditionalFit:
    """Fits `rules`, which all conclude `column`. The program's rules are those that must be run.

    A case is a group of rows that the rules cannot tell apart. The last `links` rules are certain
    causes, and stay so.
    """

    def __init__(
        self,
        program: Program,
        rules: Sequence[BeliefRule],
        cells: Mapping[Atom, Column],
        column: Column,
        links: int = 0,
    ) -> None:
        self.atom, self.way = Atom(column.name), program.combine.get(column.name, "likeliest")
        self._program = evolve(program, belief_rules=(*rules, *program.belief_rules))
        self._known = column.codes >= 0
        cells = {atom: cell for atom, cell in cells.items() if atom != self.atom}
        cases, self._case_of = self._cases(rules, cells, column)
        self._cells = {atom: cell.select(cases) for atom, cell in cells.items()}
        self._column = column.select(cases)

        supports = [support(self._program, rule, self._cells, len(cases)) for rule in rules]
        decided = all(one.dtype == np.bool_ or not (one % 1).any() for one in supports)
        covered = np.array(supports, bool if decided else float).reshape(len(rules), len(cases))
        active = covered.copy()
        self._overrides = overrides(rules, program.signatures) if self.way != "causes" else []
        for override in self._overrides:
            if self.way == "likeliest" or rules[override.general].conditions:
                active[override.general] *= covered[override.specific] < 1
        constant = np.array([not isinstance(rule.conclusion.value, Var) for rule in rules], bool)
        self._places = (constant & covered.any(axis=1)).nonzero()[0]
        """The rules that the table can test."""
        tested = [rules[place] for place in self._places]
        covered, active = covered[self._places], active[self._places]
        labels = np.arange(len(tested))
        if decided and self.way == "likeliest":
            labels = tied(program, tested, active)
        firsts, self._parameter_of = group([labels])
        self.rules = [tested[place] for place in firsts]
        """One tested rule for each free probability. The arrays by rule are for these."""
        for place in (labels != np.arange(len(labels))).nonzero()[0]:
            covered[labels[place]] |= covered[place]
            active[labels[place]] |= active[place]
        self._covered, self._active = covered[firsts], active[firsts]
        """[rule, case]: the support; and the same, but 0 where the rule is overridden."""
        self._closed_form = bool(self.rules) and decided and constant.all()
        """Whether the likelihood needs no interpreter, as every condition is true or false."""
        self._linking = self._places[firsts] >= len(rules) - links
        self._is_base = np.array([not rule.conditions for rule in self.rules], bool)
        self._denies = np.array([rule.conclusion.op == "!=" for rule in self.rules], bool)
        self._families, self._rivals = families_of(self.rules)
        self._written = np.array([rule.probability for rule in self.rules], float)
        self.probabilities: Floats = self._written
        self.rows: Floats = np.zeros(len(self.rules))
        """The weight of the rows that each rule was last fitted on."""

    def _cases(
        self, rules: Sequence[BeliefRule], cells: Mapping[Atom, Column], column: Column
    ) -> tuple[Ids, Ids]:
        """One representative row for each case, and the case of each row whose value is known."""
        known = np.flatnonzero(self._known)
        # A row's key is its class, plus each rule's fingerprint times the rule's support.
        salts = fingerprint(np.arange(len(rules))).view(np.int64) | 1
        keys = column.codes.astype(np.int64)
        for rule, salt in zip(rules, salts, strict=True):
            bound = support(self._program, rule, cells, len(keys))
            keys += salt * (bound if bound.dtype == np.bool_ else (bound * 2**30).astype(np.int64))
        _, firsts, labels = np.unique(keys[known], return_index=True, return_inverse=True)
        return known[firsts], labels

    def verdicts(self, probabilities: Floats) -> Verdicts:
        """The interpreter's beliefs in each case."""
        every = np.array([rule.probability for rule in self._program.belief_rules], float)
        every[self._places] = probabilities[self._parameter_of]
        return self._inference.answer(every)[self.atom]

    def likelihoods(self) -> Floats:
        """The probability of each row's value, or 1 if that is unknown."""
        by_row = np.ones(len(self._known))
        if len(self._case_of):
            by_row[self._known] = self._likelihoods(self.probabilities)[self._case_of] + FLOOR
        return by_row

    def maximise(self, counts: Floats, progress: Progress) -> None:
        """Sets `probabilities` to the best for rows that have these weights."""
        weights = sums(self._case_of, counts[self._known], len(self._column.codes))
        first, self.rows = not self.rows.any(), _totals(self._counted, weights)
        if not self.rows.any():
            return
        if self.way == "likeliest":
            self.probabilities = self._fit_likeliest(weights, first, progress)
        elif self.way == "causes":
            self.probabilities = self._noisy_or.fit(self.probabilities, weights, self._linking)
        else:
            start = self._terms(self.probabilities, 1e-3)
            self.probabilities = self._from_terms(self._softmax.fit(start, weights))

    def estimates(self) -> dict[int, tuple[float, float]]:
        """Each tested rule's rounded probability and its rows, by its place among those given."""
        best, written = self.probabilities, self._written
        if self.way != "likeliest":  # the search stays short of 0 and 1
            best = np.where((written % 1 == 0) & (abs(best - written) < _BORNE_OUT), written, best)
        best = np.where(np.minimum(best, 1 - best) < 1e-9, best.round(), best)  # the floor at work
        shown = np.array([rounded(probability) for probability in best])
        rivals = Ragged.of(self._rivals, len(best))
        for rules in map(rivals.__getitem__, (rivals.sizes > 1).nonzero()[0].tolist()):
            if self.way == "likeliest" or self._is_base[rules[0]]:
                shown[rules] = rounded_together(best[rules].tolist())
        fitted = (self.rows > _NEGLIGIBLE) & ~self._linking
        pairs = zip(self._places.tolist(), self._parameter_of, strict=True)
        return {place: (shown.item(r), self.rows.item(r)) for place, r in pairs if fitted[r]}

    def _likelihoods(self, probabilities: Floats) -> Floats:
        if not self.rules:
            return self._constant_likelihoods
        if not self._closed_form:
            return likelihoods(self.verdicts(probabilities), self._column)
        if self.way == "likeliest":
            return self._likeliest.likelihoods(probabilities)
        if self.way == "causes":
            return self._noisy_or.likelihoods(probabilities)
        logs = self._softmax.log_probabilities(self._terms(probabilities, FLOOR))
        return np.asarray((np.exp(logs) * self._observed).sum(axis=0))

    @cached_property
    def _constant_likelihoods(self) -> Floats:
        return likelihoods(self.verdicts(self.probabilities), self._column)

    @cached_property
    def _inference(self) -> TableInference:
        options = ML_ONLY if self.way == "likeliest" and self.rules else DEFAULTS
        size = len(self._column.codes)
        return TableInference(self._program, self._cells, size, [self.atom], options)

    @cached_property
    def _counted(self) -> Floats:
        """Where each rule is active. One that never is counts wherever it applies."""
        ever = self._active.any(axis=1, keepdims=True)
        return np.asarray(np.where(ever, self._active, self._covered))

    @cached_property
    def _observed(self) -> Mask:
        """[value, case]. Unless the variable is closed, a last value stands for the unnamed."""
        signature = self._program.signatures[self.atom.name]
        named = np.array([holds(self._column, "=", value) for value in signature.values])
        return named if signature.closed else np.vstack([named, ~named.any(axis=0)])

    @cached_property
    def _values(self) -> Ids:
        values = self._program.signatures[self.atom.name].values
        return np.array([values.index(cast(Constant, r.conclusion.value)) for r in self.rules])

    @cached_property
    def _right(self) -> Mask:
        """[rule, case]: whether the conclusion holds."""
        right: Mask = self._observed[self._values] ^ self._denies[:, None]
        return right

    def _fit_likeliest(self, weights: Floats, first: bool, progress: Progress) -> Floats:
        counted = (self.rows > 0) & (first | ~self._overlapping)
        start = np.where(counted, self._frequencies(weights), self.probabilities)
        if not self._overlapping.any():
            return start
        start /= np.maximum(sums(self._rivals, start), 1)[self._rivals]
        if self._closed_form:
            surface: Surface = ClosedSurface(self._likeliest, self._rivals, weights)
        else:
            self._check_work()
            surface = Surface(self._likelihoods, self._rivals, weights)
        if not first:  # EM comes again with nearly the same weights
            return rprop(surface, start, self._overlapping)
        return climb(surface, start, self._overlapping, progress)

    def _frequencies(self, weights: Floats) -> Floats:
        """The relative frequency of each rule's conclusion."""
        rates = _totals(self._counted * self._right, weights) / np.maximum(self.rows, FLOOR)
        if (extreme := (rates <= 0) | (rates >= 1)).any():
            # A rule with exceptions must not become certain. Add one pseudo-row, distributed like
            # all the rows that the rule covers.
            covered = np.maximum(_totals(self._covered, weights), FLOOR)
            wider = _totals(self._covered * self._right, weights) / covered
            softened = np.bincount(self._families, extreme)[self._families] > 0
            rates += softened * (wider - rates) / (self.rows + 1)
        return rates

    @cached_property
    def _overlapping(self) -> Mask:
        """The rules that share a case with another family, or with an uncertain condition."""
        active = self._active > 0
        shared = active[group([self._families])[0]].sum(axis=0) > 1
        if not self._closed_form:
            shared |= (self._covered % 1).any(axis=0)
        return np.asarray((active & shared).any(axis=1))

    def _check_work(self) -> None:
        cases, limits = max(len(self._column.codes), _CASES_A_CALL), self._program.limits
        work = _USUAL_STEPS * len(self.rules) ** 2 * cases
        if work > limits.fitting:
            name = self._program.show(self.atom)
            what = f"tuning the rules for {name} by inference takes {work:,} evaluations"
            advice = (
                "keep fewer rules, or give each variable that they read a column or a base rate"
            )
            raise limits.refusal("fitting", what, self.rules[0].span, advice)

    @cached_property
    def _likeliest(self) -> LikeliestRows:
        parameter = dict(zip(self._places.tolist(), self._parameter_of.tolist(), strict=True))
        overriders: dict[int, list[int]] = defaultdict(list)
        for pair in self._overrides:
            general, specific = parameter.get(pair.general), parameter.get(pair.specific)
            if general is not None and specific is not None and not self._is_base[general]:
                overriders[general].append(specific)
        conclusions = Conclusions(
            self._values,
            self._denies,
            self._is_base,
            {rule: np.array(others) for rule, others in overriders.items()},
            self._program.signatures[self.atom.name].closed,
        )
        return LikeliestRows(conclusions, self._covered > 0, self._active > 0, self._observed)

    @cached_property
    def _noisy_or(self) -> NoisyOr:
        from ruledsl.learning.regression import NoisyOr

        rules, cases = self._active.nonzero()
        inhibits = np.array([rule.conclusion.value != TRUE for rule in self.rules])
        happened = holds(self._column, "=", TRUE)
        return NoisyOr(cases, rules, self._active[rules, cases] * 1.0, inhibits, happened)

    @cached_property
    def _softmax(self) -> SoftmaxRegression:
        from ruledsl.learning.regression import SoftmaxRegression

        rules, cases = self._active.nonzero()
        amounts, count = self._active[rules, cases] * 1.0, len(self.rules)
        return SoftmaxRegression(self._values[rules], cases, rules, amounts, count, self._observed)

    def _terms(self, probabilities: Floats, edge: float) -> Floats:
        """What each rule adds to its value's logit. Values without a base rate have the logit 0."""
        chances, is_base = abs(self._denies - probabilities).clip(edge, 1 - edge), self._is_base
        others = len(self._observed) - len(set(self._values[is_base].tolist()))
        rest = max(1 - chances[is_base].sum(), edge) / others if others else 1
        terms = np.log(chances / rest)
        return np.where(is_base, terms, _logit(chances) - _logit(self._base_rates(terms)))

    def _from_terms(self, terms: Floats) -> Floats:
        rates = self._base_rates(terms)
        chances = np.where(self._is_base, rates, 1 / (1 + np.exp(-terms - _logit(rates))))
        return np.asarray(abs(self._denies - chances))

    def _base_rates(self, terms: Floats) -> Floats:
        """That of each rule's value."""
        odds = np.exp(sums(self._values, terms * self._is_base, len(self._observed)))
        rates: Floats = odds[self._values] / odds.sum()
        return rates


def _totals(amounts: Floats, weights: Floats) -> Floats:
    """The product of a matrix and a vector, with no copy of a Boolean matrix as floats."""
    totals: Floats = np.einsum("rc,c->r", amounts, weights)
    return totals


def _logit(probabilities: Floats) -> Floats:
    return np.log(probabilities) - np.log1p(-probabilities)
