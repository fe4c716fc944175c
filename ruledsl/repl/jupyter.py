"""`%load_ext ruledsl`: rules and REPL commands in notebook cells."""

from collections.abc import Iterable, Sequence
from typing import Any

from attrs import evolve
from IPython.core.error import UsageError
from IPython.display import display

from ruledsl.api.draft import facts_in, parse_entries
from ruledsl.diagnostics import Block, RuleError
from ruledsl.display.result import Result
from ruledsl.repl.loop import Script, call_in, execute
from ruledsl.repl.session import Session

CELL = "<cell>"


def load_ipython_extension(shell: Any) -> None:
    notebook = _Notebook(shell)
    shell.events.register("pre_run_cell", notebook.record_cell_id)
    shell.register_magic_function(notebook.rules, "cell", "rules")


class _CellConsole(Script):
    def show(self, result: Result) -> None:
        self.warn(getattr(result, "warnings", ()))
        untyped: Any = display  # IPython has no annotations
        if str(result):
            untyped(result)

    def ask(self, question: str, choices: Sequence[str]) -> str:
        return input(f"{question} ")


class _Notebook:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._sessions: dict[str, Session] = {}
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
        session = self._sessions.setdefault(name, Session(script))
        session.console = script
        try:
            with session.undoable("the cell"):
                _run(session, script.inputs(), f"<cell {self._cell}>" if self._cell else None)
        except RuleError as error:
            raise UsageError(f"nothing was changed\n{error}") from None
        self._shell.user_ns[name] = evolve(session.kb, path=CELL)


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
