"""The belief rules, compiled for grounding. The result does not depend on what the facts say.

Rules without logical variables become the rows of one table, and the others conjunctive queries.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from attrs import evolve

from ruledsl.arrays.ragged import Ragged, joined
from ruledsl.arrays.types import EMPTY, Ids
from ruledsl.belief.ground.ground_rules import GroundRuleTable, few_objects
from ruledsl.belief.ground.propositions import OPEN, YES_NO, Arguments, AtomKey
from ruledsl.match.constants import Constants
from ruledsl.match.instances import Matches
from ruledsl.match.overriding import OverrideJoin
from ruledsl.match.patterns import GoalBuilder
from ruledsl.match.query import Bindings, Goal, Scan, Slot
from ruledsl.program.belief_rules import BeliefRules
from ruledsl.program.model import Program, Signature, same_kinds
from ruledsl.program.specificity import Override, overrides
from ruledsl.program.threshold_chains import ThresholdChain, threshold_chains
from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.parser import collector_paused
from ruledsl.syntax.tree import (
    ORDERINGS,
    BeliefRule,
    Literal,
    Var,
    guards_of,
)


class RelationView(NamedTuple):
    """The atoms of a name that may pass a test.

    With no `op` it has all of them. With `=` but no `value`, it has each with each possible value.
    """

    name: str
    op: str | None = None
    value: Constant | None = None


class RuleQuery(NamedTuple):
    """A rule that needs matching. `literals` are its conditions on names that are not defined."""

    number: int
    rule: BeliefRule
    goals: Sequence[Goal]
    head: tuple[Slot, ...]
    literals: list[Literal]


class DomainTable:
    """Numbers the lists of values that variables can have."""

    def __init__(self, constants: Constants, start: DomainTable | None = None) -> None:
        self._constants = constants
        self._values: list[Ids] = (
            list(start._values) if start else [constants.ids((TRUE, FALSE)), EMPTY]
        )
        self._numbers: dict[tuple[Constant, ...], int] = (
            dict(start._numbers) if start else {(TRUE, FALSE): YES_NO}
        )

    def number(self, signature: Signature) -> int:
        if not signature.closed:
            return OPEN
        number = self._numbers.setdefault(signature.values, len(self._values))
        if number == len(self._values):
            self._values.append(self._constants.ids(signature.values))
        return number

    def lists(self) -> Ragged:
        return Ragged.sized(np.array(list(map(len, self._values))), np.concatenate(self._values))


class Rulebook:
    """The compiled rules. Grounding never changes them, so threads may share them.

    Names that tables or logical variables reach are `relational`, and get a relation each. The
    atoms of the other names are `plain`: they are numbered one by one, from 1.
    """

    @collector_paused()
    def __init__(self, program: Program, prefix: Rulebook | None = None) -> None:
        """`prefix` has the same first rules, or all of them."""
        self.program, rules = program, program.belief_rules
        added = rules.rows[len(prefix.program.belief_rules.rows) if prefix else 0 :]
        same_chains = prefix is not None and not (added and prefix.chains)
        same_chains = same_chains and not any(
            one.op in ORDERINGS for row in added for one in row.conditions
        )
        self.chains: list[ThresholdChain] = (
            prefix.chains if prefix and same_chains else threshold_chains(rules, program.signatures)
        )
        self._rule_overrides: tuple[int, list[Override]] = (0, [])
        """A number of rows, and the overrides among that many of the first."""
        if prefix and (same_chains or not self.chains):
            self._rule_overrides = prefix._rule_overrides
        self._overrides: tuple[Ids, list[Override]] | None = None
        self._constants = Constants()
        self._domains = DomainTable(self._constants)
        self.probabilities = np.array(rules.probabilities, float)
        self.unconditional = np.array([not row.conditions for row in rules.rows], bool).repeat(
            np.diff(rules.starts)
        )
        self.ground: GroundRuleTable = GroundRuleTable(
            program, self._constants, prefix.ground if prefix else None
        )
        self.queries = [self._query(number, rules[number]) for number in self.ground.unlisted]
        named = (x.atom.name for q in self.queries for x in (*q.literals, q.rule.conclusion))
        self.relational = dict.fromkeys((*named, *(table.name for table in program.tables)))

        self.plain: dict[AtomKey, int] = {}
        self.related: dict[str, dict[Arguments, int]] = defaultdict(dict)
        """The atoms of `ground` that have relational names, with their numbers there."""
        plain = []
        for key, number in self.ground.atoms.items():
            if key[0] in self.relational:
                self.related[key[0]][key[1]] = number
            else:
                plain.append(number)
                self.plain[key] = len(plain)
        self.variables: Ids = np.zeros(len(self.ground.atoms), np.int32)
        """The variable of each atom of `ground`, if it is plain."""
        self.variables[plain] = np.arange(1, len(plain) + 1)
        names = dict.fromkeys(name for name, _ in self.plain)
        domains = {name: self._domains.number(program.signatures[name]) for name in names}
        self.plain_domains: Ids = np.array([domains[name] for name, _ in self.plain], np.int32)

    def symbols(self) -> tuple[Constants, DomainTable]:
        """Copies of the rules' constants and domains, to which grounding adds the facts'."""
        constants = Constants()
        constants.ids(self._constants.values)
        return constants, DomainTable(constants, self._domains)

    def fits(self, program: Program) -> bool:
        """Whether a program that `_extends` this one's would compile to the same."""
        compiled = self.program
        return (
            program.belief_rules is compiled.belief_rules
            and (self.ground.objects is None or self.ground.objects == few_objects(program))
            and program.combine == compiled.combine
            and [t.name for t in program.tables] == [t.name for t in compiled.tables]
        )

    def find_overrides(self) -> tuple[Ids, list[Override]]:
        """The overriding (specific, general) rows of `ground`, and the overrides of `queries`.

        They are found on the first call, since plain Datalog never needs them.
        """
        if self._overrides is None:
            self._overrides = self._split_overrides()
        return self._overrides

    def _split_overrides(self) -> tuple[Ids, list[Override]]:
        program, ground, constants = self.program, self.ground, self.symbols()[0]
        unlisted = set(ground.unlisted)
        rules = program.belief_rules
        single_rows, bound, of_queries = [], [], []
        for one in self._overrides_among_rules():
            if one.specific in unlisted or one.general in unlisted:
                of_queries.append(one)
            elif rules[one.specific].variables or rules[one.general].variables:
                bound.append(one)
            else:
                single_rows.append((one.specific, one.general))
        rows = ground.numbers.searchsorted(np.array(single_rows, np.int32).reshape(-1, 2).T)
        pairs = join_overrides(
            program, bound, lambda rule: ground.of_rule(rule, constants), constants
        )
        return np.concatenate([rows, pairs], axis=1), of_queries

    @collector_paused()
    def _overrides_among_rules(self) -> list[Override]:
        """Only the rules for the names that later rows conclude are compared again."""
        program, rules = self.program, self.program.belief_rules
        done, known = self._rule_overrides
        if not done:
            known = overrides(rules, program.signatures, program.limits, self.chains)
        elif names := {row.conclusions[0].atom.name for row in rules.rows[done:]}:
            rows = sorted(row for name in names for row in rules.about[name])
            numbers = [n for row in rows for n in range(*rules.starts[row : row + 2])]
            rivals = BeliefRules(rules.rows[row] for row in rows)
            known = [one for one in known if one.atom.name not in names] + [
                evolve(one, specific=numbers[one.specific], general=numbers[one.general])
                for one in overrides(rivals, program.signatures, program.limits)
            ]
        self._rule_overrides = len(rules.rows), known
        return known

    def _query(self, number: int, rule: BeliefRule) -> RuleQuery:
        program = self.program
        builder, literals = GoalBuilder(program, self._constants), []
        for guard in guards_of(rule):
            builder.condition(guard)
        for condition in rule.conditions:
            if not isinstance(condition, Literal) or condition.atom.name in program.defined:
                builder.condition(condition)
                continue
            literals.append(condition)
            name, op, value = condition.atom.name, condition.op, condition.value
            if value == FALSE and program.combine.get(name) == "causes":
                continue  # it holds of whatever nothing causes, so there is nothing to match
            slots = builder.slots(condition.terms)
            key: Hashable = (
                RelationView(name) if isinstance(value, Var) else RelationView(name, op, value)
            )
            if op == "=" and isinstance(value, Var):
                builder.scan(RelationView(name, op), slots)
            elif op == "=" and not (value == FALSE and program.signatures[name].yes_no):
                builder.scan(key, slots[:-1])
            else:
                builder.goals.append(Scan(key, slots[:-1]))
        goals = tuple(builder.finish(rule.variables))
        return RuleQuery(number, rule, goals, builder.slots(rule.conclusion.terms), literals)


