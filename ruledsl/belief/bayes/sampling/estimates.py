"""Monte Carlo estimates of posteriors: which sampler draws what leads to the evidence.

Importance sampling comes first, from a join graph if the tables can be built. If its weights are
uneven, the join graph is fitted to the uncertain evidence, and then Gibbs sampling takes over. If
that does not mix, more weighted worlds are drawn.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ruledsl.arrays.graphs import connected_components
from ruledsl.arrays.keys import distinct
from ruledsl.arrays.types import EMPTY, Floats, Ids, Mask
from ruledsl.belief.bayes.construction.builder import NetworkBuilder
from ruledsl.belief.bayes.construction.case import UNCERTAIN
from ruledsl.belief.bayes.construction.roles import Roles
from ruledsl.belief.bayes.exact.nodes import NODE_COST
from ruledsl.belief.bayes.exact.parts import evidence_nodes
from ruledsl.belief.bayes.sampling.confidence import FEWEST, USUAL
from ruledsl.belief.bayes.sampling.gibbs import gibbs
from ruledsl.belief.bayes.sampling.importance import HEALTHY, Estimates, ImportanceSampler, Upstream
from ruledsl.belief.bayes.sampling.join_graph import JoinGraph

_PARTS_AT_ONCE = 32
_UPSTREAM_CELLS = 4_000_000


def sample(
    builder: NetworkBuilder, variables: Mask, part: Ids, samples: int | None, seed: int
) -> Iterator[Estimates]:
    """Estimates for variables with all their ancestors. Those of each `part` are weighed apart."""
    weighed = distinct(part[variables & (builder.observed | builder.fitted)])
    sets = [variables & ~np.isin(part, weighed)]
    for start in range(0, len(weighed), _PARTS_AT_ONCE):
        sets.append(variables & np.isin(part, weighed[start : start + _PARTS_AT_ONCE]))
    return (_estimates(builder, chosen, part, samples, seed) for chosen in sets if chosen.any())


def _estimates(
    builder: NetworkBuilder, variables: Mask, part: Ids, samples: int | None, seed: int
) -> Estimates:
    case, evidence = builder.case, variables & builder.observed
    roles = Roles(builder.code, builder.observed, builder.kept, builder.needs_cause)

    fitted = variables & builder.fitted
    if not (evidence | fitted).any():
        return ImportanceSampler(builder, variables, part, seed, None).estimates(samples)
    graph = roles.graph(case)
    ancestors = builder.with_their_facts(graph.ancestors(evidence) & variables)
    upstream = _join_graph(NetworkBuilder(case, roles, folding=False), ancestors)
    sampler = ImportanceSampler(builder, variables, part, seed, upstream)
    count = samples or min(sampler.affordable, USUAL)
    if estimates := sampler.if_healthy(count):
        return estimates
    if fitted.any():
        behind = builder.with_their_facts(graph.ancestors(evidence | fitted) & variables)
        if proposal := _join_graph(NetworkBuilder(case, roles, folding=False), behind, True):
            guided = ImportanceSampler(builder, variables, part, seed, proposal)
            if estimates := guided.if_healthy(samples or min(guided.affordable, USUAL)):
                return estimates
    if not evidence.any():
        return sampler.estimates(samples)
    count = max(min(count, FEWEST), int(HEALTHY * count))
    if not graph.cyclic[ancestors].any() and (chains := _chains(builder, ancestors, count, seed)):
        return ImportanceSampler(builder, variables, part, seed, chains).estimates(count)
    sampler.adapt()
    return sampler.estimates(samples)


def _join_graph(builder: NetworkBuilder, variables: Mask, fitting: bool = False) -> Upstream | None:
    """None if the tables are too many, open or interpolated. `fitting` heeds uncertain evidence."""
    builder.nodes.limit = _UPSTREAM_CELLS
    if not 0 < NODE_COST * variables.sum() <= _UPSTREAM_CELLS:
        return None
    builder.add(variables)
    if (builder.too_wide | builder.open).any() or not builder.built.any():
        return None
    if (arrays := builder.nodes.arrays()).lower.items.min() < 0:
        return None
    built, observed = builder.built.nonzero()[0], evidence_nodes(arrays).nonzero()[0]
    labels = connected_components(len(arrays.size), arrays.parents.owners, arrays.parents.items)
    owners = np.full(len(labels), built[0])
    owners[labels[builder.node[built]]] = built
    owners[labels[observed]] = builder.evidence_variables(observed)
    graph = JoinGraph(arrays)
    if fitting:
        findings = (arrays.finding >= 0).nonzero()[0].tolist()
        graph.fit({node: arrays.lower[arrays.finding.item(node)] for node in findings})

    def draw(worlds: slice, rng: np.random.Generator) -> tuple[Ids, Floats]:
        codes, logs = graph.draw(worlds.stop - worlds.start, rng)
        return codes[builder.node[built]], logs

    return Upstream(built, owners[labels], draw)


def _chains(builder: NetworkBuilder, variables: Mask, count: int, seed: int) -> Upstream | None:
    members = (variables & ((builder.code == UNCERTAIN) | builder.observed)).nonzero()[0]
    if (codes := gibbs(builder, members, count, seed)) is None:
        return None

    def draw(worlds: slice, rng: np.random.Generator) -> tuple[Ids, Floats]:
        chains = np.arange(worlds.start, worlds.stop)  # the last word's spare worlds do not count
        return codes.take(chains, axis=1, mode="wrap"), np.zeros((0, len(chains)))

    return Upstream(members, EMPTY, draw)
