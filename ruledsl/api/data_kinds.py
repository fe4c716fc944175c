"""Tells whether data is a table, a trace or facts, and reads the last two for a program.

Facts are a rule file, a knowledge base, or a table of triples or of objects.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ruledsl.api.arguments import refusal, refuse_for_table
from ruledsl.data.options import ReadOptions
from ruledsl.data.trace_columns import TraceColumns
from ruledsl.diagnostics import Span
from ruledsl.files.rules import SUFFIX, Disk, read_text
from ruledsl.limits import Limits
from ruledsl.program.build import build
from ruledsl.program.model import Program
from ruledsl.syntax import parser
from ruledsl.syntax.tree import Load

if TYPE_CHECKING:
    from ruledsl.data.trace import Trace


def is_rule_source(data: Any) -> bool:
    """Whether data is a knowledge base, or the path of one."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data).lower().endswith(SUFFIX)
    return isinstance(getattr(data, "program", None), Program)


def are_facts_for(program: Program, data: Any) -> bool:
    """Whether data is facts. A table holds facts if every conclusion has arguments."""
    if is_rule_source(data):
        return True
    relational = all(program.signatures[name].arity for name in program.concluded)
    return relational and any(rule.variables for rule in program.belief_rules)


def facts_for(program: Program, data: Any) -> tuple[Program, str]:
    """`stated_in`. For rules about single objects, a table is read as their `load ... by` reads."""
    if is_rule_source(data) or any(
        program.signatures[name].arity > 1 for name in program.concluded
    ):
        return stated_in(data, program.limits, program.reading)
    keyed = [line for line in program.statements if isinstance(line, Load) and line.key]
    if len(keyed) != 1:
        message = "these rules have arguments, so the data must say which object each row is"
        hint = 'give a .rules file with a line such as: load Account from "accounts.csv" by id'
        raise refusal(message, hint)
    return stated_in(data, program.limits, program.reading, keyed[0].name, keyed[0].key)


def stated_in(
    data: Any,
    limits: Limits | None,
    reading: ReadOptions,
    name: str | None = None,
    key: str | None = None,
) -> tuple[Program, str]:
    """The program that states the facts, and its path. A table holds triples, or has a `key`."""
    is_path = isinstance(data, str | os.PathLike)
    path = os.fspath(data) if is_path else "<facts>"
    if not is_rule_source(data):
        line = Load(name, path, key, span=Span.at(path))
        return build([line], Disk(reading, {path: data}), limits), path
    if not is_path:
        return data.program, data.path or path
    document = parser.parse(read_text(path), path, limits)
    return build(document.statements, Disk(reading), limits, document.diagnostics), path


def as_trace(program: Program, data: Any, columns: TraceColumns) -> Trace | None:
    """The data as a trace, or None if it is a table or facts."""
    from ruledsl.files.traces import is_trace

    if is_rule_source(data) or not is_trace(data, columns):
        refuse_for_table(ignore=columns.ignore)
        return None
    return trace_for(program, data, columns)


def trace_for(program: Program, data: Any, columns: TraceColumns, need_next: bool = True) -> Trace:
    from ruledsl.belief.tables.columns import keeps_unknown
    from ruledsl.files.traces import read_trace

    yes_no = {name: signature.yes_no for name, signature in program.signatures.items()}
    return read_trace(
        data,
        columns,
        yes_no=yes_no,
        keep_unknown=keeps_unknown(program),
        need_next=need_next,
        reading=program.reading,
    )
