"""Checks of a call's options, against the data and against each other."""

from collections.abc import Iterable, Mapping

from ruledsl.data.trace_columns import TraceColumns
from ruledsl.diagnostics import Diagnostic, RuleError

Texts = str | Iterable[str] | None


class OptionError(RuleError):
    """The call is at fault, not the data. Messages spell options as the command line does."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(Diagnostic("option", message, hint=hint))


def refusal(message: str, hint: str = "") -> RuleError:
    """A request that cannot be met. It has no span; the REPL gives it that of the input line."""
    return RuleError(Diagnostic("command", message, hint=hint))


def each(texts: Texts) -> tuple[str, ...]:
    """One text or several, as a tuple."""
    if isinstance(texts, Mapping):  # its keys alone would be read, and as true
        hint = 'write them as in a file: ["~Bird", "0.2: Fever", "Color = red"]'
        raise OptionError("expected a text or a list of texts, not a mapping", hint)
    return (texts,) if isinstance(texts, str) else tuple(() if texts is None else texts)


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


def at_least(least: int, **options: int | None) -> None:
    for name, value in options.items():
        if value is not None and value < least:
            raise OptionError(f"{flag(name)} must be at least {least}, not {value}")
