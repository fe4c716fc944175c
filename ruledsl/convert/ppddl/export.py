"""A program's action rules as a PPDDL domain, and its facts as a problem."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from itertools import product

from ruledsl.convert.ppddl.derived import Derived
from ruledsl.convert.ppddl.effects import Chance, Effect, Together
from ruledsl.convert.ppddl.encoding import Encoding, unsupported
from ruledsl.convert.ppddl.formulas import ALWAYS, And, Formula, conjuncts, exists
from ruledsl.convert.ppddl.schemas import schemas
from ruledsl.convert.ppddl.text import Form, Writer, layout, pddl_names
from ruledsl.convert.source import fault
from ruledsl.program.model import FactTable, Program
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.diagnostics import Span
from ruledsl.syntax.tree import Atom, Fact, Literal, Query, Var, passes

GOAL = "goal"
"""The defined name that is the problem's goal, unless another is given."""

_HELPERS = {
    "object": "holds of the objects, and not of mere values",
    "<": "holds of two numbers if the first is smaller",
    "<=": "holds of two numbers unless the first is larger",
}


class Export:
    """The domain and the problem are made together, so that they agree on every name."""

    def __init__(self, program: Program, title: str, origin: Span) -> None:
        _check(program, origin)
        self.program, self.title = program, pddl_names()[title]
        self.encoding, self.writer = Encoding(program), Writer()
        self.derived = Derived(self.encoding)
        self.predicates = [name for name in program.signatures if name not in self.derived.in_place]
        self.writer.predicates.prefer(program.signatures)
        self.writer.actions.prefer(program.actions)
        self.writer.objects.prefer(program.objects)
        self.sections = [*(self._axiom(*pair) for pair in self.derived.axioms()), *self._actions()]
        self.goal: Formula = ALWAYS
        if program.defined.get(GOAL) == "exists" and not program.signatures[GOAL].arity:
            self.goal = self.derived.written_out(Literal(Atom(GOAL)), set())
        self.constants = dict(self.writer.constants)

    def _axiom(self, head: Atom, body: Formula) -> Form:
        writer = self.writer
        return writer.using(
            ":derived-predicates", ":derived", writer.atom(head), writer.formula(body)
        )

    def _actions(self) -> Iterator[Form]:
        writer = self.writer
        for action, precondition, effect in schemas(self.derived):
            yield [
                *(":action", writer.actions[action.name], ":parameters", writer.terms(action.args)),
                *(":precondition", writer.formula(And(conjuncts(precondition)))),
                *(":effect", ["and", *writer.effects(effect)]),
            ]

    def domain(self) -> str:
        writer, encoding = self.writer, self.encoding
        arities = {name: encoding.arity(name) for name in self.predicates}
        arities |= {name: 1 + (role != "object") for role, name in encoding.helpers.items()}
        predicates = [
            writer.atom(Atom(name, tuple(Var(f"x{place + 1}") for place in range(arity))))
            for name, arity in arities.items()
        ]
        uncertain = any(fact.alternatives[0].probability < 1 for fact in self.program.facts)
        requirements = writer.requirements | ({":probabilistic-effects": None} if uncertain else {})
        constants: list[Form] = [[":constants", *self.constants]] if self.constants else []
        notes = [f"{name} {_HELPERS[role]}." for role, name in encoding.helpers.items()]
        if self.program.belief_rules:
            notes.append("Belief rules are left out, since they never change a state.")
        return self._file(
            notes,
            ["domain", self.title],
            [":requirements", *requirements],
            *constants,
            [":predicates", *predicates],
            *self.sections,
        )

    def problem(self, goal: Query | None) -> str:
        writer = self.writer
        wanted = writer.formula(self._goal(goal) if goal else self.goal)
        start = [form for effect in self._facts() for form in writer.effects(effect)]
        signatures = self.program.signatures.values()
        values = [v for s in signatures if self.encoding.valued(s.name) for v in s.values]
        writer.terms([*self.program.objects, *sorted(self.program.unnamed), *values])
        start += [writer.atom(literal.atom) for literal in self._helper_facts()]
        return self._file(
            [],
            ["problem", f"{self.title}-problem"],
            [":domain", self.title],
            [":objects", *(name for name in writer.constants if name not in self.constants)],
            [":init", *start],
            [":goal", wanted],
        )

    def _goal(self, goal: Query) -> Formula:
        declared = len(self.encoding.helpers)
        names = {variable.name for variable in goal.variables}
        body = self.encoding.conjunction(goal.conditions, goal.variables, names)
        wanted = self.derived.written_out(exists(goal.variables, body), names)
        if len(self.encoding.helpers) > declared:
            hint = f"write it in the file, as define {GOAL} := ..., and give no --goal"
            raise unsupported("this goal", goal.span, hint)
        return wanted

    def _facts(self) -> Iterator[Effect]:
        from ruledsl.dynamics.model import alternatives

        for fact in self.program.facts:
            options = alternatives(fact, self.program)
            _check_unnamed(fact, len(options))
            yield _choice(
                [
                    (share, [e for e in map(self.encoding.stated, literals) if e.value == TRUE])
                    for share, literals in options
                ]
            )
        for table in self.program.tables:
            for atom, chance in _rows(table).items():
                yield _choice([(chance, [Literal(atom)])])

    def _helper_facts(self) -> Iterator[Literal]:
        program, helpers = self.program, self.encoding.helpers
        numbers = [value for value in self.writer.objects.given if not isinstance(value, str)]
        for role in helpers:
            if role == "object":
                objects = [*program.objects, *sorted(program.unnamed)]
                yield from (self.encoding.helper(role, name) for name in objects)
            elif len(numbers) ** 2 > program.limits.entries:
                what = "there are too many pairs of numbers to list their order"
                raise program.limits.refusal("entries", what, program.statements[0].span)
            else:
                pairs = (
                    pair for pair in product(numbers, repeat=2) if passes(pair[0], role, pair[1])
                )
                yield from (self.encoding.helper(role, *pair) for pair in pairs)

    def _file(self, notes: list[str], *sections: Form) -> str:
        writer = self.writer
        for names in (writer.predicates, writer.actions, writer.objects):
            notes += names.notes()
        head, *body = (layout(section, 2) for section in sections)
        comments = "".join(f"; {note}\n" for note in notes)
        return f"{comments}(define {head}\n" + "".join(f"  {text}\n" for text in body) + ")\n"


