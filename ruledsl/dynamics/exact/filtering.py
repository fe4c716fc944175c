"""Exact filtering: the prediction step for an action, and conditioning on an observation."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import Ids
from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.dynamics.circuit import ConditionCircuit
from ruledsl.dynamics.draws import Draws
from ruledsl.dynamics.exact import outcomes
from ruledsl.dynamics.exact.factored import FactoredDistribution
from ruledsl.dynamics.exact.logic import DiagramLogic, conjunction
from ruledsl.dynamics.grounding import ActionGrounder
from ruledsl.dynamics.prediction import StateMarginals
from ruledsl.dynamics.step import States
from ruledsl.match.constants import FALSE_ID, TRUE_ID
from ruledsl.program.queries import ground_literals
from ruledsl.syntax.tree import Atom, Query


class ExactStep:
    """An action, grounded and resolved on a distribution. Its outcomes are drawn on demand."""

    def __init__(
        self, grounder: ActionGrounder, before: FactoredDistribution, action: Atom
    ) -> None:
        self.grounder, self.before, self.action = grounder, before.compact, action
        self.circuit = grounder.ground_action(action, self.before.possible)
        self.logic, self.states = self.before.workspace(self.circuit.links())
        applies = self.circuit.applying(self.logic, self.states)
        self.resolution = self.circuit.resolve(self.logic, applies, self.states[0])

    @property
    def touched(self) -> Ids:
        """The atoms that the step may change."""
        instances = self.circuit.instances
        live = instances.target[self.resolution.live != FALSE_ID]
        tried = instances.item[self.resolution.applies[instances.trial] != FALSE_ID]
        return instances.atom[joined([live, tried])]

    @cached_property
    def after(self) -> FactoredDistribution:
        return self.before.after(self.logic, self.circuit, self.resolution, joint=True)

    def marginals(self) -> StateMarginals:
        if not self.before.certain:
            instances = self.circuit.instances
            changes = np.bincount(instances.target[self.resolution.live != FALSE_ID]).max(initial=0)
            large_conflict = instances.multi_valued and changes > outcomes.MAX_EXPANDED
            if large_conflict and not self.before.evidence and not len(instances.trial):
                return marginals(
                    self.before.after(self.logic, self.circuit, self.resolution, joint=False)
                )
            return marginals(self.after)
        # From a known state, the marginals have a closed form, and need no diagrams.
        model, instances, state = self.grounder.model, self.circuit.instances, self.states[0]
        applies = self.resolution.applies == TRUE_ID
        draws = Draws.of(instances, applies, state[instances.atom], model.symbols)
        target, value, probability = draws.marginals(model.rules.probabilities)
        return StateMarginals.of(state, draws.atom, draws.atom[target], value, probability)


def marginals(factored: FactoredDistribution) -> StateMarginals:
    state, diagrams = factored.history.now, factored.diagrams
    (uncertain,) = (state < 0).nonzero()
    if not len(uncertain):
        return StateMarginals(np.arange(len(state)), state, np.ones(len(state)))
    if factored.evidence:
        diagrams = diagrams.fork(diagrams.levels, diagrams.limits.states + 4 * len(diagrams.edges))
    chances = list(factored.chances(diagrams, state[uncertain].tolist()))
    atom = uncertain.repeat(np.array(list(map(len, chances)), np.intp))
    value = np.array([value for by_value in chances for value in by_value], np.int32)
    probability = np.array([chance for by_value in chances for chance in by_value.values()])
    return StateMarginals.of(state, uncertain, atom, value, probability)


def ask(
    grounder: ActionGrounder, factored: FactoredDistribution, query: Query
) -> tuple[ConditionCircuit, DiagramLogic, States]:
    """A conjunction's circuit, with the logic and the states to run it on."""
    conditions = grounder.ground_query(query, factored.compact.possible)
    logic, states = factored.compact.workspace(conditions.links())
    return conditions, logic, conditions.derive(logic, states)


def _truths(
    grounder: ActionGrounder, factored: FactoredDistribution, query: Query
) -> tuple[DiagramLogic, list[int]]:
    """Diagrams that all hold where the query does. Apart, they keep variables independent."""
    if grounder.model.senses(query):
        from ruledsl.dynamics.exact.sensing import SensedStates  # most files have no belief rules

        literals = ground_literals(query)
        sensed = SensedStates(grounder, factored, {one.atom.name for one in literals})
        return sensed.logic, sensed.reading(literals)
    conditions, logic, states = ask(grounder, factored, query)
    if len(conditions.matches) == 1:
        return logic, conditions.bodies.tests.truths(logic, states).tolist()
    return logic, [logic.any(conditions.bodies.hold(logic, states))]


def chance(grounder: ActionGrounder, factored: FactoredDistribution, query: Query) -> float:
    """The probability that some instance of the conjunction holds."""
    logic, truths = _truths(grounder, factored, query)
    truth = logic.diagrams.fold(conjunction, [TRUE_ID, *truths])
    return factored.compact.truth_probabilities(logic.diagrams, [truth])[0]


def observed(
    grounder: ActionGrounder, factored: FactoredDistribution, query: Query
) -> FactoredDistribution:
    """The distribution, given that the conjunction holds."""
    logic, truths = _truths(grounder, factored, query)
    prior = factored.compact
    evidence = list(dict.fromkeys([*prior.evidence, *truths]))
    if logic.diagrams.fold(conjunction, [TRUE_ID, *evidence]) == FALSE_ID:
        raise impossible(query)
    evidence = [truth for truth in evidence if truth < 0]
    return FactoredDistribution(
        prior.model, logic.diagrams, prior.history, evidence, prior.age
    ).compact


def impossible(observation: Query) -> RuleError:
    message = "this observation has probability 0"
    hint = "no state that the steps before it can reach fits it; leave it out to see those states"
    return RuleError(Diagnostic("impossible-observation", message, observation.span, hint))
