"""Reads the conditions and effects of one action, axiom or problem."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction

from ruledsl.convert.ppddl import forms
from ruledsl.convert.ppddl.effects import NOTHING, Chance, Effect, ForEach, Together, When
from ruledsl.convert.ppddl.forms import Form, Group, Word, operands, unsupported
from ruledsl.convert.ppddl.formulas import Formula, all_of, any_of, equal, exists, fresh, negate
from ruledsl.convert.ppddl.task import Task
from ruledsl.convert.source import fault
from ruledsl.syntax.constants import FALSE, constant, spell
from ruledsl.syntax.diagnostics import Diagnostic, did_you_mean
from ruledsl.syntax.lexer import is_name
from ruledsl.syntax.tree import TOLERANCE, Atom, Literal, Term, Var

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


def type_predicates(task: Task, kind: Word) -> tuple[str, ...]:
    if kind.text not in task.types:
        hint = did_you_mean(kind.text, task.types, "list it in (:types ...)")
        raise fault("pddl", f"the type {kind.text} is not declared", kind.span, hint)
    return task.types[kind.text]


class Expressions:
    """Gives every logical variable a name of its own, so that none can capture another."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.names = {name for name, arity in task.predicates.items() if not arity}
        self.names |= {"_", "forall", "exists"}

    def declare(
        self, typed: Sequence[tuple[Word, tuple[Word, ...]]]
    ) -> tuple[dict[str, Var], Formula]:
        """New variables, and the condition that they have their types."""
        scope: dict[str, Var] = {}
        tests = []
        for name, kinds in typed:
            if not name.text.startswith("?"):
                raise forms.expected("a variable such as ?x", name)
            if name.text in scope:
                raise fault("pddl", f"{name.text} is listed twice", name.span, "rename one")
            plain = re.sub(r"-(?=\d)", "_", name.text[1:])  # n-1 would read as arithmetic
            variable = scope[name.text] = Var(fresh(plain if is_name(plain) else "x", self.names))
            alternatives = [
                all_of(Literal(Atom(own, (variable,))) for own in predicates[:1])
                for predicates in (type_predicates(self.task, kind) for kind in kinds)
            ]
            tests += [any_of(alternatives)] if alternatives else []
        return scope, all_of(tests)

    def parameters(self, form: Form) -> tuple[dict[str, Var], Formula]:
        return self.declare(forms.typed_list(forms.group(form, "a list of variables").items))

    def condition(self, written: Form, scope: Scope) -> Formula:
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
                if any(isinstance(side, Group) for side in form.rest):
                    raise unsupported(form, NUMERIC)
                return equal(*(self.term(side, scope) for side in operands(form, "TERM", "TERM")))
        return Literal(self.atom(form, scope), span=form.span)

    def effect(self, written: Form, scope: Scope) -> Effect:
        form = self._compound(written, "an effect")
        match form.head if form.items else "and":
            case "and":
                return Together(tuple(self.effect(part, scope) for part in form.rest))
            case "not":
                atom = self._changed(self._compound(operands(form, "ATOM")[0], "an atom"), scope)
                return Literal(atom, "=", FALSE, span=form.span)
            case "when":
                condition, inner = operands(form, "CONDITION", "EFFECT")
                return When(self.condition(condition, scope), self.effect(inner, scope))
            case "forall":
                listed, inner = operands(form, "(VARIABLES)", "EFFECT")
                new, types = self.parameters(listed)
                body = When(types, self.effect(inner, {**scope, **new}))
                return ForEach(tuple(new.values()), body, form.span)
            case "probabilistic":
                return self._chance(form, scope)
            case "increase" | "decrease" if form.rest and _function(form.rest[0]) in SCORES:
                self._leave_out(_function(form.rest[0]), form)
                return NOTHING
        return Literal(self._changed(form, scope), span=form.span)

    def _compound(self, form: Form, what: str) -> Group:
        """A predicate without arguments may go without parentheses."""
        if isinstance(form, Word) and self.task.predicates.get(form.text) == 0:
            return Group((form,), form.span)
        return forms.group(form, f"{what} in parentheses")

    def _chance(self, form: Group, scope: Scope) -> Effect:
        if len(form.rest) % 2:
            hint = "write (probabilistic 0.7 EFFECT 0.2 EFFECT)"
            raise fault("syntax", "each effect needs a probability before it", form.span, hint)
        branches = []
        for chance, effect in zip(form.rest[::2], form.rest[1::2], strict=True):
            if isinstance(chance, Group):
                raise unsupported(form, "each probability must be a number, such as 0.4 or 2/5")
            if not _PROBABILITY.fullmatch(chance.text):
                raise forms.expected("a probability such as 0.4 or 2/5", chance)
            branches.append((Fraction(chance.text), self.effect(effect, scope)))
        if sum(chance for chance, _ in branches) > 1 + TOLERANCE:
            raise fault("pddl", "the probabilities sum to more than 1", form.span, "lower them")
        possible = tuple(branch for branch in branches if branch[0])
        return possible[0][1] if possible and possible[0][0] == 1 else Chance(possible)

    def _leave_out(self, score: str, form: Group) -> None:
        message = f"{score} is left out: rules say what changes, not what it is worth"
        if all(warning.message != message for warning in self.task.warnings):
            self.task.warnings.append(Diagnostic("left-out", message, form.span, "", "warning"))

    def _changed(self, form: Group, scope: Scope) -> Atom:
        atom = self.atom(form, scope)
        if any(axiom.head.name == atom.name for axiom in self.task.axioms):
            hint = "change the predicates that it is derived from"
            raise fault("pddl", f"{atom.name} is derived, so it cannot be set", form.span, hint)
        return atom

    def atom(self, form: Group, scope: Scope) -> Atom:
        name, known = form.head, self.task.predicates
        if name not in known:
            if name in _REFUSED:
                raise unsupported(form, _REFUSED[name])
            if not name or name in ("and", "or", "not", "when", "exists", "probabilistic", "="):
                raise forms.expected("an atom", form)
            hint = did_you_mean(name, known, "list it in (:predicates ...)")
            raise fault("pddl", f"the predicate {name} is not declared", form.span, hint)
        if len(form.rest) != known[name]:
            message = f"{name} takes {known[name]} arguments, but has {len(form.rest)} here"
            raise fault("pddl", message, form.span, "see its line in (:predicates ...)")
        return Atom(name, tuple(self.term(part, scope) for part in form.rest), span=form.span)

    def term(self, form: Form, scope: Scope) -> Term:
        text = forms.word(form, "a variable or an object").text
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


def _function(form: Form) -> str:
    return form.text if isinstance(form, Word) else form.head
