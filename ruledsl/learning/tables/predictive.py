"""Rule-set induction by minimum description length (MDL), to predict one column."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from ruledsl.arrays.bitsets import popcount
from ruledsl.arrays.types import Ids
from ruledsl.data.dataset import Dataset
from ruledsl.data.table import Table
from ruledsl.diagnostics import Diagnostic, Span, plural
from ruledsl.learning.progress import Progress
from ruledsl.learning.rounding import nudged, rounded
from ruledsl.learning.tables.columns import ColumnProfile, TableProfile, listed, most_values
from ruledsl.learning.tables.conditions import Body, condition_bits
from ruledsl.learning.tables.counting import SupportCounter
from ruledsl.learning.tables.mdl import ScoredRule, m_estimate
from ruledsl.learning.tables.selection import RuleSelector
from ruledsl.learning.tables.settings import TableSettings
from ruledsl.learning.tables.training import TrainingSet
from ruledsl.learning.tables.writing import CountedRule, FoundRules
from ruledsl.syntax import printer

SAMPLE_ROWS = 100_000
_RARE_CLASS_ROWS = 500  # a sample grows to hold this many of each class,
_LARGEST_SAMPLE = 10  # up to this many times its size
_SAMPLE_CELLS = 50_000_000
_LONGEST = 64  # conditions in a rule, unless the settings say otherwise


def predictive_rules(
    data: Dataset,
    profile: TableProfile,
    settings: TableSettings,
    counter: SupportCounter,
    progress: Progress,
) -> FoundRules:
    """The passes: sample the rows, select rules by MDL, count them on all rows, and break ties."""
    target = profile.target
    assert target is not None
    sample = data.sample(target.column, _sample_size(target, len(data.header.columns)))
    training = TrainingSet(sample, profile.inputs, target, counter)
    selected = RuleSelector(training, settings.max_conditions or _LONGEST, progress).select()
    if not selected.rules:
        return FoundRules([], [], [_no_rules(target, settings, Span.at(data.header.path))])
    rules = _break_ties(_counted_on_all_rows(selected.rules, data, target))
    return FoundRules(rules, list(_remarks(len(rules), len(sample), profile.inputs, target)), [])


def _sample_size(target: ColumnProfile, columns: int) -> int:
    rarest = target.counts[target.counts > 0].min() / target.counts.sum()
    most = min(_LARGEST_SAMPLE * SAMPLE_ROWS, _SAMPLE_CELLS // columns)
    return min(max(SAMPLE_ROWS, int(_RARE_CLASS_ROWS / rarest)), most)


def _counted_on_all_rows(
    rules: Sequence[ScoredRule], data: Dataset, target: ColumnProfile
) -> list[CountedRule]:
    bodies, known = [(rule.body, rule.label) for rule in rules], int(target.counts.sum())
    counts = reduce(np.add, data.parts.map(_count, bodies, target)).tolist()
    return [
        CountedRule(
            body,
            target.equals(label),
            hits,
            covered,
            m_estimate(hits, covered, target.counts[label], known),
        )
        for (body, label), (hits, covered) in zip(bodies, counts, strict=True)
    ]


def _count(part: Table, rules: Sequence[tuple[Body, int]], target: ColumnProfile) -> Ids:
    """For each rule, its hits and the rows that it covers."""
    counts = np.empty((len(rules), 2), np.int64)
    for place, (body, label) in enumerate(rules):
        bits = condition_bits(part, [target.equals(label), target.known(), *body])
        counts[place] = popcount(bits[:2] & np.bitwise_and.reduce(bits[2:]))
    return counts


def _break_ties(rules: list[CountedRule]) -> list[CountedRule]:
    """The rules, rounded and most probable first, with ties between classes broken.

    Equally probable rules for two classes would leave the rows that both cover undecided.
    """
    done: list[CountedRule] = []
    for rule in sorted(rules, key=lambda rule: -rule.probability):
        probability = rounded(rule.probability)
        for earlier in done:
            if earlier.probability <= probability and _may_clash(earlier, rule):
                probability = nudged(earlier.probability, -1)
        done.append(rule._replace(probability=probability))
    return done


def _may_clash(one: CountedRule, other: CountedRule) -> bool:
    exclusive = any(a.excludes(b) for a in one.conditions for b in other.conditions)
    return one.conclusion != other.conclusion and not exclusive


def _remarks(
    rules: int, sampled: int, inputs: Sequence[ColumnProfile], target: ColumnProfile
) -> Iterator[str]:
    name, known = printer.name(target.name), int(target.counts.sum())
    yield f"{plural(rules, 'rule')} to predict {name}, from {plural(known, 'row')}."
    yield "Of the rules that apply and are not overridden, the most probable decides."
    if sampled < known:
        yield f"They were chosen on a sample of {sampled:,} rows, and counted on all."
    searched = most_values(sampled)
    if crowded := [f.name for f in inputs if len(f.values) - f.numbers > searched]:
        yield f"Only the {searched:,} commonest values of {listed(crowded)} were tried."


def _no_rules(target: ColumnProfile, settings: TableSettings, where: Span) -> Diagnostic:
    name = printer.name(target.name)
    message = f"no rule predicts {name} better than chance would, so only base rates are written"
    hint = "--top 20 lists the best rules by J, however weak"
    if settings.max_conditions:
        hint = f"raise --max-conditions from {settings.max_conditions}; or {hint}"
    return Diagnostic("no-rules", message, where, hint, "warning")
