"""A problem's objects and first state, as facts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction

from ruledsl.convert.ppddl.effects import Chance, Effect, ForEach, Together, When, cases, changes
from ruledsl.convert.ppddl.task import Task
from ruledsl.limits import Limits
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import Atom, Fact, Literal, ObjectDeclaration, Percept, Statement


def start(task: Task, limits: Limits) -> Iterator[Statement]:
    if untyped := tuple(name for name, types in task.objects.items() if not types):
        yield ObjectDeclaration(untyped)
    for name, own in task.objects.items():
        if own:
            yield Fact((Percept(1, tuple(Literal(Atom(kind, (name,))) for kind in own)),))
    parts = list(_parts(Together(tuple(task.start))))
    certain = {part: None for part in parts if isinstance(part, Literal) and part.value == TRUE}
    types = task.type_predicates
    yield from (Fact((Percept(1, (e,)),), span=e.span) for e in certain if e.atom.name not in types)
    for group in _overlapping([part for part in parts if isinstance(part, Chance)]):
        yield from _uncertain(Together(tuple(group)), certain, limits)


def _parts(effect: Effect) -> Iterator[Effect]:
    assert not isinstance(effect, When | ForEach), "the reader refuses these in (:init ...)"
    if isinstance(effect, Together):
        for part in effect.parts:
            yield from _parts(part)
    else:
        yield effect


def _overlapping(chances: list[Chance]) -> list[list[Chance]]:
    """Groups that share no atom, since only one fact may speak of a variable."""
    groups: dict[int, list[Chance]] = {}
    owners: dict[Atom, int] = {}
    for index, chance in enumerate(chances):
        met = {owners[e.atom] for _, e in changes(chance) if e.atom in owners}
        groups[index] = [*(other for key in sorted(met) for other in groups.pop(key)), chance]
        owners.update((e.atom, index) for _, e in changes(Together(tuple(groups[index]))))
    return list(groups.values())


def _uncertain(effect: Effect, certain: dict[Literal, None], limits: Limits) -> Iterator[Fact]:
    written = list(dict.fromkeys(literal for _, literal in changes(effect)))

    def budget(size: float) -> None:
        if size > limits.cases:
            raise limits.refusal("cases", "the first state has too many cases", written[0].span)

    (case,) = cases(effect, budget)
    chances: dict[tuple[Literal, ...], Fraction] = defaultdict(Fraction)
    for outcome, chance in case.outcomes.items():
        true = (e for e in written if e in outcome and e.value == TRUE and e not in certain)
        chances[tuple(true)] += chance
    if percepts := tuple(Percept(float(p), true) for true, p in chances.items() if true):
        yield Fact(percepts, span=written[0].span)
