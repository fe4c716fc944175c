"""The numbering of a ground net's variables and propositions.

An indicator is `V = v`, or a numeric test on V. Proposition `2 * indicator` says that it holds, and
`2 * indicator + 1` says `V != v`. A two-valued variable has one indicator, since its second value
is "not the first". A concluded variable with more declared values has one for each. Any other has
one for each value that is mentioned, and one, UNNAMED, for all the other values.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import Index, distinct, expand_ranges, group, run_labels
from ruledsl.arrays.ragged import Ragged, joined
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.limits import Limits
from ruledsl.match.constants import Constants
from ruledsl.match.relation import Relation
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom

Arguments = tuple[Constant, ...]

AtomKey = tuple[str, Arguments]
"""A ground atom, in a form that hashes fast."""

OPS = ("=", "!=", "<", "<=", ">", ">=")
EQUAL, UNEQUAL = 0, 1

YES_NO, OPEN = 0, 1
"""The numbers of two domains. Each declared list of values gets a further number."""


def natural(value: Constant) -> tuple[bool, Constant]:
    """A sort key: numbers ascending, then texts."""
    return isinstance(value, str), value


class VariableIndex:
    """Numbers the ground atoms: a dummy 0, the plain atoms, then the rows of each relation.

    The relations are finished, so their rows need no interning, unlike the atoms of `dynamics`.
    """

    def __init__(
        self, plain: Mapping[AtomKey, int], relations: Mapping[str, Relation], constants: Constants
    ) -> None:
        self.plain, self.relations, self.constants = plain, relations, constants
        self.keys: list[AtomKey] = [("", ()), *plain]
        self.offsets: dict[str, int] = {}
        self._count = len(self.keys)
        for name, relation in relations.items():
            self.offsets[name] = self._count
            self._count += relation.size
        self._names, self._starts = list(self.offsets), list(self.offsets.values())

    def __len__(self) -> int:
        return self._count

    def name(self, variable: int) -> str:
        if variable < len(self.keys):
            return self.keys[variable][0]
        return self._names[bisect_right(self._starts, variable) - 1]

    def named(self, names: Collection[str]) -> Mask:
        """The variables of these names."""
        mask = np.zeros(len(self), np.bool_)
        if names:
            mask[: len(self.keys)] = [name in names for name, _ in self.keys]
        for name in self.offsets.keys() & names:
            mask[self.offsets[name] : self.offsets[name] + self.relations[name].size] = True
        return mask

    def atom(self, variable: int) -> Atom:
        if variable < len(self.keys):
            return Atom(*self.keys[variable])
        name = self.name(variable)
        row, values = variable - self.offsets[name], self.constants.values
        return Atom(name, tuple(values[column[row]] for column in self.relations[name].columns))

    def find(self, atom: Atom) -> int:
        """The atom's variable, or -1 if no fact or rule reaches it."""
        arguments = cast(tuple[Constant, ...], atom.args)
        if atom.name not in self.relations:
            return self.plain.get((atom.name, arguments), -1)
        if not all(argument in self.constants for argument in arguments):
            return -1
        return int(self.variables(atom.name, list(self.constants.ids(arguments)[:, None]), 1)[0])

    def variables(self, name: str, arguments: Sequence[Ids], count: int) -> Ids:
        """`find`, for `count` atoms of a relational name."""
        relation, offset = self.relations[name], self.offsets[name]
        if not arguments:
            return np.full(count, offset if relation.size else -1, np.int32)
        rows = relation.find(arguments)
        variables = np.add(rows, offset, dtype=np.int32)
        variables[rows < 0] = -1
        return variables


ALWAYS, NEVER = 0, 1
"""The propositions of the dummy variable."""

UNNAMED = "\0unnamed"

# For each op, how far the ranks of the numbers that pass lie below and above the bound's.
_BELOW = np.array([np.nan, np.nan, -np.inf, -np.inf, 0.5, 0])
_ABOVE = np.array([np.nan, np.nan, -0.5, 0, np.inf, np.inf])


class LiteralColumns(NamedTuple):
    """Ground literals as columns. If `ops` is None, all are `=` on yes/no variables."""

    variables: Ids
    ops: Ids | None
    values: Ids


