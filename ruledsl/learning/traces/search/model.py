"""One effect's rules as a noisy-OR with exceptions, fitted and scored by description length."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from operator import or_

import numpy as np
from attrs import frozen

from ruledsl.arrays.bitsets import from_integer
from ruledsl.arrays.types import Floats, Ids
from ruledsl.learning.traces import objective
from ruledsl.learning.traces.objective import RuleOrigin
from ruledsl.learning.traces.relational.candidates import Candidate
from ruledsl.learning.traces.relational.features import Feature
from ruledsl.learning.traces.search.examples import EffectExamples, ExampleCover
from ruledsl.learning.traces.statistics import fit_noisy_or

_EXACT = -1e-3  # a log-likelihood above this means that every example is predicted


@frozen(eq=False)
class EffectModel:
    examples: EffectExamples
    rules: tuple[Candidate, ...]
    """The first is the default rule."""
    active: tuple[int, ...]
    """For each rule, the bitset of the examples in which it applies and is not overridden."""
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
    favoured: Sequence[Candidate] = (),
    as_whole: bool = False,
) -> EffectModel:
    """The default rule and the `rules`, with their maximum-likelihood probabilities."""
    space = examples.space
    rules = tuple(dict.fromkeys((examples.default, *rules)))
    covers = [examples.cover(rule) for rule in rules]
    active = [cover.bits for cover in covers]
    inherited: list[list[frozenset[Feature]]] = []
    places, present = {cover: place for place, cover in enumerate(covers)}, set(covers)
    for cover in covers:
        generals = sorted(examples.overridden(cover, present), key=places.__getitem__)
        inherited.append([cover.overridden[general] for general in generals])
        for general in generals:
            active[places[general]] = _without(active[places[general]], cover.bits)
    if vetoed := reduce(or_, (veto.bits for veto in filter(examples.is_veto, covers)), 0):
        for place, rule in enumerate(rules):
            if rule.action is None:
                active[place] = _without(active[place], vetoed)
    probabilities, log_likelihood = fit_noisy_or(*_contingency_table(examples, covers, active))
    origins = [_origin(examples, *pair, favoured) for pair in zip(rules, inherited, strict=True)]
    heads = max(len(examples.views), len(space.actions) * examples.thorough + 1)
    cost = objective.rule_set_cost(
        space.log, space.critical, heads, origins[1:], probabilities, as_whole
    )
    length = cost - log_likelihood
    return EffectModel(examples, rules, tuple(active), probabilities, log_likelihood, length)


def _without(bits: int, removed: int) -> int:
    """The set difference. `bits & ~removed` is much slower, as it makes a negative integer."""
    return bits ^ (bits & removed)


def _origin(
    examples: EffectExamples,
    rule: Candidate,
    inherited: list[frozenset[Feature]],
    favoured: Sequence[Candidate],
) -> RuleOrigin:
    view = examples.view(rule)
    bodies = [other.body for other in favoured if examples.view(other) is view]
    if view in examples.borrowable:
        bodies = examples.borrowable[view] + bodies
    borrowed = [frozenset(body) for body in bodies if rule.features.issuperset(body)]
    return RuleOrigin(rule, view, inherited, borrowed, rule in favoured)


def _contingency_table(
    examples: EffectExamples, covers: Sequence[ExampleCover], active: Sequence[int]
) -> tuple[Floats, Floats, Floats]:
    """Groups the examples into cells by the instances that each rule has, for `fit_noisy_or`."""
    cells: list[tuple[int, tuple[tuple[int, int], ...]]] = [((1 << examples.size) - 1, ())]
    for rule, cover in enumerate(covers):
        for number, bits in cover.by_instances:
            bits &= active[rule]
            for place in range(len(cells)):
                if not bits:
                    break
                cell, entries = cells[place]
                if inside := cell & bits:
                    bits ^= inside
                    cells[place] = inside, (*entries, (rule, number))
                    if inside != cell:
                        cells.append((cell ^ inside, entries))
    instances = np.zeros((len(cells) + 1, len(covers)))
    instances[-1, 0] = 1  # only the default rule applies to the unlisted examples
    for place, (_, entries) in enumerate(cells):
        for rule, number in entries:
            instances[place, rule] = number
    counts = [((cell & examples.happened_bits).bit_count(), cell.bit_count()) for cell, _ in cells]
    hits, rows = np.array([*counts, examples.unlisted], np.float64).T
    return instances, hits, rows
