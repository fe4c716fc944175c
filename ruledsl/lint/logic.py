"""Whether conditions can hold together."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

from attrs import evolve

from ruledsl.lint.context import grouped
from ruledsl.program.logic import implies, plainly_true
from ruledsl.program.model import Program
from ruledsl.syntax.tree import ORDERINGS, Comparison, Condition, Literal, Var, passes

_OPPOSITE = {"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def opposite(condition: Condition) -> Condition:
    if isinstance(condition, Comparison):
        return Comparison(condition.left, _OPPOSITE[condition.op], condition.right)
    return Literal(condition.atom, _OPPOSITE[condition.op], condition.value, condition.lag)


def follows(wanted: Condition, conditions: Iterable[Condition]) -> bool:
    return any(implies(given, wanted) for given in conditions)


def by_subject(conditions: Iterable[Condition]) -> Iterable[list[Condition]]:
    """The conditions, grouped by what they test."""
    return grouped(conditions, _subject).values()


def _subject(condition: Condition) -> Hashable:
    if isinstance(condition, Comparison):
        return frozenset(term for term in condition.terms if isinstance(term, Var))
    return condition.atom.name, condition.atom.args, condition.lag


def clash(conditions: Sequence[Condition], program: Program, state: bool) -> Sequence[Condition]:
    """Some of the conditions that cannot hold together, if there are any.

    In a `state` a variable may have no value, and then it passes every `!=`.
    """
    for group in by_subject(conditions):
        first = group[0]
        if isinstance(first, Comparison):
            for one in group:
                if _never_true(one):
                    return (one,)
        elif not _value_left(first, group, program, state):
            return group
        for given in group if len(group) > 1 else ():
            for other in group if given.op != "!=" else ():
                if other is not given and implies(given, opposite(other)):
                    return given, other
    return ()


def _never_true(comparison: Condition) -> bool:
    left, right = comparison.terms
    if comparison.op in ORDERINGS and str in (type(left), type(right)):
        return True
    return plainly_true(opposite(comparison)) or (left == right and comparison.op in ("<", ">"))


def _value_left(first: Literal, group: list[Condition], program: Program, state: bool) -> bool:
    tests = [(one.op, bound) for one in group if not isinstance(bound := one.terms[-1], Var)]
    signature = program.signatures[first.atom.name]
    if program.defined.get(signature.name) == "count":
        return all(passes(0, op, bound) for op, bound in tests if op in ("<", "<="))
    excluded = {bound for op, bound in tests if op == "!="}
    tests = [test for test in tests if test[0] != "!="]
    if not signature.closed or (state and not tests):
        return True
    candidates = [bound for op, bound in tests if op == "="][:1] or signature.values
    return any(v not in excluded and all(passes(v, *test) for test in tests) for v in candidates)


def implied(conditions: Sequence[Condition]) -> Iterator[tuple[Condition, Condition]]:
    """Each condition that adds nothing, with one that implies it and is not itself listed."""
    for group in by_subject(conditions):
        if len(group) == 1:
            continue
        distinct: dict[Condition, Condition] = {}
        for one in group:
            distinct.setdefault(one, one)
        # Of two that imply each other, such as `x != y` and `y != x`, the first is kept.
        strong = [one for one in distinct if one.op != "!=" or isinstance(one, Comparison)]
        kept: list[Condition] = []
        for one in strong:
            if not follows(one, kept):
                kept = [*(other for other in kept if not implies(one, other)), one]
        for one in group:
            reason = next((other for other in kept if implies(other, one)), distinct[one])
            if reason is not one:
                yield one, reason


def without_implied(conditions: Sequence[Condition]) -> tuple[Condition, ...]:
    copies = [evolve(condition) for condition in conditions]  # one object may be listed twice
    needless = {id(one) for one, _ in implied(copies)}
    return tuple(one for one in copies if id(one) not in needless and not plainly_true(one))
