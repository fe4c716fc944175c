"""Ground rules as a Boolean circuit, whose inputs are the fluent atoms of a state.

Grounding has settled the static conditions. The circuit tests the rest, in any `Logic`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import floor

import numpy as np
from attrs import frozen

from ruledsl.arrays.keys import Index, distinct
from ruledsl.arrays.ragged import Grouping, joined
from ruledsl.arrays.types import Ids
from ruledsl.dynamics.aggregates import Partials
from ruledsl.dynamics.step import Bodies, LiteralTests, Logic, Resolution, States, StepInstances
from ruledsl.dynamics.symbols import Symbols
from ruledsl.match.instances import Matches
from ruledsl.syntax.tree import AGGREGATES


@frozen(eq=False, repr=False)
class Gates:
    """One stratum of ground definitions: a gate for each defined atom, over its bodies."""

    kind: str
    recursive: bool
    bodies: Bodies
    heads: Ids
    labels: Ids
    """Each body's place among the heads."""
    groups: Grouping
    """The bodies of each head."""
    named: Ids
    """The value that each body gives: an object for `the`, or that of the expression."""
    partials: Partials

    def values(self, logic: Logic, state: Ids, cap: int) -> Ids:
        truths = self.bodies.hold(logic, [state])
        if self.kind == "count":
            return logic.count(truths, self.groups, cap)
        if self.kind in AGGREGATES:
            return logic.aggregate(truths, self.groups, self.named, self.partials)
        if self.kind != "exists":
            return logic.only(truths, self.groups, self.named)
        return logic.value(logic.some(truths, self.groups))


@frozen(eq=False, repr=False)
class Derivation:
    """Computes a state's defined atoms. `atoms` have constant `values`, and gates give the rest."""

    atoms: Ids
    values: Ids
    gates: Sequence[Gates]

    def extend(self, logic: Logic, state: Ids, cap: int) -> Ids:
        """The state with its defined atoms. A recursive stratum runs to its least fixed point."""
        if not self.gates and not len(self.atoms):
            return state
        state = state.copy()
        state[self.atoms] = logic.fixed(self.values)
        for gates in self.gates:
            while not np.array_equal(values := gates.values(logic, state, cap), state[gates.heads]):
                state[gates.heads] = values
                if not gates.recursive:
                    break
        return state


class ConditionCircuit:
    """The ground instances of some conjunctions, with the definitions that they read."""

    def __init__(
        self,
        matches: Matches,
        bodies: Bodies,
        derivations: Sequence[Derivation],
        symbols: Symbols,
    ) -> None:
        self.matches, self.bodies, self.derivations = matches, bodies, derivations
        self.symbols = symbols

    @property
    def size(self) -> int:
        """The number of instances and literals, those of definitions included."""
        return len(self.matches) + sum(len(atoms) for _, atoms, _ in self.links())

    def derive(self, logic: Logic, states: States) -> States:
        return [
            derivation.extend(logic, self.symbols.padded(state), self._cap)
            for derivation, state in zip(self.derivations, states, strict=True)
        ]

    def hold(self, logic: Logic, states: States) -> Ids:
        return self.bodies.hold(logic, self.derive(logic, states))

    def links(self) -> Iterator[tuple[Ids, Ids, Ids]]:
        """For the bodies, then each stratum: which conjunction reads which atom, at which lag."""
        yield self.bodies.instance, self.bodies.tests.atom, self.bodies.tests.lag
        for lag, derivation in enumerate(self.derivations):
            for gates in derivation.gates:
                atoms = joined([gates.bodies.tests.atom, gates.heads[gates.labels]])
                bodies = joined([gates.bodies.instance, np.arange(len(gates.labels))])
                yield bodies, atoms, np.full_like(atoms, lag)

    @cached_property
    def _cap(self) -> int:
        """A count above every number that a count is compared with. Counting may stop there."""
        gates = [gates for derivation in self.derivations for gates in derivation.gates]
        counted = [each.heads for each in gates if each.kind == "count"]
        if not counted:
            return 0
        tests = [self.bodies.tests, *(each.bodies.tests for each in gates)]
        bounds = distinct(joined(t.bound[np.isin(t.atom, joined(counted))] for t in tests))
        values = (self.symbols.constants.values[bound] for bound in bounds.tolist())
        return max([0, *(floor(value) for value in values if not isinstance(value, str))]) + 1


@frozen(eq=False, repr=False)
class DeicticAction:
    """The ground actions that one with deictic names may mean, and the condition for each."""

    conditions: ConditionCircuit
    actions: Ids


class StepCircuit:
    """The ground instances of action rules and items, with their conditions and effects."""

    def __init__(
        self,
        conditions: ConditionCircuit,
        instances: StepInstances,
        actions: Ids,
        deictic_action: DeicticAction | None,
    ) -> None:
        self.conditions, self.instances, self.deictic_action = conditions, instances, deictic_action
        self.actions = actions
        """Each instance's action."""
        self._differences = LiteralTests.differences(
            instances.atom[instances.target], instances.value
        )

    @property
    def size(self) -> int:
        """The number of instances and literals, those of definitions included."""
        return len(self.actions) + sum(len(atoms) for _, atoms, _ in self.links())

    def links(self) -> Iterator[tuple[Ids, Ids, Ids]]:
        """Like `ConditionCircuit.links`, but an instance also reads its effects' variables."""
        (instance, atom, lag), *others = self.conditions.links()
        instances = self.instances
        yield (
            joined([instance, instances.instance]),
            joined([atom, instances.atom[instances.target]]),
            joined([lag, np.zeros_like(instances.target)]),
        )
        yield from others
        yield from self.deictic_action.conditions.links() if self.deictic_action else ()

    def applying(self, logic: Logic, states: States) -> Ids:
        """Which instances apply, if this is the circuit of a single action."""
        holds = self.conditions.hold(logic, states)
        if self.deictic_action is None:
            return holds
        meant = np.concatenate(
            [self.deictic_action.conditions.hold(logic, states), logic.always(1)]
        )
        rows = Index([self.deictic_action.actions + 1]).find(
            [self.actions + 1]
        )  # `*` finds the last
        return logic.both(holds, meant[rows])

    def resolve(self, logic: Logic, applies: Ids, state: Ids) -> Resolution:
        return self.instances.resolve(logic, applies, self._differences.truths(logic, [state]))

    def settle_items(self, logic: Logic, applies: Ids, before: Ids, after: Ids) -> None:
        """Sets each tried item in `after` to whether its effect came about."""
        instances = self.instances
        if not len(instances.trial):
            return
        watched, items = instances.atom[instances.watched], instances.atom[instances.item]
        due = logic.test(before[watched], "!=", instances.wanted)
        tried = logic.both(applies[instances.trial], due)
        results = logic.value(logic.test(after[watched], "=", instances.wanted))
        for row, item in enumerate(items.tolist()):  # with a deictic name, an item has several
            one = slice(row, row + 1)
            after[item] = logic.choose(tried[one], results[one], after[item : item + 1])[0]
