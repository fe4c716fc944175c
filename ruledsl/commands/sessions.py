"""The commands that run a session: `repl`, `test` and `lsp`."""

import io
import os
import sys
from contextlib import chdir
from importlib.util import find_spec

import click

from ruledsl.data.options import DEFAULT_READING, ReadOptions
from ruledsl.diagnostics import RuleError, printable
from ruledsl.limits import Limits
from ruledsl.shell import options
from ruledsl.shell.output import warn


@click.command()
@click.argument("kb", required=False)
@options.limit
@options.reading
def repl(kb: str | None, limits: Limits | None, reading: ReadOptions = DEFAULT_READING) -> None:
    """Build, question and debug a knowledge base at a prompt; :help lists the commands.

    With piped input there is no prompt, and any fault gives exit status 1.
    """
    from ruledsl.api.loading import empty
    from ruledsl.repl import files, loop
    from ruledsl.repl.session import Session, Snapshot

    state = Snapshot(empty(limits, reading))
    if sys.stdin.isatty():
        from ruledsl.repl.terminal import Terminal, interact

        session = Session(Terminal(), state)
        if kb:
            files.load(session, kb)
        interact(session)
        return
    lines = loop.Script(io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "surrogateescape"))
    session = Session(lines, state)
    if kb:
        files.read(session, kb)
    sys.exit(0 if loop.run(session, lines.inputs()) else 1)


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="FILE...", callback=options.globbed)
@click.option("--update", is_flag=True, help="Rewrite the outputs that differ.")
def test(paths: tuple[str, ...], update: bool) -> None:
    """Run saved REPL transcripts, and compare what each input prints.

    An input follows `rules> `, and what it should print is under it. Each file runs in a new
    session, in its own folder.
    """
    passed = True
    for path in paths:
        try:
            passed &= _test(path, update)
        except RuleError as error:
            warn(error.diagnostics)
            passed = False
    sys.exit(0 if passed else 1)


def _test(path: str, update: bool) -> bool:
    from ruledsl.files.atomic import write_text
    from ruledsl.files.rules import read_text
    from ruledsl.repl.transcript import Transcript

    transcript = Transcript.parse(read_text(path), path)
    with chdir(os.path.dirname(path) or "."):
        transcript.replay()
    failures = list(transcript.failures())
    verdict = f"{len(transcript.exchanges) - len(failures)} passed"
    if failures and update:
        write_text(path, transcript.updated())
        verdict += f", {len(failures)} updated"
    elif failures:
        warn(failures)
        verdict += f", {len(failures)} failed"
    click.echo(f"{printable(path)}: {verdict}")
    return update or not failures


@click.command()
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # some editors pass it
@options.reading
def lsp(reading: ReadOptions) -> None:
    """Run the language server on standard input and output."""
    if find_spec("pygls") is None:
        raise click.UsageError("the language server needs pygls: pip install 'ruledsl[lsp]'")
    from ruledsl.lsp.server import server

    server.files.reading = reading
    # pygls closes the stream that it is given.
    with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
        server.start_io(stdout=stream)
