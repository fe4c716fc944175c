"""`infer` beside clingo, ProbLog and CLIPS: whole commands, with every answer printed."""

import csv
import re
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import ruledsl
from benchmarks.harness import PEER_PYTHON, PEERS, RULEDSL, best_of, compare, main, report, run
from benchmarks.peers import inference_workloads as workloads

CLINGO_DONE = (30,)
CLIPS_ROWS = 20_000  # CLIPS takes one row at a time, so its time for more is in proportion


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def saved(path, text):
    path.write_text(text)
    return path


def atoms(text):
    return set(re.findall(r"\w+\([\d,]+\)", text.replace(", ", ",")))


def peer_seconds(*arguments):
    printed = run(PEER_PYTHON, PEERS / "inference_peers.py", *arguments, repeats=1).stdout
    return float(re.search(r"seconds=(\S+)", printed)[1])


def relational(name):
    work = getattr(workloads, name)()
    stated = {f"smokes({source})" for (source,) in work.facts.get("smokes", ())}
    with scratch() as folder:
        clingo = run("clingo", saved(folder / "job.lp", work.for_clingo()), ok=CLINGO_DONE)
        expected = atoms(clingo.stdout) - stated
        kinds = [("certain", ["->"], 3), ("uncertain", ["-0.9->"], 3 if name == "closure" else 2)]
        kinds += [("unequal", ["-0.9->", "-0.8->"], 2)] * (len(work.rules) > 1)
        if name == "pointers":  # uncertain rules would store more instances than the limit allows
            del kinds[1:]
        for kind, arrows, target in kinds:
            own = run(RULEDSL, "infer", work.save(folder, *arrows))
            listed = atoms(own.stdout)
            # Two uncertain conditions leave a long path no support, so it is not listed.
            fading = name == "doubling" and kind != "certain"
            agrees = set() < listed < expected if fading else listed == expected
            assert agrees, "the answers differ"
            note = f"{len(listed):,} answers, {own.peak_mb:.0f} MB"
            compare(f"{name}, {kind} rules", own.seconds, "clingo", clingo.seconds, target, note)
            if kind == "certain":
                figures = f"{own.peak_mb:.0f} MB, clingo {clingo.peak_mb:.0f} MB"
                report(f"{name}, memory", figures, own.peak_mb <= clingo.peak_mb)


def rules():
    net = workloads.layered(100_000, 10, 1)
    with scratch() as folder:
        own = run(
            RULEDSL, "infer", saved(folder / "net.rules", net.for_ruledsl(facts=True)), repeats=3
        )
    note = f"{own.stdout.count(chr(10)):,} answers, {own.peak_mb:.0f} MB"
    compare(
        "100,000 rules", own.seconds, "ProbLog's loading", peer_seconds("problog", 100_000), 4, note
    )


def rows():
    net = workloads.layered(200, 2, 100_000)
    text = net.for_ruledsl(facts=False)
    with scratch() as folder:
        files = saved(folder / "net.rules", text), "--data", saved(folder / "rows.csv", net.table())
        own = run(RULEDSL, "infer", *files, *(f"--query={name}" for name in net.outputs))
    # CLIPS knows no overriding or conflicts, so the rows are checked against single cases.
    kb = ruledsl.parse(text)
    for row, scored in zip(net.rows[:20], csv.DictReader(own.stdout.splitlines()), strict=False):
        beliefs = kb.infer(atom if true else f"~{atom}" for atom, true in row.items())
        for name in (name for name in net.outputs if scored[f"{name}.decision"]):
            belief = beliefs[f"{name} = {scored[f'{name}.decision']}"]
            assert abs(belief.lower - float(scored[f"{name}.lower"])) < 1e-9, "the answers differ"
    clips = peer_seconds("clips", CLIPS_ROWS) * len(net.rows) / CLIPS_ROWS
    note = f"{len(net.outputs)} decisions a row; CLIPS scaled from {CLIPS_ROWS:,} rows"
    compare("100,000 rows on 200 rules", own.seconds, "CLIPS", clips, 50, note)


def written_chain(folder, arrow, size):
    links = "".join(f"a{n} {arrow} a{n + 1}\n" for n in range(size))
    return saved(folder / "chain.rules", "a0\n" + links)


def chains():
    def loaded_chain(folder, arrow, size):
        return workloads.chain(size).save(folder, arrow)

    for shape, save in ("facts", loaded_chain), ("rules", written_chain):
        for kind, arrow in ("certain", "->"), ("uncertain", "-0.99999->"):
            with scratch() as folder:
                runs = [
                    run(RULEDSL, "infer", save(folder, arrow, size)) for size in (1, 10_000, 40_000)
                ]
            assert [one.stdout.count("\n") for one in runs] == [1, 10_000, 40_000]
            past, longer = (one.seconds - runs[0].seconds for one in runs[1:])
            figures = f"{past:.2f} s past start-up (target 0.5), {longer:.2f} s at 40,000"
            report(f"chain of 10,000 {shape}, {kind}", figures, past < 0.5 and longer < 5 * past)


def thresholds():
    lines = "".join(f"Level > {n} -0.{n * 37 % 89 + 10}-> Flood\n" for n in range(10_000))
    levels = "".join(f"{n * 7919 % 100_000 / 10}\n" for n in range(100_000))
    with scratch() as folder:
        path, table = saved(folder / "a.rules", lines), saved(folder / "a.csv", "Level\n" + levels)
        for job, *options in (
            ("a fact", "--given=Level = 7000"),
            ("100,000 rows", "--data", table, "--query=Flood"),
        ):
            own = run(RULEDSL, "infer", path, *options, repeats=1)
            report(f"10,000 thresholds, {job}", f"{own.seconds:.2f} s, {own.peak_mb:.0f} MB")


def startup():
    clauses = "".join(f"0.9::a{n + 1} :- a{n}.\n" for n in range(10))
    with scratch() as folder:
        model = saved(folder / "chain.pl", f"a0.\n{clauses}query(a10).\n")
        problog = run(PEER_PYTHON, "-m", "problog", model, repeats=9)
        path = written_chain(folder, "-0.9->", 10)
        infer, lint = (run(RULEDSL, command, path, repeats=9) for command in ("infer", "lint"))
    assert "0.348678" in problog.stdout and "[0.3487," in infer.stdout, "the answers differ"
    compare("lint, 10 rules", lint.seconds, "ProbLog", problog.seconds, 1)
    compare("infer, 10 rules", infer.seconds, "ProbLog", problog.seconds, 1 / 1.5)


def ranking():
    with scratch() as folder:
        path = workloads.closure().save(folder, "-0.9->")
        for job, options in (
            ("as text", ["-o", folder / "all.txt"]),
            ("as CSV", ["-o", folder / "all.csv"]),
            ("the top 10", ["--top", "10"]),
        ):
            own = run(RULEDSL, "infer", path, *options, repeats=3)
            report(f"a million beliefs, {job}", f"{own.seconds:.3g} s, {own.peak_mb:.0f} MB")


def again():
    kb = ruledsl.parse(workloads.layered(10_000, 10, 1).for_ruledsl(facts=True))
    kb.infer()
    seconds, _ = best_of(lambda: str(kb.given("0.6: n0_1").infer()))
    report("a new fact on 10,000 rules", f"{1000 * seconds:.0f} ms (target 100 ms)", seconds < 0.1)


if __name__ == "__main__":
    names = "closure", "doubling", "pointers", "spread", "contacts", "join"
    jobs = {name: partial(relational, name) for name in names}
    main(
        jobs
        | {job.__name__: job for job in (rules, rows, chains, thresholds, startup, ranking, again)}
    )
