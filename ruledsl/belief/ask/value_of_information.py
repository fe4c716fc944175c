"""Myopic value of information: which variable to observe next, and when to stop.

`Relevance` finds the unknown variables that bear on the goal. `WhatIf` evaluates the goal under
hypothetical answers. `ValueOfInformation` ranks the variables by their mutual information with the
goal, and searches for answers that would change the decision.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, product
from typing import NamedTuple, cast

import numpy as np
from attrs import frozen

from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.cache import InferenceCache
from ruledsl.belief.explain.lookup import NetLookup
from ruledsl.belief.options import AUTO, InferenceOptions
from ruledsl.belief.tables.decisions import Verdicts, decide
from ruledsl.belief.tables.rows import TableInference
from ruledsl.data.table import UNKNOWN, Column
from ruledsl.program.logic import is_ground, logical_variables, negation
from ruledsl.program.model import Program
from ruledsl.syntax.constants import FALSE, Constant
from ruledsl.syntax.tree import (
    BLANK,
    TOLERANCE,
    Atom,
    BeliefRule,
    Condition,
    Definition,
    Literal,
    Substitution,
    Var,
    passes,
)

MAX_VARIABLES = 300
MAX_BINDINGS = 100  # of one rule
MIN_BITS = 1e-12  # less information than this counts as none
MAX_ENUMERATED = 20_000  # up to this many combinations of answers are all tried
RANDOM_STARTS = 300  # random starts of the beam search
BEAM_WIDTH = 3


class RuleLink(NamedTuple):
    """The rule or definition that links a variable to one `nearer` the goal."""

    statement: BeliefRule | Definition
    binding: Substitution
    nearer: Atom


class Relevance:
    """Breadth-first backward chaining from the goal, to the variables that bear on it.

    With `effects`, it chains forward too, since Bayes' rule can use evidence about effects.
    A logical variable that the goal leaves free ranges over the facts of a `listed` name, if a
    condition has one, and otherwise over all objects.
    """

    def __init__(
        self, lookup: NetLookup, goal: Atom, listed: Container[str], effects: bool
    ) -> None:
        self.lookup, self.program, self.listed = lookup, lookup.program, listed
        self.links: dict[Atom, RuleLink] = {}
        self.conjunctions: dict[tuple[Literal, ...], None] = {}
        """The unknown conditions of each instance that has more than one."""
        self.truncated = False
        self._goal, self._queue = goal, [goal]
        for atom in self._queue:
            self._chain_backward(atom)
            if effects and not self._is_given(atom):
                self._chain_forward(atom)

    @property
    def unknown(self) -> list[Atom]:
        return [atom for atom in self.links if not self._is_given(atom)]

    def route(self, atom: Atom) -> Iterator[RuleLink]:
        while atom in self.links:
            yield self.links[atom]
            atom = self.links[atom].nearer

    def _is_given(self, atom: Atom) -> bool:
        """Whether a fact or a definition gives the atom's value."""
        return atom.name in self.program.defined or self.lookup.is_source(atom)

    def _visit(self, atom: Atom, link: RuleLink) -> None:
        if atom not in self.links and atom != self._goal and is_ground(atom):
            if len(self.links) >= MAX_VARIABLES:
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
                for literal in waiting:
                    self._visit(literal.atom, RuleLink(statement, binding, atom))
                if len(waiting) > 1 and not logical_variables(
                    t for one in waiting for t in one.terms
                ):
                    self.conjunctions[tuple(waiting)] = None

    def _chain_forward(self, atom: Atom) -> None:
        for rule, given in self.lookup.reading(atom):
            if rule.conclusion.atom in self.links or rule.conclusion.atom == self._goal:
                continue
            for binding in self._bindings(rule.conditions, given):
                self._visit(rule.conclusion.atom.bind(binding), RuleLink(rule, binding, atom))

    def _bindings(self, conditions: Sequence[Condition], given: Substitution) -> list[Substitution]:
        """The bindings of the conditions that no fact refutes."""
        found = (b for b in self._extended(conditions, given) if not self._refuted(conditions, b))
        bindings = list(islice(found, MAX_BINDINGS + 1))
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
            if not isinstance(condition, Literal) or self.lookup.is_source(condition.atom)
        )


