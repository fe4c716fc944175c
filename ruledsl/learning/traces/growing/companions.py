"""Effects that come together must be said of the same terms, or no rule could join them.

Leaving a cell is explained as well by "any occupied cell may be left" as by "the robot's cell is
left when it moves". Only its coming with an arrival elsewhere tells the two apart.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from attrs import frozen

from ruledsl.arrays.types import Ids
from ruledsl.learning.traces.candidates.terms import Reached, Rule
from ruledsl.learning.traces.candidates.views import View
from ruledsl.learning.traces.clauses.findings import frees_of
from ruledsl.learning.traces.growing.examples import Model
from ruledsl.learning.traces.growing.growth import grow
from ruledsl.learning.traces.statistics import dependent_states


@frozen(eq=False)
class _Sighting:
    """An effect in a view of steps. A row's code is twice its chief rule, plus 1 for a change."""

    model: Model
    view: View
    codes: Ids

    @property
    def loose(self) -> bool:
        return any(frees_of(rule.head) for rule in self.model.rules)

    @property
    def objects(self) -> list[Ids]:
        """In each row, those of the atom that the action does not name."""
        terms = (term for term in self.view.head.given if isinstance(term, Reached))
        return [self.view.scope.rows.value(term) for term in terms]


def accompanied(models: Sequence[Model]) -> list[Model]:
    """The models, with rules about any object pinned down where they come with another effect."""
    sightings = [sighting for model in models for sighting in _sightings(model)]
    pairs = [
        (a, b)
        for a, b in combinations(sightings, 2)
        if a.view.scope is b.view.scope and a.model is not b.model and (a.loose or b.loose)
    ]
    pinned: dict[Model, list[Rule]] = {}
    for a, b in pairs:
        needed = a.view.shop.evidence + math.log(len(pairs)) + 1
        for s, t in dependent_states(_apart(a, b), b.codes, needed):
            for model, rule in _restated((a, a.model.rules[s]), (b, b.model.rules[t])):
                pinned.setdefault(model, []).append(rule)
    return [_regrown(model, pinned[model]) if model in pinned else model for model in models]


def _sightings(model: Model) -> Iterator[_Sighting]:
    examples, chances = model.examples, model.probabilities.tolist()
    if examples.thorough:
        chief = np.argmax([p * (model.chances(k) > 0) for k, p in enumerate(chances)], axis=0)
        doubtful = (model.predicted > 0) & (model.predicted < 1)
        codes = np.append(np.where(doubtful, 2 * chief + examples.did, -1), -1)
        for view in examples.views:
            if not frees_of(view.head):
                yield _Sighting(model, view, codes[examples.places(view)])


def _apart(a: _Sighting, b: _Sighting) -> Ids:
    """The first's codes, less the rows that two rules about any one object can join as they are."""
    if not (a.loose and b.loose and len(a.objects) == len(b.objects) > 0):
        return a.codes
    same = np.sort(a.objects, axis=0) == np.sort(b.objects, axis=0)
    return np.where(same.all(axis=0), -1, a.codes)


def _restated(*pair: tuple[_Sighting, Rule]) -> Iterator[tuple[Model, Rule]]:
    """Each rule that has free terms, in its view's terms and with the conditions of both."""
    action = pair[0][0].view.action
    anytime = all(rule.action is None for _, rule in pair) and len(pair[0][0].view.shop.actions) > 1
    bodies = [rule.aimed(action, own.view.head) for own, rule in pair]
    if None not in bodies and anytime == (action is None):
        body = [feature for own in bodies for feature in own or ()]
        body += [support for own, _ in pair for support in own.view.head.pattern.supports]
        for own, rule in pair:
            if frees_of(rule.head):
                yield own.model, Rule.of(action, body, own.view.head)


def _regrown(model: Model, rules: list[Rule]) -> Model:
    """Of rules that say the same of the same examples, the shortest is favoured."""
    examples, covered = model.examples, 0
    for rule in sorted(rules, key=lambda r: (-examples.cover(r)[0].bit_count(), len(r.body))):
        if (
            2 * (examples.cover(rule)[0] & ~covered).bit_count()
            > examples.cover(rule)[0].bit_count()
        ):
            examples.favoured.append(rule)
            covered |= examples.cover(rule)[0]
    examples.forget()
    return grow(examples, (*model.rules, *examples.favoured))
