"""Interval combination (eq. 9 and 10): from the support of instances to their variables' intervals.

Everything here works on a batch of variables at once, and on arrays [item, row].
"""

from __future__ import annotations

from copy import copy
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.keys import expand_ranges, marked, run_starts
from ruledsl.arrays.ragged import fold
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ground.net import NOISE
from ruledsl.belief.ml.compiled import CompiledNet
from ruledsl.syntax.tree import TOLERANCE

_SURE = 1 - TOLERANCE


def support(owners: Ids, lowers: Floats, count: int, independent: bool) -> Floats:
    """L for each of `count` instances, from the lower ends of their conditions.

    It is the Fréchet bound on their conjunction, or if they are `independent`, their product.
    """
    if independent:
        total = fold(np.multiply, owners, lowers, count, 1)
    else:
        total = fold(np.add, owners, lowers - 1, count, 1)
    total[total <= NOISE] = 0
    return total


def estimates(lower: Floats, width: Floats, all_lower: Floats, all_widths: Floats) -> Floats:
    """Point estimates, given the sums of the lower ends and widths over each one's variable.

    The probability that the lower ends leave unassigned is shared in proportion to the widths.
    """
    return lower + width * (np.maximum(1 - all_lower, 0) / np.where(all_widths > 0, all_widths, 1))


class TermSpan(NamedTuple):
    """By indicator, the greatest terms for `V = v` and for `V != v`."""

    t: Floats
    f: Floats

    @property
    def crossed(self) -> Mask:
        return self.t + self.f > 1 + TOLERANCE

    def ends(self) -> tuple[Floats, Floats]:
        most = 1 - self.f
        return np.minimum(self.t, most), np.maximum(self.t, most)


class CrossTerms(NamedTuple):
    """Terms for `V != w`, where w is not the value that the instance concludes."""

    instances: Ids
    indicators: Ids
    chances: Floats
    terms: Floats


class VariableBatch:
    """Variables that are updated together, with their instances and indicators numbered from 0.

    A variable may come more than once. Where no instance overrides another, `pairs` may pick some
    of the instances, each after its variable's place.
    """

    def __init__(
        self, compiled: CompiledNet, variables: Ids, pairs: tuple[Ids, Ids] | None = None
    ) -> None:
        self.compiled, self.variables = compiled, variables
        self.owners, self.instances = pairs or compiled.concluding.gather(variables)
        self.count = len(variables)
        self.merged: Ids | None = None
        """If some indicators stand for others, the place of each original one."""
        if compiled.narrow:
            self.indicators, self.indicator = compiled.first[variables], self.owners
        else:
            widths = compiled.width[variables]
            self.holders, self.indicators = expand_ranges(compiled.first[variables], widths)
            self.bases = (widths.cumsum() - widths)[self.owners]
            self.indicator = self.bases + compiled.place[self.instances]

    def without_idle(self, active: Mask) -> VariableBatch:
        """With only the `active` instances, none of which may override another.

        The values that none of them concludes fare alike, so one stands for all of a variable's.
        """
        batch = copy(self)
        batch.owners, batch.instances = self.owners[active], self.instances[active]
        kept = marked(self.indicator[active], len(self.indicators))
        idle = (~kept).nonzero()[0]
        first = run_starts(self.holders[idle])
        kept[idle[first]] = True
        batch.merged = places = kept.cumsum() - 1
        places[idle] = places[idle[first]][first.cumsum() - 1]
        batch.indicators, batch.holders = self.indicators[kept], self.holders[kept]
        batch.indicator = places[self.indicator[active]]
        return batch

    def across(self, operation: np.ufunc, by_indicator: Floats) -> Floats:
        """Reduces over the indicators of each variable, and gives each indicator the result."""
        if self.merged is not None and operation is np.add:
            by_indicator = by_indicator * np.bincount(self.merged)[:, None]
        totals = fold(operation, self.holders, by_indicator, self.count)
        return totals if self.count == 1 else totals[self.holders]


