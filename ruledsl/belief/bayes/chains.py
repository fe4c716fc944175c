"""Temporal decomposition of a variable with many parents: a running maximum, or a running sum.

Each link of the chain reads the one before and a few parents, so no table grows exponentially.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.keys import distinct_rows
from ruledsl.arrays.types import Floats, Ids
from ruledsl.belief.bayes.case import GroundCase
from ruledsl.belief.bayes.cpt import IntervalRows, interval_rows
from ruledsl.belief.bayes.elimination import TooWide
from ruledsl.belief.bayes.gates import Event, narrowed, nodes_of, truth_table
from ruledsl.belief.bayes.nodes import NodeList

Fired = frozenset[int]
"""Instances whose conditions hold."""
EventsOf = Mapping[int, Sequence[Event]]
"""The uncertain conditions of each instance that may apply."""

MOST_STATES = 1500


class Signal(NamedTuple):
    """The instances that read just these parents, and which fire for each combination of values."""

    parents: list[int]
    fired: list[Fired]


def _signals(nodes: NodeList, events: EventsOf) -> list[Signal]:
    alike: dict[tuple[int, ...], dict[int, Sequence[Event]]] = defaultdict(dict)
    for instance, tests in events.items():
        tests = narrowed(nodes, tests)
        alike[tuple(nodes_of(tests))][instance] = tests
    signals = []
    for parents, members in alike.items():
        shape, instances = nodes.shape(parents, len(members)), np.array(list(members))
        holding = [
            np.broadcast_to(truth_table(tests, parents), shape) for tests in members.values()
        ]
        rows = np.reshape(holding, (len(members), -1)).T
        signals.append(Signal(list(parents), [frozenset(instances[r].tolist()) for r in rows]))
    return sorted(signals, key=lambda signal: bool(signal.parents))


def _rows(case: GroundCase, variable: int, states: Sequence[Fired]) -> IntervalRows:
    rows = np.arange(len(states)).repeat(list(map(len, states)))
    instances = np.array([instance for fired in states for instance in fired], np.intp)
    return interval_rows(case, np.full(len(states), variable), rows, instances)


def _overriders(case: GroundCase, events: EventsOf) -> dict[int, list[int]]:
    count, found = len(case.net.head), {}
    for instance in events:
        original = instance % count
        copied = case.compiled.overrides.of(original) + (instance - original)
        found[instance] = [other for other in copied.tolist() if other in events]
    return found


def _add_link(nodes: NodeList, earlier: int | None, parents: list[int], table: Floats) -> int:
    """Adds a link whose `table` is [earlier state and parents' values, state]."""
    parents = parents if earlier is None else [earlier, *parents]
    return nodes.add(parents, table.reshape(*nodes.shape(parents), -1))


def _one_hot(nodes: NodeList, targets: Ids, count: int) -> Floats:
    nodes.reserve(len(targets) * count)
    return np.asarray(targets[:, None] == np.arange(count), float)


class RunningMaximum:
    """The chain of a `likeliest` variable. A state is the fired instances that can still matter.

    Among instances on one side of one value that override the same others, only the strongest and
    the weakest can. If they override base rates only, the weakest cannot either. Overriders with
    the same conditions count as one, so those all stay.
    """

    def __init__(self, case: GroundCase, nodes: NodeList, variable: int, events: EventsOf) -> None:
        self.nodes, compiled = nodes, case.compiled
        overriders = _overriders(case, events)
        beaten: dict[int, list[int]] = defaultdict(list)
        for general, specific in overriders.items():
            for instance in specific:
                beaten[instance].append(general)
        self._chance = {instance: compiled.chance.item(instance) for instance in events}
        self._kind: dict[int, Hashable] = {}
        self._side: dict[int, int] = {}
        self._stand_in: dict[int, int] = {}
        equal: dict[Hashable, int] = {}
        conditions = {i: frozenset(case.conditions[i].tolist()) for i in events}
        sharing = Counter(conditions.values())
        for instance in events:
            place, side = compiled.place.item(instance), compiled.side.item(instance)
            twinned = beaten[instance] and sharing[conditions[instance]] > 1
            kind = instance if overriders[instance] or twinned else (place, side, *beaten[instance])
            self._kind[instance] = kind
            self._side[instance] = side * compiled.unconditional[beaten[instance]].all()
            self._stand_in[instance] = equal.setdefault((kind, self._chance[instance]), instance)

        states: list[Fired] = [frozenset()]
        self._links: list[tuple[list[int], Ids, int]] = []
        cells = 0
        for parents, fired in _signals(nodes, events):
            numbers: dict[Fired, int] = {}
            after = (
                self._pruned(state | new) if new else state for state in states for new in fired
            )
            targets = np.array([numbers.setdefault(state, len(numbers)) for state in after])
            states, cells = list(numbers), cells + len(targets) * len(numbers)
            nodes.reserve(cells)
            if len(states) > MOST_STATES:
                raise TooWide(nodes.limit + cells)
            self._links.append((parents, targets, len(states)))
        self.states, self.rows = states, _rows(case, variable, states)

    def _pruned(self, fired: Iterable[int]) -> Fired:
        kinds: dict[Hashable, list[int]] = defaultdict(list)
        for instance in fired:
            kinds[self._kind[instance]].append(self._stand_in[instance])
        kept = []
        for alike in kinds.values():
            side = self._side[alike[0]]
            ends = [max] if side > 0 else [min] if side < 0 else [min, max]
            kept += [end(alike, key=self._chance.__getitem__) for end in ends]
        return frozenset(kept)

    def add(self) -> int:
        """Adds the chain, and returns the variable's node."""
        node = None
        for parents, targets, count in self._links:
            node = _add_link(self.nodes, node, parents, _one_hot(self.nodes, targets, count))
        assert node is not None
        lower, upper = (end.reshape(len(self.states), -1) for end in self.rows[2:4])
        return self.nodes.add([node], lower, upper)


def running_sum(case: GroundCase, nodes: NodeList, variable: int, events: EventsOf) -> int:
    """The node of an `evidence` variable. A state is its values' log-weights so far."""
    rates = frozenset(i for i in events if case.compiled.unconditional[i])
    size = case.size.item(variable)

    def log_weights(states: Sequence[Fired]) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(_rows(case, variable, states).lower).reshape(-1, size)

    states, node = log_weights([rates]), None
    base = np.where(np.isinf(states), 0, states)
    witnesses = [rates]
    for parents, fired in _signals(nodes, _unless_overridden(case, nodes, events, rates)):
        steps = log_weights([rates | new for new in fired]) - base
        sums = (states[:, None] + steps).reshape(-1, size)
        peak = sums.max(axis=1, keepdims=True)
        if np.isinf(peak).any():  # the certain clues so far clash, and their row says how
            _rows(case, variable, [frozenset().union(*witnesses, *fired)])
        witnesses += (new for new, step in zip(fired, steps, strict=True) if np.isinf(step).any())
        states, table = _merged(nodes, sums - peak)
        node = _add_link(nodes, node, parents, table)
    weights = np.exp(states)
    return _add_link(nodes, node, [], weights / weights.sum(axis=1, keepdims=True))


def _unless_overridden(
    case: GroundCase, nodes: NodeList, events: EventsOf, rates: Fired
) -> EventsOf:
    """The clues' conditions, and that no overrider fires unless all read the same parents."""
    clues = {instance: tests for instance, tests in events.items() if instance not in rates}
    found = {}
    for instance, overriders in _overriders(case, clues).items():
        tests = clues[instance]
        if all(nodes_of(clues[other]) == nodes_of(tests) for other in overriders):
            found[instance] = tests
        elif all(clues[other] for other in overriders):
            found[instance] = [*tests, *(_fails(nodes, clues[other]) for other in overriders)]
    return found


def _fails(nodes: NodeList, events: Sequence[Event]) -> Event:
    events = narrowed(nodes, events, 1)
    return Event(events[0].node, ~truth_table(events, [events[0].node]))


_DIGITS = 11


def _merged(nodes: NodeList, sums: Floats) -> tuple[Floats, Floats]:
    """The next states, and each sum's weights on them.

    Equal sums share a state. Sums of log-odds may all differ, but the answer is analytic
    in them. So a few Chebyshev points give it by interpolation, to as many digits as are kept.
    """
    first, targets = distinct_rows(sums.round(_DIGITS) + 0.0)
    finite = np.isfinite(sums).all(axis=1)
    if sums.shape[1] == 2 and finite.any():
        odds = sums[finite, 0] - sums[finite, 1]
        radius = float(np.ptp(odds)) / 2
        # The logistic function has its poles at ±iπ, which sets the rate of convergence.
        count = 2 + int(_DIGITS * math.log(10) / math.asinh(math.pi / max(radius, 1e-9)))
        if count + 2 < len(first):
            nodes.reserve(len(sums) * count)
            points, weights = _interpolation(odds, count)
            table = np.zeros((len(sums), count + 2))
            table[finite, :count], table[:, count:] = weights, np.isinf(sums)
            certain = [[-np.inf, 0], [0, -np.inf]]
            states = np.vstack([np.column_stack([points, -points]).clip(max=0), certain])
            used = table.any(axis=0)
            return states[used], table[:, used]
    return sums[first], _one_hot(nodes, targets, len(first))


def _interpolation(targets: Floats, count: int) -> tuple[Floats, Floats]:
    """Chebyshev points that span the targets, and the barycentric weights [target, point]."""
    low, high = targets.min(), targets.max()
    points = low + (high - low) * (1 - np.cos(np.linspace(0, np.pi, count))) / 2
    signs = (-1.0) ** np.arange(count)
    signs[[0, -1]] /= 2
    gaps = targets[:, None] - points
    weights = signs / np.where(gaps == 0, 1e-200, gaps)
    return points, weights / weights.sum(axis=1, keepdims=True)
