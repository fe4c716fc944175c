"""Outcome induction (Pasula, Zettlemoyer and Kaelbling), by G-tests and a mixture fitted with EM.

Effects that are not independent get a joint rule of exclusive outcomes, which overrides their
separate rules.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, compress, permutations

import numpy as np
from attrs import frozen

from ruledsl.arrays.digraph import strong_components
from ruledsl.arrays.keys import group
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.learning.traces import objective
from ruledsl.learning.traces.clauses.clause import (
    ALMOST_CERTAIN,
    RuleProbabilities,
    claimed_rows,
    shared_rows,
    unclaimed,
)
from ruledsl.learning.traces.relational.candidates import ActionClause, Candidate
from ruledsl.learning.traces.relational.features import Body, EachMatch, Free, Holds, with_supports
from ruledsl.learning.traces.relational.log import Log
from ruledsl.learning.traces.relational.rows import subsample
from ruledsl.learning.traces.relational.translation import WeightedEffects
from ruledsl.learning.traces.search.theory import Theory
from ruledsl.learning.traces.statistics import dependent_states

_TESTED_ROWS = 30_000  # for dependence
_MAX_OUTCOMES = 100  # with more combinations than this, effects stay independent
_MAX_CASES = 16  # into which a joint rule may be split by which effects already hold
_EM_ROUNDS = 100
_EM_TOLERANCE = 1e-5

_Pair = frozenset[Candidate]


def join_dependent(
    theory: Theory, rules: RuleProbabilities, certain: Sequence[Candidate]
) -> list[ActionClause]:
    """The rules as clauses. Those for any action go first, as their dependence is inherited."""
    contexts = dict.fromkeys((rule.action, rule.head.frees) for rule in rules)
    dependent: set[_Pair] = set()
    joint: list[ActionClause] = []
    replaced: set[Candidate] = set()
    for action, frees in sorted(contexts, key=lambda context: context[0] is not None):
        table = _EffectTable(theory, rules, certain, action, frees)
        dependent |= table.dependent_pairs(len(contexts))
        for effects in table.components(dependent):
            clauses, superseded = table.join(effects, dependent)
            joint += clauses
            replaced |= superseded
    return [ActionClause.of(rule, p) for rule, p in rules.items() if rule not in replaced] + joint


@frozen(eq=False)
class _EffectRows:
    """One effect in each row of a table. Rows in one state have the same active instances."""

    head: Holds
    bodies: dict[Candidate, Body]
    """The rules for it, with their bodies in the table's terms."""
    possible: Mask
    """Where it does not hold yet, and the row's state is live."""
    happened: Mask
    states: Ids
    rules: list[list[Candidate]]
    """By state: the active rules."""
    live: Mask
    """By state: whether some rule gives it a chance, and no certain rule decides it."""
    repeated: Mask
    """By state: whether some rule has several instances."""


@frozen(eq=False)
class _Region:
    """The rows in which the same rules are active, and the conjunction of their bodies."""

    rules: tuple[Candidate, ...]
    body: Body
    rows: Ids


