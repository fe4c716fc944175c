"""Assembles a theory's single-effect rules into clauses."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from operator import or_

import numpy as np
from attrs import evolve

from ruledsl.arrays.bitsets import from_integer
from ruledsl.learning.traces.clauses.certain import merge_certain
from ruledsl.learning.traces.clauses.clause import (
    ALMOST_CERTAIN,
    ActionClause,
    RuleProbabilities,
    without_idle_zeros,
)
from ruledsl.learning.traces.clauses.exceptions import reconcile_exceptions
from ruledsl.learning.traces.clauses.moves import exclusive_arrivals, with_departures
from ruledsl.learning.traces.clauses.outcomes import join_dependent
from ruledsl.learning.traces.relational.candidates import Candidate
from ruledsl.learning.traces.relational.features import (
    Argument,
    Equal,
    Free,
    Holds,
    Named,
    supports,
)
from ruledsl.learning.traces.search.model import EffectModel
from ruledsl.learning.traces.search.theory import Theory


def assemble(theory: Theory) -> list[ActionClause]:
    rules = dict(theory.tree_rules)
    keeping: list[ActionClause] = []
    for model in theory.models:
        vetoes = _vetoes(model)
        keeping += (_keeping(model, rule) for rule in vetoes)
        writable = _writable_rules(model, vetoes)
        places = theory.moving.get(model.examples.effect.name)
        rules |= exclusive_arrivals(model, writable, places) if places else writable
    certain, rules = merge_certain(theory, rules)
    uncertain = join_dependent(theory, rules, [rule for c in certain + keeping for rule in c.rules])
    clauses = reconcile_exceptions(theory.space, certain + uncertain)
    return [*(with_departures(clause, theory.moving) for clause in clauses), *keeping]


def _vetoes(model: EffectModel) -> list[Candidate]:
    """The rules of probability 0 that must silence some rule that they do not override."""
    examples = model.examples
    covers = [examples.cover(rule) for rule in model.rules]
    rates = zip(covers, model.probabilities.tolist(), strict=True)
    acting = {cover for cover, probability in rates if probability and cover.rule.action is None}
    return [
        veto.rule
        for veto in filter(examples.is_veto, covers)
        if any(veto.bits & c.bits for c in acting.difference(examples.overridden(veto, acting)))
    ]


def _keeping(model: EffectModel, veto: Candidate) -> ActionClause:
    """The certain rule that keeps the atom as it is."""
    rule = _without_equalities(_tied_to_arguments(model, veto))
    return ActionClause(rule.action, rule.plus([rule.unmet]).body, ((1.0, (rule.unmet,)),))


def _writable_rules(model: EffectModel, vetoes: list[Candidate]) -> RuleProbabilities:
    """The model's rules with every value bound, less the vetoes and those that do nothing."""
    found: RuleProbabilities = {}
    for number, probability in enumerate(model.probabilities.tolist()):
        rule = _without_equalities(_tied_to_arguments(model, model.rules[number]))
        if _has_unbound_value(model, rule):
            for bound, rate in _by_value(model, number, rule):
                found.setdefault(bound, rate)
        elif model.rules[number] in vetoes:
            certain = (other for other, p in model.learned if p == 1 and other.action)
            if any(model.examples.space.specificity.overrides(rule, other) for other in certain):
                found[rule] = 0  # keeping the atom does not silence those
        elif model.active[number] or probability:
            found[rule] = probability
    action = model.examples.sole_action
    found = {evolve(rule, action=rule.action or action): p for rule, p in found.items()}
    return without_idle_zeros(found, model.examples.space.specificity)


def _tied_to_arguments(model: EffectModel, rule: Candidate) -> Candidate:
    """Equates a free variable with an argument of the action, if the two were always the same."""
    examples = model.examples
    if rule.action is None or not rule.head.frees:
        return rule
    siblings = (r for r in model.rules[1:] if (r.action, r.head) == (rule.action, rule.head))
    covered = reduce(or_, (examples.cover(sibling).bits for sibling in siblings))
    rows = examples.rows.take(np.flatnonzero(from_integer(covered, examples.size)))
    places = range(examples.space.log.arities[rule.action])
    ties = (Equal(Argument(place), free) for free in rule.head.frees for place in places)
    return rule.plus(tie for tie in ties if rows.where([tie]).all())


def _without_equalities(rule: Candidate) -> Candidate:
    """Replaces a free variable x by t wherever the body says that x = t."""
    for feature in rule.body:
        if isinstance(feature, Equal) and feature.sign:
            for free, term in ((feature.right, feature.left), (feature.left, feature.right)):
                path = (t for support in supports([term]) for t in support.given)
                if isinstance(free, Free) and free not in path:
                    return _without_equalities(rule.bind(free, term))
    return rule


def _has_unbound_value(model: EffectModel, rule: Candidate) -> bool:
    if not model.examples.population.facts.valued:
        return False
    value = rule.head.given[-1]
    binding = (f for f in rule.body if isinstance(f, Holds) and f.sign)
    return isinstance(value, Free) and not any(value in feature.given for feature in binding)


def _by_value(
    model: EffectModel, number: int, rule: Candidate
) -> Iterator[tuple[Candidate, float]]:
    """A rule for each value, with the rate at which the variable took it."""
    examples, value = model.examples, rule.head.given[-1]
    assert isinstance(value, Free)
    population, active = examples.population, model.instances(number) > 0
    for code in () if population.has_too_many_values else population.values.tolist():
        changes = examples.happened[active & (examples.rows.value(value) == code)]
        if len(changes):
            rate = min(float(changes.mean()), ALMOST_CERTAIN)
            yield rule.bind(value, Named(code)), rate if model.probabilities[number] else 0.0
