"""Backward chaining over an updated net: rule lookup, near misses and well-founded proofs."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from ruledsl.arrays.types import Mask
from ruledsl.belief.ground.net import NOISE
from ruledsl.belief.ml.updating import Updated
from ruledsl.belief.solution import fitting
from ruledsl.belief.tables.decisions import satisfying
from ruledsl.match.patterns import Pattern
from ruledsl.match.query import WORLD, Bindings
from ruledsl.program.logic import (
    is_ground,
    logical_variables,
    match_atom,
    match_terms,
    plainly_true,
)
from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.tree import (
    Atom,
    BeliefRule,
    Comparison,
    Condition,
    Definition,
    Expression,
    Literal,
    Substitution,
    Var,
    generated,
    passes,
)

MAX_BRANCHES = 30  # bindings tried for one condition
MAX_STEPS = 600  # conditions tried for one rule
MAX_PROOF_STEPS = 20_000  # clause instances examined in one proof search


class NearMiss(NamedTuple):
    """The binding under which the fewest of a rule's conditions fail, and those conditions."""

    binding: Substitution
    missing: tuple[Condition, ...]


class NetLookup:
    """Finds the rules that mention an atom, and the bindings that support a condition.

    `revised` marks the variables whose beliefs come from the Bayesian network.
    """

    def __init__(self, updated: Updated, revised: Mask | None = None) -> None:
        self.revised = np.zeros_like(updated.net.source) if revised is None else revised
        self.updated, self.net, self.program = updated, updated.net, updated.net.program
        self._patterns: dict[object, Pattern] = {}

    @cached_property
    def _rules(self) -> tuple[dict[Atom | str, list[int]], ...]:
        """Rule numbers by conclusion and by condition.

        A ground rule is indexed by its atoms, and any other by their names.
        """
        concluding: dict[Atom | str, list[int]] = defaultdict(list)
        reading: dict[Atom | str, list[int]] = defaultdict(list)
        for number, rule in enumerate(self.program.belief_rules):
            for part in (rule.conclusion, *rule.conditions):
                if isinstance(part, Literal):
                    key = part.atom.name if rule.variables else part.atom
                    (concluding if part is rule.conclusion else reading)[key].append(number)
        return concluding, reading

    def concluding(self, atom: Atom) -> Iterator[tuple[BeliefRule, Substitution]]:
        """The rules whose conclusion unifies with the atom, each with the unifier."""
        for rule in self._indexed(0, atom):
            if (binding := match_atom(rule.conclusion.atom, atom)) is not None:
                yield rule, binding

    def reading(self, atom: Atom) -> Iterator[tuple[BeliefRule, Substitution]]:
        """The rules with a condition that unifies with the atom, each with the unifier."""
        for rule in self._indexed(1, atom):
            for condition in (c for c in rule.conditions if isinstance(c, Literal)):
                if (binding := match_atom(condition.atom, atom)) is not None:
                    yield rule, binding

    def _indexed(self, side: int, atom: Atom) -> list[BeliefRule]:
        numbers = {*self._rules[side].get(atom, ()), *self._rules[side].get(atom.name, ())}
        return [self.program.belief_rules[number] for number in sorted(numbers)]

    def defining(self, atom: Atom) -> Iterator[tuple[Definition, Substitution]]:
        for line in (line for stratum in self.program.strata for line in stratum):
            if (binding := match_atom(line.head, atom)) is not None:
                yield line, binding

    def is_source(self, atom: Atom) -> bool:
        """Whether a fact gives the atom's probability."""
        variable = self.net.atoms.find(atom)
        return variable > 0 and bool(self.net.source[variable] and not self.revised[variable])

    def lower_of(self, literal: Literal) -> float:
        """The lower end of a ground literal, as `infer` gives it."""
        net, variable = self.net, self.net.atoms.find(literal.atom)
        if variable < 0 and self.program.combine.get(literal.atom.name) == "causes":
            return float(passes(FALSE, literal.op, cast(Constant, literal.value)))
        if variable < 0 or not (net.source[variable] and self.revised[variable]):
            return self.updated.lower_of(literal)
        lower, upper = self.updated.intervals(variable)
        satisfies = satisfying(literal, net.values(variable))
        return float(max(lower @ satisfies, 1 - upper @ ~satisfies))

    def is_unstated(self, atom: Atom) -> bool:
        """Whether conditions read only facts on the atom's name, and none gives it."""
        return atom.name in self.program.unchained and not self.is_source(atom)

    def matches(
        self, conditions: Sequence[Condition], given: Substitution, variables: Sequence[Var] = ()
    ) -> Iterator[Substitution]:
        """The bindings under which conditions hold in the closed world that definitions read."""
        key, constants = (tuple(conditions), tuple(given), tuple(variables)), self.net.constants
        if key not in self._patterns:
            self._patterns[key] = self.net.matcher.pattern(conditions, variables, given=given)
        seed = {v.name: constants.ids([cast(Constant, term)]) for v, term in given.items()}
        start = Bindings({**seed, WORLD: np.zeros(1, np.int32)}, 1, constants)
        rows = self._patterns[key].match(self.net.worlds, seed=start)
        return (rows.substitution(row) for row in range(rows.size))

    def value(self, expression: Expression) -> Constant | None:
        """The value of an expression without logical variables, if it has one."""
        result = generated("value")
        rows = self.net.matcher.pattern([Comparison(result, "=", expression)]).match(
            self.net.worlds
        )
        return self.net.constants.values[rows[result][0]] if rows.size else None

    def atoms(self, pattern: Atom) -> Iterator[Atom]:
        """The net's variables that may fit a pattern."""
        atoms = self.net.atoms
        if is_ground(pattern):
            yield pattern
        elif pattern.name in atoms.relations:
            fits = fitting(atoms.relations[pattern.name], [pattern], self.net.constants)
            yield from map(atoms.atom, (atoms.offsets[pattern.name] + fits.nonzero()[0]).tolist())

    def extensions(
        self, condition: Condition, given: Substitution, closed: bool
    ) -> Iterator[Substitution]:
        """The bindings under which a condition has some support, or holds in the `closed` world."""
        bound = condition.bind(given)
        if isinstance(bound, Comparison) and bound.is_calculated:
            yield from self.matches([condition], given)
        elif not isinstance(bound, Literal):
            if logical_variables(bound.terms) or plainly_true(bound):
                yield given
        elif closed or bound.atom.name in self.program.defined:
            yield from self.matches([condition], given)
        else:
            yield from ({**given, **more} for more in self._supported(bound))

    def _supported(self, literal: Literal) -> Iterator[Substitution]:
        for atom in self.atoms(literal.atom):
            variable = self.net.atoms.find(atom)
            if variable <= 0 or self.is_unstated(atom):
                caused = self.program.combine.get(atom.name) == "causes"
                if caused and literal.value == FALSE:
                    yield match_atom(literal.atom, atom) or {}
                continue
            named = (value for value in self.net.values(variable) if value is not None)
            for value in named if isinstance(literal.value, Var) else [literal.value]:
                more = match_terms(literal.terms, (*atom.args, value))
                if more is not None and self.lower_of(literal.bind(more)) > NOISE:
                    yield more

    def near_miss(
        self, conditions: Sequence[Condition], given: Substitution, closed: bool = False
    ) -> NearMiss:
        """Branch and bound, within a budget, for the binding that meets the most conditions."""
        best = NearMiss(given, tuple(conditions))
        pending = [(NearMiss(given, ()), tuple(conditions))]
        for _ in range(MAX_STEPS + len(conditions)):
            if not pending:
                break
            (binding, missing), left = pending.pop()
            if len(missing) >= len(best.missing):
                continue
            if not left:
                best = NearMiss(binding, missing)
                continue
            place = _most_bound(left, binding)
            condition, rest = left[place], left[:place] + left[place + 1 :]
            pending.append((NearMiss(binding, (*missing, condition)), rest))
            branches = list(islice(self.extensions(condition, binding, closed), MAX_BRANCHES))
            pending += ((NearMiss(more, missing), rest) for more in reversed(branches))
        return best


