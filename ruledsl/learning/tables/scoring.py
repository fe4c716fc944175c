"""Scoring belief rules on a table: confusion matrix, accuracy, log-loss and rule coverage."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from attrs import evolve, frozen

from ruledsl.belief.options import DEFAULTS, InferenceOptions
from ruledsl.belief.tables.columns import evidence, holds
from ruledsl.belief.tables.rows import TableInference
from ruledsl.data.cells import in_order
from ruledsl.data.table import Table
from ruledsl.diagnostics import Diagnostic, RuleError, Span, plural
from ruledsl.display.parts import Cell, Grid, Part, Styled
from ruledsl.display.result import Result
from ruledsl.learning.tables.columns import find_column, listed
from ruledsl.learning.tables.coverage import (
    concluded_columns,
    likelihoods,
    observed_column,
    support,
)
from ruledsl.program.model import Program
from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import TOLERANCE, Atom, Var

if TYPE_CHECKING:
    import pandas as pd

_FIGURES = (
    "target",
    "rows",
    "accuracy",
    "log_loss",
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
    covered: int
    hits: int


@frozen(repr=False)
class TableScore(Result):
    """The result of `score`. Scores add up, over partitions and over folds."""

    path: str
    target: str
    confusion: Counter[tuple[Constant, Constant | None]]
    """Row counts by observed value and decision. The decision is None for an undecided row."""
    loss: float
    """The sum of -ln(the probability of the row's value), impossible rows left out."""
    impossible: int
    """Rows whose value was given probability 0."""
    conflicts: int
    skipped: int
    """Rows in which the target is unknown."""
    coverage: tuple[RuleCoverage, ...]
    warnings: tuple[Diagnostic, ...] = ()
    fold_rules: tuple[int, ...] = ()
    """In cross-validation, the number of rules of each fold, without base rates."""

    @property
    def rows(self) -> int:
        return self.confusion.total()

    @property
    def correct(self) -> int:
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
    def undecided(self) -> int:
        return sum(n for (_, decision), n in self.confusion.items() if decision is None)

    def __add__(self, other: TableScore) -> TableScore:
        coverage = (
            mine._replace(covered=mine.covered + theirs.covered, hits=mine.hits + theirs.hits)
            for mine, theirs in zip(self.coverage, other.coverage, strict=True)
        )
        warnings = {warning.message: warning for warning in (*other.warnings, *self.warnings)}
        return evolve(
            self,
            confusion=self.confusion + other.confusion,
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

    def _cells(self) -> list[tuple[Constant, Constant | None, int]]:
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

    def parts(self) -> Iterator[Part]:
        folds = len(self.fold_rules)
        held_out = f", held out in {folds} folds" if folds else ""
        yield Styled(
            f"{printer.name(self.target)} in {plural(self.rows, 'row')}{held_out}", "title"
        )
        loss = "none" if self.log_loss is None else f"{self.log_loss:.4f} nats a row"
        figures = [
            ("accuracy", f"{self.accuracy:.2%} ({self.correct:,} right)"),
            ("log-loss", loss),
            ("undecided", plural(self.undecided, "row")),
            ("in conflict", plural(self.conflicts, "row")),
        ]
        if self.impossible:
            why = "given probability 0, and left out of the log-loss"
            figures.append(("impossible", f"{plural(self.impossible, 'row')} {why}"))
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
            [label(value), *(self.confusion[value, decision] for decision in decisions)]
            for value in classes
        ]
        return Grid(("value \\ decision", *map(label, decisions)), rows)


def score(
    program: Program,
    table: Table,
    target: str | None,
    options: InferenceOptions = DEFAULTS,
) -> TableScore:
    """Compares the decisions for `target` with its column. By default it is the one concluded."""
    target = _checked_target(program, table, target)
    place, atom, size = find_column(table, target), Atom(target), len(table)
    table = table.select(table.columns[place].codes >= 0)
    truth, unseen = observed_column(program, table, target)
    cells, warnings = evidence(program, table, [target])
    rows = TableInference(program, cells, len(table), [atom], options)
    verdicts = rows.answer()[atom]

    width = len(verdicts.values) + 1
    pairs, counts = np.unique(
        truth.codes.astype(np.int64) * width + verdicts.decision + 1, return_counts=True
    )
    decisions = (None, *verdicts.values)
    confusion: Counter[tuple[Constant, Constant | None]] = Counter()
    for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
        confusion[truth.values[pair // width], decisions[pair % width]] += count
    given = likelihoods(verdicts, truth)
    possible = given[given > TOLERANCE]

    coverage = []
    for rule in program.belief_rules:
        head = rule.conclusion
        if head.atom == atom and not isinstance(head.value, Var):
            covered = support(program, rule, cells, len(table)) >= 0.5
            hits = covered & holds(truth, head.op, head.value)
            coverage.append(
                RuleCoverage(
                    program.show(rule), rule.span.line, int(covered.sum()), int(hits.sum())
                )
            )
    return TableScore(
        table.path,
        target,
        confusion,
        loss=float(0 - np.log(possible).sum()),
        impossible=len(given) - len(possible),
        conflicts=int(verdicts.conflict.sum()),
        skipped=size - len(table),
        coverage=tuple(coverage),
        warnings=(*warnings, *unseen, *rows.warnings),
    )


def _checked_target(program: Program, table: Table, target: str | None) -> str:
    if target is not None:
        find_column(table, target)
    names = concluded_columns(program, table)
    if target is None and len(names) == 1:
        return names[0]
    if target in names:
        return target
    if target is None:
        message = "the rules conclude several columns of this table"
    else:
        message = f"no belief rule concludes {printer.name(target)}"
    hint = f"name one of these with --target: {listed(names, 30)}"
    raise RuleError(Diagnostic("unfit-target", message, Span.at(table.path), hint))
