"""Rules against data: maximum-likelihood fitting, and scoring."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any

from attrs import evolve

from ruledsl.api import usage
from ruledsl.api.relations import are_facts_for, is_rule_source, stated_in
from ruledsl.belief.options import AUTO, InferenceOptions
from ruledsl.diagnostics import Diagnostic, RuleError, Span
from ruledsl.learning.progress import Progress, quiet
from ruledsl.syntax.edits import set_probabilities
from ruledsl.syntax.tree import Rule

if TYPE_CHECKING:
    from ruledsl.belief.tables.threshold import DecisionThreshold
    from ruledsl.data.trace import Trace
    from ruledsl.data.trace_columns import TraceColumns
    from ruledsl.files.sheet import Sheet
    from ruledsl.learning.relations.scoring import RelationScore
    from ruledsl.learning.tables.scoring import TableScore
    from ruledsl.learning.traces.scoring import TraceScore
    from ruledsl.program.model import Program

_Changes = list[tuple[Rule, Sequence[float]]]


def fitted_text(
    program: Program,
    text: str,
    path: str,
    data: Any,
    columns: TraceColumns,
    progress: Progress | None,
) -> tuple[str, list[Diagnostic]]:
    """The text that `program` was read from, with fitted probabilities, and the warnings."""
    trace = _as_trace(program, data, columns)
    if trace is None and are_facts_for(program, data):
        changes, notes = _fit_facts(program, data, progress or quiet)
    elif trace is None:
        changes, notes = _fit_table(program, data, progress or quiet)
    else:
        changes, notes = _fit_trace(program, trace)
    included = {rule.span.path: rule.span for rule, _ in reversed(changes)}
    for other, span in included.items():
        if other != path:
            message = "the rules of this included file keep their probabilities"
            notes.append(Diagnostic("not-fitted", message, span, "fit that file too", "warning"))
    fitted = set_probabilities(text, [change for change in changes if change[0].span.path == path])
    return fitted, notes


def score(
    program: Program,
    data: Any,
    target: str | None,
    options: InferenceOptions,
    columns: TraceColumns,
    weight: str | None = None,
    threshold: float | str | None = None,
    known: Sequence[Any] = (),
) -> TableScore | TraceScore | RelationScore:
    trace = _as_trace(program, data, columns)
    if trace is None and are_facts_for(program, data):
        from ruledsl.learning.relations.scoring import score as score_facts

        usage.refuse_for_facts(weight=weight, threshold=threshold)
        held_out, path = stated_in(data, program.limits, program.reading)
        others = [stated_in(one, program.limits, program.reading)[0] for one in known]
        return score_facts(program, held_out, others, path, target, options)
    usage.refuse({"known": tuple(known)}, "is for held-out facts with arguments")
    if trace is not None:
        from ruledsl.learning.traces.scoring import score as score_trace

        usage.refuse_for_trace(
            target=target,
            method=options.method != AUTO,
            independent=options.independent,
            weight=weight,
            threshold=threshold,
        )
        return score_trace(program, trace)

    from ruledsl.files.tables import open_sheets

    sheets = open_sheets(data, options=program.reading)
    total: TableScore = reduce(
        add, sheets.map(_score_sheet, program, target, options, weight, usage.threshold(threshold))
    )
    if not total.rows:
        message = f"{total.target} is unknown in every row, so there is nothing to score against"
        hint = "`infer --data` gives decisions for rows whose value is not known"
        raise RuleError(Diagnostic("unfit-target", message, Span.at(total.path), hint))
    return total


def _as_trace(program: Program, data: Any, columns: TraceColumns) -> Trace | None:
    """The data as a trace, or None if it is a table or facts."""
    from ruledsl.files.traces import is_trace, read_trace

    if is_rule_source(data) or not is_trace(data, columns):
        usage.refuse_for_table(ignore=columns.ignore)
        return None
    yes_no = {name: signature.yes_no for name, signature in program.signatures.items()}
    return read_trace(data, columns, yes_no=yes_no, reading=program.reading)


def _fit_table(
    program: Program, data: Any, progress: Progress
) -> tuple[_Changes, list[Diagnostic]]:
    from ruledsl.api.letter_case import read_for_program
    from ruledsl.files.tables import read_sheet
    from ruledsl.learning.tables.fitting import fit

    table, case_notes = read_for_program(program, read_sheet(data, program.reading))
    probabilities, notes = fit(program, table, progress)
    rules = program.belief_rules
    return [
        (rules[index], [p]) for index, p in probabilities.items() if p != rules[index].probability
    ], [*case_notes, *notes]


def _fit_facts(
    program: Program, data: Any, progress: Progress
) -> tuple[_Changes, list[Diagnostic]]:
    from ruledsl.learning.relations.fitting import fit

    fitted, notes = fit(program, *stated_in(data, program.limits, program.reading), progress)
    rules = program.belief_rules
    return [(rules[index], [p]) for index, p in fitted.items()], notes


def _fit_trace(program: Program, trace: Trace) -> tuple[_Changes, list[Diagnostic]]:
    from ruledsl.learning.traces.fitting import fit

    fitted, rules = fit(program, trace), program.action_rules
    notes = dict.fromkeys((*trace.warnings, *fitted.notes))
    return [(rules[index], values) for index, values in fitted.probabilities.items()], list(notes)


def _score_sheet(
    sheet: Sheet,
    program: Program,
    target: str | None,
    options: InferenceOptions,
    weight: str | None,
    threshold: DecisionThreshold | None,
) -> TableScore:
    from ruledsl.api.letter_case import read_for_program
    from ruledsl.learning.tables.columns import find_column
    from ruledsl.learning.tables.scoring import score as score_table
    from ruledsl.learning.tables.weights import RowWeights

    table, notes = read_for_program(program, sheet)
    weights = None if weight is None else RowWeights.as_given(table, find_column(table, weight))
    scored = score_table(program, table, target, options, weights, threshold)
    return evolve(scored, warnings=notes + scored.warnings)
