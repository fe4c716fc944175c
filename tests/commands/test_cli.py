"""What every command promises: exit statuses, safe writes, quiet pipes and a lean start."""

import errno
import gzip
import os
import subprocess
import sys
from pathlib import Path

import pytest

import ruledsl
from ruledsl.commands import COMMANDS
from ruledsl.files.atomic import replacing

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(run, name):
    result = run(name, "--help")
    assert (result.exit_code, result.stdout.split()[:3]) == (0, ["Usage:", "ruledsl", name])


def test_wrong_usage_exits_with_2(run, write):
    assert "did you mean infer?" in run("infr").stderr
    kb = write("kb.rules", "A")
    for arguments in (["infr"], ["infer"], ["infer", kb, "--limit", "size=1"], []):
        assert run(*arguments).exit_code == 2


def test_a_fault_goes_to_standard_error_even_with_json(run, write):
    result = run("infer", write("kb.rules", "A\nA ->"), "--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("kb.rules:2:5: error")


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_an_interrupted_write_leaves_the_old_file(write, fault):
    path = write("kb.rules", "old")
    with pytest.raises((KeyboardInterrupt, ruledsl.RuleError)), replacing(path) as file:
        file.write(b"half")
        raise fault
    assert (path.read_text(), os.listdir()) == ("old", ["kb.rules"])


def test_a_write_keeps_links_and_permissions(write):
    path = write("kb.rules", "old")
    path.chmod(0o600)
    os.symlink(path, "link.rules")
    ruledsl.parse("New\n").save("link.rules")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("New\n", 0o600)


def test_output_never_replaces_the_input(run, write):
    table = write("t.csv", "a,b\nx,y\nz,w\n")
    assert run("learn", table, "-o", f"./{table}").exit_code == 2
    assert table.read_text() == "a,b\nx,y\nz,w\n"


@pytest.mark.parametrize("arguments", ["infer", "simulate --steps 100000"])
def test_a_closed_pipe_is_quiet(write, arguments):
    objects = " ".join(f"o{i}" for i in range(10_000))
    write("kb.rules", f"object {objects}\nforall x. -0.5-> P(x)\n-a,0.5-> Q")
    command = f"{sys.executable} -m ruledsl {arguments} kb.rules | head -n 1"
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (done.stdout.count("\n"), done.stderr) == (1, "")


@pytest.mark.parametrize(
    ("command", "heavy"),
    [
        ("lint", "numpy attr.validators"),
        ("fmt", "numpy"),
        ("explain", "numpy.ma ruledsl.belief.bayes.posteriors"),
        ("infer", "numba scipy pyarrow rich numpy.ma numpy.random fractions ruledsl.belief.bayes"),
    ],
)
def test_small_jobs_import_nothing_heavy(write, command, heavy):
    kb = write("kb.rules", "A -0.9-> B\nA\n")
    script = (
        "import sys; from ruledsl.commands.group import cli;"
        "cli(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script, command, kb], text=True)
    assert set(modules.split()) & set(heavy.split()) == set()


def test_the_demo_runs():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", ROOT / "examples/demo.sh"], env={"PATH": path}, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "BadStarter   [0.1432, 0.1432]" in done.stdout
    assert "combine Class: evidence" in done.stdout
    assert "Do wade." in done.stdout


@pytest.mark.parametrize(
    "arguments",
    [
        "infer kb.rules -o middle.rules",
        "infer kb.rules -o sub/deep.rules",
        "graph kb.rules --to dot -o sub/birds.csv",
        "simulate kb.rules --steps 1 -o sub/birds.csv",
        "fit kb.rules parts -o sub/deep.rules",
        "fit kb.rules parts -o parts/2.csv",
        "infer kb.rules --data parts --query B -o parts/1.csv",
        "learn parts/*.csv -o parts/2.csv",
    ],
)
def test_output_never_replaces_an_indirect_input(run, write, arguments):
    files = {
        "kb.rules": 'include "middle.rules"\nA -0.5-> B\n',
        "middle.rules": 'include "sub/deep.rules"\n',
        "sub/deep.rules": 'load Bird from "birds.csv"\n',
        "sub/birds.csv": "name\ntweety\n",
        **dict.fromkeys(("parts/1.csv", "parts/2.csv"), "A,B\n1,1\n0,0\n"),
    }
    for name, text in files.items():
        write(name, text)
    result = run(*arguments.split())
    assert result.exit_code == 2
    assert "would replace the input" in result.stderr
    assert {name: Path(name).read_text() for name in files} == files


def test_output_is_what_its_ending_says(run, write):
    simulate = "simulate", write("kb.rules", "-a,0.5-> B"), "--steps", 3
    run(*simulate, "-o", "log.jsonl.gz")
    assert gzip.decompress(Path("log.jsonl.gz").read_bytes()).decode() == run(*simulate).stdout
    assert run(*simulate, "-o", "log.parquet").exit_code == 2
    assert not Path("log.parquet").exists()
