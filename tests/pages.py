"""Runs the examples of a page in the working folder. As a script, it needs no pytest.

A block with `title="name"` is saved under that name. A `rules` block must load, unless it is a
`fragment`. A `console` block runs each `$ command` and compares what follows, where `...` stands
for anything. A `pycon` block is a doctest.
"""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import ruledsl

BLOCK = re.compile(r"^```(\w+)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def tidy(text):
    return "".join(line.rstrip() + "\n" for line in text.strip().splitlines())


def check_console(transcript):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for exchange in re.split(r"(?m)^\$ ", transcript)[1:]:
        command, expected = re.split(r"(?<!\\)\n", exchange, maxsplit=1)
        done = subprocess.run(
            ["bash", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"PATH": path},
            text=True,
        )
        pattern = re.sub(r"(?m)^ *\.\.\.\n", "...", tidy(expected))
        same = doctest.OutputChecker().check_output(pattern, tidy(done.stdout), doctest.ELLIPSIS)
        assert same, f"$ {command}\n{done.stdout}"
        assert "Traceback" not in done.stdout


def run_page(page):
    names = {}
    for language, options, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title := re.search(r'title="([^"]+)"', options):
            Path(title[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(title[1]).write_bytes(text.encode())
        if language == "rules" and "fragment" not in options:
            ruledsl.parse(text, page.name)
        elif language == "console":
            check_console(text)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(text, names, page.name, None, 0)
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            assert not doctest.DocTestRunner(optionflags=flags).run(test, clear_globs=False).failed
            names = test.globs


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))
