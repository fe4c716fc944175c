"""The delete relaxation: the heuristics h-max and h-FF, dead ends, and irrelevant atoms.

In the relaxation an atom keeps every value that it ever had, and every outcome of an instance
happens. Its *propositions* are values of atoms, tests that several values pass, and defined atoms.
Its *operators* are the conjunctions of the step's circuit. A condition that it cannot follow, such
as a lag or a count, is taken to hold.

An atom that no reachable operator reads can never matter again. It is reset, which merges states.
"""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np

from ruledsl.arrays.graphs import adjacency
from ruledsl.arrays.keys import Index, fingerprint, group, set_fingerprints
from ruledsl.arrays.ragged import joined, sums
from ruledsl.arrays.tiered import TieredRunner
from ruledsl.arrays.types import Floats, Ids
from ruledsl.dynamics.circuit import ConditionCircuit
from ruledsl.dynamics.rewards import Endings
from ruledsl.dynamics.state_space import StateSpace
from ruledsl.dynamics.step import BitLogic, Bodies, States
from ruledsl.match.constants import FALSE_ID, TRUE_ID
from ruledsl.plan.mdp import Objective

_ALWAYS, _NEVER, _TARGET, _VALUES = range(4)
"""The first propositions. Those of the atoms' values follow, and then one for each atom."""
_BUCKETS = 128  # of the priority queue; every cost is less
_UNREACHED = 2**31 - 1


class _Operators:
    """Collects the relaxed operators, as pairs of an operator and a proposition or a field."""

    def __init__(self, space: StateSpace) -> None:
        self._space, self._packing = space, space.packing
        self._defined = _VALUES + len(space.packing.values.items)
        self.count, self.propositions = 0, self._defined + len(space.model.atoms)
        self.needs: list[tuple[Ids, Ids]] = []
        self.adds: list[tuple[Ids, Ids]] = []
        self.reads: list[tuple[Ids, Ids]] = []

    def of_circuit(self, circuit: ConditionCircuit) -> Ids:
        """Adds a circuit's definitions and instances, and gives the instances' operators."""
        packing, symbols = self._packing, self._space.model.symbols
        # World k has each atom's k-th value, so one run of a test shows all the values that pass.
        values = packing.values
        codes = np.arange(values.sizes.max(initial=1))
        state = packing.unpack(np.zeros((len(codes), packing.width), np.int64))
        last = values.sizes[:, None] - 1
        state[packing.atoms] = values.items[values.starts[:-1, None] + np.minimum(codes, last)]
        logic = BitLogic(len(codes), symbols.constants)
        states = circuit.derive(logic, [state] * len(circuit.derivations))

        stands_for = np.full(len(state), -1)
        for gates in circuit.derivations[0].gates:
            plain = gates.kind == "exists"
            states[0][gates.heads] = FALSE_ID
            stands_for[gates.heads] = self._defined + gates.heads if plain else _ALWAYS
        for gates in circuit.derivations[0].gates:
            bodies = self._of_bodies(gates.bodies, len(gates.labels), logic, states, stands_for)
            self.adds.append((bodies, self._defined + gates.heads[gates.labels]))
        operators = self._of_bodies(circuit.bodies, len(circuit.matches), logic, states, stands_for)
        for _, atom, lag in circuit.links():
            self.reads.append((np.full(np.count_nonzero(lag), -1), atom[lag > 0]))
        return operators

    def _of_bodies(
        self, bodies: Bodies, count: int, logic: BitLogic, states: States, stands_for: Ids
    ) -> Ids:
        operators, tests, values = self._new(count), bodies.tests, self._packing.values
        first, test = group([tests.distinct])
        atom, passes = tests.atom[first], logic.unpack(tests.truths(logic, states)[first])
        field, lagged = self._packing.fields(atom), tests.lag[first] > 0
        needed = np.where(stands_for[atom] >= 0, stands_for[atom], _NEVER)
        needed[lagged | (passes[:, 0] & (field < 0))] = _ALWAYS

        (varying,) = ((field >= 0) & ~lagged).nonzero()
        real = np.arange(logic.worlds) < values.sizes[field[varying], None]
        row, code = (passes[varying] & real).nonzero()
        passing = _VALUES + values.starts[field[varying[row]]] + code
        alone = np.bincount(row)[row] == 1
        needed[varying[row]] = np.where(alone, passing, self.propositions + row)
        either = self._new(len(row[~alone]))
        self.needs += (either, passing[~alone]), (operators[bodies.instance], needed[test])
        self.adds.append((either, self.propositions + row[~alone]))
        self.propositions += len(varying) * bool(len(either))
        self.reads.append((operators[bodies.instance], tests.atom))
        return operators

    def of_step(self) -> Ids:
        """Adds the instances of the action rules and items, and gives their operators."""
        circuit, rules = self._space.circuit, self._space.model.rules
        operators, step = self.of_circuit(circuit.conditions), circuit.instances
        drawn = rules.probabilities[step.slot] > 0
        changes = [(step.instance[drawn], step.target[drawn], step.value[drawn])]
        changes += (
            (step.trial, step.item, np.full_like(step.item, v)) for v in (TRUE_ID, FALSE_ID)
        )
        for instance, target, value in changes:
            pairs = self._packing.pairs(step.atom[target], value)
            self.adds.append((operators[instance], _VALUES + pairs))
        # Overriding and items depend on the present values of some targets.
        self.reads.append(
            (operators[step.instance[step.general]], step.atom[step.target[step.general]])
        )
        self.reads.append((operators[step.trial], step.atom[step.watched]))
        return operators

    def _new(self, count: int) -> Ids:
        self.count += count
        return np.arange(self.count - count, self.count)


