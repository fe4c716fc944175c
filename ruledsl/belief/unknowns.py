"""The conditions on which nothing is known, where a base rate was probably forgotten."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np

from ruledsl.arrays.types import Mask
from ruledsl.belief.ground.net import CAUSES, Net
from ruledsl.diagnostics import Diagnostic, Span
from ruledsl.program.logic import general_terms
from ruledsl.program.measurements import variable_of_test
from ruledsl.program.model import Program
from ruledsl.program.open_rows import OpenRows, combine_line
from ruledsl.syntax.tree import Atom, Literal, Var

MOST_NAMED = 8


def unknown_conditions(net: Net, heads: Mask) -> list[Diagnostic]:
    """One error, if unknown names keep rules about these variables from applying."""
    by_name: dict[str, tuple[Atom, Span]] = {}
    for atom, span in islice(chain(_unfounded(net, heads), _unmatched(net, heads)), 100):
        by_name.setdefault(atom.name, (atom, span))
    if not by_name:
        return []
    atoms, spans = zip(*by_name.values(), strict=True)
    return [no_base_rates(net, atoms, spans[0], _open_effects(net, heads, atoms))]


def no_base_rates(
    net: Net, atoms: Sequence[Atom], span: Span, effects: Sequence[str] = ()
) -> Diagnostic:
    """`effects` are the names that would then have open rows, so that one round mends all."""
    program, shown = net.program, atoms[:MOST_NAMED]
    names = [*map(program.show, shown), *[f"{len(atoms) - len(shown)} more"] * (atoms != shown)]
    rates = [_base_rate(program, atom, "0.1") for atom in shown]
    if len(atoms) == 1 and (test := variable_of_test(program, atoms[0])) != atoms[0]:
        message = f"{names[0]} is not given, and rules conclude only {program.show(test)}"
        lines = ["give its number, or use that same bound in this condition"]
    elif len(atoms) == 1:
        message = f"{names[0]} has no base rate, and is not given"
        lines = [f"give it, or add its base rate{f', such as {rates[0]}' * bool(rates[0])}"]
    else:
        message = f"{', '.join(names[:-1])} and {names[-1]} have no base rate, and are not given"
        lines = ["give them, or add their base rates, such as", *(f"  {r}" for r in rates if r)]
    if effects:
        lines.append("and say how likely the effects are when no rule applies:")
        general = (Atom(name, general_terms(program.signatures[name].arity)) for name in effects)
        lines += (f"  {_base_rate(program, atom, '0.01')}" for atom in islice(general, MOST_NAMED))
        if yes_no := [name for name in effects if program.signatures[name].yes_no]:
            lines.append("or, if each rule is a cause that is enough by itself:")
            lines.append(f"  {combine_line(yes_no)}")
    return Diagnostic("incomplete-network", message, span, "\n".join(lines))


def _base_rate(program: Program, atom: Atom, chance: str) -> str:
    """An example of one, if the variable has a known value."""
    if not (values := program.signatures[atom.name].values):
        return ""
    variables = " ".join(dict.fromkeys(term.name for term in atom.args if isinstance(term, Var)))
    quantifier = f"forall {variables}. " * bool(variables)
    return f"{quantifier}-{chance}-> {program.show(Literal(atom, '=', values[0]))}"


def _open_effects(net: Net, heads: Mask, unknown: Sequence[Atom]) -> list[str]:
    """The names of these variables' network that have open rows once the `unknown` have priors."""
    graph, program = net.graph, net.program
    dead = graph.ancestors(heads, through=heads | ~net.source)[net.head] & ~net.refuted & ~net.live
    rules = (program.belief_rules[number] for number in np.unique(net.rule[dead]).tolist())
    names = dict.fromkeys(rule.conclusion.atom.name for rule in rules)
    rows = OpenRows(program, [atom.name for atom in unknown])
    return [*dict.fromkeys([*filter(rows.is_open, names), *rows.around(names)])]


def _unfounded(net: Net, heads: Mask) -> Iterator[tuple[Atom, Span]]:
    """The unknown conditions of instances, roots first."""
    graph = net.graph
    if not (dead := ~net.refuted & heads[net.head]).any() or not (dead := dead & ~net.live).any():
        return
    founded = net.source | net.inputs | (net.way == CAUSES)  # what nothing causes is known: false
    founded[net.head[net.live]] = True
    unknown = dead[graph.readers] & ~founded[graph.read]
    if net.rulebook.ground.objects is not None:
        unknown &= ~_only_listed(net)
    places = unknown.nonzero()[0]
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


def _only_listed(net: Net) -> Mask:
    """The conditions that matching would never reach, and that listing every binding made."""
    graph = net.graph
    general = net.instances.spread(np.array([bool(r.variables) for r in net.program.belief_rules]))
    unreached = net.atoms.named(_supplied(net)) & ~graph.heads(~general)
    return np.asarray(general[graph.readers] & unreached[graph.read])


def _supplied(net: Net) -> set[str]:
    """The names that something gives, concludes or defines."""
    program, facts = net.program, net.sources.facts
    return {*program.concluded, *program.defined, *facts.written, *facts.tables, *program.combine}


def _unmatched(net: Net, heads: Mask) -> Iterator[tuple[Atom, Span]]:
    """The conditions of first-order rules on names that nothing supplies."""
    seen = _supplied(net)
    for query in net.rulebook.queries:
        for literal in query.literals:
            atoms, name = net.atoms, query.rule.conclusion.atom.name
            if (
                literal.atom.name not in seen
                and not net.inputs[atoms.named({literal.atom.name})].any()
            ):
                asked = heads[atoms.named({name})]
                if asked.any() or (not len(asked) and heads[0]):
                    seen.add(literal.atom.name)
                    yield literal.atom, literal.span
