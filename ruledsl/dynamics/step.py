"""The meaning of one step, up to its random draws: which instances apply, and which are overridden.

It is written once, over a `Logic`: a Boolean algebra on arrays, in which one row stands for a
batch of worlds (as bits) or for a whole distribution (as a decision diagram).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ruledsl.arrays import bitsets
from ruledsl.arrays.keys import distinct_rows, group
from ruledsl.arrays.ragged import Grouping
from ruledsl.arrays.types import Ids, Mask
from ruledsl.dynamics.aggregates import NOTHING, Partials
from ruledsl.dynamics.rules import OPS, ActionRules, Templates
from ruledsl.dynamics.symbols import NO_VALUE, Symbols
from ruledsl.match.constants import FALSE_ID, TRUE_ID, Constants
from ruledsl.match.instances import Matches


class History(NamedTuple):
    """A state, and as many earlier ones as the rules' lags can read."""

    now: Ids
    past: tuple[Ids, ...] = ()
    """The latest first. Before the first step, the past equals the first state."""

    @property
    def all(self) -> tuple[Ids, ...]:
        return self.now, *self.past

    def ago(self, lag: int) -> Ids:
        return self.past[min(lag, len(self.past)) - 1] if lag and self.past else self.now

    def then(self, state: Ids, depth: int) -> History:
        return History(state, self.all[:depth])

    def map(self, function: Callable[[Ids], Ids]) -> History:
        return History(function(self.now), tuple(map(function, self.past)))


class Logic(Protocol):
    """Operations on arrays of truths and values. See `BitLogic` and `exact.logic.DiagramLogic`."""

    def always(self, count: int) -> Ids: ...

    def both(self, left: Ids, right: Ids) -> Ids: ...

    def negate(self, truths: Ids) -> Ids: ...

    def some(self, truths: Ids, groups: Grouping) -> Ids: ...

    def every(self, truths: Ids, groups: Grouping) -> Ids: ...

    def test(self, values: Ids, op: str, bounds: Ids) -> Ids: ...

    def fixed(self, values: Ids) -> Ids:
        """Constants, as rows of values."""

    def value(self, truths: Ids) -> Ids:
        """Truths, as the values of yes/no variables."""

    def count(self, truths: Ids, groups: Grouping, cap: int) -> Ids:
        """How many of each group hold, as values. Counts past `cap` may be given as `cap`."""

    def only(self, truths: Ids, groups: Grouping, values: Ids) -> Ids:
        """The value of each group's one member that holds, if there is just one."""

    def aggregate(self, truths: Ids, groups: Grouping, values: Ids, partials: Partials) -> Ids:
        """The sum, min, max or mean of the values of each group's members that hold."""

    def choose(self, truths: Ids, then: Ids, otherwise: Ids) -> Ids: ...


