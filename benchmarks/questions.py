"""The time to a consultation's first question, and that of joint values and of beliefs after steps.

Each time is the whole command's.
"""

import random
import tempfile
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import RULEDSL


def diagnosis(diseases, symptoms, causes):
    rng = random.Random(1)
    lines = [f"-0.0{rng.randint(1, 5)}-> D{d}" for d in range(diseases)]
    for s in range(symptoms):
        lines += f"combine S{s}: causes", f"-0.01-> S{s}"
        lines += (
            f"D{d} -0.{rng.randint(2, 9)}-> S{s}" for d in rng.sample(range(diseases), causes)
        )
    return lines


def timed(job, lines, command, *options, expect):
    with tempfile.TemporaryDirectory() as name:
        Path(name, "kb.rules").write_text("\n".join(lines) + "\n")
        run = harness.run(RULEDSL, command, "kb.rules", *options, cwd=name, repeats=3)
    if expect not in run.stdout:
        raise SystemExit(f"{job}: the output lacks {expect}")
    harness.report(job, f"{run.seconds:.2g} s, {run.cpu_seconds:.2g} s of CPU")


def ask():
    """With no input, the command puts its first question, then decides and explains."""
    rng = random.Random(1)
    clues = [f"C{k} -0.{rng.randint(11, 60)}-> G" for k in range(200)]
    timed("ask, 60 diseases, 50 symptoms", diagnosis(60, 50, 5), "ask", "D0", expect="? [yes")
    timed("ask, 20 diseases, 5 symptoms", diagnosis(20, 5, 20), "ask", "D0", expect="? [yes")
    timed(
        "ask, 200 clues", ["combine G: evidence", "-0.1-> G", *clues], "ask", "G", expect="? [yes"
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
    harness.main({"ask": ask, "joint": joint, "steps": steps})
