"""Keeps a mutex group (Helmert), such as one-hot columns, at exactly one true predicate.

Where the rules could break a group, its certain rules first deny the other predicates. If that is
not enough, it is recoded as a many-valued variable, whose decision tree moves a thing in one draw.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from attrs import evolve

from ruledsl.arrays.ragged import Ragged
from ruledsl.arrays.types import Ids
from ruledsl.data.trace import Trace
from ruledsl.learning.traces.relational.candidates import ActionClause
from ruledsl.learning.traces.relational.features import (
    AtomPattern,
    EachMatch,
    Feature,
    Holds,
    Named,
    NumericTest,
    patterns_in,
    with_supports,
)
from ruledsl.learning.traces.relational.invariants import mutex_groups, siblings
from ruledsl.learning.traces.relational.log import Log, with_frames
from ruledsl.learning.traces.search.theory import Theory
from ruledsl.learning.traces.search.trees import decision_tree
from ruledsl.learning.traces.world_model import WorldModel
from ruledsl.syntax.tree import Atom, Literal

_CHECKED_STEPS = 4000
_COUNTS = 1, 2, 3  # thresholds that stand in a tree for one chance for each thing counted
_VARIABLE = "~one of"  # it sorts last, so a tree prefers the group's own predicates

Group = Sequence[str]


def with_whole_groups(theory: Theory, model: WorldModel) -> Theory:
    """The theory with the next repair for each group that the model could break."""
    uncertain = {name for clause in model.clauses if not clause.is_certain for name in clause.names}
    for group in mutex_groups(theory.space.log) if uncertain else ():
        suspect = uncertain.intersection(group) and theory.trees.keys().isdisjoint(group)
        if suspect and not model.impossible(_broken(model.trace, group)).all():
            if group in theory.groups:
                theory = _with_tree(theory, group)
            else:
                theory = evolve(theory, groups=(*theory.groups, group))
    return theory


def _broken(trace: Trace, group: Group) -> Trace:
    """Steps in each of which one thing ends with two of the group's predicates, or with none."""
    trace, rng = trace.select(slice(_CHECKED_STEPS)), np.random.default_rng(0)
    frames = Ragged(trace.starts, trace.members)
    numbers = {literal: number for number, literal in enumerate(trace.literals)}
    member = np.array([literal.atom.name in group for literal in trace.literals])

    def spoilt(before: Ids, after: Ids) -> Ids:
        held = after[member[after]]
        new = np.setdiff1d(held, before, assume_unique=True)
        things = new if len(new) else held
        args = trace.literals[rng.choice(things)].atom.args
        toggled = Literal(Atom(group[int(rng.integers(len(group)))], args))
        return np.setxor1d(after, [numbers.setdefault(toggled, len(numbers))], assume_unique=True)

    trace = trace.select(np.flatnonzero([member[frames[after]].any() for after in trace.after]))
    pairs = zip(trace.before, trace.after, strict=True)
    steps = [(frames[before], spoilt(frames[before], frames[after])) for before, after in pairs]
    return with_frames(trace, steps, list(numbers))


def _with_tree(theory: Theory, group: Group) -> Theory:
    space = theory.space.of_trace(_recoded(theory.trace, group))
    models = [model for model in theory.models if model.examples.effect.name in group]
    rules = (rule for model in models for rule in model.rules)
    tests = (test for rule in rules for feature in rule.body for test in _as_tests(feature))
    leaves = decision_tree(space, _VARIABLE, [space.log.facts[_VARIABLE].arity], tests)
    decoded = [clause for leaf in leaves for clause in _decoded(space.log, group, leaf)]
    features = (feature for leaf in decoded for feature in (*leaf.body, *leaf.heads))
    if not leaves or any(p.name == _VARIABLE for feature in features for p in patterns_in(feature)):
        return theory
    return evolve(
        theory,
        models=tuple(model for model in theory.models if model not in models),
        trees={**theory.trees, **{name: [] for name in group}, group[0]: decoded},
        positions={name: where for name, where in theory.positions.items() if name not in group},
    )


def _as_tests(feature: Feature) -> list[Feature]:
    if isinstance(feature, EachMatch):
        return [NumericTest(feature.count, ">=", least) for least in _COUNTS]
    return [feature]


def _recoded(trace: Trace, group: Group) -> Trace:
    """The trace with one more variable, whose value says which of the predicates holds."""
    member = np.array([literal.atom.name in group for literal in trace.literals])
    atoms = (trace.literals[number].atom for number in np.flatnonzero(member))
    values = [Literal(Atom(_VARIABLE, atom.args), "=", _VARIABLE + atom.name) for atom in atoms]
    numbers = len(trace.literals) + np.cumsum(member) - 1
    frames = Ragged(trace.starts, trace.members)

    def recoded(frame: int) -> Ids:
        literals = frames[frame]
        return np.append(literals, numbers[literals[member[literals]]])

    steps = zip(map(recoded, trace.before), map(recoded, trace.after), strict=True)
    return with_frames(trace, steps, (*trace.literals, *values))


def _decoded(log: Log, group: Group, leaf: ActionClause) -> Iterator[ActionClause]:
    """The leaf in the group's predicates. Arriving at one leaves the others."""

    def plain(holds: Holds) -> Holds:
        name, (*args, value) = holds.pattern.name, holds.pattern.terms or (None,)
        if name != _VARIABLE or not isinstance(value, Named):
            return holds
        name = str(log.constants[value.code]).removeprefix(_VARIABLE)
        return Holds(AtomPattern(name, tuple(args), holds.pattern.lag), holds.sign)

    body = [plain(feature) if isinstance(feature, Holds) else feature for feature in leaf.body]
    thing = plain(leaf.heads[0]).pattern
    members = [thing, *siblings(thing, group)]
    origins = [m for m in members if Holds(m) in body] or [
        m for m in members if Holds(m, False) not in body
    ]
    others = [f for f in body if not isinstance(f, Holds) or f.pattern not in members]
    arrivals = [(probability, plain(head)) for probability, (head,) in leaf.outcomes]
    # Without a condition on its present predicate, a rule would also move what is no such thing.
    for left in [[origin] for origin in origins] if thing.terms else [origins]:
        condition = [Holds(left[0])] if len(left) == 1 else []
        denied = [Holds(m, False) for m in members if m not in left and not condition]
        outcomes = tuple(
            (probability, (head, *(Holds(m, False) for m in left if m != head.pattern)))
            for probability, head in arrivals
            if left != [head.pattern]
        )
        if outcomes:
            yield ActionClause(leaf.action, with_supports([*condition, *denied, *others]), outcomes)
