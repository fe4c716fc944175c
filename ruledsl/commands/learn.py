"""`ruledsl learn`."""

from typing import Any

import click

from ruledsl.commands import options
from ruledsl.commands.data_options import checking_usage, table_as_trace
from ruledsl.commands.output import progress, show, spare_inputs, warn, write
from ruledsl.commands.scheduler import scheduler


@click.command("learn")
@click.argument("data", metavar="TABLE|TRACE")
@click.option("--target", metavar="COLUMN", help="Learn rules that predict this column.")
@click.option("--top", type=int, metavar="K", help="Give exactly the K best rules by J-measure.")
@click.option(
    "--max-conditions",
    type=int,
    metavar="N",
    help="In one rule.  [default: 3; with --target alone, as many as pay]",
)
@click.option("--categorical", is_flag=True, help="Treat numbers as categories too.")
@click.option("--keep-unknown", is_flag=True, help='Read ? and empty cells as the value "?".')
@click.option("--keep-redundant", is_flag=True, help="Keep rules that a shorter rule matches in J.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="Leave this column out.")
@click.option(
    "--keep", multiple=True, metavar="COLUMN", help="Use it though it looks like an identifier."
)
@click.option("--cv", type=int, metavar="N", help="Also report held-out figures from N folds.")
@click.option("--seed", type=int, metavar="N", help="For dealing rows into folds.  [default: 0]")
@scheduler
@table_as_trace
@click.option("--history", type=int, metavar="K", help="Traces: let conditions look K steps back.")
@click.option(
    "--significance",
    type=float,
    metavar="P",
    help="Traces: the chance of finding any rule in noise.  [default: 0.01]",
)
@click.option(
    "--near", metavar="FILE", help="Traces: the variables that each one's rules may read."
)
@click.option("--match-objects", is_flag=True, help="Traces: names mean nothing between frames.")
@options.output
@click.option("--json", "as_json", is_flag=True, help="With --cv: write its figures as JSON.")
@options.limit
def command(data: str, output: str | None, as_json: bool, **settings: Any) -> None:
    """Learn belief rules from a table, or action rules from a trace.

    With --target alone, a small set of rules that predicts that column. With --top, or with
    neither, the best rules by J-measure (20 by default).
    """
    from ruledsl.api.learn import Validated, learn

    if as_json and not settings["cv"]:
        raise click.UsageError("--json needs --cv: the rules themselves are written as a rule file")
    spare_inputs(output, [data, *filter(None, [settings["near"]])])
    with checking_usage(), progress() as report:
        kb = learn(data, **settings, progress=report)
    warn(kb.warnings)
    saving = output not in (None, "-")
    if saving or not as_json:
        write(kb.to_text(), output)
    if isinstance(kb, Validated) and (saving or as_json):
        show(kb.held_out, as_json)
