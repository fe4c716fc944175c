"""ML updating of one case, and of one variable for many values of its parents."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import cast

import numpy as np
from attrs import frozen

from ruledsl.arrays.keys import distinct
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ground.net import Net
from ruledsl.belief.ground.rulebook import OPEN
from ruledsl.belief.ml.contradictions import contradictions
from ruledsl.belief.ml.exceptions import implied
from ruledsl.belief.ml.intervals import Batch, Span, Weighing, support
from ruledsl.belief.ml.order import Schedule
from ruledsl.belief.ml.settling import State
from ruledsl.diagnostics import Diagnostic
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import ORDERINGS, Literal, passes


def update(net: Net, independent: bool = False, explained: bool = True) -> Updated:
    """Unless it is to be `explained`, the result may differ in which instances counted."""
    wiring = net.wiring
    state = State(wiring, wiring.given[:, None].copy(), independent)
    concluded = net.concluding.sizes > 0
    lumped = not explained and _unanimous(net)
    schedule = Schedule(
        net.head, net.conditions.owners, net.read, concluded & ~net.source, lambda: net.live, lumped
    )
    state.run(schedule)
    state.check((concluded & net.source).nonzero()[0])
    return Updated(net, state)


def _unanimous(net: Net) -> bool:
    """Whether all instances give one chance, and feed on nothing but such chances.

    Then only a variable's best support matters. Support never grows along a path, so settling the
    heaviest first finds the best, however the variables are grouped.
    """
    wiring = net.wiring
    if not wiring.narrow or wiring.corrections or wiring.thresholds or wiring.unconditional.any():
        return False
    negated = net.read[net.conditions.items & 1 == 1]
    return bool((wiring.chance == wiring.chance[:1]).all() and net.source[negated].all())


@frozen(eq=False, slots=False)
class Updated:
    net: Net
    state: State

    @property
    def lower(self) -> Floats:
        """By proposition."""
        return self.state.lower[:, 0]

    @property
    def support(self) -> Floats:
        """By instance; 0 for one that did not count in its cycle."""
        return self.state.support[:, 0]

    @cached_property
    def contradictions(self) -> list[tuple[int, Diagnostic]]:
        """The warnings, each with its variable."""
        return contradictions(self.net, self.state)

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return tuple(warning for _, warning in self.contradictions)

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
        if value not in values and net.cells.domain[variable] != OPEN:
            return float(literal.op == "!=")
        place = values.index(value if value in values else None)
        return float(lower[place] if literal.op == "=" else 1 - upper[place])

    def working(self, variable: int) -> Working:
        batch = Batch(self.state.wiring, np.array([variable]))
        return Working(self.net, variable, Weighing(batch, self.state.support[batch.instances]))


@frozen(eq=False)
class Working:
    """How one variable got its intervals."""

    net: Net
    variable: int
    weighing: Weighing

    @property
    def instances(self) -> Ids:
        return self.weighing.batch.instances

    @property
    def support(self) -> Floats:
        return self.weighing.support[:, 0]

    @property
    def kept(self) -> Mask:
        """Which instances speak for their side, where the span of all the terms is crossed."""
        kept = self.weighing.kept
        return (self.support > 0) & (True if kept is None else kept[:, 0])

    @property
    def spans(self) -> dict[str, tuple[Floats, Floats]]:
        """t and f by value: of `all` the terms, and if they matter, `kept` and `certain` ones."""
        weighing = self.weighing
        spans: dict[str, Span | None] = {"all": weighing.all}
        spans["kept"] = None if weighing.kept is None else weighing.final
        certain = weighing.certain
        spans["certain"] = certain if certain and (certain.t.any() or certain.f.any()) else None
        own = self.net.propositions(self.variable) - 2 * self.net.cells.first[self.variable]
        flat = {name: np.hstack(span).ravel() for name, span in spans.items() if span}
        return {name: (terms[own], terms[own ^ 1]) for name, terms in flat.items()}

    def term(
        self, instance: int, value: Constant | None, op: str = "="
    ) -> tuple[float, float, float]:
        """q, the error taken off, and the term that an instance offers for `V op value`."""
        net, wiring = self.net, self.weighing.batch.wiring
        wanted = net.cells.equalities(np.array([self.variable]), net.value_ids([value]))
        wanted = (wanted ^ (op == "!=")) - 2 * net.cells.first[self.variable]
        place = self.instances.searchsorted([instance])
        chance = float(implied(wiring.place[[instance]], wiring.chance[[instance]], wanted)[0])
        error = 0.0
        if corrections := wiring.corrections:
            terms = corrections.terms[instance]
            if len(terms := terms[corrections.proposition[terms] == wanted]):
                error = float(corrections.errors_of(terms, place, self.weighing.support)[0, 0])
        return chance, error, chance * float(self.support[place[0]]) - error


def local(
    net: Net, variable: int, parents: Sequence[int], codes: Ids, independent: bool = False
) -> tuple[Floats, Floats]:
    """The variable's lower and upper ends [row, value], were its parents certain sources.

    `codes[row, parent]` index `net.values(parent)`; -1 leaves a parent as the facts have it.
    """
    wiring, cells = net.wiring, net.cells
    batch = Batch(wiring, np.array([variable]), _possible(net, variable, parents, codes))
    owners, propositions = net.conditions.gather(batch.instances)
    read, rows = net.variable_of(propositions), len(codes)
    lowers = wiring.given[wiring.factors.gather(batch.instances)[1]][:, None].repeat(rows, 1)
    facts = net.sources.group[read]
    for place, parent in enumerate(parents):
        if (fact := net.sources.group[parent]) >= 0:  # a known value breaks up joint conditions
            own = (facts == fact).nonzero()[0]
            lowers[np.ix_(own, codes[:, place] >= 0)] = wiring.given[propositions[own], None]
    for place, parent in enumerate(parents):
        own, column = (read == parent).nonzero()[0], codes[:, place]
        holding = _holding(net, propositions[own], parent, column)
        lowers[own] = np.where(column >= 0, holding, lowers[own])
    weighing = Weighing(batch, support(owners, lowers, len(batch.instances), independent))
    if not len(net.concluding[variable]):
        shape = rows, len(net.values(variable))
        return np.zeros(shape), np.ones(shape)
    own = net.propositions(variable) - 2 * cells.first[variable]
    lower, upper, second = weighing.lower[own >> 1], weighing.upper[own >> 1], own[:, None] & 1
    return np.where(second, 1 - upper, lower).T, np.where(second, 1 - lower, upper).T


def _possible(net: Net, variable: int, parents: Sequence[int], codes: Ids) -> Mask | None:
    """The variable's instances that some row may support, if the others can be left out."""
    instances, corrections = net.concluding[variable], net.wiring.corrections
    if corrections and corrections.terms.sizes[instances].any():
        return None
    owners, propositions = net.conditions.gather(instances)
    read, possible = net.variable_of(propositions), np.ones(len(instances), np.bool_)
    for place, parent in enumerate(parents):
        present = distinct(codes[:, place])
        if len(present) and present[0] >= 0:
            own = (read == parent).nonzero()[0]
            holding = _holding(net, propositions[own], parent, present)
            possible[owners[own[~holding.any(axis=1)]]] = False
    return possible


def _holding(net: Net, propositions: Ids, variable: int, codes: Ids) -> Mask:
    """Whether each of the variable's propositions holds under each of these of its values."""
    values = net.value_ids(net.values(variable))[codes][None, :]
    holding: Mask = net.cells.hold(propositions >> 1, values) ^ (propositions[:, None] & 1 == 1)
    return holding
