"""ML updating of one net for many rows of evidence."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ruledsl.arrays.keys import distinct
from ruledsl.arrays.ragged import Ragged
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ground.net import Net
from ruledsl.belief.ml.order import Schedule, live_instances
from ruledsl.belief.ml.settling import State
from ruledsl.belief.ml.wiring import NOISE, Wiring

_CELLS_AT_ONCE = 2_000_000  # the size of the net times the rows that are settled together


class Batches:
    """`known[variable]` holds each row's index into `net.values(variable)`, or -1."""

    def __init__(
        self, net: Net, known: Mapping[int, Ids], count: int, queried: Sequence[int]
    ) -> None:
        self.net, self.known, self.count = net, known, count
        self._given = np.array(list(known), np.intp)
        self._values = np.empty((len(known), count), np.min_scalar_type(-len(net.constants)))
        for place, (variable, codes) in enumerate(known.items()):
            self._values[place] = np.append(net.value_ids(net.values(variable)), -1)[codes]
        self.fixed = net.source.copy()
        self.fixed[self._given[(self._values >= 0).all(axis=1)]] = True
        concluded = net.concluding.sizes > 0
        self.nodes = self._behind(np.array(queried, np.intp)) & concluded & ~self.fixed
        self._checked = (concluded & self.fixed).nonzero()[0]
        self.schedule = Schedule(
            net.head, net.conditions.owners, net.read, self.nodes, lambda: net.live
        )

    def _behind(self, variables: Ids) -> Mask:
        """The variables, and those whose beliefs they rest on."""
        net = self.net
        parents = Ragged.of(net.head[net.conditions.owners], len(net.atoms), net.read)
        found = np.zeros(len(net.atoms), np.bool_)
        while len(variables):
            found[variables] = True
            variables = parents.gather(variables[~self.fixed[variables]])[1]
            variables = distinct(variables[~found[variables]])
        return found

    def states(self, wiring: Wiring, independent: bool) -> Iterator[tuple[slice, State]]:
        """The settled beliefs, for one stretch of rows after another."""
        cyclic = any(len(level.cyclic) for level in self.schedule.levels)
        size = len(wiring.head) + len(wiring.factors.items) + len(wiring.variable)
        if wiring.corrections:
            size += 4 * max(len(wiring.corrections.size), len(wiring.corrections.chance))
        step = min(max(_CELLS_AT_ONCE // (4 * size if cyclic else size), 1), 16_384)
        # Once it has freed a large block, malloc keeps our scratch memory between stretches.
        np.empty(31 << 20, np.uint8)
        for start in range(0, self.count, step):
            rows = slice(start, min(start + step, self.count))
            state = self._observed(wiring, rows, independent)
            if cyclic:
                self._run_apart(state)
            else:
                state.run(self.schedule)
            if wiring.certain:
                state.check(self._checked)
            yield rows, state

    def _observed(self, wiring: Wiring, rows: slice, independent: bool) -> State:
        values = self._values[:, rows]
        lower: Floats = wiring.given[:, None].repeat(values.shape[1], 1)
        given = np.zeros((len(wiring.first), values.shape[1]), np.bool_)
        given[self._given] = known = values >= 0
        owners, cells = self.net.cells.of.gather(self._given)
        holding = self.net.cells.hold(cells, values[owners])
        for side, holds in enumerate((holding, ~holding)):
            propositions = 2 * cells + side
            stated = wiring.given[propositions, None]
            lower[propositions] = holds if known.all() else np.where(known[owners], holds, stated)
        return State(wiring, lower, independent, given)

    def _run_apart(self, state: State) -> None:
        """Each row has cycles of its own, so each gets its own copy of the net."""
        assert state.given is not None
        rows = state.lower.shape[1]
        wiring = state.wiring.tiled(rows)
        source = (self.net.source[:, None] | state.given).T.ravel()
        flat = State(wiring, state.lower.T.reshape(-1, 1).copy(), state.independent)
        conditions = self.net.conditions.tiled(rows, len(state.lower))
        readers, read = conditions.owners, wiring.variable[conditions.items >> 1]
        hopeful = np.ones(len(wiring.head), np.bool_)
        hopeful[readers[source[read] & (flat.lower[conditions.items, 0] <= NOISE)]] = False
        free = ~source[read]
        live = live_instances(wiring.head, readers[free], read[free], hopeful, len(source))
        wanted = np.tile(self.nodes, rows)
        flat.run(Schedule(wiring.head, readers, read, wanted & ~source, lambda: live))
        if wiring.certain:
            flat.check((wanted & source).nonzero()[0])
        for name in ("lower", "support", "conflict", "contradicted"):
            getattr(state, name)[:] = getattr(flat, name).reshape(rows, -1).T
