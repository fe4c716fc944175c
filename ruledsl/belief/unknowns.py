"""The conditions on which nothing is known, where a base rate was probably forgotten."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from ruledsl.arrays.types import Mask
from ruledsl.belief.net import Net
from ruledsl.diagnostics import Diagnostic, Span
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import Atom, Literal

MOST_NAMED = 8


def unknown_conditions(net: Net, heads: Mask) -> list[Diagnostic]:
    """An error for each name that keeps rules about these variables from applying."""
    found: dict[str, Diagnostic] = {}
    for atom, span in islice(chain(_unfounded(net, heads), _unmatched(net, heads)), 100):
        found.setdefault(atom.name, no_base_rate(net, atom, span))
    return list(found.values())[:MOST_NAMED]


def no_base_rate(net: Net, atom: Atom, span: Span) -> Diagnostic:
    signature = net.program.signatures[atom.name]
    first = Literal(atom, "=", signature.values[0] if signature.values else TRUE)
    example = f", such as -0.1-> {net.program.show(first)}" if signature.values else ""
    message = f"{net.program.show(atom)} has no base rate, and is not given"
    return Diagnostic(
        "incomplete-network", message, span, f"give it, or add its base rate{example}"
    )


def _unfounded(net: Net, heads: Mask) -> Iterator[tuple[Atom, Span]]:
    """The unknown conditions of instances, roots first."""
    graph = net.graph
    if not (dead := ~net.refuted & heads[net.head]).any() or not (dead := dead & ~net.live).any():
        return
    founded = net.source | net.inputs
    founded[net.head[net.live]] = True
    places = (dead[graph.readers] & ~founded[graph.read]).nonzero()[0]
    if net.assumed is not None:
        places = places[~net.assumed[places]]
    for place in places[np.unique(graph.read[places], return_index=True)[1]].tolist():
        variable, seen = graph.read.item(place), set()
        while variable not in seen:  # the base rate is wanted where the rules start
            seen.add(variable)
            instances = net.concluding[variable]
            above = (
                np.isin(graph.readers, instances[~net.refuted[instances]]) & ~founded[graph.read]
            )
            if above.any():
                variable = graph.read.item(place := int(above.argmax()))
        rule = net.program.belief_rules[net.rule[graph.readers[place]]]
        yield net.atoms.atom(variable), rule.span


def _unmatched(net: Net, heads: Mask) -> Iterator[tuple[Atom, Span]]:
    """The conditions of first-order rules on names that nothing gives, concludes or defines."""
    program, facts = net.program, net.sources.facts
    seen = {*program.concluded, *program.defined, *facts.written, *facts.tables, *program.combine}
    for query in net.rulebook.queries:
        for literal in query.literals:
            atoms, name = net.atoms, query.rule.conclusion.atom.name
            if (
                literal.atom.name not in seen
                and not net.inputs[atoms.named({literal.atom.name})].any()
            ):
                own = heads[atoms.named({name})]
                if own.any() or (not len(own) and heads[0]):
                    seen.add(literal.atom.name)
                    yield literal.atom, literal.span
