"""Checks for a model in the wrong form: a sensor as an action or a cause, a free action."""

import re
from collections.abc import Iterator

from attrs import evolve

from ruledsl.lint.context import LintContext, names_read
from ruledsl.lint.findings import Finding
from ruledsl.lint.pairs import without_unused_variables
from ruledsl.program.logic import negation
from ruledsl.syntax import printer
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.parser import located
from ruledsl.syntax.tree import (
    ORDERINGS,
    ActionRule,
    BeliefRule,
    BeliefStatement,
    Condition,
    Literal,
    Reward,
)
from ruledsl.syntax.wellformed import bands_hint

SENSING = (
    r"(?<![a-z])(listen|hear|look|see|watch|observ|sens|measur|test|check|inspect|examin|scan|prob"
    r"|read|detect|diagnos|screen|sniff|smell|sampl|swab|ping)(e|es|s|d|n|ed|ing|or|ment)?(?![a-z])"
)
"""The English verbs that name an observation."""


def sensor_as_action(context: LintContext) -> Iterator[Finding]:
    for name, rules in context.changing.items():
        if name not in context.reads and all(map(_only_sets, rules)):
            yield from _sensor(name, rules, context)


def _only_sets(rule: ActionRule) -> bool:
    """Whether the rule's one effect is to make a variable true, by chance."""
    return [effect.value for effect in rule.effects] == [TRUE] and not rule.certain


def _sensor(name: str, rules: list[ActionRule], context: LintContext) -> Iterator[Finding]:
    program, first = context.program, next((rule for rule in rules if rule.conditions), None)
    if not first or not first.action:
        return
    tests: set[Condition] = {c for rule in rules for c in rule.conditions}
    hidden = [
        c for c in tests if isinstance(c, Literal) and c.atom.name in context.program.uncertain
    ]
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", f"{first.action.name} {name}").lower()
    complete = any(isinstance(c, Literal) and negation(c) in tests for c in tests)
    likely = name in program.observable or re.search(SENSING, words) or (hidden and complete)
    if not likely and not hidden:
        return
    beliefs = [
        BeliefRule(
            r.conditions, r.outcomes[0].probability, r.effects[0], r.variables, types=r.types
        )
        for r in rules
    ]
    if not complete and all(rule.conditions for rule in rules):
        beliefs.insert(0, evolve(beliefs[0], conditions=(), probability=0.0))
    lines = "".join(f"\n  {program.show(without_unused_variables(rule))}" for rule in beliefs)
    yield Finding(
        f"{printer.name(name)} stays true once it is set, so a second reading would add nothing",
        first.span,
        f"if this is a sensor, write belief rules in its place; each --see is a reading:{lines}",
        mild=not likely,
    )


def reading_as_cause(context: LintContext) -> Iterator[Finding]:
    for name, rules in context.concluding.items():
        if 1 not in rules.probabilities or len(rules.rows) < 2:
            continue
        threshold = next((row for row in rules.rows if _names_a_range(row, context)), None)
        causal = (row for row in rules.rows if _has_uncertain_cause(row, context))
        if threshold and (effect := next(causal, None)):
            yield _reading_as_cause(name, threshold.rules[0], effect.rules[0], context)


def _names_a_range(row: BeliefStatement, context: LintContext) -> bool:
    """Whether it is a certain rule from thresholds on one number, as `Temp > 38 -> Fever` is."""
    if row.probabilities != (1,) or not row.conditions:
        return False
    tests = [one for one in row.conditions if type(one) is Literal and one.op in ORDERINGS]
    names = {one.atom.name for one in tests}
    on_one_number = len(tests) == len(row.conditions) and len(names) == 1
    return on_one_number and names.isdisjoint(context.concluding)


def _has_uncertain_cause(row: BeliefStatement, context: LintContext) -> bool:
    def is_uncertain(name: str) -> bool:
        rules = context.concluding.get(name)
        return name in context.program.uncertain or bool(rules and rules.has_base_rate)

    return 0 < row.probabilities[0] < 1 and any(map(is_uncertain, names_read(row)))


def _reading_as_cause(
    name: str, threshold: BeliefRule, effect: BeliefRule, context: LintContext
) -> Finding:
    show, test = context.program.show, threshold.conditions[0]
    assert isinstance(test, Literal)
    hint = f"remove it and give the range itself, as in {show(threshold.conclusion)}"
    one_bound = context.signatures[name].yes_no and len(threshold.conditions) == 1
    if one_bound and threshold.conclusion == effect.conclusion:
        mended = show(evolve(effect, conclusion=test))
        hint = f"remove it and write the test in place of {printer.name(name)}:\n  {mended}"
    return Finding(
        f"this makes {test.atom} a cause of {printer.name(name)},"
        " so a reading tells nothing about the other causes",
        threshold.span,
        f"if the rule only says what {printer.name(name)} means, {hint}",
        ((effect.span, "another cause"),),
    )


def other_bound(context: LintContext) -> Iterator[Finding]:
    known = {*context.given, *context.observed}
    tests = {t.measured: t for t in context.program.concluded_tests if t.measured not in known}
    for body in context.bodies if tests else ():
        for place, one in enumerate(body.conditions):
            if type(one) is Literal and one.op in ORDERINGS and (test := tests.get(one.atom.name)):
                name = printer.name(test.measured)
                yield Finding(
                    f"rules conclude only {test}, so this needs a number for {name}",
                    located(body).conditions[place].span,
                    f"use one bound throughout; or {bands_hint(name)}",
                )


def uncertain_type(context: LintContext) -> Iterator[Finding]:
    uncertain = context.program.types & context.program.uncertain
    for rule in context.belief_rules if uncertain else ():
        if doubtful := [one for one in rule.types if one.atom.name in uncertain]:
            types = tuple(one for one in rule.types if one not in doubtful)
            mended = evolve(rule, types=types, conditions=(*doubtful, *rule.conditions))
            name = printer.name(doubtful[0].atom.name)
            yield Finding(
                f"a type needs a certain fact, so this leaves out what is only probably {name}",
                doubtful[0].span,
                f"to count those too, make it a condition:\n  {context.program.show(mended)}",
            )


def _is_action_cost(reward: Reward) -> bool:
    return bool(reward.action) and isinstance(reward.amount, int | float) and reward.amount <= 0


def unrewarded_goal(context: LintContext) -> Iterator[Finding]:
    program = context.program
    if not program.rewards or "goal" not in context.signatures:
        return
    if not all(map(_is_action_cost, program.rewards)):
        return
    costly = {reward.action.name for reward in program.rewards if reward.action and reward.amount}
    if free := [printer.name(action) for action in program.actions if action not in costly]:
        yield Finding(
            f"nothing rewards the goal and {free[0]} costs nothing, so a plan may never end",
            program.rewards[0].span,
            "make every step cost something: reward -1\nor pay for the goal: reward 100 when goal",
        )
