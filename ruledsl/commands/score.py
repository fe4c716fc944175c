"""`ruledsl score`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from ruledsl.commands import options
from ruledsl.commands.data_options import checking_usage, table_as_trace
from ruledsl.commands.output import show

if TYPE_CHECKING:
    from ruledsl.api.knowledge import KnowledgeBase


@click.command("score")
@options.knowledge_base
@click.argument("data")
@click.option(
    "--target", metavar="COLUMN", help="The column to predict, if the rules conclude several."
)
@options.method
@options.independent
@table_as_trace
@options.as_json
def command(kb: KnowledgeBase, data: str, as_json: bool, **settings: Any) -> None:
    """How well belief rules predict a table's column, or action rules a trace."""
    with checking_usage():
        show(kb.score(data, **settings), as_json)
