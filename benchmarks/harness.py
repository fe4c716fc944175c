"""Timing whole commands, and printing figures beside their targets."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ruledsl import RuleWarning

warnings.filterwarnings("ignore", category=RuleWarning)  # random rules draw many

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT / "benchmarks" / "data"
PEERS = ROOT / "benchmarks" / "peers"
RULEDSL = str(Path(sys.executable).with_name("ruledsl"))
PEER_PYTHON = str(ROOT / ".venv-peers" / "bin" / "python")

# A child's peak memory starts at its parent's, so a small process starts the measured one.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[2:])
_, status, usage = os.wait4(child.pid, 0)
figures = time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
print(*figures, file=open(sys.argv[1], "w"))
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    stdout: str


def run(*command, repeats=5, ok=(0,), cwd=None, stderr=subprocess.PIPE):
    """The fastest of several runs of a command, whose output goes to a file."""
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        figures, output = Path(folder, "figures"), Path(folder, "output")
        for _ in range(repeats):
            with output.open("wb") as file:
                done = subprocess.run(
                    [sys.executable, "-S", "-c", _MEASURE, figures, *map(str, command)],
                    stdin=subprocess.DEVNULL,
                    stdout=file,
                    stderr=stderr,
                    cwd=cwd,
                    env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""},
                )
            if done.returncode not in ok:
                sys.exit(f"{command} failed:\n{(done.stderr or b'').decode()[-2000:]}")
            runs.append(tuple(map(float, figures.read_text().split())))
        return Run(*min(runs), output.read_text())


def run_on_terminal(*command, **options):
    """One run with standard error on a pseudo-terminal: the run, what it showed there, and the
    longest time for which it showed nothing."""
    screen, terminal = os.openpty()
    times, chunks = [time.perf_counter()], []

    def watch():
        with suppress(OSError):  # Linux's way to say that the other end is closed
            while chunk := os.read(screen, 1 << 16):
                chunks.append(chunk)
                times.append(time.perf_counter())

    with ThreadPoolExecutor(1) as watcher:
        watcher.submit(watch)
        try:
            done = run(*command, repeats=1, stderr=terminal, **options)
        finally:
            os.close(terminal)
    os.close(screen)
    silence = max(b - a for a, b in pairwise([*times, time.perf_counter()]))
    return done, b"".join(chunks).decode(errors="replace"), silence


def best_of(function, repeats=3):
    """The least seconds that a call takes, and its result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def compare(job, seconds, peer, peer_seconds, target, note=""):
    """Prints how many times as fast as the peer we are, against the target."""
    ratio = peer_seconds / seconds
    figures = f"{seconds:.3g} s, {peer} {peer_seconds:.3g} s: {ratio:.2f}x (target {target:.3g}x)"
    report(job, f"{figures} {note}".rstrip(), ratio >= target)


def report(job, figures, met=None):
    verdict = {None: "", True: "met", False: "MISSED"}[None if met is None else bool(met)]
    print(f"{job:<36} {verdict:<7} {figures}", flush=True)


def main(jobs):
    """Runs the jobs named on the command line, or all of them."""
    if unknown := [name for name in sys.argv[1:] if name not in jobs]:
        sys.exit(f"no job {unknown[0]}; the jobs are {', '.join(jobs)}")
    for name in sys.argv[1:] or jobs:
        jobs[name]()