def _check(program: Program, origin: Span) -> None:
    if not program.actions:
        hint = "PPDDL holds action rules; belief rules go --to bif"
        raise fault("export", "there is no action to export", origin, hint)
    for item in program.items:
        hint = "PPDDL cannot tell what a step has just drawn; make it an ordinary variable"
        raise unsupported("an item", item.span, hint)


def _check_unnamed(fact: Fact, options: int) -> None:
    unnamed = {frozenset(percept.variables) for percept in fact.alternatives}
    if any(unnamed) and (len(unnamed) > 1 or options > len(fact.alternatives)):
        hint = "a problem's objects are fixed; name them"
        raise unsupported("an object that may not exist", fact.span, hint)


def _choice(options: list[tuple[float, list[Literal]]]) -> Effect:
    if options[0][0] == 1:
        return Together(tuple(options[0][1]))
    return Chance(tuple((Fraction(p), Together(tuple(true))) for p, true in options if p))


def _rows(table: FactTable) -> dict[Atom, float]:
    columns = (
        [column.values[code] for code in column.codes.tolist()] for column in table.arguments
    )
    atoms = [Atom(table.name, row) for row in zip(*columns, strict=True)]
    chances = [1.0] * len(atoms) if table.probabilities is None else table.probabilities.tolist()
    return dict(zip(atoms or [Atom(table.name)], chances, strict=False))
