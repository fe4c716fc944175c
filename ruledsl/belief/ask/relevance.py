"""Backward and forward chaining from a goal, to the unknown variables that bear on it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

from ruledsl.arrays.digraph import reachable
from ruledsl.belief.explain.lookup import NetLookup
from ruledsl.belief.options import ANSWER, GIVEN, SET
from ruledsl.program.logic import is_ground, logical_variables
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.tree import (
    Atom,
    BeliefRule,
    ConcludedTest,
    Condition,
    Definition,
    Literal,
    Substitution,
    readings_of,
    reads,
)

MAX_LINKED = 3_000  # variables
MAX_BINDINGS = 100  # of one rule


class RuleLink(NamedTuple):
    """The rule or definition that links a variable to one `nearer` the goal.

    There is none between two variables of one uncertain fact, or of the state.
    """

    statement: BeliefRule | Definition | None
    binding: Substitution
    nearer: Atom


class Relevance:
    """Breadth-first backward chaining from the goal, to the variables that bear on it.

    With `effects`, it chains forward too, since Bayes' rule can use evidence about effects.
    A logical variable that the goal leaves free ranges over the facts of a `listed` name, if a
    condition has one, and otherwise over all objects.
    """

    def __init__(
        self,
        lookup: NetLookup,
        goal: Atom,
        listed: Container[str],
        effects: bool,
        companions: Callable[[Atom], Iterable[Atom]],
    ) -> None:
        self.lookup, self.program, self.listed = lookup, lookup.program, listed
        self.links: dict[Atom, RuleLink] = {}
        self.conjunctions: dict[tuple[Literal, ...], None] = {}
        """The unknown conditions of each instance that has more than one."""
        self.truncated = False
        self._effects: dict[Atom, list[tuple[Atom, bool]]] = defaultdict(list)
        """What each variable's rules conclude, and whether they are uncertain."""
        self._goal, self._queue = goal, [goal]
        for atom in self._queue:
            self._chain_backward(atom)
            if effects and not self.is_certain(atom):
                self._chain_forward(atom)
                for other in (*companions(atom), *self._stated_with(atom)):
                    self._visit(other, RuleLink(None, {}, atom))

    @property
    def unknown(self) -> list[Atom]:
        """The nearest first. A test that rules conclude is asked about by its measurement."""
        unknown = (atom for atom in self.links if not self._is_given(atom))
        return list(dict.fromkeys(map(_measured, unknown)))

    @property
    def advice(self) -> set[Atom]:
        """The variables that the goal leads to by certain rules alone."""

        def effects(atom: Atom) -> Iterator[Atom]:
            return (effect for effect, _ in self._effects.get(atom, ()) if effect != self._goal)

        below = reachable([self._goal], effects)
        links = (link for atom in below for link in self._effects.get(atom, ()))
        signs = [effect for effect, uncertain in links if uncertain and effect != self._goal]
        return set(map(_measured, below - reachable(signs, effects)))

    def route(self, atom: Atom) -> Iterator[RuleLink]:
        atom = next((linked for linked in self.links if _measured(linked) == atom), atom)
        while atom in self.links:
            yield self.links[atom]
            atom = self.links[atom].nearer

    def _is_given(self, atom: Atom) -> bool:
        """Whether a definition or a fact about this case gives its value. A prior gives none."""
        if self.is_certain(atom):
            return True
        if not self.lookup.is_source(atom):
            return False
        fact = self.lookup.net.sources.fact(self.lookup.net.atoms.find(atom))
        on_others_too = any(one.atom != atom for one in fact.literals)
        concluded = any(rule.conditions for rule, _ in self.lookup.concluding(atom))
        return on_others_too or concluded or fact.span.path in (GIVEN, SET, ANSWER)

    def is_certain(self, atom: Atom) -> bool:
        """Whether no evidence can revise it."""
        net = self.lookup.net
        if self.lookup.is_source(atom):
            return bool(net.certain[net.atoms.find(atom)] >= 0)
        return atom.name in self.program.defined

    def _stated_with(self, atom: Atom) -> list[Atom]:
        """The variables of its fact."""
        net = self.lookup.net
        stated = self.lookup.is_source(atom)
        return (
            [one.atom for one in net.sources.fact(net.atoms.find(atom)).literals] if stated else []
        )

    def _visit(self, atom: Atom, link: RuleLink) -> None:
        if atom not in self.links and atom != self._goal and is_ground(atom):
            if len(self.links) >= MAX_LINKED:
                self.truncated = True
                return
            self.links[atom] = link
            self._queue.append(atom)

    def _chain_backward(self, atom: Atom) -> None:
        statements: list[tuple[BeliefRule | Definition, Substitution]]
        statements = [*self.lookup.concluding(atom), *self.lookup.defining(atom)]
        for statement, given in statements:
            for binding in self._bindings(statement.conditions, given):
                bound = _bound(statement.conditions, binding)
                waiting = [
                    c for c in bound if isinstance(c, Literal) and not self.lookup.is_source(c.atom)
                ]
                atoms = (c.atom for c in bound if isinstance(c, Literal))
                unsure = (a for a in atoms if not (self.lookup.is_source(a) and self.is_certain(a)))
                for read in (*unsure, *self._inputs(statement, binding)):
                    self._visit(read, RuleLink(statement, binding, atom))
                if len(waiting) > 1 and not logical_variables(
                    t for one in waiting for t in one.terms
                ):
                    self.conjunctions[tuple(waiting)] = None

    def _chain_forward(self, atom: Atom) -> None:
        for rule, given in self.lookup.reading(atom):
            for binding in self._bindings(rule.conditions, given):
                self._visit(
                    effect := rule.conclusion.atom.bind(binding), RuleLink(rule, binding, atom)
                )
                self._effects[atom].append((effect, 0 < rule.probability < 1))

    def _inputs(self, statement: BeliefRule | Definition, binding: Substitution) -> list[Atom]:
        """The variables that its expressions read."""
        return [reading.atom.bind(binding) for reading in readings_of(statement)]

    def _bindings(self, conditions: Sequence[Condition], given: Substitution) -> list[Substitution]:
        """The bindings of the conditions that no fact refutes."""
        unrefuted = (
            b for b in self._extended(conditions, given) if not self._refuted(conditions, b)
        )
        bindings = list(islice(unrefuted, MAX_BINDINGS + 1))
        self.truncated |= len(bindings) > MAX_BINDINGS
        return bindings

    def _extended(
        self, conditions: Sequence[Condition], given: Substitution
    ) -> Iterator[Substitution]:
        literals = [c for c in _bound(conditions, given) if isinstance(c, Literal)]
        for literal in (one for one in literals if logical_variables(one.terms)):
            listed = literal.atom.name in self.listed and logical_variables(literal.atom.args)
            if (listed and literal.op == "=" and literal.value != FALSE) or (
                is_ground(literal.atom) and self.lookup.is_source(literal.atom)
            ):
                for more in self.lookup.extensions(literal, {}, closed=False):
                    yield from self._extended(conditions, {**given, **more})
                return
        free = logical_variables(term for literal in literals for term in literal.atom.args)
        choices = product(self.program.objects, repeat=len(free))
        for objects in islice(choices, 100 * MAX_BINDINGS):
            yield {**given, **dict(zip(free, objects, strict=True))}

    def _refuted(self, conditions: Sequence[Condition], binding: Substitution) -> bool:
        return any(
            next(self.lookup.extensions(condition, {}, closed=False), None) is None
            for condition in _bound(conditions, binding)
            if all(self.lookup.is_source(one.atom) for one in reads([condition]))
        )


def _measured(atom: Atom) -> Atom:
    return Atom(atom.name.measured, atom.args) if isinstance(atom.name, ConcludedTest) else atom


def _bound(conditions: Sequence[Condition], binding: Substitution) -> Sequence[Condition]:
    return [condition.bind(binding) for condition in conditions] if binding else conditions
