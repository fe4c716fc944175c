"""Outcome induction across quantifiers: effects that happen only along with one on other objects.

`outcomes` joins effects that have the same free variables. In `~On(w, t) & Done(t)` they differ.
There `Done(t)` is a consequence of the cause `~On(w, t)`, and joins the cause's outcomes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress, permutations

import numpy as np
from attrs import frozen

from ruledsl.arrays.keys import group
from ruledsl.arrays.types import Ids, Mask
from ruledsl.learning.traces import objective
from ruledsl.learning.traces.clauses.clause import RuleProbabilities
from ruledsl.learning.traces.clauses.outcomes import induce_outcomes
from ruledsl.learning.traces.relational.candidates import ActionClause, Candidate
from ruledsl.learning.traces.relational.features import (
    Body,
    EachMatch,
    Holds,
    Term,
    replace_terms,
    with_supports,
)
from ruledsl.learning.traces.relational.rows import StepRows
from ruledsl.learning.traces.relational.translation import WeightedEffects
from ruledsl.learning.traces.search.theory import Theory
from ruledsl.match.relation import Relation


@frozen(eq=False)
class Consequence:
    rule: Candidate
    """The rule that it replaces."""
    cause: Holds
    head: Holds
    """The rule's effect, in the cause's terms."""
    conditions: Body
    """Those of the rule that the cause does not imply."""
    changes: StepRows
    """A row for each time that the cause happened."""


def find_consequences(theory: Theory, rules: RuleProbabilities) -> list[Consequence]:
    """Each effect with one rule under an action is tried against the others, the widest first."""
    by_effect: dict[tuple[str | None, str, bool], list[Candidate]] = defaultdict(list)
    for rule in rules:
        by_effect[rule.action, rule.head.pattern.name, rule.head.sign].append(rule)
    uncertain = [
        same
        for same in by_effect.values()
        if all(rules[rule] < 1 and rule.head == same[0].head for rule in same)
        if any(map(rules.get, same)) and not theory.is_arrival(same[0].head)
    ]
    uncertain.sort(key=lambda same: -len(same[0].head.frees))
    found: dict[Candidate, Consequence] = {}
    for place, (cause, *_) in enumerate(uncertain):
        later = (same[0] for same in uncertain[place + 1 :] if len(same) == 1)
        others = [r for r in later if r.action == cause.action and r.head.frees != cause.head.frees]
        if cause in found or not cause.head.frees or not others:
            continue
        steps = _steps(theory, rules, cause)
        changes = _changes(theory, cause.head, steps)
        for rule in others:
            if rule not in found and steps[_steps(theory, rules, rule)].all():
                tried = _consequences(theory, rules, cause.head, changes, rule)
                if consequence := next(tried, None):
                    found[rule] = consequence
    return list(found.values())


def _steps(theory: Theory, rules: RuleProbabilities, rule: Candidate) -> Mask:
    """The steps of the rule's action. For any action, those with no rule of their own for it."""
    log = theory.space.log
    name, sign = rule.head.pattern.name, rule.head.sign
    named = {r.action for r in rules if (r.head.pattern.name, r.head.sign) == (name, sign)}
    actions = [rule.action] if rule.action else [a for a in log.taking if a not in named]
    return np.asarray(np.any([np.zeros(log.size), *(log.taking[a] for a in actions)], axis=0))


def _changes(theory: Theory, head: Holds, steps: Mask) -> StepRows:
    """The logged changes that the head describes, with its free variables bound."""
    log = theory.space.log
    effect = next(e for e in log.effects if (e.name, e.sign) == (head.pattern.name, head.sign))
    roots: dict[Term, Ids] = {free: effect.columns[free.place] for free in head.frees}
    rows = StepRows(log, effect.steps, roots).take(np.flatnonzero(steps[effect.steps]))
    rows = rows.take(np.flatnonzero(rows.outcomes(head)[1]))
    return rows.take(group(_keys(rows, head))[0])


