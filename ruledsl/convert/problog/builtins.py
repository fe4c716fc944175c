"""ProbLog's built-in functions, and those of its built-in predicates that are finite relations."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ruledsl.syntax.constants import Constant

CONSTANTS: dict[object, float] = {"pi": math.pi, "e": math.e}

UNARY: dict[str, Callable[[Any], Any]] = {
    **{name: getattr(math, name) for name in ("exp", "log", "log10", "sqrt", "floor", "erf")},
    **{name: getattr(math, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "tanh")},
    "abs": abs,
    "ceiling": math.ceil,
    "float": float,
    "integer": int,
    "round": round,
    "sign": lambda number: (number > 0) - (number < 0),
    "truncate": int,
}

BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    **dict.fromkeys(("//", "div"), operator.floordiv),
    **dict.fromkeys(("mod", "rem"), operator.mod),
    **dict.fromkeys(("**", "^"), math.pow),
    "min": min,
    "max": max,
}

TESTS = {"is": "=", "=:=": "=", "=\\=": "!=", "<": "<", "=<": "<=", ">": ">", ">=": ">="}
IDENTITIES = {"=": "=", "==": "=", "\\=": "!=", "\\==": "!="}
OUTPUT = {"nl", "write", "writeln", "writenl", "debugprint"}


class BuiltinRelation(NamedTuple):
    modes: tuple[tuple[int, ...], ...]
    """Each set of arguments that is enough to find the others."""
    solve: Callable[..., Iterable[tuple[Constant, ...]]]
    """The rows that may fit these arguments, of which the unbound are None."""

    def is_ready(self, bound: Sequence[bool]) -> bool:
        return any(all(bound[place] for place in places) for places in self.modes)


def _between(low: Any, high: Any, value: Any) -> Iterable[tuple[int, int, int]]:
    if not isinstance(low, int) or not isinstance(high, int):
        return ()
    numbers = range(low, high + 1)
    if value is not None:
        return [(low, high, value)] * (isinstance(value, int) and value in numbers)
    return ((low, high, number) for number in numbers)


def _plus(left: Any, right: Any, total: Any) -> list[tuple[int, int, int]]:
    if not all(isinstance(number, int | None) for number in (left, right, total)):
        return []
    left = total - right if left is None else left
    right = total - left if right is None else right
    return [(left, right, left + right)]


def _successor(number: Any, following: Any) -> list[tuple[int, int]]:
    return [(low, high) for low, _, high in _plus(number, 1, following)]


def _precedes(left: Any, right: Any) -> list[tuple[Constant, Constant]]:
    """The standard order of terms: numbers and then names. ProbLog sorts both by their text."""
    first, second = ((isinstance(term, str), str(term)) for term in (left, right))
    return [(left, right)] * (first < second)


def _of_type(kind: Any) -> BuiltinRelation:
    return BuiltinRelation(((0,),), lambda value: [(value,)] * isinstance(value, kind))


RELATIONS: dict[tuple[object, int], BuiltinRelation] = {
    ("between", 3): BuiltinRelation(((0, 1),), _between),
    ("plus", 3): BuiltinRelation(((0, 1), (0, 2), (1, 2)), _plus),
    ("succ", 2): BuiltinRelation(((0,), (1,)), _successor),
    ("@<", 2): BuiltinRelation(((0, 1),), _precedes),
    ("atom", 1): _of_type(str),
    ("atomic", 1): _of_type(Constant),
    ("number", 1): _of_type(int | float),
}

UNSUPPORTED = {
    *((name, 1) for name in ("once", "integer", "float", "compound", "callable", "is_list")),
    *((name, 1) for name in ("possible", "assertz", "retract", "consult", "error", "cut")),
    *((name, 2) for name in ("length", "sort", "clause", "atom_number", "subquery", "member")),
    *((name, 3) for name in ("findall", "all", "functor", "arg", "compare", "subquery", "clause")),
    *(("call", arity) for arity in range(1, 10)),
}
"""Built-ins that rules cannot express. They are refused even where unknown predicates fail."""
