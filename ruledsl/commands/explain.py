"""`ruledsl explain`."""

from typing import TYPE_CHECKING, Any

import click

from ruledsl.commands import options
from ruledsl.commands.output import show

if TYPE_CHECKING:
    from ruledsl.api.knowledge import KnowledgeBase


@click.command("explain")
@options.knowledge_base
@click.argument("proposition")
@options.given
@click.option("--do", multiple=True, metavar="ACTION", help="Explain the state after this action.")
@options.method
@options.independent
def command(kb: "KnowledgeBase", proposition: str, **settings: Any) -> None:
    """Why PROPOSITION is believed, or why not."""
    show(kb.explain(proposition, **settings))
