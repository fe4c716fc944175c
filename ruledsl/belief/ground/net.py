"""The ground net, as data: variables, rule instances, and what the facts say.

The properties here only index those arrays. The passes that give them meaning are in `infer`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from ruledsl.arrays.graphs import count_down, descendants, strong_component_labels
from ruledsl.arrays.keys import distinct, marked, select
from ruledsl.arrays.ragged import Ragged
from ruledsl.arrays.types import EMPTY, Floats, Ids, Mask
from ruledsl.belief.ground.propositions import (
    OPEN,
    OPS,
    UNEQUAL,
    UNNAMED,
    Indicators,
    Thresholds,
    VariableIndex,
    natural,
)
from ruledsl.belief.ground.rulebook import Rulebook, RuleQuery
from ruledsl.belief.ground.sources import Sources
from ruledsl.match.constants import Constants
from ruledsl.match.matcher import Matcher
from ruledsl.match.patterns import Worlds
from ruledsl.match.query import Bindings
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import TOLERANCE, Literal, Var

NOISE = 1e-12
"""Support this small is rounding error, and counts as none."""

LIKELIEST, CAUSES, EVIDENCE = range(3)
"""The ways in which the rules about a variable combine."""


class InstanceBlock(NamedTuple):
    """The instances of one matched rule, numbered from `start`."""

    query: RuleQuery
    start: int
    bindings: Bindings
    literals: list[Literal]
    """The conditions that are on variables of the net."""


@frozen(eq=False, repr=False, slots=False)
class RuleInstances:
    """The rows of the rulebook's ground table, followed by the blocks."""

    rulebook: Rulebook
    constants: Constants
    blocks: Mapping[int, InstanceBlock]
    folded: Collection[str]
    """The names that matching alone tested, and that have no variables."""
    rounds: Sequence[tuple[int, int]]
    """The start and end of each range of instances, in the order in which they were found."""

    @property
    def recursive(self) -> bool:
        """Whether some rule was matched in more than one round."""
        return len(self.rounds) > 1 + len(self.blocks)

    @cached_property
    def rule(self) -> Ids:
        """Each instance's rule."""
        return self.spread(np.arange(len(self.rulebook.probabilities), dtype=np.int32))

    def spread(self, by_rule: NDArray[Any]) -> NDArray[Any]:
        """For each instance, its rule's entry."""
        rules, sizes = self._runs
        return by_rule[rules].repeat(sizes)

    @cached_property
    def _runs(self) -> tuple[Ids, Ids]:
        """The rule of each ground row and each block, and how many instances that is."""
        rows, blocks = self.rulebook.ground.numbers, self.blocks
        sizes = np.array([block.bindings.size for block in blocks.values()], np.intp)
        rules = np.array(list(blocks), np.int32)
        return np.append(rows, rules), np.append(np.ones(len(rows), np.intp), sizes)

    def of_rule(self, number: int) -> tuple[int, Bindings] | None:
        """The rule's first instance and its bindings, if it has any."""
        if block := self.blocks.get(number):
            return block.start, block.bindings
        start, bindings = self.rulebook.ground.of_rule(number, self.constants)
        return (start, bindings) if bindings.size else None

    def substitution(self, instance: int) -> dict[Var, Constant]:
        number = int(self.rule[instance])
        if block := self.blocks.get(number):
            return block.bindings.substitution(instance - block.start)
        variables = self.rulebook.program.belief_rules[number].variables
        return dict(zip(variables, self.rulebook.ground.binding(instance), strict=True))


