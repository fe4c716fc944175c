import os
import subprocess
import sys

import pexpect
import pyte
import pytest

from ruledsl import cli

RULEDSL = [sys.executable, "-m", "ruledsl"]


def test_a_silent_job_shows_progress_that_leaves_no_trace():
    script = """from ruledsl.shell import status
import sys
status.QUIET_SECONDS = 0
with status.progress("Waiting"):
    sys.stdin.readline()
    with status.progress() as report:
        report("Counting", 1, 4)
        sys.stdin.readline()
        print("done")"""
    child = pexpect.spawn(sys.executable, ["-c", script], encoding="utf-8", echo=False)
    seen = ""
    for text in (r"Waiting  \d+ s", "Counting .* 1 of 4"):
        child.expect(text)
        seen += child.before + child.after
        child.sendline()
    screen = pyte.Screen(80, 5)
    pyte.Stream(screen).feed(seen + child.read())
    assert "".join(screen.display).strip() == "done"


@pytest.mark.parametrize("command", ["infer", "fit"])
def test_a_terminal_gets_no_control_character_of_the_input(write, command):
    write("a.rules", "A -0.5-> B  # \x1b]0;title\x07\n")
    write("a.csv", "A,B,note\nyes,yes,\x1b]0;title\x07\n")
    data = ["--query", "B", "--data", "a.csv"] if command == "infer" else ["a.csv"]
    shown = pexpect.spawn(sys.executable, [*RULEDSL[1:], command, "a.rules", *data]).read()
    assert b"\\u001b]0;title" in shown
    assert b"\x1b]" not in shown


def test_a_pipe_gets_utf8_under_any_locale(write):
    command = [*RULEDSL, "explain", write("a.rules", "A -0.5-> B\nA"), "B"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "└─" in subprocess.check_output(command, env=environment).decode()


def test_only_paths_are_expanded(run, write, monkeypatch):
    write("a.rules", "A  ->  B")
    assert "a.rules" in run("fmt", "--check", "*.rules").stdout
    settings = {}
    monkeypatch.setattr("ruledsl.commands.group.cli", lambda **given: settings.update(given))
    monkeypatch.setattr(cli, "gc", type("", (), {"set_threshold": id, "freeze": int}))
    monkeypatch.setattr(os, "environ", {})
    cli.main()
    assert settings == {"windows_expand_args": False}


@pytest.mark.parametrize(
    "command",
    [
        "simulate --steps 100000 --episodes 100000",
        "simulate --plan --steps 5 --episodes 10000000000",
        "predict --do go --samples 10000000000",
    ],
)
def test_endless_sampling_is_refused(run, write, command):
    result = run(*command.split(), write("k.rules", "A\nA -go,0.5-> goal"))
    assert result.exit_code == 1
    assert "--limit steps=" in result.stderr
