"""Point-based planning for a POMDP whose states can be listed, with bounds on both sides.

The beliefs that have been expanded are the *points*; the first are the corners, one for each state.
Sawtooth interpolation replaces every other belief by a mixture of points, and the resulting MDP
bounds the best possible. Replacing it by its nearest point instead gives a finite-state controller,
which is evaluated exactly on the true states.
"""

from __future__ import annotations

from math import inf
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.hash_table import DynamicArray, HashTable
from ruledsl.arrays.keys import Index, distinct, expand_ranges, group
from ruledsl.arrays.ragged import Grouping, Ragged, joined, sums
from ruledsl.arrays.types import EMPTY, Floats, Ids
from ruledsl.plan.deadline import Deadline
from ruledsl.plan.envelope import Envelope, Task
from ruledsl.plan.mdp import END, GOAL, STOP, Figures, Mdp, Objective
from ruledsl.plan.observations import Observer, Reading
from ruledsl.plan.values import MdpSolver, UnboundedError, Valuation
from ruledsl.plan.verdict import UNBOUNDED, Verdict, Worth

_DECIMALS = 12  # to which two beliefs must agree to be one
_CHUNK = 2**21  # cells of the comparison between beliefs and points
_STEP_CELLS = 5000  # what one step of a horizon counts as, besides its states
_LEAST = 8  # points to add in a round
_CLOSE = 1e-3  # the gap, as a share of the value, from which a slow search may stop early
_NEGLIGIBLE = 1e-7  # and that from which any search does
_PROBABILITY_FIRST = 1e6  # steps that the goal is worth, when choosing how to interpolate
_LISTING = "planning with hidden state lists every state, and there are"


class HiddenModel:
    """Every reachable state, with every action, and what may be seen on arriving in it."""

    def __init__(self, task: Task, states: Ids, weights: Floats, deadline: Deadline) -> None:
        envelope, limits = Envelope(task, hidden=True), task.limits
        roots = envelope.nodes(states, np.zeros(len(states)))
        while len(fringe := envelope.fringe.array.nonzero()[0]):
            envelope.expand(fringe)
            what = f"{_LISTING} {len(envelope):,} or more"
            if len(envelope) > limits.states:
                raise limits.refusal("states", what)
            if envelope.full:
                raise limits.refusal("megabytes", what)
            if deadline.left < 0 and envelope.fringe.array.any():
                raise deadline.refusal(what)
        self.mdp, self.actions = envelope.mdp, len(task.space.actions)
        self.prior = sums(roots, weights, len(envelope))
        if not task.objective.rewarded:  # where the goal is out of reach, nothing more matters
            solver = MdpSolver(self.mdp, Objective(False), task.run, limits)
            hopeless = solver.solve(lambda _: Figures.final(len(envelope))).figures.probability == 0
            self.mdp.target[hopeless[self.mdp.target]] = END
            self.prior = sums(np.where(hopeless[roots], END, roots), weights, len(envelope))

        numbers: dict[Reading, int] = {(): 0}
        seen = [{(): 1.0}] * 2 + Observer(task.space).readings(envelope.states.rows[2:])
        flat = [numbers.setdefault(reading, len(numbers)) for each in seen for reading in each]
        self.readings = list(numbers)
        self._seen = Ragged.sized(np.array(list(map(len, seen))), np.array(flat))
        self._likelihood = np.array([p for each in seen for p in each.values()])

    def step(self, states: Ids, actions: Ids) -> tuple[Ids, Ids, Ids, Floats]:
        """What may follow each pair: its place, the next state, the reading, and their chance."""
        row, edge = self.mdp.outgoing(self.mdp.first[states] + actions)
        target = self.mdp.target[edge]
        way, seen = expand_ranges(self._seen.starts[target], self._seen.sizes[target])
        chance = self.mdp.probability[edge[way]] * self._likelihood[seen]
        return row[way], target[way], self._seen.items[seen], chance

    def reward(self, states: Ids, actions: Ids) -> Floats:
        rewards: Floats = self.mdp.reward[self.mdp.first[states] + actions]
        return rewards


class BeliefState(NamedTuple):
    states: Ids
    weights: Floats
    reading: int
    """The first that led to it. Only beliefs with one reading are compared."""


class Controller(NamedTuple):
    """A node is a point. Choice `(point - 2) * actions + action` has edges to the next points."""

    graph: Mdp
    reading: Ids
    """By edge."""
    policies: Ids

    def choices(self, points: Ids, left: Ids) -> Ids:
        """`left` is the number of steps left, or -1 if there is no horizon."""
        rows = np.where(left < 0, 0, np.minimum(left, len(self.policies)) - 1)
        return np.where(left == 0, STOP, self.policies[rows, points])


