"""The commands on action rules: `predict`, `plan` and `simulate`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from ruledsl.api.acting import missing_first_state, untried_amounts
from ruledsl.diagnostics import RuleError
from ruledsl.shell import options
from ruledsl.shell.output import show, warn, write
from ruledsl.shell.status import counted

if TYPE_CHECKING:
    from ruledsl.api.knowledge import KnowledgeBase

_COLUMNS = "action", "episode", "time", "reward", "done", "ignore"


@contextmanager
def _blaming_first_state(kb: KnowledgeBase) -> Iterator[None]:
    """Before a fault, warns of a missing first state. A result carries that warning itself."""
    try:
        yield
    except RuleError:
        warn(missing_first_state(kb.program))
        raise


@click.command(cls=options.OrderedCommand)
@options.knowledge_base
@options.steps
@options.given
@click.option("--query", multiple=True, metavar="CONJUNCTION", help="Give its probability.")
@click.option("--states", is_flag=True, help="List the whole states.")
@click.option("--samples", type=click.IntRange(1), metavar="N", help="Estimate from N runs.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Seed the runs.")
@click.option("--data", metavar="TRACE", help="Predict each step of this trace instead.")
@options.trace_columns
@options.as_json
def predict(
    kb: KnowledgeBase,
    do: tuple[str, ...],
    see: tuple[str, ...],
    data: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """The next state, after one action or several."""
    order = click.get_current_context().meta[options.ORDER]
    columns = {name: settings.pop(name) for name in _COLUMNS}
    apart = {"do", "see", "given", "query", "states", "samples"} if data else columns
    if misplaced := next((name for name in order if name in apart), None):
        raise click.UsageError(f"--{misplaced} {'does not go with' if data else 'needs'} --data")
    if data:
        for step, prediction in enumerate(kb.predict_trace(data, **columns), 1):
            if not as_json:
                click.echo("\n" * (step > 1) + f"step {step}")
            show(prediction, as_json)
    elif do or see:
        with _blaming_first_state(kb):
            prediction = kb.predict(options.events(do, see), **settings)
        show(prediction, as_json)
    else:
        raise click.UsageError("name an action with --do, or a trace with --data")


@click.command(cls=options.OrderedCommand)
@options.knowledge_base
@options.given
@options.planning
@options.steps
@options.as_json
def plan(
    kb: KnowledgeBase, do: tuple[str, ...], see: tuple[str, ...], as_json: bool, **settings: Any
) -> None:
    """The best next action for the goal or the rewards, and what the policy achieves."""
    with _blaming_first_state(kb), options.usage_errors():
        policy = kb.plan(do=options.events(do, see), **options.plan_options(settings))
    show(policy, as_json)


@click.command()
@options.knowledge_base
@options.simulation
@options.given
@click.option(
    "--seed", type=options.COUNT, default=0, metavar="N", help="The same seed, the same trace."
)
@options.output
def simulate(kb: KnowledgeBase, output: str | None, **settings: Any) -> None:
    """Sample a trace of steps, as JSON Lines."""
    warn(missing_first_state(kb.program))
    warn(() if settings["do"] else untried_amounts(kb.program))
    with options.usage_errors():
        trace = options.simulated(kb, **settings)
    most = 0 if settings["plan"] else trace.steps * trace.episodes  # a policy ends episodes early
    write(counted(trace.lines(), "steps", most), output, [kb.path])