def compile_rules(program: Program, earlier: Rulebook | None = None) -> Rulebook:
    """The program's rulebook. What still holds of an `earlier` one is not compiled again."""
    if not earlier or not _extends(program, earlier.program):
        return Rulebook(program)
    return earlier if earlier.fits(program) else Rulebook(program, earlier)


def _extends(program: Program, earlier: Program) -> bool:
    """Whether the program starts with the earlier one's rules, and they mean the same."""
    rules, rows = program.belief_rules, earlier.belief_rules.rows
    return (
        (program.limits, program.defined) == (earlier.limits, earlier.defined)
        # In other rules, a generated name may stand for another condition.
        and (
            rules is earlier.belief_rules
            or (not program.abbreviations and rules.rows[: len(rows)] == rows)
        )
        and same_kinds(program.signatures, earlier.signatures)
    )


def join_overrides(
    program: Program,
    rule_overrides: Sequence[Override],
    instances_of: Callable[[int], tuple[int, Bindings] | None],
    constants: Constants,
) -> Ids:
    """The (specific, general) instances, given each rule's first instance and its bindings."""
    rules = program.belief_rules
    involved = sorted({number for one in rule_overrides for number in (one.specific, one.general)})
    blocks = {number: block for number in involved if (block := instances_of(number))}
    rule_overrides = [
        one for one in rule_overrides if one.specific in blocks and one.general in blocks
    ]
    if not rule_overrides:
        return np.empty((2, 0), np.int32)
    join = OverrideJoin(rule_overrides, rules, [rule.variables for rule in rules], constants)
    matches = Matches.of([(n, rules[n].variables, bindings) for n, (_, bindings) in blocks.items()])
    numbers = joined(
        np.arange(start, start + bindings.size, dtype=np.int32)
        for start, bindings in blocks.values()
    )
    return np.take(numbers, np.array(join.pairs(matches, program.limits)[1:]))
