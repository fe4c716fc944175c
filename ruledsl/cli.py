"""The command line: finds the command, and turns faults into messages and exit statuses."""

import gc
import io
import os
import sys
from typing import Any

import click

from ruledsl.commands import COMMANDS, load_command
from ruledsl.diagnostics import Diagnostic, RuleError, did_you_mean
from ruledsl.shell.output import warn
from ruledsl.shell.status import progress

_LIBRARY_SETTINGS = {
    "OPENBLAS_NUM_THREADS": "1",  # no command multiplies large matrices, and threads start slowly
    # The memory targets of benchmarks.inference need this. Arrow's default pool keeps what the
    # table reader frees, where NumPy cannot reuse it, and a million edges then peak a fifth higher.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
_INTERACTIVE = ("ask", "repl", "lsp")


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            hint = did_you_mean(cmd_name, COMMANDS, "see --help")
            ctx.fail(f"there is no command {cmd_name!r}; {hint}")
        return load_command(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            super().invoke(ctx)
            sys.stdout.flush()
            return
        except RuleError as error:
            warn(error.diagnostics)
        except MemoryError:
            warn([Diagnostic("memory", "there is not enough memory for this job")])
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            warn([Diagnostic("file", str(error))])
        ctx.exit(1)


@click.group(
    "ruledsl",
    cls=_LazyGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="ruledsl")
@click.pass_context
def cli(ctx: click.Context) -> None:
    """Probabilistic rules: question them, predict with them, learn them and lint them.

    With no command, on a terminal, it opens the REPL.
    """
    if ctx.invoked_subcommand is None:
        if not sys.stdin.isatty():
            raise click.exceptions.NoArgsIsHelpError(ctx)
        ctx.invoke(load_command("repl"))
    elif ctx.invoked_subcommand not in _INTERACTIVE:
        ctx.with_resource(progress(f"ruledsl {ctx.invoked_subcommand}"))


def main() -> None:
    # Nearly all that we build lives to the end, so frequent collections would only cost time.
    gc.set_threshold(500_000)
    for name, value in _LIBRARY_SETTINGS.items():
        os.environ.setdefault(name, value)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        cli(windows_expand_args=False)  # click would take `~Rain` for a home folder
    finally:
        gc.freeze()  # spares the collection at exit
