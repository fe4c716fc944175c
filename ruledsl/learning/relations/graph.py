"""Facts as a labelled graph: edges between two objects, and properties of one.

A relation with more than two arguments gives an edge label for each pair of them. Values give
tests by `=` and by thresholds, and a value that things may share is a node too.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.keys import Index, distinct, group
from ruledsl.arrays.ragged import Ragged, joined
from ruledsl.arrays.types import Ids, Mask
from ruledsl.learning.relations.facts import StatedFacts
from ruledsl.learning.rounding import short_number
from ruledsl.match.relation import Relation
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import BLANK, TOTALS, Atom, Definition, Literal, Term, Var

SOURCE, DESTINATION = Var("source"), Var("destination")
ANY = -1
"""In place of a node or a label: no particular one."""

_CELLS = 1 << 26  # in the table of properties, and again in the adjacency lists that are kept
_MOST_NAMED = 128  # properties that name a neighbour
_LEAST_NAMED = 5  # objects that share such a property
_OBJECT_TESTS, _EDGE_TESTS = 48, 6  # values or thresholds that are tried for one name


class EdgeLabel(NamedTuple):
    """A condition on SOURCE and DESTINATION. Label `k ^ 1` is label `k` reversed."""

    literal: Literal
    sources: Ids
    destinations: Ids


class ObjectProperty(NamedTuple):
    """A condition on SOURCE. It may be that of having an edge of a `label` to a `neighbour`."""

    literal: Literal
    members: Ids
    """An object occurs once for each fact that gives it the property."""
    label: int = ANY
    neighbour: int = ANY


class FactGraph:
    """Nodes are the numbers of constants. Conditions may use the `names` only."""

    def __init__(self, facts: StatedFacts, names: frozenset[str]) -> None:
        self.facts, self.program, self.constants = facts, facts.program, facts.constants
        relations = {**facts.true, **_defined(facts)}
        self.size = len(self.constants)
        self.uncertain = {name for name in facts.true if facts.base.uncertain_at(name)}
        self.labels: list[EdgeLabel] = []
        self.properties: list[ObjectProperty] = []
        for name, rows in relations.items():
            if name in names and rows.size:
                self._add(name, rows)
        self.properties += self._edge_properties()
        self.properties.sort(key=lambda one: -len(one.members))
        del self.properties[_CELLS // self.size :]

        self.counts = np.zeros((self.size, len(self.properties)), np.uint8)
        """For each node and property, whether no fact gives it, one does, or several do."""
        for column, one in enumerate(self.properties):
            self.counts[:, column] = np.bincount(one.members, minlength=self.size).clip(max=2)
        edges = [(one.label, one.neighbour) for one in self.properties]
        self.property_edges = np.array(edges, np.int32).reshape(-1, 2).T
        sources = joined(label.sources for label in self.labels)
        self.edge_ends = joined(label.destinations for label in self.labels)
        self.edge_labels = np.arange(len(self.labels)).repeat([len(e.sources) for e in self.labels])
        self.outgoing = Ragged.of(sources, self.size)
        """The numbers of the edges that leave each node."""
        self.between = Index([sources, self.edge_ends])
        self.adjacency = lru_cache(max(8, _CELLS // self.size // 2))(self._adjacency)
        self.pairs = lru_cache(32)(lambda label: Relation(self.labels[label][1:]))

    def _adjacency(self, label: int) -> Ragged:
        _, sources, destinations = self.labels[label]
        return Ragged.of(sources, self.size, destinations)

    def label_of(self, name: str) -> int:
        """The label of a yes/no relation with two arguments, or ANY."""
        literal = Literal(Atom(name, (SOURCE, DESTINATION)))
        return next((k for k, label in enumerate(self.labels) if label.literal == literal), ANY)

    def links(self, sources: Ids, destinations: Ids) -> Mask:
        """For each pair of nodes and each label, whether there is such an edge."""
        pairs, edges = self.between.join([sources, destinations])
        linked = np.zeros((len(sources), len(self.labels)), np.bool_)
        linked[pairs, self.edge_labels[edges]] = True
        return linked

    def _add(self, name: str, rows: Relation) -> None:
        signature = self.program.signatures[name]
        if signature.arity == 1:
            atom = Atom(name, (SOURCE,))
            for literal, passing in self._tests(atom, rows, _OBJECT_TESTS):
                self.properties.append(ObjectProperty(literal, passing.columns[0]))
            if not signature.yes_no and self._are_nodes(rows.columns[1]):
                self._add_label(Literal(atom, "=", DESTINATION), rows)
        if signature.arity > 2 and name in self.uncertain:
            return  # `_` reads certain facts only
        for first, second in combinations(range(signature.arity), 2):
            ends: dict[int, Term] = {first: SOURCE, second: DESTINATION}
            atom = Atom(name, tuple(ends.get(place, BLANK) for place in range(signature.arity)))
            for literal, passing in self._tests(atom, rows, _EDGE_TESTS):
                self._add_label(literal, Relation(tuple(passing.columns[k] for k in ends)))

    def _add_label(self, literal: Literal, pairs: Relation) -> None:
        sources, destinations = (column.astype(np.int32) for column in pairs.distinct().columns)
        reverse = literal.bind({SOURCE: DESTINATION, DESTINATION: SOURCE})
        self.labels.append(EdgeLabel(literal, sources, destinations))
        self.labels.append(EdgeLabel(reverse, destinations, sources))

    def _are_nodes(self, values: Ids) -> bool:
        """Whether values name things, as text and the keys of objects do, and measure nothing."""
        texts = np.isnan(self.constants.order(values)[values])
        return bool((texts | np.isin(values, self.facts.objects)).all())

    def _tests(self, atom: Atom, rows: Relation, most: int) -> Iterator[tuple[Literal, Relation]]:
        """The conditions on a variable's value, each with the rows that pass it."""
        if self.program.signatures[atom.name].yes_no:
            yield Literal(atom), rows
            return
        values, spelt = rows.columns[-1], self.constants.values
        kinds, counts = np.unique(values, return_counts=True)
        sizes = self.constants.order(kinds)
        ordered = ~np.isnan(sizes[kinds])
        for kind in np.argsort(-counts, kind="stable")[:most].tolist():
            if counts[kind] > 1 and (not ordered[kind] or len(kinds) <= most // 4):
                yield Literal(atom, "=", spelt[kinds[kind]]), rows.take(values == kinds[kind])
        ranked = values[np.argsort(sizes[values])[: counts[ordered].sum()]]
        steps = (ranked[1:] != ranked[:-1]).nonzero()[0]
        if len(steps) > most:
            quantiles = np.linspace(0, len(ranked), most + 2)[1:-1]
            steps = steps[distinct(steps.searchsorted(quantiles).clip(max=len(steps) - 1))]
        total = self.program.defined.get(atom.name) in TOTALS  # its zeros are not listed
        for step in steps.tolist():
            below, above = ranked[step : step + 2]
            bound = _bound(spelt[below], spelt[above])
            for op in (">=",) if total else (">=", "<"):
                passing = self.constants.test(values, op, np.full(len(values), above))
                yield Literal(atom, op, bound), rows.take(passing)

    def _edge_properties(self) -> list[ObjectProperty]:
        """Having some edge of a label, and having one to a much-linked neighbour."""
        properties, named = [], []
        for label, (literal, sources, destinations) in enumerate(self.labels):
            if literal.value == DESTINATION:
                continue  # the tests of its value say the same
            if literal.atom.name not in self.uncertain:
                properties.append(
                    ObjectProperty(literal.bind({DESTINATION: BLANK}), sources, label)
                )
            first, groups = group([destinations])
            counts = np.bincount(groups)
            for place in np.argsort(-counts, kind="stable")[:_MOST_NAMED].tolist():
                if counts[place] >= _LEAST_NAMED:
                    named.append((-counts[place], label, int(destinations[first[place]])))
        for _, label, node in sorted(named)[:_MOST_NAMED]:
            literal, sources, destinations = self.labels[label]
            literal = literal.bind({DESTINATION: self.constants.values[node]})
            properties.append(ObjectProperty(literal, sources[destinations == node], label, node))
        return properties


def _defined(facts: StatedFacts) -> dict[str, Relation]:
    written = {s.head.name for s in facts.program.statements if isinstance(s, Definition)}
    world = facts.base.world().relations if written else {}
    return {name: world[name] for name in sorted(written) if name in world}


def _bound(below: Constant, above: Constant) -> Constant:
    dated = isinstance(below, str) or isinstance(above, str)
    return above if dated else short_number(below, above)
