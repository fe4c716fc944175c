"""`ruledsl lint`: files, formats, fixes, suppressions and configuration."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import ruledsl
from ruledsl.lint.checks.table import CHECKS

SLIP = "Bird(x) -0.9-> Flies(x)\n"
ECHO = "A & B -> A\n"
CONFLICT = "A -0.9-> H\nB -0.1-> H\n"


@pytest.fixture
def codes(run):
    def of(*arguments, **options):
        found = json.loads(run("lint", "--format", "json", *arguments, **options).stdout)
        return [entry["code"] for entry in found]

    return of


def test_exit_status_and_streams(run, write):
    clean = run("lint", write("good.rules", "A -> B\n"))
    assert (clean.exit_code, clean.stdout, clean.stderr) == (0, "", "")
    found = run("lint", write("bad.rules", SLIP))
    assert found.exit_code == 1
    assert found.stdout.startswith("bad.rules:1:6: warning[unquantified-variable]")
    assert found.stderr == "1 warning in 1 file.\n"
    assert run("lint", "--select", "nope").exit_code == 2
    missing = run("lint", "goud.rules")
    assert (missing.exit_code, missing.stdout) == (1, "")
    assert missing.stderr.startswith("goud.rules:1:1: error[file]")


def test_hints_are_shown_on_request_and_never_fail(run, write, codes):
    path = write("a.rules", CONFLICT)
    assert codes(path) == []
    assert codes(path, "--hints") == codes(path, "--select", "unresolved-conflict") != []
    assert run("lint", path, "--hints").exit_code == 0


def test_errors_and_warnings_come_in_one_run(write, codes):
    text = "A -> \nP(x1)\nforall x y. P(x, y) -> Q\nforall x. P(x) & R -0.5-> Q\nC & C -> D\n"
    assert codes(write("a.rules", text), "--hints") == ["syntax", "arity", "redundant-condition"]


def test_a_syntax_error_causes_no_false_alarm(write, codes):
    assert codes(write("a.rules", "var C: r | g\nC = r -> \nA -> B\n")) == ["syntax"]


def test_folders_and_standard_input(write, codes):
    write("kb/deep/a.rules", SLIP), write("kb/b.rules", ECHO)
    write("kb/.hidden/c.rules", SLIP), write("kb/notes.txt", "?")
    assert codes("kb", "kb/b.rules") == codes() == ["self-support", "unquantified-variable"]
    assert codes("-", input=ECHO) == ["self-support"]
    assert codes("-", "--stdin-filename", "kb/new.rules", input='include "b.rules"') == codes(
        "kb/b.rules"
    )


def test_an_unreadable_file_does_not_stop_the_others(write, codes):
    write("latin.rules", b"caf\xe9"), write("a.rules", ECHO)
    assert codes("none.rules", "latin.rules", "a.rules") == ["file", "encoding", "self-support"]


def test_an_included_file_is_judged_with_the_whole_and_once(write, codes):
    write("part.rules", "var C: r | g\nA & B -> D\nA\nE & E -> F\n")
    write("main.rules", 'include "part.rules"\nB & E\nC = r -> G\n')
    write("other.rules", 'include "./part.rules"\nB & E\n')
    assert codes(".") == ["redundant-condition"]


def test_other_files_are_never_quoted(run, write):
    write("secret.txt", "hunter2 = (\n"), write("people.csv", "who\nhunter2\nalexandra\n")
    write("ragged.csv", "hunter2,hunter2\nhunter2\n"), write("twice.csv", "hunter2,hunter2\na,b\n")
    write("odds.csv", "who,probability\nhunter2,hunter2\n"), write("bare.csv", "hunter2,7\n1,2\n")
    os.symlink("secret.txt", "link.rules")
    write("a.rules", 'load P from "people.csv"\nP(alexandre) -> Q\nP(Hunter2) -> Q\n')
    for number, name in enumerate(("secret.txt", "link.rules")):
        write(f"i{number}.rules", f'include "{name}"\n')
    for name in ("secret.txt", "ragged.csv", "twice.csv", "odds.csv", "bare.csv"):
        write(f"{name}.rules", f'load P from "{name}"\nP -> Q\n')
    done = run("lint", "--hints", ".", "secret.txt", "link.rules")
    assert done.exit_code == 1
    assert "hunter2" not in done.output and "alexandra" not in done.output


def test_json(run, write):
    (found,) = json.loads(run("lint", "--format", "json", write("a.rules", "\n" + ECHO)).stdout)
    expected = {"code": "self-support", "severity": "warning", "path": "a.rules", "line": 2}
    assert found.items() >= (expected | {"column": 1, "end_column": 2}).items()
    assert found["message"] and found["hint"]


def test_sarif(run, write):
    path = write("my rules/a.rules", "A -> B\nA -> B\nC ->\n")
    log = json.loads(run("lint", "--format", "sarif", path).stdout)
    (only,) = log["runs"]
    assert log["version"] == "2.1.0"
    assert [rule["id"] for rule in only["tool"]["driver"]["rules"]] == ["duplicate-rule", "syntax"]
    assert [result["level"] for result in only["results"]] == ["warning", "error"]
    assert only["results"][0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20rules/a.rules"},
        "region": {"startLine": 2, "startColumn": 1, "endLine": 2, "endColumn": 7},
    }


def test_github_annotations_keep_users_text_as_text(run, write):
    path = write("a,b.rules", '"100%\\n::error::" & "100%\\n::error::" -> B\n')
    (line,) = run("lint", "--format", "github", path).stdout.splitlines()
    assert line.startswith("::warning file=a%2Cb.rules,line=1,col=21,title=ruledsl (redundant-")
    assert "100%25" in line


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("A & B & A & A -> C  # why\n", "A & B -> C  # why\n"),
        ("T > 5 & T > 9 -> C\nT > 9 -> C  # again\nD", "T > 9 -> C\n# again\nD"),
        ("A & A -> B\r\nC\r\nC\r\n", "A -> B\r\nC\r\n"),
        ("-a-> P\n-a-> P", "-a-> P\n"),
        ("# ruledsl: ignore[self-support]\nA -> B\n", "A -> B\n"),
        ("A -> B  # ruledsl: ignore[self-support] as agreed\n", "A -> B  # as agreed\n"),
        (
            "A -> A  # ruledsl: ignore[cross-product, self-support]\n",
            "A -> A  # ruledsl: ignore[self-support]\n",
        ),
    ],
)
def test_fix(run, write, before, after):
    path = write("a.rules", before)
    assert run("lint", "--fix", path).exit_code == 0
    assert path.read_bytes().decode() == after


@pytest.mark.parametrize(
    "text",
    [
        SLIP,
        "-a,0.5-> P\n-a,0.5-> P\n",
        "forall x y. P(x) & P(y) -a-> Q & R(x, y)\n" * 2,
        "-0.1-> P(ann)\n-0.1-> P(ann)\nforall x. -0.7-> P(x)\n",
        "A -0.5-> C = r\nC = r & C != g -> D\n",
        "T > 5 & load & T > 9 -> C\n",
        "A  # first\n  & B  # second\n  & A -> C\n",
        "A & A -> B\nC ->\n",
    ],
)
def test_fix_leaves_what_might_change_the_meaning_or_lose_a_comment(run, write, text):
    path = write("a.rules", text)
    assert run("lint", "--fix", path).exit_code == 1
    assert path.read_text() == text


def test_fix_on_standard_input(run):
    done = run("lint", "--fix", "-", input="C & C -> D\n" + ECHO)
    assert done.stdout == "C -> D\n" + ECHO
    assert "self-support" in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "A & B -> A  # ruledsl: ignore[self-support]\n",
        "A  # J=0.1 # ruledsl: ignore[self-support]\n  & B -> A\n",
        "# ruledsl: ignore[self-support]\n# on purpose\nA & B -> A\n",
        "A & B -> A\n\n# ruledsl: ignore-file[self-support]\n",
        "A -> B  # ruledsl: ignore[duplicate-rule]\nA -> B\n",
    ],
)
def test_suppressions(write, codes, text):
    assert codes(write("a.rules", text)) == []
    assert ruledsl.load(write("b.rules", 'include "a.rules"')).cautions() == ()


def test_a_suppression_reaches_only_its_statement(write, codes):
    text = f"# ruledsl: ignore[self-support]\n\n{ECHO}"
    assert codes(write("a.rules", text)) == ["unused-suppression", "self-support"]
    assert codes("a.rules", "--ignore", "self-support") == []


def test_errors_cannot_be_suppressed(write, codes):
    assert codes(write("a.rules", "A ->  # ruledsl: ignore[syntax]\n")) == ["syntax"]


@pytest.mark.parametrize(
    ("file", "heading"),
    [
        ("pyproject.toml", "[tool.ruledsl]"),
        ("ruledsl.toml", "[tool.ruledsl]"),
        ("ruledsl.toml", ""),
    ],
)
def test_configuration(write, codes, file, heading):
    write(file, f'{heading}\nignore = ["self-support"]\nhints = true\nexclude = ["kb/old*"]\n')
    write("kb/pyproject.toml", "[tool.other]\n")
    path, old = write("kb/a.rules", ECHO + CONFLICT), write("kb/older/b.rules", SLIP)
    assert codes(".") == ["unresolved-conflict"]
    assert codes(old) == ["unquantified-variable"]
    assert codes(path, "--select", "self-support") == ["self-support"]
    assert ruledsl.load(path).cautions() == ()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('\nselect = ["self-suport"]', "2:1: error[config]: there is no check self-suport"),
        ("ignores = []", "did you mean ignore?"),
        ('ignore = "self-support"', "ignore must be a list"),
        ("\n\nhints = = 1", "3:1: error[config]: this is not valid TOML"),
    ],
)
def test_a_faulty_configuration(run, write, text, message):
    write("ruledsl.toml", text)
    done = run("lint", write("a.rules", ECHO))
    assert done.exit_code == 1 and message in done.stderr
    assert [one.code for one in ruledsl.load("a.rules").cautions()] == ["config", "self-support"]


def test_list(run):
    assert [line.split()[0] for line in run("lint", "--list").stdout.splitlines()] == list(CHECKS)


def test_explain_holds_every_entry(run):
    entries = run("lint", "--explain", ",".join(CHECKS)).stdout.splitlines()
    assert [line[4:] for line in entries if line.startswith("### ")] == list(CHECKS)


@pytest.mark.parametrize("command", ["lint", "fmt"])
def test_no_heavy_library_is_loaded(write, command):
    call = [sys.executable, "-X", "importtime", "-m", "ruledsl", command, write("a.rules", SLIP)]
    imported = subprocess.run(call, capture_output=True, text=True).stderr
    assert "ruledsl.syntax.parser" in imported
    assert not any(name in imported for name in ("numpy", "pyarrow", "rich", "pygls"))


def test_the_pre_commit_hooks_are_commands_that_take_files(run, write):
    hooks = (Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text().splitlines()
    entries = [line.split()[2:] for line in hooks if line.startswith("  entry: ruledsl ")]
    assert [run(*entry, write("a.rules", ECHO)).exit_code for entry in entries] == [1, 0]


def test_running_a_file_shows_its_first_cautions(run, write):
    done = run("infer", write("a.rules", "".join(f"A{n} & B -> A{n}\n" for n in range(30))))
    assert done.exit_code == 0
    assert done.stderr.count("warning[self-support]") == 10 and "20 more" in done.stderr
