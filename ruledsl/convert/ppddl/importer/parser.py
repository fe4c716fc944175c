"""Recursive-descent parsing of a PPDDL domain and problem into a checked planning task."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import reduce

from attrs import Factory, define, frozen

from ruledsl.arrays.digraph import distances
from ruledsl.convert.errors import fault
from ruledsl.convert.ppddl.effects import (
    NOTHING,
    AndEffect,
    Effect,
    ForallEffect,
    ProbabilisticEffect,
    WhenEffect,
    changes,
)
from ruledsl.convert.ppddl.formulas import (
    ALWAYS,
    Formula,
    all_of,
    any_of,
    conjuncts,
    equal,
    exists,
    fresh,
    literals,
    negate,
)
from ruledsl.convert.ppddl.importer import sexpressions
from ruledsl.convert.ppddl.importer.sexpressions import (
    PddlList,
    PddlWord,
    SExpression,
    operands,
    typed_list,
    unsupported,
)
from ruledsl.diagnostics import NOWHERE, Block, Diagnostic, Span, did_you_mean
from ruledsl.syntax.constants import FALSE, TRUE, Constant, constant, spell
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
    readings_in,
)


@frozen
class Payment:
    """An operator's reward, for each binding of `variables` under which `condition` holds.

    One that is drawn at random has become its mean.
    """

    amount: Expression
    condition: Formula = ALWAYS
    variables: tuple[Var, ...] = ()


@frozen
class PddlOperator:
    name: str
    action: Atom
    """The operator's name and parameters, or the action predicate that PDDLGym gives it."""
    parameters: tuple[Var, ...]
    precondition: Formula
    effect: Effect
    names: frozenset[str]
    """The names in use, which a new logical variable must avoid."""
    span: Span
    payments: tuple[Payment, ...] = ()


@frozen
class Axiom:
    head: Atom
    body: Formula
    span: Span


@define
class PlanningTask:
    """A domain with its problem, if any. Types have become unary predicates."""

    domain: str = ""
    problem: str | None = None
    types: dict[str, tuple[str, ...]] = Factory(lambda: {"object": ()})
    """The predicates that hold of each type's objects: the type's, then its supertypes'."""
    objects: dict[Constant, tuple[str, ...]] = Factory(dict)
    """Each with the type predicates that hold of it."""
    predicates: dict[str, int] = Factory(dict)
    action_predicates: dict[str, int] = Factory(dict)
    axioms: list[Axiom] = Factory(list)
    operators: list[PddlOperator] = Factory(list)
    initial: list[Effect] = Factory(list)
    goal: Axiom | None = None
    warnings: list[Diagnostic] = Factory(list)
    goal_reward: Expression = 0
    function_values: list[Literal] = Factory(list)
    """What `:init` says of the numeric functions."""

    @property
    def type_predicates(self) -> dict[str, None]:
        return dict.fromkeys(names[0] for names in self.types.values() if names)

    @property
    def static_predicates(self) -> set[str]:
        """Those that no operator changes, and whose facts are certain."""
        uncertain = [part for part in self.initial if not isinstance(part, Literal)]
        varying = AndEffect((*uncertain, *(operator.effect for operator in self.operators)))
        names = self.predicates.keys() - {literal.atom.name for _, literal in changes(varying)}
        return names - {*self.action_predicates, *(axiom.head.name for axiom in self.axioms)}


_SECTIONS = {
    "domain": ":requirements :types :constants :predicates :functions :derived :action :actions",
    "problem": ":domain :requirements :objects :init :goal :goal-reward :metric :horizon :length",
}
_FIELDS = (":parameters", ":precondition", ":effect")


def read(files: Sequence[Block], problem: str | None = None) -> PlanningTask:
    """The files' one domain, with the problem of this name, or else with the first."""
    defined: dict[str, dict[str, PddlList]] = {kind: {} for kind in _SECTIONS}
    titles: dict[str, PddlWord] = {}
    sections: dict[str, list[PddlList]] = defaultdict(list)
    actions: list[str] = []
    warnings: list[Diagnostic] = []
    for file in files:
        definitions, listed, file_warnings = sexpressions.read(file)
        if not definitions:
            raise fault(
                "syntax", "the file defines nothing", Span(file, 0, 0), "write (define ...)"
            )
        for definition in definitions:
            _collect(sexpressions.group(definition, "(define ...)"), defined)
        actions += listed
        warnings += file_warnings
    for definition in [
        *defined["domain"].values(),
        *_chosen(defined["problem"], problem, warnings),
    ]:
        kind, name = _title(definition)
        titles[kind] = name
        for section in _sections(definition, kind):
            sections[section.head].append(section)
    if "domain" not in titles:
        hint = "give its domain too: ruledsl import DOMAIN.pddl PROBLEM.pddl"
        raise fault("pddl", "a problem cannot be read alone", titles["problem"].span, hint)
    task = _task(titles, sections, actions, shared=set())
    if shared := _types_as_predicates(task):
        task = _task(titles, sections, actions, shared)
    task.warnings[:0] = warnings
    return task


