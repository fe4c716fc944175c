"""Models from other formats: `import_model`."""

import os
from os import PathLike

from ruledsl.api.knowledge import KnowledgeBase, from_statements
from ruledsl.convert.source import Imported, fault
from ruledsl.files.opening import decoded, is_text, not_utf8, opened
from ruledsl.limits import Limits
from ruledsl.syntax.diagnostics import Block, Span
from ruledsl.syntax.parser import collector_paused

Path = str | PathLike[str]


def import_model(path: Path, *more: Path, limits: Limits | None = None) -> KnowledgeBase:
    """A BIF network as belief rules, or a PDDL domain and its problem as action rules and facts."""
    lines, warnings = convert(path, *more, limits=limits or Limits())
    return from_statements(lines, "<imported>", limits=limits, warnings=warnings)


@collector_paused()
def convert(*paths: Path, limits: Limits) -> Imported:
    files = [_read(os.fspath(path)) for path in paths]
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
