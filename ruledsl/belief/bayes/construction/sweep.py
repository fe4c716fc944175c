"""Threshold decomposition of a two-valued `likeliest` variable, as a chain of constant width.

The ends of a row are minima and maxima of the rules' probabilities, and those commute with a
threshold. So let U be uniform on [0, 1]. The variable has its first value if the whole row is above
U, its second if the whole row is below, and is open otherwise. The chain sweeps the probabilities
from 1 down to 0. Each link draws whether U has been passed, and sets a few flags.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from enum import IntFlag, auto
from functools import cache
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.types import Floats
from ruledsl.belief.bayes.construction.case import GroundCase
from ruledsl.belief.bayes.construction.chains import Chain, EventsOf, fails, overriders_among
from ruledsl.belief.bayes.construction.gates import Event, narrowed, nodes_of, truth_table
from ruledsl.belief.bayes.exact.nodes import NodeList

_MOST_OVERRIDERS = 4  # of one instance; each ties distant links together


class Flag(IntFlag):
    """What the sweep knows so far."""

    PASSED = auto()
    """U is above the present probability."""
    REACHES_ABOVE = auto()
    REACHES_BELOW = auto()
    SUPPORTED = auto()
    """The strongest instance for the value has been met."""
    AGAINST_ABOVE = auto()
    """The strongest instance against the value so far is above U, and is not overridden."""
    CERTAINLY_ABOVE = auto()
    CERTAINLY_BELOW = auto()
    BASE_ABOVE = auto()
    BASE_BELOW = auto()


class Term(NamedTuple):
    """Where the events hold, an instance and its overriders have this least or greatest `chance`.

    It is both for one that is not overridden, and neither for the base rate.
    """

    chance: float
    events: Sequence[Event]
    side: int = 0
    least: bool = False
    greatest: bool = False
    certain: int = 0
    """1 if the instance's own probability is 1, and -1 if it is 0."""


def sweep_terms(case: GroundCase, nodes: NodeList, events: EventsOf) -> list[Term] | None:
    """The terms in the order of the sweep, or None if exceptions entangle the instances."""
    compiled, overriders = case.compiled, overriders_among(case, events)
    chance = {instance: compiled.chance.item(instance) for instance in events}
    for others in overriders.values():
        if len({frozenset(case.conditions[other].tolist()) for other in others}) < len(others):
            return None  # overriders with the same conditions count as one
    # A base rate that all the others override matters only where none of them applies.
    rates = [i for i in events if len(overriders[i]) == len(events) - 1 and not events[i]]
    if terms := [Term(chance[i], []) for i in rates if not compiled.side[i]]:
        del overriders[rates[0]]
    if any(len(others) > _MOST_OVERRIDERS for others in overriders.values()):
        return None
    for instance, others in overriders.items():
        failing = {other: fails(nodes, events[other]) for other in others}
        certain = (chance[instance] >= 1) - (chance[instance] <= 0)
        term = Term(
            chance[instance], events[instance], compiled.side.item(instance), certain=certain
        )
        terms.append(
            term._replace(events=[*term.events, *failing.values()], least=True, greatest=True)
        )
        terms += _overridden_terms(term, failing, chance, events)
    # Of equal terms, one that is not overridden speaks for its side.
    return sorted(terms, key=lambda term: (-term.chance, -term.side * term.least * term.greatest))


def _overridden_terms(
    term: Term, failing: Mapping[int, Event], chance: Mapping[int, float], events: EventsOf
) -> Iterator[Term]:
    for other in failing:
        least, greatest = sorted([term.chance, chance[other]])
        if term.side >= 0 or term.certain > 0:
            lower = (event for rival, event in failing.items() if chance[rival] < least)
            yield term._replace(chance=least, events=[*events[other], *lower], least=True)
        if term.side <= 0 or term.certain < 0:
            higher = (event for rival, event in failing.items() if chance[rival] > greatest)
            yield term._replace(chance=greatest, events=[*events[other], *higher], greatest=True)


@cache
def _after(state: Flag, side: int, least: bool, greatest: bool, certain: int) -> Flag:
    """The flags once a term's events hold."""
    above = Flag.PASSED not in state
    if not (least or greatest):
        return state | (Flag.BASE_ABOVE if above else Flag.BASE_BELOW)
    if least and above:
        state |= Flag.REACHES_ABOVE * (side >= 0) | Flag.CERTAINLY_ABOVE * (certain > 0)
    if greatest and not above:
        counts = side <= 0 or (least and Flag.SUPPORTED not in state)
        state |= Flag.REACHES_BELOW * counts | Flag.CERTAINLY_BELOW * (certain < 0)
    if least and side > 0:
        state |= Flag.SUPPORTED
    if greatest and side < 0:
        state = state & ~Flag.AGAINST_ABOVE | Flag.AGAINST_ABOVE * (least and above)
    return state


def _ends(state: Flag) -> tuple[bool, bool]:
    """Whether the row's lower end is above U, and whether its upper end is."""
    for above, below in (
        (Flag.CERTAINLY_ABOVE, Flag.CERTAINLY_BELOW),
        (Flag.REACHES_ABOVE | Flag.AGAINST_ABOVE, Flag.REACHES_BELOW),
        (Flag.BASE_ABOVE, Flag.BASE_BELOW),
    ):
        if bool(state & above) != bool(state & below):
            return bool(state & above), bool(state & above)
        if state & above and above != Flag.CERTAINLY_ABOVE:
            break
    return False, True


def sweep(nodes: NodeList, terms: Sequence[Term]) -> Chain:
    """The chain of these terms. Equivalent states are merged, as in Moore's algorithm."""
    states, level, steps = [Flag(0)], 1.0, []
    for term in terms:
        staying = term.chance / level if level else 0.0
        draws = {flag: p for flag, p in ((Flag(0), staying), (Flag.PASSED, 1 - staying)) if p}
        numbers: dict[Flag, int] = {}
        moves = []
        for state in states:
            fired = [_after(state | drawn, *term[2:]) for drawn in draws]
            idle = [state | drawn for drawn in draws] if term.events else fired
            moves.append([numbers.setdefault(after, len(numbers)) for after in (*idle, *fired)])
        steps.append((term, list(draws.values()), moves))
        states, level = list(numbers), term.chance

    outcomes: dict[tuple[bool, bool], int] = {}
    classes = [outcomes.setdefault(_ends(state), len(outcomes)) for state in states]
    links: list[tuple[list[int], Floats]] = []
    for term, chances, moves in reversed(steps):
        distinct: dict[tuple[int, ...], int] = {}
        identity = np.eye(max(classes) + 1)
        classes = [
            distinct.setdefault(tuple(classes[m] for m in row), len(distinct)) for row in moves
        ]
        targets = np.reshape(list(distinct), (len(distinct), 2, len(chances)))
        table = np.einsum("d,sfdt->sft", chances, identity[targets])
        parents = nodes_of(events := narrowed(nodes, term.events))
        firing = np.broadcast_to(truth_table(events, parents), nodes.shape(parents))
        links.append((parents, table[:, firing.ravel().astype(np.intp)]))
    lower, upper = np.array(list(outcomes), float).T
    return Chain(
        links[::-1], np.column_stack([lower, 1 - upper]), np.column_stack([upper, 1 - lower])
    )
