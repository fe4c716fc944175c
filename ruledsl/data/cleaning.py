"""Data cleaning of whole columns and traces: one spelling for each word, and warnings of the rest.

It works on finished dictionaries, so the result does not depend on how a table is cut into parts.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import filterfalse
from typing import cast

import numpy as np
from attrs import evolve

from ruledsl.arrays.types import Ids
from ruledsl.data.cells import first_text, is_truth_word, renumbered
from ruledsl.data.dataset import value_counts
from ruledsl.data.spellings import clusters, difference, is_one_word, names_identifiers
from ruledsl.data.table import Column, Table
from ruledsl.data.trace import Trace
from ruledsl.diagnostics import Diagnostic, Span
from ruledsl.syntax import printer

_SHOWN = 5
_DATE_NAME = re.compile(r"(?i:(?:^|[\W_])(?:date|day|dob)(?:$|[\W_])|_(?:at|on)$)|[a-z]Date")
_SERIALS = (10_000, 55_000)  # 1927 to 2050, as spreadsheets count days


def clean_table(table: Table, ignored: Collection[str] = ()) -> Table:
    columns, notes = [], list(table.warnings)
    for column in table.columns:
        if column.name not in ignored:
            column, more = clean_column(column, Span.at(table.path))
            notes += more
        columns.append(column)
    return Table(tuple(columns), table.path, tuple(dict.fromkeys(notes)))


def clean_column(
    column: Column, where: Span, counts: Ids | None = None
) -> tuple[Column, list[Diagnostic]]:
    """The column with each word in its commonest spelling. `counts` replaces its own rows'."""
    start = first_text(column.values)
    texts = cast(Sequence[str], column.values[start:])
    notes = list(_serial_dates(column, start, where))
    if all(map(is_truth_word, texts)) or not (groups := clusters(texts)):
        return column, notes
    words = [group for group in groups if is_one_word([texts[i] for i in group])]
    if names_identifiers(column.name) or 2 * len(words) < len(groups):
        words = []
    subject = f"column {printer.name(column.name)}"
    if len(words) < len(groups):
        merged = {group[0] for group in words}
        one, other, *_ = next(group for group in groups if group[0] not in merged)
        notes.append(kept_apart(subject, texts[one], texts[other], where))
    if not words:
        return column, notes
    merges = _to_commonest(
        words, texts, (value_counts(column) if counts is None else counts)[start:]
    )
    notes.append(respelt(subject, {texts[old]: texts[new] for old, new in merges.items()}, where))
    survivors, places = _renumbering(len(column.values), merges, start)
    values = [value for value, stays in zip(column.values, survivors, strict=True) if stays]
    return renumbered(column.name, values, places, column.codes), notes


def _to_commonest(groups: Sequence[list[int]], texts: Sequence[str], counts: Ids) -> dict[int, int]:
    commonest = (max(group, key=lambda i: (counts[i], texts[i])) for group in groups)
    pairs = zip(groups, commonest, strict=True)
    return {index: chosen for group, chosen in pairs for index in group if index != chosen}


def _renumbering(size: int, merges: Mapping[int, int], start: int = 0) -> tuple[Ids, Ids]:
    """Which entries stay, and each one's new index. `merges` count from `start`."""
    old, new = np.array(list(merges.items())).T + start
    survivors = np.ones(size, np.int64)
    survivors[old] = 0
    places = survivors.cumsum() - 1
    places[old] = places[new]
    return survivors, places


def _serial_dates(column: Column, numbers: int, where: Span) -> Iterator[Diagnostic]:
    if numbers and _DATE_NAME.search(column.name):
        least, greatest = float(column.values[0]), column.values[numbers - 1]
        if _SERIALS[0] <= least and cast(float, greatest) <= _SERIALS[1]:
            message = f"column {printer.name(column.name)} seems to hold dates as serial numbers"
            hint = "they are read as numbers; in the spreadsheet, format the column as dates"
            yield Diagnostic("date-serial", message, where, hint, "warning")


def clean_trace(trace: Trace) -> Trace:
    """The trace with each action in its commonest spelling, and warnings of other such pairs."""
    where, notes = Span.at(trace.path), list(trace.warnings)
    names = list(dict.fromkeys(action.name for action in trace.actions))
    words = [g for g in clusters(names) if is_one_word([names[i] for i in g], shortest=2)]
    if words:
        taken = np.array([names.index(action.name) for action in trace.actions])[trace.taken]
        merges = _to_commonest(words, names, np.bincount(taken, minlength=len(names)))
        arity = {action.name: len(action.args) for action in trace.actions}
        pairs = ((names[old], names[new]) for old, new in merges.items())
        if spelt := {old: new for old, new in pairs if arity[old] == arity[new]}:
            atoms = [evolve(atom, name=spelt.get(atom.name, atom.name)) for atom in trace.actions]
            numbers = {atom: number for number, atom in enumerate(dict.fromkeys(atoms))}
            places = np.array([numbers[atom] for atom in atoms], np.int32)
            trace = evolve(trace, actions=tuple(numbers), taken=places[trace.taken])
            notes.append(respelt("the log", spelt, where))
            names = list(filterfalse(spelt.__contains__, names))
    values = defaultdict(list)
    for literal in trace.literals:
        values[literal.atom.name].append(literal.value)
    if not any(note.code == "spellings" for note in notes):  # a table's columns have had theirs
        for pool in names, values, trace.objects, *values.values():
            texts = [text for text in dict.fromkeys(pool) if isinstance(text, str)]
            for one, other, *_ in clusters(texts)[:1]:
                notes.append(kept_apart("the log", texts[one], texts[other], where))
    return evolve(trace, warnings=tuple(dict.fromkeys(notes)))


def respelt(subject: str, spellings: Mapping[str, str], where: Span) -> Diagnostic:
    """The note that some texts are read as others."""
    pairs = list(spellings.items())[:_SHOWN]
    shown = ", ".join(f"{printer.term(new)} for {printer.term(old)}" for old, new in pairs)
    message = f"{subject} is read with {shown}" + ", ..." * (len(spellings) > _SHOWN)
    hint = "they differ only in " + " or ".join(dict.fromkeys(difference(*p) for p in pairs))
    return Diagnostic("letter-case", message, where, hint, "warning")


def kept_apart(subject: str, one: str, other: str, where: Span) -> Diagnostic:
    """The warning that two texts which may be one are not read so."""
    message = f"in {subject}, {printer.term(one)} and {printer.term(other)} are different values"
    hint = f"they differ only in {difference(one, other)}; spell them alike if they are one"
    return Diagnostic("spellings", message, where, hint, "warning")
