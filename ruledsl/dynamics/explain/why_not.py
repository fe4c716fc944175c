"""Notes on a step, above all why a rule did not apply: the first condition that cannot hold."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice

from attrs import evolve

from ruledsl.arrays.keys import group
from ruledsl.arrays.types import Ids
from ruledsl.display.parts import Reason
from ruledsl.dynamics.exact.filtering import ExactStep, ask
from ruledsl.match.constants import FALSE_ID
from ruledsl.program.model import Program
from ruledsl.program.normalise import Normaliser
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.diagnostics import LimitError
from ruledsl.syntax.tree import ActionRule, Atom, Condition, Literal, Query, Substitution, Term, Var

_TRIED = 20  # rules are looked into, and
_SHOWN = 5  # those that come nearest to applying are shown


def step_notes(move: ExactStep) -> tuple[Reason, ...]:
    return *_idle(move), *_strays(move)


def belief_notes(program: Program, conditions: Iterable[Condition]) -> Iterator[Reason]:
    """A note for each name that is asked of a state, but that belief rules conclude."""
    names = dict.fromkeys(c.atom.name for c in conditions if isinstance(c, Literal))
    for name in filter(program.concluded.__contains__, names):
        text = f"belief rules conclude {printer.name(name)}, but they never change a state"
        yield Reason(text, "in the REPL, :do and then :infer give the belief", role="warning")


def _strays(move: ExactStep) -> Iterator[Reason]:
    """A note, if a logical variable carries a value to a variable whose `var` line lacks it."""
    model, instances = move.grounder.model, move.net.instances
    (live,) = ((move.verdict.live != FALSE_ID) & (instances.value > FALSE_ID)).nonzero()
    kinds = model.atoms.kinds[instances.atom[instances.target[live]]]
    for effect in live[group([kinds, instances.value[live]])[0]].tolist():
        atom, value = instances.atom[instances.target[effect]], instances.value[effect]
        known = model.program.signatures[model.atoms.names[model.atoms.kinds[atom]]]
        if known.closed and model.constants.values[value] not in known.values:
            rule = model.rules.all[instances.matches.rule[instances.instance[effect]]]
            text = f"{model.symbols.text(atom, value)} is not among the declared values"
            yield Reason(text, written(rule), rule.span, role="warning")
            return


def _idle(move: ExactStep) -> tuple[Reason, ...]:
    """A note, if none of the action's rules applied. Rules for `*` count if it has none."""
    program = move.grounder.model.original
    rules = program.action_rules
    numbers = move.grounder.rules_of(move.action.name)
    applied = move.net.instances.matches.rule[move.verdict.applies != FALSE_ID]
    if not set(numbers).isdisjoint(applied.tolist()):
        return ()
    text = f"no rule applies to {program.show(move.action)}"
    if len(applied := applied[applied < len(rules)]):
        text += ", other than those for any action"
    obstacles = why_not(move, ((number, {}) for number in numbers)) or tuple(
        Reason("this rule is for other arguments", written(rules[number]), rules[number].span)
        for number in numbers[:_SHOWN]
    )
    text += "" if numbers else ": no rule names it"
    return (Reason(text, children=obstacles, role="warning"),)


def why_not(move: ExactStep, candidates: Iterable[tuple[int, Substitution]]) -> tuple[Reason, ...]:
    """The obstacles of some rules, each with some of its logical variables bound."""
    found = islice(_obstacles(move, candidates), _TRIED)
    ranked = sorted(found, key=lambda obstacle: obstacle[0])
    return tuple(dict.fromkeys(reason for _, reason in ranked[:_SHOWN]))


def _obstacles(
    move: ExactStep, candidates: Iterable[tuple[int, Substitution]]
) -> Iterator[tuple[int, Reason]]:
    model = move.grounder.model
    program = model.original
    deictic = Normaliser.of(list(move.action.args), program.signatures, program.defined)
    for number, given in candidates:
        rule = program.action_rules[number]
        bound = dict(given)
        if rule.action and not unify(rule.action, deictic.atom(move.action), bound):
            continue
        conditions = (*deictic.conditions(()), *model.rules.conditions[number])
        conditions = tuple(condition.bind(bound) for condition in conditions)
        with suppress(LimitError):  # a note is no reason to refuse an answer
            if obstacle := _first_failure(move, rule, _linked(conditions)):
                yield obstacle


def unify(pattern: Atom, atom: Atom, bound: dict[Var, Term]) -> bool:
    """Extends `bound` so that the pattern becomes the atom, whose own variables fit anything."""
    if pattern.name != atom.name:
        return False
    for own, term in zip(pattern.args, atom.args, strict=True):
        known = bound.setdefault(own, term) if isinstance(own, Var) else own
        if known != term and not isinstance(term, Var):
            return False
    return True


def _variables(conditions: Iterable[Condition]) -> tuple[Var, ...]:
    return tuple(dict.fromkeys(t for c in conditions for t in c.terms if isinstance(t, Var)))


def _linked(conditions: Iterable[Condition]) -> list[Condition]:
    """As written, but with no cross product among the first few that can be put off."""
    pending, ordered, bound = list(conditions), [], set[Var]()

    def urgency(one: Condition) -> tuple[bool, bool, bool]:
        own = _variables([one])
        if bound.issuperset(own):
            return False, False, False
        binds = isinstance(one, Literal) and one.op == "=" and one.value != FALSE
        return True, not binds, bound.isdisjoint(own)

    while pending:
        pending.sort(key=urgency)
        count = max(sum(not urgency(one)[0] for one in pending), 1)
        ordered += pending[:count]
        bound.update(_variables(pending[:count]))
        del pending[:count]
    return ordered


def _first_failure(
    move: ExactStep, rule: ActionRule, conditions: Sequence[Condition]
) -> tuple[int, Reason] | None:
    """How many conditions were left, and the one that failed."""

    @cache
    def fitting(count: int) -> Ids:
        """The bindings under which the first conditions may hold."""
        query = Query(tuple(conditions[:count]), _variables(conditions[:count]), span=rule.span)
        ground, logic, states = ask(move.grounder, move.before, query)
        return ground.matches.bindings.compress(ground.bodies.hold(logic, states) != FALSE_ID, 0)

    passed = bisect_left(range(len(conditions)), True, key=lambda k: not len(fitting(k + 1)))
    if passed == len(conditions):
        return None
    failed = conditions[passed]
    if passed and len(fitting(passed)) == 1:
        values = (move.grounder.model.constants.values[value] for value in fitting(passed)[0])
        failed = failed.bind(dict(zip(_variables(conditions[:passed]), values, strict=False)))
    linked = not set(_variables([failed])).isdisjoint(_variables(conditions[:passed]))
    return len(conditions) - passed, Reason(
        _failure(move, failed, linked), written(rule), rule.span
    )


def _failure(move: ExactStep, condition: Condition, linked: bool) -> str:
    program = move.grounder.model.original
    if isinstance(condition, Literal):
        if program.defined.get(condition.atom.name) == "the" and isinstance(condition.value, Var):
            return f"{program.show(condition.atom)} names nothing: not exactly one object fits it"
        condition = evolve(condition, lag=move.grounder.model.rules.lags[condition.lag])
    if not any(isinstance(term, Var) for term in condition.terms):
        return f"{program.show(condition)} does not hold"
    return f"nothing fits {program.show(condition)}" + (
        " with the other conditions" if linked else ""
    )


def written(rule: ActionRule) -> str:
    """The rule as its file has it, on one line."""
    lines = rule.span.text.splitlines()
    return lines[0].strip() if len(lines) == 1 else str(rule)
