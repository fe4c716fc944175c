"""The marginals of a step's independent draws, in closed form.

The chance that a variable changes is a noisy-OR. Where the changes drawn conflict, one is chosen
uniformly, and the chance of each is an integral, computed by Gauss-Legendre quadrature.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import Index, group
from ruledsl.arrays.ragged import joined, sums
from ruledsl.arrays.types import EMPTY, Floats, Ids
from ruledsl.dynamics.step import BitLogic, StepInstances
from ruledsl.dynamics.symbols import NO_VALUE, Symbols
from ruledsl.match.constants import FALSE_ID, TRUE_ID

_NODES = 12  # of each quadrature panel: exact up to 24 changes, and to rounding beyond


class TargetMarginals(NamedTuple):
    """The probability of each value that a target may have next, its present one included."""

    target: Ids
    value: Ids
    probability: Floats


@frozen(eq=False, repr=False)
class Draws:
    """What is random in a batch of steps: each remaining instance draws one of its rule's slots."""

    # By remaining instance:
    rule: Ids
    world: Ids
    # By change, in the order of the instances:
    instance: Ids
    slot: Ids
    target: Ids
    value: Ids
    # By target:
    target_world: Ids
    atom: Ids
    present: Ids
    # By item that is tried:
    item: Ids
    watched: Ids
    wanted: Ids

    @staticmethod
    def of(instances: StepInstances, applies: Ids, present: Ids, symbols: Symbols) -> Draws:
        """`applies` is a mask of the instances, and `present` has each target's value."""
        logic, target = BitLogic(1, symbols.constants), instances.target
        differs = (present[target] != instances.value)[:, None]
        resolution = instances.resolve(logic, applies[:, None], differs)
        counts = resolution.live[:, 0] & (instances.certain | ~resolution.reserved[target, 0])
        remains = resolution.remains[:, 0].copy()
        remains[instances.trial] = False
        tried = applies[instances.trial] & (present[instances.watched] != instances.wanted)
        return Draws(
            instances.matches.rule[remains],
            instances.matches.world[remains],
            (remains.cumsum() - 1)[instances.instance[counts]],
            instances.slot[counts],
            target[counts],
            instances.value[counts],
            instances.world,
            instances.atom,
            present,
            instances.item[tried],
            instances.watched[tried],
            instances.wanted[tried],
        )

    @staticmethod
    def on_one_variable(instance: Ids, slot: Ids, value: Ids) -> Draws:
        """The draws of changes to a single variable, which has no value yet."""
        one = np.zeros(1, np.intp)
        changes = instance, slot, np.zeros_like(slot), value
        return Draws(EMPTY, EMPTY, *changes, one, one, one + NO_VALUE, EMPTY, EMPTY, EMPTY)

    @staticmethod
    def join(parts: Sequence[tuple[int, Draws]]) -> Draws:
        """The concatenation of batches, each given with the number of its first world."""
        columns: list[list[Ids]] = [[] for _ in range(12)]
        instances = targets = 0
        for first, part in parts:
            shifted = (
                *(part.rule, part.world + first),
                *(part.instance + instances, part.slot, part.target + targets, part.value),
                *(part.target_world + first, part.atom, part.present),
                *(part.item + targets, part.watched + targets, part.wanted),
            )
            for column, piece in zip(columns, shifted, strict=True):
                column.append(piece)
            instances, targets = instances + len(part.rule), targets + len(part.atom)
        return Draws(*map(joined, columns))

    def changes(self, rows: Ids) -> Draws:
        """The same draws, restricted to these changes."""
        return evolve(
            self,
            instance=self.instance[rows],
            slot=self.slot[rows],
            target=self.target[rows],
            value=self.value[rows],
        )

    def marginals(self, probabilities: Floats) -> TargetMarginals:
        """Each target's marginal, given the slots' probabilities. No joint state is listed."""
        draws = self.changes(probabilities[self.slot] > 0)
        first, options = group([draws.target, draws.value])
        target, value = draws.target[first], draws.value[first]
        stays = draws._log_stays(probabilities)
        moved = -np.expm1(stays[target])
        conflicting = np.bincount(target, minlength=len(self.atom))[target] > 1
        if conflicting.any():
            in_conflict = conflicting[options]
            wins = draws.changes(in_conflict)._wins(probabilities)
            moved[conflicting] = np.bincount(options[in_conflict], wins, len(first))[conflicting]
        marginals = TargetMarginals(
            np.concatenate([target, np.arange(len(self.atom))]),
            np.concatenate([value, self.present]),
            np.concatenate([moved, np.exp(stays)]),
        )
        return self._with_items(marginals) if len(self.item) else marginals

    def _log_stays(self, probabilities: Floats) -> Floats:
        """The noisy-OR: for each target, the log probability that no change to it is drawn."""
        outcomes, _ = group([self.instance, self.target, self.slot])
        first, claims = group([self.instance[outcomes], self.target[outcomes]])
        chance = np.bincount(claims, probabilities[self.slot[outcomes]], len(first))
        with np.errstate(divide="ignore"):
            misses = np.log1p(-np.where(chance > 1 - 1e-15, 1, chance))
        return sums(self.target[outcomes][first], misses, len(self.atom))

    def _wins(self, probabilities: Floats) -> Floats:
        """Each change's probability of being drawn, and then chosen among the n of its target.

        1/n is the integral of t^(n - 1) from 0 to 1, and that factorises over the instances.
        """
        outcomes, outcome = group([self.instance, self.target, self.slot])
        sizes, chance = np.bincount(outcome), probabilities[self.slot[outcomes]]
        first, claim = group([self.instance[outcomes], self.target[outcomes]])
        _, target = group([self.target[outcomes][first]])
        wins = np.zeros(len(outcomes))
        for t, weight in _quadrature(int(np.bincount(self.target).max())):
            factor = np.log(np.maximum(1 - np.bincount(claim, chance * (1 - t**sizes)), 1e-300))
            others = np.bincount(target, factor)[target] - factor
            wins += weight * t ** (sizes - 1) * np.exp(others)[claim]
        return (wins * chance)[outcome]

    def _with_items(self, marginals: TargetMarginals) -> TargetMarginals:
        """Gives each tried item the probability that its effect holds next."""
        row = Index([marginals.target, marginals.value]).find([self.watched, self.wanted])
        works = np.where(row >= 0, marginals.probability[row], 0)
        others = ~np.isin(marginals.target, self.item)
        return TargetMarginals(
            np.concatenate([marginals.target[others], self.item, self.item]),
            np.concatenate([marginals.value[others], np.repeat([TRUE_ID, FALSE_ID], len(works))]),
            np.concatenate([marginals.probability[others], works, 1 - works]),
        )


def _quadrature(changes: int) -> list[tuple[float, float]]:
    """Points and weights on [0, 1], in panels that halve toward 1, where t^changes rises."""
    points, weights = np.polynomial.legendre.leggauss(_NODES)
    panels = 1 if changes <= 2 * _NODES else changes.bit_length()
    edges = np.append(1 - 0.5 ** np.arange(panels), 1)
    halves = np.diff(edges)[:, None] / 2
    places = edges[:-1, None] + halves * (points + 1)
    return list(zip(places.ravel().tolist(), (halves * weights).ravel().tolist(), strict=True))
