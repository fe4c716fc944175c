"""The linter, the formatter and the language server, on large files of several shapes."""

import asyncio
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import PEER_PYTHON, RULEDSL, report


def layered(count, rng):
    """A net in which each variable has four rules, one of them an exception."""
    for n in range(count // 4):
        a, b, c, d = (f"N{i}" for i in rng.sample(range(max(0, n - 900), n + 100), 4))
        for body in (a, f"{a} & {b}", f"{c} & ~{b}", f"{d} & {c} & {a}"):
            yield f"{body} -{rng.randint(5, 95) / 100}-> N{n + 100}"


def one_head(count, rng):
    bodies = set()
    while len(bodies) < count:
        bodies.add(tuple(sorted(rng.sample(range(300), rng.choice((2, 3, 3, 4))))))
    for body in sorted(bodies):
        conditions = " & ".join(f"F{i} = v{rng.randrange(3)}" for i in body)
        yield f"{conditions} -{rng.randint(5, 95) / 100}-> Risk"


def first_order(count, rng):
    for n in range(count // 2):
        a, b = rng.sample(range(max(0, n - 900), n + 100), 2)
        body = f"forall x y. P{a}(x) & R{n % 50}(x, y)"
        yield f"{body} -{rng.randint(50, 95) / 100}-> P{n + 100}(y)"
        yield f"{body} & P{b}(y) & x != y -{rng.randint(5, 45) / 100}-> P{n + 100}(y)"


def thresholds(count, rng):
    """Every rule overrides all those before it."""
    for n in range(count):
        yield f"Level > {n} -{(n + 1) / count:.6g}-> Flood"


def actions(count, rng):
    """Operators with several effects, each with an exception that restates them."""
    for n in range(count // 2):
        a, b, c, d = rng.sample(range(count // 20), 4)
        body, effects = f"forall x. S{a}(x) & S{b}(x)", f"~S{a}(x) & S{c}(x)"
        yield f"{body} -do{n // 5}(x),0.9-> {effects}"
        yield f"{body} & S{d}(x) -do{n // 5}(x)-> 0.3: {effects} | 0.1: Broken(x)"


SHAPES = (layered, one_head, first_order, thresholds, actions)


def write(folder, shape, count):
    path = Path(folder, f"{shape.__name__}.rules")
    path.write_text("".join(f"{rule}\n" for rule in shape(count, random.Random(1))))
    return path


_PARSE = """
import gc, sys
from ruledsl.syntax.parser import parse
gc.disable()
document = parse(open(sys.argv[1]).read())
gc.freeze()
"""


def large():
    """`lint` as a whole command, against a process that only parses."""
    with tempfile.TemporaryDirectory() as folder:
        for shape in SHAPES:
            path = write(folder, shape, 100_000)
            parsing = harness.run(sys.executable, "-c", _PARSE, path, repeats=1).cpu_seconds
            linting = harness.run(RULEDSL, "lint", path, repeats=1, ok=(0, 1)).cpu_seconds
            figures = (
                f"{linting:.2f} s, parsing {parsing:.2f} s: {linting / parsing:.2f}x (at most 2x)"
            )
            report(f"lint 100,000, {shape.__name__}", figures, linting <= 2 * parsing)


def small():
    steps = [(f"a{n}", f"a{n + 1}") for n in range(10)]
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "chain.rules"), Path(folder, "chain.pl")
        ours.write_text("".join(f"{a} -0.9-> {b}\n" for a, b in steps) + "a0\n")
        theirs.write_text("".join(f"0.9::{b} :- {a}.\n" for a, b in steps) + "a0.\nquery(a10).\n")
        linting = harness.run(RULEDSL, "lint", ours, repeats=9).seconds
        peer = harness.run(PEER_PYTHON, "-m", "problog", theirs, repeats=9).seconds
        harness.compare("lint 10 rules", linting, "ProbLog", peer, 1)


def formatting():
    with tempfile.TemporaryDirectory() as folder:
        path = write(folder, layered, 100_000)
        seconds = harness.run(RULEDSL, "fmt", "--check", path, repeats=1).cpu_seconds
        report("fmt 100,000, layered", f"{seconds:.2f} s")


async def _edit_times(path):
    """From each edit to its diagnostics. The edits make a warning, a syntax error, and neither."""
    from lsprotocol import types
    from pytest_lsp import make_test_lsp_client

    client = make_test_lsp_client()
    await client.start_io(RULEDSL, "lsp")
    await client.initialize_session(types.InitializeParams(types.ClientCapabilities()))
    uri, text, times = path.as_uri(), path.read_text(), []
    client.text_document_did_open(
        types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "ruledsl", 0, text))
    )
    await client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    lines = text.split("\n")
    line = lines[5000]
    edits = [(f"{line}\n{line}", 1), (f"{line} &", 1), (line, 0)] * 5
    for version, (new, added) in enumerate(edits, 1):
        lines[5000] = new
        whole = types.TextDocumentContentChangeWholeDocument("\n".join(lines))
        start = time.perf_counter()
        client.text_document_did_change(
            types.DidChangeTextDocumentParams(
                types.VersionedTextDocumentIdentifier(version, uri), [whole]
            )
        )
        await client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        times.append(time.perf_counter() - start)
        if sum(one.range.start.line in (5000, 5001) for one in client.diagnostics[uri]) != added:
            sys.exit(f"{path.name}: wrong diagnostics after an edit: {client.diagnostics[uri]}")
    await client.shutdown_session()
    await client.stop()
    return times


def editing():
    with tempfile.TemporaryDirectory() as folder:
        for shape in SHAPES:
            times = asyncio.run(_edit_times(write(folder, shape, 10_000)))
            median, worst = 1000 * statistics.median(times), 1000 * max(times)
            figures = f"median {median:.0f} ms, worst {worst:.0f} ms (at most 200 ms)"
            report(f"edit in 10,000, {shape.__name__}", figures, worst <= 200)


if __name__ == "__main__":
    harness.main({job.__name__: job for job in (small, large, editing, formatting)})
