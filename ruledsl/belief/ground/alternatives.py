"""A fact as a mass function (Dempster-Shafer): alternatives, and the values that each allows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from attrs import field, frozen

from ruledsl.program.model import Signature
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import TOLERANCE, Atom, Fact, Literal, passes


@frozen
class AllowedValues:
    """The values that an alternative leaves a variable: `only` one, or all but the `excluded`."""

    signature: Signature = field(eq=False)
    only: Constant | None
    excluded: frozenset[Constant] = frozenset()

    def implies(self, op: str, bound: Constant) -> bool:
        if self.only is not None:
            return passes(self.only, op, bound)
        if op == "!=" and bound in self.excluded:
            return True
        left = (value for value in self.signature.values if value not in self.excluded)
        return self.signature.closed and all(passes(value, op, bound) for value in left)

    def refutes(self, op: str, bound: Constant) -> bool:
        if self.only is not None:
            return not passes(self.only, op, bound)
        if op == "=" and bound in self.excluded:
            return True
        left = (value for value in self.signature.values if value not in self.excluded)
        return self.signature.closed and not any(passes(value, op, bound) for value in left)


Alternative = tuple[float, dict[Atom, AllowedValues]]


def read_alternatives(fact: Fact, signatures: Mapping[str, Signature]) -> list[Alternative]:
    """The fact's alternatives, and "none of these" if that narrows down the values."""
    alternatives = []
    for percept in fact.alternatives:
        about = defaultdict(list)
        for literal in percept.literals:
            about[literal.atom].append((literal.op, cast(Constant, literal.value)))
        allowed = {atom: _allowed(signatures[atom.name], tests) for atom, tests in about.items()}
        alternatives.append((percept.probability, {a: one for a, one in allowed.items() if one}))
    literals, rest = fact.literals, 1 - sum(probability for probability, _ in alternatives)
    atom = literals[0].atom
    if (
        rest > TOLERANCE
        and len(literals) == len(alternatives)
        and all(a.atom == atom for a in literals)
    ):
        tests = [("!=" if one.op == "=" else "=", cast(Constant, one.value)) for one in literals]
        if others := _allowed(signatures[atom.name], tests):
            alternatives.append((rest, {atom: others}))
    return alternatives


def _allowed(signature: Signature, tests: Sequence[tuple[str, Constant]]) -> AllowedValues | None:
    named = {value for op, value in tests if op == "="}
    excluded = frozenset(value for op, value in tests if op == "!=")
    if not named and signature.closed and len(excluded) + 1 >= len(signature.values):
        named = set(signature.values) - excluded
    elif not named:
        return AllowedValues(signature, None, excluded)
    return (
        AllowedValues(signature, named.pop()) if len(named) == 1 and not named & excluded else None
    )


def marginal(choices: Iterable[Alternative], atom: Atom) -> dict[AllowedValues, float]:
    """The probability of each set of values that the alternatives allow one variable."""
    shares: dict[AllowedValues, float] = defaultdict(float)
    for probability, allowed in choices:
        if probability and atom in allowed:
            shares[allowed[atom]] += probability
    return shares


def total_implying(choices: Iterable[Alternative], conditions: Sequence[Literal]) -> float:
    """The total probability of the alternatives that imply all the conditions."""
    return sum(
        probability
        for probability, allowed in choices
        if all(
            c.atom in allowed and allowed[c.atom].implies(c.op, cast(Constant, c.value))
            for c in conditions
        )
    )


def total_refuting(choices: Iterable[Alternative], conditions: Sequence[Literal]) -> float:
    """The total probability of the alternatives that rule out one of the conditions."""
    return sum(
        probability
        for probability, allowed in choices
        if any(
            c.atom in allowed and allowed[c.atom].refutes(c.op, cast(Constant, c.value))
            for c in conditions
        )
    )
