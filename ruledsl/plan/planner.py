"""The passes of `plan`."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from ruledsl.arrays.tiered import TieredRunner
from ruledsl.diagnostics import NOWHERE, Diagnostic, RuleError
from ruledsl.dynamics.distribution import Distribution
from ruledsl.dynamics.rewards import GOAL, Endings, check_state_names
from ruledsl.dynamics.state_space import StateSpace
from ruledsl.plan.deadline import Deadline
from ruledsl.plan.envelope import Task
from ruledsl.plan.mdp import Objective
from ruledsl.plan.pomdp import BeliefSearch, HiddenModel
from ruledsl.plan.search import Search
from ruledsl.plan.strategy import BeliefStrategy, StateStrategy, Strategy
from ruledsl.plan.values import UnboundedError
from ruledsl.program.logic import logical_variables
from ruledsl.program.model import Program
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import Atom, Condition, Literal, Query


def plan(
    start: Distribution, goal: Query | None, objective: Objective, deadline: Deadline
) -> StateStrategy | BeliefStrategy:
    """The best policy from a distribution over states that can be found in time."""
    # 1. Ground the rules for every state that may be reached, and list the first states.
    space, states, weights = StateSpace.of(start.grounder, start.factored)
    program, endings = space.model.original, Endings(space.grounder, space.possible, goal)
    if not (endings.goal or program.rewards):
        if GOAL in program.concluded:
            check_state_names(
                program, Query((Literal(Atom(GOAL), span=program.signatures[GOAL].span),))
            )
        hint = "add a line `define goal := ...` or `reward ...`, or use --goal"
        span = next((statement.span for statement in program.statements), NOWHERE)
        raise RuleError(Diagnostic("no-goal", "there is nothing to plan for", span, hint))
    task = Task(space, endings, objective, TieredRunner())
    # 2. Search the states, or with `observable` lines, the beliefs about them.
    strategy: StateStrategy | BeliefStrategy
    try:
        if program.observable:
            model = HiddenModel(task, states, weights, deadline)
            strategy = BeliefStrategy(
                task, BeliefSearch(task, model, deadline).run(deadline), states, weights
            )
        else:
            strategy = StateStrategy(
                Search(task, states, weights).run(deadline), states, weights, deadline
            )
    except UnboundedError:
        raise _unbounded(endings, program, "the rewards can add up without end") from None
    if strategy.verdict.bound.reward == -inf:
        raise _unbounded(endings, program, "every policy may go on paying without end")
    if strategy.verdict.achieved.reward == -inf:
        what = "no policy that surely ends was found in time, so its costs have no bound"
        raise _unbounded(endings, program, what, "; or allow more --seconds")
    return strategy


def _unbounded(endings: Endings, program: Program, message: str, more: str = "") -> RuleError:
    hint = "limit the sum with --horizon N, or with --discount G below 1" + more
    if not (endings.goal or endings.done):
        hint += "; or end the episode with a line `define goal := ...` or `define done := ...`"
    return RuleError(Diagnostic("unbounded-reward", message, program.rewards[0].span, hint))


def obstacles(strategy: Strategy, seconds: float) -> Iterator[Query]:
    """The conditions of an unreachable goal that no policy can bring about, even alone."""
    task, space = strategy.task, strategy.task.space
    assert task.endings.goal is not None
    parts = dict.fromkeys(_parts(space.model.original, task.endings.goal.conditions))
    for condition in parts:
        query = Query((condition,), logical_variables(condition.terms), span=condition.span)
        endings = Endings(space.grounder, space.possible, query)
        search = Search(Task(space, endings, task.objective, task.run), *strategy.first)
        if not search.run(Deadline(seconds / len(parts))).verdict.bound.probability:
            yield query


def _parts(program: Program, conditions: tuple[Condition, ...]) -> Iterator[Literal]:
    """The literals among the conditions, with each defined flag replaced by its definitions'."""
    for one in conditions:
        if isinstance(one, Literal):
            stratum = next((s for s in program.strata if s[0].head == one.atom), ())
            reads = {c.atom for line in stratum for c in line.conditions if isinstance(c, Literal)}
            plain = stratum and all(line.head == one.atom for line in stratum)
            if (
                plain
                and stratum[0].kind == "exists"
                and one.value == TRUE
                and one.atom not in reads
            ):
                for line in stratum:
                    yield from _parts(program, line.conditions)
            else:
                yield one
