"""`ruledsl infer`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from ruledsl.commands import options
from ruledsl.commands.output import show, spare_inputs, warn, write
from ruledsl.commands.scheduler import scheduler

if TYPE_CHECKING:
    from ruledsl.api.knowledge import KnowledgeBase
    from ruledsl.data.partitions import Workers


@click.command()
@options.knowledge_base
@options.given
@click.option(
    "--query",
    multiple=True,
    metavar="PATTERN",
    help="A name, or an atom with _ for any argument. By default, all that rules conclude.",
)
@click.option("--data", metavar="TABLE", help="Decide the queried names for each row, as CSV.")
@options.method
@options.independent
@options.as_json
@options.output
@scheduler
def command(
    kb: KnowledgeBase,
    given: tuple[str, ...],
    query: tuple[str, ...],
    data: str | None,
    method: str,
    independent: bool,
    as_json: bool,
    output: str | None,
    workers: Workers | None,
) -> None:
    """What is probably so, as intervals."""
    if data is not None:
        if as_json or not query:
            raise click.UsageError(
                "--data writes CSV, not JSON" if query else "--data needs --query NAME"
            )
        spare_inputs(output, [kb.path, data])
        write(_rows(kb, data, query, method, independent, workers), output)
        return
    if workers:
        raise click.UsageError("--scheduler goes with --data")
    beliefs = kb.infer(given, query, method=method, independent=independent)
    if beliefs and not as_json and output is None:
        show(beliefs)
        return
    warn(beliefs.warnings)
    if not beliefs and not as_json:  # the output holds propositions only
        click.echo(beliefs, err=True)
    lines = beliefs.json_text() if as_json else beliefs.text() if beliefs else ""
    write(lines, output, [kb.path])


def _rows(
    kb: KnowledgeBase,
    data: str,
    query: tuple[str, ...],
    method: str,
    independent: bool,
    workers: Workers | None,
) -> Iterator[bytes]:
    from ruledsl.api.deciding import DecisionJob

    for content, warnings in DecisionJob.of(kb.program, query, method, independent).csv(
        data, workers
    ):
        warn(warnings)
        yield content
