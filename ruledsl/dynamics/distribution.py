"""A belief state: an immutable distribution over states, filtered by actions and observations."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import union
from ruledsl.arrays.types import EMPTY, Ids
from ruledsl.display.parts import Reason
from ruledsl.display.result import Explanation
from ruledsl.dynamics.cache import ActionCache
from ruledsl.dynamics.exact.factored import FactoredDistribution, carried_names, transfer
from ruledsl.dynamics.exact.filtering import ExactStep, ask, chance, marginals, observed
from ruledsl.dynamics.exact.listing import StateLister
from ruledsl.dynamics.explain.timeline import Timeline
from ruledsl.dynamics.explain.why_not import belief_notes, step_notes
from ruledsl.dynamics.grounding import ActionGrounder
from ruledsl.dynamics.model import ActionModel
from ruledsl.dynamics.prediction import Event, Prediction, StateMarginals, rounded
from ruledsl.dynamics.sample.sampler import ForwardSampler
from ruledsl.program import queries
from ruledsl.program.expressions import flattened
from ruledsl.program.logic import is_ground
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.parser import collector_paused
from ruledsl.syntax.tree import TOLERANCE, Fact, Query, Var


@frozen(eq=False, repr=False, slots=False)
class Distribution:
    grounder: ActionGrounder
    _origin: FactoredDistribution
    """The first state, or the last one sampled."""
    _latest: FactoredDistribution | ExactStep
    history: tuple[Event, ...] = ()
    _since: int = 0
    """How much of the history lies before the origin."""
    _touched: Ids = EMPTY
    """The atoms that some step may have changed."""
    notes: tuple[Reason, ...] = ()
    """If no rule applied to the last action, the conditions that failed; or an idle reading."""

    @staticmethod
    def first(program: Program, cache: ActionCache | None = None) -> Distribution:
        return Distribution.of(
            ActionGrounder(cache.model(program) if cache else ActionModel(program))
        )

    @staticmethod
    def of(grounder: ActionGrounder) -> Distribution:
        """The first state of the grounder's model."""
        factored = FactoredDistribution.first(grounder.model)
        return Distribution(grounder, factored, factored)

    @property
    def _program(self) -> Program:
        return self.grounder.model.original

    @property
    def factored(self) -> FactoredDistribution:
        return self._latest.after if isinstance(self._latest, ExactStep) else self._latest

    @collector_paused()  # diagrams are many small tuples, and have no cycles
    def do(self, action: str) -> Distribution:
        step = ExactStep(self.grounder, self.factored, queries.action(self._program, action))
        return evolve(
            self,
            latest=step,
            history=(*self.history, ("do", action)),
            touched=union(self._touched, step.touched),
            notes=step_notes(step),
        )

    @collector_paused()
    def see(self, conjunction: str) -> Distribution:
        """Keeps the states in which the conjunction holds, or weighs them by a sensor's reading."""
        query = queries.observation(self._program, conjunction)
        latest = observed(self.grounder, self.factored, query)
        seen = evolve(self, latest=latest, history=(*self.history, ("see", conjunction)), notes=())
        if self.grounder.model.senses(query):
            before, after = self.marginals(), seen.marginals()
            if all(abs(p - after.get(text, 0)) <= TOLERANCE for text, p in before.items()):
                text = f"the reading {conjunction} changes nothing in the state"
                hint = "to reason back through belief rules, give it as a fact"
                return evolve(seen, notes=(Reason(text, hint, role="warning"),))
        return seen

    def then(self, event: Event) -> Distribution:
        return self.do(event[1]) if event[0] == "do" else self.see(event[1])

    def sample(self, action: str, rng: np.random.Generator) -> tuple[Distribution, dict[str, Any]]:
        """Draws a state, then an outcome of the action. Also gives the step as a trace line."""
        grounder, model = self.grounder, self.grounder.model
        sampler = ForwardSampler(model, self.factored.sample(rng), rng)
        atom = queries.action(self._program, action)
        before = FactoredDistribution.known(model, sampler.history)
        (taken,) = sampler.act(grounder.ground_action(atom, sampler.possible), atom).tolist()
        after = FactoredDistribution.known(model, sampler.history)
        text = model.symbols.actions.text(taken)
        state, following = (list(marginals(one).propositions(model)) for one in (before, after))
        step, history = ExactStep(grounder, before, atom), (*self.history, ("do", action))
        touched = union(self._touched, step.touched)
        sampled = Distribution(
            grounder, after, after, history, len(history), touched, step_notes(step)
        )
        return sampled, {"state": state, "action": text, "next": following}

    def under(self, program: Program, facts: Iterable[Fact] = ()) -> Distribution:
        """The same states under an edited program, in which `facts` replace the states' values."""
        old = self.grounder.model
        model = ActionModel(program, carried_names(old, program) & program.signatures.keys())
        atoms = (literal.atom for fact in facts for literal in fact.literals)
        ground = list(filter(is_ground, atoms))
        touched = model.atoms.of([old.atoms.atom(atom) for atom in self._touched.tolist()])
        moved = transfer(self.factored, model, ground)
        return Distribution(
            ActionGrounder(model), moved, moved, self.history, len(self.history), touched
        )

    def bindings(self, query: Query) -> list[tuple[dict[Var, Constant], float]]:
        """Each binding under which the conditions of a rule or query may hold, with its chance."""
        rules, values = self.grounder.model.rules, self.grounder.model.constants.values
        query = evolve(query, conditions=tuple(map(rules.ranked, flattened(query.conditions))))
        conditions, logic, states = ask(self.grounder, self.factored, query)
        truths = conditions.bodies.hold(logic, states).tolist()
        chances = self.factored.compact.truth_probabilities(logic.diagrams, truths)
        rows = zip(conditions.matches.bindings.tolist(), chances, strict=True)
        return [
            (dict(zip(query.variables, map(values.__getitem__, row), strict=False)), rounded(p))
            for row, p in rows
            if p > 0
        ]

    def chance(self, conjunction: str) -> float:
        return rounded(
            chance(self.grounder, self.factored, queries.query(self._program, conjunction))
        )

    @cached_property
    def _marginals(self) -> StateMarginals:
        latest = self._latest
        return latest.marginals() if isinstance(latest, ExactStep) else marginals(latest)

    def marginals(self) -> dict[str, float]:
        """Each proposition with a probability above 0, defined atoms aside."""
        return self._marginals.propositions(self.grounder.model)

    def states(self) -> list[tuple[float, str]]:
        factored, model = self.factored, self.grounder.model
        state = model.symbols.padded(factored.history.now)
        return StateLister(model, self._touched).states(state, factored.tables(state))

    @collector_paused()
    def prediction(self, query: Iterable[str] = (), states: bool = False) -> Prediction:
        answers = {text: self.chance(text) for text in query}
        before = marginals(self._origin).propositions(self.grounder.model)
        listed = self.states() if states else None
        return Prediction(self._program, self.marginals(), listed, answers, before, self.notes)

    def explain(self, proposition: str, further: Iterable[Event] = ()) -> Explanation:
        """What each step so far, and then each further one, did to the proposition's variable."""
        literal = queries.proposition(self._program, proposition)
        timeline = Timeline(self.grounder, literal, self._origin)
        current = evolve(self, latest=self._origin, history=())
        for event in (*self.history[self._since :], *further):
            current = current.then(event)
            timeline.add(event[1], current._latest)
        return Explanation((*belief_notes(self._program, [literal]), timeline.reason()))

    def __repr__(self) -> str:
        return f"<Distribution after {sum(kind == 'do' for kind, _ in self.history)} steps>"
