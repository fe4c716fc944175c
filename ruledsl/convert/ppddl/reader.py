"""A domain and a problem, section by section."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ruledsl.convert.ppddl import forms
from ruledsl.convert.ppddl.effects import Together, When, changes
from ruledsl.convert.ppddl.expressions import Expressions, type_predicates
from ruledsl.convert.ppddl.forms import Form, Group, Word, operands, typed_list, unsupported
from ruledsl.convert.ppddl.formulas import all_of, conjuncts, fresh, literals
from ruledsl.convert.ppddl.task import Axiom, Operator, Task
from ruledsl.convert.source import fault
from ruledsl.syntax.constants import TRUE, Constant, constant
from ruledsl.syntax.diagnostics import Block, Diagnostic, Span, did_you_mean
from ruledsl.syntax.tree import Atom, Literal

_SECTIONS = {
    "domain": ":requirements :types :constants :predicates :functions :derived :action :actions",
    "problem": ":domain :requirements :objects :init :goal :goal-reward :metric :horizon :length",
}
_FIELDS = (":parameters", ":precondition", ":effect")


def read(files: Sequence[Block]) -> Task:
    """The files hold one domain and at most one problem between them, in any order."""
    titles: dict[str, Word] = {}
    sections: dict[str, list[Group]] = defaultdict(list)
    actions: list[str] = []
    warnings: list[Diagnostic] = []
    for file in files:
        definitions, listed, noticed = forms.read(file)
        if not definitions:
            raise fault(
                "syntax", "the file defines nothing", Span(file, 0, 0), "write (define ...)"
            )
        for definition in definitions:
            _sort(forms.group(definition, "(define ...)"), titles, sections)
        actions += listed
        warnings += noticed
    if "domain" not in titles:
        hint = "give its domain too: ruledsl import DOMAIN.pddl PROBLEM.pddl"
        raise fault("pddl", "a problem cannot be read alone", titles["problem"].span, hint)
    task = _task(titles, sections, actions, shared=set())
    if shared := _types_as_predicates(task):
        task = _task(titles, sections, actions, shared)
    task.warnings[:0] = warnings
    return task


def _task(
    titles: dict[str, Word], sections: dict[str, list[Group]], actions: list[str], shared: set[str]
) -> Task:
    """`shared` are the types that are one with the predicates of their names."""

    def content(keyword: str) -> list[Form]:
        return [form for section in sections[keyword] for form in section.rest]

    task = Task(titles["domain"].text, titles["problem"].text if "problem" in titles else None)
    for named in map(forms.word, content(":domain")):
        if named.text != task.domain:
            message = f"the problem is for the domain {named.text}, not {task.domain}"
            task.warnings.append(Diagnostic("other-domain", message, named.span, "", "warning"))
    declared = _predicates(task, content(":predicates"))
    actions = [*actions, *(forms.word(form).text for form in content(":actions"))]
    task.action_predicates = {name: task.predicates[name] for name in actions if name in declared}
    _types(task, sections[":types"], shared)
    _objects(task, [*sections[":constants"], *sections[":objects"]])
    task.axioms = [_axiom(task, section, declared) for section in sections[":derived"]]
    for section in sections[":action"]:
        task.operators.append(_operator(task, section))
    _start(task, content(":init"))
    if sections[":goal"]:
        expressions = Expressions(task)
        goal = all_of([expressions.condition(form, {}) for form in content(":goal")])
        task.goal = Axiom(Atom("goal"), goal, sections[":goal"][0].span)
    return task


def _types_as_predicates(task: Task) -> set[str]:
    """The types with a predicate of their name that always holds of just their objects."""
    names = {name for name in task.types if task.types[name] and task.predicates.get(name) == 1}
    if not names:
        return names
    certain = [part for part in task.start if isinstance(part, Literal)]
    others = [part for part in task.start if not isinstance(part, Literal)]
    varying = Together((*others, *(operator.effect for operator in task.operators)))
    names -= {literal.atom.name for _, literal in changes(varying)}
    names -= {*task.action_predicates, *(axiom.head.name for axiom in task.axioms)}
    return {
        name
        for name in names
        if {e.atom.args[0] for e in certain if e.atom.name == name and e.value == TRUE}
        == {one for one, types in task.objects.items() if task.types[name][0] in types}
    }


def _sort(definition: Group, titles: dict[str, Word], sections: dict[str, list[Group]]) -> None:
    if definition.head != "define" or not definition.rest:
        raise forms.expected(
            "(define (domain NAME) ...) or (define (problem NAME) ...)", definition
        )
    title, *parts = definition.rest
    if not isinstance(title, Group) or title.head not in _SECTIONS:
        raise forms.expected("(domain NAME) or (problem NAME)", title)
    if title.head in titles:
        hint = "import one domain, with at most one problem"
        raise fault("pddl", f"this is a second {title.head}", title.span, hint)
    titles[title.head] = forms.word(operands(title, "NAME")[0])
    known = _SECTIONS[title.head].split()
    for part in parts:
        section = forms.group(part, "a section in parentheses")
        if not section.head.startswith(":"):
            raise forms.expected(f"a section such as ({known[3]} ...)", section)
        if section.head == ":durative-action":
            raise unsupported(section, "a rule takes one step; write an :action for each end")
        if section.head not in known:
            advice = f"a {title.head} may have {', '.join(known[:7])}"
            raise unsupported(section, did_you_mean(section.head, known, advice))
        sections[section.head].append(section)


def _predicates(task: Task, listed: list[Form]) -> dict[str, list[tuple[Word, ...]]]:
    """Gives the types of each predicate's arguments."""
    declared = {}
    for form in listed:
        name = forms.group(form, "a predicate in parentheses").head
        if not name or not isinstance(form, Group):
            raise forms.expected("a predicate such as (on ?x ?y)", form)
        declared[name] = [kinds for _, kinds in typed_list(form.rest)]
        if task.predicates.setdefault(name, len(declared[name])) != len(declared[name]):
            message = f"{name} is declared with two numbers of arguments"
            raise fault("pddl", message, form.span, "give one of them another name")
    return declared


