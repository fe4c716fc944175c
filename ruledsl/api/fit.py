"""`fit`: maximum-likelihood probabilities from a table, facts or a trace, in the rules' text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ruledsl.api.data_kinds import are_facts_for, as_trace, facts_for
from ruledsl.diagnostics import Diagnostic
from ruledsl.learning.progress import Progress, quiet
from ruledsl.syntax.edits import set_probabilities
from ruledsl.syntax.tree import Rule

if TYPE_CHECKING:
    from ruledsl.data.trace import Trace
    from ruledsl.data.trace_columns import TraceColumns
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
    trace = as_trace(program, data, columns)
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


def _fit_table(
    program: Program, data: Any, progress: Progress
) -> tuple[_Changes, list[Diagnostic]]:
    from ruledsl.api.letter_case import read_for_program
    from ruledsl.files.tables import read_sheet
    from ruledsl.learning.tables.fitting.fit import fit

    table, case_notes = read_for_program(program, read_sheet(data, program.reading))
    probabilities, notes = fit(program, table, progress)
    changes: _Changes = [(rule, [p]) for rule, p in probabilities if p != rule.probability]
    return changes, [*case_notes, *notes]


def _fit_facts(
    program: Program, data: Any, progress: Progress
) -> tuple[_Changes, list[Diagnostic]]:
    from ruledsl.learning.relations.fitting import fit

    fitted, notes = fit(program, *facts_for(program, data), progress)
    rules = program.belief_rules
    return [(rules[index], [p]) for index, p in fitted.items()], notes


def _fit_trace(program: Program, trace: Trace) -> tuple[_Changes, list[Diagnostic]]:
    from ruledsl.learning.traces.fitting import fit

    fitted, rules = fit(program, trace), program.action_rules
    notes = dict.fromkeys((*trace.warnings, *fitted.notes))
    return [(rules[index], values) for index, values in fitted.probabilities.items()], list(notes)
