"""The click options that several commands share.

An option added to a group here reaches every command that uses the group, on
the command line and in the REPL.
"""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce, wraps
from typing import TYPE_CHECKING, Any, cast

import click
from attrs import evolve, fields_dict

from ruledsl.api.arguments import OptionError, refuse
from ruledsl.belief.options import AUTO, EXACT, METHODS
from ruledsl.data.options import DATE_ORDERS, DECIMALS, DEFAULT_READING, ReadOptions
from ruledsl.limits import Limits
from ruledsl.shell.output import spare_inputs, warn

if TYPE_CHECKING:
    from ruledsl.api.knowledge import KnowledgeBase
    from ruledsl.belief.joint import Joint
    from ruledsl.dynamics.sample.simulation import Simulation
    from ruledsl.plan.rollout import Rollouts

Decorator = Callable[[Any], Any]

ORDER = "ruledsl.order"
COUNT = click.IntRange(0)
_LIMITS = [name.replace("_", "-") for name in fields_dict(Limits)]


class OrderedCommand(click.Command):
    """Records how --do and --see alternate: click keeps only each option's values in order."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, order = self.make_parser(ctx).parse_args(list(args))
        ctx.meta[ORDER] = [parameter.name for parameter in order]
        return super().parse_args(ctx, args)


def events(do: tuple[str, ...], see: tuple[str, ...]) -> list[str]:
    """The actions and observations, in the order of the command line."""
    from ruledsl.api.acting import See

    texts = {"do": iter(do), "see": map(See, see)}
    return [next(texts[name]) for name in click.get_current_context().meta[ORDER] if name in texts]


def group(*options: Decorator) -> Decorator:
    """One decorator that adds several options, in this order."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def _limits(ctx: click.Context, param: click.Parameter, settings: tuple[str, ...]) -> Limits:
    chosen = {}
    for setting in settings:
        name, _, value = setting.partition("=")
        if name not in _LIMITS or not value.isdecimal():
            raise click.BadParameter(f"write NAME=NUMBER, with one of {', '.join(_LIMITS)}")
        chosen[name.replace("-", "_")] = int(value)
    return Limits(**chosen)


def _reading(ctx: click.Context, param: click.Parameter, value: str | None) -> None:
    """Gathers the options of `reading` into one argument of that name."""
    chosen: dict[str, Any] = {} if value is None else {str(param.name): value}
    try:
        ctx.params["reading"] = evolve(ctx.params.get("reading", DEFAULT_READING), **chosen)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def globbed(ctx: click.Context, param: click.Parameter, paths: tuple[str, ...]) -> list[str]:
    """Expands patterns such as `*.rules`, which the shells of Windows leave to the program."""
    return [name for path in paths for name in ([path] if os.path.exists(path) else _matches(path))]


def _matches(pattern: str) -> list[str]:
    from glob import glob

    return sorted(glob(pattern)) or [pattern]


def _output(ctx: click.Context, param: click.Parameter, path: str | None) -> str | None:
    if path and path.lower().endswith((".parquet", ".parq", ".pq", ".xlsx", ".xls")):
        raise click.BadParameter("no command writes that format; a table goes to .csv or .csv.gz")
    return path


def _connect(context: click.Context, parameter: click.Parameter, address: str | None) -> object:
    if address is None:
        return None
    from importlib.util import find_spec

    if not find_spec("distributed"):
        raise click.UsageError("--scheduler needs Dask: pip install 'ruledsl[dask]'")
    from ruledsl.integrations.dask import connect

    return context.with_resource(connect(address))


