"""A table as a trace: a row is a state and its action, and the following row is the next state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import distinct_rows, run_starts
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.data.cells import as_yes_no, is_truth_word, truth, with_unknown
from ruledsl.data.table import UNKNOWN, Column, Table
from ruledsl.data.trace import NO_FRAME, Trace
from ruledsl.data.trace_columns import TraceColumns
from ruledsl.diagnostics import Diagnostic, RuleError, Span, did_you_mean
from ruledsl.syntax.constants import TRUE, Constant, spell
from ruledsl.syntax.parser import parse_atom
from ruledsl.syntax.tree import Atom, Literal

_ONLY_ACTION = "step"  # of a log that has no column of actions
_MIN_ROWS = 20  # in fewer, any column may look like a clock
_MIN_VALUES = 4  # of a clock or a label
_RISING_SHARE = 0.8  # of the steps must raise a column for it to be a clock
_MIN_SURPRISAL = 5  # in nats, of all the changes falling to some of the actions


def table_trace(
    table: Table, lines: Ids, columns: TraceColumns, yes_no: Mapping[str, bool], need_next: bool
) -> Trace:
    """`lines` has each row's line number. `yes_no` says, where known, if a column is yes/no."""
    _check_names(table, columns)
    order, opens = _row_order(table, lines, columns)
    table, lines = table.select(order), lines[order]
    named = {column.name: column for column in table.columns}
    roles = {option: named[name] for option, name in columns.roles.items()}
    unnamed = Column("", (_ONLY_ACTION,), np.zeros(len(table), np.int32))
    actions, taken = _actions(roles.get("action", unnamed), table, lines)
    done = _done(roles["done"], table, lines) if "done" in roles else np.zeros(len(table), bool)
    excluded = {*columns.roles.values(), *columns.ignore}
    state = [column for column in table.columns if column.name not in excluded]
    unknown = (c for c in state if c.name not in columns.keep and c.name not in yes_no)
    is_ordered = not {"episode", "time"}.isdisjoint(columns.roles)
    found = ((c.name, _restarts(c, taken, opens, is_ordered)) for c in unknown)
    clocks = {name: starts for name, starts in found if starts is not None}
    if columns.episode is None:
        opens = np.any([opens, *clocks.values(), _after_endings(done, taken)], axis=0)
    last, no_action = np.roll(opens, -1), taken == UNKNOWN
    if (no_action & ~last).any():
        hint = "name an action such as `wait`, or mark where episodes end with --episode COLUMN"
        line = lines[np.argmax(no_action & ~last)]
        raise _fault(f"the row has no {columns.action}", table, line, hint)

    state = [
        with_unknown(c) if c.name not in yes_no and _is_emptied(c, taken, opens) else c
        for c in state
        if c.name not in clocks
    ]
    literals, matrix, incomplete = _states(table, state, lines, yes_no)
    starts, members, frames = _frames(matrix)
    after = np.where(last, NO_FRAME, np.roll(frames, -1)).astype(np.int32)
    episodes = np.cumsum(opens, dtype=np.int32) - 1
    rewards = _rewards(roles.get("reward"), table, lines)
    # No step starts in a row without an action, so what it marks belongs to the step into it.
    into = np.flatnonzero(no_action & done & ~opens) - 1
    into = into[~done[into]]
    done[into] = True
    rewards[into] = np.where(
        np.isnan(rewards[into]), rewards[into + 1], rewards[into] + np.nan_to_num(rewards[into + 1])
    )
    trace = Trace(
        *(literals, starts, members, actions, ((),)),
        *(frames, taken, after, np.zeros_like(frames), episodes, lines),
        rewards=rewards,
        done=done,
        path=table.path,
    )
    notes = [_left_out(list(clocks), table.path)] if clocks else []
    if incomplete.any():
        fate = "the steps into and out of them are left out" if need_next else "read as false"
        message = f"rows with an unknown yes/no cell ({incomplete.sum():,}): {fate}"
        span, hint = trace.span(int(np.argmax(incomplete))), "fill the cells in"
        notes.append(Diagnostic("unknown-cell", message, span, hint, "warning"))
    # A step marked done counts without its next state, since its reward and ending are known.
    unknown_next = np.where(last, no_action | ~done, np.roll(incomplete, -1))
    dropped = incomplete | unknown_next if need_next else no_action
    return evolve(trace, warnings=(*table.warnings, *notes)).select(np.flatnonzero(~dropped))


def _check_names(table: Table, columns: TraceColumns) -> None:
    options: dict[str, str] = {}
    for option, name in columns.roles.items():
        _column(table, name, f"--{option}")
        if options.setdefault(name, option) != option:
            message = f"--{options[name]} and --{option} both name {name}"
            raise _fault(message, table, 1, "give each its own column")
    for option, names in (("--ignore", columns.ignore), ("--keep", columns.keep)):
        for name in names:
            _column(table, name, option)


def _column(table: Table, name: str, option: str) -> Column:
    columns = {column.name: column for column in table.columns}
    if name not in columns:
        hint = did_you_mean(name, columns, f"the columns are {', '.join(columns)}")
        raise _fault(f"{option} names {name}, which is not a column", table, 1, hint)
    return columns[name]


def _row_order(table: Table, lines: Ids, columns: TraceColumns) -> tuple[Ids, Mask]:
    """The rows by episode and then by time, and which of those open an episode."""
    episodes = times = np.zeros(len(table), np.int64)
    if columns.episode is not None:
        codes = _column(table, columns.episode, "--episode").codes
        # A row with an empty cell continues the episode above.
        above = np.maximum.accumulate(np.where(codes == UNKNOWN, 0, np.arange(len(table))))
        _, first, labels = np.unique(codes[above], return_index=True, return_inverse=True)
        episodes = first[labels]
    if columns.time is not None:
        times = _times(_column(table, columns.time, "--time"), table, lines)
    order = np.lexsort((times, episodes))
    return order, run_starts(episodes[order])


