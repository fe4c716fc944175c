"""One row of a table as facts, so that its decision can be explained."""

from __future__ import annotations

import numpy as np

from ruledsl.api.arguments import OptionError
from ruledsl.api.letter_case import read_for_program
from ruledsl.arrays.types import Ids
from ruledsl.belief.tables.columns import evidence
from ruledsl.data.table import UNKNOWN
from ruledsl.diagnostics import Diagnostic, RuleError, Span, did_you_mean
from ruledsl.files.sheet import Sheet
from ruledsl.files.tables import TableSource, open_sheets
from ruledsl.program.model import Program
from ruledsl.syntax.tree import Atom, Literal


def row_facts(
    program: Program, data: TableSource, row: int | str, queried: Atom
) -> tuple[list[str], tuple[Diagnostic, ...]]:
    """The cells that `infer --data` takes as evidence on the queried variable, and its warnings.

    `row` is a number from 1, or `COLUMN=CELL`.
    """
    sheet, index = _find(program, data, row)
    table, notes = read_for_program(program, sheet, [queried])
    columns, warnings = evidence(program, table, {queried.name}, sheet.names)
    facts = [
        program.show(Literal(atom, "=", column.values[column.codes[index]]))
        for atom, column in columns.items()
        if column.codes[index] != UNKNOWN
    ]
    return facts, notes + warnings


def _find(program: Program, data: TableSource, row: int | str) -> tuple[Sheet, int]:
    """The part of the table that holds the row, and the row's index in it."""
    name, keyed, cell = map(str.strip, str(row).partition("="))
    if not keyed and not name.isdecimal():
        raise OptionError(f"--row is a number or COLUMN=CELL, not {row}")
    matches: list[tuple[Sheet, int]] = []
    rows = 0
    for sheet in open_sheets(data, None, program.reading, keep_blank=True).map(lambda part: part):
        indices = _spelt(sheet, name, cell)[:2].tolist() if keyed else [int(name) - 1 - rows]
        matches += ((sheet, index) for index in indices if 0 <= index < len(sheet))
        rows += len(sheet)
        if len(matches) > 1:
            message, hint = f"several rows have {row}", "name a column of ids, or the row's number"
            raise RuleError(Diagnostic("no-row", message, sheet.locate(matches[-1][1]), hint))
    if not matches:
        message = f"no row has {row}" if keyed else f"the rows are numbered from 1 to {rows:,}"
        raise RuleError(Diagnostic("no-row", message, Span.at(sheet.path)))
    return matches[0]


def _spelt(sheet: Sheet, name: str, cell: str) -> Ids:
    """The rows whose cell in this column is spelt so."""
    if name not in sheet.names:
        message, hint = f"the table has no column {name}", did_you_mean(name, sheet.names)
        raise RuleError(Diagnostic("missing-column", message, Span.at(sheet.path), hint))
    column = sheet.cells[sheet.names.index(name)]
    return np.flatnonzero(np.array([text == cell for text in column.stripped()])[column.codes])
