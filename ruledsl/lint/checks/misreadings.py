"""Checks for statements that parse, but not as they were meant."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ruledsl.lint.context import Body, LintContext, names_read
from ruledsl.lint.findings import Finding, Fix, insertion, still_parses
from ruledsl.program.expressions import MINUS_HINT, spaced_dash
from ruledsl.program.sorts import sort_of
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.edits import Edit
from ruledsl.syntax.lexer import Token, tokens
from ruledsl.syntax.tree import (
    AGGREGATES,
    ORDERINGS,
    ActionRule,
    Atom,
    BeliefStatement,
    Comparison,
    Definition,
    Fact,
    Item,
    Literal,
    Node,
    ObjectDeclaration,
    Reading,
    Statement,
    Var,
    VarDeclaration,
    as_written,
    stated_by,
    terms_in,
    terms_of,
)


def unquantified_variable(context: LintContext) -> Iterator[Finding]:
    yield from _unlisted_letters(context)
    yield from _unlisted_quantities(context)


def _unlisted_letters(context: LintContext) -> Iterator[Finding]:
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
            words = tokens(body.span.block)
            bare = [
                token
                for before, token, after in zip(words, words[1:], words[2:], strict=False)
                if token.type == "NAME"
                and token.text in suspects
                and (before.type == "OPEN" or after.type == "CLOSE" or before.type == after.type)
                and before.type in ("OPEN", "COMMA")
            ]
            if bare:
                yield _unquantified(body, bare, words)


def _unlisted_quantities(context: LintContext) -> Iterator[Finding]:
    """A name that is a term in one part of a statement, and a variable with no value in another."""
    if not context.has_arguments:
        return
    numbers = {n for n, one in context.signatures.items() if not one.arity and not one.closed}
    unset = numbers - context.given - context.declared - context.concluding.keys()
    if not unset:
        return
    unset -= {*context.changing, *context.observed}
    for body, names in zip(context.bodies, context.names, strict=True):
        if unset.isdisjoint(names):
            continue
        words = tokens(body.span.block)
        written = [token for token in words if token.type == "NAME" and token.text in unset]
        twice = Counter(token.text for token in written)
        equated = (c for c in body.conditions if isinstance(c, Comparison) and c.op == "=")
        terms = {*terms_of(body), *(str(c.right) for c in equated if terms_in(c.left))}
        if bare := [token for token in written if token.text in terms and twice[token.text] > 1]:
            yield _unquantified_quantity(body, bare[0], words)
        elif isinstance(body, Definition) and body.kind in AGGREGATES:
            alone = (token for token in written if body.expression == Reading(Atom(token.text)))
            yield from (_nothing_to_aggregate(body, token) for token in alone)


def _nothing_to_aggregate(line: Definition, word: Token) -> Finding:
    name, each = word.text, line.variables[0]
    return Finding(
        f"nothing gives {name} a number, so there is nothing to take the {line.kind} of",
        word.span,
        f"read a variable of each object, such as {name}({each});\n"
        f"or list {name} after {line.kind}, and bind it in a condition such as Has({each}, {name})",
    )


def _unquantified_quantity(body: Body, name: Token, words: list[Token]) -> Finding:
    message = f"{name.text} is not a logical variable, so nothing here gives it a number"
    title, edit = _quantifier(body, name.text, words)
    fix = Fix(f"Quantify {name.text}", (edit,)) if still_parses(body, edit) else None
    return Finding(message, name.span, title, fix=fix)


def _quantifier(body: Body, listed: str, words: list[Token]) -> tuple[str, Edit]:
    """How to make the names logical variables, in words and as an edit."""
    keyword = "exists" if isinstance(body, Definition) else "forall"
    if getattr(body, "variables", ()) and (
        dot := next((t for t in words if t.type == "DOT"), None)
    ):
        keyword = body.kind if isinstance(body, Definition) else keyword
        return f"list {listed} after {keyword}", insertion(body.span, dot.start, f" {listed}")
    start = body.conditions[0].span.start if isinstance(body, Definition) and body.conditions else 0
    return f"start with {keyword} {listed}.", insertion(body.span, start, f"{keyword} {listed}. ")


def _is_letter(name: Constant) -> bool:
    return isinstance(name, str) and len(name) == 1 and name.lower() != name.upper()


def _unquantified(body: Body, bare: list[Token], words: list[Token]) -> Finding:
    names = list(dict.fromkeys(token.text for token in bare))
    listed = " ".join(names)
    what = "is the name of one object" if len(names) == 1 else "are the names of single objects"
    message = f"{' and '.join(names)} {what} here, which no fact mentions"
    title, edit = _quantifier(body, listed, words)
    otherwise = f"for that very object, declare it: object {listed}"
    if isinstance(body, Item):
        return Finding(message, bare[0].span, f"an item has no logical variables; {otherwise}")
    hint = f"for any object, {title}\n{otherwise}"
    fix = Fix(f"Quantify {listed}", (edit,)) if still_parses(body, edit) else None
    return Finding(message, bare[0].span, hint, fix=fix)


def detached_arrow(context: LintContext) -> Iterator[Finding]:
    if not context.program.facts:
        return
    statements = context.program.statements
    for place, (fact, rule) in enumerate(pairwise(statements)):
        if not (type(fact) is Fact and isinstance(rule, BeliefStatement | ActionRule)):
            continue
        above, below = fact.span.block, rule.span.block
        if (
            below.text.startswith(("-", "→"))
            and (above.path, above.line + above.text.count("\n") + 1) == (below.path, below.line)
            and not above.text.startswith((*"0123456789.", "exists ", "∃"))
            and not _stands_alone(fact, rule, statements[max(place - 1, 0) : place + 3], context)
        ):
            yield Finding(
                "this rule has no conditions, and the line above it is read as a fact",
                rule.span,
                "to continue that line, indent this one; otherwise leave a blank line between them",
                ((fact.span, "a fact"),),
                Fix("Indent, to continue the line above", (insertion(rule.span, 0, "    "),)),
            )


def _stands_alone(
    fact: Fact, rule: Statement, nearby: Sequence[Statement], context: LintContext
) -> bool:
    """Whether a simple fact ends a list of facts, precedes several arrows, or is an effect."""
    if len(fact.literals) > 1:
        return False
    follows_fact = nearby[0] is not fact and type(nearby[0]) is Fact
    if follows_fact or (nearby[-1] is not rule and nearby[-1].span.text.startswith(("-", "→"))):
        return True
    its_rules = context.concluding.get(fact.literals[0].atom.name)
    causes = {name for row in its_rules.rows for name in names_read(row)} if its_rules else ()
    return any(one.atom.name in causes for one in stated_by(rule))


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
