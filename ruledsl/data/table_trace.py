"""A table as a trace: a row is a state and its action, and the following row is the next state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import distinct_rows
from ruledsl.arrays.types import Ids, Mask
from ruledsl.data.cells import as_yes_no, truth
from ruledsl.data.table import UNKNOWN, Column, Table
from ruledsl.data.trace import NO_FRAME, Trace
from ruledsl.diagnostics import Diagnostic, RuleError, Span, did_you_mean
from ruledsl.syntax.constants import Constant, spell
from ruledsl.syntax.parser import parse_atom
from ruledsl.syntax.tree import Atom, Literal


def table_trace(
    table: Table,
    lines: Ids,
    action: str,
    episode: str | None,
    yes_no: Mapping[str, bool],
    need_next: bool,
) -> Trace:
    """`lines` has each row's line number. `yes_no` says, where known, if a column is yes/no."""
    action_column = _column(table, action, "--action")
    if episode == action:
        hint = "--episode names the column whose value changes where an episode ends"
        raise _fault(f"{action} cannot hold both actions and episodes", table, 1, hint)
    episodes = _episodes(table, episode)
    last = np.append(np.diff(episodes) != 0, True)[: len(table)]
    no_action = action_column.codes == UNKNOWN
    if (no_action & ~last).any():
        hint = "name an action such as `wait`, or mark where episodes end with --episode COLUMN"
        raise _fault(f"the row has no {action}", table, lines[np.argmax(no_action & ~last)], hint)

    columns = [column for column in table.columns if column.name not in (action, episode)]
    literals, matrix, incomplete = _states(table, columns, lines, yes_no)
    starts, members, frames = _frames(matrix)
    actions, taken = _actions(action_column, table, lines)
    after = np.where(last, NO_FRAME, np.roll(frames, -1)).astype(np.int32)
    trace = Trace(
        *(literals, starts, members, actions, ((),)),
        *(frames, taken, after, np.zeros_like(frames), episodes, lines),
        path=table.path,
        warnings=table.warnings,
    )
    if incomplete.any():
        fate = "the steps into and out of them are left out" if need_next else "read as false"
        message = f"rows with an unknown yes/no cell ({incomplete.sum():,}): {fate}"
        span, hint = trace.span(int(np.argmax(incomplete))), "fill the cells in"
        trace = evolve(
            trace,
            warnings=(
                *trace.warnings,
                Diagnostic("unknown-cell", message, span, hint, "warning"),
            ),
        )
    dropped = last | incomplete | np.roll(incomplete, -1) if need_next else no_action
    return trace.select(np.flatnonzero(~dropped))


def _column(table: Table, name: str, option: str) -> Column:
    columns = {column.name: column for column in table.columns}
    if name not in columns:
        hint = did_you_mean(name, columns, f"the columns are {', '.join(columns)}")
        raise _fault(f"{option} names {name}, which is not a column", table, 1, hint)
    return columns[name]


def _episodes(table: Table, episode: str | None) -> Ids:
    """Each row's episode number. A row with an empty cell continues the episode above."""
    breaks = np.zeros(len(table), np.int32)
    if episode is not None:
        codes = _column(table, episode, "--episode").codes
        marked = np.flatnonzero(codes != UNKNOWN)
        breaks[marked] = np.diff(codes[marked].astype(np.int64), prepend=UNKNOWN) != 0
    breaks[:1] = 0
    return np.cumsum(breaks, dtype=np.int32)


def _states(
    table: Table, columns: Sequence[Column], lines: Ids, yes_no: Mapping[str, bool]
) -> tuple[tuple[Literal, ...], Ids, Mask]:
    """The literals, each cell's index among them, and the rows with an unknown yes/no cell."""
    literals: list[Literal] = []
    matrix = np.full((len(table), len(columns)), UNKNOWN, np.int32)
    incomplete = np.zeros(len(table), bool)
    for index, column in enumerate(columns):
        atom, codes = Atom(column.name), column.codes.astype(np.int32)
        truths = as_yes_no(column) if yes_no.get(column.name, True) else None
        if truths is not None:
            matrix[truths.codes == 0, index] = len(literals)
            literals += [Literal(atom)] if (truths.codes == 0).any() else []
            # In a column with no false cell, an empty cell means false.
            incomplete |= (codes == UNKNOWN) & (truths.codes == 1).any()
        elif yes_no.get(column.name):
            odd = np.isin(codes, [i for i, value in enumerate(column.values) if not truth(value)])
            message = f"{column.name} is a yes/no variable, but this cell is neither"
            raise _fault(message, table, lines[np.argmax(odd)], "write true/false, yes/no or 1/0")
        else:
            matrix[:, index] = np.where(codes == UNKNOWN, UNKNOWN, codes + len(literals))
            literals += [Literal(atom, "=", value) for value in column.values]
    return tuple(literals), matrix, incomplete


def _frames(matrix: Ids) -> tuple[Ids, Ids, Ids]:
    """The distinct rows as a ragged array (starts, members), and each row's frame."""
    first, frames = distinct_rows(matrix)
    stated = matrix[first] != UNKNOWN
    starts = np.append(0, np.cumsum(stated.sum(axis=1)))
    return starts, matrix[first][stated], frames.astype(np.int32)


def _actions(column: Column, table: Table, lines: Ids) -> tuple[tuple[Atom, ...], Ids]:
    atoms = [_action(value) for value in column.values]
    firsts: dict[str, Atom] = {}
    for code, atom in enumerate(atoms):
        if len(firsts.setdefault(atom.name, atom).args) != len(atom.args):
            message = f"{atom.name} has two numbers of arguments: {atom} and {firsts[atom.name]}"
            line = lines[np.argmax(column.codes == code)]
            raise _fault(message, table, line, "give each action one number of arguments")
    numbers = {atom: number for number, atom in enumerate(dict.fromkeys(atoms))}
    return tuple(numbers), np.array([*map(numbers.get, atoms), UNKNOWN], np.int32)[column.codes]


def _action(value: Constant) -> Atom:
    """`pick(a)` has an argument. Any other text, such as `go left`, is a name."""
    text = spell(value)
    with suppress(RuleError):
        if text.endswith(")"):
            atom = parse_atom(text, "")
            return Atom(atom.name, atom.args)
    return Atom(text)


def _fault(message: str, table: Table, line: int, hint: str) -> RuleError:
    return RuleError(Diagnostic("trace", message, Span.at(table.path, int(line)), hint))
