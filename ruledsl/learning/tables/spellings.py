"""Cells that mean something other than a plain category: spelt in several ways, or with a unit."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np
from attrs import evolve

from ruledsl.data.cells import UNKNOWN_VALUE, renumbered, truth
from ruledsl.data.partitions import Dataset
from ruledsl.data.table import Column, Table
from ruledsl.learning.tables.columns import FEW_NUMBERS, Feature, listed
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.diagnostics import Diagnostic, Span

_AMOUNT = re.compile(r"-?[$€£¥] ?-?[0-9][0-9.,]*|-?[0-9][0-9.,]* ?[%$€£¥]")


def with_truths_merged(data: Dataset) -> Dataset:
    """Columns such as `Yes`, `yes`, `No` become yes/no variables, which read any spelling."""
    places = [place for place, column in enumerate(data.header.columns) if _is_mixed_truth(column)]
    if not places:
        return data
    counts, notes = list(data.counts), []
    for place in places:
        column = data.header.columns[place]
        trues = np.array([truth(value) == TRUE for value in column.values])
        counts[place] = np.array([counts[place][~trues].sum(), counts[place][trues].sum()])
        spelt = listed(map(str, column.values))
        message = f"{printer.name(column.name)} is read as yes/no, from the cells {spelt}"
        notes.append(Diagnostic("spellings", message, Span.at(data.header.path), "", "warning"))
    return evolve(
        data,
        header=_merged(data.header, places),
        counts=tuple(counts),
        parts=data.parts.keep(_merged, places),
        warnings=(*data.warnings, *notes),
    )


def _is_mixed_truth(column: Column) -> bool:
    values = column.values
    return (
        len(values) > 2 and all(map(truth, values)) and len({str(v).lower() for v in values}) == 2
    )


def _merged(table: Table, places: Sequence[int]) -> Table:
    columns = list(table.columns)
    for place in places:
        column = columns[place]
        trues = [truth(value) == TRUE for value in column.values]
        columns[place] = renumbered(column.name, (FALSE, TRUE), trues, column.codes)
    return evolve(table, columns=tuple(columns))


def doubts(feature: Feature, where: Span) -> Iterator[Diagnostic]:
    """Notes on texts that are learned as categories, and may not be meant so."""
    name = printer.name(feature.name)
    texts = [
        v for v in feature.values[feature.numbers :] if isinstance(v, str) and v != UNKNOWN_VALUE
    ]
    if feature.numbers and texts:
        message = f"{name} holds numbers, but also {listed(texts)}"
        hint = "such text is a value of its own; a cell that is unknown is empty or ?"
        yield Diagnostic("mixed-column", message, where, hint, "warning")
    elif len(texts) > FEW_NUMBERS and all(map(_AMOUNT.fullmatch, texts)):
        message = f"{name} holds amounts such as {listed(texts[:1])}, which are text"
        hint = "to get thresholds, save them as plain numbers and put the unit in the header"
        yield Diagnostic("mixed-column", message, where, hint, "warning")
    first: dict[str, str] = {}
    for text in texts:
        if (other := first.setdefault(text.casefold(), text)) != text:
            message = f"in {name}, {listed([other])} and {listed([text])} are different values"
            hint = "letter case matters; spell them alike if they are one"
            yield Diagnostic("spellings", message, where, hint, "warning")
            return
