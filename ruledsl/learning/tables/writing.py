"""Writing learned belief rules as a file, with their counts in comments."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping
from itertools import compress, count, filterfalse, groupby
from typing import NamedTuple

from attrs import frozen

from ruledsl.arrays.types import Floats
from ruledsl.data.cells import UNKNOWN_VALUE
from ruledsl.data.dataset import Dataset
from ruledsl.data.table import Table
from ruledsl.diagnostics import Diagnostic, Span, plural
from ruledsl.learning.tables.columns import ColumnProfile, TableProfile, listed, most_values
from ruledsl.learning.tables.conditions import Body, ColumnCondition
from ruledsl.learning.tables.settings import TableSettings
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import (
    Atom,
    BeliefRule,
    Combine,
    Definition,
    Literal,
    Statement,
    VarDeclaration,
    Way,
)


class CountedRule(NamedTuple):
    """A rule as it is written: its probability is rounded, and its comment has its counts."""

    conditions: Body
    conclusion: ColumnCondition
    probability: float
    comment: str


@frozen
class FoundRules:
    """The result of a search."""

    rules: list[CountedRule]
    """The base rates come first."""
    remarks: list[str]
    """Comments for the top of the file."""
    notes: list[Diagnostic]
    """Warnings, which are both shown and written as comments."""
    combine: Way | None = None


def counts_text(hits: float, rows: float) -> str:
    """Sums of weights get a decimal."""
    return " of ".join(f"{count:.1f}".removesuffix(".0") for count in (hits, rows)) + " rows"


def base_rates(
    feature: ColumnProfile, rates: Mapping[int, float], counts: Floats, label: str
) -> list[CountedRule]:
    """Of two classes' rates, one implies the other, so only the commoner's is written."""
    only = feature.values.index(TRUE) if feature.item else feature.commonest
    rows = counts.sum()
    return [
        CountedRule(
            (), feature.equals(code), rates[code], label.format(counts_text(counts[code], rows))
        )
        for code in ([only] if len(feature.values) == 2 else rates)
    ]


def search_remarks(rules: int, sampled: int, profile: TableProfile) -> Iterator[str]:
    """What a predictive set was learned from."""
    assert profile.target is not None
    name, known = printer.name(profile.target.name), round(profile.target.counts.sum())
    yield f"{plural(rules, 'rule')} to predict {name}, from {plural(known, 'row')}."
    if profile.weights:
        yield profile.weights.remark
    if sampled < known:
        yield f"The rules were chosen on a sample of {sampled:,} rows, and fitted on all."
    searched = most_values(sampled)
    if crowded := [f.name for f in profile.inputs if len(f.values) - f.numbers > searched]:
        yield f"Only the {searched:,} commonest values of {listed(crowded)} were tried alone."


def no_rules(data: Dataset, settings: TableSettings) -> Diagnostic:
    name = printer.name(settings.target or "")
    message = f"no rule predicts {name} better than chance would, so only base rates are written"
    hint = "--top 20 lists the best rules by J, however weak"
    if settings.max_conditions:
        hint = f"raise --max-conditions from {settings.max_conditions}; or {hint}"
    return Diagnostic("no-rules", message, Span.at(data.header.path), hint, "warning")


def lines(learned: FoundRules, profile: TableProfile, header: Table) -> Iterator[Statement | str]:
    """Remarks, declarations, base rates, rules, and the definitions of sets of values."""
    features = profile.by_column
    for remark in learned.remarks:
        yield from textwrap.wrap(remark, 96, break_long_words=False, break_on_hyphens=False)
    items = dict.fromkeys(i for rule in learned.rules for i in (*rule.conditions, rule.conclusion))
    yield ""
    for column in sorted({item.column for item in items}):
        yield from _declaration(features[column], [i for i in items if i.column == column])
    if learned.combine and profile.target:
        yield Combine((Atom(profile.target.name),), learned.combine)

    sets = _set_names([item for item in items if item.members], header)
    literals = {
        i: Literal(sets[i]) if i.members else _literal(features[i.column], i) for i in items
    }

    def paragraph(rule: CountedRule) -> object:
        """A scorecard has one for each column, and one for the interactions."""
        columns = {item.column for item in rule.conditions}
        return (columns if len(columns) < 2 else None) if learned.combine else bool(columns)

    for _, rules in groupby(learned.rules, paragraph):
        yield ""
        for body, conclusion, probability, comment in rules:
            conditions = tuple(literals[item] for item in sorted(body, key=_reading_order))
            yield BeliefRule(conditions, probability, literals[conclusion], comment=comment)
    for item, name in sets.items():
        feature = features[item.column]
        yield ""
        for value in compress(feature.values, item.members):
            yield Definition(name, (Literal(Atom(feature.name), "=", value),))


def _declaration(feature: ColumnProfile, items: list[ColumnCondition]) -> Iterator[VarDeclaration]:
    """The `var` line of a column of categories. It lists the blank if a condition passes one."""
    named = any(item.members or 0 <= item.low < feature.numbers for item in items)
    as_codes = named and feature.may_be_categories and not any(item.threshold for item in items)
    if feature.item or not feature.declarable or (feature.numbers and not as_codes):
        return
    values = (TRUE, FALSE) if feature.values == (FALSE, TRUE) else tuple(feature.values)
    if feature.has_blanks and any(item.blank or item.negated for item in items):
        values = (*values, UNKNOWN_VALUE)
    if len(values) > 1:
        yield VarDeclaration(Atom(feature.name), values)


def _set_names(sets: list[ColumnCondition], header: Table) -> dict[ColumnCondition, Atom]:
    names: dict[ColumnCondition, Atom] = {}
    taken = {column.name for column in header.columns}
    for item in sets:
        stem = header.columns[item.column].name
        name = next(filterfalse(taken.__contains__, (f"{stem}-group-{n}" for n in count(1))))
        taken.add(name)
        names[item] = Atom(name)
    return names


def _reading_order(item: ColumnCondition) -> tuple[int, bool, ColumnCondition]:
    """In column order, with the lower bound of a range first."""
    return item.column, not (item.threshold and item.low), item


def _literal(feature: ColumnProfile, item: ColumnCondition) -> Literal:
    atom = Atom(feature.name)
    if item.threshold:
        return Literal(atom, ">=" if item.low else "<", feature.bound(item.cut - 1, item.cut))
    value = UNKNOWN_VALUE if item.blank else feature.values[item.low]
    return Literal(atom, "!=" if item.negated else "=", value)
