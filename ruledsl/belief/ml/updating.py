"""ML updating of a net for a table of cases."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import cast

import numpy as np
from attrs import frozen

from ruledsl.arrays.graphs import descendants
from ruledsl.arrays.ragged import Ragged, slices
from ruledsl.arrays.types import EMPTY, Floats, Ids, Mask
from ruledsl.belief.cases import Observations
from ruledsl.belief.ground.net import LIKELIEST, DependencyGraph, Net
from ruledsl.belief.ground.propositions import OPEN
from ruledsl.belief.ml.checks import IgnoredEvidence, contradictions, ignored_evidence
from ruledsl.belief.ml.compiled import CompiledNet, compile_net
from ruledsl.belief.ml.corrections import implied
from ruledsl.belief.ml.intervals import IntervalCombination, TermSpan, VariableBatch
from ruledsl.belief.ml.monotone import propagate
from ruledsl.belief.ml.propagation import Propagation
from ruledsl.belief.ml.schedule import Schedule
from ruledsl.belief.options import InferenceOptions
from ruledsl.diagnostics import Diagnostic
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import ORDERINGS, Literal, passes

_BATCH_SIZE = 2_000_000  # the size of the net times the rows that are updated together


@frozen(eq=False, repr=False, slots=False)
class MlUpdating:
    """Updates the rows a batch at a time, as they are read, so that memory stays bounded.

    With columns, only the `wanted` variables and their ancestors are updated. Without, there is
    one row, and it is `updated` in full so that later queries can use it.
    """

    compiled: CompiledNet
    observations: Observations
    options: InferenceOptions
    wanted: Mask
    direct: Callable[[Propagation, Ids], None] | None = None
    """Settles the variables that do not combine as `likeliest`, whose parents must be certain."""

    @cached_property
    def updated(self) -> Updated:
        """The result for one case."""
        ((_, state),) = self.batches()
        return Updated(self.compiled.net, state)

    def batches(self, probabilities: Floats | None = None) -> Iterator[tuple[slice, Propagation]]:
        """Rows and their results. `probabilities`, one for each belief rule, replace the rules'."""
        compiled, net, observations = self.compiled, self.compiled.net, self.observations
        if probabilities is not None:
            compiled = compile_net(net, compiled.overrides, probabilities)
        apart = bool(observations.known) and any(len(one.cyclic) for one in self._schedule.levels)
        for rows in slices(0, observations.cases.count, batch_rows(compiled, apart)):
            lower, given = observations.evidence(compiled.given, rows)
            state = Propagation(
                compiled, lower, self.options.independent, given if observations.known else None
            )
            if self.direct and len(self._combined):
                self.direct(state, self._combined)
            if apart:
                self._run_apart(state, observations.graph(rows))
            elif observations.known or self.options.explained:
                state.run(self._schedule)
            else:
                propagate(state, net.graph, self._nodes)
            if compiled.certain or not observations.known:
                state.check(((net.concluding.sizes > 0) & self._fixed).nonzero()[0])
            yield rows, state

    @cached_property
    def _fixed(self) -> Mask:
        """The variables that are sources in every row."""
        fixed, observations = self.compiled.net.source.copy(), self.observations
        fixed[observations.variables[(observations.values >= 0).all(axis=1)]] = True
        return fixed

    @cached_property
    def _nodes(self) -> Mask:
        """The variables to update."""
        nodes = self._needed.copy()
        nodes[self._combined] = False
        return nodes

    @cached_property
    def _combined(self) -> Ids:
        way = self.compiled.net.way
        return (self._needed & (way != LIKELIEST)).nonzero()[0] if self.direct else EMPTY

    @cached_property
    def _needed(self) -> Mask:
        net = self.compiled.net
        nodes: Mask = (net.concluding.sizes > 0) & ~self._fixed
        if self.observations.known:
            parents = Ragged.of(net.head[net.conditions.owners], len(net.atoms), net.read)
            nodes &= self.wanted | descendants(parents, (self.wanted & nodes).nonzero()[0], nodes)
        return nodes

    @cached_property
    def _schedule(self) -> Schedule:
        return Schedule(self.compiled.net.graph, self._nodes)

    def _run_apart(self, state: Propagation, graph: DependencyGraph) -> None:
        """The cycles differ from row to row, so each row gets a separate copy of the net."""
        rows = state.lower.shape[1]
        flat = Propagation(
            state.compiled.tiled(rows),
            state.lower.T.reshape(-1, 1).copy(),
            self.options.independent,
        )
        nodes = np.tile(self._nodes, rows)
        flat.run(Schedule(graph, nodes & ~graph.source))
        if state.compiled.certain:
            flat.check((nodes & graph.source).nonzero()[0])
        state.take_copies(flat)


