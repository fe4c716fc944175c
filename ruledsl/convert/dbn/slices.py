"""The two-slice network of one ground action. Every figure in it comes from running the step."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from attrs import frozen

from ruledsl.arrays.digraph import strong_components
from ruledsl.belief.bayes.network import Floats
from ruledsl.dynamics.exact.transitions import Instance, Joint, Transitions
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.diagnostics import Span
from ruledsl.syntax.tree import ActionRule, Atom, Item

NEXT = -1
"""The lag of the second slice."""

Values = tuple[Constant | None, ...]


class Moment(NamedTuple):
    """A variable, `lag` steps ago."""

    atom: Atom
    lag: int = 0

    def __str__(self) -> str:
        return f"{self.atom}" + {NEXT: "'", 0: ""}.get(self.lag, f"[-{self.lag}]")


@frozen(eq=False)
class Change:
    """A variable's next value. `table` has an axis for each parent and one for its own values.

    Parents in the second slice keep the joint distribution of effects that are drawn together. A
    row is NaN if they cannot have those values.
    """

    atom: Atom
    parents: tuple[Moment, ...]
    table: Floats


class Group(NamedTuple):
    """Variables whose next values may depend on each other, and all that they may depend on."""

    written: tuple[Atom, ...]
    read: tuple[Moment, ...]
    span: Span


class Slices:
    def __init__(self, program: Program, action: str) -> None:
        self.program, self.action = program, action
        self._step = Transitions(program, action)
        self._values = cache(self._step.values)
        rules: Sequence[ActionRule | Item] = (*program.action_rules, *program.items)
        self.rules = [rules[index] for index in sorted({one.rule for one in self._step.instances})]
        self.groups = _groups(self._step.instances, rules)

    def values(self, atom: Atom) -> Values:
        """None stands for no value, which only a variable without a `var` line is given."""
        closed = self.program.signatures[atom.name].closed
        return self._values(atom) if closed else (*self._values(atom), None)

    def rows(self, group: Group) -> int:
        return math.prod(len(self.values(moment.atom)) for moment in group.read)

    def entries(self, group: Group) -> int:
        return self.rows(group) * math.prod(len(self.values(atom)) for atom in group.written)

    def check_size(self) -> None:
        limits = self.program.limits
        for group in self.groups:
            what = (
                f"after {self.action}, {group.written[0]} may depend on {len(group.read)} variables"
            )
            advice = "draw the network with `ruledsl graph --do`, which needs no tables"
            if self.rows(group) > limits.states:
                raise limits.refusal("states", f"{what}: too many states", group.span, advice)
            if self.entries(group) > limits.entries:
                raise limits.refusal("entries", f"{what}: too large a table", group.span, advice)

    def changes(self, group: Group) -> Iterator[Change]:
        """The group's joint table as a chain, with only the parents that matter."""
        joint = self._joint(group)
        parents = [*group.read, *(Moment(atom, NEXT) for atom in group.written)]
        for place, atom in enumerate(group.written, len(group.read)):
            table = joint.sum(axis=tuple(range(place + 1, joint.ndim)))
            with np.errstate(invalid="ignore"):
                table = (table / table.sum(axis=-1, keepdims=True)).round(12)
            change = _pruned(atom, parents[:place], table)
            if change.parents != (Moment(atom),) or not _is_identity(change.table):
                yield change

    def outcomes(self, group: Group, before: Sequence[Values]) -> list[Joint]:
        """The next values, for each combination of these values of what the group reads."""
        columns = zip(group.read, zip(*product(*before), strict=True), strict=True)
        given = {(atom, lag): column for (atom, lag), column in columns}
        return self._step.joint(given, group.written)

    def _joint(self, group: Group) -> Floats:
        before = [self.values(moment.atom) for moment in group.read]
        after = [{value: n for n, value in enumerate(self.values(a))} for a in group.written]
        joint = np.zeros((self.rows(group), *map(len, after)))
        for row, outcomes in enumerate(self.outcomes(group, before)):
            for values, chance in outcomes.items():
                joint[row, *map(dict.__getitem__, after, values)] += chance
        return joint.reshape(*map(len, before), *map(len, after))


def _groups(instances: Sequence[Instance], rules: Sequence[ActionRule | Item]) -> list[Group]:
    together: dict[Atom, list[Atom]] = defaultdict(list)
    read: dict[Atom, set[Moment]] = defaultdict(set)
    spans = {}
    for instance in instances:
        rule, written = rules[instance.rule], list(instance.writes)
        needed = {Moment(*key) for key in instance.reads}
        for overrider in (instances[index] for index in instance.overriders):
            needed |= {Moment(*key) for key in overrider.reads}
            needed |= set(map(Moment, overrider.writes & instance.writes))
        if isinstance(rule, Item):  # it follows its rule's effect
            written += (atom for atom, _ in needed if atom.name == rule.effect.atom.name)
        for atom in written:
            read[atom] |= {Moment(atom), *needed}
            spans[atom] = rule.span
            other = atom if isinstance(rule, ActionRule) and rule.certain else written[0]
            together[atom].append(other)
            together[other].append(atom)
    groups = (sorted(atoms, key=str) for atoms in strong_components(together))
    return [
        Group(tuple(atoms), ordered(m for atom in atoms for m in read[atom]), spans[atoms[0]])
        for atoms in sorted(groups, key=lambda atoms: str(atoms[0]))
    ]


def ordered(moments: Iterable[Moment]) -> tuple[Moment, ...]:
    return tuple(sorted(set(moments), key=lambda moment: (-moment.lag, str(moment.atom))))


def _pruned(atom: Atom, parents: list[Moment], table: Floats) -> Change:
    """The second slice goes first, so that an arc within it is there only if it must be."""
    for axis in reversed(range(len(parents))):
        if (merged := without_axis(table, axis)) is not None:
            table = merged
            del parents[axis]
    return Change(atom, tuple(parents), table)


def without_axis(table: Floats, axis: int) -> Floats | None:
    """The table less one parent, or None if that parent matters."""
    highest: Floats = np.fmax.reduce(table, axis)
    return None if (highest - np.fmin.reduce(table, axis) > 1e-11).any() else highest


def _is_identity(table: Floats) -> bool:
    return bool((table == np.eye(len(table))).all())
