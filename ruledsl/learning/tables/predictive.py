"""A predictive rule set for a table: chosen in memory, and counted on every row."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ruledsl.data.dataset import Dataset
from ruledsl.data.table import Table
from ruledsl.learning.progress import Progress
from ruledsl.learning.rounding import nudged, rounded
from ruledsl.learning.tables.bitsets import Ints, count
from ruledsl.learning.tables.columns import Feature, Survey, item_bits, listed, most_values
from ruledsl.learning.tables.mdl import estimate
from ruledsl.learning.tables.selection import Selector
from ruledsl.learning.tables.settings import TableSettings
from ruledsl.learning.tables.training import Body, Examples
from ruledsl.learning.tables.writing import CountedRule, Outcome
from ruledsl.syntax import printer
from ruledsl.syntax.diagnostics import Diagnostic, Span, plural

SAMPLE_ROWS = 100_000
_RARE_CLASS_ROWS = 500  # a sample grows to hold this many of each class,
_LARGEST_SAMPLE = 10  # up to this many times its size
_SAMPLE_CELLS = 50_000_000
_LONGEST = 64


def predictive_rules(
    data: Dataset, survey: Survey, settings: TableSettings, progress: Progress
) -> Outcome:
    target = survey.target
    assert target is not None
    known = int(target.counts.sum())
    table = data.sample(target.column, _sample_size(target, len(data.header.columns)))
    examples = Examples(table, survey.inputs, target)
    chosen = Selector(examples, settings.max_conditions or _LONGEST, progress).select().rules

    bodies = [(rule.body, rule.label) for rule in chosen]
    counts = reduce(np.add, data.parts.map(_count, bodies, target)).tolist()
    rules = [
        CountedRule(
            body,
            target.equals(label),
            hits,
            covered,
            estimate(hits, covered, target.counts[label], known),
        )
        for (body, label), (hits, covered) in zip(bodies, counts, strict=True)
    ]
    rules = _untied(sorted(rules, key=lambda rule: -rule.probability))
    name = printer.name(target.name)
    remarks = [
        f"{plural(len(rules), 'rule')} to predict {name}, from {plural(known, 'row')}.",
        "Of the rules that apply and are not overridden, the most probable decides.",
    ]
    if len(table) < known:
        remarks.append(f"They were chosen on a sample of {len(table):,} rows, and counted on all.")
    searched = most_values(len(table))
    if crowded := [f.name for f in survey.inputs if len(f.values) - f.numbers > searched]:
        remarks.append(f"Only the {searched:,} commonest values of {listed(crowded)} were tried.")
    notes = [] if rules else [_no_rules(name, settings, Span.at(data.header.path))]
    return Outcome(rules, remarks if rules else [], notes)


def _sample_size(target: Feature, columns: int) -> int:
    rarest = target.counts[target.counts > 0].min() / target.counts.sum()
    most = min(_LARGEST_SAMPLE * SAMPLE_ROWS, _SAMPLE_CELLS // columns)
    return min(max(SAMPLE_ROWS, int(_RARE_CLASS_ROWS / rarest)), most)


def _untied(rules: list[CountedRule]) -> list[CountedRule]:
    """Equally probable rules for two classes would leave their common rows undecided."""
    done: list[CountedRule] = []
    for rule in rules:
        probability = rounded(rule.probability)
        for earlier in done:
            if earlier.probability <= probability and _may_clash(earlier, rule):
                probability = nudged(earlier.probability, -1)
        done.append(rule._replace(probability=probability))
    return done


def _may_clash(one: CountedRule, other: CountedRule) -> bool:
    exclusive = any(a.excludes(b) for a in one.conditions for b in other.conditions)
    return one.conclusion != other.conclusion and not exclusive


def _count(part: Table, rules: Sequence[tuple[Body, int]], target: Feature) -> Ints:
    """For each rule, its hits and the rows that it covers."""
    counts = np.empty((len(rules), 2), np.int64)
    for place, (body, label) in enumerate(rules):
        bits = item_bits(part, [target.equals(label), target.known(), *body])
        counts[place] = count(bits[:2] & np.bitwise_and.reduce(bits[2:]))
    return counts


def _no_rules(name: str, settings: TableSettings, where: Span) -> Diagnostic:
    message = f"no rule predicts {name} better than chance would, so only base rates are written"
    hint = "--top 20 lists the best rules by J, however weak"
    if settings.max_conditions:
        hint = f"raise --max-conditions from {settings.max_conditions}; or {hint}"
    return Diagnostic("no-rules", message, where, hint, "warning")
