"""Rule-set induction by minimum description length (MDL), to predict one column."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from ruledsl.arrays.bitsets import made_disjoint, popcount
from ruledsl.arrays.types import Floats, Ids
from ruledsl.data.dataset import Dataset
from ruledsl.data.j_measure import j_measure
from ruledsl.data.table import Table
from ruledsl.learning.progress import Progress
from ruledsl.learning.tables.columns import TableProfile
from ruledsl.learning.tables.conditions import Body, body_bits, not_overridden
from ruledsl.learning.tables.counting import SupportCounter
from ruledsl.learning.tables.rule_sets.mdl import RuleSet, ScoredRule
from ruledsl.learning.tables.rule_sets.rates import decision_list_rates
from ruledsl.learning.tables.rule_sets.selection import RuleSelector
from ruledsl.learning.tables.settings import TableSettings
from ruledsl.learning.tables.training import TrainingSet, training_rows
from ruledsl.learning.tables.writing import (
    CountedRule,
    FoundRules,
    base_rates,
    counts_text,
    no_rules,
    search_remarks,
)

SAMPLE_ROWS = 100_000
_LONGEST = 64  # conditions in a rule, unless the settings say otherwise


def predictive_rules(
    data: Dataset,
    profile: TableProfile,
    settings: TableSettings,
    counter: SupportCounter,
    progress: Progress,
) -> FoundRules:
    """The passes: sample the rows, select rules by MDL, and estimate their rates on all rows."""
    assert profile.target is not None
    sample = training_rows(data, profile, SAMPLE_ROWS)
    training = TrainingSet(sample, profile.inputs, profile.target, counter)
    longest, most = settings.max_conditions or _LONGEST, settings.max_rules or math.inf
    selected = RuleSelector(training, longest, most, progress).select()
    rules = counted_rules(selected, data, profile)
    if not selected.rules:
        return FoundRules(rules, [], [no_rules(data, settings)])
    remarks = [
        *search_remarks(len(selected.rules), len(sample), profile),
        "Of the rules that apply and are not overridden, the most probable decides.",
    ]
    return FoundRules(rules, remarks, [])


def counted_rules(selected: RuleSet, data: Dataset, profile: TableProfile) -> list[CountedRule]:
    """The base rates, and then the rules from the most probable down."""
    target, rules = profile.target, selected.rules
    assert target is not None
    bodies, labels = [*(rule.body for rule in rules), ()], [rule.label for rule in rules]
    parts = data.parts.map(_count, bodies, selected.override_places, profile.for_parts)
    covered, decided, shared = (reduce(np.add, counts) for counts in zip(*parts, strict=True))
    clash = np.array([[_may_clash(one, other) for other in rules] for one in rules])
    probabilities, rates = decision_list_rates(
        covered, decided, labels, shared[:-1, :-1] > 0, clash
    )

    counted = []
    for place, (rule, probability) in enumerate(zip(rules, probabilities, strict=True)):
        hits, rows = covered[place, rule.label], covered[place].sum()
        j = abs(j_measure(hits, rows, target.counts[rule.label], target.counts.sum()))
        comment = f"J={j:.6f}  {counts_text(hits, rows)}"
        if decided[place].sum() < rows:
            comment += f"; decides {counts_text(decided[place, rule.label], decided[place].sum())}"
        counted.append(CountedRule(rule.body, target.equals(rule.label), probability, comment))
    label = "base rate: {} that no rule covers" if rules else "base rate: {}"
    return [
        *base_rates(target, dict(enumerate(rates)), decided[-1], label),
        *sorted(counted, key=lambda rule: -rule.probability),
    ]


def _count(
    part: Table, bodies: Sequence[Body], overrides: list[tuple[int, int]], profile: TableProfile
) -> tuple[Floats, Floats, Ids]:
    """By class, the rows that each rule covers and that it decides; and those that two share."""
    covered = body_bits(part, bodies)
    applying = not_overridden(covered, overrides)
    return (
        profile.class_counts(part, covered),
        profile.class_counts(part, made_disjoint(applying)),
        np.array([popcount(rows & applying) for rows in applying]),
    )


def _may_clash(one: ScoredRule, other: ScoredRule) -> bool:
    exclusive = any(a.excludes(b) for a in one.body for b in other.body)
    return one.label != other.label and not exclusive
