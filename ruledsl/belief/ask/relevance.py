"""The unknown variables that rules link to a goal, nearest first."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

from ruledsl.belief.explain.lookup import Lookup
from ruledsl.belief.literals import unbound
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.tree import Atom, BeliefRule, Condition, Definition, Literal, Substitution

MOST_VARIABLES = 300
MOST_BINDINGS = 100


class Link(NamedTuple):
    """The statement by which a variable bears on the one that is `nearer` the goal."""

    statement: BeliefRule | Definition
    binding: Substitution
    nearer: Atom


class Relevance:
    """With `effects`, the walk also goes down the arrows, as exact updating would.

    A logical variable that the goal leaves free takes the values that facts on a `listed` name
    offer, and otherwise any object.
    """

    def __init__(self, lookup: Lookup, goal: Atom, listed: Container[str], effects: bool) -> None:
        self.lookup, self.program, self.listed = lookup, lookup.program, listed
        self.links: dict[Atom, Link] = {}
        self.conjunctions: dict[tuple[Literal, ...], None] = {}
        """The conditions that each instance still waits for, where they are several."""
        self.cut_short = False
        self._goal, self._queue = goal, [goal]
        for atom in self._queue:
            self._causes(atom)
            if effects and not self._settled(atom):
                self._effects(atom)

    @property
    def unknown(self) -> list[Atom]:
        return [atom for atom in self.links if not self._settled(atom)]

    def route(self, atom: Atom) -> Iterator[Link]:
        while atom in self.links:
            yield self.links[atom]
            atom = self.links[atom].nearer

    def _settled(self, atom: Atom) -> bool:
        """Whether a fact or a definition speaks for it."""
        return atom.name in self.program.defined or self.lookup.is_source(atom)

    def _reach(self, atom: Atom, link: Link) -> None:
        if atom not in self.links and atom != self._goal and not unbound(atom.args):
            if len(self.links) >= MOST_VARIABLES:
                self.cut_short = True
                return
            self.links[atom] = link
            self._queue.append(atom)

    def _causes(self, atom: Atom) -> None:
        statements: list[tuple[BeliefRule | Definition, Substitution]]
        statements = [*self.lookup.concluding(atom), *self.lookup.defining(atom)]
        for statement, given in statements:
            for binding in self._bindings(statement.conditions, given):
                bound = _bound(statement.conditions, binding)
                waiting = [
                    c for c in bound if isinstance(c, Literal) and not self.lookup.is_source(c.atom)
                ]
                for literal in waiting:
                    self._reach(literal.atom, Link(statement, binding, atom))
                if len(waiting) > 1 and not unbound(t for one in waiting for t in one.terms):
                    self.conjunctions[tuple(waiting)] = None

    def _effects(self, atom: Atom) -> None:
        for rule, given in self.lookup.reading(atom):
            if rule.conclusion.atom in self.links or rule.conclusion.atom == self._goal:
                continue
            for binding in self._bindings(rule.conditions, given):
                self._reach(rule.conclusion.atom.bind(binding), Link(rule, binding, atom))

    def _bindings(self, conditions: Sequence[Condition], given: Substitution) -> list[Substitution]:
        """Those that no fact refutes."""
        found = (b for b in self._extended(conditions, given) if not self._refuted(conditions, b))
        bindings = list(islice(found, MOST_BINDINGS + 1))
        self.cut_short |= len(bindings) > MOST_BINDINGS
        return bindings

    def _extended(
        self, conditions: Sequence[Condition], given: Substitution
    ) -> Iterator[Substitution]:
        literals = [c for c in _bound(conditions, given) if isinstance(c, Literal)]
        for literal in (one for one in literals if unbound(one.terms)):
            listed = literal.atom.name in self.listed and unbound(literal.atom.args)
            if (listed and literal.op == "=" and literal.value != FALSE) or (
                not unbound(literal.atom.args) and self.lookup.is_source(literal.atom)
            ):
                for more in self.lookup.extensions(literal, {}, closed=False):
                    yield from self._extended(conditions, {**given, **more})
                return
        free = unbound(term for literal in literals for term in literal.atom.args)
        choices = product(self.program.objects, repeat=len(free))
        for objects in islice(choices, 100 * MOST_BINDINGS):
            yield {**given, **dict(zip(free, objects, strict=True))}

    def _refuted(self, conditions: Sequence[Condition], binding: Substitution) -> bool:
        return any(
            next(self.lookup.extensions(condition, {}, closed=False), None) is None
            for condition in _bound(conditions, binding)
            if not isinstance(condition, Literal) or self.lookup.is_source(condition.atom)
        )


def _bound(conditions: Sequence[Condition], binding: Substitution) -> Sequence[Condition]:
    return [condition.bind(binding) for condition in conditions] if binding else conditions
