"""PPDDL export: prints a program's action rules as a domain, and its facts as a problem."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from decimal import Decimal
from fractions import Fraction
from itertools import product
from math import isclose, lcm

from ruledsl.convert.errors import fault
from ruledsl.convert.names import NameMangler
from ruledsl.convert.ppddl.effects import (
    AndEffect,
    Effect,
    ForallEffect,
    ProbabilisticEffect,
    WhenEffect,
    changes,
)
from ruledsl.convert.ppddl.exporter.encoding import BooleanEncoding, DerivedPredicates, unsupported
from ruledsl.convert.ppddl.exporter.rewards import RewardEffect, goal_reward, reward_effects
from ruledsl.convert.ppddl.exporter.schemas import schemas
from ruledsl.convert.ppddl.formulas import (
    ALWAYS,
    NEVER,
    And,
    Exists,
    Formula,
    Or,
    all_of,
    conjuncts,
    exists,
    negate,
)
from ruledsl.diagnostics import Diagnostic, Span
from ruledsl.dynamics.rewards import DONE, GOAL, flag
from ruledsl.program.model import FactTable, Program
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import (
    ActionRule,
    Arithmetic,
    Atom,
    Comparison,
    Definition,
    Expression,
    Fact,
    Literal,
    Observable,
    Query,
    Reading,
    Term,
    Var,
    passes,
)

_HELPERS = {
    "object": "holds of the objects, and not of mere values",
    "<": "holds of two numbers if the first is smaller",
    "<=": "holds of two numbers unless the first is larger",
}


class PpddlExport:
    """The domain and the problem are made together, so that they agree on every name."""

    def __init__(self, program: Program, title: str, origin: Span) -> None:
        _check(program, origin)
        self.program, self.title = program, _pddl_names()[title]
        self.encoding, self.printer = BooleanEncoding(program), _PddlPrinter()
        self.derived = DerivedPredicates(self.encoding)
        self.predicates = [name for name in program.signatures if name not in self.derived.inlined]
        self.printer.predicates.prefer(program.signatures)
        self.printer.actions.prefer(program.actions)
        self.printer.objects.prefer(program.objects)
        self.sections = [*(self._axiom(*pair) for pair in self.derived.axioms()), *self._actions()]
        self.goal: Formula = ALWAYS
        if flag(program, GOAL):
            self.goal = self.derived.inline(Literal(Atom(GOAL)), set())
        self.constants = dict(self.printer.constants)

    def _axiom(self, head: Atom, body: Formula) -> _Form:
        printer = self.printer
        return printer.using(
            ":derived-predicates", ":derived", printer.atom(head), printer.formula(body)
        )

    def _actions(self) -> Iterator[_Form]:
        printer = self.printer
        for action, precondition, effect in schemas(self.derived):
            if flag(self.program, DONE):  # no action applies once the episode has ended
                names = {term.name for term in action.args if isinstance(term, Var)}
                going_on = self.derived.inline(Literal(Atom(DONE)).negated(), names)
                precondition = all_of([precondition, going_on])
            rewards = reward_effects(self.derived, action, precondition)
            paid = [printer.reward(one) for one in rewards if one.condition != NEVER]
            yield [
                *(
                    ":action",
                    printer.actions[action.name],
                    ":parameters",
                    printer.terms(action.args),
                ),
                *(":precondition", printer.formula(And(conjuncts(precondition)))),
                *(":effect", ["and", *printer.effects(effect), *paid]),
            ]

    def domain(self) -> str:
        printer, encoding = self.printer, self.encoding
        arities = {name: encoding.arity(name) for name in self.predicates}
        arities |= {name: 1 + (role != "object") for role, name in encoding.helpers.items()}
        predicates = [
            printer.atom(Atom(name, tuple(Var(f"x{place + 1}") for place in range(arity))))
            for name, arity in arities.items()
        ]
        requirements = printer.requirements | (
            {":probabilistic-effects": None} if self.program.uncertain else {}
        )
        requirements |= {":rewards": None} if self.program.rewards else {}
        functions: list[_Form] = [
            [name, *(f"?x{place + 1}" for place in range(self.program.signatures[fact].arity))]
            for fact, name in printer.functions.items()
        ]
        constants: list[_Form] = [[":constants", *self.constants]] if self.constants else []
        notes = [f"{name} {_HELPERS[role]}." for role, name in encoding.helpers.items()]
        notes += (f"{warning.message.capitalize()}." for warning in omissions(self.program))
        return self._file(
            notes,
            ["domain", self.title],
            [":requirements", *requirements],
            *constants,
            [":predicates", *predicates],
            *([[":functions", *functions]] if functions else []),
            *self.sections,
        )

    def problem(self, goal: Query | None) -> str:
        printer = self.printer
        wanted = printer.formula(self._goal(goal) if goal else self.goal)
        initial = [form for effect in self._facts() for form in printer.effects(effect)]
        signatures = self.program.signatures.values()
        values = [v for s in signatures if self.encoding.is_multivalued(s.name) for v in s.values]
        printer.terms([*self.program.objects, *sorted(self.program.unnamed), *values])
        initial += [printer.atom(literal.atom) for literal in self._helper_facts()]
        initial += self._function_values()
        scoring: list[_Form] = [[":metric", "maximize", ["reward"]]] if self.program.rewards else []
        if bonus := goal_reward(self.program):
            scoring.insert(0, [":goal-reward", printer.amount(bonus)])
        return self._file(
            [],
            ["problem", f"{self.title}-problem"],
            [":domain", self.title],
            [":objects", *(name for name in printer.constants if name not in self.constants)],
            [":init", *initial],
            [":goal", wanted],
            *scoring,
        )

    def _function_values(self) -> Iterator[_Form]:
        printer = self.printer
        for effect in self._facts():
            for _, fact in changes(effect):
                if function := printer.functions.get(fact.atom.name):
                    *args, value = fact.atom.args
                    if isinstance(value, int | float):
                        yield ["=", [function, *printer.terms(args)], printer.amount(value)]

    def _goal(self, goal: Query) -> Formula:
        declared = len(self.encoding.helpers)
        names = {variable.name for variable in goal.variables}
        body = self.encoding.conjunction(goal.conditions, goal.variables, names)
        wanted = self.derived.inline(exists(goal.variables, body), names)
        if len(self.encoding.helpers) > declared:
            hint = f"write it in the file, as define {GOAL} := ..., and give no --goal"
            raise unsupported("this goal", goal.span, hint)
        return wanted

    def _facts(self) -> Iterator[Effect]:
        from ruledsl.dynamics.initial import alternatives

        for fact in self.program.facts:
            options = alternatives(fact, self.program)
            _check_unnamed(fact, len(options))
            yield _choice(
                [
                    (share, [e for e in map(self.encoding.encode, literals) if e.value == TRUE])
                    for share, literals in options
                ]
            )
        for table in self.program.tables:
            for atom, chance in _rows(table).items():
                yield _choice([(chance, [Literal(atom)])])

    def _helper_facts(self) -> Iterator[Literal]:
        program, helpers = self.program, self.encoding.helpers
        numbers = [value for value in self.printer.objects.given if not isinstance(value, str)]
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

    def _file(self, notes: list[str], *sections: _Form) -> str:
        printer = self.printer
        for names in (printer.predicates, printer.actions, printer.objects):
            notes += names.notes()
        head, *body = (_layout(section, 2) for section in sections)
        comments = "".join(f"; {note}\n" for note in notes)
        return f"{comments}(define {head}\n" + "".join(f"  {text}\n" for text in body) + ")\n"


def omissions(program: Program) -> Iterator[Diagnostic]:
    """Warnings of the statements that PPDDL has no place for."""
    if program.belief_rules:
        message = "belief rules are left out, since they never change a state"
        yield Diagnostic("left-out", message, program.belief_rules[0].span, "", "warning")
    if line := next((one for one in program.statements if isinstance(one, Observable)), None):
        message = "`observable` is left out, so a planner will see the whole state"
        yield Diagnostic("left-out", message, line.span, "", "warning")


def _check(program: Program, origin: Span) -> None:
    if not program.actions:
        hint = "PPDDL holds action rules; belief rules go --to bif"
        raise fault("export", "there is no action to export", origin, hint)
    for item in program.items:
        hint = "PPDDL cannot tell what a step has just drawn; make it an ordinary variable"
        raise unsupported("an item", item.span, hint)
    for body in program.calculating:
        if isinstance(body, ActionRule | Definition):
            hint = "PPDDL's states hold no numbers; give the pairs as facts, such as Next(1, 2)"
            raise unsupported("arithmetic, or an order of dates,", body.span, hint)


def _check_unnamed(fact: Fact, options: int) -> None:
    unnamed = {frozenset(percept.variables) for percept in fact.alternatives}
    if any(unnamed) and (len(unnamed) > 1 or options > len(fact.alternatives)):
        hint = "a problem's objects are fixed; name them"
        raise unsupported("an object that may not exist", fact.span, hint)


def _choice(options: list[tuple[float, list[Literal]]]) -> Effect:
    if options[0][0] == 1:
        return AndEffect(tuple(options[0][1]))
    return ProbabilisticEffect(
        tuple((Fraction(p), AndEffect(tuple(true))) for p, true in options if p)
    )


def _rows(table: FactTable) -> dict[Atom, float]:
    columns = (
        [column.values[code] for code in column.codes.tolist()]
        for column in (*table.arguments, *filter(None, [table.values]))
    )
    atoms = [Atom(table.name, row) for row in zip(*columns, strict=True)]
    chances = [1.0] * len(atoms) if table.probabilities is None else table.probabilities.tolist()
    return dict(zip(atoms or [Atom(table.name)], chances, strict=False))


_Form = str | list["_Form"]

WIDTH = 100
_DENOMINATOR = 10**9  # mdpsim reads a probability into a ratio of 32-bit integers
_NAME = r"[A-Za-z][A-Za-z0-9_-]*"
_KEYWORDS = (
    "and or not imply exists forall when probabilistic either define domain problem"
    " assign increase decrease scale-up scale-down minimize maximize"
)


def _pddl_names() -> NameMangler:
    return NameMangler(_NAME, _KEYWORDS.split(), ignore_case=True)


class _PddlPrinter:
    """Turns formulas and effects into S-expressions, noting the constants and requirements used."""

    def __init__(self) -> None:
        self.predicates, self.objects, self.actions = _pddl_names(), _pddl_names(), _pddl_names()
        self.variables = NameMangler(_NAME, ignore_case=True)
        self.constants: dict[str, None] = {}
        self.requirements = {":strips": None}
        self.functions: dict[str, str] = {}
        """The numeric function that stands for each name whose values rewards read."""

    def term(self, term: Term) -> str:
        if isinstance(term, Var):
            return f"?{self.variables[term.name]}"
        self.constants[self.objects[term]] = None
        return self.objects[term]

    def terms(self, terms: Iterable[Term]) -> list[_Form]:
        return [self.term(term) for term in terms]

    def atom(self, atom: Atom) -> list[_Form]:
        return [self.predicates[atom.name], *self.terms(atom.args)]

    def using(self, requirement: str, *form: _Form) -> list[_Form]:
        self.requirements[requirement] = None
        return list(form)

    def formula(self, formula: Formula) -> _Form:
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
                holds = formula.op == "="
                plain = self.using(":equality", "=", *self.terms(formula.terms))
            case _:
                holds, plain = formula.value == TRUE, self.atom(formula.atom)
        return plain if holds else self.using(":negative-preconditions", "not", plain)

    def effects(self, effect: Effect) -> Iterator[_Form]:
        """The parts of an `and`."""
        match effect:
            case AndEffect(parts):
                for part in parts:
                    yield from self.effects(part)
            case WhenEffect(condition, inner) if condition == ALWAYS:
                yield from self.effects(inner)
            case WhenEffect(condition, inner):
                if condition != NEVER and (form := self.effect(inner)):
                    yield self.using(":conditional-effects", "when", self.formula(condition), form)
            case ForallEffect((), inner):
                yield from self.effects(inner)
            case ForallEffect(variables, inner):
                if form := self.effect(inner):
                    yield self.using(":conditional-effects", "forall", self.terms(variables), form)
            case ProbabilisticEffect(branches):
                chances = _probabilities([chance for chance, _ in branches])
                forms = zip(chances, [self.effect(branch) for _, branch in branches], strict=True)
                if pairs := [part for pair in forms if pair[1] for part in pair]:
                    yield self.using(":probabilistic-effects", "probabilistic", *pairs)
            case _:
                atom = self.atom(effect.atom)
                yield atom if effect.value == TRUE else ["not", atom]

    def reward(self, effect: RewardEffect) -> _Form:
        verb, amount = "increase", effect.amount
        if isinstance(amount, int | float) and amount < 0:
            verb, amount = "decrease", -amount
        elif isinstance(amount, Arithmetic) and (amount.left, amount.op) == (0, "-"):
            verb, amount = "decrease", amount.right
        form: _Form = [verb, ["reward"], self.amount(amount)]
        if effect.condition != ALWAYS:
            form = self.using(":conditional-effects", "when", self.formula(effect.condition), form)
        if effect.variables:
            form = self.using(":conditional-effects", "forall", self.terms(effect.variables), form)
        return form

    def amount(self, amount: Expression) -> _Form:
        if isinstance(amount, Arithmetic):
            return [amount.op, self.amount(amount.left), self.amount(amount.right)]
        if isinstance(amount, Reading):
            name = self.predicates[f"{amount.atom.name}-amount"]
            self.functions[amount.atom.name] = name
            return self.using(":fluents", name, *self.terms(amount.atom.args))
        return format(Decimal(repr(amount)), "f")

    def effect(self, effect: Effect) -> _Form:
        """An effect as one S-expression, which is empty if it does nothing."""
        parts = list(self.effects(effect))
        return parts[0] if len(parts) == 1 else ["and", *parts] if parts else []


def _probabilities(chances: list[Fraction]) -> list[str]:
    """One draw's probabilities, as exact fractions or with at most nine decimals."""
    ratios = [chance.limit_denominator(10**6) for chance in chances]
    common = lcm(*(ratio.denominator for ratio in ratios))
    exact = all(isclose(r, c, rel_tol=1e-14) for r, c in zip(ratios, chances, strict=True))
    if exact and _DENOMINATOR % common and common < _DENOMINATOR and sum(ratios) <= 1:
        return [f"{ratio.numerator}/{ratio.denominator}" for ratio in ratios]
    # What is possible stays possible, and the largest gives up what rounding adds past 1.
    units = [max(round(chance * _DENOMINATOR), 1) for chance in chances]
    if (excess := sum(units) - _DENOMINATOR) > 0:
        units[units.index(max(units))] -= excess
    # PDDL has no exponents, and some readers need the point.
    return [format(Decimal(repr(unit / _DENOMINATOR)), "f") for unit in units]


def _flat(form: _Form) -> str:
    return form if isinstance(form, str) else f"({' '.join(map(_flat, form))})"


def _layout(form: _Form, indent: int, label: int = 0) -> str:
    """Pretty-prints on one line if it fits. Otherwise each list starts a line, after its label."""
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
                lines[-1] += " " + _layout(part, margin, len(lines[-1]) + 1)
            else:
                lines.append(_layout(part, margin))
            open_line = False
    return "(" + ("\n" + " " * margin).join(lines) + ")"
