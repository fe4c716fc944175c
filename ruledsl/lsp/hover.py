"""What is shown for the statement and the name under the cursor, as Markdown."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING

from attrs import evolve

from ruledsl.api.knowledge import KnowledgeBase
from ruledsl.diagnostics import Block, LimitError, RuleError, printable
from ruledsl.lint.pairs import R, candidates, overriding
from ruledsl.lsp.wording import in_words
from ruledsl.lsp.workspace import Analysis
from ruledsl.program.model import Program
from ruledsl.program.specificity import subjects
from ruledsl.shell.completion import deictic_names
from ruledsl.syntax import printer
from ruledsl.syntax.parser import parse_literal
from ruledsl.syntax.tree import (
    BLANK,
    ActionRule,
    Atom,
    BeliefRule,
    Literal,
    Statement,
    Var,
    conditions_of,
    stated_by,
)

if TYPE_CHECKING:
    from ruledsl.belief.beliefs import Beliefs

SHOWN = 6
WORK = 200_000  # a hover must not hold up the editor


def hover(block: Block, offset: int, analysis: Analysis) -> str:
    parsed = next((p for p in analysis.document.parsed if p.block.line == block.line), None)
    if parsed is None or (statement := parsed.statement) is None:
        return ""
    literals = [
        p for p in conditions_of(statement) + stated_by(statement) if isinstance(p, Literal)
    ]
    under = next((one for one in literals if one.span.start <= offset <= one.span.end), None)
    subject = under or (statement.conclusion if isinstance(statement, BeliefRule) else None)
    sections = [_escaped(in_words(statement))]
    try:
        sections += _precedence(statement, analysis)
    except LimitError as error:
        sections.append(_escaped(error.diagnostics[0].message))
    if subject:
        sections += _variable(subject.atom, analysis)
    return "\n\n".join(filter(None, sections))


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&!#|~$]", r"\\\g<0>", printable(text))


def _listing(title: str, lines: Sequence[str], count: int) -> str:
    """An indented block, in which Markdown takes no character as markup."""
    more = [f"# and {count - len(lines):,} more"] if count > len(lines) else []
    return f"**{title}**\n\n" + "\n".join(f"    {printable(line)}" for line in (*lines, *more))


def _precedence(statement: Statement, analysis: Analysis) -> Iterator[str]:
    survey = analysis.survey
    for belief in survey.belief_rules if isinstance(statement, BeliefRule) else ():
        if belief.span == statement.span:
            yield from _rivals(belief, survey.concluding[belief.conclusion.atom.name], analysis)
    for action in survey.action_rules if isinstance(statement, ActionRule) else ():
        if action.span == statement.span:
            rules = {id(r): r for atom in subjects(action) for r in survey.changing[atom.name]}
            yield from _rivals(action, list(rules.values()), analysis)


def _rivals(rule: R, rules: list[R], analysis: Analysis) -> Iterator[str]:
    program = analysis.program
    above = [other for other, _ in candidates(rules, [rule]) if overriding(other, rule, program)]
    below = [
        other
        for other in rules
        if any(candidates([rule], [other])) and overriding(rule, other, program)
    ]
    for title, found in (("Overridden by", above), ("Overrides", below)):
        if found:
            yield _listing(title, [_cited(one, analysis) for one in found[:SHOWN]], len(found))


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
    believed = program.concluded | analysis.survey.given | program.defined.keys()
    if not (analysis.sound and program.belief_rules and atom.name in believed):
        return
    deictic = deictic_names(analysis.program)
    places = (BLANK if isinstance(term, Var) or term in deictic else term for term in atom.args)
    pattern = Atom(atom.name, tuple(places))
    try:
        beliefs = _beliefs(program, str(pattern))
    except RuleError as error:
        if isinstance(error, LimitError):
            yield "The present belief would take too long here; `ruledsl infer` gives it."
        return
    hidden = analysis.survey.loaded_objects - set(atom.args)
    lines = []
    for belief in islice(beliefs, 100 * SHOWN):
        if not hidden or hidden.isdisjoint(parse_literal(belief.proposition).terms):
            lines.append(str(belief._replace(ignores=())))  # that list may name loaded facts
    if lines:
        yield _listing("Present belief", lines[:SHOWN], len(beliefs))


@lru_cache(4)
def _beliefs(program: Program, pattern: str) -> "Beliefs":
    limits = evolve(program.limits, instances=WORK, cells=WORK, pairs=WORK)
    return KnowledgeBase(evolve(program, limits=limits)).infer(query=pattern)
