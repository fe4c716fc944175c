"""The entry point: sets up the process, and runs `commands.group`."""

import gc
import io
import os
import sys

_LIBRARY_SETTINGS = {
    "OPENBLAS_NUM_THREADS": "1",  # no command multiplies large matrices, and threads start slowly
    # The memory targets of benchmarks.inference need this. Arrow's default pool keeps what the
    # table reader frees, where NumPy cannot reuse it, and a million edges then peak a fifth higher.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}


def main() -> None:
    # Nearly all that we build lives to the end, so frequent collections would only cost time.
    gc.set_threshold(500_000)
    for name, value in _LIBRARY_SETTINGS.items():
        os.environ.setdefault(name, value)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    from ruledsl.commands.group import cli  # after the settings, which speed up its imports

    try:
        cli(windows_expand_args=False)  # click would take `~Rain` for a home folder
    finally:
        gc.freeze()  # spares the collection at exit
