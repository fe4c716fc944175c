"""Rules as flat tables, so that one array operation serves any number of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from attrs import frozen

from ruledsl.arrays.keys import expand_ranges
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import EMPTY, Ids
from ruledsl.dynamics.core.atoms import Atoms
from ruledsl.match.bindings import Bindings
from ruledsl.match.constants import Constants
from ruledsl.syntax.tree import Literal, Term, Var

OPS = ("=", "!=", "<", "<=", ">", ">=")


@frozen(eq=False)
class Matches:
    """Instances: a rule, a world, and a row of constants for the rule's logical variables."""

    rule: Ids
    world: Ids
    bindings: Ids

    def __len__(self) -> int:
        return len(self.rule)

    @staticmethod
    def of(
        found: Sequence[tuple[int, Sequence[Var], Bindings]],
        plain_rule: Ids = EMPTY,
        plain_world: Ids = EMPTY,
    ) -> Matches:
        """The instances of rules without logical variables, then each other rule's bindings."""
        rule = joined([plain_rule, *(np.full(b.size, number) for number, _, b in found)])
        width = max((len(variables) for _, variables, _ in found), default=0)
        bindings = np.zeros((len(rule), max(width, 1)), np.int32)
        start = len(plain_rule)
        for _, variables, part in found:
            for place, column in enumerate(part.of(variables)):
                bindings[start : start + part.size, place] = column
            start += part.size
        return Matches(rule, joined([plain_world, *(b.world for _, _, b in found)]), bindings)


class Terms:
    """Rows of terms. A cell is a constant, -1 for padding, or -2 less a variable's place."""

    def __init__(
        self, rows: Sequence[tuple[Sequence[Term], Sequence[Var]]], constants: Constants
    ) -> None:
        width = max((len(terms) for terms, _ in rows), default=0)
        cells = [
            [-2 - variables.index(t) if isinstance(t, Var) else constants.id(t) for t in terms]
            + [-1] * (width - len(terms))
            for terms, variables in rows
        ]
        self._columns = np.array(cells, np.int32).reshape(len(rows), width).T.copy()

    def bind(self, rows: Ids, matches: Matches, instances: Ids) -> list[Ids]:
        """The columns of those rows, each row under one instance's bindings."""
        columns = [column[rows] for column in self._columns]
        for column in columns:
            free = (column < -1).nonzero()[0]
            column[free] = matches.bindings[instances[free], -2 - column[free]]
        return columns


class Bound(NamedTuple):
    """Ground literals, in the order of their instances. `row` is each one's template."""

    instance: Ids
    row: Ids
    atom: Ids
    value: Ids


class Templates:
    """Some literals of each rule, with the rule's logical variables."""

    def __init__(
        self, rules: Iterable[tuple[Sequence[Literal], Sequence[Var]]], atoms: Atoms
    ) -> None:
        rules = list(rules)
        rows = [(literal, variables) for literals, variables in rules for literal in literals]
        self.counts = np.array([len(literals) for literals, _ in rules], np.intp)
        self.starts = self.counts.cumsum() - self.counts
        self.lags = np.array([literal.lag for literal, _ in rows], np.int32)
        self.ops = np.array([OPS.index(literal.op) for literal, _ in rows], np.int32)
        self._atoms = atoms
        self._kinds = np.array([atoms.kind(literal.atom.name) for literal, _ in rows], np.int32)
        terms = [((literal.value, *literal.atom.args), variables) for literal, variables in rows]
        self._terms = Terms(terms, atoms.constants)

    def bind(self, matches: Matches) -> Bound:
        instance, row = expand_ranges(self.starts[matches.rule], self.counts[matches.rule])
        if not len(row):
            return Bound(EMPTY, EMPTY, EMPTY, EMPTY)
        value, *arguments = self._terms.bind(row, matches, instance)
        return Bound(instance, row, self._atoms.number(self._kinds[row], arguments), value)