@frozen(eq=False, repr=False, slots=False)
class DependencyGraph:
    """Instance `i` concludes the variable `head[i]`, and instance `readers[j]` reads `read[j]`."""

    head: Ids
    readers: Ids
    read: Ids
    source: Mask
    inputs: Mask
    refuted: Mask
    all_live: bool = False
    assumed: Mask | None = None
    """The conditions that hold if nothing concludes their variable, as `~V` among causes does."""

    @cached_property
    def live(self) -> Mask:
        """The unrefuted instances that read only sources, inputs and live conclusions."""
        if self.all_live:
            return ~self.refuted
        pending = ~(self.source | self.inputs)[self.read]
        if self.assumed is not None:
            pending &= ~self.assumed
        readers, count = self.readers[pending], len(self.source)
        waiting = np.bincount(readers, minlength=len(self.head)) + self.refuted
        reading = Ragged.of(self.read[pending], count, readers)
        reached = np.zeros(count, np.bool_)
        ready = (waiting == 0).nonzero()[0]
        while len(ready):
            variables = self.head[ready]
            variables = distinct(variables[~reached[variables]])
            reached[variables] = True
            ready = count_down(waiting, reading.gather(variables)[1])
        live: Mask = waiting == 0
        return live

    @cached_property
    def links(self) -> tuple[Ids, Ids]:
        """The edges from what each live instance reads to what it concludes, sources included."""
        chosen = self.read > 0
        if not self.live.all():
            chosen &= self.live[self.readers]
        return select(self.read, chosen), self.head[select(self.readers, chosen)]

    def heads(self, instances: Mask) -> Mask:
        """The variables that these instances conclude."""
        if instances.all():
            return self._concluded.copy()
        return marked(select(self.head, instances), len(self.source))

    def reading(self, variables: Mask) -> Mask:
        """The instances that read one of these variables."""
        if self._covers(variables):
            return self._conditional.copy()
        return marked(select(self.readers, variables[self.read]), len(self.head))

    def _covers(self, variables: Mask) -> bool:
        """Whether instances read no other variables than these."""
        return not (self._read & ~variables).any()

    @cached_property
    def _concluded(self) -> Mask:
        return marked(self.head, len(self.source))

    @cached_property
    def _read(self) -> Mask:
        return marked(self.read, len(self.source))

    @cached_property
    def _conditional(self) -> Mask:
        return marked(self.readers, len(self.head))

    def readers_among(self, variables: Mask) -> Ragged:
        """For each of these variables, the instances that read it and conclude one of them."""
        if not variables.any():
            return Ragged.of(EMPTY, len(variables))
        inner = np.ones(len(self.read), np.bool_)
        if not self._covers(variables):
            inner = variables[self.read]
        if (self._concluded & ~variables).any():
            inner &= variables[self.head][self.readers]
        return Ragged.of(select(self.read, inner), len(variables), select(self.readers, inner))

    def ancestors(self, variables: Mask, through: Mask | None = None) -> Mask:
        """These variables, and those from which unrefuted instances lead to them."""
        if self._covers(variables) or not variables.any():
            return variables.copy()
        further = ~variables[self.read]  # only these links can add anything
        few = np.count_nonzero(further) < len(further) // 8
        parents = self._parents_by(further) if few else self._parents
        return variables | descendants(parents, variables.nonzero()[0], through)

    @cached_property
    def _parents(self) -> Ragged:
        return self._parents_by(np.ones(len(self.read), np.bool_))

    def _parents_by(self, links: Mask) -> Ragged:
        readers, read = select(self.readers, links), select(self.read, links)
        usable = ~self.refuted[readers]
        return Ragged.of(self.head[select(readers, usable)], len(self.source), select(read, usable))

    @cached_property
    def component(self) -> Ids:
        """The label of each variable's strongly connected component."""
        tails, heads = self.links
        return strong_component_labels(Ragged.of(tails, len(self.source), heads))

    @cached_property
    def cyclic(self) -> Mask:
        """The variables that lie on a cycle."""
        tails, heads = self.links
        cyclic = np.zeros(len(self.source), np.bool_)
        cyclic[heads[self.component[tails] == self.component[heads]]] = True
        return cyclic


