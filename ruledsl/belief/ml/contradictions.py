"""Warnings for certain rules that contradict each other, or a certain fact."""

from __future__ import annotations

from collections import Counter

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import distinct
from ruledsl.belief.ground.net import Net
from ruledsl.belief.ml.intervals import Batch, Weighing
from ruledsl.belief.ml.settling import State
from ruledsl.diagnostics import Diagnostic
from ruledsl.syntax.tree import TOLERANCE

_EXAMINED = 200  # variables; one rule that contradicts another may do so for a million


def contradictions(net: Net, state: State) -> list[tuple[int, Diagnostic]]:
    """One warning for each set of clashing lines, with the first variable on which they clash."""
    flagged = np.flatnonzero(state.contradicted.any(axis=1))
    variables = distinct(state.wiring.variable[flagged])
    # Variables that the same rules conclude tend to clash alike, so a few of each kind will do.
    owners, instances = net.concluding.gather(variables)
    counted = state.support[instances].any(axis=1)
    kinds = np.bincount(owners, np.sqrt(net.rule[instances] + 2) * counted, len(variables))
    firsts = np.unique(kinds.round(6), return_index=True)[1]
    chosen = distinct(np.concatenate((firsts[:_EXAMINED], np.arange(len(variables))[:_EXAMINED])))
    found: dict[object, tuple[int, Diagnostic]] = {}
    repeats: Counter[object] = Counter()
    for variable in variables[chosen].tolist():
        warning = _warning(net, state, variable)
        lines = frozenset(
            (s.path, s.line) for s in (warning.span, *(s for s, _ in warning.related))
        )
        found.setdefault(lines, (variable, warning))
        repeats[lines] += 1
    return [
        (variable, evolve(one, message=one.message + ", and others alike" * (repeats[lines] > 1)))
        for lines, (variable, one) in found.items()
    ]


def _warning(net: Net, state: State, variable: int) -> Diagnostic:
    wiring, program = state.wiring, net.program
    first = wiring.first[variable]
    row = int(state.contradicted[first : first + wiring.width[variable]].any(axis=0).argmax())
    batch = Batch(wiring, np.array([variable]))
    weighing = Weighing(batch, state.support[batch.instances, row, None])
    chance = wiring.chance[batch.instances]
    terms = np.where(chance > 0.5, weighing.equal[:, 0], weighing.unequal[:, 0])
    terms *= np.abs(chance - 0.5) >= 0.5 - TOLERANCE

    strongest: dict[tuple[int, bool], int] = {}
    for place in np.argsort(-terms, kind="stable")[: (terms > TOLERANCE).sum()].tolist():
        strongest.setdefault((batch.cell[place], chance[place] > 0.5), batch.instances[place])
    assert weighing.certain
    crossed = weighing.certain.crossed.any()
    stated = state.lower[2 * batch.cells, row] >= 1 - TOLERANCE
    clashing = [i for (cell, sure), i in strongest.items() if crossed or sure != stated[cell]]
    rules = [program.belief_rules[net.rule[instance]] for instance in clashing[:5]]
    said = [
        program.show(rule.conclusion.bind(net.substitution(instance)))
        + ("" if rule.probability > 0.5 else " probability 0")
        for rule, instance in zip(rules, clashing, strict=False)
    ]
    related = [(rule.span, f"this gives {text}") for rule, text in zip(rules, said, strict=True)]
    atom = program.show(net.atoms.atom(variable))
    if crossed:
        message = f"certain rules contradict each other on {atom}"
        hint = "give one a probability below 1, or write an exception with the conditions of both"
    else:
        given = state.given is not None and state.given[variable, row]
        message = f"a certain rule contradicts what {'a row' if given else 'a fact'} says of {atom}"
        hint = "the fact stands; if the rule has exceptions, give it a probability below 1"
        if not given:
            related.append((net.sources.fact(variable).span, "the fact"))
    span = related[0][0] if related else program.belief_rules[net.rule[batch.instances[0]]].span
    return Diagnostic("contradiction", message, span, hint, "warning", tuple(related[1:]))