def _keys(rows: StepRows, head: Holds) -> list[Ids]:
    return [rows.steps, *map(rows.value, head.frees)]


def _consequences(
    theory: Theory, rules: RuleProbabilities, cause: Holds, changes: StepRows, rule: Candidate
) -> Iterator[Consequence]:
    """The ways to bind the rule's variables so that the cause accounts for all of its changes."""
    own = _changes(theory, rule.head, _steps(theory, rules, rule))
    for frees in permutations(cause.frees, len(rule.head.frees)):
        caused = Relation((changes.steps, *map(changes.value, frees)))
        if not own.size or (caused.find(_keys(own, rule.head)) < 0).any():
            continue
        bindings: dict[Term, Term] = dict(zip(rule.head.frees, frees, strict=True))
        head, *body = replace_terms((rule.head, *rule.body), bindings)
        assert isinstance(head, Holds)
        possible = changes.outcomes(head)[0]
        conditions = [
            feature
            for feature in body
            if not isinstance(feature, EachMatch) and not changes.where([feature])[possible].all()
        ]
        trials = caused.take(possible & changes.where(conditions)).distinct().size
        # The changes are likelier given the cause than under the rule, by this much each.
        gain = own.size * np.log(own.size / max(trials, own.size) / rules[rule])
        if gain > objective.dependence_cost(theory.space.critical, len(rules) ** 2):
            needed = with_supports((*head.pattern.supports, *conditions))
            yield Consequence(rule, cause, head, needed, changes)


def with_consequences(
    clauses: Sequence[ActionClause], consequences: Sequence[Consequence]
) -> list[ActionClause]:
    """The clauses, with each outcome that has a cause split by the consequences that came too."""
    by_cause: dict[tuple[str | None, Holds], list[Consequence]] = defaultdict(list)
    for one in consequences:
        by_cause[one.rule.action, one.cause].append(one)
    for (action, cause), same in by_cause.items():
        cases = list(_cases(same))
        clauses = [
            split
            for clause in clauses
            for split in (
                _split(clause, cause, cases)
                if clause.action == action and cause in clause.heads
                else [clause]
            )
        ]
    return list(clauses)


_Case = tuple[Body, list[WeightedEffects]]
"""Conditions, and the distribution of the consequences where they hold."""


def _cases(consequences: Sequence[Consequence]) -> Iterator[_Case]:
    """One for each set of the consequences whose conditions held together."""
    changes, heads = consequences[0].changes, [one.head for one in consequences]
    applying = np.array([changes.where(one.conditions) for one in consequences]).T
    could, did = np.array([changes.outcomes(head) for head in heads]).transpose(1, 2, 0)
    first, labels = group(list(applying.T.view(np.int8)))
    for label, row in enumerate(first.tolist()):
        possible = (could & applying)[labels == label]
        if mixture := induce_outcomes(possible, did[labels == label] & possible):
            body = (f for one in compress(consequences, applying[row]) for f in one.conditions)
            effects = (tuple(compress(heads, chosen)) for chosen in mixture.effects)
            yield tuple(body), list(zip(mixture.probabilities.tolist(), effects, strict=True))


def _split(clause: ActionClause, cause: Holds, cases: Sequence[_Case]) -> Iterator[ActionClause]:
    """A clause for each case. Where no case's conditions hold, the clause stays as it is."""
    common = (*clause.body, Holds(cause.pattern, not cause.sign))
    if all(body for body, _ in cases):
        yield ActionClause(clause.action, with_supports(common), clause.outcomes)
    for body, following in cases:
        outcomes = (
            (probability * share, (*heads, *effects))
            for probability, heads in clause.outcomes
            for share, effects in (following if probability and cause in heads else [(1, ())])
        )
        yield ActionClause(clause.action, with_supports((*common, *body)), tuple(outcomes))
