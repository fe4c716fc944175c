"""Actions and observations as arguments, and warnings about what a world lacks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ruledsl.belief.options import GIVEN, LEARNED
from ruledsl.diagnostics import Diagnostic
from ruledsl.lint.context import tests_of
from ruledsl.program.model import Program
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.tree import ActionRule, Calculation, Literal, Term, Var

if TYPE_CHECKING:
    from ruledsl.dynamics.prediction import Event


class See(str):
    """An observation among the actions: `do=["listen", See("Heard = left"), "listen"]`."""

    __slots__ = ()


def as_events(texts: Iterable[str]) -> list[Event]:
    return [("see" if isinstance(text, See) else "do", str(text)) for text in texts]


def missing_first_state(program: Program) -> Iterator[Diagnostic]:
    """A warning if the first state lacks what the action rules plainly expect.

    A file with facts is taken to be complete. One without relies on `--given`, and rules that were
    just learned on what is typed. Either may leave out a many-valued variable.
    """
    rules, signatures = program.action_rules, program.signatures
    written = any(fact.span.path != GIVEN for fact in program.facts)
    if program.tables or (written and any(rule.span.path != LEARNED for rule in rules)):
        return
    supplied = {e.atom.name for rule in rules for e in rule.effects if e.value != FALSE}
    supplied.update(item.name for item in program.items)
    known = {one.atom.name for fact in program.facts for one in fact.literals}
    known.update(program.defined, program.concluded)
    for one in (test for rule in rules for test in tests_of(rule)):
        signature = signatures[one.atom.name]
        if signature.name in known or one.value == FALSE:
            continue
        name = printer.name(signature.name)
        if not program.facts and not (signature.yes_no and signature.name in supplied):
            lack = "is false" if signature.yes_no else "has no value"
            message = f"no first state is given, so {name} {lack}"
        elif not signature.yes_no and one.op != "!=":
            message = f"the first state gives {name} no value"
        else:
            continue
        hint = "state what holds at first with --given FACT, or as facts in the file"
        yield Diagnostic("no-first-state", message, one.span, hint, "warning")
        return


def untried_amounts(program: Program) -> Iterator[Diagnostic]:
    """A warning for each action whose argument is a number, where no number is there to try."""
    needing = {}
    for rule in reversed(program.action_rules):
        if rule.action and any(_is_amount(term, rule) for term in rule.action.args):
            needing[rule.action.name] = rule.action
    if not needing or any(isinstance(one, int | float) for one in program.objects):
        return
    for action in needing.values():
        message = f"{action} is never chosen, as nothing lists the numbers that it may take"
        hint = "list them as objects, such as: object 1 2 3"
        yield Diagnostic("no-arguments", message, action.span, hint, "warning")


def _is_amount(term: Term, rule: ActionRule) -> bool:
    """Whether an effect calculates with the logical variable, and no literal gives it values."""
    literals = [one for one in (*rule.conditions, *rule.effects) if isinstance(one, Literal)]
    return (
        isinstance(term, Var)
        and any(isinstance(one, Calculation) and term in one.terms for one in literals)
        and not any(term in one.atom.args or term == one.value for one in literals)
    )
