"""The independent parts of a network (its connected components), batched by shape.

First-order rules and the rows of a table repeat whole parts. Fingerprints find those, so that
100,000 patients are the members of one small batch.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.graphs import connected_components, descendants
from ruledsl.arrays.keys import fingerprint, group, set_fingerprints
from ruledsl.arrays.ragged import Grouping, Ragged, joined
from ruledsl.arrays.types import Ids, Mask
from ruledsl.belief.bayes.exact.network import NetworkBatch
from ruledsl.belief.bayes.exact.nodes import NodeArrays


class Parts(NamedTuple):
    """Parts of one shape. `nodes` is [place, member]."""

    nodes: Ids
    batch: NetworkBatch


def evidence_nodes(arrays: NodeArrays) -> Mask:
    return (arrays.known >= 0) | (arrays.finding >= 0)


def split(arrays: NodeArrays, wanted: Mask, evidence: Mask) -> Iterator[Parts]:
    """The parts with wanted nodes or this evidence. Barren nodes are left out."""
    relevant = wanted | evidence
    relevant |= descendants(arrays.parents, relevant.nonzero()[0])
    fitted = (evidence & (arrays.finding >= 0)).nonzero()[0]
    relevant[arrays.finding[fitted]] = True
    nodes = relevant.nonzero()[0]
    if not len(nodes):
        return
    children, parents = arrays.parents.gather(nodes)
    edges = joined([nodes[children], fitted]), joined([parents, arrays.finding[fitted]])
    first, part = group([connected_components(len(relevant), *edges)[nodes]])
    members = Ragged.of(part, len(first), nodes)
    place = np.zeros(len(relevant), np.intp)
    place[members.items] = np.arange(len(nodes)) - members.starts[members.owners]

    position = np.arange(len(children)) - children.searchsorted(children)
    links = set_fingerprints(children, fingerprint(position, place[parents]), len(nodes))
    finding = np.where(evidence & (arrays.finding >= 0), place[arrays.finding], -1)
    traits = place, arrays.size, wanted, evidence, finding, arrays.selector
    keys = fingerprint(links, *(trait[nodes] for trait in traits))
    shapes = np.unique(set_fingerprints(part, keys, len(first)), return_inverse=True)[1]
    for _, alike in Grouping(shapes, 0):
        copies = members.gather(alike)[1].reshape(len(alike), -1).T
        yield Parts(copies, _batch(arrays, copies, place, evidence))


def _batch(arrays: NodeArrays, copies: Ids, place: Ids, evidence: Mask) -> NetworkBatch:
    parents, tables, known, findings, widths = [], [], {}, {}, {}
    starts, entries = arrays.lower.starts, arrays.lower.items
    for number, (node, node_copies) in enumerate(zip(copies[:, 0].tolist(), copies, strict=True)):
        above = arrays.parents[node]
        parents.append(tuple(place[above].tolist()))
        shape = *arrays.size[above].tolist(), arrays.size.item(node), -1
        cells: Ids | slice = slice(starts.item(node), starts.item(node + 1))
        if len(node_copies) > 1:
            cells = np.arange(arrays.lower.sizes[node])[:, None] + starts[node_copies]
        table = entries[cells].reshape(shape)
        if (width := arrays.upper[cells].reshape(shape) - table).any():
            widths[number] = width
        elif len(node_copies) > 1 and (table == table[..., :1]).all():
            table = table[..., :1]
        tables.append(table)
        if evidence[node] and arrays.finding[node] >= 0:
            findings[number] = place.item(arrays.finding[node])
        elif evidence[node]:
            known[number] = arrays.known[node_copies]
    selectors = frozenset(arrays.selector[copies[:, 0]].nonzero()[0].tolist())
    return NetworkBatch(parents, tables, copies.shape[1], known, findings, widths, selectors)