def batch_rows(compiled: CompiledNet, apart: bool) -> int:
    size = len(compiled.head) + len(compiled.factors.items) + len(compiled.variable)
    if compiled.corrections:
        size += 4 * len(compiled.corrections.size) + len(compiled.corrections.chance)
    return min(max(_BATCH_SIZE // (4 * size if apart else size), 1), 16_384)


@frozen(eq=False, repr=False, slots=False)
class Updated:
    """The result of ML updating for one case."""

    net: Net
    state: Propagation

    @property
    def compiled(self) -> CompiledNet:
        return self.state.compiled

    @property
    def lower(self) -> Floats:
        """By proposition."""
        return self.state.lower[:, 0]

    @property
    def support(self) -> Floats:
        """By instance; 0 for one that did not count in its cycle."""
        return self.state.support[:, 0]

    @property
    def ceiling(self) -> Floats:
        """By instance; above 0 for an overrider that counted."""
        return self.state.ceiling[:, 0]

    @cached_property
    def contradictions(self) -> list[tuple[int, Diagnostic]]:
        """The warnings, each with its variable."""
        return contradictions(self.state)

    @cached_property
    def ignored(self) -> IgnoredEvidence | None:
        """The evidence that variables ignore, unless certain rules have settled them anyway."""
        net = self.net
        if not net.source[net.head].any():
            return None
        uncertain = np.ones(len(net.atoms), np.bool_)
        if self.state.compiled.certain:
            uncertain = net.certain_values(self.lower) < 0
        return ignored_evidence(net, uncertain)

    def intervals(self, variable: int) -> tuple[Floats, Floats]:
        """The lower and the upper ends, in the order of `net.values`."""
        propositions = self.net.propositions(variable)
        return self.lower[propositions], 1 - self.lower[propositions ^ 1]

    def lower_of(self, literal: Literal) -> float:
        net, value = self.net, cast(Constant, literal.value)
        variable = net.atoms.find(literal.atom)
        if variable < 0:
            return 0.0
        if net.source[variable]:
            return float(net.sources.lower_of(variable, [literal]))
        values, (lower, upper) = net.values(variable), self.intervals(variable)
        if literal.op in ORDERINGS:
            passing = [v is not None and passes(v, literal.op, value) for v in values]
            return float(min(lower[passing].sum(), 1))
        if value not in values and net.indicators.domain[variable] != OPEN:
            return float(literal.op == "!=")
        place = values.index(value if value in values else None)
        return float(lower[place] if literal.op == "=" else 1 - upper[place])

    def steps(self, variable: int) -> UpdateSteps:
        batch = VariableBatch(self.state.compiled, np.array([variable]))
        return UpdateSteps(self.net, variable, self.state.combination(batch))


@frozen(eq=False, repr=False)
class UpdateSteps:
    """The steps by which one variable got its intervals."""

    net: Net
    variable: int
    combination: IntervalCombination

    @property
    def instances(self) -> Ids:
        return self.combination.batch.instances

    @property
    def support(self) -> Floats:
        return self.combination.support[:, 0]

    @property
    def kept(self) -> Mask:
        """The instances with support that are kept if the span of all the terms is crossed."""
        kept = self.combination.kept
        return (self.support > 0) & (True if kept is None else kept[:, 0])

    @property
    def spans(self) -> dict[str, tuple[Floats, Floats]]:
        """t and f by value: of `all` the terms, and if they matter, `kept` and `certain` ones."""
        combination = self.combination
        spans: dict[str, TermSpan | None] = {"all": combination.all}
        spans["kept"] = None if combination.kept is None else combination.final
        certain = combination.certain
        spans["certain"] = certain if certain and (certain.t.any() or certain.f.any()) else None
        places = self.net.propositions(self.variable) - 2 * self.net.indicators.first[self.variable]
        flat = {name: np.hstack(span).ravel() for name, span in spans.items() if span}
        return {name: (terms[places], terms[places ^ 1]) for name, terms in flat.items()}

    def term(
        self, instance: int, value: Constant | None, op: str = "="
    ) -> tuple[float, float, float]:
        """q, the error taken off, and the term that an instance offers for `V op value`."""
        net, compiled = self.net, self.combination.batch.compiled
        wanted = net.indicators.equalities(np.array([self.variable]), net.value_ids([value]))
        wanted = (wanted ^ (op == "!=")) - 2 * net.indicators.first[self.variable]
        place = self.instances.searchsorted([instance])
        chance = float(implied(compiled.place[[instance]], compiled.chance[[instance]], wanted)[0])
        error = 0.0
        if corrections := compiled.corrections:
            terms = corrections.terms[instance]
            if len(terms := terms[corrections.proposition[terms] == wanted]):
                bounds = self.combination.support, self.combination.ceiling
                error = float(corrections.errors_of(terms, place, *bounds)[0, 0])
        return chance, error, chance * float(self.support[place[0]]) - error
