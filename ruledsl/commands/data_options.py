"""What `learn`, `fit` and `score` share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import click

from ruledsl.api.usage import OptionError

F = TypeVar("F", bound=Callable[..., Any])


def table_as_trace(command: F) -> F:
    """Adds --action and --episode."""
    action = click.option(
        "--action", metavar="COLUMN", help="Read a table as a trace, with its actions here."
    )
    episode = click.option(
        "--episode", metavar="COLUMN", help="With --action: where this changes, an episode ends."
    )
    return action(episode(command))


@contextmanager
def checking_usage() -> Iterator[None]:
    """Options that do not fit the data are wrong usage, not a fault of the input."""
    try:
        yield
    except OptionError as error:
        (fault,) = error.diagnostics
        raise click.UsageError("; ".join(filter(None, (fault.message, fault.hint)))) from None