def _most_bound(conditions: Sequence[Condition], binding: Substitution) -> int:
    """The place of the condition to try next: comparisons wait until their terms are bound."""

    def selectivity(place: int) -> tuple[bool, int]:
        free = len(logical_variables(conditions[place].bind(binding).terms))
        return free > 0 and not isinstance(conditions[place], Literal), free

    return min(range(len(conditions)), key=selectivity) if binding or len(conditions) < 20 else 0


class ProofStep(NamedTuple):
    """One clause of a definition, with a binding under which its body holds."""

    line: Definition
    binding: Substitution


class ProofSearch:
    """Well-founded proofs of defined atoms: no atom occurs in its own proof."""

    def __init__(self, lookup: NetLookup) -> None:
        self.lookup = lookup
        strata = lookup.program.strata
        self._stratum = {line.head.name: n for n, lines in enumerate(strata) for line in lines}
        self._proved: dict[Atom, ProofStep] = {}

    def steps(self, atom: Atom) -> Iterator[ProofStep]:
        """Every clause instance that derives the atom."""
        for line, given in self.lookup.defining(atom):
            bindings = self.lookup.matches(line.conditions, given, line.variables)
            yield from (ProofStep(line, binding) for binding in bindings)

    def proof(self, goal: Atom) -> ProofStep | None:
        """The last step of a short proof, by breadth-first search; None if over budget."""
        waiting: dict[Atom, list[tuple[Atom, ProofStep, set[Atom]]]] = defaultdict(list)
        queue, budget = deque([goal]), MAX_PROOF_STEPS
        while queue and budget and goal not in self._proved:
            atom = queue.popleft()
            for step in islice(self.steps(atom), budget):
                budget -= 1
                needs = [
                    need for need in self._recursive_conditions(step) if need not in self._proved
                ]
                if not needs:
                    self._mark_proved(atom, step, waiting)
                    break
                queue += (need for need in needs if need not in waiting and need != goal)
                unproved = set(needs)
                for need in needs:
                    waiting[need].append((atom, step, unproved))
        return self._proved.get(goal)

    def _recursive_conditions(self, step: ProofStep) -> dict[Atom, None]:
        stratum = self._stratum[step.line.head.name]
        return dict.fromkeys(
            condition.atom.bind(step.binding)
            for condition in step.line.conditions
            if isinstance(condition, Literal)
            and condition.value == TRUE
            and self._stratum.get(condition.atom.name) == stratum
        )

    def _mark_proved(
        self,
        atom: Atom,
        step: ProofStep,
        waiting: dict[Atom, list[tuple[Atom, ProofStep, set[Atom]]]],
    ) -> None:
        """Records a proof, and those of the atoms that were waiting only for it."""
        ready = [(atom, step)]
        for atom, step in ready:
            if atom not in self._proved:
                self._proved[atom] = step
                for head, next_step, unproved in waiting.get(atom, ()):
                    unproved.discard(atom)
                    ready += [(head, next_step)] * (not unproved)
