"""A status line on the terminal, which shows that a long job is running and how far it is."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from threading import Event, RLock, Thread
from time import monotonic
from typing import Any, TextIO, TypeVar, cast

from ruledsl.diagnostics import printable
from ruledsl.learning.progress import Progress

QUIET_SECONDS = 1.5  # a job that ends or prints sooner shows no progress
LOG_SECONDS = 10  # between two lines, where standard error is no terminal
_REDRAW_SECONDS = 0.2
_BAR = 20
_COUNT_EVERY = 64

T = TypeVar("T")


@contextmanager
def progress(title: str = "Working") -> Iterator[Progress]:
    """Shows progress on standard error while the block runs, and yields the callback for stages.

    A terminal shows the time taken even if no stage is reported. Blocks may nest, and may print.
    """
    if isinstance(sys.stderr, _SharedStream):
        line = sys.stderr.line
        stage = line.stage
        try:
            yield line.report
        finally:
            line.stage = stage
    elif sys.stderr.isatty():
        line = _StatusLine(sys.stderr, title)
        err = cast(TextIO, _SharedStream(sys.stderr, line))
        # A pipe may end in a pager, which shares the terminal too.
        to_file = sys.stdout.seekable() and not sys.stdout.isatty()
        out = sys.stdout if to_file else cast(TextIO, _SharedStream(sys.stdout, line))
        with line.running(), redirect_stdout(out), redirect_stderr(err):
            yield line.report
    else:
        yield _logger()


def counted(items: Iterable[T], what: str, total: int = 0) -> Iterator[T]:
    """The items, with their count so far on the status line."""
    with progress() as report:
        for done, item in enumerate(items):
            if not done % _COUNT_EVERY:
                report(what, done, total)
            yield item


def _logger() -> Progress:
    due = monotonic() + LOG_SECONDS

    def report(what: str, done: int, total: int) -> None:
        nonlocal due
        if monotonic() >= due:
            sys.stderr.write(f"{printable(what)}: {done:,}{f' of {total:,}' * bool(total)}\n")
            due = monotonic() + LOG_SECONDS

    return report


class _StatusLine:
    def __init__(self, terminal: TextIO, title: str) -> None:
        self.stage = title, 0, 0
        self._terminal = terminal
        self._lock = RLock()
        self._start = monotonic()
        self._due = self._start + QUIET_SECONDS
        self._drawn = 0

    def report(self, what: str, done: int, total: int) -> None:
        self.stage = what, done, total

    @contextmanager
    def running(self) -> Iterator[None]:
        over = Event()

        def redraw() -> None:
            while not over.wait(_REDRAW_SECONDS):
                with self._lock:
                    if monotonic() >= self._due:
                        self._draw(self._text())

        thread = Thread(target=redraw, daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            self._draw("")

    def write_above(self, stream: Any, data: str | bytes) -> int:
        """Erases the line and writes. The line returns after a pause, but never over a prompt."""
        with self._lock:
            self._draw("")
            written: int = stream.write(data)
            if data:
                stream.flush()
                ended = data[-1:] in ("\n", b"\n")
                self._due = monotonic() + QUIET_SECONDS if ended else float("inf")
            return written

    def _text(self) -> str:
        what, done, total = self.stage
        text = f"{printable(what)}  {monotonic() - self._start:.0f} s"
        if total:
            text += f"  [{'#' * (_BAR * min(done, total) // total):{_BAR}}] {done:,} of {total:,}"
        elif done:
            text += f"  {done:,}"
        return text[: (os.get_terminal_size(self._terminal.fileno()).columns or 80) - 1]

    def _draw(self, text: str) -> None:
        if text or self._drawn:
            self._terminal.write(f"\r{text:{self._drawn}}\r")
            self._terminal.flush()
            self._drawn = len(text)


class _SharedStream:
    """A standard stream that erases the status line before each write."""

    def __init__(self, stream: Any, line: _StatusLine) -> None:
        self._stream, self.line = stream, line

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @property
    def buffer(self) -> _SharedStream:
        return _SharedStream(self._stream.buffer, self.line)

    def write(self, data: str | bytes) -> int:
        return self.line.write_above(self._stream, data)

    def writelines(self, lines: Iterable[str | bytes]) -> None:
        for data in lines:
            self.write(data)
