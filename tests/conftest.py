from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from ruledsl.commands.group import cli

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def run():
    """Runs the command line in this process. A traceback fails the test."""

    def invoke(*arguments, input=None):
        return CliRunner().invoke(cli, list(map(str, arguments)), input, catch_exceptions=False)

    return invoke


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Makes a file in a fresh working folder, and returns its relative path."""
    monkeypatch.chdir(tmp_path)

    def make(name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return make
