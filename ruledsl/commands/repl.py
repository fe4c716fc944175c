"""`ruledsl repl`."""

import io
import sys

import click

from ruledsl.commands import options
from ruledsl.limits import Limits


@click.command("repl")
@click.argument("kb", required=False)
@options.limit
def command(kb: str | None, limits: Limits | None) -> None:
    """Build, question and debug a knowledge base at a prompt; :help lists the commands.

    With piped input there is no prompt, and any fault gives exit status 1.
    """
    from ruledsl.repl import filing, script
    from ruledsl.repl.draft import Draft
    from ruledsl.repl.session import Session, State

    state = State(Draft.empty(limits))
    if sys.stdin.isatty():
        from ruledsl.repl.terminal import Terminal, converse

        session = Session(Terminal(), state)
        if kb:
            filing.load(session, kb)
        converse(session)
        return
    lines = script.Script(io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "surrogateescape"))
    session = Session(lines, state)
    if kb:
        filing.read(session, kb)
    sys.exit(0 if script.run(session, lines.inputs()) else 1)
