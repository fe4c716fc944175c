"""The ground net: variables, instances, and what the facts say."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from attrs import frozen

from ruledsl.arrays.keys import distinct, group
from ruledsl.arrays.ragged import Ragged, joined
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ground.atoms import Atoms
from ruledsl.belief.ground.cells import UNNAMED, Cells
from ruledsl.belief.ground.ground_rules import OPS, UNEQUAL
from ruledsl.belief.ground.instances import Instances
from ruledsl.belief.ground.rulebook import OPEN
from ruledsl.belief.ground.seeding import Sources
from ruledsl.belief.ground.thresholds import Thresholds
from ruledsl.belief.ml.exceptions import overridden
from ruledsl.belief.ml.ladders import Ladder
from ruledsl.belief.ml.order import components, graph, live_instances
from ruledsl.belief.ml.wiring import NOISE, Wiring, wire
from ruledsl.match.constants import Constants
from ruledsl.match.matcher import Matcher
from ruledsl.match.patterns import Worlds
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import TOLERANCE, Literal, Var


@frozen(eq=False, slots=False)
class Net:
    """Arrays by variable, by instance or by proposition (see `cells`).

    Defined atoms and comparisons are no conditions here: they were tested in matching.
    """

    matcher: Matcher
    worlds: Worlds
    """The one state that definitions read."""
    atoms: Atoms
    cells: Cells
    thresholds: Thresholds | None
    sources: Sources
    inputs: Mask
    """The variables that a table's rows may give."""
    instances: Instances
    conclusion: Ids
    conditions: Ragged
    """A repeated condition has become ALWAYS."""
    all_live: bool

    @property
    def program(self) -> Program:
        return self.matcher.program

    @property
    def constants(self) -> Constants:
        return self.matcher.constants

    @property
    def source(self) -> Mask:
        return self.sources.mask

    @property
    def rule(self) -> Ids:
        return self.instances.rule

    def substitution(self, instance: int) -> dict[Var, Constant]:
        return self.instances.substitution(instance)

    def variable_of(self, propositions: Ids) -> Ids:
        return self.cells.variable.take(propositions >> 1)

    @cached_property
    def head(self) -> Ids:
        return self.variable_of(self.conclusion)

    @cached_property
    def read(self) -> Ids:
        """The variable of each entry of `conditions`."""
        return self.variable_of(self.conditions.items)

    @cached_property
    def concluding(self) -> Ragged:
        return Ragged.of(self.head, len(self.atoms))

    @cached_property
    def certain(self) -> Ids:
        """The value of each certain source, and -1 for the other variables."""
        cells = self.cells
        sure = (self.sources.lower[: 2 * cells.value_count] >= 1 - TOLERANCE).nonzero()[0]
        values, variables = np.full(len(self.atoms), -1, np.int32), self.variable_of(sure)
        naming = (sure % 2 == 0) | cells.binary[variables]
        values[variables[naming]] = cells.named(sure[naming])
        return values

    @cached_property
    def refuted(self) -> Mask:
        """The instances with a condition on a source that has no support."""
        propositions, refuted = self.conditions.items, np.zeros(len(self.rule), np.bool_)
        if not self.all_live:
            fixed = (self.source & ~self.inputs)[self.read]
            refuted[self.conditions.owners[fixed & (self.sources.lower[propositions] <= NOISE)]] = (
                True
            )
        return refuted

    @cached_property
    def live(self) -> Mask:
        if self.all_live:
            return ~self.refuted
        read = self.read
        waiting = ~(self.source | self.inputs)[read]
        owners = self.conditions.owners[waiting]
        return live_instances(self.head, owners, read[waiting], ~self.refuted, len(self.atoms))

    @cached_property
    def links(self) -> tuple[Ids, Ids]:
        """From each live instance's conditions' variables to its conclusion's, sources included."""
        read, owners = self.read, self.conditions.owners
        wanted = (self.live[owners] & (read > 0)).nonzero()[0]
        return read[wanted], self.head[owners[wanted]]

    @cached_property
    def component(self) -> Ids:
        """A label that variables share if `links` lead from each to the other."""
        return components(graph(*self.links, len(self.atoms)))

    @cached_property
    def cyclic(self) -> Mask:
        """Whether `links` lead from a variable back to it."""
        tails, heads = self.links
        cyclic = np.zeros(len(self.atoms), np.bool_)
        cyclic[heads[self.component[tails] == self.component[heads]]] = True
        return cyclic

    def parents(self, variable: int) -> Ids:
        own = self.concluding[variable]
        read = distinct(self.variable_of(self.conditions.gather(own[self.live[own]])[1]))
        return read[read > 0]

    @cached_property
    def ladders(self) -> list[Ladder]:
        book, found = self.instances.book, []
        for chain in book.chains:
            instances = book.ground.numbers.searchsorted([n for rung in chain for n in rung])
            rungs = np.arange(len(chain)).repeat(list(map(len, chain)))
            if (kept := ~self.refuted[instances]).any():
                found.append(Ladder(instances[kept], group([rungs[kept]])[1]))
        return found

    def overriders_of(self, instance: int) -> Ids:
        found = [self.overriders[instance]]
        for instances, rungs in self.ladders:
            found += (instances[rungs > rung] for rung in rungs[instances == instance])
        return np.sort(joined(found))

    def beaten(self, asked: Ids, support: Floats) -> Mask:
        """Whether an instance with support overrides each of those asked about."""
        owners, overriders = self.overriders.gather(asked)
        beaten: Mask = np.bincount(owners, support[overriders] > 0, len(asked)) > 0
        for instances, rungs in self.ladders:
            top = rungs[support[instances] > 0].max(initial=0)
            beaten |= np.isin(asked, instances[rungs < top])
        return beaten

    @cached_property
    def overriders(self) -> Ragged:
        """By instance, but for those on its own ladder."""
        general, specific = overridden(self.instances, ~self.refuted, self.program.limits)
        return Ragged.of(general, len(self.rule), specific)

    @cached_property
    def wiring(self) -> Wiring:
        return wire(self, self.instances.book.probabilities)

    def values(self, variable: int) -> tuple[Constant | None, ...]:
        """All its values if they are known. If not, those mentioned, then None for the rest."""
        cells, known = self.cells, self.constants.values
        if cells.domain[variable] != OPEN:
            return tuple(known[value] for value in cells.domains[cells.domain[variable]])
        first = cells.first[variable]
        own = (known[value] for value in cells.value[first : first + cells.width[variable]])
        named = (value for value in own if value != UNNAMED)
        return (*sorted(named, key=lambda value: (isinstance(value, str), value)), None)

    def value_ids(self, values: Iterable[Constant | None]) -> Ids:
        return self.constants.ids(UNNAMED if value is None else value for value in values)

    def propositions(self, variable: int) -> Ids:
        """`variable = value`, for each of its values."""
        values = self.value_ids(self.values(variable))
        return self.cells.equalities(np.full(len(values), variable), values)

    def literal(self, proposition: int) -> Literal:
        cells, cell = self.cells, proposition >> 1
        variable, op, value = cells.variable[cell], cells.op[cell], cells.value[cell]
        if proposition & 1 and cells.binary[variable]:
            value = cells.named(np.array([proposition]))[0]
        elif proposition & 1:
            op = UNEQUAL
        return Literal(self.atoms.atom(variable), OPS[op], self.constants.values[value])
