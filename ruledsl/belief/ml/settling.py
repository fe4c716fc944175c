"""Settling a net's variables, level by level."""

from __future__ import annotations

import numpy as np

from ruledsl.arrays.keys import distinct
from ruledsl.arrays.ragged import Ragged
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ml.intervals import Batch, Weighing, support
from ruledsl.belief.ml.order import Schedule, release
from ruledsl.belief.ml.wiring import Wiring
from ruledsl.syntax.tree import TOLERANCE

_NEVER_READY = 2**40
_AT_ONCE = 1 << 15  # variables times rows; larger batches would leave the cache


def _pieces(numbers: Ids, size: int) -> list[Ids]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]


class State:
    """The beliefs so far, with a column for each row of a table.

    `lower` is by proposition. Where `given[variable, row]`, the variable is a source in that row.
    """

    def __init__(
        self, wiring: Wiring, lower: Floats, independent: bool, given: Mask | None = None
    ) -> None:
        self.wiring, self.lower, self.independent, self.given = wiring, lower, independent, given
        rows = lower.shape[1]
        self._for, self._against = lower[::2], lower[1::2]
        self._batch = max(_AT_ONCE // rows, 1)
        self.support = np.zeros((len(wiring.head), rows))
        self.conflict = np.zeros((len(wiring.variable), rows), np.bool_)
        self.contradicted = np.zeros((len(wiring.variable), rows), np.bool_)

    def count(self, instances: Ids) -> Floats:
        """Lets instances count, with the support that their conditions have now."""
        if len(instances) > 4 * _AT_ONCE:
            return np.concatenate([self.count(piece) for piece in _pieces(instances, _AT_ONCE)])
        owners, propositions = self.wiring.factors.gather(instances)
        found = support(owners, self.lower.take(propositions, 0), len(instances), self.independent)
        self.support[instances] = found
        return found

    def settle(self, variables: Ids, recount: bool = True) -> None:
        """Gives the variables their intervals, from all their instances or those that count."""
        if len(variables) > self._batch:
            for piece in _pieces(variables, self._batch):
                self.settle(piece, recount)
            return
        batch = Batch(self.wiring, variables)
        supports = self.count(batch.instances) if recount else self.support.take(batch.instances, 0)
        weighing = Weighing(batch, supports)
        lower, against, conflict = weighing.lower, 1 - weighing.upper, weighing.conflict
        crossed = weighing.kept is not None or not recount  # or a trial may have left its marks
        if crossed and weighing.certain:
            self.contradicted[batch.cells] = weighing.certain.crossed
        if (
            self.given is not None
            and (given := self.given[self.wiring.variable[batch.cells]]).any()
        ):
            stated = self._for[batch.cells], self._against[batch.cells]
            lower, against = np.where(given, stated[0], lower), np.where(given, stated[1], against)
            conflict = conflict & ~given
            self._check(batch, weighing, given)
        self._for[batch.cells], self._against[batch.cells] = lower, against
        if crossed:
            self.conflict[batch.cells] = conflict
        if self.wiring.thresholds:
            self.wiring.thresholds.add_up(self.lower, variables, self.wiring.first)

    def check(self, sources: Ids) -> None:
        """Sets the rules that conclude sources against what the facts say."""
        batch = Batch(self.wiring, sources)
        supports = self.count(batch.instances)
        if self.wiring.certain:
            self._check(batch, Weighing(batch, supports), np.True_)

    def _check(self, batch: Batch, weighing: Weighing, given: Mask | np.bool_) -> None:
        if certain := weighing.certain:
            sure = [self.lower[2 * batch.cells + side] >= 1 - TOLERANCE for side in (0, 1)]
            excluded = sure[0] & (certain.f > TOLERANCE) | sure[1] & (certain.t > TOLERANCE)
            self.contradicted[batch.cells] = certain.crossed | excluded & given

    def run(self, schedule: Schedule) -> None:
        cycles = None
        for acyclic, cyclic in schedule.levels:
            if len(acyclic):
                self.settle(acyclic)
            if len(cyclic):
                assert schedule.component is not None
                cycles = cycles or Cycles(self, schedule.component, schedule.live())
                cycles.settle(cyclic)


class Cycles:
    """In each group, the variable with the heaviest instance that counts is settled next.

    One at a time would be slow. So each round settles several on trial, and keeps those that would
    have had their turn, with the same instances, before anything that the trial lets count.
    """

    def __init__(self, state: State, component: Ids, live: Mask) -> None:
        self.state, self.component = state, component
        wiring = state.wiring
        readers = wiring.factors.owners
        read = wiring.variable.take(wiring.factors.items >> 1)
        inner = component.take(read) == component.take(wiring.head).repeat(wiring.factors.sizes)
        readers = readers[inner]
        self.reading = Ragged.of(read[inner], len(component), readers)
        self.waiting = np.bincount(readers, minlength=len(live))
        self.waiting[~live] = _NEVER_READY
        self._opening = np.zeros(len(component), np.bool_)
        self._opening[wiring.head[self.waiting == 0]] = True
        self.weight = np.full(len(component), -1.0)
        self.settled = np.zeros(len(component), np.bool_)
        self._by_group = np.empty(int(component.max()) + 1)
        self._turn = np.empty(len(live))

    def settle(self, variables: Ids) -> None:
        instances = self.state.wiring.concluding.gather(variables[self._opening[variables]])[1]
        frontier = self._offer(*self._count(instances[self.waiting[instances] == 0]))
        spare = 0
        while len(frontier):
            weights = self.weight[frontier]
            due = weights >= self._greatest(frontier, frontier, weights) - TOLERANCE
            tried, sure = due, int(due.sum())
            if spare and sure < len(frontier):
                cut = max(len(frontier) - sure - spare, 0)
                tried = due | (weights >= np.partition(weights, cut)[cut] - TOLERANCE)
            chosen = frontier[tried]
            kept, reached = self._round(chosen, due[tried])
            frontier = np.concatenate((frontier[~self.settled[frontier]], reached))
            spare = 2 * (kept - sure) + (2 if sure < 64 else 0)

    def _greatest(self, asked: Ids, variables: Ids, values: Floats) -> Floats:
        """For each variable asked about, the greatest of the values in its group, or -1."""
        groups, own = self.component[variables], self.component[asked]
        self._by_group[own] = -1
        np.maximum.at(self._by_group, groups, values)
        return self._by_group[own]

    def _round(self, chosen: Ids, due: Mask) -> tuple[int, Ids]:
        """Settles the due variables and tries the rest. Gives how many stay, and those reached."""
        state, head = self.state, self.state.wiring.head
        state.settle(chosen, recount=False)
        self.settled[chosen[due]] = True
        owners, readers = self.reading.gather(chosen)
        wanted = ~self.settled[head[readers]]
        owners, readers = owners[wanted], readers[wanted]
        if due.all():
            return len(chosen), self._offer(*self._count(release(self.waiting, readers)))

        # An instance gets its turn to count when the lightest of its conditions is settled.
        own = self.weight[chosen]
        self._turn[readers] = np.inf
        np.minimum.at(self._turn, readers, own[owners])
        ready, weights = self._count(release(self.waiting, readers))
        turn, rival = self._turn[ready] - TOLERANCE, self.weight[head[ready]]
        timely = rival < turn
        upset = np.minimum(turn, np.maximum(weights, rival) + TOLERANCE)
        stays = due | (own > self._greatest(chosen, head[ready[timely]], upset[timely]))

        # Nothing reads the others before they are settled afresh.
        self.settled[chosen[stays]] = True
        np.add.at(self.waiting, readers[~stays[owners]], 1)
        counts = (self.waiting[ready] == 0) & ~self.settled[head[ready]]
        state.support[ready[~counts]] = 0
        return int(stays.sum()), self._offer(ready[counts], weights[counts])

    def _count(self, instances: Ids) -> tuple[Ids, Floats]:
        """Lets the instances count. Gives those that have support, and their weights."""
        wiring = self.state.wiring
        supports = self.state.count(instances)[:, 0]
        instances, supports = instances[supports > 0], supports[supports > 0]
        share = 0.5 + wiring.side[instances] * (wiring.chance[instances] - 0.5)
        return instances, share * supports * ~wiring.unconditional[instances]

    def _offer(self, instances: Ids, weights: Floats) -> Ids:
        """Raises the weights of the instances' variables, and gives those that had none."""
        variables = self.state.wiring.head[instances]
        reached = distinct(variables[self.weight[variables] < 0])
        np.maximum.at(self.weight, variables, weights)
        return reached
