"""Atomic file replacement: write a temporary file, then rename it over the target."""

import errno
import os
import shutil
import signal
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from typing import BinaryIO

from ruledsl.diagnostics import Diagnostic, RuleError, Span


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` if the block ends without an exception."""
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    draft = os.path.join(folder, f".{name[:50]}.{os.urandom(6).hex()}.tmp")
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe is not replaced
            with open(path, "wb") as file:
                yield file
            return
        if os.path.exists(target) and _is_read_only(target):
            raise PermissionError(errno.EACCES, "the file is read-only")
        with _removed_at_exit(draft):
            with open(draft, "xb") as file:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
    except OSError as error:
        message = f"cannot write {os.fspath(path)}: {error.strerror}"
        raise RuleError(Diagnostic("file", message, Span.at(os.fspath(path)))) from None


def _is_read_only(path: str) -> bool:
    """A rename ignores the target's permissions, and `os.access` allows the superuser anything."""
    writable = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
    return not (os.access(path, os.W_OK) and os.stat(path).st_mode & writable)


@contextmanager
def _removed_at_exit(path: str) -> Iterator[None]:
    """Removes the file when the block ends, or when a signal ends the process within it."""

    def remove() -> None:
        with suppress(OSError):
            os.unlink(path)

    def terminate(number: int, frame: object) -> None:
        remove()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    fatal = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP")]
    in_main = threading.current_thread() is threading.main_thread()
    unhandled = [s for s in fatal if in_main and signal.getsignal(s) == signal.SIG_DFL]
    for number in unhandled:
        signal.signal(number, terminate)
    try:
        yield
    finally:
        remove()
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)


def write_text(path: str | PathLike[str], text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())
