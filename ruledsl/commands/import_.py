"""`ruledsl import`."""

import click

from ruledsl.commands import options
from ruledsl.commands.output import warn, write
from ruledsl.limits import Limits


@click.command("import")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@options.output
@options.limit
def command(files: tuple[str, ...], output: str | None, limits: Limits) -> None:
    """Turn a BIF network, or a PDDL or PPDDL domain and its problem, into rules."""
    from ruledsl.api.formats import imported_text

    text, warnings = imported_text(*files, limits=limits)
    warn(warnings)
    write(text, output, files)
