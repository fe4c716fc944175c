"""One effect's rules as a noisy-OR with exceptions, fitted and scored by description length."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from attrs import frozen

from ruledsl.arrays.bitsets import from_integer
from ruledsl.arrays.types import Floats, Ids
from ruledsl.learning.traces import objective
from ruledsl.learning.traces.objective import RuleOrigin
from ruledsl.learning.traces.relational.candidates import Candidate
from ruledsl.learning.traces.relational.features import Feature
from ruledsl.learning.traces.search.contingency import ContingencyTable
from ruledsl.learning.traces.search.examples import EffectExamples
from ruledsl.learning.traces.statistics import fit_noisy_or

_EXACT = -1e-3  # a log-likelihood above this means that every example is predicted


@frozen(eq=False)
class EffectModel:
    examples: EffectExamples
    rules: tuple[Candidate, ...]
    """The first is the default rule."""
    silenced: tuple[tuple[int, int], ...]
    """Pairs of places: the first rule sets the second aside wherever it applies."""
    probabilities: Floats
    log_likelihood: float
    description_length: float

    @property
    def is_exact(self) -> bool:
        return self.log_likelihood > _EXACT

    @property
    def learned(self) -> list[tuple[Candidate, float]]:
        """The rules other than the default, with their probabilities."""
        return list(zip(self.rules[1:], self.probabilities[1:].tolist(), strict=True))

    @cached_property
    def active(self) -> tuple[int, ...]:
        """For each rule, the bitset of the examples in which it applies and is not overridden."""
        applying = [self.examples.cover(rule).bits for rule in self.rules]
        active = list(applying)
        for specific, general in self.silenced:
            # `bits & ~removed` is much slower, as it makes a negative integer.
            active[general] ^= active[general] & applying[specific]
        return tuple(active)

    @cached_property
    def table(self) -> ContingencyTable:
        return ContingencyTable.of(self.examples).split_by(map(self.examples.cover, self.rules))

    def instances(self, number: int) -> Ids:
        """How many active instances that rule has in each example."""
        size, active = self.examples.size, self.active[number]
        levels = self.examples.cover(self.rules[number]).by_instances
        return sum((n * from_integer(bits & active, size) for n, bits in levels), np.zeros(size))

    @cached_property
    def predicted(self) -> Floats:
        """The probability of a change in each example."""
        unchanged = np.ones(self.examples.size)
        for number, probability in enumerate(self.probabilities.tolist()):
            levels = self.examples.cover(self.rules[number]).by_instances
            for count, bits in levels if probability else ():
                applies = from_integer(bits & self.active[number], len(unchanged))
                np.multiply(unchanged, (1 - probability) ** count, out=unchanged, where=applies)
        return 1 - unchanged


def fit_model(
    examples: EffectExamples,
    rules: Iterable[Candidate],
    as_whole: bool = False,
    neighbour: EffectModel | None = None,
) -> EffectModel:
    """The default rule and the `rules`, with their maximum-likelihood probabilities.

    A `neighbour` with mostly the same rules saves most of the counting.
    """
    space = examples.space
    rules = tuple(dict.fromkeys((examples.default, *rules)))
    covers = [examples.cover(rule) for rule in rules]
    places, present = {cover: place for place, cover in enumerate(covers)}, set(covers)
    origins, silenced = [], list[tuple[int, int]]()
    for place, cover in enumerate(covers):
        generals = sorted(examples.overridden(cover, present), key=places.__getitem__)
        inherited = [cover.overridden[general] for general in generals]
        origins.append(_origin(examples, cover.rule, inherited))
        if examples.is_veto(cover):
            generals += (other for other in covers if other.rule.action is None)
        silenced += ((place, places[general]) for general in generals)
    table = (neighbour.table if neighbour else ContingencyTable.of(examples)).split_by(covers)
    probabilities, log_likelihood = fit_noisy_or(*table.counts(covers, silenced))
    heads = max(len(examples.views), len(space.actions) * examples.thorough + 1)
    cost = objective.rule_set_cost(
        space.log, space.critical, heads, origins[1:], probabilities, as_whole
    )
    length = cost - log_likelihood
    return EffectModel(examples, rules, tuple(silenced), probabilities, log_likelihood, length)


def _origin(
    examples: EffectExamples,
    rule: Candidate,
    inherited: list[frozenset[Feature]],
) -> RuleOrigin:
    view = examples.view(rule)
    bodies = examples.borrowable.get(view, ()) if view else ()
    borrowed = [frozenset(body) for body in bodies if rule.features.issuperset(body)]
    return RuleOrigin(rule, view, inherited, borrowed)
