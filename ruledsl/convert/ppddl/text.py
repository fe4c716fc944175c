"""Formulas and effects as PDDL text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from decimal import Decimal
from fractions import Fraction

from ruledsl.convert.names import Names
from ruledsl.convert.ppddl.effects import Chance, Effect, ForEach, Together, When
from ruledsl.convert.ppddl.formulas import ALWAYS, NEVER, And, Exists, Formula, Or, negate
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import Atom, Comparison, Term, Var

Form = str | list["Form"]

WIDTH = 100
_NAME = r"[A-Za-z][A-Za-z0-9_-]*"
_KEYWORDS = (
    "and or not imply exists forall when probabilistic either define domain problem"
    " assign increase decrease scale-up scale-down minimize maximize"
)


def pddl_names() -> Names:
    return Names(_NAME, _KEYWORDS.split(), ignore_case=True)


class Writer:
    """Keeps the names that it has given, and the constants and requirements that it has met."""

    def __init__(self) -> None:
        self.predicates, self.objects, self.actions = pddl_names(), pddl_names(), pddl_names()
        self.variables = Names(_NAME, ignore_case=True)
        self.constants: dict[str, None] = {}
        self.requirements = {":strips": None}

    def term(self, term: Term) -> str:
        if isinstance(term, Var):
            return f"?{self.variables[term.name]}"
        self.constants[self.objects[term]] = None
        return self.objects[term]

    def terms(self, terms: Iterable[Term]) -> list[Form]:
        return [self.term(term) for term in terms]

    def atom(self, atom: Atom) -> list[Form]:
        return [self.predicates[atom.name], *self.terms(atom.args)]

    def using(self, requirement: str, *form: Form) -> list[Form]:
        self.requirements[requirement] = None
        return list(form)

    def formula(self, formula: Formula) -> Form:
        match formula:
            case And(parts):
                return ["and", *map(self.formula, parts)]
            case Or(parts):
                return self.using(":disjunctive-preconditions", "or", *map(self.formula, parts))
            case Exists(variables, body, negated=False):
                inner = self.terms(variables), self.formula(body)
                return self.using(":existential-preconditions", "exists", *inner)
            case Exists(variables, body):
                inner = self.terms(variables), self.formula(negate(body))
                return self.using(":universal-preconditions", "forall", *inner)
            case Comparison():
                holds, plain = (
                    formula.op == "=",
                    self.using(":equality", "=", *self.terms(formula.terms)),
                )
            case _:
                holds, plain = formula.value == TRUE, self.atom(formula.atom)
        return plain if holds else self.using(":negative-preconditions", "not", plain)

    def effects(self, effect: Effect) -> Iterator[Form]:
        """The parts of an `and`."""
        match effect:
            case Together(parts):
                for part in parts:
                    yield from self.effects(part)
            case When(condition, inner) if condition == ALWAYS:
                yield from self.effects(inner)
            case When(condition, inner):
                if condition != NEVER and (form := self.effect(inner)):
                    yield self.using(":conditional-effects", "when", self.formula(condition), form)
            case ForEach((), inner):
                yield from self.effects(inner)
            case ForEach(variables, inner):
                if form := self.effect(inner):
                    yield self.using(":conditional-effects", "forall", self.terms(variables), form)
            case Chance(branches):
                forms = [(_decimal(chance), self.effect(branch)) for chance, branch in branches]
                if pairs := [part for pair in forms if pair[1] for part in pair]:
                    yield self.using(":probabilistic-effects", "probabilistic", *pairs)
            case _:
                atom = self.atom(effect.atom)
                yield atom if effect.value == TRUE else ["not", atom]

    def effect(self, effect: Effect) -> Form:
        """Empty if there is nothing to it."""
        parts = list(self.effects(effect))
        return parts[0] if len(parts) == 1 else ["and", *parts] if parts else []


def _decimal(chance: Fraction) -> str:
    """PDDL has no exponents, and some readers need the point."""
    return format(Decimal(repr(float(chance))), "f")


def _flat(form: Form) -> str:
    return form if isinstance(form, str) else f"({' '.join(map(_flat, form))})"


def layout(form: Form, indent: int, label: int = 0) -> str:
    """On one line if it fits. Otherwise each list starts a line, after the word that labels it."""
    flat = _flat(form)
    if isinstance(form, str) or (indent + label + len(flat) <= WIDTH and form[:1] != [":action"]):
        return flat
    margin = indent + 2
    lines = [_flat(form[0])]
    open_line = True  # the last line ends in a word that a list may follow
    for part in form[1:]:
        if isinstance(part, str):
            labels = part.startswith(":") or (form[0] == "probabilistic")
            if labels or not open_line or margin + len(lines[-1]) + len(part) >= WIDTH:
                lines.append(part)
            else:
                lines[-1] += f" {part}"
            open_line = True
        else:
            leads = len(lines) > 1 or form[0] in ("define", "forall", "exists", "when", ":derived")
            if open_line and leads:
                lines[-1] += " " + layout(part, margin, len(lines[-1]) + 1)
            else:
                lines.append(layout(part, margin))
            open_line = False
    return "(" + ("\n" + " " * margin).join(lines) + ")"
