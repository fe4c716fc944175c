"""The option that moves a command's work to a Dask cluster."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def scheduler(command: F) -> F:
    """Adds --scheduler, and passes `workers`: those of the cluster, or None."""
    text = "Work on the table's parts on the Dask cluster whose scheduler is at ADDRESS."
    option = click.option("--scheduler", "workers", metavar="ADDRESS", callback=_connect, help=text)
    return option(command)


def _connect(context: click.Context, parameter: click.Parameter, address: str | None) -> object:
    if address is None:
        return None
    if not find_spec("distributed"):
        raise click.UsageError("--scheduler needs Dask: pip install 'ruledsl[dask]'")
    from ruledsl.integrations.dask import connect

    return context.with_resource(connect(address))
