"""Rules as the learners hand them over.

Learned rules as the lines of a file.
"""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from attrs import frozen

from ruledsl.data.j_measure import j_measure
from ruledsl.learning.rounding import nudged, rounded, rounded_together, short_number
from ruledsl.learning.tables.columns import Feature, Item
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.diagnostics import Diagnostic
from ruledsl.syntax.tree import Atom, BeliefRule, Literal, Statement, VarDeclaration


class CountedRule(NamedTuple):
    """The conditions hold in `covered` rows of known conclusion, and it holds in `hits` of them."""

    conditions: tuple[Item, ...]
    conclusion: Item
    hits: int
    covered: int
    probability: float


@frozen
class Outcome:
    rules: list[CountedRule]
    remarks: list[str]
    """For the head of the file."""
    notes: list[Diagnostic]
    """For the head of the file, and for the user at once."""


def lines(
    remarks: list[str],
    rules: list[CountedRule],
    features: Mapping[int, Feature],
    target: Feature | None,
) -> Iterator[Statement | str]:
    """`features` are by column. The target gets its base rates even if no rule concludes it.

    Its rules leave rows to the commonest class, so a tie of base rates is tipped that way.
    """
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


def _base_rates(feature: Feature, decisive: bool) -> Iterator[BeliefRule]:
    counts, known = feature.counts.tolist(), int(feature.counts.sum())
    codes = [code for code, count in enumerate(counts) if count]
    shares = rounded_together([counts[code] / known for code in codes])
    rates = dict(zip(codes, shares, strict=True))
    first = feature.commonest
    while decisive and (rivals := [c for c in codes if c != first and rates[c] >= rates[first]]):
        rates[first], rates[rivals[0]] = nudged(rates[first], 1), nudged(rates[rivals[0]], -1)
    for code in [first] if len(counts) == 2 else codes:  # of two, one rate gives the other
        conclusion = literal(feature, feature.equals(code))
        comment = f"base rate: {counts[code]} of {known} rows"
        yield BeliefRule((), rates[code], conclusion, comment=comment)


def _rules(rules: list[CountedRule], features: Mapping[int, Feature]) -> Iterator[BeliefRule]:
    items = {item for rule in rules for item in (*rule.conditions, rule.conclusion)}
    literals = {item: literal(features[item.column], item) for item in items}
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


def _reading_order(item: Item) -> tuple[int, bool, Item]:
    """As the columns stand, with the lower end of a range first."""
    return item.column, not (item.threshold and item.low), item


def literal(feature: Feature, item: Item) -> Literal:
    atom, values = Atom(feature.name), feature.values
    if not item.threshold:
        return Literal(atom, "!=" if item.negated else "=", values[item.low])
    cut = item.low or item.high
    return Literal(atom, ">=" if item.low else "<", short_number(values[cut - 1], values[cut]))
