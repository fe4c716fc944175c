"""A program as a Markov decision process: packed states, their actions and their successors.

A batch of states runs through the circuit together. What a step then does depends only on the
instances that apply and on their targets' values, so its outcomes are memoised on those.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.hash_table import DynamicArray, HashTable
from ruledsl.arrays.keys import (
    Index,
    difference,
    distinct,
    expand_ranges,
    fingerprint,
    group,
    set_fingerprints,
    sort_order,
)
from ruledsl.arrays.ragged import Grouping, Ragged, joined
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.dynamics.actions import ActionSpace, spare_actions
from ruledsl.dynamics.draws import Draws
from ruledsl.dynamics.exact.factored import FactoredDistribution, joint_states
from ruledsl.dynamics.grounding import ActionGrounder, PossibleValues
from ruledsl.dynamics.joint_outcomes import joint_outcomes
from ruledsl.dynamics.packing import StatePacking
from ruledsl.dynamics.prediction import StateMarginals
from ruledsl.dynamics.rewards import Endings, RewardFunction
from ruledsl.dynamics.step import BitLogic, History, StepInstances
from ruledsl.match.constants import TRUE_ID
from ruledsl.match.instances import Matches
from ruledsl.syntax.tree import Literal

_BATCH_CELLS = 2**22
_MEMO_CELLS = 2**24


def state_row(state: Hashable) -> Ids:
    """The batch of one state, from the bytes of its row."""
    assert isinstance(state, bytes)
    return np.frombuffer(state, np.int64)[None]


class Successors(NamedTuple):
    # By choice, in the order of the states:
    source: Ids
    action: Ids
    # By outcome, in the order of the choices. Two outcomes may have the same state.
    choice: Ids
    probability: Floats
    states: Ids


class StateSpace:
    """Grounds the rules once, for all reachable states, and runs the one step on any of them.

    States are rows of `packing`, and actions are places in `actions`.
    """

    def __init__(self, grounder: ActionGrounder, also: Sequence[Literal] = ()) -> None:
        """The first states may also have the values in `also`."""
        self.grounder, self.model, self._also = grounder, grounder.model, also
        self.reachable = grounder.reachable(also)
        self.circuit = grounder.ground_all_actions(self.possible)
        self.action_space = ActionSpace(grounder, self.circuit)
        self.rewards = RewardFunction(grounder, self.possible)
        program, ruled = self.model.program, self.action_space.actions
        self.can_wait = bool(program.rewards or program.observable or self.model.rules.lags[-1])
        self.can_wait |= any(rule.action is None for rule in program.action_rules)
        """Whether an action that does not apply may still be worth taking."""

        numbers = joined([ruled, difference(self.rewards.actions, ruled)])
        if self.can_wait:
            numbers = joined([numbers, spare_actions(grounder, numbers, self.rewards.priced)])
        texts = list(map(self.model.symbols.actions.text, numbers.tolist()))
        order = sorted(range(len(texts)), key=lambda k: (k >= len(ruled), texts[k]))
        self.actions = tuple(texts[place] for place in order)
        """The actions that may apply in some state, sorted, and then some that never do."""
        self.action_numbers = numbers[order]
        self._action = Index([self.action_numbers + 1]).find([self.circuit.actions + 1])
        """Each instance's action, or -1 for `*`."""
        self._free = np.argsort(order)[self.action_space.free]

    @staticmethod
    def of(grounder: ActionGrounder, start: FactoredDistribution) -> tuple[StateSpace, Ids, Floats]:
        """The space that a distribution leads into, and its states with their probabilities."""
        model = grounder.model
        by_lag = [start.possible(lag) for lag in range(len(model.rules.lags))]
        atom, value = (joined(one[column] for one in by_lag) for column in (0, 1))
        (rows,) = (value != model.start.certain()[atom]).nonzero()
        also = map(model.symbols.literal, atom[rows].tolist(), value[rows].tolist())
        space = StateSpace(grounder, list(also))
        return space, *space.listed(start)

    def possible(self, lag: int) -> PossibleValues:
        return self.reachable

    @cached_property
    def packing(self) -> StatePacking:
        model, instances, start = self.model, self.circuit.instances, self.model.start
        atom, value = model.symbols.of(self._also)
        varying = joined([instances.atom, start.atom[start.choice >= 0], atom])
        items = instances.atom[instances.item]
        atom = joined([self.reachable.atom, instances.atom[instances.target], items])
        value = joined([self.reachable.value, instances.value, np.full_like(items, TRUE_ID)])
        rows = np.isin(atom, varying)
        atom = joined([atom[rows], varying])
        value = joined([value[rows], model.symbols.defaults[varying]])
        return StatePacking(model, atom, value, start.certain())

    @cached_property
    def batch(self) -> int:
        """How many states to work on together, so that their arrays stay small."""
        cells = len(self.model.atoms) * len(self.model.rules.lags) + len(self._action) // 4
        cells += (len(self.actions) + len(self.fitting.items)) if self.can_wait else 0
        return max(_BATCH_CELLS // (cells + 1), 1)

    def listed(self, distribution: FactoredDistribution) -> tuple[Ids, Floats]:
        """A distribution's states, with their probabilities."""
        history, limits = distribution.history, self.model.program.limits
        roots = np.concatenate(history.map(self.model.symbols.padded).all)
        tables = distribution.tables(roots)
        if (count := prod(len(table.values) for table in tables)) > limits.states:
            what = f"there are {count:,} states to list"
            raise limits.refusal("states", what, tables[-1].origin)
        rows, probabilities = joint_states(roots, tables)
        now, *past = np.split(rows.T, len(history.all))
        states = self.packing.pack(History(now, tuple(past)))
        assert states is not None
        return states, probabilities

    def describe(self, state: Ids) -> list[str]:
        """What holds in one state, as a trace lists it."""
        values = self.packing.unpack(state[None])[:, 0]
        certain = StateMarginals(np.arange(len(values)), values, np.ones(len(values)))
        return list(certain.propositions(self.model))

    def fallback(self, state: Ids) -> int:
        """The first action that applies in a batch of one state, or else the first of all."""
        logic = self.logic(state)
        holds = self.circuit.conditions.hold(logic, self.packing.lagged(state))
        applying = self.action_space.actions[self.action_space.applying(logic, holds)[:, 0]]
        return int(np.isin(self.action_numbers, applying).argmax())

    def logic(self, states: Ids) -> BitLogic:
        return BitLogic(len(states), self.model.constants)

    def ended(self, endings: Endings, states: Ids) -> tuple[Mask, Mask]:
        """By state, whether the goal holds, and whether the episode is over."""
        reached, over = np.zeros((2, len(states)), np.bool_)
        for start in range(0, len(states), self.batch):
            part = slice(start, start + self.batch)
            lagged = self.packing.lagged(states[part])
            reached[part], over[part] = endings.test(self.logic(states[part]), lagged)
        return reached, over

    def paid(self, states: Ids, successors: Successors, reached: Mask) -> Floats:
        """The reward of each outcome, given whether it has `reached` the goal."""
        paid = np.zeros(len(reached))
        size = max(min(self.batch, _BATCH_CELLS // (len(self.rewards.amounts) + 1)), 1)
        for start in range(0, len(paid) * bool(len(self.rewards.amounts)), size):
            part = slice(start, start + size)
            choice, now = successors.choice[part], successors.states[part, : self.packing.words]
            lagged = self.packing.lagged(np.hstack([now, states[successors.source[choice]]]))
            actions = self.action_numbers[successors.action[choice]]
            paid[part] = self.rewards.paid(self.logic(now), lagged, actions, reached[part])
        return paid

    def successors(self, states: Ids, choices: tuple[Ids, Ids] | None = None) -> Successors:
        """The outcomes of the `choices`, which pair places in `states` with actions.

        By default, a state's choices are the actions that apply or try an item, and then one of
        each kind that does not, if that may matter.
        """
        logic, lagged = self.logic(states), self.packing.lagged(states)
        instance, state = logic.where(self.circuit.conditions.hold(logic, lagged))
        named = self._action[instance] >= 0
        applying = state[named], self._action[instance[named]]
        source, action = self._choices(*applying, states) if choices is None else choices

        # Each applying instance takes part in the choices of its state that fit its action.
        pair, first = Index([source, action]).join(applying)
        shared, second = Index([source]).join([state[~named]])
        rows = joined([named.nonzero()[0][pair], (~named).nonzero()[0][shared]])
        choice = joined([first, second])
        fingerprints = self._fingerprints(states, instance, state)
        keys = set_fingerprints(choice, fingerprints[rows], len(source)).view(np.int64)

        if self._memo.changes.array.size > _MEMO_CELLS:
            del self._memo
        entries, fresh = self._memo.keys.add(keys[:, None])
        if len(fresh):
            world = np.full(len(source), -1)
            world[fresh] = np.arange(len(fresh))
            (unmemoised,) = (world[choice] >= 0).nonzero()
            try:
                self._memoise(
                    instance[rows[unmemoised]], world[choice[unmemoised]], lagged[0], source[fresh]
                )
            except BaseException:  # the new keys have no outcomes
                del self._memo
                raise
        starts = self._memo.starts.array
        choice, outcome = expand_ranges(starts[entries], starts[entries + 1] - starts[entries])
        before = states.take(source[choice], axis=0)
        now = before[:, : self.packing.words] ^ self._memo.changes.array.take(outcome, axis=0)
        probability = self._memo.probabilities.array[outcome]
        return Successors(source, action, choice, probability, self.packing.following(before, now))

    def _choices(self, state: Ids, action: Ids, states: Ids) -> tuple[Ids, Ids]:
        size, count = len(self.actions), len(states)
        free = np.arange(count)[:, None] * size + self._free
        state, action = np.divmod(
            distinct(joined([state * size + action, free.ravel()])), size or 1
        )
        if not self.can_wait:
            return state, action
        places = np.arange(size, dtype=np.int32)[None].repeat(count, axis=0)
        places[state, action] = size
        if self._action.min(initial=0) < 0:
            alike = self._paid_alike
            idle = np.sort(np.minimum.reduceat(places[:, alike.members], alike.starts, axis=1))
        else:  # nothing changes unless a rule applies, so only the best paid of the rest matters
            lagged = self.packing.lagged(np.hstack([states[:, : self.packing.words], states]))
            paid = self.rewards.of_each(self.logic(states), lagged, self.fitting).T
            best = np.where(places < size, paid, -np.inf).argmax(axis=1)
            idle = np.take_along_axis(places, best[:, None], axis=1)
        state = joined([state, (idle < size).nonzero()[0]])
        order = sort_order(state, count)
        return state[order], joined([action, idle[idle < size]])[order]

    @cached_property
    def fitting(self) -> Ragged:
        """For each action, the instances of rewards that it fits."""
        return self.rewards.fitting(self.action_numbers)

    @cached_property
    def _memo(self) -> _Memo:
        return _Memo(self.packing.words)

    @cached_property
    def _paid_alike(self) -> Grouping:
        """The actions, grouped by what they would be paid in a state where they do not apply."""
        rewards, fitting = self.rewards, self.fitting
        instances = np.where(rewards.unconditional, -1, np.arange(len(rewards.amounts)))
        fingerprints = fingerprint(instances, rewards.amounts.view(np.int64))[fitting.items]
        totals = set_fingerprints(fitting.owners, fingerprints, len(self.actions))
        return Grouping(np.unique(totals, return_inverse=True)[1], len(self.actions))

    @cached_property
    def _targets(self) -> tuple[Ragged, Ids]:
        """For each instance, the words that hold its targets; and their masks in each."""
        instances, packing = self.circuit.instances, self.packing
        owner = joined([instances.instance, instances.trial, instances.trial])
        target = joined([instances.target, instances.watched, instances.item])
        field = packing.fields(instances.atom[target])
        first, labels = group([owner, packing.word[field]])
        masks = np.zeros(len(first), np.int64)
        np.bitwise_or.at(masks, labels, (packing.mask << packing.shift)[field])
        return Ragged.of(owner[first], len(self._action), packing.word[field[first]]), masks

    def _fingerprints(self, states: Ids, instance: Ids, state: Ids) -> Ids:
        """A fingerprint of each instance together with its targets' values in its state."""
        words, masks = self._targets
        row, place = expand_ranges(words.starts[instance], words.sizes[instance])
        values = states[state[row], words.items[place]] & masks[place]
        return set_fingerprints(row, fingerprint(place, values), len(instance))

    def _memoise(self, instance: Ids, world: Ids, values: Ids, columns: Ids) -> None:
        """Memoises a step for each world, in which these instances apply to a column of values."""
        model, every, memo = self.model, self.circuit.instances.matches, self._memo
        matches = Matches(every.rule[instance], world, every.bindings[instance])
        step = StepInstances(matches, model.rules, model.symbols)
        present = values[step.atom, columns[step.world]]
        draws = Draws.of(step, np.ones(len(matches), np.bool_), present, model.symbols)
        outcomes = joint_outcomes(draws, len(columns), model)
        word, new = self.packing.placed(step.atom[outcomes.target], outcomes.value)
        old = self.packing.placed(step.atom, present)[1][outcomes.target]
        changes = np.zeros((len(outcomes.world), self.packing.words), np.int64)
        np.bitwise_or.at(changes, (outcomes.outcome, word), old ^ new)
        memo.starts.extend(len(memo.changes) + np.bincount(outcomes.world).cumsum())
        memo.changes.extend(changes)
        memo.probabilities.extend(outcomes.probability)


class _Memo:
    """For each key, a run of outcomes: the bits that each flips, and its probability."""

    def __init__(self, words: int) -> None:
        self.keys, self.starts = HashTable(1), DynamicArray(np.int64)
        self.starts.extend([0])
        self.changes, self.probabilities = DynamicArray(np.int64, words), DynamicArray(float)
