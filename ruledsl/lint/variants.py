"""Variants: statements that are equal up to variable renaming and the order of their parts.

They are grouped by a series of ever finer hash keys, the last of which is a canonical form.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from ruledsl.arrays.canonical import CanonicalForms, TooSymmetric
from ruledsl.lint.context import Body, grouped, names_read
from ruledsl.program.logic import (
    logical_variables,
    mirrored,
)
from ruledsl.syntax.tree import ActionRule, Comparison, Condition, Literal, Term, Var, guards_of

Row = tuple[Hashable, tuple[Term, ...]]
"""One part of a statement, as a hyperedge: a label and its terms."""

_BUDGET = 10_000  # refinement steps for one statement

B = TypeVar("B", bound=Body)


def variant_groups(groups: Iterable[Sequence[B]], rows: Callable[[B], list[Row]]) -> list[list[B]]:
    """Within each group, the sets of two or more statements whose `rows` are variants."""
    similar = _split(groups, lambda body: frozenset(names_read(body)))
    similar = _split(_split(similar, _tests), lambda body: _without_variables(rows(body)))
    return [part for group in similar for part in variant_classes(group, rows) if len(part) > 1]


def variant_classes(bodies: Sequence[B], rows: Callable[[B], list[Row]]) -> list[list[B]]:
    """Partitions statements by the canonical form of their `rows`."""
    forms = CanonicalForms(_BUDGET)
    return list(grouped(bodies, lambda body: canonical(rows(body), forms)).values())


def _split(groups: Iterable[Sequence[B]], key: Callable[[B], Hashable]) -> list[list[B]]:
    parts = (part for group in groups if len(group) > 1 for part in grouped(group, key).values())
    return [part for part in parts if len(part) > 1]


def condition_rows(conditions: Iterable[Condition]) -> list[Row]:
    rows: list[Row] = []
    for one in conditions:
        if isinstance(one, Comparison):
            rows += ((side.shape, side.terms) for side in (one, mirrored(one)))
        else:
            rows.append(((one.atom.name, one.op, one.lag), one.terms))
    return rows


def precondition_rows(rule: ActionRule) -> list[Row]:
    """An action rule's conditions and action."""
    action = [(("action", rule.action.name), rule.action.args)] if rule.action else []
    return [*condition_rows(guards_of(rule) + rule.conditions), *action]


def _tests(body: Body) -> Hashable:
    return frozenset(
        [
            (c.atom.name, None if type(c.value) is Var else c.value)
            for c in body.conditions
            if type(c) is Literal
        ]
    )


def _without_variables(rows: list[Row]) -> Hashable:
    return frozenset(map(_anonymous, rows))


def _anonymous(row: Row) -> Hashable:
    label, terms = row
    return label, *[None if type(term) is Var else term for term in terms]


def canonical(rows: Sequence[Row], forms: CanonicalForms) -> Hashable:
    """A key that ignores variable names and row order. Only keys from the same `forms` compare.

    Past the budget the key keeps the names, so that exact copies are still found.
    """
    vertices = {v: n for n, v in enumerate(logical_variables(t for _, ts in rows for t in ts))}
    if not vertices:
        return frozenset(rows)
    edges = {
        (forms.number(_anonymous(row)), tuple(vertices[t] for t in row[1] if isinstance(t, Var)))
        for row in rows
    }
    forms.budget = _BUDGET
    try:
        return forms.form(edges)
    except (TooSymmetric, RecursionError):
        return frozenset(rows)
