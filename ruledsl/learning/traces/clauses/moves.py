"""Whole outcomes for things that move: the rules say where they arrive, and leaving follows.

Two instances draw independently, so each move must be drawn by one instance of one clause.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations, product

from ruledsl.learning.traces.relational.candidates import ActionClause
from ruledsl.learning.traces.relational.features import (
    AtomPattern,
    Feature,
    Free,
    Holds,
    Named,
    Term,
    opposite,
    replace_terms,
    supports_of,
    with_supports,
)
from ruledsl.learning.traces.relational.invariants import siblings, whereabouts
from ruledsl.learning.traces.relational.translation import Effects
from ruledsl.learning.traces.search.theory import Theory


def scattered(theory: Theory, clauses: Sequence[ActionClause]) -> Iterator[str]:
    """The predicates with which the clauses could put one thing in two places, in any state."""
    for name, (places, is_conserved) in theory.positions.items():
        moves = {
            c: heads for c in clauses if name not in theory.trees if (heads := _arrivals(c, name))
        }
        frees = (free for heads in moves.values() for head in heads for free in head.frees)
        if is_conserved:
            pairs = permutations(moves, 2)
            rivals = any(_are_rivals(theory, first, second, moves) for first, second in pairs)
        else:  # leaving has rules of its own, which are only tested for dependence on arriving
            uncertain = {(c.action, head) for c in moves if not c.is_certain for head in moves[c]}
            frees = (free for _, head in uncertain for free in head.frees)
            rivals = any(a in (None, b) and x != y for (a, x), (b, y) in permutations(uncertain, 2))
        if rivals or any(free.place in places for free in frees):
            yield name


def _arrivals(clause: ActionClause, name: str) -> list[Holds]:
    heads = (head for probability, heads in clause.outcomes if probability for head in heads)
    return [head for head in heads if head.sign and head.pattern.name == name]


def _are_rivals(
    theory: Theory,
    first: ActionClause,
    second: ActionClause,
    moves: Mapping[ActionClause, list[Holds]],
) -> bool:
    """Whether both may apply to one thing, with different places, and neither be overridden."""
    if first.action not in (None, second.action) or len({*moves[first], *moves[second]}) == 1:
        return False
    ours, theirs = (theory.variable(moves[clause][0]) for clause in (first, second))
    pairs = zip(ours.given, theirs.given, strict=True)
    bindings: dict[Term, Term] = {a: b for a, b in pairs if isinstance(a, Free)}
    both = {*replace_terms(first.body, bindings), *second.body}
    if replace_terms([Holds(ours)], bindings) != (Holds(theirs),) or _is_contradictory(
        theory, both
    ):
        return False
    applying = (c for c in moves if c.action in (None, second.action) and both.issuperset(c.body))
    contests = product([first, *applying], [first, second])
    return not any(a.overrides(b, theory.space.specificity) for a, b in contests)


def _is_contradictory(theory: Theory, features: set[Feature]) -> bool:
    """Whether they have a condition and its opposite, or two named values of one variable."""
    log = theory.space.log
    named = [
        theory.variable(f)
        for f in features
        if isinstance(f, Holds) and f.sign and not f.pattern.lag and not f.pattern.blanks
        if log.facts[f.pattern.name].valued or theory.is_arrival(f)
        if all(isinstance(t, Named) for t in f.given if t not in theory.variable(f).given)
    ]
    return len(set(named)) < len(named) or any(opposite(f) in features for f in features)


def with_whole_outcomes(theory: Theory, clause: ActionClause) -> ActionClause:
    """Each outcome gives a variable one value, and has a thing that arrives leave where it was."""
    arrivals = filter(theory.is_arrival, clause.heads)
    origins = {head: _origin(clause, theory.variable(head)) for head in arrivals}
    outcomes: dict[Effects, float] = defaultdict(float)
    for probability, heads in clause.outcomes:
        # Two descriptions that met in one logged value may name two values elsewhere.
        firsts = {(theory.variable(head), head.sign): head for head in reversed(heads)}.values()
        single = [head for head in heads if head in firsts]
        departures = (origins[head] for head in single if head in origins)
        denials = (d for head in single if clause.is_certain for d in _denials(theory, head))
        outcomes[tuple(dict.fromkeys([*single, *departures, *denials]))] += probability
    body = with_supports((*supports_of(origins.values()), *clause.body, *supports_of(clause.heads)))
    return ActionClause(
        clause.action, body, tuple((min(p, 1), heads) for heads, p in outcomes.items())
    )


def _denials(theory: Theory, head: Holds) -> Iterator[Holds]:
    for group in theory.groups:
        if head.sign and head.pattern.name in group:
            yield from (Holds(other, False) for other in siblings(head.pattern, group))


def _origin(clause: ActionClause, position: AtomPattern) -> Holds:
    """The effect of leaving, in the terms of a condition that states the position if one does."""
    for feature in clause.body:
        if isinstance(feature, Holds) and feature.sign and not feature.pattern.blanks:
            places = tuple(blank.place for blank in position.blanks)
            if not feature.pattern.lag and whereabouts(feature.pattern, places) == position:
                return Holds(feature.pattern, False)
    return Holds(position.filled(position.blanks), False)
