"""The rule files that `lint` and `fmt` work on."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import click

from ruledsl.api.lint import configuration
from ruledsl.files.config import Config
from ruledsl.files.rules import (
    STANDARD_INPUT,
    SUFFIX,
    is_rule_file,
    read_text,
    rule_files,
    with_line_ends_of,
)
from ruledsl.syntax.diagnostics import Diagnostic, RuleError, Span

paths = click.argument("paths", nargs=-1, metavar="[PATH]...")
stdin_filename = click.option(
    "--stdin-filename",
    default="<stdin>",
    metavar="PATH",
    help="The name of what is read from standard input, for messages, includes and settings.",
)


class Source(NamedTuple):
    path: str
    text: str
    config: Config
    piped: bool

    def save(self, text: str) -> None:
        """Replaces the file in one step, keeping its kind of line ends."""
        from ruledsl.files.atomic import write_text

        write_text(self.path, with_line_ends_of(self.path, text))


def sources(
    named: Sequence[str], piped_name: str, refuse: Callable[[Sequence[Diagnostic]], None]
) -> Iterator[Source]:
    """Each file once. One that cannot be read goes to `refuse`, and the others still follow."""
    configs: dict[str, Config] = {}
    seen = set()
    for path, itself in rule_files(named or ["."]):
        piped = path == STANDARD_INPUT
        name = piped_name if piped else path
        if (folder := os.path.dirname(name)) not in configs:
            configs[folder] = configuration(name)
        if os.path.realpath(name) in seen or (not itself and configs[folder].excludes(name)):
            continue
        seen.add(os.path.realpath(name))
        try:
            if not piped and os.path.exists(path) and not is_rule_file(path):
                hint = "if it holds rules, rename it, or pass it on standard input with -"
                raise RuleError(Diagnostic("file", f"not a {SUFFIX} file", Span.at(path), hint))
            text = read_text(path)
        except RuleError as error:
            refuse(error.diagnostics)
        else:
            yield Source(name, text, configs[folder], piped)