def _task(
    titles: dict[str, PddlWord],
    sections: dict[str, list[PddlList]],
    actions: list[str],
    shared: set[str],
) -> PlanningTask:
    """`shared` are the types that are identified with the predicate of the same name."""

    def content(keyword: str) -> list[SExpression]:
        return [form for section in sections[keyword] for form in section.rest]

    task = PlanningTask(
        titles["domain"].text, titles["problem"].text if "problem" in titles else None
    )
    for named in map(sexpressions.word, content(":domain")):
        if named.text != task.domain:
            message = f"the problem is for the domain {named.text}, not {task.domain}"
            task.warnings.append(Diagnostic("other-domain", message, named.span, "", "warning"))
    declared = _predicates(task, content(":predicates"))
    actions = [*actions, *(sexpressions.word(form).text for form in content(":actions"))]
    task.action_predicates = {name: task.predicates[name] for name in actions if name in declared}
    _types(task, sections[":types"], shared)
    _objects(task, [*sections[":constants"], *sections[":objects"]])
    task.axioms = [_axiom(task, section, declared) for section in sections[":derived"]]
    for section in sections[":action"]:
        task.operators.append(_operator(task, section))
    if sections[":goal"]:
        parser = _ExpressionParser(task)
        goal = all_of([parser.condition(form, {}) for form in content(":goal")])
        task.goal = Axiom(Atom("goal"), goal, sections[":goal"][0].span)
        for form in content(":goal-reward"):
            task.goal_reward = parser.amount(form, {})
    _initial_state(task, content(":init"))
    return task


def _types_as_predicates(task: PlanningTask) -> set[str]:
    """The types with a static predicate of the same name that holds of exactly their objects."""
    names = {name for name in task.types if task.types[name] and task.predicates.get(name) == 1}
    if not names:
        return names
    certain = [part for part in task.initial if isinstance(part, Literal)]
    names &= task.static_predicates
    return {
        name
        for name in names
        if {e.atom.args[0] for e in certain if e.atom.name == name and e.value == TRUE}
        == {one for one, types in task.objects.items() if task.types[name][0] in types}
    }


def _collect(definition: PddlList, defined: dict[str, dict[str, PddlList]]) -> None:
    """Files one `(define ...)` by kind and name. It may repeat an earlier one word for word."""
    kind, name = _title(definition)
    earlier = defined[kind].setdefault(name.text, definition)
    if len(defined["domain"]) > 1:
        raise fault("pddl", "this is a second domain", name.span, "import one domain at a time")
    if earlier is not definition and sexpressions.plain(earlier) != sexpressions.plain(definition):
        message = f"this is a second {kind} {name.text}, and it differs from the first"
        raise fault("pddl", message, name.span, "import only one of them")


def _chosen(
    problems: dict[str, PddlList], wanted: str | None, warnings: list[Diagnostic]
) -> list[PddlList]:
    """The problem to import, if there is any."""
    if wanted is not None:
        if wanted.lower() not in problems:
            hint = did_you_mean(wanted, problems, f"the files have {', '.join(problems) or 'none'}")
            raise fault("pddl", f"there is no problem {wanted}", NOWHERE, hint)
        return [problems[wanted.lower()]]
    if len(problems) > 1:
        first, *others = problems
        message = f"of {len(problems)} problems, only {first} is imported"
        hint = f"choose another with --problem: {', '.join(others)}"
        span = _title(problems[others[0]])[1].span
        warnings.append(Diagnostic("other-problems", message, span, hint, "warning"))
    return list(problems.values())[:1]


