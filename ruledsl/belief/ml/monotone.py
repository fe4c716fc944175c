"""Monotone nets: the best derivations by Bellman-Ford sweeps, as in the Viterbi semiring.

Where all the instances agree, a lower end is the greatest of its terms, and never grows along a
path. So the lower ends are a least fixed point, whatever the order in which variables are settled.
The order in which grounding found the instances nearly gives it in one sweep. The strongly
connected components then matter only to some upper ends, and are found only for those.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ruledsl.arrays.keys import distinct, expand_ranges, marked
from ruledsl.arrays.ragged import Ragged, joined, slices
from ruledsl.arrays.types import Ids, Mask
from ruledsl.belief.ground.net import NOISE, DependencyGraph
from ruledsl.belief.ml.compiled import CompiledNet
from ruledsl.belief.ml.intervals import TermSpan, support
from ruledsl.belief.ml.propagation import Propagation
from ruledsl.belief.ml.schedule import Schedule
from ruledsl.syntax.tree import TOLERANCE

_SWEEPS = 8  # these cost about as much as best-first propagation, which then takes over
_MANY_STEPS, _NARROW = 32, 12  # many steps of so few instances each are quicker without NumPy
_ROUNDING = 1e-14
_AT_ONCE = 1 << 15
_TIED = 1 + TOLERANCE


def propagate(state: Propagation, graph: DependencyGraph, nodes: Mask) -> None:
    """Gives the `nodes` of one case their intervals. Cycles may count instances to no effect."""
    compiled, instances = state.compiled, state.compiled.net.instances
    copied = len(compiled.head) != len(compiled.net.head)  # copies were not grounded in rounds
    if instances.recursive and not copied and nodes.any() and _is_monotone(compiled, graph):
        if _is_deep(len(instances.rounds), len(compiled.head)):
            starts, stops = np.array(instances.rounds).T
            _sweep_singly(state, nodes, expand_ranges(starts, stops - starts)[1])
        else:
            _sweep(state, nodes, (s for one in instances.rounds for s in slices(*one, _AT_ONCE)))
        _settle(state, graph, nodes)
        if not compiled.unanimous:
            _drop_echoes(state, graph, nodes)
        return
    schedule = Schedule(graph, nodes)
    deep = schedule.component is None and _is_deep(len(schedule.levels), len(compiled.head))
    if deep and _is_monotone(compiled, graph):
        in_order = joined(level.acyclic for level in schedule.levels)
        _sweep_singly(state, nodes, compiled.concluding.gather(in_order)[1])
        _settle(state, graph, nodes)
    else:
        state.run(schedule)


def _is_deep(steps: int, instances: int) -> bool:
    return steps > _MANY_STEPS and instances < _NARROW * steps


def _is_monotone(compiled: CompiledNet, graph: DependencyGraph) -> bool:
    """Whether no condition negates a conclusion, and the instances are unanimous or all in favour.

    A certain rule would tie its variable with those that it reads, so among others it must read
    only sources.
    """
    if compiled.corrections or compiled.thresholds or compiled.unconditional.any():
        return False
    negated = np.bitwise_and(compiled.factors.items, 1, dtype=np.int8, casting="unsafe")
    if not compiled.narrow or not graph.source[graph.read[negated.view(np.bool_)]].all():
        return False
    if compiled.unanimous:
        return True
    tying = compiled.certain and (compiled.extreme & graph.reading(~graph.source)).any()
    return bool(compiled.side.min() > 0 and not tying)


def _settle(state: Propagation, graph: DependencyGraph, nodes: Mask) -> None:
    """Sweeps to the fixed point. That gives the span of all the terms, which may be crossed."""
    compiled, ranges = state.compiled, list(slices(0, len(graph.head), _AT_ONCE))
    if all(_sweep(state, nodes, ranges) for _ in range(_SWEEPS)):
        state.restart(nodes, np.zeros_like(nodes), compiled.factors)
        state.run(Schedule(graph, nodes, lumped=True))
        state.support[nodes[compiled.head]] = 0  # so that every instance is counted afresh
        _sweep(state, nodes, ranges)
    state.counted |= nodes[compiled.head]
    crossed = compiled.variable[TermSpan(state.lower[::2], state.lower[1::2]).crossed[:, 0]]
    state.settle(crossed[nodes[crossed]], recount=False)


def _sweep(state: Propagation, nodes: Mask, ranges: Iterable[slice]) -> bool:
    """Counts each range of instances in turn, and raises both ends to their terms.

    Returns whether some lower end rose.
    """
    compiled, lower, raised = state.compiled, state.lower[:, 0], False
    factors = compiled.factors
    for rows in ranges:
        start, stop = rows.start, rows.stop
        conditions = slice(factors.starts[start], factors.starts[stop])
        lowers = state.lower.take(factors.items[conditions], 0)
        owners, heads = factors.owners[conditions] - start, compiled.head[rows]
        supports = support(owners, lowers, stop - start, state.independent)[:, 0]
        wanted = nodes.take(heads)
        if (supports == state.support[rows, 0]).all(where=wanted):
            continue
        np.copyto(state.support[rows, 0], supports, where=wanted)
        supports *= wanted
        terms = supports * compiled.chance[rows]
        propositions = np.multiply(compiled.first.take(heads), 2, dtype=np.intp)
        raised = raised or bool((terms > lower.take(propositions) + _ROUNDING).any())
        np.maximum.at(lower, propositions, terms)
        np.maximum.at(lower[1:], propositions, supports - terms)
    return raised


def _sweep_singly(state: Propagation, nodes: Mask, instances: Ids) -> None:
    """`_sweep` in plain Python, which is ten times quicker where a range has one instance."""
    compiled, lower = state.compiled, state.lower[:, 0].data
    instances = instances[nodes[compiled.head[instances]]]
    starts, items = compiled.factors.starts.tolist(), compiled.factors.items.tolist()
    columns = instances, 2 * compiled.first[compiled.head[instances]], compiled.chance[instances]
    for instance, proposition, chance in zip(*(c.tolist() for c in columns), strict=True):
        bound = 1.0
        for condition in items[starts[instance] : starts[instance + 1]]:
            bound += (lower[condition] - 1) * (bound if state.independent else 1)
        if bound > NOISE:
            lower[proposition] = max(lower[proposition], chance * bound)


def _drop_echoes(state: Propagation, graph: DependencyGraph, nodes: Mask) -> None:
    """Discounts each instance that reads a node of its own component no heavier than its own.

    The weights are the lower ends. Certain rules apart, which may let Bayes' rule into a cycle, the
    components are found only if such an instance may have set an upper end.
    """
    compiled, first = state.compiled, state.compiled.first
    rivals = joined(_rivals(state, rows) for rows in slices(0, len(graph.head), _AT_ONCE))
    rivals = rivals[nodes[graph.head[rivals]]]

    def late(instances: Ids) -> tuple[Ids, Ids]:
        """Each of the instances that reads a node no heavier than its own, and that node."""
        owners, read = Ragged(compiled.factors.starts, graph.read).gather(instances)
        readers, lower = instances[owners], state.lower[:, 0]
        weight = lower[2 * first[graph.head[readers]]]
        lighter = nodes[read] & (lower.take(2 * first[read], mode="clip") <= weight * _TIED)
        return readers[lighter], read[lighter]

    # A best instance with certain conditions leaves a point, which any rival would only cross.
    doubtful = distinct(graph.head[late(rivals)[0]])
    owners, instances = compiled.concluding.gather(doubtful)
    best = compiled.chance[instances] >= state.lower[2 * first[doubtful[owners]], 0]
    points = marked(owners[best & (state.support[instances, 0] >= 1)], len(doubtful))
    if points.all() and not compiled.certain:
        return
    if (component := Schedule(graph, nodes).component) is not None:
        readers, read = late(nodes[graph.head].nonzero()[0] if compiled.certain else instances)
        echoes = readers[component[read] == component[graph.head[readers]]]
        state.counted[echoes], state.support[echoes] = False, 0
        state.settle(doubtful, recount=False)


def _rivals(state: Propagation, rows: slice) -> Ids:
    """The instances in this range that are not the best, but whose terms against may be."""
    compiled, supports = state.compiled, state.support[rows, 0]
    indicators = compiled.first.take(compiled.head[rows])
    lower, against = state.lower.reshape(-1, 2).take(indicators, 0).T
    terms = supports * compiled.chance[rows]
    rivals = (terms < lower) & (supports - terms >= against - NOISE) & (supports > 0)
    return np.flatnonzero(rivals) + int(rows.start)
