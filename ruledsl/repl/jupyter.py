"""`%load_ext ruledsl`: rules and REPL commands in notebook cells."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from attrs import evolve
from IPython.core.error import UsageError
from IPython.display import display

from ruledsl.api.draft import facts_in, parse_entries
from ruledsl.api.knowledge import KnowledgeBase
from ruledsl.diagnostics import Block, RuleError
from ruledsl.display.result import Result
from ruledsl.repl.loop import Script, call_in, execute
from ruledsl.repl.session import Session, Snapshot

CELL = "<cell>"


def load_ipython_extension(shell: Any) -> None:
    notebook = _Notebook(shell)
    shell.events.register("pre_run_cell", notebook.record_cell_id)
    shell.register_magic_function(notebook.rules, "cell", "rules")


class _CellConsole(Script):
    def show(self, result: Result) -> None:
        untyped: Any = display  # IPython has no annotations
        if str(result):
            untyped(result)  # which shows its warnings too
        else:
            self.warn(getattr(result, "warnings", ()))

    def ask(self, question: str, choices: Sequence[str]) -> str:
        return input(f"{question} ")


class _Notebook:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._sessions: dict[str, Session] = {}
        self._published: dict[str, KnowledgeBase] = {}
        self._cell: str | None = None

    def record_cell_id(self, info: Any) -> None:
        self._cell = getattr(info, "cell_id", None)

    def rules(self, line: str, cell: str) -> None:
        """Adds the cell's statements to the knowledge base `kb`, or to the one named after %%rules.

        The cell may hold REPL commands too. Running it again replaces what it added before.
        """
        name = line.strip() or "kb"
        if not name.isidentifier():
            raise UsageError("write %%rules, or %%rules NAME with a Python name")
        script = _CellConsole(cell.split("\n"), CELL, 2)
        session = self._session(name, script)
        session.console = script
        try:
            with session.undoable("the cell"):
                _run(session, script.inputs(), f"<cell {self._cell}>" if self._cell else None)
        except RuleError as error:
            raise UsageError(f"nothing was changed\n{error}") from None
        self._shell.user_ns[name] = self._published[name] = evolve(session.kb, path=CELL)

    def _session(self, name: str, console: Script) -> Session:
        """The session of a Python variable. It starts anew where Python has assigned to that."""
        if name not in self._shell.user_ns:
            self._sessions[name] = Session(console)
        elif not isinstance(kb := self._shell.user_ns[name], KnowledgeBase):
            raise UsageError(f"{name} is no knowledge base; write %%rules NAME with another name")
        elif kb is not self._published.get(name):
            on_disk = {os.path.realpath(file): kb.draft.text() for file in kb.draft.files}
            self._sessions[name] = Session(console, Snapshot(kb), on_disk=on_disk)
        return self._sessions[name]


def _run(session: Session, inputs: Iterable[Block], source: str | None) -> None:
    """Where cells have no ids, a rule takes the place of one that differs only in probability."""
    draft = session.draft
    others = [entry for entry in draft.entries if entry.source != source]
    kb = session.kb.with_draft(draft.with_entries(others))
    session.state = evolve(session.state.restarted(), kb=kb, log=())
    for block in inputs:
        if call_in(block.text):
            execute(session, block)
            continue
        entries = parse_entries(block.text.rstrip("\n"), CELL, block.line, source=source or CELL)
        kb = session.kb.with_draft(session.draft.supersede(entries, CELL))
        session.state = session.state.edited(kb, facts_in(entries))
