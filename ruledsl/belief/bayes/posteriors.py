"""Which parts of a net Bayes' rule answers, in which rows, and with what posteriors.

The exact method answers all that is wanted, or raises. The default answers a complete part where
evidence runs backward in it, or in another complete part of its region. If eager, it answers every
complete part.

The rows of a table share one network, which has the rules that any of them needs. A row that this
cannot answer, but that might be complete alone, is deferred to a net with its cells as facts.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import distinct, fingerprint, set_fingerprints
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.bayes import faults
from ruledsl.belief.bayes.cpt import CptFamily, tabulate
from ruledsl.belief.bayes.elimination import TooWide
from ruledsl.belief.bayes.part_network import PartNetwork
from ruledsl.belief.bayes.parts import Parts, Shapes
from ruledsl.belief.cases import Observations
from ruledsl.belief.grounding import ground
from ruledsl.belief.ml.compiled import CompiledNet, compile_net
from ruledsl.belief.ml.updating import MlUpdating
from ruledsl.belief.net import Net
from ruledsl.belief.options import InferenceOptions
from ruledsl.belief.overrides import find_overrides
from ruledsl.belief.solution import Posteriors
from ruledsl.data.table import UNKNOWN
from ruledsl.diagnostics import Diagnostic, LimitError, RuleError, Span
from ruledsl.program.facts import variables_of
from ruledsl.syntax.tree import TOLERANCE

MOST_NOTES = 4
_GRAPH_SIZE = 250_000  # the size of the net times the rows whose graphs are examined together
_STRUCTURAL = ("incomplete-network", "limit")


def posteriors(updating: MlUpdating, wanted: Mask | None, options: InferenceOptions) -> Posteriors:
    """With no `wanted` variables, all are."""
    net, observations = updating.compiled.net, updating.observations
    if options.needs_backward_evidence and not observations.known:
        if not updating.updated.ignored:
            return Posteriors(notes=list(faults.advice(net, wanted)))
        tails, heads = net.graph.links
        if (net.graph.cyclic | net.source)[tails[net.source[heads]]].all():
            return Posteriors()
    compiled = regrounded(updating.compiled)
    if (wide := compiled.net) is net:
        return PartSolver(compiled, observations, wanted, options).solve()

    if wanted is not None:
        variables = [_counterpart(variable, net, wide) for variable in wanted.nonzero()[0].tolist()]
        wanted = np.isin(np.arange(len(wide.atoms)), variables)
    known = {
        _counterpart(v, net, wide): _recoded(c, v, net, wide) for v, c in observations.known.items()
    }
    found = PartSolver(
        compiled, Observations(wide, observations.cases, known), wanted, options
    ).solve()
    shares = {_counterpart(variable, wide, net): p for variable, p in found.of.items()}
    return evolve(found, of={v: _narrowed(p, v, net, wide) for v, p in shares.items() if v > 0})


def require_network(parts: Parts, needed: Mask, scope: Mask) -> None:
    """Raises if the needed variables hold a cycle, or a rule in scope reads an unknown root."""
    net = parts.net
    if (looped := net.graph.cyclic & needed & parts.touching(parts.free)).any():
        raise RuleError(faults.cycle(net, int(looped.argmax())))
    gaps = list(islice(faults.unfounded(net, scope), faults.SHOWN))
    if not gaps and not parts.concluded.any():
        gaps = list(islice(faults.unmatched(net), faults.SHOWN))
    if gaps:
        raise RuleError(*gaps)


class PartSolver:
    """Builds and solves the networks of one net's parts."""

    def __init__(
        self,
        compiled: CompiledNet,
        observations: Observations,
        wanted: Mask | None,
        options: InferenceOptions,
    ) -> None:
        self.compiled, self.net, self.options = compiled, compiled.net, options
        self.observations, self.cases = observations, observations.cases
        self.cells = {v: _with_fact(self.net, v, codes) for v, codes in observations.known.items()}
        self.parts = parts = Parts.of(compiled, self.cells)
        self.shapes = Shapes(parts)
        self.wanted: Mask = np.ones(len(self.net.atoms), np.bool_) if wanted is None else wanted
        self.scope = self.wanted if wanted is None else parts.around(wanted)
        """The variables whose evidence must be possible."""
        self.needed = parts.touching(self.wanted & parts.free)
        """The variables whose CPTs the answer needs."""
        self.strict = not options.method.uses_ml
        self.rules_read_cells = bool(np.isin(self.net.read, observations.variables).any())
        self.found = Posteriors()

    def solve(self) -> Posteriors:
        if self.options.needs_backward_evidence:
            return self._solve_where_backward()
        try:
            if self.strict:
                require_network(self.parts, self.needed, self.scope)
            for network in self._networks(self.scope):
                self._answer(network, network.complete)
        except RuleError as error:
            if (
                self.rules_read_cells
                and not self.cases.hypothetical
                and error.diagnostics[0].code in _STRUCTURAL
            ):
                return Posteriors(deferred=np.arange(self.cases.count))
            raise
        return self.found

    def _solve_where_backward(self) -> Posteriors:
        parts, chosen = self.parts, self.scope & self.parts.backward
        regions = distinct(parts.region[self.scope])
        triggered, answered = np.zeros((2, len(regions), self.cases.count), np.bool_)

        def places(network: PartNetwork) -> Ids:
            return regions.searchsorted(parts.region[network.copies[network.first]])

        networks = list(self._networks(chosen, warn=True))
        tails = self._never_certain() if networks and self.cells else None
        for network in networks:
            rows = network.complete & self._backward_rows(network.copies, tails)
            np.logical_or.at(triggered, places(network), rows.reshape(-1, self.cases.count))
        for network in networks:
            if self._answer(network, triggered[places(network)].ravel() & network.complete):
                answered[places(network)] = triggered[places(network)]
        rest = parts.around(regions[answered.any(axis=1)]) & ~parts.backward
        for network in self._networks(rest):
            self._answer(network, answered[places(network)].ravel() & network.complete)
        return self._with_deferred(chosen, networks) if self.cells else self.found

    def _networks(self, chosen: Mask, warn: bool = False) -> Iterator[PartNetwork]:
        """The networks of the chosen parts, except those that plainly cannot be complete."""
        parts = self.parts
        chosen = chosen & parts.concluded & ~parts.touching(self.net.graph.cyclic)
        if not self.strict and chosen.any():
            gapped = parts.gapped & chosen
            for variable in (gapped & self.needed).nonzero()[0][: MOST_NOTES * warn].tolist():
                self._note_gap(variable)
            chosen &= ~parts.touching(gapped)
        for copies in self.shapes.alike(chosen, apart=bool(self.cells)):
            try:
                network = PartNetwork(self.shapes, copies, self.cells, self.cases.count)
            except TooWide as error:
                self._refuse(copies.ravel(), error)
                continue
            if network.gaps and self.needed[copies].any():
                self._report(network, warn)
            yield network

    def _answer(self, network: PartNetwork, rows: Mask) -> bool:
        """Records the posteriors in these rows of the network, and returns whether it could."""
        if not rows.any():
            return False
        copies, free, two_valued = network.copies, self.parts.free, self.shapes.two_valued
        wanted = [
            v
            for v, variables in copies.items()
            if (self.wanted[variables] & free[variables]).any()
            and not (self.net.source[v] and (v in network.priorless or two_valued[v]))
        ]
        chosen = rows.nonzero()[0]
        try:
            possible, found = network.posteriors(wanted, chosen)
        except TooWide as error:
            self._refuse(np.concatenate(list(copies.values())), error)
            return False
        if not possible.all() and not self.cases.hypothetical:
            row = chosen.item(possible.argmin())
            raise RuleError(network.impossibility(row, self._locate(row)))
        for variable, probabilities in found.items():
            shares = np.full((len(rows), probabilities.shape[1]), np.nan)
            shares[chosen] = probabilities * possible[:, None]
            by_copy, kept = (
                shares.reshape(-1, self.cases.count, shares.shape[1]),
                free[copies[variable]],
            )
            self.found.of.update(zip(copies[variable][kept].tolist(), by_copy[kept], strict=True))
        self._note_priors(network)
        return True

    def _with_deferred(self, chosen: Mask, networks: Sequence[PartNetwork]) -> Posteriors:
        """Defers the rows with backward evidence in which a wanted variable has no posterior."""
        unanswered = np.zeros(self.cases.count, np.bool_)
        for variable in (self.wanted & self.parts.free).nonzero()[0].tolist():
            shares = self.found.of.get(variable)
            unanswered |= True if shares is None else np.isnan(shares[:, 0])
        if not unanswered.any():
            return self.found
        if self.rules_read_cells:
            unanswered &= self._backward_rows(chosen.nonzero()[0].tolist())
            rows = unanswered.nonzero()[0]
        else:  # the shared networks are each row's, so only `_never_certain` can have left one out
            complete = [n.complete & self._backward_rows(n.copies) for n in networks]
            rows = (unanswered & np.any(complete, axis=0)).nonzero()[0]
        if not len(rows):
            return self.found
        step = max(_GRAPH_SIZE // (len(self.net.atoms) + len(self.net.read)), 1)
        batches = np.split(rows, range(step, len(rows), step))
        keys = joined(self._row_keys(batch, chosen | self.needed) for batch in batches)
        rows, deferred = rows[keys > 0], np.full(self.cases.count, -1)
        _, first, alike = np.unique(keys[keys > 0], return_index=True, return_inverse=True)
        deferred[rows] = rows[first[alike]]
        notes = self.found.notes if (unanswered & (deferred < 0)).any() else []
        return Posteriors(self.found.of, notes, deferred)

    def _row_keys(self, rows: Ids, relevant: Mask) -> Ids:
        """A fingerprint of each row's live instances and cells on the relevant variables.

        It is 0 unless the row has a wanted part and a backward one with no cycle or plain gap.
        """
        net, graph, count = self.net, self.observations.graph(rows), len(rows)
        uncertain = np.tile(net.source & (net.certain < 0), count)
        parts = Parts(self.compiled, graph, graph.source & ~uncertain)
        needed = np.tile(self.wanted, count) & parts.free

        def promising(sound: Mask) -> Mask:
            wanted, backward = ((sound & m).reshape(count, -1) for m in (needed, parts.backward))
            return np.asarray(wanted.any(axis=1) & backward.any(axis=1))

        sound = ~parts.touching(parts.gapped)
        if not promising(sound).any():  # spares the search for cycles
            return np.zeros(count, np.uint64)
        owners, instances = (graph.live.reshape(count, -1) & relevant[net.head]).nonzero()
        cells = (codes[rows] for variable, codes in self.cells.items() if relevant[variable])
        keys = fingerprint(set_fingerprints(owners, fingerprint(instances), count), *cells)
        return keys * promising(sound & ~parts.touching(graph.cyclic))

    def _never_certain(self) -> Mask:
        """The variables that certain rules cannot settle in any row.

        Evidence on the effects of a settled variable gives Bayes' rule nothing to do.
        """
        graph = self.net.graph
        certain = evolve(graph, refuted=graph.refuted | ~self.compiled.extreme, all_live=False)
        never = np.ones_like(self.wanted)
        never[graph.head[certain.live]] = False
        return never

    def _backward_rows(self, heads: Iterable[int], tails: Mask | None = None) -> Mask:
        """The rows in which an instance leads to an observed head from an unobserved tail."""
        net, cells = self.net, self.cells
        backward = np.full(self.cases.count, not cells)  # for one case, `Parts.backward` is exact
        for head in (v for v in heads if cells and (net.source[v] or v in cells)):
            instances = net.concluding[head]
            for instance in instances[net.live[instances]].tolist():
                live = (
                    cells[head] != UNKNOWN if head in cells and not net.source[head] else np.True_
                )
                unobserved: Mask | np.bool_ = np.False_
                for proposition in net.conditions[instance]:
                    variable = net.indicators.variable.item(proposition >> 1)
                    counts = ~net.source[variable] & (tails is None or tails[variable])
                    if variable in cells:
                        codes = np.arange(len(net.values(variable)))
                        holds = net.holds(proposition[None], variable, codes)[0]
                        live = live & np.append(holds, self.parts.free[variable])[cells[variable]]
                        counts = counts & (cells[variable] == UNKNOWN)
                    unobserved = unobserved | counts
                backward |= live & unobserved
            if backward.all():
                break
        return backward

    def _locate(self, row: int) -> Span:
        """Where a network's row stands in the table. For one case, its rows are copies."""
        return self.cases.locate(row if self.cells else 0)

    def _report(self, network: PartNetwork, warn: bool) -> None:
        if self.strict:
            raise RuleError(*(self._in_row(gap, row) for row, gap in network.gaps))
        if warn and (self._backward_rows(network.copies) & ~network.complete).any():
            self._note(gap for _, gap in network.gaps)

    def _in_row(self, gap: Diagnostic, row: int) -> Diagnostic:
        where = self._locate(row)
        return evolve(gap, related=((where, "this row needs it"),)) if where.path else gap

    def _note_gap(self, variable: int) -> None:
        net, parents = self.net, self.parts.parents[variable].tolist()
        possible = [np.array([v is not None for v in net.values(parent)]) for parent in parents]
        family = CptFamily(variable, (), np.zeros((1, 0), np.intp), parents, possible)
        try:
            missing = tabulate(self.compiled, family).missing.ravel().nonzero()[0]
        except TooWide as error:
            self._refuse(np.array([variable]), error)
        else:
            if len(missing):
                self._note([faults.missing_rows(self.compiled, family, missing)])

    def _refuse(self, variables: Ids, error: TooWide) -> None:
        if self.needed[variables].any():
            variable = variables[self.parts.concluded[variables]].item(0)
            refusal = faults.too_wide(self.net, variable, error.cells)
            if self.strict:
                raise LimitError(refusal)
            self._note([refusal])

    def _note_priors(self, network: PartNetwork) -> None:
        """Hints at the uncertain facts that evidence would have moved, were they base rates."""
        ancestors = set(network.network.ancestry(network.evidence.known))
        held = (variable for variable in network.priorless if network.place[variable] in ancestors)
        hints = (faults.fact_as_prior(self.net, variable) for variable in islice(held, MOST_NOTES))
        self._note(filter(None, hints))

    def _note(self, notes: Iterable[Diagnostic]) -> None:
        self.found.notes.extend(islice(notes, MOST_NOTES - len(self.found.notes)))


def _with_fact(net: Net, variable: int, codes: Ids) -> Ids:
    """The codes, with a certain fact's value in the empty cells."""
    if (value := net.certain[variable]) < 0:
        return codes
    return np.where(
        codes == UNKNOWN, net.values(variable).index(net.constants.values[value]), codes
    )


def regrounded(compiled: CompiledNet) -> CompiledNet:
    """The net with the rules for every value that an uncertain fact leaves open.

    After `0.7: Color = red`, nothing supports `Color = blue`, so grounding drops the rules that
    ask for it. Jeffrey's rule gives blue a share of the rest, so they are needed again.
    """
    net = compiled.net
    facts = (net.program.facts[number] for number in net.sources.facts.compound)
    variables = {net.atoms.find(atom) for fact in facts for atom in variables_of(fact)}
    loose = [v for v in variables if net.sources.lower[net.propositions(v)].sum() < 1 - TOLERANCE]
    if not loose:
        return compiled
    inputs = {
        net.atoms.atom(v): [value for value in net.values(v) if value is not None]
        for v in (*sorted(loose), *net.inputs.nonzero()[0].tolist())
    }
    wide = ground(net.program, net.rulebook, inputs)
    return compile_net(wide, find_overrides(wide))


def _counterpart(variable: int, net: Net, other: Net) -> int:
    """The other net's number for a variable, or -1."""
    return other.atoms.find(net.atoms.atom(variable))


def _recoded(codes: Ids, variable: int, net: Net, wide: Net) -> Ids:
    """Codes of a variable's values, as the wide net has them."""
    values = wide.values(_counterpart(variable, net, wide))
    return np.array([*map(values.index, net.values(variable)), UNKNOWN], np.int32)[codes]


def _narrowed(probabilities: Floats, variable: int, net: Net, wide: Net) -> Floats:
    """The wide net's probabilities over the net's values. Values that it lacks join its last."""
    wide_values, values = wide.values(_counterpart(variable, net, wide)), net.values(variable)
    places = [values.index(value) if value in values else -1 for value in wide_values]
    return probabilities @ np.eye(len(values))[places]
