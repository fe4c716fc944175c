"""First-order formulas in negation normal form, with constructors that simplify."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Iterator
from itertools import count

from attrs import evolve, frozen

from ruledsl.program.logic import logical_variables
from ruledsl.syntax.tree import Comparison, Condition, Literal, Substitution, Term, Var, substitute


@frozen(cache_hash=True)
class And:
    parts: tuple[Formula, ...]


@frozen(cache_hash=True)
class Or:
    parts: tuple[Formula, ...]


@frozen(cache_hash=True)
class Exists:
    variables: tuple[Var, ...]
    body: Formula
    negated: bool = False


Formula = Condition | And | Or | Exists
"""Its literals are yes/no, and its comparisons are `=` and `!=`."""

ALWAYS = And(())
NEVER = Or(())


def negate(formula: Formula) -> Formula:
    match formula:
        case And(parts):
            return Or(tuple(map(negate, parts)))
        case Or(parts):
            return And(tuple(map(negate, parts)))
        case Exists():
            return evolve(formula, negated=not formula.negated)
        case Comparison():
            return evolve(formula, op="!=" if formula.op == "=" else "=")
    return formula.negated()


def conjuncts(formula: Formula) -> tuple[Formula, ...]:
    return formula.parts if isinstance(formula, And) else (formula,)


def all_of(formulas: Iterable[Formula]) -> Formula:
    parts = dict.fromkeys(part for formula in formulas for part in conjuncts(formula))
    if any(all(other in parts for other in conjuncts(negate(part))) for part in parts):
        return NEVER
    return next(iter(parts)) if len(parts) == 1 else And(tuple(parts))


def any_of(formulas: Iterable[Formula]) -> Formula:
    return negate(all_of(map(negate, formulas)))


def equal(left: Term, right: Term) -> Formula:
    if left == right:
        return ALWAYS
    if not isinstance(right, Var):
        return Comparison(left, "=", right) if isinstance(left, Var) else NEVER
    in_order = isinstance(left, Var) and left.name < right.name
    return Comparison(left, "=", right) if in_order else Comparison(right, "=", left)


def all_equal(left: Iterable[Term], right: Iterable[Term]) -> Formula:
    return all_of(map(equal, left, right))


def exists(variables: Collection[Var], body: Formula) -> Formula:
    """Existential quantification with miniscoping: only the conjuncts that need it go inside."""
    left, body = solve(variables, body)
    if not left or body == NEVER:
        return body
    inner = [part for part in conjuncts(body) if not set(left).isdisjoint(free(part))]
    outer = [part for part in conjuncts(body) if part not in inner]
    return all_of([*outer, Exists(left, all_of(inner))])


def solve(variables: Collection[Var], body: Formula) -> tuple[tuple[Var, ...], Formula]:
    """Eliminates each variable that an equality determines. Returns the rest and the new body."""
    left = dict.fromkeys(variables)
    while equality := next(_equalities(left, body), None):
        del left[equality[0]]
        body = bind(body, dict([equality]))
    return tuple(left), body


def _equalities(variables: Container[Var], body: Formula) -> Iterator[tuple[Var, Term]]:
    for part in conjuncts(body):
        if isinstance(part, Comparison) and part.op == "=":
            for one, other in (part.terms, part.terms[::-1]):
                if isinstance(one, Var) and one in variables:
                    yield one, other


def bind(formula: Formula, substitution: Substitution) -> Formula:
    """No quantifier in the formula may bind a variable that the substitution mentions."""
    match formula:
        case And(parts):
            return all_of(bind(part, substitution) for part in parts)
        case Or(parts):
            return any_of(bind(part, substitution) for part in parts)
        case Exists():
            return _with_body(formula, bind(formula.body, substitution))
        case Comparison():
            same = equal(*(substitute(term, substitution) for term in formula.terms))
            return same if formula.op == "=" else negate(same)
    return formula.bind(substitution)


def assuming(formula: Formula, known: Container[Formula]) -> Formula:
    """The formula simplified, given that the `known` formulas hold."""
    if formula in known:
        return ALWAYS
    if negate(formula) in known:
        return NEVER
    match formula:
        case And(parts):
            return all_of(assuming(part, known) for part in parts)
        case Or(parts):
            return any_of(assuming(part, known) for part in parts)
        case Exists():
            return _with_body(formula, assuming(formula.body, known))
    return formula


def propagate_units(formula: Formula) -> Formula:
    """Unit propagation: simplifies a conjunction's compound parts by its plain conditions."""
    parts = conjuncts(formula)
    plain = {part for part in parts if isinstance(part, Condition)}
    tidier = all_of(part if part in plain else assuming(part, plain) for part in parts)
    return formula if tidier == formula else propagate_units(tidier)


def _with_body(formula: Exists, body: Formula) -> Formula:
    if body == formula.body:
        return formula
    quantified = exists(formula.variables, body)
    return negate(quantified) if formula.negated else quantified


def free(formula: Formula) -> tuple[Var, ...]:
    """The free variables, in order of appearance."""
    match formula:
        case And(parts) | Or(parts):
            return tuple(dict.fromkeys(variable for part in parts for variable in free(part)))
        case Exists(variables, body):
            return tuple(variable for variable in free(body) if variable not in variables)
    return logical_variables(formula.terms)


def literals(formula: Formula) -> Iterator[Literal]:
    match formula:
        case And(parts) | Or(parts):
            for part in parts:
                yield from literals(part)
        case Exists():
            yield from literals(formula.body)
        case Literal():
            yield formula


def fresh(name: str, taken: set[str]) -> str:
    """`name`, numbered if it is in `taken`. Adds the result to `taken`."""
    numbered = (f"{name}{number if number > 1 else ''}" for number in count(1))
    chosen = next(candidate for candidate in numbered if candidate not in taken)
    taken.add(chosen)
    return chosen
