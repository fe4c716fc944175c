"""Sequential covering (separate-and-conquer) with FOIL's gain, for what a log shows to be certain.

The hill climb adds a rule only if it is significant alone. A set of rules that leaves nothing to
chance is tested as a whole, so each may rest on few changes.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ruledsl.arrays.bitsets import Bits, from_integer, pack, popcount
from ruledsl.arrays.types import Mask
from ruledsl.learning.traces.relational.candidates import Candidate
from ruledsl.learning.traces.relational.features import Body
from ruledsl.learning.traces.search.model import EffectModel, fit_model
from ruledsl.learning.traces.search.scopes import FeaturePool
from ruledsl.learning.traces.search.space import HeadView
from ruledsl.learning.traces.settings import MAX_CONDITIONS, MAX_RULES


def pure_conjunction(pool: FeaturePool, positive: Bits, negative: Bits) -> Body | None:
    """Conditions that hold in many of the positive rows, and in none of the negative ones."""
    first = _grow(pool, positive, negative)
    if first is None:
        return None
    # Once the rows are known, fewer or plainer conditions may pick out the same ones.
    positive = np.bitwise_and.reduce([positive, *pool.words[first]])
    common = pool.holding_in(positive)
    second = _grow(common, positive, negative)
    if second is not None and len(second) <= len(first):
        return tuple(common.features[place] for place in second)
    return tuple(pool.features[place] for place in first)


def _grow(pool: FeaturePool, positive: Bits, negative: Bits) -> list[int] | None:
    """Adds the condition with the best gain until no negative row is left, and then prunes."""
    chosen: list[int] = []
    all_negative = negative
    while negative.any():
        if len(chosen) == MAX_CONDITIONS or not pool.features:
            return None
        hits, misses = popcount(pool.words & positive), popcount(pool.words & negative)
        before = popcount(positive) / popcount(positive | negative)
        gains = hits * np.log(np.maximum(hits, 1) / np.maximum(hits + misses, 1) / before)
        if gains.max() <= 0:
            return None
        best = int(np.argmax(np.where(gains > 0, gains - pool.complexities, -np.inf)))
        chosen.append(best)
        positive, negative = positive & pool.words[best], negative & pool.words[best]
    for feature in list(chosen):
        others = [other for other in chosen if other != feature]
        if not np.bitwise_and.reduce([all_negative, *pool.words[others]]).any():
            chosen = others
    return chosen


def exact_rules(model: EffectModel, hints: Sequence[Candidate]) -> list[Candidate] | None:
    """The model's certain rules, and as many more as predict every change without fail.

    Their heads are direct, or else those of the `hints`.
    """
    examples = model.examples
    rules = [rule for rule, probability in model.learned if probability in (0, 1)]
    certain = fit_model(examples, rules)
    left = examples.happened & (certain.predicted < 1)
    used = {examples.view(rule) for rule in hints}
    views = [view for view in examples.views if view.is_direct or view in used]
    while left.any():
        pure = filter(None, (_pure_rule(model, view, left) for view in views))
        covers = {rule: from_integer(examples.cover(rule).bits, examples.size) for rule in pure}
        best = max(covers, key=lambda rule: (covers[rule] & left).sum(), default=None)
        # No later rule covers more than this one, so the rest cannot fit within the limit.
        if best is None or (covers[best] & left).sum() * (MAX_RULES - len(rules)) < left.sum():
            return None
        rules.append(best)
        left &= ~covers[best]
    return rules


def _pure_rule(model: EffectModel, view: HeadView, left: Mask) -> Candidate | None:
    examples, scope = model.examples, view.scope
    places = examples.places(view)[scope.sampled]
    positive = np.append(left, False)[places]
    negative = (places >= 0) & ~view.happened[scope.sampled]
    if not positive.any():
        return None
    body = pure_conjunction(scope.lifted_pool, pack(positive), pack(negative))
    if body is None or not examples.space.allows(examples.effect.name, *body):
        return None
    return Candidate.of(view.action, (*examples.type_guards(view.head), *body), view.head)
