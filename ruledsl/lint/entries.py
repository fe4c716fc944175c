"""Each check's entry, as `lint --explain` prints it."""

import pkgutil
from functools import cache
from typing import NamedTuple

from ruledsl.lint.checks import CHECKS


class Entry(NamedTuple):
    summary: str
    text: str
    """Markdown: a heading, the summary and reason, the severity, and a bad and a good example."""


@cache
def entries() -> dict[str, Entry]:
    source = (pkgutil.get_data(__name__.rpartition(".")[0], "entries.md") or b"").decode()
    found = {}
    for section in f"\n{source}".split("\n### ")[1:]:
        name, summary, rest = section.strip().split("\n\n", 2)
        check = CHECKS[name]
        status = f"A {check.severity}" + (", also shown when a file is run" * check.caution)
        found[name] = Entry(summary, f"### {name}\n\n{summary} {status}.\n\n{rest}\n")
    return found
