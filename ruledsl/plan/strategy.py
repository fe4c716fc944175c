"""Executing a solved policy: its action in each situation, and the situations that may follow.

A *situation* is what the policy knows: a state, or a node of its controller; and the steps left.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np

from ruledsl.arrays.keys import distinct
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.dynamics.initial import ABSENT
from ruledsl.dynamics.state_space import state_row
from ruledsl.match.constants import FALSE_ID
from ruledsl.plan.deadline import Deadline
from ruledsl.plan.envelope import Task
from ruledsl.plan.mdp import END, GOAL, STOP, Figures
from ruledsl.plan.observations import Reading
from ruledsl.plan.pomdp import BeliefSearch
from ruledsl.plan.search import Search
from ruledsl.plan.verdict import MEET, UNBOUNDED, Verdict, Worth

REACHED, OVER, TIME_UP, HOPELESS, UNPLANNED = range(-1, -6, -1)
"""What stands in the place of an action where the policy has none."""

ALTERNATIVES = 8  # the most that are evaluated and shown
ASIDE = 1 / 30  # the share of the planning time that a further search may take
_SMALL = 100_000  # nodes, up to which the alternatives are searched further


class Situation(NamedTuple):
    known: bytes | int
    left: int
    """Negative if there is no horizon."""

    def then(self, known: bytes | int) -> Situation:
        return Situation(known, max(self.left - 1, -1) if self.left else 0)


class Branch(NamedTuple):
    probability: float
    event: Reading
    """What changes, or what is seen."""
    situation: Situation


class Strategy(Protocol):
    task: Task
    verdict: Verdict
    first: tuple[Ids, Floats]
    """The first states, with their probabilities."""
    starts: list[Branch]
    """The likeliest first situations, each with what sets it apart. Those that go on are first."""

    def action(self, situation: Situation, replan: bool = False) -> int: ...

    def branches(self, situation: Situation, most: int) -> list[Branch]:
        """The likeliest outcomes of the situation's action, in order."""

    def alternatives(self) -> dict[int, Verdict]:
        """The figures of taking each action first, in the likeliest first situation."""


def _ranked(branches: Iterable[Branch]) -> list[Branch]:
    return sorted(branches, key=lambda one: (-round(one.probability, 12), one.event))


class _PolicyTable:
    """A search's policy as it stands, for the nodes that the search has settled."""

    def __init__(self, search: Search) -> None:
        self.envelope, objective = search.envelope, search.envelope.task.objective
        lower, upper, mdp = search.lower, search.upper or search.lower, search.envelope.mdp
        # Where no way is known yet, a root takes the action that the bound is hopeful of.
        self._policies, roots = lower.policies.copy(), search.roots
        first = self._policies[-1]
        first[roots] = np.where(first[roots] == STOP, upper.policies[-1, roots], first[roots])
        self._hopeless = (upper.figures.probability == 0) & (not objective.rewarded)
        if objective.horizon is None:
            self._settled = mdp.visited(lower.policies, roots, None)
            if search.upper:
                self._settled |= np.isclose(lower.figures, upper.figures, MEET, 0).all(axis=0)
        else:
            self._settled = ~self.envelope.fringe.array
            if search.verdict.optimal and not objective.rewarded:
                self._hopeless |= self._settled

    def action(self, node: int, left: int) -> int:
        if not 0 <= node < len(self._settled):
            return UNPLANNED
        choice = self._policies[min(left, len(self._policies)) - 1 if left > 0 else 0, node]
        if choice != STOP and self._settled[node]:
            return int(self.envelope.action.array[choice])
        return HOPELESS if self._hopeless[node] else UNPLANNED


