"""Stratified k-fold cross-validation of the table learner."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce
from operator import add

import numpy as np
from attrs import evolve

from ruledsl.arrays.types import Ids
from ruledsl.belief.tables.threshold import DecisionThreshold
from ruledsl.data.dataset import Dataset
from ruledsl.diagnostics import Diagnostic, RuleError, Span, plural
from ruledsl.learning.progress import Progress
from ruledsl.learning.tables.columns import find_column, profile_table
from ruledsl.learning.tables.counting import SupportCounter
from ruledsl.learning.tables.learner import learn_profiled
from ruledsl.learning.tables.scoring import TableScore, score
from ruledsl.learning.tables.settings import TableSettings
from ruledsl.learning.tables.weights import repeated
from ruledsl.program.model import Program
from ruledsl.syntax.tree import Statement

_MOST_ROWS = 1_000_000  # a larger table is validated on a sample of this size


def cross_validate(
    data: Dataset,
    settings: TableSettings,
    folds: int,
    seed: int,
    read_back: Callable[[Iterable[Statement | str]], Program],
    progress: Progress,
    threshold: DecisionThreshold | None = None,
) -> TableScore:
    """Scores each fold with rules learned on the others. `read_back` parses a learned file."""
    assert settings.target is not None
    place = find_column(data.header, settings.target)
    table = data.sample(place, _MOST_ROWS)
    profile, counter = profile_table(data, settings), SupportCounter(searches=folds)
    if profile.weights and profile.weights.frequencies:  # the rows behind a count are dealt singly
        times = profile.weights.of(table)
        table = repeated(table, times * min(1, _MOST_ROWS / times.sum()))
        profile = evolve(profile, weights=None)
    if len(table) < folds:
        message = f"{plural(len(table), 'row')} cannot be dealt into {folds} folds"
        raise RuleError(Diagnostic("too-few-rows", message, Span.at(table.path), "lower --cv"))
    if threshold and threshold.value is None and profile.target:
        threshold = evolve(
            threshold, value=profile.target.values[int(profile.target.counts.argmin())]
        )
    fold_of = stratified_folds(table.columns[place].codes, folds, seed)

    def held_out(fold: int) -> TableScore:
        progress("folds", fold, folds)
        training = Dataset.of(table.select(fold_of != fold))
        program = read_back(
            learn_profiled(training, profile.recounted(training), settings, counter).lines
        )
        result = score(
            program,
            table.select(fold_of == fold),
            settings.target,
            weights=profile.weights,
            threshold=threshold,
        )
        rules = sum(bool(rule.conditions) for rule in program.belief_rules)
        return evolve(result, coverage=(), warnings=(), fold_rules=(rules,))

    total = reduce(add, map(held_out, range(folds)))
    return evolve(total, skipped=data.rows - int(data.counts[place].sum()))


def stratified_folds(classes: Ids, folds: int, seed: int) -> Ids:
    """Each row's fold, with every class spread evenly over the folds."""
    shuffled = np.random.default_rng(seed).permutation(len(classes))
    fold_of = np.empty(len(classes), np.int64)
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    fold_of[by_class] = np.arange(len(classes)) % folds
    return fold_of
