"""The table learner: profile the columns, search for rules, and write them as a file."""

from __future__ import annotations

from attrs import evolve

from ruledsl.data.dataset import Dataset
from ruledsl.diagnostics import Diagnostic, RuleError, Span
from ruledsl.learning.learned import Learned
from ruledsl.learning.progress import Progress, quiet
from ruledsl.learning.tables import writing
from ruledsl.learning.tables.columns import TableProfile, profile_table
from ruledsl.learning.tables.counting import SupportCounter
from ruledsl.learning.tables.rule_sets.predictive import predictive_rules
from ruledsl.learning.tables.scorecards.scorecard import scorecard_rules
from ruledsl.learning.tables.settings import TableSettings
from ruledsl.learning.tables.top_rules.itrule import top_rules


def learn(data: Dataset, settings: TableSettings, progress: Progress = quiet) -> Learned:
    profile = profile_table(data, settings)
    _check_something_to_conclude(profile, Span.at(data.header.path))
    return learn_profiled(data, profile, settings, SupportCounter(), progress)


def learn_profiled(
    data: Dataset,
    profile: TableProfile,
    settings: TableSettings,
    counter: SupportCounter,
    progress: Progress = quiet,
) -> Learned:
    """Cross-validation starts here, since its folds share one profile and one counter."""
    search = predictive_rules if settings.predictive else top_rules
    if settings.combine == "evidence":
        search = scorecard_rules
    learned = search(data, profile, settings, counter, progress)
    notes = (*data.warnings, *profile.notes, *profile.spellings, *learned.notes)
    remarks = [*learned.remarks, *(f"Note: {note.message}." for note in notes)]
    return Learned(
        tuple(writing.lines(evolve(learned, remarks=remarks), profile, data.header)), notes
    )


def _check_something_to_conclude(profile: TableProfile, where: Span) -> None:
    if profile.target or any(not feature.numbers for feature in profile.inputs):
        return
    if profile.inputs:
        message = "every column holds numbers, and a rule concludes a category"
        hint = "name the column to conclude with --target, or add --categorical"
    else:
        message, hint = "no column is left to learn from", "rules need columns whose values repeat"
    raise RuleError(*profile.notes, Diagnostic("nothing-to-learn", message, where, hint))
