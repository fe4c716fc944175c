"""The rows of a table as evidence on one complete network, which is far quicker than a copy each.

With no open row and no cycle of `likeliest` rules, a cell changes no variable's role but its own.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from attrs import evolve

from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.bayes.construction.builder import NetworkBuilder
from ruledsl.belief.bayes.construction.case import UNCERTAIN, GroundCase
from ruledsl.belief.bayes.construction.roles import assign_roles
from ruledsl.belief.bayes.exact.elimination import TooWide
from ruledsl.belief.bayes.exact.marginals import BucketTree, bucket_trees
from ruledsl.belief.bayes.exact.network import NetworkBatch
from ruledsl.belief.bayes.exact.parts import evidence_nodes, split
from ruledsl.belief.cases import Observations
from ruledsl.belief.ground.net import CAUSES, DependencyGraph
from ruledsl.belief.ml.compiled import CompiledNet
from ruledsl.belief.ml.propagation import Propagation
from ruledsl.belief.solution import BY_BAYES, Answers
from ruledsl.diagnostics import RuleError

_AT_ONCE = 4_000_000  # rows times propositions


class SharedNetwork:
    """Answers the rows whose cells are possible. The others are `left` to a copy each."""

    def __init__(self, builder: NetworkBuilder, observations: Observations, wanted: Mask) -> None:
        self.case, self.count = builder.case, observations.cases.count
        self.left: list[Ids] = []
        arrays, cells = builder.nodes.arrays(), _cells(builder.case, observations)
        variable_at = {builder.node.item(v): v for v in (*wanted.nonzero()[0].tolist(), *cells)}
        marked = np.isin(np.arange(len(arrays.size)), list(variable_at))
        self.parts: list[tuple[NetworkBatch, list[BucketTree], dict[int, int]]] = []
        for nodes, batch in split(arrays, marked, evidence_nodes(arrays)):
            for member, member_nodes in enumerate(nodes.T.tolist()):
                at = {
                    place: variable_at[n]
                    for place, n in enumerate(member_nodes)
                    if n in variable_at
                }
                one = batch.take(np.array([member]))
                known = {place: codes.repeat(self.count) for place, codes in one.known.items()}
                known |= {place: cells[v] for place, v in at.items() if v in cells}
                one = evolve(one, count=self.count, known=known)
                asked = [place for place, variable in at.items() if wanted[variable]]
                self.parts.append((one, bucket_trees(one, asked, builder.nodes.limit), at))

    @classmethod
    def of(
        cls, compiled: CompiledNet, observations: Observations, wanted: Mask
    ) -> SharedNetwork | None:
        """None unless rules conclude every column, and all that matters is a complete network."""
        net, columns = compiled.net, observations.variables
        inputs = net.inputs.copy()
        inputs[columns] = False
        edges = net.head, net.conditions.owners, net.read
        graph = DependencyGraph(*edges, net.source, inputs, net.refuted, assumed=net.assumed)
        case = GroundCase(compiled, graph, net.conditions, compiled.given)
        chosen = wanted.copy()
        chosen[columns] = True
        if not case.concluded[chosen].all() or net.source[chosen].any():
            return None
        if (graph.cyclic & (case.way != CAUSES)).any():
            return None
        try:
            roles = assign_roles(case, backward=True)
            builder = NetworkBuilder(case, roles, folding=False)
            if builder.fitted.any() or (net.source & case.concluded & ~roles.observed).any():
                return None
            builder.add(
                builder.with_their_facts(roles.graph(case).ancestors(chosen | roles.observed))
            )
            if (builder.open | builder.too_wide | (builder.observed != roles.observed)).any():
                return None
            return cls(builder, observations, wanted)
        except (TooWide, RuleError):  # the cells of a row may avoid either
            return None

    def answers(self) -> Iterator[Answers]:
        case, step = self.case, max(_AT_ONCE // len(self.case.stated), 1)
        for start in range(0, self.count, step):
            rows = np.arange(start, min(start + step, self.count))
            possible, posteriors = np.ones(len(rows), np.bool_), dict[int, Floats]()
            for batch, trees, variable_at in self.parts:
                for tree in trees:
                    marginals = tree.marginals(batch.take(rows))
                    possible &= marginals.possible
                    posteriors |= {
                        variable_at[node]: table for (node,), table in marginals.of.items()
                    }
            self.left.append(rows[~possible])
            lower = np.zeros((len(case.stated), possible.sum()))
            for variable, marginal in posteriors.items():
                propositions = case.value_propositions(np.array([variable]))[2]
                lower[propositions ^ 1] = 1 - marginal[:, possible]
                lower[propositions] = marginal[:, possible]
            if possible.any():
                origin = np.broadcast_to(np.int8(BY_BAYES), (len(case), lower.shape[1]))
                yield Answers(rows[possible], Propagation(case.compiled, lower, False), origin)


def _cells(case: GroundCase, observations: Observations) -> dict[int, Ids]:
    """Each column's cells, in the case's codes."""
    cells = {}
    for variable, column in observations.known.items():
        code = {value: code for code, value in enumerate(case.constants(variable))}
        codes = [*map(code.__getitem__, case.net.values(variable)), UNCERTAIN]
        cells[variable] = np.array(codes, np.int32)[column]
    return cells
