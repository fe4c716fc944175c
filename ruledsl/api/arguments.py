"""Checks of a call's arguments, and the errors and warnings that its caller gets."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING

from ruledsl.data.trace_columns import TraceColumns
from ruledsl.diagnostics import Diagnostic, RuleError, RuleWarning

if TYPE_CHECKING:
    from ruledsl.belief.tables.threshold import DecisionThreshold
    from ruledsl.learning.tables.settings import TableSettings
    from ruledsl.program.model import Signature

Texts = str | Iterable[str] | Mapping[str, object] | None


class OptionError(RuleError):
    """The call is at fault, not the data. Messages spell options as the command line does."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(Diagnostic("option", message, hint=hint))


def refusal(message: str, hint: str = "") -> RuleError:
    """A request that cannot be met. It has no span; the REPL gives it that of the input line."""
    return RuleError(Diagnostic("command", message, hint=hint))


def issue(diagnostics: Iterable[Diagnostic]) -> None:
    """Issues each as a Python warning. Its text has its own place, in the rules or the data."""
    for diagnostic in diagnostics:
        warnings.warn(str(diagnostic), RuleWarning, stacklevel=3)


def each(texts: Texts, signatures: Mapping[str, Signature] | None = None) -> tuple[str, ...]:
    """One text or several, as a tuple. A dict or a pandas row gives a literal for each value."""
    if hasattr(texts, "columns"):
        raise OptionError(
            "a data frame is many cases, not one", "pass it as data=, or give one row"
        )
    if hasattr(texts, "items"):
        from ruledsl.data.assignments import as_texts

        try:
            texts = as_texts(texts, {n for n, s in (signatures or {}).items() if s.yes_no})
        except ValueError as error:
            hint = 'write {"Bird": False, "Color(a)": "red"}, or ["~Bird", "0.2: Fever"]'
            raise OptionError(str(error), hint) from None
    several = (texts,) if isinstance(texts, str | Integral) else () if texts is None else texts
    return tuple(str(one) if isinstance(one, Integral) else one for one in several)  # action codes


def trace_columns(ignore: Texts = (), keep: Texts = (), **roles: str | None) -> TraceColumns:
    return TraceColumns(ignore=each(ignore), keep=each(keep), **roles)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def refuse(options: Mapping[str, object], why: str, hint: str = "") -> None:
    """Raises if any of the options is set."""
    for name, value in options.items():
        if value is not None and value is not False and value != ():
            raise OptionError(f"{flag(name)} {why}", hint)


def refuse_for_table(**options: object) -> None:
    hint = "a table is read as a trace if --action, --episode or --time names a column"
    refuse(options, "is for traces, and this is a table", hint)


def refuse_for_trace(**options: object) -> None:
    refuse(options, "is for tables, and this is a trace")


def table_settings(settings: TableSettings) -> None:
    """Raises if the table learner's options do not go together."""
    top, most = settings.top, settings.max_rules
    at_least(1, top=top, max_conditions=settings.max_conditions, max_rules=most)
    if settings.combine not in (None, "likeliest", "evidence"):
        raise OptionError(f"--combine is likeliest or evidence for a table, not {settings.combine}")
    if settings.predictive:
        refuse({"keep_redundant": settings.keep_redundant}, "needs --top")
    else:
        predicting = {"combine": settings.combine, "max_rules": most, "weight": settings.weight}
        refuse(predicting, "needs a --target to predict, and no --top")
    if settings.target in settings.ignore:
        raise OptionError(f"--ignore names the --target, {settings.target}")
    if settings.weight is not None and settings.weight in (settings.target, *settings.ignore):
        raise OptionError(f"--weight names {settings.weight}, which is the --target or is ignored")


def threshold(written: float | str | None) -> DecisionThreshold | None:
    if written is None:
        return None
    from ruledsl.belief.tables.threshold import DecisionThreshold

    if parsed := DecisionThreshold.parse(written):
        return parsed
    raise OptionError(f"--threshold is P or VALUE=P, with P between 0 and 1, not {written}")


def refuse_for_facts(**options: object) -> None:
    refuse(options, "is not for facts with arguments")


def at_least(least: int, **options: int | None) -> None:
    for name, value in options.items():
        if value is not None and value < least:
            raise OptionError(f"{flag(name)} must be at least {least}, not {value}")
