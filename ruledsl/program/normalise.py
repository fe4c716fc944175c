"""Rewrites that spare the engines special cases: `!= true`, and deictic names."""

from collections.abc import Mapping
from typing import Any, TypeVar

from attrs import evolve, frozen

from ruledsl.program.model import Signature
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import (
    ActionRule,
    Atom,
    BeliefRule,
    Calculation,
    Comparison,
    Condition,
    Definition,
    Item,
    Literal,
    Reward,
    Term,
    Var,
    terms_of,
    with_terms,
)

S = TypeVar("S", BeliefRule, ActionRule, Definition, Item, Reward)


def canonical_literal(literal: Literal, signatures: Mapping[str, Signature]) -> Literal:
    """On a yes/no variable, `A != true` is `~A`."""
    if literal.op == "!=" and literal.value in (TRUE, FALSE):
        signature = signatures.get(literal.atom.name)
        if signature is None or signature.yes_no:
            return evolve(literal, op="=").negated()
    return literal


@frozen(eq=False, repr=False)
class Normaliser:
    signatures: Mapping[str, Signature]
    standing_for: Mapping[Term, Var]
    """The logical variable that takes the place of each deictic name."""

    @classmethod
    def of(
        cls, terms: list[Term], signatures: Mapping[str, Signature], defined: Mapping[str, str]
    ) -> "Normaliser":
        names = [t for t in terms if isinstance(t, str) and defined.get(t) == "the"]
        return cls(
            signatures, {n: Var(f"the {n}" if Var(n) in terms else n, listed=False) for n in names}
        )

    @property
    def variables(self) -> tuple[Var, ...]:
        return tuple(self.standing_for.values())

    def term(self, term: Term) -> Term:
        return self.standing_for.get(term, term)

    def atom(self, atom: Atom) -> Atom:
        return evolve(atom, args=tuple(map(self.term, atom.args)))

    def literal(self, literal: Literal) -> Literal:
        if isinstance(literal, Calculation):
            expression = with_terms(literal.expression, self.term)
            return Calculation.of(self.atom(literal.atom), expression, literal.span)
        literal = evolve(literal, atom=self.atom(literal.atom), value=self.term(literal.value))
        return canonical_literal(literal, self.signatures)

    def conditions(self, conditions: tuple[Condition, ...]) -> tuple[Condition, ...]:
        rewritten = (
            c.with_terms(self.term) if isinstance(c, Comparison) else self.literal(c)
            for c in conditions
        )
        return (*(Literal(Atom(str(n)), "=", v) for n, v in self.standing_for.items()), *rewritten)


def normalised(statement: S, signatures: Mapping[str, Signature], defined: Mapping[str, str]) -> S:
    """The statement as `Program` holds it, or itself if that is no different."""
    rewrite = Normaliser.of(terms_of(statement), signatures, defined)
    changes: dict[str, Any] = {"conditions": rewrite.conditions(statement.conditions)}
    if isinstance(statement, Item):
        changes |= {
            "action": rewrite.atom(statement.action),
            "effect": rewrite.literal(statement.effect),
        }
    else:
        changes["variables"] = statement.variables + rewrite.variables
    if isinstance(statement, Reward):
        changes["action"] = statement.action and rewrite.atom(statement.action)
        changes["amount"] = with_terms(statement.amount, rewrite.term)
    if isinstance(statement, Definition) and statement.expression is not None:
        changes["expression"] = with_terms(statement.expression, rewrite.term)
    if isinstance(statement, BeliefRule):
        changes["conclusion"] = rewrite.literal(statement.conclusion)
    if isinstance(statement, ActionRule):
        changes["action"] = statement.action and rewrite.atom(statement.action)
        changes["outcomes"] = tuple(
            evolve(outcome, effects=tuple(map(rewrite.literal, outcome.effects)))
            for outcome in statement.outcomes
        )
    rewritten = evolve(statement, **changes)
    return statement if rewritten == statement else rewritten
