"""The commands on belief rules: `infer`, `explain`, `ask` and `audit`."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

from ruledsl.diagnostics import printable
from ruledsl.shell import options
from ruledsl.shell.dialogue import converse
from ruledsl.shell.output import show, spare_inputs, warn, write

if TYPE_CHECKING:
    from ruledsl.api.knowledge import KnowledgeBase
    from ruledsl.belief.ask.questions import Question
    from ruledsl.data.partitions import Workers


@click.command(cls=options.OrderedCommand)
@options.knowledge_base
@options.given
@options.intervention
@options.steps
@click.option(
    "--query",
    multiple=True,
    metavar="PATTERN",
    help="A name, an atom with _ for any argument, or a conjunction. By default, all conclusions.",
)
@options.joint
@click.option("--data", metavar="TABLE", help="Decide the queried names for each row, as CSV.")
@options.rare_threshold
@options.top
@click.option("--explain", "explained", is_flag=True, help="Give the reasons for each belief.")
@options.inference
@options.as_json
@options.output
@options.scheduler
def infer(
    kb: KnowledgeBase,
    given: tuple[str, ...],
    set: tuple[str, ...],
    do: tuple[str, ...],
    see: tuple[str, ...],
    query: tuple[str, ...],
    joint: bool,
    data: str | None,
    threshold: str | None,
    top: int | None,
    explained: bool,
    as_json: bool,
    output: str | None,
    workers: Workers | None,
    **settings: Any,
) -> None:
    """What is probably so, as intervals."""
    if explained and data:
        raise click.UsageError("to explain a row, use: explain KB PROPOSITION --data TABLE --row N")
    if explained and (as_json or output):
        raise click.UsageError("--explain prints text; it does not go with --json or -o")
    steps = options.events(do, see)
    if (steps or joint) and data:
        raise click.UsageError("--do, --see and --joint do not go with --data")
    if joint and explained:
        raise click.UsageError("--joint does not go with --explain")
    known, kb = len(kb.warnings), kb.intervene(set)
    warn(kb.warnings[known:])
    if data is not None:
        if as_json or not query:
            raise click.UsageError(
                "--data writes CSV, not JSON" if query else "--data needs --query NAME"
            )
        spare_inputs(output, [kb.path, data])
        with options.usage_errors():
            rows = _csv(kb, data, query, top=top, threshold=threshold, workers=workers, **settings)
            write(rows, output)
        return
    if workers or threshold:
        raise click.UsageError(f"--{'scheduler' if workers else 'threshold'} goes with --data")
    as_csv = (output or "").lower().endswith((".csv", ".csv.gz"))
    if joint:
        with options.usage_errors():
            assignments = options.joint_values(kb, query, top, settings, do=steps)
        if output is None:
            show(assignments, as_json)
        else:
            warn(assignments.warnings)
            text = json.dumps(assignments.to_json(), ensure_ascii=False) if as_json else assignments
            write(
                assignments.to_csv() if as_csv and not as_json else f"{text}\n", output, [kb.path]
            )
        return
    beliefs = kb.infer(given, query, do=steps, top=top, **settings)
    if beliefs and not as_json and output is None:
        show(beliefs)
        for belief in beliefs if explained else ():
            click.echo()
            show(kb.explain(belief.proposition, given=given, do=steps, **settings))
        return
    warn(beliefs.warnings)
    if not beliefs and not as_json:  # the output holds propositions only
        click.echo(beliefs, err=True)
    lines = beliefs.text() if beliefs else iter(())
    if as_csv:
        lines = beliefs.csv_text()
    write(beliefs.json_text() if as_json else lines, output, [kb.path])


def _csv(kb: KnowledgeBase, data: str, query: Iterable[str], **settings: Any) -> Iterator[bytes]:
    for content, warnings in kb.infer_csv(data, query, **settings):
        warn(warnings)
        yield content


@click.command(cls=options.OrderedCommand)
@options.knowledge_base
@click.argument("proposition", required=False)
@options.given
@options.intervention
@click.option("--data", metavar="TABLE", help="Explain the decision on one --row of this table.")
@click.option("--row", metavar="N|COLUMN=CELL", help="The row's number from 1, or its id.")
@options.steps
@options.inference
def explain(
    kb: KnowledgeBase,
    proposition: str | None,
    data: str | None,
    row: str | None,
    set: tuple[str, ...],
    do: tuple[str, ...],
    see: tuple[str, ...],
    **settings: Any,
) -> None:
    """Why PROPOSITION is believed, or why not. Without one, every rule that fired."""
    known, kb = len(kb.warnings), kb.intervene(set)
    if data or row:
        if not (data and row and proposition):
            raise click.UsageError("--data, --row and a PROPOSITION go together")
        with options.usage_errors():
            kb = kb.given_row(data, row, proposition)
    warn(kb.warnings[known:])
    show(kb.explain(proposition, do=options.events(do, see), **settings))


@click.command(cls=options.OrderedCommand)
@options.knowledge_base
@click.argument("goal")
@options.given
@options.steps
@options.consultation
@options.inference
def ask(
    kb: KnowledgeBase, goal: str, do: tuple[str, ...], see: tuple[str, ...], **settings: Any
) -> None:
    """Ask what tells most about GOAL, until no answer could change the decision.

    Answer with a value, a probability (0.7, or 0.7: red), "unknown", "why" or "stop".
    """
    converse(kb.ask(goal, do=options.events(do, see), **settings), _read_reply, show)


def _read_reply(question: Question) -> str:
    """Piped answers are echoed, so that the output reads as a transcript."""
    sys.stdout.write(f"{question} ")
    sys.stdout.flush()
    line = sys.stdin.readline()
    if not line or not sys.stdin.isatty():
        sys.stdout.write(printable(line.strip()) + "\n")
        sys.stdout.flush()
    if not line:
        raise EOFError
    return line


@click.command()
@options.knowledge_base
@click.argument("table")
@options.given
@options.as_json
def audit(kb: KnowledgeBase, table: str, given: tuple[str, ...], as_json: bool) -> None:
    """Each rule's updated probability and its error, with TABLE as the joint distribution.

    \b
    frequency  how often the conclusion holds where the conditions do
    updated    the same after the given evidence, by Jeffrey's rule
    path       the way in which that evidence passes through the rule
    eq. 8 gap  0 if the rule's near end screens its far end from the evidence
    J          the rule's information, in bits
    T, bound   the average error of trusting the rule whatever other rules say, and its ceiling
    misleads   T for the stated probability, where no more specific rule takes over
    """
    show(kb.audit(table, given=given), as_json)
