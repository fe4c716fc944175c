"""Runs the manual's examples, each page in a fresh folder that holds a copy of examples/.

A block with `title="name"` is saved under that name. A `rules` block must load, unless it is a
`fragment`. A `console` block runs each `$ command` and compares what follows, where `...` stands
for anything. A `pycon` block is a doctest.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import attrs
import pytest

import ruledsl

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, write):
    shutil.copytree(ROOT / "examples", "examples")
    names = {}
    for language, options, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title := re.search(r'title="([^"]+)"', options):
            write(title[1], text)
        if language == "rules" and "fragment" not in options:
            ruledsl.parse(text, page.name)
        elif language == "console":
            check_console(text)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(text, names, page.name, None, 0)
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            assert not doctest.DocTestRunner(optionflags=flags).run(test, clear_globs=False).failed
            names = test.globs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", re.sub(r"`[^`]*`", "", prose))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_table_of_limits_is_true():
    text = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    listed = re.findall(r"(?m)^\| `([a-z-]+)` \| ([\d,]+) \|", text)
    documented = {name.replace("-", "_"): int(value.replace(",", "")) for name, value in listed}
    assert documented == attrs.asdict(ruledsl.Limits())
