"""Correlated effects: restates their rules in shared terms, so that they can form one outcome.

Leaving a cell fits "any occupied cell may be left" as well as "the robot's cell is left when it
moves". Only its correlation with an arrival elsewhere shows that the second is right.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from attrs import frozen

from ruledsl.arrays.types import Ids
from ruledsl.learning.traces import objective
from ruledsl.learning.traces.relational.candidates import Candidate
from ruledsl.learning.traces.relational.features import Reference
from ruledsl.learning.traces.search.greedy import hill_climb
from ruledsl.learning.traces.search.model import EffectModel
from ruledsl.learning.traces.search.space import HeadView
from ruledsl.learning.traces.statistics import dependent_states


@frozen(eq=False)
class _EffectColumn:
    """An effect in each step of a view, coded for `dependent_states`.

    The state is the likeliest rule that is active in the step.
    """

    model: EffectModel
    view: HeadView
    codes: Ids

    @property
    def has_free_rules(self) -> bool:
        return any(rule.head.frees for rule in self.model.rules)

    @property
    def objects(self) -> list[Ids]:
        """In each step, the atom's objects that the action does not name."""
        terms = (term for term in self.view.head.given if isinstance(term, Reference))
        return [self.view.scope.rows.value(term) for term in terms]


def with_shared_terms(models: Sequence[EffectModel]) -> tuple[EffectModel, ...]:
    """The models, with free variables replaced by references where effects are correlated."""
    columns = [column for model in models for column in _columns(model)]
    pairs = [
        (a, b)
        for a, b in combinations(columns, 2)
        if a.view.scope is b.view.scope and a.model is not b.model
        if a.has_free_rules or b.has_free_rules
    ]
    restated: dict[EffectModel, list[Candidate]] = defaultdict(list)
    for a, b in pairs:
        needed = objective.dependence_cost(a.view.space.critical, len(pairs))
        for s, t in dependent_states(_on_other_objects(a, b), b.codes, needed):
            for model, rule in _restate((a, a.model.rules[s]), (b, b.model.rules[t])):
                restated[model].append(rule)
    return tuple(_favouring(m, restated[m]) if m in restated else m for m in models)


def _columns(model: EffectModel) -> Iterator[_EffectColumn]:
    examples, probabilities = model.examples, model.probabilities.tolist()
    if examples.thorough:
        states = np.argmax([p * (model.instances(k) > 0) for k, p in enumerate(probabilities)], 0)
        uncertain = (model.predicted > 0) & (model.predicted < 1)
        codes = np.append(np.where(uncertain, 2 * states + examples.happened, -1), -1)
        for view in examples.views:
            if not view.head.frees:
                yield _EffectColumn(model, view, codes[examples.places(view)])


def _on_other_objects(a: _EffectColumn, b: _EffectColumn) -> Ids:
    """The first's codes where the effects' objects differ. Elsewhere free variables suffice."""
    if not (a.has_free_rules and b.has_free_rules and len(a.objects) == len(b.objects) > 0):
        return a.codes
    same = np.sort(a.objects, axis=0) == np.sort(b.objects, axis=0)
    return np.where(same.all(axis=0), -1, a.codes)


def _restate(*pair: tuple[_EffectColumn, Candidate]) -> Iterator[tuple[EffectModel, Candidate]]:
    """Each rule that has free variables, with its view's head and the conditions of both."""
    view = pair[0][0].view
    any_action = all(rule.action is None for _, rule in pair) and len(view.space.actions) > 1
    bodies = [rule.body_for(view.action, column.view.head) for column, rule in pair]
    if None not in bodies and any_action == (view.action is None):
        features = [feature for body in bodies for feature in body or ()]
        features += [support for column, _ in pair for support in column.view.head.pattern.supports]
        for column, rule in pair:
            if rule.head.frees:
                yield column.model, Candidate.of(view.action, features, column.view.head)


def _favouring(model: EffectModel, rules: list[Candidate]) -> EffectModel:
    """Climbs again, favouring the widest and shortest rules that cover new examples."""
    covers = {rule: model.examples.cover(rule).bits for rule in rules}
    favoured, covered = [], 0
    for rule in sorted(covers, key=lambda rule: (-covers[rule].bit_count(), len(rule.body))):
        if covers[rule] & ~covered:
            favoured.append(rule)
            covered |= covers[rule]
    return hill_climb(model.examples, (*model.rules, *favoured), favoured=favoured)
