"""Models from other formats: `import_model`."""

import os
from os import PathLike

from ruledsl.api.knowledge import KnowledgeBase, parse
from ruledsl.convert.source import Imported, fault
from ruledsl.files.opening import decoded, is_text, not_utf8, opened
from ruledsl.limits import Limits
from ruledsl.syntax.diagnostics import Block, Diagnostic, Span
from ruledsl.syntax.formatter import LINE_LENGTH, format_text
from ruledsl.syntax.parser import collector_paused
from ruledsl.syntax.printer import show_file
from ruledsl.syntax.report import width

Path = str | PathLike[str]


def import_model(path: Path, *more: Path, limits: Limits | None = None) -> KnowledgeBase:
    """A BIF network as belief rules, or a PDDL domain and its problem as action rules and facts."""
    text, warnings = imported_text(path, *more, limits=limits or Limits())
    return parse(text, "<imported>", limits=limits).warning(warnings)


@collector_paused()
def imported_text(*paths: Path, limits: Limits) -> tuple[str, tuple[Diagnostic, ...]]:
    """The `.rules` file as `fmt` would have it, and the warnings."""
    lines, warnings = _convert([_read(os.fspath(path)) for path in paths], limits)
    wrapped = (
        format_text(line, limits=limits) if width(line) > LINE_LENGTH else line + "\n"
        for line in show_file(lines).split("\n")[:-1]
    )
    return "".join(wrapped), warnings


def _convert(files: list[Block], limits: Limits) -> Imported:
    if all(map(_is_pddl, files)):
        from ruledsl.convert.ppddl.rules import import_ppddl

        return import_ppddl(files, limits)
    if len(files) > 1:
        hint = "give one BIF network, or a PDDL domain with at most one problem"
        raise fault("import", "these files make no one model", Span.at(files[1].path), hint)
    from ruledsl.convert.bif.rules import import_bif

    return import_bif(files[0], limits)


def _read(path: str) -> Block:
    with opened(path) as file:
        lines = [line.rstrip("\r\n") for line in decoded(file, "utf-8-sig")]
    for number, line in enumerate(lines, 1):
        if not is_text(line):
            raise not_utf8(path, number)
    return Block(path, 1, "\n".join(lines))


def _is_pddl(file: Block) -> bool:
    named = file.path.lower().removesuffix(".gz").endswith("pddl")
    return named or file.text.lstrip().startswith(("(", ";"))