class BitLogic:
    """Bit-parallel evaluation: a value has a column for each world, and a truth has a bit."""

    def __init__(self, worlds: int, constants: Constants) -> None:
        self.worlds, self.constants = worlds, constants
        self._packed = worlds > 2
        self._all = self.pack(np.ones((1, worlds), np.bool_))

    def pack(self, mask: Mask) -> Ids:
        return bitsets.pack(mask) if self._packed else mask

    def unpack(self, truths: Ids) -> Mask:
        return bitsets.unpack(truths, self.worlds) if self._packed else truths

    def where(self, truths: Ids) -> tuple[Ids, Ids]:
        """The row and the world of each true bit, in the order of the rows."""
        return np.divmod(self.unpack(truths).ravel().nonzero()[0], self.worlds)

    def at(self, truths: Ids, rows: Ids, worlds: Ids) -> Mask:
        if not self._packed:
            return truths[rows, worlds]
        holds: Mask = truths.view(np.uint8)[rows, worlds >> 3] & (1 << (worlds & 7)) != 0
        return holds

    def always(self, count: int) -> Ids:
        return self._all.repeat(count, axis=0)

    def both(self, left: Ids, right: Ids) -> Ids:
        return left & right

    def negate(self, truths: Ids) -> Ids:
        return ~truths

    def some(self, truths: Ids, groups: Grouping) -> Ids:
        nothing = np.zeros((groups.count, truths.shape[1]), truths.dtype)
        return _fold(np.bitwise_or, truths, groups, nothing)

    def every(self, truths: Ids, groups: Grouping) -> Ids:
        return _fold(np.bitwise_and, truths, groups, self.always(groups.count))

    def test(self, values: Ids, op: str, bounds: Ids) -> Ids:
        return self.pack(self.constants.test(values, op, bounds[:, None]))

    def fixed(self, values: Ids) -> Ids:
        return values[:, None].repeat(self.worlds, axis=1)

    def value(self, truths: Ids) -> Ids:
        return np.where(self.unpack(truths), np.int32(TRUE_ID), np.int32(FALSE_ID))

    def count(self, truths: Ids, groups: Grouping, cap: int) -> Ids:
        counts = self._sum(self.unpack(truths), groups)
        return self.constants.ids(range(counts.max(initial=0) + 1))[counts]

    def only(self, truths: Ids, groups: Grouping, values: Ids) -> Ids:
        holds = self.unpack(truths)
        alone = self._sum(holds, groups) == 1
        return np.where(alone, self._sum(holds * values[:, None], groups), NO_VALUE)

    def aggregate(self, truths: Ids, groups: Grouping, values: Ids, partials: Partials) -> Ids:
        holds = self.unpack(truths)
        aggregates = np.full((groups.count, self.worlds), partials.value(NOTHING), np.int32)
        for label, members in groups:
            cases = holds[members].T
            first, labels = distinct_rows(cases)
            results = [partials.of_all(values[members[case]].tolist()) for case in cases[first]]
            aggregates[label] = np.take(results, labels)
        return aggregates

    def choose(self, truths: Ids, then: Ids, otherwise: Ids) -> Ids:
        return np.where(self.unpack(truths), then, otherwise)

    def _sum(self, rows: Ids, groups: Grouping) -> Ids:
        return _fold(np.add, rows, groups, np.zeros((groups.count, self.worlds), np.int32))


def _fold(operation: np.ufunc, rows: Ids, groups: Grouping, result: Ids) -> Ids:
    if len(groups.members):
        members = rows.take(groups.members, axis=0)
        result[groups.filled] = operation.reduceat(members, groups.starts, dtype=result.dtype)
    return result


States = Sequence[Ids]
"""For each lag, a row of values for each atom."""


class LiteralTests:
    """Ground literals to test on states. Equal ones are tested once."""

    def __init__(self, lag: Ids, op: Ids, atom: Ids, bound: Ids) -> None:
        first, self.distinct = group([lag, op, atom, bound])
        self.lag, self.atom, self.bound = lag, atom, bound
        self._runs = [
            (int(lag[rows[0]]), OPS[op[rows[0]]], atom[rows], bound[rows])
            for _, rows in Grouping(lag[first] * len(OPS) + op[first], 0, first)
        ]

    @staticmethod
    def differences(atom: Ids, value: Ids) -> LiteralTests:
        """The tests `atom != value` on the present state."""
        return LiteralTests(np.zeros_like(atom), np.full_like(atom, OPS.index("!=")), atom, value)

    def distinct_truths(self, logic: Logic, states: States) -> Ids:
        truths = [
            logic.test(states[lag].take(atoms, axis=0), op, bounds)
            for lag, op, atoms, bounds in self._runs
        ]
        return truths[0] if len(truths) == 1 else np.concatenate([logic.always(0), *truths])

    def truths(self, logic: Logic, states: States) -> Ids:
        return self.distinct_truths(logic, states).take(self.distinct, axis=0)


class Bodies:
    """The ground conditions of some instances, as a conjunction for each."""

    def __init__(self, conditions: Templates, matches: Matches) -> None:
        self.instance, row, atom, value = conditions.bind(matches)
        self.tests = LiteralTests(conditions.lags[row], conditions.ops[row], atom, value)
        self._groups = Grouping(self.instance, len(matches), self.tests.distinct)

    def hold(self, logic: Logic, states: States) -> Ids:
        return logic.every(self.tests.distinct_truths(logic, states), self._groups)


