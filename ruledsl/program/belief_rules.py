"""A program's belief rules, as a sequence that expands a choice only when its rules are read.

Its columns are dictionary-encoded, so that a pass over a large table of probabilities does its work
once for each row or each distinct literal.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import NamedTuple, TypeVar, cast, overload

from ruledsl.syntax.tree import BeliefChoice, BeliefRule, BeliefStatement, Condition, Literal

T = TypeVar("T")


def distinct_nodes(nodes: Sequence[T]) -> list[T]:
    """The nodes in order, with a shared one once. Equal nodes from different places all stay."""
    return list(dict(zip(map(id, nodes), nodes, strict=True)).values())


class EncodedBodies(NamedTuple):
    """The distinct conditions in order, and for each row the indices of those that it has."""

    tests: list[Condition]
    of_row: list[tuple[int, ...]]


class BeliefRules(Sequence[BeliefRule]):
    """One rule for each conclusion of the `rows`, which are single rules and choices."""

    def __init__(self, rows: Iterable[BeliefStatement] = ()) -> None:
        self.rows = tuple(rows)
        sizes = [len(row.conclusions) for row in self.rows]
        self.starts = [0, *accumulate(sizes)]
        """The number of each row's first rule, and then the count of all."""
        self._expanded: tuple[BeliefRule, ...] | None = None
        if BeliefChoice not in map(type, self.rows):
            self._expanded = cast(tuple[BeliefRule, ...], self.rows)

    def __len__(self) -> int:
        return self.starts[-1]

    def __iter__(self) -> Iterator[BeliefRule]:
        return iter(self._rules)

    @overload
    def __getitem__(self, index: int) -> BeliefRule: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[BeliefRule, ...]: ...
    def __getitem__(self, index: int | slice) -> BeliefRule | tuple[BeliefRule, ...]:
        if self._expanded or isinstance(index, slice) or index < 0:
            return self._rules[index]
        row = bisect_right(self.starts, index) - 1
        return self.rows[row].rules[index - self.starts[row]]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BeliefRules) and self._rules == other._rules

    @property
    def _rules(self) -> tuple[BeliefRule, ...]:
        if self._expanded is None:
            self._expanded = tuple([rule for row in self.rows for rule in row.rules])
        return self._expanded

    @property
    def has_base_rate(self) -> bool:
        return not all(row.conditions for row in self.rows)

    @cached_property
    def probabilities(self) -> list[float]:
        """By rule."""
        return list(chain.from_iterable([row.probabilities for row in self.rows]))

    @cached_property
    def conclusions(self) -> list[Literal]:
        """By rule."""
        return list(chain.from_iterable([row.conclusions for row in self.rows]))

    @cached_property
    def conditions(self) -> list[Condition]:
        """Those of all rows, with a shared node once."""
        return distinct_nodes([one for row in self.rows for one in row.conditions])

    @cached_property
    def encoded(self) -> EncodedBodies:
        numbers: dict[Hashable, int] = {}
        encoded = EncodedBodies([], [])
        for row in self.rows:
            body = []
            for one in row.conditions:
                # A plain tuple hashes and compares several times faster than a node.
                key = (
                    (one.atom.name, one.atom.args, one.op, one.value)
                    if type(one) is Literal
                    else one
                )
                if (number := numbers.get(key)) is None:
                    number = numbers[key] = len(numbers)
                    encoded.tests.append(one)
                body.append(number)
            encoded.of_row.append(tuple(body))
        return encoded

    @cached_property
    def about(self) -> dict[str, list[int]]:
        """The numbers of the rows that conclude each name."""
        about = defaultdict(list)
        for number, row in enumerate(self.rows):
            about[row.conclusions[0].atom.name].append(number)
        return dict(about)

    @cached_property
    def by_name(self) -> dict[str, BeliefRules]:
        """The rules that conclude each name."""
        rows = self.rows
        return {name: BeliefRules([rows[n] for n in its]) for name, its in self.about.items()}

    @cached_property
    def parents(self) -> dict[str, set[str]]:
        """For each concluded name, the names that its rules test."""
        rows = self.rows
        return {
            name: {c.atom.name for n in its for c in rows[n].conditions if isinstance(c, Literal)}
            for name, its in self.about.items()
        }


def as_belief_rules(rules: Iterable[BeliefStatement]) -> BeliefRules:
    return rules if isinstance(rules, BeliefRules) else BeliefRules(rules)
