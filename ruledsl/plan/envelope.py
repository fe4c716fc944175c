"""The envelope: the part of the state space that has been generated, as an explicit MDP."""

from __future__ import annotations

from functools import cached_property
from math import inf

import numpy as np

from ruledsl.arrays.hash_table import DynamicArray, HashTable
from ruledsl.arrays.ragged import sums
from ruledsl.arrays.tiered import TieredRunner
from ruledsl.arrays.types import Floats, Ids
from ruledsl.dynamics.rewards import Endings
from ruledsl.dynamics.state_space import StateSpace
from ruledsl.plan.mdp import END, GOAL, Mdp, Objective
from ruledsl.plan.relaxation import Relaxation
from ruledsl.plan.values import MdpSolver

_BATCH_EDGES = 2**18
_SETTLING = 1000  # steps of a horizon, after which a policy has usually stopped changing


class Task:
    """A state space, where its episodes end, and what to optimise."""

    def __init__(
        self, space: StateSpace, endings: Endings, objective: Objective, run: TieredRunner
    ) -> None:
        self.space, self.endings, self.objective, self.run = space, endings, objective, run
        self.limits = space.model.program.limits

    @cached_property
    def relaxation(self) -> Relaxation:
        return Relaxation(self.space, self.endings, self.objective, self.run)

    def solver(self, mdp: Mdp) -> MdpSolver:
        return MdpSolver(mdp, self.objective, self.run, self.limits)


class Envelope:
    """A *node* numbers a state. It is on the *fringe* until it is expanded.

    If the state is `hidden`, every node has every action, and no states are merged.
    """

    def __init__(self, task: Task, hidden: bool = False) -> None:
        self.task, self._hidden = task, hidden
        width = task.space.packing.width
        self.states = HashTable(width)
        for node in (GOAL, END):
            self.states.add(np.full((1, width), ~node))
        self.estimates, self.fringe = DynamicArray(np.float32, 2), DynamicArray(np.bool_)
        self.depth, self._first, self._last, self._edges = (
            DynamicArray(np.int32) for _ in range(4)
        )
        self._source, self.action, self._target = (DynamicArray(np.int32) for _ in range(3))
        self._reward, self._probability = DynamicArray(float), DynamicArray(float)
        self._edges.extend([0])
        self._append(np.zeros((2, 2)), np.zeros(2))
        self.fringe.array[:] = False
        self._batch = 1

    def __len__(self) -> int:
        return len(self.states)

    @property
    def mdp(self) -> Mdp:
        choices = self._edges, self._source, self._reward
        arrays = self._first, self._last, *choices, self._target, self._probability
        return Mdp(*(each.array for each in arrays))

    @property
    def full(self) -> bool:
        """Whether the graph, with the arrays that solving it takes, is past a limit on memory."""
        nodes = len(self) * (150 + 16 * self.states.rows.shape[1])
        size = nodes + 60 * len(self._source) + 30 * len(self._target)
        cells = 2 * len(self) * min(self.task.objective.horizon or 0, _SETTLING)
        return bool(size > self.task.limits.megabytes * 2**20 or cells > self.task.limits.cells)

    def nodes(self, states: Ids, depths: Ids | None = None) -> Ids:
        """Each state's node. A new one is added if `depths` are given, and is otherwise -1."""
        nodes = self.states.find(states)
        (unknown,) = (nodes < 0).nonzero()
        if not len(unknown):
            return nodes
        labels, firsts = HashTable(states.shape[1]).add(states[unknown])
        rows = states[unknown[firsts]]
        reached, over = self.task.space.ended(self.task.endings, rows)
        numbers = np.where(reached, GOAL, END)
        (going,) = (~over).nonzero()
        rows = rows[going]
        estimates = np.ones((len(rows), 2)) if self._hidden else self.task.relaxation.estimate(rows)
        if not self.task.objective.rewarded:
            hopeful = estimates[:, 0] < inf
            going, rows, estimates = going[hopeful], rows[hopeful], estimates[hopeful]
        if depths is None:
            numbers[going] = self.states.find(rows)
        else:
            numbers[going], fresh = self.states.add(rows)
            self._append(estimates[fresh], depths[unknown[firsts[going[fresh]]]])
        nodes[unknown] = numbers[labels]
        return nodes

    def _append(self, estimates: Floats, depths: Ids) -> None:
        self.estimates.extend(estimates)
        self.depth.extend(depths)
        self.fringe.extend(np.ones(len(depths), np.bool_))
        for column in (self._first, self._last):
            column.extend(np.zeros(len(depths), np.int32))

    def expand(self, nodes: Ids) -> Ids:
        """Expands one batch of these nodes of the fringe, and gives the rest."""
        space = self.task.space
        nodes, rest = nodes[: self._batch], nodes[self._batch :]
        states, choices = self.states.rows[nodes], None
        if self._hidden:
            choices = np.divmod(np.arange(len(nodes) * len(space.actions)), len(space.actions))
        successors = space.successors(states, choices)
        source, count = nodes[successors.source], len(successors.source)
        depths = self.depth.array[source[successors.choice]] + 1
        target = self.nodes(successors.states, depths)
        reward = np.full(count, -1.0)
        if self.task.objective.rewarded:
            paid = space.paid(states, successors, target == GOAL)
            reward = sums(successors.choice, successors.probability * paid, count)

        bounds = len(self._source) + successors.source.searchsorted(np.arange(len(nodes) + 1))
        self._first.array[nodes], self._last.array[nodes] = bounds[:-1], bounds[1:]
        self.fringe.array[nodes] = False
        self._edges.extend(len(self._target) + np.bincount(successors.choice).cumsum())
        self._source.extend(source)
        self.action.extend(successors.action)
        self._reward.extend(reward)
        self._target.extend(target)
        self._probability.extend(successors.probability)
        cells = len(target) * states.shape[1] + 1
        self._batch = max(min(_BATCH_EDGES * len(nodes) // cells, space.batch), 1)
        return rest
