"""One exact step from a distribution, worked out only as far as it is asked about."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import Ids
from ruledsl.dynamics.circuit import ConditionCircuit
from ruledsl.dynamics.draws import Draws
from ruledsl.dynamics.exact import outcomes
from ruledsl.dynamics.exact.factored import FactoredDistribution
from ruledsl.dynamics.exact.logic import DiagramLogic, conjunction
from ruledsl.dynamics.grounding import ActionGrounder
from ruledsl.dynamics.prediction import Marginals
from ruledsl.dynamics.step import States
from ruledsl.match.constants import FALSE_ID, TRUE_ID
from ruledsl.syntax.diagnostics import Diagnostic, RuleError
from ruledsl.syntax.tree import Atom, Query


class ExactStep:
    def __init__(
        self, grounder: ActionGrounder, before: FactoredDistribution, action: Atom
    ) -> None:
        self.grounder, self.before, self.action = grounder, before.compact, action
        self.net = grounder.net(action, self.before.possible)
        self.logic, self.states = self.before.open(self.net.links())
        applies = self.net.applying(self.logic, self.states)
        self.verdict = self.net.resolve(self.logic, applies, self.states[0])

    @property
    def touched(self) -> Ids:
        """The atoms that it may change."""
        own = self.net.instances
        return own.atom[joined([own.target[self.verdict.live != FALSE_ID], own.item])]

    @cached_property
    def after(self) -> FactoredDistribution:
        return self.before.after(self.logic, self.net, self.verdict, joint=True)

    def marginals(self) -> Marginals:
        if not self.before.certain:
            own = self.net.instances
            changes = np.bincount(own.target[self.verdict.live != FALSE_ID]).max(initial=0)
            crowded = own.racing and changes > outcomes.MAX_EXPANDED
            if crowded and not self.before.evidence and not len(own.trial):
                return marginals(self.before.after(self.logic, self.net, self.verdict, joint=False))
            return marginals(self.after)
        # From one known state, arrays do it: no diagram is built, however many draws race.
        model, instances, state = self.grounder.model, self.net.instances, self.states[0]
        applies = self.verdict.applies == TRUE_ID
        draws = Draws.of(instances, applies, state[instances.atom], model.symbols)
        target, value, probability = draws.chances(model.rules.probabilities)
        return Marginals.of(state, draws.atom, draws.atom[target], value, probability)


def marginals(factored: FactoredDistribution) -> Marginals:
    state, diagrams = factored.history.now, factored.diagrams
    (unsure,) = (state < 0).nonzero()
    if factored.evidence:
        diagrams = diagrams.fork(diagrams.levels, diagrams.limits.states + 4 * len(diagrams.edges))
    chances = list(factored.chances(diagrams, state[unsure].tolist()))
    atom = unsure.repeat(np.array(list(map(len, chances)), np.intp))
    value = np.array([value for own in chances for value in own], np.int32)
    probability = np.array([chance for own in chances for chance in own.values()])
    return Marginals.of(state, unsure, atom, value, probability)


def ask(
    grounder: ActionGrounder, factored: FactoredDistribution, query: Query
) -> tuple[ConditionCircuit, DiagramLogic, States]:
    """A conjunction's instances, and the states to test them in."""
    ground = grounder.question(query, factored.compact.possible)
    logic, states = factored.compact.open(ground.links())
    return ground, logic, ground.derive(logic, states)


def chance(grounder: ActionGrounder, factored: FactoredDistribution, query: Query) -> float:
    ground, logic, states = ask(grounder, factored, query)
    truth = logic.any(ground.bodies.hold(logic, states))
    return factored.compact.truths(logic.diagrams, [truth])[0]


def observed(
    grounder: ActionGrounder, factored: FactoredDistribution, query: Query
) -> FactoredDistribution:
    """The distribution, given that the conjunction holds."""
    ground, logic, states = ask(grounder, factored, query)
    if len(ground.matches) == 1:  # seen one by one, independent variables stay apart
        truths = ground.bodies.tests.truths(logic, states).tolist()
    else:
        truths = [logic.any(ground.bodies.hold(logic, states))]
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
