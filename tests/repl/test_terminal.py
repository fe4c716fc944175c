"""The real program in a pseudo-terminal, read off an emulated screen."""

import os
import sys
import time
from pathlib import Path

import pexpect
import pyte
import pytest

RULEDSL = str(Path(sys.executable).with_name("ruledsl"))


class Terminal:
    def __init__(self, *arguments):
        env = os.environ | {"TERM": "xterm", "XDG_STATE_HOME": os.getcwd(), "NO_COLOR": ""}
        self.child = pexpect.spawn(RULEDSL, list(arguments), env=env, dimensions=(40, 100))
        self.child.delaybeforesend = None
        self.screen = pyte.Screen(100, 40)
        self.screen.write_process_input = self.child.send
        self.stream = pyte.ByteStream(self.screen)
        self.until("| :help")

    def until(self, text):
        """The number of the last line with this text, once there is one."""
        deadline = time.monotonic() + 60
        while not (rows := [n for n, line in enumerate(self.screen.display) if text in line]):
            assert time.monotonic() < deadline, "\n".join(self.screen.display)
            try:
                self.stream.feed(self.child.read_nonblocking(1 << 16, 0.1))
            except pexpect.TIMEOUT:
                continue
        return rows[-1]

    def type(self, keys, until):
        self.child.send(keys)
        return self.until(until)

    def ended(self):
        self.child.expect(pexpect.EOF, timeout=60)
        return self.child.wait()


@pytest.fixture
def start(write):
    started = []
    yield lambda *arguments: started.append(Terminal(*arguments)) or started[-1]
    for terminal in started:
        terminal.child.close(force=True)


def test_a_session(start, birds):
    terminal = start("repl", str(birds))
    terminal.until("birds.rules | 2 rules, 1 fact | step 0")
    terminal.type("Pen\t", "rules> Penguin(")
    terminal.type("tw\t", "rules> Penguin(tweety")
    terminal.type(")\r", "· 0.01  was 0.9")
    terminal.until("birds.rules (unsaved) | 2 rules, 2 facts")

    row = terminal.type("forall x. Bird(x) &\r", "  ...> ") - 1
    assert terminal.screen.buffer[row][len("rules> ")].fg == "magenta"
    terminal.type("Bird(x, x) -hop-> Up(x) ", "Bird has 2 arguments here")
    assert terminal.until("^^^^^^^^^^") == terminal.screen.cursor.y + 1
    terminal.type("\x03-hop,0.5-> Up\r", "3 rules")
    terminal.type(":do hop\r", "step 1")

    terminal.type("\x04", "unsaved rules. Leave anyway?")
    terminal.type("n\r", "[y/N] n")
    terminal.type(":save\r", "Saved birds.rules")
    terminal.until("birds.rules | 3 rules")
    terminal.child.send(":quit\r")
    assert terminal.ended() == 0

    again = start()
    again.type("-hop,", "rules> -hop,0.5-> Up")
    again.type("\x03\x12Pengu", "rules> Penguin(tweety)")


def test_ctrl_c_in_long_work_returns_to_the_prompt(start):
    terminal = start()
    terminal.type("-wait,0.5-> Up\r:sample wait\r", "1 logged")
    terminal.type(":sample wait --times 100000000\r", "--times 100000000")
    while not terminal.child.getecho():  # the prompt has let go of the terminal
        time.sleep(0.05)
    time.sleep(0.3)
    terminal.type("\x03", "Interrupted")
    terminal.type(":sample wait\r", "1 rule, 0 facts | step 2, 2 logged")
