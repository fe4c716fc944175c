"""A table as a trace: a row is a state and its action, and the following row is the next state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
from attrs import evolve

from ruledsl.data.cells import as_yes_no, truth
from ruledsl.data.table import UNKNOWN, Column, Table
from ruledsl.data.trace import NO_FRAME, Trace
from ruledsl.syntax.constants import Constant, spell
from ruledsl.syntax.diagnostics import Diagnostic, RuleError, Span, did_you_mean
from ruledsl.syntax.parser import parse_atom
from ruledsl.syntax.tree import Atom, Literal

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ruledsl.data.trace import Indices


def table_trace(
    table: Table,
    lines: Indices,
    action: str,
    episode: str | None,
    yes_no: Mapping[str, bool],
    need_next: bool,
) -> Trace:
    """`lines` has each row's line, and `yes_no` the names known to be yes/no or not."""
    acted = _column(table, action, "--action")
    if episode == action:
        hint = "--episode names the column whose value changes where an episode ends"
        raise _fault(f"{action} cannot hold both actions and episodes", table, 1, hint)
    episodes = _episodes(table, episode)
    last = np.append(np.diff(episodes) != 0, True)[: len(table)]
    idle = acted.codes == UNKNOWN
    if (idle & ~last).any():
        hint = "name an action such as `wait`, or mark where episodes end with --episode COLUMN"
        raise _fault(f"the row has no {action}", table, lines[np.argmax(idle & ~last)], hint)

    columns = [column for column in table.columns if column.name not in (action, episode)]
    literals, matrix, unsure = _states(table, columns, lines, yes_no)
    starts, members, frames = _frames(matrix)
    actions, taken = _actions(acted, table, lines)
    after = np.where(last, NO_FRAME, np.roll(frames, -1)).astype(np.int32)
    trace = Trace(
        *(literals, starts, members, actions, ((),)),
        *(frames, taken, after, np.zeros_like(frames), episodes, lines),
        path=table.path,
    )
    if unsure.any():
        fate = "the steps into and out of them are left out" if need_next else "read as false"
        message = f"rows with an unknown yes/no cell ({unsure.sum():,}): {fate}"
        span, hint = trace.span(int(np.argmax(unsure))), "fill the cells in"
        trace = evolve(
            trace, warnings=(Diagnostic("unknown-cell", message, span, hint, "warning"),)
        )
    dropped = last | unsure | np.roll(unsure, -1) if need_next else idle
    return trace.select(np.flatnonzero(~dropped))


def _column(table: Table, name: str, option: str) -> Column:
    columns = {column.name: column for column in table.columns}
    if name not in columns:
        hint = did_you_mean(name, columns, f"the columns are {', '.join(columns)}")
        raise _fault(f"{option} names {name}, which is not a column", table, 1, hint)
    return columns[name]


def _episodes(table: Table, episode: str | None) -> Indices:
    """A row with no episode goes on with the one above."""
    breaks = np.zeros(len(table), np.int32)
    if episode is not None:
        codes = _column(table, episode, "--episode").codes
        marked = np.flatnonzero(codes != UNKNOWN)
        breaks[marked] = np.diff(codes[marked].astype(np.int64), prepend=UNKNOWN) != 0
    breaks[:1] = 0
    return np.cumsum(breaks, dtype=np.int32)


def _states(
    table: Table, columns: Sequence[Column], lines: Indices, yes_no: Mapping[str, bool]
) -> tuple[tuple[Literal, ...], Indices, NDArray[np.bool_]]:
    """The literals, the one that each cell states (if any), and the rows with a yes/no unknown."""
    literals: list[Literal] = []
    matrix = np.full((len(table), len(columns) + 1), UNKNOWN, np.int32)
    unsure = np.zeros(len(table), bool)
    for index, column in enumerate(columns):
        atom, codes = Atom(column.name), column.codes.astype(np.int32)
        truths = as_yes_no(column) if yes_no.get(column.name, True) else None
        if truths is not None:
            matrix[truths.codes == 0, index] = len(literals)
            literals += [Literal(atom)] if (truths.codes == 0).any() else []
            # Where no cell says no, an empty one does.
            unsure |= (codes == UNKNOWN) & (truths.codes == 1).any()
        elif yes_no.get(column.name):
            odd = np.isin(codes, [i for i, value in enumerate(column.values) if not truth(value)])
            message = f"{column.name} is a yes/no variable, but this cell is neither"
            raise _fault(message, table, lines[np.argmax(odd)], "write true/false, yes/no or 1/0")
        else:
            matrix[:, index] = np.where(codes == UNKNOWN, UNKNOWN, codes + len(literals))
            literals += [Literal(atom, "=", value) for value in column.values]
    return tuple(literals), matrix, unsure


def _frames(matrix: Indices) -> tuple[Indices, Indices, Indices]:
    whole_rows = matrix.view(f"V{matrix.shape[1] * matrix.itemsize}").ravel()
    _, first, frames = np.unique(whole_rows, return_index=True, return_inverse=True)
    stated = matrix[first] != UNKNOWN
    starts = np.append(0, np.cumsum(stated.sum(axis=1)))
    return starts, matrix[first][stated], frames.astype(np.int32)


def _actions(column: Column, table: Table, lines: Indices) -> tuple[tuple[Atom, ...], Indices]:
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
