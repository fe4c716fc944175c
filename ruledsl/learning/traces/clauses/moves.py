"""Whole outcomes for things that move: the rules say where they arrive, and leaving follows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np
from attrs import evolve

from ruledsl.learning.traces.clauses.clause import ALMOST_CERTAIN, ActionClause, RuleProbabilities
from ruledsl.learning.traces.relational.candidates import Candidate
from ruledsl.learning.traces.relational.enumeration import MAX_VALUES
from ruledsl.learning.traces.relational.features import (
    AtomPattern,
    Free,
    Holds,
    Named,
    Reference,
    Term,
    with_supports,
)
from ruledsl.learning.traces.relational.invariants import whereabouts
from ruledsl.learning.traces.search.model import EffectModel


def exclusive_arrivals(
    model: EffectModel, rules: RuleProbabilities, places: tuple[int, ...]
) -> RuleProbabilities:
    """The rules with one destination each, so that they can be joined as exclusive outcomes."""
    if all(probability in (0, 1) for probability in rules.values()):
        return rules
    return {
        bound: min(probability, ALMOST_CERTAIN)
        for rule, probability in rules.items()
        for bound in _with_destination(model, rule, places)
    }


def _with_destination(
    model: EffectModel, rule: Candidate, places: tuple[int, ...]
) -> Iterator[Candidate]:
    """A free variable becomes a reference if a condition fixes it, and else each place by name."""
    log, effect = model.examples.space.log, model.examples.effect
    free = next((t for t in rule.head.frees if t.place in places), None)
    if free is None:
        yield rule
        return
    codes = np.unique(effect.columns[free.place])
    fixing = (link for link in _links(rule, free) if not log.has_many(link))
    terms: list[Term] = [link.blanks[0] for link in islice(fixing, 1)]
    if not terms and len(codes) ** len(places) <= MAX_VALUES and log.nameable[codes].all():
        terms = list(map(Named, codes.tolist()))
    for term in terms:
        yield from _with_destination(model, rule.bind(free, term), places)
    if not terms:
        yield rule


def _links(rule: Candidate, free: Free) -> Iterator[AtomPattern]:
    """The rule's conditions that lead to the free variable, with a blank in its place."""
    for feature in rule.body:
        if isinstance(feature, Holds) and feature.sign and not feature.pattern.blanks:
            pattern = feature.pattern
            reached = (term for support in pattern.supports for term in support.given)
            if pattern.terms.count(free) == 1 and len(pattern.terms) > 1 and free not in reached:
                yield evolve(pattern, terms=tuple(None if t == free else t for t in pattern.terms))


def with_departures(clause: ActionClause, moving: Mapping[str, tuple[int, ...]]) -> ActionClause:
    """Each outcome in which a thing arrives somewhere also has it leave where it was."""
    origins = {
        head: _origin(clause, whereabouts(head.pattern, moving[head.pattern.name]))
        for head in clause.heads
        if head.pattern.name in moving
    }
    outcomes = tuple(
        (p, tuple(dict.fromkeys([*heads, *(origins[head] for head in heads if head in origins)])))
        for p, heads in clause.outcomes
    )
    found = (support for origin in origins.values() for support in origin.pattern.supports)
    return ActionClause(clause.action, with_supports((*found, *clause.body)), outcomes)


def _origin(clause: ActionClause, position: AtomPattern) -> Holds:
    """The effect of leaving, in the terms of a condition that states the position if one does."""
    for feature in clause.body:
        if isinstance(feature, Holds) and feature.sign and not feature.pattern.blanks:
            places = tuple(blank.place for blank in position.blanks)
            if not feature.pattern.lag and whereabouts(feature.pattern, places) == position:
                return Holds(feature.pattern, False)
    terms = (term or Reference(position, place) for place, term in enumerate(position.terms))
    return Holds(AtomPattern(position.name, tuple(terms)), False)
