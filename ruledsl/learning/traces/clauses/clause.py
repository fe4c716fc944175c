"""What the passes over clauses share: claims, and the rows on which effects are compared."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from ruledsl.arrays.types import Mask
from ruledsl.learning.traces.relational.candidates import Candidate, Specificity
from ruledsl.learning.traces.relational.features import (
    Equal,
    Free,
    Holds,
    Term,
    replace_terms,
    with_supports,
)
from ruledsl.learning.traces.relational.log import Log
from ruledsl.learning.traces.relational.rows import StepRows, subsample
from ruledsl.learning.traces.relational.translation import Effects, WeightedEffects
from ruledsl.learning.traces.search.theory import Theory
from ruledsl.match.relation import Relation, concatenate

RuleProbabilities = dict[Candidate, float]

ALMOST_CERTAIN = 0.999
"""Caps a probability where a certain rule would wrongly silence others. It is refitted later."""

_MAX_ROWS = 100_000  # on which effects with free variables are compared


def unclaimed(log: Log, heads: Iterable[Holds], outcomes: Iterable[WeightedEffects]) -> Effects:
    """One of the `heads` for each variable and sign that none of the outcomes claims."""
    claimed = {(log.variable(head), head.sign) for _, effects in outcomes for head in effects}
    named = {(log.variable(head), head.sign): head for head in heads}
    return tuple(head for claim, head in named.items() if claim not in claimed)


def without_idle_zeros(rules: RuleProbabilities, specificity: Specificity) -> RuleProbabilities:
    """Drops the rules of probability 0 that override no other."""
    acting = [rule for rule, probability in rules.items() if probability]
    return {
        rule: probability
        for rule, probability in rules.items()
        if probability or any(specificity.is_more_specific(rule, other) for other in acting)
    }


def shared_rows(theory: Theory, action: str | None, heads: Sequence[Holds]) -> StepRows:
    """The action's steps, each with every binding of the heads' free variables in the examples."""
    log, frees = theory.space.log, heads[0].frees
    if not frees:
        return theory.space.scope(action).rows
    names = {head.pattern.name for head in heads}
    seen = (model.examples.rows for model in theory.models if model.examples.effect.name in names)
    bindings = concatenate([Relation((rows.steps, *map(rows.value, frees))) for rows in seen])
    bindings = bindings.take(log.takes(action, bindings.columns[0])).distinct()
    steps, *objects = bindings.take(subsample(np.arange(bindings.size), _MAX_ROWS)).columns
    return StepRows(log, steps, dict(zip(frees, objects, strict=True)))


def claimed_rows(
    rules: Iterable[Candidate], action: str | None, head: Holds, rows: StepRows
) -> Mask:
    """Where any of the rules applies to the head's variable, by whatever terms it names that."""
    log, claimed = rows.log, np.zeros(rows.size, np.bool_)
    variable = log.variable(head)
    for rule in rules:
        if rule.head.pattern.name != variable.name or len({action, rule.action} - {None}) > 1:
            continue
        pairs = list(zip(log.variable(rule.head).given, variable.given, strict=True))
        bindings: dict[Term, Term] = {a: b for a, b in pairs if isinstance(a, Free)}
        if set(rule.head.frees) <= bindings.keys():
            equalities = (Equal(a, b) for a, b in pairs if a not in bindings)
            body = with_supports((*replace_terms(rule.body, bindings), *equalities))
            claimed |= rows.where(body) & log.takes(rule.action, rows.steps)
    return claimed
