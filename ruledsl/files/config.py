"""Settings for `lint` and `fmt`, from `ruledsl.toml` or `[tool.ruledsl]` in `pyproject.toml`."""

import os
import re
from collections.abc import Collection
from fnmatch import fnmatch
from typing import Any, NamedTuple

from ruledsl.diagnostics import Diagnostic, RuleError, Span, did_you_mean
from ruledsl.files.rules import read_text

FILES = ("ruledsl.toml", "pyproject.toml")
_NAMES = "a list of names in quotes"
_KINDS = {
    "select": _NAMES,
    "ignore": _NAMES,
    "exclude": _NAMES,
    "hints": "true or false",
    "line-length": "a number from 20 up",
}


class Config(NamedTuple):
    select: tuple[str, ...] = ()
    """The checks to run; all of them if it is empty."""
    ignore: tuple[str, ...] = ()
    hints: bool = False
    exclude: tuple[str, ...] = ()
    """Patterns of the paths to skip when searching for files, relative to `folder`."""
    line_length: int = 100
    folder: str = ""

    def excludes(self, path: str) -> bool:
        if not self.exclude:
            return False
        parts = os.path.relpath(path, self.folder).split(os.sep)
        forms = [*parts, *("/".join(parts[: n + 1]) for n in range(len(parts)))]
        patterns = (pattern.removeprefix("./").rstrip("/") for pattern in self.exclude)
        return any(fnmatch(form, pattern) for pattern in patterns for form in forms)


def config_for(path: str, checks: Collection[str]) -> Config:
    """The nearest configuration in the file's folder or above. It may name only these `checks`."""
    folder, below = os.path.dirname(os.path.abspath(path)), ""
    while folder != below:
        for name in FILES:
            file = os.path.join(folder, name)
            if os.path.isfile(file) and (table := _table(file)) is not None:
                return _config(table, file, checks)
        folder, below = os.path.dirname(folder), folder
    return Config()


def _table(file: str) -> Any:
    text = read_text(file)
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


def _config(table: Any, file: str, checks: Collection[str]) -> Config:
    def fault(word: str, message: str, hint: str = "") -> RuleError:
        before = read_text(file).partition("tool.ruledsl")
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
            if name not in checks:
                hint = did_you_mean(name, checks, "`ruledsl lint --list` shows the checks")
                raise fault(name, f"there is no check {name}", hint)
    settings: dict[str, Any] = {
        key.replace("-", "_"): tuple(value) if isinstance(value, list) else value
        for key, value in table.items()
    }
    return Config(**settings, folder=os.path.dirname(file))


def _is_valid(key: str, value: object) -> bool:
    if key == "hints":
        return isinstance(value, bool)
    if key == "line-length":
        return isinstance(value, int) and value >= 20
    return isinstance(value, list) and all(isinstance(name, str) for name in value)
