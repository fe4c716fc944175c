"""`ruledsl ask`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from ruledsl.commands import options, output
from ruledsl.display.parts import Result
from ruledsl.syntax.diagnostics import RuleError

if TYPE_CHECKING:
    from ruledsl.api.knowledge import KnowledgeBase
    from ruledsl.belief.ask.consultation import Consultation, Question


@click.command("ask")
@options.knowledge_base
@click.argument("goal")
@options.given
@click.option("--only", multiple=True, metavar="PATTERN", help="Ask about these variables alone.")
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.5,
    show_default=True,
    help="Decide for GOAL above this probability.",
)
@options.method
@options.independent
def command(kb: KnowledgeBase, goal: str, **settings: Any) -> None:
    """Ask what tells most about GOAL, until no answer could change the decision.

    Answer with a value, a probability (0.7, or 0.7: red), "unknown", "why" or "stop".
    """
    converse(kb.ask(goal, **settings), _read, output.show)


def converse(
    consultation: Consultation, read: Callable[[Question], str], show: Callable[[Result], None]
) -> Consultation:
    """The whole dialogue, result included. `read` may end it by raising EOFError."""
    while question := consultation.question:
        try:
            reply = read(question).strip()
        except EOFError:
            break
        # A variable's own value comes before a word of the dialogue.
        word = "" if reply in question.values else reply.lower().rstrip("?")
        if word in ("stop", "quit"):
            break
        try:
            if word == "why":
                show(consultation.why())
            else:
                consultation = consultation.answer(reply)
        except RuleError as error:
            output.warn(error.diagnostics)
    show(consultation.result())
    return consultation


def _read(question: Question) -> str:
    """Piped answers are echoed, so that the output reads as a transcript."""
    from ruledsl.syntax.diagnostics import printable

    sys.stdout.write(f"{question} ")
    sys.stdout.flush()
    line = sys.stdin.readline()
    if not line or not sys.stdin.isatty():
        sys.stdout.write(printable(line.strip()) + "\n")
        sys.stdout.flush()
    if not line:
        raise EOFError
    return line
