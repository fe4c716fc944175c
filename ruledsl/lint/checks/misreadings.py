"""Checks for statements that parse, but not as they were meant."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations, pairwise

from ruledsl.lint.context import Body, LintContext
from ruledsl.lint.findings import Finding, Fix, insertion, still_parses
from ruledsl.program.expressions import MINUS_HINT, spaced_dash
from ruledsl.program.sorts import sort_of
from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.lexer import QUANTIFIERS, Token, tokens
from ruledsl.syntax.tree import (
    ORDERINGS,
    ActionRule,
    BeliefRule,
    Definition,
    Fact,
    Item,
    Literal,
    Load,
    Node,
    ObjectDeclaration,
    Var,
    VarDeclaration,
    as_written,
    terms_of,
)


def unquantified_variable(context: LintContext) -> Iterator[Finding]:
    letters = set(filter(_is_letter, context.written_objects))
    if letters:
        letters -= {term for literal in context.fact_literals for term in literal.terms}
        letters -= {o for line in context.statements_of(ObjectDeclaration) for o in line.objects}
        letters -= {v for line in context.statements_of(VarDeclaration) for v in line.values}
        letters -= context.loaded(letters)
    if not letters:
        return
    usual = {
        *"xyzXYZ",
        *(v.name for body in context.bodies for v in getattr(body, "variables", ())),
    }
    for body in context.bodies:
        uses = Counter(term for term in terms_of(body) if type(term) is str and term in letters)
        if suspects := {name for name, count in uses.items() if count > 1 or name in usual}:
            found = tokens(body.span.block)
            bare = [
                token
                for before, token, after in zip(found, found[1:], found[2:], strict=False)
                if token.type == "NAME"
                and token.text in suspects
                and (before.type == "OPEN" or after.type == "CLOSE" or before.type == after.type)
                and before.type in ("OPEN", "COMMA")
            ]
            if bare:
                yield _unquantified(body, bare, found)


def _is_letter(name: Constant) -> bool:
    return isinstance(name, str) and len(name) == 1 and name.lower() != name.upper()


def _unquantified(body: Body, bare: list[Token], found: list[Token]) -> Finding:
    names = list(dict.fromkeys(token.text for token in bare))
    listed = " ".join(names)
    what = "is the name of one object" if len(names) == 1 else "are the names of single objects"
    message = f"{' and '.join(names)} {what} here, which no fact mentions"
    keyword = "exists" if isinstance(body, Definition) else "forall"
    if quantifier := next((token for token in found if token.type in QUANTIFIERS), None):
        title = f"list {listed} after {quantifier.text}"
        edit = insertion(body.span, next(t.start for t in found if t.type == "DOT"), f" {listed}")
    else:
        title = f"start with {keyword} {listed}."
        start = body.conditions[0].span.start if isinstance(body, Definition) else 0
        edit = insertion(body.span, start, f"{keyword} {listed}. ")
    otherwise = f"for that very object, declare it: object {listed}"
    if isinstance(body, Item):
        return Finding(message, bare[0].span, f"an item has no logical variables; {otherwise}")
    hint = f"for any object, {title}\n{otherwise}"
    fix = Fix(f"Quantify {listed}", (edit,)) if still_parses(body, edit) else None
    return Finding(message, bare[0].span, hint, fix=fix)


def detached_arrow(context: LintContext) -> Iterator[Finding]:
    if not context.program.facts:
        return
    for fact, rule in pairwise(context.program.statements):
        if not (type(fact) is Fact and isinstance(rule, BeliefRule | ActionRule)):
            continue
        above, below = fact.span.block, rule.span.block
        if (
            below.text.startswith(("-", "→"))
            and (above.path, above.line + above.text.count("\n") + 1) == (below.path, below.line)
            and not above.text.startswith((*"0123456789.", "exists ", "∃"))
        ):
            yield Finding(
                "this rule has no conditions, and the line above it is read as a fact",
                rule.span,
                "to continue that line, indent this one; otherwise leave a blank line between them",
                ((fact.span, "a fact"),),
                Fix("Indent, to continue the line above", (insertion(rule.span, 0, "    "),)),
            )


def spaced_arrow(context: LintContext) -> Iterator[Finding]:
    for rule in context.bodies:
        for last in map(as_written, rule.conditions[-1:]):
            right = last.value if isinstance(last, Literal) else last.right
            if isinstance(right, Var | Node) and (dash := spaced_dash(last)):
                yield Finding(
                    "this is read as the start of the arrow, not a minus", dash, MINUS_HINT
                )


def unordered_value(context: LintContext) -> Iterator[Finding]:
    texts = {
        one.atom.name: one
        for one in context.fact_literals
        if one.op == "="
        and isinstance(one.value, str)
        and not context.signatures[one.atom.name].closed
    }
    for test in context.conditions if texts else ():
        if test.op in ORDERINGS and isinstance(test.value, int | float) and test.atom.name in texts:
            fact = texts.pop(test.atom.name)
            yield Finding(
                f"{fact.atom} is {sort_of(str(fact.value))} here, so it passes no test on a number",
                fact.span,
                "correct the value or the test; a date is compared with a date, such as 2025-06-01",
                ((test.span, "the test"),),
            )


def shared_ids(context: LintContext) -> Iterator[Finding]:
    keyed = {line.span: line.name for line in context.statements_of(Load) if line.key is not None}
    members = [table for table in context.program.tables if keyed.get(table.span) == table.name]
    for first, second in combinations(members, 2):
        fewer, more = sorted((table.arguments[0].values for table in (first, second)), key=len)
        if first.name != second.name and (count := len(set(fewer).intersection(more))):
            yield Finding(
                f"this table shares {count:,} of its ids with {printer.name(first.name)}'s,"
                " and an id is one object in both",
                second.span,
                "for different things, make the ids differ, as s1 and p1 do;"
                " for the same things, load both tables under one name",
                ((first.span, "the other table"),),
            )
