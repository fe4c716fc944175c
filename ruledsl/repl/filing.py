"""Loading, saving and leaving."""

import os
from collections.abc import Iterable
from contextlib import suppress

import click
from attrs import evolve

from ruledsl.files.atomic import write_text
from ruledsl.files.rules import STANDARD_INPUT, read_text, with_line_ends_of
from ruledsl.program.model import Program
from ruledsl.repl.draft import Draft, entries_of
from ruledsl.repl.session import Session, refusal
from ruledsl.syntax.diagnostics import Diagnostic, RuleError, plural
from ruledsl.syntax.parser import parse
from ruledsl.syntax.tree import Fact, Statement

EDITED = "<edited>"


def census(program: Program) -> str:
    rules = len(program.belief_rules) + len(program.action_rules)
    rows = sum(len(table.arguments[0].codes) for table in program.tables if table.arguments)
    return f"{plural(rules, 'rule')}, {plural(len(program.facts) + rows, 'fact')}"


def status(session: Session) -> str:
    draft, state = session.draft, session.state
    files = ", ".join(draft.files) or "no file"
    unsaved = " (unsaved)" * (draft.text() != session.saved_text())
    logged = f", {len(state.log):,} logged" * bool(state.log)
    return f" {files}{unsaved} | {census(draft.program)} | step {state.steps:,}{logged} | :help"


def load(session: Session, path: str) -> None:
    """Add a file's statements."""
    path = path_in(path)
    if _loaded(session, path):
        return reload(session)
    read(session, path)
    return session.note(f"Loaded {path}: {census(session.draft.program)}.")


def read(session: Session, path: str) -> None:
    text = read_text(path_in(path))
    _adopt(session, _with_file(session.draft, path, text), {path: text})


def reload(session: Session) -> None:
    """Read the files again; what you typed stays."""
    old = session.draft
    texts = {path: read_text(path) for path in old.files}
    draft = Draft.empty(old.program.limits)
    for path, text in texts.items():
        draft = _with_file(draft, path, text)
    if typed := [entry for entry in old.entries if entry.source not in texts]:
        draft = draft.adding(typed)
    if not texts and not draft.included and not draft.program.tables:
        raise refusal("no file is loaded", "load one with :load FILE")
    _note_lost_changes(session)
    _adopt(session, draft, texts)
    session.note(f"Reloaded{''.join(f' {path}' for path in texts)}: {census(draft.program)}.")


def _note_lost_changes(session: Session) -> None:
    """`:fit` and `:retract` change a file's rules in the session only."""
    for path in session.draft.files:
        saved = parse(session.on_disk[os.path.realpath(path)]).statements
        if _rules(saved) - _rules(session.draft.statements):
            session.note(
                f"Unsaved changes to the rules of {path} are gone; :undo brings them back."
            )


def _rules(statements: Iterable[Statement]) -> set[Statement]:
    return {statement for statement in statements if not isinstance(statement, Fact)}


def edit(session: Session, path: str) -> None:
    """Open the file in $EDITOR, then reload.

    With no file loaded, it opens what you typed.
    """
    files = [path_in(path)] if path else session.draft.files
    try:
        if not files:
            return _edit_typed(session)
        click.edit(filename=files[-1])
    except click.ClickException:
        raise refusal("the editor failed", "set EDITOR to the command that runs yours") from None
    included = {statement.span.path for statement in session.draft.program.statements}
    known = any(_same(files[-1], other) for other in included)
    return reload(session) if known else load(session, files[-1])


def _edit_typed(session: Session) -> None:
    text = click.edit(
        session.unfinished or session.draft.text(), extension=".rules", require_save=False
    )
    session.unfinished = text = text or ""
    limits = session.draft.program.limits
    draft = Draft.empty(limits).adding(entries_of(text, EDITED, limits=limits))
    session.state, session.unfinished = session.state.edited(draft), None
    session.note(f"Now {census(draft.program)}.")


def save(session: Session, path: str, force: bool) -> None:
    """Write everything to one file, with comments.

    That is the loaded file, unless you name another.
    """
    files = session.draft.files
    if not path and len(files) != 1:
        why = "several files are loaded" if files else "no file is loaded"
        raise refusal(f"{why}, so :save needs a name", "write :save FILE")
    path = path_in(path) if path else files[0]
    text = session.draft.text(os.path.dirname(path))
    try:
        draft = _with_file(Draft.empty(session.draft.program.limits), path, text)
    except RuleError as error:
        refused = Diagnostic("command", "nothing was saved, as the file would not load")
        raise RuleError(refused, *error.diagnostics) from None
    if not force and (risk := _risk(session, path)):
        answer = session.console.confirm(f"{risk}. Overwrite it?")
        if answer is None:
            raise refusal(risk, "overwrite it with :save --force")
        if not answer:
            return session.note("Nothing was saved.")
    state = session.state.edited(draft)
    write_text(path, with_line_ends_of(path, text))
    session.on_disk[os.path.realpath(path)] = text
    session.state, session.saves = state, session.saves + 1
    return session.note(f"Saved {path}: {census(draft.program)}.")


def _risk(session: Session, path: str) -> str:
    """What writing the file would destroy."""
    if not os.path.isfile(path):
        return ""
    if not _loaded(session, path):
        return f"{path} exists, and is not loaded here"
    with suppress(RuleError):
        if read_text(path) == session.on_disk[os.path.realpath(path)]:
            return ""
    return f"{path} has changed on disk"


def quit_(session: Session) -> None:
    """Leave. Ctrl-D does the same."""
    saved = parse(session.saved_text()).statements
    unsaved = bool(session.draft.statements) and _rules(saved) != _rules(session.draft.statements)
    question = "There are unsaved rules. Leave anyway?"
    session.over = not unsaved or session.console.confirm(question) is not False


def path_in(text: str) -> str:
    if text == STANDARD_INPUT or "\0" in text:
        raise refusal("that is not the name of a file")
    return os.path.expanduser(text)


def _with_file(draft: Draft, path: str, text: str) -> Draft:
    return draft.adding(entries_of(text, path, limits=draft.program.limits), path)


def _adopt(session: Session, draft: Draft, texts: dict[str, str]) -> None:
    """The facts may have changed too, so the steps so far no longer stand."""
    if session.state.world:
        session.note("Back at the first state.")
    session.state = evolve(session.state.restarted(), draft=draft)
    session.on_disk |= {os.path.realpath(path): text for path, text in texts.items()}
    session.console.warn(draft.kb.cautions())


def _loaded(session: Session, path: str) -> bool:
    return any(_same(path, file) for file in session.draft.files)


def _same(path: str, other: str) -> bool:
    return os.path.realpath(path) == os.path.realpath(other)
