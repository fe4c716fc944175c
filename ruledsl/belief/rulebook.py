"""All that can be worked out from the belief rules alone, kept while only the facts change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from ruledsl.belief.lists import Lists
from ruledsl.belief.sources import Arguments
from ruledsl.match.bindings import Slot
from ruledsl.match.constants import Constants
from ruledsl.match.goals import Scan
from ruledsl.match.index import Ids
from ruledsl.match.patterns import Goals
from ruledsl.match.query import Query
from ruledsl.program.model import Program, Signature
from ruledsl.program.specificity import Override, overrides
from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.parser import collector_paused
from ruledsl.syntax.tree import BeliefRule, Literal, Var

Key = tuple[str, Arguments]
"""A ground atom, in a form that hashes fast."""

OPS = ("=", "!=", "<", "<=", ">", ">=")
EQUAL, UNEQUAL = 0, 1
YES_NO, OPEN = 0, 1
"""The numbers of two domains; each closed name has a further one."""


class View(NamedTuple):
    """The variables of a name that may pass a test.

    With no `op` it is all of them, and with `=` but no `value`, each with each possible value.
    """

    name: str
    op: str | None = None
    value: Constant | None = None


class Plan(NamedTuple):
    """A rule with logical variables. `literals` are its conditions that are not defined."""

    number: int
    rule: BeliefRule
    query: Query
    head: tuple[Slot, ...]
    literals: list[Literal]


class Domains:
    """Numbers the lists of values that variables can have."""

    def __init__(self, constants: Constants) -> None:
        self._constants = constants
        self._values = [constants.ids((TRUE, FALSE)), constants.ids(())]
        self._numbers: dict[tuple[Constant, ...], int] = {(TRUE, FALSE): YES_NO}

    def number(self, signature: Signature) -> int:
        if not signature.closed:
            return OPEN
        number = self._numbers.setdefault(signature.values, len(self._values))
        if number == len(self._values):
            self._values.append(self._constants.ids(signature.values))
        return number

    def lists(self) -> Lists:
        return Lists.sized(np.array(list(map(len, self._values))), np.concatenate(self._values))


class GroundRules:
    """The rules without logical variables, as a table. Its literals' columns: atom, op, value."""

    def __init__(self, program: Program, constants: Constants) -> None:
        self.atoms: dict[Key, int] = {}
        self.defined: dict[Literal, list[int]] = defaultdict(list)
        """For each condition on a defined atom, the rows of the rules that have it."""
        atoms, defined, ops = self.atoms, program.defined, {op: i for i, op in enumerate(OPS)}
        numbers: list[int] = []
        sizes: list[int] = []
        literals: list[Literal] = []
        for number, rule in enumerate(program.belief_rules):
            if not rule.variables:
                conditions = cast(tuple[Literal, ...], rule.conditions)
                if defined:
                    for condition in conditions:
                        if condition.atom.name in defined:
                            self.defined[condition].append(len(numbers))
                    conditions = tuple(c for c in conditions if c.atom.name not in defined)
                numbers.append(number)
                sizes.append(len(conditions))
                literals += conditions
        literals += [program.belief_rules[number].conclusion for number in numbers]
        keys = cast(list[Key], [(one.atom.name, one.atom.args) for one in literals])
        columns = (
            np.array([atoms.setdefault(key, len(atoms)) for key in keys], np.int32),
            np.array([ops[one.op] for one in literals], np.int8),
            constants.ids(cast(list[Constant], [one.value for one in literals])),
        )
        self.numbers: Ids = np.array(numbers, np.int32)
        self.sizes: Ids = np.array(sizes, np.intp)
        self.conditions = tuple(column[: len(literals) - len(numbers)] for column in columns)
        self.conclusions = tuple(column[len(literals) - len(numbers) :] for column in columns)


class Rulebook:
    """Names that tables or logical variables reach are `relational`, and get a relation each.

    The atoms of the other names are `plain`: they are numbered one by one, from 1.
    """

    @collector_paused()
    def __init__(self, program: Program) -> None:
        self.program = program
        self.constants = Constants()
        self.domains = Domains(self.constants)
        rules = program.belief_rules
        self.probabilities = np.array([rule.probability for rule in rules], float)
        self.unconditional = np.array([not rule.conditions for rule in rules], bool)
        self.ground = GroundRules(program, self.constants)
        self.plans = [self._plan(n, rule) for n, rule in enumerate(rules) if rule.variables]
        named = (x.atom.name for p in self.plans for x in (*p.literals, p.rule.conclusion))
        self.relational = dict.fromkeys((*named, *(table.name for table in program.tables)))

        self.plain: dict[Key, int] = {}
        self.related: dict[str, dict[Arguments, int]] = defaultdict(dict)
        """The ground rules' other atoms, with their numbers in `ground`."""
        self.places: Ids = np.zeros(len(self.ground.atoms), np.int32)
        """Each of the ground rules' atoms' number, if it is plain."""
        plain = []
        for key, number in self.ground.atoms.items():
            if key[0] in self.relational:
                self.related[key[0]][key[1]] = number
            else:
                plain.append(number)
                self.plain[key] = len(plain)
        self.places[plain] = np.arange(1, len(plain) + 1)
        domains = {
            name: self.domains.number(program.signatures[name])
            for name in {n for n, _ in self.plain}
        }
        self.plain_domains: Ids = np.array([domains[name] for name, _ in self.plain], np.int32)

    def serves(self, program: Program) -> bool:
        own = self.program
        return (
            program.belief_rules is own.belief_rules
            and (program.limits, program.defined) == (own.limits, own.defined)
            and [table.name for table in program.tables] == [table.name for table in own.tables]
            # A fact can turn `X = v`, with a logical variable, into a test on a yes/no variable.
            and all(
                program.signatures[name].closed == own.signatures[name].closed
                for name in self.relational
            )
        )

    @cached_property
    def overrides(self) -> tuple[Ids, list[Override]]:
        """The (specific, general) rule numbers of overrides among ground rules, and the others."""
        program, rules = self.program, self.program.belief_rules
        with collector_paused():
            found = overrides(rules, program.signatures, program.limits)
        ground = [not rule.variables for rule in rules]
        pairs = [(o.specific, o.general) for o in found if ground[o.specific] and ground[o.general]]
        others = [o for o in found if not (ground[o.specific] and ground[o.general])]
        return np.array(pairs, np.int32).reshape(-1, 2).T, others

    def _plan(self, number: int, rule: BeliefRule) -> Plan:
        program = self.program
        builder, literals = Goals(program, self.constants), []
        for condition in rule.conditions:
            if not isinstance(condition, Literal) or condition.atom.name in program.defined:
                builder.condition(condition)
                continue
            literals.append(condition)
            name, op, value = condition.atom.name, condition.op, condition.value
            slots = builder.slots(condition.terms)
            key: Hashable = View(name) if isinstance(value, Var) else View(name, op, value)
            if op == "=" and isinstance(value, Var):
                builder.scan(View(name, op), slots)
            elif op == "=" and not (value == FALSE and program.signatures[name].yes_no):
                builder.scan(key, slots[:-1])
            else:
                builder.goals.append(Scan(key, slots[:-1]))
        query = Query(builder.finish(rule.variables), self.constants, program.limits, rule.span)
        return Plan(number, rule, query, builder.slots(rule.conclusion.terms), literals)


_recent: list[Rulebook] = []


def rulebook(program: Program) -> Rulebook:
    """The last one made, if the program has the same rules."""
    for book in _recent:
        if book.serves(program):
            return book
    book = Rulebook(program)
    _recent[:] = [book]
    return book
