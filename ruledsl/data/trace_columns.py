"""The roles of a log's columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple


class TraceColumns(NamedTuple):
    """Names of a table's columns. `ignore` also applies to the variables of a JSON Lines log."""

    action: str | None = None
    episode: str | None = None
    time: str | None = None
    reward: str | None = None
    done: str | None = None
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    """Columns of the state that may look like a clock or an identifier."""

    @property
    def roles(self) -> Mapping[str, str]:
        """The column that each given option names. Any of them makes a table a trace."""
        options = ("action", "episode", "time", "reward", "done")
        return {option: name for option in options if (name := getattr(self, option)) is not None}


NO_COLUMNS = TraceColumns()
