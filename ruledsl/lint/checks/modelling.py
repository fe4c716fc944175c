"""Checks for a model in the wrong form: a sensor as an action, an uncertain type, a free action."""

import re
from collections.abc import Iterator

from attrs import evolve

from ruledsl.lint.context import LintContext
from ruledsl.lint.findings import Finding
from ruledsl.lint.pairs import without_unused_variables
from ruledsl.program.logic import negation
from ruledsl.syntax import printer
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import ActionRule, BeliefRule, Condition, Literal, Reward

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
    if not all(
        r.action and isinstance(r.amount, int | float) and r.amount <= 0 for r in program.rewards
    ):
        return
    costly = {reward.action.name for reward in program.rewards if reward.action and reward.amount}
    if free := [printer.name(action) for action in program.actions if action not in costly]:
        yield Finding(
            f"nothing rewards the goal and {free[0]} costs nothing, so a plan may never end",
            program.rewards[0].span,
            "make every step cost something: reward -1\nor pay for the goal: reward 100 when goal",
        )
