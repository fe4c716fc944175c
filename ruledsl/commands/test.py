"""`ruledsl test`."""

import os
import sys
from contextlib import chdir

import click

from ruledsl.commands.output import warn
from ruledsl.syntax.diagnostics import RuleError, printable


@click.command("test")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--update", is_flag=True, help="Rewrite the outputs that differ.")
def command(files: tuple[str, ...], update: bool) -> None:
    """Run saved REPL transcripts, and compare what each input prints.

    An input follows `rules> `, and what it should print is under it. Each file runs in a new
    session, in its own folder.
    """
    well = True
    for path in files:
        try:
            well &= _test(path, update)
        except RuleError as error:
            warn(error.diagnostics)
            well = False
    sys.exit(0 if well else 1)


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