class Indicators:
    """A variable's values have the indicators `first .. first + width`. All tests come last."""

    def __init__(
        self,
        domain: Ids,
        domains: Ragged,
        concluded: Mask,
        mentions: Sequence[LiteralColumns],
        constants: Constants,
        limits: Limits,
    ) -> None:
        self.domain, self.domains, self.constants = domain, domains, constants
        self.unnamed = constants.id(UNNAMED)
        self.binary: Mask = (domains.sizes == 2).take(domain)
        self.closed: Mask = ~self.binary & (domain != OPEN) & concluded
        parts = [(p.variables, p.ops, p.values) for p in mentions if p.ops is not None]
        variables, ops, values = (joined([part[i] for part in parts]) for i in range(3))
        ordered = ops > UNEQUAL
        wide = self._wide(variables[~ordered], values[~ordered], limits)
        tests = Relation((variables, ops, values)).take(ordered).distinct()

        self.width: Ids = self.binary.astype(np.int32)
        np.add.at(self.width, wide.columns[0], np.int32(1))
        self.first: Ids = self.width.cumsum(dtype=np.int32) - self.width
        owners = run_labels(self.width, np.int32)
        first_values = domains.items.take(domains.starts[:-1], mode="clip")
        named = first_values.take(domain.take(owners))
        self._wide_indicators = (~self.binary.take(owners)).nonzero()[0]
        named[self._wide_indicators] = wide.columns[1]
        self.value_count = len(owners)
        self.variable: Ids = np.concatenate((owners, tests.columns[0]))
        self.op: Ids = np.concatenate(
            (np.zeros(len(owners), np.int8), tests.columns[1]), dtype=np.int8
        )
        self.value: Ids = np.concatenate((named, tests.columns[2]), dtype=np.int32)
        self._wide_rows, self._tests = wide, tests

    def __len__(self) -> int:
        return len(self.variable)

    def _wide(self, variables: Ids, values: Ids, limits: Limits) -> Relation:
        """The sorted (variable, value) pairs of the variables that are not two-valued."""
        sparse = ~self.binary & ~self.closed
        wanted = sparse[variables] & self.admits(variables, values)
        closed, rest = self.closed.nonzero()[0], sparse.nonzero()[0]
        count = int(self.domains.sizes[self.domain[closed]].sum())
        if count > limits.instances:
            what = f"the concluded variables have {count:,} values in all"
            raise limits.refusal("instances", what, advice="leave out the largest var line")
        owners, declared = self.domains.gather(self.domain[closed])
        pairs = Relation(
            (
                joined([variables[wanted], closed[owners], rest]),
                joined([values[wanted], declared, np.full(len(rest), self.unnamed)]),
            )
        )
        return pairs.take(group(pairs.columns)[0])

    @cached_property
    def _declared(self) -> Index:
        return Index([self.domains.owners, self.domains.items])

    def admits(self, variables: Ids, values: Ids) -> Mask:
        """Whether each variable can have the value."""
        domain = self.domain[variables]
        admitted: Mask = (domain == OPEN) | (self._declared.find([domain, values]) >= 0)
        return admitted

    def propositions(self, literals: LiteralColumns) -> Ids:
        """The literals' numbers. Their tests must have been mentioned."""
        variables, ops, values = literals
        numbers: Ids = self.first[variables]
        numbers *= 2
        if ops is None:
            numbers += values  # true is constant 0, and false is 1
            return numbers
        numbers += self.value[self.first[variables]] != values
        if len(wide := (~self.binary[variables]).nonzero()[0]):
            rows = self._wide_rows.find([variables[wide], values[wide]])
            rest = self._wide_rows.find([variables[wide], np.full(len(wide), self.unnamed)])
            numbers[wide] = 2 * self._wide_indicators[np.where(rows < 0, rest, rows)]
        if (self.domain[variables] != YES_NO).any() or (values > 1).any():
            numbers[~self.admits(variables, values)] = NEVER
        numbers ^= ops == UNEQUAL
        if len(tests := (ops > UNEQUAL).nonzero()[0]):
            rows = self._tests.find([variables[tests], ops[tests], values[tests]])
            numbers[tests] = 2 * (self.value_count + rows)
        return numbers

    def equalities(self, variables: Ids, values: Ids) -> Ids:
        """The propositions `variable = value`."""
        return self.propositions(LiteralColumns(variables, np.zeros(len(values), np.int8), values))

    def named(self, propositions: Ids) -> Ids:
        """The value v of propositions `V = v`."""
        values: Ids = self.value[propositions >> 1]
        second = (propositions & 1).nonzero()[0]
        domain = self.domain[self.variable[propositions[second] >> 1]]
        values[second] = self.domains.items[self.domains.starts[domain] + 1]
        return values

    @cached_property
    def of(self) -> Ragged:
        """Each variable's indicators, tests included."""
        return Ragged.of(self.variable, len(self.domain))

    def bounds(self, indicators: Ids) -> tuple[Floats, Floats]:
        """The least and greatest rank of a number or date that passes each test."""
        ranks, ops = self.constants.ranks()[self.value[indicators]], self.op[indicators]
        least, greatest = self.constants.comparable(self.value[indicators])
        return np.maximum(ranks + _BELOW[ops], least), np.minimum(ranks + _ABOVE[ops], greatest)

    def hold(self, indicators: Ids, values: Ids) -> Mask:
        """Whether each indicator holds in each row, given `values[indicator, row]`."""
        holding: Mask = self.value[indicators][:, None] == values
        if len(tests := (self.op[indicators] != EQUAL).nonzero()[0]):
            low, high = self.bounds(indicators[tests])
            ranks = self.constants.ranks()[values if len(values) == 1 else values[tests]]
            holding[tests] = (low[:, None] <= ranks) & (ranks <= high[:, None])
        return holding


