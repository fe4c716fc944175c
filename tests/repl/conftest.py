import re

import pytest

from ruledsl.repl.loop import Script, run
from ruledsl.repl.session import Session

BIRDS = """\
# Birds fly.
forall x. Bird(x) -0.9-> Flies(x)   # most do
forall x. Bird(x) & Penguin(x)
    -0.01-> Flies(x)

Bird(tweety)  # seen today
"""


@pytest.fixture
def birds(write):
    return write("birds.rules", BIRDS)


@pytest.fixture
def enter(write, capsys):
    """Types lines into one session, and returns what they print, with single spaces."""
    session = Session(Script([]))

    def typed(*lines):
        session.console = script = Script(lines)
        run(session, script.inputs())
        captured = capsys.readouterr()
        return re.sub(" +", " ", captured.err + captured.out).strip()

    typed.session = session
    return typed
