"""A belief rule, read as giving one value a probability."""

from collections.abc import Iterable, Mapping

from ruledsl.program.model import Program, Signature
from ruledsl.syntax.tree import TOLERANCE, BeliefRule, Literal, Term, Var

Chance = tuple[Term, float]


def chance_of(rule: BeliefRule, signatures: Mapping[str, Signature]) -> Chance:
    """`V != v` at 0.8 gives `v` 0.2. Of a variable with two values, the first is always used."""
    conclusion = rule.conclusion
    value, p = conclusion.value, rule.probability
    if conclusion.op == "!=":
        p = 1 - p
    signature = signatures[conclusion.atom.name]
    if signature.closed and len(signature.values) == 2 and value == signature.values[1]:
        return signature.values[0], 1 - p
    return value, p


def value_text(rule: BeliefRule, value: Term, program: Program) -> str:
    return program.show(Literal(rule.conclusion.atom, "=", value))


def base_rates(
    rules: Iterable[BeliefRule], signatures: Mapping[str, Signature]
) -> dict[Term, float]:
    rates: dict[Term, list[float]] = {}
    for rule in rules:
        if not rule.conditions:
            value, p = chance_of(rule, signatures)
            rates.setdefault(value, []).append(p)
    return {value: sum(own) / len(own) for value, own in rates.items()}


def side(chance: Chance, rates: Mapping[Term, float]) -> int:
    """1 for its value, -1 against it, and 0 at the base rate."""
    lift = chance[1] - rates.get(chance[0], 0.5)
    return (lift > TOLERANCE) - (lift < -TOLERANCE)


def exclusive(one: Chance, other: Chance) -> bool:
    """Whether both cannot be true of one case."""
    (value, p), (other_value, q) = one, other
    if isinstance(value, Var) or isinstance(other_value, Var):
        return False
    return abs(p - q) > TOLERANCE if value == other_value else p + q > 1 + TOLERANCE
