"""Checks on one statement's conditions: satisfiability, redundancy and Cartesian products."""

from collections.abc import Iterator, Sequence

from ruledsl.arrays.digraph import strong_components
from ruledsl.diagnostics import Span
from ruledsl.lint.context import Body, LintContext
from ruledsl.lint.findings import Finding, Fix, still_parses
from ruledsl.program.logic import (
    logical_variables,
    redundant,
    unsatisfiable,
)
from ruledsl.syntax.edits import Edit
from ruledsl.syntax.lexer import tokens
from ruledsl.syntax.parser import located
from ruledsl.syntax.tree import (
    ActionRule,
    BeliefStatement,
    Condition,
    Definition,
    Item,
    Literal,
    Var,
    stated_by,
)


def impossible_condition(context: LintContext) -> Iterator[Finding]:
    program = context.program
    for body in context.with_related_conditions:
        if unsatisfiable(body.conditions, program, state := not isinstance(body, BeliefStatement)):
            clash = unsatisfiable(located(body).conditions, program, state)
            texts = [program.show(one) for one in clash[:5]] + ["..."] * (len(clash) > 5)
            yield Finding(
                f"{' & '.join(texts)} can never hold",
                max((one.span for one in clash), key=lambda span: span.end),
                "all conditions must hold at once; for either of two, write a line for each"
                if len(clash) > 1
                else "no value passes this test, so the line never applies",
            )


def redundant_condition(context: LintContext) -> Iterator[Finding]:
    show = context.program.show
    suspects = (body for body in context.with_related_conditions if any(redundant(body.conditions)))
    for body in map(located, suspects):
        for index, reason in redundant(body.conditions):
            one = body.conditions[index]
            why = "is repeated" if one == reason else f"follows from {show(reason)}"
            # Each distinct uncertain condition lowers the rule's support, so removing one matters.
            believed = isinstance(one, Literal) and one.atom.name in context.concluding
            edit = _removal(body, one)
            fix = edit and Fix("Remove the condition", (edit,), one == reason or not believed)
            hint = "remove it, or check whether another condition was meant"
            yield Finding(f"{show(one)} {why}", one.span, hint, fix=fix)


def _removal(body: Body, condition: Condition) -> Edit | None:
    """Removes a condition and one `&`, unless that would remove a comment."""
    block = body.span.block
    spans = [one.span for one in body.conditions if one.span.block is block]
    if condition.span not in spans or len(spans) < 2:
        return None
    at = spans.index(condition.span)
    start, end = (spans[at - 1].end, spans[at].end) if at else (spans[0].start, spans[1].start)
    if any(t.type == "COMMENT" and start <= t.start < end for t in tokens(block, comments=True)):
        return None
    edit = Edit(Span(block, start, end), "")
    return edit if still_parses(body, edit) else None


def self_support(context: LintContext) -> Iterator[Finding]:
    # The belief rules come first among the bodies.
    for rule, names in zip(context.belief_rules.rows, context.names, strict=False):
        atom = rule.conclusions[0].atom
        for place, one in enumerate(rule.conditions) if atom.name in names else ():
            if type(one) is Literal and one.atom == atom:
                yield Finding(
                    f"this rule reads {atom}, the very variable that it concludes",
                    located(rule).conditions[place].span,
                    "no belief feeds on itself, so the rule never changes the answer;"
                    " check the names and the arguments",
                )
                break
    for line in context.definitions:
        for one in line.conditions:
            if one == Literal(line.head):
                message = f"this line derives {line.head} only where it already holds"
                yield Finding(message, one.span, "check the names and the arguments")
                break


def cross_product(context: LintContext) -> Iterator[Finding]:
    all_components = context.incremental(_components, context.bodies)
    for body, components in zip(context.bodies, all_components, strict=True):
        if len(components) < 2:
            continue
        results = {term for literal in stated_by(body) for term in literal.terms}
        unused = [
            component for component in components if results.isdisjoint(_variables(component))
        ]
        # A product that the result uses whole is as large as the result, and is usually meant.
        counted = isinstance(body, BeliefStatement) or (
            isinstance(body, ActionRule) and not body.certain
        )
        mild = not (unused and counted)
        if mild and "cross-product" not in context.hints:
            continue
        apart = (unused or components)[-1]
        other = next(component for component in components if component is not apart)
        show = context.program.show
        place = next(k for k, one in enumerate(body.conditions) if one is apart[0])
        yield Finding(
            f"{show(apart[0])} shares no logical variable with {show(other[0])},"
            " so every combination of their objects is matched",
            located(body).conditions[place].span,
            "check the arguments; to ask only whether some object fits,"
            " name the condition: define Some := exists x. P(x)",
            mild=mild,
        )


def _variables(conditions: Sequence[Condition]) -> Sequence[Var]:
    return logical_variables(term for one in conditions for term in one.terms)


def _components(body: Body) -> list[list[Condition]]:
    """The connected components of the join graph, except those with at most one match."""
    if len(body.conditions) < 2 or isinstance(body, Item):
        return []
    if len(body.variables) < 2 and not isinstance(body, Definition):
        return []
    names = [[t.name for t in one.terms if type(t) is Var] for one in body.conditions]
    linked = set(names[0])  # most bodies are connected from left to right
    for variables in names[1:]:
        if variables and linked and linked.isdisjoint(variables):
            break
        linked.update(variables)
    else:
        return []
    action = getattr(body, "action", None)
    fixed = [term.name for term in action.args if isinstance(term, Var)] if action else []
    for one, variables in zip(body.conditions, names, strict=True):
        if (
            isinstance(one, Literal)
            and one.op == "="
            and not any(type(t) is Var for t in one.atom.args)
        ):
            fixed += variables
    links: dict[str, list[str]] = {}  # the vertex "" joins the variables that have one value
    for variables in (*names, ["", *fixed]):
        for name in variables:
            links.setdefault(name, []).append(variables[0])
            links[variables[0]].append(name)
    component_of = {name: n for n, group in enumerate(strong_components(links)) for name in group}
    groups: dict[int, list[Condition]] = {}
    for one, variables in zip(body.conditions, names, strict=True):
        if variables and component_of[variables[0]] != component_of[""]:
            groups.setdefault(component_of[variables[0]], []).append(one)
    return list(groups.values())
