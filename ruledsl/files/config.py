"""Settings for `lint`, `fmt` and the table reader, from `ruledsl.toml` or `pyproject.toml`."""

import os
import re
from collections.abc import Collection
from fnmatch import fnmatch
from typing import Any, NamedTuple

from attrs import fields_dict

from ruledsl.data.options import DATE_ORDERS, DECIMALS, DEFAULT_READING, ReadOptions
from ruledsl.diagnostics import Diagnostic, RuleError, Span, did_you_mean

FILES = ("ruledsl.toml", "pyproject.toml")
_NAMES = "a list of names in quotes"
_KINDS = {
    "select": _NAMES,
    "ignore": _NAMES,
    "exclude": _NAMES,
    "hints": "true or false",
    "line-length": "a number from 20 up",
    "encoding": 'the name of a text encoding, such as "cp1252"',
    "decimal": " or ".join(f'"{mark}"' for mark in DECIMALS),
    "date-order": " or ".join(f'"{order}"' for order in DATE_ORDERS),
    "sheet": "a name in quotes",
}
_READING = ("encoding", "decimal", "date-order", "sheet")


class Config(NamedTuple):
    select: tuple[str, ...] = ()
    """The checks to run; all of them if it is empty."""
    ignore: tuple[str, ...] = ()
    hints: bool = False
    exclude: tuple[str, ...] = ()
    """Patterns of the paths to skip when searching for files, relative to `folder`."""
    line_length: int = 100
    folder: str = ""
    reading: ReadOptions = DEFAULT_READING

    def excludes(self, path: str) -> bool:
        if not self.exclude:
            return False
        parts = os.path.relpath(path, self.folder).split(os.sep)
        forms = [*parts, *("/".join(parts[: n + 1]) for n in range(len(parts)))]
        patterns = (pattern.removeprefix("./").rstrip("/") for pattern in self.exclude)
        return any(fnmatch(form, pattern) for pattern in patterns for form in forms)


def config_for(path: str, checks: Collection[str] | None) -> Config:
    """The nearest configuration in the file's folder or above. It may name only these `checks`."""
    folder, below = os.path.dirname(os.path.abspath(path)), ""
    while folder != below:
        for name in FILES:
            file = os.path.join(folder, name)
            if os.path.isfile(file) and (table := _table(file)) is not None:
                return _config(table, file, checks)
        folder, below = os.path.dirname(folder), folder
    return Config()


def configured(options: ReadOptions, source: object) -> ReadOptions:
    """The options, completed by the configuration that is nearest to a data file or folder."""
    if not isinstance(source, str | os.PathLike):
        return options
    inside = os.path.join(source, "_") if os.path.isdir(source) else os.fspath(source)
    return options.over(config_for(inside, None).reading)


def _text(file: str) -> str:
    try:
        with open(file, encoding="utf-8-sig", errors="replace") as opened:
            return opened.read()
    except OSError as error:
        message = f"cannot read {file}: {error.strerror}"
        raise RuleError(Diagnostic("file", message, Span.at(file))) from None


def _table(file: str) -> Any:
    text = _text(file)
    dedicated = os.path.basename(file) == FILES[0]
    if not dedicated and "tool.ruledsl" not in text:
        return None
    import tomllib

    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        span = Span.at(file, int(line[1]) if line else 1)
        raise RuleError(Diagnostic("config", "this is not valid TOML", span)) from None
    tools = document.get("tool")
    if isinstance(tools, dict) and "ruledsl" in tools:
        return tools["ruledsl"]
    return document if dedicated else None


def _config(table: Any, file: str, checks: Collection[str] | None) -> Config:
    def fault(word: str, message: str, hint: str = "") -> RuleError:
        before = _text(file).partition("tool.ruledsl")
        text = "".join(before)
        at = text.find(word, len(before[0]) if before[1] else 0)
        span = Span.at(file, text.count("\n", 0, max(at, 0)) + 1)
        return RuleError(Diagnostic("config", message, span, hint))

    if not isinstance(table, dict):
        raise fault("ruledsl", "tool.ruledsl must be a table")
    for key, value in table.items():
        if key not in _KINDS:
            hint = did_you_mean(key, _KINDS, f"the settings are {', '.join(_KINDS)}")
            raise fault(key, f"there is no setting {key}", hint)
        if not _is_valid(key, value):
            raise fault(key, f"{key} must be {_KINDS[key]}")
        for name in value if key in ("select", "ignore") else ():
            if checks is not None and name not in checks:
                hint = did_you_mean(name, checks, "`ruledsl lint --list` shows the checks")
                raise fault(name, f"there is no check {name}", hint)
    settings: dict[str, Any] = {
        key.replace("-", "_"): tuple(value) if isinstance(value, list) else value
        for key, value in table.items()
    }
    reading = {name: settings.pop(name) for name in fields_dict(ReadOptions) if name in settings}
    return Config(**settings, folder=os.path.dirname(file), reading=ReadOptions(**reading))


def _is_valid(key: str, value: Any) -> bool:
    if key in _READING:
        try:
            return isinstance(value, str) and bool(ReadOptions(**{key.replace("-", "_"): value}))
        except ValueError:
            return False
    if key == "hints":
        return isinstance(value, bool)
    if key == "line-length":
        return isinstance(value, int) and value >= 20
    return isinstance(value, list) and all(isinstance(name, str) for name in value)
