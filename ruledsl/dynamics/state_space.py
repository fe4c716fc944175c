"""A program as a Markov decision process: hashable states, their actions and their successors."""

from __future__ import annotations

from math import prod

import numpy as np

from ruledsl.arrays.keys import distinct
from ruledsl.arrays.types import Ids
from ruledsl.dynamics.actions import ActionSpace
from ruledsl.dynamics.circuit import ConditionCircuit
from ruledsl.dynamics.exact.factored import FactoredDistribution, joint_states
from ruledsl.dynamics.exact.logic import DiagramLogic
from ruledsl.dynamics.exact.mdd import Diagrams
from ruledsl.dynamics.exact.outcomes import next_state
from ruledsl.dynamics.grounding import ActionGrounder, PossibleValues
from ruledsl.dynamics.model import ActionModel
from ruledsl.dynamics.prediction import Marginals
from ruledsl.dynamics.step import BitLogic, History
from ruledsl.match.constants import FALSE_ID, TRUE_ID
from ruledsl.program.model import Program
from ruledsl.syntax.tree import Query

State = bytes
"""The values of the atoms that can vary: at present, and in the past that rules can still read."""


class StateSpace:
    """Grounds the rules once, for all reachable states, and runs the one step on any of them."""

    def __init__(self, program: Program) -> None:
        self.model = model = ActionModel(program)
        self._grounder = ActionGrounder(model)
        self.reachable = self._grounder.reachable()
        self.circuit = self._grounder.ground_all_actions(self._possible)
        self.action_space = ActionSpace(self._grounder, self.circuit)
        texts = list(map(model.symbols.actions.text, self.action_space.actions.tolist()))
        self.action_places = np.array(sorted(range(len(texts)), key=texts.__getitem__), np.intp)
        self.actions = tuple(texts[place] for place in self.action_places)
        """The actions that may apply in some state, sorted. Methods take places in this tuple."""

        self._logic = BitLogic(1, model.constants)
        self._atoms = distinct(self.reachable.atom)
        self._depth = model.rules.lags[-1]

    def initial(self) -> dict[State, float]:
        """The first states, with their probabilities."""
        first = FactoredDistribution.first(self.model)
        return self._listed(first.diagrams, first.history.now, None)

    def applicable(self, state: State) -> list[int]:
        """The actions for which some rule applies in the state, and those that no rule names."""
        holds = self.circuit.conditions.hold(self._logic, self._lagged(self._history(state)))
        mask = self.action_space.applying(self._logic, holds)
        places: list[int] = mask[self.action_places, 0].nonzero()[0].tolist()
        return places

    def successors(self, state: State, action: int) -> dict[State, float]:
        """The states that may follow, with their probabilities."""
        model, circuit, history = self.model, self.circuit, self._history(state)
        holds = circuit.conditions.hold(self._logic, self._lagged(history))
        taken = self.action_space.taken(self._logic, self.action_places[[action]])
        applies = np.where((holds & taken)[:, 0], TRUE_ID, FALSE_ID)

        limits = model.program.limits
        logic = DiagramLogic(Diagrams(limits).fork([], limits.states), model.constants)
        resolution = circuit.resolve(logic, applies, history.now)
        after = next_state(logic, model, circuit, resolution, history.now)
        return self._listed(logic.diagrams, after, history)

    def condition(self, conjunction: Query) -> ConditionCircuit:
        """The conjunction, grounded for `holds`."""
        return self._grounder.ground_query(conjunction, self._possible)

    def holds(self, state: State, condition: ConditionCircuit) -> bool:
        return bool(condition.hold(self._logic, self._lagged(self._history(state))).any())

    def describe(self, state: State) -> list[str]:
        """What holds in the state, as a trace lists it."""
        values = self._history(state).now
        certain = Marginals(np.arange(len(values)), values, np.ones(len(values)))
        return list(certain.propositions(self.model))

    def _possible(self, lag: int) -> PossibleValues:
        return self.reachable

    def _lagged(self, history: History) -> list[Ids]:
        return [history.ago(lag)[:, None] for lag in self.model.rules.lags]

    def _history(self, state: State) -> History:
        rows = np.tile(self.model.symbols.defaults, (self._depth + 1, 1))
        rows[:, self._atoms] = np.frombuffer(state, np.int32).reshape(len(rows), len(self._atoms))
        return History(rows[0], tuple(rows[1:]))

    def _listed(self, diagrams: Diagrams, now: Ids, before: History | None) -> dict[State, float]:
        """The states that the diagrams in `now` stand for. With no `before`, they are the first."""
        model, atoms, limits = self.model, self._atoms, self.model.program.limits
        tables = FactoredDistribution(model, diagrams, History(now)).tables(now[atoms])
        if (count := prod(len(table.values) for table in tables)) > limits.states:
            what = f"there are {count:,} states to list"
            raise limits.refusal("states", what, tables[-1].origin)
        rows, probabilities = joint_states(now[atoms], tables)
        columns = [rows]
        for age in range(1, self._depth + 1):
            # Forgetting what no rule reads makes states equal if their futures are.
            past = rows if before is None else before.ago(age - 1)[atoms]
            kept = np.where(model.lagged_atoms(age)[atoms], past, model.symbols.defaults[atoms])
            columns.append(np.broadcast_to(kept, rows.shape))
        states = (row.tobytes() for row in np.hstack(columns, dtype=np.int32))
        return dict(zip(states, probabilities.tolist(), strict=True))
