"""Assembles a theory's single-effect rules into clauses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator
from functools import reduce
from itertools import product
from operator import or_

import numpy as np
from attrs import evolve

from ruledsl.arrays.bitsets import from_integer
from ruledsl.learning.traces.clauses.certain import merge_certain
from ruledsl.learning.traces.clauses.clause import (
    ALMOST_CERTAIN,
    RuleProbabilities,
    without_idle_zeros,
)
from ruledsl.learning.traces.clauses.consequences import find_consequences, with_consequences
from ruledsl.learning.traces.clauses.exceptions import reconcile_exceptions
from ruledsl.learning.traces.clauses.moves import with_whole_outcomes
from ruledsl.learning.traces.clauses.outcomes import join_dependent
from ruledsl.learning.traces.relational.candidates import ActionClause, Candidate
from ruledsl.learning.traces.relational.features import (
    Argument,
    AtomPattern,
    Equal,
    Free,
    Holds,
    Named,
)
from ruledsl.learning.traces.search.examples import EffectExamples
from ruledsl.learning.traces.search.model import EffectModel
from ruledsl.learning.traces.search.theory import Theory

_MAX_JOINED = 24  # a tree with more effects is not tested for dependence on other variables
_MAX_LISTED = 24  # values of a variable, for a rule that copies it to be written for each
_COPIED_SHARE = 0.9  # of the time, it must have a value that the rule has been seen to copy


def assemble(theory: Theory, apart: Container[str] = ()) -> list[ActionClause]:
    """The effects on each of the predicates `apart` share no clause with those on others."""
    rules: RuleProbabilities = {}
    finished: list[ActionClause] = []
    for leaves in theory.trees.values():
        if _may_join(theory, leaves):
            rules |= {r: p for c in leaves for r, (p, _) in zip(c.rules, c.outcomes, strict=True)}
        else:
            finished += leaves
    keeping: list[ActionClause] = []
    for model in theory.models:
        vetoes = _vetoes(model)
        writable = _writable_rules(model, vetoes)
        if theory.is_arrival(model.rules[0].head):
            writable |= dict.fromkeys(_exceptions(vetoes, writable), 0)
        else:
            keeping += (_keeping(model, rule) for rule in vetoes)
        rules |= writable
    parts: dict[str | None, RuleProbabilities] = defaultdict(dict)
    for rule, probability in rules.items():
        name = rule.head.pattern.name
        parts[name if name in apart else None][rule] = probability
    clauses = [clause for part in parts.values() for clause in _joined(theory, part, keeping)]
    # A certain clause keeps its atoms anyway, and an exception would set its other effects aside.
    certain, specificity = [c for c in clauses if c.is_certain], theory.space.specificity
    keeping = [k for k in keeping if not any(k.overrides(c, specificity) for c in certain)]
    return [with_whole_outcomes(theory, clause) for clause in (*clauses, *finished, *keeping)]


def _joined(
    theory: Theory, rules: RuleProbabilities, keeping: list[ActionClause]
) -> list[ActionClause]:
    consequences = find_consequences(theory, rules)
    replaced = {consequence.rule for consequence in consequences}
    certain, rules = merge_certain(theory, {r: p for r, p in rules.items() if r not in replaced})
    uncertain = join_dependent(theory, rules, [rule for c in certain + keeping for rule in c.rules])
    uncertain = with_consequences(uncertain, consequences)
    return reconcile_exceptions(theory.space, certain + uncertain)


def _may_join(theory: Theory, leaves: list[ActionClause]) -> bool:
    """Whether the tree only gives a few values by name, and other variables change too."""
    heads = {head for leaf in leaves for head in leaf.heads}
    named = all(len(head.given) == 1 and isinstance(head.given[0], Named) for head in heads)
    valued = all(theory.space.log.facts[head.pattern.name].valued for head in heads)
    return named and valued and len(heads) <= _MAX_JOINED and len(theory.space.log.fluents) > 1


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


def _exceptions(vetoes: list[Candidate], rules: RuleProbabilities) -> Iterator[Candidate]:
    """Rules that override those for any action, where a veto applies. They stop a whole move."""
    for veto, rule in product(vetoes, rules):
        if rule.action is None and (body := veto.body_for(veto.action, rule.head)) is not None:
            yield evolve(rule.plus(body), action=veto.action)


def _keeping(model: EffectModel, veto: Candidate) -> ActionClause:
    """The certain rule that keeps the atom as it is."""
    rule = _tied_to_arguments(model, veto).without_equalities()
    return ActionClause(rule.action, rule.plus([rule.unmet]).body, ((1.0, (rule.unmet,)),))


def _writable_rules(model: EffectModel, vetoes: list[Candidate]) -> RuleProbabilities:
    """The model's rules with every value bound, less the vetoes and those that do nothing."""
    writable: RuleProbabilities = {}
    for number, probability in enumerate(model.probabilities.tolist()):
        rule = _tied_to_arguments(model, model.rules[number]).without_equalities()
        if _has_unbound_value(model, rule):
            for bound, rate in _by_value(model, number, rule):
                writable.setdefault(bound, rate)
        elif model.rules[number] in vetoes:
            certain = (other for other, p in model.learned if p == 1 and other.action)
            if any(model.examples.space.specificity.overrides(rule, other) for other in certain):
                writable[rule] = 0  # keeping the atom does not silence those
        elif model.active[number] or probability:
            writable[rule] = probability
    action = model.examples.sole_action
    writable = {evolve(rule, action=rule.action or action): p for rule, p in writable.items()}
    return without_idle_zeros(writable, model.examples.space.specificity)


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


def _has_unbound_value(model: EffectModel, rule: Candidate) -> bool:
    if not model.examples.population.facts.valued:
        return False
    value, examples = rule.head.given[-1], model.examples
    binding = (f.pattern for f in rule.body if isinstance(f, Holds) and f.sign and value in f.given)
    return isinstance(value, Free) and not any(_copies(examples, p, value) for p in binding)


def _copies(examples: EffectExamples, source: AtomPattern, value: Free) -> bool:
    """False if the source is a variable that often has a value which the effect never gives."""
    log = examples.space.log
    facts = log.facts[source.name]
    if not facts.valued or source.terms[-1] != value or len(facts.seen[-1]) > _MAX_LISTED:
        return True
    held = facts.at(log.frames[0])[1][-1]
    return bool(np.isin(held, examples.population.values).mean() > _COPIED_SHARE)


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
