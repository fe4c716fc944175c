"""A checked program: what the engines read."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from attrs import field, frozen

from ruledsl.data.options import DEFAULT_READING, ReadOptions
from ruledsl.data.table import Column
from ruledsl.diagnostics import NOWHERE, Span
from ruledsl.limits import Limits
from ruledsl.program.belief_rules import BeliefRules, as_belief_rules
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.tree import (
    ActionRule,
    Atom,
    BeliefRule,
    ConcludedTest,
    Definition,
    Fact,
    Item,
    Node,
    Reading,
    Reward,
    Statement,
    Var,
    Way,
    readings_of,
)

if TYPE_CHECKING:
    from ruledsl.arrays.types import Floats, Ids


@frozen
class Signature:
    """What a program says of one variable's name."""

    name: str
    arity: int
    values: tuple[Constant, ...]
    """All of its values if `closed`; otherwise those that the program names with = or !=."""
    closed: bool
    span: Span = NOWHERE

    @cached_property
    def value_set(self) -> frozenset[Constant]:
        return frozenset(self.values)

    @property
    def yes_no(self) -> bool:
        return self.closed and self.values == (TRUE, FALSE)

    @cached_property
    def ends(self) -> tuple[int, int] | None:
        """Its least and greatest values, if its values are a range of integers."""
        whole = [value for value in self.values if isinstance(value, int)]
        if self.closed and whole and len(self.values) == len(whole) == max(whole) - min(whole) + 1:
            return min(whole), max(whole)
        return None


def same_kinds(new: Mapping[str, Signature], old: Mapping[str, Signature]) -> bool:
    """Whether the names in both have the same arities and the same closed lists of values."""
    return all(
        one is (other := new.get(name, one))
        or (one.arity, one.closed and one.values) == (other.arity, other.closed and other.values)
        for name, one in old.items()
    )


@frozen(eq=False, repr=False)
class FactTable:
    """The facts of one name that a `load` line states. No cell is unknown.

    A row may repeat, here or in another table, but never with another probability. Rows that a
    written or given fact speaks of have been taken out.
    """

    name: str
    arguments: tuple[Column, ...]
    probabilities: Floats | None
    span: Span
    values: Column | None = None
    """Each row's value, unless the variable is yes/no."""

    @property
    def columns(self) -> tuple[Column, ...]:
        return (*self.arguments, self.values) if self.values else self.arguments

    def select(self, rows: Ids) -> FactTable:
        """The rows that a mask or an array of indices picks."""
        return FactTable(
            self.name,
            tuple(column.select(rows) for column in self.arguments),
            None if self.probabilities is None else self.probabilities[rows],
            self.span,
            self.values and self.values.select(rows),
        )


@frozen(eq=False, repr=False, slots=False)
class Program:
    """`statements` are as written, includes expanded. The other fields are normalised:

    - On a yes/no variable, `!= true` and `!= false` have become `=`.
    - A deictic name `held` is a variable without arguments whose value is the object. A rule
      that mentions it has the logical variable `held` and the condition `held = held` instead.
    - A belief rule's choice is one rule for each value.
    - Expressions and `_` are desugared, and rewards flattened too (see `expressions`). A rule's
      types and `distinct` stay apart from its conditions (see `tree.guards_of`).
    - Facts are ground, and no two speak of one variable. A certain fact is split by variable.
      Unnamed objects are constants with fresh names, listed by their alternative's `variables`.
    """

    statements: tuple[Statement, ...]
    belief_rules: BeliefRules = field(converter=as_belief_rules)
    action_rules: tuple[ActionRule, ...]
    facts: tuple[Fact, ...]
    tables: tuple[FactTable, ...]
    strata: tuple[tuple[Definition, ...], ...]
    """Groups of mutually recursive definitions, each after the groups that it reads."""
    items: tuple[Item, ...]
    signatures: Mapping[str, Signature]
    actions: Mapping[str, int]
    """Each action's number of arguments."""
    objects: tuple[Constant, ...]
    """The named objects, those of the tables included."""
    unnamed: frozenset[str]
    defined: Mapping[str, str]
    """Each defined name's kind (see `tree.Kind`)."""
    concluded: frozenset[str]
    """The names that belief rules conclude."""
    limits: Limits
    reading: ReadOptions = DEFAULT_READING
    """How tables are read: those of `load` lines, and data."""
    combine: Mapping[str, Way] = field(factory=dict)
    """The way of each name in a `combine` line."""
    unchained: frozenset[str] = frozenset()
    intervened: frozenset[Atom] = frozenset()
    """The variables that an intervention sets, whose own rules are dropped."""
    observable: Mapping[str, str] = field(factory=dict)
    """Each name in an `observable` line, with its question or ""."""
    rewards: tuple[Reward, ...] = ()
    stand_ins: Mapping[str, Any] = field(factory=dict)
    """The tables that were read in place of files, by path."""
    abbreviations: frozenset[str] = frozenset()
    """The names of the generated definitions, which are not to be shown."""
    types: frozenset[str] = frozenset()
    """The names that belief rules use as types."""
    calculating: tuple[Statement, ...] = ()
    """The statements that have expressions, or compare with dates. They are desugared."""

    @property
    def rule_readings(self) -> list[Reading]:
        """The variables that the expressions in belief rules read."""
        rules = (rule for rule in self.calculating if isinstance(rule, BeliefRule))
        return [one for rule in rules for one in readings_of(rule)]

    @cached_property
    def concluded_tests(self) -> list[ConcludedTest]:
        return sorted(name for name in self.concluded if isinstance(name, ConcludedTest))

    @cached_property
    def uncertain(self) -> frozenset[str]:
        """The names that uncertain facts speak of."""
        percepts = (p for fact in self.facts for p in fact.alternatives if p.probability < 1)
        chances = ((table.name, table.probabilities) for table in self.tables)
        loaded = (name for name, ps in chances if ps is not None and ((ps > 0) & (ps < 1)).any())
        return frozenset((*(one.atom.name for p in percepts for one in p.literals), *loaded))

    @property
    def inferred(self) -> frozenset[str]:
        """The names whose beliefs evidence can move: conclusions, and priors."""
        return self.uncertain.union(self.concluded)

    def stated_values(self, name: str) -> set[Constant]:
        """The values that facts and tables give to a name's variables."""
        written = (one for fact in self.facts for one in fact.literals if one.atom.name == name)
        columns = (table.values for table in self.tables if table.name == name and table.values)
        values = {one.value for one in written if not isinstance(one.value, Var)}
        return values.union(*(column.values for column in columns))

    def combining(self, way: Way) -> set[str]:
        """The names that a `combine` line gives this way."""
        return {name for name, its_way in self.combine.items() if its_way == way}

    def show(self, node: Node) -> str:
        """A node as this program's file would have it, quoting values spelt like variables."""
        return printer.show(node, self.signatures)
