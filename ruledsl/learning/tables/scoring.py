"""Scoring belief rules on a table: confusion matrix, log-loss, AUC, calibration and coverage."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsFloat, TypeVar

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.digraph import reachable
from ruledsl.belief.options import DEFAULTS, InferenceOptions
from ruledsl.belief.tables.columns import NameUsage, evidence, holds
from ruledsl.belief.tables.rows import TableInference
from ruledsl.belief.tables.threshold import DecisionThreshold
from ruledsl.data.cells import in_order
from ruledsl.data.table import Table
from ruledsl.diagnostics import Diagnostic, RuleError, Span, plural
from ruledsl.display.parts import Cell, Grid, Part, Styled
from ruledsl.display.plots import Curve, roc_and_calibration
from ruledsl.display.result import Result
from ruledsl.learning.metrics import Forecasts
from ruledsl.learning.tables.columns import find_column, listed
from ruledsl.learning.tables.coverage import (
    concluded_columns,
    likelihoods,
    observed_column,
    support,
)
from ruledsl.learning.tables.weights import RowWeights
from ruledsl.program.measurements import concluded_tests, settled_column
from ruledsl.program.model import Program
from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import TOLERANCE, Atom, Var

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

K = TypeVar("K")
V = TypeVar("V", float, Forecasts)

_FIGURES = (
    "target",
    "rows",
    "accuracy",
    "log_loss",
    "auc",
    "average_precision",
    "calibration_error",
    "undecided",
    "conflicts",
    "impossible",
    "skipped",
)
_WIDEST_MATRIX = 30  # with more classes, only the non-zero cells are listed


class RuleCoverage(NamedTuple):
    """The rule's conditions hold in `covered` rows, and its conclusion too in `hits` of them."""

    rule: str
    line: int
    covered: float
    hits: float


