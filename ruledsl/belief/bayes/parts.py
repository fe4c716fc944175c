"""The independent parts of a net (its connected components), grouped by shape.

Given the certain variables, no part bears on another. First-order rules repeat CPTs and whole
parts. Fingerprints find those, so that 100,000 patients are the rows of one small network.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

import numpy as np

from ruledsl.arrays.digraph import postorder
from ruledsl.arrays.graphs import adjacency, connected_components
from ruledsl.arrays.keys import Index, distinct, fingerprint, group, set_fingerprints
from ruledsl.arrays.ragged import Ragged, joined
from ruledsl.arrays.types import Ids, Mask
from ruledsl.belief.ml.compiled import CompiledNet
from ruledsl.belief.net import DependencyGraph
from ruledsl.data.table import UNKNOWN
from ruledsl.syntax.tree import TOLERANCE


class Parts:
    """Arrays by variable. A `fixed` variable is certain in every row.

    It belongs to the part of its parents, as their evidence, and its value is folded into the CPTs
    of its children. The `graph` may be that of several copies of the net.
    """

    def __init__(self, compiled: CompiledNet, graph: DependencyGraph, fixed: Mask) -> None:
        self.compiled, self.net, self.graph, self.fixed = compiled, compiled.net, graph, fixed
        net, count = compiled.net, len(fixed)
        self.concluded: Mask = np.bincount(graph.head[graph.live], minlength=count) > 0
        self.free: Mask = ~fixed & (self.concluded | graph.source)
        self.uncertain: Mask = ~fixed & graph.source
        tails, heads = graph.links
        self._links = tails, heads = tails[self.free[tails]], heads[self.free[tails]]
        sources = self.uncertain.nonzero()[0]
        copies, variables = np.divmod(sources, len(net.atoms))
        first, fact = group([copies, net.sources.group[variables] + 1])
        self.leader: Ids = np.arange(count)
        """The first of the uncertain variables of each one's fact."""
        self.leader[sources] = sources[first[fact]]
        edges = joined([sources, tails]), joined([self.leader[sources], heads])
        self.label = connected_components(count, *edges)

    @classmethod
    def of(cls, compiled: CompiledNet, known: Mapping[int, Ids]) -> Parts:
        """The parts that all the rows share. `known` has the rows' values, or UNKNOWN."""
        fixed = compiled.net.certain >= 0
        fixed[[0, *(variable for variable, codes in known.items() if codes.min() != UNKNOWN)]] = (
            True
        )
        return cls(compiled, compiled.net.graph, fixed)

    @cached_property
    def parents(self) -> Ragged:
        """Each variable's free parents, in ascending order."""
        return adjacency(self._links[1], self._links[0], len(self.label))

    @cached_property
    def members(self) -> Ragged:
        """The variables under each label."""
        variables = (self.concluded | self.free).nonzero()[0]
        return Ragged.of(self.label[variables], len(self.label), variables)

    @cached_property
    def region(self) -> Ids:
        """A label shared by the parts that rules join, even through certain variables."""
        graph, label = self.graph, self.label
        real = graph.read > 0
        edges = label[graph.read[real]], label[graph.head[graph.readers[real]]]
        return connected_components(len(label), *edges)[label]

    @cached_property
    def backward(self) -> Mask:
        """The parts in which a rule leads from an unobserved variable to an observed one."""
        graph = self.graph
        (tails, heads), observed = graph.links, graph.source | graph.inputs
        return self.touching(tails[(self.free & ~graph.source)[tails] & observed[heads]])

    @cached_property
    def gapped(self) -> Mask:
        """The variables that need a full CPT, but whose rules are plainly too few to fill it.

        A condition on a parent that is sure to take both of two values halves what a rule covers.
        """
        graph, count = self.graph, len(self.label)
        halving = self.free & np.resize(self.net.indicators.binary, count) & ~graph.inputs
        halving[graph.head[graph.live & np.resize(self.compiled.extreme, len(graph.head))]] = False
        halvings = np.bincount(graph.readers, halving[graph.read], len(graph.head))
        covered = np.bincount(graph.head, graph.live * 0.5**halvings, count)
        needed = self.free & ~self.uncertain
        needed[self._links[1]] = True
        return self.concluded & (covered < 1 - TOLERANCE) & needed & (~graph.inputs | self.fixed)

    def touching(self, variables: Ids | Mask) -> Mask:
        """The variables of the parts that hold any of these."""
        return _sharing(self.label, variables)

    def around(self, variables: Ids | Mask) -> Mask:
        """The variables of the regions that hold any of these."""
        return _sharing(self.region, variables)

    def parents_first(self, variables: Iterable[int]) -> Iterator[int]:
        """These variables and their ancestors, found lazily."""
        return postorder(variables, lambda variable: self.parents[variable].tolist())


