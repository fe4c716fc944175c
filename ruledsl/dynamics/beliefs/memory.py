"""A consultation after steps: each answer is an observation, and reweighs the states."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import cast

import numpy as np
from attrs import evolve

from ruledsl.arrays.types import Floats, Mask
from ruledsl.belief.ask.memory import OneCase
from ruledsl.belief.cache import InferenceCache
from ruledsl.belief.options import InferenceOptions
from ruledsl.belief.solution import BY_BAYES, BY_SAMPLING
from ruledsl.belief.tables.decisions import Verdicts
from ruledsl.belief.tables.rows import Cells
from ruledsl.data.table import Column
from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.display.result import Explanation
from ruledsl.dynamics.beliefs.explanation import explain_after
from ruledsl.dynamics.beliefs.means import StateInference, averaged, mean_verdicts, states_behind
from ruledsl.dynamics.distribution import Distribution
from ruledsl.dynamics.exact.sensing import SensedStates
from ruledsl.dynamics.sensors import UNSET
from ruledsl.match.constants import FALSE_ID, TRUE_ID
from ruledsl.program.build import with_facts
from ruledsl.program.measurements import (
    concluded_tests,
    settled_column,
    variable_of_test,
    with_settled_tests,
)
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import BLANK, TOLERANCE, Atom, ConcludedTest, Fact, Literal

MOST_STATES = 2000  # in which hypothetical answers are tried; of more, this many are drawn


class AfterSteps:
    """The `WorkingMemory` of a distribution over states.

    An answer about the state keeps the states that fit it. One about a sensor weighs them as a
    reading does, if it has one probability in each, and is then a fact in all of them.
    """

    def __init__(
        self,
        state: Distribution,
        goal: Atom,
        facts: Sequence[Fact] = (),
        earlier: Sequence[Distribution] = (),
    ) -> None:
        self._inference = inference = StateInference(state)
        self.state, self.cache = state, InferenceCache()
        self.facts = facts
        """The answers that have become facts."""
        self._goal, self._earlier = goal, earlier
        """The state before each of those facts, which starts a new history."""
        program = inference.program
        observable = (name for name in program.observable if not concluded_tests(program, name))
        names = program.concluded.union(observable, [goal.name])
        self._sensed = SensedStates(inference.state.grounder, inference.state.factored, names)
        truths, self._model = self._sensed.truths, self._sensed.model
        extremes = np.column_stack([truths == TRUE_ID, truths != FALSE_ID])
        self.program, self._uncertain = self._model.cells(extremes)
        if not any(one.value == UNSET for fact in self.program.facts for one in fact.literals):
            self.program = evolve(self.program, signatures=self._model.program.signatures)

    def verdicts(
        self, atoms: Sequence[Atom], options: InferenceOptions, answers: Cells, count: int
    ) -> dict[Atom, Verdicts]:
        if not answers and all(atom.name in self.program.concluded for atom in atoms):
            means = mean_verdicts(self._sensed, atoms, options)[0]
            return {atom: mean.take(np.zeros(count, np.intp)) for atom, mean in means.items()}
        states = states_behind(self._sensed, [*atoms, *answers], options, MOST_STATES)
        holding, size = self._sensed.completed(states), len(states.weights)
        program, features = self._model.cells(holding)
        case, weights = OneCase(program, InferenceCache()), np.tile(states.weights, (count, 1))
        cells = {a: evolve(c, codes=np.tile(c.codes, count)) for a, c in features.items()}
        for atom in answers.keys() & self._uncertain.keys():
            weights *= self._fitting(atom, answers[atom], holding)
        sensors = {variable_of_test(program, a): a for a in answers if a not in self._uncertain}
        # Readings that are independent in each state are weighed together.
        groups = self._model.independent([Literal(sensor) for sensor in sensors])
        for turn in zip_longest(*groups):
            asked = [one.atom for one in turn if one]
            read = [atom for atom in asked if atom.name in program.concluded]
            for sensor, verdicts in case.verdicts(read, options, cells, count * size).items():
                weights *= _likelihoods(sensor, answers[sensors[sensor]], verdicts)
            for atom in map(sensors.__getitem__, asked):
                cells[atom] = evolve(answers[atom], codes=answers[atom].codes.repeat(size))
        weights /= weights.sum(axis=1, keepdims=True).clip(1e-300)
        concluded = [atom for atom in atoms if atom.name not in self._model.state_names]
        in_each = case.verdicts(concluded, options, cells, count * size)
        for atom in set(atoms).difference(concluded):
            in_each[atom] = self._of_state(atom, holding).take(np.tile(np.arange(size), count))
        return {atom: averaged(each, weights, states.samples) for atom, each in in_each.items()}

    def _of_state(self, atom: Atom, holding: Mask) -> Verdicts:
        """A row for each state, with the value that the variable has in it."""
        signature, features = self.program.signatures[atom.name], self._model.features
        taken = (cast(Constant, one.value) for one in features if one.atom == atom)
        values = tuple(dict.fromkeys((*signature.values, *taken)))
        table = np.array([self._model.holds(Literal(atom, "=", v), holding) for v in values], float)
        table = np.vstack([table, 1 - table.sum(axis=0)]).T
        none = np.zeros(len(table), np.bool_)
        return Verdicts.of((*values, None), table, table, none, np.full(len(table), BY_BAYES))

    def _fitting(self, atom: Atom, answers: Column, holding: Mask) -> Mask:
        """[row, state]: whether the state fits the row's answer about one of its variables."""
        fits = [self._model.holds(Literal(atom, "=", value), holding) for value in answers.values]
        rows: Mask = np.array([*fits, np.ones(holding.shape[1], np.bool_)])[answers.codes]
        return rows

    def cases(self, atoms: Sequence[Atom]) -> int:
        return len(
            self._sensed.states(self._model.inputs(atoms), MOST_STATES, MOST_STATES, 0).weights
        )

    def answered(self, fact: Fact) -> AfterSteps:
        state, facts, earlier = self.state, list(self.facts), list(self._earlier)
        program = state.grounder.model.original
        if fact.alternatives[0].probability < 1:
            message = "after steps an answer is an observation, and has no probability"
            raise RuleError(Diagnostic("answer", message, hint="give a value, or unknown"))
        for literal in fact.literals:
            if literal.atom in self._uncertain:
                state = state.see(program.show(literal))
                continue
            facts.append(stated := Fact.certain(literal))
            for settled in with_settled_tests(evolve(program, facts=(stated,), tables=())).facts:
                if settled.literals[0].atom.name in program.concluded:
                    state = _after_reading(state, program.show(settled.literals[0]))
            earlier.append(state)
            state = state.under(program := with_facts(program, [stated]), [stated])
        return AfterSteps(state, self._goal, facts, earlier)

    def check(self, goal: Atom, options: InferenceOptions) -> None:
        self.verdicts([goal], options, {}, 1)

    def roughly(self) -> AfterSteps:
        return self

    def values(self, atom: Atom) -> tuple[Constant, ...] | None:
        if (column := self._uncertain.get(atom)) is not None:
            return tuple(value for value in column.values if value != UNSET)
        return () if atom.name in self._model.state_names else None

    @cached_property
    def _groups(self) -> dict[Atom, list[Atom]]:
        members: dict[int, list[Atom]] = {}
        groups = {}
        for feature, label in zip(self._model.features, self._sensed.dependent(), strict=True):
            if label >= 0:
                groups[feature.atom] = members.setdefault(label, [])
                members[label].append(feature.atom)
        return groups

    def companions(self, atom: Atom) -> Iterable[Atom]:
        return self._groups.get(atom, ())

    def explain(self, literal: Literal, options: InferenceOptions) -> Explanation:
        if literal.atom.name not in self._model.state_names:
            return explain_after(self._inference, literal, options)
        text = self.program.show(literal.atom if literal.value == BLANK else literal)
        timelines = [state.explain(text).reasons[-1] for state in (*self._earlier, self.state)]
        events = (event for timeline in timelines for event in timeline.children[1:])
        return Explanation((evolve(timelines[-1], children=(timelines[0].children[0], *events)),))


def _likelihoods(sensor: Atom, answers: Column, verdicts: Verdicts) -> Floats:
    """[row, state]: the probability of the row's answer. A vague one weighs no state."""
    if sensor.name != answers.name:
        answers = settled_column(cast(ConcludedTest, sensor.name), answers)
    likelihoods = np.ones((len(answers.codes), len(verdicts.lower) // len(answers.codes)))
    for code, value in enumerate(answers.values):
        rows = answers.codes == code
        lower, upper = (
            end.reshape(likelihoods.shape)[rows]
            for end in verdicts.bounds(Literal(sensor, "=", value))
        )
        sampled = verdicts.origin.reshape(likelihoods.shape)[rows] == BY_SAMPLING
        pointed = ((upper - lower <= TOLERANCE) | sampled).all(axis=1, keepdims=True)
        likelihoods[rows] = np.where(pointed, (lower + upper) / 2, upper > 0)
    return likelihoods


def _after_reading(state: Distribution, reading: str) -> Distribution:
    try:
        return state.see(reading)
    except RuleError as error:
        if error.diagnostics[0].code != "incomplete-network":
            raise
        return state
