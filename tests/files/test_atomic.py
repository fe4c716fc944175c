import os
import signal
import subprocess
import sys

import pytest


@pytest.mark.parametrize("command", [["fmt"], ["graph", "b.rules", "--to", "dot", "-o"]])
def test_a_read_only_file_is_not_replaced(run, write, command):
    write("b.rules", "A -> B")
    (path := write("a.rules", "A  ->  B")).chmod(0o444)
    result = run(*command, path)
    assert (result.exit_code, path.read_text()) == (1, "A  ->  B")
    assert "read-only" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_in_mid_write_leaves_only_the_old_file(write, number):
    path = write("a.txt", "old")
    script = f"""import signal
from ruledsl.files.atomic import replacing
signal.signal({number}, signal.SIG_DFL)
with replacing("a.txt") as file:
    file.write(b"new")
    signal.raise_signal({number})"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -number
    assert (os.listdir(), path.read_text()) == (["a.txt"], "old")
