"""Finding and reading rule files, and the files that their `include` and `load` lines name."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from os import PathLike
from typing import Any

from attrs import evolve

from ruledsl.data.options import DEFAULT_READING, ReadOptions
from ruledsl.data.table import Table
from ruledsl.diagnostics import Diagnostic, RuleError, Span, did_you_mean
from ruledsl.limits import Limits
from ruledsl.syntax.parser import Document, parse_interned
from ruledsl.syntax.tree import Include, Load

SUFFIX = ".rules"
STANDARD_INPUT = "-"


def read_text(path: str | PathLike[str]) -> str:
    """A UTF-8 text file, or standard input for "-", with plain line ends and no byte-order mark."""
    path = os.fspath(path)
    piped = path == STANDARD_INPUT
    try:
        if piped:
            data = sys.stdin.buffer.read()
        else:
            with open(path, "rb") as file:
                data = file.read()
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise unreadable(path, error, Span.at(path)) from None
    except UnicodeDecodeError as error:
        span = Span.at(path, data.count(b"\n", 0, error.start) + 1)
        raise RuleError(
            Diagnostic("encoding", "this is not UTF-8 text", span, "save it as UTF-8")
        ) from None


def with_line_ends_of(path: str, text: str) -> str:
    """An edited text with the line ends of the file that it came from."""
    if os.path.isfile(path):
        with open(path, "rb") as file:
            if file.readline().endswith(b"\r\n"):
                return text.replace("\n", "\r\n")
    return text


def seen_from(folder: str, line: Include | Load) -> Include | Load:
    """The line with its path rewritten, so that it names the same file from `folder`."""
    home, folder = os.path.realpath(os.path.dirname(line.span.path)), os.path.realpath(folder)
    if home == folder or os.path.isabs(line.path):
        return line
    return evolve(line, path=os.path.relpath(os.path.join(home, line.path), folder))


def unreadable(path: str, error: OSError, span: Span, hint: str = "") -> RuleError:
    folder, name = os.path.split(path)
    if isinstance(error, FileNotFoundError) and os.path.isdir(folder or "."):
        with suppress(OSError):
            hint = did_you_mean(name, os.listdir(folder or "."), hint)
    return RuleError(Diagnostic("file", f"cannot read {path}: {error.strerror}", span, hint))


class Disk:
    """The readers that a program needs for its `include` and `load` lines.

    `stand_ins` has tables to read in place of files, by the path that a `load` line gives, and
    the texts of rule files, by their real path.
    """

    def __init__(
        self, reading: ReadOptions = DEFAULT_READING, stand_ins: Mapping[str, Any] | None = None
    ) -> None:
        self.reading, self.stand_ins = reading, {} if stand_ins is None else stand_ins

    def identity(self, path: str) -> str:
        return os.path.realpath(path)

    def rules(self, include: Include) -> tuple[str, str]:
        path = _path_of(include)
        text = (
            self.stand_ins.get(self.identity(path)) if self.stand_ins and "\0" not in path else None
        )
        if text is None:
            _named_by(include)
        # Diagnostics quote what they read, so a rule file must not be able to name just any file.
        if not self.identity(path).lower().endswith(SUFFIX):
            message = f"only {SUFFIX} files can be included"
            hint = 'a table is read with: load Name from "table.csv"'
            raise RuleError(Diagnostic("file", message, include.span, hint))
        return path, read_text(path) if text is None else text

    def parse(self, text: str, path: str, limits: Limits) -> Document:
        return parse_interned(text, path, limits)

    def table(self, load: Load) -> Table:
        from ruledsl.files.fact_tables import read_facts, read_triples

        if (source := self.stand_ins.get(load.path)) is None:
            _check_loadable(source := _named_by(load), load)
        options = self._options(load)
        try:
            if load.name is None:
                return read_triples(source, options)
            return read_facts(source, options, load.key, [heading for heading, _ in load.columns])
        except RuleError as error:
            raise RuleError(*(_in_load(fault, load) for fault in error.diagnostics)) from None

    def locate(self, load: Load, table: Table, row: int) -> Span:
        from ruledsl.files.tables import locate

        return locate(table, row, self._options(load))

    def _options(self, load: Load) -> ReadOptions:
        return ReadOptions(sheet=load.sheet).over(self.reading)


class RecordingDisk(Disk):
    """Records the path of each file that it reads."""

    def __init__(
        self, reading: ReadOptions = DEFAULT_READING, stand_ins: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(reading, stand_ins)
        self.paths: list[str] = []

    def rules(self, include: Include) -> tuple[str, str]:
        self.paths.append(_path_of(include))
        return super().rules(include)

    def table(self, load: Load) -> Table:
        if load.path not in self.stand_ins:
            self.paths.append(_named_by(load))
        return super().table(load)


def _in_load(fault: Diagnostic, load: Load) -> Diagnostic:
    """A table's fault, with the `load` line if the choice of sheet bears on it."""
    if fault.code == "other-sheets":
        fault = evolve(fault, hint=f'name its sheet in the load line: "{load.path}#SHEET"')
    elif load.sheet is None:
        return fault
    return evolve(fault, related=(*fault.related, (load.span, "loaded here")))


def _check_loadable(path: str, load: Load) -> None:
    """Answers quote what was loaded, so a rule file must not be able to name just any file.

    Links are followed. The folders that hold the rule file itself may be hidden.
    """
    from pathlib import PurePath  # most programs load no table

    from ruledsl.files.opening import TABLE_NAME

    home = PurePath(os.path.realpath(os.path.dirname(load.span.path)))
    file = PurePath(os.path.realpath(path))
    below = [step for step in (file, *file.parents) if not home.is_relative_to(step)]
    if any(step.name.startswith(".") for step in below):
        message, hint = "hidden files and folders cannot be loaded", "move or copy the table"
    elif not TABLE_NAME.search(file.name):
        message = "only tables can be loaded"
        hint = "a table's name ends in .csv or .tsv (either also with .gz), .parquet or .xlsx"
    else:
        return
    raise RuleError(Diagnostic("file", message, load.span, hint))


def _path_of(statement: Include | Load) -> str:
    file = statement.file if isinstance(statement, Load) else statement.path
    return os.path.join(os.path.dirname(statement.span.path), file)


def _named_by(statement: Include | Load) -> str:
    """The path of a file that exists."""
    path = _path_of(statement)
    if not os.path.isfile(path):  # a device or a pipe might never end
        error = FileNotFoundError(0, "there is no such file")
        hint = "the path is relative to the file that names it"
        raise unreadable(path.replace("\0", "\\0"), error, statement.span, hint)
    return path


def rule_files(paths: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Each path, with folders expanded to their rule files, and whether it was named directly."""
    for path in paths:
        if path == STANDARD_INPUT or not os.path.isdir(path):
            yield path, True
            continue
        for folder, inner, names in os.walk(path):
            inner[:] = sorted(name for name in inner if not name.startswith("."))
            files = (os.path.normpath(os.path.join(folder, name)) for name in sorted(names))
            yield from ((f, False) for f in files if f.endswith(SUFFIX) and is_rule_file(f))


def is_rule_file(path: str) -> bool:
    """Whether it is a rule file even after following links. Diagnostics quote what is read."""
    return os.path.isfile(path) and os.path.realpath(path).lower().endswith(SUFFIX)
