"""Scores the interpreter's decisions against a table's own cells."""

from __future__ import annotations

from collections import Counter

import numpy as np

from ruledsl.belief.tables.columns import evidence, holds
from ruledsl.belief.tables.rows import Rows
from ruledsl.data.table import Table
from ruledsl.learning.tables.columns import find_column, listed
from ruledsl.learning.tables.sampling import take
from ruledsl.learning.tables.scores import Coverage, TableScore
from ruledsl.learning.tables.support import chances, outcomes, support
from ruledsl.program.model import Program
from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.diagnostics import Diagnostic, RuleError, Span, did_you_mean
from ruledsl.syntax.tree import TOLERANCE, Atom, Var


def concluded_columns(program: Program, table: Table) -> list[str]:
    """The table's columns that rules conclude."""
    names = [column.name for column in table.columns if column.name in program.concluded]
    if names := [name for name in names if not program.signatures[name].arity]:
        return names
    plain = sorted(name for name in program.concluded if not program.signatures[name].arity)
    if plain:
        guesses = (did_you_mean(name, (column.name for column in table.columns)) for name in plain)
        hint = "; ".join([f"they conclude {listed(plain)}", *filter(None, guesses)][:2])
    elif program.action_rules:
        hint = "action rules need a trace; a table is one if --action names its column of actions"
    else:
        hint = "a column is a variable without arguments, as in `Age > 60 -0.4-> Risk = high`"
    message = "no belief rule concludes a column of this table"
    raise RuleError(Diagnostic("missing-column", message, Span.at(table.path), hint))


def score(
    program: Program,
    table: Table,
    target: str | None,
    method: str = "auto",
    independent: bool = False,
) -> TableScore:
    """With no `target`, the one column that the rules conclude."""
    target = _checked_target(program, table, target)
    place, atom, size = find_column(table, target), Atom(target), len(table)
    table = take(table, table.columns[place].codes >= 0)
    truth, strange = outcomes(program, table, target)
    cells, warnings = evidence(program, table, [target])
    rows = Rows(program, cells, len(table), [atom], method, independent)
    verdicts = rows.answer()[atom]

    width = len(verdicts.values) + 1
    pairs, counts = np.unique(
        truth.codes.astype(np.int64) * width + verdicts.decision + 1, return_counts=True
    )
    decisions = (None, *verdicts.values)
    confusion: Counter[tuple[Constant, Constant | None]] = Counter()
    for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
        confusion[truth.values[pair // width], decisions[pair % width]] += count
    given = chances(verdicts, truth)
    possible = given[given > TOLERANCE]

    coverage = []
    for rule in program.belief_rules:
        head = rule.conclusion
        if head.atom == atom and not isinstance(head.value, Var):
            covered = support(program, rule, cells, len(table)) >= 0.5
            hits = covered & holds(truth, head.op, head.value)
            coverage.append(
                Coverage(program.show(rule), rule.span.line, int(covered.sum()), int(hits.sum()))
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
        warnings=(*warnings, *strange, *rows.warnings),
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
