"""Writing results, warnings and progress to the standard streams or to a file."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO, cast

import click

from ruledsl.diagnostics import Diagnostic, draw, printable
from ruledsl.display.result import Result
from ruledsl.display.text import paint
from ruledsl.learning.progress import Progress

QUIET_SECONDS = 1.5  # a job that ends sooner shows no progress


def styled(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def show(result: Result, as_json: bool = False) -> None:
    """A result on standard output, after its warnings on standard error."""
    warn(getattr(result, "warnings", ()))
    if as_json:
        sys.stdout.write(json.dumps(cast(Any, result).to_json(), ensure_ascii=False) + "\n")
    else:
        sys.stdout.writelines(result.text(styled(sys.stdout)))


def warn(diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        text = draw(diagnostic, paint) if styled(sys.stderr) else draw(diagnostic)
        sys.stderr.write(text + "\n")


def write(
    content: str | bytes | Iterable[str | bytes], output: str | None, inputs: Iterable[object] = ()
) -> None:
    """Text, bytes or a stream of either, to the file `output` or else to standard output."""
    chunks = [content] if isinstance(content, str | bytes) else content
    data = (chunk.encode() if isinstance(chunk, str) else chunk for chunk in chunks)
    if output in (None, "-"):
        sys.stdout.flush()
        for chunk in data:
            sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
        return
    from ruledsl.files.atomic import replacing

    assert output is not None
    spare_inputs(output, inputs)
    with replacing(output) as file:
        if output.lower().endswith(".gz"):
            import gzip

            # With no name or time inside, the same content gives the same bytes.
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                packed.writelines(data)
        else:
            file.writelines(data)


def spare_inputs(output: str | None, inputs: Iterable[object]) -> None:
    """Refuses an output that is one of the inputs. Call it before a long job, too."""
    if output and os.path.isfile(output):
        for path in (part for name in inputs for part in _parts(str(name))):
            if os.path.samefile(path, output):
                raise click.UsageError(
                    f"-o would replace the input {printable(path)}; name another file"
                )


def _parts(path: str) -> list[str]:
    """The file itself, or the parts of the table that a folder or a glob stands for."""
    if os.path.isfile(path):
        return [path]
    from ruledsl.files.pieces import is_partitioned, table_files

    return table_files(path) if is_partitioned(path) else []


@contextmanager
def progress() -> Iterator[Progress]:
    """Reports a long job on standard error: a bar on a terminal, and otherwise a rare line."""
    from time import monotonic

    due = monotonic() + (QUIET_SECONDS if sys.stderr.isatty() else 10)
    bar: Any = None

    def report(what: str, done: int, total: int) -> None:
        nonlocal bar, due
        if monotonic() < due:
            return
        if not sys.stderr.isatty():
            sys.stderr.write(f"{printable(what)}: {done:,} of {total:,}\n")
            due = monotonic() + 10
            return
        if bar is None:
            from rich import console, progress

            columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
            bar = progress.Progress(
                *columns,
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            bar.add_task("")
            bar.start()
        bar.update(
            bar.task_ids[0], description=printable(what), completed=done, total=total or None
        )

    try:
        yield report
    finally:
        if bar is not None:
            bar.stop()
