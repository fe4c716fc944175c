"""An action's ground instances and conditional transition tables, from which a DBN is built."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.digraph import reachable
from ruledsl.arrays.keys import distinct
from ruledsl.arrays.ragged import Grouping
from ruledsl.arrays.types import Ids
from ruledsl.diagnostics import NOWHERE
from ruledsl.dynamics.circuit import ConditionCircuit, Derivation
from ruledsl.dynamics.exact.factored import ColumnMasks, FactoredDistribution, joint_states
from ruledsl.dynamics.exact.logic import DiagramLogic
from ruledsl.dynamics.exact.mdd import Diagrams
from ruledsl.dynamics.exact.outcomes import next_state
from ruledsl.dynamics.grounding import ActionGrounder
from ruledsl.dynamics.model import ActionModel
from ruledsl.dynamics.prediction import rounded
from ruledsl.dynamics.rules import ANY_ACTION
from ruledsl.dynamics.step import History
from ruledsl.dynamics.symbols import NO_VALUE
from ruledsl.program import queries
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom, Literal

Read = tuple[Atom, int]
"""A variable, and how many steps ago."""
Joint = dict[tuple[Constant | None, ...], float]

_STATES = 1024  # stepped together, as the alternatives of one choice


class Instance(NamedTuple):
    rule: int
    """Its place among the action rules, which the items follow."""
    reads: frozenset[Read]
    """The fluent variables that it reads, directly or through definitions."""
    writes: frozenset[Atom]
    overriders: tuple[int, ...]


class ReachableValues:
    """What the variables may come to hold. It is found once, for all the `actions`."""

    def __init__(self, program: Program, actions: Sequence[str]) -> None:
        expected = [queries.action(program, action) for action in actions]
        self.grounder = ActionGrounder(ActionModel(program), expected)
        self.model = self.grounder.model
        every = [
            Literal(Atom(name), "=", value)
            for name, known in program.signatures.items()
            if not known.arity and name not in program.defined
            for value in known.values
        ]
        self.possible = self.grounder.reachable(every)
        self._by_atom = dict(Grouping(self.possible.atom, 0, self.possible.value))

    def applicable_actions(self) -> list[Atom]:
        """The ground actions for which a rule that names its action may apply."""
        numbers = distinct(self.grounder.ground_all_actions(lambda _: self.possible).actions)
        return list(map(self.model.symbols.actions.atom, numbers[numbers != ANY_ACTION].tolist()))

    def values(self, atom: Atom) -> tuple[Constant, ...]:
        """Every value that the variable may have, now or next."""
        (number,) = self.model.atoms.of([atom]).tolist()
        reached = self._by_atom.get(number, np.empty(0, np.int32)).tolist()
        named = self.model.program.signatures[atom.name].values
        return tuple(dict.fromkeys([*named, *(self.model.constants.values[k] for k in reached)]))


class Transitions:
    def __init__(self, values: ReachableValues, action: str) -> None:
        self._model = model = values.model
        atom = queries.action(model.program, action)
        self._circuit = values.grounder.ground_action(atom, lambda _: values.possible)
        self._atom = cache(model.atoms.atom)
        self.instances = self._instances()

    def _instances(self) -> list[Instance]:
        circuit, instances = self._circuit, self._circuit.instances
        reads = self._reads(circuit.conditions)
        if circuit.deictic_action:
            deictic_action = set().union(*self._reads(circuit.deictic_action.conditions).values())
            for instance in (circuit.actions != ANY_ACTION).nonzero()[0].tolist():
                reads[instance] |= deictic_action
        writes, overriders = defaultdict(set), defaultdict(set)
        instance = np.append(instances.instance, instances.trial).tolist()
        for number, atom in zip(
            instance,
            instances.atom[np.append(instances.target, instances.item)].tolist(),
            strict=True,
        ):
            writes[number].add(self._atom(atom))
        for number, atom in zip(
            instances.trial.tolist(), instances.atom[instances.watched].tolist(), strict=True
        ):
            reads[number].add((self._atom(atom), 0))
        for general, specific in instances.instance[
            np.column_stack([instances.general, instances.specific])
        ].tolist():
            overriders[general].add(specific)
        return [
            Instance(rule, frozenset(reads[k]), frozenset(writes[k]), tuple(sorted(overriders[k])))
            for k, rule in enumerate(instances.matches.rule.tolist())
        ]

    def _reads(self, conditions: ConditionCircuit) -> dict[int, set[Read]]:
        program, lags = self._model.program, self._model.rules.lags
        inputs = list(map(_inputs, conditions.derivations))
        reads: dict[int, set[Read]] = defaultdict(set)
        instance, atom, lag = next(conditions.links())
        for number, first, when in zip(instance.tolist(), atom.tolist(), lag.tolist(), strict=True):
            seen = reachable([first], inputs[when].__getitem__)
            atoms = (one for one in map(self._atom, seen) if one.name not in program.defined)
            reads[number].update((one, lags[when]) for one in atoms)
        return reads

    def joints(
        self, given: Mapping[Read, Sequence[Constant | None]], groups: Sequence[Sequence[Atom]]
    ) -> list[list[Joint]]:
        """For each group of variables and each given state, the distribution of their next values.

        `given` has a value for each state, or None for no value. Other variables have their
        initial values.
        """
        count = len(next(iter(given.values()))) if given else 1
        number = self._model.constants.id
        columns = {
            read: np.array([NO_VALUE if v is None else number(v) for v in values], np.int32)
            for read, values in given.items()
        }
        joints: list[list[Joint]] = [[] for _ in groups]
        for start in range(0, count, _STATES):
            batch = {read: column[start : start + _STATES] for read, column in columns.items()}
            stepped = self._joints(batch, groups, min(_STATES, count - start))
            for so_far, more in zip(joints, stepped, strict=True):
                so_far += more
        return joints

    def _joints(
        self, given: Mapping[Read, Ids], groups: Sequence[Sequence[Atom]], count: int
    ) -> Iterator[list[Joint]]:
        model, circuit = self._model, self._circuit
        atoms = model.atoms.of([atom for atom, _ in given])
        targets = list(map(model.atoms.of, groups))
        diagrams, masks = Diagrams(model.program.limits), ColumnMasks()
        choice = diagrams.choice(np.full(count, 1 / count), NOWHERE)
        states = {lag: model.start.certain() for lag in model.rules.lags}
        for atom, ((_, lag), column) in zip(atoms.tolist(), given.items(), strict=True):
            states[lag][atom] = diagrams.node(choice, masks[column.tobytes()])
        which = diagrams.node(choice, {place: 1 << place for place in range(count)})

        logic = DiagramLogic(diagrams, model.constants)
        applies = circuit.applying(logic, list(states.values()))
        after = next_state(
            logic, model, circuit, circuit.resolve(logic, applies, states[0]), states[0]
        )
        distribution = FactoredDistribution(model, diagrams, History(after))
        for wanted in targets:
            yield self._by_state(distribution, np.append(after[wanted], which), count)

    def _by_state(self, distribution: FactoredDistribution, roots: Ids, count: int) -> list[Joint]:
        """The joint distribution of the roots, for each value of the last, which is the state."""
        model = self._model
        rows, probabilities = joint_states(roots, distribution.tables(roots))
        joints: list[Joint] = [{} for _ in range(count)]
        for (*next_values, place), probability in zip(
            rows.tolist(), (count * probabilities).tolist(), strict=True
        ):
            key = tuple(None if v == NO_VALUE else model.constants.values[v] for v in next_values)
            joints[place][key] = rounded(probability)
        return joints


def _inputs(derivation: Derivation) -> dict[int, set[int]]:
    """The atoms that each defined one reads directly. Any other atom gives the empty set."""
    inputs = defaultdict(set)
    for gates in derivation.gates:
        heads = gates.heads[gates.labels[gates.bodies.instance]]
        for head, atom in zip(heads.tolist(), gates.bodies.tests.atom.tolist(), strict=True):
            inputs[head].add(atom)
    return inputs