def _bound(conditions: Sequence[Condition], binding: Substitution) -> Sequence[Condition]:
    return [condition.bind(binding) for condition in conditions] if binding else conditions


@frozen
class Goal:
    """A claim to decide on, or with the value BLANK, a variable.

    The claim is accepted if its estimated probability is above `threshold`.
    """

    literal: Literal
    options: InferenceOptions
    threshold: float = 0.5


@frozen(eq=False)
class GoalBeliefs:
    """The goal under each scenario, as arrays [row, claim] and [row]. Row 0 adds no answers."""

    claims: tuple[Literal, ...]
    lower: Floats
    upper: Floats
    shares: Floats
    decision: Ids
    margin: Floats
    """How far row 0's decision is ahead of the best alternative."""
    exact: Mask

    @property
    def possible(self) -> Mask:
        flags: Mask = self.shares.sum(axis=1) > 0
        return flags | ~self.exact

    @property
    def changed(self) -> Mask:
        flags: Mask = self.decision != self.decision[0]
        return flags & self.possible


@frozen(eq=False)
class WhatIf:
    """Evaluates scenarios: rows with one code a variable, its answer's number or UNKNOWN."""

    program: Program
    goal: Goal
    domains: Mapping[Atom, Sequence[Constant]]
    """The variables that may be asked about, each with its possible answers."""
    cache: InferenceCache

    def blank(self, rows: int) -> Ids:
        return np.full((rows, len(self.domains)), UNKNOWN, np.int32)

    def beliefs(self, scenarios: Ids) -> GoalBeliefs:
        """Row `i + 1` is for scenario `i`."""
        codes, goal = np.concatenate([self.blank(1), scenarios]), self.goal
        evidence = {
            atom: Column(atom.name, tuple(values), column)
            for (atom, values), column in zip(self.domains.items(), codes.T, strict=True)
            if column.max() != UNKNOWN
        }
        atom = goal.literal.atom
        return _goal_beliefs(goal, self._verdicts(evidence, len(codes), [atom])[atom])

    def _verdicts(
        self, evidence: Mapping[Atom, Column], count: int, atoms: Sequence[Atom]
    ) -> dict[Atom, Verdicts]:
        options = self.goal.options
        rows = TableInference(
            self.program,
            evidence,
            count,
            atoms,
            options,
            cache=self.cache,
            hypothetical=options.method is AUTO,
        )
        return rows.answer()

    def answer_distributions(self) -> list[tuple[Floats, bool]]:
        """Each variable's present distribution over its answers, and whether it is exact."""
        atoms = list(self.domains)
        found = self._verdicts({}, 1, atoms)
        return [(_distribution(self.domains[a], found[a]), bool(found[a].exact[0])) for a in atoms]


def _distribution(values: Sequence[Constant], verdicts: Verdicts) -> Floats:
    """Uniform if nothing is known. Values that no rule names share the remaining probability."""
    if not verdicts.lower.any() and (verdicts.upper == 1).all():
        return np.full(len(values), 1 / len(values))
    shares = dict(zip(verdicts.values, verdicts.shares[0], strict=True))
    others = sum(value not in shares for value in values)
    rest = shares.get(None, 0) / max(others, 1)
    chances: Floats = np.array([shares.get(value, rest) for value in values])
    return chances / max(float(chances.sum()), TOLERANCE)


