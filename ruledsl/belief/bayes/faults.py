"""Diagnostics for what keeps Bayes' rule from answering, in the user's terms."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ruledsl.arrays.graphs import descendants
from ruledsl.arrays.keys import distinct
from ruledsl.arrays.ragged import Ragged
from ruledsl.arrays.types import Ids, Mask
from ruledsl.belief.bayes.cpt import CptFamily
from ruledsl.belief.ml.compiled import CompiledNet
from ruledsl.belief.ml.updating import conditional_intervals
from ruledsl.belief.net import Net
from ruledsl.belief.options import ANSWER, GIVEN
from ruledsl.diagnostics import Diagnostic, Span
from ruledsl.display.parts import Interval, plain
from ruledsl.syntax import printer
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import BLANK, TOLERANCE, Atom, Literal, VarDeclaration

SHOWN = 8
MOST_ADVICE = 3


def listed(texts: Sequence[str], total: int = 0) -> str:
    """Such as "A, B and C", or "A, B and 5 more". With a `total`, the first few texts will do."""
    more = max(total, len(texts)) - SHOWN
    shown = [*texts[:SHOWN], f"{more:,} more"] if more > 0 else texts
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def name(net: Net, variable: int) -> str:
    return net.program.show(net.atoms.atom(variable))


def saying(net: Net, variable: int, code: int) -> str:
    """The text of the proposition that a variable has its value number `code`."""
    atom, values = net.atoms.atom(variable), net.values(variable)
    if (value := values[code]) is not None:
        return net.program.show(Literal(atom, "=", value))
    return " & ".join(net.program.show(Literal(atom, "!=", v)) for v in values if v is not None)


def place_of(net: Net, variable: int) -> Span:
    """The variable's first rule that is in force, or else its fact."""
    instances = net.concluding[variable]
    if len(instances := instances[net.live[instances]]):
        return net.program.belief_rules[int(net.rule[instances[0]])].span
    return net.sources.fact(variable).span


def missing_rows(compiled: CompiledNet, family: CptFamily, cells: Ids) -> Diagnostic:
    net = compiled.net
    variable, parents = family.variable, [*family.inputs, *family.parents]
    codes = family.codes(cells[:SHOWN])
    rows, rules = [], []
    for row, lower, upper in zip(
        codes, *conditional_intervals(compiled, variable, parents, codes), strict=True
    ):
        said = (saying(net, p, code) for p, code in zip(parents, row, strict=True) if code >= 0)
        rows.append(" & ".join(filter(None, said)))
        named = len(lower) - (net.values(variable)[-1] is None and len(lower) > 1)
        loosest = int((upper - lower)[:named].round(9).argmax())
        interval = plain(Interval(lower[loosest], upper[loosest]))
        vacuous = upper[loosest] - lower[loosest] >= 1 - TOLERANCE
        now = "no rule applies" if vacuous else f"now {interval}"
        rules.append(f"{rows[-1]} -?-> {saying(net, variable, loosest)}   ({now})".lstrip())
    more = ["..."] * (len(cells) > SHOWN)
    signature = net.program.signatures[net.atoms.name(variable)]
    if not signature.closed and len(signature.values) > 1:
        line = VarDeclaration(Atom(signature.name, (BLANK,) * signature.arity), signature.values)
        more.append(f"or, if it has no other values, say so: {line}")
    where = " where " + "; ".join(rows[:3] + ["..."] * (len(cells) > 3)) if any(rows) else ""
    message = f"the rules give {name(net, variable)} no single probability{where}"
    hint = "\n".join(["add the missing rows, each with its probability:", *rules, *more])
    return Diagnostic("incomplete-network", message, place_of(net, variable), hint)


def unassigned(net: Net, variable: int) -> Diagnostic:
    message = f"this fact does not settle the probability of each value of {name(net, variable)}"
    hint = "give alternatives that cover every case and sum to 1, or add a base rate"
    return Diagnostic("incomplete-network", message, net.sources.fact(variable).span, hint)


def cycle(net: Net, variable: int) -> Diagnostic:
    members = (net.graph.component == net.graph.component[variable]).nonzero()[0].tolist()
    names = listed([name(net, member) for member in members[:SHOWN]], len(members))
    message = f"the rules form a cycle through {names}"
    hint = "a network runs one way, from causes to effects; ML updating allows cycles"
    return Diagnostic("incomplete-network", message, place_of(net, variable), hint)


