"""Checks that look at one rule's or definition's conditions."""

from collections.abc import Iterator, Sequence

from ruledsl.arrays.digraph import strong_components
from ruledsl.lint.context import Body, LintContext
from ruledsl.lint.findings import Finding, Fix, stays_sound
from ruledsl.lint.logic import clash, implied
from ruledsl.syntax.diagnostics import Span
from ruledsl.syntax.edits import Edit
from ruledsl.syntax.lexer import tokens
from ruledsl.syntax.tree import (
    ActionRule,
    BeliefRule,
    Condition,
    Definition,
    Item,
    Literal,
    Term,
    Var,
    stated_by,
)


def impossible_condition(survey: LintContext) -> Iterator[Finding]:
    program = survey.program
    for body in survey.knotted:
        if found := clash(body.conditions, program, state=not isinstance(body, BeliefRule)):
            texts = [program.show(one) for one in found[:5]] + ["..."] * (len(found) > 5)
            yield Finding(
                f"{' & '.join(texts)} can never hold",
                max((one.span for one in found), key=lambda span: span.end),
                "all conditions must hold at once; for either of two, write a line for each"
                if len(found) > 1
                else "no value passes this test, so the line never applies",
            )


def redundant_condition(survey: LintContext) -> Iterator[Finding]:
    show = survey.program.show
    for body in survey.knotted:
        for one, reason in implied(body.conditions):
            why = "is repeated" if one == reason else f"follows from {show(reason)}"
            # Each distinct condition on a belief takes its own toll of the rule's support.
            believed = isinstance(one, Literal) and one.atom.name in survey.concluding
            edit = _removal(body, one)
            fix = edit and Fix("Remove the condition", (edit,), one == reason or not believed)
            hint = "remove it, or check whether another condition was meant"
            yield Finding(f"{show(one)} {why}", one.span, hint, fix=fix)


def _removal(body: Body, condition: Condition) -> Edit | None:
    """Takes out a condition and one `&`, unless a comment is in the way."""
    block = body.span.block
    spans = [one.span for one in body.conditions if one.span.block is block]
    if condition.span not in spans or len(spans) < 2:
        return None
    at = spans.index(condition.span)
    start, end = (spans[at - 1].end, spans[at].end) if at else (spans[0].start, spans[1].start)
    if any(t.type == "COMMENT" and start <= t.start < end for t in tokens(block, comments=True)):
        return None
    edit = Edit(Span(block, start, end), "")
    return edit if stays_sound(body, edit) else None


def self_support(survey: LintContext) -> Iterator[Finding]:
    for rule in survey.belief_rules:
        atom = rule.conclusion.atom
        for one in rule.conditions if atom.name in survey.names[id(rule)] else ():
            if type(one) is Literal and one.atom == atom:
                yield Finding(
                    f"this rule reads {atom}, the very variable that it concludes",
                    one.span,
                    "no belief feeds on itself, so the rule never changes the answer;"
                    " check the names and the arguments",
                )
                break
    for line in survey.definitions:
        for one in line.conditions:
            if one == Literal(line.head):
                message = f"this line derives {line.head} only where it already holds"
                yield Finding(message, one.span, "check the names and the arguments")
                break


def cross_product(survey: LintContext) -> Iterator[Finding]:
    parts = survey.each(_islands)
    for body in survey.bodies:
        if len(islands := parts[id(body)]) < 2:
            continue
        results = {term for literal in stated_by(body) for term in literal.terms}
        stray = [island for island in islands if results.isdisjoint(_variables(island))]
        # A product that the result uses whole is as large as the result, and is usually meant.
        counted = isinstance(body, BeliefRule) or (
            isinstance(body, ActionRule) and not body.certain
        )
        mild = not (stray and counted)
        if mild and not survey.hints:
            continue
        apart = (stray or islands)[-1]
        other = next(island for island in islands if island is not apart)
        show = survey.program.show
        yield Finding(
            f"{show(apart[0])} shares no logical variable with {show(other[0])},"
            " so every combination of their objects is matched",
            apart[0].span,
            "check the arguments; to ask only whether some object fits,"
            " name the condition: define Some := exists x. P(x)",
            mild=mild,
        )


def _variables(conditions: Sequence[Condition]) -> list[Term]:
    return [term for one in conditions for term in one.terms if isinstance(term, Var)]


def _islands(body: Body) -> list[list[Condition]]:
    """The groups of conditions that are linked by variables, less those that have one match."""
    if len(body.conditions) < 2 or isinstance(body, Item):
        return []
    if len(body.variables) < 2 and not isinstance(body, Definition):
        return []
    names = [[t.name for t in one.terms if type(t) is Var] for one in body.conditions]
    linked = set(names[0])
    for own in names[1:]:
        if own and linked and linked.isdisjoint(own):
            break
        linked.update(own)
    else:
        return []
    action = getattr(body, "action", None)
    fixed = [term.name for term in action.args if isinstance(term, Var)] if action else []
    for one, own in zip(body.conditions, names, strict=True):
        if (
            isinstance(one, Literal)
            and one.op == "="
            and not any(type(t) is Var for t in one.atom.args)
        ):
            fixed += own
    links: dict[str, list[str]] = {}
    for own in (*names, ["", *fixed]):
        for name in own:
            links.setdefault(name, []).append(own[0])
            links[own[0]].append(name)
    component = {name: n for n, group in enumerate(strong_components(links)) for name in group}
    islands: dict[int, list[Condition]] = {}
    for one, own in zip(body.conditions, names, strict=True):
        if own and component[own[0]] != component[""]:
            islands.setdefault(component[own[0]], []).append(one)
    return list(islands.values())
