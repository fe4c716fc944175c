"""Why-not explanations: the first condition that keeps a rule from applying; and other notes."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice

from ruledsl.arrays.keys import group
from ruledsl.arrays.types import Ids
from ruledsl.diagnostics import LimitError
from ruledsl.display.parts import Reason
from ruledsl.dynamics.exact.filtering import ExactStep, ask
from ruledsl.match.constants import FALSE_ID
from ruledsl.program.expressions import flattened
from ruledsl.program.logic import logical_variables, unify
from ruledsl.program.model import Program
from ruledsl.program.normalise import Normaliser
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.tree import (
    ActionRule,
    Atom,
    Condition,
    Literal,
    Query,
    Substitution,
    Var,
    guards_of,
)

_TRIED = 20  # the most rules to examine
_SHOWN = 5  # the most to show, those nearest to applying first


def step_notes(step: ExactStep) -> tuple[Reason, ...]:
    return *_no_rule_applied(step), *_undeclared_value(step)


def belief_notes(program: Program, conditions: Iterable[Condition]) -> Iterator[Reason]:
    """A note for each name that is asked of a state, although belief rules conclude it."""
    names = dict.fromkeys(c.atom.name for c in conditions if isinstance(c, Literal))
    for name in filter(program.concluded.__contains__, names):
        text = f"belief rules conclude {printer.name(name)}, but they never change a state"
        yield Reason(text, "infer --do gives the belief", role="warning")


def _undeclared_value(step: ExactStep) -> Iterator[Reason]:
    """A note, if a logical variable gives a variable a value that its `var` line lacks."""
    model, instances = step.grounder.model, step.circuit.instances
    (live,) = ((step.resolution.live != FALSE_ID) & (instances.value > FALSE_ID)).nonzero()
    kinds = model.atoms.kinds[instances.atom[instances.target[live]]]
    for effect in live[group([kinds, instances.value[live]])[0]].tolist():
        atom, value = instances.atom[instances.target[effect]], instances.value[effect]
        known = model.program.signatures[model.atoms.names[model.atoms.kinds[atom]]]
        if known.closed and model.constants.values[value] not in known.values:
            rule = model.rules.all[instances.matches.rule[instances.instance[effect]]]
            text = f"{model.symbols.text(atom, value)} is not among the declared values"
            yield Reason(text, written(rule), rule.span, role="warning")
            return


def _no_rule_applied(step: ExactStep) -> tuple[Reason, ...]:
    """A note, if none of the action's rules applied. Rules for `*` count if it has none."""
    program = step.grounder.model.original
    rules = program.action_rules
    numbers = step.grounder.rules_of(step.action.name)
    applied = step.circuit.instances.matches.rule[step.resolution.applies != FALSE_ID]
    if not set(numbers).isdisjoint(applied.tolist()):
        return ()
    text = f"no rule applies to {program.show(step.action)}"
    if len(applied := applied[applied < len(rules)]):
        text += ", other than those for any action"
    failures = why_not(step, ((number, {}) for number in numbers)) or tuple(
        Reason("this rule is for other arguments", written(rules[number]), rules[number].span)
        for number in numbers[:_SHOWN]
    )
    text += "" if numbers else ": no rule names it"
    return (Reason(text, children=failures, role="warning"),)


def why_not(step: ExactStep, candidates: Iterable[tuple[int, Substitution]]) -> tuple[Reason, ...]:
    """Why these rules do not apply. Each comes with bindings for some of its logical variables."""
    failures = islice(_failures(step, candidates), _TRIED)
    ranked = sorted(failures, key=lambda failure: failure[0])
    return tuple(dict.fromkeys(reason for _, reason in ranked[:_SHOWN]))


