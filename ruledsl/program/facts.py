"""Normalises facts: Skolemises unnamed objects, finds clashes, and lets new facts replace old."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import TypeVar, cast

from attrs import evolve

from ruledsl.diagnostics import Diagnostic
from ruledsl.program.model import Signature
from ruledsl.program.normalise import canonical_literal
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom, Fact, Literal, Statement, Var, passes

S = TypeVar("S", bound=Statement)


def grounded(
    fact: Fact, signatures: Mapping[str, Signature], objects: Container[Constant], unnamed: set[str]
) -> list[Fact]:
    """The fact with fresh names, added to `unnamed`, for its unnamed objects; split if certain."""
    first = fact.alternatives[0]
    if (
        len(fact.alternatives) == len(first.literals) == 1
        and not first.variables
        and first.literals[0].op == "="
    ):
        return [fact]
    names: dict[Var, str] = {}
    for variable in dict.fromkeys(v for percept in fact.alternatives for v in percept.variables):
        candidates = (f"_{variable.name}" + (f"_{n}" if n > 1 else "") for n in count(1))
        names[variable] = next(c for c in candidates if c not in unnamed and c not in objects)
        unnamed.add(names[variable])
    alternatives = tuple(
        evolve(
            percept,
            literals=tuple(
                canonical_literal(one.bind(names) if names else one, signatures)
                for one in percept.literals
            ),
            variables=tuple(Var(names[variable]) for variable in percept.variables),
        )
        for percept in fact.alternatives
    )
    first = alternatives[0]
    if len(alternatives) > 1 or first.probability < 1 or first.variables:
        return [evolve(fact, alternatives=alternatives)]
    return [
        Fact.certain(*literals, span=literals[0].span)
        for literals in _by_variable(first.literals).values()
    ]


def variables_of(fact: Fact) -> list[Atom]:
    return [literal.atom for literal in fact.literals]


def distinct(facts: Iterable[Fact], faults: list[Diagnostic]) -> tuple[Fact, ...]:
    """The facts without repeats. Two that differ on one variable are a fault."""
    about: dict[Atom, Fact] = {}
    unique = []
    for fact in facts:
        clash = next(
            (one for one in fact.literals if about.setdefault(one.atom, fact) is not fact), None
        )
        if clash is None:
            unique.append(fact)
        elif (earlier := about[clash.atom]) != fact:
            message = f"two different facts speak of {clash.atom}"
            hint = "keep one; alternatives go in one fact, such as 0.6: C = red | 0.4: C = blue"
            related = ((earlier.span, "the other fact"),)
            faults.append(Diagnostic("two-facts", message, clash.span, hint, related=related))
    return tuple(unique)


def impossible(fact: Fact, signatures: Mapping[str, Signature]) -> Iterator[Diagnostic]:
    """A fault for each variable to which an alternative leaves no value."""
    for percept in fact.alternatives:
        if len(percept.literals) == 1:
            continue
        for atom, literals in _by_variable(percept.literals).items():
            signature = signatures[atom.name]
            tests = [(one.op, one.value) for one in literals if not isinstance(one.value, Var)]
            values = [
                value for op, value in tests if op == "="
            ] or signature.values * signature.closed
            if values and not any(all(passes(v, *test) for test in tests) for v in values):
                hint = "alternatives need probabilities, such as 0.6: C = red | 0.4: C = blue"
                yield Diagnostic(
                    "two-facts", f"this fact leaves {atom} no value", literals[-1].span, hint
                )


def replace(statements: Iterable[S], given: Sequence[Fact]) -> tuple[S | Fact, ...]:
    """The statements and the given facts. Of those on one variable, only the last speaks of it."""
    replaced: set[Atom] = set()
    newest = []
    for fact in reversed(given):
        newest.append(_without(fact, replaced))
        replaced.update(
            a for a in variables_of(fact) if not any(isinstance(t, Var) for t in a.args)
        )
    older: list[S | Fact | None] = list(statements)
    for place in speaking_of(older, {atom.name for atom in replaced}):
        older[place] = _without(cast(Fact, older[place]), replaced)
    return tuple(filter(None, (*older, *reversed(newest))))


def speaking_of(statements: Sequence[Statement | None], names: Container[str]) -> set[int]:
    """The places of the facts that mention one of the names."""
    return {
        place
        for place, fact in enumerate(statements)
        if type(fact) is Fact
        for percept in fact.alternatives
        for literal in percept.literals
        if literal.atom.name in names
    }


def _without(fact: Fact, replaced: Container[Atom]) -> Fact | None:
    """What a fact still says once other facts have taken over some of its variables."""
    if not any(literal.atom in replaced for literal in fact.literals):
        return fact
    alternatives = []
    for percept in fact.alternatives:
        literals = tuple(literal for literal in percept.literals if literal.atom not in replaced)
        if len(literals) == 1 and percept.probability < 1:
            # Doubled, it is still a conjunction, so the probability left over stays unassigned.
            literals *= 2
        if literals:
            alternatives.append(evolve(percept, literals=literals))
    return evolve(fact, alternatives=tuple(alternatives)) if alternatives else None


def _by_variable(literals: Iterable[Literal]) -> dict[Atom, list[Literal]]:
    groups: dict[Atom, list[Literal]] = defaultdict(list)
    for literal in literals:
        if literal not in (group := groups[literal.atom]):
            group.append(literal)
    return groups
