"""`ruledsl graph`."""

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from ruledsl.commands import options
from ruledsl.commands.output import write

if TYPE_CHECKING:
    from ruledsl.api.knowledge import KnowledgeBase

_FORMATS = {".dot": "dot", ".gv": "dot", ".mmd": "mermaid", ".mermaid": "mermaid"}
_FORMATS |= {".svg": "svg", ".png": "png"}


@click.command("graph")
@options.knowledge_base
@click.option("--do", metavar="ACTION", help="Draw this action's two-slice network.")
@click.option("--query", multiple=True, metavar="PATTERN", help="Draw only what leads to this.")
@click.option(
    "--rules/--links",
    default=None,
    help="Draw every rule, or one arrow for each pair of variables. A small net shows its rules.",
)
@click.option(
    "--format",
    "--to",
    "form",
    type=click.Choice(["dot", "mermaid", "svg", "png"]),
    help="By default, what the ending of -o says, or dot. svg and png need Graphviz.",
)
@options.given
@options.method
@options.independent
@options.output
def command(kb: "KnowledgeBase", form: str | None, output: str | None, **settings: Any) -> None:
    """Draw the rule net with its beliefs, sources and conflicts, or an action's network."""
    ending = os.path.splitext(output or "")[1].lower()
    if not form and ending and ending not in _FORMATS:
        raise click.UsageError(f"give --format, or end -o in one of {', '.join(_FORMATS)}")
    form = form or _FORMATS.get(ending, "dot")
    if form == "png" and output in (None, "-") and sys.stdout.isatty():
        raise click.UsageError("a PNG is not for a terminal; name a file with -o")
    if settings["do"] is not None and (settings["query"] or settings["rules"] is not None):
        raise click.UsageError("--query, --rules and --links draw the rule net, so not with --do")
    write(getattr(kb.graph(**settings), f"to_{form}")(), output, [kb.path])
