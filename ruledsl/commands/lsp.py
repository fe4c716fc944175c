"""`ruledsl lsp`."""

import sys
from importlib.util import find_spec

import click


@click.command("lsp")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # some editors pass it
def command() -> None:
    """Run the language server on standard input and output."""
    if find_spec("pygls") is None:
        raise click.UsageError("the language server needs pygls: pip install 'ruledsl[lsp]'")
    from ruledsl.lsp.server import server

    # pygls closes the stream that it is given.
    with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
        server.start_io(stdout=stream)
