"""Commands that learn from a file, or from the steps sampled so far."""

from collections.abc import Callable
from typing import Any

import click
from attrs import evolve

from ruledsl.api import learn as learning
from ruledsl.api.knowledge import parse
from ruledsl.commands.output import progress
from ruledsl.display.parts import Grid, Styled, number
from ruledsl.program.model import Program
from ruledsl.repl.draft import Entry, entries_of
from ruledsl.repl.filing import path_in
from ruledsl.repl.session import Session, refusal
from ruledsl.syntax.diagnostics import NOWHERE, plural
from ruledsl.syntax.tree import ActionRule, BeliefRule, Definition, Item, Statement, VarDeclaration

LEARNED = "<learned>"

replace_option: Callable[[Any], Any] = click.option(
    "--replace", is_flag=True, help="Put the rules found in place of all rules of their kind."
)


def learn(session: Session, path: str, replace: bool, **settings: Any) -> None:
    """Learn rules from data, and add them.

    With no file, it learns from the sampled steps. Those came from the action
    rules that are here, so what it finds is only shown, unless you give --replace.
    """
    draft, limits = session.draft, session.draft.program.limits
    data = _as_read_by(draft.program, _data(session, path), settings["action"])
    with progress() as report:
        kb = learning.learn(data, **settings, limits=limits, progress=report)
    session.console.show(kb)
    rules = [s for s in kb.statements if isinstance(s, BeliefRule | ActionRule)]
    if not rules:
        return
    if not path and not replace:
        session.note(
            "Not added, as they would double the rules that made the steps; see --replace."
        )
        return
    kinds = tuple({type(rule) for rule in rules})
    if replace:
        own = (*kinds, Item, Definition)
        draft = draft.without(lambda s: isinstance(s, kinds) or _relearned(s, own))
    entries = entries_of(kb.to_text(), LEARNED)
    fresh = [entry for entry in entries if not _declared(draft.program, entry.statement)]
    draft = draft.superseding(fresh, LEARNED)
    session.state = session.state.edited(draft)
    session.note(f"Added {plural(len(rules), 'rule')}.")


def _as_read_by(program: Program, data: object, action: str | None) -> object:
    """A table's `yes` and `1` become true where the rules have a yes/no variable of that name."""
    from ruledsl.data.cells import as_yes_no
    from ruledsl.files.tables import read_table
    from ruledsl.files.traces import is_trace

    names = {name for name, known in program.signatures.items() if known.yes_no}
    if not names or is_trace(data, action):
        return data
    table = read_table(data)
    columns = ((as_yes_no(c) if c.name in names else None) or c for c in table.columns)
    return evolve(table, columns=tuple(columns))


def _declared(program: Program, line: Statement | None) -> bool:
    """Whether this is a `var` line that lists only some of the values known already."""
    if not isinstance(line, VarDeclaration):
        return False
    known = program.signatures.get(line.atom.name)
    return known is not None and known.closed and known.value_set > set(line.values)


def _relearned(statement: Statement, kinds: tuple[type, ...]) -> bool:
    return statement.span.path == LEARNED and isinstance(statement, kinds)


def fit(session: Session, path: str, **settings: Any) -> None:
    """Re-estimate the probabilities from data.

    With no file, it reads the sampled steps.
    """
    draft = session.draft
    kb = parse(draft.text(""), "<session>", limits=draft.program.limits)
    with progress() as report:
        fitted = kb.fit(_data(session, path), **settings, progress=report)
    lines = (entry.statement for entry in entries_of(kb.to_text(), kb.path) if entry.statement)
    homes = {line.span.line: own.span for line, own in zip(lines, draft.statements, strict=True)}
    session.console.warn(
        evolve(w, span=homes.get(w.span.line, NOWHERE)) if w.span.path == kb.path else w
        for w in fitted.warnings
    )
    refitted = (entry for entry in entries_of(fitted.to_text(), kb.path) if entry.statement)
    entries = [_refitted(e, next(refitted)) if e.statement else e for e in draft.entries]
    rows = [
        (str(new.statement), Styled(f"was {_probabilities(old.statement)}", "quiet"))
        for old, new in zip(draft.entries, entries, strict=True)
        if new is not old
    ]
    session.say(Grid(("rule", "was"), rows, labelled=False))
    session.note(f"Changed {plural(len(rows), 'rule')}.")
    if rows:
        session.state = session.state.edited(draft.holding(entries))


def _probabilities(rule: Statement | None) -> str:
    parts = rule.outcomes if isinstance(rule, ActionRule) else [rule]
    return " | ".join(number(getattr(part, "probability", 1)) for part in parts)


def _refitted(old: Entry, new: Entry) -> Entry:
    if new.statement == old.statement or not isinstance(old.statement, BeliefRule | ActionRule):
        return old
    block = old.statement.span.block
    return entries_of(new.text, block.path, block.line, source=old.source)[0]


def score(session: Session, path: str, **settings: Any) -> None:
    """How well the rules predict data.

    With no file, it reads the sampled steps.
    """
    session.console.show(session.draft.kb.score(_data(session, path), **settings))


def _data(session: Session, path: str) -> object:
    if path:
        return path_in(path)
    if not session.state.log:
        raise refusal("no steps have been sampled", "name a file, or take steps with :sample")
    return list(session.state.log)
