"""The REPL on 10,000 rules: adding a rule, or a fact and asking again, should take under 100 ms."""

import io
import random
import statistics
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from benchmarks import harness
from ruledsl.repl import assist
from ruledsl.repl.loop import Script, run
from ruledsl.repl.session import Session

RULES = 10_000


def layered(chance, suffix=""):
    """Ten layers of 250 variables, each concluded by four rules from the layer below."""
    for number in range(RULES):
        layer, place = divmod(number // 4, 250)
        conditions = [
            f"V{layer}_{i}{suffix}" for i in chance.sample(range(250), chance.randint(1, 3))
        ]
        arrow = f"-{chance.uniform(0.8, 1):.3f}->"
        yield f"{' & '.join(conditions)} {arrow} V{layer + 1}_{place}{suffix}"


def flat(chance):
    """A diagnostic base: 250 findings, and 2,500 conclusions."""
    for number in range(RULES):
        conditions = [f"V0_{i}" for i in chance.sample(range(250), chance.randint(1, 3))]
        yield f"{' & '.join(conditions)} -{chance.random():.3f}-> V10_{number // 4}"


def measure(title, rules, suffix=""):
    facts = [f"0.95: V0_{i}{suffix}" for i in range(250)]
    session = Session(Script([]))

    def seconds(*lines):
        start = time.perf_counter()
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            assert run(session, Script(lines).inputs())
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.rules")
        path.write_text("\n".join([*rules, *facts]))
        first = seconds(f":load {path}", "?")
    again = statistics.median(seconds(f"V0_{i}{suffix}", f"? V10_{i}") for i in range(15))
    harness.report(
        f"fact and question, {title}", f"{1000 * again:.0f} ms (target 100)", again < 0.1
    )
    rule = statistics.median(seconds(f"V0_{i}{suffix} -0.5-> New") for i in range(3))
    harness.report(f"add a rule, {title}", f"{1000 * rule:.0f} ms (target 100)", rule < 0.1)
    draft = session.draft
    key, _ = harness.best_of(
        lambda: (
            list(assist.completions("V0_1 & V1", draft.program)),
            assist.fault_in("V0_1 & V1", draft),
        )
    )
    harness.report("", f"load and ask {first:.2f} s, a key {1000 * key:.0f} ms")


JOBS = {
    "flat": lambda: measure("flat", flat(random.Random(0))),
    "layered": lambda: measure("layered", layered(random.Random(0))),
    "first-order": lambda: measure(
        "first order", (f"forall x. {rule}" for rule in layered(random.Random(0), "(x)")), "(a)"
    ),
}

if __name__ == "__main__":
    harness.main(JOBS)