def too_wide(net: Net, variable: int, cells: int) -> Diagnostic:
    count = f"{cells:,}" if cells < 10**15 else f"2^{cells.bit_length() - 1}"
    what = f"exact updating around {name(net, variable)} needs at least {count} table entries"
    advice = "use --method ml, query fewer variables"
    return net.program.limits.refusal("cells", what, place_of(net, variable), advice).diagnostics[0]


def no_base_rate(net: Net, atom: Atom, span: Span) -> Diagnostic:
    signature = net.program.signatures[atom.name]
    first = Literal(atom, "=", signature.values[0] if signature.values else TRUE)
    example = f", such as -0.1-> {net.program.show(first)}" if signature.values else ""
    message = f"{net.program.show(atom)} has no base rate, and is not given"
    return Diagnostic(
        "incomplete-network", message, span, f"give it, or add its base rate{example}"
    )


def unfounded(net: Net, heads: Mask) -> Iterator[Diagnostic]:
    """The unknown conditions that keep rules about these variables from applying."""
    rules, conditions = net.program.belief_rules, net.conditions
    waiting = (~net.live & ~net.refuted & heads[net.head])[conditions.owners]
    read = net.variable_of(conditions.items[waiting])
    founded = net.source | net.inputs
    founded[net.head[net.live]] = True
    unknown, first = np.unique(read, return_index=True)
    roots = np.bincount(net.head[~net.refuted], minlength=len(founded)) == 0
    for place in np.argsort(~roots[unknown], kind="stable").tolist():
        if not founded[variable := unknown[place]] and (
            roots[variable] or not roots[unknown].any()
        ):
            rule = rules[net.rule[conditions.owners[waiting][first[place]]]]
            yield no_base_rate(net, net.atoms.atom(variable), rule.span)


def unmatched(net: Net) -> Iterator[Diagnostic]:
    """The conditions on names that nothing gives, concludes or defines."""
    program, facts = net.program, net.sources.facts
    seen = {*program.concluded, *program.defined, *facts.written, *facts.tables}
    for rule in program.belief_rules:
        for condition in rule.conditions:
            if isinstance(condition, Literal) and condition.atom.name not in seen:
                seen.add(condition.atom.name)
                yield no_base_rate(net, condition.atom, condition.span)


def impossible(evidence: Iterable[tuple[str, Span]], uncertain: bool, row: Span) -> Diagnostic:
    """`row` is the place of a table's row, if the evidence comes from one."""
    places = dict(evidence)
    names = listed(list(places))
    message = (
        f"under the rules, the evidence {names} cannot hold"
        if uncertain
        else f"the evidence {names} has probability 0"
    )
    located = [(span, text) for text, span in places.items() if span.path][:SHOWN]
    span = row if row.path or not located else located.pop(0)[0]
    hint = "correct the evidence, or soften the certain rule that excludes it"
    related = tuple((where, text) for where, text in located)
    return Diagnostic("impossible-evidence", message, span, hint, related=related)


def fact_as_prior(net: Net, variable: int) -> Diagnostic | None:
    """A hint that a file's uncertain fact may be meant as a base rate."""
    fact = net.sources.fact(variable)
    if fact.span.path in (GIVEN, ANSWER):
        return None
    first = fact.alternatives[0]
    rule = f"-{printer.probability(first.probability)}-> {net.program.show(first.literals[0])}"
    message = f"this fact is evidence, so what else is given does not change {name(net, variable)}"
    hint = f"if it is a prior probability, write it as a base rate: {rule}"
    return Diagnostic("fact-as-prior", message, fact.span, hint, "hint")


def advice(net: Net, wanted: Mask | None) -> Iterator[Diagnostic]:
    """Names the causes of the evidence that have no base rate, or a fact in its place.

    Rules that run forward also conclude a source now and then. So a cause is named only if it was
    asked about, or if there is nothing else to report.
    """
    if wanted is None and (net.live & ~net.source[net.head]).any():
        return
    roots = (net.concluding.sizes == 0) & (net.certain < 0) & (True if wanted is None else wanted)
    if not roots.any():
        return
    readers = net.conditions.owners
    unrefuted = ~net.refuted[readers]
    heads = net.head[readers[unrefuted]]
    parents = Ragged.of(heads, len(net.atoms), net.read[unrefuted])
    causes = roots & descendants(parents, distinct(heads[net.source[heads]]), ~net.source)
    for cause in causes.nonzero()[0][:MOST_ADVICE].tolist():
        if not net.source[cause]:
            rule = net.program.belief_rules[int(net.rule[readers[(net.read == cause).argmax()]])]
            yield no_base_rate(net, net.atoms.atom(cause), rule.span)
        elif hint := fact_as_prior(net, cause):
            yield hint
