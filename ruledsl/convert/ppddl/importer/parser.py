"""Parsing the sections of a PPDDL domain and problem into a checked planning task."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction

from ruledsl.arrays.digraph import distances
from ruledsl.convert.errors import fault
from ruledsl.convert.ppddl.effects import (
    WhenEffect,
    changes,
)
from ruledsl.convert.ppddl.formulas import (
    Formula,
    all_of,
    conjuncts,
    fresh,
    literals,
)
from ruledsl.convert.ppddl.importer import sexpressions
from ruledsl.convert.ppddl.importer.expressions import (
    ExpressionParser,
    function_name,
    number_of,
    type_predicates,
)
from ruledsl.convert.ppddl.importer.sexpressions import (
    PddlList,
    PddlWord,
    SExpression,
    operands,
    typed_list,
    unsupported,
)
from ruledsl.convert.ppddl.importer.task import Axiom, Payment, PddlOperator, PlanningTask
from ruledsl.diagnostics import NOWHERE, Block, Diagnostic, Span, did_you_mean
from ruledsl.syntax.constants import TRUE, Constant, constant
from ruledsl.syntax.tree import (
    Atom,
    Literal,
    Reading,
    Var,
    readings_in,
)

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
        parser = ExpressionParser(task)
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
    parser = ExpressionParser(task)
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
    parser = ExpressionParser(task)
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
    return (*(Payment(number_of(total), *key) for key, total in totals.items() if total), *others)


def _initial_state(task: PlanningTask, listed: list[SExpression]) -> None:
    parser = ExpressionParser(task)
    amounts = [payment.amount for operator in task.operators for payment in operator.payments]
    used = {reading.atom.name for reading in readings_in(*amounts, task.goal_reward)}
    for form in listed:
        head = form.head if isinstance(form, PddlList) else ""
        if isinstance(form, PddlList) and head == "=":
            function, number = operands(form, "FUNCTION", "NUMBER")
            if function_name(function) in used:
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
