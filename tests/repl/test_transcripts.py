import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

PASSING = """\
# What must stay true of birds.
rules> :load ../birds.rules
...
rules> Bird(sam) &
  ...>   Penguin(sam)
Flies(sam)  ···················· [0.01, 0.01]  was [0, 1]

# A fault is an output like any other.
rules> ? Swims
<input>:4:3: error[unknown-variable]: ...
rules> ? Flies(tweety)
Flies(tweety)  [0.9, 0.9]

# The end.
"""


def test_a_passing_transcript_is_left_alone(run, birds, write):
    path = write("tests/birds.transcript", PASSING)
    result = run("test", path, "--update")
    assert (result.exit_code, result.stdout) == (0, f"{path}: 4 passed\n")
    assert path.read_text() == PASSING


def test_a_change_fails_with_a_diff_until_it_is_accepted(run, birds, write):
    path = write("tests/birds.transcript", PASSING)
    birds.write_text(birds.read_text().replace("0.9", "0.8"))
    result = run("test", path)
    assert result.exit_code == 1
    assert result.stderr.startswith(f"{path}:11:1: ")
    assert "-Flies(tweety)  [0.9, 0.9]" in result.stderr
    assert "+Flies(tweety)  [0.8, 0.8]" in result.stderr
    assert run("test", path, "--update").stdout == f"{path}: 3 passed, 1 updated\n"
    assert path.read_text() == PASSING.replace("0.9", "0.8")


def test_update_fills_in_outputs_and_takes_answers(run, write):
    inputs = ["-0.1-> Flu", "Fever -0.9-> Flu", ":ask Flu"]
    path = write("t.txt", "".join(f"rules> {i}\n" for i in inputs) + "answer> yes\nrules> ?\n")
    assert run("test", path).exit_code == 1
    run("test", path, "--update")
    assert path.read_text().endswith("rules> ?\nFlu  [0.9, 0.9]\n")
    assert run("test", path).exit_code == 0


@pytest.mark.parametrize(
    "text",
    ["? Flies\n", "rules> :quit\nrules> A\n", "rules> A\nanswer> y\n", "rules> A -> B\nrules> A\n"],
)
def test_nothing_passes_by_not_being_run(run, write, text):
    assert run("test", write("t.txt", text)).exit_code == 1


@pytest.mark.parametrize("page", ["docs/tutorial.md", "examples/birds.transcript"])
def test_the_tutorial_and_the_example(run, write, page):
    shutil.copytree(ROOT / "examples", "examples")
    result = run("test", shutil.copy(ROOT / page, "." if page.startswith("docs") else "examples"))
    assert (result.exit_code, result.stderr) == (0, "")


def test_a_transcript_changes_no_file(run, write, monkeypatch):
    monkeypatch.setenv("VISUAL", "touch")
    notes = write("notes.rules", "Mine")
    inputs = ["A -> B", ":save ../notes.rules --force", ":save new.rules", ":edit other.rules"]
    inputs += [":clear", ":load ../notes.rules"]
    text = "".join(f"rules> {line}\n...\n" for line in inputs) + "rules> :list\n... A -> B...\n"
    path = write("tests/a.transcript", text)
    assert run("test", path).exit_code == 0
    assert (notes.read_text(), list(path.parent.iterdir())) == ("Mine", [path])


SAVING = """\
rules> Cat(tom) & Pet(tom) & Cat(kit) & Pet(kit) & Cat(max) & Pet(max)
...
rules> :save pets.rules
Saved pets.rules: ...
rules> :clear
...
rules> Pet(bo)
...
rules> :save new.rules
...
rules> :clear
...
rules> :learn pets.rules --target Pet
...
rules> :clear
...
rules> forall x. Cat(x) -0.5-> Pet(x)
...
rules> include "pets.rules"
...
rules> :score new.rules --known pets.rules
...
rules> :fit pets.rules
...
rules> :reload
Reloaded: 1 rule, ...
rules> :save both.rules
Saved both.rules: 1 rule, ...
"""


def test_a_saved_file_can_be_included_and_learned_from(run, write):
    path = write("pets.transcript", SAVING)
    assert run("test", path).exit_code == 0
    write("pets.transcript", SAVING.replace("\n...\n", "\n"))
    run("test", path, "--update")
    assert "error[" not in path.read_text()
    assert [file.name for file in path.parent.iterdir()] == ["pets.transcript"]
