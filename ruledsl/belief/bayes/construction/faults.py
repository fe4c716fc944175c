"""Diagnostics for what keeps Bayes' rule from one exact answer, in the user's terms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import distinct
from ruledsl.arrays.types import Ids, Mask
from ruledsl.belief.bayes.construction.case import UNCERTAIN, GroundCase
from ruledsl.belief.ground.net import CAUSES, EVIDENCE, LIKELIEST, Net
from ruledsl.belief.options import ANSWER, GIVEN
from ruledsl.diagnostics import NOWHERE, Diagnostic, Severity, Span
from ruledsl.program.logic import general_terms
from ruledsl.program.open_rows import OpenRows, combine_line
from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import BLANK, Atom, BeliefRule, Literal, VarDeclaration

SHOWN = 8
FEW_SAMPLES = 100


def listed(texts: Sequence[str], total: int = 0) -> str:
    """Such as "A, B and C", or "A, B and 5 more". With a `total`, the first few texts will do."""
    more = max(total, len(texts)) - SHOWN
    shown = [*texts[:SHOWN], f"{more:,} more"] if more > 0 else texts
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def name(net: Net, variable: int) -> str:
    return net.program.show(net.atoms.atom(variable % len(net.atoms)))


def saying(case: GroundCase, variable: int, code: int) -> str:
    """The text of the proposition that a variable has the value of this code."""
    atom, values = case.net.atoms.atom(case.original(variable)), case.constants(variable)
    if (value := values[code]) is not None:
        return case.net.program.show(Literal(atom, "=", value))
    others = (Literal(atom, "!=", value) for value in values if value is not None)
    return " & ".join(map(case.net.program.show, others))


def place_of(net: Net, variable: int) -> Span:
    """The variable's first rule that is in force, or else its fact."""
    variable %= len(net.atoms)
    instances = net.concluding[variable]
    if len(instances := instances[net.live[instances]]):
        return net.program.belief_rules[int(net.rule[instances[0]])].span
    return net.sources.fact(variable).span


class OpenRow(NamedTuple):
    """One row that is open: its parents with their codes, if known, and whether a rule applies."""

    variable: int
    parents: tuple[tuple[int, int], ...] = ()
    covered: bool = False


def one_of_each_name(case: GroundCase, variables: Mask) -> Ids:
    atoms, members = case.net.atoms, variables.nonzero()[0]
    originals, first = np.unique(members % len(atoms), return_index=True)
    names = {atoms.name(v): members[p] for v, p in zip(originals[::-1], first[::-1], strict=True)}
    return np.sort(list(names.values()))


