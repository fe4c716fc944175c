"""Anytime heuristic search with bounds on both sides, for a policy that sees the whole state.

LAO* grows the envelope, and now and then it is solved exactly, twice. With the worst assumed of the
fringe, that gives a policy and what it surely achieves. With the best assumed, it gives the bound.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import inf
from time import monotonic

import numpy as np

from ruledsl.arrays.keys import distinct
from ruledsl.arrays.types import Floats, Ids
from ruledsl.plan.bounds import FringeBounds
from ruledsl.plan.deadline import Deadline
from ruledsl.plan.envelope import Envelope, Task
from ruledsl.plan.lao import Lao
from ruledsl.plan.values import Valuation
from ruledsl.plan.verdict import UNBOUNDED, Verdict, Worth

_WEIGHTS = (3, 2, 1.5, 1.25, 1)  # of the greedy searches, in turn, as in restarting weighted A*
_PRICE = 1e7  # of a dead end, in steps or rewards, where the search is to prove a bound
_PRUDENCE = 30  # the first greedy search's price of a dead end, in estimates of the whole way
_WIDENING = 1 / 3  # with a smaller share of the nodes on the fringe, the states are running out
_DWINDLING = 0.1  # and with a smaller share than this, the rest may cost less than a solve
_HANDICAP = 5  # on a greedy search's time, once only the steps are left to improve
_SOLVE_SHARE = 0.125  # of the time, unless a search has converged
_SOLVE_SECONDS = 0.02, 3e-6  # the most that a solve takes, and more for each edge, compiling aside


class _Portfolio:
    """Shares the time between a search that proves bounds and greedy ones that find policies."""

    def __init__(self, envelope: Envelope, bounds: FringeBounds, roots: Ids) -> None:
        self._lao, self._weights = partial(Lao, envelope, bounds), iter(_WEIGHTS)
        self.exact, self._handicap = self._lao(_PRICE), 1
        self._seconds = {self.exact: 0.0}
        if bounds.by_distance:
            farthest = float(envelope.estimates.array[roots, 1].max(initial=1))
            self._restart(_PRICE if envelope.task.objective.rewarded else _PRUDENCE * farthest, 0)

    def _restart(self, price: float, seconds: float) -> None:
        if weight := next(self._weights, None):
            self._seconds[self._lao(min(price, _PRICE), weight)] = seconds

    @contextmanager
    def turn(self) -> Iterator[Lao]:
        guide, start = min(self._seconds, key=self._seconds.__getitem__), monotonic()
        yield guide
        greedy = guide is not self.exact
        self._seconds[guide] += (monotonic() - start) * (self._handicap if greedy else 1)
        if greedy and guide.converged:  # the next is less greedy, and takes fewer risks
            self._restart(4 * guide.price, self._seconds.pop(guide))

    def learn(self, verdict: Verdict, upper: Valuation | None) -> None:
        self._handicap = _HANDICAP if verdict.value_met else 1
        if upper:
            for guide in self._seconds:
                guide.tighten(upper.figures)


class _Schedule:
    """Says when to solve the envelope, and keeps enough time for the last solve."""

    def __init__(self, envelope: Envelope, deadline: Deadline) -> None:
        self._envelope, self._deadline = envelope, deadline
        self._patient = True
        self._cost, self._edges, self._solved = _SOLVE_SECONDS[0] / 4, 1000, monotonic()

    @property
    def _next_cost(self) -> float:
        return self._cost * len(self._envelope.mdp.target) / self._edges

    @property
    def spare(self) -> float:
        """The seconds that may go into making the next solve the last."""
        return min(self._next_cost, self._deadline.left - 2.5 * self._next_cost)

    def due(self, converged: bool) -> bool:
        waited = (monotonic() - self._solved) * (1 if converged else _SOLVE_SHARE)
        pressed = self._deadline.left < 1.5 * self._next_cost or self._envelope.full
        return waited > self._cost or pressed or self._patient != self._deadline.patient

    @contextmanager
    def solving(self) -> Iterator[None]:
        start, edges = monotonic(), len(self._envelope.mdp.target)
        yield
        self._edges, self._solved = max(edges, 1000), monotonic()
        self._cost, self._patient = self._solved - start, self._deadline.patient
        if self._envelope.task.objective.horizon is None:
            self._cost = min(self._cost, _SOLVE_SECONDS[0] + _SOLVE_SECONDS[1] * edges)

    @property
    def over(self) -> bool:
        return self._deadline.left < 3 * self._cost or self._envelope.full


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
        guides, schedule = _Portfolio(envelope, self._bounds, roots), _Schedule(envelope, deadline)
        pending = roots[envelope.fringe.array[roots]]
        while True:
            self._expand(pending, deadline)
            while True:
                with guides.turn() as guide:
                    exhausted = not self._advance(guide, roots, deadline) and guide is guides.exact
                if exhausted or schedule.due(guide.converged):
                    break
            if not exhausted:
                self._exhaust(Deadline(schedule.spare))
            with schedule.solving():
                pending = self._solve()
            verdict = self.verdict
            if not len(pending) or (verdict.optimal and self._agreed()):
                return self
            gap = 1 if verdict.optimal else verdict.gap  # if optimal, a tie is still open
            slow = verdict.value_met and deadline.out_of_reach(gap, verdict.bound.steps)
            if schedule.over or (slow and envelope.fringe.array.mean() > _WIDENING):
                self._finish()
                return self
            guides.learn(verdict, self.upper)

    def _bounded(self) -> bool:
        objective = self._task.objective
        best = self._bounds.most_reward(np.ones(1), objective.horizon or inf, objective.discount)
        return not objective.rewarded or bool(best[0] < inf) or not self.envelope.fringe.array.any()

    def _advance(self, guide: Lao, roots: Ids, deadline: Deadline) -> bool:
        """One round of expansions. It gives whether there was any node to expand."""
        envelope = self.envelope
        nodes = guide.pick(roots) if self._bounded() else envelope.fringe.array.nonzero()[0]
        picked, quota = bool(len(nodes)), guide.quota
        while len(nodes):  # where the fringe is thin, the rest of the quota goes breadth first
            before, quota = len(envelope), max(quota - len(nodes), 0)
            if not self._expand(nodes, deadline):
                break
            nodes = np.arange(before, len(envelope))[:quota]
        return picked

    def _exhaust(self, deadline: Deadline) -> None:
        """Where few states are left to find, expands the whole fringe, breadth first."""
        while deadline.left > 0 and 0 < (fringe := self.envelope.fringe.array).mean() < _DWINDLING:
            if not self._expand(fringe.nonzero()[0], deadline):
                break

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
