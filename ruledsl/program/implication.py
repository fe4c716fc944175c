"""When one condition follows from another."""

from collections.abc import Sequence

from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import ORDERINGS, Comparison, Condition, Literal, Term, Var, passes

_MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_WEAKER = {"<": ("<=", "!="), ">": (">=", "!=")}


def narrows(op: str, value: Term, other_op: str, other: Term) -> bool:
    """Whether everything that passes `op value` passes `other_op other`."""
    if value == other:
        if op == "=" and isinstance(value, int | float):
            return other_op in ("=", "<=", ">=")
        return other_op == op or other_op in _WEAKER.get(op, ())
    if isinstance(value, Var) or isinstance(other, Var):
        return False
    if op == "=":
        return passes(value, other_op, other)
    if op not in ORDERINGS:
        return False
    if other_op == "!=":
        return not passes(other, op, value)
    return other_op[0] == op[0] and passes(value, op[0], other)


def implies(given: Condition, wanted: Condition, values: Sequence[Constant] = ()) -> bool:
    """Whether `wanted` follows from `given`. `values` are all of the variable's, if known."""
    if isinstance(given, Literal) and isinstance(wanted, Literal):
        if given.atom != wanted.atom or given.lag != wanted.lag:
            return False
        first, second = given.value, wanted.value
        if narrows(given.op, first, wanted.op, second):
            return True
        if given.op == "=" or not values or isinstance(first, Var) or isinstance(second, Var):
            return False
        return all(passes(v, wanted.op, second) for v in values if passes(v, given.op, first))
    if isinstance(given, Comparison) and isinstance(wanted, Comparison):
        return any(
            one.left == other.left and narrows(one.op, one.right, other.op, other.right)
            for one in (given, mirrored(given))
            for other in (wanted, mirrored(wanted))
        )
    return False


def mirrored(comparison: Comparison) -> Comparison:
    return Comparison(comparison.right, _MIRRORED[comparison.op], comparison.left)


def plainly_true(condition: Condition) -> bool:
    """`x = x`, or a comparison of constants that holds."""
    if not isinstance(condition, Comparison):
        return False
    left, right = condition.terms
    if isinstance(left, Var) or isinstance(right, Var):
        return left == right and condition.op == "="
    return passes(left, condition.op, right)
