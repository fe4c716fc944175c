"""Opening data files: format detection by magic bytes, gzip, and I/O errors as diagnostics."""

import gzip
import io
import os
import re
import stat
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, Literal, cast

from ruledsl.diagnostics import Diagnostic, RuleError, Span, did_you_mean

Kind = Literal["text", "gzip", "parquet", "workbook"]

_MAGIC: dict[bytes, Kind] = {
    b"\x1f\x8b": "gzip",
    b"PAR1\x15": "parquet",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
}

TABLE_NAME = re.compile(r"\.(?:[ct]sv(?:\.gz)?|parquet|parq|pq|xlsx)$", re.IGNORECASE)
JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{\s*["\'}]')
_UNDECODED = re.compile("[\udc80-\udcff]")


def fault(code: str, message: str, path: str, line: int = 1, hint: str = "") -> RuleError:
    """An error at a line of a data file. It quotes none of the file."""
    return RuleError(Diagnostic(code, message, Span.at(path, line), hint))


def not_utf8(path: str, line: int) -> RuleError:
    return fault("encoding", "this is not UTF-8 text", path, line, "save the file as UTF-8")


def undecodable(path: str, line: int, encoding: str) -> RuleError:
    hint = "name the file's encoding, such as --encoding cp1252 or --encoding utf-16"
    return fault("encoding", f"this is not {encoding.upper()} text", path, line, hint)


def decoded(data: bytes | BinaryIO, encoding: str = "utf-8") -> Iterator[str]:
    """The lines of a text, with any line ending. `is_text` tells which of them were UTF-8."""
    file = io.BytesIO(data) if isinstance(data, bytes) else data
    return io.TextIOWrapper(file, encoding, "surrogateescape", newline="")


def is_text(line: str) -> bool:
    return "\0" not in line and (line.isascii() or not _UNDECODED.search(line))


def kind_of(path: str) -> Kind:
    """What a file holds, by its first bytes."""
    with _reading(path):
        if not stat.S_ISREG(os.stat(path).st_mode):
            hint = "name a file on disk, not a folder, pipe or device"
            raise fault("unreadable", "this is not a plain file", path, hint=hint)
        with open(path, "rb") as file:
            start = file.read(8)
    return next((kind for magic, kind in _MAGIC.items() if start.startswith(magic)), "text")


@contextmanager
def opened(path: str, encoding: str = "utf-8") -> Iterator[BinaryIO]:
    """The file's bytes, unpacked if it is gzipped, and recoded from `encoding` to UTF-8."""
    opener = gzip.open if kind_of(path) == "gzip" else open
    with _reading(path), opener(path, "rb") as file:
        if encoding == "utf-8":
            yield cast(BinaryIO, file)
            return
        text = io.TextIOWrapper(cast(BinaryIO, file), encoding, "replace", newline="")
        with text, tempfile.TemporaryFile() as recoded:
            try:
                while chunk := text.read(1 << 20):
                    # What does not decode stays invalid, so that the reader names its line.
                    recoded.write(chunk.encode().replace("\ufffd".encode(), b"\xff"))
            except UnicodeError:
                raise undecodable(path, 1, encoding) from None
            recoded.seek(0)
            yield cast(BinaryIO, recoded)


@contextmanager
def _reading(path: str) -> Iterator[None]:
    if "\0" in path:
        raise fault("unreadable", "there is no such file", path)
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile):
        hint = "copy or compress it again"
        raise fault("unreadable", "the gzip file is damaged or cut short", path, 1, hint) from None
    except FileNotFoundError:
        folder, name = os.path.split(path)
        beside = next(os.walk(folder or "."), ("", [], []))[2]
        advice = "data is not read from standard input" if path == "-" else "check the path"
        hint = did_you_mean(name, beside, advice)
        raise fault("unreadable", "there is no such file", path, hint=hint) from None
    except OSError as error:
        raise fault("unreadable", f"cannot read the file: {error.strerror}", path) from None