def open_rows(case: GroundCase, rows: Sequence[OpenRow], severity: Severity) -> Diagnostic:
    net, first = case.net, rows[0]
    names = listed([name(net, row.variable) for row in rows[:SHOWN]], len(rows))
    where = _conditions(case, first) if len(rows) == 1 else ""
    where = f" where {where}" if where else " in some cases" * (len(rows) > 1)
    effect = ", so beliefs are intervals" * (severity == "warning")
    message = f"nothing gives {names} a single probability{where}{effect}"
    span = place_of(net, first.variable)
    if case.graph.source[first.variable] and not first.parents and _is_vague(case, first.variable):
        span = net.sources.fact(case.original(first.variable)).span
    row = case.locate(first.variable // len(net.atoms))
    related = ((row, "this row needs it"),) * bool(row.path)
    return Diagnostic("incomplete-network", message, span, _closing(case, rows), severity, related)


def _conditions(case: GroundCase, row: OpenRow) -> str:
    return " & ".join(filter(None, (saying(case, *parent) for parent in row.parents)))


def _is_vague(case: GroundCase, variable: int) -> bool:
    """Whether the variable's own fact leaves probability unassigned."""
    stated = case.stated[case.value_propositions(np.array([variable]))[2]]
    return bool(case.graph.source[variable] and stated.sum() < 1 - 1e-9)


def _closing(case: GroundCase, rows: Sequence[OpenRow]) -> str:
    """The fewest lines that would close the rows: one for each name, or one `combine` for all."""
    net, lines, weighed, yes_no = case.net, [], [], []
    for row in rows:
        variable = case.original(row.variable)
        signature = net.program.signatures[net.atoms.name(variable)]
        instances, title = net.concluding[variable], printer.name(signature.name)
        rates = instances[net.rulebook.unconditional[net.rule[instances]]]
        if not row.parents and _is_vague(case, row.variable):
            lines.append(
                f"alternatives that give each value of {name(net, variable)} its own share"
            )
            continue
        yes_no += [signature.name] * signature.yes_no
        values = [value for value in case.constants(row.variable) if value is not None]
        concluded = len(distinct(net.conclusion[instances] >> 1))
        either = row.covered and len(values) == concluded == 2  # as positive and negative are
        if not signature.closed and (either or len(values) == concluded + 1):
            atom = Atom(signature.name, (BLANK,) * signature.arity)
            lines.append(f"{VarDeclaration(atom, tuple(values))}   (if it has no other values)")
        elif not len(rates) and (not row.covered or signature.yes_no):
            lines.append(_base_rate_line(case, row.variable))
            weighed += [title] * row.covered
        elif len(rates) and row.parents:
            weighed.append(title)
        else:
            lacking = _values_without_rule(case, row, values)
            said = " | ".join(f"?: {saying(case, row.variable, code)}" for code in lacking)
            said = f"-?-> {name(net, variable)}" if signature.yes_no else f"-> {said}"
            lines.append(f"{_conditions(case, row)} {said}".lstrip())
    if weighed:
        lines.append(
            f"combine {', '.join(weighed)}: evidence   (rules for and against then add up)"
        )
    hint = ["add, with a probability for each ?:" if "?" in "".join(lines) else "add:"]
    hint += lines[:SHOWN] + [f"and {len(lines) - SHOWN} more such lines"] * (len(lines) > SHOWN)
    if yes_no and len(lines) > bool(weighed):
        every = "instead" if len(yes_no) == len(rows) else "for these"
        hint.append(f"or {every}, if nothing but these rules can make it so:")
        hint.append(combine_line([*yes_no, *OpenRows(net.program).around(yes_no)]))
    return "\n".join(hint)


def _values_without_rule(case: GroundCase, row: OpenRow, values: list[Constant]) -> Sequence[int]:
    """The codes of the values that no rule with just the row's conditions concludes, or all."""
    net, conditions = case.net, {saying(case, *parent) for parent in row.parents} - {""}
    numbers = distinct(net.rule[net.concluding[case.original(row.variable)]]).tolist()
    concluded = {
        rule.conclusion.value
        for rule in (net.program.belief_rules[number] for number in numbers)
        if set(map(net.program.show, rule.conditions)) == conditions
    }
    codes = range(len(values))
    return [code for code in codes if values[code] not in concluded] or codes


def _base_rate_line(case: GroundCase, variable: int) -> str:
    net = case.net
    signature = net.program.signatures[net.atoms.name(case.original(variable))]
    atom = Atom(signature.name, general_terms(signature.arity))
    prefix = f"forall {' '.join(map(str, atom.args))}. " * bool(atom.args)
    said = [
        net.program.show(Literal(atom, "=", v)) for v in case.constants(variable) if v is not None
    ]
    if signature.yes_no or len(said) == 1:
        return f"{prefix}-?-> {said[0]}"
    return f"{prefix}-> " + " | ".join(f"?: {one}" for one in said)


def joint_prior(case: GroundCase, variables: Sequence[int]) -> Diagnostic:
    names = listed([name(case.net, variable) for variable in variables])
    message = f"this fact ties {names} together, which a network of separate tables cannot"
    hint = "give one a base rate, and write rules from it to the others"
    return Diagnostic("incomplete-network", message, case.net.sources.fact(variables[0]).span, hint)


def _through(net: Net, members: Ids) -> str:
    return listed([name(net, member) for member in members[:SHOWN].tolist()], len(members))


def cycle(case: GroundCase, members: Ids) -> Diagnostic:
    message = f"the rules form a cycle through {_through(case.net, members)}"
    hint = "a network runs one way, from causes to effects; the default method allows cycles"
    return Diagnostic("incomplete-network", message, place_of(case.net, members.item(0)), hint)


def meaningless_cycle(case: GroundCase, instance: int, members: Ids) -> Diagnostic:
    net, ways = case.net, set(case.way[members].tolist())
    why, hint = "a negation", "causes may run in a cycle only if each makes the next more likely"
    if EVIDENCE in ways:
        why = "a variable that combines evidence"
        hint = (
            "drop a rule of the cycle, or make a name unchained so that rules read only its facts"
        )
    elif len(ways) > 1:
        others = {net.atoms.name(case.original(v)) for v in members[case.way[members] == LIKELIEST]}
        why = "variables that combine in different ways"
        hint = f"add: combine {', '.join(sorted(map(printer.name, others)))}: causes"
    message = f"the cycle through {_through(net, members)} passes through {why}"
    span = net.program.belief_rules[net.rule[instance % len(net.rule)]].span
    return Diagnostic("invalid-cycle", message, span, hint)


def uncertain_parent(case: GroundCase, variable: int, parent: int) -> Diagnostic:
    net, way = case.net, "causes" if case.way[variable] == CAUSES else "evidence"
    child, uncertain = name(net, variable), name(net, parent)
    message = f"ML updating cannot combine {way} for {child}, as {uncertain} is uncertain"
    return Diagnostic("usage", message, place_of(net, variable), "leave out --method ml")


def too_wide(
    case: GroundCase, variable: int, cells: int, rows: Sequence[OpenRow] = ()
) -> Diagnostic:
    """With open `rows`, sampling is no way out."""
    net = case.net
    count = f"{cells:,}" if cells < 10**15 else f"2^{cells.bit_length() - 1}"
    what = f"exact updating around {name(net, variable)} needs at least {count} table entries"
    advice = "use --method sample, query fewer variables"
    if rows:
        what += f", and the open rows of {name(net, rows[0].variable)} cannot be sampled"
        advice = f"{_closing(case, rows)}\nor use --method ml, query fewer variables"
    return net.program.limits.refusal("cells", what, place_of(net, variable), advice).diagnostics[0]


def few_samples(case: GroundCase, variable: int, worth: float) -> Diagnostic:
    about, span = f"the evidence around {name(case.net, variable)}", place_of(case.net, variable)
    hint = "raise --samples, or raise --limit cells for an exact answer"
    if worth < 1e-6:
        return Diagnostic("limit", f"no sample fits {about}, which may be impossible", span, hint)
    message = (
        f"under {about} the samples are worth only {worth:.0f}, so intervals may be too narrow"
    )
    return Diagnostic("few-samples", message, span, hint, "warning")


def impossible(case: GroundCase, variables: Ids, kept: Mask, code: Ids) -> Diagnostic:
    """Names the evidence, with the facts that certain rules carry to it."""
    net, graph = case.net, case.graph
    marked = np.isin(np.arange(len(case)), variables)
    above = evolve(graph, refuted=~kept, all_live=True).ancestors(
        marked, through=(code < 0) | marked
    )
    certain = (above[graph.head] & kept & case.compiled.extreme)[graph.readers]
    facts = [v for v in distinct(graph.read[certain]).tolist() if graph.source[v] and code[v] >= 0]
    places: dict[str, Span] = {}
    row = case.locate(variables.item(0) // len(net.atoms))
    for variable in (v for v in (*variables.tolist(), *facts) if case.original(v)):
        if code[variable] != UNCERTAIN and (row.path or not net.source[case.original(variable)]):
            places[saying(case, variable, code.item(variable))] = NOWHERE
        else:
            fact = net.sources.fact(case.original(variable))
            places[net.program.show(fact)] = fact.span
    names = listed(list(places))
    message = f"the evidence {names} has probability 0"
    if (code[variables] == UNCERTAIN).any():
        message = f"under the rules, the evidence {names} cannot hold"
    hint = "correct the evidence, or soften the certain rule that excludes it"
    if len(caused := variables[(case.way[variables] == CAUSES) & (code[variables] == 0)]):
        cause = f"-> {saying(case, caused.item(0), 0)}"
        hint = f"nothing causes it; if it is where things start, state it as a cause: {cause}"
        hint = (
            hint
            if len(variables) == 1
            else f"correct the evidence, or add a cause, such as {cause}"
        )
    elif len(seeds := variables[(case.way[variables] == CAUSES) & (code[variables] == UNCERTAIN)]):
        first = net.sources.fact(case.original(seeds.item(0))).alternatives[0]
        cause = net.program.show(BeliefRule((), first.probability, first.literals[0]))
        hint = f"if it is where things start, state it as a cause: {cause}"
    located = [(span, text) for text, span in places.items() if span.path][:SHOWN]
    span = row if row.path or not located else located.pop(0)[0]
    return Diagnostic("impossible-evidence", message, span, hint, related=tuple(located))


def uncertain_evidence(case: GroundCase, variables: Mask) -> Iterator[Diagnostic]:
    """Warns that a file's uncertain facts, on which rules bear, may be meant as base rates."""
    net = case.net
    for variable in islice(one_of_each_name(case, variables).tolist(), SHOWN):
        fact = net.sources.fact(case.original(variable))
        first = fact.alternatives[0]
        if fact.span.path not in (GIVEN, ANSWER) and first.probability < 1:
            rule = (
                f"-{printer.probability(first.probability)}-> {net.program.show(first.literals[0])}"
            )
            message = (
                f"this fact is uncertain evidence, so rules do not change {name(net, variable)}"
            )
            hint = (
                f"if it is how likely that is when no other rule applies, write a base rate: {rule}"
            )
            yield Diagnostic("uncertain-evidence", message, fact.span, hint, "warning")
