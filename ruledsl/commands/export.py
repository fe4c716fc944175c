"""`ruledsl export`."""

import json
from typing import TYPE_CHECKING

import click

from ruledsl.api.formats import FORMATS, export_misuse
from ruledsl.commands import options
from ruledsl.commands.output import write

if TYPE_CHECKING:
    from ruledsl.api.knowledge import KnowledgeBase


@click.command("export")
@options.knowledge_base
@click.option("--to", required=True, type=click.Choice(FORMATS), help="The format.")
@click.option("--do", multiple=True, metavar="ACTION", help="Write this action's network.")
@click.option("--trees", is_flag=True, help="Give a DBN's tables as trees.")
@click.option("--goal", metavar="CONJUNCTION", help="The goal of a PPDDL problem.")
@options.given
@options.as_json
@options.output
def command(
    kb: "KnowledgeBase",
    to: str,
    do: tuple[str, ...],
    trees: bool,
    goal: str | None,
    given: tuple[str, ...],
    as_json: bool,
    output: str | None,
) -> None:
    """Write KB in another format.

    \b
    ppddl          the action rules, as a planning domain
    ppddl-problem  the facts, as a problem for that domain
    bif            the belief rules' network; with --do, the action's two-slice network
    dbn            each variable's parents and table, for each action or for --do
    """
    if misuse := export_misuse(to, do, trees, goal):
        raise click.UsageError(misuse)
    if as_json and to != "dbn":
        raise click.UsageError("--json goes with --to dbn")
    if as_json:
        text = json.dumps(kb.dbn(do, trees=trees).to_json(), ensure_ascii=False) + "\n"
    else:
        text = kb.export(to, given=given, do=do, trees=trees, goal=goal)
    write(text, output, [kb.path])