def _tries(space: StateSpace) -> Ids:
    """By instance, a lower bound on the expected tries of its action until something changes."""
    rules, step, actions = space.model.rules, space.circuit.instances, space.circuit.actions
    if space.packing.width > space.packing.words or actions.min(initial=0) < 0 or len(step.trial):
        return np.ones(len(actions), np.int32)
    slots, _ = group([step.instance, step.slot])
    chances = sums(step.instance[slots], rules.probabilities[step.slot[slots]], len(actions))
    tries: Floats = 1 / sums(actions, chances)[actions].clip(1 / (_BUCKETS - 1), 1)
    return (tries + 1e-9).astype(np.int32)


class Relaxation:
    """Estimates the steps to the goal; or with rewards, to the end of the episode."""

    def __init__(
        self, space: StateSpace, endings: Endings, objective: Objective, run: TieredRunner
    ) -> None:
        self._run, packing, operators = run, space.packing, _Operators(space)
        instances, ends = operators.of_step(), operators.of_circuit(endings.circuit)
        ends = ends if objective.rewarded else ends[endings.of_goal]
        operators.adds.append((ends, np.full_like(ends, _TARGET)))
        operators.of_circuit(space.rewards.circuit)
        count, size = operators.count, operators.propositions
        costs = np.zeros(count, np.int32)
        unhurried = objective.horizon is None and objective.discount == 1
        costs[instances] = _tries(space) if unhurried else 1

        user, needed = map(joined, zip(*operators.needs, strict=True))
        user, needed = user[needed != _ALWAYS], needed[needed != _ALWAYS]
        (unconditional,) = (np.bincount(user, minlength=count) == 0).nonzero()
        user, needed = joined([user, unconditional]), joined([needed, 0 * unconditional])
        # Operators with the same conditions and cost become one.
        shapes = set_fingerprints(user, fingerprint(needed, costs[user]), count)
        _, first, merged = np.unique(shapes, return_index=True, return_inverse=True)
        first, merged = np.sort(first), first.argsort().argsort()[merged]
        user, costs, count = merged[user], costs[first], len(first)
        needs, users = adjacency(user, needed, count), adjacency(needed, user, size)
        used = users.sizes > 0
        used[_TARGET] = True
        adder, added = map(joined, zip(*operators.adds, strict=True))
        adds = adjacency(merged[adder[used[added]]], added[used[added]], count)

        reader, atom = map(joined, zip(*operators.reads, strict=True))
        field, values = packing.fields(atom), packing.values
        lagged = np.isin(np.arange(len(values)), field[reader < 0])
        (rows,) = ((field >= 0) & (reader >= 0)).nonzero()
        readers = adjacency(field[rows], merged[reader[rows]], len(values))
        # An atom is reset to its least tested value, and only if that enables nothing new.
        tested = users.sizes[_VALUES : _VALUES + len(values.items)]
        rest = Index([values.owners, tested]).order[values.starts[:-1]]
        enabling = np.where(lagged, _NEVER, np.where(tested[rest] > 0, _VALUES + rest, _ALWAYS))

        def table(*columns: Ids) -> tuple[Ids, ...]:
            # numba indexes faster by numbers that cannot be negative.
            return tuple(column.astype(np.uint32) for column in columns)

        lists = (part for each in (needs, users, adds) for part in (each.starts, each.items))
        self._operators = table(*lists, needs.sizes, costs)
        layout = packing.word, packing.shift, packing.mask, _VALUES + values.starts
        resets = rest - values.starts[:-1], enabling, readers.starts, readers.items
        self._fields = table(*layout, *resets)
        entries = len(adds.items) + len(values) + 1
        lengths = size, size, count, _BUCKETS, entries, entries, len(needs.items) + 1
        self._scratch = tuple(np.zeros(length, np.int32) for length in lengths)
        self.steps = len(needs.items) + len(adds.items) + len(values) + _BUCKETS
        """About the work of one estimate."""

    def estimate(self, states: Ids) -> Floats:
        """A row of h-max and h-FF for each state. It resets their irrelevant atoms, in place."""
        estimates = np.empty((len(states), 2))
        arguments = self._operators, self._fields, self._scratch
        self._run(len(states) * self.steps, _estimate, states, estimates, *arguments)
        return estimates


