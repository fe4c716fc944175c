"""`export` and `import_model`: PPDDL, BIF, ProbLog and DBNs."""

import os
from collections.abc import Collection
from os import PathLike
from pathlib import PurePath

from attrs import evolve

from ruledsl.convert.errors import fault
from ruledsl.convert.parsing import Imported
from ruledsl.diagnostics import Block, Diagnostic, RuleError, Span
from ruledsl.files.opening import decoded, is_text, not_utf8, opened
from ruledsl.limits import Limits
from ruledsl.program.build import check
from ruledsl.program.model import Program
from ruledsl.syntax.formatter import LINE_LENGTH, show_file
from ruledsl.syntax.parser import collector_paused, parse
from ruledsl.syntax.tree import BeliefRule, Definition, Statement, readings_of

FORMATS = ("ppddl", "ppddl-problem", "bif", "dbn")


def export_usage_error(to: str, do: tuple[str, ...], trees: bool, goal: str | None) -> str:
    """What is wrong with these settings, if anything."""
    if to not in FORMATS:
        return f"there is no format {to}; the formats are {', '.join(FORMATS)}"
    if do and to != "dbn" and (to, len(do)) != ("bif", 1):
        return "--do goes with --to dbn, or once with --to bif"
    if trees and to != "dbn":
        return "--trees goes with --to dbn"
    return "--goal goes with --to ppddl-problem" if goal and to != "ppddl-problem" else ""


def exported_text(
    program: Program, origin: Span, to: str, do: tuple[str, ...], trees: bool, goal: str | None
) -> str:
    if message := export_usage_error(to, do, trees, goal):
        raise RuleError(Diagnostic("usage", message))
    if to == "dbn":
        from ruledsl.convert.dbn import Dbn

        return "".join(Dbn(program, do, trees, origin).text())
    if to == "bif":
        return _bif(program, origin, do)
    from ruledsl.convert.ppddl.exporter.writer import PpddlExport
    from ruledsl.program.queries import query

    export = PpddlExport(program, _title(origin), origin)
    if to == "ppddl":
        return export.domain()
    return export.problem(None if goal is None else query(program, goal, "--goal"))


def export_warnings(program: Program, to: str) -> tuple[Diagnostic, ...]:
    """What the exported text leaves out."""
    if to != "ppddl":
        return ()
    from ruledsl.convert.ppddl.exporter.writer import omissions

    return tuple(omissions(program))


def _check_calculations(program: Program) -> None:
    """A network has no inputs for arithmetic, so the facts must settle every expression."""
    known = {one.atom.name for fact in program.facts for one in fact.literals}
    known.update(program.defined, (table.name for table in program.tables))
    bodies = (body for body in program.calculating if isinstance(body, BeliefRule | Definition))
    for one in (one for body in bodies for one in readings_of(body) if one.atom.name not in known):
        hint = f"BIF has no arithmetic; give {one.atom} a value, and it is worked out for that"
        raise fault("unsupported", "this expression cannot be exported to BIF", one.span, hint)


def _bif(program: Program, origin: Span, actions: tuple[str, ...]) -> str:
    from ruledsl.belief.bayes.export import complete_network
    from ruledsl.convert.bif.exporter import bif_text

    notes = []
    if actions:
        from ruledsl.convert.dbn import TwoSliceModel, TwoSliceNetwork

        network = TwoSliceNetwork(TwoSliceModel(program, actions[0])).network()
        notes = ["X_0 is now and X_t is next. The first slice is uniform: give it as evidence."]
        if not network.variables:
            hint = "give facts that let one of its rules apply"
            raise fault("export", f"{actions[0]} changes nothing", origin, hint)
    elif program.belief_rules:
        _check_calculations(program)
        network = complete_network(program)
    else:
        hint = "for action rules, name an action with --do"
        raise fault("export", "there is no belief rule to export", origin, hint)
    return bif_text(network, _title(origin), program.limits, origin, notes)


def _title(origin: Span) -> str:
    return PurePath(origin.path).stem.strip("<>-") or "rules"


@collector_paused()
def imported_text(
    *paths: str | PathLike[str], limits: Limits, problem: str | None = None
) -> tuple[str, tuple[Diagnostic, ...]]:
    """The `.rules` file as `fmt` would have it, and the warnings."""
    lines, warnings = _convert([_read(os.fspath(path)) for path in paths], limits, problem)
    return show_file(lines, LINE_LENGTH), warnings


def _convert(files: list[Block], limits: Limits, problem: str | None) -> Imported:
    if all(map(_is_pddl, files)):
        from ruledsl.convert.ppddl.importer.translate import import_ppddl

        return import_ppddl(files, limits, problem)
    if problem is not None:
        raise fault("import", "--problem goes with PDDL files", Span.at(files[0].path))
    if len(files) > 1:
        hint = "give one BIF network or ProbLog program, or a PDDL domain with its problems"
        raise fault("import", "these files make no one model", Span.at(files[1].path), hint)
    if _is_problog(files[0]):
        from ruledsl.convert.problog.importer import LITERAL_CHECKS, import_problog

        return Imported(
            _suppressing(LITERAL_CHECKS, import_problog(files[0], limits).lines, limits)
        )
    from ruledsl.convert.bif.importer import import_bif

    return import_bif(files[0], limits)


def _suppressing(
    checks: Collection[str], lines: list[Statement | str], limits: Limits
) -> list[Statement | str]:
    """The lines, with an `ignore` comment on each statement that one of the checks reports."""
    from ruledsl.files.rules import Disk
    from ruledsl.lint.runner import run

    statements = parse(show_file(lines), limits=limits).statements
    codes: dict[int, dict[str, None]] = {one.span.line: {} for one in statements}
    for problem in run(check(statements, Disk(), limits)[0], "<text>", lambda path: "", checks):
        codes[problem.diagnostic.span.line][problem.diagnostic.code] = None
    comments = (f"ruledsl: ignore[{', '.join(names)}]" * bool(names) for names in codes.values())
    return [one if isinstance(one, str) else evolve(one, comment=next(comments)) for one in lines]


def _read(path: str) -> Block:
    with opened(path) as file:
        lines = [line.rstrip("\r\n") for line in decoded(file, "utf-8-sig")]
    for number, line in enumerate(lines, 1):
        if not is_text(line):
            raise not_utf8(path, number)
    return Block(path, 1, "\n".join(lines))


def _is_pddl(file: Block) -> bool:
    named = file.path.lower().removesuffix(".gz").endswith("pddl")
    return named or (file.text.lstrip().startswith(("(", ";")) and not _is_problog(file))


def _is_problog(file: Block) -> bool:
    name = file.path.lower().removesuffix(".gz")
    unnamed = not name.endswith((".bif", "pddl"))
    return name.endswith((".pl", ".plp", ".problog")) or (unnamed and "::" in file.text)