def _goal_beliefs(goal: Goal, verdicts: Verdicts) -> GoalBeliefs:
    literal, values = goal.literal, verdicts.values
    if isinstance(literal.value, Var):
        assert literal.value == BLANK
        claims = tuple(Literal(literal.atom, "=", value) for value in values if value is not None)
        lower, upper, shares = verdicts.lower, verdicts.upper, verdicts.shares
        scores, decision = shares[:, : len(claims)], verdicts.decision
    else:
        claims, bound = (literal, negation(literal)), literal.value
        held = [literal.op == "!=" if v is None else passes(v, literal.op, bound) for v in values]
        sides = np.array([held, np.logical_not(held)], float).T
        lower, most, shares = (a @ sides for a in (verdicts.lower, verdicts.upper, verdicts.shares))
        lower = np.maximum(lower, 1 - most[:, ::-1])
        upper = 1 - lower[:, ::-1]
        scores = shares * [1 - goal.threshold, goal.threshold]
        decision = decide(scores, scores)[1]
    others = np.delete(scores, decision[0], axis=1) if decision[0] >= 0 else scores
    score = scores[:, decision[0]] if decision[0] >= 0 else 0
    margin = score - others.max(axis=1, initial=0)
    return GoalBeliefs(claims, lower, upper, shares, decision, margin, verdicts.exact)


class Counterfactual(NamedTuple):
    """Answers that change the decision, if found. `enumerated` is set by an exhaustive search."""

    scenario: Ids | None
    enumerated: GoalBeliefs | None = None


