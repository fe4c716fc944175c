"""Comparing two rules: overriding, subsumption and intersection.

`candidate_pairs` is the filter that spares comparing all pairs: a subset query on rule features.
"""

from collections.abc import Hashable, Iterator, Sequence
from itertools import count
from typing import Any, TypeVar

from attrs import evolve

from ruledsl.arrays.set_trie import subset_pairs
from ruledsl.lint.context import grouped, names_read
from ruledsl.program.logic import (
    follows,
    mirrored,
    simplified,
    unify,
    unsatisfiable,
)
from ruledsl.program.model import Program
from ruledsl.program.specificity import Override, overrides, subjects
from ruledsl.syntax.tree import (
    ActionRule,
    Atom,
    BeliefRule,
    Comparison,
    Condition,
    Literal,
    Rule,
    Substitution,
    Var,
    terms_of,
)

R = TypeVar("R", BeliefRule, ActionRule)

MAX_PAIRWISE = 16
"""The most rules that are compared in all pairs. Larger groups are indexed or cut short."""

_FRESH_CONDITION = Literal(Atom(""))  # a condition that no file can contain


def candidate_pairs(
    rules: Sequence[Rule], specific: Sequence[int], general: Sequence[int]
) -> Iterator[tuple[int, list[int]]]:
    """Each specific rule with the general ones that it might override, as indices into `rules`.

    A rule can override another only if it has all of the other's features.
    """
    if not specific or not general:
        return
    features = {index: _features(rules[index]) for index in {*specific, *general}}
    by_features = grouped(general, features.__getitem__)
    supersets = [features[index].union(names_read(rules[index])) for index in specific]
    groups = [_representatives(rules, group) for group in by_features.values()]
    by_specific = grouped(subset_pairs(list(by_features), supersets), lambda pair: pair[1])
    for position, pairs in by_specific.items():
        index = specific[position]
        others = (other for group, _ in pairs for other in groups[group])
        if distinct := [other for other in others if rules[other] is not rules[index]]:
            yield index, distinct


def candidates(specific: Sequence[R], general: Sequence[R]) -> Iterator[tuple[R, list[R]]]:
    """`candidate_pairs` for two lists of rules."""
    rules, split = [*specific, *general], len(specific)
    for index, others in candidate_pairs(rules, range(split), range(split, len(rules))):
        yield specific[index], [general[other - split] for other in others]


def _features(rule: Rule) -> frozenset[Hashable]:
    """The rule's action, tested names, exact values and constant arguments."""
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


def _representatives(rules: Sequence[Rule], group: list[int]) -> list[int]:
    """All of a small group; of a large one, the rules with the lowest and highest thresholds."""
    if len(group) <= MAX_PAIRWISE:
        return group

    def bounds(index: int) -> list[float]:
        last = (term for one in rules[index].conditions for term in one.terms[-1:])
        return [term for term in last if isinstance(term, int | float)]

    return [min(group, key=bounds), max(group, key=bounds)]


def overriding(specific: R, general: R, program: Program) -> list[Override]:
    """The ways in which one rule overrides another."""
    for one in (
        () if general.variables else general.conditions
    ):  # a quick test that rejects most pairs
        if isinstance(one, Literal) and not follows(one, specific.conditions):
            signature = program.signatures[one.atom.name]
            if signature.yes_no or not signature.closed:
                return []
    read = {*names_read(general), *names_read(specific)}
    signatures = {name: program.signatures[name] for name in read if name in program.signatures}
    ways = overrides([specific, general], signatures, program.limits)
    return [way for way in ways if way.specific == 0]


def is_subsumed(specific: R, general: R, program: Program) -> bool:
    """Whether the general rule applies wherever the specific one does, given the signatures."""
    if (
        all(one in specific.conditions for one in general.conditions)
        and _action(general) in (None, _action(specific))
        and any(atom in subjects(specific) for atom in subjects(general))
    ):
        return True
    # With one more condition the rule is strictly more specific, so subsumption is overriding.
    stricter = evolve(specific, conditions=(*specific.conditions, _FRESH_CONDITION))
    return bool(overriding(stricter, general, program))


def intersection(one: R, atom: Atom, other: R, other_atom: Atom, program: Program) -> R | None:
    """`one`, restricted to where `other` also applies and the two atoms unify, or None."""
    taken = {*one.variables, *other.variables}
    renaming: Substitution = {v: _fresh(v, taken) for v in other.variables if v in one.variables}
    equal = list(zip(atom.args, other_atom.bind(renaming).args, strict=True))
    action, other_action = _action(one), _action(other)
    other_action = other_action and other_action.bind(renaming)
    if action and other_action:
        if action.name != other_action.name:
            return None
        equal += zip(action.args, other_action.args, strict=True)
    if (unifier := unify(equal)) is None:
        return None
    conditions = [*one.conditions, *(c.bind(renaming) if renaming else c for c in other.conditions)]
    conditions = [_writable(c.bind(unifier)) for c in conditions] if unifier else conditions
    if unsatisfiable(conditions, program, state=isinstance(one, ActionRule)):
        return None
    variables = (*one.variables, *(renaming.get(v, v) for v in other.variables))
    changes: dict[str, Any] = {
        "conditions": simplified(conditions),
        "variables": variables,
    }
    action = action or other_action
    if isinstance(one, BeliefRule):
        changes["conclusion"] = one.conclusion.bind(unifier)
    else:
        changes["action"] = action and action.bind(unifier)
        changes["outcomes"] = tuple(
            evolve(o, effects=tuple(e.bind(unifier) for e in o.effects)) for o in one.outcomes
        )
    return without_unused_variables(evolve(one, **changes))


def _writable(condition: Condition) -> Condition:
    """Takes text off the left of a comparison, where it would be read as a variable."""
    if isinstance(condition, Comparison) and isinstance(condition.left, str):
        return mirrored(condition)
    return condition


def without_unused_variables(rule: R) -> R:
    """The rule without the logical variables that it no longer uses, or their types."""
    used = terms_of(evolve(rule, types=()))
    variables = tuple(variable for variable in rule.variables if variable in used)
    types = tuple(one for one in rule.types if one.atom.args[0] in used)
    distinct = rule.distinct and len(variables) > 1
    return evolve(rule, variables=variables, types=types, distinct=distinct)


def _action(rule: Rule) -> Atom | None:
    return rule.action if isinstance(rule, ActionRule) else None


def _fresh(variable: Var, taken: set[Var]) -> Var:
    fresh = next(v for n in count(2) if (v := Var(f"{variable.name}{n}")) not in taken)
    taken.add(fresh)
    return fresh
