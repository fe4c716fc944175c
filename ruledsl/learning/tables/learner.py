"""From a table to the lines of a rule file."""

from __future__ import annotations

from ruledsl.data.dataset import Dataset
from ruledsl.learning.learned import Learned
from ruledsl.learning.progress import Progress, quiet
from ruledsl.learning.tables import writing
from ruledsl.learning.tables.columns import Survey, doubts, survey
from ruledsl.learning.tables.itrule import best_rules
from ruledsl.learning.tables.predictive import predictive_rules
from ruledsl.learning.tables.settings import TableSettings
from ruledsl.syntax.diagnostics import Diagnostic, RuleError, Span


def learn(data: Dataset, settings: TableSettings, progress: Progress = quiet) -> Learned:
    columns = survey(data, settings)
    _check_enough(columns, Span.at(data.header.path))
    return learn_from(data, columns, settings, progress)


def learn_from(
    data: Dataset, columns: Survey, settings: TableSettings, progress: Progress = quiet
) -> Learned:
    search = predictive_rules if settings.predictive else best_rules
    outcome = search(data, columns, settings, progress)
    features = {f.column: f for f in (*columns.inputs, columns.target) if f}
    doubted = (note for f in features.values() for note in doubts(f, Span.at(data.header.path)))
    notes = (*data.warnings, *columns.notes, *doubted, *outcome.notes)
    remarks = [*outcome.remarks, *(f"Note: {note.message}." for note in notes)]
    return Learned(tuple(writing.lines(remarks, outcome.rules, features, columns.target)), notes)


def _check_enough(columns: Survey, where: Span) -> None:
    if columns.target or any(not feature.numbers for feature in columns.inputs):
        return
    if columns.inputs:
        message = "every column holds numbers, and a rule concludes a category"
        hint = "name the column to conclude with --target, or add --categorical"
    else:
        message, hint = "no column is left to learn from", "rules need columns whose values repeat"
    raise RuleError(*columns.notes, Diagnostic("nothing-to-learn", message, where, hint))
