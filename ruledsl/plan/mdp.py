"""An explicit Markov decision process in compressed sparse rows, and what is to be optimised."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruledsl.arrays.graphs import descendants
from ruledsl.arrays.keys import expand_ranges, run_starts
from ruledsl.arrays.ragged import Ragged, sums
from ruledsl.arrays.types import Floats, Ids, Mask

GOAL, END = 0, 1
"""The first two states of every process: the goal is reached, or it is over without the goal."""
STOP = -1
"""A policy's choice where there is nothing to gain."""


class Objective(NamedTuple):
    """The expected sum of rewards; or else the goal's probability, and then the fewest steps."""

    rewarded: bool
    horizon: int | None = None
    discount: float = 1.0


class Figures(NamedTuple):
    """What a policy achieves, by state or by choice."""

    probability: Floats
    steps: Floats
    """Until the episode ends, or the goal is out of reach."""
    reward: Floats

    @staticmethod
    def final(count: int) -> Figures:
        """The figures when no step is left."""
        figures = Figures(*np.zeros((3, count)))
        figures.probability[GOAL] = 1
        return figures


class Mdp(NamedTuple):
    """A state with no choices is terminal. Every choice has an edge. The numbers are 32-bit."""

    # By state, its range of choices:
    first: Ids
    last: Ids
    # By choice; `edges` has one more entry, where the last choice's edges end:
    edges: Ids
    source: Ids
    reward: Floats
    # By edge:
    target: Ids
    probability: Floats

    @staticmethod
    def of(count: int, source: Ids, reward: Floats, choice: Ids, target: Ids, p: Floats) -> Mdp:
        """From choices in the order of their states, and edges in the order of their choices."""
        starts = source.searchsorted(np.arange(count + 1)).astype(np.int32)
        edges = choice.searchsorted(np.arange(len(source) + 1)).astype(np.int32)
        source, target = source.astype(np.int32), target.astype(np.int32)
        return Mdp(starts[:-1], starts[1:], edges, source, reward, target, p)

    @property
    def graph(self) -> tuple[Ids, Ids, Ids, Ids, Floats]:
        """The arrays that kernels walk."""
        return self.first, self.last, self.edges, self.target, self.probability

    def under(self, policy: Ids) -> Mdp:
        """The Markov chain of a policy."""
        return self._replace(first=policy.clip(0), last=policy + 1)

    def expected(self, values: Floats) -> Floats:
        """By choice, the mean of its successors' values."""
        if not len(self.source):
            return np.zeros(0)
        terms = values.take(self.target)
        terms *= self.probability
        return np.add.reduceat(terms, self.edges[:-1])

    def backed_up(self, after: Figures, discount: float) -> Figures:
        """By choice, the figures of taking it and then achieving `after`."""
        probability = self.expected(after.probability)
        steps = (1 + self.expected(after.steps)) * (probability > 0)
        return Figures(probability, steps, self.reward + discount * self.expected(after.reward))

    def earliest(self, wanted: Mask) -> Ids:
        """The policy of each state's first wanted choice."""
        (choices,) = wanted.nonzero()
        choices = choices[run_starts(self.source[choices])]
        policy = np.full(len(self.first), STOP, np.int32)
        policy[self.source[choices]] = choices
        return policy

    def outgoing(self, choices: Ids) -> tuple[Ids, Ids]:
        """The edges of these choices, each with its choice's place among them."""
        return expand_ranges(self.edges[choices], self.edges[choices + 1] - self.edges[choices])

    def visited(self, policies: Ids, starts: Ids, horizon: int | None) -> Mask:
        """The states that the policies may come to with a step left. See `Valuation.policies`."""
        seen = np.zeros(len(self.first), np.bool_)
        seen[starts] = True
        if horizon is None or horizon > len(policies):  # the last policy holds for any time
            (acting,) = (policies[-1] >= 0).nonzero()
            place, edge = self.outgoing(policies[-1, acting])
            links = Ragged.sized(np.bincount(acting[place], minlength=len(seen)), self.target[edge])
            seen |= descendants(links, starts)
        if horizon is None:
            return seen
        return self.occupancy(policies, seen.astype(float), len(policies), 1) > 0

    def occupancy(self, policies: Ids, weights: Floats, steps: int, discount: float) -> Floats:
        """By state, the discounted number of visits in the first steps, from a distribution."""
        total = np.zeros(len(weights))
        for left in range(steps, 0, -1):
            total += weights
            policy = policies[min(left, len(policies)) - 1]
            if not len(acting := ((weights > 0) & (policy >= 0)).nonzero()[0]):
                break
            place, edge = self.outgoing(policy[acting])
            flow = discount * weights[acting[place]] * self.probability[edge]
            weights = sums(self.target[edge], flow, len(weights))
        return total
