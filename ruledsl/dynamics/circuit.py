"""Ground instances, with the conditions on fluent names still to be tested."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import floor

import numpy as np
from attrs import frozen

from ruledsl.arrays.keys import Index
from ruledsl.arrays.ragged import Grouping, joined
from ruledsl.arrays.types import Ids
from ruledsl.dynamics.rules import Matches
from ruledsl.dynamics.step import Bodies, GroundEffects, LiteralTests, Logic, Resolution, States
from ruledsl.dynamics.symbols import Symbols


@frozen(eq=False)
class Gates:
    """The ground lines of definitions that may read each other."""

    kind: str
    recursive: bool
    bodies: Bodies
    heads: Ids
    labels: Ids
    """Each body's place among the heads."""
    groups: Grouping
    """The bodies of each head."""
    named: Ids
    """For `the`, the object of each body."""

    def values(self, logic: Logic, state: Ids, cap: int) -> Ids:
        truths = self.bodies.hold(logic, [state])
        if self.kind == "count":
            return logic.count(truths, self.groups, cap)
        if self.kind == "the":
            return logic.only(truths, self.groups, self.named)
        return logic.value(logic.some(truths, self.groups))


@frozen(eq=False)
class Derivation:
    """The defined atoms of one state: those that are the same throughout, then the others."""

    atoms: Ids
    values: Ids
    gates: Sequence[Gates]

    def extend(self, logic: Logic, state: Ids, cap: int) -> Ids:
        if not self.gates and not len(self.atoms):
            return state
        state = state.copy()
        state[self.atoms] = logic.fixed(self.values)
        for gates in self.gates:
            while not np.array_equal(found := gates.values(logic, state, cap), state[gates.heads]):
                state[gates.heads] = found
                if not gates.recursive:
                    break
        return state


class ConditionCircuit:
    """Instances of some conjunctions, in any state that the grounding allowed for."""

    def __init__(
        self,
        matches: Matches,
        bodies: Bodies,
        derivations: Sequence[Derivation],
        symbols: Symbols,
    ) -> None:
        self.matches, self.bodies, self.derivations = matches, bodies, derivations
        self.symbols = symbols

    def derive(self, logic: Logic, states: States) -> States:
        return [
            derivation.extend(logic, self.symbols.padded(state), self._cap)
            for derivation, state in zip(self.derivations, states, strict=True)
        ]

    def hold(self, logic: Logic, states: States) -> Ids:
        return self.bodies.hold(logic, self.derive(logic, states))

    def links(self) -> Iterator[tuple[Ids, Ids, Ids]]:
        """For each family of conjunctions: which of them reads which atom, at which lag."""
        yield self.bodies.instance, self.bodies.tests.atom, self.bodies.tests.lag
        for lag, derivation in enumerate(self.derivations):
            for gates in derivation.gates:
                atoms = joined([gates.bodies.tests.atom, gates.heads[gates.labels]])
                bodies = joined([gates.bodies.instance, np.arange(len(gates.labels))])
                yield bodies, atoms, np.full_like(atoms, lag)

    @cached_property
    def _cap(self) -> int:
        """A count above every number that one is compared with."""
        gates = [gates for derivation in self.derivations for gates in derivation.gates]
        counted = [each.heads for each in gates if each.kind == "count"]
        if not counted:
            return 0
        tests = [self.bodies.tests, *(each.bodies.tests for each in gates)]
        bounds = np.unique(joined(t.bound[np.isin(t.atom, joined(counted))] for t in tests))
        values = (self.symbols.constants.values[bound] for bound in bounds.tolist())
        return max([0, *(floor(value) for value in values if not isinstance(value, str))]) + 1


@frozen(eq=False)
class DeicticAction:
    """The ground actions that one with deictic names may be, and when it is each."""

    ground: ConditionCircuit
    actions: Ids


class StepCircuit:
    """The instances of the action rules and items."""

    def __init__(
        self,
        ground: ConditionCircuit,
        instances: GroundEffects,
        actions: Ids,
        naming: DeicticAction | None,
    ) -> None:
        self.ground, self.instances, self.naming = ground, instances, naming
        self.actions = actions
        """Each instance's action."""
        self._differences = LiteralTests.differences(
            instances.atom[instances.target], instances.value
        )

    @property
    def size(self) -> int:
        """Its instances and their literals, those of definitions included."""
        return len(self.actions) + sum(len(atoms) for _, atoms, _ in self.links())

    def links(self) -> Iterator[tuple[Ids, Ids, Ids]]:
        """As for any conjunctions, but an instance reads the variables of its effects too."""
        (instance, atom, lag), *others = self.ground.links()
        own = self.instances
        yield (
            joined([instance, own.instance]),
            joined([atom, own.atom[own.target]]),
            joined([lag, np.zeros_like(own.target)]),
        )
        yield from others
        yield from self.naming.ground.links() if self.naming else ()

    def applying(self, logic: Logic, states: States) -> Ids:
        """Which instances apply, where the net is that of one action."""
        holds = self.ground.hold(logic, states)
        if self.naming is None:
            return holds
        meant = np.concatenate([self.naming.ground.hold(logic, states), logic.always(1)])
        rows = Index([self.naming.actions + 1]).find([self.actions + 1])  # `*` finds the last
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
            own = slice(row, row + 1)
            after[item] = logic.choose(tried[own], results[own], after[item : item + 1])[0]