def _times(column: Column, table: Table, lines: Ids) -> Ids:
    """Each row's rank in time. A column's values are sorted."""
    dated = column.dates
    ordered = [dated or not isinstance(value, str) for value in column.values]
    unordered = ~np.array([*ordered, False])[column.codes]
    if unordered.any():
        message = f"this row's {column.name} is neither a number nor a date"
        hint = "--time needs one of those in every row, such as 17 or 2025-06-01 08:30"
        raise _fault(message, table, lines[np.argmax(unordered)], hint)
    return column.codes


def _after_endings(done: Mask, taken: Ids) -> Mask:
    """The rows that follow a step marked done, or follow the row with that step's last state."""
    ended = np.roll(done, 1)
    return np.asarray((ended & (taken != UNKNOWN)) | np.roll(ended & (taken == UNKNOWN), 1))


def _restarts(column: Column, taken: Ids, opens: Mask, is_ordered: bool) -> Mask | None:
    """If the column only counts or labels the rows, the rows where it marks a new episode.

    Where episodes or times are named, a count that restarts is part of the state, like an age.
    """
    codes, inside = column.codes.astype(np.int64), ~opens
    moves = np.diff(codes, prepend=0)
    changed = inside & (moves != 0)
    if len(codes) < _MIN_ROWS or len(column.values) < _MIN_VALUES or not changed.any():
        return None
    if column.dates:
        return np.zeros_like(opens)
    if _follows_actions(changed, taken, inside):
        return None
    numeric = not any(isinstance(value, str) for value in column.values)
    restarts = inside & (moves < 0)
    counts_up = (moves[inside] > 0).mean() >= _RISING_SHARE and not codes[restarts].any()
    if numeric and counts_up:
        return None if is_ordered and restarts.any() else np.asarray(restarts)
    if np.count_nonzero(moves[1:]) < len(column.values):  # it never returns to a value
        return np.asarray(changed & (changed[inside].mean() < 1 - _RISING_SHARE))
    return None


def _is_emptied(column: Column, taken: Ids, opens: Mask) -> bool:
    """Whether actions empty its cells, so that an empty cell is a value and no gap in the log."""
    empty = column.codes == UNKNOWN
    was_filled = ~np.roll(empty, 1) & ~opens
    if not (empty & was_filled).any() or all(map(is_truth_word, column.values)):
        return False
    return _follows_actions(empty, taken, was_filled)


def _follows_actions(changed: Mask, taken: Ids, rows: Mask) -> bool:
    """Whether, in these rows, only some actions come before the changes, and not by chance."""
    actions, changed = np.roll(taken, 1)[rows] + 1, changed[rows]
    steps, changes = np.bincount(actions), np.bincount(actions, changed)
    causes, taken_at_all = changes > 0, np.count_nonzero(steps)
    surprisal = changes.sum() * np.log(steps.sum() / steps[causes].sum())
    return bool(surprisal >= _MIN_SURPRISAL + taken_at_all / 2)


def _left_out(names: Sequence[str], path: str) -> Diagnostic:
    message = f"left out {', '.join(names)}: the values only count or label the rows"
    hint = "name such a column with --time, --episode or --ignore; to use it, with --keep"
    return Diagnostic("identifier-column", message, Span.at(path), hint, "warning")


def _rewards(column: Column | None, table: Table, lines: Ids) -> Floats:
    if column is None:
        return np.full(len(table), np.nan)
    texts = np.array([*(isinstance(value, str) for value in column.values), False])[column.codes]
    if texts.any():
        message = f"this row's {column.name} is not a number"
        raise _fault(message, table, lines[np.argmax(texts)], "write a number, or nothing")
    return np.array([*column.values, np.nan], np.float64).take(column.codes)


def _done(column: Column, table: Table, lines: Ids) -> Mask:
    _check_yes_no(column, table, lines)
    return np.array([*(truth(value) == TRUE for value in column.values), False]).take(column.codes)


def _check_yes_no(column: Column, table: Table, lines: Ids) -> None:
    odd = np.isin(column.codes, [i for i, value in enumerate(column.values) if not truth(value)])
    if odd.any():
        message = f"{column.name} is a yes/no variable, but this cell is neither"
        raise _fault(message, table, lines[np.argmax(odd)], "write true/false, yes/no, y/n or 1/0")


def _states(
    table: Table, columns: Sequence[Column], lines: Ids, yes_no: Mapping[str, bool]
) -> tuple[tuple[Literal, ...], Ids, Mask]:
    """The literals, each cell's index among them, and the rows with an unknown yes/no cell."""
    literals: list[Literal] = []
    matrix = np.full((len(table), len(columns)), UNKNOWN, np.int32)
    incomplete = np.zeros(len(table), bool)
    for index, column in enumerate(columns):
        atom, codes = Atom(column.name), column.codes.astype(np.int32)
        two_valued = yes_no.get(column.name, all(map(is_truth_word, column.values)))
        truths = as_yes_no(column) if two_valued else None
        if truths is not None:
            matrix[truths.codes == 0, index] = len(literals)
            literals += [Literal(atom)] if (truths.codes == 0).any() else []
            # In a column with no false cell, an empty cell means false.
            incomplete |= (codes == UNKNOWN) & (truths.codes == 1).any()
        else:
            if yes_no.get(column.name):
                _check_yes_no(column, table, lines)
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
