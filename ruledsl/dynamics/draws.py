"""What is left to chance in a batch of steps, and each variable's chance of each change."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import Index, group
from ruledsl.arrays.ragged import joined, sums
from ruledsl.arrays.types import EMPTY, Floats, Ids
from ruledsl.dynamics.step import BitLogic, GroundEffects
from ruledsl.dynamics.symbols import NO_VALUE, Symbols
from ruledsl.match.constants import FALSE_ID, TRUE_ID

_NODES = 12  # of each quadrature panel: exact up to 24 changes, and to rounding beyond


class Chances(NamedTuple):
    """The probability of each value that a target may have next. Its present one is listed too."""

    target: Ids
    value: Ids
    probability: Floats


@frozen(eq=False)
class Draws:
    """Each instance draws one of its rule's slots, independently, and the slot's changes race."""

    # By remaining instance:
    rule: Ids
    world: Ids
    # By change, in the order of the instances:
    instance: Ids
    slot: Ids
    target: Ids
    value: Ids
    # By target:
    place: Ids
    """Its world."""
    atom: Ids
    present: Ids
    # By item that is tried:
    item: Ids
    watched: Ids
    wanted: Ids

    @staticmethod
    def of(instances: GroundEffects, applies: Ids, present: Ids, symbols: Symbols) -> Draws:
        """`applies` is a mask of the instances, and `present` has each target's value."""
        logic, target = BitLogic(1, symbols.constants), instances.target
        differs = (present[target] != instances.value)[:, None]
        verdict = instances.resolve(logic, applies[:, None], differs)
        counts = verdict.live[:, 0] & (instances.certain | ~verdict.held[target, 0])
        remains = verdict.remains[:, 0].copy()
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
        """Changes of a variable that has no value yet."""
        one = np.zeros(1, np.intp)
        changes = instance, slot, np.zeros_like(slot), value
        return Draws(EMPTY, EMPTY, *changes, one, one, one + NO_VALUE, EMPTY, EMPTY, EMPTY)

    @staticmethod
    def join(parts: Sequence[tuple[int, Draws]]) -> Draws:
        """Batches end to end, each with the number of its first world."""
        columns: list[list[Ids]] = [[] for _ in range(12)]
        instances = targets = 0
        for first, part in parts:
            shifted = (
                *(part.rule, part.world + first),
                *(part.instance + instances, part.slot, part.target + targets, part.value),
                *(part.place + first, part.atom, part.present),
                *(part.item + targets, part.watched + targets, part.wanted),
            )
            for column, piece in zip(columns, shifted, strict=True):
                column.append(piece)
            instances, targets = instances + len(part.rule), targets + len(part.atom)
        return Draws(*map(joined, columns))

    def changes(self, rows: Ids) -> Draws:
        """With these changes alone."""
        return evolve(
            self,
            instance=self.instance[rows],
            slot=self.slot[rows],
            target=self.target[rows],
            value=self.value[rows],
        )

    def chances(self, probabilities: Floats) -> Chances:
        """Each target's marginal, with no joint state enumerated."""
        draws = self.changes(probabilities[self.slot] > 0)
        first, options = group([draws.target, draws.value])
        target, value = draws.target[first], draws.value[first]
        stays = draws._log_stays(probabilities)
        moved = -np.expm1(stays[target])
        rival = np.bincount(target, minlength=len(self.atom))[target] > 1
        if rival.any():
            racing = rival[options]
            wins = draws.changes(racing)._wins(probabilities)
            moved[rival] = np.bincount(options[racing], wins, len(first))[rival]
        chances = Chances(
            np.concatenate([target, np.arange(len(self.atom))]),
            np.concatenate([value, self.present]),
            np.concatenate([moved, np.exp(stays)]),
        )
        return self._with_items(chances) if len(self.item) else chances

    def _log_stays(self, probabilities: Floats) -> Floats:
        """For each target, the log probability that no change of it is drawn."""
        outcomes, _ = group([self.instance, self.target, self.slot])
        first, claims = group([self.instance[outcomes], self.target[outcomes]])
        chance = np.bincount(claims, probabilities[self.slot[outcomes]], len(first))
        with np.errstate(divide="ignore"):
            misses = np.log1p(-np.where(chance > 1 - 1e-15, 1, chance))
        return sums(self.target[outcomes][first], misses, len(self.atom))

    def _wins(self, probabilities: Floats) -> Floats:
        """Each change's chance to be drawn and then chosen among the n drawn for its target.

        As 1/n is the integral of t^(n - 1) from 0 to 1, the instances contribute a factor each.
        """
        outcomes, outcome = group([self.instance, self.target, self.slot])
        sizes, chance = np.bincount(outcome), probabilities[self.slot[outcomes]]
        first, claim = group([self.instance[outcomes], self.target[outcomes]])
        _, target = group([self.target[outcomes][first]])
        wins = np.zeros(len(outcomes))
        for t, weight in _quadrature(int(np.bincount(self.target).max())):
            own = np.log(np.maximum(1 - np.bincount(claim, chance * (1 - t**sizes)), 1e-300))
            others = np.bincount(target, own)[target] - own
            wins += weight * t ** (sizes - 1) * np.exp(others)[claim]
        return (wins * chance)[outcome]

    def _with_items(self, chances: Chances) -> Chances:
        row = Index([chances.target, chances.value]).find([self.watched, self.wanted])
        works = np.where(row >= 0, chances.probability[row], 0)
        kept = ~np.isin(chances.target, self.item)
        return Chances(
            np.concatenate([chances.target[kept], self.item, self.item]),
            np.concatenate([chances.value[kept], np.repeat([TRUE_ID, FALSE_ID], len(works))]),
            np.concatenate([chances.probability[kept], works, 1 - works]),
        )


def _quadrature(changes: int) -> list[tuple[float, float]]:
    """Points and weights on [0, 1], in panels that halve toward 1, where t^changes rises."""
    points, weights = np.polynomial.legendre.leggauss(_NODES)
    panels = 1 if changes <= 2 * _NODES else changes.bit_length()
    edges = np.append(1 - 0.5 ** np.arange(panels), 1)
    halves = np.diff(edges)[:, None] / 2
    places = edges[:-1, None] + halves * (points + 1)
    return list(zip(places.ravel().tolist(), (halves * weights).ravel().tolist(), strict=True))
