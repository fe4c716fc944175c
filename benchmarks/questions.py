"""The time to a consultation's first question, and that of joint values and of beliefs after steps.

Each time is the whole command's.
"""

import random
import sys
import tempfile
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import RULEDSL

WAYS = "likeliest", "causes", "evidence"
UNTIL_ASKED = """
import os, sys
from ruledsl.cli import main
sys.stdin = type("Absent", (), {"readline": lambda _: os._exit(0), "isatty": lambda _: False})()
main()
"""


def diagnosis(diseases, symptoms, causes, way="causes", base_rates=True):
    rng = random.Random(1)
    lines = [f"-0.0{rng.randint(1, 5)}-> D{d}" for d in range(diseases)]
    for s in range(symptoms):
        lines += [f"combine S{s}: {way}"] + [f"-0.01-> S{s}"] * base_rates
        lines += (
            f"D{d} -0.{rng.randint(2, 9)}-> S{s}" for d in rng.sample(range(diseases), causes)
        )
    return lines


def clues(count, way, uncertain):
    rng, lines = random.Random(1), [f"combine G: {way}", "-0.1-> G"]
    lines += (f"C{k} -0.{rng.randint(11, 60)}-> G" for k in range(count))
    return lines + [f"-0.0{rng.randint(1, 5)}-> C{k}" for k in range(count * uncertain)]


def timed(job, lines, command, *options, expect):
    with tempfile.TemporaryDirectory() as name:
        Path(name, "kb.rules").write_text("\n".join(lines) + "\n")
        run = harness.run(RULEDSL, command, "kb.rules", *options, cwd=name, repeats=3)
    if expect not in run.stdout:
        raise SystemExit(f"{job}: the output lacks {expect}")
    harness.report(job, f"{run.seconds:.2g} s, {run.cpu_seconds:.2g} s of CPU")


def first_question(job, lines, goal):
    """The CPU time up to the question, and that of deciding and explaining with no answer."""
    with tempfile.TemporaryDirectory() as name:
        Path(name, "kb.rules").write_text("\n".join(lines) + "\n")
        asked, whole = (
            harness.run(*command, "ask", "kb.rules", goal, cwd=name, repeats=2)
            for command in ([sys.executable, "-c", UNTIL_ASKED], [RULEDSL])
        )
    if "? [yes" not in asked.stdout:
        raise SystemExit(f"{job}: no question was put")
    figures = f"{asked.cpu_seconds:.2g} s of CPU (target 1 s), {whole.cpu_seconds:.2g} s in all"
    harness.report(job, figures, asked.cpu_seconds <= 1)


def ask():
    for way in (*WAYS, "open"):
        shape = {"way": "likeliest", "base_rates": False} if way == "open" else {"way": way}
        first_question(f"ask, 60 diseases, {way}", diagnosis(60, 50, 5, **shape), "D0")
        first_question(f"ask, 20 diseases, {way}", diagnosis(20, 5, 20, **shape), "D0")
    for way in WAYS:
        first_question(f"ask, 200 clues, {way}", clues(200, way, False), "G")
        first_question(f"ask, 200 uncertain clues, {way}", clues(200, way, True), "G")


def causes():
    for way in (*WAYS, "open"):
        shape = {"way": "likeliest", "base_rates": False} if way == "open" else {"way": way}
        for count in (24, 100, 1000):
            lines = diagnosis(count, 1, count, **shape)
            timed(
                f"{count} causes of a symptom, {way}", lines, "infer", "--given=S0", expect="exact"
            )


def joint():
    options = [f"--query=D{d}" for d in range(60)] + [f"--given=S{s}" for s in range(10)]
    lines = diagnosis(60, 50, 5)
    timed(
        "5 likeliest of 2^60 diagnoses", lines, "infer", *options, "--joint", "--top=5", expect="&"
    )


def steps():
    lines = [f"Pump(p{k})" for k in range(200)]
    lines += "forall p. Pump(p) -run,0.2-> Worn(p)", "-run,0.5-> Hot"
    lines += "forall p. Worn(p) & Hot -0.8-> Noisy(p)", "forall p: Pump. -0.1-> Noisy(p)"
    timed("200 sensors after a step", lines, "infer", "--do=run", "--see=Noisy(p0)", expect="p199")


if __name__ == "__main__":
    harness.main({"ask": ask, "causes": causes, "joint": joint, "steps": steps})
