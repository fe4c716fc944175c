"""The callback through which a long job reports its progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the name of the current stage, the units done and the units in all."""


def quiet(what: str, done: int, total: int) -> None:
    """Shows no progress."""