@frozen(eq=False, repr=False)
class Thresholds:
    """Numeric tests by prefix sums: a test's lower end is the sum over the values that pass.

    `numbers` has each tested variable's propositions `V = v` by ascending v, and then those
    whose v is no number. A test passes those from `start` to `stop`, and the others count against
    it. Propositions are counted from the variable's first.
    """

    numbers: Ragged
    tests: Ragged
    proposition: Ids
    start: Ids
    stop: Ids

    @classmethod
    def of(cls, indicators: Indicators) -> Thresholds | None:
        tests = np.arange(indicators.value_count, len(indicators))
        if not len(tests):
            return None
        tested, count = indicators.variable[tests], len(indicators.domain)
        variables = distinct(tested)
        owners, values = expand_ranges(indicators.first[variables], indicators.width[variables])
        binary = variables[indicators.binary[variables]]
        owners = np.concatenate((variables[owners], binary))
        numbers = np.concatenate((2 * values, 2 * indicators.first[binary] + 1))
        ranks = indicators.constants.ranks()[indicators.named(numbers)]
        numbers -= 2 * indicators.first[owners]

        # One sorted array serves all the variables, each with its ranks in a separate band.
        band = len(indicators.constants) + 2.0
        ranks = np.nan_to_num(ranks, nan=band - 1.5)
        order = np.argsort(owners * band + ranks)
        keys = owners[order] * band + ranks[order]
        ascending = Ragged.of(owners[order], count, numbers[order])
        low, high = (
            np.nan_to_num(end.clip(-1, band - 2), nan=-1) for end in indicators.bounds(tests)
        )
        start = keys.searchsorted(tested * band + low, "left") - ascending.starts[tested]
        stop = keys.searchsorted(tested * band + high, "right") - ascending.starts[tested]
        return cls(
            ascending, Ragged.of(tested, count), 2 * (tests - indicators.first[tested]), start, stop
        )

    def tiled(self, copies: int) -> Thresholds:
        return evolve(self, numbers=self.numbers.tiled(copies), tests=self.tests.tiled(copies))

    def add_up(self, lower: Floats, variables: Ids, first: Ids) -> None:
        """Sets the variables' tests in `lower[proposition, row]` from their values."""
        owners, tests = self.tests.gather(variables)
        if not len(tests):
            return
        bases, sizes = 2 * first[variables], self.numbers.sizes[variables]
        holders, numbers = self.numbers.gather(variables)
        sums = np.zeros((len(numbers) + 1, lower.shape[1]))
        lower[bases[holders] + numbers].cumsum(axis=0, out=sums[1:])
        offsets = (sizes.cumsum() - sizes)[owners]
        passing = sums[offsets + self.stop[tests]] - sums[offsets + self.start[tests]]
        failing = sums[offsets + sizes[owners]] - sums[offsets] - passing
        propositions = bases[owners] + self.proposition[tests]
        lower[propositions], lower[propositions + 1] = passing.clip(0, 1), failing.clip(0, 1)