class ValueOfInformation:
    """Ranks the variables. A move is one answer, or a set of answers that makes a rule apply."""

    def __init__(self, what_if: WhatIf, conjunctions: Iterable[tuple[Literal, ...]]) -> None:
        self.what_if, domains = what_if, what_if.domains
        self.sizes = np.array([len(values) for values in domains.values()], np.intp)
        self.starts = self.sizes.cumsum() - self.sizes
        singles = what_if.blank(int(self.sizes.sum()))
        asked = np.arange(len(domains)).repeat(self.sizes)
        singles[np.arange(len(asked)), asked] = np.arange(len(asked)) - self.starts[asked]
        self._place = {atom: place for place, atom in enumerate(domains)}
        sets = np.concatenate([what_if.blank(0), *map(self._satisfying, conjunctions)])
        sets = sets[(sets != UNKNOWN).sum(axis=1) > 1]
        self.moves: Ids = np.concatenate([singles, np.unique(sets, axis=0) if len(sets) else sets])
        self.beliefs = what_if.beliefs(self.moves)

    def _satisfying(self, conditions: tuple[Literal, ...]) -> Ids:
        """A scenario that satisfies as many of a rule's conditions as can be asked about."""
        scenario, domains = self.what_if.blank(1), self.what_if.domains
        for atom in {c.atom for c in conditions if c.atom in domains}:
            tests = [(c.op, cast(Constant, c.value)) for c in conditions if c.atom == atom]
            fits = (all(passes(value, *test) for test in tests) for value in domains[atom])
            code = next((code for code, fit in enumerate(fits) if fit), UNKNOWN)
            scenario[0, self._place[atom]] = code
        return scenario

    def rows_of(self, place: int) -> slice:
        """The rows of `beliefs` for the answers to one question."""
        return slice(1 + self.starts[place], 1 + self.starts[place] + self.sizes[place])

    @cached_property
    def answer_distributions(self) -> list[tuple[Floats, bool]]:
        return self.what_if.answer_distributions()

    @cached_property
    def information_gain(self) -> Floats:
        """The expected information gain of each question about the goal, in bits.

        In a complete network that is the mutual information. Elsewhere a rule has no effect until
        all its conditions are known, so they share its gain equally.
        """
        shares, expected = self.beliefs.shares, self.answer_distributions
        gain = np.array(
            [
                _mutual_information(p, shares[self.rows_of(place)])
                for place, (p, _) in enumerate(expected)
            ]
        )
        for row in range(self.sizes.sum(), len(self.moves)):
            places = (self.moves[row] != UNKNOWN).nonzero()[0]
            if self.beliefs.possible[row + 1] and not all(expected[p][1] for p in places):
                chance = math.prod(expected[p][0][self.moves[row, p]] for p in places)
                bits = _mutual_information(np.array([chance, 1 - chance]), shares[[row + 1, 0]])
                gain[places] = np.maximum(gain[places], bits / len(places))
        return gain

    @cached_property
    def counterfactual(self) -> Counterfactual:
        """Tries the moves, then every combination of answers, or if too many, a beam search."""
        if (found := _smallest_change(self.moves, self.beliefs)) is not None:
            return Counterfactual(self._minimised(found))
        program = self.what_if.program
        # A definition with arguments costs a fresh net for each row.
        slow = any(program.signatures[name].arity for name in program.defined)
        budget = (
            RANDOM_STARTS if slow else MAX_ENUMERATED * 200 // max(len(program.belief_rules), 200)
        )
        if math.prod((self.sizes + 1).tolist()) > budget:
            return Counterfactual(self._beam_search())
        scenarios = np.indices((self.sizes + 1).tolist()).reshape(len(self.sizes), -1).T - 1
        beliefs = self.what_if.beliefs(scenarios)
        return Counterfactual(_smallest_change(scenarios, beliefs), beliefs)

    def best(self) -> int | None:
        """The place of the question to ask, or None if no answers would change the decision."""
        if not len(self.sizes) or self.counterfactual.scenario is None:
            return None
        if self.information_gain.max() > MIN_BITS:
            return int((self.information_gain >= self.information_gain.max() * (1 - 1e-9)).argmax())
        return int((self.counterfactual.scenario != UNKNOWN).argmax())

    def _beam_search(self) -> Ids | None:
        """Searches for answers that reduce the decision's margin until the decision changes."""
        random = np.random.default_rng(0).integers(0, self.sizes, (RANDOM_STARTS, len(self.sizes)))
        scenarios, least = np.concatenate([self.moves, random]), math.inf
        while True:
            beliefs = self.what_if.beliefs(scenarios)
            if (found := _smallest_change(scenarios, beliefs)) is not None:
                return self._minimised(found)
            margins = np.where(beliefs.possible, beliefs.margin, math.inf)[1:]
            if margins.min() >= least - 1e-6 * abs(least) and least < math.inf:
                return None
            least, beam = (
                margins.min(),
                scenarios[np.argsort(margins, kind="stable")[:BEAM_WIDTH], None],
            )
            moved = np.where(self.moves == UNKNOWN, beam, self.moves)
            retracted = np.where(np.eye(len(self.sizes), dtype=np.bool_), UNKNOWN, beam)
            scenarios = np.concatenate([moved, retracted], axis=1).reshape(-1, len(self.sizes))

    def _minimised(self, scenario: Ids) -> Ids:
        """The scenario without the answers that it does not need to change the decision."""
        while len(answered := (scenario != UNKNOWN).nonzero()[0]) > 1:
            fewer = np.tile(scenario, (len(answered), 1))
            fewer[np.arange(len(answered)), answered] = UNKNOWN
            redundant = answered[self.what_if.beliefs(fewer).changed[1:]]
            if not len(redundant):
                break
            fewer = np.tile(scenario, (len(redundant), 1))
            fewer[:, redundant] = np.where(
                np.tri(len(redundant), dtype=np.bool_), UNKNOWN, scenario[redundant]
            )
            scenario = fewer[self.what_if.beliefs(fewer).changed[1:]][-1]
        return scenario


def _smallest_change(scenarios: Ids, beliefs: GoalBeliefs) -> Ids | None:
    """Of the scenarios that change the decision, the one with the fewest answers."""
    changing = beliefs.changed[1:].nonzero()[0]
    if not len(changing):
        return None
    counts = (scenarios[changing] != UNKNOWN).sum(axis=1)
    return np.asarray(scenarios[changing[np.lexsort((beliefs.margin[1:][changing], counts))[0]]])


def _mutual_information(chances: Floats, shares: Floats) -> float:
    """The mutual information of an answer and the goal: the sum of the answers' J-measures."""
    joint = chances[:, None] * shares
    independent = joint.sum(axis=1, keepdims=True) * joint.sum(axis=0) / max(joint.sum(), MIN_BITS)
    return float((joint[joint > 0] * np.log2(joint[joint > 0] / independent[joint > 0])).sum())
