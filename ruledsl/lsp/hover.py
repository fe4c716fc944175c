"""Hover text in Markdown: a statement in words, its overrides, and a variable's belief."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from ruledsl.diagnostics import Block, LimitError, RuleError, printable
from ruledsl.lint.pairs import R, candidates, overriding
from ruledsl.lsp.paraphrase import in_words
from ruledsl.lsp.workspace import Analysis
from ruledsl.program.specificity import subjects
from ruledsl.shell.completion import deictic_names
from ruledsl.syntax import printer
from ruledsl.syntax.parser import parse_literal
from ruledsl.syntax.tree import (
    BLANK,
    ActionRule,
    Atom,
    BeliefStatement,
    Literal,
    Statement,
    Var,
    conditions_of,
    stated_by,
)

SHOWN = 6


def hover(block: Block, offset: int, analysis: Analysis) -> str:
    parsed = next((p for p in analysis.document.parsed if p.block.line == block.line), None)
    if parsed is None or (statement := parsed.statement) is None:
        return ""
    literals = [
        p for p in conditions_of(statement) + stated_by(statement) if isinstance(p, Literal)
    ]
    under = next((one for one in literals if one.span.start <= offset <= one.span.end), None)
    subject = under or (
        statement.conclusions[0] if isinstance(statement, BeliefStatement) else None
    )
    sections = [_escaped(in_words(statement, analysis.program.combine))]
    try:
        sections += _precedence(statement, analysis)
    except LimitError as error:
        sections.append(_escaped(error.diagnostics[0].message))
    if subject:
        sections += _variable(subject.atom, analysis)
    return "\n\n".join(filter(None, sections))


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&!#|~$]", r"\\\g<0>", printable(text))


def _code_block(title: str, lines: Sequence[str], count: int) -> str:
    """An indented block, in which Markdown takes no character as markup."""
    more = [f"# and {count - len(lines):,} more"] if count > len(lines) else []
    return f"**{title}**\n\n" + "\n".join(f"    {printable(line)}" for line in (*lines, *more))


def _precedence(statement: Statement, analysis: Analysis) -> Iterator[str]:
    context = analysis.context
    for row in context.belief_rules.rows if isinstance(statement, BeliefStatement) else ():
        name = row.conclusions[0].atom.name
        if row.span == statement.span and analysis.program.combine.get(name) != "causes":
            # A choice's rules share their conditions, so the first speaks for all.
            yield from _overrides(row.rules[0], list(context.concluding[name]), analysis)
            break
    for action in context.action_rules if isinstance(statement, ActionRule) else ():
        if action.span == statement.span:
            rules = {r.span: r for atom in subjects(action) for r in context.changing[atom.name]}
            yield from _overrides(action, list(rules.values()), analysis)


def _overrides(rule: R, rules: list[R], analysis: Analysis) -> Iterator[str]:
    program = analysis.program
    above = [other for other, _ in candidates(rules, [rule]) if overriding(other, rule, program)]
    below = [
        other
        for other in rules
        if any(candidates([rule], [other])) and overriding(rule, other, program)
    ]
    for title, related in (("Overridden by", above), ("Overrides", below)):
        if related:
            yield _code_block(
                title, [_cited(one, analysis) for one in related[:SHOWN]], len(related)
            )


def _cited(rule: Statement, analysis: Analysis) -> str:
    span = rule.span
    file = "line " if span.path == analysis.document.path else f"{os.path.basename(span.path)}:"
    return f"{analysis.program.show(rule)}  # {file}{span.line}"


def _variable(atom: Atom, analysis: Analysis) -> Iterator[str]:
    program = analysis.program
    signature = program.signatures[atom.name]
    if not signature.yes_no and signature.values:
        values = [printer.term(value) for value in signature.values[: 2 * SHOWN]]
        more = len(values) < len(signature.values) or not signature.closed
        yield _escaped(f"{printer.name(atom.name)}: {' | '.join(values + ['...'] * more)}")
    believed = program.concluded | analysis.context.given | program.defined.keys()
    if not (analysis.valid and program.belief_rules and atom.name in believed):
        return
    deictic = deictic_names(analysis.program)
    places = (BLANK if isinstance(term, Var) or term in deictic else term for term in atom.args)
    pattern = Atom(atom.name, tuple(places))
    try:
        beliefs = analysis.beliefs(str(pattern))
    except RuleError as error:
        if isinstance(error, LimitError):
            yield "The present belief would take too long here; `ruledsl infer` gives it."
        return
    hidden = analysis.context.loaded_objects - set(atom.args)
    lines = []
    for belief in islice(beliefs, 100 * SHOWN):
        if not hidden or hidden.isdisjoint(parse_literal(belief.proposition).terms):
            lines.append(str(belief._replace(ignores=())))  # that list may name loaded facts
    if lines:
        yield _code_block("Present belief", lines[:SHOWN], len(beliefs))
