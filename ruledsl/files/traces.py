"""Reading traces from JSON Lines (plain or gzip), Python dicts, or a table."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from ruledsl.data.cleaning import clean_table, clean_trace
from ruledsl.data.options import DEFAULT_READING, ReadOptions
from ruledsl.data.trace import Trace
from ruledsl.data.trace_builder import EXAMPLE, TraceBuilder
from ruledsl.data.trace_columns import NO_COLUMNS, TraceColumns
from ruledsl.diagnostics import Block, Diagnostic, RuleError, Span, did_you_mean, nearest
from ruledsl.files.config import configured
from ruledsl.files.opening import JSON_START, decoded, fault, is_text, opened, undecodable

STEPS = "<steps>"
"""The path of a trace that no file holds."""

_JSON_NAME = re.compile(r"\.(?:jsonl?|ndjson)(?:\.gz)?$", re.IGNORECASE)
_STATES = list, tuple, set, dict
_LIKE_THIS = f"each line is one step, like {EXAMPLE}"


def is_trace(source: Any, columns: TraceColumns = NO_COLUMNS) -> bool:
    """Whether a source of data is a log of steps. A table is one if a column has a role."""
    if columns.roles or isinstance(source, Trace | Iterator):
        return True
    if isinstance(source, Iterable) and not isinstance(source, str | os.PathLike):
        first = next(iter(source), None)
        listed = isinstance(first, Mapping) and isinstance(first.get("state"), _STATES)
        return listed or (
            isinstance(first, Mapping) and {"state", "action", "next"} <= first.keys()
        )
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(source):
        return isinstance(source, str | os.PathLike) and bool(_JSON_NAME.search(os.fspath(source)))
    with opened(os.fspath(source)) as file:
        return bool(JSON_START.match(file.read(4096)) or _JSON_NAME.search(os.fspath(source)))


def read_trace(
    source: Any,
    columns: TraceColumns = NO_COLUMNS,
    *,
    yes_no: Mapping[str, bool] = MappingProxyType({}),
    keep_unknown: Collection[str] = (),
    need_next: bool = True,
    reading: ReadOptions = DEFAULT_READING,
) -> Trace:
    """`yes_no` says, for a table's columns that rules name, whether they are yes/no.

    In the columns of `keep_unknown`, an empty cell is the value `?`.

    Without `need_next`, steps whose next state was not logged count too. With it, only a table's
    steps that are marked done do.
    """
    if isinstance(source, Trace):
        return source
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else STEPS
    if is_trace(source) or (isinstance(source, list | tuple) and not columns.roles):
        steps = (
            enumerate(source, 1)
            if path == STEPS
            else _json_lines(path, configured(reading, path).codec)
        )
        trace = _from_steps(steps, path, columns.ignore, need_next)
    else:
        trace = _from_table(source, columns, yes_no, keep_unknown, need_next, reading)
    if not len(trace):
        hint = "a step takes two successive rows of one episode" if columns.roles else _LIKE_THIS
        raise fault("trace", "the log has no steps", trace.path, hint=hint)
    return clean_trace(trace)


def _from_table(
    source: Any,
    columns: TraceColumns,
    yes_no: Mapping[str, bool],
    keep_unknown: Collection[str],
    need_next: bool,
    reading: ReadOptions,
) -> Trace:
    from ruledsl.data.table_trace import table_trace
    from ruledsl.files.tables import read_sheet

    sheet = read_sheet(source, reading)
    if not columns.roles:
        hint = "name its columns with --action COLUMN, --episode COLUMN or --time COLUMN"
        raise fault("trace", "this is a table, not a log of steps", sheet.path, hint=hint)
    lines = np.array(sheet.lines() if sheet.lines else range(1, len(sheet) + 1), np.int32)
    table = clean_table(sheet.table(keep_unknown, ignored=columns.ignore), columns.ignore)
    return table_trace(table, lines, columns, yes_no, need_next)


def _json_lines(path: str, encoding: str) -> Iterator[tuple[int, Any]]:
    with opened(path, encoding) as file:
        for number, line in enumerate(decoded(file, "utf-8-sig"), 1):
            if not is_text(line):
                raise undecodable(path, number, encoding)
            if not line or line.isspace():
                continue
            try:
                yield number, json.loads(line)
            except json.JSONDecodeError as error:
                text = error.doc.rstrip("\r\n")
                at = min(error.pos, len(text))
                cause = error.msg.lower().removesuffix(" at").removesuffix(" starting")
                span = Span(Block(path, number, text), at, at + 1)
                raise RuleError(
                    Diagnostic("trace", f"not JSON: {cause}", span, _LIKE_THIS)
                ) from None
            except (RecursionError, ValueError):
                message = "the JSON is nested too deeply, or has too long a number"
                raise fault("trace", message, path, number, _LIKE_THIS) from None


def _from_steps(
    steps: Iterable[tuple[int, Any]], path: str, ignored: tuple[str, ...], need_next: bool
) -> Trace:
    builder = TraceBuilder(path, ignored)
    needed = ("state", "action", "next") if need_next else ("state", "action")
    for line, step in steps:
        if not isinstance(step, Mapping):
            message = "a step must be a JSON object, on a line of its own"
            raise fault("trace", message, path, line, _LIKE_THIS)
        for key in needed:
            if step.get(key) is None:
                near = nearest(key, map(str, step))
                hint = f'rename "{near}" to "{key}"' if near else _LIKE_THIS
                raise fault("trace", f'the step has no "{key}"', path, line, hint)
        builder.add(line, step)
    trace = builder.finish()
    for name in (name for name in ignored if name not in builder.dropped):
        hint = did_you_mean(name, trace.arities, "name a variable, without its arguments")
        raise fault("trace", f"--ignore names {name}, which the log never shows", path, hint=hint)
    return trace
