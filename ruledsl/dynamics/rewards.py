"""The reward function and the terminal states: `reward` lines, `goal` and `done`, as circuits."""

from __future__ import annotations

from collections import Counter

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import Ragged, fold, joined, sums
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.dynamics.grounding import ActionGrounder, Possibilities, domain_name
from ruledsl.dynamics.step import BitLogic, States
from ruledsl.match.instances import TermTable
from ruledsl.program.logic import logical_variables
from ruledsl.program.model import Program
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.tree import Atom, Literal, Query, Reward, Term, Var, terms_of

GOAL, DONE = "goal", "done"

_REACHED, _MISSED = Literal(Atom(GOAL)), Literal(Atom(GOAL), "=", FALSE)


def flag(program: Program, name: str) -> Query | None:
    """The query `goal` or `done`, if the program's states have such a yes/no variable."""
    known = program.signatures.get(name)
    if known is None or known.arity or not known.yes_no or name in program.concluded:
        return None
    return Query((Literal(Atom(name)),), span=known.span)


def check_state_names(program: Program, query: Query) -> Query:
    """The query, unless it reads a name that belief rules conclude, which no state has."""
    for one in query.conditions:
        if isinstance(one, Literal) and one.atom.name in program.concluded:
            message = f"belief rules conclude {one.atom.name}, and they change no state"
            raise RuleError(Diagnostic("belief-in-state", message, one.span, "use define"))
    return query


def _bound_places(line: Reward) -> list[int]:
    """The places of the action's arguments that matter. Any argument fits at the others."""
    uses = Counter(terms_of(line))
    args = enumerate(line.action.args if line.action else ())
    return [place for place, term in args if not isinstance(term, Var) or uses[term] > 1]


def _bound_terms(line: Reward) -> list[Term]:
    """The amount, and then the arguments that matter."""
    assert isinstance(line.amount, Term)
    args = line.action.args if line.action else ()
    return [line.amount, *(args[place] for place in _bound_places(line))]


class Endings:
    """Says in which states an episode ends. A `goal` that is given replaces the program's."""

    def __init__(
        self, grounder: ActionGrounder, possible: Possibilities, goal: Query | None = None
    ) -> None:
        program = grounder.model.original
        self.goal = check_state_names(program, goal) if goal else flag(program, GOAL)
        self.done = flag(program, DONE)
        asked = [query for query in (self.goal, self.done) if query]
        self.circuit = grounder.ground_queries(asked, possible, {})
        self.of_goal: Mask = self.circuit.matches.rule < bool(self.goal)
        """Which of the circuit's instances are the goal's."""

    def test(self, logic: BitLogic, states: States) -> tuple[Mask, Mask]:
        """By world, whether the goal holds, and whether the episode is over."""
        holds = logic.unpack(self.circuit.hold(logic, states))
        return np.asarray(holds[self.of_goal].any(axis=0)), np.asarray(holds.any(axis=0))


class RewardFunction:
    """The instances of the `reward` lines. Their conditions on `goal` are left to `Endings`."""

    def __init__(self, grounder: ActionGrounder, possible: Possibilities) -> None:
        self._model = model = grounder.model
        lines, actions = model.program.rewards, model.symbols.actions
        queries = [self._query(line) for line in lines]
        self.circuit = grounder.ground_queries(queries, possible, grounder.domains if lines else {})
        matches = self.circuit.matches

        rows = [(_bound_terms(line), q.variables) for line, q in zip(lines, queries, strict=True)]
        table = TermTable(rows or [([0], ())], model.constants)
        amounts, *self._arguments = table.bind(matches.rule, matches, np.arange(len(matches)))
        values = map(model.constants.values.__getitem__, amounts.tolist())
        self.amounts: Floats = np.array([0 if isinstance(v, str) else v for v in values], float)

        def having(literal: Literal) -> Mask:
            return np.array([literal in line.conditions for line in lines], np.bool_)[matches.rule]

        self.at_goal, self._off_goal = having(_REACHED), having(_MISSED)
        self.at_end: Mask = self.at_goal | having(Literal(Atom(DONE)))
        """Which instances can only be paid on an episode's last step."""
        tested = np.bincount(self.circuit.bodies.instance, minlength=len(matches)) > 0
        self.unconditional: Mask = ~(tested | self.at_goal | self._off_goal)
        kinds = [actions.kind(line.action.name) if line.action else -1 for line in lines]
        self._kinds = np.array(kinds, np.int32)[matches.rule]
        self._named = [(line.action, _bound_places(line)) for line in lines]
        self.priced = {a.name for a, places in self._named if a and 0 < len(places) < len(a.args)}
        """The names of the actions whose reward depends on some of their arguments, but not all."""
        self.actions = joined(
            actions.of_name(
                action.name, [c[rows] for c in self._arguments[: len(places)]], len(rows)
            )
            for number, (action, places) in enumerate(self._named)
            if action and len(places) == len(action.args)
            for rows in [(matches.rule == number).nonzero()[0]]
        )
        """The ground actions that some instance names in full."""

    def _query(self, line: Reward) -> Query:
        conditions = [c for c in line.conditions if c not in (_REACHED, _MISSED)]
        if line.action:
            args, name = line.action.args, line.action.name
            places = (k for k in _bound_places(line) if isinstance(args[k], Var))
            conditions += (Literal(Atom(domain_name(name, k), (args[k],))) for k in places)
        ranked = tuple(map(self._model.rules.ranked, conditions))
        variables = logical_variables(terms_of(evolve(line, action=None, conditions=ranked)))
        return check_state_names(self._model.original, Query(ranked, variables, span=line.span))

    def fitting(self, actions: Ids) -> Ragged:
        """For each of the ground actions, the instances that it fits."""
        trie, rule = self._model.symbols.actions, self.circuit.matches.rule
        fits = (self._kinds < 0) | (self._kinds == trie.kinds[actions, None])
        for number, (action, places) in enumerate(self._named):
            if action and places:
                (rows,) = (trie.kinds[actions] == trie.kind(action.name)).nonzero()
                (instances,) = (rule == number).nonzero()
                given = trie.arguments(actions[rows], len(action.args))
                for place, wanted in zip(places, self._arguments, strict=False):
                    fits[np.ix_(rows, instances)] &= given[place][:, None] == wanted[instances]
        return Ragged.sized(fits.sum(axis=1), fits.nonzero()[1])

    def of_each(self, logic: BitLogic, states: States, fitting: Ragged) -> Floats:
        """By action and world, the reward of a step that led to `states`, short of the goal."""
        holds = logic.unpack(self.circuit.hold(logic, states))
        paid = (holds * (self.amounts * ~self.at_goal)[:, None])[fitting.items]
        return fold(np.add, fitting.owners, paid, len(fitting))

    def paid(self, logic: BitLogic, states: States, actions: Ids, reached: Mask) -> Floats:
        """By world, the reward of the step that led to `states`. `reached` is the goal's truth."""
        first, labels = group([actions])
        world, instance = self.fitting(actions[first]).gather(labels)
        holds = logic.at(self.circuit.hold(logic, states), instance, world)
        holds &= ~np.where(reached[world], self._off_goal[instance], self.at_goal[instance])
        return sums(world, self.amounts[instance] * holds, logic.worlds)
