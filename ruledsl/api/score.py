"""`score` and `audit`: how well the rules predict a table, facts or a trace."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any

from attrs import evolve

from ruledsl.api import arguments
from ruledsl.api.data_kinds import are_facts_for, as_trace, facts_for
from ruledsl.belief.options import AUTO, InferenceOptions
from ruledsl.diagnostics import Diagnostic, RuleError, Span

if TYPE_CHECKING:
    from ruledsl.belief.audit import Audit
    from ruledsl.belief.tables.threshold import DecisionThreshold
    from ruledsl.data.trace_columns import TraceColumns
    from ruledsl.files.sheet import Sheet
    from ruledsl.learning.relations.scoring import RelationScore
    from ruledsl.learning.tables.scoring import TableScore
    from ruledsl.learning.traces.scoring import TraceScore
    from ruledsl.program.model import Program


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
    trace = as_trace(program, data, columns)
    if trace is None and are_facts_for(program, data):
        from ruledsl.learning.relations.scoring import score as score_facts

        arguments.refuse_for_facts(weight=weight, threshold=threshold)
        held_out, path = facts_for(program, data)
        others = [facts_for(program, one)[0] for one in known]
        return score_facts(program, held_out, others, path, target, options)
    arguments.refuse({"known": tuple(known)}, "is for held-out facts with arguments")
    if trace is not None:
        from ruledsl.learning.traces.scoring import score as score_trace

        arguments.refuse_for_trace(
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
        add,
        sheets.map(_score_sheet, program, target, options, weight, arguments.threshold(threshold)),
    )
    if not total.rows:
        message = f"{total.target} is unknown in every row, so there is nothing to score against"
        hint = "`infer --data` gives decisions for rows whose value is not known"
        raise RuleError(Diagnostic("unfit-target", message, Span.at(total.path), hint))
    return total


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


def audit(program: Program, data: Any) -> Audit:
    if are_facts_for(program, data):
        from ruledsl.learning.relations.audit import audit as audit_facts

        return audit_facts(program, *facts_for(program, data))
    from ruledsl.api.letter_case import read_for_program
    from ruledsl.belief.audit import audit as audit_table
    from ruledsl.files.tables import read_sheet

    table, notes = read_for_program(program, read_sheet(data, program.reading))
    audited = audit_table(program, table)
    return evolve(audited, warnings=notes + audited.warnings)
