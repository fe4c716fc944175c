"""The table of commands, which drives dispatch, help and completion."""

from __future__ import annotations

import inspect
import re
import shlex
from collections.abc import Callable
from functools import cached_property
from typing import Literal

import click
from attrs import frozen

from ruledsl.api.arguments import refusal
from ruledsl.diagnostics import did_you_mean
from ruledsl.display.parts import Grid, Styled
from ruledsl.repl import data, edits, files, questions, steps
from ruledsl.repl.session import Session
from ruledsl.shell import options

Takes = Literal[
    "nothing", "pattern", "conditions", "statement", "action", "file", "command", "word"
]

_NO_OPTIONS = options.group()
_OPTIONS = re.compile(r'"(?:[^"\\]|\\.)*"|(?<!\S)(?P<option>--[a-z]|#)')
_BACKSLASH = re.compile(r"""\\[ "']|'[^']*'|\\""")


@frozen
class Command:
    name: str
    argument: str
    """As the help shows it; in brackets if it may be left out."""
    takes: Takes
    handler: Callable[..., None]
    """Called with the session, the argument if it takes one, and the options."""
    add_options: options.Decorator = _NO_OPTIONS

    @cached_property
    def parser(self) -> click.Command:
        return click.command(self.name, add_help_option=False)(self.add_options(lambda: None))

    @property
    def usage(self) -> str:
        return f":{self.name} {self.argument}".rstrip()

    @property
    def summary(self) -> str:
        return (self.handler.__doc__ or "").partition("\n")[0]

    def split(self, text: str) -> tuple[str, str]:
        """The argument, and the options or comment after it."""
        end = next((m.start() for m in _OPTIONS.finditer(text) if m["option"]), len(text))
        return text[:end].strip(), text[end:]

    def context(self, text: str) -> click.Context:
        """The options in `params`, and the argument, if it takes one, in `args`."""
        # Rule text has its own quoting, so only the names of files go through `shlex`.
        argument, rest = ("", text) if self.takes == "file" else self.split(text)
        try:
            words = _words(rest)
            context = self.parser.make_context(self.name, words, allow_extra_args=True)
        except (ValueError, click.UsageError) as error:
            message = error.format_message() if isinstance(error, click.UsageError) else str(error)
            raise refusal(
                message[0].lower() + message[1:].rstrip("."), f"see :help {self.name}"
            ) from None
        given = [*filter(None, [argument]), *context.args]
        if len(given) > bool(self.argument):
            raise refusal(f":{self.name} does not take {given[-1]}", f"write {self.usage}")
        if not given and self.argument[:1] not in ("", "["):
            raise refusal(f":{self.name} needs {self.argument}", f"write {self.usage}")
        context.args = (given or [""]) * bool(self.argument)
        return context


def _words(text: str) -> list[str]:
    """Splits as a shell does, but a backslash escapes only a space or a quote: Windows has them."""
    doubled = _BACKSLASH.sub(lambda found: found[0] * 2 if found[0] == "\\" else found[0], text)
    return shlex.split(doubled, comments=True)


def help_(session: Session, name: str) -> None:
    """List the commands, or describe one."""
    if not name:
        session.say("Type any statement to add it: `Bird -0.9-> Flies`, `0.8: Bird`.")
        for title, commands in GROUPS.items():
            width = max(len(command.usage) for command in COMMANDS.values())
            rows = [(f"  {command.usage:{width}}", command.summary) for command in commands]
            session.say(Styled(title, "title"), Grid(("command", "job"), rows, labelled=False))
        return
    command = find(name.removeprefix(":"))
    session.say(Styled(command.usage, "title"), inspect.getdoc(command.handler) or "")
    context = click.Context(click.Command(name))
    records = filter(None, (option.get_help_record(context) for option in command.parser.params))
    session.say(Grid(("option", "job"), [(f"  {o}", job) for o, job in records], labelled=False))


def find(name: str) -> Command:
    """The command with this name, or the only one whose name starts so."""
    name = _ALIASES.get(name, name)
    fitting = [name] if name in COMMANDS else [n for n in COMMANDS if name and n.startswith(name)]
    if len(fitting) == 1:
        return COMMANDS[fitting[0]]
    if fitting:
        raise refusal(f":{name} may be " + " or ".join(f":{n}" for n in fitting))
    hint = did_you_mean(f":{name}", (f":{n}" for n in COMMANDS), ":help lists the commands")
    raise refusal(f"there is no command :{name}", hint)


_REPLACE = click.option(
    "--replace", is_flag=True, help="Put the rules found in place of all rules of their kind."
)
_QUERY = click.option("--query", multiple=True, metavar="PATTERN", help="Ask about this too.")
_STATES = click.option("--states", is_flag=True, help="List whole states too.")
_TIMES = click.option("--times", type=click.IntRange(1), default=1, help="Take this many steps.")
_FORCE = click.option("--force", is_flag=True, help="Overwrite without asking.")

GROUPS = {
    "Ask": (
        Command(
            "infer",
            "[PATTERN]",
            "pattern",
            questions.infer,
            options.group(
                _QUERY, options.intervention, options.joint, options.top, options.inference
            ),
        ),
        Command("why", "[PROPOSITION]", "pattern", questions.why, options.inference),
        Command("match", "RULE-OR-CONDITIONS", "statement", questions.match),
        Command("list", "[NAME]", "pattern", questions.list_),
        Command("conflicts", "", "nothing", questions.conflicts),
        Command("lint", "", "nothing", questions.lint),
        Command(
            "ask",
            "GOAL",
            "pattern",
            questions.ask,
            options.group(options.consultation, options.inference),
        ),
    ),
    "Act": (
        Command("do", "ACTION", "action", steps.do),
        Command("sample", "ACTION", "action", steps.sample, _TIMES),
        Command("simulate", "", "nothing", steps.simulate, options.simulation),
        Command("plan", "[GOAL]", "conditions", steps.plan, options.planning),
        Command("see", "CONJUNCTION", "conditions", steps.see),
        Command("state", "[CONJUNCTION]", "conditions", steps.state, _STATES),
        Command("reset", "", "nothing", steps.reset),
        Command("seed", "NUMBER", "word", steps.seed),
    ),
    "Learn": (
        Command(
            "learn",
            "[FILE]",
            "file",
            data.learn,
            options.group(options.learning, options.reading, _REPLACE),
        ),
        Command(
            "fit", "[FILE]", "file", data.fit, options.group(options.trace_columns, options.reading)
        ),
        Command(
            "score", "[FILE]", "file", data.score, options.group(options.scoring, options.reading)
        ),
    ),
    "Edit": (
        Command("retract", "STATEMENT-OR-NUMBERS", "statement", edits.retract),
        Command("undo", "", "nothing", edits.undo),
        Command("clear", "", "nothing", edits.clear),
        Command("load", "FILE", "file", files.load, options.reading),
        Command("reload", "", "nothing", files.reload),
        Command("edit", "[FILE]", "file", files.edit),
        Command("save", "[FILE]", "file", files.save, _FORCE),
    ),
    "Other": (
        Command("help", "[COMMAND]", "command", help_),
        Command("quit", "", "nothing", files.quit_),
    ),
}
COMMANDS = {command.name: command for commands in GROUPS.values() for command in commands}
_ALIASES = {"exit": "quit", "explain": "why", "?": "help"}
