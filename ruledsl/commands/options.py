"""The arguments and options that several commands share."""

import gc
from collections.abc import Callable
from functools import wraps
from typing import Any

import click
from attrs import fields_dict

from ruledsl.commands.output import spare_inputs, warn
from ruledsl.limits import Limits

_LIMITS = [name.replace("_", "-") for name in fields_dict(Limits)]


def _limits(ctx: click.Context, param: click.Parameter, settings: tuple[str, ...]) -> Limits:
    chosen = {}
    for setting in settings:
        name, _, value = setting.partition("=")
        if name not in _LIMITS or not value.isdecimal():
            raise click.BadParameter(f"write NAME=NUMBER, with one of {', '.join(_LIMITS)}")
        chosen[name.replace("-", "_")] = int(value)
    return Limits(**chosen)


def _output(ctx: click.Context, param: click.Parameter, path: str | None) -> str | None:
    if path and path.lower().endswith((".parquet", ".parq", ".pq", ".xlsx", ".xls")):
        raise click.BadParameter("no command writes that format; a table goes to .csv or .csv.gz")
    return path


limit = click.option(
    "--limit",
    "limits",
    multiple=True,
    metavar="NAME=N",
    callback=_limits,
    help=f"Change a limit: {', '.join(_LIMITS)}.",
)
given = click.option(
    "--given",
    multiple=True,
    metavar="FACT",
    help="A fact, in place of the file's on its variables.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Write JSON.")
output = click.option(
    "-o", "--output", metavar="FILE", callback=_output, help="Write to this file; .gz compresses."
)
method = click.option(
    "--method",
    type=click.Choice(["auto", "ml", "exact"]),
    default="auto",
    show_default=True,
    help="auto uses Bayes' rule where evidence runs against the arrows of a complete network.",
)
independent = click.option(
    "--independent", is_flag=True, help="Take a rule's conditions to be independent."
)


def knowledge_base(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the KB argument and `--limit`, and passes the loaded base as `kb`.

    Where the command has `--given`, the base already holds those facts, and `given` is empty.
    """

    @click.argument("kb")
    @limit
    @wraps(command)
    def loading(*args: Any, kb: str, limits: Limits, **options: Any) -> Any:
        from ruledsl.api.knowledge import load
        from ruledsl.syntax.parser import collector_paused

        with collector_paused():
            base = load(kb, limits=limits)
            gc.freeze()  # the rules live to the end, so no collection need ever walk them
        spare_inputs(options.get("output"), base.named_files)
        warn(base.cautions())
        if "given" in options:
            base, options["given"] = base.given(options["given"]), ()
        warn(base.warnings)
        return command(*args, kb=base, **options)

    return loading
