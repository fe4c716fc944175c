"""The `ruledsl` command: finds the subcommand, and turns faults into messages and exit statuses."""

import sys
from typing import Any

import click

from ruledsl.commands import COMMANDS, load_command
from ruledsl.diagnostics import Diagnostic, RuleError, did_you_mean
from ruledsl.shell.output import warn
from ruledsl.shell.status import progress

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
