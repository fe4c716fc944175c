"""Matching a table's column names and values to a program's, whatever their letter case."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import cast

from attrs import evolve

from ruledsl.belief.tables.columns import column_atoms, evidence_columns, keeps_unknown
from ruledsl.data.cells import first_text, in_order, renumbered
from ruledsl.data.cleaning import kept_apart, respelt
from ruledsl.data.spellings import (
    clusters,
    difference,
    is_one_word,
    names_identifiers,
)
from ruledsl.data.table import Column, Table
from ruledsl.diagnostics import Diagnostic
from ruledsl.files.sheet import Sheet
from ruledsl.program.model import Program, Signature
from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom


def read_for_program(
    program: Program, sheet: Sheet, queried: Collection[Atom] | None = None
) -> tuple[Table, tuple[Diagnostic, ...]]:
    """The columns in the program's spellings, and a note of each respelling.

    With `queried` variables, only the columns that may be evidence on them are read.
    A cell's reading depends only on the program, and never on the spelling of other rows.
    """
    signatures = {name: s for name, s in program.signatures.items() if not s.arity}
    names = _respellings(sheet.names, signatures)
    claims = Counter((*sheet.names, *names.values()))
    names = {old: new for old, new in names.items() if claims[new] == 1}
    notes = [_renamed(old, signatures[new]) for old, new in names.items()]
    sheet = evolve(sheet, names=tuple(names.get(name, name) for name in sheet.names))
    wanted = None if queried is None else evidence_columns(program, sheet.names, queried)
    atoms = column_atoms(program, sheet.names)
    signatures = {name: program.signatures[atom.name] for name, atom in atoms.items()}
    columns = []
    named = {name: signature.value_set for name, signature in signatures.items()}
    ignored = {*sheet.names} - signatures.keys()
    table = sheet.table(keeps_unknown(program), wanted, ignored=ignored, named=named)
    for column in table.columns:
        if (known := signatures.get(column.name)) and not known.yes_no:
            if spellings := _value_respellings(column, known, program):
                notes.append(respelt(f"column {printer.name(known.name)}", spellings, known.span))
                column = _with_spellings(column, spellings)
            notes += _unmatched(column, known)
        columns.append(column)
    return Table(tuple(columns), sheet.path), (*table.warnings, *notes)


def _texts(column: Column) -> list[str]:
    return cast(list[str], list(column.values[first_text(column.values) :]))


def _value_respellings(column: Column, known: Signature, program: Program) -> dict[str, str]:
    """Only a `var` line can say that the case of a code or an identifier does not matter."""
    if known.closed:
        return _respellings(_texts(column), known.value_set)
    if names_identifiers(column.name):
        return {}
    # A variable with no value of its own in the rules is compared with objects.
    spellings = _respellings(_texts(column), known.value_set or program.objects)
    return {old: new for old, new in spellings.items() if is_one_word((old, new))}


def _respellings(texts: Iterable[str], known: Iterable[Constant]) -> dict[str, str]:
    """Maps each unknown text to the one known text with its spelling key, if there is just one."""
    if not (texts := list(texts)):
        return {}
    pool = dict.fromkeys(text for text in known if isinstance(text, str))
    size, both = len(pool), list(pool | dict.fromkeys(texts))
    groups = (group for group in clusters(both) if group[0] < size <= group[1])
    pairs = sorted((index, first) for first, *others in groups for index in others)
    return {both[index]: both[first] for index, first in pairs}


def _unmatched(column: Column, known: Signature) -> Iterator[Diagnostic]:
    """Where the rules name values, the warning of unseen values covers such pairs."""
    texts = [] if known.values else _texts(column)
    for one, other, *_ in clusters(texts)[:1]:
        yield kept_apart(f"column {printer.name(known.name)}", texts[one], texts[other], known.span)


def _with_spellings(column: Column, spellings: dict[str, str]) -> Column:
    cells = [spellings.get(v, v) if isinstance(v, str) else v for v in column.values]
    places = {value: place for place, value in enumerate(in_order(cells))}
    return renumbered(column.name, list(places), [places[cell] for cell in cells], column.codes)


def _renamed(old: str, signature: Signature) -> Diagnostic:
    message = f"the table's column {printer.name(old)} is read as {printer.name(signature.name)}"
    hint = f"they differ only in {difference(old, signature.name)}"
    return Diagnostic("letter-case", message, signature.span, hint, "warning")
