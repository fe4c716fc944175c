"""The commands that load, reload, edit and save files, and `:quit`."""

import os
from collections.abc import Iterable
from contextlib import suppress

import click
from attrs import evolve

from ruledsl.api.arguments import refusal
from ruledsl.api.draft import parse_entries
from ruledsl.api.knowledge import KnowledgeBase
from ruledsl.data.options import DEFAULT_READING, ReadOptions
from ruledsl.diagnostics import Diagnostic, RuleError, plural
from ruledsl.files.atomic import write_text
from ruledsl.files.rules import STANDARD_INPUT, read_text, with_line_ends_of
from ruledsl.program.model import Program
from ruledsl.repl.session import Session
from ruledsl.syntax.parser import parse
from ruledsl.syntax.tree import Fact, Statement

EDITED = "<edited>"


def _summary(program: Program) -> str:
    rules = len(program.belief_rules) + len(program.action_rules)
    rows = sum(len(table.arguments[0].codes) for table in program.tables if table.arguments)
    return f"{plural(rules, 'rule')}, {plural(len(program.facts) + rows, 'fact')}"


def status(session: Session) -> str:
    draft, state = session.draft, session.state
    files = ", ".join(draft.files) or "no file"
    unsaved = " (unsaved)" * (draft.text() != session.saved_text())
    logged = f", {len(state.log):,} logged" * bool(state.log)
    return f" {files}{unsaved} | {_summary(draft.program)} | step {state.steps:,}{logged} | :help"


def load(session: Session, path: str, reading: ReadOptions = DEFAULT_READING) -> None:
    """Add a file's statements."""
    path = path_in(path)
    if reading != DEFAULT_READING:
        session.state = session.state.edited(session.kb_reading(reading))
    if _loaded(session, path):
        return reload(session)
    read(session, path)
    return session.note(f"Loaded {path}: {_summary(session.kb.program)}.")


def read(session: Session, path: str) -> None:
    text = current_text(session, path_in(path))
    _adopt(session, session.kb.add_file(path, text), {path: text})


def reload(session: Session) -> None:
    """Read the files again; what you typed stays."""
    old = session.draft
    texts = {path: current_text(session, path) for path in old.files}
    kb = session.empty_kb()
    for path, text in texts.items():
        kb = kb.add_file(path, text)
    if typed := [entry for entry in old.entries if entry.source not in texts]:
        kb = kb.add_entries(typed)
    if not texts and not kb.draft.included and not kb.program.tables:
        raise refusal("no file is loaded", "load one with :load FILE")
    _note_lost_changes(session)
    _adopt(session, kb, texts)
    session.note(f"Reloaded{''.join(f' {path}' for path in texts)}: {_summary(kb.program)}.")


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
    if session.scratch is not None:
        raise refusal("a test cannot open an editor", "type the statements into the transcript")
    files = [path_in(path)] if path else session.draft.files
    try:
        if not files:
            return _edit_typed(session)
        click.edit(filename=files[-1])
    except click.ClickException:
        raise refusal("the editor failed", "set EDITOR to the command that runs yours") from None
    included = {statement.span.path for statement in session.kb.program.statements}
    known = any(_same(files[-1], other) for other in included)
    return reload(session) if known else load(session, files[-1])


def _edit_typed(session: Session) -> None:
    text = click.edit(
        session.unfinished or session.draft.text(), extension=".rules", require_save=False
    )
    session.unfinished = text = text or ""
    limits = session.kb.program.limits
    kb = session.empty_kb().add_entries(parse_entries(text, EDITED, limits=limits))
    session.state, session.unfinished = session.state.edited(kb), None
    session.note(f"Now {_summary(kb.program)}.")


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
        kb = session.empty_kb().add_file(path, text)
    except RuleError as error:
        refused = Diagnostic("command", "nothing was saved, as the file would not load")
        raise RuleError(refused, *error.diagnostics) from None
    if not force and (risk := _overwrite_risk(session, path)):
        answer = session.console.confirm(f"{risk}. Overwrite it?")
        if answer is None:
            raise refusal(risk, "overwrite it with :save --force")
        if not answer:
            return session.note("Nothing was saved.")
    state = session.state.edited(kb)
    if session.scratch is None:
        write_text(path, with_line_ends_of(path, text))
    else:
        session.scratch[os.path.realpath(path)] = text
    session.on_disk[os.path.realpath(path)] = text
    session.state, session.saves = state, session.saves + 1
    return session.note(f"Saved {path}: {_summary(kb.program)}.")


def _overwrite_risk(session: Session, path: str) -> str:
    """Why writing the file could lose data, if it could."""
    if not os.path.isfile(path) and os.path.realpath(path) not in (session.scratch or ()):
        return ""
    if not _loaded(session, path):
        return f"{path} exists, and is not loaded here"
    with suppress(RuleError):
        if current_text(session, path) == session.on_disk[os.path.realpath(path)]:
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


def current_text(session: Session, path: str) -> str:
    """A file's text, or in a test, what was last saved to it."""
    saved = (session.scratch or {}).get(os.path.realpath(path))
    return read_text(path) if saved is None else saved


def _adopt(session: Session, kb: KnowledgeBase, texts: dict[str, str]) -> None:
    """Switches to a base that was read from files, at its first state: its facts may be new."""
    if session.state.world:
        session.note("Back at the first state.")
    session.state = evolve(session.state.restarted(), kb=kb)
    session.on_disk |= {os.path.realpath(path): text for path, text in texts.items()}
    session.console.warn(kb.cautions())


def _loaded(session: Session, path: str) -> bool:
    return any(_same(path, file) for file in session.draft.files)


def _same(path: str, other: str) -> bool:
    return os.path.realpath(path) == os.path.realpath(other)