class IntervalCombination:
    """Combines the terms of one batch into `lower`, `upper` and `conflict`.

    It takes the span of all the terms. Where that is crossed, only the likeliest instance on each
    side is `kept`. Last, the span of the certain terms clamps the result. `ceiling` may be left
    out where it equals `support`, as when all the conditions are certain.
    """

    def __init__(
        self, batch: VariableBatch, support: Floats, ceiling: Floats | None = None
    ) -> None:
        self.batch, self.support = batch, support
        self.ceiling = support if ceiling is None else ceiling
        compiled = batch.compiled
        if compiled.corrections and compiled.corrections.chains and support.shape[1] > 1:
            idle = compiled.corrections.dominated(
                batch.instances, batch.owners, support, self.ceiling
            )
            self.support = support = support.copy()
            support[idle] = 0
        self.chance = compiled.chance.take(batch.instances)[:, None]
        self.equal = self.against_others = self.chance * support
        self.unequal = support - self.equal
        self.others: CrossTerms | None = None
        if compiled.corrections:
            self._correct()

        self.kept: Mask | None = None
        self.all = self.final = self._span()
        self.conflict = crossed = self.all.crossed
        if np.count_nonzero(crossed):
            if not compiled.narrow:
                crossed = crossed | (batch.across(np.maximum, crossed.astype(float)) > 0)
            self.kept = self._likeliest() | ~crossed[batch.indicator]
            self.final = self._span(self.kept)
            self.conflict = self.final.crossed
        self.lower, self.upper = self.final.ends()

        self.certain: TermSpan | None = None
        """The span of the certain terms, if there are certain rules."""
        most: Floats | float = 1.0
        if not compiled.uncertain and self.kept is None:
            self.certain, most = self.all, self.upper
        elif compiled.certain:
            self.certain = self._span(certain=True)
            least, most = self.certain.ends()
            self.lower = np.minimum(np.maximum(self.lower, least), most)
            self.upper = np.minimum(np.maximum(self.upper, least), most)
        if not compiled.narrow and (closed := self._closed()).any():
            shortfall = (1 - batch.across(np.add, self.upper)) * closed
            self.upper = np.minimum(self.upper + shortfall * (shortfall > TOLERANCE), most)
        if (places := batch.merged) is not None:
            self.lower, self.upper = self.lower.take(places, 0), self.upper.take(places, 0)
            self.conflict = self.conflict.take(places, 0)
            if certain := self.certain:
                self.certain = TermSpan(certain.t.take(places, 0), certain.f.take(places, 0))

    def _closed(self) -> Mask:
        return self.batch.compiled.closed[self.batch.variables][self.batch.holders][:, None]

    def _correct(self) -> None:
        """Takes off the errors that overriders reveal."""
        batch, corrections = self.batch, self.batch.compiled.corrections
        assert corrections
        owners, terms = corrections.terms.gather(batch.instances)
        if self.support.shape[1] > 1:  # neighbouring rows tend to leave the same instances idle
            active = np.einsum("ir->i", self.support)[owners] > 0
            owners, terms = owners[active], terms[active]
        if not len(terms):
            return
        chances = corrections.chance[terms][:, None]
        errors = corrections.errors_of(terms, owners, self.support, self.ceiling)
        values = chances * self.support[owners] - errors
        propositions = corrections.proposition[terms]
        concluded = propositions >> 1 == batch.compiled.place[batch.instances[owners]]
        if not batch.compiled.narrow:
            self.against_others = self.equal * ~corrections.listed_in_full[batch.instances][:, None]
            indicators = batch.bases[owners[~concluded]] + (propositions[~concluded] >> 1)
            self.others = CrossTerms(
                owners[~concluded], indicators, chances[~concluded], values[~concluded]
            )
        for unequal, target in enumerate((self.equal, self.unequal)):
            chosen = concluded & (propositions & 1 == unequal)
            target[owners[chosen]] = values[chosen]

    def _span(self, kept: Mask | None = None, certain: bool = False) -> TermSpan:
        """The span of all the terms, of those of the kept instances, or of the certain ones."""
        batch = self.batch

        pro, contra = (self.chance >= _SURE, self.chance <= TOLERANCE) if certain else (kept, kept)
        t, f = self._greatest(self.equal, pro), self._greatest(self.unequal, contra)
        if batch.compiled.narrow:
            return TermSpan(t, f)
        rivals = (
            t if self.against_others is self.equal else self._greatest(self.against_others, pro)
        )
        # Variables with many values make these arrays large, so they are updated in place.
        np.maximum(f, self._greatest_elsewhere(rivals), out=f)
        if others := self.others:
            wanted = others.chances >= _SURE if certain else kept is None or kept[others.instances]
            crossing = fold(np.maximum, others.indicators, others.terms * wanted, len(f))
            np.maximum(f, crossing, out=f)
        room = 1 - f
        if (closed := self._closed()).any():
            most = np.maximum(t, room)
            most += 1 - batch.across(np.add, most)
            most *= closed
            np.maximum(t, most, out=t)
        least = np.minimum(t, room, out=room)
        taken = np.subtract(batch.across(np.add, least), least, out=least)
        return TermSpan(t, np.maximum(f, np.minimum(1, taken, out=taken), out=f))

    def _greatest(self, terms: Floats, wanted: Mask | None) -> Floats:
        terms = terms if wanted is None else terms * wanted
        return fold(np.maximum, self.batch.indicator, terms, len(self.batch.indicators))

    def _greatest_elsewhere(self, by_indicator: Floats) -> Floats:
        """For each indicator, the maximum over the other indicators of its variable."""
        across = self.batch.across
        best = across(np.maximum, by_indicator)
        top = by_indicator == best
        alone = top & (across(np.add, top.astype(float)) == 1)
        return np.where(alone, across(np.maximum, by_indicator * ~top), best)

    def _likeliest(self) -> Mask:
        """Marks the likeliest instances for and against each value, and the neutral ones."""
        batch = self.batch
        side = batch.compiled.side[batch.instances]
        labels = 3 * batch.indicator + 1 + side
        used = marked(labels, 3 * len(batch.indicators))
        sides, count = (used.cumsum() - 1)[labels], int(np.count_nonzero(used))
        terms, other, favours = self.unequal.copy(), self.equal.copy(), (side > 0).nonzero()[0]
        terms[favours], other[favours] = self.equal[favours], self.unequal[favours]
        tied = terms >= (fold(np.maximum, sides, terms, count) - TOLERANCE).take(sides, 0)
        other *= tied
        tied &= other >= (fold(np.maximum, sides, other, count) - TOLERANCE).take(sides, 0)
        kept: Mask = tied | (side == 0)[:, None]
        return kept
