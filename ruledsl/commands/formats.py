"""The commands that convert: `graph`, `import` and `export`."""

from __future__ import annotations

import json
import os
import sys
from typing import TYPE_CHECKING, Any

import click

from ruledsl.api.formats import FORMATS, export_usage_error, export_warnings
from ruledsl.limits import Limits
from ruledsl.shell import options
from ruledsl.shell.output import warn, write

if TYPE_CHECKING:
    from ruledsl.api.knowledge import KnowledgeBase

_SUFFIXES = {".dot": "dot", ".gv": "dot", ".mmd": "mermaid", ".mermaid": "mermaid"}
_SUFFIXES |= {".svg": "svg", ".png": "png"}


@click.command()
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
@options.inference
@click.option("--plan", is_flag=True, help="Draw the best policy.")
@options.planning
@options.output
def graph(
    kb: KnowledgeBase, form: str | None, plan: bool, output: str | None, **settings: Any
) -> None:
    """Draw the rule net with its beliefs and conflicts, an action's network, or a policy."""
    ending = os.path.splitext(output or "")[1].lower()
    if not form and ending and ending not in _SUFFIXES:
        raise click.UsageError(f"give --format, or end -o in one of {', '.join(_SUFFIXES)}")
    form = form or _SUFFIXES.get(ending, "dot")
    if form == "png" and output in (None, "-") and sys.stdout.isatty():
        raise click.UsageError("a PNG is not for a terminal; name a file with -o")
    if settings["do"] is not None and (settings["query"] or settings["rules"] is not None):
        raise click.UsageError("--query, --rules and --links draw the rule net, so not with --do")
    if plan and (settings["do"] or settings["query"] or settings["rules"] is not None):
        raise click.UsageError("--do, --query, --rules and --links do not go with --plan")
    with options.usage_errors():
        chosen = options.plan_options(settings, plan)
        drawing = kb.plan(**chosen).graph() if plan else kb.graph(**settings)
    write(getattr(drawing, f"to_{form}")(), output, [kb.path])


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...", callback=options.globbed)
@click.option(
    "--problem", metavar="NAME", help="Of several PDDL problems, this one, not the first."
)
@options.output
@options.limit
def import_(files: list[str], problem: str | None, output: str | None, limits: Limits) -> None:
    """Turn a BIF network, a ProbLog program, or a PPDDL domain and its problem into rules."""
    from ruledsl.api.formats import imported_text

    text, warnings = imported_text(*files, limits=limits, problem=problem)
    warn(warnings)
    write(text, output, files)


@click.command()
@options.knowledge_base
@click.option("--to", required=True, type=click.Choice(FORMATS), help="The format.")
@click.option("--do", multiple=True, metavar="ACTION", help="Write this action's network.")
@click.option("--trees", is_flag=True, help="Give a DBN's tables as trees.")
@click.option("--goal", metavar="CONJUNCTION", help="The goal of a PPDDL problem.")
@options.given
@options.as_json
@options.output
def export(
    kb: KnowledgeBase,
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
    if message := export_usage_error(to, do, trees, goal):
        raise click.UsageError(message)
    if as_json and to != "dbn":
        raise click.UsageError("--json goes with --to dbn")
    if as_json:
        text = json.dumps(kb.dbn(do, trees=trees).to_json(), ensure_ascii=False) + "\n"
    else:
        text = kb.export(to, given=given, do=do, trees=trees, goal=goal)
        warn(export_warnings(kb.program, to))
    write(text, output, [kb.path])
