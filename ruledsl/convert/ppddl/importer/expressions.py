"""Recursive-descent parsing of PPDDL's conditions, effects and amounts."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import reduce

from ruledsl.convert.errors import fault
from ruledsl.convert.ppddl.effects import (
    NOTHING,
    AndEffect,
    Effect,
    ForallEffect,
    ProbabilisticEffect,
    WhenEffect,
)
from ruledsl.convert.ppddl.formulas import (
    ALWAYS,
    Formula,
    all_of,
    any_of,
    equal,
    exists,
    fresh,
    negate,
)
from ruledsl.convert.ppddl.importer import sexpressions
from ruledsl.convert.ppddl.importer.sexpressions import (
    PddlList,
    PddlWord,
    SExpression,
    operands,
    unsupported,
)
from ruledsl.convert.ppddl.importer.task import Payment, PlanningTask
from ruledsl.diagnostics import did_you_mean
from ruledsl.syntax.constants import FALSE, constant, spell
from ruledsl.syntax.lexer import is_name
from ruledsl.syntax.tree import (
    TOLERANCE,
    Arithmetic,
    Atom,
    Expression,
    Literal,
    Reading,
    Term,
    Var,
)

Scope = Mapping[str, Var]

SCORES = ("reward", "total-cost")
NUMERIC = "numeric fluents have no counterpart in rules; use a predicate for each level"
_REFUSED = {
    **dict.fromkeys(["<", "<=", ">", ">=", "assign", "scale-up", "scale-down"], NUMERIC),
    **dict.fromkeys(["increase", "decrease"], NUMERIC),
    "oneof": "give the outcomes probabilities, with `probabilistic`",
    "preference": "rules have no preferences; remove it",
}
_PROBABILITY = re.compile(
    r"(\d{1,99}\.?\d{0,99}|\.\d{1,99})(e[-+]?\d{1,3})?|\d{1,99}/[1-9]\d{0,99}"
)


def type_predicates(task: PlanningTask, kind: PddlWord) -> tuple[str, ...]:
    if kind.text not in task.types:
        hint = did_you_mean(kind.text, task.types, "list it in (:types ...)")
        raise fault("pddl", f"the type {kind.text} is not declared", kind.span, hint)
    return task.types[kind.text]


class ExpressionParser:
    """Parses the conditions and effects of one action, axiom or problem.

    Logical variables are standardised apart, so that no quantifier captures another's.
    """

    def __init__(self, task: PlanningTask) -> None:
        self.task = task
        self.names = {name for name, arity in task.predicates.items() if not arity}
        self.names |= {"_", "forall", "exists"}
        self.payments: list[Payment] = []

    def declare(
        self, typed: Sequence[tuple[PddlWord, tuple[PddlWord, ...]]]
    ) -> tuple[dict[str, Var], Formula]:
        """New variables, and the condition that they have their types."""
        scope: dict[str, Var] = {}
        tests = []
        for name, kinds in typed:
            if not name.text.startswith("?"):
                raise sexpressions.expected("a variable such as ?x", name)
            if name.text in scope:
                raise fault("pddl", f"{name.text} is listed twice", name.span, "rename one")
            plain = re.sub(r"-(?=\d)", "_", name.text[1:])  # n-1 would read as arithmetic
            variable = scope[name.text] = Var(fresh(plain if is_name(plain) else "x", self.names))
            alternatives = [
                all_of(Literal(Atom(predicate, (variable,))) for predicate in predicates[:1])
                for predicates in (type_predicates(self.task, kind) for kind in kinds)
            ]
            tests += [any_of(alternatives)] if alternatives else []
        return scope, all_of(tests)

    def parameters(self, form: SExpression) -> tuple[dict[str, Var], Formula]:
        return self.declare(
            sexpressions.typed_list(sexpressions.group(form, "a list of variables").items)
        )

    def condition(self, written: SExpression, scope: Scope) -> Formula:
        form = self._compound(written, "a condition")
        match form.head if form.items else "and":
            case "and":
                return all_of([self.condition(part, scope) for part in form.rest])
            case "or":
                return any_of([self.condition(part, scope) for part in form.rest])
            case "not":
                return negate(self.condition(operands(form, "CONDITION")[0], scope))
            case "imply":
                first, then = (self.condition(part, scope) for part in operands(form, "IF", "THEN"))
                return any_of([negate(first), then])
            case "exists" | "forall":
                listed, inner = operands(form, "(VARIABLES)", "CONDITION")
                new, types = self.parameters(listed)
                body = self.condition(inner, {**scope, **new})
                if form.head == "exists":
                    return exists(new.values(), all_of([types, body]))
                return negate(exists(new.values(), all_of([types, negate(body)])))
            case "=":
                if any(isinstance(side, PddlList) for side in form.rest):
                    raise unsupported(form, NUMERIC)
                return equal(*(self.term(side, scope) for side in operands(form, "TERM", "TERM")))
        return Literal(self.atom(form, scope), span=form.span)

    def effect(self, written: SExpression, scope: Scope) -> Effect:
        form = self._compound(written, "an effect")
        match form.head if form.items else "and":
            case "and":
                return AndEffect(tuple(self.effect(part, scope) for part in form.rest))
            case "not":
                atom = self._changed(self._compound(operands(form, "ATOM")[0], "an atom"), scope)
                return Literal(atom, "=", FALSE, span=form.span)
            case "when":
                condition, inner = operands(form, "CONDITION", "EFFECT")
                test = self.condition(condition, scope)
                return WhenEffect(test, self._nested(inner, scope, test))
            case "forall":
                listed, inner = operands(form, "(VARIABLES)", "EFFECT")
                new, types = self.parameters(listed)
                body = WhenEffect(
                    types, self._nested(inner, {**scope, **new}, types, tuple(new.values()))
                )
                return ForallEffect(tuple(new.values()), body, form.span)
            case "probabilistic":
                return self._chance(form, scope)
            case "increase" | "decrease" if form.rest and function_name(form.rest[0]) in SCORES:
                score, amount = operands(form, "FUNCTION", "AMOUNT")
                gains = (form.head == "increase") == (function_name(score) == "reward")
                self.payments.append(
                    Payment(scaled(self.amount(amount, scope), 1 if gains else -1))
                )
                return NOTHING
        return Literal(self._changed(form, scope), span=form.span)

    def _compound(self, form: SExpression, what: str) -> PddlList:
        """A predicate without arguments may go without parentheses."""
        if isinstance(form, PddlWord) and self.task.predicates.get(form.text) == 0:
            return PddlList((form,), form.span)
        return sexpressions.group(form, f"{what} in parentheses")

    def _chance(self, form: PddlList, scope: Scope) -> Effect:
        if len(form.rest) % 2:
            hint = "write (probabilistic 0.7 EFFECT 0.2 EFFECT)"
            raise fault("syntax", "each effect needs a probability before it", form.span, hint)
        branches = []
        for chance, effect in zip(form.rest[::2], form.rest[1::2], strict=True):
            if isinstance(chance, PddlList):
                raise unsupported(form, "each probability must be a number, such as 0.4 or 2/5")
            if not _PROBABILITY.fullmatch(chance.text):
                raise sexpressions.expected("a probability such as 0.4 or 2/5", chance)
            share = Fraction(chance.text)
            branches.append((share, self._nested(effect, scope, chance=share)))
        if sum(chance for chance, _ in branches) > 1 + TOLERANCE:
            raise fault("pddl", "the probabilities sum to more than 1", form.span, "lower them")
        possible = tuple(branch for branch in branches if branch[0])
        return possible[0][1] if possible and possible[0][0] == 1 else ProbabilisticEffect(possible)

    def _nested(
        self,
        form: SExpression,
        scope: Scope,
        condition: Formula = ALWAYS,
        variables: tuple[Var, ...] = (),
        chance: Fraction | int = 1,
    ) -> Effect:
        """An effect inside `when`, `forall` or `probabilistic`, which qualify its payments."""
        start = len(self.payments)
        effect = self.effect(form, scope)
        self.payments[start:] = (
            Payment(
                scaled(one.amount, chance),
                all_of([condition, one.condition]),
                variables + one.variables,
            )
            for one in self.payments[start:]
        )
        return effect

    def amount(self, form: SExpression, scope: Scope) -> Expression:
        """A number, a function that nothing changes, or arithmetic on those."""
        if isinstance(form, PddlWord) and _PROBABILITY.fullmatch(form.text.removeprefix("-")):
            if abs(size := Fraction(form.text)) > 10**99:
                raise sexpressions.expected("a smaller number", form)
            return number_of(size)
        name, rest = function_name(form), form.rest if isinstance(form, PddlList) else ()
        if name in ("+", "-", "*", "/") and (len(rest) > 1 or (rest and name == "-")):
            first, *others = (self.amount(part, scope) for part in rest)
            if not others:
                return scaled(first, -1)
            return reduce(lambda left, right: Arithmetic(left, name, right), others, first)
        if not is_name(name) or name in (*SCORES, *self.task.predicates, *self.task.types):
            raise sexpressions.expected("a number, or a function that nothing changes", form)
        return Reading(Atom(name, tuple(self.term(part, scope) for part in rest), span=form.span))

    def _changed(self, form: PddlList, scope: Scope) -> Atom:
        atom = self.atom(form, scope)
        if any(axiom.head.name == atom.name for axiom in self.task.axioms):
            hint = "change the predicates that it is derived from"
            raise fault("pddl", f"{atom.name} is derived, so it cannot be set", form.span, hint)
        return atom

    def atom(self, form: PddlList, scope: Scope) -> Atom:
        name, known = form.head, self.task.predicates
        if name not in known:
            if name in _REFUSED:
                raise unsupported(form, _REFUSED[name])
            if not name or name in ("and", "or", "not", "when", "exists", "probabilistic", "="):
                raise sexpressions.expected("an atom", form)
            hint = did_you_mean(name, known, "list it in (:predicates ...)")
            raise fault("pddl", f"the predicate {name} is not declared", form.span, hint)
        if len(form.rest) != known[name]:
            message = f"{name} takes {known[name]} arguments, but has {len(form.rest)} here"
            raise fault("pddl", message, form.span, "see its line in (:predicates ...)")
        return Atom(name, tuple(self.term(part, scope) for part in form.rest), span=form.span)

    def term(self, form: SExpression, scope: Scope) -> Term:
        text = sexpressions.word(form, "a variable or an object").text
        if text in scope:
            return scope[text]
        if text.startswith("?"):
            hint = did_you_mean(text, scope, "list it among the parameters")
            raise fault("pddl", f"the variable {text} is not declared", form.span, hint)
        if constant(text) not in self.task.objects:
            advice = "list it in (:constants ...), or in the problem's (:objects ...)"
            hint = did_you_mean(text, map(spell, self.task.objects), advice)
            raise fault("pddl", f"the object {text} is not declared", form.span, hint)
        return constant(text)


def scaled(amount: Expression, factor: Fraction | int) -> Expression:
    if isinstance(amount, int | float):
        return number_of(Fraction(repr(amount)) * factor)
    if factor == -1:
        return Arithmetic(0, "-", amount)
    return amount if factor == 1 else Arithmetic(amount, "*", number_of(Fraction(factor)))


def number_of(size: Fraction) -> int | float:
    return int(size) if size.denominator == 1 else float(size)


def function_name(form: SExpression) -> str:
    return form.text if isinstance(form, PddlWord) else form.head
