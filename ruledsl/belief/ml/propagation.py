"""Propagation in topological order, and best-first within each strongly connected component.

A variable is settled once it has its final interval.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from attrs import evolve

from ruledsl.arrays.bitsets import any_of_runs
from ruledsl.arrays.graphs import count_down
from ruledsl.arrays.keys import distinct
from ruledsl.arrays.ragged import Ragged, fold, slices, tally
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ground.net import NOISE
from ruledsl.belief.ml.compiled import CompiledNet
from ruledsl.belief.ml.intervals import IntervalCombination, VariableBatch, support
from ruledsl.belief.ml.schedule import Schedule
from ruledsl.syntax.tree import TOLERANCE

_MANY_VALUES = 16  # of a variable; few of them are then likely to be concluded in one batch of rows
_NEVER_READY = 2**30
_WEIGHTLESS = -np.inf
_AT_ONCE = 1 << 16  # instances times rows; larger batches would leave the cache


class Propagation:
    """The beliefs so far, with a column for each row of a table.

    `lower` is by proposition. Where `given[variable, row]`, the variable is a source in that row.
    `support` and `ceiling` are by instance, and 0 for one that does not count. Only overriders need
    a ceiling, so in a net without any the two are one array.
    """

    def __init__(
        self, compiled: CompiledNet, lower: Floats, independent: bool, given: Mask | None = None
    ) -> None:
        self.compiled, self.lower = compiled, lower
        self.independent, self.given = independent, given
        rows = lower.shape[1]
        self._for, self._against = lower[::2], lower[1::2]
        self._batch = max(_AT_ONCE // rows, 1)
        self.support = np.zeros((len(compiled.head), rows))
        self.ceiling = np.zeros_like(self.support) if compiled.corrections else self.support
        self.counted = np.zeros(len(compiled.head), np.bool_)
        """The instances whose conditions were all settled before their variable was."""
        self._live = np.zeros(self.support.shape, np.bool_)
        self.derived = np.zeros((len(compiled.first), rows), np.bool_)
        """The variables that a live instance concludes, sources aside. Only ceilings need it."""
        self.derived[:: len(compiled.net.atoms)] = True  # the dummy, which holds joint conditions
        self.conflict = np.zeros((len(compiled.variable), rows), np.bool_)
        self.contradicted = np.zeros((len(compiled.variable), rows), np.bool_)

    def count(self, instances: Ids) -> Floats:
        """Sets the instances' support and ceiling from their conditions. Returns the support."""
        if len(instances) > 2 * _AT_ONCE:
            pieces = slices(0, len(instances), _AT_ONCE)
            return np.concatenate([self.count(instances[piece]) for piece in pieces])
        owners, propositions = self.compiled.factors.gather(instances)
        self.counted[instances] = True
        lowers = self.lower.take(propositions, 0)
        self.support[instances] = supports = support(
            owners, lowers, len(instances), self.independent
        )
        if self.compiled.corrections and self.given is not None:
            # Where cells give every condition, the ceiling is the support.
            self.ceiling[instances], self._live[instances] = supports, supports > 0
            vague = self._sometimes_blank[self.compiled.variable[propositions >> 1]]
            instances = instances[distinct(owners[vague])]
            self._count_ceilings(instances[self.compiled.needs_ceiling[instances]])
        elif self.compiled.corrections:
            self._count_ceilings(instances)
        return supports

    @cached_property
    def _sometimes_blank(self) -> Mask:
        assert self.given is not None
        return np.logical_not(self.given.all(axis=1))

    def _count_ceilings(self, instances: Ids) -> None:
        """U is the least upper end of a live instance's conditions, or their product."""
        compiled = self.compiled
        owners, propositions = compiled.factors.gather(instances)
        lowers, against = self.lower.take(propositions, 0), self.lower.take(propositions ^ 1, 0)
        possible = (lowers > NOISE) | self.derived.take(compiled.variable[propositions >> 1], 0)
        uppers = np.subtract(1, against, out=against)
        uppers -= np.int8(2) * ~possible  # below 0 marks a condition that is not live
        ceilings = fold(np.minimum, owners, uppers, len(instances), 1)
        self._live[instances] = live = (ceilings > -0.5) & ~compiled.refuted[instances, None]
        if self.independent:
            ceilings = fold(np.multiply, owners, uppers, len(instances), 1)
        self.ceiling[instances] = ceilings * (live & (ceilings > NOISE))

    def combination(self, batch: VariableBatch, rows: slice = slice(None)) -> IntervalCombination:
        """Combines the instances as they have been counted."""
        ceilings = self.ceiling[batch.instances, rows] if self.compiled.corrections else None
        return IntervalCombination(batch, self.support[:, rows].take(batch.instances, 0), ceilings)

    def rests_on_certainties(self, variable: int) -> Mask:
        """By row, whether the variable has a base rate, and only certain conditions bear on it."""
        instances = self.compiled.concluding[variable]
        rates = instances[self.compiled.unconditional[instances]]
        resting: Mask = self.support[rates].sum(axis=0) > 0
        if resting.any():
            certain = (self.support[instances] >= 1 - TOLERANCE) | (self.ceiling[instances] == 0)
            resting &= certain.all(axis=0)
        return resting

    def settle(self, variables: Ids, recount: bool = True) -> None:
        """Gives the variables their intervals, from all their instances or those that count."""
        if not len(variables):
            return
        if len(variables) == 1 or len(self.compiled.head) <= self._batch:
            self._settle(variables, recount)
            return
        starts = self.compiled.concluding.starts
        ends = (starts[1:].take(variables) - starts.take(variables)).cumsum()
        cuts = distinct(ends.searchsorted(np.arange(self._batch, ends[-1], self._batch)))
        for piece in np.split(variables, cuts[cuts > 0]) if len(cuts) else [variables]:
            self._settle(piece, recount)

    def _settle(self, variables: Ids, recount: bool) -> None:
        batch = VariableBatch(self.compiled, variables)
        combined = batch
        if recount:
            supports = self.count(batch.instances)
            if len(batch.indicators) > _MANY_VALUES * batch.count and not self.compiled.corrections:
                combined = batch.without_idle(np.einsum("ir->i", supports) > 0)
        if recount and self.compiled.corrections:
            live = self._live.take(batch.instances, 0)
            starts = batch.owners.searchsorted(np.arange(batch.count))
            self.derived[variables] = any_of_runs(live, starts)
            if self.given is not None:
                self.derived[variables] &= ~self.given[variables]
        combination = self.combination(combined)
        lower, against, conflict = combination.lower, 1 - combination.upper, combination.conflict
        crossed = combination.kept is not None or not recount  # a trial may have set flags
        if crossed and combination.certain:
            self.contradicted[batch.indicators] = combination.certain.crossed
        if (
            self.given is not None
            and (given := self.given[self.compiled.variable[batch.indicators]]).any()
        ):
            stated = self._for[batch.indicators], self._against[batch.indicators]
            lower, against = np.where(given, stated[0], lower), np.where(given, stated[1], against)
            conflict = conflict & ~given
            self._check(batch, combination, given)
        self._for[batch.indicators], self._against[batch.indicators] = lower, against
        if crossed:
            self.conflict[batch.indicators] = conflict
        if self.compiled.thresholds:
            self.compiled.thresholds.add_up(self.lower, variables, self.compiled.first)

    def check(self, sources: Ids) -> None:
        """Looks for certain rules that contradict what the facts say of these sources."""
        batch = VariableBatch(self.compiled, sources)
        self.count(batch.instances)
        if self.compiled.certain:
            self._check(batch, self.combination(batch), np.True_)
            self.conflict[batch.indicators] = self.contradicted[batch.indicators]

    def _check(
        self, batch: VariableBatch, combination: IntervalCombination, given: Mask | np.bool_
    ) -> None:
        if certain := combination.certain:
            sure = [self.lower[2 * batch.indicators + side] >= 1 - TOLERANCE for side in (0, 1)]
            excluded = sure[0] & (certain.f > TOLERANCE) | sure[1] & (certain.t > TOLERANCE)
            self.contradicted[batch.indicators] = certain.crossed | excluded & given

    def take_copies(self, flat: Propagation) -> None:
        """Takes each row's results from a propagation on one copy of the net for each."""
        for name in ("lower", "support", "ceiling", "conflict", "contradicted"):
            getattr(self, name)[:] = getattr(flat, name).reshape(self.lower.shape[1], -1).T

    def restart(self, variables: Mask, settled: Mask, conditions: Ragged) -> None:
        """Forgets these variables' results, now that others have been `settled` by other means."""
        compiled = self.compiled
        indicators, instances = variables[compiled.variable], variables[compiled.head]
        for by_indicator in (self._for, self._against, self.conflict, self.contradicted):
            by_indicator[indicators] = 0
        self.support[instances] = self.ceiling[instances] = 0
        self.derived[settled] = True
        # A fact's joint conditions no longer hold of its variables once those have moved.
        moved = np.zeros(len(compiled.head), np.bool_)
        moved[conditions.owners[settled[compiled.variable[conditions.items >> 1]]]] = True
        items = np.where(moved[conditions.owners], conditions.items, compiled.factors.items)
        self.compiled = evolve(compiled, factors=Ragged(conditions.starts, items))

    def run(self, schedule: Schedule) -> None:
        cycles = None
        for acyclic, cyclic in schedule.levels:
            self.settle(acyclic)
            if len(cyclic):
                cycles = cycles or CycleSolver(self, schedule)
                cycles.settle(cyclic)


