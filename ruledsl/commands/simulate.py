"""`ruledsl simulate`."""

from typing import TYPE_CHECKING, Any

import click

from ruledsl.commands import options
from ruledsl.commands.output import write

if TYPE_CHECKING:
    from ruledsl.api.knowledge import KnowledgeBase

_COUNT = click.IntRange(0)


@click.command("simulate")
@options.knowledge_base
@click.option("--steps", type=_COUNT, required=True, metavar="N", help="Steps in each episode.")
@click.option("--episodes", type=_COUNT, default=1, metavar="N", help="Episodes; 1 by default.")
@click.option("--do", multiple=True, metavar="ACTION", help="Take these in turn, not random ones.")
@options.given
@click.option("--seed", type=_COUNT, default=0, metavar="N", help="The same seed, the same trace.")
@options.output
def command(kb: "KnowledgeBase", output: str | None, **settings: Any) -> None:
    """Sample a trace of steps, as JSON Lines."""
    write(kb.simulate(**settings).lines(), output, [kb.path])
