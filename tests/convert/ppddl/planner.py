"""plado, an independent PPDDL simulator, behind the few calls that the tests need."""

from collections import defaultdict

from plado.parser.parser import LookaheadStreamer, parse_domain, parse_problem
from plado.parser.sanity_checks import make_checks
from plado.parser.tokenizer import tokenize
from plado.pddl_utils.normalize import normalize_conditions, normalize_effects
from plado.semantics.applicable_actions_generator import ApplicableActionsGenerator
from plado.semantics.successor_generator import SuccessorGenerator
from plado.semantics.task import State, Task


class Planner:
    """A state is the set of the true atoms that some action may change, as (name, *arguments)."""

    def __init__(self, domain, problem):
        domain = parse_domain(LookaheadStreamer(tokenize(domain)))
        problem = parse_problem(LookaheadStreamer(tokenize(problem)))
        assert not make_checks(domain, problem)
        normalize_conditions(domain, problem)
        normalize_effects(domain)
        self.task = Task(domain, problem)
        self.applicable = ApplicableActionsGenerator(self.task)
        self.successors = SuccessorGenerator(self.task)
        self.changing = [p.name for p in self.task.predicates[: self.task.num_fluent_predicates]]
        self.first = self._atoms(self.task.initial_state)

    def _atoms(self, state):
        return frozenset(
            (name, *(self.task.objects[o] for o in row))
            for name, rows in zip(self.changing, state.atoms, strict=True)
            for row in rows
        )

    def step(self, atoms, action):
        """The distribution of next states. An action that does not apply changes nothing."""
        state = State(len(self.changing), len(self.task.functions))
        state.fluents = self.task.initial_state.fluents
        for name, *arguments in atoms:
            state.atoms[self.changing.index(name)].add(
                tuple(map(self.task.objects.index, arguments))
            )
        for number, row in self.applicable(state):
            if (self.task.actions[number].name, *(self.task.objects[o] for o in row)) == action:
                found = defaultdict(float)
                for following, chance in self.successors(state, (number, row)):
                    found[self._atoms(following)] += float(chance)
                return dict(found) or {atoms: 1.0}
        return {atoms: 1.0}