class CycleSolver:
    """Best-first propagation, as in Knuth's generalisation of Dijkstra's algorithm.

    In each component, the variable with the heaviest instance that counts is settled next. One at a
    time would be slow, so each round settles several speculatively. It keeps those that would have
    come up, with the same instances, before anything that the round itself lets count.
    """

    def __init__(self, state: Propagation, schedule: Schedule) -> None:
        component, live, compiled = schedule.component, schedule.graph.live, state.compiled
        assert component is not None
        self.state, self.component, self.reading = state, component, schedule.reading
        self.waiting = tally(self.reading.items, len(live))
        self.waiting[~live] = _NEVER_READY
        self._has_entry = np.zeros(len(component), np.bool_)
        self._has_entry[compiled.head[self.waiting == 0]] = True
        self.weight = np.full(len(component), _WEIGHTLESS)
        self.settled = np.zeros(len(component), np.bool_)
        self._by_component = np.empty(int(component.max()) + 1)
        self._turn = np.empty(len(live))

    def settle(self, variables: Ids) -> None:
        self.state.derived[variables] = True
        instances = self.state.compiled.concluding.gather(variables[self._has_entry[variables]])[1]
        frontier = self._push(*self._count(instances[self.waiting[instances] == 0]))
        speculated = 0
        while len(frontier):
            weights = self.weight[frontier]
            due = weights >= self._greatest(frontier, frontier, weights) - TOLERANCE
            tried, sure = due, int(due.sum())
            if speculated and sure < len(frontier):
                cut = max(len(frontier) - sure - speculated, 0)
                tried = due | (weights >= np.partition(weights, cut)[cut] - TOLERANCE)
            chosen = frontier[tried]
            kept, reached = self._round(chosen, due[tried])
            frontier = np.concatenate((frontier[~self.settled[frontier]], reached))
            speculated = 2 * (kept - sure) + (2 if sure < 64 else 0)

    def _greatest(self, asked: Ids, variables: Ids, values: Floats) -> Floats:
        """For each variable asked about, the maximum of the values in its component."""
        components, wanted = self.component[variables], self.component[asked]
        if (components == wanted[0]).all() and (wanted == wanted[0]).all():
            return np.full(1, values.max(initial=_WEIGHTLESS))
        self._by_component[wanted] = _WEIGHTLESS
        np.maximum.at(self._by_component, components, values)
        return self._by_component[wanted]

    def _round(self, chosen: Ids, due: Mask) -> tuple[int, Ids]:
        """Settles the due variables and tries the rest.

        Returns how many are kept, and the variables that are new to the frontier.
        """
        state, head = self.state, self.state.compiled.head
        state.settle(chosen, recount=False)
        self.settled[chosen[due]] = True
        owners, readers = self.reading.gather(chosen)
        wanted = ~self.settled.take(head.take(readers))
        readers = readers.compress(wanted)
        if due.all():
            return len(chosen), self._push(*self._count(count_down(self.waiting, readers)))

        # An instance starts to count when the lightest of its conditions is settled.
        owners, weight = owners.compress(wanted), self.weight[chosen]
        self._turn[readers] = np.inf
        np.minimum.at(self._turn, readers, weight[owners])
        released = count_down(self.waiting, readers)
        ready, weights = self._count(released)
        turn, rival = self._turn[ready] - TOLERANCE, self.weight[head[ready]]
        timely = rival < turn
        preempting = np.minimum(turn, np.maximum(weights, rival) + TOLERANCE)
        stays = due | (weight > self._greatest(chosen, head[ready[timely]], preempting[timely]))

        # The rest are rolled back. Nothing reads them before they are settled again.
        self.settled[chosen[stays]] = True
        np.add.at(self.waiting, readers[~stays[owners]], 1)
        heads = head[released]  # those without support too, since Bayes' rule reads `counted`
        late = self.settled[heads] & (self.weight[heads] >= self._turn[released] - TOLERANCE)
        void = released[late | (self.waiting[released] > 0)]
        state.counted[void], state.support[void], state.ceiling[void] = False, 0, 0
        counts = state.counted[ready]
        return int(stays.sum()), self._push(ready[counts], weights[counts])

    def _count(self, instances: Ids) -> tuple[Ids, Floats]:
        """Lets the instances count. Returns those that may hold, and their weights."""
        compiled = self.state.compiled
        instances = instances.astype(np.intp)  # which NumPy would do at each use as an index
        supports = self.state.count(instances)[:, 0]
        ceilings = self.state.ceiling[instances, 0] if compiled.corrections else supports
        if not (possible := ceilings > 0).all():
            instances, supports = instances[possible], supports[possible]
        chances = compiled.chance[instances]
        weights = (0.5 + compiled.side[instances] * (chances - 0.5)) * supports
        weights[supports == 0] = _WEIGHTLESS
        if len(rates := compiled.unconditional[instances].nonzero()[0]):
            # Base rates are lighter than all others, and rank by their rules' probabilities.
            weights[rates] = np.abs(compiled.negated[instances[rates]] - chances[rates]) - 2
        return instances, weights

    def _push(self, instances: Ids, weights: Floats) -> Ids:
        """Raises the weights of the instances' variables, and returns those new to the frontier."""
        variables = self.state.compiled.head.take(instances)
        new = (self.weight.take(variables) == _WEIGHTLESS) & (weights > _WEIGHTLESS)
        np.maximum.at(self.weight, variables, weights)
        return distinct(variables.compress(new)).astype(np.intp)
