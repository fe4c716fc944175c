"""One action's ground instances, and its step from any given values: what a DBN is made of."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.ragged import Grouping
from ruledsl.arrays.types import Ids
from ruledsl.dynamics.circuit import ConditionCircuit, Derivation
from ruledsl.dynamics.exact.factored import ColumnMasks, FactoredDistribution
from ruledsl.dynamics.exact.logic import DiagramLogic
from ruledsl.dynamics.exact.mdd import Diagrams
from ruledsl.dynamics.exact.outcomes import next_state
from ruledsl.dynamics.grounding import ActionGrounder
from ruledsl.dynamics.model import ActionModel
from ruledsl.dynamics.prediction import tidy
from ruledsl.dynamics.rules import ANY_ACTION
from ruledsl.dynamics.step import History
from ruledsl.dynamics.symbols import NO_VALUE
from ruledsl.program import queries as asking
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.diagnostics import NOWHERE
from ruledsl.syntax.tree import Atom, Literal

Read = tuple[Atom, int]
"""A variable, and how many steps ago."""
Joint = dict[tuple[Constant | None, ...], float]

_STATES = 1024  # stepped together, as the alternatives of one choice


class Instance(NamedTuple):
    rule: int
    """Its place among the action rules, which the items follow."""
    reads: frozenset[Read]
    """Through definitions too. Facts with arguments that never change are left out."""
    writes: frozenset[Atom]
    overriders: tuple[int, ...]


class Transitions:
    def __init__(self, program: Program, action: str) -> None:
        grounder = ActionGrounder(ActionModel(program), [atom := asking.action(program, action)])
        self._model = model = grounder.model
        every = [
            Literal(Atom(name), "=", value)
            for name, known in program.signatures.items()
            if not known.arity and name not in program.defined
            for value in known.values
        ]
        reachable = grounder.reachable(every)
        self._net = grounder.net(atom, lambda _: reachable)
        self._possible = dict(Grouping(reachable.atom, 0, reachable.value))
        self._atom = cache(model.atoms.atom)
        self.instances = self._instances()

    def values(self, atom: Atom) -> tuple[Constant, ...]:
        """Every value that the variable may have, now or next."""
        (number,) = self._model.atoms.of([atom]).tolist()
        found = self._possible.get(number, np.empty(0, np.int32)).tolist()
        named = self._model.program.signatures[atom.name].values
        return tuple(dict.fromkeys([*named, *(self._model.constants.values[k] for k in found)]))

    def _instances(self) -> list[Instance]:
        net, own = self._net, self._net.instances
        reads = self._reads(net.ground)
        if net.naming:
            naming = set().union(*self._reads(net.naming.ground).values())
            for instance in (net.actions != ANY_ACTION).nonzero()[0].tolist():
                reads[instance] |= naming
        writes, overriders = defaultdict(set), defaultdict(set)
        instance = np.append(own.instance, own.trial).tolist()
        for number, atom in zip(
            instance, own.atom[np.append(own.target, own.item)].tolist(), strict=True
        ):
            writes[number].add(self._atom(atom))
        for number, atom in zip(own.trial.tolist(), own.atom[own.watched].tolist(), strict=True):
            reads[number].add((self._atom(atom), 0))
        for general, specific in own.instance[
            np.column_stack([own.general, own.specific])
        ].tolist():
            overriders[general].add(specific)
        return [
            Instance(rule, frozenset(reads[k]), frozenset(writes[k]), tuple(sorted(overriders[k])))
            for k, rule in enumerate(own.matches.rule.tolist())
        ]

    def _reads(self, ground: ConditionCircuit) -> dict[int, set[Read]]:
        program, lags = self._model.program, self._model.rules.lags
        inputs = list(map(_inputs, ground.derivations))
        reads: dict[int, set[Read]] = defaultdict(set)
        instance, atom, lag = next(ground.links())
        for number, first, when in zip(instance.tolist(), atom.tolist(), lag.tolist(), strict=True):
            seen, pending = {first}, [first]
            for one in pending:
                pending += (further := inputs[when].get(one, set()) - seen)
                seen |= further
            atoms = (one for one in map(self._atom, seen) if one.name not in program.defined)
            reads[number].update((one, lags[when]) for one in atoms)
        return reads

    def joint(
        self, given: Mapping[Read, Sequence[Constant | None]], wanted: Sequence[Atom]
    ) -> list[Joint]:
        """For each state, the distribution of the wanted variables' next values.

        `given` has a value for each state, or None for no value. Other variables keep their first.
        """
        count = len(next(iter(given.values()))) if given else 1
        number = self._model.constants.id
        columns = {
            read: np.array([NO_VALUE if v is None else number(v) for v in values], np.int32)
            for read, values in given.items()
        }
        return [
            joint
            for start in range(0, count, _STATES)
            for joint in self._joint(
                {read: column[start : start + _STATES] for read, column in columns.items()},
                wanted,
                min(_STATES, count - start),
            )
        ]

    def _joint(self, given: Mapping[Read, Ids], wanted: Sequence[Atom], count: int) -> list[Joint]:
        model, net = self._model, self._net
        atoms, targets = model.atoms.of([atom for atom, _ in given]), model.atoms.of(wanted)
        diagrams, masks = Diagrams(model.program.limits), ColumnMasks()
        choice = diagrams.choice(np.full(count, 1 / count), NOWHERE)
        states = {lag: model.start.certain() for lag in model.rules.lags}
        for atom, ((_, lag), column) in zip(atoms.tolist(), given.items(), strict=True):
            states[lag][atom] = diagrams.node(choice, masks[column.tobytes()])
        which = diagrams.node(choice, {place: 1 << place for place in range(count)})

        logic = DiagramLogic(diagrams, model.constants)
        applies = net.applying(logic, list(states.values()))
        after = next_state(logic, model, net, net.resolve(logic, applies, states[0]), states[0])
        roots = np.append(after[targets], which)
        rows = [(dict(enumerate(roots.tolist())), float(count))]
        for places, values, shares, _ in FactoredDistribution(
            model, diagrams, History(after)
        ).tables(roots):
            options = [dict(zip(places.tolist(), row, strict=True)) for row in values.tolist()]
            pairs = list(zip(options, shares.tolist(), strict=True))
            rows = [(row | option, p * q) for row, p in rows for option, q in pairs]
        found: list[Joint] = [{} for _ in range(count)]
        for row, share in rows:
            *next_values, place = row.values()
            key = tuple(None if v == NO_VALUE else model.constants.values[v] for v in next_values)
            found[place][key] = tidy(share)
        return found


def _inputs(derivation: Derivation) -> dict[int, set[int]]:
    """The atoms that each defined one reads directly."""
    inputs = defaultdict(set)
    for gates in derivation.gates:
        heads = gates.heads[gates.labels[gates.bodies.instance]]
        for head, atom in zip(heads.tolist(), gates.bodies.tests.atom.tolist(), strict=True):
            inputs[head].add(atom)
    return inputs
