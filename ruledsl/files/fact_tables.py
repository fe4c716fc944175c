"""The tables of `load` lines: relations, objects by id, and triples."""

import os
import re
from collections.abc import Sequence

from attrs import evolve

from ruledsl.data.column_types import ColumnType
from ruledsl.data.options import ReadOptions
from ruledsl.data.table import Table
from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.files.header import SAMPLE_ROWS
from ruledsl.files.opening import fault, opened
from ruledsl.files.sheet import Sheet, SheetColumn
from ruledsl.files.tables import TableSource, read_sheet
from ruledsl.files.typed import FRAME
from ruledsl.syntax.constants import constant

_RELATION_HEADINGS = ("predicate", "relation", "relationship", "property", "rel", "p", "r")
TRIPLE_HEADINGS = ("subject", "head", "predicate", "relation", "object", "tail")
_TRIPLE_HEADER = re.compile(
    rb"\W*(subject|head)\W+(predicate|relation)\W+(object|tail)\W*", re.IGNORECASE
)
_VARYING = re.compile(r"^\S+@\S+\.\w+$|(?<=://)\S+|[0-9]+")


def read_facts(
    source: TableSource, options: ReadOptions, key: str | None = None, listed: Sequence[str] = ()
) -> Table:
    """The table of a `load` line. Its texts name objects, so they keep their spelling.

    With a `key`, each row is an object. If the header has all the `listed` columns, only those and
    the key are read.
    """
    sheet = _only_sheet(read_sheet(source, options))
    wanted = {key, *listed} if key and listed else set()
    names = [n for n in sheet.names if n in wanted or not wanted or wanted - {*sheet.names}]
    for number, (name, cells) in enumerate(zip(sheet.names, sheet.cells, strict=True), 1):
        if not name and name in names and not all(map(str.isdigit, cells.stripped())):
            message = f"missing header: column {number} has cells but no name"
            raise fault("missing-header", message, sheet.path, hint="name it or remove it")
    pairs = zip(sheet.names, sheet.cells, strict=True)
    open_types = [n for n, cells in pairs if n in names and not (n == key and _are_names(cells))]
    types = dict.fromkeys(sheet.names, ColumnType()) | sheet.column_types(open_types)
    for name, cells in zip(sheet.names, sheet.cells, strict=True):
        if key is None and name.casefold() == "probability" and cells.has(b"%"):
            types[name] = ColumnType()  # 0.5% must not pass for 0.5
    table = sheet.with_types(types).table(columns=names)
    if key is None and sheet.path != FRAME:  # either would show that it has a header
        _check_header(sheet, table)
    return table


def _check_header(sheet: Sheet, table: Table) -> None:
    """Refuses a first row that would be lost as a header, though it looks like a fact."""
    headings = {constant(name) for name in sheet.names if name}
    hint = "add a first row that names the columns, with names that no cell has"
    for column in table.columns:
        if repeated := headings.intersection(column.values):
            row = min(int((column.codes == column.values.index(v)).argmax()) for v in repeated)
            message = "missing header: a cell of the first row is also a value in this row"
            raise RuleError(Diagnostic("missing-header", message, sheet.locate(row), hint))
    numbers = {heading for heading in headings if not isinstance(heading, str)}
    if numbers and len(numbers) < len(headings):  # pandas names all its columns by number
        message = "missing header: the first row holds a number"
        raise fault("missing-header", message, sheet.path, hint=hint)
    for name, cells in zip(sheet.names, sheet.cells, strict=True):
        if (shape := _shape(name)) != name and not name.isdigit():
            shapes = [_shape(text.strip()) for text in cells.texts[:SAMPLE_ROWS].to_pylist()]
            if 2 * shapes.count(shape) > len(shapes):
                message = "missing header: a cell of the first row is spelt like those under it"
                raise fault("missing-header", message, sheet.path, hint=hint)


def _shape(text: str) -> str:
    """What numbered names, dates, e-mail addresses or links of one kind have in common."""
    return _VARYING.sub("#", text)


def _are_names(ids: SheetColumn) -> bool:
    """Whether a long column of ids starts with so many names that it can only be text."""
    first = ids.texts[:SAMPLE_ROWS].to_pylist()
    return len(first) == SAMPLE_ROWS and all(map(str.isidentifier, first))


def has_triple_header(source: object) -> bool:
    """Whether a frame or delimited text has just the columns `head relation tail`, or the like."""
    if not isinstance(source, str | os.PathLike):
        names = getattr(source, "column_names", getattr(source, "columns", ()))
        return bool(_TRIPLE_HEADER.fullmatch(",".join(map(str, names)).encode(errors="replace")))
    if not os.path.isfile(source):
        return False
    with opened(os.fspath(source)) as file:
        return bool(_TRIPLE_HEADER.fullmatch(file.readline(200)))


def read_triples(source: TableSource, options: ReadOptions) -> Table:
    """Subjects, relations and objects, as they are spelt. Delimited text needs no header."""

    def is_header(row: Sequence[str]) -> bool:
        return len(row) == 3 and row[1].strip().casefold() in _RELATION_HEADINGS

    sheet = _only_sheet(read_sheet(source, options, is_header))
    for cells in sheet.cells:
        if (blank := cells.blank()).any():
            span, hint = sheet.locate(int(blank.argmax())), "a fact needs all its cells"
            raise RuleError(Diagnostic("load", "this row has an empty cell", span, hint))
    return sheet.with_types(dict.fromkeys(sheet.names, ColumnType())).table(keep_unknown=True)


def _only_sheet(sheet: Sheet) -> Sheet:
    """A `load` line gives no warnings, so it refuses a workbook that has several tables."""
    if sheet.warnings:
        raise RuleError(evolve(sheet.warnings[0], severity="error"))
    return sheet