def _types(task: Task, sections: list[Group], shared: set[str]) -> None:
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
    own = {t: fresh(f"{t}-type", taken) if t in clashing else t for t in parents}
    for kind in parents:
        line = [kind]
        for ancestor in line:
            line += [t for t in dict.fromkeys(parents[ancestor]) if t in own and t not in line]
        task.types[kind] = tuple(own[ancestor] for ancestor in line)


def _objects(task: Task, sections: list[Group]) -> None:
    spellings: dict[Constant, str] = {}
    for section in sections:
        for name, kinds in typed_list(section.rest):
            if name.text.startswith("?"):
                raise forms.expected("an object's name", name)
            if len(kinds) > 1:
                message = "`either` cannot be imported as an object's type"
                raise fault("unsupported", message, name.span, "give the object one type")
            value = constant(name.text)
            if spellings.setdefault(value, name.text) != name.text:
                message = f"{spellings[value]} and {name.text} would be one object"
                raise fault("unsupported", message, name.span, "rename one")
            types = [predicate for kind in kinds for predicate in type_predicates(task, kind)]
            task.objects[value] = tuple(dict.fromkeys([*task.objects.get(value, ()), *types]))


def _axiom(task: Task, section: Group, declared: dict[str, list[tuple[Word, ...]]]) -> Axiom:
    first, body = operands(section, "(PREDICATE VARIABLES)", "CONDITION")
    head = forms.group(first, "a predicate in parentheses")
    typed = typed_list(head.rest)
    expressions = Expressions(task)
    if len(usual := declared.get(head.head, [])) == len(typed):
        typed = [(name, kinds or other) for (name, kinds), other in zip(typed, usual, strict=True)]
    scope, types = expressions.declare(typed)
    atom = expressions.atom(
        Group((*head.items[:1], *(name for name, _ in typed)), head.span), scope
    )
    return Axiom(atom, all_of([types, expressions.condition(body, scope)]), section.span)


def _operator(task: Task, section: Group) -> Operator:
    if len(section.rest) % 2 == 0:
        hint = "write (:action NAME :parameters (...) :precondition (...) :effect (...))"
        raise fault("syntax", "the action's fields do not pair up", section.span, hint)
    name = forms.word(section.rest[0])
    if any(other.name == name.text for other in task.operators):
        raise fault("pddl", f"there are two actions {name.text}", name.span, "rename one")
    fields: dict[str, Form] = {}
    for key, value in zip(map(forms.word, section.rest[1::2]), section.rest[2::2], strict=True):
        if key.text not in _FIELDS or key.text in fields:
            hint = did_you_mean(key.text, _FIELDS, f"an action has {', '.join(_FIELDS)}, once each")
            raise fault("unsupported", f"`{key.text}` cannot be imported here", key.span, hint)
        fields[key.text] = value
    listed, written, result = (fields.get(key, Group((), section.span)) for key in _FIELDS)
    expressions = Expressions(task)
    scope, types = expressions.parameters(listed)
    parts = list(conjuncts(all_of([types, expressions.condition(written, scope)])))
    effect = expressions.effect(result, scope)
    action = Atom(name.text, tuple(scope.values()), span=name.span)
    for part in parts:
        if isinstance(part, Literal) and part.atom.name in task.action_predicates:
            if part.value == TRUE:
                action = part.atom
                parts.remove(part)
            break
    precondition = all_of(parts)
    for condition, change in changes(When(precondition, effect)):
        for literal in (*literals(condition), change):
            if literal.atom.name in task.action_predicates:
                message = f"{literal.atom.name} is listed in (:actions ...), so it is an action"
                hint = "an operator may name one action, as a plain part of its precondition"
                raise fault("unsupported", message, literal.span, hint)
    names = frozenset(expressions.names)
    return Operator(
        name.text, action, tuple(scope.values()), precondition, effect, names, name.span
    )


def _start(task: Task, listed: list[Form]) -> None:
    expressions = Expressions(task)
    for form in listed:
        # Numbers can only feed the score, and PDDLGym lists the ground actions here.
        if isinstance(form, Group) and (form.head == "=" or form.head in task.action_predicates):
            continue
        _unconditional(form)
        task.start.append(expressions.effect(form, {}))


def _unconditional(form: Form) -> None:
    if isinstance(form, Group):
        if form.head in ("when", "forall"):
            raise unsupported(form, "(:init ...) holds atoms, `and` and `probabilistic`")
        for part in form.rest:
            _unconditional(part)
