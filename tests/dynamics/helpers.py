"""Programs and shorthands that several of these tests use."""

import json
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
BLOCKS = EXAMPLES / "blocks.rules"
FAILS = "forall x. {}Up(x) -a,0.1-> ~Up(x)\n"
SPREADS = FAILS.format("") + "forall x y. L(x, y) & ~Up(y) -a,0.3-> ~Up(x)\n-a,0.2-> Up(m0)\n"


def each(fact, count):
    """The fact for m0, m1, ...; `{1}` is the next machine in a ring."""
    return "".join(fact.format(f"m{k}", f"m{(k + 1) % count}") + "\n" for k in range(count))


def percept(count, literals):
    names = " ".join(f"m{number}" for number in range(count))
    return f"exists {names}. " + " & ".join(each(literals, count).splitlines())


def answer(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)
