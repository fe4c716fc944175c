"""A consultation as a dialogue of questions and replies."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ruledsl.diagnostics import RuleError
from ruledsl.display.result import Result
from ruledsl.shell import output

if TYPE_CHECKING:
    from ruledsl.belief.ask.consultation import Consultation
    from ruledsl.belief.ask.questions import Question


def converse(
    consultation: Consultation, read: Callable[[Question], str], show: Callable[[Result], None]
) -> Consultation:
    """The whole dialogue, result included. `read` may end it by raising EOFError."""
    while question := consultation.question:
        try:
            reply = read(question).strip()
        except EOFError:
            break
        # A reply such as "stop" is an answer if it is one of the variable's values.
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
