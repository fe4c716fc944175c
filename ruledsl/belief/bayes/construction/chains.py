"""Temporal decomposition of a variable with many parents: a running maximum, or a running sum.

Each link of the chain reads the one before and a few parents, so no table grows exponentially.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.keys import distinct_rows
from ruledsl.arrays.types import Floats, Ids
from ruledsl.belief.bayes.construction.case import GroundCase
from ruledsl.belief.bayes.construction.cpt import IntervalRows, interval_rows
from ruledsl.belief.bayes.construction.gates import Event, gate, narrowed, nodes_of, truth_table
from ruledsl.belief.bayes.construction.log_odds import (
    DIGITS,
    ChebyshevPanels,
    SplineRounding,
    interpolated,
    sharpened,
    windows,
)
from ruledsl.belief.bayes.exact.credal import extreme
from ruledsl.belief.bayes.exact.elimination import TooWide
from ruledsl.belief.bayes.exact.nodes import NodeList

Fired = frozenset[int]
"""Instances whose conditions hold."""
EventsOf = Mapping[int, Sequence[Event]]
"""The uncertain conditions of each instance that may apply."""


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


def overriders_among(case: GroundCase, events: EventsOf) -> dict[int, list[int]]:
    """Each of these instances with those of the others that override it."""
    count, overriders = len(case.net.head), {}
    for instance in events:
        original = instance % count
        copied = case.compiled.overrides.of(original) + (instance - original)
        overriders[instance] = [other for other in copied.tolist() if other in events]
    return overriders


def _add_link(nodes: NodeList, earlier: int | None, parents: list[int], table: Floats) -> int:
    """Adds a link whose `table` is [earlier state and parents' values, state]."""
    parents = parents if earlier is None else [earlier, *parents]
    return nodes.add(parents, table.reshape(*nodes.shape(parents), -1))


def _one_hot(nodes: NodeList, targets: Ids, count: int) -> Floats:
    nodes.reserve(len(targets) * count)
    return np.asarray(targets[:, None] == np.arange(count), float)


class Chain(NamedTuple):
    """Links as `_add_link` takes them, and the row [state, value] that each last state gives."""

    links: Sequence[tuple[list[int], Floats]]
    lower: Floats
    upper: Floats

    @property
    def open(self) -> bool:
        return bool((self.upper > self.lower).any())

    def add(self, nodes: NodeList, events: Iterable[Event]) -> int:
        """Adds the chain, and returns the variable's node. The `events` are its conditions.

        A last state stands for many rows, which need not be filled alike. So if it is open, a
        decision list on the conditions may send it to one extreme or the other.
        """
        node = None
        for parents, table in self.links:
            node = _add_link(nodes, node, parents, table)
        assert node is not None
        if not self.open:
            return nodes.add([node], self.lower)
        widths, ranks = self.upper - self.lower, np.arange(self.lower.shape[1])[:, None]
        extremes = [
            extreme(self.lower[..., None], widths[..., None], sign * ranks)[..., 0]
            for sign in (1, -1)
        ]
        lower, upper = (np.stack([end, *extremes], axis=1) for end in (self.lower, self.upper))
        return nodes.add([node, _decision_list(nodes, events)], lower, upper)


def _decision_list(nodes: NodeList, events: Iterable[Event]) -> int:
    """A node that is undecided (0) until an event holds whose open row decides on 1 or 2."""
    node = None
    for parent, truth in {event.node: event.truth for event in events}.items():
        lower = np.eye(3)[: 1 if node is None else 3, None].repeat(len(truth), axis=1)
        upper = lower.copy()
        lower[0, truth], upper[0, truth] = 0, 1
        parents = [parent] if node is None else [node, parent]
        shape = *nodes.shape(parents), 3
        node = nodes.add(parents, lower.reshape(shape), upper.reshape(shape))
        nodes.selectors.append(node)
    assert node is not None
    return node


def running_maximum(
    case: GroundCase, nodes: NodeList, variable: int, events: EventsOf, most_states: int
) -> Chain:
    """The chain of a `likeliest` variable. A state is the fired instances that can still matter."""
    pruned, cells = _pruning(case, events), 0
    states: list[Fired] = [frozenset()]
    links = []
    for parents, fired in _signals(nodes, events):
        numbers: dict[Fired, int] = {}
        after = (pruned(state | new) if new else state for state in states for new in fired)
        targets = np.array([numbers.setdefault(state, len(numbers)) for state in after])
        states, cells = list(numbers), cells + len(targets) * len(numbers)
        nodes.reserve(cells)
        if len(states) > most_states:
            raise TooWide(nodes.limit + cells)
        links.append((parents, targets, len(states)))
    rows = _rows(case, variable, states)
    return Chain(
        [(parents, _one_hot(nodes, targets, count)) for parents, targets, count in links],
        rows.lower.reshape(len(states), -1),
        rows.upper.reshape(len(states), -1),
    )


def _pruning(case: GroundCase, events: EventsOf) -> Callable[[Fired], Fired]:
    """A function that drops the fired instances that cannot change the row.

    Among instances on one side of one value that override the same others, only the strongest and
    the weakest can. If they override base rates only, the weakest cannot either. Overriders with
    the same conditions count as one, so those all stay.
    """
    compiled, overriders = case.compiled, overriders_among(case, events)
    beaten: dict[int, list[int]] = defaultdict(list)
    for general, specific in overriders.items():
        for instance in specific:
            beaten[instance].append(general)
    chance = {instance: compiled.chance.item(instance) for instance in events}
    conditions = {i: frozenset(case.conditions[i].tolist()) for i in events}
    sharing = Counter(conditions.values())
    kinds: dict[int, Hashable] = {}
    sides, stand_in, equal = {}, {}, dict[Hashable, int]()
    for instance in events:
        place, side = compiled.place.item(instance), compiled.side.item(instance)
        twinned = beaten[instance] and sharing[conditions[instance]] > 1
        kind = instance if overriders[instance] or twinned else (place, side, *beaten[instance])
        kinds[instance] = kind
        sides[instance] = side * compiled.unconditional[beaten[instance]].all()
        stand_in[instance] = equal.setdefault((kind, chance[instance]), instance)

    def pruned(fired: Fired) -> Fired:
        by_kind: dict[Hashable, list[int]] = defaultdict(list)
        for instance in fired:
            by_kind[kinds[instance]].append(stand_in[instance])
        extremes = []
        for alike in by_kind.values():
            side = sides[alike[0]]
            ends = [max] if side > 0 else [min] if side < 0 else [min, max]
            extremes += [end(alike, key=chance.__getitem__) for end in ends]
        return frozenset(extremes)

    return pruned


def running_sum(
    case: GroundCase, nodes: NodeList, variable: int, events: EventsOf, signed: bool
) -> int:
    """The node of an `evidence` variable. A state is its values' log-weights so far.

    Equal sums share a state, and many are interpolated. Only `signed` tables do that exactly.
    """
    rates = frozenset(i for i in events if case.compiled.unconditional[i])
    size = case.size.item(variable)

    def log_weights(states: Sequence[Fired]) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(_rows(case, variable, states).lower).reshape(-1, size)

    states, node = log_weights([rates]), None
    base = np.where(np.isinf(states), 0, states)
    witnesses = [rates]
    signals = _signals(nodes, _unless_overridden(case, nodes, events, rates))
    rows = log_weights([rates | new for signal in signals for new in signal.fired]) - base
    addends = np.split(rows, np.cumsum([len(signal.fired) for signal in signals]))[:-1]
    interpolation = ChebyshevPanels() if signed else SplineRounding(len(signals) or 1)
    ends, variance = windows(addends, interpolation.saturated), 0.0
    for (parents, fired), steps, window in zip(signals, addends, ends, strict=True):
        sums = (states[:, None] + steps).reshape(-1, size)
        peak = sums.max(axis=1, keepdims=True)
        if np.isinf(peak).any():  # the certain clues so far clash, and their row says how
            _rows(case, variable, [frozenset().union(*witnesses, *fired)])
        witnesses += (new for new, step in zip(fired, steps, strict=True) if np.isinf(step).any())
        sums -= peak
        first, targets = distinct_rows(sums.round(DIGITS) + 0.0)
        nodes.reserve(len(sums) * len(states))
        if fewer := interpolated(sums, window, interpolation, len(first)):
            (states, table), variance = fewer, variance + interpolation.variance
        else:
            states, table = sums[first], _one_hot(nodes, targets, len(first))
        node = _add_link(nodes, node, parents, table)
    shares = np.exp(states) / np.exp(states).sum(axis=1, keepdims=True)
    return _add_link(nodes, node, [], sharpened(shares, variance))


def _unless_overridden(
    case: GroundCase, nodes: NodeList, events: EventsOf, rates: Fired
) -> EventsOf:
    """The clues' conditions, and that no overrider fires unless all read the same parents."""
    clues = {instance: tests for instance, tests in events.items() if instance not in rates}
    conditions = {}
    for instance, overriders in overriders_among(case, clues).items():
        tests = clues[instance]
        if all(nodes_of(clues[other]) == nodes_of(tests) for other in overriders):
            conditions[instance] = tests
        elif all(clues[other] for other in overriders):
            conditions[instance] = [*tests, *(fails(nodes, clues[other]) for other in overriders)]
    return conditions


def fails(nodes: NodeList, events: Sequence[Event]) -> Event:
    """That not all the events hold."""
    events = narrowed(nodes, events, 1) or [gate(nodes, None, [])]
    return Event(events[0].node, ~truth_table(events, [events[0].node]))