@frozen(repr=False)
class TableScore(Result):
    """The result of `score`. Scores add up, over partitions and over folds.

    If the rows have weights, each count of rows is a sum of weights, but for `skipped`.
    """

    path: str
    target: str
    confusion: Mapping[tuple[Constant, Constant | None], float]
    """Row counts by observed value and decision. The decision is None for an undecided row."""
    loss: float
    """The sum of -ln(the probability of the row's value), impossible rows left out."""
    impossible: float
    """Rows whose value was given probability 0."""
    conflicts: float
    skipped: int
    """Rows in which the target is unknown."""
    coverage: tuple[RuleCoverage, ...]
    forecasts: Mapping[Constant, Forecasts]
    """The probabilities given to each class, against the rest."""
    confidence: Forecasts
    """The probabilities given to each row's likeliest class."""
    threshold: DecisionThreshold | None = None
    warnings: tuple[Diagnostic, ...] = ()
    fold_rules: tuple[int, ...] = ()
    """In cross-validation, the number of rules of each fold, without base rates."""

    @property
    def rows(self) -> float:
        return sum(self.confusion.values())

    @property
    def correct(self) -> float:
        return sum(n for (value, decision), n in self.confusion.items() if value == decision)

    @property
    def accuracy(self) -> float:
        """An undecided row counts as wrong."""
        return self.correct / self.rows

    @property
    def log_loss(self) -> float | None:
        """The mean loss in nats, or None if every row was impossible."""
        possible = self.rows - self.impossible
        return self.loss / possible if possible else None

    @property
    def undecided(self) -> float:
        return sum(n for (_, decision), n in self.confusion.items() if decision is None)

    @property
    def ranked(self) -> dict[Constant, Forecasts]:
        """The classes that AUC is about: of two, the threshold's or the rarer; else all."""
        seen = {value: f for value, f in self.forecasts.items() if f.has_both_outcomes}
        if len(self._classes()) > 2 or not seen:
            return seen
        chosen = self.threshold and self.threshold.value
        value = min(seen, key=lambda value: (value != chosen, seen[value].positives.sum()))
        return {value: seen[value]}

    @property
    def auc(self) -> float | None:
        """The area under the ROC curve: for many classes, the mean of each against the rest."""
        return fmean(f.auc or 0 for f in self.ranked.values()) if self.ranked else None

    @property
    def average_precision(self) -> float | None:
        return (
            fmean(f.average_precision or 0 for f in self.ranked.values()) if self.ranked else None
        )

    @property
    def calibration_error(self) -> float | None:
        """The expected calibration error: for many classes, that of the likeliest one."""
        first, *others = self.ranked.values() or [self.confidence]
        return (self.confidence if others else first).calibration_error

    def plot(self) -> Figure:
        """The ROC and calibration curves, as a matplotlib figure."""
        roc, calibration = [], []
        for value, f in self.ranked.items():
            name = printer.term(value)
            roc.append(Curve(f"{name}: AUC {f.auc:.3f}", *f.roc_curve()))
            calibration.append(
                Curve(f"{name}: error {f.calibration_error:.3f}", *f.calibration_curve()[:2])
            )
        return roc_and_calibration(self._title(), roc, calibration)

    def __add__(self, other: TableScore) -> TableScore:
        coverage = (
            mine._replace(covered=mine.covered + theirs.covered, hits=mine.hits + theirs.hits)
            for mine, theirs in zip(self.coverage, other.coverage, strict=True)
        )
        warnings = {warning.message: warning for warning in (*other.warnings, *self.warnings)}
        return evolve(
            self,
            confusion=_summed(self.confusion, other.confusion),
            forecasts=_summed(self.forecasts, other.forecasts),
            confidence=self.confidence + other.confidence,
            loss=self.loss + other.loss,
            impossible=self.impossible + other.impossible,
            conflicts=self.conflicts + other.conflicts,
            skipped=self.skipped + other.skipped,
            coverage=tuple(coverage),
            warnings=tuple(warnings.values()),
            fold_rules=self.fold_rules + other.fold_rules,
        )

    def __repr__(self) -> str:
        return f"<TableScore: {self.correct} of {self.rows} rows right>"

    def _cells(self) -> list[tuple[Constant, Constant | None, float]]:
        order: dict[Constant | None, int] = {v: place for place, v in enumerate(self._classes())}
        pairs = sorted(self.confusion, key=lambda pair: [order.get(v, len(order)) for v in pair])
        return [(*pair, self.confusion[pair]) for pair in pairs]

    def _classes(self) -> list[Constant]:
        return in_order(value for pair in self.confusion for value in pair if value is not None)

    def to_json(self) -> dict[str, Any]:
        cells = [dict(zip(("value", "decision", "rows"), c, strict=True)) for c in self._cells()]
        return {
            **{name: getattr(self, name) for name in _FIGURES},
            "confusion": cells,
            **(
                {"folds": len(self.fold_rules), "fold_rules": list(self.fold_rules)}
                if self.fold_rules
                else {"rules": [rule._asdict() for rule in self.coverage]}
            ),
        }

    def to_frame(self) -> pd.DataFrame:
        """The figures, as one row."""
        from ruledsl.display.frames import frame

        return frame([Grid(_FIGURES, [[getattr(self, name) for name in _FIGURES]])])

    def _title(self) -> str:
        held_out = f", held out in {len(self.fold_rules)} folds" if self.fold_rules else ""
        return f"{printer.name(self.target)} in {_rows(self.rows)}{held_out}"

    def _ranking_figures(self) -> Iterator[tuple[str, str]]:
        if ranked := list(self.ranked):
            about = f"for {printer.term(ranked[0])}" if len(ranked) == 1 else "over the classes"
            yield "AUC", f"{self.auc:.4f}"
            yield "average precision", f"{self.average_precision:.4f} {about}"
        yield "calibration error", f"{self.calibration_error:.4f}"
        if self.threshold and (value := self.threshold.value) is not None:
            hits = self.confusion.get((value, value), 0)
            actual, decided = (
                sum(n for pair, n in self.confusion.items() if pair[side] == value)
                for side in (0, 1)
            )
            figures = f"precision {hits / (decided or 1):.2%}, recall {hits / (actual or 1):.2%}"
            yield "threshold", f"{printer.term(value)} from {self.threshold.probability}: {figures}"

    def parts(self) -> Iterator[Part]:
        folds = len(self.fold_rules)
        yield Styled(self._title(), "title")
        loss = "none" if self.log_loss is None else f"{self.log_loss:.4f} nats a row"
        figures = [
            ("accuracy", f"{self.accuracy:.2%} ({round(self.correct):,} right)"),
            ("log-loss", loss),
            *self._ranking_figures(),
            ("undecided", _rows(self.undecided)),
            ("in conflict", _rows(self.conflicts)),
        ]
        if self.impossible:
            why = "given probability 0, and left out of the log-loss"
            figures.append(("impossible", f"{_rows(self.impossible)} {why}"))
        if self.skipped:
            figures.append(("skipped", f"{plural(self.skipped, 'row')} with the target unknown"))
        if folds:
            figures.append(("rules", f"{sum(self.fold_rules) / folds:.1f} a fold"))
        yield Grid(("figure", "value"), figures, labelled=False)
        yield ""
        yield Styled("Confusion matrix", "title")
        yield self._matrix()
        if self.coverage:
            yield ""
            yield Styled("Coverage of each rule", "title")
            rows = [
                (line, covered, hits, hits / covered if covered else "", rule)
                for rule, line, covered, hits in self.coverage
            ]
            yield Grid(("line", "covered", "hits", "frequency", "rule"), rows)

    def _matrix(self) -> Grid:
        def label(value: Constant | None) -> str:
            return "(undecided)" if value is None else printer.term(value)

        classes = self._classes()
        if len(classes) > _WIDEST_MATRIX:
            cells = [(label(value), label(decision), n) for value, decision, n in self._cells()]
            return Grid(("value", "decision", "rows"), cells)
        decisions = [*classes, *([None] if self.undecided else [])]
        rows: list[list[Cell]] = [
            [label(value), *(self.confusion.get((value, decision), 0) for decision in decisions)]
            for value in classes
        ]
        return Grid(("value \\ decision", *map(label, decisions)), rows)


