"""The likelihood of observed changes, by forward-backward on a trellis of the draws behind them.

The posterior count of each slot, which the same sweeps give, is the E-step of EM.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.graphs import connected_components
from ruledsl.arrays.keys import fingerprint, group, run_starts, set_fingerprints
from ruledsl.arrays.ragged import Grouping, sums
from ruledsl.arrays.types import Floats, Ids
from ruledsl.dynamics.draws import Draws
from ruledsl.dynamics.rules import ActionRules
from ruledsl.limits import Limits

_STAYED = -1  # in place of a target's number: the observation rules this change out


class WorldLikelihoods(NamedTuple):
    """By world: the log probability of its possible groups, and how many are impossible."""

    log: Floats
    impossible: Ids


class ChangeLikelihood:
    """Instances that could explain the same observed change form a group. Groups are independent.

    Groups of the same shape share a trellis, built once, so other probabilities are quick to try.
    """

    def __init__(
        self, draws: Draws, observed: Ids, worlds: int, rules: ActionRules, limits: Limits
    ) -> None:
        """`observed` has each target's next value."""
        self._worlds = worlds
        changed = observed != draws.present
        unclaimed = changed & (np.bincount(draws.target, minlength=len(changed)) == 0)
        self._unclaimed = np.bincount(draws.target_world[unclaimed], minlength=worlds)

        linking, count = changed[draws.target], len(draws.rule)
        links = draws.instance[linking], count + draws.target[linking]
        groups = connected_components(count + len(changed), *links)[draws.instance]
        order = np.lexsort((draws.instance, draws.rule[draws.instance], groups))
        draws, linking, opens = draws.changes(order), linking[order], run_starts(groups[order])
        starts, groups = opens.nonzero()[0], opens.cumsum() - 1

        instance = run_starts(draws.instance).cumsum()
        _, target = group([groups, np.where(linking, draws.target + 1, 0)])
        lowest = np.minimum.reduceat(np.where(linking, target, len(target)), starts)
        rows = np.column_stack(
            [
                instance - instance[starts][groups],
                draws.rule[draws.instance],
                draws.slot,
                np.where(linking, target - lowest[groups], _STAYED),
                draws.value == observed[draws.target],
            ]
        )
        hashes = set_fingerprints(groups, fingerprint(*rows.T), len(starts))
        _, first, self._shapes = np.unique(hashes, return_index=True, return_inverse=True)
        self._world = draws.world[draws.instance[starts]]
        ends = np.append(starts[1:], len(rows))
        shapes = [rows[starts[k] : ends[k]].tolist() for k in first]
        self._trellis = _Trellis(shapes, rules, limits)

    def evaluate(self, probabilities: Floats) -> WorldLikelihoods:
        logs = self._trellis.totals(probabilities)[self._shapes]
        possible = logs > -np.inf
        total = sums(self._world[possible], logs[possible], self._worlds)
        impossible = np.bincount(self._world[~possible], minlength=self._worlds)
        return WorldLikelihoods(total, impossible + self._unclaimed)

    def expected(self, probabilities: Floats, weights: Floats) -> Floats:
        """The expected number of draws of each slot, counting each world by its weight."""
        by_shape = sums(self._shapes, weights[self._world], len(self._trellis.sinks))
        return self._trellis.expected(probabilities, by_shape)


Tally = tuple[tuple[int, int, int], ...]
"""For each open target: its number, the draws of its observed value, and all its draws."""


class _Trellis:
    """A layer for each instance of a group, and an edge for each slot that it may draw.

    A path from a group's source to its sink is one way to draw exactly the observed changes.
    """

    def __init__(
        self, shapes: Sequence[list[list[int]]], rules: ActionRules, limits: Limits
    ) -> None:
        self._rules, self._limits = rules, limits
        self._edges: list[tuple[int, int, int, int, int, float]] = []
        self._nodes = 0
        ends = np.array([self._add(number, rows) for number, rows in enumerate(shapes)], np.intp)
        self._sources, self.sinks = ends.reshape(-1, 2).T
        table = np.array(self._edges).reshape(-1, 6)
        self._shape, layer, self._from, self._to, self._slot = table[:, :5].astype(np.intp).T
        self._probabilities: Floats = table[:, 5]
        self._layers = [edges for _, edges in Grouping(layer, 0)]

    def _add(self, shape: int, rows: list[list[int]]) -> tuple[int, int]:
        """Adds a group's layers, and gives its source and sink."""
        changes: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
        for instance, _, slot, target, right in rows:
            changes[instance, slot].append((target, right))
        rules = {instance: rule for instance, rule, *_ in rows}
        conflicting = {target for *_, target, right in rows if not right}
        closing: dict[int, list[int]] = defaultdict(list)
        for target, instance in {row[3]: row[0] for row in rows if row[3] != _STAYED}.items():
            closing[instance].append(target)

        source = self._node()
        frontier: dict[Tally, int] = {(): source}
        for instance, rule in rules.items():
            following: dict[Tally, int] = defaultdict(self._node)
            for slot in range(self._rules.starts[rule], self._rules.starts[rule + 1]):
                drawn = changes.get((instance, slot), [])
                if any(target == _STAYED for target, _ in drawn):
                    continue
                for tally, node in frontier.items():
                    tally, probability = _advance(tally, drawn, conflicting, closing[instance])
                    if probability:
                        edge = shape, instance, node, following[tally], slot, log(probability)
                        self._edges.append(edge)
            frontier = following
            if self._nodes - source > self._limits.states:
                what = "too many draws of this rule could explain the changes of one step"
                raise self._limits.refusal("states", what, self._rules.all[rule].span)
        return source, frontier[()]

    def _node(self) -> int:
        self._nodes += 1
        return self._nodes - 1

    def _sweep(self, logs: Floats, forward: bool) -> Floats:
        """The log probability of the paths from a source to each node, or from it to a sink."""
        near, far = (self._from, self._to) if forward else (self._to, self._from)
        reach = np.full(self._nodes, -np.inf)
        reach[self._sources if forward else self.sinks] = 0
        for edges in self._layers if forward else self._layers[::-1]:
            np.logaddexp.at(reach, far[edges], reach[near[edges]] + logs[edges])
        return reach

    def _logs(self, probabilities: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            logs: Floats = np.log(probabilities[self._slot])
        return logs + self._probabilities

    def totals(self, probabilities: Floats) -> Floats:
        return self._sweep(self._logs(probabilities), forward=True)[self.sinks]

    def expected(self, probabilities: Floats, weights: Floats) -> Floats:
        logs = self._logs(probabilities)
        before, after = self._sweep(logs, forward=True), self._sweep(logs, forward=False)
        totals = np.nan_to_num(before[self.sinks], neginf=0)
        used = np.exp(before[self._from] + logs + after[self._to] - totals[self._shape])
        return sums(self._slot, used * weights[self._shape], len(probabilities))


def _advance(
    tally: Tally, drawn: Sequence[tuple[int, int]], conflicting: set[int], closing: Sequence[int]
) -> tuple[Tally, float]:
    """The tally after one more draw, and the probability that `closing` targets are as observed."""
    counts = {target: (right, total) for target, right, total in tally}
    for target, right in drawn:
        rights, total = counts.get(target, (0, 0)) if target in conflicting else (0, 0)
        counts[target] = rights + right, total + 1
    probability = 1.0
    for target in closing:
        rights, total = counts.pop(target, (0, 1))
        probability *= rights / total
    return tuple(sorted((target, *count) for target, count in counts.items())), probability
