"""Writing results and warnings to the standard streams or to a file."""

from __future__ import annotations

import io
import json
import os
import re
import sys
from collections.abc import Iterable
from typing import Any, TextIO, cast

import click

from ruledsl.api.arguments import OptionError
from ruledsl.diagnostics import Diagnostic, draw, printable
from ruledsl.display.colours import paint, unpainted
from ruledsl.display.result import Result

# Control characters but tabs and line ends, and the marks that reorder text.
_CONTROLS = r"[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)"


def styled(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def show(result: Result, as_json: bool = False) -> None:
    """A result on standard output, after its warnings on standard error."""
    warn(getattr(result, "warnings", ()))
    if as_json:
        text = json.dumps(cast(Any, result).to_json(), ensure_ascii=False) + "\n"
        sys.stdout.write(_escaped(text) if sys.stdout.isatty() else text)
    elif sys.stdout.isatty() and not styled(sys.stdout):
        sys.stdout.writelines(map(unpainted, result.text(styled=True)))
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
        if sys.stdout.isatty():
            data = (_escaped(chunk.decode(errors="backslashreplace")).encode() for chunk in data)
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


def save_plot(result: Result, path: str, inputs: Iterable[object] = ()) -> None:
    """The result's curves, in the format that the file's ending names."""
    kind = os.path.splitext(path)[1][1:].lower()
    if kind not in ("png", "svg", "pdf"):
        raise OptionError(f"--plot writes .png, .svg or .pdf, not {path}")
    if not hasattr(result, "plot"):
        raise OptionError("--plot draws probabilities of classes, and this score has none")
    image = io.BytesIO()
    result.plot().savefig(image, format=kind, dpi=150)
    write(image.getvalue(), path, inputs)


def _escaped(text: str) -> str:
    """The text with what a terminal would obey written as JSON's escapes."""
    return re.sub(_CONTROLS, lambda found: f"\\u{ord(found[0]):04x}", text)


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