class _EffectTable:
    """The effects of one action that have the same free variables, over the same rows."""

    def __init__(
        self,
        theory: Theory,
        rules: RuleProbabilities,
        certain: Sequence[Candidate],
        action: str | None,
        frees: tuple[Free, ...],
    ) -> None:
        self._space, self._log, self._rules = theory.space, theory.space.log, rules
        self._action, self._variable = action, theory.variable
        applying = (r for r in rules if r.action in (None, action) and r.head.frees == frees)
        heads = list(dict.fromkeys(rule.head for rule in applying))
        self._rows = shared_rows(theory, action, heads)
        self._effects = [self._effect(head, certain) for head in heads if len(heads) > 1]

    def _effect(self, head: Holds, certain: Sequence[Candidate]) -> _EffectRows:
        alike = [rule for rule in self._rules if rule.head.sign == head.sign]
        bodies = {
            rule: with_supports((*head.pattern.supports, *body))
            for rule in alike
            if (body := rule.body_for(self._action, head)) is not None
        }
        applying = {rule: self._rows.instances(body) for rule, body in bodies.items()}
        active = dict(applying)
        for general, specific in permutations(bodies, 2):
            both = np.logical_and(applying[general], applying[specific])
            if both.any() and self._space.specificity.overrides(specific, general):
                active[general] = active[general] * ~both
        # Under any action, the rows that a named action's rule claims are left to that action.
        named = [rule for rule in alike if rule.action is not None and self._action is None]
        decided = claimed_rows([*certain, *named], self._action, head, self._rows)
        first, states = group([decided.view(np.int8), *active.values()])
        rules = [[rule for rule in bodies if active[rule][row]] for row in first.tolist()]
        live = np.array([any(map(self._rules.get, state)) for state in rules]) & ~decided[first]
        repeated = np.any([column[first] > 1 for column in active.values()], axis=0)
        unmet, happened = self._rows.outcomes(head)
        possible = unmet & live[states]
        return _EffectRows(head, bodies, possible, happened, states, rules, live, repeated)

    def dependent_pairs(self, tables: int) -> set[_Pair]:
        """Values of one variable exclude each other. Any other pair is tested, state by state."""
        rows = subsample(np.arange(self._rows.size), _TESTED_ROWS)
        codes = {
            e: np.where(e.possible, 2 * e.states + e.happened, -1)[rows] for e in self._effects
        }
        needed = objective.dependence_cost(self._space.critical, tables * math.comb(len(codes), 2))
        pairs: set[_Pair] = set()
        for a, b in combinations(self._effects, 2):
            if self._variable(a.head) != self._variable(b.head):
                states = dependent_states(codes[a], codes[b], needed)
            else:
                states = _live_together(a, b) if a.head.sign == b.head.sign else []
            pairs |= {frozenset((self._likeliest(a, s), self._likeliest(b, t))) for s, t in states}
        return {pair for pair in pairs if any(rule.action == self._action for rule in pair)}

    def _likeliest(self, effect: _EffectRows, state: int) -> Candidate:
        return max(effect.rules[state], key=self._rules.__getitem__)

    def components(self, dependent: set[_Pair]) -> Iterator[list[_EffectRows]]:
        """The groups of two or more effects that dependent pairs connect."""
        rules = [set(effect.bodies) for effect in self._effects]
        present = set().union(*rules)
        neighbours: dict[int, set[int]] = {place: set() for place in range(len(rules))}
        for pair in (pair for pair in dependent if pair <= present):
            members = [place for place in neighbours if rules[place] & pair]
            for place in members:
                neighbours[place].update(members)
        for component in sorted(map(sorted, strong_components(neighbours))):
            if len(component) > 1:
                yield [self._effects[place] for place in component]

    def join(
        self, effects: list[_EffectRows], dependent: set[_Pair]
    ) -> tuple[list[ActionClause], set[Candidate]]:
        """The joint rules, and the rules that they supersede.

        A more specific rule for one effect would set a whole joint rule aside. So every region
        within a dependent pair's conditions gets a joint rule.
        """
        bodies = {rule: body for effect in effects for rule, body in effect.bodies.items()}
        conditions = {
            frozenset(feature for rule in pair for feature in bodies[rule])
            for pair in dependent
            if all(rule in bodies for rule in pair)
        }
        clauses: list[ActionClause] = []
        absorbed: set[Candidate] = set()  # active where a joint rule is
        identical: set[Candidate] = set()  # with the very body of a joint rule
        needed: set[Candidate] = set()  # active where no joint rule is
        for region in _regions(effects):
            rules = {rule for rule in region.rules if rule.action == self._action}
            wanted = rules and any(features <= set(region.body) for features in conditions)
            joint = _joint_clauses(self._log, self._action, effects, region) if wanted else []
            clauses += joint
            if any(clause.body == region.body for clause in joint):
                absorbed |= {rule for rule in rules if self._rules[rule]}
                identical |= {rule for rule in rules if rule.features == set(region.body)}
            elif any(effect.possible[region.rows].any() for effect in effects):
                needed |= rules
        if len({rule.is_repeated for rule in bodies}) > 1:
            needed |= absorbed  # where the two kinds meet, there is no region
        heads = [effect.head for effect in effects]
        return clauses, {rule for rule in identical | (absorbed - needed) if rule.head in heads}


def _live_together(a: _EffectRows, b: _EffectRows) -> list[list[int]]:
    """The pairs of live states that occur in the same row."""
    first = group([a.states, b.states])[0]
    pairs = np.array([a.states[first], b.states[first]])
    return list(pairs[:, a.live[pairs[0]] & b.live[pairs[1]]].T.tolist())


def _regions(effects: Sequence[_EffectRows]) -> Iterator[_Region]:
    """Only rules whose instances range over the same objects can share a region."""
    first, labels = group([effect.states for effect in effects])
    regions: dict[tuple[Candidate, ...], tuple[Body, list[int]]] = {}
    for label, row in enumerate(first.tolist()):
        active = [(r, e.bodies[r]) for e in effects for r in e.rules[e.states[row]]]
        ranges = {frozenset(f for f in body if isinstance(f, EachMatch)) for _, body in active}
        if len(ranges) == 1:
            conjunction = with_supports(feature for _, body in active for feature in body)
            regions.setdefault(tuple(rule for rule, _ in active), (conjunction, []))[1].append(
                label
            )
    for rules, (body, members) in regions.items():
        yield _Region(rules, body, np.flatnonzero(np.isin(labels, members, kind="table")))