def _failures(
    step: ExactStep, candidates: Iterable[tuple[int, Substitution]]
) -> Iterator[tuple[int, Reason]]:
    model = step.grounder.model
    program = model.original
    deictic = Normaliser.of(list(step.action.args), program.signatures, program.defined)
    for number, given in candidates:
        rule = program.action_rules[number]
        action = deictic.atom(step.action)
        bound = _bindings(rule.action, action, given) if rule.action else given
        if bound is None:
            continue
        conditions = (*deictic.conditions(()), *guards_of(rule), *rule.conditions)
        conditions = tuple(condition.bind(bound) for condition in conditions)
        with suppress(LimitError):  # a note is no reason to refuse an answer
            if failure := _first_failure(step, rule, _join_order(conditions)):
                yield failure


def _bindings(pattern: Atom, action: Atom, given: Substitution) -> Substitution | None:
    """Extends `given` so that a rule's action fits the one taken, whose deictic names stay free."""
    if pattern.name != action.name:
        return None
    unifier = unify(zip(action.args, pattern.bind(given).args, strict=True))
    if unifier is None:
        return None
    return {**given, **{v: term for v, term in unifier.items() if v not in action.args}}


def _variables(conditions: Iterable[Condition]) -> tuple[Var, ...]:
    return logical_variables(term for condition in conditions for term in condition.terms)


def _join_order(conditions: Iterable[Condition]) -> list[Condition]:
    """The conditions in join order: as written, but with cross products put off."""
    pending, ordered, bound = list(conditions), [], set[Var]()

    def urgency(one: Condition) -> tuple[bool, bool, bool]:
        used = _variables([one])
        if bound.issuperset(used):
            return False, False, False
        binds = isinstance(one, Literal) and one.op == "=" and one.value != FALSE
        return True, not binds, bound.isdisjoint(used)

    while pending:
        pending.sort(key=urgency)
        count = max(sum(not urgency(one)[0] for one in pending), 1)
        ordered += pending[:count]
        bound.update(_variables(pending[:count]))
        del pending[:count]
    return ordered


def _first_failure(
    step: ExactStep, rule: ActionRule, conditions: Sequence[Condition]
) -> tuple[int, Reason] | None:
    """The first condition that cannot hold, found by bisection, and how many were left there."""

    @cache
    def fitting(count: int) -> Ids:
        """The bindings under which the first conditions may hold."""
        ranked = map(step.grounder.model.rules.ranked, flattened(conditions[:count]))
        query = Query(tuple(ranked), _variables(conditions[:count]), span=rule.span)
        circuit, logic, states = ask(step.grounder, step.before, query)
        return circuit.matches.bindings.compress(circuit.bodies.hold(logic, states) != FALSE_ID, 0)

    passed = bisect_left(range(len(conditions)), True, key=lambda k: not len(fitting(k + 1)))
    if passed == len(conditions):
        return None
    failed = conditions[passed]
    if passed and len(fitting(passed)) == 1:
        values = (step.grounder.model.constants.values[value] for value in fitting(passed)[0])
        failed = failed.bind(dict(zip(_variables(conditions[:passed]), values, strict=False)))
    linked = not set(_variables([failed])).isdisjoint(_variables(conditions[:passed]))
    return len(conditions) - passed, Reason(
        _failure_text(step, failed, linked), written(rule), rule.span
    )


def _failure_text(step: ExactStep, condition: Condition, linked: bool) -> str:
    program = step.grounder.model.original
    if (
        isinstance(condition, Literal)
        and program.defined.get(condition.atom.name) == "the"
        and isinstance(condition.value, Var)
    ):
        return f"{program.show(condition.atom)} names nothing: not exactly one object fits it"
    if not any(isinstance(term, Var) for term in condition.terms):
        return f"{program.show(condition)} does not hold"
    return f"nothing fits {program.show(condition)}" + (
        " with the other conditions" if linked else ""
    )


def written(rule: ActionRule) -> str:
    """The rule as its file has it, on one line."""
    lines = rule.span.text.splitlines()
    return lines[0].strip() if len(lines) == 1 else str(rule)
