"""Small operations on conditions, shared by explanations, audits and consultations."""

from collections.abc import Iterable, Sequence

from ruledsl.program.logic import implies
from ruledsl.syntax.tree import Atom, Condition, Literal, Substitution, Term, Var

_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def opposite(literal: Literal) -> Literal:
    if literal.op in _OPPOSITE:
        return Literal(literal.atom, _OPPOSITE[literal.op], literal.value)
    return literal.negated()


def tightest(conditions: Iterable[Condition]) -> tuple[Condition, ...]:
    """The conditions without those that follow from another."""
    kept: list[Condition] = []
    for condition in conditions:
        if not any(implies(other, condition) for other in kept):
            kept = [*(other for other in kept if not implies(condition, other)), condition]
    return tuple(kept)


def unbound(terms: Iterable[Term]) -> list[Var]:
    return list(dict.fromkeys(term for term in terms if isinstance(term, Var)))


def fitted(pattern: Sequence[Term], terms: Sequence[Term]) -> Substitution | None:
    """The binding that makes a pattern these constants, if there is one."""
    bound: dict[Var, Term] = {}
    for own, term in zip(pattern, terms, strict=True):
        if (bound.setdefault(own, term) if isinstance(own, Var) else own) != term:
            return None
    return bound


def fitted_atom(pattern: Atom, atom: Atom) -> Substitution | None:
    return fitted(pattern.args, atom.args) if pattern.name == atom.name else None