@frozen(eq=False, repr=False, slots=False)
class Net:
    """Arrays by variable, by instance or by proposition (see `propositions`).

    Defined atoms and comparisons are not among the conditions: matching has tested them.
    """

    matcher: Matcher
    worlds: Worlds
    """The one state that definitions read."""
    atoms: VariableIndex
    indicators: Indicators
    thresholds: Thresholds | None
    sources: Sources
    inputs: Mask
    """The variables that a table's rows may give."""
    instances: RuleInstances
    conclusion: Ids
    conditions: Ragged
    """A repeated condition has become ALWAYS."""
    all_live: bool
    """Whether matching has already shown that every instance is live."""

    @property
    def program(self) -> Program:
        return self.matcher.program

    @property
    def constants(self) -> Constants:
        return self.matcher.constants

    @property
    def rulebook(self) -> Rulebook:
        return self.instances.rulebook

    @property
    def source(self) -> Mask:
        return self.sources.mask

    @property
    def rule(self) -> Ids:
        return self.instances.rule

    @property
    def live(self) -> Mask:
        return self.graph.live

    @cached_property
    def head(self) -> Ids:
        """The variable that each instance concludes."""
        return self.variable_of(self.conclusion)

    @cached_property
    def read(self) -> Ids:
        """The variable of each item of `conditions`."""
        return self.variable_of(self.conditions.items)

    @cached_property
    def concluding(self) -> Ragged:
        """The instances that conclude each variable."""
        return Ragged.of(self.head, len(self.atoms))

    @cached_property
    def certain(self) -> Ids:
        """The value of each certain source, and -1 for the other variables."""
        return self.certain_values(self.sources.lower)

    @cached_property
    def refuted(self) -> Mask:
        """The instances with a condition to which a fact gives no support."""
        refuted = np.zeros(len(self.conclusion), np.bool_)
        if not self.all_live:
            fixed = (self.source & ~self.inputs)[self.read]
            unsupported = self.sources.lower[self.conditions.items] <= NOISE
            refuted[self.conditions.owners[fixed & unsupported]] = True
        return refuted

    @cached_property
    def graph(self) -> DependencyGraph:
        edges = self.head, self.conditions.owners, self.read
        states = self.source, self.inputs, self.refuted
        return DependencyGraph(*edges, *states, self.all_live, self.assumed)

    @cached_property
    def way(self) -> Ids:
        ways = np.zeros(len(self.atoms), np.int8)
        ways[self.atoms.named(self.program.combining("causes"))] = CAUSES
        ways[self.atoms.named(self.program.combining("evidence"))] = EVIDENCE
        return ways

    @cached_property
    def unchained(self) -> Mask:
        return self.atoms.named(self.program.unchained)

    @cached_property
    def assumed(self) -> Mask | None:
        if not self.program.combining("causes"):
            return None
        negated: Mask = (self.way[self.read] == CAUSES) & (self.conditions.items & 1 == 1)
        return negated

    @cached_property
    def positions(self) -> Ids:
        """Each instance's place among those that conclude its variable."""
        concluding, positions = self.concluding, np.empty(len(self.head), np.intp)
        positions[concluding.items] = (
            np.arange(len(positions)) - concluding.starts[concluding.owners]
        )
        return positions

    @cached_property
    def named_by_rules(self) -> Mask:
        """By indicator, all but those of undeclared values that only facts and cells mention."""
        indicators = self.indicators
        named: Mask = (indicators.domain != OPEN)[indicators.variable]
        if not named.all():
            named[self.conclusion >> 1] = named[self.conditions.items >> 1] = True
            named[indicators.value == indicators.unnamed] = True
        return named

    def certain_values(self, lower: Floats) -> Ids:
        """The value that these lower ends make certain for each variable, or -1."""
        sure = (lower[: 2 * self.indicators.value_count] >= 1 - TOLERANCE).nonzero()[0]
        values, variables = np.full(len(self.atoms), -1, np.int32), self.variable_of(sure)
        naming = (sure % 2 == 0) | self.indicators.binary[variables]
        values[variables[naming]] = self.indicators.named(sure[naming])
        return values

    def substitution(self, instance: int) -> dict[Var, Constant]:
        return self.instances.substitution(instance)

    def variable_of(self, propositions: Ids) -> Ids:
        variables: Ids = self.indicators.variable[propositions >> 1]
        return variables

    def parents(self, variable: int) -> Ids:
        """The variables that its live instances read."""
        instances = self.concluding[variable]
        conditions = self.conditions.gather(instances[self.live[instances]])[1]
        read = distinct(self.variable_of(conditions))
        return read[read > 0]

    def values(self, variable: int) -> tuple[Constant | None, ...]:
        """All its values if they are known. If not, those mentioned, then None for the rest."""
        indicators, known = self.indicators, self.constants.values
        if (domain := indicators.domain[variable]) != OPEN:
            return tuple(known[value] for value in indicators.domains[domain])
        first = indicators.first[variable]
        mentioned = indicators.value[first : first + indicators.width[variable]]
        named = (known[value] for value in mentioned if value != indicators.unnamed)
        return (*sorted(named, key=natural), None)

    def value_ids(self, values: Iterable[Constant | None]) -> Ids:
        return self.constants.ids(UNNAMED if value is None else value for value in values)

    def propositions(self, variable: int) -> Ids:
        """`variable = value`, for each of its values."""
        values = self.value_ids(self.values(variable))
        return self.indicators.equalities(np.full(len(values), variable), values)

    def holds(self, propositions: Ids, variable: int, codes: Ids) -> Mask:
        """Whether each proposition on a variable holds under each of its values `codes`."""
        values = self.value_ids(self.values(variable))[codes][None, :]
        negated = propositions[:, None] & 1 == 1
        holding: Mask = self.indicators.hold(propositions >> 1, values) ^ negated
        return holding

    def literal(self, proposition: int) -> Literal:
        indicators, number = self.indicators, proposition >> 1
        variable, op = indicators.variable[number], indicators.op[number]
        value = indicators.value[number]
        if proposition & 1 and indicators.binary[variable]:
            value = indicators.named(np.array([proposition]))[0]
        elif proposition & 1:
            op = UNEQUAL
        return Literal(self.atoms.atom(variable), OPS[op], self.constants.values[value])