def _title(definition: PddlList) -> tuple[str, PddlWord]:
    """`domain` or `problem`, and the name."""
    if definition.head != "define" or not definition.rest:
        raise sexpressions.expected(
            "(define (domain NAME) ...) or (define (problem NAME) ...)", definition
        )
    title = definition.rest[0]
    if not isinstance(title, PddlList) or title.head not in _SECTIONS:
        raise sexpressions.expected("(domain NAME) or (problem NAME)", title)
    return title.head, sexpressions.word(operands(title, "NAME")[0])


def _sections(definition: PddlList, kind: str) -> Iterator[PddlList]:
    known = _SECTIONS[kind].split()
    for part in definition.rest[1:]:
        section = sexpressions.group(part, "a section in parentheses")
        if not section.head.startswith(":"):
            raise sexpressions.expected(f"a section such as ({known[3]} ...)", section)
        if section.head == ":durative-action":
            raise unsupported(section, "a rule takes one step; write an :action for each end")
        if section.head not in known:
            advice = f"a {kind} may have {', '.join(known[:7])}"
            raise unsupported(section, did_you_mean(section.head, known, advice))
        yield section


def _predicates(
    task: PlanningTask, listed: list[SExpression]
) -> dict[str, list[tuple[PddlWord, ...]]]:
    """Declares the predicates, and returns the types of each one's arguments."""
    declared = {}
    for form in listed:
        name = sexpressions.group(form, "a predicate in parentheses").head
        if not name or not isinstance(form, PddlList):
            raise sexpressions.expected("a predicate such as (on ?x ?y)", form)
        declared[name] = [kinds for _, kinds in typed_list(form.rest)]
        if task.predicates.setdefault(name, len(declared[name])) != len(declared[name]):
            message = f"{name} is declared with two numbers of arguments"
            raise fault("pddl", message, form.span, "give one of them another name")
    return declared


def _types(task: PlanningTask, sections: list[PddlList], shared: set[str]) -> None:
    parents: dict[str, list[str]] = {}
    for section in sections:
        for name, kinds in typed_list(section.rest):
            if len(kinds) > 1:
                message = "`either` cannot be imported as a supertype"
                raise fault("unsupported", message, name.span, "give the type one supertype")
            parents.setdefault(name.text, []).extend(kind.text for kind in kinds)
            parents.update({kind.text: [] for kind in kinds if kind.text not in parents})
    parents.pop("object", None)
    taken = {*task.predicates, *parents}
    clashing = task.predicates.keys() - shared
    predicate_of = {t: fresh(f"{t}-type", taken) if t in clashing else t for t in parents}
    for kind in parents:
        ancestors = distances([kind], lambda child: (t for t in parents[child] if t in parents))
        task.types[kind] = tuple(predicate_of[ancestor] for ancestor in ancestors)


def _objects(task: PlanningTask, sections: list[PddlList]) -> None:
    spellings: dict[Constant, str] = {}
    for section in sections:
        for name, kinds in typed_list(section.rest):
            if name.text.startswith("?"):
                raise sexpressions.expected("an object's name", name)
            if len(kinds) > 1:
                message = "`either` cannot be imported as an object's type"
                raise fault("unsupported", message, name.span, "give the object one type")
            value = constant(name.text)
            if spellings.setdefault(value, name.text) != name.text:
                message = f"{spellings[value]} and {name.text} would be one object"
                raise fault("unsupported", message, name.span, "rename one")
            types = [predicate for kind in kinds for predicate in type_predicates(task, kind)]
            task.objects[value] = tuple(dict.fromkeys([*task.objects.get(value, ()), *types]))


def _axiom(
    task: PlanningTask, section: PddlList, declared: dict[str, list[tuple[PddlWord, ...]]]
) -> Axiom:
    first, body = operands(section, "(PREDICATE VARIABLES)", "CONDITION")
    head = sexpressions.group(first, "a predicate in parentheses")
    typed = typed_list(head.rest)
    parser = _ExpressionParser(task)
    if len(declared_types := declared.get(head.head, [])) == len(typed):
        typed = [
            (name, kinds or other)
            for (name, kinds), other in zip(typed, declared_types, strict=True)
        ]
    scope, types = parser.declare(typed)
    atom = parser.atom(PddlList((*head.items[:1], *(name for name, _ in typed)), head.span), scope)
    return Axiom(atom, all_of([types, parser.condition(body, scope)]), section.span)