def _joint_clauses(
    log: Log, action: str | None, effects: Sequence[_EffectRows], region: _Region
) -> list[ActionClause]:
    """One clause for the region or, if outcomes depend on which effects hold, one for each case."""
    single = ~np.any([e.repeated[e.states[region.rows]] for e in effects], axis=0)
    rows = region.rows[single & np.any([e.possible[region.rows] for e in effects], axis=0)]
    if not len(rows):
        return []
    heads = [effect.head for effect in effects]
    possible = np.array([effect.possible[rows] for effect in effects]).T
    happened = np.array([effect.happened[rows] for effect in effects]).T & possible
    whole = induce_outcomes(possible, happened)
    if whole is None:
        return []
    first, cases = group(list(possible.T.view(np.int8)))
    masks = [cases == case for case in range(len(first))] if len(first) <= _MAX_CASES else []
    parts = [part for mask in masks if (part := induce_outcomes(possible[mask], happened[mask]))]
    gain = sum(part.log_likelihood for part in parts) - whole.log_likelihood
    cost = objective.case_split_cost(sum(len(part.probabilities) for part in parts))
    if len(parts) < len(first) or gain < cost:
        outcomes = _outcomes(log, heads, whole, np.asarray(possible.any(axis=0)))
        return [ActionClause(action, region.body, outcomes)]
    return [
        ActionClause(
            action,
            with_supports((*region.body, *_case_conditions(effects, rows[row]))),
            _outcomes(log, heads, part, possible[row]),
        )
        for part, row in zip(parts, first.tolist(), strict=True)
    ]


def _case_conditions(effects: Sequence[_EffectRows], row: int) -> Iterator[Holds]:
    """Whether each live effect already holds in the row."""
    for effect in effects:
        if effect.live[effect.states[row]]:
            yield Holds(effect.head.pattern, effect.head.sign != bool(effect.possible[row]))


def _outcomes(
    log: Log, heads: Sequence[Holds], mixture: OutcomeMixture, possible: Mask
) -> tuple[WeightedEffects, ...]:
    """An effect that never happened gets probability 0, to override the rule that gives it."""
    outcomes = [
        (min(probability, ALMOST_CERTAIN), tuple(compress(heads, effects)))
        for probability, effects in zip(
            mixture.probabilities.tolist(), mixture.effects, strict=True
        )
        if effects.any()
    ]
    stopped = unclaimed(log, compress(heads, possible), outcomes)
    return (*outcomes, (0.0, stopped)) if stopped else tuple(outcomes)


@frozen(eq=False)
class OutcomeMixture:
    effects: Mask
    """A row for each outcome, marking its effects. One outcome may have none."""
    probabilities: Floats
    log_likelihood: float


def induce_outcomes(possible: Mask, happened: Mask) -> OutcomeMixture | None:
    """Backward elimination from the combinations seen. A row is a trial and a column an effect."""
    first, kinds = group([*possible.T.view(np.int8), *happened.T.view(np.int8)])
    possible, happened = possible[first], happened[first]
    counts, effects = np.bincount(kinds).astype(np.float64), np.unique(happened, axis=0)
    if len(effects) > _MAX_OUTCOMES:
        return None
    explains = ((effects[None] & possible[:, None]) == happened[:, None]).all(axis=2)
    best = _fit_mixture(effects, explains, counts)
    for outcome in np.argsort(best.probabilities, kind="stable").tolist():
        remaining = best.probabilities > 0
        remaining[outcome] = False
        if explains[:, remaining].any(axis=1).all():
            fewer = _fit_mixture(effects, explains & remaining, counts)
            if fewer.log_likelihood > best.log_likelihood - objective.OUTCOME:
                best = fewer
    order = np.argsort(-best.probabilities, kind="stable")[: np.count_nonzero(best.probabilities)]
    return OutcomeMixture(effects[order], best.probabilities[order], best.log_likelihood)


def _fit_mixture(effects: Mask, explains: Mask, counts: Floats) -> OutcomeMixture:
    weights = explains.astype(np.float64)
    shares = explains.any(axis=0) / explains.any(axis=0).sum()
    for _ in range(_EM_ROUNDS):
        before, shares = shares, shares * (counts / (weights @ shares) @ weights) / counts.sum()
        if np.abs(shares - before).max() < _EM_TOLERANCE:
            break
    return OutcomeMixture(effects, shares, float(counts @ np.log(weights @ shares)))
