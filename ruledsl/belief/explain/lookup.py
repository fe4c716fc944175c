"""Asking a settled net about one condition, and finding how near a rule comes to applying."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from ruledsl.belief import listing
from ruledsl.belief.literals import fitted, fitted_atom, unbound
from ruledsl.belief.ml.updating import Updated
from ruledsl.belief.ml.wiring import NOISE
from ruledsl.match.bindings import WORLD, Bindings
from ruledsl.match.patterns import Pattern
from ruledsl.program.logic import plainly_true
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom, BeliefRule, Condition, Definition, Literal, Substitution, Var

BRANCHES = 30  # bindings tried for one condition
STEPS = 600  # and conditions tried for one rule


class Attempt(NamedTuple):
    """The binding under which a conjunction lacks the fewest conditions, and those."""

    binding: Substitution
    lacking: tuple[Condition, ...]


class Lookup:
    def __init__(self, updated: Updated) -> None:
        self.updated, self.net, self.program = updated, updated.net, updated.net.program
        self._patterns: dict[object, Pattern] = {}

    @cached_property
    def _rules(self) -> tuple[dict[Atom | str, list[int]], ...]:
        """The rules by conclusion and by condition: under a ground atom, or else under a name."""
        concluding: dict[Atom | str, list[int]] = defaultdict(list)
        reading: dict[Atom | str, list[int]] = defaultdict(list)
        for number, rule in enumerate(self.program.belief_rules):
            for part in (rule.conclusion, *rule.conditions):
                if isinstance(part, Literal):
                    key = part.atom.name if rule.variables else part.atom
                    (concluding if part is rule.conclusion else reading)[key].append(number)
        return concluding, reading

    def concluding(self, atom: Atom) -> Iterator[tuple[BeliefRule, Substitution]]:
        """The rules that could conclude the atom, each with what that binds."""
        for rule in self._under(0, atom):
            if (binding := fitted_atom(rule.conclusion.atom, atom)) is not None:
                yield rule, binding

    def reading(self, atom: Atom) -> Iterator[tuple[BeliefRule, Substitution]]:
        """The rules that could have a condition on the atom, each with what that binds."""
        for rule in self._under(1, atom):
            for condition in (c for c in rule.conditions if isinstance(c, Literal)):
                if (binding := fitted_atom(condition.atom, atom)) is not None:
                    yield rule, binding

    def _under(self, side: int, atom: Atom) -> list[BeliefRule]:
        numbers = {*self._rules[side].get(atom, ()), *self._rules[side].get(atom.name, ())}
        return [self.program.belief_rules[number] for number in sorted(numbers)]

    def defining(self, atom: Atom) -> Iterator[tuple[Definition, Substitution]]:
        for line in (line for stratum in self.program.strata for line in stratum):
            if (binding := fitted_atom(line.head, atom)) is not None:
                yield line, binding

    def is_source(self, atom: Atom) -> bool:
        variable = self.net.atoms.find(atom)
        return variable > 0 and bool(self.net.source[variable])

    def matches(
        self, conditions: Sequence[Condition], given: Substitution, variables: Sequence[Var] = ()
    ) -> Iterator[Substitution]:
        """The bindings under which conditions hold in the closed world that definitions read."""
        key, constants = (tuple(conditions), tuple(given), tuple(variables)), self.net.constants
        if key not in self._patterns:
            self._patterns[key] = self.net.matcher.pattern(conditions, variables, given=given)
        seed = {v.name: constants.ids([cast(Constant, term)]) for v, term in given.items()}
        start = Bindings({**seed, WORLD: np.zeros(1, np.int32)}, 1, constants)
        found = self._patterns[key].match(self.net.worlds, seed=start)
        return (found.substitution(row) for row in range(found.size))

    def atoms(self, pattern: Atom) -> Iterator[Atom]:
        """The net's variables that may fit a pattern."""
        atoms = self.net.atoms
        if not unbound(pattern.args):
            yield pattern
        elif pattern.name in atoms.relations:
            fits = listing.fitting(atoms.relations[pattern.name], [pattern], self.net.constants)
            yield from map(atoms.atom, (atoms.offsets[pattern.name] + fits.nonzero()[0]).tolist())

    def extensions(
        self, condition: Condition, given: Substitution, closed: bool
    ) -> Iterator[Substitution]:
        """The bindings under which a condition has some support, or holds in the `closed` world."""
        bound = condition.bind(given)
        if not isinstance(bound, Literal):
            if unbound(bound.terms) or plainly_true(bound):
                yield given
        elif closed or bound.atom.name in self.program.defined:
            yield from self.matches([condition], given)
        else:
            yield from ({**given, **more} for more in self._supported(bound))

    def _supported(self, literal: Literal) -> Iterator[Substitution]:
        for atom in self.atoms(literal.atom):
            variable = self.net.atoms.find(atom)
            if variable <= 0:
                continue
            named = (value for value in self.net.values(variable) if value is not None)
            for value in named if isinstance(literal.value, Var) else [literal.value]:
                more = fitted(literal.terms, (*atom.args, value))
                if more is not None and self.updated.lower_of(literal.bind(more)) > NOISE:
                    yield more

    def attempt(
        self, conditions: Sequence[Condition], given: Substitution, closed: bool = False
    ) -> Attempt:
        """A bounded search that meets as many of the conditions as it can."""
        best = Attempt(given, tuple(conditions))
        pending = [(Attempt(given, ()), tuple(conditions))]
        for _ in range(STEPS + len(conditions)):
            if not pending:
                break
            (binding, lacking), left = pending.pop()
            if len(lacking) >= len(best.lacking):
                continue
            if not left:
                best = Attempt(binding, lacking)
                continue
            place = _most_bound(left, binding)
            condition, rest = left[place], left[:place] + left[place + 1 :]
            pending.append((Attempt(binding, (*lacking, condition)), rest))
            found = list(islice(self.extensions(condition, binding, closed), BRANCHES))
            pending += ((Attempt(more, lacking), rest) for more in reversed(found))
        return best


def _most_bound(conditions: Sequence[Condition], binding: Substitution) -> int:
    """The place of the condition to try next: comparisons wait until their terms are bound."""

    def looseness(place: int) -> tuple[bool, int]:
        free = len(unbound(conditions[place].bind(binding).terms))
        return free > 0 and not isinstance(conditions[place], Literal), free

    return min(range(len(conditions)), key=looseness) if binding or len(conditions) < 20 else 0
