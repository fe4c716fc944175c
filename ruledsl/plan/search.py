"""Anytime heuristic search with bounds on both sides, for a policy that sees the whole state.

LAO* grows the envelope, and now and then it is solved exactly, twice. With the worst assumed of the
fringe, that gives a policy and what it surely achieves. With the best assumed, it gives the bound.
"""

from __future__ import annotations

from functools import partial
from math import inf
from time import monotonic

import numpy as np

from ruledsl.arrays.keys import distinct
from ruledsl.arrays.types import Floats, Ids
from ruledsl.plan.bounds import FringeBounds
from ruledsl.plan.envelope import Envelope, Task
from ruledsl.plan.lao import Lao
from ruledsl.plan.values import Valuation
from ruledsl.plan.verdict import UNBOUNDED, Deadline, Verdict, Worth

_WEIGHTS = (3, 2, 1.5, 1.25, 1)  # of the greedy searches, in turn, as in restarting weighted A*
_PRICE = 1e7  # of a dead end, in steps or rewards, where the search is to prove a bound
_WIDENING = 1 / 3  # with a smaller share of the nodes on the fringe, the states are running out
_HANDICAP = 5  # on a greedy search's time, once only the steps are left to improve
_SOLVE_SHARE = 0.125  # of the time, unless a search has converged
_SOLVE_SECONDS = 0.02, 3e-6  # the most that a solve takes, and more for each edge, compiling aside


class Search:
    lower: Valuation
    upper: Valuation | None
    """None while nothing bounds the rewards beyond the fringe."""
    verdict: Verdict

    def __init__(self, task: Task, states: Ids, weights: Floats) -> None:
        self.envelope, self._task = Envelope(task), task
        self._bounds = FringeBounds(task)
        self.aim(states, weights)

    def aim(self, states: Ids, weights: Floats) -> None:
        """Sets the distribution over states that the policy is to start from."""
        self.roots, self._weights = self.envelope.nodes(states, np.zeros(len(states))), weights

    def run(self, deadline: Deadline) -> Search:
        """Searches until the policy is proven optimal, or time or memory is short."""
        envelope, roots = self.envelope, distinct(self.roots)
        exact, weights = Lao(envelope, self._bounds, _PRICE), iter(_WEIGHTS)
        guides = [exact]
        if self._bounds.by_distance:
            farthest = envelope.estimates.array[roots, 1].max(initial=1)
            price = _PRICE if self._task.objective.rewarded else 30 * float(farthest)
            guides.append(Lao(envelope, self._bounds, min(price, _PRICE), next(weights)))
        self._expand(roots[envelope.fringe.array[roots]], deadline)
        cost, edges, solved, handicap = _SOLVE_SECONDS[0] / 4, 1000, monotonic(), 1
        while True:
            guide, start = min(guides, key=lambda one: one.seconds), monotonic()
            exhausted = not self._advance(guide, roots, deadline) and guide is exact
            guide.seconds += (monotonic() - start) * (1 if guide is exact else handicap)
            converged = guide.converged
            if converged and guide is not exact:
                guides.remove(guide)
                if weight := next(weights, None):
                    guides.append(Lao(envelope, self._bounds, min(4 * guide.price, _PRICE), weight))
                    guides[-1].seconds = guide.seconds

            size, start = len(envelope.mdp.target), monotonic()
            due = start - solved > cost * (1 if converged else 1 / _SOLVE_SHARE)
            pressed = deadline.left < 1.5 * cost * size / edges or envelope.full
            if not (due or pressed or exhausted):
                continue
            pending = self._solve()
            edges, solved = max(size, 1000), monotonic()
            cost = solved - start
            if self._task.objective.horizon is None:
                cost = min(cost, _SOLVE_SECONDS[0] + _SOLVE_SECONDS[1] * size)
            verdict = self.verdict
            if not len(pending) or (verdict.optimal and self._agreed()):
                return self
            handicap = _HANDICAP if verdict.value_met else 1
            late = deadline.left < 3 * cost or envelope.full
            slow = verdict.value_met and deadline.out_of_reach(verdict.gap)
            if late or (slow and envelope.fringe.array.mean() > _WIDENING):
                self._finish()
                return self
            if self.upper:
                for guide in guides:
                    guide.tighten(self.upper.figures)
            self._expand(pending, deadline)

    def _bounded(self) -> bool:
        objective = self._task.objective
        best = self._bounds.most_reward(np.ones(1), objective.horizon or inf, objective.discount)
        return not objective.rewarded or bool(best[0] < inf) or not self.envelope.fringe.array.any()

    def _advance(self, guide: Lao, roots: Ids, deadline: Deadline) -> bool:
        """One round of expansions. It gives whether there was any node to expand."""
        envelope = self.envelope
        nodes = guide.pick(roots) if self._bounded() else envelope.fringe.array.nonzero()[0]
        found, quota = bool(len(nodes)), guide.quota
        while len(nodes):  # where the fringe is thin, the rest of the quota goes breadth first
            before, quota = len(envelope), max(quota - len(nodes), 0)
            if not self._expand(nodes, deadline):
                break
            nodes = np.arange(before, len(envelope))[:quota]
        return found

    def _expand(self, nodes: Ids, deadline: Deadline) -> bool:
        """Expands the nodes, or at least a batch. It gives whether time and memory are left."""
        while len(nodes):
            nodes = self.envelope.expand(nodes)
            if deadline.left < 0 or self.envelope.full:
                return False
        return True

    def _solve(self) -> Ids:
        """Solves the envelope, and gives the fringe nodes that the optimistic policy comes to."""
        envelope, objective = self.envelope, self._task.objective
        mdp, fringe = envelope.mdp, envelope.fringe.array
        self._solver = solver = self._task.solver(mdp)
        self.upper = self.lower = solver.solve(partial(self._bounds.pessimistic, envelope))
        if not self._bounded():
            self.upper = None
        elif fringe.any():
            self.upper = solver.solve(partial(self._bounds.optimistic, envelope))
        self._judge()
        self._shortened = self.verdict.value_met
        if self.upper and self._shortened:  # until then, the steps decide nothing
            solver.shorten(self.lower)
            if self.upper is not self.lower:
                solver.shorten(self.upper)
            self._judge()
        if self.upper:
            fringe = fringe & mdp.visited(self.upper.policies, self.roots, objective.horizon)
        return fringe.nonzero()[0]

    def _finish(self) -> None:
        if not self._shortened:
            self._solver.shorten(self.lower)
            self._judge()

    def _judge(self) -> None:
        worth = partial(Worth.of, nodes=self.roots, weights=self._weights)
        bound = worth(self.upper.figures) if self.upper else UNBOUNDED
        self.verdict = Verdict(self._task.objective, worth(self.lower.figures), bound)

    def _agreed(self) -> bool:
        """Whether no earlier first action might still tie with the policy's."""
        firsts = (each.policies[-1, self.roots] for each in (self.lower, self.upper or self.lower))
        return np.array_equal(*firsts)
