"""A set containment join on bitsets: the ground belief rules whose conditions imply another's.

It is a filter before `specificity`, and spares it the rows of a table, which exclude each other.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import product

from ruledsl.program.belief_rules import BeliefRules
from ruledsl.program.logic import implies
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Condition, Literal

# Past these, for the rules about one name, the set-trie alone is quicker than bitsets before it.
_MOST_BODIES = 20_000
_MOST_INEXACT = 64  # tests other than `=`


def nested_rules(rules: BeliefRules, domains: Mapping[str, Sequence[Constant]]) -> list[int]:
    """The numbers of the rules that may override or be overridden. A table's rows are not."""
    numbers: list[int] = []
    for rows in rules.about.values():
        if len(rows) == 1 and not rules.rows[rows[0]].variables:
            continue
        if any(rules.rows[row].variables for row in rows):
            nested: Iterable[int] = rows
        else:
            tests, bodies = rules.encoded
            places = _nested_bodies([bodies[row] for row in rows], tests, domains)
            nested = [rows[place] for place in places]
        for row in nested:
            numbers += range(rules.starts[row], rules.starts[row + 1])
    return sorted(numbers)


def _nested_bodies(
    bodies: Sequence[tuple[int, ...]],
    tests: Sequence[Condition],
    domains: Mapping[str, Sequence[Constant]],
) -> Iterable[int]:
    """The places of the ground bodies that may follow from a different one, or imply one.

    A body holds indices into `tests`. Each test has a bitset of the bodies that imply it.
    """
    if len(distinct := dict.fromkeys(bodies)) == 1:
        return ()
    having: dict[int, int] = defaultdict(int)
    for place, body in enumerate(distinct if len(distinct) <= _MOST_BODIES else ()):
        for test in body:
            having[test] |= 1 << place
    literals = {n: one for n in having if type(one := tests[n]) is Literal}
    inexact = [n for n, one in literals.items() if one.op != "="]
    if not having or len(literals) < len(having) or len(inexact) > _MOST_INEXACT:
        return range(len(bodies))
    implying = dict(having)
    for first, other in product(inexact, literals):
        if (name := literals[first].atom.name) == literals[other].atom.name:
            for given, wanted in (first, other), (other, first):
                if implies(tests[given], tests[wanted], domains.get(name, ())):
                    implying[wanted] |= having[given]
    nested, everything = 0, (1 << len(distinct)) - 1
    for place, body in enumerate(distinct):
        stricter = everything
        for test in body:
            stricter &= implying[test]
        if stricter != 1 << place:
            nested |= stricter
    if not nested:
        return ()
    chosen = {body for place, body in enumerate(distinct) if nested >> place & 1}
    return [place for place, body in enumerate(bodies) if body in chosen]
