"""Parent divorcing: a noisy-OR with many hidden causes becomes a chain of small ones.

Each link is a new hidden variable, which a few of the causes and the link before it bring about.
So the ways to fill a row grow with the number of causes, not with its power.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

from attrs import evolve

from ruledsl.program.model import Program, Signature
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import Atom, BeliefRule, Literal, reads

_WIDEST = 256  # joint values of a variable's hidden parents, above which it is divorced
_LINK_WIDTH = 16


def divorced(program: Program, names: Collection[str], sizes: Mapping[str, int]) -> Program:
    """`sizes` has each hidden variable's number of values.

    The rules keep their places. The certain rules that join the links come after them.
    """
    rules, combine = list(program.belief_rules), dict(program.combine)
    signatures: dict[str, Signature] = {}
    parents = [{one.atom.name for one in reads(r.conditions)} & sizes.keys() for r in rules]
    for name in sorted(program.combining("causes").intersection(names)):
        places = [p for p, rule in enumerate(program.belief_rules) if _concludes(rule, name)]
        if math.prod(sizes[n] for n in set[str]().union(*(parents[p] for p in places))) <= _WIDEST:
            continue
        for value in (TRUE, FALSE):
            side = [p for p in places if parents[p] and rules[p].conclusion.value == value]
            side = [p for p in side if _concludes(rules[p], name)]
            chain: list[Literal] = []
            for members in _batches(side, parents, sizes):
                link = f"\0{name} {len(signatures)}"  # no file can hold this name
                signatures[link], combine[link] = Signature(link, 0, (TRUE, FALSE), True), "causes"
                chain.append(Literal(Atom(link)))
                for place in members:
                    rules[place] = evolve(rules[place], conclusion=chain[-1])
            following = [*chain[1:], Literal(Atom(name), "=", value)]
            rules += (BeliefRule((a,), 1, b) for a, b in zip(chain, following, strict=False))
    if not signatures:
        return program
    return evolve(
        program,
        belief_rules=tuple(rules),
        signatures={**program.signatures, **signatures},
        concluded=program.concluded.union(signatures),
        combine=combine,
    )


def _concludes(rule: BeliefRule, name: str) -> bool:
    return rule.conclusion.atom.name == name


def _batches(
    places: Sequence[int], parents: Sequence[set[str]], sizes: Mapping[str, int]
) -> Iterator[list[int]]:
    """The rules in groups with few hidden parents. Sorting makes all the chains run alike."""
    members: list[int] = []
    read: set[str] = set()
    for place in sorted(places, key=lambda place: sorted(parents[place])):
        if members and math.prod(sizes[name] for name in read | parents[place]) > _LINK_WIDTH:
            yield members
            members, read = [], set()
        members.append(place)
        read |= parents[place]
    if members:
        yield members