class Resolution(NamedTuple):
    """Truths that say what takes part in a step's draws."""

    applies: Ids
    """By instance."""
    remains: Ids
    """By instance: it applies, and is not set aside."""
    live: Ids
    """By effect: its instance remains, it would be a change, and it is no certain effect of `*`
    on a variable that a remaining certain instance of the named action claims."""
    reserved: Ids
    """By target: a remaining certain instance claims it, so uncertain ones do not count."""


class StepInstances:
    """Rule instances with their ground effects. A *target* is one variable in one world."""

    def __init__(self, matches: Matches, rules: ActionRules, symbols: Symbols) -> None:
        self.matches = matches
        effects, trials = rules.effects.bind(matches), rules.trials.bind(matches)
        slot = rules.slots[effects.row]
        yes_no = symbols.defaults[effects.atom] == FALSE_ID
        rows = _distinct_changes(effects.instance, slot, effects.atom, effects.value, yes_no)

        # By effect, in the order of the instances:
        self.instance = effects.instance[rows]
        self.slot = slot[rows]
        self.value = effects.value[rows]
        self.certain = rules.certain[matches.rule[self.instance]]
        atom = effects.atom[rows]

        # By target:
        worlds = matches.world[np.concatenate([self.instance, trials.instance])]
        atoms = np.concatenate([atom, trials.atom])
        first, targets = group([worlds, atoms])
        self.world, self.atom = worlds[first], atoms[first]
        self.target, tried = targets[: len(rows)], targets[len(rows) :]

        # By instance of an item: the item is true if the watched target gets the wanted value.
        self.trial, self.wanted = trials.instance[::2], trials.value[::2]
        self.watched, self.item = tried[::2], tried[1::2]

        self.specific, self.general = rules.overriding.pairs(matches, self.instance, atom)
        self._overridden = Grouping(self.instance[self.general], len(matches))
        uncertain = np.bincount(self.target[~self.certain], minlength=len(self.atom)) > 0
        reserving = self.certain & uncertain[self.target]
        self._reservers = Grouping(self.target[reserving], len(self.atom), self.instance[reserving])
        self._certain = self.certain.nonzero()[0]
        for_any = rules.for_any[matches.rule[self.instance]]
        naming = self.certain & ~for_any
        named = np.bincount(self.target[naming], minlength=len(self.atom)) > 0
        self._yielding = (self.certain & for_any & named[self.target]).nonzero()[0]
        """The certain effects of `*` on a variable that a certain rule for the action may claim."""
        naming &= (
            np.isin(self.target, self.target[self._yielding]) if len(self._yielding) else False
        )
        self._namers = Grouping(self.target[naming], len(self.atom), self.instance[naming])
        self.counts = np.bincount(self.instance, minlength=len(matches))
        self.starts = self.counts.cumsum() - self.counts
        """Where each instance's effects begin."""
        self.multi_valued = not yes_no.all()
        """Whether changes to one variable may conflict, as those to a yes/no one cannot."""

    @property
    def contested(self) -> bool:
        """Whether certain and uncertain instances name one variable."""
        return len(self._reservers.members) > 0

    def resolve(self, logic: Logic, applies: Ids, differs: Ids) -> Resolution:
        """Sets aside each instance that is overridden on a variable that both instances claim.

        `applies` is by instance. `differs` is by effect: its variable has another value at present.
        """
        named = applies.take(self.instance, axis=0)
        live = logic.both(named, differs)
        remains = applies
        if len(self.specific):
            claims = live.copy()
            claims[self._certain] = named[self._certain]
            clashes = logic.both(claims[self.specific], claims[self.general])
            spared = logic.negate(logic.some(clashes, self._overridden))
            remains, live = logic.both(applies, spared), logic.both(live, spared[self.instance])
        if len(rows := self._yielding):
            unclaimed = logic.negate(logic.some(remains, self._namers)[self.target[rows]])
            live[rows] = logic.both(live[rows], unclaimed)
        return Resolution(applies, remains, live, logic.some(remains, self._reservers))


def _distinct_changes(instance: Ids, slot: Ids, atom: Ids, value: Ids, yes_no: Ids) -> Ids:
    """The effects to keep, so that an outcome has each change once, and true beats false."""
    first, labels = group([instance, slot, atom, np.where(yes_no, 0, value)])
    true = (value == TRUE_ID).nonzero()[0]
    first[labels[true]] = true
    return first