def _estimate(states: Ids, estimates: Floats, operators: Any, fields: Any, scratch: Any) -> None:
    """Dijkstra's algorithm on the AND/OR graph, with a bucket queue, from each state."""
    need_starts, needs, user_starts, users, add_starts, adds, counts, costs = operators
    word, shift, mask, value_starts, rest, enabling, reader_starts, readers = fields
    levels, supporters, waiting, buckets, queued, links, stack = scratch
    for row in range(len(states)):
        for proposition in range(len(levels)):
            levels[proposition] = _UNREACHED
        for operator in range(len(waiting)):
            waiting[operator] = counts[operator]
        for bucket in range(_BUCKETS):
            buckets[bucket] = -1
        levels[_ALWAYS], queued[0], links[0], entries = 0, _ALWAYS, -1, 1
        supporters[_ALWAYS] = -1
        for field in range(len(word)):
            proposition = value_starts[field] + (
                states[row, word[field]] >> shift[field] & mask[field]
            )
            if user_starts[proposition] < user_starts[proposition + 1]:
                levels[proposition], supporters[proposition] = 0, -1
                queued[entries], links[entries] = proposition, entries - 1
                entries += 1
        buckets[0], taken, level = entries - 1, 0, 0
        while taken < entries:
            while buckets[level & _BUCKETS - 1] < 0:
                level += 1
            entry = buckets[level & _BUCKETS - 1]
            buckets[level & _BUCKETS - 1], proposition = links[entry], queued[entry]
            taken += 1
            if levels[proposition] < level:
                continue
            for use in range(user_starts[proposition], user_starts[proposition + 1]):
                operator = users[use]
                waiting[operator] = left = waiting[operator] - 1
                if left == 0:
                    reach = level + costs[operator]
                    for place in range(add_starts[operator], add_starts[operator + 1]):
                        if reach < levels[adds[place]]:
                            levels[adds[place]], supporters[adds[place]] = reach, operator
                            queued[entries] = adds[place]
                            links[entries] = buckets[reach & _BUCKETS - 1]
                            buckets[reach & _BUCKETS - 1] = entries
                            entries += 1

        for field in range(len(word)):
            flip = (states[row, word[field]] >> shift[field] & mask[field]) ^ rest[field]
            if flip and levels[enabling[field]] != _UNREACHED:
                for place in range(reader_starts[field], reader_starts[field + 1]):
                    if waiting[readers[place]] == 0:
                        break
                else:
                    states[row, word[field]] ^= flip << shift[field]

        if levels[_TARGET] == _UNREACHED:
            estimates[row, 0] = estimates[row, 1] = inf
            continue
        stack[0], height, total = _TARGET, 1, 0
        while height:  # the relaxed plan, whose operators are marked as they are counted
            height -= 1
            operator = supporters[stack[height]]
            if operator >= 0 and waiting[operator] == 0:
                waiting[operator] = -1
                total += costs[operator]
                for place in range(need_starts[operator], need_starts[operator + 1]):
                    stack[height] = needs[place]
                    height += 1
        estimates[row, 0], estimates[row, 1] = max(levels[_TARGET], 1), max(total, 1)
