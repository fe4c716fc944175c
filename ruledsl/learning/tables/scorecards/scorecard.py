"""Scorecards: logistic rule ensembles, written as rules whose evidence adds up."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial, reduce

import numpy as np

from ruledsl.arrays.bitsets import Bits, unpack, words_for
from ruledsl.arrays.types import Floats, Ids
from ruledsl.data.dataset import Dataset
from ruledsl.data.partitions import Partitions
from ruledsl.data.table import Table
from ruledsl.learning.progress import Progress
from ruledsl.learning.rounding import decisive, rounded, rounded_together
from ruledsl.learning.tables.columns import TableProfile
from ruledsl.learning.tables.conditions import body_bits
from ruledsl.learning.tables.counting import SupportCounter
from ruledsl.learning.tables.scorecards import logistic
from ruledsl.learning.tables.scorecards.centring import Centring
from ruledsl.learning.tables.scorecards.ensemble import Ensemble
from ruledsl.learning.tables.scorecards.logistic import Derivatives
from ruledsl.learning.tables.scorecards.penalised_loss import FittedEnsemble
from ruledsl.learning.tables.scorecards.stepwise import StepwiseSelector
from ruledsl.learning.tables.settings import DEFAULT_CONDITIONS, TableSettings
from ruledsl.learning.tables.training import TrainingSet, training_rows
from ruledsl.learning.tables.writing import (
    CountedRule,
    FoundRules,
    counts_text,
    no_rules,
    search_remarks,
)

SAMPLE_ROWS = 30_000
_SAMPLE_CELLS = 1_500_000  # a wide table gets fewer rows, as each cell has tens of indicators
_FEWEST_ROWS = 4_000
_MOST_RULES = 50  # unless the settings say otherwise,
_RULES_PER_CLASS = 12  # or the classes are many
_WORDS_AT_ONCE = 128
_TOLERANCE = 1e-3
_LONGEST_ODDS = 25  # in log-odds; beyond it, a probability would be written as certain

_Part = tuple[Bits, Ids, Floats]
"""The rows in which each rule counts, and each row's class and weight."""


def scorecard_rules(
    data: Dataset,
    profile: TableProfile,
    settings: TableSettings,
    counter: SupportCounter,
    progress: Progress,
) -> FoundRules:
    """The passes: take a case-control sample, select rules, centre them, and fit on all rows."""
    target = profile.target
    assert target is not None
    size = int(np.clip(_SAMPLE_CELLS // len(data.header.columns), _FEWEST_ROWS, SAMPLE_ROWS))
    sample = training_rows(data, profile, size, balanced=True)
    training = TrainingSet(sample, profile.inputs, target, counter, balanced=True)
    classes = len(target.values)
    labels = [1 - target.commonest] if classes == 2 else range(classes)
    most = settings.max_rules or max(_MOST_RULES, _RULES_PER_CLASS * classes)
    longest = settings.max_conditions or DEFAULT_CONDITIONS
    selector = StepwiseSelector(training, longest, most, progress)
    selected = selector.select(Ensemble.of_intercepts(labels))
    start = _prior_corrected(selected, training.class_sizes, target.counts)
    centring = Centring(training, target.counts, selected.ensemble, start, longest)
    room = (settings.max_rules or math.inf) - selected.ensemble.size
    centred = None if settings.baskets else centring.centred(room)  # no item is ever unknown
    ensemble, start, precision = centred or (selected.ensemble, start, selected.ensemble.precision)

    parts = data.parts.keep(_design, ensemble, profile)
    evaluate = partial(_summed_derivatives, parts, ensemble.labels, classes)
    fixed = len(labels) if centred else 0
    weights, _ = logistic.newton(evaluate, precision, start, _TOLERANCE, fixed)
    counts = reduce(np.add, data.parts.map(_count, ensemble, profile))
    uncentred = ensemble.size and not centred
    remark = "where no rule applies; {} in all" if uncentred else "base rate: {}"
    rules = list(_counted_rules(ensemble, weights, counts, profile, remark))
    remarks = [
        *search_remarks(ensemble.size, len(sample), profile),
        "Each rule that applies and is not overridden adds the log-odds in its comment to those of"
        " the base rate. Its probability is what it would give as the only clue.",
    ]
    if not ensemble.size:
        return FoundRules(rules, [], [no_rules(data, settings)], combine="evidence")
    return FoundRules(rules, remarks, [], combine="evidence")


def _prior_corrected(selected: FittedEnsemble, sampled: Ids, counts: Floats) -> Floats:
    """The weights, with the intercepts moved from the sample's class sizes to the table's."""
    shifts = np.log((counts + 1) / (sampled + 1))
    shifts -= shifts[counts.argmax()]
    intercepts = np.array([not body for body, _ in selected.ensemble.clues])
    weights: Floats = selected.weights + intercepts * shifts[selected.ensemble.labels]
    return weights


def _design(part: Table, ensemble: Ensemble, profile: TableProfile) -> _Part:
    covered = body_bits(part, [body for body, _ in ensemble.clues])
    return ensemble.active(covered), *profile.outcomes(part)


def _summed_derivatives(
    parts: Partitions[_Part], labels: Ids, classes: int, weights: Floats
) -> Derivatives:
    return reduce(Derivatives.plus, parts.map(_derivatives, labels, classes, weights))


def _derivatives(part: _Part, labels: Ids, classes: int, weights: Floats) -> Derivatives:
    bits, codes, sizes = part

    def of_block(word: int) -> Derivatives:
        rows = slice(64 * word, 64 * (word + _WORDS_AT_ONCE))
        observed = (codes[rows] == np.arange(classes)[:, None]) * sizes[rows]
        features = unpack(bits[:, word : word + _WORDS_AT_ONCE], observed.shape[1])
        return logistic.derivatives(features.astype(float), labels, observed, weights)

    blocks = range(0, max(1, words_for(len(codes))), _WORDS_AT_ONCE)
    return reduce(Derivatives.plus, map(of_block, blocks))


def _count(part: Table, ensemble: Ensemble, profile: TableProfile) -> Floats:
    return profile.class_counts(part, body_bits(part, [body for body, _ in ensemble.clues]))


def _counted_rules(
    ensemble: Ensemble, weights: Floats, counts: Floats, profile: TableProfile, remark: str
) -> Iterator[CountedRule]:
    """The base rates, and then the rules by column: those of one column before interactions."""
    target = profile.target
    assert target is not None
    logits = np.zeros(len(target.values))
    for (body, label), weight in zip(ensemble.clues, weights, strict=True):
        logits[label] += 0 if body else weight
    odds = np.exp(np.maximum(logits - logits.max(), -_LONGEST_ODDS))
    base_rates = decisive(rounded_together((odds / odds.sum()).tolist()), int(odds.argmax()))

    def reading_order(place: int) -> tuple[object, ...]:
        body, label = ensemble.clues[place]
        columns = sorted({item.column for item in body})
        return len(columns) > 1, columns, label, [(item.low, item.high) for item in body]

    for place in sorted(range(len(weights)), key=reading_order):
        body, label = ensemble.clues[place]
        base, tally = base_rates[label], counts_text(counts[place, label], counts[place].sum())
        if not body:
            yield CountedRule((), target.equals(label), base, remark.format(tally))
            continue
        logit = np.clip(np.log(base / (1 - base)) + weights[place], -_LONGEST_ODDS, _LONGEST_ODDS)
        probability = rounded(1 / (1 + np.exp(-logit)))
        points = np.log(probability / (1 - probability) * (1 - base) / base)
        yield CountedRule(body, target.equals(label), probability, f"{points:+.2f}  {tally}")
