"""Atomic file replacement: write a temporary file, then rename it over the target."""

import os
import shutil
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
    finally:
        with suppress(OSError):
            os.unlink(draft)


def write_text(path: str | PathLike[str], text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())