def _sharing(labels: Ids, variables: Ids | Mask) -> Mask:
    marked = np.zeros(len(labels), np.bool_)
    marked[labels[variables]] = True
    return marked[labels]


FEW = 8  # parts take less time to solve than to compare


class Shapes:
    """Finds the variables with equal CPTs, and the parts that are isomorphic."""

    def __init__(self, parts: Parts) -> None:
        self.parts, self.net = parts, parts.net

    @cached_property
    def kind(self) -> Ids:
        """A fingerprint of what each variable's instances say of its first, second, ... parent."""
        net, parents, indicators = self.net, self.parts.parents, self.net.indicators
        count, conditions = len(net.atoms), net.conditions
        named = slice(indicators.value_count)
        values = fingerprint(
            indicators.domain,
            set_fingerprints(
                indicators.variable[named], fingerprint(indicators.value[named]), count
            ),
        )

        def proposition_keys(propositions: Ids) -> Ids:
            tested = propositions >> 1
            return fingerprint(
                values[indicators.variable[tested]],
                indicators.op[tested],
                indicators.value[tested],
                propositions & 1,
            )

        free = self.parts.free[net.variable_of(conditions.items)] & net.live[conditions.owners]
        owners, tested = conditions.owners[free], conditions.items[free]
        heads = net.head[owners]
        link = Index([parents.owners, parents.items]).find([heads, net.variable_of(tested)])
        body = set_fingerprints(
            owners,
            fingerprint(link - parents.starts[heads], proposition_keys(tested)),
            len(net.head),
        )
        instances = fingerprint(net.rule, proposition_keys(net.conclusion), body) * net.live
        pairs = self.parts.compiled.overrides.overriders
        overriders = set_fingerprints(pairs.owners, instances[pairs.items], len(instances))
        return fingerprint(
            values, set_fingerprints(net.head, fingerprint(instances, overriders) * net.live, count)
        )

    @cached_property
    def two_valued(self) -> Mask:
        """The uncertain sources with two values, whose fact is a distribution over just those."""
        net, parts = self.net, self.parts
        alone = np.bincount(parts.leader)[parts.leader] == 1
        assigned = net.sources.lower.reshape(-1, 2)[
            net.indicators.first.clip(max=len(net.indicators) - 1)
        ]
        whole: Mask = net.indicators.binary & alone & (assigned.sum(axis=1) > 1 - TOLERANCE)
        return whole & parts.uncertain

    def alike(self, chosen: Mask, apart: bool = False) -> Iterator[Ids]:
        """The parts of the chosen variables, a shape at a time, as variables [part, place].

        With `apart`, each part comes alone.
        """
        parts = self.parts
        labels = distinct(parts.label[chosen])
        if apart or len(labels) <= FEW:
            yield from (parts.members[label][None, :] for label in labels.tolist())
            return
        owners, variables = parts.members.gather(labels)
        variables = variables[np.lexsort((self.kind[variables], owners))]
        members = Ragged.sized(parts.members.sizes[labels], variables)
        place = np.zeros(len(parts.label), np.intp)
        place[variables] = np.arange(len(variables)) - members.starts[owners]

        children, parents = parts.parents.gather(variables)
        order = np.arange(len(children)) - children.searchsorted(children)
        links = set_fingerprints(children, fingerprint(order, place[parents]), len(variables))
        facts = np.where(self.two_valued[variables], -1, variables * parts.uncertain[variables])
        fingerprints = fingerprint(place[variables], self.kind[variables], links, facts)
        shapes = np.unique(
            set_fingerprints(owners, fingerprints, len(labels)), return_inverse=True
        )[1]
        together = Ragged.of(shapes, shapes.max() + 1)
        for shape in np.argsort(group([shapes])[0]).tolist():
            yield members.gather(together[shape])[1].reshape(len(together[shape]), -1)
