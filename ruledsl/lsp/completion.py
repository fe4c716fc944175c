"""What may be typed next."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from ruledsl.lint.checks.table import CHECKS
from ruledsl.lsp.symbols import deictic_names, symbol_of
from ruledsl.lsp.workspace import Analysis
from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.diagnostics import Block
from ruledsl.syntax.highlighting import Role, Word, words
from ruledsl.syntax.lexer import DEFINITION_KEYWORDS, STATEMENT_KEYWORDS
from ruledsl.syntax.tree import BLANK, Atom

MOST = 500  # the editor asks again as more is typed
_PROBE = "name_"  # stands for the name to come, to learn what role it would have


class Suggestion(NamedTuple):
    text: str
    role: Role
    detail: str = ""


def complete(block: Block, offset: int, analysis: Analysis) -> tuple[int, list[Suggestion]]:
    """Where the word before the cursor starts, and what may take its place."""
    *before, last = words(Block(block.path, block.line, block.text[:offset] + _PROBE))
    start = last.token.start
    found: Iterable[Suggestion] = ()
    if last.role == "comment":
        if named := re.search(r"ruledsl:\s*ignore(?:-file)?\[(?:[^\]]*[, ])?", last.token.text):
            start += named.end()
            found = (Suggestion(name, "keyword") for name in CHECKS)
    else:
        if last.token.text.startswith('"'):  # an open quote
            *before, last = words(Block(block.path, block.line, block.text[:start] + _PROBE))
        found = _suggestions([w for w in before if w.role != "comment"], last, analysis)
    typed = block.text[start:offset]
    part = typed.strip('"').casefold()
    # A half-typed word parses as a name of its own, which must not be offered back.
    fitting = (one for one in found if part in one.text.casefold() and one.text != typed)
    return start, list(islice(fitting, MOST))


def _suggestions(before: list[Word], word: Word, analysis: Analysis) -> Iterable[Suggestion]:
    program = analysis.program
    logical = dict.fromkeys(own.token.text for own in before if own.token.type == "VARIABLE")
    in_scope = [Suggestion(name, "logical") for name in logical]
    in_scope += (Suggestion(printer.name(name), "object") for name in deictic_names(analysis))
    if word.role == "action":
        yield from (_atom(name, arity, "action") for name, arity in program.actions.items())
    elif word.role == "object":
        yield from in_scope
        hidden = analysis.survey.loaded_objects | program.unnamed
        yield from _constants((name for name in program.objects if name not in hidden), "object")
    elif word.role == "value":
        subject = next((symbol_of(w, ()) for w in reversed(before) if w.role == "variable"), None)
        if subject and subject.name in program.signatures:
            yield from _constants(program.signatures[subject.name].values, "value")
        yield from in_scope
    elif word.role == "variable":
        if not before or before[-1].token.type == "DEFINED_AS":
            keywords = DEFINITION_KEYWORDS if before else STATEMENT_KEYWORDS
            yield from (Suggestion(keyword, "keyword") for keyword in sorted(keywords))
        yield from (_atom(s.name, s.arity, "variable") for s in program.signatures.values())


def _atom(name: str, arity: int, role: Role) -> Suggestion:
    return Suggestion(printer.name(name), role, str(Atom(name, (BLANK,) * arity)) if arity else "")


def _constants(constants: Iterable[Constant], role: Role) -> Iterable[Suggestion]:
    return (Suggestion(printer.term(one), role) for one in constants)
