"""Reading one sheet of a workbook, with calamine."""

import posixpath
import re
import zipfile
from functools import partial
from typing import Any

from attrs import evolve

from ruledsl.diagnostics import Diagnostic, Span, did_you_mean
from ruledsl.files.header import SAMPLE_ROWS, checked_header, header_index, no_rows, trimmed
from ruledsl.files.opening import fault
from ruledsl.files.sheet import Sheet
from ruledsl.files.typed import cell_text, python_cells

Grid = list[list[Any]]

# A formula's cell with no value after it. One of type "str" holds the empty text.
_UNCOMPUTED = re.compile(
    rb'<c r="([A-Z]+)([0-9]+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^>]*>[^<]*</f>)'
    rb"(?:<v ?/>|<v></v>)?</c>"
)


def read_workbook(path: str, chosen: str | None, keep_blank: bool = False) -> Sheet:
    """The `chosen` sheet, or the first visible one with a table, and a warning of any other."""
    grids = _grids(path, chosen)
    sizes = {name: _size(grid) for name, grid in grids.items()}
    name, *others = [name for name in grids if sizes[name] == max(sizes.values())] or [""]
    _check_formulas(path, name)
    rows = [list(map(cell_text, row)) for row in grids.get(name, [])[:SAMPLE_ROWS]]
    index = header_index(rows)
    if index is None:
        raise fault("no-rows", "the sheet is empty", path, hint="a table needs a header and rows")
    header, body = checked_header(rows[index:], path, index + 1), grids[name][index + 1 :]
    if not body:
        raise no_rows(path, header.line)
    columns = [python_cells(cells) for cells in zip(*body, strict=True)]
    lines = partial(range, index + 2, index + 2 + len(body))
    sheet = trimmed(Sheet(*header.named(columns), path, lines), keep_blank)
    if not len(sheet):
        raise no_rows(path, header.line)
    if not others:
        return sheet
    message = f"several sheets hold a table: {name}, the first, and {', '.join(others)}"
    hint = "choose one with --sheet NAME"
    return evolve(
        sheet, warnings=(Diagnostic("other-sheets", message, Span.at(path), hint, "warning"),)
    )


def _grids(path: str, chosen: str | None) -> dict[str, Grid]:
    """The cells of the chosen sheet, or of each visible one."""
    import python_calamine as calamine

    try:
        with open(path, "rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        if chosen is not None and chosen not in book.sheet_names:
            listed = f"its sheets are {', '.join(book.sheet_names)}"
            hint = did_you_mean(chosen, book.sheet_names, listed)
            raise fault("no-sheet", f"the workbook has no sheet {chosen}", path, hint=hint)
        shown = calamine.SheetVisibleEnum.Visible
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == shown]
        sheets = (
            book.get_sheet_by_name(name, load_merged_cells=False)
            for name in (visible if chosen is None else [chosen])
        )
        return {s.name: s.to_python(skip_empty_area=False) for s in sheets if s.height}
    except calamine.CalamineError:
        hint = "save it again as xlsx or CSV, with no password"
        raise fault("unreadable", "this is not a readable workbook", path, hint=hint) from None


def _size(grid: Grid) -> tuple[int, int]:
    """Its filled rows, and those with several cells, up to the two that make a table."""
    widths = [sum(bool(cell_text(cell).strip()) for cell in row) for row in grid[:SAMPLE_ROWS]]
    return min(2, sum(width > 0 for width in widths)), min(2, sum(width > 1 for width in widths))


def _check_formulas(path: str, name: str) -> None:
    """Refuses a formula with no stored value, which calamine gives as an empty cell."""
    from xml.etree.ElementTree import ParseError, fromstring

    try:
        with zipfile.ZipFile(path) as archive:
            sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            parts = {link.attrib["Id"]: link.attrib["Target"] for link in links}
            [sheet] = (sheet for sheet in sheets if sheet.get("name") == name)
            [part] = (parts[value] for key, value in sheet.items() if key.endswith("}id"))
            xml = archive.read(posixpath.join("xl", part).lstrip("/"))
    except (zipfile.BadZipFile, KeyError, ValueError, ParseError):
        return  # not xlsx: the other formats store each formula's value
    if b"<f" in xml and (found := _UNCOMPUTED.search(xml)):
        message = f"cell {(found[1] + found[2]).decode()} has a formula with no stored value"
        hint = "open the workbook in a spreadsheet program and save it, which computes them"
        raise fault("uncomputed-formula", message, path, int(found[2]), hint)
