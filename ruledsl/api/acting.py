"""Actions and observations as arguments, and a warning about the first state."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ruledsl.diagnostics import Diagnostic
from ruledsl.program.model import Program
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.tree import Literal

if TYPE_CHECKING:
    from ruledsl.dynamics.prediction import Event


class See(str):
    """An observation among the actions: `do=["listen", See("Heard = left"), "listen"]`."""

    __slots__ = ()


def as_events(texts: Iterable[str]) -> list[Event]:
    return [("see" if isinstance(text, See) else "do", str(text)) for text in texts]


def missing_first_state(program: Program) -> Iterator[Diagnostic]:
    """A warning if there are no facts, though the action rules plainly expect some."""
    if program.facts or program.tables:
        return
    rules, signatures = program.action_rules, program.signatures
    supplied = {e.atom.name for rule in rules for e in rule.effects if e.value != FALSE}
    supplied.update(item.name for item in program.items)
    for one in (c for rule in rules for c in rule.conditions if isinstance(c, Literal)):
        name = one.atom.name
        if name in program.defined or name in program.concluded or one.value == FALSE:
            continue
        if not signatures[name].yes_no or name not in supplied:
            lack = "is false" if signatures[name].yes_no else "has no value"
            message = f"no first state is given, so {printer.name(name)} {lack}"
            hint = "state what holds at first with --given FACT, or as facts in the file"
            yield Diagnostic("no-first-state", message, one.span, hint, "warning")
            return