class StateStrategy:
    """A policy that sees the state. In a state that it has not planned for, it can plan again."""

    def __init__(self, search: Search, states: Ids, weights: Floats, deadline: Deadline) -> None:
        self.task = task = search.envelope.task
        self._search, self._aside, self.first = search, deadline.seconds * ASIDE, (states, weights)
        self._tables = [_PolicyTable(search)]
        self._actions: dict[Situation, int] = {}
        self.verdict = search.verdict
        if task.objective.rewarded and task.objective.horizon is None and task.endings.goal:
            solver, lower = task.solver(search.envelope.mdp), search.lower
            figures = solver.achieved(lower.policies[0], lower.figures.reward)
            self.verdict = self.verdict._replace(achieved=Worth.of(figures, search.roots, weights))

        values, left = task.space.packing.unpack(states), task.objective.horizon or -1
        uncertain = (values != values[:, :1]).any(axis=1)
        self.starts = []
        for k in np.lexsort((-weights, search.roots <= END))[:ALTERNATIVES]:
            situation = Situation(states[k].tobytes(), left)
            self.starts.append(
                Branch(weights.item(k), self._shown(values[:, k], uncertain), situation)
            )

    def action(self, situation: Situation, replan: bool = False) -> int:
        if self._actions.get(situation, UNPLANNED) == UNPLANNED:
            self._actions[situation] = self._look_up(situation, self._tables)
        if replan and self._actions[situation] == UNPLANNED:
            search = Search(self.task, state_row(situation.known), np.ones(1))
            self._tables.append(_PolicyTable(search.run(Deadline(self._aside))))
            self._actions[situation] = self._look_up(situation, self._tables[-1:])
        return self._actions[situation]

    def _look_up(self, situation: Situation, tables: list[_PolicyTable]) -> int:
        state = state_row(situation.known)
        (reached,), (over,) = self.task.space.ended(self.task.endings, state)
        if over or not situation.left:
            return REACHED if reached else OVER if over else TIME_UP
        for table in tables:
            (node,) = table.envelope.nodes(state)
            action = HOPELESS if node == END else table.action(node, situation.left)
            if action != UNPLANNED:
                return action
        return UNPLANNED

    def branches(self, situation: Situation, most: int) -> list[Branch]:
        choice = np.zeros(1, np.intp), np.array([self.action(situation)])
        successors = self.task.space.successors(state_row(situation.known), choice)
        chances: dict[bytes, float] = defaultdict(float)
        for state, probability in zip(
            successors.states, successors.probability.tolist(), strict=True
        ):
            chances[state.tobytes()] += probability
        likeliest = sorted(chances, key=chances.__getitem__, reverse=True)[:most]
        rows = np.vstack([state_row(state) for state in (situation.known, *likeliest)])
        before, *after = self.task.space.packing.unpack(rows).T
        return _ranked(
            Branch(chances[state], self._shown(values, values != before), situation.then(state))
            for state, values in zip(likeliest, after, strict=True)
        )

    def _shown(self, values: Ids, atoms: Mask) -> Reading:
        """The values of some atoms as propositions, those that are false last."""
        model = self.task.space.model
        shown = (atoms & ~model.atoms.named([ABSENT])[: len(atoms)]).nonzero()[0].tolist()
        texts = sorted((values[k] == FALSE_ID, model.symbols.text(k, values[k])) for k in shown)
        return tuple(text for _, text in texts)

    def alternatives(self) -> dict[int, Verdict]:
        search, envelope, objective = self._search, self._search.envelope, self.task.objective
        (root,) = envelope.nodes(state_row(self.starts[0].situation.known))
        choices = np.arange(envelope.mdp.first[root], envelope.mdp.last[root])
        following = distinct(envelope.mdp.target[envelope.mdp.outgoing(choices)[1]])
        if len(choices) > 1 and len(envelope) < _SMALL and envelope.fringe.array.any():
            nodes = np.append(root, following)
            search.aim(envelope.states.rows[nodes], np.full(len(nodes), 1 / len(nodes)))
            search.run(Deadline(self._aside))

        def worths(after: Figures) -> list[Worth]:
            figures = envelope.mdp.backed_up(after, objective.discount)
            return [Worth(*row) for row in np.column_stack([f[choices] for f in figures]).tolist()]

        lows = worths(search.lower.after)
        highs = worths(search.upper.after) if search.upper else [UNBOUNDED] * len(lows)
        verdicts = (Verdict(objective, *pair) for pair in zip(lows, highs, strict=True))
        return dict(zip(envelope.action.array[choices].tolist(), verdicts, strict=True))


class BeliefStrategy:
    """A finite-state controller, which sees only the observable variables."""

    def __init__(self, task: Task, search: BeliefSearch, states: Ids, weights: Floats) -> None:
        self.first = states, weights
        self.task, self._search, self.verdict = task, search, search.verdict
        self._controller, self._readings = search.controller, search.model.readings
        root = search.root if search.going or search.model.prior[GOAL] < 1 - MEET else GOAL
        self.starts = [Branch(1.0, (), Situation(root, task.objective.horizon or -1))]

    def _choice(self, situation: Situation) -> int:
        return int(self._controller.choices(*np.array([situation]).T)[0])

    def action(self, situation: Situation, replan: bool = False) -> int:
        if situation.known in (GOAL, END) or not situation.left:
            return (
                REACHED if situation.known == GOAL else OVER if situation.known == END else TIME_UP
            )
        choice = self._choice(situation)
        return HOPELESS if choice == STOP else choice % len(self.task.space.actions)

    def branches(self, situation: Situation, most: int) -> list[Branch]:
        graph, choice = self._controller.graph, self._choice(situation)
        edges = slice(graph.edges[choice], graph.edges[choice + 1])
        columns = graph.probability, self._controller.reading, graph.target
        return _ranked(
            Branch(probability, self._readings[reading], situation.then(point))
            for probability, reading, point in zip(
                *(c[edges].tolist() for c in columns), strict=True
            )
        )[:most]

    def after(self, situation: Situation, reading: Reading) -> Situation:
        """The situation after its action and a reading, in an episode that goes on."""
        for branch in (
            self.branches(situation, len(self._readings) + 2) if self.action(situation) >= 0 else ()
        ):
            if branch.event == reading and branch.situation.known not in (GOAL, END):
                return branch.situation
        return situation.then(situation.known)

    def alternatives(self) -> dict[int, Verdict]:
        search, objective = self._search, self.task.objective
        highs = [UNBOUNDED] * len(self.task.space.actions)
        if search.upper:
            mdp = search.bounding
            figures = np.array(mdp.backed_up(search.upper.after, objective.discount)).T
            highs = [
                Worth(*row)
                for row in figures[mdp.first[search.root] : mdp.last[search.root]].tolist()
            ]
        best = sorted(range(len(highs)), key=lambda k: -highs[k].value(objective))[:ALTERNATIVES]
        return {
            action: Verdict(objective, search.evaluate(self._controller, action), highs[action])
            for action in sorted({*best, self.action(self.starts[0].situation)})
        }