def _operator(task: PlanningTask, section: PddlList) -> PddlOperator:
    if len(section.rest) % 2 == 0:
        hint = "write (:action NAME :parameters (...) :precondition (...) :effect (...))"
        raise fault("syntax", "the action's fields do not pair up", section.span, hint)
    name = sexpressions.word(section.rest[0])
    if any(other.name == name.text for other in task.operators):
        raise fault("pddl", f"there are two actions {name.text}", name.span, "rename one")
    fields: dict[str, SExpression] = {}
    for key, value in zip(
        map(sexpressions.word, section.rest[1::2]), section.rest[2::2], strict=True
    ):
        if key.text not in _FIELDS or key.text in fields:
            hint = did_you_mean(key.text, _FIELDS, f"an action has {', '.join(_FIELDS)}, once each")
            raise fault("unsupported", f"`{key.text}` cannot be imported here", key.span, hint)
        fields[key.text] = value
    listed, written, result = (fields.get(key, PddlList((), section.span)) for key in _FIELDS)
    parser = _ExpressionParser(task)
    scope, types = parser.parameters(listed)
    parts = list(conjuncts(all_of([types, parser.condition(written, scope)])))
    effect = parser.effect(result, scope)
    action = Atom(name.text, tuple(scope.values()), span=name.span)
    for part in parts:
        if isinstance(part, Literal) and part.atom.name in task.action_predicates:
            if part.value == TRUE:
                action = part.atom
                parts.remove(part)
            break
    precondition = all_of(parts)
    for condition, change in changes(WhenEffect(precondition, effect)):
        for literal in (*literals(condition), change):
            if literal.atom.name in task.action_predicates:
                message = f"{literal.atom.name} is listed in (:actions ...), so it is an action"
                hint = "an operator may name one action, as a plain part of its precondition"
                raise fault("unsupported", message, literal.span, hint)
    names = frozenset(parser.names)
    return PddlOperator(
        name.text,
        action,
        tuple(scope.values()),
        precondition,
        effect,
        names,
        name.span,
        _netted(parser.payments),
    )


def _netted(payments: list[Payment]) -> tuple[Payment, ...]:
    """The payments, with the numbers that have one condition added up, and those of 0 left out."""
    totals: dict[tuple[Formula, tuple[Var, ...]], Fraction] = defaultdict(Fraction)
    others = []
    for one in payments:
        if isinstance(one.amount, int | float):
            totals[one.condition, one.variables] += Fraction(repr(one.amount))
        else:
            others.append(one)
    return (*(Payment(_number(total), *key) for key, total in totals.items() if total), *others)


def _initial_state(task: PlanningTask, listed: list[SExpression]) -> None:
    parser = _ExpressionParser(task)
    amounts = [payment.amount for operator in task.operators for payment in operator.payments]
    used = {reading.atom.name for reading in readings_in(*amounts, task.goal_reward)}
    for form in listed:
        head = form.head if isinstance(form, PddlList) else ""
        if isinstance(form, PddlList) and head == "=":
            function, number = operands(form, "FUNCTION", "NUMBER")
            if _function(function) in used:
                read, value = parser.amount(function, {}), parser.amount(number, {})
                if not (isinstance(read, Reading) and isinstance(value, int | float)):
                    raise sexpressions.expected("a number", number)
                task.function_values.append(Literal(read.atom, "=", value, span=form.span))
        elif head not in task.action_predicates:  # PDDLGym lists the ground actions here
            _check_unconditional(form)
            task.initial.append(parser.effect(form, {}))


def _check_unconditional(form: SExpression) -> None:
    if isinstance(form, PddlList):
        if form.head in ("when", "forall"):
            raise unsupported(form, "(:init ...) holds atoms, `and` and `probabilistic`")
        for part in form.rest:
            _check_unconditional(part)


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


class _ExpressionParser:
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
            case "increase" | "decrease" if form.rest and _function(form.rest[0]) in SCORES:
                score, amount = operands(form, "FUNCTION", "AMOUNT")
                gains = (form.head == "increase") == (_function(score) == "reward")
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
            return _number(size)
        name, rest = _function(form), form.rest if isinstance(form, PddlList) else ()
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
        return _number(Fraction(repr(amount)) * factor)
    if factor == -1:
        return Arithmetic(0, "-", amount)
    return amount if factor == 1 else Arithmetic(amount, "*", _number(Fraction(factor)))


def _number(size: Fraction) -> int | float:
    return int(size) if size.denominator == 1 else float(size)


def _function(form: SExpression) -> str:
    return form.text if isinstance(form, PddlWord) else form.head
