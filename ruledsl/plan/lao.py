"""LAO*, in batches: it picks the fringe nodes that a nearly greedy policy would come to.

Its values only guide the search, so a dead end has a fixed price here. A node's *regret* is the
least that a policy must give up, by those values, to come to it.
"""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np

from ruledsl.arrays.hash_table import DynamicArray
from ruledsl.arrays.types import EMPTY, Floats, Ids
from ruledsl.plan.bounds import FringeBounds
from ruledsl.plan.envelope import Envelope
from ruledsl.plan.mdp import END, GOAL, Figures

_DETOURS = 32  # nodes of some regret that a greedy round walks through, at least
_LEAST = 96  # nodes in a batch, below which the cost of a round outweighs that of cheap nodes
_SHARE = 3  # nodes that a round may walk through for each cheap one that it expands
_ROUND_STEPS, _WALK_STEPS = 300_000, 500  # steps of the heuristic that are worth a round, or a node
_TIE = 1e-6  # the regret of a choice that ties with an earlier one
_SETTLED = 0.01


class Lao:
    """With a `weight` it is greedy, by h-FF times that. Otherwise it uses h-max, a true bound."""

    def __init__(
        self, envelope: Envelope, bounds: FringeBounds, price: float, weight: float | None = None
    ) -> None:
        self._envelope, self._bounds, self._weight = envelope, bounds, weight
        self.price, self.converged = price, False
        self._objective = objective = envelope.task.objective
        self._discount = objective.discount
        if objective.rewarded and objective.horizon:  # a discount with about the same reach
            self._discount = min(objective.discount, 1 - 1 / (objective.horizon + 1))
        self._values, self._regrets = DynamicArray(float), DynamicArray(float)
        self._values.extend([0, 0 if objective.rewarded else -price])
        self._regrets.extend([-1, -1])
        self._walked, steps = EMPTY, envelope.task.relaxation.steps
        self._least = min(_ROUND_STEPS // steps + 1, _LEAST)
        self._share = _SHARE + steps // _WALK_STEPS
        self.quota = 0
        """If the last walk found too few nodes to be worth its cost, how many would be."""

    def _catch_up(self) -> Floats:
        """The values, with those of the new nodes."""
        estimates = self._envelope.estimates.array[len(self._values) :].astype(float)
        distances = self._weight * estimates[:, 1] if self._weight else estimates[:, 0]
        values = -distances
        if self._objective.rewarded:
            values = self._bounds.most_reward(distances, inf, self._discount)
        self._values.extend(values.clip(-self.price))
        self._regrets.extend(np.full(len(values), inf))
        return self._values.array

    def tighten(self, bound: Figures) -> None:
        """Lowers the values to an exact bound, which they would only approach slowly in loops."""
        values, exact = self._catch_up(), bound.reward
        if not self._objective.rewarded:
            exact = -bound.steps - self.price * (1 - bound.probability)
        if self._objective.horizon is None:
            np.minimum(values, exact.clip(-self.price), out=values)

    def pick(self, roots: Ids) -> Ids:
        """The next nodes to expand: all those of no regret, and then those of least."""
        envelope, values = self._envelope, self._catch_up()
        mdp, run, horizon = envelope.mdp, envelope.task.run, self._objective.horizon
        model = mdp.graph, mdp.reward, self._discount, float(-self.price), values
        steps = 20 * len(self._walked)
        run(steps, _back_up, model, self._walked)

        size, roots = len(mdp.target) + len(roots), roots[roots > max(GOAL, END)]
        heap, walked = (np.empty(size), np.empty(size, np.int32)), np.empty(len(values), np.int32)
        nodes = envelope.fringe.array, envelope.depth.array, self._regrets.array
        limits = horizon or 2**31, self._least, self._share, self._weight is not None
        count, self.converged = run(steps, _walk, model, nodes, limits, roots, heap, walked)
        self._walked = walked = walked[:count].copy()
        picked = walked[envelope.fringe.array[walked]]
        thin = not self._weight and len(picked) * self._share < count - len(picked)
        self.quota = thin * count * _SHARE // self._share
        return picked


def _q_value(model: Any, state: int, choice: int) -> float:
    """The Q-value of taking the choice for as long as the state stays the same."""
    (_, _, edges, target, probability), reward, discount, _, values = model
    total = leaving = 0.0
    for edge in range(edges[choice], edges[choice + 1]):
        if target[edge] != state:
            total += probability[edge] * values[target[edge]]
            leaving += probability[edge]
    leaving = 1 - discount + discount * leaving
    return (reward[choice] + discount * total) / leaving if leaving > 0 else -inf


def _update(model: Any, state: int) -> int:
    """A Bellman update. It gives the first of the best choices, or -1 if giving up is best."""
    (first, last, _, _, _), _, _, best, values = model
    winner = -1
    for choice in range(first[state], last[state]):
        value = _q_value(model, state, choice)
        if value > best:
            best, winner = value, choice
    values[state] = best
    return winner


def _back_up(model: Any, walked: Ids) -> None:
    for place in range(len(walked) - 1, -1, -1):
        _update(model, walked[place])


def _walk(
    model: Any, nodes: Any, limits: Any, roots: Ids, heap: Any, walked: Ids
) -> tuple[int, bool]:
    """Dijkstra's algorithm on regrets, which updates the values on its way.

    It gives the number of nodes walked, and whether the greedy policy is complete and settled.
    """
    (first, last, edges, target, _), _, _, _, values = model
    (fringe, depth, regrets), (keys, queue), (horizon, least, share, greedy) = nodes, heap, limits
    size = count = picked = regretted = 0
    converged = True
    for root in roots:
        regrets[root] = 0.0
        size = _push(heap, size, 0.0, root)
    while size:
        regret, state = keys[0], queue[0]
        if regret > 0 and greedy and regretted >= _DETOURS + (count - regretted) // _SHARE:
            break
        if regret > 0 and picked >= least + (count - picked) // share:
            break
        size = _pop(heap, size)
        if regrets[state] < 0:  # walked already
            continue
        regrets[state], walked[count] = -1.0, state
        count += 1
        regretted += regret > 0
        if fringe[state]:
            picked += 1
            converged = converged and regret > 0
            continue
        before = values[state]
        winner = _update(model, state)
        converged = converged and (regret > 0 or abs(values[state] - before) < _SETTLED)
        for choice in range(first[state], last[state] if winner >= 0 else 0):
            key = regret
            if choice != winner:
                key += values[state] - _q_value(model, state, choice) + _TIE
            for edge in range(edges[choice], edges[choice + 1]):
                if key < regrets[target[edge]] and depth[target[edge]] < horizon:
                    regrets[target[edge]] = key
                    size = _push(heap, size, key, target[edge])
    for place in range(size):
        regrets[queue[place]] = inf
    for place in range(count):
        regrets[walked[place]] = inf
    return count, converged


def _push(heap: Any, size: int, key: float, item: int) -> int:
    keys, items = heap
    place = size
    while place and keys[(place - 1) >> 1] > key:
        keys[place], items[place] = keys[(place - 1) >> 1], items[(place - 1) >> 1]
        place = (place - 1) >> 1
    keys[place], items[place] = key, item
    return size + 1


def _pop(heap: Any, size: int) -> int:
    keys, items = heap
    size -= 1
    place, child = 0, 1
    while child < size:
        child += child + 1 < size and keys[child + 1] < keys[child]
        if keys[child] >= keys[size]:
            break
        keys[place], items[place] = keys[child], items[child]
        place, child = child, 2 * child + 1
    keys[place], items[place] = keys[size], items[size]
    return size
