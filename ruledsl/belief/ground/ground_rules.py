"""The rules without logical variables, as the rows of one dictionary-encoded table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise, product
from typing import Any, NamedTuple

import numpy as np

from ruledsl.arrays.keys import expand_ranges, group
from ruledsl.arrays.ragged import Ragged, joined
from ruledsl.arrays.types import EMPTY, Ids
from ruledsl.belief.ground.propositions import OPS, Arguments, AtomKey
from ruledsl.match.constants import Constants
from ruledsl.match.query import Bindings
from ruledsl.program.belief_rules import BeliefRules, distinct_nodes
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import (
    BeliefRule,
    Comparison,
    Condition,
    Literal,
    Term,
    Var,
    guards_of,
    passes,
)

# Matching costs as much for a rule as listing some dozens of its bindings does.
MANY_RULES = 200
_FEW_BINDINGS = 40

GroundLiteral = tuple[AtomKey, str, Term]


def few_objects(program: Program) -> tuple[Constant, ...] | None:
    """The objects, if they are few."""
    few = len(program.objects) + len(program.unnamed) <= _FEW_BINDINGS
    return (*program.objects, *sorted(program.unnamed)) if few else None


def _only_objects(rules: BeliefRules, program: Program) -> bool:
    """Whether no logical variable can come to stand for a value that is no object."""
    bodies: list[Sequence[Condition]] = [rules.conditions, rules.conclusions]
    bodies += (line.conditions for lines in program.strata for line in lines)
    heads = (term for lines in program.strata for line in lines for term in line.head.args)
    values = (c.value for body in bodies for c in body if isinstance(c, Literal))
    known = set(program.objects)
    return not any(isinstance(value, Var) for value in values) and all(
        isinstance(term, Var) or term in known for term in heads
    )


def _names_open_values(rules: BeliefRules, program: Program) -> bool:
    """Whether a rule with logical variables mentions a concluded name that has no `var` line.

    Such a variable has the values that its instances mention, so only matched instances may count.
    """
    opened = {name for name in program.concluded if not program.signatures[name].closed}
    return bool(opened) and any(
        isinstance(one, Literal) and one.atom.name in opened
        for row in rules.rows
        if row.variables
        for one in (*row.conditions, *row.conclusions)
    )


class _Rows(NamedTuple):
    """Each row's rule and its number of conditions; and the literals, by their numbers."""

    numbers: Ids
    sizes: Ids
    conditions: Ids
    conclusions: Ids


