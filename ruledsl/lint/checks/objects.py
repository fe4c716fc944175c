"""Checks on which constants are objects, by inferring the sorts of argument places."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from ruledsl.arrays.digraph import distances, reachable
from ruledsl.diagnostics import Span
from ruledsl.lint.context import Body, LintContext, tests_of
from ruledsl.lint.findings import Finding
from ruledsl.program.logic import ranging_variables
from ruledsl.program.model import Signature
from ruledsl.syntax import printer
from ruledsl.syntax.tree import BLANK, Atom, Definition, Literal, Load, Var, stated_by

Slot = tuple[str | Var, int]
"""A name and an argument's place, or a logical variable and its statement's number."""


def fact_as_header(context: LintContext) -> Iterator[Finding]:
    plain = {line.span for line in context.statements_of(Load) if line.name and line.key is None}
    for table in (table for table in context.program.tables if table.span in plain):
        headings = [column.name for column in table.arguments]
        if headings and all(heading in context.program.objects for heading in headings):
            message = "this table's first row is read as its header, though it names objects"
            yield Finding(message, table.span, "add a first row that names the columns")


def shared_ids(context: LintContext) -> Iterator[Finding]:
    keyed = {line.span: line.name for line in context.statements_of(Load) if line.key is not None}
    members = [table for table in context.program.tables if keyed.get(table.span) == table.name]
    for first, second in combinations(members, 2):
        if first.name == second.name or not (body := _mixing(context, first.span, second.span)):
            continue
        fewer, more = sorted((table.arguments[0].values for table in (first, second)), key=len)
        if count := len(set(fewer).intersection(more)):
            yield Finding(
                f"this table shares {count:,} of its ids with {printer.name(first.name)}'s,"
                " and the rules take such an id for one object",
                second.span,
                "for different things, give each its own variable, conclusions and column names"
                " (by id: status as paid); for the same things, load both tables under one name",
                ((first.span, "the other table"), (body.span, "this may stand for either")),
            )


def _mixing(context: LintContext, first: Span, second: Span) -> Body | None:
    """A statement through which the objects of two `load ... by` lines may pass for each other.

    Argument places that share a logical variable have one sort, as in type inference.
    """
    links = context.memo(_places_and_variables)

    def places(line: Span) -> list[Slot]:
        names = (table.name for table in context.program.tables if table.span == line)
        return [(name, 0) for name in names if (name, 0) in links]

    reached = distances(places(first), links.__getitem__)
    if not (met := [place for place in places(second) if place in reached]):
        return None
    nearest = min(met, key=reached.__getitem__)
    _, body = min(links[nearest], key=reached.__getitem__)
    return context.bodies[body]


def value_as_object(context: LintContext) -> Iterator[Finding]:
    program = context.program
    valued = {name for name in context.given if not program.signatures[name].yes_no}
    for number, body in enumerate(context.bodies) if valued and context.has_arguments else ():
        for variable in ranging_variables(body):
            for name in valued & _values_met(context, (variable, number)):
                values = program.stated_values(name)
                if values and values.isdisjoint(program.objects):
                    yield _not_an_object(body, variable, program.signatures[name])
                    break


def _values_met(context: LintContext, variable: Slot) -> set[str]:
    """The names whose values are of the variable's sort."""
    reached = reachable([variable], context.memo(_places_and_variables).__getitem__)
    named = ((name, place) for name, place in reached if isinstance(name, str))
    return {name for name, place in named if place == context.signatures[name].arity}


def _not_an_object(body: Body, variable: Var, source: Signature) -> Finding:
    name, kind = printer.name(source.name), printer.name(f"Is-{source.name}")
    test = Literal(Atom(source.name, (BLANK,) * source.arity), "=", variable)
    return Finding(
        f"{variable} ranges over the objects, and the values of {name} are not among them",
        body.span,
        f"to range over those values, add the line\n  define {kind}({variable}) := {test}\n"
        f"and here the condition {kind}({variable})",
    )


def _places_and_variables(context: LintContext) -> dict[Slot, list[Slot]]:
    """A graph that links each argument place to the logical variables that stand in it."""
    links: dict[Slot, list[Slot]] = defaultdict(list)
    for number, body in enumerate(context.bodies):
        literals = [*tests_of(body), *stated_by(body)]
        literals += [Literal(body.head)] if isinstance(body, Definition) else []
        edges: list[tuple[Slot, Slot]] = [
            ((literal.atom.name, place), (term, number))
            for literal in literals
            for place, term in enumerate(literal.terms)
            if isinstance(term, Var)
        ]
        for place, variable in edges:
            links[place].append(variable)
            links[variable].append(place)
    return links
