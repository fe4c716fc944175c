"""Finds statements that are the same up to renaming and order, by keys and not by pairs."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from ruledsl.lint.context import Body, LintContext, grouped
from ruledsl.program.logic import mirrored
from ruledsl.syntax.tree import ActionRule, Comparison, Condition, Literal, Term, Var

Row = tuple[Hashable, tuple[Term, ...]]
"""One part of a statement: what it says, and of which terms."""

_CHOICES = 8  # among more tied variables than this, a duplicate may go unseen

B = TypeVar("B", bound=Body)


def alike(
    groups: Iterable[Sequence[B]], rows: Callable[[B], list[Row]], survey: LintContext
) -> list[Sequence[B]]:
    """The sets of several statements, within each group, whose `rows` are the same."""
    names = survey.names
    similar = _split(groups, lambda body: frozenset(names[id(body)]))
    similar = _split(_split(similar, _tests), lambda body: _sketch(rows(body)))
    # Each key is slower than the one before. Without logical variables, a sketch is exact.
    exact: list[Sequence[B]] = []
    for group in similar:
        ground = not any(type(term) is Var for _, terms in rows(group[0]) for term in terms)
        exact += [group] if ground else _split([group], lambda body: canonical(rows(body)))
    return exact


def _split(groups: Iterable[Sequence[B]], key: Callable[[B], Hashable]) -> list[list[B]]:
    parts = (part for group in groups if len(group) > 1 for part in grouped(group, key).values())
    return [part for part in parts if len(part) > 1]


def condition_rows(conditions: Iterable[Condition]) -> list[Row]:
    rows: list[Row] = []
    for one in conditions:
        if isinstance(one, Comparison):
            rows += ((side.op, side.terms) for side in (one, mirrored(one)))
        else:
            rows.append(((one.atom.name, one.op, one.lag), one.terms))
    return rows


def trigger_rows(rule: ActionRule) -> list[Row]:
    """When an action rule applies."""
    action = [(("action", rule.action.name), rule.action.args)] if rule.action else []
    return [*condition_rows(rule.conditions), *action]


def _tests(body: Body) -> Hashable:
    return frozenset(
        [
            (c.atom.name, None if type(c.value) is Var else c.value)
            for c in body.conditions
            if type(c) is Literal
        ]
    )


def _sketch(rows: list[Row]) -> Hashable:
    return frozenset(
        [(what, *[None if type(t) is Var else t for t in terms]) for what, terms in rows]
    )


def canonical(rows: Iterable[Row]) -> Hashable:
    """A key that does not depend on the logical variables' names or the rows' order.

    Variables are told apart by colour refinement. Where some stay tied, one is singled out: that
    which leads to the least colours, whatever its name.
    """
    distinct = list(dict.fromkeys(rows))
    colours = {t: 0 for _, terms in distinct for t in terms if isinstance(t, Var)}
    colours = _stable(distinct, colours)
    while ties := [colour for colour, count in Counter(colours.values()).items() if count > 1]:
        tie = min(ties)
        tied = [variable for variable, colour in colours.items() if colour == tie]
        choices = (_stable(distinct, colours | {v: hash((tie,))}) for v in tied[:_CHOICES])
        colours = min(choices, key=lambda choice: sorted(choice.values()))
    return frozenset((what, _coloured(terms, colours)) for what, terms in distinct)


def _stable(rows: list[Row], colours: dict[Var, int]) -> dict[Var, int]:
    while True:
        refined = _refined(rows, colours)
        if len(set(refined.values())) <= len(set(colours.values())):
            return refined
        colours = refined


def _refined(rows: list[Row], colours: dict[Var, int]) -> dict[Var, int]:
    places: dict[Var, list[int]] = {variable: [] for variable in colours}
    for what, terms in rows:
        row = what, _coloured(terms, colours)
        for place, term in enumerate(terms):
            if isinstance(term, Var):
                places[term].append(hash((row, place)))
    return {v: hash((colours[v], *sorted(own))) for v, own in places.items()}


def _coloured(terms: tuple[Term, ...], colours: dict[Var, int]) -> Hashable:
    return tuple([(colours[t],) if isinstance(t, Var) else t for t in terms])
