"""`reward` lines as PPDDL's `goal-reward`, and as effects that increase or decrease `reward`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from ruledsl.convert.ppddl.exporter.encoding import DerivedPredicates, instantiate, unsupported
from ruledsl.convert.ppddl.formulas import Formula, all_of, assuming, conjuncts, exists, free
from ruledsl.diagnostics import RuleError
from ruledsl.dynamics.rewards import GOAL
from ruledsl.program.model import Program
from ruledsl.syntax.tree import (
    Arithmetic,
    Atom,
    Comparison,
    Condition,
    Expression,
    Literal,
    Reading,
    Reward,
    Var,
    is_generated,
    substitute,
    with_operands,
    with_terms,
)

_GOAL = Literal(Atom(GOAL))


class RewardEffect(NamedTuple):
    """Pays the amount for each binding of the variables under which the condition holds."""

    variables: tuple[Var, ...]
    condition: Formula
    amount: Expression


def _is_goal_reward(line: Reward) -> bool:
    return line.conditions == (_GOAL,) and not line.action


def goal_reward(program: Program) -> float:
    amounts = (line.amount for line in program.rewards if _is_goal_reward(line))
    return sum(amount for amount in amounts if isinstance(amount, int | float))


def _changing(program: Program) -> set[str]:
    names = {effect.atom.name for rule in program.action_rules for effect in rule.effects}
    for lines in program.strata:
        if any(one.atom.name in names for line in lines for one in line.reads):
            names.update(line.head.name for line in lines)
    return names


def reward_effects(
    derived: DerivedPredicates, action: Atom, precondition: Formula
) -> Iterator[RewardEffect]:
    """What an action schema is paid, in terms of its parameters and the state before the step."""
    program, changing = derived.encoding.program, _changing(derived.encoding.program)
    for line in program.rewards:
        if _is_goal_reward(line) or (line.action and line.action.name != action.name):
            continue
        names = {term.name for term in action.args if isinstance(term, Var)}
        pattern = line.action.args if line.action else ()
        renamed, hidden, fits = instantiate(line.variables, pattern, action.args, names)
        amount, conditions = _amount(line, changing, program)
        conditions = [_before(one, changing).bind(renamed) for one in conditions]
        generated = {renamed[x] for x in line.variables if is_generated(x)}
        each = tuple(x for x in hidden if x not in generated)
        body = all_of([fits, derived.encoding.conjunction(conditions, each, names)])
        body = exists([x for x in free(body) if x in generated], body)
        body = assuming(derived.inline(body, names), conjuncts(precondition))
        yield RewardEffect(
            each, body, with_terms(amount, partial(substitute, substitution=renamed))
        )


def _amount(
    line: Reward, changing: set[str], program: Program
) -> tuple[Expression, list[Condition]]:
    """The amount over numbers and static facts, and the conditions that do not calculate it."""
    varying = {*changing, *program.defined, *program.uncertain}
    read = {
        one.value: Reading(one.atom)
        for one in line.conditions
        if isinstance(one, Literal) and one.op == "=" and one.atom.name not in varying
    }
    amount, rest = line.amount, []
    for one in line.conditions:
        if not (isinstance(one, Comparison) and one.is_calculated):
            rest.append(one)
        elif one.left == line.amount and isinstance(one.right, Arithmetic):
            amount = one.right.left
        else:
            raise _refusal("arithmetic in a reward's condition", line)

    def known(operand: Expression) -> Expression:
        if isinstance(operand, str) or (isinstance(operand, Var) and operand not in read):
            raise _refusal("a reward whose amount depends on the state", line)
        return read[operand] if isinstance(operand, Var) else operand

    return with_operands(amount, known), rest


def _refusal(what: str, line: Reward) -> RuleError:
    return unsupported(what, line.span, "write a line with a number for each case")


def _before(condition: Condition, changing: set[str]) -> Condition:
    """The condition as PPDDL tests it, in the state that the step starts from."""
    if not isinstance(condition, Literal):
        return condition
    if condition.atom.name in changing and condition.lag != 1:
        hint = "PPDDL pays for the goal, or by the state before the step; read that with [-1]"
        raise unsupported("a reward for any other state", condition.span, hint)
    return Literal(condition.atom, condition.op, condition.value, span=condition.span)