class GroundRuleTable:
    """A row for each rule without logical variables. Its literals are (atom, op, value) columns.

    Where rules are many and objects few, a rule with logical variables has a row for each binding.
    """

    def __init__(
        self, program: Program, constants: Constants, prefix: GroundRuleTable | None = None
    ) -> None:
        """`prefix` is the table of the first rules alone. Its rows are not listed again."""
        self._rules = rules = program.belief_rules
        many = sum(len(row.conclusions) for row in rules.rows if row.variables) >= MANY_RULES
        many = many and not _names_open_values(rules, program)
        added = BeliefRules(rules.rows[len(prefix._rules.rows) :]) if prefix else rules
        unchecked = added if prefix and prefix.objects is not None else rules
        self.objects: tuple[Constant, ...] | None = (
            few_objects(program) if many and _only_objects(unchecked, program) else None
        )
        self.unlisted: list[int] = []
        """The rules that have no rows here."""
        self.defined: dict[Literal, list[int]] = defaultdict(list)
        """For each condition on a defined atom, the rows that have it."""
        self._bound: dict[int, Arguments] = {}
        self._literals: dict[GroundLiteral | None, int] = {}
        self._rows = _Rows(EMPTY, EMPTY, EMPTY, EMPTY)
        if prefix and prefix.objects == self.objects:
            self.unlisted, self._bound = [*prefix.unlisted], dict(prefix._bound)
            self.defined.update((test, [*rows]) for test, rows in prefix.defined.items())
            self._literals, self._rows = dict(prefix._literals), prefix._rows
            rules = added
        self._extend(rules, len(self._rules) - len(rules), program)
        self.numbers, self.sizes = self._rows.numbers, self._rows.sizes
        self.atoms: dict[AtomKey, int] = {}
        self.conditions = self._columns(self._rows.conditions, constants)
        self.conclusions = self._columns(self._rows.conclusions, constants)

    def _extend(self, rules: BeliefRules, first: int, program: Program) -> None:
        """Adds the rows of these rules, which are numbered from `first`."""
        # Bodies and heads hold indices into `literals`. A run of rows has one body.
        tests, conclusions = rules.encoded.tests, distinct_nodes(rules.conclusions)
        literals = [_ground_literal(one) for one in (*tests, *conclusions)]
        places = {id(one): place for place, one in enumerate(conclusions, len(tests))}
        written_heads = [*map(places.__getitem__, map(id, rules.conclusions))]
        special = {n for n, test in enumerate(tests) if not _is_listed(test, program)}
        firsts, counts, heads, bodies = list[int](), list[int](), list[int](), list[Sequence[int]]()
        spans, earlier = pairwise(rules.starts), len(self._rows.numbers)
        for row, body, (start, stop) in zip(rules.rows, rules.encoded.of_row, spans, strict=True):
            if not row.variables and special.isdisjoint(body):
                firsts.append(start)
                counts.append(stop - start)
                bodies.append(body)
                heads += written_heads[start:stop]
                continue
            for number, rule in enumerate(row.rules, start):
                for bound in self._instances(first + number, rule, program, earlier + len(heads)):
                    firsts.append(number)
                    counts.append(1)
                    bodies.append(range(len(literals), len(literals) + len(bound) - 1))
                    literals += bound
                    heads.append(len(literals) - 1)

        run, numbers = expand_ranges(np.array(firsts, np.intp), np.array(counts, np.intp))
        sizes = np.array(list(map(len, bodies)), np.intp)
        by_run = Ragged.sized(sizes, np.fromiter(chain.from_iterable(bodies), np.intp))
        known = self._literals
        interned = np.array([known.setdefault(one, len(known)) for one in literals], np.int32)
        conditions, concluded = interned[by_run.gather(run)[1]], interned[np.array(heads, np.intp)]
        added = _Rows((first + numbers).astype(np.int32), sizes[run], conditions, concluded)
        self._rows = _Rows(*map(joined, zip(self._rows, added, strict=True))) if earlier else added

    def binding(self, row: int) -> Arguments:
        """What the logical variables of the row's rule stand for."""
        return self._bound.get(row, ())

    def _instances(
        self, number: int, rule: BeliefRule, program: Program, first_row: int
    ) -> Iterator[list[GroundLiteral | None]]:
        """For each binding, the rule's listed conditions and then its conclusion."""
        tests = [test for test in rule.conditions if isinstance(test, Literal)]
        listed = [*(test for test in tests if _is_listed(test, program)), rule.conclusion]
        defined = [test for test in tests if not _is_listed(test, program)]
        for row, binding in enumerate(self._bindings(number, rule), first_row):
            self._bound[row] = tuple(binding.values())
            for test in defined:
                self.defined[test.bind(binding)].append(row)
            yield [_ground_literal(one, binding) for one in listed]

    def _bindings(self, number: int, rule: BeliefRule) -> Iterator[dict[Var, Any]]:
        count = len(rule.variables)
        tests = [c for c in (*guards_of(rule), *rule.conditions) if isinstance(c, Comparison)]
        many = count and (self.objects is None or len(self.objects) ** count > _FEW_BINDINGS)
        if many or rule.types or any(test.is_calculated for test in tests):
            self.unlisted.append(number)
            return
        for objects in product(self.objects or (), repeat=count):
            binding = dict(zip(rule.variables, objects, strict=True))
            bound: list[Any] = [test.bind(binding) for test in tests]
            if all(passes(test.left, test.op, test.right) for test in bound):
                yield binding

    def _columns(self, chosen: Ids, constants: Constants) -> tuple[Ids, Ids, Ids]:
        """The chosen literals. Atoms and values are numbered in the order that they come."""
        literals: list[Any] = list(self._literals)
        firsts = np.sort(group([chosen])[0])
        places = np.empty(len(literals), np.intp)
        places[chosen[firsts]] = np.arange(len(firsts))
        used = [literals[number] for number in chosen[firsts].tolist()]
        atoms, codes = self.atoms, {op: code for code, op in enumerate(OPS)}
        numbers = np.array([atoms.setdefault(key, len(atoms)) for key, _, _ in used], np.int32)
        ops = np.array([codes[op] for _, op, _ in used], np.int8)
        values = constants.ids([value for _, _, value in used])
        rows = places[chosen]
        return numbers[rows], ops[rows], values[rows]

    def of_rule(self, number: int, constants: Constants) -> tuple[int, Bindings]:
        """The rule's first row, and its rows' bindings."""
        start, stop = self.numbers.searchsorted(np.array([number, number + 1], np.int32)).tolist()
        columns = {
            variable.name: constants.ids(self.binding(row)[place] for row in range(start, stop))
            for place, variable in enumerate(self._rules[number].variables)
        }
        return start, Bindings(columns, stop - start, constants)


def _is_listed(test: Condition, program: Program) -> bool:
    """Whether the condition has a place in the columns. The matcher tests the others."""
    return isinstance(test, Literal) and test.atom.name not in program.defined


def _ground_literal(test: Condition, binding: dict[Any, Any] | None = None) -> GroundLiteral | None:
    """None for a comparison."""
    if not isinstance(test, Literal):
        return None
    args: Any = test.atom.args
    if binding:
        args = tuple([binding.get(term, term) for term in args])
    return (test.atom.name, args), test.op, test.value