class BeliefSearch:
    controller: Controller
    upper: Valuation | None = None
    verdict: Verdict

    def __init__(self, task: Task, model: HiddenModel, deadline: Deadline) -> None:
        self._task, self.model, self._objective = task, model, task.objective
        count, horizon = len(model.prior), task.objective.horizon or 0
        if (cells := horizon * (count + _STEP_CELLS)) > task.limits.cells:
            what = f"with hidden state, a policy for {horizon:,} steps takes {cells:,} cells"
            raise task.limits.refusal(
                "cells", what, advice="use --discount, or a shorter --horizon"
            )
        self._beliefs: list[BeliefState] = []
        self._numbers: dict[bytes, int] = {}
        self._point, self._gain = DynamicArray(np.int32), DynamicArray(float)
        self._points: list[int] = [GOAL, END]
        self._choice, self._child, self._reading = (DynamicArray(np.int32) for _ in range(3))
        self._chance, self._reward = DynamicArray(float), DynamicArray(float)
        for state in range(count):
            self._number(BeliefState(np.array([state]), np.ones(1), -1))
        self._point.array[:2] = GOAL, END
        for corners in np.array_split(np.arange(2, count), count // 1000 + 1):
            if deadline.left < 0 and count > 1000:
                raise deadline.refusal(f"{_LISTING} {count:,}")
            self._expand(corners)

        states = model.prior[2:].nonzero()[0] + 2
        self.going = float(model.prior[2:].sum())
        """The probability that the episode is not over at the start."""
        first = BeliefState(states, model.prior[states] / (self.going or 1), -1)
        number = self._number(first) if self.going else END
        self._expand(np.array([number]))
        self.root = int(self._point.array[number])

    def _number(self, belief: BeliefState) -> int:
        key = belief.states.astype(np.int32).tobytes() + belief.weights.round(_DECIMALS).tobytes()
        number = self._numbers.setdefault(key, len(self._beliefs))
        if number == len(self._beliefs):
            self._beliefs.append(belief)
            self._point.extend([-1])
            self._gain.extend([0])
        return number

    def _expand(self, numbers: Ids) -> None:
        """Makes points of these beliefs, by Bayes' rule for each action and reading."""
        model, size = self.model, self.model.actions
        for number in numbers[self._point.array[numbers] < 0].tolist():
            self._point.array[number] = len(self._points)
            self._points.append(number)
            states, weights, _ = self._beliefs[number]
            action, place = np.divmod(np.arange(size * len(states)), len(states))
            row, target, reading, chance = model.step(states[place], action)
            kind = np.where(target <= END, target, reading + 2)
            first, labels = group([action[row], kind, target])
            mass = sums(labels, chance * weights[place[row]])
            first, mass = first[mass > 0], mass[mass > 0]
            starts, _ = group([action[row[first]], kind[first]])
            totals, heads = np.add.reduceat(mass, starts), first[starts]
            parts = np.split(target[first], starts[1:]), np.split(mass, starts[1:])
            children = zip(*parts, totals.tolist(), reading[heads].tolist(), strict=True)
            self._child.extend([self._number(BeliefState(s, m / t, r)) for s, m, t, r in children])
            self._choice.extend(len(self._reward) + action[row[heads]])
            self._reading.extend(reading[heads])
            self._chance.extend(totals)
            self._reward.extend(sums(action, model.reward(states[place], action) * weights[place]))

    def run(self, deadline: Deadline) -> BeliefSearch:
        """Adds points until the bounds meet, or time or memory is short."""
        objective, best = self._objective, None
        while True:
            start = deadline.spent
            mixtures, shares, nearest, distance = self._interpolate()
            edge, place = expand_ranges(
                *(a[self._child.array] for a in (mixtures.starts, mixtures.sizes))
            )
            chances = self._chance.array[edge] * shares[place]
            self.bounding = self._mdp(self._choice.array[edge], mixtures.items[place], chances)
            graph = self._mdp(self._choice.array, nearest[self._child.array], self._chance.array)
            self.upper, snapped = self._solved(self.bounding), self._solved(graph)
            policies = [each.policies for each in (self.upper, snapped) if each]
            for policy in policies:
                controller = Controller(graph, self._reading.array, policy)
                worth = self._overall(self.evaluate(controller))
                if best is None or _no_worse(worth, best, objective):
                    best, self.controller = worth, controller
            bound = UNBOUNDED
            if self.upper:
                bound = self._overall(
                    Worth.of(self.upper.figures, np.array([self.root]), np.ones(1))
                )
                self._note_gains(self.upper.figures)
            wanted = self._wanted(graph, policies, distance)
            late = deadline.left < 3 * (deadline.spent - start) or self._full(len(place))
            if best is not None:
                self.verdict = verdict = Verdict(objective, best, bound)
                figure = best.steps if verdict.value_met else abs(best.value(objective))
                slow = deadline.out_of_reach(verdict.gap, -verdict.gap)
                enough = (
                    _CLOSE if slow and (objective.rewarded or verdict.value_met) else _NEGLIGIBLE
                )
                if verdict.optimal or late or not len(wanted) or verdict.gap < enough * figure:
                    return self
                if best.reward == inf:
                    raise UnboundedError
            elif late or not len(wanted) or deadline.out_of_reach(1, 0):
                raise UnboundedError
            self._expand(wanted)

    def _full(self, edges: int) -> bool:
        cells = sum(200 + 12 * len(belief.states) for belief in self._beliefs)
        return 3 * cells + 100 * edges > self._task.limits.megabytes * 2**20

    def _overall(self, going: Worth) -> Worth:
        probability, steps, reward = (self.going * figure for figure in going)
        return Worth(probability + float(self.model.prior[GOAL]), steps, reward)

    def _mdp(self, choice: Ids, target: Ids, chance: Floats) -> Mdp:
        source = 2 + np.arange(len(self._reward)) // self.model.actions
        return Mdp.of(len(self._points), source, self._reward.array, choice, target, chance)

    def _solved(self, mdp: Mdp) -> Valuation | None:
        solver = self._task.solver(mdp)
        try:
            solved = solver.solve(lambda _: Figures.final(len(mdp.first)))
        except UnboundedError:  # interpolation tells the policy more than it would know
            return None
        solver.shorten(solved)
        return solved

    def _note_gains(self, figures: Figures) -> None:
        """Notes by how much each point's bound is below the mean of its corners'."""
        values = figures.reward
        if not self._objective.rewarded:
            values = _PROBABILITY_FIRST * figures.probability - figures.steps
        values = values.clip(-1e100)
        for point in range(len(self.model.prior), len(self._points)):
            states, weights, _ = self._beliefs[number := self._points[point]]
            self._gain.array[number] = max(values[states] @ weights - values[point], 0)

    def _interpolate(self) -> tuple[Ragged, Floats, Ids, Floats]:
        """For each belief, a mixture of points with their shares; and the nearest, and how far."""
        point, gain, count = self._point.array, self._gain.array, len(self._beliefs)
        (known,) = (point >= 0).nonzero()
        owners, parts, shares = [known], [point[known]], [np.ones(len(known))]
        nearest, distance = point.copy(), np.zeros(count)
        for _, members in Grouping(np.array([belief.reading for belief in self._beliefs]), 0):
            if not len(others := members[point[members] < 0]):
                continue
            points = members[point[members] >= 0]
            states = distinct(joined(self._beliefs[k].states for k in members.tolist()))
            anchors = self._dense(points, states)
            size = max(_CHUNK // (anchors.size + len(states)), 1)
            for rows in np.split(others, range(size, len(others), size)):
                beliefs, every = self._dense(rows, states), np.arange(len(rows))
                nearest[rows] = states[beliefs.argmax(axis=0)]
                distance[rows] = 2 - 2 * beliefs.max(axis=0)
                if len(points):
                    apart = np.abs(beliefs[:, :, None] - anchors[:, None]).sum(axis=0)
                    closer = apart.min(axis=1) <= distance[rows]
                    nearest[rows[closer]] = point[points[apart.argmin(axis=1)[closer]]]
                    distance[rows[closer]] = apart.min(axis=1)[closer]
                    with np.errstate(all="ignore"):
                        fits = np.fmin.reduce(beliefs[:, :, None] / anchors[:, None])
                    chosen = (fits * (gain[points] + 1e-9)).argmax(axis=1)
                    share = fits[every, chosen]
                    gain[rows] = share * gain[points[chosen]]
                    beliefs -= share * anchors[:, chosen]
                    owners.append(rows[share > 0])
                    parts.append(point[points[chosen[share > 0]]])
                    shares.append(share[share > 0])
                corner, row = (beliefs > 1e-15).nonzero()
                owners.append(rows[row])
                parts.append(states[corner])
                shares.append(beliefs[corner, row])
        order = Ragged.of(joined(owners), count)
        mixtures = Ragged(order.starts, joined(parts)[order.items])
        return mixtures, np.concatenate(shares)[order.items], nearest, distance

    def _dense(self, numbers: Ids, states: Ids) -> Floats:
        """A column of the states' probabilities for each belief."""
        matrix = np.zeros((len(states), len(numbers)))
        for column, number in enumerate(numbers.tolist()):
            belief = self._beliefs[number]
            matrix[states.searchsorted(belief.states), column] = belief.weights
        return matrix

    def _wanted(self, graph: Mdp, policies: list[Ids], distance: Floats) -> Ids:
        """The beliefs to expand: those that the policies come to most, far from any point."""
        horizon, count = self._objective.horizon, len(self._points)
        taken, start = np.zeros(len(graph.source)), np.zeros(count)
        start[self.root] = 1
        for mdp, policy in zip((self.bounding, graph)[not self.upper :], policies, strict=False):
            visits = mdp.occupancy(policy, start, horizon or 50, self._objective.discount)
            visits += 1e-9 * mdp.visited(policy, np.array([self.root]), horizon)
            choices = distinct(policy[policy >= 0])
            taken[choices] += visits[graph.source[choices]]
        if not self.upper or self.upper.figures.reward[self.root] == -inf:
            taken += 1e-9
        flow = taken[self._choice.array] * self._chance.array
        need = sums(self._child.array, flow, len(distance)) * distance
        wanted = np.argsort(-need, kind="stable")[: _LEAST + count // 4]
        return wanted[need[wanted] > 0]

    def evaluate(self, controller: Controller, action: int | None = None) -> Worth:
        """The controller's figures from the first belief, or those of taking `action` first.

        They come from the Markov chain of its choices, the true states and the steps left.
        """
        model, graph, horizon = self.model, controller.graph, self._objective.horizon
        if not self.going:
            return Worth(0, 0, 0)
        edges = Index(
            [np.arange(len(graph.source)).repeat(np.diff(graph.edges)), self._kinds(controller)]
        )
        table = HashTable(3)
        for node in (GOAL, END):
            table.add(np.full((1, 3), ~node))

        def nodes(choice: Ids, state: Ids, left: Ids) -> Ids:
            numbers = np.minimum(state, END)
            (going,) = ((state > END) & (choice >= 0)).nonzero()
            numbers[going] = table.add(
                np.column_stack([choice, state, left])[going].astype(np.int64)
            )[0]
            return numbers

        states, weights, _ = self._beliefs[self._points[self.root]]
        left = np.full(len(states), horizon or -1)
        choice = controller.choices(np.full(len(states), self.root), left)
        if action is not None:
            choice[:] = graph.first[self.root] + action
        if choice[0] == STOP and self._objective.rewarded:
            return Worth(0, 0, -inf)
        roots, done = nodes(choice, states, left), 2
        links: list[tuple[Ids, Ids, Floats, Floats]] = [(EMPTY, EMPTY, np.zeros(0), np.zeros(0))]
        while done < len(table):
            (choice, state, left), first, done = table.rows[done:].T, done, len(table)
            row, target, reading, chance = model.step(state, choice % model.actions)
            edge = edges.find([choice[row], reading + 2])
            # After a reading that the point rules out, the controller stays where it is.
            point = np.where(edge >= 0, graph.target[edge], graph.source[choice[row]])
            left = np.maximum(left[row] - 1, -1)
            following = controller.choices(point, left)
            if self._objective.rewarded and ((following < 0) & (target > END) & (left != 0)).any():
                return Worth(0, 0, -inf)
            reward = model.reward(state, choice % model.actions)
            links.append((first - 2 + row, nodes(following, target, left), chance, reward))
        row, target, chance, reward = map(np.concatenate, zip(*links, strict=True))
        chain = Mdp.of(len(table), np.arange(2, len(table)), reward, row, target, chance)
        policy = np.where(chain.first < chain.last, chain.first, np.int32(STOP))
        return Worth.of(self._task.solver(chain).achieved(policy), roots, weights)

    @staticmethod
    def _kinds(controller: Controller) -> Ids:
        """By edge, the ending that it leads to, or else its reading plus 2."""
        target = controller.graph.target
        return np.where(target <= END, target, controller.reading + 2)


def _no_worse(new: Worth, old: Worth, objective: Objective) -> bool:
    verdict = Verdict(objective, new, old)
    return verdict.optimal or (not verdict.value_met and verdict.gap < 0)