limit = click.option(
    "--limit",
    "limits",
    multiple=True,
    metavar="NAME=N",
    callback=_limits,
    help=f"Change a limit: {', '.join(_LIMITS)}.",
)
_read_option = partial(click.option, expose_value=False, callback=_reading)
reading = group(
    _read_option("--encoding", metavar="NAME", help="Of tables and traces.  [default: utf-8]"),
    _read_option(
        "--decimal",
        type=click.Choice(DECIMALS),
        help="A table's decimal mark, if 1.200 is unclear.",
    ),
    _read_option(
        "--date-order", type=click.Choice(DATE_ORDERS), help="A table's, if 01/02/2025 is unclear."
    ),
    _read_option("--sheet", metavar="NAME", help="The sheet of a workbook to read."),
)
given = click.option(
    "--given",
    multiple=True,
    metavar="FACT",
    help="A fact, in place of the file's on its variables.",
)
intervention = click.option(
    "--set",
    multiple=True,
    metavar="FACT",
    help="Intervene: a fact that says nothing of its causes.",
)
steps = group(
    click.option(
        "--do", multiple=True, metavar="ACTION", help="Take this action. Repeat for more."
    ),
    click.option(
        "--see", multiple=True, metavar="CONJUNCTION", help="Observe this, at this point."
    ),
)
joint = click.option(
    "--joint", is_flag=True, help="The likeliest joint values of the queried variables."
)
consultation = group(
    click.option(
        "--only", multiple=True, metavar="PATTERN", help="Ask about these variables alone."
    ),
    click.option(
        "--threshold",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        default=0.5,
        show_default=True,
        help="Decide for GOAL above this probability.",
    ),
)
top = click.option(
    "--top", type=click.IntRange(1), metavar="K", help="Only the K likeliest, the likeliest first."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Write JSON.")
output = click.option(
    "-o", "--output", metavar="FILE", callback=_output, help="Write to this file; .gz compresses."
)
scheduler = click.option(
    "--scheduler",
    "workers",
    metavar="ADDRESS",
    callback=_connect,
    help="Work on the table's parts on the Dask cluster whose scheduler is at ADDRESS.",
)
inference = group(
    click.option(
        "--method",
        type=click.Choice(list(METHODS)),
        default=AUTO.name,
        show_default=True,
        help="auto uses Bayes' rule wherever it applies, and ML updating elsewhere.",
    ),
    click.option("--independent", is_flag=True, help="Take a rule's conditions to be independent."),
    click.option(
        "--seed", type=click.IntRange(0), default=0, metavar="N", help="Seed the sampling."
    ),
    click.option(
        "--samples", type=click.IntRange(1), metavar="N", help="Worlds to draw, if any are."
    ),
)
trace_columns = group(
    click.option(
        "--action", metavar="COLUMN", help="Read a table as a trace, with its actions here."
    ),
    click.option("--episode", metavar="COLUMN", help="Rows that agree here are one history."),
    click.option("--time", metavar="COLUMN", help="Order each episode's rows by this column."),
    click.option("--reward", metavar="COLUMN", help="The reward of the step that starts in a row."),
    click.option("--done", metavar="COLUMN", help="Whether that step ends its episode."),
    click.option("--ignore", multiple=True, metavar="COLUMN", help="Leave this column out."),
)
planning = group(
    click.option("--goal", metavar="CONJUNCTION", help="Plan for this, in place of `goal`."),
    click.option("--horizon", type=click.IntRange(1), metavar="N", help="Plan for N steps only."),
    click.option(
        "--discount",
        type=click.FloatRange(0, 1),
        metavar="G",
        help="Weigh each step's reward by G, against the step before.",
    ),
    click.option(
        "--seconds",
        type=click.FloatRange(0, min_open=True),
        metavar="T",
        help="Settle for the best policy found in this time.  [default: 30]",
    ),
)
simulation = group(
    click.option("--steps", type=COUNT, required=True, metavar="N", help="Steps in each episode."),
    click.option("--episodes", type=COUNT, default=1, metavar="N", help="Episodes; 1 by default."),
    click.option(
        "--do", multiple=True, metavar="ACTION", help="Take these in turn, not random ones."
    ),
    click.option("--plan", is_flag=True, help="Follow the best policy, until an episode ends."),
    planning,
)
weight = click.option("--weight", metavar="COLUMN", help="Weigh each row by this column.")
rare_threshold = click.option(
    "--threshold",
    metavar="[VALUE=]P",
    help="Decide this value, by default the rarer of two, wherever its probability is at least P.",
)
plot = click.option(
    "--plot", metavar="FILE", help="Draw the ROC and calibration curves: .png, .svg or .pdf."
)
scoring = group(
    click.option(
        "--target", metavar="COLUMN", help="The column to predict, if the rules conclude several."
    ),
    click.option(
        "--known",
        multiple=True,
        metavar="FACTS",
        help="More true facts, to leave out of the ranks.",
    ),
    weight,
    rare_threshold,
    plot,
    inference,
    trace_columns,
)
learning = group(
    click.option(
        "--target", metavar="COLUMN", help="Learn rules that predict this column, or relation."
    ),
    click.option(
        "--top", type=int, metavar="K", help="Give exactly the K best rules by J-measure."
    ),
    click.option(
        "--combine",
        metavar="WAY",
        help="With --target: evidence gives a scorecard, whose rules add up.  [default: likeliest]",
    ),
    click.option(
        "--max-rules",
        type=int,
        metavar="N",
        help="With --target, or from facts: at most this many.",
    ),
    click.option(
        "--max-conditions",
        type=int,
        metavar="N",
        help="In one rule.  [default: 3; with --target alone, as many as pay]",
    ),
    weight,
    click.option("--baskets", is_flag=True, help="Read a list of items from each line."),
    click.option("--order", metavar="COLUMN", help="Baskets, one item a row: the basket's column."),
    click.option("--item", metavar="COLUMN", help="With --order: the item's column."),
    click.option("--categorical", is_flag=True, help="Treat numbers as categories too."),
    click.option("--keep-unknown", is_flag=True, help='Read ? and empty cells as the value "?".'),
    click.option(
        "--keep-redundant", is_flag=True, help="Keep rules that a shorter rule matches in J."
    ),
    click.option(
        "--keep", multiple=True, metavar="COLUMN", help="Use it though it looks like an identifier."
    ),
    click.option("--cv", type=int, metavar="N", help="Also report held-out figures from N folds."),
    click.option(
        "--seed", type=int, metavar="N", help="For dealing rows into folds.  [default: 0]"
    ),
    rare_threshold,
    scheduler,
    trace_columns,
    click.option(
        "--history", type=int, metavar="K", help="Traces: let conditions look K steps back."
    ),
    click.option(
        "--significance",
        type=float,
        metavar="P",
        help="Traces: the chance of finding any rule in noise.  [default: 0.01]",
    ),
    click.option(
        "--near", metavar="FILE", help="Traces: the variables that each one's rules may read."
    ),
    click.option(
        "--match-objects", is_flag=True, help="Traces: names mean nothing between frames."
    ),
)


def knowledge_base(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the KB argument, `--limit` and `reading`, and passes the loaded base as `kb`.

    Where the command has `--given`, the base already holds those facts, and `given` is empty.
    """

    @click.argument("kb")
    @limit
    @reading
    @wraps(command)
    def loading(*args: Any, kb: str, limits: Limits, reading: ReadOptions, **options: Any) -> Any:
        from ruledsl.api.loading import load
        from ruledsl.syntax.parser import collector_paused

        with collector_paused():
            base = load(kb, limits=limits, reading=reading, warn=False)
            gc.freeze()  # the rules live until exit, so later collections can skip them
        spare_inputs(options.get("output"), base.named_files)
        warn(base.cautions([*options.get("given", ()), *options.get("set", ())]))
        if "given" in options:
            base, options["given"] = base.given(options["given"]), ()
        warn(base.warnings)
        return command(*args, kb=base, **options)

    return cast(Callable[..., Any], loading)


def joint_values(
    kb: KnowledgeBase, query: tuple[str, ...], top: int | None, options: dict[str, Any], **case: Any
) -> Joint:
    """What `--joint` asks for. Of the `inference` options, it takes only those that are exact."""
    if not query:
        raise OptionError("--joint needs the variables, each as a --query")
    if options["method"] not in (AUTO.name, EXACT.name):
        raise OptionError(f"--joint is exact, and does not go with --method {options['method']}")
    return kb.joint(query, top=top or 1, **case)


def plan_options(settings: dict[str, Any], planned: bool = True) -> dict[str, Any]:
    """Takes the `planning` options that are set out of `settings`. They need a plan."""
    taken = {name: settings.pop(name) for name in ("goal", "horizon", "discount", "seconds")}
    taken = {name: value for name, value in taken.items() if value is not None}
    if not planned:
        refuse(taken, "needs --plan")
    return taken


def simulated(kb: KnowledgeBase, plan: bool, seed: int, **settings: Any) -> Simulation | Rollouts:
    """The trace that the `simulation` options ask for."""
    chosen = plan_options(settings, plan)
    kb.program.limits.check_steps(settings["episodes"] * (1 if plan else settings["steps"]))
    if not plan:
        return kb.simulate(**settings, seed=seed)
    refuse({"do": settings["do"]}, "does not go with --plan")
    return kb.plan(**chosen).simulate(settings["steps"], settings["episodes"], seed=seed)


@contextmanager
def usage_errors() -> Iterator[None]:
    """Reports options that do not fit the data as wrong usage, not as a fault of the input."""
    try:
        yield
    except OptionError as error:
        (fault,) = error.diagnostics
        raise click.UsageError("; ".join(filter(None, (fault.message, fault.hint)))) from None
