"""Case-insensitive matching of a table's column names and values to a program's."""

from collections import Counter
from collections.abc import Collection, Iterable

from attrs import evolve

from ruledsl.belief.tables.columns import keeps_unknown
from ruledsl.data.cells import in_order, renumbered
from ruledsl.data.table import Column, Table
from ruledsl.diagnostics import Diagnostic
from ruledsl.files.sheet import Sheet
from ruledsl.program.model import Program, Signature
from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant

_SHOWN = 5


def read_for_program(
    program: Program, sheet: Sheet, wanted: Collection[str] | None = None
) -> tuple[Table, tuple[Diagnostic, ...]]:
    """The `wanted` columns, or all, and a note of each respelling.

    Values are respelt only if a `var` line lists them: otherwise `AA` and `aa` may be two values.
    """
    signatures = {name: s for name, s in program.signatures.items() if not s.arity}
    names = _respellings(sheet.names, signatures)
    claims = Counter((*sheet.names, *names.values()))
    names = {old: new for old, new in names.items() if claims[new] == 1}
    notes = [
        _note(
            f"the table's column {printer.name(old)} is read as {printer.name(new)}",
            signatures[new],
        )
        for old, new in names.items()
    ]
    sheet = evolve(sheet, names=tuple(names.get(name, name) for name in sheet.names))
    columns = []
    named = {name: signature.value_set for name, signature in signatures.items()}
    ignored = {*sheet.names} - signatures.keys()
    table = sheet.table(keeps_unknown(program), wanted, ignored=ignored, named=named)
    for column in table.columns:
        known = signatures.get(column.name)
        listed = known.value_set if known and known.closed and not known.yes_no else ()
        if known and listed and (values := _respellings(column.values, listed)):
            pairs = [f"{printer.term(new)} for {printer.term(old)}" for old, new in values.items()]
            shown = ", ".join(pairs[:_SHOWN]) + ", ..." * (len(pairs) > _SHOWN)
            notes.append(_note(f"column {printer.name(known.name)} is read with {shown}", known))
            column = _with_spellings(column, values)
        columns.append(column)
    return Table(tuple(columns), sheet.path), (*table.warnings, *notes)


def _respellings(found: Iterable[Constant], known: Collection[Constant]) -> dict[str, str]:
    """Maps each unknown text to the known one that differs only in case, if that is unique."""
    folded: dict[str, list[str]] = {}
    for text in known:
        if isinstance(text, str):
            folded.setdefault(text.casefold(), []).append(text)
    unknown = (text for text in found if isinstance(text, str) and text not in known)
    matches = {text: folded.get(text.casefold(), []) for text in unknown}
    return {text: spellings[0] for text, spellings in matches.items() if len(spellings) == 1}


def _with_spellings(column: Column, spellings: dict[str, str]) -> Column:
    cells = [spellings.get(v, v) if isinstance(v, str) else v for v in column.values]
    places = {value: place for place, value in enumerate(in_order(cells))}
    return renumbered(column.name, list(places), [places[cell] for cell in cells], column.codes)


def _note(message: str, signature: Signature) -> Diagnostic:
    hint = "the spellings differ only in letter case"
    return Diagnostic("letter-case", message, signature.span, hint, "warning")
