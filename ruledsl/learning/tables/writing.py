"""Writing learned belief rules as a file, with their counts in comments."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from attrs import frozen

from ruledsl.data.j_measure import j_measure
from ruledsl.diagnostics import Diagnostic
from ruledsl.learning.rounding import nudged, rounded, rounded_together, short_number
from ruledsl.learning.tables.columns import ColumnProfile, TableProfile
from ruledsl.learning.tables.conditions import ColumnCondition
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import Atom, BeliefRule, Literal, Statement, VarDeclaration


class CountedRule(NamedTuple):
    """Among rows with a known conclusion, it covers `covered` and is right in `hits`."""

    conditions: tuple[ColumnCondition, ...]
    conclusion: ColumnCondition
    hits: int
    covered: int
    probability: float


@frozen
class FoundRules:
    """The result of a search."""

    rules: list[CountedRule]
    remarks: list[str]
    """Comments for the top of the file."""
    notes: list[Diagnostic]
    """Warnings, which are both shown and written as comments."""


def lines(
    remarks: list[str], rules: list[CountedRule], profile: TableProfile
) -> Iterator[Statement | str]:
    """Remarks, declarations, base rates and rules. The target always gets its base rates."""
    features, target = profile.by_column, profile.target
    for remark in remarks:
        yield from textwrap.wrap(remark, 96, break_long_words=False, break_on_hyphens=False)
    concluded = {rule.conclusion.column for rule in rules} | ({target.column} if target else set())
    used = concluded | {item.column for rule in rules for item in rule.conditions}
    yield ""
    for feature in (features[column] for column in sorted(used)):
        if not feature.numbers and len(feature.values) > 1:
            values = (TRUE, FALSE) if feature.values == (FALSE, TRUE) else feature.values
            yield VarDeclaration(Atom(feature.name), values)
    yield ""
    for column in sorted(concluded):
        yield from _base_rates(features[column], decisive=target is not None)
    if rules:
        yield ""
        yield from _rules(rules, features)


def _base_rates(feature: ColumnProfile, decisive: bool) -> Iterator[BeliefRule]:
    """If `decisive`, a tie is broken for the commonest class, as the search assumed."""
    counts, known = feature.counts.tolist(), int(feature.counts.sum())
    codes = [code for code, count in enumerate(counts) if count]
    shares = rounded_together([counts[code] / known for code in codes])
    rates = dict(zip(codes, shares, strict=True))
    first = feature.commonest
    while decisive and (rivals := [c for c in codes if c != first and rates[c] >= rates[first]]):
        rates[first], rates[rivals[0]] = nudged(rates[first], 1), nudged(rates[rivals[0]], -1)
    for code in [first] if len(counts) == 2 else codes:  # of two rates, one implies the other
        conclusion = _literal(feature, feature.equals(code))
        comment = f"base rate: {counts[code]} of {known} rows"
        yield BeliefRule((), rates[code], conclusion, comment=comment)


def _rules(rules: list[CountedRule], features: Mapping[int, ColumnProfile]) -> Iterator[BeliefRule]:
    items = {item for rule in rules for item in (*rule.conditions, rule.conclusion)}
    literals = {item: _literal(features[item.column], item) for item in items}
    known = {item.column: int(features[item.column].counts.sum()) for item in items}
    counts = [
        (rule.hits, rule.covered, features[head.column].counts[head.low], known[head.column])
        for rule in rules
        for head in [rule.conclusion]
    ]
    for rule, j in zip(rules, j_measure(*zip(*counts, strict=True)).tolist(), strict=True):
        yield BeliefRule(
            tuple(literals[item] for item in sorted(rule.conditions, key=_reading_order)),
            rounded(rule.probability),
            literals[rule.conclusion],
            comment=f"J={abs(j):.6f}  {rule.hits} of {rule.covered} rows",
        )


def _reading_order(item: ColumnCondition) -> tuple[int, bool, ColumnCondition]:
    """In column order, with the lower bound of a range first."""
    return item.column, not (item.threshold and item.low), item


def _literal(feature: ColumnProfile, item: ColumnCondition) -> Literal:
    atom, values = Atom(feature.name), feature.values
    if not item.threshold:
        return Literal(atom, "!=" if item.negated else "=", values[item.low])
    cut = item.low or item.high
    return Literal(atom, ">=" if item.low else "<", short_number(values[cut - 1], values[cut]))
