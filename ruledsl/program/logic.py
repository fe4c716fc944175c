"""The logic of conditions: matching, unification, negation, entailment and satisfiability.

Entailment is between single conditions, as rule specificity needs it.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, cast

from attrs import evolve

from ruledsl.diagnostics import NOWHERE
from ruledsl.program.model import Program
from ruledsl.syntax.constants import FALSE, TRUE, Constant, instant
from ruledsl.syntax.tree import (
    BLANK,
    ORDERINGS,
    Abbreviation,
    Atom,
    Comparison,
    Condition,
    Expression,
    Literal,
    Node,
    Statement,
    Substitution,
    Term,
    Var,
    as_written,
    conditions_of,
    passes,
    substitute,
    terms_of,
)

_MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_OPPOSITE = {"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_WEAKER = {"<": ("<=", "!="), ">": (">=", "!=")}

C = TypeVar("C", bound=Condition)


def logical_variables(terms: Iterable[Term]) -> tuple[Var, ...]:
    """The logical variables among the terms, once each and in order."""
    return tuple(dict.fromkeys(term for term in terms if isinstance(term, Var)))


def ranging_variables(body: Statement) -> tuple[Var, ...]:
    """The logical variables that range over the objects, since nothing matches them to a value."""
    if not (variables := logical_variables(terms_of(body))):
        return ()
    action = getattr(body, "action", None)
    matched = {*(action.args if action else ()), *matched_terms(body)}
    return tuple(one for one in variables if one not in matched and one.listed)


def matched_terms(body: Statement) -> set[Term]:
    """The terms to which a type or a positive condition gives a value."""
    literals = (*getattr(body, "types", ()), *conditions_of(body))
    matching = (c for c in literals if isinstance(c, Literal) and c.op == "=" and c.value != FALSE)
    return {term for condition in matching for term in condition.terms}


def general_terms(arity: int) -> tuple[Var, ...]:
    """Distinct logical variables, for the most general atom of a name."""
    return tuple(Var("xyz"[n] if arity <= 3 else f"x{n + 1}") for n in range(arity))


def is_ground(atom: Atom) -> bool:
    return not any(isinstance(term, Var) for term in atom.args)


def match_terms(
    pattern: Sequence[Term], terms: Sequence[Term], start: Substitution | None = None
) -> Substitution | None:
    """One-way matching: the extension of `start` that turns the pattern into the terms, if any."""
    bound = dict(start or {})
    for wanted, term in zip(pattern, terms, strict=True):
        if (bound.setdefault(wanted, term) if isinstance(wanted, Var) else wanted) != term:
            return None
    return bound


def match_atom(pattern: Atom, atom: Atom, start: Substitution | None = None) -> Substitution | None:
    return match_terms(pattern.args, atom.args, start) if pattern.name == atom.name else None


def unify(pairs: Iterable[tuple[Term, Term]]) -> Substitution | None:
    """The most general unifier of the pairs, if any. Of two variables, it replaces the right."""
    unifier: dict[Var, Term] = {}
    for pair in pairs:
        left, right = (substitute(term, unifier) for term in pair)
        if left == right:
            continue
        old, new = (right, left) if isinstance(right, Var) else (left, right)
        if not isinstance(old, Var):
            return None
        unifier = {v: new if term == old else term for v, term in unifier.items()} | {old: new}
    return unifier


def mirrored(comparison: Comparison) -> Comparison:
    """The same comparison with its sides swapped."""
    return Comparison(comparison.right, _MIRRORED[comparison.op], comparison.left)


def opposite(condition: C) -> C:
    """The condition with the opposite operator: `A` gives `A != true`."""
    if isinstance(condition, Abbreviation):
        return cast(
            C, opposite(Literal(condition.atom, condition.op, condition.value, condition.lag))
        )
    flipped: Any = condition
    return cast(C, evolve(flipped, op=_OPPOSITE[condition.op], span=NOWHERE))


def negation(literal: Literal) -> Literal:
    """The opposite of a literal as a person would write it: `A` gives `~A`."""
    return opposite(literal) if literal.op in ORDERINGS else literal.negated()


def narrows(op: str, value: Expression, other_op: str, other: Expression) -> bool:
    """Whether everything that passes `op value` passes `other_op other`."""
    if value == other:
        if op == "=" and (isinstance(value, int | float) or instant(value) is not None):
            return other_op in ("=", "<=", ">=")
        return other_op == op or other_op in _WEAKER.get(op, ())
    if isinstance(value, Var | Node) or isinstance(other, Var | Node):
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
    if isinstance(given, Abbreviation) or isinstance(wanted, Abbreviation):
        return implies(as_written(given), as_written(wanted), values)
    if isinstance(given, Literal) and isinstance(wanted, Literal):
        if given.atom.name != wanted.atom.name:
            return False
        if wanted.has_blank:
            return _witnesses(given, wanted)
        if given.atom.args != wanted.atom.args or given.lag != wanted.lag:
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


def is_denial(literal: Literal) -> bool:
    """Whether a condition with `_` says that nothing fits."""
    return (literal.op, literal.value) in (("=", FALSE), ("!=", TRUE), ("!=", BLANK))


def _witnesses(given: Literal, wanted: Literal) -> bool:
    """Whether a condition with `_` follows from one that may say what that something is."""
    if is_denial(wanted) or given.lag != wanted.lag:
        return given == wanted
    pairs = zip(given.terms, wanted.terms, strict=False)
    *args, value = (term if place == BLANK else place for term, place in pairs)
    return tuple(args) == given.atom.args and narrows(given.op, given.value, wanted.op, value)


def plainly_true(condition: Condition) -> bool:
    """`x = x`, or a comparison of constants that holds."""
    if not isinstance(condition, Comparison):
        return False
    left, right = condition.left, condition.right
    if isinstance(left, Var | Node) or isinstance(right, Var | Node):
        return isinstance(left, Var) and left == right and condition.op == "="
    return passes(left, condition.op, right)


def follows(wanted: Condition, conditions: Iterable[Condition]) -> bool:
    """Whether one of the conditions implies `wanted`."""
    return any(implies(given, wanted) for given in conditions)


def tightest(conditions: Iterable[C]) -> tuple[C, ...]:
    """The conditions without those that another implies. Of equivalent ones, the first is kept."""
    needed: list[C] = []
    for condition in conditions:
        if not follows(condition, needed):
            needed = [*(other for other in needed if not implies(condition, other)), condition]
    return tuple(needed)


def redundant(conditions: Sequence[Condition]) -> Iterator[tuple[int, Condition]]:
    """The position of each condition that adds nothing, with a needed one that implies it."""
    for places in _by_subject(conditions):
        if len(places) == 1:
            continue
        first: dict[Condition, int] = {}
        for place in places:
            first.setdefault(conditions[place], place)
        # `X != v` implies only itself, so a long run of these need not be compared in pairs.
        needed = tightest(one for one in first if one.op != "!=" or isinstance(one, Comparison))
        for place in places:
            condition = conditions[place]
            reason = first[next((one for one in needed if implies(one, condition)), condition)]
            if reason != place:
                yield place, conditions[reason]


def simplified(conditions: Sequence[Condition]) -> tuple[Condition, ...]:
    """The conditions without the redundant and the plainly true ones."""
    needless = {place for place, _ in redundant(conditions)}
    return tuple(c for i, c in enumerate(conditions) if i not in needless and not plainly_true(c))


def unsatisfiable(
    conditions: Sequence[Condition], program: Program, state: bool
) -> Sequence[Condition]:
    """Some of the conditions that cannot hold together, or none.

    In a `state` a variable may have no value, and then it passes every `!=`.
    """
    for places in _by_subject(conditions):
        group = [conditions[place] for place in places]
        first = group[0]
        if isinstance(first, Comparison):
            for one in group:
                if isinstance(one, Comparison) and _never_true(one):
                    return (one,)
        elif _compared(first) is first and not _value_left(first, group, program, state):
            return group
        for given in group if len(group) > 1 else ():
            for other in group if given.op != "!=" else ():
                if other is not given and implies(given, opposite(_compared(other))):
                    return given, other
    return ()


def _compared(condition: Condition) -> Condition:
    """The comparison that the condition abbreviates, or else the condition."""
    written = as_written(condition)
    return written if isinstance(written, Comparison) else condition


def _by_subject(conditions: Sequence[Condition]) -> Iterable[list[int]]:
    """The conditions' positions, grouped by the variable or the terms that they test."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for place, one in enumerate(conditions):
        if isinstance(one, Comparison):
            groups[frozenset(logical_variables(one.terms))].append(place)
        elif isinstance(written := as_written(one), Comparison):
            groups[frozenset((written.left, written.right)), Abbreviation].append(place)
        else:
            groups[one.atom.name, one.atom.args, one.lag].append(place)
    return groups.values()


def _never_true(comparison: Comparison) -> bool:
    sides = left, right = comparison.left, comparison.right
    if comparison.op in ORDERINGS and any(type(s) is str and instant(s) is None for s in sides):
        return True
    return plainly_true(opposite(comparison)) or (left == right and comparison.op in ("<", ">"))


def _value_left(first: Literal, group: list[Condition], program: Program, state: bool) -> bool:
    """Whether some value of the variable passes all of these tests on it."""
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