def _rows(count: float) -> str:
    return plural(round(count), "row")


def _summed(one: Mapping[K, V], other: Mapping[K, V]) -> dict[K, V]:
    return {**one, **other, **{key: one[key] + other[key] for key in one if key in other}}


def _count(weight: SupportsFloat) -> float:
    """A sum of weights, as an integer if it is whole."""
    total = float(weight)
    return int(total) if total.is_integer() else total


def score(
    program: Program,
    table: Table,
    target: str | None,
    options: InferenceOptions = DEFAULTS,
    weights: RowWeights | None = None,
    threshold: DecisionThreshold | None = None,
) -> TableScore:
    """Compares the decisions for `target` with its column. By default it is the one concluded."""
    if test := next((t for t in concluded_tests(program) if target in (t, t.measured)), None):
        column = settled_column(test, table.columns[find_column(table, test.measured)])
        others = (other for other in table.columns if other.name != test.measured)
        table, target = evolve(table, columns=(*others, column)), test
    target = _checked_target(program, table, target)
    program = _connected_part(program, target)
    place, atom, size = find_column(table, target), Atom(target), len(table)
    table = table.select(table.columns[place].codes >= 0)
    truth, unseen = observed_column(program, table, target)
    cells, warnings = evidence(program, table, [target])
    rows = TableInference(program, cells, len(table), [atom], options)
    verdicts = rows.answer()[atom]
    if threshold:
        threshold = threshold.on(program, target)
        verdicts = threshold.apply(verdicts)
    sizes = weights.of(table) if weights else np.ones(len(table))

    width = len(verdicts.values) + 1
    pairs, places = np.unique(
        truth.codes.astype(np.int64) * width + verdicts.decision + 1, return_inverse=True
    )
    decisions = (None, *verdicts.values)
    confusion: dict[tuple[Constant, Constant | None], float] = defaultdict(int)
    for pair, count in zip(pairs.tolist(), np.bincount(places, sizes).tolist(), strict=True):
        confusion[truth.values[pair // width], decisions[pair % width]] += _count(count)
    given, highest = likelihoods(verdicts, truth), verdicts.shares.max(axis=1)
    possible = given > TOLERANCE
    outcomes = np.array(
        [
            holds(truth, "=", v) if v is not None else np.zeros(len(table), bool)
            for v in verdicts.values
        ]
    )
    likeliest = outcomes[verdicts.shares.argmax(axis=1), np.arange(len(table))]

    coverage = []
    for rule in program.belief_rules:
        head = rule.conclusion
        if head.atom == atom and not isinstance(head.value, Var):
            covered = support(program, rule, cells, len(table)) >= 0.5
            hits = covered & holds(truth, head.op, head.value)
            coverage.append(
                RuleCoverage(
                    program.show(rule),
                    rule.span.line,
                    _count(sizes @ covered),
                    _count(sizes @ hits),
                )
            )
    return TableScore(
        table.path,
        target,
        confusion,
        loss=float(0 - np.log(given[possible]) @ sizes[possible]),
        impossible=_count(sizes @ ~possible),
        conflicts=_count(sizes @ verdicts.conflict),
        skipped=size - len(table),
        coverage=tuple(coverage),
        forecasts={
            value: Forecasts.of(shares, happened, sizes)
            for value, shares, happened in zip(
                verdicts.values, verdicts.shares.T, outcomes, strict=True
            )
            if value is not None
        },
        confidence=Forecasts.of(highest, likeliest, sizes),
        threshold=threshold,
        warnings=(*warnings, *unseen, *rows.warnings),
    )


def _connected_part(program: Program, target: str) -> Program:
    """The program without the rules that share nothing with the target's but certain inputs."""
    facts = [{literal.atom.name for literal in fact.literals} for fact in program.facts]
    uncertain = program.concluded.union(*facts, (table.name for table in program.tables))
    reads = NameUsage.of(program).reads
    neighbours: dict[str, set[str]] = defaultdict(set)
    for names in (*facts, *({name, *uncertain & reads[name]} for name in program.concluded)):
        for name in names:
            neighbours[name] |= names
    connected = reachable([target], neighbours.__getitem__)
    rules = tuple(rule for rule in program.belief_rules if rule.conclusion.atom.name in connected)
    return evolve(program, belief_rules=rules, concluded=program.concluded & connected)


def _checked_target(program: Program, table: Table, target: str | None) -> str:
    if target is not None:
        find_column(table, target)
        if target in program.inferred and not program.signatures[target].arity:
            return target
    names = concluded_columns(program, table)
    if target is None and len(names) == 1:
        return names[0]
    if target is None:
        message = "the rules conclude several columns of this table"
    else:
        message = f"no belief rule concludes {printer.name(target)}"
    hint = f"name one of these with --target: {listed(names, 30)}"
    raise RuleError(Diagnostic("unfit-target", message, Span.at(table.path), hint))
