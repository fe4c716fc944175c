"""A policy in words: its figures, the alternative first actions, and the likeliest course."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from ruledsl.diagnostics import plural
from ruledsl.display.parts import Cell, Grid, Part, Reason, Styled, number
from ruledsl.plan.observations import Reading
from ruledsl.plan.strategy import (
    ALTERNATIVES,
    HOPELESS,
    OVER,
    REACHED,
    TIME_UP,
    UNPLANNED,
    Branch,
    Strategy,
)
from ruledsl.plan.verdict import MEET, Verdict

ENDINGS = {
    REACHED: "the goal is reached",
    OVER: "the episode is over",
    TIME_UP: "no step is left",
    HOPELESS: "the goal is out of reach",
    UNPLANNED: "plan again",
}

_COURSE = 12  # steps that are shown
_BRANCHES = 4  # outcomes of a step that are shown


def summary(strategy: Strategy) -> Iterator[Part]:
    verdict, starts = strategy.verdict, strategy.starts
    if len({strategy.action(start.situation) for start in starts}) > 1:
        yield Styled("The first action depends on the state:", "title")
        for start in starts:
            chance = number(start.probability)
            yield f"  {chance}: {event(strategy, start)}; {_next(strategy, start)}"
    else:
        text = _next(strategy, starts[0])
        yield Styled(f"{text[0].upper()}{text[1:]}.", "title")

    objective, (probability, steps, reward), bound = verdict
    surely = (
        "" if verdict.value_met or strategy.task.space.model.program.observable else "at least "
    )
    if objective.rewarded:
        yield f"The expected reward is {surely}{number(reward)}."
    if strategy.task.endings.goal:
        within = f" within {plural(objective.horizon, 'step')}" if objective.horizon else ""
        mean = f", in {_steps(steps)} on average" if probability > 1 - MEET else ""
        yield f"The goal is reached{within} with probability {surely}{number(probability)}{mean}."
    if verdict.optimal:
        yield Styled("That is optimal.", "good")
    elif verdict.value_met:
        least = (
            f"No policy is likelier to succeed, but one may take as few as {_steps(bound.steps)}."
        )
        yield Styled(least, "warning")
    elif verdict.gap < inf:
        yield Styled(f"A better policy may exist, but by {number(verdict.gap)} at most.", "warning")
    else:
        yield Styled("A better policy may exist.", "warning")


def _steps(mean: float) -> str:
    return f"{number(mean)} step{'s' * (number(mean) != '1')}"


def _next(strategy: Strategy, branch: Branch) -> str:
    action = strategy.action(branch.situation)
    return ENDINGS.get(action) or f"do {strategy.task.space.actions[action]}"


def event(strategy: Strategy, branch: Branch) -> str:
    if not strategy.task.space.model.program.observable:
        return " & ".join(branch.event) or "no change"
    if strategy.action(branch.situation) in (REACHED, OVER):
        return "the end"
    return f"see {' & '.join(branch.event) or 'nothing'}"


def alternatives(strategy: Strategy) -> Iterator[Part]:
    """The best first actions, each with the figures of following the policy after it."""
    verdicts, objective = strategy.alternatives(), strategy.verdict.objective
    chosen = strategy.action(strategy.starts[0].situation)

    def rank(action: int) -> tuple[float, ...]:
        _, achieved, bound = verdicts[action]
        values = (-round(worth.value(objective), 9) for worth in (achieved, bound))
        return action != chosen, *values, round(achieved.steps, 9) * (not objective.rewarded)

    names, best = strategy.task.space.actions, sorted(verdicts, key=rank)[:ALTERNATIVES]
    title = "first action" + ", in the likeliest state" * (len(strategy.starts) > 1)
    header = ("reward",) if objective.rewarded else ("probability", "steps")
    yield Grid((title, *header), [(names[k], *_cells(verdicts[k])[: len(header)]) for k in best])
    if len(verdicts) > len(best):
        yield Styled(f"and {len(verdicts) - len(best):,} more", "quiet")


def _cells(verdict: Verdict) -> tuple[Cell, Cell]:
    objective, achieved, bound = verdict
    low, high = (number(worth.value(objective)) for worth in (achieved, bound))
    if not verdict.value_met:
        return (low if low == high else f"{low} to {high}"), ""
    if achieved.probability < 1 - MEET:
        return low, ""
    steps = number(achieved.steps)
    return low, steps if verdict.optimal else f"{number(bound.steps)} to {steps}"


def course(strategy: Strategy) -> Iterator[Part]:
    """Each step of the likeliest way forward, with what to do after its other outcomes."""
    situation, seen = strategy.starts[0].situation, dict[bytes | int, int]()
    shown: list[tuple[int, Reading]] = []
    while (action := strategy.action(situation)) >= 0 and situation.known not in seen:
        if len(seen) == _COURSE or (len(shown) > 2 and len(set(shown[-3:])) == 1):
            yield Styled("and so on", "quiet")
            return
        seen[situation.known] = len(seen) + 1
        branches = strategy.branches(situation, 8 * _BRANCHES)
        onward = (
            one
            for one in branches
            if one.situation.known not in seen
            and strategy.action(one.situation) not in (OVER, HOPELESS, UNPLANNED)
        )
        main, lines = next(onward, branches[0]), []
        for one in [main, *(other for other in branches if other is not main)][:_BRANCHES]:
            text = f"{number(one.probability)}: {event(strategy, one)}"
            if one.situation.known in seen and one.situation.left < 0:
                text += f"; back to step {seen[one.situation.known]}"
            elif (
                one is not main or one.situation.known in seen or strategy.action(one.situation) < 0
            ):
                text += f"; {_next(strategy, one)}"
            lines.append(Reason(text if one is main else f"or {text}", role="plain"))
        if len(branches) > _BRANCHES:
            rest = 1 - main.probability
            rest -= sum([b.probability for b in branches if b is not main][: _BRANCHES - 1])
            lines.append(Reason(f"or {number(rest)}: something else", role="quiet"))
        yield Reason(f"{len(seen)}. {strategy.task.space.actions[action]}", children=tuple(lines))
        situation = main.situation
        shown.append((action, main.event))
