"""Pairs of rules worth a closer look, found without trying all pairs."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import count
from typing import Any, TypeVar

from attrs import evolve

from ruledsl.arrays.set_trie import subset_pairs
from ruledsl.lint.context import LintContext, by_effect, grouped
from ruledsl.lint.logic import clash, follows, without_implied
from ruledsl.program.logic import mirrored
from ruledsl.program.model import Program
from ruledsl.program.specificity import Override, overrides, subjects
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.tree import (
    ActionRule,
    Atom,
    BeliefRule,
    Comparison,
    Condition,
    Literal,
    Rule,
    Substitution,
    Term,
    Var,
    substitute,
    terms_of,
)

R = TypeVar("R", BeliefRule, ActionRule)

FEW = 16
"""Of more rules than this that test the same names, only the loosest and tightest are tried."""

_ELSE = Literal(Atom(""))  # no file can read it, so it makes a rule strictly more specific


def candidates(specific: Sequence[R], general: Sequence[R]) -> Iterator[tuple[R, list[R]]]:
    """Each specific rule, with the general ones that it has all the names and constants of."""
    if not specific or not general:
        return
    features = {id(rule): _features(rule) for rule in general}
    alike = grouped(general, lambda rule: features[id(rule)])
    offers = [(features.get(id(rule)) or _features(rule)).union(_names(rule)) for rule in specific]
    kinds = [_extremes(rules) for rules in alike.values()]
    found = grouped(subset_pairs(list(alike), offers), lambda p: p[1])
    for index, own in found.items():
        rule = specific[index]
        if others := [other for kind, _ in own for other in kinds[kind] if other is not rule]:
            yield rule, others


def nested_actions(survey: LintContext) -> list[tuple[ActionRule, ActionRule]]:
    """The pairs of action rules of which the first might override the second, to other effect."""
    by_action = grouped(survey.action_rules, lambda rule: rule.action and rule.action.name)
    crowded = None in by_action and len(by_action[None]) > FEW
    pairs: list[tuple[ActionRule, ActionRule]] = []
    any_action = by_effect(by_action.get(None, ()))
    for action, rules in by_action.items():
        always = by_action.get(None, []) if action else []
        if len(rules) <= FEW and not crowded:
            reads = [(rule, set(survey.names[id(rule)])) for rule in rules + always]
            pairs += [
                (rule, other)
                for rule, own in reads[: len(rules)]
                for other, theirs in reads
                if theirs <= own and other is not rule
            ]
            continue
        for name, own in by_effect(rules).items():
            general = own + any_action.get(name, []) if action else own
            if len(general) > 1 and _effects_differ(general):
                pairs += ((r, other) for r, others in candidates(own, general) for other in others)
    return pairs


def _effects_differ(rules: list[ActionRule]) -> bool:
    """Whether they are about other variables, or take a yes/no variable different ways."""

    def targets(rule: ActionRule) -> list[Hashable]:
        effects = (effect for outcome in rule.outcomes for effect in outcome.effects)
        return [(e.atom.name, e.atom.args, e.value == FALSE) for e in effects]

    first = targets(rules[0])
    return any(targets(rule) != first for rule in rules)


def _features(rule: Rule) -> frozenset[Hashable]:
    features: set[Hashable] = set()
    atoms = [action] if (action := _action(rule)) else []
    if atoms:
        features.add((atoms[0].name,))
    for one in rule.conditions:
        if isinstance(one, Literal):
            exact = one.op == "=" and not isinstance(one.value, Var)
            features.add((one.atom.name, one.value) if exact else one.atom.name)
            atoms.append(one.atom)
    if isinstance(rule, BeliefRule):
        atoms.append(rule.conclusion.atom)
    for atom in atoms:
        if atom.args:
            features.update((atom.name, *p) for p in enumerate(atom.args) if type(p[1]) is not Var)
    return frozenset(features)


def _names(rule: Rule) -> set[str]:
    return {one.atom.name for one in rule.conditions if type(one) is Literal}


def _extremes(rules: list[R]) -> list[R]:
    if len(rules) <= FEW:
        return rules

    def bounds(rule: Rule) -> list[float]:
        return [b for c in rule.conditions if isinstance(b := c.terms[-1], int | float)]

    return [min(rules, key=bounds), max(rules, key=bounds)]


def overriding(specific: R, general: R, program: Program) -> list[Override]:
    """The ways in which one rule overrides another."""
    for one in () if general.variables else general.conditions:  # spares most pairs the full test
        if isinstance(one, Literal) and not follows(one, specific.conditions):
            signature = program.signatures[one.atom.name]
            if signature.yes_no or not signature.closed:
                return []
    read = _names(general) | _names(specific)
    signatures = {name: program.signatures[name] for name in read if name in program.signatures}
    found = overrides([specific, general], signatures, program.limits)
    return [way for way in found if way.specific == 0]


def covers(specific: R, general: R, program: Program) -> bool:
    """Whether the general rule applies wherever the specific one does, by their own text."""
    if (
        all(one in specific.conditions for one in general.conditions)
        and _action(general) in (None, _action(specific))
        and any(atom in subjects(specific) for atom in subjects(general))
    ):
        return True
    stricter = evolve(specific, conditions=(*specific.conditions, _ELSE))
    return bool(overriding(stricter, general, program))


def overlap(one: R, own: Atom, other: R, theirs: Atom, program: Program) -> R | None:
    """`one`, narrowed to where `other` also applies and their two atoms are the same variable."""
    taken = {*one.variables, *other.variables}
    apart: Substitution = {v: _fresh(v, taken) for v in other.variables if v in one.variables}
    equal = list(zip(own.args, theirs.bind(apart).args, strict=True))
    action, their_action = _action(one), _action(other)
    their_action = their_action and their_action.bind(apart)
    if action and their_action:
        if action.name != their_action.name:
            return None
        equal += zip(action.args, their_action.args, strict=True)
    if (same := _unifier(equal)) is None:
        return None
    conditions = [*one.conditions, *(c.bind(apart) if apart else c for c in other.conditions)]
    conditions = [_writable(c.bind(same)) for c in conditions] if same else conditions
    if clash(conditions, program, state=isinstance(one, ActionRule)):
        return None
    variables = (*one.variables, *(apart.get(v, v) for v in other.variables))
    changes: dict[str, Any] = {
        "conditions": without_implied(conditions),
        "variables": variables,
    }
    action = action or their_action
    if isinstance(one, BeliefRule):
        changes["conclusion"] = one.conclusion.bind(same)
    else:
        changes["action"] = action and action.bind(same)
        changes["outcomes"] = tuple(
            evolve(o, effects=tuple(e.bind(same) for e in o.effects)) for o in one.outcomes
        )
    return trimmed(evolve(one, **changes))


def _writable(condition: Condition) -> Condition:
    """A comparison is read as one only with a logical variable on its left."""
    if isinstance(condition, Comparison) and not isinstance(condition.left, Var):
        return mirrored(condition)
    return condition


def trimmed(rule: R) -> R:
    """The rule less the logical variables that it no longer uses."""
    return evolve(rule, variables=tuple(v for v in rule.variables if v in terms_of(rule)))


def _action(rule: Rule) -> Atom | None:
    return rule.action if isinstance(rule, ActionRule) else None


def _fresh(variable: Var, taken: set[Var]) -> Var:
    fresh = next(v for n in count(2) if (v := Var(f"{variable.name}{n}")) not in taken)
    taken.add(fresh)
    return fresh


def _unifier(equal: list[tuple[Term, Term]]) -> Substitution | None:
    """Makes each pair equal, by replacing the right side where it can."""
    same: dict[Var, Term] = {}
    for pair in equal:
        left, right = (substitute(term, same) for term in pair)
        if left == right:
            continue
        old, new = (right, left) if isinstance(right, Var) else (left, right)
        if not isinstance(old, Var):
            return None
        same = {v: new if term == old else term for v, term in same.items()} | {old: new}
    return same
