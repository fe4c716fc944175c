"""What a command is, and how its line is read."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterable
from typing import Any, Literal

import click
from attrs import frozen

from ruledsl.repl.session import refusal

Takes = Literal[
    "nothing", "pattern", "conditions", "statement", "action", "file", "command", "word"
]

_OPTIONS = re.compile(r'"(?:[^"\\]|\\.)*"|(?<!\S)(?P<option>--[a-z]|#)')


@frozen
class Command:
    name: str
    argument: str
    """As the help shows it; in brackets if it may be left out."""
    takes: Takes
    handler: Callable[..., None]
    """Called with the session, the argument if it takes one, and the options."""
    options: tuple[click.Parameter, ...] = ()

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
        # Rule text has quotes of its own, so only the names of files go through `shlex`.
        argument, rest = ("", text) if self.takes == "file" else self.split(text)
        parser = click.Command(self.name, params=list(self.options), add_help_option=False)
        try:
            words = shlex.split(rest, comments=True)
            context = parser.make_context(self.name, words, allow_extra_args=True)
        except (ValueError, click.UsageError) as error:
            said = error.format_message() if isinstance(error, click.UsageError) else str(error)
            raise refusal(
                said[0].lower() + said[1:].rstrip("."), f"see :help {self.name}"
            ) from None
        given = [*filter(None, [argument]), *context.args]
        if len(given) > bool(self.argument):
            raise refusal(f":{self.name} does not take {given[-1]}", f"write {self.usage}")
        if not given and self.argument[:1] not in ("", "["):
            raise refusal(f":{self.name} needs {self.argument}", f"write {self.usage}")
        context.args = (given or [""]) * bool(self.argument)
        return context


def options_of(*decorators: Callable[[Any], Any]) -> tuple[click.Parameter, ...]:
    """The options that click's decorators stand for."""
    holder = click.Command("")
    for decorator in decorators:
        decorator(holder)
    return tuple(holder.params)


def borrowed(command: click.Command, but: Iterable[str]) -> tuple[click.Parameter, ...]:
    """The options of a command of the command line."""
    return tuple(p for p in command.params if isinstance(p, click.Option) and p.name not in but)
