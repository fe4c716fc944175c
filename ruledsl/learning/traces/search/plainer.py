"""Rule simplification: a chain of conditions gives way to fewer that cover the same examples."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from attrs import evolve

from ruledsl.arrays.bitsets import pack
from ruledsl.learning.traces.relational.candidates import Candidate
from ruledsl.learning.traces.relational.features import count_in, supports
from ruledsl.learning.traces.search.covering import pure_conjunction
from ruledsl.learning.traces.search.model import EffectModel, fit_model

_ARGUMENT = 0.01  # on a tie, the condition with fewer arguments is plainer


def plainest(model: EffectModel) -> EffectModel:
    """The same predictions from shorter rules.

    The objective prices a test above a support, since it is chosen among more. But between rules
    that cover the same examples there is nothing to test, and the shorter one is better.
    """
    for place, rule in enumerate(model.rules[1:], 1):
        for plain in _restatements(model, rule):
            rules = *model.rules[:place], plain, *model.rules[place + 1 :]
            restated = fit_model(model.examples, rules)
            if restated.active == model.active:
                return plainest(restated)
    return model


def _restatements(model: EffectModel, rule: Candidate) -> Iterator[Candidate]:
    view = model.examples.view(rule)
    for test in (f for f in rule.body if f not in rule.supports and not count_in(f)):
        rest = rule.minus([test, *rule.supports])
        if view is None or len(rule.body) - len(rest.body) <= 2:
            continue
        sample, pool = view.scope.sample, view.pool
        pool = pool.only([rest.features.issuperset(supports(f.given)) for f in pool.features])
        inside, possible = sample.all(rule.body), pack(view.possible[view.scope.sampled])
        pool = pool.holding_in(inside & possible)
        arities = np.array([len(feature.given) for feature in pool.features])
        pool = evolve(pool, complexities=pool.complexities + _ARGUMENT * arities)
        tests = pure_conjunction(
            pool, inside & possible, sample.all(rest.body) & possible & ~inside
        )
        if tests is not None and len(rest.plus(tests).body) < len(rule.body):
            yield rest.plus(tests)
