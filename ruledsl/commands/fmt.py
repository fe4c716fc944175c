"""`ruledsl fmt`."""

import sys
from collections.abc import Iterator, Sequence

import click

from ruledsl.commands import options, sources
from ruledsl.commands.output import styled, warn, write
from ruledsl.display.text import paint
from ruledsl.limits import Limits
from ruledsl.syntax.diagnostics import Diagnostic, RuleError, printable
from ruledsl.syntax.formatter import format_text


@click.command("fmt")
@sources.paths
@click.option("--check", is_flag=True, help="Change nothing; list the files that would change.")
@click.option("--diff", is_flag=True, help="Change nothing; show what would change.")
@sources.stdin_filename
@options.limit
def command(
    paths: Sequence[str], check: bool, diff: bool, stdin_filename: str, limits: Limits
) -> None:
    """Format files, folders, or standard input (-), in the one style."""
    faults: list[Diagnostic] = []
    untidy = False
    for source in sources.sources(paths, stdin_filename, faults.extend):
        try:
            text = format_text(source.text, source.path, source.config.line_length, limits)
            changed = text != source.text
            if diff:
                write(_diff(source, text), None)
            elif check:
                write(f"would reformat {printable(source.path)}\n" * changed, None)
            elif source.piped:
                write(text, None)
            elif changed:
                source.save(text)
                sys.stderr.write(f"reformatted {printable(source.path)}\n")
            untidy |= changed and (check or diff)
        except RuleError as error:
            faults += error.diagnostics
    warn(faults)
    if faults or untidy:
        raise click.exceptions.Exit(1)


def _diff(source: sources.Source, text: str) -> Iterator[str]:
    from difflib import unified_diff
    from io import StringIO

    old, new = (StringIO(version).readlines() for version in (source.text, text))
    terminal, colour = sys.stdout.isatty(), styled(sys.stdout)
    for line in unified_diff(old, new, source.path, source.path):
        shown = line.removesuffix("\n")
        shown = printable(shown.expandtabs()) if terminal else shown
        role = {"+": "good", "-": "error", "@": "hint"}.get(line[0], "plain")
        yield (paint(shown, role) if colour else shown) + "\n"
        if not line.endswith("\n"):
            yield "\\ No newline at end of file\n"
