"""Each effect's rules once their search is over, and the rows on which effects are compared."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import product
from operator import or_

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.types import Mask
from ruledsl.learning.traces.bits import from_integer, some
from ruledsl.learning.traces.candidates.log import Log
from ruledsl.learning.traces.candidates.rows import Rows
from ruledsl.learning.traces.candidates.terms import (
    Argument,
    Body,
    Feature,
    Free,
    Holds,
    Named,
    Rule,
    Same,
    Term,
    closed,
    rename,
    renamed,
    supports,
)
from ruledsl.learning.traces.candidates.views import Workshop
from ruledsl.learning.traces.growing.examples import Model
from ruledsl.match.relation import Relation, concatenate

Findings = dict[Rule, float]
"""Rules of one effect each, with their probabilities."""

Outcome = tuple[float, tuple[Holds, ...]]

_SITE_ROWS = 100_000


@frozen
class Clause:
    """A rule as it will be written: any number of outcomes, of any number of effects."""

    action: str | None
    body: Body
    outcomes: tuple[Outcome, ...]

    @staticmethod
    def of(rule: Rule, probability: float) -> Clause:
        return Clause(rule.action, rule.body, ((probability, (rule.head,)),))

    @cached_property
    def heads(self) -> tuple[Holds, ...]:
        return tuple(dict.fromkeys(head for _, heads in self.outcomes for head in heads))

    @cached_property
    def rules(self) -> list[Rule]:
        return [Rule(self.action, self.body, head) for head in self.heads]

    @property
    def trigger(self) -> tuple[str | None, frozenset[Feature]]:
        return self.action, frozenset(self.body)

    @property
    def acts(self) -> bool:
        return any(probability for probability, _ in self.outcomes)

    def overrides(self, other: Clause) -> bool:
        """Whether it is the more specific on an effect that both have."""
        if other.action not in (None, self.action):
            return False
        pairs = product(self.rules, other.rules)
        return any(a.head.sign == b.head.sign and a.overrides(b) for a, b in pairs)

    @property
    def certain(self) -> bool:
        return self.outcomes[0][0] == 1 and len(self.outcomes) == 1


def unspoken(log: Log, heads: Iterable[Holds], outcomes: Iterable[Outcome]) -> tuple[Holds, ...]:
    """One of the effects for each variable that the outcomes would not claim in its stead."""
    made = {(log.variable(head), head.sign) for _, own in outcomes for head in own}
    named = {(log.variable(head), head.sign): head for head in heads}
    return tuple(head for claim, head in named.items() if claim not in made)


def findings_of(model: Model) -> Findings:
    """The model's rules with their values spelt out, less those that do nothing."""
    found: Findings = {}
    for number, rule in enumerate(model.rules):
        probability, plain = float(model.probabilities[number]), _unified(_tied(model, rule))
        if _has_loose_value(model, plain):
            for own, rate in _by_value(model, number, plain):
                found.setdefault(own, rate)
        elif model.active[number] or probability:
            found[plain] = probability
    sole = model.examples.sole_action
    return useful({evolve(rule, action=rule.action or sole): p for rule, p in found.items()})


def useful(found: Findings) -> Findings:
    """A rule of probability 0 is of use only to override another."""
    acting = [rule for rule, probability in found.items() if probability]
    return {rule: p for rule, p in found.items() if p or any(map(rule.overrides, acting))}


def _tied(model: Model, rule: Rule) -> Rule:
    """A free term that was always one of the action's arguments is taken to be that."""
    examples = model.examples
    if rule.action is None or not frees_of(rule.head):
        return rule
    kin = [
        other
        for other in model.rules[1:]
        if other.head == rule.head and other.action == rule.action
    ]
    covered = from_integer(reduce(or_, (examples.cover(other)[0] for other in kin)), examples.size)
    rows = examples.rows.take(np.flatnonzero(covered))
    places = range(examples.shop.log.arities[rule.action])
    ties = (Same(Argument(place), free) for free in frees_of(rule.head) for place in places)
    return rule.plus(tie for tie in ties if rows.where([tie]).all())


def _unified(rule: Rule) -> Rule:
    """`x = t`, where x is free, is said by writing t for x."""
    for feature in rule.body:
        if isinstance(feature, Same) and feature.sign:
            for free, term in ((feature.right, feature.left), (feature.left, feature.right)):
                reaching = (t for support in supports([term]) for t in support.given)
                if isinstance(free, Free) and free not in reaching:
                    return _unified(_bound(rule, free, term))
    return rule


def _bound(rule: Rule, free: Free, term: Term) -> Rule:
    head = rename(rule.head, {free: term})
    assert isinstance(head, Holds)
    return Rule.of(rule.action, renamed(rule.body, {free: term}), head)


def _has_loose_value(model: Model, rule: Rule) -> bool:
    if not model.examples.population.facts.valued:
        return False
    value = rule.head.given[-1]
    binding = (f for f in rule.body if isinstance(f, Holds) and f.sign)
    return isinstance(value, Free) and not any(value in feature.given for feature in binding)


def _by_value(model: Model, number: int, rule: Rule) -> Iterator[tuple[Rule, float]]:
    examples, value = model.examples, rule.head.given[-1]
    assert isinstance(value, Free)
    active = model.chances(number) > 0
    for code in () if examples.population.countless else examples.population.values.tolist():
        changes = examples.did[active & (examples.rows.value(value) == code)]
        if len(changes):
            rate = min(float(changes.mean()), 0.99) if model.probabilities[number] else 0.0
            yield _bound(rule, value, Named(code)), rate


def frees_of(head: Holds) -> tuple[Free, ...]:
    return tuple(sorted({t for t in head.given if isinstance(t, Free)}, key=lambda t: t.place))


class Sites:
    """Rows for comparing effects: an action's steps, with each choice of free objects seen."""

    def __init__(self, shop: Workshop, examples: Mapping[str, Sequence[Rows]]) -> None:
        self.shop, self.log = shop, shop.log
        self._examples = examples

    def rows(self, action: str | None, heads: Sequence[Holds]) -> Rows:
        frees = frees_of(heads[0])
        if not frees:
            return self.shop.scope(action).rows
        names = dict.fromkeys(head.pattern.name for head in heads)
        seen = (rows for name in names for rows in self._examples[name])
        choices = concatenate([Relation((rows.steps, *map(rows.value, frees))) for rows in seen])
        choices = choices.take(self.log.takes(action, choices.columns[0])).distinct()
        steps, *objects = choices.take(some(np.arange(choices.size), _SITE_ROWS)).columns
        return Rows(self.log, steps, dict(zip(frees, objects, strict=True)))

    def claimed(self, rules: Iterable[Rule], action: str | None, head: Holds, rows: Rows) -> Mask:
        """Where any of the rules applies to the effect's variable, under whatever name."""
        claimed = np.zeros(rows.size, np.bool_)
        variable = self.log.variable(head)
        for rule in rules:
            if rule.head.pattern.name != variable.name or len({action, rule.action} - {None}) > 1:
                continue
            pairs = list(zip(self.log.variable(rule.head).given, variable.given, strict=True))
            renaming: dict[Term, Term] = {own: t for own, t in pairs if isinstance(own, Free)}
            if set(frees_of(rule.head)) <= renaming.keys():
                same = tuple(Same(own, term) for own, term in pairs if own not in renaming)
                body = closed((*renamed(rule.body, renaming), *same))
                claimed |= rows.where(body) & self.log.takes(rule.action, rows.steps)
        return claimed
