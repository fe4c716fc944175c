"""All that can be worked out from the belief rules alone, kept while only the facts change."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.ragged import Ragged
from ruledsl.arrays.types import Ids
from ruledsl.belief.ground.ground_rules import GroundRules, Key, few_objects
from ruledsl.belief.ground.sources import Arguments
from ruledsl.match.constants import Constants
from ruledsl.match.overriding import overriding
from ruledsl.match.patterns import GoalBuilder
from ruledsl.match.query import ConjunctiveQuery, Scan, Slot
from ruledsl.program.model import Program, Signature
from ruledsl.program.specificity import Override, overrides
from ruledsl.program.threshold_chains import ThresholdChain, threshold_chains
from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.parser import collector_paused
from ruledsl.syntax.tree import BeliefRule, Literal, Var

YES_NO, OPEN = 0, 1
"""The numbers of two domains; each closed name has a further one."""

_SPARE_CONSTANTS = 3000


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
    query: ConjunctiveQuery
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

    def lists(self) -> Ragged:
        return Ragged.sized(np.array(list(map(len, self._values))), np.concatenate(self._values))


class Rulebook:
    """Names that tables or logical variables reach are `relational`, and get a relation each.

    The atoms of the other names are `plain`: they are numbered one by one, from 1.
    """

    @collector_paused()
    def __init__(self, program: Program, earlier: Rulebook | None = None) -> None:
        self.program = program
        self.found: list[Override] | None = earlier.found if earlier else None
        self.chains: list[ThresholdChain] = (
            earlier.chains
            if earlier
            else threshold_chains(program.belief_rules, program.signatures)
        )
        self.constants = Constants()
        self.domains = Domains(self.constants)
        rules = program.belief_rules
        self.probabilities = np.array([rule.probability for rule in rules], float)
        self.unconditional = np.array([not rule.conditions for rule in rules], bool)
        self.ground = GroundRules(program, self.constants)
        self.plans = [self._plan(number, rules[number]) for number in self.ground.left]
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
        self._own_constants = len(self.constants)

    def serves(self, program: Program) -> bool:
        """Whether it fits a program with the same rules."""
        own = self.program
        # The values of rows and facts that have come and gone must not pile up.
        spare = _SPARE_CONSTANTS + 2 * (len(program.objects) + len(program.facts))
        return (
            len(self.constants) <= self._own_constants + spare
            and (self.ground.objects is None or self.ground.objects == few_objects(program))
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
        """The (specific, general) rows of `ground` that override, and the other overrides."""
        program, ground = self.program, self.ground
        if self.found is None:
            with collector_paused():
                self.found = overrides(
                    program.belief_rules, program.signatures, program.limits, self.chains
                )
        planned, varied = set(ground.left), [bool(rule.variables) for rule in program.belief_rules]
        simple, bound, left = [], [], []
        for one in self.found:
            if one.specific in planned or one.general in planned:
                left.append(one)
            elif varied[one.specific] or varied[one.general]:
                (s, specific), (g, general) = map(ground.of_rule, (one.specific, one.general))
                winners, losers = overriding(one, specific, general, program.limits)
                bound.append(np.array([winners + s, losers + g]))
            else:
                simple.append((one.specific, one.general))
        rows = ground.numbers.searchsorted(np.array(simple, np.int32).reshape(-1, 2).T)
        return np.concatenate([rows, *bound], axis=1), left

    def _plan(self, number: int, rule: BeliefRule) -> Plan:
        program = self.program
        builder, literals = GoalBuilder(program, self.constants), []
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
        query = ConjunctiveQuery(
            builder.finish(rule.variables), self.constants, program.limits, rule.span
        )
        return Plan(number, rule, query, builder.slots(rule.conclusion.terms), literals)


_recent = threading.local()  # a rulebook's constants grow as it is used, so threads share none


def rulebook(program: Program) -> Rulebook:
    """The last one made, if the program has the same rules."""
    book: Rulebook | None = getattr(_recent, "book", None)
    if book is None or book.program.belief_rules is not program.belief_rules:
        book = Rulebook(program)
    elif not book.serves(program):
        book = Rulebook(program, book)
    _recent.book = book
    return book
